"""Results for standard output."""

import io
import sys
from typing import TextIO

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from runner.data.text import printable
from runner.report.tables import (
    HEADLINE_TABLES,
    SPREAD_TITLE,
    Shown,
    shown_estimates,
    shown_spread,
    shown_table,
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


def verdict_counts(estimates: pd.DataFrame) -> str:
    counts = estimates["verdict"].value_counts()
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
    print_table(
        console,
        shown_estimates(
            findings.estimates,
            record.config["level"],
            record.config["method"],
            MOST_ROWS,
            exact=True,
        ),
    )
    if len(findings.estimates) > MOST_ROWS:
        console.print(f"Verdicts: {verdict_counts(findings.estimates)}.")
    for name, title in HEADLINE_TABLES.items():
        if name in findings.tables and 0 < len(findings.tables[name]) <= MOST_ROWS:
            console.print(f"\n{title}", style="bold")
            print_table(console, shown_table(findings.tables[name], MOST_ROWS))
    if findings.notes:
        console.print()
    for note in findings.notes:
        console.print(printable(note))


def as_text(record: Record) -> str:
    text = io.StringIO()
    print_record(record, text)
    return text.getvalue()
