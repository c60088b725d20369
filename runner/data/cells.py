"""What the text in a column means as numbers. Cells come as a series of distinct strings."""

import re
from collections.abc import Callable
from typing import NoReturn

import numpy as np
import pandas as pd

from runner.config.keys.data import DataSpec
from runner.data.names import setting
from runner.distributions.family import ABOVE, BELOW, EXACT
from runner.execution.arrays import Array

# Called with the place of a cell and what is wrong with it.
Reject = Callable[[int, str], NoReturn]

MISSING = ("", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "null", "NULL", "#N/A", "None")
UNSAVED = "#UNSAVED!"
# The hint from a file of semicolons that shows neither decimal mark for certain.
EITHER = "either"
_LIMIT = r"(?:[<>]=?|[≤≥])\s*"
_DIGITS = r"[-+−]?[.,]?\d(?:[\d.,' ’" + "\xa0\u202f" + r"]*[\d.,])?(?:[eE][-+]?\d+)?"
NUMBER = re.compile(f"(?:{_LIMIT})?{_DIGITS}")
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_SPELLINGS = {
    "point": rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:,\d{{3}})+)(?:\.\d*)?|\.\d+){_EXPONENT}",
    "comma": rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:\.\d{{3}})+)(?:,\d*)?|,\d+){_EXPONENT}",
}
_SIDES = {"<": BELOW, "≤": BELOW, ">": ABOVE, "≥": ABOVE}
# What laboratories write for a reading beyond the range of the method.
BEYOND_A_LIMIT = re.compile(
    r"[<>≤≥].*|n\.? ?[/ ]?d\.?|n[oa][nt][- ]?detect\w*|undet\w*|(?:below|above|too) .*|trace|neg\w*"
    r"|b[dq]l|[ab]?[lu]?lo[dq]|[ab]lq|[mr]dl|tntc|ovrflw|#?sat\w*|over(?:flow)?|absent",
    re.I,
)
SHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")
_SENTINEL = re.compile(r"(-9+|99+)\.(9+|0)|-?9\.99+|-[67]999\.0|-999\.25")


def is_censored(cells: pd.Series) -> pd.Series:
    """Which give only a limit, as <0.01 does."""
    return cells.str.fullmatch(_LIMIT + _DIGITS)


def to_readings(cells: pd.Series, convert: Callable[[pd.Series], Array]) -> tuple[Array, Array]:
    """Each cell's value or limit, and the side of that on which the reading lies."""
    limits = convert(cells.mask(is_censored(cells), cells.str.replace(_LIMIT, "", regex=True)))
    sides = cells.str[:1].map(_SIDES).to_numpy(float, na_value=EXACT)
    # "At most 5" is "below the next number up", which matters for counts.
    inclusive = cells.str.match("[≤≥]|[<>]=")
    return np.where(inclusive, np.nextafter(limits, limits - sides), limits), sides


def includes_limit(limits: Array, sides: Array) -> Array:
    """Which of those readings were "at most" or "at least"."""
    return (sides != 0) & (np.nextafter(limits, limits + sides) == limits.round(6))


def decimal_mark(cell: str) -> str | None:
    """'point' or 'comma' if the cell is a number under that convention only."""
    marks = [mark for mark, spelling in _SPELLINGS.items() if re.fullmatch(spelling, cell)]
    return marks[0] if len(marks) == 1 else None


def _plain(cells: pd.Series) -> pd.Series:
    cells = cells.str.replace("−", "-").str.replace("(?i)^true$", "1", regex=True)
    is_grouped = cells.str.fullmatch("[-+]?\\d{1,3}(?:[' ’\xa0\u202f]\\d{3})+(?:[.,]\\d*)?")
    cells = cells.mask(is_grouped, cells[is_grouped].str.replace(r"[^-\d.,]", "", regex=True))
    return cells.str.replace("(?i)^false$", "0", regex=True)


def readable_numbers(cells: pd.Series, mark: str | None) -> Array:
    """NaN where a cell is no number."""
    mark, thousands = ("comma", ".") if mark == "comma" else ("point", ",")
    cells = _plain(cells)
    numbers = cells.where(cells.str.fullmatch(_SPELLINGS[mark])).str.replace(thousands, "")
    return numbers.str.replace(",", ".").astype(float).to_numpy()


def to_numbers(cells: pd.Series, spec: DataSpec, hint: str | None, reject: Reject) -> Array:
    """`hint` is the decimal mark that the file's other columns show."""
    mark = spec.decimal or next(filter(None, map(decimal_mark, _plain(cells[:5000]))), hint)
    numbers = readable_numbers(cells, mark)
    is_unread = np.isnan(numbers)
    if is_unread.any():
        place = int(is_unread.argmax())
        if decimal_mark(cells.iloc[place]):
            reject(place, f"does not use the decimal {mark} of the other cells.")
        reject(place, _why_no_number(list(cells[is_unread][:200]), spec, bool(is_unread.all())))
    if mark in (None, EITHER):
        is_doubtful = cells.str.contains("[.,]" if mark else ",")
        if is_doubtful.any():
            reject(
                int(is_doubtful.argmax()),
                "is ambiguous. Say which is the decimal mark, with data.decimal: point or "
                "data.decimal: comma",
            )
    return numbers


def _why_no_number(texts: list[str], spec: DataSpec, is_all_text: bool) -> str:
    """Of the first; a fix covers all that are like it."""
    text = texts[0]
    if re.fullmatch(_LIMIT + _DIGITS, text):
        return (
            "is a censored reading. One can be the response of a model, or what a bootstrap's "
            "mean or quantile is of, but cannot be used here."
        )
    if BEYOND_A_LIMIT.fullmatch(text):
        return "seems to be a censored reading. Write its limit in the cell, as in <0.01 or >100."
    if text == UNSAVED:
        return "stands for a formula with no saved value. Open the workbook, and save it again."
    if SHEET_ERROR.fullmatch(text):
        return "is a spreadsheet's error. Mend its formula, or empty the cell."
    marked = [re.fullmatch(rf"([$£€~]?) ?({_DIGITS}) ?([^\d\s.,:/-]\D*|)", each) for each in texts]
    marks = sorted({mark for each in marked if each for mark in (each[1], each[3])} - {""})
    # Two units would not be alike once they were stripped.
    if marked[0] and marks and sum(mark[0].isalpha() for mark in marks) <= 1:
        fix = setting("strip", [*(spec.strip or ()), *marks])
        return f"is not a plain number. To read it as {marked[0][2]}, add {fix}"
    words = [each for each in texts if not re.search(r"\d|#.*[!?]", each)]
    words = [each for each in words if not BEYOND_A_LIMIT.fullmatch(each)]
    if text not in words:
        return "is not a number. Correct it."
    if is_all_text or len(words) > 8:
        return f'is text. Use the column as a group, or test it, as in == "{text}".'
    fix = setting("missing", [*(spec.missing or ()), *words])
    return f"is not a number. Correct it or, if it marks a missing value, add {fix}"


def listed_numbers(entries: list[str] | None) -> list[float]:
    plain = [each.replace(",", ".") for each in entries or ()]
    return [float(each) for each in plain if re.fullmatch(rf"[-+]?\d*\.?\d+{_EXPONENT}", each)]


def evident_sentinel(values: Array, extremes: list[float]) -> float | None:
    """A run of nines, such as -99.99, that stands far from all the other values."""
    for extreme in (each for each in extremes if _SENTINEL.fullmatch(str(each))):
        rest = values[(values != extreme) & ~np.isnan(values)]
        is_repeated = np.count_nonzero(values == extreme) > 1
        is_lone = extreme >= 99 and rest.size > 9 and extreme - rest.max() > 5 * np.ptp(rest)
        if rest.size > 2 and (is_repeated or is_lone or extreme < 0 or extreme >= 999):
            is_far = np.abs(rest - extreme).min() > 2 * np.ptp(rest) > (0 if extreme > 0 else -1)
            if is_far or (extreme < 0 <= rest.min() and is_repeated):
                return float(extreme)
    return None
