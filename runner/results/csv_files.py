"""Tables as CSV, at full precision, in a form that reads back unchanged."""

import io
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.types import is_bool_dtype, is_datetime64_any_dtype, is_numeric_dtype

from runner.data.text import as_cell, from_cell

_MANY_NUMBERS = 5000


def column_types(table: pd.DataFrame) -> list[str]:
    def kind(column: pd.Series) -> str:
        if is_bool_dtype(column):
            return "bool"
        return str(column.dtype) if is_numeric_dtype(column) else "str"

    return [kind(column) for _, column in table.items()]


def csv_bytes(table: pd.DataFrame) -> bytes:
    safe = table.copy(deep=False)
    for place, (_, column) in enumerate(table.items()):
        if not (is_numeric_dtype(column) or is_datetime64_any_dtype(column)):
            cells = {value: as_cell(str(value)) for value in column.dropna().unique()}
            safe.isetitem(place, column.map(cells).array)
    buffer, header = io.BytesIO(), [as_cell(str(name)) for name in table]
    # Arrow writes the many numbers of a table of draws several times as fast.
    is_of_draws = table.size > _MANY_NUMBERS and all(each == "float64" for each in table.dtypes)
    safe[: 0 if is_of_draws else None].to_csv(
        buffer, index=False, header=header, lineterminator="\n"
    )
    if is_of_draws:
        from pyarrow import Table, csv

        numbers = Table.from_pandas(
            safe.set_axis(range(len(header)), axis=1), preserve_index=False, nthreads=1
        )
        csv.write_csv(numbers, buffer, csv.WriteOptions(include_header=False))
    return buffer.getvalue()


def read_table(path: Path, types: list[str]) -> pd.DataFrame:
    blanks: Any = {place: [""] for place, kind in enumerate(types) if kind != "str"}
    table = pd.read_csv(
        path,
        dtype=dict(enumerate(types)),
        keep_default_na=False,
        na_values=blanks,
        skip_blank_lines=False,
    )
    for name, kind in zip(table.columns, types, strict=True):
        if kind == "str":
            table[name] = table[name].map(from_cell).astype(str)
    return table.rename(columns=from_cell)
