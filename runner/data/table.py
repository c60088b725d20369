"""A table whose columns are interpreted only when, and as, an experiment uses them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NoReturn

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from runner.arrays import Array
from runner.data import cells
from runner.errors import InputError, suggestion
from runner.spec.data import DataSpec
from runner.text import from_cell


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
        raise InputError(f"{self.source}, row {row}, column '{column}': '{cell}' {problem}")

    def coded_labels(self, column: str) -> tuple[Array, Array]:
        """Codes, and the labels as typed. NA may be a label, so only a blank is missing (-1)."""
        values = self.frame[column]
        if self.as_typed and (is_numeric_dtype(values) or values.hasnans):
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

    def numbers(self, column: str, may_be_dates: bool = False) -> Array:
        """Floats, with NaN for a missing value."""
        values, reject = self.frame[column], partial(self.reject, column)
        if is_datetime64_any_dtype(values):
            return self._years(column, values)
        if is_numeric_dtype(values):
            numbers = values.to_numpy(float, na_value=np.nan)
        else:
            codes, texts = self._coded(values, cells.MISSING)

            def reject_text(code: int, problem: str) -> NoReturn:
                reject(int(np.argmax(codes == code)), problem)

            if may_be_dates and len(texts) and cells.looks_like_date(texts[0]):
                dates = cells.to_dates(pd.Series(texts), self.spec.dates, reject_text)
                distinct = self._years(column, dates)
            else:
                distinct = cells.to_numbers(
                    texts, self.spec.decimal, self.decimal_hint, reject_text
                )
            numbers = np.append(distinct, np.nan)[codes]
        if np.isinf(numbers).any():
            reject(int(np.isinf(numbers).argmax()), "is not a finite number.")
        return self._without_sentinels(column, numbers)

    def _years(self, column: str, dates: pd.Series) -> Array:
        note = f"The dates in '{column}' are counted in years, so a rate is per year."
        if note not in self.notes:
            self.notes.append(note)
        return cells.to_years(dates)

    def _without_sentinels(self, column: str, numbers: Array) -> Array:
        if self.spec.missing is not None:
            markers = pd.Series(self.spec.missing, dtype=object).str.replace(",", ".")
            return np.where(np.isin(numbers, pd.to_numeric(markers, "coerce")), np.nan, numbers)
        sentinel = cells.evident_sentinel(numbers) if numbers.size else None
        if sentinel is not None:
            self.reject(
                column,
                int(np.argmax(numbers == sentinel)),
                f"looks like a marker for a missing value. If it is, set data.missing to "
                f"{sentinel:g}; if it is a real value, set data.missing to [].",
            )
        return numbers
