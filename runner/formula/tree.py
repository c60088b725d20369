"""Expression trees. Equal expressions are one object, so shared parts are computed once."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import lru_cache
from threading import Lock
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from runner.formula.functions import FUNCTIONS

_nodes: WeakValueDictionary[Hashable, Node] = WeakValueDictionary()
_nodes_lock = Lock()
_HEAVY = frozenset(["user", "solver", "over_time"])
Outcome = TypeVar("Outcome")


class Node:
    """`op` is a key of FUNCTIONS, or one of these, with its detail in `value`:

    number, name, text    leaves
    call                  a call that the model has not yet resolved
    keyword               a named argument of such a call
    user, pick            an elementwise Python function, and one of its several results
    reduce                a reducer over rows or draws; args are the condition, then its arguments
    solver, part          several results worked out together, and one of them
    root                  where a formula of the args is zero
    over_time             a reducer over an ODE's span
    """

    __slots__ = ("__weakref__", "args", "names", "op", "ops", "value")
    op: str
    args: tuple[Node, ...]
    value: Any
    names: frozenset[str]
    # Its own op, and those of all its parts.
    ops: frozenset[str]

    def __new__(cls, op: str, args: tuple[Node, ...] = (), value: Any = None) -> Node:
        key = (op, args, value)
        with _nodes_lock:
            node = _nodes.get(key)
            if node is None:
                node = _nodes[key] = super().__new__(cls)
                node.op, node.args, node.value = op, args, value
                own = frozenset([value] if op == "name" else [])
                node.names = own.union(*(arg.names for arg in args))
                node.ops = frozenset([op]).union(*(arg.ops for arg in args))
        return node

    @property
    def reduces(self) -> bool:
        """Whether it is, or holds, a reducer over rows or draws."""
        return "reduce" in self.ops

    def __reduce__(self) -> tuple[Any, ...]:
        # As a flat list, since pickling by recursion would overflow on a long sum.
        places = {node: place for place, node in enumerate(walk(self))}
        return _unpickled, ([(n.op, [places[arg] for arg in n.args], n.value) for n in places],)

    def __add__(self, other: Node | float) -> Node:
        return apply("add", self, other)

    def __radd__(self, other: float) -> Node:
        return apply("add", other, self)

    def __sub__(self, other: Node | float) -> Node:
        return apply("subtract", self, other)

    def __mul__(self, other: Node | float) -> Node:
        return apply("multiply", self, other)

    def __truediv__(self, other: Node | float) -> Node:
        return apply("divide", self, other)

    def __neg__(self) -> Node:
        return apply("negative", self)


def _unpickled(entries: list[tuple[str, list[int], Any]]) -> Node:
    nodes: list[Node] = []
    for op, places, value in entries:
        nodes.append(Node(op, tuple(nodes[place] for place in places), value))
    return nodes[-1]


def number(value: float) -> Node:
    return Node("number", value=float(value) + 0.0)


def variable(name: str) -> Node:
    return Node("name", value=name)


def is_internal(name: str) -> bool:
    """The package's own names start with a backtick, which no user's name can hold."""
    return name.startswith("`")


ZERO, ONE, TWO, MINUS_ONE = number(0), number(1), number(2), number(-1)


def apply(op: str, *arguments: Node | float) -> Node:
    """A call of an elementwise function, with constants folded and identities removed."""
    args = tuple(each if isinstance(each, Node) else number(each) for each in arguments)
    if all(arg.op == "number" for arg in args):
        with np.errstate(all="ignore"):
            return number(FUNCTIONS[op].compute(*(np.float64(arg.value) for arg in args)))
    return _simplified(op, args) or Node(op, args)


def _simplified(op: str, args: tuple[Node, ...]) -> Node | None:
    first, last = args[0], args[-1]
    if op == "add" and ZERO in args:
        return last if first is ZERO else first
    if op == "subtract" and ZERO in args:
        return first if last is ZERO else -last
    if op == "multiply":
        for factor, other in ((first, last), (last, first)):
            if factor in (ZERO, ONE, MINUS_ONE):
                return ZERO if factor is ZERO else other if factor is ONE else -other
    if op == "divide" and (last is ONE or first is ZERO):
        return first
    if op == "power" and last in (ZERO, ONE, TWO):
        return ONE if last is ZERO else first if last is ONE else Node("square", (first,))
    if (op, first.op) in (("negative", "negative"), ("log", "exp")):
        return first.args[0]
    if op == "where" and first in (ZERO, ONE):
        return last if first is ZERO else args[1]
    if op == "where" and args[1] is last is ZERO:
        return ZERO
    return None


def walk(*roots: Node, stop: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    """Each distinct node once, after its arguments. Nodes that meet `stop` are not entered."""
    seen: set[Node] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        node, entered = stack.pop()
        if entered:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if not (stop and stop(node)):
                stack.extend((arg, False) for arg in reversed(node.args))


def rebuilt(node: Node, args: Iterable[Node]) -> Node:
    return apply(node.op, *args) if node.op in FUNCTIONS else Node(node.op, (*args,), node.value)


def rewrite(root: Node, rule: Callable[[Node], Node]) -> Node:
    """Apply a rule to every node, from the leaves up."""
    done: dict[Node, Node] = {}
    finished: set[Node] = set()
    for node in walk(root):
        fresh = rebuilt(node, (done[arg] for arg in node.args)) if node.args else node
        # Simplifying x*1 gives back x, which has had the rule applied already.
        is_old = node.args and fresh.op != node.op and fresh in finished
        done[node] = fresh if is_old else rule(fresh)
        finished.add(done[node])
    return done[root]


def replace(root: Node, parts: Mapping[Node, Node]) -> Node:
    """Swap whole subtrees, outermost first."""
    done = dict(parts)
    for node in walk(root, stop=parts.__contains__):
        if node not in parts:
            args = tuple(map(done.__getitem__, node.args))
            done[node] = node if args == node.args else rebuilt(node, args)
    return done[root]


def substitute(root: Node, values: Mapping[str, Node]) -> Node:
    parts = {variable(name): values[name] for name in root.names & values.keys()}
    return replace(root, parts) if parts else root


def find(op: str, *roots: Node) -> list[Node]:
    """The outermost nodes of one kind."""
    nodes = walk(*roots, stop=lambda node: node.op == op or op not in node.ops)
    return [node for node in nodes if node.op == op]


def remembered(work: Callable[..., Outcome]) -> Callable[..., Outcome]:
    """Caches a function of formulas, except for those that may hold data or a user's function."""
    cached = lru_cache(512)(work)

    def choose(*formulas: Node) -> Outcome:
        is_light = all(each.ops.isdisjoint(_HEAVY) for each in formulas)
        return (cached if is_light else work)(*formulas)

    return choose
