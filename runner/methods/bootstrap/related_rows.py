"""Whether an unused column marks rows whose effects on a statistic are alike."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from runner.execution.arrays import Array
from runner.inference import checks
from runner.inference.intervals import critical_value
from runner.inference.related_rows import advice
from runner.results.findings import Estimate


def _between(effects: Array, codes: Array) -> tuple[float, float, int]:
    """The F test's chance, the error by the jackknife over labels, and their number."""
    sizes, totals = np.bincount(codes), np.bincount(codes, effects)
    sizes, totals = sizes[sizes > 0], totals[sizes > 0]
    count, gain = len(sizes), (totals**2 / sizes).sum()
    ratio = gain / (count - 1) / (effects @ effects - gain) * (len(codes) - count)
    error = np.sqrt(((totals / (1 - sizes / len(codes))) ** 2).sum() * (1 - 1 / count))
    return special.fdtrc(count - 1, len(codes) - count, ratio), error, count


def judge_related_rows(
    estimate: Estimate, effects: Array, marks: Mapping[str, Array], level: float
) -> None:
    """`effects` are each row's influence, and `marks` the codes of each column that may matter."""
    check = checks.RELATED_ROWS
    tests = {name: _between(effects - effects.mean(), codes) for name, codes in marks.items()}
    tests = {name: test for name, test in tests.items() if np.isfinite(test).all()}
    if not tests:
        estimate.could_not(check, "No unused column marks subjects or sites.")
        return
    column = min(tests, key=tests.__getitem__)
    chance, error, count = tests[column]
    margin, value = critical_value(level, count - 1) * error, estimate.estimate[0]
    note = advice(column, level, value - margin, value + margin)
    estimate.caution(check, note, chance * len(tests) < check.threshold)
