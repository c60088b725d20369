"""Text as rows of cells."""

from __future__ import annotations

import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd

from runner.config.files import encoding_of
from runner.errors import InputError

MAX_CELLS = 5 * 10**8
_SEPARATORS = (";", "\t", ",", "|", " ")
_DETECTED_BYTES = 2**23
Grid = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Sheet:
    name: str
    # A large file is read from its path.
    content: bytes | Path
    separators: tuple[str, ...] = (",",)
    encoding: str = "utf-8"
    notes: tuple[str, ...] = ()

    @contextmanager
    def opened(self) -> Iterator[BinaryIO]:
        content = self.content
        try:
            with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as file:
                yield file
        except UnicodeError:
            raise InputError(
                f"{self.name} is not all in {self.encoding}. Name its encoding, as in "
                "data.encoding: cp1252"
            ) from None
        except (csv.Error, pd.errors.ParserError):
            raise InputError(f"{self.name} is not a table, or a quote is never closed.") from None

    @property
    def start(self) -> bytes:
        with self.opened() as file:
            return file.read(2**16)

    def rows(self, separator: str, most: int | None = None) -> list[list[str]]:
        with self.opened() as file:
            lines: Iterable[str] = io.TextIOWrapper(file, self.encoding, newline="")
            if separator == " ":
                lines = (re.sub(r"^#+\s+", "##", line.replace("\t", " ").strip()) for line in lines)
            return list(islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), most))

    def read(self, separator: str, width: int, skipped: int, **options: Any) -> pd.DataFrame:
        """As wide as the widest row, and indexed by the row numbers that the user sees."""
        with self.opened() as file, warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            try:
                frame = pd.read_csv(
                    # Given a path, pandas reads on several cores.
                    self.content if isinstance(self.content, Path) else file,
                    compression=None,
                    encoding=self.encoding,
                    sep=r"\s+" if separator == " " else separator,
                    header=None,
                    names=range(width),
                    skiprows=skipped,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    keep_default_na=False,
                    **options,
                )
            except pd.errors.ParserError as error:
                wider = re.search(r"in line (\d+), saw (\d+)", str(error))
                if not wider or int(wider[1]) * int(wider[2]) > MAX_CELLS:
                    raise
                return self.read(separator, max(int(wider[2]), 2 * width), skipped, **options)
        return frame.set_axis(pd.RangeIndex(skipped + 1, skipped + 1 + len(frame)))


def text_sheet(name: str, content: bytes | Path, encoding: str | None) -> Sheet:
    with Sheet(name, content).opened() as file:
        found = encoding or encoding_of(file.read(_DETECTED_BYTES), name)
    is_sure = encoding or found.startswith("utf")
    note = (
        f"{name} was read as {found}. If its letters look wrong, name another, as in "
        "data.encoding: cp1252"
    )
    return Sheet(name, content, _SEPARATORS, found, () if is_sure else (note,))


def sheet_of_rows(name: str, rows: Iterable[Iterable[str]], notes: Iterable[str]) -> Sheet:
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
    return Sheet(name, text.getvalue().encode(), ("\t",), notes=tuple(notes))


def within_range(sheet: Sheet, separator: str, cells: str) -> Sheet:
    """Blank out the rows above a range such as B5:F40, so that row numbers stay true."""
    match = re.fullmatch(r"([A-Z]{0,3})(\d*):([A-Z]{0,3})(\d*)", re.sub("[$ ]", "", cells.upper()))
    if not match:
        raise InputError("data.range: write it like B5:F40, or 5:40 for whole rows.")
    across = slice(max(column_number(match[1]) - 1, 0), column_number(match[3]) or None)
    rows = enumerate(sheet.rows(separator, int(match[4][:12]) if match[4] else None), 1)
    kept = (row[across] if number >= int(match[2] or 1) else [] for number, row in rows)
    return sheet_of_rows(sheet.name, kept, sheet.notes)


def column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters)))
