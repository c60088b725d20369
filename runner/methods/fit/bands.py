"""The fitted curve along one predictor, with confidence and prediction bands."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from runner.arrays import Array
from runner.fitting.curves import Curves
from runner.fitting.fit import Fitting
from runner.methods.fit.batch import Batch


class Band(NamedTuple):
    """By place along x, and by curve."""

    x: Array
    fitted: Array
    # Half-widths: of the curve itself, and of the mean of new readings.
    confidence: Array
    prediction: Array


@dataclass(frozen=True)
class Bands:
    fitting: Fitting
    batch: Batch
    # Positions in the batch.
    curves: Array
    predictor: str

    def _at(self, x: Array) -> Curves:
        """Other columns must be constant within a curve, so their first row serves."""
        curves = self.batch.fit.curves.take(self.curves)
        columns = {name: values[:1] for name, values in curves.columns.items()}
        return Curves(curves.form, columns | {self.predictor: x}, np.zeros_like(x), None)

    def fitted(self, x: Array) -> Array:
        return self._at(x).fitted(self.batch.fit.point[:, self.curves])

    def at(self, x: Array, readings: int = 1) -> Band:
        fit, uncertainty, chosen = self.batch.fit, self.batch.uncertainty, self.curves
        fitted, jacobian = self.fitted(x), self._at(x).jacobian(fit.point[:, chosen])
        loadings = np.einsum("png,pkg->kng", jacobian, uncertainty.spread.root[:, :, chosen])
        curve_variance = (loadings**2).sum(axis=0)
        noise = fit.variance[chosen] / self.fitting.data.weight_at(self.predictor, x, fitted)
        critical = uncertainty.critical[chosen]
        half_widths = (np.sqrt(curve_variance + extra) for extra in (0, noise / readings))
        return Band(x, fitted, *(critical * each for each in half_widths))

    def grid(self, log_x: bool, points: int = 120) -> Array:
        x = self.batch.fit.curves.take(self.curves).columns[self.predictor]
        x = np.broadcast_to(x, (len(x), len(self.curves)))
        if not log_x:
            return np.linspace(x.min(axis=0), x.max(axis=0), points)
        lowest = np.nan_to_num(np.fmin.reduce(np.where(x > 0, x, np.nan)), nan=1.0)
        grid = np.geomspace(lowest, np.maximum(x.max(axis=0), lowest), points)
        return np.concatenate([np.minimum(x.min(axis=0, keepdims=True), lowest), grid])


def sole_predictor(fitting: Fitting) -> str | None:
    """The one column that varies within the curves, if there is just one."""
    data = fitting.data
    names = [name for name in data.columns if name in data.predicted.names]
    first_rows = data.starts[data.group]
    if len(names) > 1:
        names = [n for n in names if (data.columns[n] != data.columns[n][first_rows]).any()]
    return names[0] if len(names) == 1 and not names[0].startswith("`") else None
