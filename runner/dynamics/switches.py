"""How long a step may be before it would cross a switch or miss a pulse."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce

from runner.dynamics.system import TIME
from runner.formula.calculus import derivative, is_linear
from runner.formula.functions import COMPARISONS
from runner.formula.tree import ZERO, Node, apply, number, walk

NEVER = number(math.inf)


def along_solution(formula: Node, rates: Mapping[str, Node]) -> Node:
    """The formula's total derivative in time."""
    through_states = (derivative(formula, name) * rate for name, rate in rates.items())
    return sum(through_states, derivative(formula, TIME.value))


def _waits(node: Node, rates: Mapping[str, Node]) -> Iterator[Node]:
    """Times until something happens at this node; a negative one is past."""

    def slope(formula: Node) -> Node:
        return along_solution(formula, rates)

    def until_zero(formula: Node) -> Iterator[Node]:
        # Newton's estimate: exact for a straight line, and otherwise renewed at every step.
        if slope(formula) is not ZERO:
            yield -formula / slope(formula)

    def until_whole(count: Node) -> Node:
        return (apply("floor", count) + apply("greater", slope(count), 0) - count) / slope(count)

    def is_clock(formula: Node) -> bool:
        return TIME.value in formula.names and formula.names.isdisjoint(rates)

    first = node.args[0]
    if node.op in COMPARISONS:
        yield from until_zero(first - node.args[1])
    elif node.op in ("minimum", "maximum", "clip") and is_clock(node):
        for limit in node.args[1:]:
            yield from until_zero(first - limit)
    elif node.op in ("mod", "floor", "ceil", "round") and is_clock(node):
        yield until_whole(
            first / node.args[1] if node.op == "mod" else first + 0.5 * (node.op == "round")
        )
    elif node.op in ("sin", "cos") and is_clock(first):
        # A high power of a sine is a train of pulses, at its crests.
        yield until_whole(first / (math.pi / 2))
    elif node.op not in ("add", "subtract", "negative", "multiply", "where"):
        # A smooth pulse or ramp is centred where some shifted time passes zero.
        for arg in node.args:
            if is_clock(arg) and not is_linear(node, [TIME.value]):
                yield from until_zero(arg)


def time_to_switch(formulas: Sequence[Node], rates: Mapping[str, Node]) -> Node:
    moving = {TIME.value, *rates}
    nodes = [node for node in walk(*formulas) if node.args and not node.names.isdisjoint(moving)]
    waits = dict.fromkeys(wait for node in nodes for wait in _waits(node, rates))
    return reduce(lambda soonest, wait: apply("_sooner", soonest, wait), waits, NEVER)


def switch_pattern(formulas: Sequence[Node]) -> Node:
    """A number that changes whenever one of the comparisons does."""
    tests = [
        node
        for node in walk(*formulas)
        if node.op in COMPARISONS and node.op not in ("equal", "not_equal")
    ]
    return sum((test * math.sqrt(2 + place) for place, test in enumerate(tests)), ZERO)
