"""Standard errors and their degrees of freedom, which allow for there being few subjects."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from runner.execution.arrays import Array
from runner.population.estimation import PopulationFit
from runner.population.laplace import Conditional, Marginal, typical_covariance
from runner.population.small_matrices import product, steady_inverse

# For differences, in standard errors. An ODE's solution is less smooth.
_DISPLACEMENT, _DISPLACEMENT_OF_AN_ODE = 0.003, 0.02
_LEAST_CURVATURE = 0.25
# A variance that the other parameters inflate by this factor has no bound at all.
_FLAT = 1e11


def _inverse_near(observed: Array, expected_inverse: Array) -> Array:
    """Near a singular fit the observed curvature is erratic, so it is kept near the expected."""
    root = np.linalg.cholesky(expected_inverse)
    ratios, axes = np.linalg.eigh(np.nan_to_num(root.T @ observed @ root))
    return (root @ axes / np.maximum(ratios, _LEAST_CURVATURE)) @ (root @ axes).T


class Error(NamedTuple):
    se: float
    dof: float


@dataclass(frozen=True)
class PopulationErrors:
    """The spreads and the noise's parameters are here called variances."""

    fit: PopulationFit

    @cached_property
    def conditional(self) -> Conditional:
        effects, centre = self.fit.effects, self.fit.centre
        loadings = product(effects.design, effects.root(centre.point))
        return Conditional.of(loadings, centre.curvatures)

    @cached_property
    def typical(self) -> Array:
        """The covariance of the curve's typical values, had the variances been known."""
        return typical_covariance(self.fit.centre, self.fit.curve)[..., 0]

    @cached_property
    def subject_informations(self) -> Array:
        curve = self.fit.curve
        return self.conditional.information(self.fit.centre.curvatures)[curve[:, None], curve, :, 0]

    @cached_property
    def _variances(self) -> Array:
        layout, point = self.fit.effects.layout, self.fit.centre.point[:, 0]
        is_inside = (np.array(layout.lower) < point) & (point < np.array(layout.upper))
        return np.setdiff1d(np.flatnonzero(is_inside), self.fit.curve)

    @cached_property
    def _displaced(self) -> tuple[Marginal, Array]:
        centre, places = self.fit.centre, self._variances
        share = _DISPLACEMENT_OF_AN_ODE if self.fit.subjects.formulas.is_solved else _DISPLACEMENT
        steps = share / np.sqrt(np.abs(centre.information[places, places, 0]) + 1e-200)
        steps = np.fmin(steps, 0.05 * np.maximum(np.abs(centre.point[places, 0]), 1e-2 * steps))
        near = centre.take(np.zeros(len(places), dtype=int))
        point = near.point.copy()
        point[places, np.arange(len(places))] += steps
        return self.fit.laplace.at(point, near), steps

    @cached_property
    def covariance(self) -> Array:
        """Of all the parameters."""
        fit, places, curve = self.fit, self._variances, self.fit.curve
        whole = np.zeros(fit.centre.information.shape[:2])
        whole[curve[:, None], curve] = self.typical
        if not places.size:
            return whole
        displaced, steps = self._displaced
        hessian = np.nan_to_num((displaced.gradient - fit.centre.gradient) / steps)
        following = np.zeros(hessian.shape)
        following[places], following[curve] = np.eye(len(places)), -self.typical @ hessian[curve]
        own = following.T @ hessian
        expected = fit.centre.information[places[:, None], places]
        of_variances = _inverse_near((own + own.T) / 2, steady_inverse(expected, 1e-6)[..., 0])
        if fit.model.noise.is_least_squares:
            # Under a normal law the two sets are orthogonal, but for chance.
            following[curve] = 0.0
        return whole + following @ of_variances @ following.T

    def is_flat(self, gradient: Array) -> bool:
        own, curve = gradient[self.fit.curve], self.fit.curve
        information = self.fit.centre.information[curve, curve, 0]
        if ((own != 0) & ~(information > 1e-190)).any():
            return True
        return bool(own @ self.typical @ own > _FLAT * np.sum(own**2 / (information + 1e-200)))

    def of(self, gradient: Array) -> Error:
        """The degrees of freedom are Satterthwaite's (1946)."""
        own, places = gradient[self.fit.curve], self._variances
        se, known = np.sqrt(gradient @ self.covariance @ gradient), own @ self.typical @ own
        if not (places.size and known):
            return Error(se, np.inf)
        displaced, steps = self._displaced
        moved = np.einsum("i,ijt,j->t", own, typical_covariance(displaced, self.fit.curve), own)
        slopes = (moved - known) / steps
        doubt = slopes @ self.covariance[places[:, None], places] @ slopes
        return Error(
            se, np.fmax(2 * known**2 / doubt, max((len(self.fit.subjects) - len(own)) / 2, 1))
        )

    def between_subjects(self, gradient: Array) -> Error:
        """From how the subjects' scores differ, with each one's leverage allowed for."""
        direction = self.typical @ gradient[self.fit.curve]
        scores = self.fit.centre.slopes[self.fit.curve, :, 0]
        shares = np.einsum("i,ijs,j->s", direction, self.subject_informations, direction)
        shares, pulls = shares / shares.sum(), direction @ scores
        squares = (pulls - shares * pulls.sum()) ** 2 / np.maximum(1 - shares, 0.1)
        return Error(np.sqrt(squares.sum()), np.fmax(1 / (shares**2).sum() - 1, 1))
