"""Residuals of equal variance, on which further terms can be tested to first order."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from runner.execution.arrays import Array, Values
from runner.formula.tree import is_internal
from runner.inference.uncertainty import Uncertainty
from runner.model.observations import RESPONSE
from runner.optimize.orthogonal import Basis, dot


@dataclass(frozen=True)
class Standardised:
    """Arrays are by row and curve. Each curve is taken by itself, whatever it shares."""

    uncertainty: Uncertainty
    # Of each weighted residual, over the typical one.
    variances: Values

    @classmethod
    def as_found(cls, uncertainty: Uncertainty) -> "Standardised":
        return cls(uncertainty, uncertainty.row_variances / uncertainty.typical_variance)

    @cached_property
    def _factor(self) -> Array:
        found = self.uncertainty
        relative = self.variances**-0.5
        return np.where(found.residuals.informative > 0, np.nan_to_num(relative, nan=1.0), 0.0)

    @cached_property
    def weight(self) -> Array:
        """What each row's deviation from the curve is multiplied by."""
        return np.nan_to_num(self._factor * self.uncertainty.scoring.root_weight)

    @cached_property
    def slopes(self) -> list[Array]:
        """In each of the curve's parameters."""
        layout, jacobian = self.uncertainty.fit.layout, self.uncertainty.scoring.jacobian
        return list(
            jacobian[: len(layout) - len(layout.of_noise), : len(self._factor)] * self._factor
        )

    @cached_property
    def basis(self) -> Basis:
        return Basis(self.slopes)

    @cached_property
    def residuals(self) -> Array:
        values = np.nan_to_num(self.uncertainty.scoring.residuals[: len(self._factor)])
        return self.basis.project(values * self._factor)[1]

    @cached_property
    def rows(self) -> Array:
        return np.count_nonzero(self.weight, axis=0)

    @cached_property
    def rank(self) -> Array:
        return np.count_nonzero(self.basis.squares, axis=0)

    @cached_property
    def squares(self) -> Array:
        return dot(self.residuals, self.residuals)

    @cached_property
    def predictors(self) -> dict[str, Array]:
        """The columns that move the curve: labels first, then the user's own."""
        curves = self.uncertainty.fit.curves
        used = {
            name: values
            for name, values in curves.columns.items()
            if name in (*curves.form.predicted.names, RESPONSE.value) and np.ptp(values, 0).any()
        }
        return {name: used[name] for name in sorted(used, key=lambda n: (not is_internal(n), n))}

    @cached_property
    def cells(self) -> Array:
        """Numbers for the rows that agree in every predictor, in the order of those."""
        if not self.predictors:
            return np.zeros(self.weight.shape, dtype=int)
        keys = np.array(np.broadcast_arrays(*reversed(self.predictors.values())))
        order = np.lexsort(keys, axis=0)
        ordered = np.take_along_axis(keys, order[None], axis=1)
        steps = (np.diff(ordered, axis=1, prepend=ordered[:, :1]) != 0).any(axis=0)
        cells = np.empty_like(order)
        np.put_along_axis(cells, order, steps.cumsum(axis=0), axis=0)
        return np.broadcast_to(cells, self.weight.shape)

    def variance_left(self, gain: Array, terms: Array) -> Array:
        """Of a residual, once these terms are fitted too. Noise of a known size is never less."""
        found = self.uncertainty
        variance = (self.squares - gain) / (self.rows - self.rank - terms)
        if found.has_single_trials:
            return np.ones(len(variance))
        return np.maximum(variance, 1.0 if found.residuals.is_known else found.least_variance)

    def chance(self, gain: Array, terms: Array) -> Array:
        """That idle terms would lower the squares so far (the F test); NaN if there is no test."""
        dof = self.rows - self.rank - terms
        ratio = np.maximum(gain, 0) / terms / self.variance_left(gain, terms)
        return np.where((terms > 0) & (dof > 0), special.fdtrc(terms, dof, ratio), np.nan)
