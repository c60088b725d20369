"""Iteratively reweighted least squares, for robust losses and for weights that follow the fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from runner.distributions.losses import ROBUST_LOSSES
from runner.execution.arrays import Array
from runner.model.noise import Noise
from runner.optimize.curves import Curves
from runner.optimize.descent import FINE
from runner.optimize.levenberg import Minimum
from runner.optimize.shared import descend
from runner.optimize.solve import Solution

_MAD_TO_SD = 1.4826
# How far the residuals still move, in standard deviations, when the scale and then the fit have
# settled; and the movement beyond which weights are said not to settle at all.
_SCALE_SETTLED, _SETTLED, _UNSETTLED = 1e-2, 1e-6, 1e-2


class Settled(NamedTuple):
    best: Minimum
    # With the stated weights at that point.
    curves: Curves
    scale: Array


@dataclass(frozen=True, kw_only=True)
class Reweighting:
    noise: Noise
    # The rows that are not padding.
    real: Array
    # How many curves are fitted together and have one scale, as in `descend`.
    groups: int
    unknowns: int
    tolerance: float = FINE

    @classmethod
    def of(
        cls, noise: Noise, curves: Curves, real: Array, groups: int, tolerance: float = FINE
    ) -> Reweighting | None:
        """None if one descent is enough."""
        if noise.loss == "squared" and curves.moving_weight is None:
            return None
        unknowns = curves.form.layout.count(groups)
        return cls(noise=noise, real=real, groups=groups, unknowns=unknowns, tolerance=tolerance)

    def _pooled(self, values: Array) -> Array:
        return values.reshape(len(values) * self.groups, -1)

    def _scale(self, curves: Curves, point: Array) -> Array:
        """The fit can zero as many residuals as it has unknowns, so the median skips those."""
        if self.noise.is_absolute:
            return np.ones(curves.count)
        sizes = np.where(self.real, np.abs(curves.residuals(point)), np.inf)
        sizes, rows = np.sort(self._pooled(sizes), axis=0), self._pooled(self.real).sum(axis=0)
        middle = np.minimum((rows + self.unknowns - 2) / 2, rows - 1)[None]
        pair = [
            np.take_along_axis(sizes, end(middle).astype(int), 0) for end in (np.floor, np.ceil)
        ]
        floor = 1e-9 * np.sqrt(curves.magnitude / self.real.sum(axis=0))
        return np.fmax(np.tile(_MAD_TO_SD * np.mean(pair, axis=0)[0], self.groups), floor)

    def weighted(self, state: Settled, loss: str | None = None) -> Curves:
        """With the loss's weights on top of the stated ones."""
        loss, curves = loss or self.noise.loss, state.curves
        if loss == "squared":
            return curves
        weights = ROBUST_LOSSES[loss](curves.residuals(state.best.point) / state.scale)
        return replace(curves, root_weight=curves.weighted(np.sqrt(np.nan_to_num(weights, nan=1))))

    def _iterate(self, state: Settled, loss: str, rescale: bool) -> Settled:
        best, curves, scale = state
        for _ in range(15 if rescale else 100):
            if curves.moving_weight:
                curves = curves.weighted_for(curves.fitted(best.point))
            if rescale:
                scale = self._scale(curves, best.point)
            before = curves.residuals(best.point)
            weighted = self.weighted(Settled(best, curves, scale), loss)
            best = descend(weighted, best.point, self.groups, self.tolerance)
            moved = np.abs(curves.residuals(best.point) - before) / scale
            if not (moved > (_SCALE_SETTLED if rescale else _SETTLED)).any():
                break
        if curves.moving_weight:
            best = replace(best, converged=best.converged & ~(moved > _UNSETTLED).any(axis=0))
        return Settled(best, curves, scale)

    def _roughly(self, curves: Curves, near: Minimum) -> Settled:
        """Huber's loss comes first, as it cannot be led astray by its start."""
        loss = "squared" if self.noise.loss == "squared" else "huber"
        return self._iterate(Settled(near, curves, np.ones(curves.count)), loss, rescale=True)

    def refit(self, curves: Curves, near: Minimum) -> Settled:
        return self._iterate(self._roughly(curves, near), self.noise.loss, rescale=False)

    def solve(
        self, curves: Curves, search: Callable[[Curves], Solution]
    ) -> tuple[Solution, Settled]:
        is_robust = self.noise.loss != "squared"
        rough = self._roughly(curves, search(curves).best)
        # An outlier, or the first guess at the weights, may have drawn that into the wrong basin.
        solution = search(self.weighted(rough, "cauchy" if is_robust else None))
        settled = self.refit(curves, solution.best)
        solution.best = settled.best
        solution.replicates[:] = solution.best.point[:, :, None]
        if is_robust:
            solution.rival.cost[:] = np.inf
        return solution, settled

    def variance(self, state: Settled) -> Array | None:
        """Huber's (1981, section 7.6) error variance, restated for the reweighted Jacobian."""
        if self.noise.loss == "squared":
            return None
        z = state.curves.residuals(state.best.point) / state.scale
        weigh, rows = ROBUST_LOSSES[self.noise.loss], self._pooled(self.real).sum(axis=0)
        slope = ((z + 1e-6) * weigh(z + 1e-6) - (z - 1e-6) * weigh(z - 1e-6)) / 2e-6

        def mean(values: Array) -> Array:
            return self._pooled(values * self.real).sum(axis=0) / rows

        correction = 1 + self.unknowns / rows * (mean(slope**2) / mean(slope) ** 2 - 1)
        influence = mean((z * weigh(z)) ** 2) * rows / (rows - self.unknowns)
        factor = (correction / mean(slope)) ** 2 * influence * mean(weigh(z))
        return state.scale**2 * np.tile(factor, self.groups)
