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
from runner.optimize.descent import FINE, descend_separately
from runner.optimize.levenberg import Linearization, Minimum, minimize
from runner.optimize.orthogonal import Basis, triangle_of
from runner.optimize.search_box import SearchBox
from runner.optimize.solve import SearchSettings, Solution, solve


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
        layout = self.curves.form.layout
        lower, upper = np.array([layout.lower, layout.upper])[:, self._shared, None]
        return lower, upper

    def rounding_error(self, cost: Array) -> Array:
        each = self.curves.rounding_error(np.tile(cost / self.groups, self.groups))
        return each.reshape(self.groups, -1).sum(axis=0)

    def take(self, members: Array) -> JointCurves:
        every = np.arange(self.curves.count).reshape(self.groups, -1)
        return JointCurves(self.curves.take(every[:, members].ravel()), self.groups)

    def linearize(self, point: Array) -> Linearization:
        form, copies = self.curves.form, point.shape[1]
        each = point.reshape(-1, self.groups, copies).copy()
        each[self._shared] = each[self._shared, :1]
        own = minimize(self.curves, each.reshape(len(each), -1), 1e-14, 30, 1e-6)
        *_, residual, _, columns = self.curves.with_form(form.plain).system(own.point)
        lower, upper = form.plain.bounds
        inside = (own.point > lower) & (own.point < upper)
        basis = Basis([c * inside[i] for i, c in enumerate(columns) if i not in self._shared])
        residual, first = basis.project(residual)[1], len(basis.columns)
        for index in self._shared:
            basis.add(columns[index])
        stacked = basis.triangle(residual, first).reshape(len(self._shared) + 1, -1, copies)
        cost = own.cost.reshape(self.groups, copies).sum(axis=0)
        return Linearization(own.point.reshape(point.shape), cost, triangle_of(stacked))


def holding_shared(curves: Curves) -> Curves:
    return curves.with_form(replace(curves.form, held=curves.form.layout.shared).projected())


def descend(
    curves: Curves, start: Array, groups: int = 1, tolerance: float = FINE, iterations: int = 60
) -> Minimum:
    """From a start near each minimum. Each `groups` curves make one problem, as in JointCurves."""
    if not curves.form.layout.shared:
        return descend_separately(curves, start, tolerance, iterations)
    problem = JointCurves(holding_shared(curves), groups)
    joint = minimize(problem, start.reshape(-1, curves.count // groups), tolerance, iterations)
    point = joint.point.reshape(start.shape)
    return Minimum(point, curves.costs(point), np.tile(joint.converged, groups))


def solve_jointly(
    curves: Curves, box: SearchBox, settings: SearchSettings, executor: Executor
) -> Solution:
    """The curves' separate fits suggest the shared values; the rest are searched given those."""
    separate = solve(curves, box, settings, executor)
    rows = list(curves.form.layout.shared)
    points = [separate.best.point, separate.origin]
    suggestions = [np.median(point[rows], axis=1) for point in points]
    if curves.count <= 8:
        suggestions += list(separate.origin[rows].T)

    def given(values: Array) -> Solution:
        start = box.start.copy()
        start[rows] = values
        within = box.without_mirror(start)
        solution = solve(holding_shared(curves), within, replace(settings, curves=10**6), executor)
        solution.best = descend(curves, solution.best.point, curves.count)
        return solution

    def total(solution: Solution) -> float:
        return float(solution.best.cost.sum())

    solution = min(map(given, suggestions), key=total)
    solution = min(solution, given(solution.best.point[rows, 0]), key=total)
    solution.best.point = box.conventions.restored(solution.best.point, curves.count)
    solution.rival.cost[:] = np.inf
    solution.replicates[:] = solution.best.point[:, :, None]
    solution.history, solution.confirmed = separate.history, np.ones(curves.count, dtype=bool)
    return solution
