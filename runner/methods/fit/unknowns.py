"""Read unknown samples off a standard curve, by inverting its prediction band."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy import special

from runner.execution.arrays import Array
from runner.methods.fit.bands import Bands
from runner.results.findings import Estimate


def _bisect(is_inside: Callable[[Array], Array], inside: Array, outside: Array) -> Array:
    for _ in range(50):
        middle = (inside + outside) / 2
        found = is_inside(middle[None])[0]
        inside, outside = np.where(found, middle, inside), np.where(found, outside, middle)
    return inside


def read_unknowns(bands: Bands, unknowns: Mapping[str, list[float]]) -> list[Estimate]:
    grid = bands.view.grid(bands.lines, 400)
    return [_read(bands, grid, name, readings) for name, readings in unknowns.items()]


def _read(bands: Bands, grid: Array, name: str, readings: list[float]) -> Estimate:
    response = float(np.mean(bands.view.fitting.data.as_observed(np.array(readings))))
    curves = np.arange(grid.shape[1])
    above = bands.fitted(grid) > response
    crossings = above[1:] != above[:-1]
    place = crossings.argmax(axis=0)
    side = above[place, curves]
    x = _bisect(lambda at: (bands.fitted(at) > response) == side, *grid[[place, place + 1], curves])
    estimate = Estimate(f"{bands.view.predictor}[{name}]", x)

    def is_plausible(at: Array) -> Array:
        band = bands.at(at, len(readings))
        return (band.prediction_low <= response) & (response <= band.prediction_high)

    crossed = crossings.any(axis=0)
    plausible = is_plausible(grid)
    # Without a crossing, an end of the curve may still be plausible, which bounds x on one side.
    anchor = np.where(crossed, x, grid[plausible.argmax(axis=0), curves])
    ends = [
        np.where(
            plausible[edge] | ~(crossed | plausible.any(0)),
            np.nan,
            _bisect(is_plausible, anchor, grid[edge]),
        )
        for edge in (0, -1)
    ]
    estimate.set_interval("inversion", *ends)
    step = 1e-6 * (grid[place + 1, curves] - grid[place, curves])
    band = bands.at(np.array([x, x + step]), len(readings))
    slope = np.abs(band.fitted[1] - band.fitted[0]) / step
    estimate.se[:] = (
        (band.prediction_high - band.fitted)[0]
        / bands.batch.uncertainty.critical[bands.curves]
        / slope
    )
    estimate.mc_error[:] = 0.0

    estimate.withhold(
        "The standard curve itself is not determined.", ~bands.batch.usable[bands.curves]
    )
    estimate.withhold("The curve reaches this reading more than once.", crossings.sum(axis=0) > 1)
    estimate.withhold(
        "The reading lies outside the standards. Dilute the sample, or extend the standards.",
        ~crossed,
        keep_bounds=True,
    )
    estimate.caution(
        "The interval runs past the standards on one side.", np.isnan(ends).any(axis=0)
    )
    if len(readings) > 1:
        fit, observed = bands.batch.fit, bands.view.fitting.data.as_observed(np.array(readings))
        noise = fit.variance[bands.curves] / bands.view.weight_along(bands.lines, x, band.fitted[0])
        chance = special.fdtrc(
            len(readings) - 1, np.minimum(fit.dof[bands.curves], 1e9), observed.var(ddof=1) / noise
        )
        estimate.caution("Its readings disagree far more than the standards do.", chance < 1e-3)
    return estimate
