"""Choose the scheme, the trend and the block length for a sample, and say why."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from runner.config.keys.bootstrap import BootstrapSpec
from runner.errors import InputError, SettingError
from runner.execution.arrays import Array
from runner.inference import checks
from runner.inference.laws import misfit_of_law
from runner.inference.series import automatic_block_length, lag_one, without
from runner.methods.bootstrap.periods import baseline_basis
from runner.methods.bootstrap.resamples import Influence, Resample, run_starts
from runner.methods.bootstrap.sample import Sample, Trend
from runner.methods.bootstrap.scheme import Scheme, Setting
from runner.methods.bootstrap.schemes import SCHEMES
from runner.results.checklist import Check

_DEGREES = {"none": 0, "linear": 1, "quadratic": 2, "cubic": 3}
# A trend is removed only on evidence that slow wandering would rarely give.
_TREND_T = 4.5
LEAST_SERIES = 8


@dataclass
class Plan:
    sample: Sample
    name: str
    scheme: Scheme
    reasons: list[str] = field(default_factory=list)
    # An empty note is a pass.
    cautions: dict[Check, str] = field(default_factory=dict)

    @property
    def is_serial(self) -> bool:
        return self.scheme.is_serial


def _is_continuous(sample: Sample) -> bool:
    """An autoregression cannot imitate labels, 0/1 data, a handful of values or many zeros."""
    counts = [np.unique(row[:5000], return_counts=True)[1] for row in sample.values]
    return len(counts) <= 4 and all(
        each.size > 5 and each.max() <= 0.25 * each.sum() for each in counts
    )


def _survives_any_value(sample: Sample) -> bool:
    """Simulated values may leave the data's range, and so the domain of a logarithm or root."""
    spread = np.ptp(sample.values, axis=1, keepdims=True)
    shifted = sample.values[:, None, :200] + spread[:, None] * np.array([[-0.5], [0.5]])
    return bool(np.isfinite(sample.evaluate(Resample(values=shifted)).estimates).all())


def _automatic_scheme(spec: BootstrapSpec, sample: Sample) -> tuple[str, str]:
    structure, of_residuals = sample.structure, sample.trend and sample.has_residuals
    if structure.cluster is not None:
        return (
            "wild" if of_residuals else "iid",
            f"rows with the same {spec.cluster} are not independent",
        )
    if spec.season:
        return "seasonal", "a season was given"
    if spec.block_length:
        return "circular", "a block length was given"
    if structure.time is not None:
        smooth = (
            sample.has_residuals
            and not sample.tail
            and (sample.trend or (_is_continuous(sample) and _survives_any_value(sample)))
        )
        return (
            "sieve" if smooth else "circular",
            "the rows are a series, so neighbours may be alike",
        )
    if not sample.has_residuals:
        if sample.trend and structure.strata is None:
            return "parametric", "its residuals cannot stand in for each other"
        return "iid", "no time or cluster links the rows"
    if spec.distribution:
        return "parametric", "a distribution was named"
    if sample.trend:
        return "wild", "the errors need not have equal variance"
    return "iid", "no time or cluster links the rows"


def _trend_degree(spec: BootstrapSpec, sample: Sample, time: Array) -> int:
    if spec.detrend != "auto":
        return _DEGREES[spec.detrend]
    if sample.structure.time is None or len(time) < 2 * LEAST_SERIES or not _is_continuous(sample):
        return 0
    size = len(time)
    for degree in (2, 1):
        basis = baseline_basis(sample.periods, time, degree)
        for values in sample.structure.without_season(sample.values):
            rest = without(basis, values)
            persistence = np.clip(lag_one(rest) + (2 + 4 * lag_one(rest)) / size, 0, 1 - 1 / size)
            error = rest.std() * np.sqrt((1 + persistence) / (1 - persistence))
            if abs(values @ basis[:, -1]) > _TREND_T * error + 1e-9 * np.ptp(values):
                return degree
    return 0


def _block_length(spec: BootstrapSpec, series: Array, kind: type[Scheme]) -> tuple[int, str]:
    size = series.shape[-1]
    if spec.block_length:
        if 2 * spec.block_length > size:
            raise InputError(
                f"block_length: {spec.block_length} is too long for {size} rows, as the resamples "
                f"would hardly differ. Use at most {size // 2}, or auto."
            )
        return spec.block_length, f"The block length was {spec.block_length}."
    length = max(automatic_block_length(each, kind.lengths_vary) for each in series)
    # That rule is tuned for a variance; a studentized interval covers better with longer blocks.
    doubled = spec.interval in ("auto", "studentized", "calibrated")
    length = int(np.clip(np.ceil(2 * length if doubled else length), 1, max(size // 4, 1)))
    return (
        length,
        f"The block length, {length}, was {'twice that' if doubled else 'that'} of Politis and "
        "White 2004, as corrected by Patton et al. 2009.",
    )


def dependent_series(sample: Sample, influence: Influence, basis: Array) -> Array:
    """The series whose autocorrelation bears on the estimates."""
    series = sample.structure.without_season(np.nan_to_num(influence.series[:, 0]))
    return series if sample.trend else without(basis, series)


def _check_scheme(spec: BootstrapSpec, sample: Sample, name: str) -> None:
    kind, structure = SCHEMES[name], sample.structure
    if structure.cluster is not None and not kind.keeps_clusters:
        raise SettingError(f"scheme: {name} cannot keep clusters together. Use auto, iid or wild.")
    if structure.strata is not None and not kind.keeps_strata:
        raise SettingError(
            f"scheme: {name} works on one series or sample. Use group rather than strata."
        )
    if sample.trend and not kind.suits_models:
        raise SettingError(f"scheme: {name} is for statistics of several columns, not a model.")
    if not (sample.has_residuals or kind.moves_rows or (kind.needs_law and sample.trend)):
        data = "censored readings" if sample.is_censored else "this likelihood"
        raise SettingError(
            f"scheme: {name} works on deviations, which do not suit {data}. Use auto or iid."
        )
    if not sample.has_residuals and spec.detrend not in ("auto", "none"):
        raise SettingError("detrend: a trend cannot be taken out of counts or censored readings.")
    if bool(spec.season) != kind.keeps_seasons:
        raise SettingError("season and scheme: seasonal go together. Leave scheme at auto.")
    if spec.block_length and not kind.has_blocks:
        raise SettingError(f"block_length: scheme {name} has no blocks.")
    if sample.trend and spec.distribution and not (kind.needs_law and sample.has_residuals):
        raise SettingError(
            "distribution: for a model, it is that of the residuals under scheme parametric. To "
            "fit "
            "by another, use likelihood."
        )
    if spec.distribution and not (kind.needs_law or sample.fits_a_law):
        raise SettingError(
            f"distribution: scheme {name} would not use it. Use scheme: parametric, or a statistic "
            "such as fitted_quantile(x, p)."
        )
    if kind.is_serial and structure.size < LEAST_SERIES and not spec.block_length:
        raise InputError(
            f"A series needs at least {LEAST_SERIES} rows, but there are {structure.size}."
        )


def _round_the_model(sample: Sample, trend: Trend, kind: type[Scheme]) -> Setting:
    deviations = sample.values - trend.fitted
    return Setting(
        structure=sample.structure,
        baseline=trend.fitted,
        deviations=deviations - deviations.mean() if kind.has_blocks else deviations,
        keeps_baseline=sample.has_residuals and not kind.keeps_pairs,
        basis=trend.basis,
        leverage=trend.leverage,
        simulate=trend.simulate,
    )


def _round_a_polynomial(sample: Sample, time: Array, degree: int, kind: type[Scheme]) -> Setting:
    structure, basis = sample.structure, baseline_basis(sample.periods, time, degree)
    if degree and structure.cluster is not None:
        raise InputError("detrend: a trend cannot be removed when clusters are resampled.")
    parts = np.split(without(basis, sample.values), run_starts(structure.strata)[1:], axis=1)
    deviations = np.hstack([part - part.mean(axis=1, keepdims=True) for part in parts])
    return Setting(
        structure=structure,
        baseline=sample.values - deviations,
        deviations=deviations,
        keeps_baseline=bool(degree or sample.periods or kind.needs_baseline or sample.trend),
        basis=basis,
        has_periods=bool(sample.periods),
    )


def make_plan(spec: BootstrapSpec, sample: Sample, influence: Influence) -> Plan:
    name, why = _automatic_scheme(spec, sample) if spec.scheme == "auto" else (spec.scheme, "")
    if name == "residual" and spec.block_length:
        name = "circular"
    _check_scheme(spec, sample, name)
    kind, structure, reasons, cautions = SCHEMES[name], sample.structure, [], {}
    sample = sample.for_rescaling() if kind.rescales else sample
    time = np.arange(structure.size, dtype=float) if structure.time is None else structure.time

    of_raw_response = kind.has_blocks and spec.detrend == "none" and sample.has_residuals
    if sample.trend and not of_raw_response:
        setting = _round_the_model(sample, sample.trend, kind)
        if kind.has_blocks and setting.keeps_baseline:
            reasons.append("Blocks were of residuals, so the fitted trend stayed in place.")
    else:
        degree = _trend_degree(spec, sample, time) if sample.has_residuals else 0
        setting = _round_a_polynomial(sample, time, degree, kind)
        if degree:
            reasons.append(
                f"A {list(_DEGREES)[degree]} trend was kept out of the resampling, so the "
                "estimates describe this period."
            )
        if sample.periods:
            reasons.append("Each period that is compared kept its place and its own mean.")
        if sample.trend:
            cautions[checks.SUITED_INTERVAL] = (
                "Blocks of the raw response break up its trend. Leave detrend at auto."
            )

    if kind.has_blocks:
        length, reason = _block_length(
            spec, dependent_series(sample, influence, setting.basis), kind
        )
        setting = replace(setting, block_length=length)
        reasons.append(reason)
    if kind.needs_law and not setting.simulate:
        law, described = sample.fitted_law(spec.distribution, setting.deviations)
        setting = replace(setting, law=law)
        if not (sample.trend or sample.tail):
            cautions[checks.LAW_FITS] = misfit_of_law(law, str(spec.distribution), sample.values[0])
        reasons.append(f"The distribution was fitted by maximum likelihood: {described}.")
    if sample.tail:
        cautions |= sample.tail.cautions()
    scheme = kind.of(replace(setting, seed=spec.seed))
    within = "" if structure.strata is None else " within each stratum"
    lead = f"Scheme {name}: {scheme.summary}{within}{f', because {why}' if why else ''}."
    return Plan(
        sample, name, scheme, [lead, *reasons, *scheme.reasons()], cautions | scheme.cautions()
    )
