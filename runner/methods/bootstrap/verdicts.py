"""When a bootstrap interval cannot be trusted, and why."""

import numpy as np

from runner.errors import counted
from runner.execution.arrays import Array
from runner.formula.tree import is_internal
from runner.inference import checks
from runner.inference.series import are_neighbours_alike, effective_size, lag_one
from runner.methods.bootstrap.analysis import Analysis, Resampled
from runner.methods.bootstrap.censoring import judge_censoring
from runner.methods.bootstrap.plan import dependent_series
from runner.methods.bootstrap.related_rows import judge_related_rows
from runner.methods.bootstrap.resamples import run_starts
from runner.results.checklist import Check
from runner.results.findings import NOT_ESTIMABLE, Estimate

_LEAST_UNITS = 8
# The rows, for each unit of squared skewness, from which a mean is near enough to normal.
_ROWS_FOR_SKEWNESS = 40
# Below this lag-1 autocorrelation, a short series is merely short.
_WANDERING = 0.3


def judge(estimate: Estimate, resampled: Resampled, quantity: int) -> None:
    analysis, each = resampled.analysis, resampled.quantities[quantity]
    method, count, good = estimate.interval[0], each.all_draws.size, each.draws.size
    from_theory = method in ("exact", "order")
    if (tail := analysis.original.tail) and np.isnan(each.value):
        estimate.withhold(
            checks.FINITE,
            f"It lies below the threshold, which is passed once in {1 / tail.share:.3g} rows. A "
            "period is counted in rows, unless per_year is given.",
        )
    estimate.withhold(
        checks.FINITE, "It has no finite value on these data.", ~np.isfinite(estimate.estimate)
    )
    estimate.withhold(
        checks.FINITE, "It has no finite value on the resamples.", good < 2 and not from_theory
    )
    if analysis.statistics and analysis.statistics.is_censored:
        judge_censoring(estimate, analysis.statistics, quantity)
        if estimate.verdict[0] == NOT_ESTIMABLE:
            return
    if (
        not from_theory
        and good > 1
        and np.ptp(each.draws) <= 1e-13 * abs(each.estimate)
        or _has_no_spread(analysis, method)
    ):
        _drop_interval(
            estimate, "There is no spread to resample, so the data say nothing of its error."
        )
        return
    if _is_at_an_extreme(resampled, quantity):
        _drop_interval(
            estimate,
            "No resample can go beyond the sample's extremes, so a nonparametric interval would "
            "never cover. Use scheme: parametric with a distribution, or ask for a quantile.",
        )
        return
    strata = len(run_starts(analysis.original.structure.strata))
    if strata > 4 and analysis.plan.scheme.is_iid:
        # Each stratum's resamples vary by (n - 1)/n of the truth, which matters when they are tiny.
        size = analysis.original.structure.size
        estimate.se *= np.sqrt(size / max(size - strata, 1))
        estimate.caution(
            checks.SUITED_INTERVAL,
            "In strata this small, only the studentized interval is long enough.",
            size < 8 * strata and method != "studentized",
        )
    # A few wild refits can make the standard deviation meaningless.
    estimate.se[estimate.se > 10 * (estimate.ci_high - estimate.ci_low)] = np.nan
    kind = "resamples" if analysis.statistics else "refits"
    failed = f"{count - good:,} of the {count:,} {kind} failed, and are left out."
    too_many = count - good > checks.RESAMPLES.threshold * count
    estimate.caution(checks.RESAMPLES, failed, too_many)
    estimate.remark(failed, good < count and not too_many)
    unbounded = not np.isfinite([estimate.ci_low, estimate.ci_high]).all()
    estimate.caution(
        checks.BOUNDED,
        "The sample is too small, or too tied, to bound it on both sides.",
        unbounded,
    )
    estimate.caution(
        checks.SPREAD, "Ties leave the interval with no width.", estimate.ci_low == estimate.ci_high
    )
    if method not in (resampled.preferred(quantity), "calibrated"):
        estimate.caution(
            checks.SPREAD,
            "Too many resamples had no spread to studentize, so this interval may be too short.",
        )
    if (
        method in ("basic", "percentile", "normal", "bc", "bca", "wald")
        and each.proportion
        and min(each.proportion[0], each.proportion[1] - each.proportion[0]) < 5
    ):
        estimate.caution(
            checks.SUITED_INTERVAL,
            "With so few events this interval covers poorly. Use interval: exact.",
        )
    if not from_theory:
        estimate.caution(
            checks.ENOUGH_DRAWS,
            "Too few resamples lie beyond the interval's ends. Raise N.",
            good * (1 - analysis.spec.level) < 10,
        )
        _caution(estimate, checks.ENOUGH_DATA, _few_units(analysis))
        _caution(estimate, checks.SKEW, _skew(analysis, quantity))
    estimate.caution(
        checks.HOLDS_ESTIMATE,
        "The interval excludes its own estimate, so the resamples do not imitate these data. Check "
        "the scheme, and detrend.",
        (estimate.estimate < estimate.ci_low) | (estimate.estimate > estimate.ci_high),
    )
    for check, note in analysis.plan.cautions.items():
        estimate.caution(check, note, bool(note))
    if analysis.plan.is_serial:
        _caution(estimate, checks.STATIONARY, _dependence(analysis, quantity))
        _caution(estimate, checks.GAPS, _gaps(analysis))
    elif not analysis.spec.cluster:
        _caution(estimate, checks.SERIAL, _dependence(analysis, quantity))
        if sample := analysis.statistics:
            effects = np.nan_to_num(analysis.influence.terms[quantity, 0])
            judge_related_rows(estimate, effects, sample.marks, analysis.spec.level)


def _caution(estimate: Estimate, check: Check, notes: list[str]) -> None:
    estimate.caution(check, " ".join(notes), bool(notes))


def _drop_interval(estimate: Estimate, note: str) -> None:
    estimate.set_interval("", np.nan, np.nan)
    estimate.se[:] = estimate.mc_error[:] = np.nan
    estimate.caution(checks.SPREAD, note)


def _has_no_spread(analysis: Analysis, method: str) -> bool:
    return method != "exact" and not np.ptp(analysis.original.values, axis=1).any()


def _is_at_an_extreme(resampled: Resampled, quantity: int) -> bool:
    """A user's function may be a maximum too: most resamples tie with it, and none passes it."""
    analysis, each = resampled.analysis, resampled.quantities[quantity]
    if analysis.plan.scheme.needs_law or not each.draws.size:
        return False
    at_an_end = each.estimate in (each.draws[0], each.draws[-1]) and not (
        each.proportion or each.quantile
    )
    return analysis.is_extreme(quantity) or (
        at_an_end and np.mean(each.draws == each.estimate) > 0.35 and analysis.is_rough(quantity)
    )


def _few_units(analysis: Analysis) -> list[str]:
    structure, scheme = analysis.original.structure, analysis.plan.scheme
    if structure.season and structure.size < 4 * structure.season:
        return ["The series holds fewer than four cycles, so the interval is rough."]
    if scheme.has_blocks and structure.size < 4 * scheme.setting.block_length:
        return ["The blocks are so long that the series holds fewer than four. Shorten them."]
    if scheme.has_blocks or (scheme.generates and scheme.setting.simulate):
        return []
    strata, unit = run_starts(structure.strata), "row"
    sizes = np.diff(strata, append=structure.size)
    if structure.cluster is not None:
        clusters = run_starts(structure.strata, structure.cluster)
        sizes, unit = np.diff(np.searchsorted(clusters, strata), append=len(clusters)), "cluster"
        rows = np.diff(clusters, append=structure.size)
        if len(rows) >= _LEAST_UNITS > (effective := rows.sum() ** 2 / (rows**2).sum()) + 1:
            return [
                f"The clusters are so unequal that they are worth only about {effective:.0f}, and "
                "the interval may be too short."
            ]
    spare = sizes.sum() - (
        analysis.plan.scheme.setting.basis.shape[1]
        if unit == "row" and not analysis.statistics
        else 0
    )
    fewest = int(
        min(sizes.min() if len(sizes) <= 4 else sizes.sum() if sizes.min() > 1 else 1, spare)
    )
    if fewest >= _LEAST_UNITS:
        return []
    return [
        f"With only {counted(fewest, unit)} to go on, beyond any fitted parameters, the interval "
        "is rough."
    ]


def _skew(analysis: Analysis, quantity: int) -> list[str]:
    scheme, size = analysis.plan.scheme, analysis.original.structure.size
    fitted_law = scheme.needs_law and not (
        analysis.statistics and analysis.statistics.sums[quantity]
    )
    if (
        analysis.is_rough(quantity)
        or fitted_law
        or scheme.setting.simulate
        or analysis.original.fits_a_law
    ):
        return []
    sample, columns = analysis.statistics, scheme.setting.deviations
    if sample:
        used = sample.formulas[sample.names[quantity]].names
        columns = [
            row
            for name, row in zip(sample.columns, sample.values, strict=True)
            if name in used and not is_internal(name)
        ]  # type: ignore[assignment]
        sums = sample.sums[quantity]
        if sample.is_censored or (sums and sum(bool(each.names) for each in sums.summands) == 1):
            columns = analysis.influence.series[quantity]
    strata = run_starts(analysis.original.structure.strata)[1:]
    parts = (part for column in columns for part in np.split(column, strata[:20]))
    skewness = max((abs(_skewness(part)) for part in parts), default=0.0)
    if skewness <= checks.SKEW.threshold or size >= _ROWS_FOR_SKEWNESS * skewness**2:
        return []
    return [
        f"The data are very skewed (skewness {skewness:.1f}), so the interval may cover less than "
        "it says. Consider a median, a log scale, or check_coverage."
    ]


def _skewness(values: Array) -> float:
    centred = values - values.mean()
    squares = centred * centred
    return float(np.nan_to_num((squares * centred).mean() / squares.mean() ** 1.5))


def _dependence(analysis: Analysis, quantity: int) -> list[str]:
    plan, structure = analysis.plan, analysis.original.structure
    if structure.cluster is not None:
        return []
    series = dependent_series(analysis.original, analysis.influence, plan.scheme.setting.basis)
    parts = np.split(series[min(quantity, len(series) - 1)], run_starts(structure.strata)[1:])
    r = lag_one(np.concatenate([part - part.mean() for part in parts]))
    if plan.is_serial:
        effective = effective_size(structure.size, r)
        if effective >= checks.STATIONARY.threshold or r <= _WANDERING:
            return []
        return [
            f"The series wanders so slowly (lag-1 autocorrelation {r:.2f}) that it is worth only "
            f"about {max(effective, 1):.0f} independent values. It may have a unit root or a "
            "trend; the interval may be too short."
        ]
    if not are_neighbours_alike(r, structure.size):
        return []
    alike = f"Neighbouring rows are alike (lag-1 autocorrelation {r:.2f})"
    if structure.time is not None:
        return [f"{alike}, which scheme {plan.name} ignores. Use scheme: auto."]
    return [
        f"{alike}. If they are a series, set time (or cluster, for repeats on a subject), as this "
        "interval is too short. If they are independent and merely sorted, set cluster: none."
    ]


def _gaps(analysis: Analysis) -> list[str]:
    time = analysis.original.structure.time
    if time is None or analysis.plan.scheme.keeps_seasons:
        return []
    steps = np.diff(time)
    gaps = np.flatnonzero(steps > 1.5 * np.median(steps[steps > 0])) if steps.any() else steps[:0]
    cautions = []
    if not steps.all():
        cautions.append("Some rows share a time. If they are several series, set group or cluster.")
    if gaps.size:
        cautions.append(
            f"The series has {counted(gaps.size, 'gap')}, the first after {time[gaps[0]]:g}; the "
            "rows on either side were treated as neighbours. To keep stretches apart, use group."
        )
    return cautions
