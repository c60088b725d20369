"""Whether a column that the experiment does not use marks rows that belong together."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from runner.data.repeats import repeat_marks
from runner.execution.arrays import Array
from runner.inference import checks
from runner.inference.covariance import renumbered, totals_by_code
from runner.inference.estimates import Inference
from runner.inference.standardised import Standardised
from runner.inference.uncertainty import cluster_codes
from runner.model.statistical import StatisticalModel
from runner.optimize.orthogonal import eliminated

# A number is cautioned if allowing for the column would lengthen its interval by this factor.
_NOTABLE_LENGTHENING = 1.1
_MOST_PARAMETERS = 6
# The tests of one column overlap so far that each is worth about this share of a separate one.
_OVERLAP = 0.5


class _Suspect(NamedTuple):
    column: str
    codes: Array
    chance: Array


def advice(column: str, level: float, low: float, high: float) -> str:
    return (
        f"Rows with the same {column} are alike. Allowing for that, the {100 * level:g}% interval "
        f"is {low:.3g} to {high:.3g}. Set cluster: {column} to generalise over them (or "
        f"random, to say what varies), group: {column} to analyse each, or cluster: none if the "
        "rows are independent."
    )


def _chance_with_own(found: Standardised, codes: Array, columns: list[Array]) -> Array:
    """Of the gain if each label had its own multiple of these columns."""
    every = [*columns, found.residuals]
    products = np.zeros((len(every), len(every), codes.max() + 1, codes.shape[1]))
    for first, second in zip(*np.triu_indices(len(every)), strict=True):
        total = totals_by_code(codes, every[first] * every[second])
        products[first, second] = products[second, first] = total
    factor, _ = eliminated(products, len(columns))
    terms = np.count_nonzero(np.diagonal(factor[:-1]), axis=(0, 2)) - len(columns)
    return found.chance((factor[-1] ** 2).sum(axis=(0, 1)), terms)


def _chance(found: Standardised, codes: Array) -> Array:
    """Labels may differ by a shift, by a factor, in one parameter, or in all of them."""
    size = np.nan_to_num(found.weight * found.uncertainty.fit.fitted)
    single = [found.weight, size, *found.slopes[:_MOST_PARAMETERS]]
    ways = [[column] for column in single] + [found.slopes[:_MOST_PARAMETERS]]
    chances = np.array([_chance_with_own(found, codes, columns) for columns in ways])
    return _OVERLAP * len(ways) * np.fmin.reduce(chances)


def _suspects(model: StatisticalModel, found: Standardised) -> list[_Suspect]:
    data, (rows, real) = model.data, (found.uncertainty.rows, found.uncertainty.fit.real)
    own, suspects = rows.T[real.T], []
    marks = repeat_marks(
        model.table,
        data.columns,
        positions=data.positions[own],
        groups=np.nonzero(real.T)[0],
        cells=found.cells.T[real.T],
        response=data.y[own],
    )
    for column, flat in marks:
        codes = np.zeros(real.shape, dtype=int)
        codes.T[real.T] = flat
        suspects.append(_Suspect(column, codes, _chance(found, renumbered(codes))))
    return suspects


def judge_related_rows(
    model: StatisticalModel, found: Standardised, inferences: list[Inference]
) -> None:
    if model.cluster is not None or model.is_independent:
        return
    check, uncertainty, suspects = checks.RELATED_ROWS, found.uncertainty, _suspects(model, found)
    if not suspects:
        for each in inferences:
            each.suitability.could_not(check, "No unused column marks repeats of the curve.")
        return
    chances = np.array([each.chance for each in suspects])
    culprit = (chances * len(suspects) < check.threshold).argmax(axis=0)
    chance = np.fmin.reduce(chances) * len(suspects)
    for each in inferences:
        each.suitability.caution(check, "", False)
        each.suitability.could_not(
            check, "There are too few rows for each label.", np.isnan(chance)
        )
    for number in np.unique(culprit[chance < check.threshold]):
        column, codes, _ = suspects[number]
        clustered = replace(uncertainty, cluster=cluster_codes(uncertainty.fit, codes))
        for each in inferences:
            worst, own = each.telling_curves(chance)
            wider = Inference(each.quantity, clustered)
            matters = wider.half_width > _NOTABLE_LENGTHENING * each.half_width
            chosen = (own < check.threshold) & (culprit[worst] == number) & matters
            notes, ends = np.full(len(chosen), "", dtype=object), wider.estimate
            for place in np.flatnonzero(chosen):
                notes[place] = advice(
                    column, uncertainty.level, ends.ci_low[place], ends.ci_high[place]
                )
            each.suitability.caution(check, notes, chosen)
