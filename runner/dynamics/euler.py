"""Forward Euler, the textbook scheme. A draw for which it is unstable counts as failed.

A time mean is the plain average of the values at all the steps, both ends included.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from runner.dynamics.exact import LinearReducers
from runner.dynamics.propagators import euler_is_unstable, power
from runner.dynamics.system import TIME, System, TimeReduction, hoisted
from runner.errors import InputError
from runner.execution.arrays import Array, Values
from runner.formula.calculus import derivative
from runner.formula.program import Program, stacked

MAX_STEPS = 10**7
_STABILITY_CHECKS = 50
_DESCRIPTION = (
    "The ODE was solved by the forward Euler method, with a check of each draw's stability."
)


def step_count(elapsed: float, dt: float) -> int:
    steps = elapsed / dt
    if steps > MAX_STEPS:
        raise InputError(f"dt: this gives more than {MAX_STEPS:,} steps, which is the limit.")
    if abs(steps - round(steps)) > 1e-6 or (elapsed and not round(steps)):
        raise InputError(f"dt: {dt:g} does not divide the time of {elapsed:g} into whole steps.")
    return round(steps)


class LinearEuler(LinearReducers):
    """All the steps at once, as a power of one step's matrix."""

    description = _DESCRIPTION

    def __init__(
        self, system: System, requests: Sequence[TimeReduction], end: float, dt: float
    ) -> None:
        super().__init__(system, requests, end)
        self.dt, self.steps = dt, step_count(end - system.start, dt)
        step_count(end - requests[0].opens, dt)

    def propagator(self, matrix: Array, elapsed: float) -> Array:
        return power(np.eye(self.size)[:, :, None] + self.dt * matrix, step_count(elapsed, self.dt))

    def average(self, total: Array, last: Array, span: float) -> Array:
        return (total + last * self.dt) / (span + self.dt)

    def reduce(self, coefficients: Array, state: Array) -> Array:
        unstable = euler_is_unstable(
            coefficients[: self.states, : self.states], self.dt, self.steps
        )
        return np.where(unstable, np.nan, super().reduce(coefficients, state))


class SteppedEuler:
    description = _DESCRIPTION

    def __init__(
        self, system: System, requests: Sequence[TimeReduction], end: float, dt: float
    ) -> None:
        self.system, self.requests, self.end, self.dt = system, requests, end, dt
        self.steps = step_count(end - system.start, dt)
        self.first_steps = [step_count(each.opens - system.start, dt) for each in requests]
        rates = list(system.rates.values())
        moving = [*rates, *(each.formula for each in requests)]
        slopes = [derivative(rate, name) for rate in rates for name in system.rates]
        formulas, constants = hoisted([*moving, *slopes], system.moving)
        self.moving, self.jacobian = (
            Program(formulas[: len(moving)]),
            Program(formulas[len(moving) :]),
        )
        self.constant_names, self.constants = list(constants), Program(list(constants.values()))
        self.initial = Program([system.initial[name] for name in system.rates])

    def __call__(self, values: Mapping[str, Values], draws: int) -> list[Values]:
        system, size = self.system, len(self.system.rates)
        states = stacked(self.initial(values), draws)
        now = dict(zip(self.constant_names, self.constants(values), strict=True))
        now |= dict(zip(system.rates, states, strict=True))
        times = system.start + self.dt * np.arange(self.steps + 1)
        # Rounded, so that a switch at t = 0.3 is met at the step that a person would expect.
        clock = {TIME.value: times.round(12 - int(np.log10(np.abs(times).max())))}
        clock |= {name: series.at(clock[TIME.value]) for name, series in system.forcing.items()}
        combine = {"time_max": np.maximum, "time_min": np.minimum}
        totals, unstable = np.empty((len(self.requests), draws)), np.zeros(draws, dtype=bool)
        for step in range(self.steps + 1):
            now |= {name: series[step] for name, series in clock.items()}
            results = self.moving(now)
            for total, request, first, value in zip(
                totals, self.requests, self.first_steps, results[size:], strict=True
            ):
                if step <= first or request.reducer == "final":
                    total[:] = value
                else:
                    combine.get(request.reducer, np.add)(total, value, out=total)
            if step % -(-self.steps // _STABILITY_CHECKS) == 0:
                jacobian = stacked(self.jacobian(now), draws).reshape(size, size, draws)
                unstable |= euler_is_unstable(
                    jacobian, self.dt, self.steps // _STABILITY_CHECKS + 1
                )
            for state, change in zip(
                states, [self.dt * rate for rate in results[:size]], strict=True
            ):
                state += change
        for total, request, first in zip(totals, self.requests, self.first_steps, strict=True):
            if request.reducer in ("time_mean", "integral"):
                span = self.end - request.opens if request.reducer == "integral" else 1
                total *= span / (self.steps + 1 - first)
        return list(np.where(unstable | ~np.isfinite(totals).all(axis=0), np.nan, totals))
