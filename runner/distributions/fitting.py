"""Maximum-likelihood fits of a distribution to many samples at once."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from runner.distributions.family import FAMILIES, Family, family_named
from runner.errors import InputError, SettingError
from runner.execution.arrays import Array
from runner.formula.calculus import derivative
from runner.formula.calls import bound
from runner.formula.program import Program, evaluate, stacked
from runner.formula.reducers import ALL_ROWS
from runner.formula.tree import variable

_ITERATIONS = 60
_X, _SIDE = variable("x"), variable("`side`")


def _readings(x: Array, side: Array | None, present: Array | None) -> dict[str, Array]:
    given = {"x": x, _SIDE.value: side, ALL_ROWS.value: None if present is None else 1.0 * present}
    return {name: each for name, each in given.items() if each is not None}


class MaximumLikelihood:
    """`sides` are those on which some values are censored."""

    def __init__(self, family: Family, sides: tuple[int, ...]) -> None:
        if not family.estimates or (sides and not family.log_below):
            able = [
                n
                for n, each in FAMILIES.items()
                if each.estimates and (each.log_below or not sides)
            ]
            data = "censored data" if sides else "data"
            raise SettingError(
                f"{family.name} cannot be fitted to {data}. These can: {', '.join(able)}."
            )
        self.family, self.names = family, list(family.estimates)
        self.starts = Program([bound(text) for text in family.estimates.values()])
        self.terms: Program | None = None
        if sides or not family.estimates_are_exact:
            density = family.log_likelihood({"x": _X}, _SIDE, sides)
            slopes = [derivative(density, name) for name in self.names]
            curvatures = [
                derivative(slope, name)
                for i, slope in enumerate(slopes)
                for name in self.names[: i + 1]
            ]
            self.terms = Program([density, *slopes, *curvatures])

    def fit_column(self, x: Array, column: str, side: Array | None = None) -> dict[str, float]:
        name, support = self.family.name, self.family.support
        if not np.all(evaluate(bound(support), {"x": x})):
            raise InputError(f"{name} needs {support}, which some values of '{column}' break.")
        estimates = self.fit(x[None], None if side is None else side[None])[:, 0]
        if len(x) <= len(self.names) or not np.isfinite(estimates).all():
            raise InputError(
                f"The {len(x)} values of '{column}' give {name} no maximum-likelihood fit."
            )
        return dict(zip(self.names, estimates.tolist(), strict=True))

    def fit(self, x: Array, side: Array | None = None, present: Array | None = None) -> Array:
        """Estimates by argument and sample; NaN where there is no maximum."""
        readings = _readings(x, side, present)
        starts = self.starts({ALL_ROWS.value: np.ones(x.shape[1])} | readings)
        point = stacked([np.ravel(each) for each in starts], len(x))
        return point if self.terms is None else self._climb(readings, point)

    def _terms(self, readings: Mapping[str, Array], point: Array) -> list[Array]:
        assert self.terms
        terms = self.terms({**readings, **dict(zip(self.names, point[:, :, None], strict=True))})
        if ALL_ROWS.value in readings:
            return [term * readings[ALL_ROWS.value] for term in terms]
        return [np.broadcast_to(term, readings["x"].shape) for term in terms]

    def _totals(self, readings: Mapping[str, Array], point: Array) -> Array:
        return np.array([term.sum(axis=1) for term in self._terms(readings, point)])

    def influence(
        self, point: Array, x: Array, side: Array | None = None, present: Array | None = None
    ) -> Array:
        """By argument, sample and reading: its score over the information."""
        size, terms = len(point), self._terms(_readings(x, side, present), point)
        rows, columns = np.tril_indices(size)
        information = np.empty((len(x), size, size))
        information[:, rows, columns] = information[:, columns, rows] = np.transpose(
            [-term.sum(axis=1) for term in terms[size + 1 :]]
        )
        information[~(np.abs(np.linalg.det(information)) > 0)] = np.eye(size)
        return np.einsum("bij,jbn->ibn", np.linalg.inv(information), terms[1 : size + 1])

    def _climb(self, readings: Mapping[str, Array], point: Array) -> Array:
        """Newton's method, with the curvature made negative and the step halved until it helps."""
        size, (rows, columns) = len(point), np.tril_indices(len(point))
        totals, going = self._totals(readings, point), np.arange(point.shape[1])
        result, stride = np.full_like(point, np.nan), np.ones(point.shape[1])
        for _ in range(_ITERATIONS):
            information = np.zeros((len(going), size, size))
            information[:, rows, columns] = -totals[size + 1 :].T
            scale = np.sqrt(np.abs(np.diagonal(information, axis1=1, axis2=2)))
            values, vectors = np.linalg.eigh(
                np.nan_to_num(information / scale[:, None] / scale[:, :, None])
            )
            slope = totals[1 : size + 1].T / scale
            step = np.einsum(
                "bij,bj,bkj,bk->bi", vectors, 1 / (np.abs(values) + 1e-9), vectors, slope
            )
            promise, step = (step * slope).sum(axis=1), (step / scale).T
            done = promise < 1e-7
            result[:, going[done]] = (point + step)[:, done]
            more = ~done & np.isfinite(promise) & (stride > 1e-6)
            if not more.any():
                break
            state: tuple[Array, ...] = (going, point, totals, step, stride)
            going, point, totals, step, stride = (each[..., more] for each in state)
            trial = point + stride * step
            new = self._totals({name: each[going] for name, each in readings.items()}, trial)
            better = new[0] > totals[0]
            point, totals = np.where(better, trial, point), np.where(better, new, totals)
            stride = np.where(better, np.minimum(2 * stride, 1), stride / 3)
        return result


@cache
def maximum_likelihood(name: str, sides: tuple[int, ...] = ()) -> MaximumLikelihood:
    return MaximumLikelihood(family_named(name), sides)
