"""Levenberg-Marquardt for many problems at once, each with its own damping.

Scaling follows Moré (1978), so steps do not depend on units; damping follows Nielsen (1999).
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np

from runner.execution.arrays import Array
from runner.optimize.orthogonal import Basis, dot, triangle_of

_MOST_IDLE_STEPS = 3
_LONGEST_LOG_STEP, _REMEMBERED_BENDS = 3.0, 3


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


def _damped_step(factor: Array, damping: Array, bends: Array) -> Array:
    size = len(damping)
    system = np.zeros((size + 1, 2 * size + bends.shape[1], damping.shape[1]))
    system[:, :size], system[:size, 2 * size :] = factor, bends
    system[np.arange(size), size + np.arange(size)] = np.sqrt(damping)
    return np.array(Basis(list(system[:-1])).solve(system[-1])[0])


def _with_new_bend(bends: Array, old: Array, new: Array, step: Array, is_local: Array) -> Array:
    """Rows that add the curvature which the last steps met, and Gauss-Newton did not foresee.

    Where two rates can nearly swap, that is all the curvature there is along their difference.
    """
    rows = np.concatenate([old[:-1], bends], axis=1)
    before, after = (np.einsum("cr...,r...->c...", each[:-1], each[-1]) for each in (old, new))
    moved = np.einsum("cr...,c...->r...", rows, step)
    surprise = before - after - np.einsum("cr...,r...->c...", rows, moved)
    along = dot(surprise, step)
    is_telling = is_local & (along > 0.5 * dot(moved, moved))
    newest = np.concatenate([bends[:, 1:], (surprise / np.sqrt(along))[:, None]], axis=1)
    return np.where(is_telling, newest, bends * np.where(is_local, 0.9, 0.0))


def minimize(
    problem: LeastSquares,
    start: Array,
    tolerance: float,
    iterations: int = 200,
    first_damping: float | Array = 1e-3,
    logarithms: Array | None = None,
) -> Minimum:
    """Stops where a Gauss-Newton step would lower the cost by less than `tolerance` of it.

    `logarithms` is given for a costly problem, and marks the stepped parameters that have a natural
    unit. They are damped alike and take short steps, so that one with little effect does not run
    off to where it has none. Such a problem also learns the curvature of its residuals.
    """
    point, cost, factor = problem.linearize(start)
    stepped, (lower, upper) = problem.stepped, problem.bounds
    best = Minimum(point.copy(), cost.copy(), np.isfinite(cost))
    if not stepped.size:
        return best
    bounded = np.isfinite(lower).any() or np.isfinite(upper).any()
    members = np.arange(cost.size)
    damping, growth = np.full(cost.size, first_damping), np.full(cost.size, 2.0)
    scale = np.zeros((stepped.size, cost.size))
    bends = np.zeros((stepped.size, 0 if logarithms is None else _REMEMBERED_BENDS, cost.size))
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
            bends = bends[..., going]

        squares = np.einsum("cr...,cr...->c...", factor[:-1], factor[:-1])
        scale = np.maximum(scale, squares)
        if logarithms is not None:
            scale[logarithms] = squares[logarithms].max(axis=0, initial=0)
        is_free = usable[:-1].any(axis=1, keepdims=True) if bends.size else True
        trial, step = point.copy(), _damped_step(usable, damping * scale, bends * is_free)
        for _ in range(0 if logarithms is None else 12):
            excess = np.abs(step[logarithms]).max(axis=0, initial=0) / _LONGEST_LOG_STEP
            if not (excess > 1).any():
                break
            damping = np.where(
                excess > 1, np.maximum(damping, 1e-14) * np.clip(1.5 * excess, 2, 100), damping
            )
            step = _damped_step(usable, damping * scale, bends * is_free)
        trial[stepped] = np.clip(point[stepped] + step, lower, upper)
        change = np.einsum("cr...,c...->r...", factor[:-1], trial[stepped] - point[stepped])
        predicted = dot(change, 2 * factor[-1] - change)
        new = problem.linearize(trial)
        gained = cost - new.cost
        if logarithms is not None:
            step = trial[stepped] - point[stepped]
            predicted -= (np.einsum("cr...,c...->r...", bends, step) ** 2).sum(axis=0)
            bends = _with_new_bend(
                bends, factor, new.factor, step, np.abs(gained) < 0.2 * np.abs(cost)
            )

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
        is_slight = (
            gained < max(tolerance, 1e-11 if logarithms is None else 1e-7) * size + 1e4 * floor
        )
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
