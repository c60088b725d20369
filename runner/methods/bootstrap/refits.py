"""A fitted model's quantities, re-estimated from resampled data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from runner.distributions.distribution import Distribution
from runner.distributions.family import Expected, make_distribution
from runner.execution.arrays import Array
from runner.formula.program import evaluate
from runner.formula.tree import Node
from runner.inference.analysis import Entry
from runner.inference.control_errors import ControlErrors
from runner.inference.covariance import Covariance, covariance_of, whitened
from runner.methods.bootstrap.resamples import Influence, Resample, Structure
from runner.methods.bootstrap.sample import Outcome, Sample, Trend
from runner.methods.bootstrap.stacking import Stacking
from runner.model.noise import MU, Noise, censored_again
from runner.model.observations import SIDE, TRIALS
from runner.model.quantities import Quantity
from runner.optimize.conventions import Conventions
from runner.optimize.curves import Curves
from runner.optimize.reweighting import Reweighting
from runner.optimize.shared import descend

# A refit stops about a ten-thousandth of a standard error from its minimum.
_TOLERANCE = 1e-8
_MOST_LEVERAGE = 0.99


@dataclass(frozen=True, kw_only=True)
class FittedRows:
    """The rows of one group, or of groups with shared parameters, as one flat curve."""

    curve: Curves
    # Each row's group among them, and its variance over the stated one if that differs.
    member: Array
    dispersion: Array | None
    structure: Structure
    # By parameter and group.
    point: Array


@dataclass(frozen=True, kw_only=True)
class Estimator:
    noise: Noise
    conventions: Conventions
    entries: Sequence[Entry]
    control_errors: ControlErrors | None


class _Geometry(NamedTuple):
    covariance: Covariance
    # By orthonormal column, channel of the likelihood, row and resample.
    basis: Array


def working_formula(quantity: Quantity) -> Node:
    return quantity.base if quantity.base_is_logarithm else quantity.formula


class Refits(Sample):
    """Values are the weighted response and, if some readings are censored, their sides."""

    def __init__(self, estimator: Estimator, rows: FittedRows) -> None:
        self.estimator, self.rows, self.structure = estimator, rows, rows.structure
        self.noise, self.entries, self.groups = (
            estimator.noise,
            estimator.entries,
            rows.point.shape[1],
        )
        self.names = [entry.quantity.name for entry in self.entries]
        self.has_residuals, self.is_censored = self.noise.is_least_squares, bool(self.noise.sides)
        self.values = rows.curve.weighted(rows.curve.y).T
        if self.is_censored:
            self.values = np.vstack([self.values, rows.curve.columns[SIDE.value].T])

        own = self._stacking(self.itself())
        curves = self._curves(self.itself(), own)
        self._mu = own.flat(curves.fitted(rows.point))
        self._own_geometry = self._geometry(curves.jacobian(rows.point), own, len(curves.y))
        basis = self._dense_basis()
        self.trend = Trend(
            fitted=rows.curve.weighted(self._mu).T,
            basis=basis,
            leverage=np.minimum((basis**2).sum(axis=1), _MOST_LEVERAGE),
            simulate=None if self.has_residuals else self._simulate,
        )
        if errors := estimator.control_errors:
            parts = [
                errors.loadings(gradient)[:, entry.curve]
                for entry, gradient in zip(self.entries, self._gradients(rows.point), strict=True)
            ]
            self.outside_variance = (np.array(parts) ** 2).sum(axis=1, keepdims=True)

    @property
    def root(self) -> Array:
        """For one group: what a step along each column of the basis does to the parameters."""
        return self._own_geometry.covariance.root[:, :, 0]

    def _dense_basis(self) -> Array:
        """By row and column, with columns of its own for each group."""
        covariance, basis = self._own_geometry.covariance, self._own_geometry.basis[:, 0, :, 0]
        own = len(basis) - covariance.common
        apart = [basis[:own] * (self.rows.member == group) for group in range(self.groups)]
        return np.concatenate([*apart, basis[own:]]).T

    def natural(self, quantity: int, working: Array) -> Array:
        each = self.entries[quantity].quantity
        return each.of_base(working) if each.base_is_logarithm else working

    def share_at_a_bound(self, points: Array) -> float:
        layout = self.rows.curve.form.layout
        own = points.reshape(len(layout), -1, points.shape[-1]).T
        return float(((own == layout.lower) | (own == layout.upper)).any(axis=(1, 2)).mean())

    def fitted_law(self, family: str | None, deviations: Array) -> tuple[Distribution, str]:
        if (family or "normal").lower() != "normal":
            return super().fitted_law(family, deviations)
        assert self.trend
        dof = max(self.structure.size - round(self.trend.leverage.sum()), 1)
        sd = float(np.sqrt((deviations**2).sum() / dof))
        if self.noise.is_absolute:
            sd = (
                1.0 if self.rows.dispersion is None else float(np.sqrt(self.rows.dispersion.mean()))
            )
        return make_distribution("normal", {"mean": 0.0, "sd": sd + 1e-300}), "normal errors"

    def _simulate(self, random: np.random.Generator, count: int) -> Resample:
        rows, curve = self.rows, self.rows.curve
        inputs = curve.columns | curve.form.layout.values(rows.point[:, rows.member, None])
        expected = Expected(
            mu=np.broadcast_to(self._mu, (len(self._mu), count)),
            scale=evaluate(self.noise.scale, inputs | {MU.value: self._mu}),
            trials=curve.columns.get(TRIALS.value, 1.0),
            df=self.noise.df,
            dispersion=1.0 if rows.dispersion is None else rows.dispersion[:, None],
        )
        y = self.noise.likelihood.draw(random, expected).T * 1.0
        return Resample(values=censored_again(y, *self.values) if self.is_censored else y[None])

    def _stacking(self, resample: Resample) -> Stacking:
        member = self.rows.member[:, None]
        if resample.rows is not None and self.groups > 1:
            member = self.rows.member[resample.rows.T]
        return Stacking(member, self.groups, resample.count)

    def _flat(self, resample: Resample) -> Curves:
        curve = self.rows.curve
        if resample.values is not None:
            y, *sides = (np.ascontiguousarray(each.T) for each in resample.values)
            columns = curve.columns | {SIDE.value: sides[0]} if sides else curve.columns
            y = y if curve.root_weight is None else y / curve.root_weight
            return replace(curve, y=y, columns=columns)
        assert resample.rows is not None
        rows = np.ascontiguousarray(resample.rows.T)
        drawn = curve.reshaped(lambda values: values[:, 0][rows])
        if resample.real is None:
            return drawn
        return replace(drawn, root_weight=drawn.weighted(resample.real.T * 1.0))

    def _curves(self, resample: Resample, stacking: Stacking) -> Curves:
        curves = self._flat(resample).reshaped(stacking.stacked)
        if stacking.real is None:
            return curves
        return replace(curves, root_weight=curves.weighted(stacking.real * 1.0))

    def _start(self, resample: Resample, curves: Curves) -> Array:
        start, layout = np.repeat(self.rows.point, resample.count, axis=1), curves.form.layout
        if (
            resample.values is None
            or not curves.stepped.size
            or self.groups > 1
            or not self.has_residuals
        ):
            return start
        # One Gauss-Newton step costs almost nothing with the Jacobian that is already known.
        assert self.trend
        shift = np.einsum("nk,bn->kb", self.trend.basis, resample.values[0] - self.trend.fitted)
        step = np.einsum("pk,kb->pb", self.root, shift)
        is_short = np.abs(step) <= 0.5 * np.abs(start) + 0.5 * np.array(layout.logged)[:, None]
        return layout.clipped(start + np.where(is_short, step, 0))

    def _refit(self, resample: Resample, curves: Curves) -> tuple[Curves, Array]:
        """The curves with their final weights, and each one's point or NaN."""
        tolerance = _TOLERANCE / self.structure.size
        found = descend(curves, self._start(resample, curves), self.groups, tolerance)
        real = np.broadcast_to(
            True if curves.root_weight is None else curves.root_weight != 0, curves.y.shape
        )
        if reweighting := Reweighting.of(self.noise, curves, real, self.groups, tolerance):
            settled = reweighting.refit(curves, found)
            found, curves = settled.best, reweighting.weighted(settled)
        point = self.estimator.conventions.restored(found.point, self.groups)
        return curves, np.where(found.converged, point, np.nan)

    def _geometry(self, jacobian: Array, stacking: Stacking, depth: int) -> _Geometry:
        covariance = covariance_of(jacobian, self.rows.curve.form.layout.shared, self.groups)
        basis = whitened(jacobian, covariance)
        return _Geometry(
            covariance, stacking.flat(basis.reshape(len(basis), -1, depth, basis.shape[2]))
        )

    def _estimates(self, points: Array) -> Array:
        by_group = points.reshape(len(self.rows.point), self.groups, -1)
        return np.array(
            [
                each.quantity.at(by_group[:, each.curve], working_formula(each.quantity))
                for each in self.entries
            ]
        )

    def _gradients(self, point: Array) -> list[Array]:
        """For each entry, in every curve."""
        quantities = {entry.quantity.name: entry.quantity for entry in self.entries}
        found = {
            name: each.gradient(point, working_formula(each)) for name, each in quantities.items()
        }
        return [found[name] for name in self.names]

    @cached_property
    def is_linear(self) -> bool:
        """Then new values of the response leave the geometry as it is."""
        curve = self.rows.curve
        return not (curve.stepped.size or curve.moving_weight or self.noise.loss != "squared")

    def evaluate(self, resample: Resample, influence: bool = False) -> Outcome:
        stacking = self._stacking(resample)
        curves, point = self._refit(resample, self._curves(resample, stacking))
        estimates, points = self._estimates(point), point.reshape(-1, resample.count)
        if resample.values is not None and not influence:
            return Outcome(estimates, None, points)
        point = np.where(np.isnan(point), np.repeat(self.rows.point, resample.count, axis=1), point)
        if resample.values is not None and self.is_linear:
            geometry, residuals = self._own_geometry, curves.residuals(point)
        else:
            jacobian, residuals, _ = curves.scoring(point)
            geometry = self._geometry(jacobian, stacking, len(curves.y))
        gradients = self._gradients(point)
        if resample.values is None:
            # Drawn rows may leave a quantity undetermined, as when a dose is missing.
            for values, entry, gradient in zip(estimates, self.entries, gradients, strict=True):
                values[
                    stacking.by_group(geometry.covariance.is_undetermined(gradient))[entry.curve]
                ] = np.nan
        if not influence:
            return Outcome(estimates, None, points)
        weights = self._weights(geometry, gradients, stacking)
        residuals = stacking.flat(residuals.reshape(-1, *curves.y.shape))
        if not self.has_residuals:
            terms = np.einsum("qcnb,cnb->qbn", weights, residuals)
            return Outcome(
                estimates,
                Influence(terms, None, self._model_variance(weights, residuals[0])),
                points,
            )
        if self.structure.time is None:
            leverage = (geometry.basis**2).sum(axis=0)
            residuals = residuals / np.sqrt(1 - np.minimum(leverage, _MOST_LEVERAGE))
        return Outcome(
            estimates,
            Influence(residuals.transpose(0, 2, 1), weights[:, 0].transpose(0, 2, 1)),
            points,
        )

    def _weights(self, geometry: _Geometry, gradients: list[Array], stacking: Stacking) -> Array:
        """What each residual adds to each quantity: by quantity, channel, row and resample."""
        root, basis = stacking.by_group(geometry.covariance.root), geometry.basis
        loadings = np.array(
            [
                np.einsum(
                    "pb,pkb->kb",
                    stacking.by_group(gradient)[:, entry.curve],
                    root[:, :, entry.curve],
                )
                for entry, gradient in zip(self.entries, gradients, strict=True)
            ]
        )
        if basis.shape[-1] == 1 and (loadings == loadings[..., :1]).all():
            loadings = loadings[..., :1]
        if self.groups == 1:
            return np.einsum("qkb,kcnb->qcnb", loadings, basis)
        own = len(basis) - geometry.covariance.common
        in_group = np.array([stacking.member == entry.curve for entry in self.entries])[:, None]
        weights = np.einsum("qkb,kcnb->qcnb", loadings[:, :own], basis[:own]) * in_group
        return weights + np.einsum("qkb,kcnb->qcnb", loadings[:, own:], basis[own:])

    def _model_variance(self, weights: Array, residuals: Array) -> Array:
        """As the fit would give it: the likelihood's own, or more if the rows are overdispersed."""
        squares, dispersion = weights**2, self.rows.dispersion
        stated = squares.sum(axis=(1, 2))
        if dispersion is None or len(dispersion) != len(residuals):
            return stated
        found = stated + np.einsum("qnb,n->qb", squares[:, 0], dispersion - 1)
        if not self.noise.is_absolute:
            return found
        assert self.trend
        dof = max(len(dispersion) - self.trend.leverage.sum(), 1)
        return np.maximum(stated, found * (residuals**2 / dispersion[:, None]).sum(axis=0) / dof)

    def with_outside_error(self, outcome: Outcome, random: np.random.Generator) -> Outcome:
        errors, points = self.estimator.control_errors, outcome.points
        if errors is None or points is None:
            return outcome
        shifts = errors.draw(int(random.integers(2**62)), points.shape[1])
        points = self.rows.curve.form.layout.clipped(points.reshape(shifts.shape) + shifts)
        estimates = np.where(np.isnan(outcome.estimates), np.nan, self._estimates(points))
        return Outcome(estimates, outcome.influence, points.reshape(-1, points.shape[-1]))

    def like(self, resample: Resample) -> Refits:
        first, rows = resample.first(1), self.rows
        point = self._refit(first, self._curves(first, self._stacking(first)))[1]
        kept = slice(None) if first.real is None else first.real[0]
        drawn = slice(None) if first.rows is None else first.rows[0]
        new = FittedRows(
            curve=self._flat(first).reshaped(lambda values: values[kept]),
            member=rows.member[drawn][kept],
            dispersion=None if rows.dispersion is None else rows.dispersion[drawn][kept],
            structure=self.structure.of_resample(first),
            point=np.where(np.isnan(point), rows.point, point),
        )
        return Refits(replace(self.estimator, control_errors=None), new)
