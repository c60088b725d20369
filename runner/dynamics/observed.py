"""An ODE's states at the times of some observations, as formulas that can be differentiated."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from runner.dynamics import closed_form
from runner.dynamics.solver import initial_states, solver_for
from runner.dynamics.system import TIME, Accuracy, Event, System
from runner.dynamics.timeline import Solver, Timeline, Wanted
from runner.execution import cut
from runner.execution.arrays import Array, Values
from runner.formula.calculus import derivative
from runner.formula.program import Program, stacked
from runner.formula.tree import ZERO, Node, apply, find, replace, substitute, variable

# Far below any noise, so that the solver's error cannot be mistaken for a better fit.
_FULL_ACCURACY = Accuracy(1e-8, negligible=1e-12, stiff_slack=30, most_explicit=2500)
# Sensitivities only steer a search and give its errors, so they may be this much less exact.
_SLOPES_FLOOR = 1e3
_MOST_AT_ONCE = 2**21


class _Equations:
    def __init__(self, system: System, inputs: list[str], unknowns: list[str]) -> None:
        self.system, self.inputs, self.unknowns = system, inputs, unknowns

    @cached_property
    def solver(self) -> Solver:
        if self.system.is_recurrence:
            return solver_for(self.system, Wanted(), None, self.system.start)
        from runner.dynamics.adaptive import Adaptive

        # For few draws at many times, steps are quicker than exponentials.
        return Adaptive(self.system, Wanted())

    @cached_property
    def initial(self) -> Program:
        return initial_states(self.system)

    def _slopes(self, unknown: str) -> dict[str, Node]:
        return {state: variable(f"`d {state} / d {unknown}`") for state in self.system.rates}

    def _slope_of(self, formula: Node, slopes: dict[str, Node], unknown: str) -> Node:
        terms = [
            derivative(formula, n) * slope for n, slope in slopes.items() if n in formula.names
        ]
        # While a state C is zero, the slopes of C^h are 0 * inf, meaning 0.
        return sum(
            (apply("_or_zero", each) for each in (*terms, derivative(formula, unknown))), ZERO
        )

    def _with_jumps(self, event: Event) -> Event:
        """A later event leaves the old rates in force for longer, and the new for less."""
        rates, changes = self.system.rates, dict(event.changes)
        for unknown in self.unknowns:
            delay, slopes = derivative(event.time, unknown), self._slopes(unknown)
            moved = {state: slopes[state] + rate * delay for state, rate in rates.items()}
            for state, rate in rates.items():
                new = event.changes.get(state, variable(state))
                after = self._slope_of(new, moved, unknown) + derivative(new, TIME.value) * delay
                changes[slopes[state].value] = after - substitute(rate, event.changes) * delay
        return Event(event.time, changes, event.records)

    @cached_property
    def with_sensitivities(self) -> _Equations:
        """The states, then their derivatives in each unknown, which obey equations of their own."""
        system, extended = self.system, self.system.extended()
        for unknown in self.unknowns:
            slopes = self._slopes(unknown)
            for state, rate in system.rates.items():
                extended.rates[slopes[state].value] = self._slope_of(rate, slopes, unknown)
                extended.initial[slopes[state].value] = derivative(system.initial[state], unknown)
        extended.floors = dict.fromkeys(extended.rates.keys() - system.rates.keys(), _SLOPES_FLOOR)
        extended.events = [self._with_jumps(event) for event in system.events]
        return _Equations(extended, self.inputs, [])


@dataclass(frozen=True)
class _Solver:
    """Called with the times and then each input; gives the states on a new first axis."""

    equations: _Equations
    accuracy: Accuracy = _FULL_ACCURACY

    @property
    def with_sensitivities(self) -> _Solver:
        return _Solver(self.equations.with_sensitivities, self.accuracy)

    def __call__(self, times: Array, *inputs: Values) -> Array:
        shape = np.broadcast_shapes(times.shape, *map(np.shape, inputs))
        by_row = [each for each in inputs if np.ndim(each) == len(shape) and len(each) > 1]
        runs = [np.arange(shape[0])]
        if any((each != each[:1]).any() for each in by_row):
            # Rows with other inputs, such as another dose, are runs of their own.
            keys = np.nan_to_num(np.hstack([each.reshape(len(each), -1) for each in by_row]))
            run_of_row = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
            runs = [np.flatnonzero(run_of_row == run) for run in range(run_of_row.max() + 1)]
        system, sizes = self.equations.system, np.array([len(rows) for rows in runs])
        states = np.empty((len(system.rates), *shape))
        # Runs go side by side, as more draws, unless all draws must share their stops.
        together = (
            1
            if system.sources or system.is_recurrence
            else _MOST_AT_ONCE // states[:, : sizes.max()].size
        )
        for block in cut(len(runs), together):
            place = np.arange(sizes[block.span].max())
            rows = np.column_stack(
                [own[np.minimum(place, len(own) - 1)] for own in runs[block.span]]
            )
            own = [np.broadcast_to(each, shape)[rows[0]].ravel() for each in inputs]
            states[:, rows] = self._run(times[rows], own, (block.size, *shape[1:]))
        return states

    def _run(self, times: Array, inputs: list[Array], draws: tuple[int, ...]) -> Array:
        values, count = dict(zip(self.equations.inputs, inputs, strict=True)), int(np.prod(draws))
        flat = times.reshape(len(times), -1)
        if (flat != flat[:, :1]).any():
            flat = np.broadcast_to(times, (len(times), *draws)).reshape(len(times), -1)
        else:
            flat = flat[:, :1]
        timeline = Timeline.of(self.equations.solver, flat)
        states = timeline.states(
            values, stacked(self.equations.initial(values), count), self.accuracy
        )
        return states.transpose(1, 0, 2).reshape(-1, len(times), *draws)


@dataclass(frozen=True)
class _State:
    place: int

    def __call__(self, states: Array) -> Array:
        return states[self.place]

    def partial(self, source: Node, position: int) -> Node:
        equations = source.value.equations
        block = 1 + equations.unknowns.index(equations.inputs[position - 1])
        extended = Node("solver", source.args, source.value.with_sensitivities)
        return Node("part", (extended,), _State(block * len(equations.system.rates) + self.place))


def at_times(system: System, times: Node, unknowns: list[str]) -> dict[str, Node]:
    """The states and t, as formulas in the column of times."""
    if closed_form.has_closed_form(system):
        states = closed_form.state_after(system, times - system.start)
    else:
        inputs = sorted(system.inputs)
        solver = _Solver(_Equations(system, inputs, [name for name in inputs if name in unknowns]))
        solved = Node("solver", (times, *map(variable, inputs)), solver)
        states = {
            name: Node("part", (solved,), _State(place)) for place, name in enumerate(system.rates)
        }
    return states | {TIME.value: times}


def with_accuracy(formula: Node, accuracy: Accuracy) -> Node:
    solved = find("solver", formula)
    return replace(
        formula,
        {
            each: Node("solver", each.args, _Solver(each.value.equations, accuracy))
            for each in solved
        },
    )
