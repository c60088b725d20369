"""The rows to be fitted: response, predictors, weights and groups."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from runner.config.keys.analysis import DataAnalysisSpec
from runner.errors import InputError
from runner.execution.arrays import Array
from runner.formula.program import evaluate
from runner.formula.tree import ONE, Node, apply, find, replace, variable
from runner.model.controls import normalized
from runner.model.equations import Equations, Response
from runner.model.problem import Problem
from runner.model.responses import responses_of
from runner.model.rows import Groups, complete_rows, data_columns, groups_of, over_rows

# With several responses: the column that holds the number of each row's own.
RESPONSE = variable("`which response`")


@dataclass
class Observations:
    """Rows are sorted by group."""

    responses: list[Response]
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
        observed = self.responses[0].observed
        return np.asarray(evaluate(observed, dict.fromkeys(observed.names, readings)))

    def weight_at(self, predictor: str, x: Array, fitted: Array, like_rows: Array) -> Array:
        """The weight of a new reading; NaN if the weights come from other columns."""
        if not self.root_weight_formula.names:
            return np.ones(1) if self.root_weight is None else self.root_weight[like_rows] ** 2
        known = {predictor: x}
        if self.responses[0].observed.op == "name":
            known[self.responses[0].observed.value] = fitted
        unknown = dict.fromkeys(self.root_weight_formula.names, np.float64(np.nan))
        return np.asarray(evaluate(self.root_weight_formula, unknown | known) ** 2)

    @cached_property
    def response_codes(self) -> Array:
        return self.columns.get(RESPONSE.value, np.zeros(len(self.y))).astype(int)

    def rows_of(self, group: int) -> slice:
        return slice(self.starts[group], self.starts[group] + self.sizes[group])

    def padded_rows(self, groups: Array) -> tuple[Array, Array]:
        """Row indices by place and group, and which are real. Padding repeats a real row."""
        sizes = self.sizes[groups]
        place = np.arange(sizes.max())[:, None]
        return self.starts[groups] + np.minimum(place, sizes - 1), place < sizes


def _weight_formula(
    model: Equations, spec: DataAnalysisSpec, response: Response
) -> tuple[str, Node]:
    key, text = ("sigma", spec.sigma) if spec.sigma else ("weights", spec.weights)
    if isinstance(text, dict):
        if response.label not in text:
            raise InputError(f"{key}: there is no entry for {response.label}.")
        text = text[response.label]
    formula = model.scope.formula(text, key) if text else ONE
    if not formula.names.isdisjoint(model.unknowns):
        raise InputError(f"{key}: this can use columns and fixed values, not fitted parameters.")
    return key, formula


def observations(problem: Problem[DataAnalysisSpec], *labelled_by: Groups) -> Observations:
    groups = groups_of(problem.table, problem.spec.group, "group")
    responses = responses_of(problem, groups)
    if len(responses) > 1 and problem.spec.normalize:
        raise InputError("normalize: the model must have a single fitted line.")
    parts = [_observations_of(problem, each, groups, labelled_by) for each in responses]
    return parts[0] if len(parts) == 1 else _one_under_another(parts)


def _one_under_another(parts: list[Observations]) -> Observations:
    """Several responses become rows of one, told apart by a column."""
    order = np.argsort(np.concatenate([part.group for part in parts]), kind="stable")

    def joined(arrays: Iterable[Array]) -> Array:
        return np.concatenate(list(arrays))[order]

    predicted = parts[0].predicted
    for place, part in enumerate(parts[1:], start=1):
        predicted = apply("where", apply("equal", RESPONSE, place), part.predicted, predicted)
    names = dict.fromkeys(name for part in parts for name in part.columns)
    columns = {
        name: joined(part.columns.get(name, np.zeros(len(part.y))) for part in parts)
        for name in names
    }
    columns[RESPONSE.value] = joined(
        np.full(len(part.y), float(place)) for place, part in enumerate(parts)
    )
    weights = [part.root_weight for part in parts if part.root_weight is not None]
    ones = (
        np.ones(len(part.y)) if part.root_weight is None else part.root_weight for part in parts
    )
    return Observations(
        [part.responses[0] for part in parts],
        predicted,
        columns,
        joined(part.y for part in parts),
        joined(ones) if weights else None,
        RESPONSE if any(part.root_weight_formula.names for part in parts) else ONE,
        joined(part.group for part in parts),
        parts[0].groups,
        joined(part.positions for part in parts),
        [note for part in parts for note in part.notes],
    )


def _observations_of(
    problem: Problem[DataAnalysisSpec],
    response: Response,
    groups: Groups,
    labelled_by: Iterable[Groups],
) -> Observations:
    spec, model, table = problem.spec, problem.equations, problem.table
    weight_key, weight = _weight_formula(model, spec, response)
    time = table.require(spec.time, "time") if spec.time else None
    formulas = [response.observed, response.predicted, weight]
    columns = data_columns(model.scope, [*formulas, variable(time)] if time else formulas, time)
    for reducer in find("reduce", *formulas):
        for name in sorted(reducer.names & set(model.unknowns)):
            raise InputError(
                f"model: a reducer here can use columns, but not the parameter '{name}'."
            )
    if find("over_time", *formulas):
        raise InputError("model: a time reducer needs method: simulate.")
    samples, tables = None, {}
    if spec.normalize:
        samples, tables["controls"] = normalized(model.scope, spec.normalize, response, columns)
    kept, notes = complete_rows(table, columns, [groups, *labelled_by], samples)
    if samples is not None:
        groups = groups.among(samples)
        notes.append(
            f"{response.label} is in percent of the controls, in the results and in any sigma, "
            "weights or unknowns."
        )

    positions = np.flatnonzero(kept)
    positions = positions[np.argsort(groups.codes[positions], kind="stable")]
    group = groups.codes[positions]
    columns = {name: values[positions] for name, values in columns.items()}
    reducers = {
        node: variable(f"`{response.label} {n}`")
        for n, node in enumerate(find("reduce", *formulas))
    }
    columns |= {
        name.value: _by_group(reducer, columns, group) for reducer, name in reducers.items()
    }
    observed, predicted, weight = (replace(formula, reducers) for formula in formulas)

    def check(values: Array, valid: Array, key: str, problem: str) -> None:
        if not valid.all():
            row, value = table.frame.index[positions[np.argmin(valid)]], values[np.argmin(valid)]
            raise InputError(f"{key}: {problem}, but is {value:g} in row {row} of {table.source}.")

    y = over_rows(observed, columns, group.size)
    check(y, np.isfinite(y), "model", f"{response.label} must be a finite number")
    root_weight = None
    if spec.sigma or weight is not ONE:
        given = over_rows(weight, columns, group.size)
        check(
            given, np.isfinite(given) & (given > 0), weight_key, "it must be finite and above zero"
        )
        weight = ONE / weight if spec.sigma else apply("sqrt", weight)
        root_weight = over_rows(weight, columns, group.size)
    return Observations(
        [response],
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
