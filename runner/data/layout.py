"""Find a table's header. The experiment names its columns, so that is the row with most of them."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from runner.data import cells, dates
from runner.data.names import name_key, setting
from runner.data.sheets import Grid, Sheet
from runner.errors import InputError

_HEAD_ROWS = 300
# A number, perhaps with a flag, or a time or date.
VALUE = re.compile(
    f"(?i)(?:{cells.NUMBER.pattern}[%*#]?|{dates.CLOCK.pattern}|{dates.DATE.pattern[4:]})\\s*"
)


class Layout(NamedTuple):
    score: tuple[int, ...]
    sheet: Sheet
    separator: str
    # The first rows, and the place of the header among them.
    head: Grid
    header: int


def header_names(row: Sequence[str]) -> list[str]:
    """NumPy and many instruments write the header as a comment."""
    names = [" ".join(cell.split()) for cell in row]
    if names and len(names[0]) > 1:
        names[0] = names[0].lstrip("# \ufeff")
    return names


def value_count(row: Sequence[str]) -> int:
    is_comment = row and re.match(r"#[#\s]|#$", row[0])
    return 0 if is_comment else sum(VALUE.fullmatch(cell) is not None for cell in row)


def _best_header(grid: Grid, wanted: Collection[str]) -> tuple[tuple[int, ...], int]:
    """The first row wins a tie. Below the first numbers, only words or a wanted name make one."""
    counts = [value_count(row) for row in grid]
    first_values = next((place for place, count in enumerate(counts) if count), len(grid))
    filled = [place for place, row in enumerate(grid) if "".join(row).strip()]
    scores = {}
    for order, place in enumerate(filled):
        names = [name for name in header_names(grid[place]) if name]
        named = len(set(map(name_key, names)).intersection(wanted))
        if named or place < max(first_values, 1) or (not counts[place] and place < 30):
            below = filled[order + 1 : order + 4]
            values = max((counts[each] for each in below), default=0)
            widths = [len(grid[each]) for each in below] or [0]
            fits = values > 0 and len(grid[place]) >= min(widths)
            if len(names) > max(widths) == 1:
                named = 0  # the words of a title, or of one name
            scores[place] = (named, fits, values, min(len(names), max(widths)))
    best = max(scores, key=scores.__getitem__, default=0)
    if not scores:
        return (0,), 0
    # A table whose header is repeated begins at the first.
    return scores[best], grid.index(grid[best])


def _first_data_row(grid: Grid, width: int) -> tuple[tuple[int, ...], int]:
    """For a table whose names the experiment gives: the row before its first."""
    for place, row in enumerate(grid):
        if len(row) >= width and value_count(row) and not re.match("#[A-Za-z]", row[0]):
            return (1, width - len(row), value_count(row)), place - 1
    return (0,), -1


def _layout_of(sheet: Sheet, wanted: Collection[str], names: Sequence[str] | None) -> Layout:
    found, errors = list[Layout](), []
    for separator in sheet.separators:
        if found and separator.encode() not in sheet.start:
            continue
        try:
            head = sheet.rows(separator, _HEAD_ROWS)
        except InputError as error:
            errors.append(error)
            continue
        score, header = _first_data_row(head, len(names)) if names else _best_header(head, wanted)
        found.append(Layout(score, sheet, separator, head, header))
    if not found:
        raise errors[0]
    # Spaces split labels too, so they only win by finding more of the names.
    best = max(found, key=lambda layout: layout.score)
    if best.separator == " " and best.score[0] and not names:
        return next(layout for layout in found if layout.score[:2] == best.score[:2])
    return best


def find_layout(
    sheets: Sequence[Sheet], wanted: Collection[str], names: Sequence[str] | None
) -> Layout:
    found = [_layout_of(sheet, wanted, names) for sheet in sheets]
    best = max(found, key=lambda layout: layout.score[:2])
    rivals = [layout.sheet.name for layout in found if layout.score[:2] == best.score[:2]]
    if len(rivals) > 1 and best.score[0]:
        fixes = " or ".join(
            setting("sheet", each.partition(", sheet '")[2][:-1]) for each in rivals
        )
        raise InputError(f"Several sheets could hold the data. Add {fixes}")
    return best
