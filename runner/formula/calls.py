"""Turn a parsed call into the function or reducer that it names."""

from collections.abc import Mapping
from functools import lru_cache, reduce

from runner.errors import InputError, counted, nearest_choice, suggestion
from runner.formula.functions import ALIASES, FUNCTIONS, TESTS
from runner.formula.parse import parse
from runner.formula.reducers import ALL_ROWS, REDUCERS, TIME_REDUCERS, Primitive, UserReducer
from runner.formula.tree import Node, apply, rewrite, walk
from runner.formula.user import RNG_KEY, UserFunction


def function_names() -> list[str]:
    return [name for name in (*FUNCTIONS, *REDUCERS, *TIME_REDUCERS) if not name.startswith("_")]


def resolve_call(call: Node, user_functions: Mapping[str, UserFunction]) -> Node:
    """The call's arguments are already resolved."""
    args = tuple(arg for arg in call.args if arg.op != "keyword")
    keywords = {arg.value: arg.args[0] for arg in call.args if arg.op == "keyword"}
    if (function := user_functions.get(call.value)) and not keywords:
        args = (*args, RNG_KEY) if function.wants_rng else args
        if args:
            return Node("user", args, function)
    name = ALIASES.get(call.value.lower(), call.value.lower())
    if name in ("min", "max") and len(args) > 1 and not keywords:
        return reduce(lambda left, right: apply(f"{name}imum", left, right), args)
    if name in REDUCERS and set(keywords) <= {"where"}:
        return _reducer(name, args, keywords.get("where", ALL_ROWS))
    if name not in (*FUNCTIONS, *REDUCERS, *TIME_REDUCERS, *user_functions):
        known = [*function_names(), *user_functions]
        could_be_a_product = len(args) == 1 and not (keywords or nearest_choice(call.value, known))
        product = f"If it is a factor, write {call.value}*(...). " if could_be_a_product else ""
        hint = suggestion(call.value, known, "functions")
        raise InputError(f"'{call.value}' is not a function. {product}{hint}")
    if keywords:
        raise InputError(f"{name}() does not take the named argument '{next(iter(keywords))}'.")
    _check_arity(
        name,
        args,
        len(FUNCTIONS[name].partials) if name in FUNCTIONS else TIME_REDUCERS.get(name, 1),
    )
    return apply(name, *args) if name in FUNCTIONS else Node("over_time", args, name)


def bound(text: str, names: Mapping[str, Node] | None = None) -> Node:
    """One of the package's own formulas, with its calls resolved and `names` put in."""

    def resolved(node: Node) -> Node:
        if node.op == "call":
            return resolve_call(node, {})
        return names.get(node.value, node) if names and node.op == "name" else node

    return rewrite(parse(text), resolved)


def _check_arity(name: str, args: tuple[Node, ...], arity: int) -> None:
    if len(args) != arity:
        raise InputError(f"{name}() takes {counted(arity, 'argument')}, not {len(args)}.")


@lru_cache(maxsize=1024)
def _reducer(name: str, args: tuple[Node, ...], condition: Node) -> Node:
    if name == "count" and len(args) == 1:
        counts = args[0] if args[0].op in TESTS or is_label_test(args[0]) else _present(args[0])
        return _reducer("sum", (counts,), condition)
    reducer = REDUCERS[name]
    _check_arity(name, args, len(reducer.arguments))
    given = dict(zip(reducer.arguments, args, strict=True))
    if "p" in given and not (
        given["p"].op == "number" and 0 <= given["p"].value <= reducer.largest_p
    ):
        raise InputError(
            f"The second argument of {name}() must be a number from 0 to {reducer.largest_p:g}."
        )
    if name == "prob" and args[0].op not in TESTS and not is_label_test(args[0]):
        given["x"] = apply("not_equal", args[0], 0)
    if isinstance(reducer.definition, Primitive):
        return Node("reduce", (condition, *args), reducer.definition)

    def expanded(node: Node) -> Node:
        if node.op == "call" and node.value in REDUCERS:
            return _reducer(node.value, node.args, condition)
        if node.op == "call":
            return apply(node.value, *node.args)
        return given[node.value] if node.op == "name" else node

    return rewrite(parse(reducer.definition), expanded)


def _present(values: Node) -> Node:
    return apply("equal", values, values)


def label_test_name(column: str, label: str) -> str:
    """The name of the 0/1 column for `column == "label"`. No user's name holds a backtick."""
    return f'`{column}` == "{label}"'


def is_label_test(node: Node) -> bool:
    return node.op == "name" and node.value.startswith("`") and node is not ALL_ROWS


def with_user_reducers(statistic: Node) -> Node:
    """A user's function that is handed whole columns, outside any reducer, is itself a reducer."""
    done: dict[Node, Node] = {}
    for node in walk(statistic, stop=lambda node: node.op in ("reduce", "user")):
        if isinstance(node.value, UserFunction) and unreduced_names(node):
            done[node] = Node("reduce", (ALL_ROWS, *node.args), UserReducer(node.value))
        elif node.op in ("reduce", "user") or not node.args:
            done[node] = node
        else:
            done[node] = Node(node.op, tuple(done[arg] for arg in node.args), node.value)
    return done[statistic]


def unreduced_names(formula: Node) -> list[str]:
    nodes = walk(formula, stop=lambda node: node.op == "reduce")
    return [node.value for node in nodes if node.op == "name"]
