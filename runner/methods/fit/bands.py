"""Confidence and prediction bands, by the delta method."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from runner.execution.arrays import Array
from runner.inference.view import Band, CurveView
from runner.methods.fit.batch import Batch


@dataclass(frozen=True)
class Bands:
    view: CurveView
    batch: Batch
    lines: Array

    @cached_property
    def curves(self) -> Array:
        """Each line's position in the batch."""
        return np.searchsorted(self.batch.fit.groups, self.view.line_groups[self.lines])

    def fitted(self, x: Array) -> Array:
        return self.view.along(self.lines, x).fitted(self.batch.fit.point[:, self.curves])

    def at(self, x: Array, readings: int = 1) -> Band:
        """The prediction band is for the mean of this many new readings."""
        fit, uncertainty, chosen = self.batch.fit, self.batch.uncertainty, self.curves
        fitted, jacobian = (
            self.fitted(x),
            self.view.along(self.lines, x).jacobian(fit.point[:, chosen]),
        )
        loadings = np.einsum("png,pkg->kng", jacobian, uncertainty.spread.root[:, :, chosen])
        weight = self.view.weight_along(self.lines, x, fitted)
        critical = np.where(self.batch.usable, uncertainty.critical, np.nan)[chosen]
        curve, new = (
            critical * np.sqrt((loadings**2).sum(axis=0) + noise)
            for noise in (0, fit.variance[chosen] / weight / readings)
        )
        return Band(x, fitted, fitted - curve, fitted + curve, fitted - new, fitted + new)


def drawn_bands(view: CurveView, batches: list[Batch]) -> dict[int, Band]:
    found: dict[int, Band] = {}
    for batch in batches:
        lines = view.drawn_lines(batch.fit.groups[~batch.fit.failed])
        if lines.size:
            band = Bands(view, batch, lines).at(view.grid(lines))
            found |= {
                line: Band(*(values[:, place] for values in band))
                for place, line in enumerate(lines)
            }
    return dict(sorted(found.items()))
