"""An ODE's states at the times of some observations, as formulas that can be differentiated."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from runner.dynamics import exact
from runner.dynamics.system import TIME, Accuracy, System
from runner.execution.arrays import Array, Values
from runner.formula.calculus import derivative
from runner.formula.tree import ZERO, Node, apply, find, replace, variable

if TYPE_CHECKING:
    from runner.dynamics.adaptive import Integrator

# Far below any noise, so that the solver's error cannot be mistaken for a better fit.
_FULL_ACCURACY = Accuracy(1e-8)


class _Equations:
    def __init__(self, system: System, inputs: list[str], unknowns: list[str]) -> None:
        self.system, self.inputs, self.unknowns = system, inputs, unknowns

    @cached_property
    def integrator(self) -> Integrator:
        from runner.dynamics.adaptive import Integrator

        return Integrator(self.system)

    @cached_property
    def with_sensitivities(self) -> _Equations:
        """The states, then their derivatives in each unknown, which obey ODEs of their own."""
        system, extended = self.system, self.system.extended()
        for unknown in self.unknowns:
            slopes = {state: variable(f"`d {state} / d {unknown}`") for state in system.rates}
            for state, rate in system.rates.items():
                terms = [derivative(rate, other) * slope for other, slope in slopes.items()]
                # While a state C is zero, the slopes of C^h are 0 * inf, meaning 0.
                defined = (apply("_or_zero", each) for each in (*terms, derivative(rate, unknown)))
                extended.rates[slopes[state].value] = sum(defined, ZERO)
                extended.initial[slopes[state].value] = derivative(system.initial[state], unknown)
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
        states = np.empty((len(self.equations.system.rates), *shape))
        for rows in runs:
            own = [np.broadcast_to(each, shape)[rows[0]].ravel() for each in inputs]
            states[:, rows] = self._run(times[rows], own, shape[1:])
        return states

    def _run(self, times: Array, inputs: list[Array], draws: tuple[int, ...]) -> Array:
        values, count = dict(zip(self.equations.inputs, inputs, strict=True)), int(np.prod(draws))
        solve = partial(self.equations.integrator.solve, values, count, accuracy=self.accuracy)
        if times[0].size == 1:
            stops, places = np.unique(times.ravel(), return_inverse=True)
            states = solve(stops[:, None])[0][places]
        else:
            times = np.broadcast_to(times, (len(times), *draws)).reshape(len(times), count)
            order = np.argsort(times, axis=0)
            states = solve(np.take_along_axis(times, order, axis=0))[0]
            states = np.take_along_axis(states, np.argsort(order, axis=0)[:, None], axis=0)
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
    if len(system.rates) == 1 and system.is_linear():
        states = exact.state_after(system, times - system.start)
    else:
        formulas = (*system.rates.values(), *system.initial.values())
        inputs = sorted(frozenset().union(*(each.names for each in formulas)) - system.moving)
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
