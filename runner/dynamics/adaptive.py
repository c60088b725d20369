"""Error-controlled solutions. A draw that proves stiff is solved again by an implicit method."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from runner.dynamics.callbacks import Callbacks
from runner.dynamics.driver import EXPLICIT, SOLVED, STIFF, fresh_memory, integrate
from runner.dynamics.switches import NEVER, along_solution, switch_pattern, time_to_switch
from runner.dynamics.system import TIME, Accuracy, System, hoisted, named_parts
from runner.dynamics.timeline import Stretch, Trace, Wanted
from runner.execution.arrays import Array
from runner.execution.interrupts import check_interrupt
from runner.formula.calculus import derivative
from runner.formula.program import Program, stacked
from runner.formula.tree import ZERO, Node, substitute

# Errors add up over the steps, so each step is held to this share of the tolerance.
_STEP_SHARE = 0.3
# Each stop forces a step, so so many of them double the number that is allowed.
_STOPS_PER_ALLOWANCE = 500


class _Model(NamedTuple):
    callbacks: Callbacks
    constants: Program
    rows: int
    plan: tuple[Array, ...]


class Adaptive:
    description = (
        "The ODE was solved with error-controlled steps for each draw (Dormand and Prince 1980), "
        "and by a Rosenbrock method where a draw proved stiff (Hairer and Wanner 1996)."
    )
    step: float | None = None

    def __init__(self, system: System, wanted: Wanted) -> None:
        self.system, self.wanted = system, wanted
        stepwise, smooth = system.stepwise, {TIME.value, *system.rates}

        def holds_in_a_segment(node: Node) -> bool:
            is_apart = node.names <= stepwise or node.op in ("user", "pick")
            return is_apart and node.names.isdisjoint(smooth) and bool(node.names & stepwise)

        # Each integral is one more state. With no other, those of what is watched set the steps.
        integrands = [*wanted.integrands, *(() if system.rates else wanted.watched)]
        names = [*system.rates, *(f"`integral {n}`" for n in range(len(integrands)))]
        formulas, self.pieces = named_parts(
            [*system.rates.values(), *integrands, *wanted.watched], holds_in_a_segment, "piece"
        )
        self.piece_values = Program(list(self.pieces.values()))
        self.is_wide = any(not each.names <= stepwise for each in self.pieces.values())
        self.rates, self.watched = dict(zip(names, formulas, strict=False)), formulas[len(names) :]
        self.switch = time_to_switch(formulas, self.rates)
        # A state whose rate vanishes with it may dwindle and regrow, and its digits stay good. Any
        # other ends in the rounding noise of its sources.
        self.floors = np.array(
            [
                system.floors.get(name)
                or (1e-60 if substitute(rate, {name: ZERO}) is ZERO else 1e-10)
                for name, rate in self.rates.items()
            ]
        )

    def _model(self, stiff: bool) -> _Model:
        rates, size = list(self.rates.values()), len(self.rates)
        events = [
            self.switch,
            switch_pattern([*rates, *self.watched]),
            *self.watched,
            *(along_solution(w, self.rates) for w in self.watched),
        ]
        places = {name: place for place, name in enumerate([*self.rates, TIME.value])}
        slopes = {
            (row, places[name]): slope
            for row, rate in enumerate(rates if stiff else ())
            for name in sorted(rate.names & places.keys())
            if (slope := derivative(rate, name)) is not ZERO
        }
        jacobian = list(dict.fromkeys(slopes.values()))
        formulas, constants = hoisted(
            [*rates, *events, *jacobian], {TIME.value, *self.rates, *self.pieces}
        )
        first_input = 1 + 2 * size + len(events)
        first_slope = first_input + len(self.pieces) + len(constants)
        rows = {name: row for row, name in enumerate([TIME.value, *self.rates])}
        rows |= {name: row for row, name in enumerate([*self.pieces, *constants], first_input)}
        modes = [
            dict(enumerate(formulas[:size], 1 + size)),
            dict(enumerate(formulas[size : size + len(events)], 1 + 2 * size)),
            dict(enumerate(formulas[size + len(events) :], first_slope)),
        ]
        plan: tuple[Array, ...] = EXPLICIT
        if stiff:
            from runner.dynamics.elimination import Elimination

            row_of = {slope: row for row, slope in enumerate(jacobian, first_slope)}
            entries = {pair: row_of[slope] for pair, slope in slopes.items()}
            drifts = [entries.pop((row, size), -1) for row in range(size)]
            plan = tuple(Elimination.of(entries, drifts))
        callbacks = Callbacks(modes[: 2 + stiff], rows)
        return _Model(
            callbacks, Program(list(constants.values())), first_slope + len(jacobian), plan
        )

    @cached_property
    def _explicit(self) -> _Model:
        return self._model(stiff=False)

    @cached_property
    def _stiff(self) -> _Model:
        return self._model(stiff=True)

    def _pieces(self, stretch: Stretch) -> Array:
        """By segment, piece and draw, or with one column for all draws."""
        found = self.piece_values(stretch.values)
        width = max((each.shape[1] for each in found), default=1)
        pieces = np.empty((len(stretch.is_reported), len(found), width))
        for place, each in enumerate(found):
            pieces[:, place] = each
        return pieces

    def advance(self, stretch: Stretch, state: Array, accuracy: Accuracy) -> Trace:
        (size, draws), reports = state.shape, int(stretch.is_reported.sum())
        initial = np.zeros((len(self.rates), draws))
        initial[:size] = state
        states, pieces = np.empty((reports, *initial.shape)), self._pieces(stretch)
        peaks, peak_times = np.empty((2, reports, len(self.watched), draws))
        status = np.full(draws, STIFF)
        for stiff in (False, True):
            chosen = np.flatnonzero(status == STIFF)
            if not chosen.size:
                break
            callbacks, constants, rows, plan = self._stiff if stiff else self._explicit
            inputs = [initial, stacked(constants(stretch.values), draws), stretch.stops, pieces]
            outputs = [states, peaks, peak_times, status]
            if stiff:
                inputs, outputs = (
                    [each.take(chosen, -1) if each.shape[-1] == draws else each for each in arrays]
                    for arrays in (inputs, outputs)
                )
            most = (
                accuracy.most_steps if stiff else min(accuracy.most_steps, accuracy.most_explicit)
            )
            errors: list[BaseException] = []
            arguments: tuple[Any, ...] = (
                callbacks.function(errors),
                plan,
                bool(self.watched) or self.switch is not NEVER,
                _STEP_SHARE * accuracy.rtol * (accuracy.stiff_slack if stiff else 1.0),
                most + most // _STOPS_PER_ALLOWANCE * len(pieces),
                accuracy.negligible,
                size,
                np.maximum(self.floors, accuracy.floor),
                stretch.is_reported,
                *map(np.ascontiguousarray, inputs),
                *outputs,
                fresh_memory(len(initial), chosen.size, len(self.watched), rows, len(plan[0])),
            )
            while not (errors or integrate(*arguments)):
                check_interrupt()
            if errors:
                raise errors[0]
            if stiff:
                for whole, part in zip((states, peaks, peak_times, status), outputs, strict=True):
                    whole[..., chosen] = part
        states[..., status != SOLVED] = np.nan
        if not size:
            peaks[..., status != SOLVED] = np.nan
        return Trace(
            states[:, :size],
            states[:, size : size + len(self.wanted.integrands)],
            peaks,
            peak_times,
        )
