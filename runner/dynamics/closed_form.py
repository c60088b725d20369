"""A single state with constant coefficients is a plain formula of time."""

from runner.dynamics.system import System
from runner.formula.calculus import linear_parts
from runner.formula.tree import Node, apply, number, substitute

DESCRIPTION = "The ODE is linear with constant coefficients, and was solved exactly."
REDUCERS = ("final", "time_max", "time_min", "time_mean", "integral")


def has_closed_form(system: System, *formulas: Node) -> bool:
    is_alone = len(system.rates) == 1 and not (system.sources or system.events)
    return is_alone and system.is_linear(*formulas)


def state_after(system: System, elapsed: Node) -> dict[str, Node]:
    """For dX/dt = rate*X + source."""
    ((name, formula),) = system.rates.items()
    rate, source = linear_parts(formula, [name])
    z = rate * elapsed
    return {name: system.initial[name] * apply("exp", z) + source * elapsed * apply("_phi", 1, z)}


def closed_form(system: System, reducer: Node, opens: float, end: float) -> Node:
    kind, formula, span = reducer.value, reducer.args[0], end - opens
    first, last = (state_after(system, number(time - system.start)) for time in (opens, end))
    if kind == "final":
        return substitute(formula, last)
    if kind in ("time_max", "time_min"):
        # The solution is monotonic.
        return apply(f"{kind[5:]}imum", substitute(formula, first), substitute(formula, last))
    ((name, rate_formula),) = system.rates.items()
    rate, source = linear_parts(rate_formula, [name])
    z = rate * span
    mean = first[name] * apply("_phi", 1, z) + source * span * apply("_phi", 2, z)
    return substitute(formula, {name: mean}) * (span if kind == "integral" else 1)
