"""States that change in time, with what drives them from outside."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from runner.dynamics.sources import TIME, Delayed, Source
from runner.execution.arrays import Array
from runner.formula.calculus import is_linear
from runner.formula.tree import ZERO, Node, apply, number, substitute, variable, walk
from runner.formula.tree import replace as swap

__all__ = ["TIME"]
# How often an event has already happened, and whose records it follows.
OCCURRENCE, SUBJECT = variable("`occurrence`"), variable("`subject`")


class Accuracy(NamedTuple):
    rtol: float
    # A draw that needs more steps than this fails.
    most_steps: int = 200_000
    # A state that falls below this share of its peak need no longer be held to `rtol`.
    floor: float = 0.0
    # Nor need one that has yet to reach this share of the largest state's. A long chain that starts
    # empty would otherwise take thousands of steps to leave zero.
    negligible: float = 0.0
    # Implicit steps are of a lower order, and may be held to this many times `rtol`. They take over
    # after so many explicit ones, even with no sign of stiffness.
    stiff_slack: float = 1.0
    most_explicit: int = 200_000


@dataclass(frozen=True)
class Event:
    # A formula of OCCURRENCE, which is infinite once there are no more, or NaN after its records.
    time: Node
    # The new values of some states.
    changes: Mapping[str, Node]
    # Variables of those formulas, by subject and occurrence; NaN after a subject's last.
    records: Mapping[str, Array] = field(default_factory=dict)

    @property
    def names(self) -> set[str]:
        names = self.time.names.union(*(each.names for each in self.changes.values()))
        own = {OCCURRENCE.value, *self.records}
        has_subjects = any(len(table) > 1 for table in self.records.values())
        return (set(names) - own) | ({SUBJECT.value} if has_subjects else set())


@dataclass
class System:
    # Each state's slope or, in a recurrence, its next value.
    rates: dict[str, Node]
    initial: dict[str, Node]
    start: float
    is_recurrence: bool = False
    sources: list[Source] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    # Such shares for some states, which may be above 1.
    floors: Mapping[str, float] = field(default_factory=dict)

    @property
    def stepwise(self) -> set[str]:
        """The names whose values hold from one stop to the next."""
        return {name for source in self.sources for name in source.names}

    @property
    def moving(self) -> set[str]:
        """The names whose values change with time."""
        spelt = (name for source in self.sources for name in source.formulas)
        return {TIME.value, *self.rates, *self.stepwise, *spelt}

    @property
    def inputs(self) -> set[str]:
        """The names that a draw must give."""
        formulas = (*self.rates.values(), *self.initial.values())
        used = set[str]().union(*(each.names for each in formulas))
        used = used.union(*(each.names for each in self.events))
        return used - self.moving

    def resolved(self, formula: Node) -> Node:
        """With any forcing that slopes spelt out as a line."""
        return substitute(formula, {k: v for s in self.sources for k, v in s.formulas.items()})

    def driven_by(self, sources: Sequence[Source]) -> System:
        system = replace(self.extended(), sources=list(sources))
        system.rates = {name: system.resolved(rate) for name, rate in self.rates.items()}
        system.events = [
            replace(each, changes={k: system.resolved(v) for k, v in each.changes.items()})
            for each in self.events
        ]
        return system

    def is_linear(self, *also: Node) -> bool:
        """Whether the rates, and these formulas, are linear with coefficients that hold."""
        return not self.is_recurrence and all(
            TIME.value not in formula.names
            and is_linear(formula, self.rates.keys() & formula.names)
            for formula in (*self.rates.values(), *also)
        )

    def extended(self) -> System:
        """A copy to add to."""
        rates, initial = dict(self.rates), dict(self.initial)
        return replace(
            self, rates=rates, initial=initial, sources=[*self.sources], events=[*self.events]
        )

    def _from(self, time: float, formula: Node, otherwise: Node = ZERO) -> Node:
        return apply("where", apply("greater_equal", TIME, time), formula, otherwise)

    def add_integral(self, integrand: Node) -> Node:
        total = variable(f"`state {len(self.rates)}`")
        self.rates[total.value] = total + integrand if self.is_recurrence else integrand
        self.initial[total.value] = ZERO
        return total

    def add_rolling_mean(self, formula: Node, window: float, original: System) -> Node:
        """What leaves the window comes from a copy of the system that runs `window` behind."""
        names = {name: f"`{name} {window} ago`" for name in (*original.rates, *original.stepwise)}
        behind = {name: variable(copy) for name, copy in names.items()}
        behind[TIME.value], opens = TIME - window, self.start + window
        if not self.moving.issuperset(names.values()):
            for name, rate in original.rates.items():
                still = behind[name] if self.is_recurrence else ZERO
                self.rates[names[name]] = self._from(opens, substitute(rate, behind), still)
                self.initial[names[name]] = original.initial[name]
            self.sources += [Delayed(each, window, self.start, names) for each in original.sources]
            for event in original.events:
                changes = {names[k]: substitute(v, behind) for k, v in event.changes.items()}
                self.events.append(Event(event.time + window, changes, event.records))
        leaving = self._from(opens, substitute(formula, behind))
        return self.add_integral((formula - leaving) / window)


def named_parts(
    formulas: Sequence[Node], is_part: Callable[[Node], bool], label: str
) -> tuple[list[Node], dict[str, Node]]:
    """The formulas with their largest such parts named, so that those are worked out apart."""
    parts = [node for node in walk(*formulas, stop=is_part) if is_part(node)]
    # Whole numbers stay, so that x^3 compiles to products; others vary from job to job.
    parts = [n for n in parts if n.op != "number" or n not in map(number, range(-1, 5))]
    names = {node: variable(f"`{label} {place}`") for place, node in enumerate(parts)}
    return [swap(each, names) for each in formulas], {v.value: k for k, v in names.items()}


def hoisted(
    formulas: Sequence[Node], moving: Collection[str]
) -> tuple[list[Node], dict[str, Node]]:
    return named_parts(formulas, lambda node: node.names.isdisjoint(moving), "constant")
