"""A workbook's sheets, with each cell as the text that a CSV file would hold."""

import re
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import replace
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from runner.data.cells import NUMBER, UNSAVED
from runner.data.names import chosen_places
from runner.data.sheets import Sheet, column_number, sheet_of_rows
from runner.errors import InputError

MAX_UNPACKED_BYTES = 10**9
# Calamine holds every cell up to the furthest one, at 32 bytes each.
MAX_EMPTY_CELLS = 12 * 10**6
_UNSAVED = rb' r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>|/>)(?:<v ?/>|<v></v>)?</c>'
_HIDDEN_ROW = rb'row [^>]*(?:hidden="(?:1|true)"|visibility="(?:collapse|filter)")'
_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError, LookupError)


def _cell_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))
    # A time of over 24 hours, in a clock's format, comes as a day in 1900.
    if isinstance(cell, date) and (cell.year, cell.month) in ((1899, 12), (1900, 1)):
        cell = datetime.fromisoformat(str(cell)) - datetime(1899, 12, 31)
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return cell.value if isinstance(cell, CellError) else " ".join(str(cell).splitlines())


def _markup(path: Path, name: str) -> bytes:
    """The XML of a sheet, for what calamine does not tell. A binary format has none."""
    if not zipfile.is_zipfile(path):
        return b""
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return archive.read("content.xml") if "content.xml" in archive.namelist() else b""
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        ids = next(each.attrib.values() for each in sheets if each.get("name") == name)
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(link.attrib["Target"] for link in links if link.get("Id") in ids)
        return archive.read(target[1:] if target.startswith("/") else f"xl/{target}")


def _check_extent(markup: bytes, source: str) -> None:
    if not (cells := re.findall(rb' r="([A-Z]+)(\d+)"[^>/]*>', markup)):
        return
    letters = max(map(bytes.decode, {letters for letters, _ in cells}), key=column_number)
    if column_number(letters) * int(cells[-1][1]) > MAX_EMPTY_CELLS + 4 * len(cells):
        raise InputError(
            f"{source} is nearly empty, but reaches column {letters} and row {int(cells[-1][1])}. "
            "Delete the stray cells out there, or save the table as CSV."
        )


def _sheet(path: Path, workbook: CalamineWorkbook, name: str) -> Sheet:
    source, markup, notes = f"{path.name}, sheet '{name}'", _markup(path, name), list[str]()
    _check_extent(markup, source)
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
    rows: dict[int, dict[int, str]] = {}
    if sheet.start:
        read: Iterable[Any] = sheet.iter_rows(preserve_errors=True)
        for number, row in enumerate(read):
            if row.count("") < len(row):
                rows[number] = dict(enumerate(map(_cell_text, row), sheet.start[1]))
    for letters, number in re.findall(_UNSAVED, markup) if b"><f" in markup else ():
        rows.setdefault(int(number) - 1, {})[column_number(letters.decode()) - 1] = UNSAVED
    try:
        for (top, left), (bottom, _) in sheet.merged_cell_ranges:
            for number in filter(rows.__contains__, range(top + 1, bottom + 1)):
                rows[number][left] = rows.get(top, {}).get(left, "")
                if NUMBER.fullmatch(rows[number][left]) and not notes:
                    notes.append(
                        f"In {source}, a merged cell's number counts for each of its rows."
                    )
    except MergedCellsNotSupported:
        if re.search(rb'rows-spanned="(?!1")', markup):
            notes.append(f"{path.name} has merged cells; only their first rows hold the value.")
    if re.search(_HIDDEN_ROW, markup):
        notes.append(f"{source} has hidden rows. They were used like the others.")
    lines = (rows.get(number, {}) for number in range(max(rows, default=0) + 1))
    filled = ([row.get(place, "") for place in range(max(row, default=-1) + 1)] for row in lines)
    return sheet_of_rows(source, filled, notes)


def workbook_sheets(path: Path, chosen: str | None) -> list[Sheet]:
    """Sheets are numbered as they are seen. A hidden one is read only by its name."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(each.file_size for each in archive.infolist()) > MAX_UNPACKED_BYTES:
                    raise InputError(f"{path.name} unpacks to over 1 GB. Save it as CSV.")
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        every = workbook.sheets_metadata
        names = [each.name for each in every if each.visible == SheetVisibleEnum.Visible]
        if chosen in workbook.sheet_names:
            names = [chosen]
        elif chosen is not None:
            names = [names[chosen_places("sheet", chosen, names, path.name)[0]]]
        sheets = [_sheet(path, workbook, name) for name in names]
    except InputError:
        raise
    except (*_DAMAGE, OSError, ValueError, RuntimeError, StopIteration, EOFError) as error:
        raise InputError(f"{path.name} cannot be read as a workbook: {error}") from None
    hidden = [each.name for each in every if each.name not in names and chosen is None]
    note = (f"{path.name} has hidden sheets, which were not read: {', '.join(hidden)}.",)
    return [replace(each, notes=each.notes + note) if hidden else each for each in sheets]
