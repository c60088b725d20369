"""Confidence and prediction bands, by the delta method."""

from dataclasses import dataclass

import numpy as np

from runner.arrays import Array
from runner.fitting.view import Band, CurveView
from runner.methods.fit.batch import Batch


@dataclass(frozen=True)
class Bands:
    view: CurveView
    batch: Batch
    # Positions in the batch.
    curves: Array

    @property
    def groups(self) -> Array:
        return self.batch.fit.groups[self.curves]

    def fitted(self, x: Array) -> Array:
        return self.view.along(self.groups, x).fitted(self.batch.fit.point[:, self.curves])

    def at(self, x: Array, readings: int = 1) -> Band:
        """The prediction band is for the mean of this many new readings."""
        fit, uncertainty, chosen = self.batch.fit, self.batch.uncertainty, self.curves
        fitted, jacobian = (
            self.fitted(x),
            self.view.along(self.groups, x).jacobian(fit.point[:, chosen]),
        )
        loadings = np.einsum("png,pkg->kng", jacobian, uncertainty.spread.root[:, :, chosen])
        weight = self.view.fitting.data.weight_at(self.view.predictor or "", x, fitted)
        critical = np.where(self.batch.usable, uncertainty.critical, np.nan)[chosen]
        curve, new = (
            critical * np.sqrt((loadings**2).sum(axis=0) + noise)
            for noise in (0, fit.variance[chosen] / weight / readings)
        )
        return Band(x, fitted, fitted - curve, fitted + curve, fitted - new, fitted + new)


def drawn_bands(view: CurveView, batches: list[Batch]) -> dict[int, Band]:
    found: dict[int, Band] = {}
    for batch in batches if view.has_curves else ():
        curves = np.flatnonzero((batch.fit.groups < view.spec.plot.curves) & ~batch.fit.failed)
        if curves.size:
            bands = Bands(view, batch, curves)
            band = bands.at(view.grid(bands.groups))
            for place, group in enumerate(bands.groups):
                found[group] = Band(*(values[:, place] for values in band))
    return dict(sorted(found.items()))
