"""An ODE together with what is asked of it over time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from runner.dynamics.forcing import Series
from runner.errors import InputError
from runner.formula.calculus import is_linear
from runner.formula.tree import ZERO, Node, apply, find, number, replace, substitute, variable, walk

TIME = variable("`time`")


class TimeReduction(NamedTuple):
    """A time reducer of a formula, over the stretch from `opens` to the end."""

    reducer: str
    formula: Node
    opens: float


@dataclass
class System:
    rates: dict[str, Node]
    initial: dict[str, Node]
    start: float
    forcing: dict[str, Series] = field(default_factory=dict)

    @property
    def moving(self) -> set[str]:
        """The names whose values change with time."""
        return {TIME.value, *self.rates, *self.forcing}

    def is_linear(self, *also: Node) -> bool:
        """Whether the rates, and these formulas, are linear with constant coefficients."""
        return all(
            formula.names.isdisjoint([TIME.value, *self.forcing]) and is_linear(formula, self.rates)
            for formula in (*self.rates.values(), *also)
        )

    def extended(self) -> System:
        """A copy to add states to."""
        return System(dict(self.rates), dict(self.initial), self.start, dict(self.forcing))

    def after(self, time: float, formula: Node, otherwise: Node = ZERO) -> Node:
        if time <= self.start:
            return formula
        return apply("where", apply("greater_equal", TIME, time), formula, otherwise)

    def add_integral(self, integrand: Node) -> Node:
        name = f"`state {len(self.rates)}`"
        self.rates[name], self.initial[name] = integrand, ZERO
        return variable(name)

    def add_rolling_mean(self, formula: Node, window: float, original: System) -> Node:
        """What leaves the window comes from a copy of the system that runs `window` behind."""
        behind = {name: variable(f"`{name} {window} ago`") for name in original.moving}
        behind[TIME.value] = TIME - window
        opens = self.start + window
        for name, rate in original.rates.items():
            self.rates[behind[name].value] = self.after(opens, substitute(rate, behind))
            self.initial[behind[name].value] = original.initial[name]
        for name, series in original.forcing.items():
            self.forcing[behind[name].value] = series.delayed(window)
        leaving = self.after(opens, substitute(formula, behind))
        return self.add_integral((formula - leaving) / window)


def requests_of(
    system: System, reducers: Sequence[Node], opens: float, end: float
) -> tuple[System, list[TimeReduction]]:
    """The system, extended by any rolling means, and a request for each time reducer."""
    extended, requests = system.extended(), []
    rolling: dict[Node, Node] = {}
    for reducer in reducers:
        if reducer.value == "rolling_mean":
            raise InputError(
                "rolling_mean() changes with time. Reduce it, as in time_max(rolling_mean(C, 8))."
            )
        inner = find("over_time", *reducer.args)
        for node in inner:
            if node.value != "rolling_mean" or find("over_time", *node.args):
                raise InputError(f"{node.value}() cannot stand inside another time reducer.")
            window = node.args[1]
            if window.op != "number" or not 0 < window.value < end - opens:
                raise InputError(
                    "the window of rolling_mean() must be a fixed number within the time span."
                )
            if node not in rolling:
                rolling[node] = extended.add_rolling_mean(node.args[0], window.value, system)
        longest = max((node.args[1].value for node in inner), default=0.0)
        requests.append(
            TimeReduction(reducer.value, replace(reducer.args[0], rolling), opens + longest)
        )
    return extended, requests


def hoisted(formulas: Sequence[Node], moving: set[str]) -> tuple[list[Node], Mapping[str, Node]]:
    """The formulas with their constant parts named, so that those are worked out only once."""

    def is_constant(node: Node) -> bool:
        return node.names.isdisjoint(moving)

    constants = [node for node in walk(*formulas, stop=is_constant) if is_constant(node)]
    # Whole numbers stay, so that x^3 compiles to products; others vary from job to job.
    constants = [n for n in constants if n.op != "number" or n not in map(number, range(-1, 5))]
    names = {node: variable(f"`constant {place}`") for place, node in enumerate(constants)}
    return [replace(each, names) for each in formulas], {v.value: k for k, v in names.items()}


class Accuracy(NamedTuple):
    rtol: float
    # A draw that needs more steps than this fails.
    most_steps: int = 200_000
