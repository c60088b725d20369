"""M-estimation by iteratively reweighted least squares."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from runner.distributions.losses import ROBUST_LOSSES
from runner.execution.arrays import Array
from runner.optimize.curves import Curves
from runner.optimize.levenberg import Minimum
from runner.optimize.solve import Solution

_MAD_TO_SD = 1.4826


class RobustFit:
    """`real` marks the rows that are not padding. With `pooled`, all curves have one scale."""

    def __init__(
        self, curves: Curves, real: Array, unknowns: int, pooled: bool, known_scale: bool
    ) -> None:
        self.curves, self.real, self.unknowns = curves, real, unknowns
        self.axis = None if pooled else 0
        self.scale = np.ones(curves.count)
        self.known_scale = known_scale

    def _rescale(self, point: Array) -> None:
        """The fit can zero as many residuals as it has unknowns, so the median skips those."""
        sizes = np.sort(
            np.where(self.real, np.abs(self.curves.residuals(point)), np.inf), self.axis
        )
        sizes = sizes.reshape(len(sizes), -1)
        rows = np.reshape(self.real.sum(axis=self.axis), (1, -1))
        middle = np.minimum((rows + self.unknowns - 2) / 2, rows - 1)
        pair = [
            np.take_along_axis(sizes, end(middle).astype(int), 0) for end in (np.floor, np.ceil)
        ]
        floor = 1e-9 * np.sqrt(self.curves.magnitude / self.real.sum(axis=0))
        self.scale = np.maximum(_MAD_TO_SD * np.mean(pair, axis=0)[0], floor)

    def _weights(self, loss: str, point: Array) -> Array:
        return np.nan_to_num(ROBUST_LOSSES[loss](self.curves.residuals(point) / self.scale), nan=1)

    def reweighted(self, loss: str, point: Array) -> Curves:
        root_weight = self.curves.weighted(np.sqrt(self._weights(loss, point)))
        return replace(self.curves, root_weight=root_weight)

    def _iterate(
        self, loss: str, best: Minimum, descend: Callable[[Curves, Array], Minimum], rescale: bool
    ) -> Minimum:
        for _ in range(15 if rescale else 100):
            if rescale and not self.known_scale:
                self._rescale(best.point)
            before = self.curves.residuals(best.point)
            best = descend(self.reweighted(loss, best.point), best.point)
            moved = np.abs(self.curves.residuals(best.point) - before) / self.scale
            if not (moved > (1e-2 if rescale else 1e-6)).any():
                break
        return best

    def solve(
        self,
        loss: str,
        search: Callable[[Curves], Solution],
        descend: Callable[[Curves, Array], Minimum],
    ) -> Solution:
        """Huber's loss comes first, as it cannot be led astray by its start."""
        best = self._iterate("huber", search(self.curves).best, descend, rescale=True)
        # An outlier may have drawn the first search into the wrong basin.
        solution = search(self.reweighted("cauchy", best.point))
        solution.best = self.refit(loss, solution.best, descend)
        solution.rival.cost[:] = np.inf
        solution.replicates[:] = solution.best.point[:, :, None]
        return solution

    def refit(
        self, loss: str, near: Minimum, descend: Callable[[Curves, Array], Minimum]
    ) -> Minimum:
        return self._iterate(
            loss, self._iterate("huber", near, descend, rescale=True), descend, rescale=False
        )

    def variance(self, loss: str, point: Array) -> Array:
        """Huber's (1981, section 7.6) error variance, restated for the reweighted Jacobian."""
        z, weigh = self.curves.residuals(point) / self.scale, ROBUST_LOSSES[loss]
        slope = ((z + 1e-6) * weigh(z + 1e-6) - (z - 1e-6) * weigh(z - 1e-6)) / 2e-6
        rows = self.real.sum(axis=self.axis)

        def mean(values: Array) -> Array:
            return np.asarray((values * self.real).sum(axis=self.axis) / rows)

        correction = 1 + self.unknowns / rows * (mean(slope**2) / mean(slope) ** 2 - 1)
        influence = mean((z * weigh(z)) ** 2) * rows / (rows - self.unknowns)
        return (correction * self.scale / mean(slope)) ** 2 * influence * mean(weigh(z))
