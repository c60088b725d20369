"""Cheap first descents for a model that solves an ODE, so that only good starts are polished."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from runner.dynamics.observed import with_accuracy
from runner.dynamics.system import Accuracy
from runner.execution import Executor
from runner.execution.arrays import Array
from runner.formula.tree import find
from runner.optimize.curves import Curves
from runner.optimize.descent import ROUGH, polish
from runner.optimize.levenberg import Minimum
from runner.optimize.search_box import SearchBox

_RTOL, _TOLERANCE = 1e-4, 1e-3
# The share of the starts that is polished, and how near the best a cost is taken to be its own.
_CONTENDING_SHARE, _SAME_COST = 0.25, 1.005
# Far from the data an ODE may swing or stiffen without end. Each repeat of a search allows more.
_MOST_STEPS, _MORE_STEPS = 1000, 3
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
        accuracy = Accuracy(_RTOL, _MOST_STEPS * _MORE_STEPS**self.repeat)
        predicted = with_accuracy(curves.form.predicted, accuracy)
        rough = curves.with_form(replace(curves.form, predicted=predicted))
        if self.repeat % 2 == 0:
            return [rough]
        return [*(_earliest(rough, share) for share in _HORIZONS), rough]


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
        screened = polish(stage, owners, point, _TOLERANCE, 40, 1e-3, executor)
        point = screened.point
    point = curves.completed(point.reshape(len(point), curves.count, -1), box).reshape(point.shape)
    costs = screened.cost.reshape(-1, shape[-1])
    ranks = costs.argsort(axis=1).argsort(axis=1).ravel()
    chosen = np.flatnonzero(ranks < max(_CONTENDING_SHARE * shape[-1], 2))
    found = Minimum(point, np.full(len(owners), np.inf), np.zeros(len(owners), dtype=bool))
    found.put(chosen, polish(curves, owners[chosen], point[:, chosen], ROUGH, 100, 1e-3, executor))
    leader = np.repeat(np.flatnonzero(ranks == 0), shape[-1])
    followers = np.isinf(found.cost) & (screened.cost < _SAME_COST * screened.cost[leader])
    found.put(followers, found.take(leader[followers]))
    return found
