"""Read unknown samples off a standard curve, by inverting its prediction band."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from runner.errors import InputError
from runner.execution.arrays import Array
from runner.inference import checks
from runner.inference.analysis import Analysis
from runner.inference.bands import Bands
from runner.inference.view import CurveView
from runner.model.observations import TRIALS
from runner.results.charts import Layer
from runner.results.findings import Estimate
from runner.results.rows import EstimateRows


def _bisect(is_inside: Callable[[Array], Array], inside: Array, outside: Array) -> Array:
    for _ in range(50):
        middle = (inside + outside) / 2
        found = is_inside(middle[None])[0]
        inside, outside = np.where(found, middle, inside), np.where(found, outside, middle)
    return inside


def check_unknowns(view: CurveView, unknowns: Mapping[str, list[float]]) -> None:
    data, noise = view.model.data, view.model.noise
    if len(view.line_groups) != np.count_nonzero(data.sizes) or len(data.responses) > 1:
        raise InputError("unknowns: a standard curve needs a model with one predictor.")
    if np.ptp(data.columns.get(TRIALS.value, 0)):
        raise InputError("unknowns: trials differs between rows, so a new reading's is not known.")
    if data.unknowns and noise.on_logs and data.unknowns.readings.min() <= 0:
        raise InputError("unknown_rows: a lognormal reading must be above zero.")
    for name, readings in unknowns.items():
        if noise.on_logs and min(readings) <= 0:
            raise InputError(f"unknowns.{name}: a lognormal reading must be above zero.")


@dataclass(frozen=True)
class Unknowns:
    """Some samples, each with the mean of its readings on the scale that is fitted."""

    groups: Array
    names: Array
    means: Array
    variances: Array
    counts: Array
    dilutions: Array
    is_censored: Array

    @classmethod
    def of(cls, view: CurveView, readings: pd.DataFrame) -> "Unknowns":
        """Readings are replicates if they share a group, a name and a dilution."""
        model = view.model
        values = model.noise.to_fitted_scale(model.data.as_observed(readings["reading"].to_numpy()))
        found = (
            readings.assign(value=values)
            .groupby(["group", "name", "dilution"], sort=False, as_index=False)
            .agg(
                mean=("value", "mean"),
                var=("value", "var"),
                n=("value", "size"),
                cut=("cut", "any"),
            )
        )
        is_repeated = found.duplicated(["group", "name"], keep=False)
        names = found["name"].mask(
            is_repeated, found["name"] + found["dilution"].map(", 1:{:g}".format)
        )
        titles = (f"{view.predictor}[" + names + "]").to_numpy(object)
        columns = (found[key].to_numpy() for key in ("mean", "var", "n", "dilution", "cut"))
        return cls(found["group"].to_numpy(), titles, *columns)


def _readings(view: CurveView, listed: Mapping[str, list[float]], groups: Array) -> pd.DataFrame:
    """Those that the experiment lists are read off each group's curve."""
    data = view.model.data
    rows = [
        (group, name, value, 1.0, False)
        for group in groups.tolist()
        for name, values in listed.items()
        for value in values
    ]
    if own := data.unknowns:
        columns = (own.codes(data.groups), own.names, own.readings, own.dilutions, own.is_censored)
        rows += [each for each in zip(*columns, strict=True) if each[0] in groups]
    return pd.DataFrame(rows, columns=["group", "name", "reading", "dilution", "cut"])


def add_unknowns(
    rows: EstimateRows, view: CurveView, analysis: Analysis, listed: Mapping[str, list[float]]
) -> dict[int, Layer]:
    """Returns, by group, the layer that shows them on the curve."""
    readings, layers = _readings(view, listed, analysis.fit.groups), {}
    if not len(readings):
        return {}
    unknowns = Unknowns.of(view, readings)
    lines = pd.Index(view.line_groups).get_indexer(pd.Index(unknowns.groups))
    estimate = _read(Bands(view, analysis, lines), unknowns)
    y = np.asarray(view.model.noise.to_response_scale(unknowns.means))
    for group in np.unique(unknowns.groups[unknowns.groups < view.spec.plot.curves]).tolist():
        own = np.flatnonzero((unknowns.groups == group) & estimate.is_given)
        ends = np.concatenate([estimate.ci_low[own], estimate.ci_high[own]])
        layers[group] = Layer("readings", estimate.estimate[own], y[own], ends, "Unknowns", "alert")
    for values in (estimate.estimate, estimate.ci_low, estimate.ci_high):
        values[:] = (
            values + np.log10(unknowns.dilutions)
            if is_log_dose(view)
            else values * unknowns.dilutions
        )
    estimate.se *= 1 if is_log_dose(view) else unknowns.dilutions
    for name, places in (
        pd.Series(unknowns.names).groupby(unknowns.names, sort=False).groups.items()
    ):
        part = estimate.take(list(places))
        part.name = str(name)
        rows.add([part], unknowns.groups[places])
    return layers


def is_log_dose(view: CurveView) -> bool:
    use = view.model.equations.whole_curve
    return bool(use and use.curve.dose_response and use.curve.dose_response.dose != "x")


def _read(bands: Bands, unknowns: Unknowns) -> Estimate:
    """With a line of `bands` for each."""
    model, response, counts = bands.view.model, unknowns.means, unknowns.counts
    grid = bands.view.grid(bands.lines, 400)
    curves = np.arange(grid.shape[1])
    above = bands.fitted(grid) > response
    crossings = above[1:] != above[:-1]
    place = crossings.argmax(axis=0)
    side = above[place, curves]
    x = _bisect(lambda at: (bands.fitted(at) > response) == side, *grid[[place, place + 1], curves])
    estimate = Estimate("", x)

    def is_plausible(at: Array) -> Array:
        band = bands.at(at, counts)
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
    _, new = bands.errors(x[None], counts)
    estimate.se[:] = new.se[0] / slope
    estimate.mc_error[:] = 0.0

    estimate.withhold(
        checks.INHERITED,
        "The standard curve itself is not determined.",
        ~bands.analysis.usable[bands.curves],
    )
    estimate.withhold(
        checks.RANGE,
        "A reading is beyond the instrument's range. Measure it at another dilution.",
        unknowns.is_censored,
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
    ratio = unknowns.variances / bands.reading_variance(x[None])[0]
    chance = special.fdtrc(counts - 1, np.minimum(new.dof[0], 1e9), ratio)
    if (counts > 1).any():
        estimate.caution(
            checks.REPLICATE_READINGS,
            "Its readings disagree far more than the standards do.",
            chance < checks.REPLICATE_READINGS.threshold,
        )
    estimate.adopt(bands.analysis.suitability.take(bands.curves.tolist()))
    return estimate
