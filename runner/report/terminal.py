"""Results for standard output."""

import io
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TextIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from runner.data.text import printable
from runner.report.selection import Selection
from runner.report.tables import (
    SPREAD_TITLE,
    Shown,
    column_parts,
    on_one_line,
    shown_spread,
)
from runner.results.record import Record

MOST_ROWS = 48
_STYLES = {"caution": "yellow", "not_estimable": "red", "failed": "red"}


def console_for(file: TextIO) -> Console:
    """Off a terminal, lines are never wrapped, so that they can be searched."""
    return Console(
        file=file, width=None if file.isatty() else 1000, markup=False, emoji=False, highlight=False
    )


def print_table(console: Console, shown: Shown) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading, numeric in zip(shown.headings, shown.numeric, strict=True):
        table.add_column(
            Text(printable(heading)), justify="right" if numeric else "left", overflow="fold"
        )
    for row in shown.rows:
        table.add_row(*(Text(printable(cell), _STYLES.get(cell.split(" ")[0], "")) for cell in row))
    console.print(table)
    if shown.hidden:
        console.print(f"... and {shown.hidden:,} more rows.")
    for number, note in enumerate(shown.footnotes, start=1):
        console.print(f"[{number}] {printable(note)}")


def _print_groups(console: Console, shown: Shown) -> None:
    """In as many tables as the width calls for, with each group on one line."""
    rows = on_one_line(shown).rows
    parts = column_parts(on_one_line(shown), console.width)
    for part in parts:
        headings, *body = ([row[place] for place in part] for row in (shown.headings, *rows))
        own = Shown(headings, [shown.numeric[place] for place in part], body, 0)
        is_last = part is parts[-1]
        print_table(
            console,
            replace(own, hidden=shown.hidden, footnotes=shown.footnotes) if is_last else own,
        )
        console.print()


def _counts(counts: Mapping[Any, int]) -> str:
    return ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())


def print_record(record: Record, file: TextIO | None = None) -> None:
    console, findings = console_for(file or sys.stdout), record.findings
    console.print(
        printable(
            f"{record.config['name']}: {record.config['question'] or record.config['method']}"
        ),
        style="bold",
    )
    console.print()
    if spread := shown_spread(findings.tables, MOST_ROWS):
        console.print(SPREAD_TITLE, style="bold")
        print_table(console, spread)
        console.print("\nEstimates", style="bold")
    selection = Selection(record)
    if groups := selection.groups(MOST_ROWS):
        console.print(f"Each estimate, with its {selection.range_title}", style="bold")
        _print_groups(console, groups)
        console.print(f"Verdicts of the groups: {_counts(selection.group_verdicts)}.")
    if listed := selection.listed(MOST_ROWS, exact=True):
        print_table(console, listed)
        if listed.hidden:
            console.print(
                f"Verdicts: {_counts(selection.ungrouped['verdict'].value_counts().to_dict())}."
            )
    for title, shown in selection.tables(MOST_ROWS).items():
        if not shown.hidden:
            console.print(f"\n{title}", style="bold")
            print_table(console, on_one_line(shown))
    if findings.notes:
        console.print()
    for note in findings.notes:
        console.print(printable(note))


def as_text(record: Record) -> str:
    text = io.StringIO()
    print_record(record, text)
    return text.getvalue()
