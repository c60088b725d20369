"""Fit a batch of groups, and measure the noise and the parameters' spread."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from runner.data.table import Table
from runner.errors import InputError, suggestion
from runner.execution import BLOCK_VALUES, Executor
from runner.execution.arrays import Array
from runner.formula.tree import find
from runner.model.equations import Equations
from runner.model.layout import Coordinates
from runner.model.library import LIBRARY
from runner.model.observations import Observations
from runner.optimize.covariance import Covariance, covariance_of
from runner.optimize.curves import Curves
from runner.optimize.levenberg import Minimum
from runner.optimize.orthogonal import dot
from runner.optimize.reweighting import RobustFit
from runner.optimize.search_box import SearchBox, search_box_of
from runner.optimize.separable import SeparableModel
from runner.optimize.shared import descend_jointly, solve_jointly
from runner.optimize.solve import SearchSettings, Solution, descend_separately, solve

Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Fit:
    """Arrays have an entry for each of `groups`."""

    groups: Array
    # With a robust loss, these carry its final weights.
    curves: Curves
    unweighted: Curves
    space: SearchBox
    solution: Solution
    # The rows that are not padding.
    real: Array
    shared: tuple[int, ...]
    known_errors: bool
    robust_variance: Array | None = None

    @property
    def point(self) -> Array:
        return self.solution.best.point

    @property
    def failed(self) -> Array:
        return ~np.isfinite(self.solution.best.cost)

    def pooled(self, values: Array) -> Array:
        """Totals over whatever was fitted together."""
        return np.full(len(values), values.sum()) if self.shared else values

    @cached_property
    def rows(self) -> Array:
        return self.real.sum(axis=0)

    @cached_property
    def fitted(self) -> Array:
        return self.curves.fitted(self.point)

    @property
    def residuals(self) -> Array:
        return self.curves.weighted(self.curves.y - self.fitted)

    @cached_property
    def jacobian(self) -> Array:
        return self.curves.jacobian(self.point)

    @cached_property
    def unit_covariance(self) -> Covariance:
        return covariance_of(self.jacobian, self.shared)

    @cached_property
    def generic_covariance(self) -> Covariance:
        """At the start of the polish: what is flat here too is flat by the model's structure."""
        return covariance_of(self.curves.jacobian(self.solution.origin), self.shared)

    @cached_property
    def unknowns(self) -> Array:
        """The number of combinations of parameters that the fit can move."""
        rank = self.unit_covariance.rank
        if (rank < len(self.point)).any():
            rank = np.maximum(rank, self.generic_covariance.rank)
        return self.pooled(np.maximum(rank - len(self.shared), 0)) + len(self.shared)

    @cached_property
    def dof(self) -> Array:
        residual = self.pooled(self.rows) - self.unknowns
        return np.full(len(residual), np.inf) if self.known_errors else residual.astype(float)

    @cached_property
    def variance(self) -> Array:
        if self.robust_variance is not None:
            return self.robust_variance
        if self.known_errors:
            return np.ones(len(self.groups))
        residuals = self.residuals
        return np.where(self.dof > 0, self.pooled(dot(residuals, residuals)) / self.dof, np.nan)


@dataclass(frozen=True)
class Fitting:
    """How to fit a model to some observations."""

    model: Equations
    data: Observations
    settings: SearchSettings
    known_errors: bool = False
    shared_names: Sequence[str] = ()
    loss: str = "squared"

    @property
    def table(self) -> Table:
        assert self.model.scope.table is not None
        return self.model.scope.table

    @cached_property
    def form(self) -> SeparableModel:
        for name in self.model.unknowns:
            if self.model.parameters[name].dist:
                raise InputError(
                    f"parameters.{name}: a fit needs a range or 'free', not a distribution."
                )
        coordinates = Coordinates.of({n: self.model.parameters[n] for n in self.model.unknowns})
        return SeparableModel(coordinates, coordinates.formula(self.data.predicted)).projected()

    @cached_property
    def shared(self) -> tuple[int, ...]:
        names = self.form.coordinates.names
        for name in self.shared_names:
            if name not in names:
                hint = suggestion(name, names, "fitted parameters")
                raise InputError(f"shared: '{name}' is not a fitted parameter. {hint}")
        return tuple(sorted({names.index(name) for name in self.shared_names}))

    def batches(self) -> list[Array]:
        """Groups of similar length go together, so that little is padding."""
        sizes = self.data.sizes
        present = np.flatnonzero(sizes)
        if self.shared:
            return [present]
        size_class = np.ceil(np.log2(sizes[present]) * 2)
        batches = []
        for members in (present[size_class == each] for each in np.unique(size_class)):
            per_batch = BLOCK_VALUES // sizes[members].max()
            count = -(-len(members) // per_batch) if per_batch >= 8 else len(members)
            batches += np.array_split(members, count)
        return batches

    def map(
        self, analyse: Callable[[Array, Executor], Outcome], executor: Executor
    ) -> Iterator[Outcome]:
        return executor.map_nested(analyse, self.batches(), "Fitting")

    def place_fitted(self, fit: Fit, fitted: Array) -> None:
        """Write a batch's fitted values into an array over all the rows."""
        rows, real = self.data.padded_rows(fit.groups)
        fitted[rows[real]] = fit.fitted[real]

    @cached_property
    def _finished(self) -> dict[bytes, Fit]:
        """Fits that were made to compare the responses' noise, and still stand."""
        return {}

    def balance_responses(self, executor: Executor) -> None:
        """Responses with plainly different noise, as in other units, are weighted by their own."""
        data = self.data
        if len(data.responses) == 1 or data.root_weight is not None:
            return
        codes, fitted = data.response_codes, np.empty(len(data.y))
        for _ in range(3):
            fits = list(self.map(self.fit, executor))
            for fit in fits:
                self.place_fitted(fit, fitted)
            counts = np.bincount(codes)
            errors = np.sqrt(np.bincount(codes, np.nan_to_num(data.y - fitted) ** 2) / counts)
            alike = np.log(errors.max() / errors.min()) < max(
                np.log(2), 3.3 / np.sqrt(counts.min())
            )
            if (
                not errors.min() > 1e-7 * np.abs(data.y).min()
                or counts.min() < 6
                or (alike and data.root_weight is None)
            ):
                self._finished.update({fit.groups.tobytes(): fit for fit in fits})
                return
            data.root_weight = 1 / errors[codes]
        listed = ", ".join(
            f"{each.label} {error:.3g}" for each, error in zip(data.responses, errors, strict=True)
        )
        data.notes.append(
            f"The responses differ in noise, so each was weighted by its residual SD ({listed})."
        )

    def unsolved(self, groups: Array, mirror: bool = True) -> tuple[Curves, SearchBox, Array]:
        space = search_box_of(self.model, self.form.coordinates, self.data, groups, mirror)
        return Curves.of(self.form, self.data, groups), space, self.data.padded_rows(groups)[1]

    def fit(self, groups: Array, executor: Executor) -> Fit:
        if finished := self._finished.get(groups.tobytes()):
            return finished
        curves, space, real = self.unsolved(groups, mirror=not self.shared)
        settings = replace(
            self.settings,
            curves=len(self.data.groups),
            costly=bool(find("solver", self.form.predicted)),
        )

        def search(curves: Curves) -> Solution:
            if self.shared:
                return solve_jointly(curves, space, self.shared, settings, executor)
            return solve(curves, space, settings, executor)

        def descend(curves: Curves, start: Array) -> Minimum:
            if self.shared:
                return descend_jointly(curves, self.shared, start)
            return descend_separately(curves, start)

        if self.loss == "squared":
            solution, weighted, variance = search(curves), curves, None
        else:
            own = len(space.low) - len(self.shared)
            unknowns = own * (len(groups) if self.shared else 1) + len(self.shared)
            robust = RobustFit(curves, real, unknowns, bool(self.shared), self.known_errors)
            solution = robust.solve(self.loss, search, descend)
            weighted = robust.reweighted(self.loss, solution.best.point)
            variance = robust.variance(self.loss, solution.best.point)
        return Fit(
            groups,
            weighted,
            curves,
            space,
            solution,
            real,
            self.shared,
            self.known_errors,
            variance,
        )

    def check_evaluable(self, fit: Fit) -> None:
        """With one fit, a model that cannot be evaluated is bad input rather than a verdict."""
        if not fit.failed.any() or (len(self.data.groups) > 1 and not self.shared):
            return
        bad = ~np.isfinite(fit.curves.fitted(np.nan_to_num(fit.solution.origin))) & fit.real
        table, where = self.table, ""
        if bad.any() and not bad[fit.real].all():
            row = self.data.padded_rows(fit.groups)[0][bad][0]
            where = f" in row {table.frame.index[self.data.positions[row]]} of {table.source}"
        raise InputError(
            f"model: it has no finite value{where} for any parameters that were tried. Look for a "
            "logarithm or root of a negative number, or a division by zero, and check the ranges."
            + " For log10 doses, use hill_log()."
            * (self.model.library is not None and self.model.library.curve is LIBRARY["hill"])
        )
