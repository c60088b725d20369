"""A table whose columns are interpreted only when, and as, an experiment uses them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NoReturn

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_dtype, is_numeric_dtype, is_timedelta64_dtype

from runner.config.keys.data import SECONDS, DataSpec
from runner.data import cells, dates
from runner.data.names import name_key, setting
from runner.errors import InputError, suggestion
from runner.execution.arrays import Array


@dataclass(frozen=True)
class Table:
    # Indexed by the row numbers that the user would see in the file.
    frame: pd.DataFrame
    source: str
    spec: DataSpec
    # Gives a column as it was typed, where the reader has already made numbers of it.
    as_typed: Callable[[str], pd.Series] | None = None
    decimal_hint: str | None = None
    notes: list[str] = field(default_factory=list)
    # For a column of stacked cells: the column that says where in the row each came from.
    origins: dict[str, str] = field(default_factory=dict)
    # The origin and zone of the first dates to be read, which all others then share.
    calendar: dict[str, float] = field(default_factory=dict)
    # The columns that were read as dates.
    dated: set[str] = field(default_factory=set)
    computed: tuple[str, ...] = ()
    # The columns that have been read, those that may mark repeats, and those read as typed.
    used: set[str] = field(default_factory=set)
    marks: set[str] = field(default_factory=set)
    typed: dict[str, pd.Series] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def columns(self) -> list[str]:
        return list(self.frame.columns)

    def find(self, name: str) -> str | None:
        """The column of exactly this name or, failing that, the one in another letter case."""
        matches = [column for column in self.columns if column == name] or [
            column for column in self.columns if name_key(column) == name_key(name)
        ]
        if len(matches) > 1:
            raise InputError(
                f"{self.source} has more than one column named '{name}'. Name the columns with "
                "data.names, or stack them with data.wide."
            )
        return matches[0] if matches else None

    def require(self, name: str, key: str) -> str:
        column = self.find(name.strip("`"))
        if column is None:
            hint = suggestion(name, self.columns, "columns")
            raise InputError(
                f"{key}: {self.source} has no column '{name}'. {hint}{self.doubt_on(name)}"
            )
        return column

    def doubt_on(self, name: str) -> str:
        """A name may be missed because the file's encoding was misjudged."""
        return "".join(f" {n}" for n in self.notes if "data.encoding" in n and not name.isascii())

    def select(self, rows: Array | slice) -> "Table":
        return replace(self, frame=self.frame.iloc[rows])

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def reject(self, column: str, place: int, problem: str) -> NoReturn:
        row, cell = self.frame.index[place], self.frame[column].iloc[place]
        if column in self.origins:
            column = self.frame[self.origins[column]].iloc[place]
        raise InputError(f"{self.source}, row {row}, column '{column}': '{cell}' {problem}")

    def coded_labels(self, column: str) -> tuple[Array, Array]:
        """Codes, and the labels as typed. NA may be a label, so only a blank is missing (-1)."""
        values = self.frame[column]
        is_as_typed = column in self.computed or (values.dtype == "str" and not values.hasnans)
        self.used.add(column)
        if self.as_typed and not is_as_typed:
            if column not in self.typed:
                self.typed[column] = self.as_typed(column)
            values = self.typed[column].loc[self.frame.index]
        codes, labels = self._coded(values, ("",))
        for code in np.flatnonzero(labels.str.fullmatch(cells.SHEET_ERROR.pattern)):
            self.reject(column, int(np.argmax(codes == code)), "is a spreadsheet's error.")
        return codes, labels.to_numpy(object)

    def _coded(self, values: pd.Series, missing: tuple[str, ...]) -> tuple[Array, pd.Series]:
        codes, distinct = pd.factorize(values)
        texts = pd.Series(distinct).astype(str).str.strip()
        texts = texts if texts.str.isascii().all() else texts.str.normalize("NFC")
        merged, labels = pd.factorize(
            texts.mask(texts.isin([*missing, *(self.spec.missing or ())]))
        )
        return np.append(merged, -1)[codes], pd.Series(labels)

    def _distinct_cells(self, column: str) -> tuple[Array, pd.Series, cells.Reject]:
        codes, texts = self._coded(self.frame[column], cells.MISSING)
        for mark in sorted(self.spec.strip or (), key=len, reverse=True):
            texts = texts.str.removeprefix(mark).str.removesuffix(mark).str.strip()

        def reject(code: int, problem: str) -> NoReturn:
            self.reject(column, int(np.argmax(codes == code)), problem)

        return codes, texts, reject

    def kind(self, column: str) -> str:
        """'dates', 'clock' or 'other'. A date may be a number such as 20200331."""
        values = self.frame[column]
        if is_datetime64_dtype(values) or is_timedelta64_dtype(values):
            return "dates" if is_datetime64_dtype(values) else "clock"
        if is_numeric_dtype(values) and not 15000101 <= values[:99].astype(float).max() <= 22001231:
            return "other"
        texts = self._coded(values.dropna()[:1000], cells.MISSING)[1]
        if len(texts) and texts.str.fullmatch(dates.COMPACT).all():
            return "compact dates"
        if len(texts) and dates.CLOCK.fullmatch(texts[0]):
            return "clock"
        return "dates" if len(texts) and dates.DATE.fullmatch(texts[0]) else "other"

    def numbers(self, column: str, is_time: bool = False) -> Array:
        """Floats, with NaN for a missing value. Dates and clock times become numbers too."""
        self.used.add(column)
        values, is_time = self.frame[column], is_time or column in self.dated
        kind = self.kind(column) if is_time or not is_numeric_dtype(values) else "other"
        if kind == "dates" or (kind == "compact dates" and is_time):
            return self._of_dates(column)
        if kind == "clock":
            return self._in_unit(column, self._clock_seconds(column), "seconds")
        if is_numeric_dtype(values):
            return self._checked(column, values.to_numpy(float, na_value=np.nan))
        codes, texts, reject = self._distinct_cells(column)
        distinct = cells.to_numbers(texts, self.spec, self.decimal_hint, reject)
        return self._checked(column, np.append(distinct, np.nan)[codes])

    def censored_readings(self, column: str) -> tuple[Array, Array] | None:
        """Values or limits, and the side on which each reading lies; None if all are exact."""
        if is_numeric_dtype(self.frame[column]):
            return None
        codes, texts, reject = self._distinct_cells(column)
        if not cells.is_censored(texts).any():
            return None
        self.used.add(column)
        readings = cells.to_readings(
            texts, lambda bare: cells.to_numbers(bare, self.spec, self.decimal_hint, reject)
        )
        limits, sides = (np.append(each, np.nan)[codes] for each in readings)
        return self._checked(column, limits), np.nan_to_num(sides)

    def _checked(self, column: str, numbers: Array) -> Array:
        """Without the declared markers of missing values, and with no sign of any other."""
        spec = self.spec
        missing, real = (cells.listed_numbers(each) for each in (spec.missing, spec.real))
        if spec.missing:
            numbers = np.where(np.isin(numbers, missing), np.nan, numbers)
        extremes = [each.reduce(numbers, initial=np.nan) for each in (np.fmin, np.fmax)]
        if np.isinf(extremes).any():
            self.reject(column, int(np.isinf(numbers).argmax()), "is not a finite number.")
        sentinel = cells.evident_sentinel(numbers, [x for x in extremes if x not in real])
        if sentinel is not None and spec.missing != [] and column not in self.computed:
            fixes = [
                setting(k, [*(getattr(spec, k) or ()), f"{sentinel:.15g}"])
                for k in ("missing", "real")
            ]
            self.reject(
                column,
                int(np.argmax(numbers == sentinel)),
                f"looks like a marker for a missing value. Add {fixes[0]} if it is, or {fixes[1]}",
            )
        return numbers

    def _clock_seconds(self, column: str) -> Array:
        if is_timedelta64_dtype(self.frame[column]):
            return self.frame[column].dt.total_seconds().to_numpy()
        codes, texts, reject = self._distinct_cells(column)
        clock, place = self.spec.clock, self.columns.index(column)
        before = self.columns[max(place - 1, 0)]
        follows_dates = self.columns.count(before) == 1 and "dates" in self.kind(before)
        if not clock and follows_dates and texts.str.match("([01]?[0-9]|2[0-4]):").all():
            clock = "h:mm"
        seconds = np.append(dates.to_durations(texts, clock, reject), np.nan)[codes]
        turns = dates.midnights(seconds)
        if clock == "past_midnight":
            return seconds + dates.DAY * np.searchsorted(turns, np.arange(len(self)), "right")
        if turns.size and not clock and "day" not in texts[0]:
            # A new subject or date explains it.
            earlier, later = self.frame.iloc[: turns[0]], self.frame.iloc[turns[0]]
            if not ((earlier.nunique() == 1) & (earlier.iloc[0] != later)).any() or turns[0] < 3:
                fixes = "data.clock: past_midnight if it is, or data.clock: h:mm"
                self.reject(column, turns[0], f"seems to be past midnight. Add {fixes}")
        return seconds

    def _in_unit(self, column: str, seconds: Array, unit: str, origin: str = "") -> Array:
        unit = self.spec.time_unit or unit
        self.note(
            f"'{column}' is counted in {unit}{origin}, so a rate is per {unit[:-1]} (see "
            "data.time_unit)."
        )
        return seconds / SECONDS[unit]

    def _of_dates(self, column: str) -> Array:
        """Years run evenly from 2000.0; other units run from the first date."""
        self.dated.add(column)
        if is_datetime64_dtype(self.frame[column]):
            seconds = (self.frame[column] - dates.EPOCH).dt.total_seconds().to_numpy()
        else:
            codes, texts, reject = self._distinct_cells(column)
            texts = texts.str.removesuffix(".0")
            seconds = np.append(self._in_one_zone(texts, reject), np.nan)[codes]
        if self.spec.time_unit in (None, "years"):
            return 2000 + self._in_unit(column, seconds, "years")
        first = self.calendar.setdefault("origin", np.fmin.reduce(seconds))
        origin = dates.EPOCH + pd.to_timedelta(first, "s")
        return self._in_unit(column, seconds - first, "", f" from {origin}")

    def _in_one_zone(self, texts: pd.Series, reject: cells.Reject) -> Array:
        seconds, leads = dates.to_dates(texts, self.spec, reject, self.note)
        if np.isnan(leads).all():
            return seconds
        lead = self.calendar.setdefault("zone", leads[~np.isnan(leads)][0])
        return seconds + np.nan_to_num(lead - leads)

    def number_of_date(self, text: str) -> float:
        """A date from a formula, on the scale of the columns of dates that were read."""

        def reject(_: int, problem: str) -> NoReturn:
            raise InputError(f'"{text}" is not a date. Write one like "2023-06-01".')

        if not (text[:4].isdigit() and dates.DATE.fullmatch(text)):
            reject(0, "")
        seconds = float(self._in_one_zone(pd.Series([text]), reject)[0])
        origin = self.calendar.get("origin")
        elapsed = (seconds - (origin or 0)) / SECONDS[self.spec.time_unit or "years"]
        return elapsed + (2000 if origin is None else 0)
