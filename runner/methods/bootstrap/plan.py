"""Choose the scheme, the trend and the block length for a sample, and say why."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from runner.config.keys.bootstrap import BootstrapSpec
from runner.distributions.distribution import Distribution
from runner.distributions.family import make_distribution
from runner.distributions.fitting import maximum_likelihood
from runner.errors import InputError
from runner.execution.arrays import Array
from runner.formula.reducers import ALL_ROWS, SUM
from runner.formula.tree import ONE, Node, substitute, variable
from runner.inference.series import automatic_block_length, lag_one, polynomial_basis, without
from runner.methods.bootstrap import schemes
from runner.methods.bootstrap.refits import Refits
from runner.methods.bootstrap.resamples import Influence, Resample, run_starts
from runner.methods.bootstrap.sample import Sample
from runner.methods.bootstrap.schemes import SCHEMES, Scheme, Setting
from runner.methods.bootstrap.statistics import Statistics

_DEGREES = {"none": 0, "linear": 1, "quadratic": 2, "cubic": 3}
# A trend is removed only on evidence that slow wandering would rarely give.
_TREND_T = 4.5
LEAST_SERIES = 8
_ROUND_THE_MEAN = (
    schemes.Tapered,
    schemes.Sieve,
    schemes.Residuals,
    schemes.Wild,
    schemes.Decorrelated,
)


@dataclass
class Plan:
    sample: Sample
    name: str
    scheme: Scheme
    reasons: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)

    @property
    def is_serial(self) -> bool:
        return isinstance(self.scheme, schemes.Blocks | schemes.Sieve)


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
    structure, is_model = sample.structure, isinstance(sample, Refits)
    if structure.cluster is not None:
        return (
            "wild" if is_model else "iid",
            f"rows with the same {spec.cluster} are not independent",
        )
    if spec.block_length:
        return "circular", "a block length was given"
    if structure.time is not None:
        smooth = is_model or (_is_continuous(sample) and _survives_any_value(sample))
        return (
            "sieve" if smooth else "circular",
            "the rows are a series, so neighbours may be alike",
        )
    if spec.distribution:
        return "parametric", "a distribution was named"
    if is_model:
        return "wild", "the errors need not have equal variance"
    return "iid", "no time or cluster links the rows"


def _trend_degree(spec: BootstrapSpec, sample: Sample, time: Array) -> int:
    if spec.detrend != "auto":
        return _DEGREES[spec.detrend]
    if sample.structure.time is None or len(time) < 2 * LEAST_SERIES or not _is_continuous(sample):
        return 0
    basis, size = polynomial_basis(time, 2), len(time)
    for degree in (2, 1):
        for values in sample.values:
            rest = without(basis[:, : degree + 1], values)
            persistence = np.clip(lag_one(rest) + (2 + 4 * lag_one(rest)) / size, 0, 1 - 1 / size)
            error = rest.std() * np.sqrt((1 + persistence) / (1 - persistence))
            if abs(values @ basis[:, degree]) > _TREND_T * error + 1e-9 * np.ptp(values):
                return degree
    return 0


def _as_summands(sample: Sample) -> Sample:
    """Scaling a value is sound only for what is summed, so resample the summands themselves."""
    if not isinstance(sample, Statistics):
        return sample
    formulas, columns = {}, dict[str, Array]()
    for name, sums in zip(sample.names, sample.sums, strict=True):
        if sums is None:
            raise InputError(
                f"scheme: this one rescales values, which suits means and moments but not '{name}'."
            )
        totals = {}
        for total, summand in zip(sums.names, sums.summands, strict=True):
            column = ONE if summand is ONE else variable(f"`summand {len(columns)}`")
            if summand is not ONE:
                columns[column.value] = sample.over_rows(summand)
            totals[total] = Node("reduce", (ALL_ROWS, column), SUM)
        formulas[name] = substitute(sums.formula, totals)
    return Statistics(formulas, columns, sample.structure)


def _law(spec: BootstrapSpec, sample: Sample, deviations: Array) -> tuple[Distribution, str]:
    if isinstance(sample, Refits) and (spec.distribution or "normal").lower() == "normal":
        dof = max(sample.structure.size - round(sample.leverage.sum()), 1)
        sd = 1.0 if spec.sigma else float(np.sqrt((deviations**2).sum() / dof))
        return make_distribution("normal", {"mean": 0.0, "sd": sd + 1e-300}), "normal errors"
    if not spec.distribution:
        raise InputError(
            "distribution: scheme parametric needs a family, such as normal, gamma or gev."
        )
    if len(sample.values) != 1:
        raise InputError(
            "scheme: parametric fits a distribution to one column. For several, use decorrelated."
        )
    values, column = deviations[0], "residuals"
    if isinstance(sample, Statistics):
        values, column = sample.values[0], sample.columns[0]
    arguments = maximum_likelihood(spec.distribution).fit_column(values, column)
    listed = ", ".join(f"{key} {value:.4g}" for key, value in arguments.items())
    return make_distribution(spec.distribution, arguments), f"{spec.distribution} ({listed})"


def _fits_badly(law: Distribution, values: Array) -> bool:
    """By the Cramér-von Mises statistic, which a fitted family seldom takes above 0.3."""
    size = len(values)
    shares = (
        np.searchsorted(law.from_uniform((np.arange(10_000) + 0.5) / 10_000), np.sort(values))
        / 10_000
    )
    return (
        np.unique(values).size > size / 2
        and ((shares - (np.arange(size) + 0.5) / size) ** 2).sum() > 0.3
    )


def _block_length(spec: BootstrapSpec, series: Array, name: str) -> tuple[int, str]:
    size = series.shape[-1]
    if spec.block_length:
        if 2 * spec.block_length > size:
            raise InputError(
                f"block_length: {spec.block_length} is too long for {size} rows, as the resamples "
                f"would hardly differ. Use at most {size // 2}, or auto."
            )
        return spec.block_length, f"The block length was {spec.block_length}."
    length = max(automatic_block_length(each, name == "stationary") for each in series)
    # That rule is tuned for a variance; a studentized interval covers better with longer blocks.
    doubled = spec.interval in ("auto", "studentized", "calibrated")
    length = int(np.clip(np.ceil(length * (1 + doubled)), 1, max(size // 4, 1)))
    return (
        length,
        f"The block length, {length}, was {'twice ' * doubled}that of Politis and White 2004.",
    )


def dependent_series(sample: Sample, influence: Influence, basis: Array) -> Array:
    """The series whose autocorrelation bears on the estimates."""
    series = np.nan_to_num(influence.series[:, 0])
    return series if isinstance(sample, Refits) else without(basis, series)


def _check_structure(spec: BootstrapSpec, sample: Sample, name: str) -> None:
    kind, structure = SCHEMES[name], sample.structure
    if structure.cluster is not None and kind not in (schemes.Iid, schemes.Wild):
        raise InputError(f"scheme: {name} cannot keep clusters together. Use auto, iid or wild.")
    if structure.strata is not None and (kind.generates or issubclass(kind, schemes.Blocks)):
        raise InputError(
            f"scheme: {name} works on one series or sample. Use group rather than strata."
        )
    if (
        issubclass(kind, schemes.Blocks | schemes.Sieve)
        and structure.size < LEAST_SERIES
        and not spec.block_length
    ):
        raise InputError(
            f"A series needs at least {LEAST_SERIES} rows, but there are {structure.size}."
        )


def make_plan(spec: BootstrapSpec, sample: Sample, influence: Influence) -> Plan:
    name, why = _automatic_scheme(spec, sample) if spec.scheme == "auto" else (spec.scheme, "")
    if name == "residual" and spec.block_length:
        name = "circular"
    _check_structure(spec, sample, name)
    kind, structure, reasons, cautions = SCHEMES[name], sample.structure, [], []
    if kind in (schemes.Tapered, schemes.Wild):
        sample = _as_summands(sample)
    time = np.arange(structure.size, dtype=float) if structure.time is None else structure.time
    is_blocks = issubclass(kind, schemes.Blocks)

    if isinstance(sample, Refits) and not (is_blocks and spec.detrend == "none"):
        if kind is schemes.Decorrelated:
            raise InputError(
                "scheme: decorrelated is for statistics of several columns, not a model."
            )
        baseline = None if kind is schemes.Iid else sample.fitted
        setting = Setting(
            structure, baseline, sample.values - sample.fitted, sample.basis, sample.leverage
        )
        if is_blocks:
            setting = replace(setting, deviations=setting.deviations - setting.deviations.mean())
            reasons.append("Blocks were of residuals, so the fitted trend stayed in place.")
    else:
        degree = 0 if isinstance(sample, Refits) else _trend_degree(spec, sample, time)
        if degree and structure.cluster is not None:
            raise InputError("detrend: a trend cannot be removed when clusters are resampled.")
        basis, strata = polynomial_basis(time, degree), run_starts(structure.strata)
        deviations = without(basis, sample.values)
        deviations = np.hstack(
            [
                part - part.mean(axis=1, keepdims=True)
                for part in np.split(deviations, strata[1:], axis=1)
            ]
        )
        centred = degree or issubclass(kind, _ROUND_THE_MEAN) or isinstance(sample, Refits)
        setting = Setting(
            structure, sample.values - deviations if centred else None, deviations, basis
        )
        if degree:
            trend = list(_DEGREES)[degree]
            reasons.append(
                f"A {trend} trend was kept out of the resampling, so the estimates describe this "
                "period."
            )
        if isinstance(sample, Refits):
            cautions.append("Blocks of the raw response break up its trend. Leave detrend at auto.")

    if is_blocks:
        length, reason = _block_length(
            spec, dependent_series(sample, influence, setting.basis), name
        )
        setting = replace(setting, block_length=length)
        reasons.append(reason)
    if kind is schemes.Parametric:
        law, described = _law(spec, sample, setting.deviations)
        setting = replace(setting, law=law)
        if isinstance(sample, Statistics) and _fits_badly(law, sample.values[0]):
            cautions.append(
                f"The {spec.distribution} distribution fits these data badly. Try another family."
            )
        reasons.append(f"The distribution was fitted by maximum likelihood: {described}.")
    if kind is schemes.Iid and structure.cluster is not None:
        kind = schemes.Clusters
    scheme = kind(replace(setting, seed=spec.seed))
    if isinstance(scheme, schemes.Sieve):
        reasons.append(f"AIC chose an autoregression of order {scheme.process.order}.")
        if scheme.process.is_at_limit:
            cautions.append(
                "The series wanders, or cycles, for so long that it may have a unit root or a "
                "missed "
                "trend or season. The interval assumes not, and is too short if it has."
            )
    within = " within each stratum" * (structure.strata is not None)
    lead = f"Scheme {name}: {scheme.summary}{within}{f', because {why}' if why else ''}."
    return Plan(sample, name, scheme, [lead, *reasons], cautions)
