"""A fitted model's quantities, re-estimated from resampled data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from runner.execution.arrays import Array
from runner.methods.bootstrap.resamples import Influence, Resample, Structure
from runner.methods.bootstrap.sample import Outcome, Sample
from runner.model.quantities import Quantity
from runner.optimize.covariance import Covariance, covariance_of, whitened
from runner.optimize.curves import Curves
from runner.optimize.levenberg import Minimum
from runner.optimize.reweighting import RobustFit
from runner.optimize.search_box import Convention
from runner.optimize.solve import descend_separately

# A refit stops about a ten-thousandth of a standard error from its minimum.
_TOLERANCE = 1e-8


class Refits(Sample):
    """`curve` is a single curve, and `point` its fit. Values are the weighted response."""

    def __init__(
        self,
        curve: Curves,
        point: Array,
        quantities: Sequence[Quantity],
        structure: Structure,
        loss: str,
        convention: Convention | None,
    ) -> None:
        self.curve, self.point, self.quantities = curve, point, quantities
        self.structure, self.loss, self.convention = structure, loss, convention
        self.names = [each.name for each in quantities]
        self.values = curve.weighted(curve.y).T
        self.fitted = curve.weighted(curve.fitted(point)).T
        self.scales = [each.base if each.base_is_logarithm else each.formula for each in quantities]

    @cached_property
    def _geometry(self) -> tuple[Covariance, Array]:
        jacobian = self.curve.jacobian(self.point)
        spread = covariance_of(jacobian)
        return spread, whitened(jacobian, spread)

    @property
    def basis(self) -> Array:
        """Orthonormal columns for the directions in which the fit can follow the data."""
        return self._geometry[1][:, :, 0].T

    @cached_property
    def leverage(self) -> Array:
        return np.minimum((self.basis**2).sum(axis=1), 0.99)

    def natural(self, quantity: int, working: Array) -> Array:
        each = self.quantities[quantity]
        return each.of_base(working) if each.base_is_logarithm else working

    def _curves(self, resample: Resample) -> Curves:
        curve = self.curve
        if resample.values is not None:
            y = np.ascontiguousarray(resample.values[0].T)
            return replace(curve, y=y if curve.root_weight is None else y / curve.root_weight)
        rows = np.ascontiguousarray(resample.rows.T)  # type: ignore[union-attr]
        drawn = curve.reshaped(lambda values: values[:, 0][rows])
        return (
            drawn
            if resample.real is None
            else replace(drawn, root_weight=drawn.weighted(resample.real.T * 1.0))
        )

    def _refit(self, curves: Curves, resample: Resample) -> tuple[Curves, Array]:
        start = np.repeat(self.point, curves.count, axis=1)
        if resample.values is not None and curves.stepped.size:
            # One Gauss-Newton step costs almost nothing with the Jacobian that is already known.
            spread, basis = self._geometry
            shift = np.einsum("kn,bn->kb", basis[:, :, 0], resample.values[0] - self.fitted)
            step = np.einsum("pk,kb->pb", spread.root[:, :, 0], shift)
            start += np.where(
                np.abs(step)
                <= 0.5 * np.abs(start) + 0.5 * np.array(curves.form.coordinates.logged)[:, None],
                step,
                0,
            )
        descend = partial(descend_separately, tolerance=_TOLERANCE / len(curves.y))
        found: Minimum = descend(curves, curves.form.coordinates.clipped(start))
        if self.loss != "squared":
            real = np.ones(curves.y.shape, dtype=bool) if resample.real is None else resample.real.T
            robust = RobustFit(curves, real, len(start), pooled=False, known_scale=False)
            found = robust.refit(self.loss, found, descend)
            curves = robust.reweighted(self.loss, found.point)
        point = self.convention.restored(found.point) if self.convention else found.point
        return curves, np.where(found.converged, point, np.nan)

    def evaluate(self, resample: Resample, influence: bool = False) -> Outcome:
        curves, point = self._refit(self._curves(resample), resample)
        pairs = list(zip(self.quantities, self.scales, strict=True))
        estimates = np.array([each.at(point, scale) for each, scale in pairs])
        if resample.values is not None and not influence:
            return Outcome(estimates, None, point)
        point_or_start = np.where(np.isnan(point), self.point, point)
        spread, basis = self._geometry
        if resample.values is None or curves.stepped.size or self.loss != "squared":
            jacobian = curves.jacobian(point_or_start)
            spread = covariance_of(jacobian)
            basis = whitened(jacobian, spread)
        gradients = [each.gradient(point_or_start, scale) for each, scale in pairs]
        if resample.values is None:
            # Drawn rows may leave a quantity undetermined, as when a dose is missing.
            estimates[[spread.is_undetermined(gradient) for gradient in gradients]] = np.nan
        if not influence:
            return Outcome(estimates, None, point)
        loadings = np.einsum("qpb,pkb->qkb", gradients, spread.root)
        if basis.shape[2] == 1 and (loadings == loadings[..., :1]).all():
            loadings = loadings[..., :1]
        residuals = curves.residuals(point_or_start)
        if self.structure.time is None:
            residuals = residuals / np.sqrt(1 - np.minimum((basis**2).sum(axis=0), 0.99))
        return Outcome(
            estimates,
            Influence(
                residuals.T[None], np.einsum("qkb,knb->qnb", loadings, basis).transpose(0, 2, 1)
            ),
            point,
        )

    def like(self, resample: Resample) -> Refits:
        first = resample.first(1)
        curve = self._curves(first)
        point = self._refit(curve, first)[1]
        if first.real is not None:
            curve = curve.reshaped(lambda values: values[first.real[0]])  # type: ignore[index]
        point = np.where(np.isnan(point), self.point, point)
        return Refits(
            curve,
            point,
            self.quantities,
            self.structure.of_resample(first),
            self.loss,
            self.convention,
        )
