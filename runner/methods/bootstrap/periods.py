"""Periods of a series that a statistic compares. They stay in place while it is resampled."""

from collections.abc import Mapping

import numpy as np

from runner.execution.arrays import Array
from runner.formula.reducers import ALL_ROWS
from runner.formula.tree import Node, replace, variable, walk
from runner.inference.series import polynomial_basis
from runner.methods.bootstrap.resamples import Structure
from runner.methods.bootstrap.statistics import Statistics
from runner.model.rows import over_rows
from runner.model.statistic import is_row_level

# A condition that changes no more often than this marks periods, as a column of 'before' and
# 'after' does.
_MOST_CHANGES = 6


def with_periods_in_place(
    formulas: Mapping[str, Node],
    columns: Mapping[str, Array],
    structure: Structure,
    time: str | None,
) -> Statistics:
    """The rows are in order. `time` is the column that orders them, if one does."""
    marks, periods = dict[Node, Node](), dict[str, Array]()
    for reducer in (node for node in walk(*formulas.values()) if node.op == "reduce"):
        condition = reducer.args[0]
        reduced = {name for each in reducer.args[1:] for name in each.names}
        names = condition.names - {ALL_ROWS.value}
        if not names or condition in marks or not is_row_level(condition):
            continue
        holds = over_rows(condition, columns, structure.size) != 0
        is_steady = names.isdisjoint(reduced) and np.count_nonzero(np.diff(holds)) <= _MOST_CHANGES
        if names == {time} or is_steady:
            marks[condition] = variable(f"`period {len(marks)}`")
            periods[marks[condition].value] = holds * 1.0
    marked = {name: replace(formula, marks) for name, formula in formulas.items()}
    used = {name for formula in marked.values() for name in formula.names}
    resampled = {name: values for name, values in columns.items() if name in used}
    if not (periods and resampled):
        return Statistics(formulas, columns, structure)
    return Statistics(marked, resampled, structure, periods)


def baseline_basis(periods: Mapping[str, Array], time: Array, degree: int) -> Array:
    """Orthonormal columns for a level in each period and then a trend, its highest power last."""
    trend = polynomial_basis(time, degree)
    if not periods:
        return trend
    codes = np.unique(list(periods.values()), axis=1, return_inverse=True)[1].ravel()
    return np.linalg.qr(np.hstack([np.eye(codes.max() + 1)[codes], trend[:, 1:]]))[0]
