"""What each name in a formula stands for."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from runner.data.dates import DATE
from runner.data.table import Table
from runner.errors import InputError, located, suggestion
from runner.execution.arrays import Array
from runner.formula.calls import label_test_name, resolve_call
from runner.formula.parse import parse
from runner.formula.tree import Node, apply, find, number, rewrite, variable, walk
from runner.formula.tree import replace as swap
from runner.formula.user import UserFunction

_SIDE_OF = "`side of`"


def is_side(name: str) -> bool:
    """Whether it is the column that says which readings of another are censored."""
    return name.startswith(_SIDE_OF)


class Scope:
    def __init__(
        self,
        table: Table | None,
        functions: Mapping[str, UserFunction],
        supplied: Collection[str] = (),
    ) -> None:
        self.supplied = list(supplied)
        self.table = table
        self.functions = functions
        self.meanings: dict[str, Node] = {}
        # Calls that the model supplies: each takes the call, with its arguments bound.
        self.macros: dict[str, Callable[[Node], Node]] = {}
        self.used: set[str] = set()
        self.label_tests: dict[str, tuple[str, str]] = {}
        # Names that hold only if the user has none so spelt.
        self.fallbacks: dict[str, Node] = {}
        # The limits and sides of the columns whose censoring is allowed for.
        self.censored: dict[str, Array] = {}
        # Columns that the model makes for itself.
        self.derived: dict[str, Array] = {}
        # Of those whose events the data record.
        self.subject_labels: Array | tuple[()] = ()
        # The calls of users' functions that ask for a generator.
        self.random_calls: dict[str, UserFunction] = {}
        # For each column that drives an ODE: a caution on its gaps, or nothing.
        self.forcing_gaps: dict[str, str] = {}

    def formula(self, text: str, key: str) -> Node:
        with located(key):
            return self.bind(parse(text))

    def bind(self, parsed: Node, local: Mapping[str, Node] | None = None) -> Node:
        parsed = self.with_own_streams(parsed)
        bound = self._with_dates(rewrite(parsed, partial(self._resolve, local or {})))
        for node in walk(bound):
            if node.op == "text":
                raise InputError(
                    f'"{node.value}" is text, which can only be compared with a column by == '
                    "or !=. Put `backticks` round a column's name."
                )
        return bound

    def _with_dates(self, formula: Node) -> Node:
        """Text such as "2023-06-01" becomes a number on the scale of the table's dates."""
        texts, table = [n for n in find("text", formula) if DATE.fullmatch(n.value)], self.table
        if not texts or table is None:
            return formula
        own = [name for name in table.columns if table.columns.count(name) == 1]
        columns = [name for name in own if name in formula.names] or own
        dated = [name for name in columns if name in table.dated or "dates" in table.kind(name)]
        if not dated:
            raise InputError(f'"{texts[0].value}" is a date, but no column here holds dates.')
        for name in dated if formula.names.intersection(own) else dated[:1]:
            table.numbers(name, is_time=True)
        return swap(formula, {each: number(table.number_of_date(each.value)) for each in texts})

    def _check_time_units(self, total: Node) -> None:
        table = self.table
        if table is None or table.spec.time_unit:
            return
        for clock, other in (total.args, total.args[::-1]):
            is_clock = (
                clock.op == "name"
                and clock.value in table.columns
                and table.kind(clock.value) == "clock"
            )
            if is_clock and any("dates" in table.kind(n) for n in other.names & {*table.columns}):
                raise InputError(
                    f"'{clock.value}' is counted in seconds, and dates in years. Give them one "
                    "unit, as in data.time_unit: days"
                )

    def _resolve(self, local: Mapping[str, Node], node: Node) -> Node:
        if node.op == "name":
            return local.get(node.value) or self.meaning(node.value)
        if node.op == "call":
            macro = self.macros.get(node.value) or self.macros.get(node.value.lower())
            macro = None if node.value in self.functions else macro
            return (
                macro(node)
                if macro
                else resolve_call(node, {**self.functions, **self.random_calls})
            )
        if node.op in ("equal", "not_equal") and any(arg.op == "text" for arg in node.args):
            return self._label_test(node)
        if node.op in ("add", "subtract"):
            self._check_time_units(node)
        return node

    def with_own_streams(self, parsed: Node) -> Node:
        """Each call of a function that asks for rng gets a generator, though two read alike."""
        random = {name for name, each in self.functions.items() if each.wants_rng}
        if not (random and any(n.op == "call" and n.value in random for n in walk(parsed))):
            return parsed
        args, name = tuple(map(self.with_own_streams, parsed.args)), parsed.value
        if parsed.op == "call" and name in random:
            function = replace(self.functions[name], site=len(self.random_calls))
            name = f"`random call {function.site}`"
            self.random_calls[name] = function
        return Node(parsed.op, args, name)

    def meaning(self, name: str) -> Node:
        self.used.add(name)
        if name in self.meanings:
            return self.meanings[name]
        if name in self.supplied:
            return variable(name)
        columns = self.table.columns if self.table is not None else []
        if name == "pi" and name not in columns:
            return number(math.pi)
        column = self.table.find(name) if self.table is not None else None
        if column is not None:
            return variable(column)
        if name in self.fallbacks:
            return self.fallbacks[name]
        problem = "a parameter or a defined quantity"
        if self.table is not None:
            problem = f"a column of {self.table.source}, {problem}"
        hint = suggestion(name, [*columns, *self.meanings, *self.supplied], "known names")
        hint += self.table.doubt_on(name) if self.table is not None else ""
        raise InputError(f"'{name}' is not {problem}. {hint}".strip())

    def _label_test(self, test: Node) -> Node:
        column, label = sorted(test.args, key=lambda arg: arg.op == "text")
        if self.table is None or column.op != "name" or column.value not in self.table.columns:
            return test
        name = label_test_name(column.value, label.value)
        if name not in self.label_tests:
            present = self.table.coded_labels(column.value)[1]
            if (
                DATE.fullmatch(label.value)
                and label.value[:4].isdigit()
                and "dates" in self.table.kind(column.value)
            ):
                return test
            if label.value not in present:
                hint = suggestion(label.value, present, "labels") + self.table.doubt_on(label.value)
                raise InputError(f'No row has {column.value} "{label.value}". {hint}')
        holds = self.has_label(column.value, label.value)
        return holds if test.op == "equal" else apply("logical_not", holds)

    def has_label(self, column: str, label: str) -> Node:
        name = label_test_name(column, label)
        self.label_tests[name] = (column, label)
        return variable(name)

    def side_of(self, name: str) -> Node | None:
        """The side of its limit on which each reading lies, if this column has censored ones.

        The column then stands for the limits, so the caller must allow for the censoring.
        """
        assert self.table is not None
        side = f"{_SIDE_OF}{name}"
        if name not in self.censored and name in self.table.columns:
            readings = self.table.censored_readings(name)
            self.censored |= dict(zip((name, side), readings, strict=True)) if readings else {}
        return variable(side) if name in self.censored else None

    def is_data(self, name: str) -> bool:
        in_table = self.table is not None and name in self.table.columns
        derived = name in self.label_tests or name in self.censored or name in self.derived
        return derived or (in_table and name not in (*self.meanings, *self.supplied))

    def values(self, name: str, is_time: bool = False) -> Array:
        """A column, or a test on one, as floats with NaN where it is missing."""
        assert self.table is not None
        if name in self.censored or name in self.derived:
            return (self.censored | self.derived)[name]
        if name not in self.label_tests:
            return self.table.numbers(name, is_time)
        column, label = self.label_tests[name]
        codes, labels = self.table.coded_labels(column)
        return np.append(labels == label, np.nan)[codes]
