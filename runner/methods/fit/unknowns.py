"""Read unknown samples off a standard curve, by inverting its prediction band."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from runner.errors import InputError
from runner.execution.arrays import Array
from runner.formula.tree import number, walk
from runner.inference import checks
from runner.inference.analysis import Analysis
from runner.inference.bands import Bands
from runner.inference.view import CurveView
from runner.model.observations import TRIALS
from runner.results.charts import Layer
from runner.results.findings import INVERSION, Estimate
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
    if data.unknowns and (data.unknowns.dilutions != 1).any() and is_a_logarithm(view):
        raise InputError(
            f"unknown_rows.dilution: '{view.predictor}' seems to be a logarithm, which a dilution "
            "does not multiply. Fit the concentration itself, or use hill_log."
        )
    if data.unknowns and noise.on_logs and data.unknowns.readings.min() <= 0:
        raise InputError("unknown_rows: a lognormal reading must be above zero.")
    for name, readings in unknowns.items():
        if noise.on_logs and min(readings) <= 0:
            raise InputError(f"unknowns.{name}: a lognormal reading must be above zero.")


@dataclass(frozen=True)
class Unknowns:
    """Some samples, each with the mean of its readings on the scale that is fitted."""

    groups: Array
    samples: Array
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
        return cls(found["group"].to_numpy(), found["name"].to_numpy(object), titles, *columns)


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
    # Between the blank and the lowest standard, a log axis has its break.
    is_drawn = estimate.estimate >= view.lowest_standards(lines)
    for group in np.unique(unknowns.groups[unknowns.groups < view.spec.plot.curves]).tolist():
        own = np.flatnonzero((unknowns.groups == group) & is_drawn)
        ends = np.concatenate([estimate.ci_low[own], estimate.ci_high[own]])
        layers[group] = Layer("readings", estimate.estimate[own], y[own], ends, "Unknowns", "alert")
    for values in (estimate.estimate, estimate.ci_low, estimate.ci_high):
        values[:] = (
            values + np.log10(unknowns.dilutions)
            if is_log_dose(view)
            else values * unknowns.dilutions
        )
    estimate.se *= 1 if is_log_dose(view) else unknowns.dilutions
    _judge_dilutions(estimate, unknowns)
    for name, places in (
        pd.Series(unknowns.names).groupby(unknowns.names, sort=False).groups.items()
    ):
        part = estimate.take(list(places))
        part.name = str(name)
        rows.add([part], unknowns.groups[places])
    return layers


def _judge_dilutions(estimate: Estimate, unknowns: Unknowns) -> None:
    """One sample's intervals should overlap, whatever its dilution."""
    ends = pd.DataFrame({"low": estimate.ci_low, "high": estimate.ci_high})
    by_sample = ends.groupby([unknowns.groups, unknowns.samples])
    are_apart = by_sample["low"].transform("max") > by_sample["high"].transform("min")
    if are_apart.any():
        estimate.caution(
            checks.REPLICATE_READINGS,
            "Its dilutions disagree. The sample may not dilute as the standards do, or the "
            "predictor is a logarithm and not the concentration.",
            are_apart.to_numpy(),
        )


def is_a_logarithm(view: CurveView) -> bool:
    """Whether the predictor of a user's own formula plainly is one."""
    name = view.predictor or ""
    powers = (node for node in walk(view.model.data.predicted) if node.op == "power")
    is_exponent = any(node.args[0] is number(10) and name in node.args[1].names for node in powers)
    has_negatives = view.x is not None and view.x.min() < 0
    return not is_log_dose(view) and bool(
        is_exponent or has_negatives or name.lower().startswith("log")
    )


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
    estimate.set_interval(INVERSION, *ends)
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
    gaps = np.abs(bands.fitted(grid[[0, -1]]) - response)
    is_above, is_open = gaps[1] < gaps[0], ~crossed & np.isnan(ends).all(axis=0) & estimate.is_given
    lowest = bands.view.lowest_standards(bands.lines)
    estimate.ci_low[is_open & is_above] = grid[-1][is_open & is_above]
    estimate.ci_high[is_open & ~is_above] = lowest[is_open & ~is_above]
    for note, where in (
        ("It lies outside the standards, above them. Dilute the sample.", is_above),
        (
            "It lies outside the standards, below them. Dilute it less, or add lower ones.",
            ~is_above,
        ),
    ):
        estimate.withhold(checks.RANGE, note, ~crossed & where, keep_bounds=True)
    estimate.interval[:] = INVERSION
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
