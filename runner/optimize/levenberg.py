"""Levenberg-Marquardt for many problems at once, each with its own damping.

Scaling follows Moré (1978), so steps do not depend on units; damping follows Nielsen (1999).
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np

from runner.execution.arrays import Array
from runner.optimize.orthogonal import Basis, dot, triangle_of

_MOST_IDLE_STEPS = 3


class Linearization(NamedTuple):
    # With the parameters that the problem solves for itself brought up to date.
    point: Array
    cost: Array
    # [R | Q'r] for the stepped parameters, indexed by column, row and problem.
    factor: Array


class LeastSquares(Protocol):
    """Points are indexed by parameter and problem."""

    @property
    def stepped(self) -> Array: ...
    @property
    def bounds(self) -> tuple[Array, Array]: ...
    def rounding_error(self, cost: Array) -> Array: ...
    def linearize(self, point: Array) -> Linearization: ...
    def take(self, members: Array) -> Self: ...


@dataclass
class Minimum:
    point: Array
    cost: Array
    converged: Array

    def take(self, members: Array) -> "Minimum":
        return Minimum(self.point[:, members], self.cost[members], self.converged[members])

    def put(self, members: Array, other: "Minimum") -> None:
        self.point[:, members] = other.point
        self.cost[members], self.converged[members] = other.cost, other.converged


def _without_blocked(factor: Array, at: Array, lower: Array, upper: Array) -> Array:
    """Remove the parameters that a bound holds back."""
    downhill = np.einsum("cr...,r...->c...", factor[:-1], factor[-1])
    blocked = ((at <= lower) & (downhill < 0)) | ((at >= upper) & (downhill > 0))
    if not blocked.any():
        return factor
    return triangle_of(np.concatenate([factor[:-1] * ~blocked[:, None], factor[-1:]]))


def _damped_step(factor: Array, damping: Array) -> Array:
    size = len(damping)
    system = np.zeros((size + 1, 2 * size, damping.shape[1]))
    system[:, :size] = factor
    system[np.arange(size), size + np.arange(size)] = np.sqrt(damping)
    return np.array(Basis(list(system[:-1])).solve(system[-1])[0])


def minimize(
    problem: LeastSquares,
    start: Array,
    tolerance: float,
    iterations: int = 200,
    first_damping: float | Array = 1e-3,
) -> Minimum:
    """Stops where a Gauss-Newton step would lower the cost by less than `tolerance` of it."""
    point, cost, factor = problem.linearize(start)
    stepped, (lower, upper) = problem.stepped, problem.bounds
    best = Minimum(point.copy(), cost.copy(), np.isfinite(cost))
    if not stepped.size:
        return best
    bounded = np.isfinite(lower).any() or np.isfinite(upper).any()
    members = np.arange(cost.size)
    damping, growth = np.full(cost.size, first_damping), np.full(cost.size, 2.0)
    scale = np.zeros((stepped.size, cost.size))
    idle_steps = np.zeros(cost.size, dtype=int)
    # Problems that stop only because the model fails, or leaps, just beyond them.
    walled = np.zeros(cost.size, dtype=bool)

    for iteration in range(iterations + 1):
        usable = _without_blocked(factor, point[stepped], lower, upper) if bounded else factor
        promise = dot(usable[-1], usable[-1])
        floor = problem.rounding_error(np.zeros_like(cost))
        done = ~(promise > tolerance * np.abs(cost) + floor) | (idle_steps >= _MOST_IDLE_STEPS)
        if done.all() or iteration == iterations:
            best.put(members, Minimum(point, cost, done & np.isfinite(cost)))
            break
        if done.mean() > 0.15:
            best.put(members[done], Minimum(point, cost, np.isfinite(cost)).take(done))
            going = np.flatnonzero(~done)
            problem = problem.take(going)
            state: tuple[Array, ...] = (
                members,
                point,
                cost,
                factor,
                usable,
                promise,
                damping,
                growth,
                scale,
            )
            members, point, cost, factor, usable, promise, damping, growth, scale = (
                each[..., going] for each in state
            )
            floor, idle_steps, done = floor[going], idle_steps[going], done[going]

        scale = np.maximum(scale, np.einsum("cr...,cr...->c...", factor[:-1], factor[:-1]))
        trial = point.copy()
        trial[stepped] = np.clip(
            point[stepped] + _damped_step(usable, damping * scale), lower, upper
        )
        change = np.einsum("cr...,c...->r...", factor[:-1], trial[stepped] - point[stepped])
        predicted = dot(change, 2 * factor[-1] - change)
        new = problem.linearize(trial)
        gained = cost - new.cost

        # Below the cost's rounding error, progress shows only in the gradient.
        noise, size = problem.rounding_error(cost), np.abs(cost)
        hidden = (np.abs(predicted) <= noise) & (np.abs(gained) <= 10 * noise)
        flatter = dot(new.factor[-1], new.factor[-1]) < dot(factor[-1], factor[-1])
        accepted = np.where(hidden, flatter, gained > 0) & ~done
        agreement = np.where(hidden, 1.0, gained / predicted)
        eased = damping * np.clip(1 - (2 * agreement - 1) ** 3, 0.1, 2)
        damping = np.where(accepted, eased, np.maximum(damping, 1e-12) * growth)
        growth = np.where(accepted, 2.0, 2 * growth)
        # A parameter that drifts to infinity keeps promising a gain that never comes.
        is_slight = gained < max(tolerance, 1e-11) * size + 1e4 * floor
        drifting = is_slight & (promise > 1e3 * (gained + noise))
        idle = np.where(accepted, drifting, hidden | (damping > 1e12))
        idle_steps = np.where(accepted & ~idle, 0, idle_steps + idle)
        leapt = (gained < -1e-2 * size - noise) & (predicted < 1e-8 * size)
        walled[members] = np.where(accepted | done, walled[members] & (gained < 1e-6 * size), leapt)
        point, cost, factor = (
            np.where(accepted, after, before)
            for after, before in zip(new, (point, cost, factor), strict=True)
        )
    best.converged &= ~walled
    return best
