"""Read the table that a layout points at."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial

import pandas as pd

from runner.config.keys.data import DataSpec
from runner.data import cells
from runner.data.body import Body, typed_places
from runner.data.layout import Layout, header_names, value_count
from runner.data.sheets import Grid, Sheet
from runner.data.table import Table
from runner.data.text import from_cell
from runner.data.totals import without_totals
from runner.errors import InputError


def _read(sheet: Sheet, separator: str, width: int, first: int, as_text: bool) -> pd.DataFrame:
    options = {"dtype": str, "na_values": [""]} if as_text else {"na_values": cells.MISSING}
    return sheet.read(separator, width, first, **options)


def _seems_grouped(column: Sequence[str]) -> bool:
    """Such as 950 and 1.204, where the point more likely separates thousands."""
    numbers = [cell for cell in map(str.strip, column) if cells.NUMBER.fullmatch(cell)]
    return (
        not any(map(cells.decimal_mark, numbers))
        and any("." in cell for cell in numbers)
        and any(cell.isdigit() and len(cell) == 3 for cell in numbers)
    )


def _decimal_hint(rows: Grid, separator: str) -> str | None:
    """What the whole file says of cells like 1,234. Between commas, a column decides alone."""
    filled = {cell.strip().lstrip("<>≤≥= ") for row in rows for cell in row}
    marks = Counter(filter(None, map(cells.decimal_mark, filled)))
    if separator == ";" and marks["point"] and any(map(_seems_grouped, zip(*rows, strict=False))):
        return cells.EITHER
    if marks["point"]:
        return None if marks["comma"] else "point"
    if marks["comma"] > (len(rows) > 3) and separator != ",":
        return "comma"
    dotted = any("." in cell and cells.NUMBER.fullmatch(cell) for cell in filled)
    return cells.EITHER if separator == ";" and dotted else None


def _typed_column(read: Callable[..., pd.DataFrame], names: list[str], column: str) -> pd.Series:
    return read(as_text=True)[names.index(column)]


def verbatim_table(sheet: Sheet, spec: DataSpec) -> Table:
    """As this package writes one, with an apostrophe before text that is like a formula."""
    separator = "," if "," in sheet.separators else sheet.separators[0]
    names = [from_cell(name) for row in sheet.rows(separator, 1) for name in row] or [""]

    def read(as_text: bool) -> pd.DataFrame:
        frame = _read(sheet, separator, len(names), 1, as_text)
        for place in frame.select_dtypes(["str", object]):
            column = frame[place].astype(str)
            frame[place] = column.mask(
                marked := column.str.startswith("'"), column[marked].map(from_cell)
            )
        return frame

    frame = read(as_text=bool(spec.wide) or spec.decimal == "comma")
    _check_width(frame, sheet, len(names))
    frame = frame.iloc[:, : len(names)].set_axis(names, axis="columns")
    return Table(frame, sheet.name, spec, partial(_typed_column, read, names))


def _check_width(frame: pd.DataFrame, sheet: Sheet, width: int) -> None:
    """Words after a last column of numbers are a remark. Other extra cells may have shifted."""
    extra = frame.iloc[:, width - 1 :].dropna(how="all", subset=frame.columns[width:])
    for number, (last, *beyond) in zip(extra.index, extra.to_numpy().tolist(), strict=True):
        first = next(str(cell) for cell in beyond if pd.notna(cell))
        if not first[0].isalpha() or (pd.notna(last) and str(last)[0].isalpha()):
            raise InputError(
                f"{sheet.name}, row {number}: there are more cells than the header has names. Name "
                "every column (or list them in data.names), and put quotes round a cell that "
                "holds the separator."
            )


def parsed_table(layout: Layout, spec: DataSpec, wanted: Collection[str], as_text: bool) -> Table:
    _, sheet, separator, head, header = layout
    if not any(head):
        raise InputError(f"{sheet.name} is empty.")
    names, first = spec.names or header_names(head[header]) or [""], header + 1
    rows = [row for row in head[first:] if value_count(row)]
    is_numbered = all(row[0] == str(n) and row[len(names) :] for n, row in enumerate(rows, 1))
    if rows and is_numbered and re.search(rb'\n"1"', sheet.start):
        names = ["", *names]  # R gives its row numbers no heading
    typed = [place for place in typed_places(rows[:20]) if place < len(names)]
    body = Body(sheet.name, spec, names, typed, list(sheet.notes))
    first = body.after_units(head, first)
    hint = _decimal_hint(rows, separator)
    read = partial(_read, sheet, separator, max([len(names), *map(len, head[first:])]), first)
    # pandas would read 1.234 as a fraction, which it is not in a file with decimal commas.
    as_text |= (spec.decimal or hint) in ("comma", cells.EITHER) or separator == " "
    frame = body.trimmed(read(as_text=as_text), head[:first], wanted)
    _check_width(frame, sheet, len(names))
    frame = frame.iloc[:, : len(names)].set_axis(names, axis="columns")
    if len(names) > 2 and names[0] == names[-1] and frame.iloc[:, 0].equals(frame.iloc[:, -1]):
        frame = frame.iloc[:, :-1]  # a wide table may repeat its first column at the right
    as_typed = None if as_text else partial(_typed_column, read, names)
    table = without_totals(Table(frame, sheet.name, spec, as_typed, hint, body.notes), wanted)
    if separator == " " and len(names) > 1 and (is_short := table.frame.iloc[:, -1].isna()).any():
        raise InputError(
            f"{sheet.name}, row {is_short.idxmax()}: a cell is missing, and spaces do not show "
            "which. Write NA in its place."
        )
    return table
