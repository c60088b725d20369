"""The forms that a model's line can take: a rate, a step, or several results of one call."""

from collections.abc import Iterable
from dataclasses import replace

from runner.dynamics.system import TIME
from runner.errors import InputError, located
from runner.formula.functions import ALIASES, FUNCTIONS
from runner.formula.parse import SEVERAL, Equation, parse, parse_equation
from runner.formula.tree import Node, number, variable
from runner.formula.user import UserFunction, picked
from runner.model.scope import Scope

RESULT = "`result`"


def parse_lines(lines: Iterable[str], scope: Scope | None = None) -> list[Equation]:
    """A line that names several results becomes a line for each."""
    with located("model"):
        parsed = [parse_equation(line) for line in lines]
    equations: list[Equation] = []
    for left, right, text in parsed:
        if left.op == "call" and left.value == SEVERAL:
            # All of a line's results come from one call, with one generator.
            count, right = number(len(left.args)), scope.with_own_streams(right) if scope else right
            equations += [
                Equation(name, Node("call", (right, number(place), count), RESULT), text)
                for place, name in enumerate(left.args)
            ]
        else:
            equations.append(Equation(left, right, text))
    return equations


def one_result(call: Node) -> Node:
    results, place, count = call.args
    if not isinstance(results.value, UserFunction):
        raise InputError("several names on the left need one of your functions on the right.")
    function = replace(results.value, outputs=int(count.value))
    return picked(Node("user", results.args, function), int(place.value))


def stepped_state_of(left: Node) -> str | None:
    """X, if this is X(t+1)."""
    is_next = left.op == "call" and left.args in ((parse("t+1"),), (parse("1+t"),))
    return left.value if is_next and left.value.lower() not in {*FUNCTIONS, *ALIASES} else None


def present_value(state: str, call: Node) -> Node:
    if call.args != (TIME,):
        raise InputError(
            f"a recurrence can use only {state}, or {state}(t). For an earlier value, add a state "
            f"that lags, as in before(t+1) = {state}."
        )
    return variable(state)


def state_of(left: Node) -> str | None:
    """X, if this is dX/dt or d(X)/dt."""
    if left.op != "divide" or left.args[1] is not variable("dt"):
        return None
    top = left.args[0]
    if top.op == "call" and top.value == "d" and [arg.op for arg in top.args] == ["name"]:
        return str(top.args[0].value)
    return top.value[1:] if top.op == "name" and top.value.startswith("d") else None
