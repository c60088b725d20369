"""Find starts in several distinct basins, for a whole batch of curves at once."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from runner.execution import BLOCK_VALUES, Block, Executor, cut, generator
from runner.execution.arrays import Array
from runner.optimize.curves import Curves
from runner.optimize.history import Round, improvements, narrowed
from runner.optimize.screening import Screening
from runner.optimize.search_box import SearchBox, lattice

_TASK_DRAWS = 2**14
_TASK_COSTS = 2**20


@dataclass(frozen=True)
class Effort:
    draws: int
    starts: int
    replicates: int = 1
    rounds: int = 0
    screening: Screening | None = None


@dataclass(frozen=True)
class _Candidates:
    # By searched parameter, curve and candidate.
    unit: Array
    costs: Array


def _distinct(candidates: _Candidates, count: int, radius: Array) -> _Candidates:
    """The best candidate, then the best that is not its neighbour, and so on."""
    costs = candidates.costs.copy()
    curves = np.arange(len(costs))
    unit = np.broadcast_to(candidates.unit, (len(candidates.unit), *costs.shape))
    chosen = np.empty((len(costs), count), dtype=int)
    for place in range(count):
        best = costs.argmin(axis=1)
        chosen[:, place] = np.where(
            np.isfinite(costs[curves, best]) | (place == 0), best, chosen[:, 0]
        )
        if place + 1 < count:
            near = np.abs(unit - unit[:, curves, best, None]) <= radius
            costs[near.all(axis=0)] = np.inf
    return _Candidates(unit[:, curves[:, None], chosen], candidates.costs[curves[:, None], chosen])


class _Search:
    def __init__(self, curves: Curves, box: SearchBox, searched: Array, starts: int) -> None:
        self.curves, self.box, self.searched, self.starts = curves, box, searched, starts

    def solved(self, unit: Array) -> tuple[Array, Array]:
        """Points and costs, by curve and candidate."""
        count, size = self.curves.count, unit.shape[-1]
        unit = np.broadcast_to(unit, (len(unit), count, size))
        points, costs = np.empty((len(self.box.low), count, size)), np.empty((count, size))
        per_call = max(BLOCK_VALUES // len(self.curves.y), 1)
        for group in cut(count, per_call // size):
            members = np.arange(count)[group.span]
            curves = self.curves.take(members).reshaped(lambda values: values[:, :, None])
            placed = self.box.take(members).place(self.searched, unit[:, group.span])
            for draws in cut(size, per_call):
                where = (group.span, draws.span)
                points[:, *where], costs[where] = curves.best_costs(placed[:, :, draws.span])
        if (binding := self.box.conventions.unmirrored).rules:
            broken = binding.is_broken(points)
            costs[broken & ~broken.all(axis=1, keepdims=True)] = np.inf
        return points, costs

    def radius(self, window: Array) -> Array:
        return (window[1] - window[0]) * 0.3 / self.starts ** (1 / max(len(self.searched), 1))

    def block(
        self, window: Array, task: tuple[Array, Block]
    ) -> tuple[_Candidates, tuple[Array, Array]]:
        shift, block = task
        unit = window[0] + (window[1] - window[0]) * lattice(shift, block)[:, None, :]
        costs = self.solved(unit)[1]
        trace = improvements(block.start + 1 + np.arange(block.size), costs[0])
        return _distinct(_Candidates(unit, costs), self.starts, self.radius(window)), trace


def _joined(parts: list[_Candidates]) -> _Candidates:
    unit = np.concatenate([part.unit for part in parts], axis=-1)
    return _Candidates(unit, np.concatenate([part.costs for part in parts], axis=-1))


def global_search(
    curves: Curves, box: SearchBox, effort: Effort, seed: int, executor: Executor
) -> tuple[Array, list[Round]]:
    """Starts by parameter, curve, replicate and basin."""
    if not curves.stepped.size and effort.replicates > 1 and box.stated.all():
        # A linear model needs no search, but one that is asked for is run and shown.
        curves = curves.with_form(replace(curves.form, solved=()))
    searched = np.array([i for i in curves.stepped if not box.is_started[i]], dtype=int)
    each = max(effort.starts // effort.replicates, 2) if searched.size else 1
    search = _Search(curves, box, searched, each)
    draws = effort.draws if searched.size else 1
    blocks = cut(draws, min(_TASK_DRAWS, max(_TASK_COSTS // curves.count, 64)))
    window = np.broadcast_to(np.arange(2.0)[:, None, None, None], (2, searched.size, 1, 1))
    history: list[Round] = []
    starts = []
    for stage in range(effort.rounds + 1):
        shifts = [
            generator(seed, "search", stage, replicate).random(searched.size)
            for replicate in range(effort.replicates)
        ]
        tasks = [(shift, block) for shift in shifts for block in blocks]
        parts, traces = zip(
            *executor.map(partial(search.block, window), tasks, "Searching"), strict=True
        )
        by_replicate = [list(parts[span.span]) for span in cut(len(tasks), len(blocks))]
        best = _joined(
            [
                _distinct(_joined(found), each, search.radius(window))
                if len(found) > 1
                else found[0]
                for found in by_replicate
            ]
        )
        points, costs = search.solved(best.unit)
        starts.append(points.reshape(len(points), curves.count, effort.replicates, each))
        numbered = [draw + task // len(blocks) * draws for task, (draw, _) in enumerate(traces)]
        trace = improvements(np.concatenate(numbered), np.concatenate([cost for _, cost in traces]))
        shown = np.array([box.low, box.high])
        if stage:
            shown[:, searched] = [box.place(searched, end)[searched, :, 0] for end in window]
        history.append(
            Round(
                points[:, :, ::each], costs[:, ::each], np.full(curves.count, draws), trace, shown
            )
        )
        leader = np.take_along_axis(best.unit, best.costs.argmin(axis=1)[None, :, None], axis=2)
        reach = (window[1] - window[0]) / 8
        around = np.stack([leader - reach, leader + reach], axis=-1)
        window = np.array(narrowed(around, np.zeros(1), np.ones(1)))
    return np.concatenate(starts, axis=-1), history
