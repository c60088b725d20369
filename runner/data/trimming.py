"""Remove the rows of a table's body that are not data. The index holds the row numbers."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from runner.data.cells import looks_numeric
from runner.data.layout import header_names, is_wordy
from runner.data.table import name_key
from runner.errors import InputError, counted

_TAIL_ROWS = 50
_SUMMARY = re.compile(
    r"\s*(grand |sub-?|geo\w* ?)?(total|sum|mean|average|median|sd|st\.?dev|sem)s?:?\s*", re.I
)
# These may be real labels, so they count only after a row of the kind above.
_MORE_SUMMARY = re.compile(
    r"\s*(n|se|count|min\w*|max\w*|range|var\w*|%? ?(cv|rsd) ?\(?%?\)?):?\s*", re.I
)
_REMARK = re.compile(r"[^<>≤≥]\S* +\S|[~#]")


@dataclass(frozen=True)
class Trimmer:
    source: str
    names: Sequence[str]
    # The places of the columns that hold numbers.
    numeric: Collection[int]
    wanted: Collection[str]
    missing: Collection[str] | None
    notes: list[str]

    def trimmed(self, body: pd.DataFrame) -> pd.DataFrame:
        """In a table of one column, an empty row stays: it is a missing value."""
        if body.shape[1] > 1 and body[0].hasnans:
            body = body.dropna(how="all")
        return self._without_remarks(self._without_summaries(self._without_later_tables(body)))

    def _without_later_tables(self, body: pd.DataFrame) -> pd.DataFrame:
        mixed = [place for place in self.numeric if not is_numeric_dtype(body[place])]
        if not mixed:
            return body
        cells, repeats = body[max(mixed)].dropna().astype(str), []
        for number in cells.index[~cells.str.match(r"\s*[-+.,\d<>≤≥]")][:1000]:
            row = ["" if pd.isna(cell) else str(cell) for cell in body.loc[number]]
            before = body.loc[:number].index[-4:]
            set_apart = before[-1] - before[0] >= len(before)
            if header_names(row)[: len(self.names)] == list(self.names):
                if set_apart:
                    raise InputError(
                        f"{self.source}, row {number}: a second table starts here. Choose one "
                        "with data.range."
                    )
                repeats.append(number)
            elif set_apart and is_wordy(row, self.numeric, self.missing):
                end = before[np.flatnonzero(np.diff(before) > 1)[-1]]
                self.notes.append(
                    f"The table was taken to end at row {end}; another follows it (see data.range)."
                )
                return body.loc[:end].drop(repeats)
        return body.drop(repeats) if repeats else body

    def _without_summaries(self, body: pd.DataFrame) -> pd.DataFrame:
        """Rows such as Total or Mean, unless that word is a label that the experiment may use."""
        for place, name in enumerate(self.names[:3]):
            if is_numeric_dtype(body[place]):
                continue
            labels = [
                each
                for each in body[place]
                .iloc[[*range(min(len(body), 5000)), *range(-min(len(body), _TAIL_ROWS), 0)]]
                .unique()
                if isinstance(each, str)
            ]
            words = list(filter(_SUMMARY.fullmatch, labels))
            if not words:
                continue
            plain = body[place].isin(words)
            summary = plain | (
                body[place].isin(list(filter(_MORE_SUMMARY.fullmatch, labels))) & plain.cummax()
            )
            is_closing = (
                summary.iloc[-_TAIL_ROWS:].sum() == summary.sum() == body[place][summary].nunique()
            )
            in_use = name_key(name) in self.wanted and place not in self.numeric
            if (is_closing or not in_use) and not summary.all():
                self.notes.append(
                    f"{counted(int(summary.sum()), 'row')} of totals or means left out (the first "
                    f"is row {body.index[summary][0]})."
                )
                body = body[~summary]
        return body

    def _without_remarks(self, body: pd.DataFrame) -> pd.DataFrame:
        tail, end = body.tail(_TAIL_ROWS).dropna(how="all"), None
        for place in range(len(tail) - 1, 0, -1):
            row = tail.iloc[place].dropna()
            if any(looks_numeric(str(cell)) for cell in row):
                break
            first, set_apart = (
                str(row.iloc[0]).strip(),
                tail.index[place] - tail.index[place - 1] > 1,
            )
            is_remark = _REMARK.match(first) and (len(row) == 1 or ":" in first)
            if row.index[0] == 0 and (is_remark or (set_apart and len(body.columns) > 1)):
                end = tail.index[place]
        if end is not None:
            self.notes.append(f"The rows from {end} on were taken as closing remarks, not data.")
            tail = tail[tail.index < end]
        return body.loc[: tail.index[-1]] if len(tail) else body
