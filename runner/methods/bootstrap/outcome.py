"""From a sample to its rows in the tables."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from runner.execution import Executor
from runner.inference import checks
from runner.inference.analysis import Entry
from runner.methods.bootstrap.analysis import Analysis, Resampled
from runner.methods.bootstrap.coverage import Coverage, measure_coverage
from runner.methods.bootstrap.intervals import Bootstrapped
from runner.methods.bootstrap.verdicts import judge
from runner.results.findings import MOST_DRAW_COLUMNS, NOT_ESTIMABLE, Estimate

_CALIBRATION_DATA_SETS = 1000


@dataclass
class Row:
    group: int
    estimate: Estimate
    bootstrapped: Bootstrapped | None = None
    rests_on_few_rows: bool = False
    # Each interval's name, ends and their Monte Carlo errors.
    intervals: list[tuple[object, ...]] = field(default_factory=list)
    coverage: list[tuple[object, ...]] = field(default_factory=list)
    bias: list[tuple[object, ...]] = field(default_factory=list)


@dataclass(frozen=True)
class Task:
    """One sample, and the groups that its quantities belong to."""

    analysis: Analysis
    groups: list[int]
    # How many groups the run has.
    among: int

    def run(self, executor: Executor) -> tuple[list[Row], Resampled, Coverage | None]:
        spec, stream = self.analysis.spec, (max(self.groups) + 1,)
        resampled = self.analysis.run(spec.draws, stream, executor, self.among)
        data_sets = spec.check_coverage or (
            _CALIBRATION_DATA_SETS if spec.interval == "calibrated" else 0
        )
        coverage = measure_coverage(resampled, data_sets, stream, executor) if data_sets else None
        return (
            [self._row(resampled, quantity, coverage) for quantity in self.analysis.quantities],
            resampled,
            coverage,
        )

    def _row(self, resampled: Resampled, quantity: int, coverage: Coverage | None) -> Row:
        spec, each = self.analysis.spec, resampled.quantities[quantity]
        found = {name: each.interval(name, spec.level) for name in resampled.tabulated(quantity)}
        headline = resampled.headline(quantity)
        shares = coverage.shares[quantity] if coverage else {}
        if coverage and np.isfinite(calibrated := coverage.calibrated_levels[quantity]):
            found["calibrated"] = each.interval(headline, calibrated)
        method = (
            "calibrated" if spec.interval == "calibrated" and "calibrated" in found else headline
        )
        estimate = Estimate(self.analysis.original.names[quantity], each.value)
        estimate.set_interval(method, *found[method].ends)
        estimate.se[:], estimate.mc_error[:] = each.se, np.fmax.reduce(found[method].errors)
        judge(estimate, resampled, quantity)
        row = Row(self.groups[quantity], estimate, each, self.analysis.rests_on_few_rows(quantity))
        if estimate.interval[0] and each.draws.size:
            bias, error = each.natural_draws.mean() - each.value, each.se / np.sqrt(each.draws.size)
            acceleration = np.nan if each.acceleration is None else each.acceleration
            row.bias = [(each.value, each.se, bias, each.value - bias, error, acceleration)]
        if row.group * len(resampled.quantities) >= MOST_DRAW_COLUMNS:
            row.bootstrapped = None  # its draws will be neither kept nor drawn
        if estimate.interval[0]:
            row.intervals = [
                (name, *interval.ends, *interval.errors) for name, interval in found.items()
            ]
        if coverage:
            errors = {
                name: np.sqrt(share * (1 - share) / coverage.data_sets)
                for name, share in shares.items()
            }
            row.coverage = [
                (name, share, errors[name], coverage.data_sets) for name, share in shares.items()
            ]
            if (
                method != "calibrated"
                and shares[headline] + 2 * errors[headline] < spec.level - checks.COVERAGE.threshold
            ):
                fix = (
                    "Use interval: calibrated."
                    if "calibrated" in found
                    else "No level of it does better."
                )
                estimate.caution(
                    checks.COVERAGE,
                    f"In simulation this interval covered only {shares[headline]:.0%}. {fix}",
                )
        return row


def with_fit_verdicts(entries: list[Entry], rows: list[Row], interval: str) -> list[Row]:
    """What the fit cannot determine stays undetermined, and its cautions carry over."""
    remaining, merged = iter(rows), []
    for group, _, quantity, estimate, _ in entries:
        if estimate.verdict[0] == NOT_ESTIMABLE:
            merged.append(Row(group, estimate))
            continue
        merged.append(next(remaining))
        at_bound = estimate.estimate[0] in (estimate.ci_low[0], estimate.ci_high[0])
        if at_bound and estimate.interval[0] == "profile" and interval == "auto":
            # Half the resamples stop at the bound too, so they cannot show the way out from it.
            merged[-1].estimate, merged[-1].intervals = estimate, []
            continue
        if merged[-1].rests_on_few_rows:
            estimate.remark("It rests on too few rows to resample, so the interval is the fit's.")
            merged[-1].estimate = estimate
            continue
        judged = merged[-1].estimate
        for end in (judged.ci_low, judged.ci_high):
            end[:] = np.clip(end, *quantity.bounds)
        judged.adopt(estimate)
    return merged
