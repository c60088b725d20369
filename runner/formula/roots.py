"""The lowest root of an equation, as a formula that can be differentiated."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from runner.execution.arrays import Array, Values
from runner.formula.calculus import derivative
from runner.formula.program import Program
from runner.formula.tree import Node, substitute, variable

UNKNOWN = variable("`unknown`")
# Offsets from the centre: a fifth apart near it, and reaching 60 on either side.
_OFFSETS = np.sinh(np.linspace(-4.8, 4.8, 49))
_NEWTON_STEPS = 12


@dataclass(frozen=True)
class _Root:
    """Called with the values of `names`. NaN where `gap` never changes sign."""

    gap: Node
    centre: Node
    names: tuple[str, ...]

    @cached_property
    def _programs(self) -> list[Program]:
        slope = derivative(self.gap, UNKNOWN.value)
        return [Program([self.centre]), Program([self.gap]), Program([self.gap, slope])]

    def __call__(self, *arguments: Values) -> Array:
        centre, gap, gap_and_slope = self._programs
        values = dict(zip(self.names, np.broadcast_arrays(*arguments), strict=True))
        grid = np.add.outer(_OFFSETS, centre(values)[0])
        above = gap(values | {UNKNOWN.value: grid})[0] > 0
        changed = above != above[0]
        first = changed.argmax(axis=0)[None]
        low, high = (np.take_along_axis(grid, place, axis=0)[0] for place in (first - 1, first))
        at = (low + high) / 2
        for _ in range(_NEWTON_STEPS):
            miss, slope = gap_and_slope(values | {UNKNOWN.value: at})
            before = (miss > 0) == above[0]
            low, high = np.where(before, at, low), np.where(before, high, at)
            newton, last = at - miss / slope, at
            at = np.where((newton >= low) & (newton <= high), newton, (low + high) / 2)
            if not (np.abs(at - last) > 1e-8)[changed.any(axis=0)].any():
                break
        return np.where(changed.any(axis=0), at, np.nan)

    def partial(self, node: Node, position: int) -> Node:
        """By the implicit function theorem."""
        slope = -derivative(self.gap, self.names[position]) / derivative(self.gap, UNKNOWN.value)
        arguments = dict(zip(self.names, node.args, strict=True))
        return substitute(slope, arguments | {UNKNOWN.value: node})


def lowest_root(gap: Node, centre: Node, arguments: Mapping[str, Node]) -> Node:
    """Where `gap`, a formula of UNKNOWN and the arguments' names, first changes sign."""
    return Node("root", tuple(arguments.values()), _Root(gap, centre, tuple(arguments)))
