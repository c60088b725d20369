"""Curves that have some parameters in common.

The shared parameters are stepped; at each step every curve's own are solved, as one batch. So
the work grows in proportion to the number of curves.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from runner.execution import Executor
from runner.execution.arrays import Array
from runner.optimize.curves import Curves
from runner.optimize.levenberg import Linearization, Minimum, minimize
from runner.optimize.orthogonal import Basis, triangle_of
from runner.optimize.search_box import SearchBox
from runner.optimize.solve import FINE, SearchSettings, Solution, solve


@dataclass(frozen=True)
class JointCurves:
    """Copies of one joint problem. Curve g of copy b is member g * copies + b of `curves`.

    A point is indexed by (parameter, curve), flattened, and by copy.
    """

    curves: Curves
    groups: int

    @property
    def _shared(self) -> list[int]:
        return list(self.curves.form.held)

    @property
    def stepped(self) -> Array:
        return np.array(self._shared) * self.groups

    @property
    def bounds(self) -> tuple[Array, Array]:
        coordinates = self.curves.form.coordinates
        lower, upper = np.array([coordinates.lower, coordinates.upper])[:, self._shared, None]
        return lower, upper

    @property
    def magnitude(self) -> Array:
        return self.curves.magnitude.reshape(self.groups, -1).sum(axis=0)

    def take(self, members: Array) -> JointCurves:
        every = np.arange(self.curves.count).reshape(self.groups, -1)
        return JointCurves(self.curves.take(every[:, members].ravel()), self.groups)

    def linearize(self, point: Array) -> Linearization:
        form, copies = self.curves.form, point.shape[1]
        each = point.reshape(-1, self.groups, copies).copy()
        each[self._shared] = each[self._shared, :1]
        own = minimize(self.curves, each.reshape(len(each), -1), 1e-14, 30, 1e-6)
        _, residual, _, columns = self.curves.with_form(form.plain).system(own.point)
        lower, upper = form.plain.bounds
        inside = (own.point > lower) & (own.point < upper)
        basis = Basis([c * inside[i] for i, c in enumerate(columns) if i not in self._shared])
        residual, first = basis.project(residual)[1], len(basis.columns)
        for index in self._shared:
            basis.add(columns[index])
        stacked = basis.triangle(residual, first).reshape(len(self._shared) + 1, -1, copies)
        cost = own.cost.reshape(self.groups, copies).sum(axis=0)
        return Linearization(own.point.reshape(point.shape), cost, triangle_of(stacked))


def holding(curves: Curves, shared: tuple[int, ...]) -> Curves:
    return curves.with_form(replace(curves.form, held=shared).projected())


def descend_jointly(curves: Curves, shared: tuple[int, ...], start: Array) -> Minimum:
    joint = minimize(
        JointCurves(holding(curves, shared), curves.count), start.reshape(-1, 1), FINE, 60
    )
    point = joint.point.reshape(start.shape)
    cost = curves.with_form(curves.form.plain).best_costs(point)[1]
    return Minimum(point, cost, np.repeat(joint.converged, curves.count))


def solve_jointly(
    curves: Curves,
    space: SearchBox,
    shared: tuple[int, ...],
    settings: SearchSettings,
    executor: Executor,
) -> Solution:
    """The curves' separate fits suggest the shared values; the rest are searched given those."""
    separate = solve(curves, space, settings, executor)
    rows = list(shared)
    convention = space.convention
    points = [separate.best.point, separate.origin]
    suggestions = [np.median(point[rows], axis=1) for point in points]
    if curves.count <= 8:
        suggestions += list(separate.origin[rows].T)

    def given(values: Array) -> Solution:
        start = space.start.copy()
        start[rows] = values
        within = space.without_mirror(start)
        solution = solve(holding(curves, shared), within, replace(settings, curves=10**6), executor)
        solution.best = descend_jointly(curves, shared, solution.best.point)
        return solution

    def total(solution: Solution) -> float:
        return float(solution.best.cost.sum())

    solution = min(map(given, suggestions), key=total)
    solution = min(solution, given(solution.best.point[rows, 0]), key=total)
    if convention and convention.mirror:
        independent = convention.mirror.keys().isdisjoint(shared)
        if independent or convention.is_broken(solution.best.point).all():
            solution.best.point = convention.restored(solution.best.point)
    solution.rival.cost[:] = np.inf
    solution.replicates[:] = solution.best.point[:, :, None]
    solution.history = separate.history
    return solution
