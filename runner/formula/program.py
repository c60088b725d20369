"""Evaluate trees over arrays."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from runner.execution.arrays import Array, Values
from runner.execution.interrupts import check_interrupt
from runner.formula.functions import FUNCTIONS
from runner.formula.tree import Node, remembered, replace, variable, walk


@remembered
def _plan(*outputs: Node) -> tuple[list[Any], list[tuple[int, str]], list[Any], list[int]]:
    """The slots' constants, the inputs' slots, the steps, and the results' slots."""
    nodes = list(walk(*outputs))
    slot = {node: place for place, node in enumerate(nodes)}
    constants = [np.float64(n.value) if n.op == "number" else None for n in nodes]
    inputs = [(slot[node], node.value) for node in nodes if node.op == "name"]
    results = [slot[node] for node in outputs]
    last_user = {arg: node for node in nodes for arg in node.args}
    kept = set(outputs)
    steps = [
        (
            FUNCTIONS[node.op].compute if node.op in FUNCTIONS else node.value,
            [slot[arg] for arg in node.args],
            slot[node],
            [slot[arg] for arg in node.args if last_user[arg] is node and arg not in kept],
        )
        for node in nodes
        if node.args
    ]
    return constants, inputs, steps, results


class Program:
    """Several formulas as one list of NumPy calls. Inputs broadcast against each other."""

    def __init__(self, outputs: Sequence[Node]) -> None:
        self.constants, self.inputs, self.steps, self.outputs = _plan(*outputs)

    def __call__(self, values: Mapping[str, Values]) -> list[Values]:
        check_interrupt()
        slots: list[Values] = self.constants.copy()
        for place, name in self.inputs:
            slots[place] = values[name]
        for compute, arguments, place, finished in self.steps:
            slots[place] = compute(*[slots[argument] for argument in arguments])
            # Freed at once, a temporary's memory is reused while it is still in cache.
            for argument in finished:
                slots[argument] = None
        return [slots[place] for place in self.outputs]


def evaluate(formula: Node, values: Mapping[str, Values]) -> Values:
    return Program([formula])(values)[0]


class StagedProgram:
    """Two sets of formulas. The second waits for some `late` inputs and reuses the first's work."""

    def __init__(
        self, first: Sequence[Node], second: Sequence[Node], late: Collection[str]
    ) -> None:
        computed = {node for node in walk(*first) if node.args and node.names.isdisjoint(late)}
        reused = [node for node in walk(*second, stop=computed.__contains__) if node in computed]
        stand_ins = {node: variable(f"`reused {place}`") for place, node in enumerate(reused)}
        self.carried = [stand_in.value for stand_in in stand_ins.values()]
        self._first = Program([*reused, *first])
        self.second = Program([replace(node, stand_ins) for node in second])

    def first(self, values: Mapping[str, Values]) -> tuple[list[Values], dict[str, Values]]:
        """The first results, and the extra inputs that `second` needs."""
        results = self._first(values)
        return results[len(self.carried) :], dict(zip(self.carried, results, strict=False))


def stacked(results: Sequence[Values], size: int) -> Array:
    """A program's results as the rows of one array, with constants repeated."""
    rows = np.empty((len(results), size))
    for row, values in zip(rows, results, strict=True):
        row[:] = values
    return rows
