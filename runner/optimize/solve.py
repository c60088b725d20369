"""From ranges or starts to each curve's minimum, and its best rival."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from runner.execution import Executor, generator
from runner.execution.arrays import Array
from runner.optimize.curves import Curves
from runner.optimize.descent import FINE, FINE_FOR_AN_ODE, ROUGH, local_descents, polish
from runner.optimize.global_search import Effort, global_search
from runner.optimize.history import Round
from runner.optimize.levenberg import Minimum
from runner.optimize.screening import Screening, leaves_little, screened_descents
from runner.optimize.search_box import SearchBox

# Basins are told apart on a sample of the rows; the finalists are polished on all of them.
_SEARCH_ROWS = 1000
_FINALISTS = 3
# Up to this many curves, each gets the most thorough search straight away.
_FEW_CURVES = 4
# A minimum is confirmed if this share of the starts, and at least two, come this near its cost.
# Otherwise the search is repeated, up to so many times, until two searches agree.
_CONFIRMING_SHARE, _NEAR, _MOST_REPEATS = 1 / 8, 1e-3, 4


@dataclass(frozen=True)
class SearchSettings:
    seed: int
    draws: int | None = None
    replicates: int = 1
    rounds: int = 0
    # The number of curves in the whole run.
    curves: int = 1
    # Whether each evaluation solves an ODE.
    costly: bool = False

    def efforts(self, dimension: int) -> list[Effort]:
        """Each is tried only on the curves that the one before left in doubt."""
        levels = (2 if self.costly else 4,) if self.curves <= _FEW_CURVES else (0, 2)
        return [
            Effort(
                draws=self.draws or 2 ** min(3 + dimension + 2 * level, 12 if self.costly else 16),
                starts=2 ** (level + 1)
                * (1 if dimension < 3 else 6 if self.costly and dimension > 4 else 3),
                replicates=self.replicates,
                rounds=self.rounds,
                screening=Screening() if self.costly else None,
            )
            for level in levels
        ]


@dataclass
class Solution:
    best: Minimum
    # The best other minimum; its cost is infinite if none was found.
    rival: Minimum
    # Where the winning polish began: a point of ordinary size, wherever the minimum went.
    origin: Array
    # Each replicate's own answer, by parameter, curve and replicate.
    replicates: Array
    history: list[Round]
    # Whether the search saw only a sample of the rows.
    sampled: bool = False
    # Whether enough starts, or two separate searches, reached the best minimum.
    confirmed: Array = field(default_factory=lambda: np.ones(1, dtype=bool))

    def put(self, members: Array, other: Solution) -> None:
        self.best.put(members, other.best)
        self.rival.put(members, other.rival)
        self.origin[:, members], self.replicates[:, members] = other.origin, other.replicates
        self.confirmed[members] = other.confirmed
        for mine, theirs in zip(self.history, other.history, strict=True):
            mine.points[:, members], mine.costs[members] = theirs.points, theirs.costs
            mine.draws[members] = theirs.draws


def _no_worse_than(cost: Array) -> Array:
    """The most that a rough polish of the same minimum may end at."""
    return cost + 30 * ROUGH * np.abs(cost)


def _near(curves: Curves, cost: Array) -> Array:
    return cost + _NEAR * np.abs(cost) + 1e-12 * np.nan_to_num(curves.pilot.magnitude)


class _Minima:
    """Polished starts, with arrays indexed by curve and start."""

    def __init__(self, curves: Curves, box: SearchBox, found: Minimum, origins: Array) -> None:
        self.curves, self.box, self.origins = curves, box, origins
        self.points = found.point.reshape(origins.shape)
        self.costs = found.cost.reshape(origins.shape[1:]).copy()
        self.converged = found.converged.reshape(self.costs.shape)
        self.curve = np.arange(curves.count)
        self.points = box.conventions.restored(self.points)
        broken = box.conventions.is_broken(self.points)
        any_kept = (~broken & np.isfinite(self.costs)).any(axis=1, keepdims=True)
        self.costs[broken & any_kept] = np.inf
        lowest = self.costs.min(axis=1)
        self.near_lowest = _near(curves, lowest)
        self.tied = (
            self.costs <= (_no_worse_than(lowest) + 1e3 * curves.rounding_error(lowest))[:, None]
        )

    def winner(self) -> Array:
        """Among equally good minima: the one inside the ranges, then nearest to the start or 0."""
        outside = (~self.box.contains(self.points)).sum(axis=0)
        start = self.box.start[:, None, None]
        distance = np.nansum(np.abs(self.points - start) / (np.abs(self.points) + np.abs(start)), 0)
        keys = (self.costs, self._sizes, distance.round(2), outside, ~self.tied)
        return np.lexsort(keys, axis=1)[:, 0]

    @cached_property
    def _sizes(self) -> Array:
        """How far the parameters with no range reach, so that an alias yields to the original."""
        free = [
            p
            for p in self.curves.stepped
            if not (self.box.has_range[p] or self.box.layout.logged[p])
        ]
        lowest = self.costs.argmin(axis=1)
        if not free or not (self.tied & self.differ_from(lowest)).any():
            return np.zeros(self.costs.shape)
        slopes = np.linalg.norm(self.curves.jacobian(self.points[:, self.curve, lowest]), axis=1)
        # Of two signs, the positive.
        reach = np.abs(self.points) * np.where(self.points < 0, 1.05, 1) * slopes[:, :, None]
        return np.nan_to_num(np.log(reach[free].sum(axis=0))).round(2)

    @property
    def is_confirmed(self) -> Array:
        reached = (self.costs <= self.near_lowest[:, None]).sum(axis=1)
        return reached >= max(_CONFIRMING_SHARE * len(self.costs.T), 2)

    def differ_from(self, chosen: Array) -> Array:
        point = self.points[:, self.curve, chosen, None]
        size = (
            np.abs(point) + np.abs(self.points) + np.abs(self.origins[:, self.curve, chosen, None])
        )
        return np.asarray((np.abs(self.points - point) > 0.003 * size).any(axis=0))

    def finalists(self, count: int) -> Array:
        """The winner, then the best minima that differ from those before."""
        chosen = [self.winner()]
        costs = self.costs.copy()
        for _ in range(count - 1):
            costs[~self.differ_from(chosen[-1])] = np.inf
            chosen.append(np.where(np.isfinite(costs.min(axis=1)), costs.argmin(axis=1), chosen[0]))
        return np.array(chosen).T

    def at(self, chosen: Array) -> Minimum:
        where = (self.curve, chosen)
        return Minimum(self.points[:, *where], self.costs[where], self.converged[where])


def _attempt(
    curves: Curves, box: SearchBox, effort: Effort, seed: int, executor: Executor
) -> tuple[Solution, Array]:
    """A solution, and the curves for which the starts disagreed."""
    sample = curves
    if len(curves.y) > 2 * _SEARCH_ROWS:
        rows = np.sort(generator(seed, "rows").choice(len(curves.y), _SEARCH_ROWS, replace=False))
        sample = curves.reshaped(lambda values: values[rows])
    stages = effort.screening.stages(sample.pilot) if effort.screening else []
    starts, history = global_search(
        stages[0] if stages else sample.pilot, box, effort, seed, executor
    )
    origins = starts.reshape(len(starts), curves.count, -1)
    given = ~np.isnan(box.start)
    if given.any():
        origins[given, :, -1] = box.start[given, None]
    members = np.arange(curves.count)
    if curves.stepped.size and box.is_started[curves.stepped].all():
        found, origins = local_descents(sample, sample.completed(origins, box))
    elif stages:
        by_search = origins.reshape(*origins.shape[:2], effort.replicates, -1)
        found, origins = (
            screened_descents(sample, stages, box, by_search, executor),
            sample.completed(origins, box),
        )
    else:
        origins = sample.completed(origins, box)
        owners = np.repeat(members, origins.shape[2])
        iterations = 40 if effort.starts <= 2 else 100
        found = polish(
            sample, owners, origins.reshape(len(origins), -1), ROUGH, iterations, 1e-3, executor
        )
    minima = _Minima(sample, box, found, origins)
    doubtful = np.asarray(~minima.tied.all(axis=1))
    confirmed = minima.is_confirmed
    if stages:
        # Most of an ODE's starts may well agree on a wrong minimum.
        lowest = minima.points[:, members, minima.costs.argmin(axis=1)]
        confirmed &= leaves_little(sample.pilot, sample.pilot.costs(lowest))
        confirmed |= ~doubtful & np.isfinite(minima.near_lowest)
    confirmed |= box.is_started[curves.pilot.stepped].all()
    by_replicate = minima.costs.reshape(curves.count, effort.replicates, -1)
    own = by_replicate.argmin(axis=2) + np.arange(effort.replicates) * by_replicate.shape[2]
    replicates = minima.points[:, members[:, None], own]
    agreeing = minima.tied[members[:, None], own]

    # Unfinished or sampled descents may yet change places, so finish the leading few.
    leading = minima.finalists(_FINALISTS if doubtful.any() or effort.starts > 2 else 2)
    origins = origins[:, members[:, None], leading]
    first = minima.points[:, members[:, None], leading].reshape(len(origins), -1)
    owners = np.repeat(members, leading.shape[1])
    fresh = np.flatnonzero((leading != leading[:, :1]) | (np.arange(leading.shape[1]) == 0))
    finished = Minimum(first, np.full(len(owners), np.inf), np.zeros(len(owners), dtype=bool))
    iterations = 1000 if effort.starts > 16 else 100
    tolerance = FINE_FOR_AN_ODE if stages else FINE
    finished.put(
        fresh, polish(curves, owners[fresh], first[:, fresh], tolerance, iterations, 1e-8, executor)
    )
    minima = _Minima(curves, box, finished, origins)
    winner, second = minima.finalists(2).T
    best, rival = minima.at(winner), minima.at(second)
    rival.cost[second == winner] = np.inf
    replicates = np.where(agreeing, best.point[:, :, None], replicates)
    origin = box.conventions.restored(origins[:, members, winner])
    return Solution(
        best, rival, origin, replicates, history, sample is not curves, confirmed
    ), doubtful


def solve(curves: Curves, box: SearchBox, settings: SearchSettings, executor: Executor) -> Solution:
    first, *later = settings.efforts(curves.pilot.stepped.size)
    solution, doubtful = _attempt(curves, box, first, settings.seed, executor)
    for effort in later:
        members = np.flatnonzero(doubtful | ~solution.best.converged)
        if not members.size:
            break
        part, within = curves.take(members), box.take(members)
        retried, doubtful[members] = _attempt(part, within, effort, settings.seed, executor)
        worse = retried.best.cost > _no_worse_than(solution.best.cost[members])
        retried.best.put(worse, solution.best.take(members[worse]))
        solution.put(members, retried)
    for repeat in range(1, _MOST_REPEATS + 1):
        is_evaluable = np.isfinite(solution.best.cost) | settings.costly
        members = np.flatnonzero(~solution.confirmed & is_evaluable)
        if not members.size:
            break
        seed = int(generator(settings.seed, "repeat", repeat).integers(2**62))
        effort = later[-1] if later else first
        effort = replace(
            effort,
            starts=effort.starts * 2 ** (repeat // 2),
            screening=effort.screening and Screening(repeat),
        )
        part = curves.take(members)
        _keep_better(
            solution, members, _attempt(part, box.take(members), effort, seed, executor)[0], part
        )
    return solution


def _keep_better(solution: Solution, members: Array, other: Solution, curves: Curves) -> None:
    """The first search's history stays, as it is the one that was asked for."""
    old, new = solution.best.cost[members], other.best.cost
    solution.confirmed[members] = np.maximum(old, new) < _near(curves, np.minimum(old, new))
    better = np.flatnonzero(_no_worse_than(new) < old)
    chosen = members[better]
    solution.best.put(chosen, other.best.take(better))
    solution.rival.put(chosen, other.rival.take(better))
    solution.origin[:, chosen] = other.origin[:, better]
    solution.replicates[:, chosen] = other.replicates[:, better]
