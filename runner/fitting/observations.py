"""The rows to be fitted: response, predictors, weights and groups."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from runner.arrays import Array
from runner.errors import InputError, suggestion
from runner.fitting.normalize import normalized
from runner.formula.program import evaluate
from runner.formula.tree import ONE, Node, apply, find, replace, variable
from runner.model.model import Model, Response
from runner.model.problem import Problem
from runner.model.rows import Groups, complete_rows, data_columns, groups_of, over_rows
from runner.spec.experiment import DataAnalysisSpec


@dataclass
class Observations:
    """Rows are sorted by group."""

    response: Response
    # The formula to fit, with each reducer replaced by a column that holds its value.
    predicted: Node
    columns: dict[str, Array]
    y: Array
    # The square root of each row's weight.
    root_weight: Array | None
    root_weight_formula: Node
    group: Array
    groups: Groups
    # Where each row stands in the table.
    positions: Array
    notes: list[str] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.group, minlength=len(self.groups))

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    def as_observed(self, readings: Array) -> Array:
        """Raw readings of the response, on the scale of the model's left side."""
        observed = self.response.observed
        return np.asarray(evaluate(observed, dict.fromkeys(observed.names, readings)))

    def weight_at(self, predictor: str, x: Array, fitted: Array) -> Array:
        """The weight of a new reading; NaN if the weights come from other columns."""
        known = {predictor: x}
        if self.response.observed.op == "name":
            known[self.response.observed.value] = fitted
        unknown = dict.fromkeys(self.root_weight_formula.names, np.float64(np.nan))
        return np.asarray(evaluate(self.root_weight_formula, unknown | known) ** 2)

    def rows_of(self, group: int) -> slice:
        return slice(self.starts[group], self.starts[group] + self.sizes[group])

    def padded_rows(self, groups: Array) -> tuple[Array, Array]:
        """Row indices by place and group, and which are real. Padding repeats a real row."""
        sizes = self.sizes[groups]
        place = np.arange(sizes.max())[:, None]
        return self.starts[groups] + np.minimum(place, sizes - 1), place < sizes


def single_response(model: Model) -> Response:
    if not model.responses:
        table = model.scope.table
        assert table is not None
        if not model.definitions:
            raise InputError("model: give the equation to fit, such as y = a + b*x.")
        name = next(iter(model.definitions))
        hint = suggestion(name, table.columns, "columns")
        raise InputError(f"model: {table.source} has no column '{name}' to fit. {hint}")
    for response in model.responses:
        if response.predicted.names.isdisjoint(model.unknowns):
            raise InputError(
                f"model: the line for {response.label} has nothing to fit. Give a parameter a "
                "range or 'free' or, to define a quantity, use a name that is not a column."
            )
    if len(model.responses) > 1:
        raise InputError("model: only one line may have a data column on its left.")
    return model.responses[0]


def _weight_formula(model: Model, spec: DataAnalysisSpec) -> tuple[str, Node]:
    key, text = ("sigma", spec.sigma) if spec.sigma else ("weights", spec.weights)
    formula = model.scope.formula(text, key) if text else ONE
    if not formula.names.isdisjoint(model.unknowns):
        raise InputError(f"{key}: this can use columns and fixed values, not fitted parameters.")
    return key, formula


def observations(problem: Problem[DataAnalysisSpec], *labelled_by: Groups) -> Observations:
    spec, model, table = problem.spec, problem.model, problem.table
    response = single_response(model)
    weight_key, weight = _weight_formula(model, spec)
    time = table.require(spec.time, "time") if spec.time else None
    formulas = [response.observed, response.predicted, weight]
    columns = data_columns(model.scope, [*formulas, variable(time or "")], time)
    groups = groups_of(table, spec.group, "group")
    samples, tables = None, {}
    if spec.normalize:
        samples, tables["controls"] = normalized(model.scope, spec.normalize, response, columns)
    kept, notes = complete_rows(table, columns, [groups, *labelled_by], samples)
    if samples is not None:
        groups = groups.among(samples)

    positions = np.flatnonzero(kept)
    positions = positions[np.argsort(groups.codes[positions], kind="stable")]
    group = groups.codes[positions]
    columns = {name: values[positions] for name, values in columns.items()}
    reducers = {node: variable(f"`{n}`") for n, node in enumerate(find("reduce", *formulas))}
    columns |= {
        name.value: _by_group(reducer, columns, group) for reducer, name in reducers.items()
    }
    observed, predicted, weight = (replace(formula, reducers) for formula in formulas)

    def checked(values: Array, valid: Array, key: str, problem: str) -> Array:
        if not valid.all():
            row = table.frame.index[positions[np.argmin(valid)]]
            value = values[np.argmin(valid)]
            raise InputError(f"{key}: {problem}, but is {value:g} in row {row} of {table.source}.")
        return values

    y = over_rows(observed, columns, group.size)
    checked(y, np.isfinite(y), "model", f"{response.label} must be a finite number")
    root_weight = None
    if weight is not ONE:
        given = over_rows(weight, columns, group.size)
        checked(
            given, np.isfinite(given) & (given > 0), weight_key, "it must be finite and above zero"
        )
        weight = ONE / weight if spec.sigma else apply("sqrt", weight)
        root_weight = over_rows(weight, columns, group.size)
    return Observations(
        response,
        predicted,
        columns,
        y,
        root_weight,
        weight,
        group,
        groups,
        positions,
        notes,
        tables,
    )


def _by_group(reducer: Node, columns: Mapping[str, Array], group: Array) -> Array:
    edges = np.flatnonzero(np.diff(group, prepend=-1, append=-1))
    parts = [
        over_rows(
            reducer, {name: values[start:end] for name, values in columns.items()}, end - start
        )
        for start, end in zip(edges[:-1], edges[1:], strict=True)
    ]
    return np.concatenate(parts)
