"""Minimise a marginal cost in many trials at once.

Fisher scoring is damped, and corrected by the last few steps as in L-BFGS (Nocedal, 1980).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from runner.execution.arrays import Array
from runner.formula.tree import Node
from runner.model.quantities import Quantity
from runner.population.laplace import Laplace, Marginal
from runner.population.small_matrices import steady_inverse, times

_REMEMBERED = 4
# The most that one step may change a logarithm.
_LONGEST_LOG_STEP = 1.5


@dataclass(frozen=True)
class Pull:
    """Draws one quantity's base towards a target in each trial."""

    bases: Sequence[tuple[Quantity, Node]]
    which: Array
    target: Array
    weight: Array

    def take(self, trials: Array) -> Pull:
        return replace(
            self, which=self.which[trials], target=self.target[trials], weight=self.weight[trials]
        )

    def values(self, point: Array) -> tuple[Array, Array]:
        values, slopes = np.empty(point.shape[1]), np.empty(point.shape)
        for place in np.unique(self.which):
            (quantity, base), own = self.bases[place], self.which == place
            values[own], slopes[:, own] = quantity.at_with_gradient(point[:, own], base)
        return values, np.nan_to_num(slopes)


def _pulled(marginal: Marginal, pull: Pull | None) -> tuple[Array, Array, Array]:
    if pull is None:
        return marginal.cost, marginal.gradient, marginal.information
    values, slopes = pull.values(marginal.point)
    gap = values - pull.target
    return (
        np.nan_to_num(marginal.cost + pull.weight * gap**2 / 2, nan=np.inf, posinf=np.inf),
        marginal.gradient + pull.weight * gap * slopes,
        marginal.information + pull.weight * slopes[:, None] * slopes,
    )


def _corrected(information: Array, steps: Array, changes: Array) -> Array:
    for step, change in zip(steps, changes, strict=True):
        expected = times(information, step)
        foreseen, seen = (step * expected).sum(axis=0), (step * change).sum(axis=0)
        is_telling = (seen > 0.05 * foreseen) & (seen < 20 * foreseen)
        update = change[:, None] * change / seen - expected[:, None] * expected / foreseen
        information = information + np.where(is_telling, update, 0.0)
    return information


def descend(
    laplace: Laplace,
    start: Marginal,
    tolerance: float,
    iterations: int = 100,
    free: Array | None = None,
    pull: Pull | None = None,
) -> tuple[Marginal, Array]:
    """The minima, and which converged: a full step would gain less than half of `tolerance`."""
    layout, (size, count) = laplace.subjects.effects.layout, start.point.shape
    lower, upper = np.array([layout.lower, layout.upper])[:, :, None]
    free = (np.ones((size, count), dtype=bool) if free is None else free) & (lower < upper)
    going, best, identity = np.arange(count), start.take(np.arange(count)), np.eye(size)[..., None]
    converged, damping = np.zeros(count, dtype=bool), np.zeros(count)
    scale, (steps, changes) = np.zeros((size, count)), np.zeros((2, _REMEMBERED, size, count))
    # The modes are not exact, so neither is the cost.
    slack, now = 1e-6 * (10 + len(laplace.subjects)), start
    for iteration in range(iterations + 1):
        cost, gradient, information = _pulled(now, pull)
        is_blocked = np.where(gradient > 0, now.point <= lower, now.point >= upper)
        moving = free & ~is_blocked
        gradient, scale = gradient * moving, np.fmax(scale, np.einsum("kkt->kt", now.information))
        information = _corrected(information, steps, changes) * moving * moving[:, None]
        ridge = identity * (scale + ~moving)
        full = -times(steady_inverse(information + 1e-9 * ridge), gradient)
        promise = -(full * gradient).sum(axis=0)
        is_stuck = (damping > 1e5) | np.isinf(cost)
        converged[going] = (promise < np.where(is_stuck, 0.02, tolerance)) & np.isfinite(cost)
        more = np.flatnonzero(~converged[going] & ~is_stuck)
        if not more.size or iteration == iterations:
            break
        step = full
        if damping.any():
            step = -times(steady_inverse(information + (damping + 1e-9) * ridge), gradient)
        longest = np.abs(step[np.array(layout.logged)]).max(axis=0, initial=0)
        step = step / np.maximum(longest / _LONGEST_LOG_STEP, 1)
        state: tuple[Array, ...] = (going, free, damping, scale, steps, changes, step, cost)
        going, free, damping, scale, steps, changes, step, cost = (v.take(more, -1) for v in state)
        laplace, now, pull = laplace.take(more), now.take(more), pull and pull.take(more)
        new = laplace.at(np.clip(now.point + step, lower, upper), now)
        new_cost, new_gradient, _ = _pulled(new, pull)
        is_better = (new_cost < cost + slack) & np.isfinite(new_gradient).all(axis=0)
        steps, changes = (
            np.where(is_better, np.concatenate([old[1:], latest[None]]), old * (damping < 1))
            for old, latest in (
                (steps, new.point - now.point),
                (changes, (new_gradient - _pulled(now, pull)[1]) * free),
            )
        )
        damping = np.where(is_better, damping / 5 * (damping > 1e-4), np.maximum(8 * damping, 0.02))
        better = np.flatnonzero(is_better)
        now.put(better, new.take(better))
        best.put(going, now)
    return best, converged
