"""Error-controlled solutions. A draw that proves stiff is solved again by an implicit method."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from runner.dynamics.callbacks import Callbacks
from runner.dynamics.driver import SOLVED, STIFF, fresh_memory, integrate
from runner.dynamics.switches import NEVER, along_solution, switch_pattern, time_to_switch
from runner.dynamics.system import TIME, Accuracy, System, TimeReduction, hoisted
from runner.execution.arrays import Array, Values
from runner.execution.interrupts import check_interrupt
from runner.formula.calculus import derivative
from runner.formula.program import Program, stacked
from runner.formula.tree import ZERO, Node, number, substitute, variable

# Errors add up over the steps, so each step is held to this share of the tolerance.
_STEP_SHARE = 0.3
# Each stop forces a step, so so many of them double the number that is allowed.
_STOPS_PER_ALLOWANCE = 500


class Integrator:
    """Gives the states at some times, and the highest value of each watched formula."""

    def __init__(self, system: System, watched: Sequence[Node] = ()) -> None:
        self.system = system
        lines = {
            name: variable(f"`{name} intercept`") + variable(f"`{name} slope`") * TIME
            for name in system.forcing
        }
        self.pieces = [
            f"`{name} {part}`" for name in system.forcing for part in ("intercept", "slope")
        ]
        self.rates = {name: substitute(rate, lines) for name, rate in system.rates.items()}
        self.watched = [substitute(formula, lines) for formula in watched]
        self.switch = time_to_switch([*self.rates.values(), *self.watched], self.rates)
        # A state whose rate vanishes with it may dwindle and regrow, and its digits stay good. Any
        # other ends in the rounding noise of its sources.
        self.floors = np.array(
            [
                1e-60 if substitute(rate, {name: ZERO}) is ZERO else 1e-10
                for name, rate in self.rates.items()
            ]
        )
        self.initial = Program([system.initial[name] for name in system.rates])

    def _model(self, stiff: bool) -> tuple[Callbacks, Program]:
        rates, size = list(self.rates.values()), len(self.rates)
        events = [
            self.switch,
            switch_pattern([*rates, *self.watched]),
            *self.watched,
            *(along_solution(w, self.rates) for w in self.watched),
        ]
        jacobian = [
            derivative(rate, name) for rate in rates for name in (*self.rates, TIME.value) if stiff
        ]
        formulas, constants = hoisted(
            [*rates, *events, *jacobian], {TIME.value, *self.rates, *self.pieces}
        )
        first_input = 1 + 2 * size + len(events)
        rows = {name: row for row, name in enumerate([TIME.value, *self.rates])}
        rows |= {name: row for row, name in enumerate([*self.pieces, *constants], first_input)}
        modes = [
            dict(enumerate(formulas[:size], 1 + size)),
            dict(enumerate(formulas[size : size + len(events)], 1 + 2 * size)),
            dict(
                enumerate(formulas[size + len(events) :], max(first_input, max(rows.values()) + 1))
            ),
        ]
        return Callbacks(modes[: 2 + stiff], rows), Program(list(constants.values()))

    @cached_property
    def _explicit(self) -> tuple[Callbacks, Program]:
        return self._model(stiff=False)

    @cached_property
    def _stiff(self) -> tuple[Callbacks, Program]:
        return self._model(stiff=True)

    def _stops(self, times: Array) -> tuple[Array, Array]:
        """The times with the forcing's knots among them, and the forcing up to each."""
        if not self.system.forcing:
            return times, np.empty((len(times), 0))
        series, start = self.system.forcing.values(), self.system.start
        knots = np.concatenate([each.times for each in series])
        stops = np.union1d(times, knots[(knots > start) & (knots < times.max())])
        middles = (stops + np.append(start, stops[:-1])) / 2
        return stops[:, None], np.column_stack(
            [part for each in series for part in each.line_at(middles)]
        )

    def solve(
        self, values: Mapping[str, Values], draws: int, times: Array, accuracy: Accuracy
    ) -> tuple[Array, Array]:
        """`times` rise along the first axis, with a column for all draws or one for each.

        Returns the states by time, state and draw, and the peaks. A failed draw's are NaN.
        """
        stops, forcing = self._stops(times)
        initial, size = stacked(self.initial(values), draws), len(self.rates)
        kept = len(stops) if len(times) > 1 else 1
        states, peaks = np.empty((kept, size, draws)), np.empty((len(self.watched), draws))
        status = np.full(draws, STIFF)
        for stiff in (False, True):
            chosen = np.flatnonzero(status == STIFF)
            if not chosen.size:
                break
            callbacks, constants = self._stiff if stiff else self._explicit
            own_stops = stops if stops.shape[1] == 1 else stops[:, chosen]
            inputs = (
                initial[:, chosen],
                stacked(constants(values), draws)[:, chosen],
                own_stops,
                forcing,
            )
            outputs = [
                each.take(chosen, axis=-1) if stiff else each for each in (states, peaks, status)
            ]
            errors: list[BaseException] = []
            memory = fresh_memory(
                size, chosen.size, len(self.watched), len(self.pieces) + len(inputs[1]), stiff
            )
            arguments: tuple[Any, ...] = (
                callbacks.function(errors),
                stiff,
                bool(self.watched) or self.switch is not NEVER,
                float(self.system.start),
                _STEP_SHARE * accuracy.rtol,
                accuracy.most_steps + accuracy.most_steps // _STOPS_PER_ALLOWANCE * len(stops),
                self.floors,
                *(np.array(each, dtype=float, order="C") for each in inputs),
                *outputs,
                memory,
            )
            while not (errors or integrate(*arguments)):
                check_interrupt()
            if errors:
                raise errors[0]
            if stiff:
                states[..., chosen], peaks[..., chosen], status[chosen] = outputs
        states[..., status != SOLVED] = peaks[..., status != SOLVED] = np.nan
        if self.system.forcing and kept > 1:
            places = np.searchsorted(stops[:, 0], times)
            states = np.take_along_axis(states, places[:, None, :], axis=0)
        return states, peaks


class AdaptiveReducers:
    description = (
        "The ODE was solved with error-controlled steps for each draw (Dormand and Prince 1980), "
        "and by a Rosenbrock method where a draw proved stiff (Hairer and Wanner 1996)."
    )

    def __init__(
        self, system: System, requests: Sequence[TimeReduction], end: float, rtol: float
    ) -> None:
        self.system, self.end = system.extended(), end
        watched: list[Node] = []
        results = []
        for reducer, formula, opens in requests:
            if reducer in ("time_max", "time_min"):
                sign = 1 if reducer == "time_max" else -1
                results.append(variable(f"`peak {len(watched)}`") * sign)
                watched.append(system.after(opens, formula * sign, number(-1e300)))
            elif reducer == "final":
                results.append(formula)
            else:
                integral = self.system.add_integral(system.after(opens, formula))
                results.append(integral if reducer == "integral" else integral / (end - opens))
        self.integrator, self.results = Integrator(self.system, watched), Program(results)
        self.accuracy = Accuracy(rtol)

    def __call__(self, values: Mapping[str, Values], draws: int) -> list[Values]:
        end = np.array([[self.end]])
        states, peaks = self.integrator.solve(values, draws, end, self.accuracy)
        at_end = {name: series.at(end[0]) for name, series in self.system.forcing.items()}
        at_end |= dict(zip(self.system.rates, states[0], strict=True))
        at_end |= {f"`peak {place}`": peak for place, peak in enumerate(peaks)}
        return self.results({**values, **at_end, TIME.value: end[0]})
