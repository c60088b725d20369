"""Choose how to solve a system."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from runner.dynamics import closed_form
from runner.dynamics.linear import Linear
from runner.dynamics.stepped import Stepped
from runner.dynamics.system import TIME, Accuracy, System
from runner.dynamics.timeline import Solver, Timeline, Wanted
from runner.execution.arrays import Array, Values
from runner.formula.program import Program, evaluate, stacked


def solver_for(system: System, wanted: Wanted, dt: float | None, end: float) -> Solver:
    """`dt` is Euler's step, if that method was named. Numba is loaded only where it is needed."""
    is_constant = system.is_linear(*wanted.integrands) and not (system.sources or wanted.watched)
    if (
        system.rates
        and is_constant
        and not (dt and system.events)
        and (dt or len(system.rates) > 1)
    ):
        return Linear(system, wanted, dt, end)
    if system.is_recurrence or dt:
        return Stepped(system, wanted, dt or 1.0, end)
    from runner.dynamics.one_box import OneBox, suits_one_box

    if suits_one_box(system, wanted):
        return OneBox(system, wanted)
    from runner.dynamics.adaptive import Adaptive

    return Adaptive(system, wanted)


def initial_states(system: System) -> Program:
    return Program([system.initial[name] for name in system.rates])


@dataclass(frozen=True)
class Dynamics:
    system: System
    opens: float
    end: float
    rtol: float
    dt: float | None = None

    def paths(self, values: Mapping[str, Values], draws: int, count: int) -> tuple[Array, Array]:
        """Evenly spaced times, and the true solution's states by time, state and draw."""
        system, times = self.system, np.linspace(self.opens, self.end, count)
        if system.is_recurrence:
            times = system.start + np.unique((times - system.start).round())
        if closed_form.has_closed_form(system):
            (path,) = closed_form.state_after(system, TIME - system.start).values()
            states = evaluate(path, {**values, TIME.value: times[:, None]})
            return times, np.broadcast_to(states, (len(times), draws))[:, None]
        timeline = Timeline.of(solver_for(system, Wanted(), None, self.end), times[:, None])
        initial = stacked(initial_states(system)(values), draws)
        return times, timeline.states(values, initial, Accuracy(1e-4))
