"""Cheap first descents for a model that solves an ODE, so that only good starts are polished."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from runner.dynamics.observed import with_accuracy
from runner.dynamics.system import Accuracy
from runner.execution import Executor
from runner.execution.arrays import Array
from runner.formula.tree import find
from runner.model.observations import RESPONSE
from runner.optimize.curves import Curves
from runner.optimize.descent import ROUGH, polish
from runner.optimize.levenberg import Minimum
from runner.optimize.search_box import SearchBox
from runner.optimize.separable import SeparableModel

_RTOL, _FLOOR, _NEGLIGIBLE, _TOLERANCE = 1e-4, 1e-3, 1e-5, 1e-3
# The share of the starts that is polished, and how near the best a cost is taken to be its own.
_CONTENDING_SHARE, _SAME_COST = 0.25, 1.005
# A start that ends this many times above the best is dropped. The others get a finer solution.
_CONTENDING_COST, _FINER = (
    3.0,
    Accuracy(1e-6, 50_000, negligible=1e-8, stiff_slack=3, most_explicit=1500),
)
# Far from the data an ODE may swing or stiffen without end. Each repeat of a search allows more.
_MOST_STEPS, _MORE_STEPS = 1000, 3
# Shares of the data's variance about their mean, and of their squares.
_LITTLE_LEFT, _ROUGH_DATA = 0.03, 1e-5
# Shares of the readings, earliest first.
_HORIZONS = (0.25, 0.5, 0.75)


@dataclass(frozen=True)
class Screening:
    """How an ODE's starts are found and first improved, in one of a series of searches."""

    repeat: int = 0

    def stages(self, curves: Curves) -> list[Curves]:
        """The problems to descend in turn; the first is also the one that is searched.

        A cycle that is out of phase fits worse than a flat line, which walls the best minimum in.
        Early readings alone have no such walls, so every other search starts from them.
        """
        rough = curves.with_form(roughly_exact(curves.form, _MORE_STEPS**self.repeat))
        if self.repeat % 2 == 0:
            return [rough]
        return [*(_earliest(rough, share) for share in _HORIZONS), rough]


def roughly_exact(form: SeparableModel, patience: int = _MORE_STEPS**2) -> SeparableModel:
    accuracy = Accuracy(_RTOL, _MOST_STEPS * patience, _FLOOR, _NEGLIGIBLE)
    return replace(form, predicted=with_accuracy(form.predicted, accuracy))


def has_rough_data(curves: Curves, cost: Array) -> bool:
    """Whether the noise is so far above an ODE solver's error that less accuracy will do."""
    return bool((cost > _ROUGH_DATA * curves.pilot.magnitude).all())


def moderately_exact(form: SeparableModel) -> SeparableModel:
    return replace(form, predicted=with_accuracy(form.predicted, _FINER))


def leaves_little(curves: Curves, cost: Array) -> Array:
    """Whether fits follow the data too closely to be a cycle that is out of phase."""
    weights, total = curves.weighted(np.ones(curves.y.shape)) ** 2, np.zeros(curves.count)
    codes = curves.columns.get(RESPONSE.value, np.zeros(1))
    for code in np.unique(codes):
        own = weights * (codes == code)
        mean = np.nan_to_num((own * curves.y).sum(axis=0) / own.sum(axis=0))
        total += (own * (curves.y - mean) ** 2).sum(axis=0)
    return cost < _LITTLE_LEFT * total


def _earliest(curves: Curves, share: float) -> Curves:
    """Later readings get no weight, and the ODE is not solved as far as them."""
    (name,) = find("solver", curves.form.predicted)[0].args[0].names
    times = curves.columns[name]
    horizon = np.quantile(np.unique(times), share, method="higher")
    weight = curves.weighted(np.broadcast_to(times <= horizon, curves.y.shape).astype(float))
    columns = curves.columns | {name: np.minimum(times, horizon)}
    return replace(curves, columns=columns, root_weight=weight)


def screened_descents(
    curves: Curves, stages: list[Curves], box: SearchBox, starts: Array, executor: Executor
) -> Minimum:
    """`starts` are by parameter, curve, replicate and basin. Those dropped cost infinity."""
    shape, point = starts.shape[1:], starts.reshape(len(starts), -1)
    owners = np.repeat(np.arange(curves.count), starts[0, 0].size)
    for stage in stages:
        screened = polish(stage, owners, point, _TOLERANCE, 60, 0.1, executor)
        point = screened.point
    point = curves.completed(point.reshape(len(point), curves.count, -1), box).reshape(point.shape)
    costs = screened.cost.reshape(-1, shape[-1])
    ranks = costs.argsort(axis=1).argsort(axis=1).ravel()
    is_near = (costs < _CONTENDING_COST * costs.min(axis=1, keepdims=True)).ravel()
    chosen = np.flatnonzero(
        (ranks < 2) | (is_near & (ranks < min(_CONTENDING_SHARE * shape[-1], 8)))
    )
    finer = curves.with_form(moderately_exact(curves.form))
    found = Minimum(point, np.full(len(owners), np.inf), np.zeros(len(owners), dtype=bool))
    found.put(
        chosen, polish(finer, owners[chosen], point[:, chosen], 10 * ROUGH, 40, 1e-4, executor)
    )
    leader = np.repeat(np.flatnonzero(ranks == 0), shape[-1])
    followers = np.isinf(found.cost) & (screened.cost < _SAME_COST * screened.cost[leader])
    found.put(followers, found.take(leader[followers]))
    return found
