"""Flag the rows whose studentized residuals lie beyond a Bonferroni limit."""

from dataclasses import replace

import numpy as np
from scipy import special

from runner.distributions.family import ABOVE, BELOW
from runner.execution.arrays import Array
from runner.formula.program import Program
from runner.inference.scatter import Residuals, Scatter, estimate_scatter
from runner.inference.uncertainty import Uncertainty
from runner.model.observations import SIDE
from runner.optimize.orthogonal import dot

# The chance that a curve with the noise that was found has any row flagged.
_OUTLIER_RATE = 0.01
# A row with more leverage than this is fitted exactly, whatever it holds.
_MOST_LEVERAGE = 0.95
# A row this many standard deviations out may be hiding behind the variance that it causes.
_SUSPECT = 3.0


def _deviations(uncertainty: Uncertainty) -> Array:
    """Weighted residuals or, for other likelihoods, the normal deviates that are as rare."""
    fit, noise = uncertainty.fit, uncertainty.fit.noise
    if noise.is_least_squares:
        return fit.stated.weighted(fit.stated.y - fit.fitted)
    values = fit.curves.noise_inputs(fit.point)
    side = values.get(SIDE.value, 0)
    tails = Program([noise.log_tail(each, inclusive=True) for each in (BELOW, ABOVE)])(values)
    below, above = (
        np.where(side == -own, 0, np.nan_to_num(t, nan=0, neginf=-700))
        for own, t in zip((BELOW, ABOVE), tails, strict=True)
    )
    return -special.ndtri_exp(np.minimum(np.minimum(below, above), np.log(0.5)))


def _beyond_limit(squares: Array, rows: Array, dof: Array) -> Array:
    """Only the rows that could be beyond it get a t quantile."""
    rows, dof = (np.broadcast_to(each, squares.shape) for each in (rows, dof))
    beyond = squares > special.ndtri(_OUTLIER_RATE / 2) ** 2
    tails = special.stdtr(np.minimum(dof[beyond], 1e9), -np.sqrt(squares[beyond]))
    beyond[beyond] = 2 * tails < _OUTLIER_RATE / rows[beyond]
    return beyond


def _residual_variances(residuals: Residuals, scatter: Scatter) -> Array:
    """A quiet row's residual also holds the error that noisy rows put into the curve."""
    own, basis = scatter.variance(residuals.rows), residuals.basis
    meat = residuals.weighted_basis(lambda span: own[None, span])[:, :, 0]
    borrowed = np.einsum("ing,ing->ng", basis, np.einsum("ijg,jng->ing", meat, basis))
    return own * (1 - 2 * residuals.leverage) + borrowed


def _judged_again(
    uncertainty: Uncertainty, deviations: Array, suspicion: Array, curves: Array
) -> Array:
    """Against the scatter of each curve without its most suspect row."""
    assert uncertainty.scatter
    residuals, suspicion = uncertainty.residuals.take(curves), suspicion[:, curves]
    left_out = (suspicion == suspicion.max(axis=0)) & (suspicion > 0)
    deleted = np.where(left_out, residuals.values / (1 - residuals.leverage), 0.0)
    without = replace(residuals, informative=residuals.informative * ~left_out)
    dof = residuals.dof - residuals.pooled(left_out.sum(axis=0))
    if _variance_is_from_squares(uncertainty):
        squares = residuals.variance * residuals.dof - residuals.pooled(
            dot(deleted, residuals.values)
        )
        without = replace(without, variance=np.maximum(squares, 0) / dof)
    scatter = estimate_scatter(without, uncertainty.shapes)

    # The other rows are judged as they would lie had that one not pulled the curve.
    pull = np.einsum(
        "kng,kg->ng", residuals.basis, np.einsum("kng,ng->kg", residuals.basis, deleted)
    )
    others = np.minimum(deviations[:, curves] ** 2, (residuals.values + pull) ** 2)
    squares = np.where(left_out, deviations[:, curves] ** 2, others) / _residual_variances(
        residuals, scatter
    )
    is_exact = residuals.is_known & (uncertainty.scatter.shares[0, curves] == 1)
    inverse_dof = np.where(is_exact, 0.0, 1 / dof) + np.zeros(squares.shape)
    far = np.flatnonzero((squares > _SUSPECT**2).any(axis=1))
    inverse_dof[far] += scatter.inverse_dof(scatter.variances(residuals.rows.take(far)))
    return _beyond_limit(squares, uncertainty.fit.rows[curves], 1 / inverse_dof)


def _variance_is_from_squares(uncertainty: Uncertainty) -> bool:
    fit = uncertainty.fit
    return fit.noise.is_least_squares and fit.robust_variance is None and not fit.noise.is_absolute


def outliers(uncertainty: Uncertainty) -> Array:
    """By row and curve."""
    fit, leverage, dof = uncertainty.fit, uncertainty.residuals.leverage, uncertainty.stated_dof
    deviations = np.where(fit.real & (leverage < _MOST_LEVERAGE), _deviations(uncertainty), 0.0)
    if fit.noise.is_least_squares:
        deviations[deviations**2 <= 1e-14 * (1 - leverage) * fit.curves.magnitude / fit.rows] = 0.0
    squares, variance = np.nan_to_num(deviations**2 / (1 - leverage)), uncertainty.variance
    if _variance_is_from_squares(uncertainty):
        # Without the row itself, which would otherwise hide behind the variance that it causes.
        variance = np.maximum(variance * dof - squares, 0) / (dof - 1)
    flagged = _beyond_limit(squares / variance, fit.rows, dof - 1)
    if uncertainty.scatter is None:
        return flagged
    as_found = squares / uncertainty.row_variances
    is_suspect = flagged | (as_found > _SUSPECT**2)
    curves = np.flatnonzero(fit.pooled(is_suspect.sum(axis=0)))
    if curves.size:
        suspicion = np.where(is_suspect, as_found, 0.0)
        flagged[:, curves] = _judged_again(uncertainty, deviations, suspicion, curves)
    return flagged
