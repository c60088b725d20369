"""A batch of curves as a least-squares problem. Arrays are indexed by row, then by curve."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from runner.execution.arrays import Array, Values
from runner.formula.program import Program
from runner.model.noise import MU
from runner.optimize.levenberg import Linearization
from runner.optimize.orthogonal import Basis, dot
from runner.optimize.search_box import SearchBox
from runner.optimize.separable import SeparableModel

# A plateau that the data never reach runs off to infinity, until the fit is to rounding noise.
# This faint pull towards zero stops it first, and moves a determined one by 1e-20 of its size.
_RESTRAINT = 1e-10


@dataclass(frozen=True)
class Pull:
    """One more residual for each curve: weight * (target - the quantity it is pulled on)."""

    quantity: Array
    weight: Array
    target: Array

    def take(self, members: Array) -> Pull:
        return Pull(self.quantity[members], self.weight[members], self.target[members])


class System(NamedTuple):
    # With its linear parameters solved.
    point: Array
    cost: Array
    residual: Array
    solved: Basis
    # The derivatives in the stepped parameters.
    columns: list[Array]


class Scoring(NamedTuple):
    """A fit to first order. The cost's gradient is -2 J'r, and J'J is its information."""

    # By parameter, row and curve; and by row and curve. The observations' own rows come first.
    jacobian: Array
    residuals: Array
    # What each observation's residual is multiplied by.
    root_weight: Values


@dataclass(frozen=True)
class Curves:
    """An array that is the same for every curve has length 1 on that axis."""

    form: SeparableModel
    columns: dict[str, Array]
    y: Array
    # Zero in the rows that only pad a short curve.
    root_weight: Array | None
    pull: Pull | None = None
    # The root weight as a formula of MU, if it follows the fit.
    moving_weight: Program | None = None

    @property
    def count(self) -> int:
        return int(self.y.shape[1])

    @property
    def stepped(self) -> Array:
        return self.form.stepped

    @property
    def bounds(self) -> tuple[Array, Array]:
        return self.form.bounds

    @cached_property
    def magnitude(self) -> Array:
        weighted = self.weighted(self.y)
        return dot(weighted, weighted)

    def rounding_error(self, cost: Array) -> Array:
        return 1e-15 * np.sqrt(cost * self.magnitude) + 1e-30 * self.magnitude

    @property
    def pilot(self) -> Curves:
        """The least-squares problem that is searched for starts."""
        return self

    def completed(self, starts: Array, box: SearchBox) -> Array:
        """The pilot's starts, by parameter, curve and start, made ready to polish."""
        return starts

    def weighted_for(self, mu: Array) -> Curves:
        """With the weights that go with these values of the model."""
        if self.moving_weight is None:
            return self
        (weight,) = self.moving_weight(self.columns | {MU.value: mu})
        real = 1.0 if self.root_weight is None else self.root_weight != 0
        # A weight that cannot be used fails the curve.
        usable = np.where(np.isfinite(weight) & (weight > 0), weight, np.nan)
        return replace(self, root_weight=np.broadcast_to(usable * real, self.y.shape))

    @property
    def rough_fit(self) -> Array:
        """The data, drawn a little towards their mean so that none is at an edge such as zero."""
        return 0.95 * self.y + 0.05 * self.y.mean(axis=0)

    def reshaped(self, change: Callable[[Array], Array]) -> Curves:
        root_weight = None if self.root_weight is None else change(self.root_weight)
        columns = {name: change(values) for name, values in self.columns.items()}
        return replace(self, columns=columns, y=change(self.y), root_weight=root_weight)

    def take(self, members: Array) -> Curves:
        taken = self.reshaped(
            lambda each: each if each.shape[1] == 1 else each.take(members, axis=1)
        )
        y = np.broadcast_to(taken.y, (len(self.y), len(members)))
        return replace(taken, y=y, pull=self.pull and self.pull.take(members))

    def with_form(self, form: SeparableModel) -> Curves:
        return replace(self, form=form)

    def weighted(self, values: Values) -> Array:
        if self.root_weight is not None:
            return np.asarray(values * self.root_weight)
        if np.ndim(values) == self.y.ndim:
            return np.asarray(values)
        return np.broadcast_to(
            values, (len(self.y), *(np.shape(values) or [1] * (self.y.ndim - 1)))
        )

    def _inputs(self, point: Array) -> dict[str, Values]:
        return self.columns | self.form.layout.values(point)

    def noise_inputs(self, point: Array) -> dict[str, Values]:
        """What the noise's formulas take at this point."""
        return self._inputs(point) | {MU.value: self.fitted(point)}

    def fitted(self, point: Array) -> Array:
        shape = np.broadcast_shapes(self.y.shape, point.shape[1:])
        return np.broadcast_to(self.form.value(self._inputs(point))[0], shape)

    def residuals(self, point: Array) -> Array:
        return self.weighted(self.y - self.fitted(point))

    def total_cost(self, inputs: dict[str, Values], mu: Array) -> Array:
        residual = self.weighted(self.y - mu)
        return dot(residual, residual)

    def costs(self, point: Array) -> Array:
        costs = self.total_cost(self._inputs(point), self.fitted(point))
        return np.where(np.isfinite(costs), costs, np.inf)

    def best_costs(self, point: Array) -> tuple[Array, Array]:
        """The points with their linear parameters solved, and the cost of each."""
        *basis, constant = self.form.linear_parts(self._inputs(point))
        point, residual, _ = self._solved(
            point, [self.weighted(part) for part in basis], self.weighted(self.y - constant)
        )
        return point, _cost(residual, point)

    def _solved(
        self, point: Array, columns: list[Array], target: Array
    ) -> tuple[Array, Array, Basis]:
        basis = Basis(columns)
        if not columns:
            return point, target, basis
        shape = np.broadcast_shapes(target.shape, (1, *point.shape[1:]))
        solution, residual = basis.solve(np.broadcast_to(target, shape))
        point = np.array(np.broadcast_to(point, (len(point), *shape[1:])))
        point[list(self.form.solved)] = solution
        return point, residual, basis

    def _extended(self, curve: Array, pulled: Sequence[Values], solved: int | None = None) -> Array:
        """A column of the system: the curve's weighted rows, the restraints, and any pull."""
        restrained = self.form.cancelling
        if not (self.pull or restrained):
            return curve
        column = np.empty((len(curve) + len(restrained) + bool(self.pull), self.count))
        column[: len(curve)], column[len(curve) :] = curve, 0.0
        if solved in restrained:
            weight = 1.0 if self.root_weight is None else self.root_weight[0]
            column[len(curve) + list(restrained).index(solved)] = (
                _RESTRAINT * restrained[solved] * weight
            )
        if self.pull:
            for index, quantity in enumerate(pulled):
                np.copyto(column[-1], quantity, where=self.pull.quantity == index)
            column[-1] = np.where(self.pull.weight > 0, column[-1] * self.pull.weight, 0.0)
        return column

    def system(self, point: Array) -> System:
        stages = self.form.stages if self.pull else self.form.stages[:1]
        inputs = self._inputs(point)
        parts, carried = zip(*(stage.first(inputs) for stage in stages), strict=True)
        *linear, (constant, *offsets) = zip(*parts, strict=True)
        aims = [self.pull.target - offset for offset in offsets] if self.pull else []
        point, residual, basis = self._solved(
            point,
            [
                self._extended(self.weighted(curve), pulled, place)
                for place, (curve, *pulled) in enumerate(linear)
            ],
            self._extended(self.weighted(self.y - constant), aims),
        )
        inputs = self._inputs(point)
        slopes = [stage.second(inputs | more) for stage, more in zip(stages, carried, strict=True)]
        columns = [
            finite(self._extended(self.weighted(curve), pulled))
            for curve, *pulled in zip(*slopes, strict=True)
        ]
        return System(point, _cost(residual, point), residual, basis, columns)

    def linearize(self, point: Array) -> Linearization:
        point, cost, residual, basis, columns = self.system(point)
        for column in columns:
            basis.add(column)
        factor = basis.triangle(residual, first=len(self.form.solved))
        return Linearization(point, cost, factor)

    def jacobian(self, point: Array) -> Array:
        """The weighted derivatives in all the parameters, indexed by parameter, row and curve."""
        columns = self.with_form(self.form.plain).system(point).columns
        shape = np.broadcast_shapes(self.y.shape, point.shape[1:])
        return np.array([np.broadcast_to(column, shape) for column in columns])

    def scoring(self, point: Array) -> Scoring:
        root_weight = 1.0 if self.root_weight is None else self.root_weight
        return Scoring(self.jacobian(point), self.residuals(point), root_weight)

    def information_root(self, point: Array, scoring: Scoring) -> Array:
        """A matrix whose cross-product is the information that standard errors come from."""
        return scoring.jacobian


def _cost(residual: Array, point: Array) -> Array:
    cost = np.broadcast_to(
        dot(residual, residual), np.broadcast_shapes(residual.shape[1:], point.shape[1:])
    )
    return np.where(np.isnan(cost), np.inf, cost)


def finite(slopes: Array) -> Array:
    """Where a curve has levelled off, as at a zero dose, its derivative is 0 * inf, meaning 0."""
    usable = np.isfinite(slopes)
    return slopes if usable.all() else np.where(usable, slopes, 0.0)
