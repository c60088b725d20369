"""Parameters with one value for each label of a column."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod

from runner.config.keys.experiment import MAX_PARAMETERS
from runner.config.keys.parameters import Parameter
from runner.errors import InputError, suggestion
from runner.formula.tree import ONE, ZERO, Node, apply, number, variable
from runner.model.rows import groups_of
from runner.model.scope import Scope

# A formula of several such parameters is reported for each mix of labels, up to this many.
_MOST_MIXES = 200


@dataclass(frozen=True)
class ByLabel:
    """The tuples have an entry for each label."""

    column: str
    labels: tuple[str, ...]
    # The 0/1 column that marks the label's rows; its value's name, such as b[M]; and that value.
    tests: tuple[Node, ...]
    names: tuple[str, ...]
    meanings: tuple[Node, ...]

    @classmethod
    def of(
        cls, name: str, parameter: Parameter, scope: Scope, given: Mapping[str, Parameter]
    ) -> ByLabel:
        """`given` may fix one label's value, under its own name."""
        assert scope.table is not None and parameter.by
        column = scope.table.require(parameter.by, "by")
        labels = tuple(groups_of(scope.table, [column], "by").labels)
        if not 0 < len(labels) <= MAX_PARAMETERS:
            raise InputError(
                f"'{column}' has {len(labels):,} labels, and by takes 1 to {MAX_PARAMETERS}. For "
                "many curves, use group and shared."
            )
        baseline = parameter.baseline
        if baseline is not None and baseline not in labels:
            hint = suggestion(baseline, labels, "labels")
            raise InputError(f"the baseline '{baseline}' is not a label of '{column}'. {hint}")
        names = tuple(f"{name}[{label}]" for label in labels)
        fixed = {n: given[n].value for n in names if n in given}
        if baseline is not None:
            fixed[names[labels.index(baseline)]] = 0.0
        meanings = (
            variable(n) if (value := fixed.get(n)) is None else number(value) for n in names
        )
        tests = tuple(scope.has_label(column, label) for label in labels)
        return cls(column, labels, tests, names, tuple(meanings))

    @cached_property
    def formula(self) -> Node:
        pairs = zip(self.tests, self.meanings, strict=True)
        return sum((apply("where", test, value, 0) for test, value in pairs), ZERO)


def one_for_each_label(
    parameters: Mapping[str, Parameter], by_label: Mapping[str, ByLabel]
) -> dict[str, Parameter]:
    """Each label's value takes the range, bounds and prior, unless it was given its own."""
    spelt_out: dict[str, Parameter] = {}
    for name, parameter in parameters.items():
        if name not in by_label:
            spelt_out[name] = parameter
            continue
        common = parameter.model_copy(update={"by": None, "baseline": None})
        for meaning in by_label[name].meanings:
            if meaning.op == "name":
                spelt_out[meaning.value] = parameters.get(meaning.value, common)
    if len(spelt_out) > MAX_PARAMETERS:
        raise InputError(
            f"parameters: with one for each label there are {len(spelt_out)}; the limit is "
            f"{MAX_PARAMETERS}."
        )
    return spelt_out


def label_settings(
    name: str, formula: Node, by_label: Iterable[ByLabel]
) -> dict[str, dict[str, Node]]:
    """For each mix of labels that a formula depends on: its name, and the tests' values."""
    columns = {
        each.column: each
        for each in by_label
        if any(test.value in formula.names for test in each.tests)
    }
    if not columns or prod(len(each.labels) for each in columns.values()) > _MOST_MIXES:
        return {name: {}}
    settings = {}
    for mix in product(*(each.labels for each in columns.values())):
        settings[f"{name}[{', '.join(mix)}]"] = {
            test.value: ONE if label == chosen else ZERO
            for each, chosen in zip(columns.values(), mix, strict=True)
            for label, test in zip(each.labels, each.tests, strict=True)
        }
    return settings
