"""Uniform random search: draw every parameter from its range and keep the lowest cost."""

from dataclasses import dataclass
from functools import partial
from math import gamma, log, sqrt

import numpy as np

from runner.execution import BLOCK_VALUES, Block, Executor, cut, generator
from runner.execution.arrays import Array
from runner.formula.program import Program
from runner.formula.tree import Node, apply, rewrite
from runner.optimize.curves import Curves
from runner.optimize.history import Round, improvements, narrowed

LEADERS = 20
_TASK_DRAWS = 2**20


@dataclass(frozen=True)
class Leaders:
    """The best draws so far, best first, and the improvements on the way."""

    points: Array
    costs: Array
    trace: tuple[Array, Array]


def _leaders(points: Array, costs: Array, draw: Array, draw_costs: Array) -> Leaders:
    order = np.argsort(costs, kind="stable")[:LEADERS]
    return Leaders(points[:, order], costs[order], improvements(draw, draw_costs))


def _merged(parts: list[Leaders]) -> Leaders:
    fields = zip(*((part.points, part.costs, *part.trace) for part in parts), strict=True)
    return _leaders(*(np.concatenate(each, axis=-1) for each in fields))


def _with_fast_powers(node: Node) -> Node:
    """exp is several times quicker than a general power."""
    if node.op == "power" and node.args[0].op == "number" and node.args[0].value > 0:
        return apply("exp", node.args[1] * log(node.args[0].value))
    return node


class _Scorer:
    """Adds up the cost a few rows at a time, dropping draws that can no longer lead."""

    def __init__(self, curve: Curves) -> None:
        self.names = curve.form.layout.names
        self.program = Program([rewrite(curve.form.predicted, _with_fast_powers)])
        # Golden-ratio steps visit sorted data evenly, so the first rows already tell much.
        order = np.argsort((np.arange(len(curve.y)) * 0.6180339887498949 + 0.5) % 1)
        self.curve = curve.reshaped(lambda values: values[order])

    def survivors(self, points: Array, bound: float) -> tuple[Array, Array]:
        alive, costs, row = np.arange(points.shape[1]), np.zeros(points.shape[1]), 0
        while row < len(self.curve.y) and alive.size:
            rows = slice(row, row + max(BLOCK_VALUES // alive.size, 1))
            part = self.curve.reshaped(lambda values, rows=rows: values[rows])  # type: ignore[misc]
            inputs = part.columns | dict(zip(self.names, points, strict=True))
            costs += part.total_cost(inputs, self.program(inputs)[0])
            row = rows.stop
            hopeful = costs < bound
            if row >= len(self.curve.y) or np.count_nonzero(hopeful) < 0.7 * alive.size:
                kept = np.flatnonzero(hopeful)
                alive, costs, points = alive[kept], costs[kept], points.take(kept, axis=1)
        return alive, costs


def _search_block(
    scorer: _Scorer, box: Array, seed: int, stage: int, draws: int, task: tuple[int, Block]
) -> Leaders:
    replicate, block = task
    streams = [generator(seed, name, stage, replicate, block.number) for name in scorer.names]
    empty = np.empty(0)
    leaders = Leaders(np.empty((len(streams), 0)), empty, (empty, empty))
    done = 0
    while done < block.size:
        # Small batches first: they set the bound that makes the large ones cheap.
        points = np.empty((len(streams), min(max(4 * done, 512), BLOCK_VALUES, block.size - done)))
        for values, stream, low, high in zip(points, streams, *box, strict=True):
            stream.random(out=values)
            values *= high - low
            values += low
        bound = leaders.costs[-1] if leaders.costs.size == LEADERS else np.inf
        alive, costs = scorer.survivors(points, bound)
        if alive.size:
            draw = replicate * draws + block.start + done + alive + 1
            leaders = _merged([leaders, Leaders(points[:, alive], costs, (draw, costs))])
        done += points.shape[1]
    return leaders


def plain_search(
    curve: Curves,
    box: Array,
    draws: int,
    replicates: int,
    rounds: int,
    seed: int,
    executor: Executor,
) -> tuple[list[Round], Array]:
    """Search one curve in a box (by end and parameter).

    Also returns points that scatter as repeated searches would: each replicate's best or, with
    one replicate, the leading draws.
    """
    scorer, blocks, first_box = _Scorer(curve), cut(draws, _TASK_DRAWS), box
    tasks = [(replicate, block) for replicate in range(replicates) for block in blocks]
    history = []
    for stage in range(rounds + 1):
        search = partial(_search_block, scorer, box, seed, stage, draws)
        parts = list(executor.map(search, tasks, "Searching"))
        each = [_merged(parts[block.span]) for block in cut(len(parts), len(blocks))]
        overall = _merged(each)
        points = np.full((box.shape[1], 1, replicates), np.nan)
        costs = np.full((1, replicates), np.inf)
        for replicate, leaders in enumerate(each):
            if leaders.costs.size:
                points[:, 0, replicate], costs[0, replicate] = (
                    leaders.points[:, 0],
                    leaders.costs[0],
                )
        history.append(Round(points, costs, np.array([draws]), overall.trace, box[:, :, None]))
        if overall.costs.size > 1:
            box = np.array(narrowed(overall.points, *first_box))
    if replicates > 1:
        return history, points[:, 0]
    # The k best of one search fill a ball evenly, and so scatter less than the bests of k searches.
    size, best = len(points), overall.points[:, :1]
    return history, best + (overall.points - best) * sqrt(gamma(1 + 2 / size) * (1 + 2 / size))
