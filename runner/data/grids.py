"""Plate grids: blocks of wells under the numbers 1, 2, 3, ..., as plate readers export them."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from string import ascii_uppercase
from typing import NamedTuple

import pandas as pd

from runner.config.keys.data import DataSpec
from runner.data.cells import NUMBER
from runner.data.names import chosen_places, name_key, numbered
from runner.data.sheets import Sheet
from runner.data.table import Table
from runner.errors import InputError

_LETTERS = [*ascii_uppercase, *(f"A{letter}" for letter in "ABCDEF")]
# The rows of a standard plate, by its columns.
_HEIGHTS = {6: 4, 8: 6, 12: 8, 24: 16, 48: 32}
Rows = list[list[str]]
# The place of a row in the file, and its letter.
Lines = list[tuple[int, str]]


class Read(NamedTuple):
    title: str
    wells: pd.DataFrame


def _runs(row: list[str]) -> Iterator[slice]:
    """Where rising column numbers stand side by side. Unused columns may have been left out."""
    numbers = [int(cell) if re.fullmatch("[0-4]?[0-9]", cell) else -1 for cell in row]
    breaks = [n for n in range(1, len(row)) if not 0 <= numbers[n - 1] < numbers[n]]
    for start, stop in pairwise([0, *breaks, len(row)]):
        if stop - start > 1 and not (start and row[start - 1].upper() in _LETTERS):
            yield slice(start, stop)


def _lettered(rows: Rows, top: int, span: slice, left: int) -> dict[str, Lines]:
    """A letter may have a line for each read, which is then named at its right."""
    height = next((_HEIGHTS[n] for n in (12, 24) if int(rows[top][span.stop - 1]) <= n), 32)
    starts, letters, reached = list[int](), list[str](), -1

    def is_next(line: int) -> bool:
        """Unused rows may have been left out too."""
        later = _LETTERS[reached + 1 : max(height, reached + 2) if starts else None]
        return rows[line][left].upper() in later

    for end in range(top + 1, len(rows) - 1):
        if is_next(end):
            starts.append(end)
            letters.append(rows[end][left].upper())
            reached = _LETTERS.index(letters[-1])
        elif rows[end][left] or not (
            any(rows[end][span.start : span.stop + 1]) or is_next(end + 1)
        ):
            break
    # Further lines under the last letter alone are a summary, or the next grid's heading.
    depth = (starts[1] if len(starts) > 1 else end) - starts[0]
    if depth == 1:
        names = {rows[start][span.stop] for start in starts}
        return {names.pop() if len(names) == 1 else "": list(zip(starts, letters, strict=False))}
    reads: dict[str, Lines] = {}
    for start, stop, letter in zip(starts, [*starts[1:], end], letters, strict=False):
        for place in (n for n in range(start, min(start + depth, stop)) if any(rows[n])):
            name = rows[place][span.stop] or f"line {place - start + 1}"
            reads.setdefault(name, []).append((place, letter))
    return reads


def _unlettered(rows: Rows, top: int, span: slice) -> dict[str, Lines]:
    """Whole plates only. In a kinetic run they follow each other, with the time at the left."""
    height, reads = _HEIGHTS.get(span.stop - span.start), dict[str, Lines]()
    while height and top + height + 1 < len(rows) and not any(rows[top + height + 1][span]):
        first, *rest = rows[top + 1 : top + height + 1]
        if any(row[0] for row in rest) or (reads and not first[0][:1].isdigit()):
            break
        reads[first[0]] = list(enumerate(_LETTERS[:height], top + 1))
        top += height + 1
    return reads


def _reads_in(given: Rows) -> Iterator[Read]:
    width = max(map(len, given), default=0) + 1
    rows = [[*map(str.strip, row), *[""] * (width - len(row))] for row in (*given, [], [])]
    taken = -1
    for top, heading in enumerate(rows[:-1]):
        spans = list(_runs(heading)) if top > taken else []
        for span in spans:
            sides = [each.start - 1 for each in (span, spans[0]) if each.start]
            left = next((n for n in sides if rows[top + 1][n].upper() in _LETTERS), None)
            if left is not None:
                found = _lettered(rows, top, span, left)
            else:
                found = _unlettered(rows, top, span) if heading[span.start] in ("1", "01") else {}
            above = [cell for cell in rows[top - 1][max(span.start - 1, 0) : span.stop] if cell]
            corner = heading[left].strip("<>") if left is not None else ""
            title = corner or (above[0] if len(above) == 1 else "")
            for name, lines in found.items():
                wells = [
                    (place + 1, f"{letter}{int(n)}", letter, int(n), value or None)
                    for place, letter in lines
                    for n, value in zip(heading[span], rows[place][span], strict=True)
                ]
                frame = pd.DataFrame(wells, columns=["line", "well", "row", "column", "value"])
                yield Read(name or title, frame.set_index("line"))
                taken = max(taken, lines[-1][0])


def reads_of(sheets: Sequence[Sheet]) -> list[Read]:
    """An untitled grid takes the name of its sheet."""
    found = []
    for sheet in sheets:
        ways = (list(_reads_in(sheet.rows(each))) for each in sheet.separators)
        reads = max(ways, key=lambda reads: sum(len(read.wells) for read in reads))
        name = re.sub(r".*sheet '(.*)'|(.*)\.\w+", r"\1\2", sheet.name)
        found += [Read(title or name, wells) for title, wells in reads]
    return found


def plate_table(sheets: Sequence[Sheet], spec: DataSpec, source: str, by_plate: bool) -> Table:
    """`by_plate` says that the experiment tells the grids apart. One of no numbers is a layout."""
    reads = [r for r in reads_of(sheets) if any(map(NUMBER.match, r.wells["value"].dropna()))]
    if not reads:
        raise InputError(
            f"data.grid: {source} has no grid of numbers under 1, 2, ..., with A, B, ... beside it "
            "or as many rows as a whole plate."
        )
    titles = [read.title for read in reads]
    if spec.read not in (None, "all"):
        reads = [reads[place] for place in chosen_places("read", str(spec.read), titles, source)]
    elif len(reads) > 1 and not (spec.read or by_plate):
        raise InputError(
            f"{source} holds {len(reads)} grids: {numbered(titles)}. Choose one, as in "
            "data.read: 1 or, if they are plates of one kind, add data.read: all"
        )
    is_titled = len({read.title for read in reads}) == len(reads)
    frame = pd.concat(
        wells.assign(plate=title if is_titled else str(number))
        for number, (title, wells) in enumerate(reads, 1)
    ).rename(columns={"value": spec.grid})
    notes = list(dict.fromkeys(note for sheet in sheets for note in sheet.notes))
    if len(reads) > 1:
        notes.append(f"{len(reads)} grids were read, and told apart by the column 'plate'.")
    return Table(frame, source, spec, notes=notes, origins={str(spec.grid): "well"})


def map_of_grids(
    reads: Sequence[Read], source: str, spec: DataSpec, wanted: Collection[str]
) -> Table:
    reads = [read for read in reads if name_key(read.title) in wanted] or reads
    if len({read.title for read in reads}) < len(reads):
        raise InputError(f"data.map: give each grid in {source} its own name, in its corner cell.")
    frame = pd.DataFrame({title: wells.set_index("well")["value"] for title, wells in reads})
    return Table(frame.dropna(how="all").rename_axis("well").reset_index(), source, spec)
