"""A table whose columns are interpreted only when, and as, an experiment uses them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NoReturn

import numpy as np
import pandas as pd
from pandas.api.types import (
    is_datetime64_any_dtype,
    is_numeric_dtype,
    is_string_dtype,
    is_timedelta64_dtype,
)

from runner.config.keys.data import SECONDS, DataSpec
from runner.data import cells
from runner.data.text import from_cell
from runner.errors import InputError, suggestion
from runner.execution.arrays import Array


def name_key(name: str) -> str:
    return " ".join(name.split()).casefold()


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
    # Filled by the first column of dates, so that all of them count from one origin.
    first_date: dict[str, pd.Timedelta] = field(default_factory=dict)
    # The columns that were read as dates.
    dated: set[str] = field(default_factory=set)
    computed: tuple[str, ...] = ()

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
            raise InputError(f"{self.source} has more than one column named '{name}'.")
        return matches[0] if matches else None

    def require(self, name: str, key: str) -> str:
        column = self.find(name.strip("`"))
        if column is None:
            hint = suggestion(name, self.columns, "columns")
            raise InputError(f"{key}: {self.source} has no column '{name}'. {hint}")
        return column

    def select(self, rows: Array | slice) -> "Table":
        return replace(self, frame=self.frame.iloc[rows])

    def reject(self, column: str, place: int, problem: str) -> NoReturn:
        row, cell = self.frame.index[place], self.frame[column].iloc[place]
        if column in self.origins:
            column = self.frame[self.origins[column]].iloc[place]
        raise InputError(f"{self.source}, row {row}, column '{column}': '{cell}' {problem}")

    def coded_labels(self, column: str) -> tuple[Array, Array]:
        """Codes, and the labels as typed. NA may be a label, so only a blank is missing (-1)."""
        values = self.frame[column]
        if (
            self.as_typed
            and column not in self.computed
            and (values.dtype != "str" or values.hasnans)
        ):
            values = self.as_typed(column).loc[self.frame.index]
        return self._coded(values, ("",))

    def _coded(self, values: pd.Series, missing: tuple[str, ...]) -> tuple[Array, Array]:
        codes, distinct = pd.factorize(values)
        texts = pd.Series(
            [from_cell(str(value).strip()) for value in distinct.tolist()], dtype=object
        )
        merged, labels = pd.factorize(
            texts.mask(texts.isin([*missing, *(self.spec.missing or ())]))
        )
        return np.append(merged, -1)[codes], np.array(labels, dtype=object)

    def numbers(self, column: str, is_time: bool = False) -> Array:
        """Floats, with NaN for a missing value. Dates and clock times become numbers too."""
        values = self.frame[column]
        if is_datetime64_any_dtype(values):
            return self._of_dates(column, values)
        if is_timedelta64_dtype(values):
            return self._of_durations(column, values)
        numbers = (
            values.to_numpy(float, na_value=np.nan)
            if is_numeric_dtype(values)
            else self._of_text(column)
        )
        if not numbers.size:
            return numbers
        extremes = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
        if np.isinf(extremes).any():
            self.reject(column, int(np.isinf(numbers).argmax()), "is not a finite number.")
        if is_time and 15000101 <= extremes[0] <= extremes[1] <= 22001231:
            dates = pd.to_datetime(
                pd.Series(numbers).astype(str).str.removesuffix(".0"),
                format="%Y%m%d",
                errors="coerce",
            )
            if dates.count() == np.count_nonzero(~np.isnan(numbers)):
                return self._of_dates(column, dates)
        return self._without_sentinels(column, numbers, extremes)

    def censored_readings(self, column: str) -> tuple[Array, Array] | None:
        """Values or limits, and the side on which each reading lies; None if all are exact."""
        if not is_string_dtype(self.frame[column].dtype) and self.frame[column].dtype != "category":
            return None
        codes, texts, reject = self._distinct_cells(column)
        if not any(map(cells.is_censored, texts)):
            return None
        readings = cells.to_readings(texts, self.spec.decimal, self.decimal_hint, reject)
        limits, sides = (np.append(each, np.nan)[codes] for each in readings)
        extremes = np.fmin.reduce(limits), np.fmax.reduce(limits)
        return self._without_sentinels(column, limits, extremes), np.nan_to_num(sides)

    def _distinct_cells(self, column: str) -> tuple[Array, Array, cells.Reject]:
        codes, texts = self._coded(self.frame[column], cells.MISSING)

        def reject(code: int, problem: str) -> NoReturn:
            self.reject(column, int(np.argmax(codes == code)), problem)

        return codes, texts, reject

    def _of_text(self, column: str) -> Array:
        codes, texts, reject = self._distinct_cells(column)
        if len(texts) and cells.looks_like_clock(texts[0]):
            distinct = self._of_durations(column, cells.to_durations(texts, reject))
        elif len(texts) and cells.looks_like_date(texts[0]):
            distinct = self._of_dates(
                column, cells.to_dates(pd.Series(texts), self.spec.dates, reject)
            )
        else:
            distinct = cells.to_numbers(texts, self.spec.decimal, self.decimal_hint, reject)
        return np.append(distinct, np.nan)[codes]

    def _of_durations(
        self, column: str, durations: pd.Series, unit: str = "seconds", origin: str = ""
    ) -> Array:
        unit = self.spec.time_unit or unit
        note = (
            f"'{column}' is counted in {unit}{origin}, so a rate is per {unit[:-1]} (see "
            "data.time_unit)."
        )
        if note not in self.notes:
            self.notes.append(note)
        return durations.dt.total_seconds().to_numpy(float, na_value=np.nan) / SECONDS[unit]

    def _of_dates(self, column: str, dates: pd.Series) -> Array:
        """Years run evenly from 2000.0; other units run from the first date."""
        self.dated.add(column)
        elapsed = dates - pd.Timestamp("2000", tz=dates.dt.tz)
        if self.spec.time_unit in (None, "years"):
            return 2000 + self._of_durations(column, elapsed, "years")
        first = self.first_date.setdefault("since 2000", elapsed.min())
        return self._of_durations(
            column, elapsed - first, origin=f" from {pd.Timestamp('2000') + first}"
        )

    def _without_sentinels(
        self, column: str, numbers: Array, extremes: tuple[float, float]
    ) -> Array:
        if self.spec.missing == []:
            return numbers
        if self.spec.missing:
            markers = pd.Series(self.spec.missing, dtype=object).str.replace(",", ".")
            numbers = np.where(np.isin(numbers, pd.to_numeric(markers, "coerce")), np.nan, numbers)
            extremes = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
        sentinel = cells.evident_sentinel(numbers, extremes)
        if sentinel is not None:
            self.reject(
                column,
                int(np.argmax(numbers == sentinel)),
                f"looks like a marker for a missing value. If it is, list it: data.missing: "
                f"{sentinel:g}; if it is a real value, set data.missing to [].",
            )
        return numbers
