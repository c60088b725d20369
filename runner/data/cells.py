"""What the text in a column means: numbers, dates, or a missing value."""

import re
import warnings
from collections.abc import Callable
from typing import NoReturn

import numpy as np
import pandas as pd

from runner.distributions.family import ABOVE, BELOW, EXACT
from runner.execution.arrays import Array

# Called with the index of a cell and what is wrong with it.
Reject = Callable[[int, str], NoReturn]

MISSING = ("", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "null", "NULL", "#N/A", "None")
_NUMBER_LIKE = re.compile(r"[-+−]?[.,]?\d[\d.,' \xa0\u202f]*([eE][-+]?\d+)?%?")
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_WITH_POINT = rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:,\d{{3}})+)(?:\.\d*)?|\.\d+){_EXPONENT}"
_WITH_COMMA = rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:\.\d{{3}})+)(?:,\d*)?|,\d+){_EXPONENT}"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_LIKE = re.compile(
    r"\d{1,4}([-/.])\d\d?\1\d{1,4}(?![\d.,])|\d{4}[-/](?:\d\d?$|Q\d)|\d\d?/\d{4}$"
    rf"|(?:\w+,? )?(?:\d+\w*[-. ]*)?{_MONTH}[-. ,]+\d",
    re.I,
)
# The hint from a file of semicolons that shows neither decimal mark for certain.
EITHER = "either"
_CENSORED = re.compile(r"^(?:[<>]=?|[≤≥])\s*")
_SIDES = {"": EXACT, "<": BELOW, "≤": BELOW, ">": ABOVE, "≥": ABOVE}
# What laboratories write for a reading beyond the range of the method.
_BEYOND_A_LIMIT = re.compile(
    r"[<>≤≥].*|n\.? ?[/ ]?d\.?|n[oa][nt][- ]?detect\w*|undetect\w*|(?:below|above) .*|trace"
    r"|b[dq]l|[ab]?[lu]?lo[dq]|[ab]lq|[mr]dl|tntc|ovrflw|over(?:flow)?",
    re.I,
)
_TRUTHS = {"true": "1", "false": "0"}


def looks_numeric(cell: str) -> bool:
    return _NUMBER_LIKE.fullmatch(_CENSORED.sub("", cell.strip())) is not None


def is_censored(cell: str) -> bool:
    """Whether it gives only a limit, as <0.01 does."""
    return bool(_CENSORED.match(cell)) and looks_numeric(cell)


def to_readings(
    cells: Array, decimal: str | None, hint: str | None, reject: Reject
) -> tuple[Array, Array]:
    """Each cell's value or limit, and the side of that on which the reading lies."""
    marks = [match[0].strip() if (match := _CENSORED.match(cell)) else "" for cell in cells]
    bare = np.array([_CENSORED.sub("", c) if is_censored(c) else c for c in cells], dtype=object)
    limits = to_numbers(bare, decimal, hint, reject)
    sides = np.array([_SIDES[mark[:1]] for mark in marks], dtype=float)
    # "At most 5" is "below the next number up", which matters for counts.
    inclusive = np.array([mark not in ("", "<", ">") for mark in marks], dtype=bool)
    return np.where(inclusive, np.nextafter(limits, limits - sides), limits), sides


def includes_limit(limits: Array, sides: Array) -> Array:
    """Which of those readings were "at most" or "at least"."""
    return (sides != 0) & (np.nextafter(limits, limits + sides) == limits.round(6))


def _why_no_number(text: str) -> str:
    if is_censored(text):
        return (
            "is a censored reading. One can be the response of a model, or what a bootstrap's "
            "mean or quantile is of, but cannot be used here."
        )
    if _BEYOND_A_LIMIT.fullmatch(text):
        return "seems to be a censored reading. Write its limit in the cell, as in <0.01 or >100."
    return (
        "is not a number. Correct it or, if it marks a missing value, list it under data.missing."
    )


def looks_like_date(cell: str) -> bool:
    return _DATE_LIKE.match(cell) is not None


def looks_like_clock(cell: str) -> bool:
    return re.fullmatch(r"\d+:\d\d(:\d\d(\.\d+)?)?", cell) is not None


def to_durations(cells: Array, reject: Reject) -> pd.Series:
    for place, cell in enumerate(cells):
        if not looks_like_clock(cell) or cell.count(":") < 2:
            reject(place, "could be hours or minutes. Write times in full, as h:mm:ss.")
    durations = pd.Series(pd.to_timedelta(cells))
    hours = durations.dt.total_seconds().to_numpy() / 3600
    if 12 <= hours[0] <= hours.max() < 24 and (np.diff(hours) < -12).any():
        reject(
            int(np.argmax(np.diff(hours) < -12)) + 1,
            "seems to be past midnight. Give the date too, or the time elapsed.",
        )
    return durations


def decimal_mark(cell: str) -> str | None:
    """'point' or 'comma' if the cell is a number under that convention only."""
    point, comma = re.fullmatch(_WITH_POINT, cell), re.fullmatch(_WITH_COMMA, cell)
    return None if bool(point) == bool(comma) else "point" if point else "comma"


def to_numbers(cells: Array, decimal: str | None, hint: str | None, reject: Reject) -> Array:
    """`decimal` is the user's word; `hint` is what the file's other columns show."""
    texts = [_plain(text) for text in cells]
    mark = decimal or next(filter(None, map(decimal_mark, texts)), hint)
    pattern = re.compile(_WITH_COMMA if mark == "comma" else _WITH_POINT)
    for place, text in enumerate(texts):
        if not pattern.fullmatch(text):
            wrong_mark = f"does not use the decimal {mark} of the other cells."
            reject(place, wrong_mark if decimal_mark(text) else _why_no_number(text))
        if mark == EITHER and "." in text:
            reject(
                place,
                "is ambiguous. Set data.decimal to point if its point is a decimal mark, or to "
                "comma if it separates thousands.",
            )
        if mark in (None, EITHER) and "," in text:
            reject(
                place,
                "is ambiguous. Set data.decimal to comma if its comma is a decimal mark, "
                "or to point if it separates thousands.",
            )
    spelling = str.maketrans(",", ".", ".") if mark == "comma" else str.maketrans("", "", ",")
    return np.array([float(text.translate(spelling)) for text in texts])


def _plain(text: str) -> str:
    text = _TRUTHS.get(text.lower(), text).replace("−", "-")
    return re.sub(r"(?<=\d)[' \xa0\u202f’](?=\d{3}(?!\d))", "", text)


def evident_sentinel(values: Array, extremes: tuple[float, float]) -> float | None:
    """A run of nines, such as -99.99, that stands far from all the other values."""
    for extreme in extremes:
        if re.fullmatch(r"(-99+|999+)(\.9+|\.0)", str(extreme)):
            rest = values[(values != extreme) & ~np.isnan(values)]
            repeated = np.count_nonzero(values == extreme) > 1
            if rest.size > 2 and (repeated or extreme < 0):
                gap = np.abs(rest - extreme).min()
                if gap > 2 * np.ptp(rest) or (extreme < 0 <= rest.min() and repeated):
                    return float(extreme)
    return None


def to_dates(cells: pd.Series, order: str | None, reject: Reject) -> pd.Series:
    year_first = cells.str.match(r"\d{4}").all()
    choices = [False] if year_first else [order == "day_first"] if order else [True, False]
    readings = [_dates(cells, day_first) for day_first in choices]
    complete = [dates for dates in readings if dates.notna().all()]
    if not complete:
        best = max(readings, key=lambda dates: dates.count())
        place = int(np.argmax(best.isna().to_numpy()))
        reject(place, "is not a number, nor a date written like the others (2020-03-31 is safest).")
    differs = (complete[0] != complete[-1]).to_numpy()
    if differs.any():
        reject(int(np.argmax(differs)), "is ambiguous. Set data.dates to day_first or month_first.")
    return complete[0]


def _dates(cells: pd.Series, day_first: bool) -> pd.Series:
    with warnings.catch_warnings():
        # pandas warns when the first cell overrules `dayfirst`, which is what is wanted here.
        warnings.simplefilter("ignore", UserWarning)
        # Excel shows a month as Jan-24, and drops the time from a date at midnight.
        form = (
            "%b-%y"
            if re.fullmatch(r"[A-Za-z]{3}-\d\d", cells[0])
            else "ISO8601"
            if re.match(r"\d{4}-\d\d-\d\d", cells[0])
            else None
        )
        dates = pd.to_datetime(cells, format=form, dayfirst=day_first, errors="coerce", utc=True)
    return dates.where(dates.dt.year > 1000)
