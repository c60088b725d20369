"""The covariance of a fitted batch, and the error of anything that follows from it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from runner.execution.arrays import Array, Values
from runner.inference.control_errors import ControlErrors
from runner.inference.covariance import Covariance, clustered, covariance_of, renumbered, whitened
from runner.inference.intervals import critical_value
from runner.inference.scatter import (
    HUMPED,
    OF_THE_MEAN,
    OF_THE_WEIGHT,
    Residuals,
    Rows,
    Scatter,
    Shape,
    estimate_scatter,
)
from runner.inference.serial import SerialErrors
from runner.model.controls import Controls
from runner.model.observations import RESPONSE, SIDE, TRIALS
from runner.model.statistical import StatisticalModel
from runner.optimize.curves import Scoring
from runner.optimize.fit import Fit
from runner.optimize.orthogonal import dot

# Noise below this share of the data's size is taken for rounding: the fit is exact.
_EXACT = 1e-7
# A count with this variance says half as much of the dispersion as a large one: it is nearly
# always 0, and then its residual is tiny whatever the dispersion.
_SPARSE_VARIANCE = 0.1
# In standard deviations: far enough out to show rows that are merely noisier than the rest.
_CLIPPED_AT = 3.5


class Error(NamedTuple):
    se: Array
    dof: Array

    def margin(self, level: float) -> Array:
        return critical_value(level, self.dof) * self.se


@dataclass(frozen=True, kw_only=True)
class Uncertainty:
    """Arrays end in the curve."""

    fit: Fit
    level: float
    # Where each row of the curves stands among all the rows.
    rows: Array
    # A code for each of those, or None if they are independent.
    cluster: Array | None
    controls: Controls | None
    # Each row's time, if they are a series.
    time: Array | None

    @classmethod
    def of(
        cls, model: StatisticalModel, fit: Fit, level: float, by_cluster: bool = True
    ) -> Uncertainty:
        rows, cluster, controls = model.data.padded_rows(fit.groups)[0], None, model.data.controls
        if model.cluster is not None and by_cluster:
            cluster = cluster_codes(fit, model.cluster[rows])
        if not model.noise.adapts or _clusters_hold_the_plates(model):
            controls = None
        time = None if model.time is None else model.data.columns[model.time][rows]
        return cls(fit=fit, level=level, rows=rows, cluster=cluster, controls=controls, time=time)

    @cached_property
    def scoring(self) -> Scoring:
        return self.fit.curves.scoring(self.fit.point)

    def _covariance_of(self, jacobian: Array) -> Covariance:
        return covariance_of(jacobian, self.fit.shared, self.fit.together)

    @cached_property
    def _expected(self) -> Covariance:
        return self._covariance_of(self.scoring.jacobian)

    @cached_property
    def unit(self) -> Covariance:
        """The inverse of the information: for least squares, the covariance at a variance of 1."""
        root = self.fit.curves.information_root(self.fit.point, self.scoring)
        return self._expected if root is self.scoring.jacobian else self._covariance_of(root)

    @cached_property
    def generic(self) -> Covariance:
        """At the start of the polish: what is flat here too is flat by the model's structure."""
        return self._covariance_of(self.fit.curves.jacobian(self.fit.solution.origin))

    @cached_property
    def unknowns(self) -> Array:
        """The number of combinations of the curve's parameters that the fit can move."""
        fit, rank = self.fit, self._expected.rank
        if (rank < len(fit.point)).any():
            rank = np.maximum(rank, self.generic.rank)
        every = fit.pooled(np.maximum(rank - len(fit.shared), 0)) + len(fit.shared)
        return np.maximum(every - len(fit.layout.of_noise), 0)

    @cached_property
    def spare(self) -> Array:
        """The rows beyond those unknowns."""
        return self.fit.pooled(self.fit.rows) - self.unknowns

    @property
    def _allows_for_few_rows(self) -> bool:
        noise = self.fit.noise
        return not noise.is_absolute and (noise.is_least_squares or noise.adapts)

    @cached_property
    def stated_dof(self) -> Array:
        return (
            self.spare.astype(float)
            if self._allows_for_few_rows
            else np.full(len(self.spare), np.inf)
        )

    @cached_property
    def variance(self) -> Array:
        """Of a weighted residual, if the noise is as stated."""
        fit, residuals = self.fit, self.scoring.residuals
        if fit.robust_variance is not None:
            return fit.robust_variance
        if not self._allows_for_few_rows:
            return np.ones(len(fit.groups))
        # A maximum-likelihood scale makes the squares add up to the rows, so it is too small.
        squares = dot(residuals, residuals) if fit.noise.is_least_squares else fit.rows
        return np.where(self.spare > 0, fit.pooled(squares) / self.spare, np.nan)

    @cached_property
    def residuals(self) -> Residuals:
        fit, scoring, columns = self.fit, self.scoring, self.fit.curves.columns
        size, trials = len(fit.real), columns.get(TRIALS.value, 1.0)
        informative = fit.real * (columns.get(SIDE.value, 0) == 0) * 1.0
        if fit.noise.family.is_discrete:
            informative /= 1 + _SPARSE_VARIANCE * (scoring.root_weight / trials) ** 2
        weight = trials
        if fit.noise.is_least_squares and fit.stated.root_weight is not None:
            weight = np.where(fit.real, fit.stated.root_weight**2, 1.0)
        mu = fit.noise.to_response_scale(fit.fitted)
        response = columns[RESPONSE.value].astype(int) if RESPONSE.value in columns else 0
        values = scoring.residuals[:size]
        if fit.noise.resists_outliers:
            stated = fit.stated.weighted(1.0) if fit.noise.is_least_squares else scoring.root_weight
            limit = _CLIPPED_AT * np.sqrt(self.variance)
            values = np.clip((fit.curves.y - fit.fitted) * stated, -limit, limit)
        return Residuals(
            rows=Rows(mu, weight / mu**2 if fit.noise.on_logs else weight, response),
            values=np.nan_to_num(values),
            basis=whitened(scoring.jacobian[:, :size], self._expected),
            common=len(fit.shared),
            informative=informative,
            variance=self.variance,
            are_clipped=fit.noise.resists_outliers,
            is_known=fit.noise.is_absolute and fit.robust_variance is None,
        )

    @property
    def pearson(self) -> Array:
        """The sum of squared residuals, each over its stated standard deviation."""
        return self.fit.pooled(dot(self.residuals.values**2, self.residuals.informative))

    @property
    def shapes(self) -> tuple[Shape, ...]:
        noise = self.fit.noise
        if noise.has_trials:
            return (*HUMPED, *OF_THE_WEIGHT)
        weighted = noise.on_logs or (noise.is_least_squares and noise.stated.names)
        return (*OF_THE_MEAN, *OF_THE_WEIGHT) if weighted else OF_THE_MEAN

    @property
    def has_single_trials(self) -> bool:
        """A 0 or 1 can only scatter as its chance says."""
        return bool(np.all(self.fit.curves.columns.get(TRIALS.value, 0) == 1))

    @cached_property
    def scatter(self) -> Scatter | None:
        """None if the noise is taken as stated."""
        if not self.fit.noise.adapts or self.has_single_trials:
            return None
        return estimate_scatter(self.residuals, self.shapes)

    @cached_property
    def row_variances(self) -> Array:
        """Of each weighted residual, as found."""
        if self.scatter is None:
            return np.broadcast_to(self.variance, self.fit.real.shape)
        return self.scatter.variance(self.residuals.rows)

    @cached_property
    def serial(self) -> SerialErrors | None:
        if self.time is None or self.cluster is not None:
            return None
        return SerialErrors.of(self.residuals, self.row_variances, self.time, self.fit.real)

    @cached_property
    def _meats(self) -> tuple[Array, Array]:
        assert self.scatter
        return self.scatter.meats(self.residuals)

    @cached_property
    def _covariance_and_dof(self) -> tuple[Covariance, Array]:
        if self.cluster is not None:
            jacobian, residuals, _ = self.scoring
            found, count = clustered(self.unit, jacobian, np.nan_to_num(residuals), self.cluster)
            return found, np.where(self.stated_dof > 0, count - 1.0, 0.0)
        if self.scatter is None:
            return self.unit.scaled(self.variance), self.stated_dof
        if self.serial:
            return self.unit.sandwiched(self.serial.meat), self.stated_dof
        return self.unit.sandwiched(self._meats[1]), self.stated_dof

    @property
    def covariance(self) -> Covariance:
        """Apart from what the controls add."""
        return self._covariance_and_dof[0]

    @property
    def dof(self) -> Array:
        """The most that any quantity has."""
        return self._covariance_and_dof[1]

    @cached_property
    def control_errors(self) -> ControlErrors | None:
        if self.controls is None:
            return None
        return ControlErrors.of(
            self.controls,
            rows=self.rows,
            root_weight=self.scoring.root_weight * self.fit.real,
            residuals=self.residuals,
            variances=self.row_variances,
            unit=self._expected,
        )

    def error(self, gradient: Array, curves: Array | None = None, added: Values = 0.0) -> Error:
        """Of a quantity in some curves, plus noise whose variance is `added`, by shape if any."""
        chosen = slice(None) if curves is None else curves
        variance = (self.covariance.loadings(gradient, chosen) ** 2).sum(axis=0)
        inverse_dof = 1 / np.broadcast_to(self.dof[chosen], variance.shape)
        if self.scatter is None:
            variance = variance + added
        else:
            scatter = self.scatter if curves is None else self.scatter.take(curves)
            added_variance = scatter.mean(added) if np.ndim(added) else added
            if self.cluster is None:
                loadings = self.unit.loadings(gradient, chosen)
                # Noise of a known size is never taken for less than it.
                variance = np.maximum(variance, scatter.floor * (loadings**2).sum(axis=0))
                pairs = loadings[:, None] * loadings
                by_shape = np.einsum("ij...g,ijkg->k...g", pairs, self._meats[0][..., chosen])
                inverse_dof = inverse_dof + scatter.inverse_dof(by_shape + added)
                if self.serial:
                    own = np.where(variance > added_variance, 1, variance / added_variance)
                    inverse_dof = inverse_dof + own * self.serial.inverse_dof(loadings, chosen)
            variance = variance + added_variance
        if self.control_errors:
            controls = self.control_errors.take(chosen)
            parts = controls.loadings(gradient) ** 2
            total = variance + parts.sum(axis=0)
            # Satterthwaite's rule
            squares = variance**2 * inverse_dof + np.einsum(
                "s...g,sg->...g", parts**2, 1 / controls.dof
            )
            variance, inverse_dof = (
                total,
                np.where(total > 0, squares / total**2, inverse_dof).round(3),
            )
        return Error(np.sqrt(variance), 1 / inverse_dof)

    @cached_property
    def typical_variance(self) -> Array:
        """Of a weighted residual, as found."""
        if self.scatter is None or not self.residuals.is_known:
            return self.variance
        fit = self.fit
        return fit.pooled((self.row_variances * fit.real).sum(axis=0)) / fit.pooled(fit.rows)

    @cached_property
    def for_profiles(self) -> tuple[Fit, Covariance]:
        """The fit weighted by the variances that were found, and its unit covariance.

        Under the stated weights, a profile would let the curve stray from rows that are in fact
        precise. The data are shifted along the curve so that the estimate stays the best fit.
        """
        fit, (jacobian, residuals, root_weight) = self.fit, self.scoring
        if self.scatter is None or not fit.noise.is_least_squares:
            return fit, self.unit
        moved = self.scatter.shares[0] < 1
        if not moved.any():
            return fit, self.unit
        factor = np.where(moved, np.sqrt(self.typical_variance / self.row_variances), 1.0)
        unit = self._covariance_of(jacobian * factor)
        basis = whitened(jacobian * factor, unit)
        scores = np.einsum("kng,ng->kg", basis, residuals * factor)
        if fit.shared:
            scores[-unit.common :] = fit.pooled(scores[-unit.common :])
        root_weight = root_weight * factor
        shift = np.einsum("kng,kg->ng", basis, scores) / root_weight
        y = fit.curves.y - np.where(moved & (root_weight > 0), shift, 0.0)
        curves = replace(fit.curves, y=y, root_weight=root_weight)
        best = replace(fit.solution.best, cost=curves.costs(fit.point))
        return replace(fit, curves=curves, solution=replace(fit.solution, best=best)), unit

    @cached_property
    def least_variance(self) -> Array:
        if not self.fit.noise.is_least_squares:
            return np.zeros(len(self.fit.groups))
        return _EXACT**2 * self.fit.curves.magnitude / self.fit.rows

    def excess_for(self, variance: Array, dof: Array) -> Array:
        """The rise in cost that the data cannot tell from none."""
        excess = critical_value(self.level, dof) ** 2 * np.maximum(variance, self.least_variance)
        if self._allows_for_few_rows and not self.fit.noise.is_least_squares:
            # The scale is refitted too. For normal noise, this is exactly the t interval.
            rows = self.fit.pooled(self.fit.rows)
            return rows * np.log1p(excess / rows)
        return excess

    @cached_property
    def allowed_excess(self) -> Array:
        return self.excess_for(self.typical_variance, self.dof)

    @cached_property
    def is_vague(self) -> Array:
        """Whether some parameter that bends the curve is poorly determined."""
        fit = self.fit
        margins = np.sqrt(self.allowed_excess * (self.unit.root**2).sum(axis=1))
        logged = np.array(fit.layout.logged)[:, None]
        vague = margins > np.where(logged, 1.0, np.abs(fit.solution.origin))
        return vague[fit.curves.stepped].any(axis=0) | (self.unit.rank < len(logged))

    @cached_property
    def is_fragile(self) -> Array:
        best, rival = self.fit.solution.best, self.fit.solution.rival
        return self.is_vague | (rival.cost < best.cost + 3 * self.allowed_excess)


def cluster_codes(fit: Fit, codes: Array) -> Array:
    return np.where(fit.real, codes if fit.shared else renumbered(codes), -1)


def _clusters_hold_the_plates(model: StatisticalModel) -> bool:
    """Then the spread between clusters has the controls' error in it already."""
    if model.cluster is None or model.data.controls is None:
        return False
    plate = model.data.controls.plate
    return len(np.unique([plate, model.cluster], axis=1).T) == len(np.unique(plate))
