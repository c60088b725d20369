"""Rows that sum up those above them. The label only suggests it; the numbers decide."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from runner.data.cells import listed_numbers, readable_numbers
from runner.data.names import name_key, setting
from runner.data.table import Table
from runner.errors import InputError, counted
from runner.execution.arrays import Array

_PLAIN = r"(grand |sub-? ?)?(totals?|sum|summe)|means?|av(era)?ge?|median|geo\w* ?mean"
# These may well be labels, so they need three matching digits, or a summary just above.
_OTHERS = (
    r"s\.?d\.?|st.{0,7}dev\w*|se|sem|n|count|m(in|ax)(\.|imum)?|range|var\w*|%? ?(cv|rsd)[ (%)]*"
)
_WORDED = r".+\btotals?\b.*|totals?\b.+"
_LOOKED_AT = 5000


def _summaries(label: str, block: pd.DataFrame) -> list[pd.Series]:
    spread, mean = block.std(), block.mean()
    known: dict[str, Callable[[], list[pd.Series]]] = {
        "geo": lambda: [np.exp(np.log(block.where(block > 0)).mean())],
        "mean|av": lambda: [mean],
        "median": lambda: [block.median()],
        "se": lambda: [spread / block.count() ** 0.5],
        "s.?d|st": lambda: [spread, block.std(ddof=0)],
        "n|count": lambda: [block.count()],
        "min|max|range": lambda: [block.min(), block.max(), block.max() - block.min()],
        "var": lambda: [block.var()],
        "%|cv|rsd": lambda: [100 * spread / mean, spread / mean],
        "": lambda: [block.sum(), mean],
    }
    return next(found for start, found in known.items() if re.match(start, label))()


def _sums_up(label: str, row: Array, block: pd.DataFrame, least_digits: int) -> bool:
    """Whether half of its numbers do, as far as rounding shows; for a doubtful label, most."""
    digits = [np.format_float_positional(abs(value), trim="-") for value in row]
    rounding = np.array([0.51 * 10.0 ** -len(each.partition(".")[2]) for each in digits])
    is_telling = [len(each.replace(".", "").lstrip("0")) >= least_digits for each in digits]
    if "total" in label:
        # The parts may have been rounded too.
        label, rounding = "total", rounding * np.where(rounding < 0.5, 1 + len(block) ** 0.5, 1)
    gaps = np.abs(np.array(_summaries(label, block)) - row)
    agrees = (gaps <= rounding + 1e-9 * np.abs(row)).any(axis=0) & is_telling
    needed = max(np.isfinite(row).sum(), 1) + (least_digits > 1)
    return len(block) > 1 and 2 * agrees.sum() >= needed


def _labelled_rows(table: Table, wanted: Collection[str]) -> tuple[int, pd.Series] | None:
    """The column that has such labels, and those labels."""
    for place, (name, column) in enumerate(list(table.frame.items())[:3]):
        if is_numeric_dtype(column):
            continue
        ends = pd.concat([column[:_LOOKED_AT], column[-_LOOKED_AT:]]).dropna().astype(str)
        labels = ends[ends.str.fullmatch(rf"(?i)\s*({_PLAIN}|{_OTHERS}|{_WORDED}):?\s*")].unique()
        if len(labels):
            found = column.where(column.isin(labels) & ~column.isin(table.spec.real or ()))
            # Total may be a category beside Dissolved.
            is_text = np.isnan(readable_numbers(ends, None)).all()
            is_category = is_text and name_key(str(name)) in wanted and found.count() > len(labels)
            return None if is_category else (place, found)
    return None


def _check_closing_rows(table: Table, labels: pd.Series, is_total: Array) -> None:
    """One row called Total may be data. Mean and SD together are more likely out of date."""
    closing = labels[labels.notna()[::-1].cummin()[::-1]]
    closing = closing[closing.str.fullmatch(rf"(?i)\s*({_PLAIN}):?\s*").cummax()]
    doubtful = closing[~is_total[len(labels) - len(closing) :]]
    if len(doubtful) and closing.is_unique:
        finding = f"row {doubtful.index[0]}: '{doubtful.iloc[0]}' does not sum up the rows above"
        if len(closing) > 1:
            raise InputError(
                f"{table.source}, {finding}. Add {setting('range', f':{closing.index[0] - 1}')} to "
                f"end the table before it, or {setting('real', list(doubtful))}"
            )
        table.note(f"In {finding}, so it was taken as data.")


def without_totals(table: Table, wanted: Collection[str]) -> Table:
    if not (found := _labelled_rows(table, wanted)):
        return table
    frame, (place, labels) = table.frame, found
    mark = table.spec.decimal or table.decimal_hint
    others = [each for other, (_, each) in enumerate(frame.items()) if other != place]
    marks = "% " + "".join(table.spec.strip or ())
    numbers = pd.DataFrame(
        {n: readable_numbers(c.astype(str).str.strip(marks), mark) for n, c in enumerate(others)}
    )
    is_missing = numbers.isin(listed_numbers(table.spec.missing))
    numbers = numbers.where((numbers.abs() < 1e150) & ~is_missing)
    is_total, start, last = np.zeros(len(frame), dtype=bool), 0, -1
    for at in np.flatnonzero(labels.notna())[:_LOOKED_AT]:
        label, follows = name_key(labels.iloc[at]).rstrip(":"), at == last + 1 > 0
        usual = 1 if re.fullmatch(_PLAIN, label) else 2 if "total" in label else 3
        least_digits = 0 if follows else usual
        tops = {start if follows else last + 1, 0}
        blocks = (numbers[top:at][~is_total[top:at]] for top in sorted(tops, reverse=True))
        if any(_sums_up(label, numbers.to_numpy()[at], each, least_digits) for each in blocks):
            is_total[at], start, last = True, start if follows else last + 1, at
    _check_closing_rows(table, labels, is_total)
    if is_total.any():
        rows, first = counted(int(is_total.sum()), "row"), frame.index[is_total][0]
        table.note(f"{rows} of totals or means left out (the first is row {first}).")
    return replace(table, frame=frame[~is_total])
