"""Find the columns that may mark subjects, days or plates."""

import re
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from runner.data.table import Table
from runner.execution.arrays import Array

_UNITS = re.compile(
    r"(?<![a-z])(id|subj|subject|animal|patient|person|donor|mouse|rat|litter|cage|tank|plate|day|"
    r"batch|run|exp|expt|experiment|site|lab|rep|replicate|block|cluster|assay)(?![a-z])"
)
_MOST_COLUMNS = 50
# Text with this many labels is taken for identifiers rather than for a trait such as sex.
_LEAST_IDENTIFIERS = 5
# A label stands in one block of the file if it has fewer runs than this, on average; and a design
# is balanced if its labels have this share of the cells, equally often.
_MOST_RUNS, _LEAST_FILLED = 1.5, 0.75


def _is_named_as_a_unit(name: str) -> bool:
    return bool(_UNITS.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _combined(*codes: Array) -> Array:
    combined = codes[0]
    for each in codes[1:]:
        combined = pd.factorize(combined * (each.max() + 1) + each)[0]
    return combined


def _count(codes: Array) -> int:
    return int(np.count_nonzero(np.bincount(codes)))


def _follows_from(labels: Array, response: Array) -> bool:
    """As a class such as 'responder' does: no two labels' readings overlap."""
    ordered = labels[np.argsort(response, kind="stable")]
    return np.count_nonzero(np.diff(ordered)) + 1 == _count(labels)


def _restates(units: Array, groups: Array, cells: Array) -> bool:
    """Whether the labels only recode the predictors, or cut them into ranges."""
    places = _combined(groups, cells)
    if _count(places) < _count(_combined(places, units)):
        return False
    runs = np.count_nonzero(np.diff(units[np.lexsort((cells, groups))])) + 1
    return bool(2 * _count(places) <= len(places) or runs < _MOST_RUNS * _count(units))


def _is_by_design(units: Array, groups: Array, cells: Array, positions: Array) -> bool:
    in_file = units[np.lexsort((positions, groups))]
    if np.count_nonzero(np.diff(in_file)) + 1 < _MOST_RUNS * _count(units):
        return True
    filled = np.bincount(_combined(units, cells))
    possible = _count(units) * _count(cells) / _count(groups)
    return bool(np.count_nonzero(filled == np.median(filled)) >= _LEAST_FILLED * possible)


def repeat_marks(
    table: Table,
    used: Collection[str],
    *,
    positions: Array,
    groups: Array,
    cells: Array,
    response: Array,
    least_labels: int = 2,
) -> Iterator[tuple[str, Array]]:
    """Such columns' names, and their codes in the rows at `positions`.

    Rows of one group that agree in all the predictors are one of `cells`. Columns that are
    named as units come first; any other needs `least_labels`.
    """
    names = table.frame.columns
    unused = [each for each in names[~names.duplicated(False)] if each not in used]
    for name in sorted(unused, key=_is_named_as_a_unit, reverse=True)[:_MOST_COLUMNS]:
        column = table.frame[name]
        sample = column.iloc[positions[:2000]]
        if 2 * sample.nunique() > len(sample) == len(positions) or sample.nunique() > 1900:
            continue
        codes = pd.factorize(column.iloc[positions], use_na_sentinel=False)[0]
        units, places = _combined(groups, codes), _combined(groups, cells)
        if not _count(groups) < _count(units) <= len(units) / 2:
            continue
        if _restates(units, groups, cells):
            continue
        are_identifiers = not is_numeric_dtype(column) and codes.max() + 1 >= _LEAST_IDENTIFIERS
        if _is_named_as_a_unit(name) or (
            codes.max() + 1 >= least_labels
            and (are_identifiers or _is_by_design(units, groups, places, positions))
            and not _follows_from(codes, response)
        ):
            table.marks.add(name)
            yield name, codes
