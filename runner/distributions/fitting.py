"""Maximum-likelihood fits of a distribution to many samples at once."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from runner.distributions.families import LIKELIHOODS, family_name
from runner.errors import InputError
from runner.execution.arrays import Array
from runner.formula.calculus import derivative
from runner.formula.calls import bound
from runner.formula.program import Program, evaluate, stacked
from runner.formula.reducers import ALL_ROWS
from runner.formula.tree import Node

_ITERATIONS = 60


class MaximumLikelihood:
    def __init__(self, family: str) -> None:
        if family not in LIKELIHOODS:
            raise InputError(
                f"{family} cannot be fitted to data. These can: {', '.join(LIKELIHOODS)}."
            )
        self.family, entry = family, LIKELIHOODS[family]
        self.names = list(entry.estimates)
        self.support = bound(entry.support)
        self.starts = Program([bound(text) for text in entry.estimates.values()])
        self.density: Node | None = None
        if entry.log_density:
            self.density = bound(entry.log_density)
            slopes = [derivative(self.density, name) for name in self.names]
            curvatures = [
                derivative(slope, name)
                for i, slope in enumerate(slopes)
                for name in self.names[: i + 1]
            ]
            self.terms = Program([self.density, *slopes, *curvatures])

    def fit_column(self, x: Array, column: str) -> dict[str, float]:
        if not np.all(evaluate(self.support, {"x": x})):
            needed = LIKELIHOODS[self.family].support
            raise InputError(
                f"{self.family} needs {needed}, which some values of '{column}' break."
            )
        estimates = self.fit(x[None])[:, 0]
        if len(x) <= len(self.names) or not np.isfinite(estimates).all():
            raise InputError(
                f"The {len(x)} values of '{column}' give {self.family} no maximum-likelihood fit."
            )
        return dict(zip(self.names, estimates.tolist(), strict=True))

    def fit(self, samples: Array) -> Array:
        """Estimates by argument and sample; NaN where there is no maximum."""
        starts = self.starts({"x": samples, ALL_ROWS.value: np.ones(samples.shape[1])})
        point = stacked([np.ravel(each) for each in starts], len(samples))
        return point if self.density is None else self._climb(samples, point)

    def _totals(self, samples: Array, point: Array) -> Array:
        values: Mapping[str, Array] = {"x": samples} | dict(
            zip(self.names, point[:, :, None], strict=True)
        )
        return np.array(
            [np.broadcast_to(term, samples.shape).sum(axis=1) for term in self.terms(values)]
        )

    def _climb(self, samples: Array, point: Array) -> Array:
        """Newton's method, with the curvature made negative and the step halved until it helps."""
        size, (rows, columns) = len(point), np.tril_indices(len(point))
        totals, going = self._totals(samples, point), np.arange(len(samples))
        result, stride = np.full_like(point, np.nan), np.ones(len(samples))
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
            new = self._totals(samples[going], trial)
            better = new[0] > totals[0]
            point, totals = np.where(better, trial, point), np.where(better, new, totals)
            stride = np.where(better, np.minimum(2 * stride, 1), stride / 3)
        return result


@cache
def maximum_likelihood(name: str) -> MaximumLikelihood:
    return MaximumLikelihood(family_name(name))
