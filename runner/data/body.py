"""Which of the rows under a header are its data. A row goes only if it cannot be one."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from runner.config.keys.data import DataSpec
from runner.data import cells
from runner.data.layout import VALUE, header_names
from runner.data.names import chosen_places, name_key, numbered, setting
from runner.data.sheets import Grid
from runner.errors import InputError, counted

_UNIT = re.compile(
    r"[(\[°%].*|(?![\d.,]+ ?[^\W\d]).+/.+|-+"
    r"|[pnuµμmcdk]?(M|mol|g|[Ll]|m|s|V|A|Pa|Hz|W)|h|hr|min|days?|pp[mb]|mmHg|AU"
    r"|OD|R[FL]U|deg ?[CF]?|\d*[sdn]|10\^.*"
)
_TAIL_ROWS = 50
Row = Sequence[str]


def _filled(row: Row) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def _text_cells(column: pd.Series) -> pd.Series:
    """pandas reads in chunks, so a long column may hold both numbers and text."""
    if column.dtype == object:
        column = column[pd.to_numeric(column, "coerce").isna()]
    return (column[:0] if is_numeric_dtype(column) else column.dropna()).astype(str)


def _texts(rows: pd.DataFrame) -> list[list[str]]:
    filled = rows.astype(object).fillna("").to_numpy().tolist()
    return [[str(cell).removesuffix(".0") for cell in row] for row in filled]


def _without(frame: pd.DataFrame, rows: list[int]) -> pd.DataFrame:
    return frame[~frame.index.isin(rows)] if rows else frame


def typed_places(rows: Grid) -> list[int]:
    """The columns that hold numbers, dates or times, going by their first rows."""
    values, words = np.zeros((2, max(map(len, rows), default=0)))
    for row in rows:
        for place, cell in enumerate(row):
            values[place] += bool(VALUE.fullmatch(cell))
            words[place] += bool(re.search(r"[^\W\d]{3}", cell)) and not VALUE.fullmatch(cell)
    return np.flatnonzero((values > 0) & (4 * values >= words)).tolist()


@dataclass(frozen=True)
class Body:
    source: str
    spec: DataSpec
    names: Sequence[str]
    typed: Sequence[int]
    notes: list[str]

    def _typed_cells(self, row: Row) -> list[str]:
        filled = _filled([row[place] for place in self.typed if place < len(row)])
        return [cell for cell in filled if cell not in (*cells.MISSING, *(self.spec.missing or ()))]

    def _values(self, row: Row) -> int:
        """A word such as ND is a reading too."""
        return sum(
            bool(VALUE.fullmatch(cell) or cells.BEYOND_A_LIMIT.fullmatch(cell))
            or bool(cells.SHEET_ERROR.fullmatch(cell))
            for cell in self._typed_cells(row)
        )

    def _is_wordy(self, row: Row) -> bool:
        """One word where a number belongs could be a reading; several make a heading or remark."""
        words = {cell for cell in self._typed_cells(row) if re.match(r"[^\W\d]|[(\[°%]", cell)}
        return len(words) > max(2 * self._values(row), 1)

    def after_units(self, head: Grid, first: int) -> int:
        """The place of the first row below any that give units or formats."""
        for number, row in enumerate(head[first : first + 4], first + 1):
            has_unit = any(map(_UNIT.fullmatch, self._typed_cells(row)))
            if not self._values(row) and (has_unit or self._is_wordy(row)) and row[0][:1] != "#":
                first = number
                self.notes.append(f"Row {number} was taken as units, not data.")
            elif _filled(row):
                break
        return first

    def _odd_rows(self, frame: pd.DataFrame) -> dict[int, list[str]]:
        """Those that may not be data. Nearly always there are none, and that is quick to see."""
        first, leading = _text_cells(frame[0]), _text_cells(frame[self.typed[0]])
        gaps = np.flatnonzero(frame[self.typed[0]].isna())
        is_apart = frame.index[gaps] != frame.index[gaps - 1] + 1
        odd = frame.index[gaps[is_apart | (gaps >= len(frame) - _TAIL_ROWS)]].union(
            leading.index[~leading.str.fullmatch(VALUE.pattern)]
        )
        odd = odd.union(first.index[first.str.startswith("#") | (first == self.names[0])])
        return dict(zip(odd, _texts(frame.loc[odd]), strict=True))

    def _is_comment(self, number: int, row: Row) -> bool:
        """Not a label such as #3. One that holds data may be a flagged row or a deleted one."""
        first = row[0].strip()
        if not first.startswith("#") or first == "#N/A" or cells.SHEET_ERROR.fullmatch(first):
            return False
        if not self._values(row) or len(_filled(row)) > len(self.names) or self._is_wordy(row):
            return not re.fullmatch(r"#\d+", first)
        if self.spec.commented or (0 in self.typed and re.match(r"#\s|#$", first)):
            return self.spec.commented != "use"
        if re.fullmatch(r"# ?\d+", first):
            return False
        raise InputError(
            f"{self.source}, row {number}: it starts with # but holds data. Add "
            "data.commented: skip or data.commented: use"
        )

    def trimmed(self, frame: pd.DataFrame, above: Grid, wanted: Collection[str]) -> pd.DataFrame:
        """`above` is all that comes before it in the file."""
        kept = frame.dropna(how="all") if frame[0].hasnans else frame
        if self.typed and ((odd := self._odd_rows(kept)) or self.spec.read):
            kept = self._without_others(kept, odd, above, wanted)
        if len(self.names) > 1 or kept.empty:
            return kept
        # In a table of one column, an empty row is a missing value.
        return frame[frame[0].isna() | frame.index.isin(kept.index)].loc[: kept.index[-1]]

    def _without_others(
        self, frame: pd.DataFrame, odd: dict[int, list[str]], above: Grid, wanted: Collection[str]
    ) -> pd.DataFrame:
        header = _filled(self.names)
        seen = [_filled(row) for row in above if _filled(header_names(row)) != header]
        repeats = [n for n, row in odd.items() if not self._values(row) and _filled(row) in seen]
        comments = [n for n, row in odd.items() if self._is_comment(n, row)]
        if held := [number for number in comments if self._values(odd[number])]:
            self.notes.append(
                f"{counted(len(held), 'row')} left out for starting with # (the first is row "
                f"{held[0]})."
            )
        frame = _without(frame, [*repeats, *comments])
        if self.spec.commented and 0 in self.typed:
            frame[0] = frame[0].astype(str).str.lstrip("# ")
        title = next((" ".join(row) for row in reversed(seen) if row), "")
        frame = self._chosen_table(frame, odd, title, wanted)
        return self._before_the_end(frame, odd)

    def _is_title(self, row: Row) -> bool:
        return len(_filled(row)) < min(len(self.names), 2) or not self._values(row)

    def _chosen_table(
        self, frame: pd.DataFrame, odd: dict[int, list[str]], title: str, wanted: Collection[str]
    ) -> pd.DataFrame:
        """The same header straight after data continues a table. Under a title, it starts one."""
        own = set(map(name_key, self.names)).intersection(wanted)
        starts, titles, repeats = [0], [title], []
        for number, row in odd.items():
            names = header_names(row)
            is_same = _filled(names) == _filled(self.names)
            is_alike = own and names[0] == self.names[0] and own <= set(map(name_key, names))
            if not (is_same or is_alike):
                continue
            before = _texts(frame.loc[: number - 1].tail(1))
            title = " ".join(_filled(before[0])) if before and self._is_title(before[0]) else ""
            if is_same and not title:
                repeats.append(number)
            else:
                starts.append(number + 1)
                titles.append(title)
        if len(starts) > 1 and not self.spec.read:
            raise InputError(
                f"{self.source} holds several tables of these columns: {numbered(titles)}. Choose "
                "cells with data.range, or a table as in data.read: 1"
            )
        read = self.spec.read
        which = chosen_places("read", read, titles, self.source)[0] if read else 0
        frame = _without(frame, repeats).loc[starts[which] :]
        if which + 1 == len(starts):
            return frame
        return frame.loc[: starts[which + 1] - 2].iloc[: -1 if titles[which + 1] else None]

    def _before_the_end(self, frame: pd.DataFrame, odd: dict[int, list[str]]) -> pd.DataFrame:
        """Remarks or another table may follow, if nothing after them could be more of this one."""
        is_odd = frame.index.isin(list(odd))
        data = np.flatnonzero(~is_odd & frame[self.typed[0]].notna().to_numpy())
        opening, was_apart, opened_before = 0, False, -1
        for place in (np.flatnonzero(is_odd[1:]) + 1).tolist():
            row, next_data = odd[frame.index[place]], int(np.searchsorted(data, place))
            is_apart = frame.index[place] > frame.index[place - 1] + 1
            if opened_before != next_data:
                if not self._is_remark(row, is_apart):
                    continue
                opening, was_apart, opened_before = place, is_apart, next_data
            following = frame.iloc[data[next_data : next_data + 1]]
            is_header = self._is_wordy(row) and len(_filled(row)) >= following.count().sum()
            if (
                was_apart
                and is_header
                and opening == place
                and self._could_go_on(frame[:place], following)
            ):
                number = frame.index[place]
                raise InputError(
                    f"{self.source}, row {number}: it has words where numbers belong, and more "
                    "rows "
                    "follow. Correct it or, if the table ends there, add "
                    f"{setting('range', f':{number - 1}')}"
                )
            if following.empty or (was_apart and is_header):
                self.notes.append(
                    f"From row {frame.index[opening]} on are remarks or another table, which were "
                    "not read (see data.range)."
                )
                return frame.iloc[:opening]
        return frame

    def _could_go_on(self, before: pd.DataFrame, following: pd.DataFrame) -> bool:
        """Whether the next row is like the others, and has a new label or a higher number."""
        if following.empty:
            return False
        (row,), earlier = _texts(following), [each[0] for each in _texts(before.tail(_TAIL_ROWS))]
        is_alike = len(_filled(row)) == len(_filled(self.names))
        last, first = pd.to_numeric(pd.Series([earlier[-1], row[0]]), "coerce")
        is_new = row[0] not in earlier and not first < last and np.isnan(first) == np.isnan(last)
        return is_alike and is_new and self._values(row) == len(self.typed)

    def _is_remark(self, row: Row, is_apart: bool) -> bool:
        filled = _filled(row)
        if not filled or 2 * self._values(row) > (len(self.typed) if is_apart else 0):
            return False
        if len(self.names) == 1:
            return ":" in filled[0] or (is_apart and " " in filled[0] and not self._values(row))
        is_no_label = 0 in self.typed or not re.search(r"\w", row[0])
        is_title = len(filled) == 1 and bool(row[0]) and (is_apart or is_no_label)
        return is_title or self._is_wordy(row) or (":" in row[0] and not VALUE.fullmatch(row[0]))
