"""What a table's columns probably are, from their names and their values."""

import keyword
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from runner.data.table import Table
from runner.errors import InputError

_WORDS = {
    "row": "rownames|row|index|obs|unnamed",
    "dose": "doses?|dosage|conc|concentration|logdose|logconc|substrate|[munp]m|µm",
    "time": "times?|t|hours?|h|hr|days?|weeks?|months?|years?|minutes?|min|date|datetime|age",
    "subject": "subject|subj|patient|animal|id|participant|donor|mouse|rat|rabbit|chick|tree|seed"
    "|plant|exper|experiment|run|batch",
    "trials": "total|n|trials|tested|exposed|size|number|num",
    "events": "dead|deaths|died|killed|affected|responders|successes|positive|alive|survived|r|k",
    "survivors": "alive|survived",
    "sample": "sample|name|label|id",
    "error": "uncertainty|sd|se|sem|error|sigma|std|stderr",
    "nuisance": "well|rep|replicate|plate|tank",
    "response": "y|response|effect|signal|outcome",
    "rate": "rate|velocity|v|v0",
}
_MOST_DOSES, _MOST_GROUPS = 30, 400


def is_named(name: str, kind: str) -> bool:
    """A word in brackets is a unit, and a short word counts only as the whole name."""
    bare = re.sub(r"[(\[].*", "", name)
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", bare).lower())
    telling = [word for word in words if len(word) > 2 or len(words) == 1]
    return any(re.fullmatch(_WORDS[kind], word) for word in telling)


def in_formula(column: str) -> str:
    return column if column.isidentifier() and not keyword.iskeyword(column) else f"`{column}`"


@dataclass(frozen=True)
class Columns:
    table: Table
    given_x: str | None
    given_y: str | None

    @cached_property
    def _names(self) -> list[str]:
        names = self.table.columns
        given = (self.given_x, self.given_y)
        return [
            n for n in names if n and names.count(n) == 1 and (n in given or not is_named(n, "row"))
        ]

    @cached_property
    def numbers(self) -> pd.DataFrame:
        columns = {}
        for name in self._names:
            try:
                censored = self.table.censored_readings(name)
                values = censored[0] if censored else self.table.numbers(name, is_time=True)
            except InputError:
                if self._is_spoilt(name):
                    raise
                continue
            if not np.isnan(values).all():
                columns[name] = values
        return pd.DataFrame(columns)

    @cached_property
    def numeric(self) -> list[str]:
        return [str(name) for name in self.numbers]

    def _is_spoilt(self, name: str) -> bool:
        """Numbers with a bad cell among them. A guess without that column would mislead."""
        cells = pd.to_numeric(self.table.frame[name].dropna(), errors="coerce")
        is_label = is_named(name, "subject") or is_named(name, "nuisance")
        return bool(cells.notna().mean() > 0.8) and not is_label

    def _codes(self, name: str) -> pd.Series:
        return pd.Series(self.table.coded_labels(name)[0])

    def is_dated(self, name: str) -> bool:
        values = self.numbers[name]
        is_year = is_named(name, "time") and values.min() >= 1500 and values.max() <= 2200
        return name in self.table.dated or bool(is_year)

    @cached_property
    def subject(self) -> str | None:
        names = (
            n
            for n in self._names
            if is_named(n, "subject") and n not in (self.given_x, self.given_y)
        )
        return next((n for n in names if 1 < self._codes(n).nunique() <= len(self.table) / 2), None)

    @cached_property
    def _measured(self) -> list[str]:
        """The columns of numbers that vary, within a subject too."""
        names = [
            name
            for name in self.numeric
            if self.numbers[name].nunique() > 1
            and not any(is_named(name, kind) for kind in ("subject", "error", "nuisance"))
            and "dilut" not in name.lower()
        ]
        if self.subject:
            within = self.numbers.groupby(self._codes(self.subject)).nunique().max()
            names = [name for name in names if within[name] > 1] or names
        return names

    def _looks_like_doses(self, name: str) -> bool:
        """A few levels, in roughly equal ratios."""
        levels = np.unique(self.numbers[name].dropna())
        if not 5 <= len(levels) <= _MOST_DOSES or levels[0] < 0:
            return False
        steps = np.diff(np.log(levels[levels > 0]))
        return bool(steps.min() > 0.3 and steps.max() < 3 * steps.min())

    @cached_property
    def x(self) -> str | None:
        others = [name for name in self._measured if name != self.given_y]
        others.sort(key=lambda name: is_named(name, "response") and not self.given_y)
        if self.given_x or len(others) < (1 if self.given_y else 2):
            return self.given_x
        times = [name for name in others if self.is_dated(name) or is_named(name, "time")]
        times.sort(key=lambda name: -self.numbers[name].nunique())
        doses = [name for name in others if is_named(name, "dose")]
        # Beside a time, a concentration is what was measured, unless it has only a few levels.
        set_doses = [
            n
            for n in doses
            if 3 < self.numbers[n].nunique() <= min(_MOST_DOSES, len(self.table) / 2)
        ]
        if len(others) < (2 if self.given_y else 3):
            set_doses = []
        set_doses += [name for name in doses if self._looks_like_doses(name)]
        spaced = [name for name in others[:1] if self._looks_like_doses(name)]
        return [
            *(n for n in others if n == "x"),
            *set_doses,
            *times,
            *doses,
            *spaced,
            others[-1 if self.given_y else -2],
        ][0]

    @property
    def x_is_time(self) -> bool:
        x = self.x
        return x is not None and (self.is_dated(x) or is_named(x, "time"))

    @property
    def x_is_dose(self) -> bool:
        x = self.x
        return (
            x is not None
            and not self.x_is_time
            and (is_named(x, "dose") or self._looks_like_doses(x))
        )

    @cached_property
    def counts(self) -> tuple[str, str] | None:
        """The events, and a formula for the number that they are out of."""
        whole = [
            n for n in self.numeric if n != self.x and not (self.numbers[n].dropna() % 1).any()
        ]
        events = [self.given_y] if self.given_y else [n for n in whole if n in self._measured][::-1]
        for trials in (name for name in whole if is_named(name, "trials") and self.x):
            for name in sorted(events, key=lambda each: not is_named(each, "events")):
                part, total = self.numbers[name], self.numbers[trials]
                if name in whole and name != trials and not ((part < 0) | (part > total)).any():
                    return name, in_formula(trials)
        outcomes = [name for name in whole if is_named(name, "events")]
        if self.x and len(outcomes) == 2 and self.given_y in (None, *outcomes):
            event = self.given_y or min(outcomes, key=lambda each: is_named(each, "survivors"))
            return event, " + ".join(map(in_formula, outcomes))
        return None

    @cached_property
    def y(self) -> str:
        if self.given_y or self.counts:
            return self.given_y or (self.counts or ("",))[0]
        others = [name for name in self._measured or self.numeric if name != self.x]
        if not others:
            raise InputError(
                f"{self.table.source} has too few columns of numbers: "
                f"{', '.join(self.table.columns)}."
            )
        if named := [name for name in others if is_named(name, "response")]:
            return named[0]
        richest = max(self.numbers[name].nunique() for name in others)
        return [name for name in others if 2 * self.numbers[name].nunique() > richest][-1]

    @cached_property
    def groups(self) -> list[str]:
        """Labels that each have a whole curve, or a sample, of their own."""
        found, used = [], (self.x, self.y, self.subject)
        for name in (n for n in self._names if n not in used and not is_named(n, "nuisance")):
            codes = self._codes(name)
            is_code = name not in self.numbers or bool(
                re.search(r"(?i)type|group|treat|compound|drug", name)
            )
            if not (is_code and 1 < codes.nunique() <= _MOST_GROUPS):
                continue
            sizes = (
                self.numbers[self.x].groupby(codes).nunique() if self.x else codes.value_counts()
            )
            if sizes.median() >= 4:
                found.append(name)
        return found[: 1 if self.x else 2]

    @cached_property
    def samples(self) -> str | None:
        """The column that names the rows with a reading and no dose."""
        is_unknown = self.numbers[str(self.x)].isna() & self.numbers[self.y].notna()
        names = (name for name in self._names if is_named(name, "sample") and is_unknown.any())
        return next((name for name in names if (self._codes(name)[is_unknown] >= 0).all()), None)

    @cached_property
    def replicates(self) -> list[str]:
        """Columns that are named as the response is, but for a number."""
        stem = re.sub(r"\d+$", "", self.y)
        alike = [name for name in self.numeric if re.fullmatch(rf"{re.escape(stem)}\d+", name)]
        return alike if len(alike) > 1 and self.x not in alike and not self.given_y else []
