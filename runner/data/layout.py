"""Find the table inside a file: its header row, and the rows around it that are not data."""

import re
from collections.abc import Collection, Sequence

import pandas as pd

from runner.data.cells import MISSING, looks_numeric
from runner.data.table import name_key

HEAD_ROWS = 300
_TAIL_ROWS = 50
_SUMMARY = re.compile(r"(grand )?(total|sum|mean|average|median|sd|stdev|sem?|count)s?:?", re.I)

Grid = Sequence[Sequence[str]]


def header_names(row: Sequence[str]) -> list[str]:
    """NumPy and many instruments write the header as a comment."""
    names = [cell.strip() for cell in row]
    if names and names[0].startswith("#") and len(names[0]) > 1:
        names[0] = names[0].lstrip("# ")
    return names


def header_score(grid: Grid, place: int, wanted: Collection[str]) -> tuple[int, ...]:
    """The experiment names its columns, so the header is the row that holds most of them."""
    names = [name for name in header_names(grid[place]) if name]
    below = [row for row in grid[place + 1 : place + 8] if any(cell.strip() for cell in row)]
    numbers = [sum(map(looks_numeric, row)) for row in below]
    return (
        len({name_key(name) for name in names} & set(wanted)),
        bool(names) and not all(map(looks_numeric, names)),
        any(numbers[:2]) and len(grid[place]) >= len(below[0]),
        max(numbers[:2], default=0),
        min(len(names), max(map(len, below), default=0)),
    )


def find_header(grid: Grid, wanted: Collection[str]) -> tuple[tuple[int, ...], int]:
    """The best score and its row; the first row wins a tie."""
    wordy = [place for place, row in enumerate(grid) if not all(map(looks_numeric, row))]
    best = max(
        wordy[:1] + [p for p in wordy if _might_be_header(grid, p, wanted)] or [0],
        key=lambda place: header_score(grid, place, wanted),
    )
    return header_score(grid, best, wanted), best


def _might_be_header(grid: Grid, place: int, wanted: Collection[str]) -> bool:
    names = header_names(grid[place])
    return any(name_key(name) in wanted for name in names) or not any(map(looks_numeric, names))


def is_units_row(row: Sequence[str], below: Grid) -> bool:
    filled = {place: cell.strip() for place, cell in enumerate(row) if cell.strip() not in MISSING}
    if not filled or any(re.match(r"[<>~]?\s*[-+]?[.,]?\d(?!/)", c) for c in filled.values()):
        return False
    over_numbers = [
        place
        for place in filled
        if any(looks_numeric("".join(r[place : place + 1])) for r in below)
    ]
    bracketed = any(filled[place][0] in "([" for place in over_numbers)
    # One word over a column of numbers could as well be a reading such as "ND".
    return bracketed or len({filled[place] for place in over_numbers}) > 1


def without_trailer(body: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Drop empty rows, and closing remarks or totals. The index holds the row numbers."""
    if body.iloc[:, 0].hasnans and body.shape[1] > 1:
        body = body.dropna(how="all")
    filled = body.tail(_TAIL_ROWS).dropna(how="all")
    end = None
    for place in range(len(filled) - 1, 0, -1):
        row = filled.iloc[place].dropna()
        first, has_number = str(row.iloc[0]).strip(), any(looks_numeric(str(c)) for c in row)
        set_apart = filled.index[place] - filled.index[place - 1] > 1
        is_sentence = len(row) == 1 and len(first.split()) > 1 and not first.startswith(("<", ">"))
        is_total = _SUMMARY.fullmatch(first) and (body[row.index[0]] == first).sum() == 1
        if is_total or (not has_number and (set_apart or is_sentence)):
            end = filled.index[place]
        elif has_number:
            break
    if end is not None:
        notes.append(f"The rows from {end} on were taken as closing remarks or totals, not data.")
        filled = filled[filled.index < end]
    return body.loc[: filled.index[-1]] if len(filled) else body
