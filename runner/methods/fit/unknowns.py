"""Read unknown samples off a standard curve, by inverting its prediction band."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy import special

from runner.errors import InputError
from runner.execution.arrays import Array
from runner.inference import checks
from runner.inference.bands import Bands
from runner.inference.view import CurveView
from runner.model.observations import TRIALS
from runner.results.findings import Estimate


def _bisect(is_inside: Callable[[Array], Array], inside: Array, outside: Array) -> Array:
    for _ in range(50):
        middle = (inside + outside) / 2
        found = is_inside(middle[None])[0]
        inside, outside = np.where(found, middle, inside), np.where(found, outside, middle)
    return inside


def check_unknowns(view: CurveView, unknowns: Mapping[str, list[float]]) -> None:
    data, noise = view.model.data, view.model.noise
    if len(view.line_groups) != np.count_nonzero(data.sizes):
        raise InputError("unknowns: a standard curve needs a model with one predictor.")
    if np.ptp(data.columns.get(TRIALS.value, 0)):
        raise InputError("unknowns: trials differs between rows, so a new reading's is not known.")
    for name, readings in unknowns.items():
        if noise.on_logs and min(readings) <= 0:
            raise InputError(f"unknowns.{name}: a lognormal reading must be above zero.")


def read_unknowns(bands: Bands, unknowns: Mapping[str, list[float]]) -> list[Estimate]:
    grid = bands.view.grid(bands.lines, 400)
    return [_read(bands, grid, name, readings) for name, readings in unknowns.items()]


def _read(bands: Bands, grid: Array, name: str, readings: list[float]) -> Estimate:
    model = bands.view.model
    observed = model.noise.to_fitted_scale(model.data.as_observed(np.array(readings)))
    response = float(observed.mean())
    curves = np.arange(grid.shape[1])
    above = bands.fitted(grid) > response
    crossings = above[1:] != above[:-1]
    place = crossings.argmax(axis=0)
    side = above[place, curves]
    x = _bisect(lambda at: (bands.fitted(at) > response) == side, *grid[[place, place + 1], curves])
    estimate = Estimate(f"{bands.view.predictor}[{name}]", x)

    def is_plausible(at: Array) -> Array:
        band = bands.at(at, len(readings))
        reading = model.noise.to_response_scale(response)
        return (band.prediction_low <= reading) & (reading <= band.prediction_high)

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
    slope = np.abs(np.diff(bands.fitted(np.array([x, x + step])), axis=0)[0]) / step
    _, new = bands.errors(x[None], len(readings))
    estimate.se[:] = new.se[0] / slope
    estimate.mc_error[:] = 0.0

    estimate.withhold(
        checks.INHERITED,
        "The standard curve itself is not determined.",
        ~bands.analysis.usable[bands.curves],
    )
    estimate.withhold(
        checks.RANGE, "The curve reaches this reading more than once.", crossings.sum(axis=0) > 1
    )
    estimate.withhold(
        checks.RANGE,
        "The reading lies outside the standards. Dilute the sample, or extend the standards.",
        ~crossed,
        keep_bounds=True,
    )
    estimate.caution(
        checks.RANGE,
        "The interval runs past the standards on one side.",
        np.isnan(ends).any(axis=0),
    )
    if len(readings) > 1:
        ratio = observed.var(ddof=1) / bands.reading_variance(x[None])[0]
        chance = special.fdtrc(len(readings) - 1, np.minimum(new.dof[0], 1e9), ratio)
        estimate.caution(
            checks.REPLICATE_READINGS,
            "Its readings disagree far more than the standards do.",
            chance < checks.REPLICATE_READINGS.threshold,
        )
    estimate.adopt(bands.analysis.suitability)
    return estimate
