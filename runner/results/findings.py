"""What a method returns: plain data, with no printing, plotting or writing."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from runner.execution.arrays import Array, Values
from runner.results.charts import Chart
from runner.results.checklist import (
    FAILED,
    NOT_POSSIBLE,
    NOT_RUN,
    PASSED,
    Check,
    Checklist,
    Outcomes,
    merged,
)

VERDICTS = ("ok", "caution", "not_estimable")
OK, CAUTION, NOT_ESTIMABLE = range(3)
NO_ROWS = "Too few points: every row of this group has a missing value."
# The names of the row that says how well a fit fits.
CRITERIA = ("sse", "deviance", "log_likelihood")
# A simulation's intervals give only its precision, apart from these kinds.
LAW_INTERVAL, NESTED_INTERVAL = "fitted_law", "nested"
# That of an unknown, or of an input that was solved for.
INVERSION = "inversion"
# Rows of draws.csv.
KEPT_DRAWS = 10_000
MOST_DRAW_COLUMNS = 100
NUMBER_COLUMNS = ("estimate", "se", "ci_low", "ci_high", "mc_error")
COLUMNS = (
    *("group", "name", "estimate", "se", "ci_low", "ci_high"),
    *("interval", "mc_error", "verdict", "note"),
)
# One note for all groups, or one for each.
Notes = str | Array


class Estimate:
    """One quantity. Each field has an entry per group, so a plate is judged in a few calls."""

    def __init__(self, name: str, estimate: Values) -> None:
        self.name = name
        self.estimate = np.array(estimate, dtype=float, ndmin=1)
        size = self.estimate.size
        self.se, self.ci_low, self.ci_high, self.mc_error = np.full((4, size), np.nan)
        self.interval = np.full(size, "", dtype=object)
        self.verdict = np.full(size, OK)
        self.note = np.full(size, "", dtype=object)
        self.checks: Checklist = {}

    @classmethod
    def withheld(cls, check: Check, name: str, reason: str, groups: int = 1) -> "Estimate":
        estimate = cls(name, np.full(groups, np.nan))
        estimate.withhold(check, reason)
        return estimate

    def of_group(self, group: int) -> "Estimate":
        return self.take([group])

    def take(self, groups: list[int]) -> "Estimate":
        part = copy(self)
        for name in (*NUMBER_COLUMNS, "interval", "verdict", "note"):
            setattr(part, name, getattr(self, name)[groups])
        part.checks = {check: found.take(groups) for check, found in self.checks.items()}
        return part

    def set_interval(self, method: str, low: Values, high: Values) -> None:
        self.interval[:], self.ci_low[:], self.ci_high[:] = method, low, high

    @property
    def is_given(self) -> Array:
        return np.asarray(self.verdict != NOT_ESTIMABLE)

    def remark(self, note: Notes, where: Values = True) -> None:
        chosen = where & self.is_given
        if chosen.any():
            notes = np.broadcast_to(np.asarray(note, dtype=object), chosen.shape)[chosen]
            pairs = zip(self.note[chosen], notes, strict=True)
            self.note[chosen] = [f"{old} {new}".strip() for old, new in pairs]

    def record(self, check: Check, outcome: Values, detail: Notes = "") -> None:
        """In the checklist only. A number that is already withheld is not checked further."""
        found = Outcomes(
            np.where(self.is_given, outcome, NOT_RUN),
            np.full(self.verdict.shape, detail, dtype=object),
        )
        self.checks[check] = self.checks[check].with_worse(found) if check in self.checks else found

    def could_not(self, check: Check, reason: str, where: Values = True) -> None:
        """Overrides a pass."""
        outcome, detail = self.checks.get(check, (NOT_RUN, ""))
        chosen = where & self.is_given & (outcome != FAILED)
        if chosen.any():
            reasons = np.where(chosen, np.asarray(reason, dtype=object), detail)
            self.checks[check] = Outcomes(np.where(chosen, NOT_POSSIBLE, outcome), reasons)

    def _fails(self, check: Check, note: Notes, where: Values) -> Array:
        chosen = where & self.is_given
        detail = np.where(chosen, np.asarray(note, dtype=object), "") if chosen.any() else ""
        self.record(check, np.where(chosen, FAILED, PASSED), detail)
        return chosen

    def caution(self, check: Check, note: Notes, where: Values = True) -> None:
        """The check fails `where`, and passes in the other groups."""
        chosen = self._fails(check, note, where)
        self.remark(note, chosen)
        self.verdict[chosen] = CAUTION

    def withhold(
        self, check: Check, note: str, where: Values = True, keep_bounds: bool = False
    ) -> None:
        """Leave the number empty. The first reason given is the one that is reported."""
        chosen = self._fails(check, note, where)
        if not chosen.any():
            return
        self.note[chosen], self.verdict[chosen] = note, NOT_ESTIMABLE
        self.estimate[chosen] = self.se[chosen] = self.mc_error[chosen] = np.nan
        if not keep_bounds:
            self.ci_low[chosen] = self.ci_high[chosen] = np.nan
            self.interval[chosen] = ""

    def adopt(self, other: "Estimate") -> None:
        """Take on another's checks, notes and cautions."""
        given = self.is_given
        self.remark(other.note, other.note != "")
        self.verdict[given & (other.verdict == CAUTION)] = CAUTION
        adopted = {
            check: Outcomes(np.where(given, found.outcome, NOT_RUN), found.detail)
            for check, found in other.checks.items()
        }
        self.checks = merged(self.checks, adopted)


def estimate_columns(estimates: Sequence[Estimate], groups: Values = ("",)) -> dict[str, Array]:
    """The columns of estimates.csv, group by group."""

    def by_group(attribute: str) -> Array:
        return np.stack([getattr(each, attribute) for each in estimates], axis=1).ravel()

    columns = {name: by_group(name) for name in (*NUMBER_COLUMNS, "interval", "note")}
    for name in NUMBER_COLUMNS:
        columns[name][np.isinf(columns[name])] = np.nan
    columns["group"] = np.repeat(np.array(groups, dtype=object), len(estimates))
    columns["name"] = np.tile(np.array([each.name for each in estimates], object), len(groups))
    columns["verdict"] = np.array(VERDICTS, dtype=object)[by_group("verdict")]
    return {name: columns[name] for name in COLUMNS}


def draws_title(name: str, group: str) -> str:
    """A quantity's column in draws.csv."""
    return f"{name}[{group}]" if group else name


def stacked(parts: Sequence[dict[str, Array]]) -> pd.DataFrame:
    """One table from several sets of the same columns."""
    return pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


@dataclass
class Findings:
    estimates: pd.DataFrame
    # What was done, as sentences for the report.
    method: list[str]
    # What the user should know about the run as a whole.
    notes: list[str] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    charts: list[Chart] = field(default_factory=list)
