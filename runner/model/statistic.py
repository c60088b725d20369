"""The structure of a statistic: a function of column sums, a single quantile, or neither."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from runner.execution.arrays import Array
from runner.formula.calculus import derivative
from runner.formula.functions import TESTS
from runner.formula.program import Program
from runner.formula.reducers import ALL_ROWS, CENTRE, QUANTILE, SUM
from runner.formula.tree import ONE, Node, apply, find, number, replace, variable, walk


def is_row_level(node: Node) -> bool:
    return not node.reduces


@dataclass(frozen=True)
class OfSums:
    """A statistic as a formula in the sums of some columns."""

    summands: tuple[Node, ...]
    formula: Node

    @cached_property
    def names(self) -> list[str]:
        return [f"`sum {place}`" for place in range(len(self.summands))]

    @cached_property
    def _value(self) -> Program:
        return Program([self.formula])

    @cached_property
    def _gradient(self) -> Program:
        return Program([derivative(self.formula, name) for name in self.names])

    def value(self, sums: Array) -> Array:
        return np.broadcast_to(
            self._value(dict(zip(self.names, sums, strict=True)))[0], sums.shape[1:]
        )

    def gradient(self, sums: Array) -> Array:
        slopes = self._gradient(dict(zip(self.names, sums, strict=True)))
        return np.array([np.broadcast_to(slope, sums.shape[1:]) for slope in slopes])


def as_sums(statistic: Node, centre_of: Callable[[Node], float]) -> OfSums | None:
    """`centre_of` gives a typical value for a CENTRE reducer, which any constant may replace."""
    reducers = [node for node in walk(statistic) if node.op == "reduce"]
    if not reducers or any(node.value not in (SUM, CENTRE) for node in reducers):
        return None
    centres = [node for node in reducers if node.value is CENTRE]
    if not all(is_row_level(arg) for node in centres for arg in node.args):
        return None
    statistic = replace(statistic, {node: number(centre_of(node)) for node in centres})
    leaves = find("reduce", statistic)
    if not all(is_row_level(arg) for leaf in leaves for arg in leaf.args):
        return None
    stand_ins = {leaf: variable(f"`sum {place}`") for place, leaf in enumerate(leaves)}
    return OfSums(tuple(_summand(*leaf.args) for leaf in leaves), replace(statistic, stand_ins))


def _summand(condition: Node, values: Node) -> Node:
    return values if condition is ALL_ROWS else apply("where", condition, values, 0)


def as_mean(statistic: Node) -> tuple[Node, Node] | None:
    """The condition and the values, if this is a plain mean (or probability)."""
    if statistic.op != "divide" or any(
        arg.op != "reduce" or arg.value is not SUM for arg in statistic.args
    ):
        return None
    (condition, values), (same_condition, one) = (arg.args for arg in statistic.args)
    is_mean = (
        condition is same_condition
        and one is ONE
        and is_row_level(values)
        and is_row_level(condition)
    )
    return (condition, values) if is_mean else None


def as_quantile(statistic: Node) -> tuple[Node, Node, float] | None:
    """The condition, the values and the probability, if this is a single quantile."""
    if (
        statistic.op == "reduce"
        and statistic.value is QUANTILE
        and all(map(is_row_level, statistic.args))
    ):
        return statistic.args[0], statistic.args[1], statistic.args[2].value
    return None


def uses_extreme(statistic: Node) -> bool:
    quantiles = (node for node in walk(statistic) if node.op == "reduce" and node.value is QUANTILE)
    return any(node.args[2].value in (0, 1) for node in quantiles)


def row_formulas(statistic: Node) -> list[Node]:
    """The largest parts that vary by row and hold no reducer."""
    parts = walk(statistic, stop=is_row_level)
    return [node for node in parts if is_row_level(node) and node.names and node is not ALL_ROWS]


def sole_probability(statistic: Node) -> Node | None:
    """The probability, if the statistic is a function of just one, such as 1e6*prob(x > 5)."""
    means = {node: mean for node in walk(statistic) if (mean := as_mean(node))}
    if len(means) != 1:
        return None
    ((node, (_, values)),) = means.items()
    return (
        node
        if values.op in TESTS and is_row_level(replace(statistic, {node: variable("p")}))
        else None
    )
