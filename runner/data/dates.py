"""Dates and clock times as seconds. Nothing here depends on today's date."""

import re
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd

from runner.config.keys.data import SECONDS, DataSpec
from runner.data.cells import Reject
from runner.execution.arrays import Array

EPOCH, DAY = pd.Timestamp("2000"), SECONDS["days"]
Note = Callable[[str], None]
COMPACT = r"(?:1[5-9]|2[01])\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:\.0)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(
    r"(?i)\d{1,4}(?:-\d\d?-|/\d\d?/|\.\d\d?\.)\d{1,4}(?:[ ,T].*)?|\d{4}[-/](?:\d\d?|Q\d)"
    rf"|\d\d?/\d{{4}}|(?:\w+,? )?(?:\d+\w*[-. ]*)?{_MONTH}[-. ,]+\d.*"
)
_TIME = r"(\d+):([0-5]\d)(?::([0-5]\d))?([.,]\d+)?(?: ?([AaPp])\.?[Mm]\.?)?"
# Days may go first, as in 1.02:30:00 or 1 day, 2:30:00.
CLOCK = re.compile(rf"(?:(-?\d+)(?:\.| days?,? \+?))?{_TIME}")
_IN_DATE = rf"(?:T|,? +)(){_TIME}(?: ?(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?))?"
# Two-digit years from the first to the second need their century named.
_DOUBTFUL_YEARS = 36, 69


def _clock_seconds(parts: pd.DataFrame, is_in_minutes: bool = False) -> Array:
    numbers = parts.iloc[:, :5].replace("", None).replace(",", ".", regex=True).astype(float)
    days, first, second, third, fraction = numbers.to_numpy().T
    half = parts[5].fillna("").str.lower()
    first = np.where(half == "", first, first % 12 + 12 * (half == "p"))
    whole = np.where(np.isnan(third) & is_in_minutes, 1, 60) * (60 * first + second)
    return np.nansum([DAY * days, whole, third, fraction], axis=0)


def to_durations(cells: pd.Series, clock: str | None, reject: Reject) -> Array:
    is_clock = cells.str.fullmatch(CLOCK.pattern)
    if not is_clock.all():
        reject(int(is_clock.argmin()), "is not a time like the others, such as 1:30:00.")
    parts = cells.str.extract(CLOCK.pattern).replace("", None)
    is_short = parts[3].isna() & parts[5].isna()
    if clock is None and is_short.any():
        reject(int(is_short.argmax()), "is ambiguous. Add data.clock: h:mm or data.clock: m:ss")
    return _clock_seconds(parts, clock == "m:ss")


def midnights(seconds: Array) -> Array:
    """The places where a clock that has run steadily goes back by about a day."""
    steps = np.diff(seconds)
    if not ((steps < -DAY / 2).any() and np.nanmax(seconds) <= DAY):
        return np.array([], dtype=int)
    return np.flatnonzero(steps + DAY <= max(2 * np.median([*steps[steps > 0], 0]), DAY / 8)) + 1


def _with_full_years(days: pd.Series, order: str, century: int | None) -> pd.Series:
    year = r"^(\d\d)\b" if order == "year_first" else r"\b(\d\d)$"
    first = century or 1900 + _DOUBTFUL_YEARS[1] + 1
    return days.str.replace(year, lambda m: str(first + (int(m[1]) - first) % 100), regex=True)


def _parsed(days: pd.Series, order: str) -> Array:
    with warnings.catch_warnings():
        # pandas warns when the first cell overrules `dayfirst`, which is what is wanted here.
        warnings.simplefilter("ignore", UserWarning)
        is_day_first = order == "day_first" and not days[0][:4].isdigit()
        # Numbers must all follow the first cell's form. May does not show if names are cut short.
        form = "mixed" if re.search(_MONTH, days[0], re.I) else None
        dates = pd.to_datetime(days, "coerce", is_day_first, format=form, utc=True)
    dates = dates.where(days.str.contains(r"\d{4}")).dt.tz_localize(None)
    return (dates - EPOCH).dt.total_seconds().to_numpy()


def _day_seconds(days: pd.Series, spec: DataSpec, reject: Reject, note: Note) -> Array:
    is_short = not re.search(r"\d{4}", days[0])
    months = days.str.extract(rf"(?i)^({_MONTH})[-. ]+(?:[0-2]?\d|3[01])$")[0].dropna()
    if len(months) == len(days) and (months == months.shift()).any() and not spec.first_year:
        reject(
            0, "may be a day with no year. Add the year or, if that is it, data.first_year: 2000"
        )
    readings = {
        order: _parsed(_with_full_years(days, order, spec.first_year) if is_short else days, order)
        for order in ([spec.dates] if spec.dates else ["day_first", "month_first", "year_first"])
        if order != "year_first" or spec.dates or re.fullmatch(r"\d\d[-/.]\d\d[-/.]\d\d", days[0])
    }
    order = min(readings, key=lambda each: np.isnan(readings[each]).sum())
    seconds = readings[order]
    if np.isnan(seconds).any():
        reject(
            int(np.isnan(seconds).argmax()), "is not a date like the others (2020-03-31 is safest)."
        )
    # Almost any short date could start with its year, so that needs a sign: a shorter span.
    rivals = [
        each
        for each, other in readings.items()
        if np.ptp(other) < (np.ptp(seconds) if each == "year_first" else np.inf)
        and (other != seconds).any()
    ]
    if rivals:
        fixes = " or ".join(f"data.dates: {each}" for each in (order, *rivals))
        reject(int(np.argmax(readings[rivals[0]] != seconds)), f"is ambiguous. Add {fixes}")
    if is_short:
        years = (EPOCH + pd.to_timedelta(seconds, "s")).year
        is_doubtful = (_DOUBTFUL_YEARS[0] <= years % 100) & (years % 100 <= _DOUBTFUL_YEARS[1])
        if is_doubtful.any() and not spec.first_year:
            # The record most likely starts after the longest run of years that it lacks.
            held = np.unique(years % 100)
            fix = f"data.first_year: {1900 + held[np.diff(held, prepend=held[-1] - 100).argmax()]}"
            reject(int(is_doubtful.argmax()), f"has no century. Give the earliest, as in {fix}")
        note(f"Two-digit years were read as {min(years)} to {max(years)} (data.first_year).")
    return seconds


def to_dates(cells: pd.Series, spec: DataSpec, reject: Reject, note: Note) -> tuple[Array, Array]:
    """Seconds from the epoch by the local clock, and that clock's lead on UTC, or NaN."""
    # There are far fewer distinct days and times of day than pairs of them.
    time_codes, times = pd.factorize(cells.str.replace(f"^.*?({_IN_DATE}).*$", r"\1", regex=True))
    parts = pd.Series(times).str.extract(_IN_DATE)
    codes, days = pd.factorize(cells.str.replace(_IN_DATE, "", regex=True))
    seconds = _day_seconds(
        pd.Series(days), spec, lambda code, why: reject(int(np.argmax(codes == code)), why), note
    )
    zones = parts[6].replace("", None).replace("Z|UTC|GMT", "+0000", regex=True)
    leads = zones.astype("str").str.replace(":", "").str.pad(5, "right", "0").astype(float)
    hours, minutes = np.divmod(abs(leads), 100)
    lead = np.sign(leads) * (3600 * hours + 60 * minutes)
    return seconds[codes] + _clock_seconds(parts)[time_codes], lead.to_numpy()[time_codes]
