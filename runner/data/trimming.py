"""Remove the rows of a table's body that are not data. The index holds the row numbers."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from runner.data.cells import looks_numeric
from runner.data.layout import header_names, is_wordy
from runner.errors import InputError

_TAIL_ROWS = 50
_SUMMARY = re.compile(r"(grand )?(total|sum|mean|average|median|sd|stdev|sem?|count)s?:?", re.I)
_REMARK = re.compile(r"[^<>]\S* +\S|[~#]")


def _cells(row: pd.Series) -> list[str]:
    return ["" if pd.isna(cell) else str(cell) for cell in row]


def _without_later_tables(
    body: pd.DataFrame,
    names: Sequence[str],
    numeric: Collection[int],
    source: str,
    notes: list[str],
) -> pd.DataFrame:
    mixed = [place for place in numeric if not is_numeric_dtype(body[place])]
    if not mixed:
        return body
    cells = body[mixed[-1]].dropna().astype(str)
    repeats = []
    for number in cells.index[~cells.str.match(r"\s*[-+.,\d<>]")][:1000]:
        row, place = _cells(body.loc[number]), body.index.get_loc(number)
        before = body.index[max(place - 3, 0) : place + 1]  # type: ignore[operator]
        set_apart = before[-1] - before[0] >= len(before)
        if header_names(row)[: len(names)] == list(names):
            if set_apart:
                raise InputError(
                    f"{source}, row {number}: a second table starts here. Choose one with "
                    "data.range."
                )
            repeats.append(number)
        elif set_apart and is_wordy(row, numeric):
            gap = np.flatnonzero(np.diff(before) > 1)[0]
            notes.append(
                f"The table was taken to end at row {before[gap]}; another follows it (see "
                "data.range)."
            )
            return body.loc[: before[gap]].drop(repeats)
    return body.drop(repeats)


def _without_trailer(body: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    tail, end = body.tail(_TAIL_ROWS).dropna(how="all"), None
    for place in range(len(tail) - 1, 0, -1):
        row = tail.iloc[place].dropna()
        first, has_number = str(row.iloc[0]).strip(), any(looks_numeric(str(cell)) for cell in row)
        set_apart = tail.index[place] - tail.index[place - 1] > 1
        is_total = _SUMMARY.fullmatch(first) and (body[row.index[0]] == first).sum() == 1
        is_remark = row.index[0] == 0 and _REMARK.match(first) and (len(row) == 1 or ":" in first)
        if is_total or (
            not has_number
            and (is_remark or (set_apart and (row.index[0] == 0 and len(body.columns) > 1)))
        ):
            end = tail.index[place]
        elif has_number:
            break
    if end is not None:
        notes.append(f"The rows from {end} on were taken as closing remarks or totals, not data.")
        tail = tail[tail.index < end]
    return body.loc[: tail.index[-1]] if len(tail) else body


def trimmed(
    body: pd.DataFrame,
    names: Sequence[str],
    numeric: Collection[int],
    source: str,
    notes: list[str],
) -> pd.DataFrame:
    """In a table of one column, an empty row stays: it is a missing value."""
    if body.shape[1] > 1 and body[0].hasnans:
        body = body.dropna(how="all")
    return _without_trailer(_without_later_tables(body, names, numeric, source, notes), notes)
