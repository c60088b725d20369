"""A text file, or a sheet of a workbook, as rows of cells."""

from __future__ import annotations

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from runner.config.files import decoded
from runner.errors import InputError, suggestion

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MAX_UNPACKED_BYTES = 10**9
SEPARATORS = (";", "\t", ",", "|", " ")
# The layout is judged from this much of the start of a text file.
_HEAD_BYTES = 2**22


@dataclass(frozen=True)
class Sheet:
    name: str
    # The whole text or, for a large file, its start; the rest is then read from `path`.
    text: str
    separators: tuple[str, ...]
    path: Path | None = None
    encoding: str = "utf-8"

    def rows(self, separator: str, most: int | None = None) -> list[list[str]]:
        lines: Iterator[str] = io.StringIO(self.text[: most and 10_000 * most], newline="")
        if separator == " ":
            lines = (re.sub(r"^#+\s+", "##", line.replace("\t", " ").strip()) for line in lines)
        try:
            return list(islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), most))
        except csv.Error:
            raise InputError(
                f"{self.name} cannot be read as a table: a quote is never closed."
            ) from None

    def read(
        self, separator: str, width: int, skipped: int | list[int], **options: Any
    ) -> pd.DataFrame:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", pd.errors.DtypeWarning)
                return pd.read_csv(
                    self.path or io.BytesIO(self.text.encode()),
                    encoding=self.encoding if self.path else "utf-8",
                    sep=r"\s+" if separator == " " else separator,
                    header=None,
                    names=range(width),
                    skiprows=skipped,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    keep_default_na=False,
                    compression=None,
                    **options,
                )
        except UnicodeError:
            raise InputError(
                f"{self.name} changes its encoding partway. Save it as UTF-8."
            ) from None
        except pd.errors.ParserError as error:
            if line := re.search(r"in line (\d+)", str(error)):
                raise extra_cells(self.name, int(line[1])) from None
            raise InputError(
                f"{self.name} cannot be read as a table: a quote is never closed."
            ) from None


def extra_cells(source: str, row: int) -> InputError:
    return InputError(
        f"{source}, row {row}: there are more cells than the header has names. Name every column "
        "(or list them in data.names), and put quotes round a cell that holds the separator."
    )


def _text_sheet(path: Path, content: bytes | None, wanted: Collection[str]) -> Sheet:
    if content is not None:
        text, _ = decoded(content, path.name, wanted)
        return Sheet(path.name, text, SEPARATORS)
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    # Cut at a line's end, so that no character is split.
    text, encoding = decoded(
        head if b"\0" in head else head[: head.rfind(b"\n") + 1], path.name, wanted
    )
    return Sheet(path.name, text, SEPARATORS, path, "utf-8" if encoding == "ascii" else encoding)


def _cell_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return " ".join(cell.splitlines()) if isinstance(cell, str) else str(cell)


def _workbook_sheets(path: Path, chosen: str | None) -> list[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(each.file_size for each in archive.infolist()) > MAX_UNPACKED_BYTES:
                    raise InputError(
                        f"{path.name} unpacks to more than the limit of 1 GB. Save it as CSV."
                    )
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        names = workbook.sheet_names
        if chosen is not None:
            matches = [
                name for name in names if name.strip().casefold() == chosen.strip().casefold()
            ]
            by_number = names[int(chosen) - 1 : int(chosen)] if chosen.isdecimal() else []
            if not (names := matches or by_number):
                raise InputError(
                    f"data.sheet: {path.name} has no sheet '{chosen}'. "
                    f"{suggestion(chosen, workbook.sheet_names, 'sheets')}"
                )
        sheets = []
        for name in names:
            text = io.StringIO()
            rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            csv.writer(text, lineterminator="\n").writerows(map(_cell_text, row) for row in rows)
            sheets.append(Sheet(f"{path.name}, sheet '{name}'", text.getvalue(), (",",)))
        return sheets
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path.name} cannot be read as a workbook: {error}") from None


def sheets_of(
    path: Path, content: bytes | None, chosen: str | None, wanted: Collection[str]
) -> list[Sheet]:
    if path.suffix.lower() in WORKBOOKS:
        return _workbook_sheets(path, chosen)
    if chosen is not None:
        raise InputError(f"data.sheet: {path.name} is not a workbook.")
    return [_text_sheet(path, content, wanted)]


def within_range(sheet: Sheet, separator: str, cells: str) -> Sheet:
    """Blank out the rows above a range such as B5:F40, so that row numbers stay true."""
    match = re.fullmatch(
        r"([A-Z]{0,3})(\d*):([A-Z]{0,3})(\d*)", cells.upper().replace("$", "").replace(" ", "")
    )
    if not match or sheet.path:
        raise InputError(
            "data.range: write it like B5:F40, or 5:40 for whole rows, in a file below 100 MB."
        )

    def column(letters: str) -> int:
        return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters)))

    first_row, across = (
        max(int(match[2] or 1) - 1, 0),
        slice(max(column(match[1]) - 1, 0), column(match[3]) or None),
    )
    rows, text = sheet.rows(separator)[: int(match[4]) if match[4] else None], io.StringIO()
    separator = separator.strip(" ") or "\t"
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(
        row[across] if number >= first_row else [] for number, row in enumerate(rows)
    )
    return Sheet(sheet.name, text.getvalue(), (separator,))
