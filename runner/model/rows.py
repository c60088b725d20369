"""The rows that an analysis uses, as arrays, with the others counted."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from runner.data.table import Table
from runner.errors import InputError, counted
from runner.execution.arrays import Array
from runner.formula.program import evaluate
from runner.formula.reducers import ALL_ROWS
from runner.formula.tree import Node, rewrite
from runner.formula.user import PythonFunction, UserFunction
from runner.model.scope import Scope

# Beyond this size, or its inverse, sums of squares overflow.
_LARGEST_SIZE = 1e120


@dataclass(frozen=True)
class Groups:
    """A code for each row (-1 where a label is missing), numbered in order of appearance."""

    codes: Array
    labels: Array
    # With several grouping columns, each one's value for every group.
    parts: dict[str, Array]

    def __len__(self) -> int:
        return len(self.labels)

    def among(self, rows: Array) -> "Groups":
        """Only the groups that have one of these rows."""
        present = np.unique(self.codes[rows & (self.codes >= 0)])
        renumbered = np.full(len(self) + 1, -1)
        renumbered[present] = np.arange(present.size)
        parts = {column: values[present] for column, values in self.parts.items()}
        return Groups(renumbered[self.codes], self.labels[present], parts)

    def with_parts(self, table: pd.DataFrame) -> pd.DataFrame:
        """Add the group.<column> columns."""
        for column, values in self.parts.items():
            lookup = dict(zip(self.labels, values, strict=True))
            table[f"group.{column}"] = table["group"].map(lookup).fillna("")
        return table


def _note_near_twins(table: Table, column: str, labels: Array) -> None:
    seen: dict[str, str] = {}
    for label in labels:
        twin = seen.setdefault(label.casefold().rstrip("."), label)
        if twin != label:
            note = f"'{column}' has both '{twin}' and '{label}', which were kept apart as typed."
            table.note(note)
            return


def groups_of(table: Table, names: Sequence[str], key: str) -> Groups:
    if not names:
        return Groups(np.zeros(len(table), dtype=int), np.array([""], dtype=object), {})
    columns = list(dict.fromkeys(table.require(name, key) for name in names))
    coded = [table.coded_labels(column) for column in columns]
    for column, (_, spellings) in zip(columns, coded, strict=True):
        _note_near_twins(table, column, spellings)
    if len(columns) == 1:
        return Groups(*coded[0], {})
    present = np.all([codes >= 0 for codes, _ in coded], axis=0)
    combined, distinct = pd.MultiIndex.from_arrays([c[present] for c, _ in coded]).factorize()
    codes = np.full(len(table), -1)
    codes[present] = combined
    codes_in_group = np.array(distinct.tolist(), dtype=int).reshape(-1, len(columns)).T
    parts = {column: coded[level][1][codes_in_group[level]] for level, column in enumerate(columns)}
    labels = [
        ", ".join(f"{column}={value}" for column, value in zip(columns, values, strict=True))
        for values in zip(*parts.values(), strict=True)
    ]
    return Groups(codes, np.array(labels, dtype=object), parts)


def data_columns(
    scope: Scope, formulas: Iterable[Node], dated: str | None = None
) -> dict[str, Array]:
    """The columns that some formulas use, over all rows. `dated` is the one that is `time`."""
    names = sorted({name for formula in formulas for name in formula.names})
    return {name: scope.values(name, name == dated) for name in names if scope.is_data(name)}


def check_sizes(columns: Mapping[str, Array]) -> None:
    for name, values in columns.items():
        size = np.abs(values).max()
        if size > _LARGEST_SIZE or 0 < size < 1 / _LARGEST_SIZE:
            raise InputError(
                f"the size of {name}, {size:.3g}, is too extreme to compute with. Use other units."
            )


def over_rows(formula: Node, columns: Mapping[str, Array], size: int) -> Array:
    values = evaluate(formula, {**columns, ALL_ROWS.value: np.ones(size)})
    return np.broadcast_to(values, (size,))


def condition_rows(scope: Scope, text: str, key: str) -> Array:
    """Where a condition on the data holds."""
    assert scope.table is not None
    condition = scope.formula(text, key)
    if not all(scope.is_data(name) for name in condition.names - {ALL_ROWS.value}):
        raise InputError(f"{key}: a condition on rows can only use columns.")
    columns = data_columns(scope, [condition])
    # A blank is no label, and differs from any number: `flag != "bad"` keeps the unmarked rows.
    columns |= {
        name: np.nan_to_num(columns[name]) for name in columns.keys() & scope.label_tests.keys()
    }
    differs = PythonFunction("!=", np.not_equal)
    condition = rewrite(
        condition, lambda node: Node("user", node.args, differs) if node.op == "not_equal" else node
    )
    holds = over_rows(condition, columns, len(scope.table))
    if key == "data.where" and (undecided := int(np.isnan(holds).sum())):
        scope.table.notes.append(
            f"{counted(undecided, 'row')} left out, with no value to test in data.where."
        )
    if not (np.abs(holds) > 0).any():
        raise InputError(f"{key}: no row of {scope.table.source} meets '{text}'.")
    return np.abs(holds) > 0


def filtered(table: Table, functions: Mapping[str, UserFunction]) -> Table:
    """With the computed columns added, and only the rows that `where` keeps."""
    for name, text in (table.spec.compute or {}).items():
        if name in table.columns:
            raise InputError(
                f"data.compute.{name}: {table.source} has a column of this name already."
            )
        scope = Scope(table, functions)
        formula = scope.formula(text, f"data.compute.{name}")
        values = over_rows(formula, data_columns(scope, [formula]), len(table))
        if len(formula.names & table.dated) == 1:
            table.dated.add(name)
        table = replace(
            table, frame=table.frame.assign(**{name: values}), computed=(*table.computed, name)
        )
    if not table.spec.where:
        return table
    kept = condition_rows(Scope(table, functions), table.spec.where, "data.where")
    table.notes.append(f"data.where keeps {kept.sum():,} of {counted(len(table), 'row')}.")
    return table.select(kept)


def complete_rows(
    table: Table,
    columns: Mapping[str, Array],
    groupings: Iterable[Groups],
    among: Array | None = None,
) -> tuple[Array, list[str]]:
    """Which rows have every value that is needed, and a note on those that do not."""
    among = np.ones(len(table), dtype=bool) if among is None else among
    gaps = {name: np.isnan(values) & among for name, values in columns.items()}
    gaps |= {"a label": np.any([each.codes < 0 for each in groupings], axis=0) & among}
    kept = among & ~np.any(list(gaps.values()), axis=0)
    lacking = ", ".join(name for name, gap in gaps.items() if gap.any())
    if not kept.any():
        raise InputError(f"No row of {table.source} is complete: values are missing in {lacking}.")
    left_out = table.frame.index[among & ~kept]
    if not len(left_out):
        return kept, []
    listed = ", ".join(map(str, left_out[:8])) + (", ..." if len(left_out) > 8 else "")
    return kept, [
        f"{counted(len(left_out), 'row')} left out, with no value for {lacking} ({listed})."
    ]
