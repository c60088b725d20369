"""Find a table's header. The experiment names its columns, so that is the row with most of them."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from runner.data.cells import MISSING, looks_numeric
from runner.data.sheets import Sheet
from runner.data.table import name_key
from runner.data.text import from_cell
from runner.errors import InputError

_HEAD_ROWS = 300
_UNIT = re.compile(
    r"[(\[°%].*|.+/.+|[pnuµμmcdk]?(M|mol|g|[Ll]|m|s|V|A|Pa|Hz|W)|h|hr|min|days?|pp[mb]|mmHg|AU|OD|R[FL]U"
)
Grid = Sequence[Sequence[str]]


class Layout(NamedTuple):
    score: tuple[int, ...]
    sheet: Sheet
    separator: str
    # The first rows, and the place of the header among them.
    head: Grid
    header: int


def header_names(row: Sequence[str]) -> list[str]:
    """NumPy and many instruments write the header as a comment."""
    names = [from_cell(" ".join(cell.split())) for cell in row]
    if names and len(names[0]) > 1:
        names[0] = names[0].lstrip("# ")
    return names


def is_comment(row: Sequence[str], width: int) -> bool:
    """Not #N/A, nor a label such as #3 in a row of the usual width."""
    first = row[0].strip() if row else ""
    filled = len(row) - next((place for place, cell in enumerate(reversed(row)) if cell.strip()), 0)
    wordy = first == "#" or re.match(r"#+\s|##|#[A-Za-z][a-z]", first) is not None
    return first.startswith("#") and (wordy or (filled == 1 < width and first != "#N/A"))


def _score(grid: Grid, place: int, wanted: Collection[str]) -> tuple[int, ...]:
    names = [name for name in header_names(grid[place]) if name]
    below = [row for row in grid[place + 1 : place + 8] if "".join(row).strip()]
    numbers = max((sum(map(looks_numeric, row)) for row in below[:2]), default=0)
    fits = bool(numbers) and len(grid[place]) >= len(below[0])
    return (
        len({name_key(name) for name in names} & set(wanted)),
        fits,
        numbers,
        min(len(names), max(map(len, below), default=0)),
    )


def _best_header(grid: Grid, wanted: Collection[str]) -> tuple[tuple[int, ...], int]:
    """The first row wins a tie. Far down the file, only a wanted name makes a header."""
    first_numbers = next(
        (
            place
            for place, row in enumerate(grid)
            if any(map(looks_numeric, row)) and not is_comment(row, 2)
        ),
        len(grid),
    )
    candidates = [
        place
        for place, row in enumerate(grid)
        if "".join(row).strip()
        and (
            place < first_numbers + (not place)
            or any(name_key(name) in wanted for name in header_names(row))
            or not any(map(looks_numeric, row))
            and place < 30
        )
    ]
    best = max(candidates, key=lambda place: _score(grid, place, wanted), default=0)
    return _score(grid, best, wanted) if grid else (0,), best


def _first_data_row(grid: Grid, width: int) -> tuple[tuple[int, ...], int]:
    """For a table whose names the experiment gives: the row before its first."""
    for place, row in enumerate(grid):
        if any(map(looks_numeric, row)) and not is_comment(row, width) and len(row) >= width:
            return (1, -abs(len(row) - width), sum(map(looks_numeric, row))), place - 1
    return (0,), -1


def layouts_of(sheet: Sheet, wanted: Collection[str], names: Sequence[str] | None) -> Layout:
    start = sheet.text[: 2**16]
    found = []
    for separator in [
        each for each in sheet.separators if each in start or each == sheet.separators[0]
    ]:
        try:
            head = sheet.rows(separator, _HEAD_ROWS)
        except InputError:
            continue
        score, header = _first_data_row(head, len(names)) if names else _best_header(head, wanted)
        found.append(Layout(score, sheet, separator, head, header))
    if not found:
        raise InputError(f"{sheet.name} cannot be read as a table.")
    return max(found, key=lambda layout: layout.score)


def find_layout(
    sheets: Sequence[Sheet], wanted: Collection[str], names: Sequence[str] | None
) -> Layout:
    found = [layouts_of(sheet, wanted, names) for sheet in sheets]
    best = max(found, key=lambda layout: layout.score[:2])
    rivals = [layout.sheet.name for layout in found if layout.score[:2] == best.score[:2]]
    if len(rivals) > 1 and best.score[0]:
        raise InputError(
            f"Several sheets could hold the data. Set data.sheet to one of: {'; '.join(rivals)}."
        )
    return best


def is_wordy(row: Sequence[str], numeric: Collection[int], missing: Collection[str] | None) -> bool:
    """Whether a row has words, such as units or headings, where the table has numbers."""
    blanks = {*MISSING, *(missing or ())}
    filled = {place: cell.strip() for place, cell in enumerate(row) if cell.strip() not in blanks}
    if any(re.match(r"[<>≤≥~]?=?\s*[-+]?[.,]?\d(?!/)", cell) for cell in filled.values()):
        return False
    words = {cell for place, cell in filled.items() if place in numeric}
    # One word over a column of numbers could as well be a reading such as "ND".
    return len(words) > 1 or any(map(_UNIT.fullmatch, words))
