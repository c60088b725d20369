"""Exact derivatives, and which names a formula is linear in."""

from collections.abc import Collection
from dataclasses import replace
from functools import cache, lru_cache

from runner.formula.functions import FUNCTIONS
from runner.formula.parse import parse
from runner.formula.tree import ONE, ZERO, Node, apply, rewrite, substitute, walk


@cache
def _rule(op: str, position: int) -> Node:
    def resolved(node: Node) -> Node:
        return apply(node.value, *node.args) if node.op == "call" else node

    return rewrite(parse(FUNCTIONS[op].partials[position]), resolved)


def _partial(node: Node, position: int) -> Node:
    if node.op == "root":
        return node.value.partial(node, position)
    if node.op == "user":
        differenced = (*node.value.differenced, position)
        return Node("user", node.args, replace(node.value, differenced=differenced))
    return substitute(_rule(node.op, position), dict(zip("xyz", node.args, strict=False)))


@lru_cache(maxsize=4096)
def derivative(root: Node, name: str) -> Node:
    slopes: dict[Node, Node] = {}
    for node in walk(root, stop=lambda node: name not in node.names):
        if name not in node.names:
            slopes[node] = ZERO
        elif node.op == "name":
            slopes[node] = ONE
        elif node.op == "solver":
            continue
        elif node.op == "part":
            source = node.args[0]
            moving = [
                (place, arg) for place, arg in enumerate(source.args) if slopes[arg] is not ZERO
            ]
            slopes[node] = sum(
                (node.value.partial(source, place) * slopes[arg] for place, arg in moving), ZERO
            )
        elif node.op == "pick":
            slope = slopes[node.args[0]]
            slopes[node] = slope if slope is ZERO else Node("pick", (slope,), node.value)
        elif node.op == "where":
            # Selecting, not multiplying by zero, keeps a NaN in the unused branch out.
            slopes[node] = apply("where", node.args[0], *(slopes[arg] for arg in node.args[1:]))
        else:
            terms = (
                _partial(node, position) * slopes[arg]
                for position, arg in enumerate(node.args)
                if slopes[arg] is not ZERO
            )
            slopes[node] = sum(terms, ZERO)
    return slopes[root]


def is_linear(root: Node, names: Collection[str]) -> bool:
    """Whether the formula is c0 + c1*name1 + ..., with no name inside any coefficient."""
    for node in walk(root):
        involved = [not arg.names.isdisjoint(names) for arg in node.args]
        keeps_linearity = (
            not any(involved)
            or node.op in ("add", "subtract", "negative")
            or (node.op == "multiply" and not all(involved))
            or (node.op == "divide" and not involved[1])
            or (node.op == "where" and not involved[0])
        )
        if not keeps_linearity:
            return False
    return True


def linear_parts(root: Node, names: Collection[str]) -> list[Node]:
    """The coefficient of each name, then the constant term, of a formula linear in them."""
    constant = substitute(root, dict.fromkeys(names, ZERO))
    return [*(derivative(root, name) for name in names), constant]
