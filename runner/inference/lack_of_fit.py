"""Whether the curve misses the data by more than their noise."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from runner.execution.arrays import Array, Values
from runner.formula.tree import is_internal
from runner.inference import checks
from runner.inference.covariance import renumbered, totals_by_code
from runner.inference.estimates import Inference
from runner.inference.scatter import estimate_scatter
from runner.inference.standardised import Standardised
from runner.model.statistical import StatisticalModel
from runner.optimize.orthogonal import Basis, dot

# Replicates are the yardstick if they hold this many degrees of freedom, in at most so many cells.
# With more cells, a smooth pattern is the more sensitive test.
_LEAST_REPLICATES, _MOST_CELLS = 4, 30
_MOST_WAVES, _MOST_ORDERS = 5, 6
# From this many rows on, a test can see a misfit too small to matter: one below these shares of
# the noise's SD and the curve's, or one that could move a number by less than the last share.
_MANY_ROWS, _OF_NOISE, _OF_CURVE, _OF_ESTIMATE = 200, 0.25, 0.1, 0.01


class _Gain(NamedTuple):
    """By curve: how far some further terms lower the squares, and their number."""

    squares: Array
    terms: Array
    # By row and curve: the residuals that they leave, and each row's leverage with them.
    left: Array
    leverage: Array
    # The number of tests that these terms were the best of.
    tries: Array


def _between_replicates(found: Standardised) -> _Gain:
    weights = totals_by_code(found.cells, found.weight**2)
    totals = totals_by_code(found.cells, found.weight * found.residuals)
    inverse = np.divide(1, weights, out=np.zeros(weights.shape), where=weights > 0)
    means, shares = (
        np.take_along_axis(each, found.cells, 0) for each in (totals * inverse, inverse)
    )
    return _Gain(
        dot(totals, totals * inverse),
        np.count_nonzero(weights, axis=0) - found.rank,
        found.residuals - found.weight * means,
        found.weight**2 * shares,
        np.ones(len(found.rows)),
    )


def _wave(ranks: Array, half_turns: Array | int) -> Array:
    return np.cos(np.pi * half_turns * (ranks + 0.5) / (ranks.max(axis=0) + 1))


def _waves(found: Standardised) -> list[Array]:
    """The slowest that the curve cannot follow: with p parameters, p half turns or more."""
    numeric = [values for name, values in found.predictors.items() if not is_internal(name)]
    if len(numeric) <= 1:
        return [_wave(found.cells, len(found.slopes) + step) for step in range(_MOST_WAVES)]
    ranks = [renumbered(np.broadcast_to(x, found.weight.shape)) for x in numeric[:_MOST_ORDERS]]
    return [_wave(each.astype(int), half_turns) for half_turns in (2, 3) for each in ranks]


def _powers(found: Standardised) -> list[Array]:
    """Of the fitted value (Ramsey, 1969). They see a misfit where a few rows hold the signal."""
    fitted = found.uncertainty.fit.fitted
    place = np.nan_to_num(2 * (fitted - fitted.min(axis=0)) / np.ptp(fitted, axis=0) - 1)
    square = place * place
    return [square, square * place, square * square]


def _step(found: Standardised) -> list[Array]:
    """At the place along the predictors where the residuals' running total is largest."""
    totals = totals_by_code(found.cells, found.weight * found.residuals).cumsum(axis=0)
    return [(found.cells > np.abs(totals).argmax(axis=0)) * 1.0]


def _with_terms(found: Standardised, waves: list[Array], tries: Values) -> _Gain:
    most = np.maximum((found.rows - found.rank) // 3, 1)
    further = Basis()
    for number, wave in enumerate(waves[: most.max()]):
        column = wave * found.weight * (number < most)
        rest = further.project(found.basis.project(column)[1])[1]
        further.add(rest * (dot(rest, rest) > 1e-12 * dot(column, column)))
    left = further.project(found.residuals)[1]
    leverage = sum(
        column**2 * inverse
        for basis in (found.basis, further)
        for column, inverse in zip(basis.columns, basis.inverse_squares, strict=True)
    )
    terms = np.count_nonzero(further.squares, axis=0)
    return _Gain(
        found.squares - dot(left, left),
        terms,
        left,
        np.asarray(leverage),
        tries * np.ones(len(terms)),
    )


def _chosen(where: Array, first: _Gain, second: _Gain) -> _Gain:
    return _Gain(*(np.where(where, *pair) for pair in zip(first, second, strict=True)))


def _chance(found: Standardised, gain: _Gain) -> Array:
    return found.chance(gain.squares, gain.terms) * gain.tries


def _best_gain(found: Standardised) -> tuple[_Gain, Array]:
    """And in which curves it is that between replicates."""
    gain = _between_replicates(found)
    replicates = found.rows - found.rank - gain.terms
    by_replicates = (replicates >= _LEAST_REPLICATES) & (gain.terms <= _MOST_CELLS)
    if by_replicates.all():
        return gain, by_replicates
    best = _with_terms(found, _waves(found), 2)
    # A step is sought at every place, and gets a small share of the false alarms.
    for terms, tries in ((_powers(found), 2), (_step(found), 4 * (found.cells.max(axis=0) + 1))):
        other = _with_terms(found, terms, tries)
        best = _chosen(
            _chance(found, other) < np.nan_to_num(_chance(found, best), nan=np.inf), other, best
        )
    return _chosen(by_replicates, gain, best), by_replicates


def _without_misfit_in_the_variances(found: Standardised) -> Standardised:
    """Misfit passes for unequal scatter and hides behind it, so weigh what the terms leave."""
    uncertainty = found.uncertainty
    if uncertainty.scatter is None or uncertainty.residuals.is_known:
        return found
    curves = np.flatnonzero(uncertainty.scatter.shares[0] < 1)
    if not curves.size:
        return found
    plain = Standardised(uncertainty, 1.0)
    gain, own = _best_gain(plain)[0], uncertainty.residuals.take(curves)
    free = np.clip(1 - gain.leverage[:, curves], 1e-9, 1)
    rest = replace(
        own,
        values=gain.left[:, curves] / np.sqrt(free),
        basis=np.zeros_like(own.basis[:1]),
        common=0,
        informative=own.informative * free,
        variance=plain.variance_left(gain.squares, gain.terms)[curves],
    )
    variances = np.array(found.variances)
    refound = estimate_scatter(rest, uncertainty.shapes).variance(rest.rows) / rest.variance
    # Alone, those would raise false alarms in up to 9% of curves with a constant CV.
    variances[:, curves] = np.sqrt(refound * variances[:, curves])
    return Standardised(uncertainty, variances)


def _clusters_lie_within_cells(found: Standardised, codes: Array | None) -> Array:
    """Then replicates agree better than the curve can be expected to."""
    if codes is None:
        return np.zeros(len(found.rows), dtype=bool)
    cluster = codes[found.uncertainty.rows]
    pairs = renumbered(cluster * (found.cells.max() + 1) + found.cells)
    return np.asarray(pairs.max(axis=0) < 2 * (renumbered(cluster).max(axis=0) + 1))


def judge_lack_of_fit(
    model: StatisticalModel, found: Standardised, inferences: list[Inference]
) -> None:
    uncertainty, check = found.uncertainty, checks.LACK_OF_FIT
    found = _without_misfit_in_the_variances(found)
    gain, by_replicates = _best_gain(found)
    chance, why_not = (
        _chance(found, gain),
        "There are too few distinct rows beyond the parameters.",
    )
    if uncertainty.time is not None:
        chance[:], why_not = np.nan, "In a series, misfit cannot be told from slow wandering."
    elif (nested := _clusters_lie_within_cells(found, model.cluster)).any():
        chance[nested], why_not = np.nan, "Misfit cannot be told from differences between clusters."

    variance = found.variance_left(gain.squares, gain.terms)
    misfit = np.sqrt(np.maximum(gain.squares - gain.terms * variance, 0))
    curve = Basis([found.weight]).project(found.weight * uncertainty.fit.fitted)[1]
    is_faint = (misfit**2 < _OF_NOISE**2 * variance * found.rows) & (
        misfit**2 < _OF_CURVE**2 * dot(curve, curve)
    )
    evidence = np.full(len(chance), "", dtype=object)
    for place in np.flatnonzero(chance < check.threshold):
        ratio = gain.squares[place] / gain.terms[place] / variance[place]
        dof = found.rows[place] - found.rank[place] - gain.terms[place]
        seen = (
            "the curve misses the replicates by more than they scatter"
            if by_replicates[place]
            else "the residuals follow a pattern"
        )
        evidence[place] = (
            f"{seen} (F({gain.terms[place]}, {dof}) = {ratio:.3g}, p = {chance[place]:.1g})"
        )
    cautions = (
        "Lack of fit: " + evidence + ". Try another model; if the rows are a series, set time."
    )
    cautions[by_replicates] = "Lack of fit: " + evidence[by_replicates] + ". Try another model."
    remarks = "A slight lack of fit, too small to matter here: " + evidence + "."

    for each in inferences:
        worst, own = each.telling_curves(chance)
        # No misfit of this length can move a number by more than its own error at that length.
        reach = misfit * uncertainty.unit.standard_error(each.gradient)
        is_slight = is_faint | (
            reach < _OF_ESTIMATE * np.abs(each.quantity.at(uncertainty.fit.point))
        )
        is_slight = (is_slight & (found.rows >= _MANY_ROWS))[worst]
        misfits = own < check.threshold
        each.suitability.caution(check, cautions[worst], misfits & ~is_slight)
        each.suitability.remark(remarks[worst], misfits & is_slight)
        each.suitability.could_not(check, why_not, np.isnan(own))
