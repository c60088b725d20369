"""Read the table that a layout points at."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial

import numpy as np
import pandas as pd

from runner.config.keys.data import DataSpec
from runner.data import cells
from runner.data.layout import Grid, Layout, header_names, is_comment, is_wordy
from runner.data.sheets import Sheet, extra_cells
from runner.data.table import Table
from runner.data.text import from_cell
from runner.data.trimming import Trimmer
from runner.errors import InputError, counted


def _read(
    sheet: Sheet, separator: str, width: int, first: int, comments: list[int], as_text: bool
) -> pd.DataFrame:
    skipped = [*range(first), *comments] if comments else first
    options = {"dtype": str, "na_values": [""]} if as_text else {"na_values": cells.MISSING}
    frame = sheet.read(separator, width, skipped, **options)
    numbers = pd.RangeIndex(first + 1, first + 1 + len(frame) + len(comments))
    return frame.set_axis(numbers.drop([row + 1 for row in comments]) if comments else numbers)


def _typed_column(read: partial[pd.DataFrame], names: list[str], column: str) -> pd.Series:
    return read(as_text=True)[names.index(column)]


def _seems_grouped(column: Sequence[str]) -> bool:
    """Such as 950 and 1.204, where the point more likely separates thousands."""
    numbers = [cell.strip() for cell in column if cells.looks_numeric(cell)]
    return (
        not any(map(cells.decimal_mark, numbers))
        and any("." in cell for cell in numbers)
        and any(cell.isdigit() and len(cell) == 3 for cell in numbers)
    )


def _decimal_hint(rows: Grid, separator: str) -> str | None:
    """What the whole file says of cells like 1,234. Between commas, a column decides alone."""
    filled = [cell.strip().lstrip("<>≤≥= ") for row in rows for cell in row]
    marks = Counter(filter(None, map(cells.decimal_mark, filled)))
    if separator == ";" and marks["point"] and any(map(_seems_grouped, zip(*rows, strict=False))):
        return cells.EITHER
    if marks["point"]:
        return None if marks["comma"] else "point"
    if marks["comma"] > (len(rows) > 3) and separator != ",":
        return "comma"
    dotted = any("." in cell and cells.looks_numeric(cell) for cell in filled)
    return cells.EITHER if separator == ";" and dotted else None


def verbatim_table(sheet: Sheet, spec: DataSpec) -> Table:
    names = [from_cell(name) for row in sheet.rows(",", 1) for name in row]
    read = partial(_read, sheet, ",", len(names), 1, [])
    frame = read(as_text=bool(spec.wide)).set_axis(names, axis="columns")
    return Table(frame, sheet.name, spec, partial(_typed_column, read, names))


def parsed_table(layout: Layout, spec: DataSpec, wanted: Collection[str], as_text: bool) -> Table:
    _, sheet, separator, head, header = layout
    if not head:
        raise InputError(f"{sheet.name} is empty.")
    names, notes = spec.names or header_names(head[header]), []
    first = header + 1
    rows = [row for row in head[first:] if "".join(row).strip() and not is_comment(row, len(names))]
    numeric = {
        place for row in rows[:20] for place, cell in enumerate(row) if cells.looks_numeric(cell)
    }
    if rows and is_wordy(rows[0], numeric, spec.missing):
        first = head.index(rows.pop(0), first) + 1
        notes.append(f"Row {first} was taken as units, not data.")
    if '\n"1"' in sheet.text[:100_000] and all(
        len(row) == len(names) + 1 and row[0] == str(n) for n, row in enumerate(rows, 1)
    ):
        names = ["", *names]  # R gives its row numbers no heading
    hint = _decimal_hint(rows, separator)

    comments = []
    if any(start in sheet.text for start in ("\n#", "\r#", "\n #", '\n"#')):
        every_row = sheet.rows(separator)
        comments = [
            n for n, row in enumerate(every_row) if n >= first and is_comment(row, len(names))
        ]
        rows_left = [
            n + 1
            for n in comments
            if sum(map(cells.looks_numeric, every_row[n])) >= max(len(numeric) - 1, 1)
            and len(every_row[n]) == len(names)
        ]
        if rows_left:
            notes.append(
                f"{counted(len(rows_left), 'row')} left out for starting with # (the first is row "
                f"{rows_left[0]})."
            )
    ending = [
        len(row) for row in Sheet("", sheet.text[-5000:].replace('"', ""), ()).rows(separator)[1:]
    ]
    width = max([len(names), *map(len, rows), *ending * (sheet.path is None)])
    read = partial(_read, sheet, separator, width, first, comments)
    # pandas would read 1.234 as a fraction, which it is not in a file with decimal commas.
    as_text |= (spec.decimal or hint) in ("comma", cells.EITHER)
    frame = Trimmer(sheet.name, names, numeric, wanted, spec.missing, notes).trimmed(
        read(as_text=as_text)
    )
    overfull = (
        frame.iloc[:, len(names) :].notna().any(axis="columns") if width > len(names) else None
    )
    if overfull is not None and overfull.any():
        raise extra_cells(sheet.name, frame.index[overfull][0])
    if separator == " " and len(names) > 1 and frame[len(names) - 1].hasnans:
        short = frame.index[np.asarray(read(as_text=True)[len(names) - 1].loc[frame.index].isna())]
        if len(short):
            row = short[0]
            raise InputError(
                f"{sheet.name}, row {row}: a cell is missing, and spaces do not show which. Write "
                "NA in its place."
            )
    frame = frame.iloc[:, : len(names)].set_axis(names, axis="columns")
    return Table(
        frame,
        sheet.name,
        spec,
        None if as_text else partial(_typed_column, read, names),
        hint,
        notes,
    )
