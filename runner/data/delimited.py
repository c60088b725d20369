"""CSV, TSV and tables aligned with spaces."""

import csv
import io
import re
import warnings
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import pandas as pd

from runner.data import cells, layout
from runner.data.table import Table
from runner.errors import InputError
from runner.spec.data import DataSpec
from runner.text import from_cell

_SEPARATORS = (";", "\t", ",", "|", " ")
_HEAD_CHARACTERS = 1_000_000


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip().removeprefix("# ")
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return [line]


def read_delimited(text: str, source: str, spec: DataSpec, wanted: Collection[str]) -> Table:
    if spec.verbatim:
        return _read_verbatim(text, source, spec)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = text[:_HEAD_CHARACTERS].split("\n")[: layout.HEAD_ROWS]
    head = "\n".join(lines)
    separators = [each for each in _SEPARATORS if each in head or each == ";"]
    grids = {each: [_split(line, each) for line in lines] for each in separators}
    headers = {each: layout.find_header(grid, wanted) for each, grid in grids.items()}
    separator = max(separators, key=lambda each: headers[each][0])
    grid, header = grids[separator], headers[separator][1]
    names = layout.header_names(grid[header])

    notes: list[str] = []
    first = header + 1
    if first < len(grid) and layout.is_units_row(grid[first], grid[first + 1 : first + 6]):
        first += 1
        notes.append(f"Row {first} was taken as units, not data.")
    marks = {cells.decimal_mark(cell.strip()) for row in grid[first:] for cell in row} - {None}
    hint = marks.pop() if len(marks) == 1 else None

    body = text[sum(len(line) + 1 for line in lines[:first]) :]
    if "#" in body:
        body = re.sub(rf"(?m)^ *#(?: .*|[^{re.escape(separator)}\n]*[a-z].*)?$", "", body)
    width = max(len(row) for row in grid[header:])
    read = partial(_read_body, body.encode(), separator, width, first + 1, source)
    # pandas would read 1.234 as a fraction, which it is not in a file with decimal commas.
    dtype = str if (spec.decimal or hint) == "comma" else None
    frame = layout.without_trailer(read(dtype=dtype, na_values=cells.MISSING), notes)
    _check_no_extra_cells(frame, len(names), source)
    return Table(
        frame.iloc[:, : len(names)].set_axis(names, axis="columns"),
        source,
        spec,
        partial(_as_typed, read, names),
        hint,
        notes,
    )


def _read_verbatim(text: str, source: str, spec: DataSpec) -> Table:
    stream = io.StringIO(text)
    names = [from_cell(name) for name in next(csv.reader(stream), [])]
    read = partial(_read_body, stream.read().encode(), ",", len(names), 2, source)
    frame = read(na_values=cells.MISSING).set_axis(names, axis="columns")
    return Table(frame, source, spec, partial(_as_typed, read, names))


def _as_typed(read: Callable[..., pd.DataFrame], names: list[str], column: str) -> pd.Series:
    return read(dtype=str, usecols=[names.index(column)]).iloc[:, 0]


def _read_body(
    body: bytes, separator: str, width: int, first_row: int, source: str, **options: Any
) -> pd.DataFrame:
    # A first line of the full width makes pandas refuse longer rows instead of shifting them.
    ruler = separator.join(map(str, range(width))).encode() + b"\n"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            frame: pd.DataFrame = pd.read_csv(
                io.BytesIO(ruler + body),
                sep=r"\s+" if separator == " " else separator,
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                **options,
            )
    except pd.errors.ParserError as error:
        line = re.search(r"in line (\d+)", str(error))
        if line:
            raise _extra_cells(source, int(line[1]) + first_row - 2) from None
        raise InputError(f"{source} cannot be read as a table: a quote is never closed.") from None
    return frame.set_axis(pd.RangeIndex(first_row, first_row + len(frame)))


def _check_no_extra_cells(frame: pd.DataFrame, width: int, source: str) -> None:
    overfull = frame.iloc[:, width:].notna().any(axis="columns")
    if overfull.any():
        raise _extra_cells(source, int(overfull.idxmax()))


def _extra_cells(source: str, row: int) -> InputError:
    return InputError(
        f"{source}, row {row}: there are more cells than the header has names. Name every "
        "column, and put quotes round a cell that holds the separator."
    )
