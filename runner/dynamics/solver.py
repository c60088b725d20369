"""Choose how to solve an ODE, and evaluate formulas that reduce it over time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from runner.dynamics import exact
from runner.dynamics.euler import LinearEuler, SteppedEuler
from runner.dynamics.system import TIME, Accuracy, System, TimeReduction, requests_of
from runner.errors import InputError
from runner.execution.arrays import Array, Values
from runner.formula.program import Program, evaluate
from runner.formula.tree import Node, find, replace, variable


class Reducers(Protocol):
    description: str

    def __call__(self, values: Mapping[str, Values], draws: int) -> list[Values]: ...


@dataclass(frozen=True)
class Dynamics:
    system: System
    opens: float
    end: float
    rtol: float
    # Euler's step, if that method was named.
    dt: float | None

    def solver(self, system: System, requests: Sequence[TimeReduction]) -> Reducers | None:
        """None if there is a closed form."""
        linear = system.is_linear(*(each.formula for each in requests))
        if linear and len(system.rates) == 1 and not self.dt:
            return None
        linear &= not any(each.reducer in ("time_max", "time_min") for each in requests)
        if self.dt:
            return (LinearEuler if linear else SteppedEuler)(system, requests, self.end, self.dt)
        if linear:
            return exact.LinearReducers(system, requests, self.end)
        from runner.dynamics.adaptive import AdaptiveReducers

        return AdaptiveReducers(system, requests, self.end, self.rtol)

    def paths(self, values: Mapping[str, Values], draws: int, times: Array) -> Array:
        """The true solution's states, by time, state and draw."""
        system = self.system
        if not system.is_linear():
            from runner.dynamics.adaptive import Integrator

            return Integrator(system).solve(values, draws, times[:, None], Accuracy(1e-4))[0]
        if len(system.rates) == 1:
            (path,) = exact.state_after(system, TIME - system.start).values()
            states = evaluate(path, {**values, TIME.value: times[:, None]})
            return np.broadcast_to(states, (len(times), draws))[:, None]
        return exact.LinearReducers(system, (), self.end).paths(values, draws, times)


class Outputs:
    """Formulas of the inputs, with any time reducers in them solved for each draw."""

    def __init__(
        self, formulas: Sequence[Node], dynamics: Dynamics | None, needed: int | None = None
    ) -> None:
        """Formulas after the first `needed` are worked out only for `everything`."""
        reducers = find("over_time", *formulas)
        self.solver: Reducers | None = None
        self.description = ""
        stand_ins = {node: variable(f"`reduced {place}`") for place, node in enumerate(reducers)}
        self.names = [node.value for node in stand_ins.values()]
        if reducers and dynamics is None:
            raise InputError(f"{reducers[0].value}() needs an ODE, such as dC/dt = -k*C.")
        if reducers and dynamics:
            system, requests = requests_of(dynamics.system, reducers, dynamics.opens, dynamics.end)
            self.solver = dynamics.solver(system, requests)
            self.description = self.solver.description if self.solver else exact.DESCRIPTION
            if self.solver is None:
                forms = [exact.closed_form(system, each, dynamics.end) for each in requests]
                stand_ins = dict(zip(reducers, forms, strict=True))
        solved = [replace(formula, stand_ins) for formula in formulas]
        self.programs = Program(solved[:needed]), Program(solved)

    def __call__(
        self, values: Mapping[str, Values], draws: int, everything: bool = False
    ) -> list[Array]:
        if self.solver:
            values = {**values, **dict(zip(self.names, self.solver(values, draws), strict=True))}
        results = self.programs[everything](values)
        return [each if np.shape(each) == (draws,) else np.full(draws, each) for each in results]
