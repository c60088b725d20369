"""What a method returns: plain data, with no printing, plotting or writing."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from runner.execution.arrays import Array, Values
from runner.results.charts import Chart

VERDICTS = ("ok", "caution", "not_estimable")
OK, CAUTION, NOT_ESTIMABLE = range(3)
NO_ROWS = "Too few points: every row of this group has a missing value."
# The names of the row that says how well a fit fits.
CRITERIA = ("sse", "deviance", "log_likelihood")
# Rows of draws.csv.
KEPT_DRAWS = 10_000
NUMBER_COLUMNS = ("estimate", "se", "ci_low", "ci_high", "mc_error")
COLUMNS = (
    *("group", "name", "estimate", "se", "ci_low", "ci_high"),
    *("interval", "mc_error", "verdict", "note"),
)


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

    @classmethod
    def withheld(cls, name: str, reason: str, groups: int = 1) -> "Estimate":
        estimate = cls(name, np.full(groups, np.nan))
        estimate.withhold(reason)
        return estimate

    def of_group(self, group: int) -> "Estimate":
        part = copy(self)
        for name in (*NUMBER_COLUMNS, "interval", "verdict", "note"):
            setattr(part, name, getattr(self, name)[[group]])
        return part

    def set_interval(self, method: str, low: Values, high: Values) -> None:
        self.interval[:], self.ci_low[:], self.ci_high[:] = method, low, high

    def remark(self, note: str, where: Values = True, verdict: int = OK) -> None:
        if not np.any(where):
            return
        chosen = np.broadcast_to(where, self.note.shape)
        self.note[chosen] = [f"{old} {note}".lstrip() for old in self.note[chosen]]
        self.verdict[chosen] = np.maximum(self.verdict[chosen], verdict)

    def caution(self, note: str, where: Values = True) -> None:
        self.remark(note, where & (self.verdict != NOT_ESTIMABLE), CAUTION)

    def withhold(self, note: str, where: Values = True, keep_bounds: bool = False) -> None:
        """Leave the number empty. The first reason given is the one that is reported."""
        chosen = where & (self.verdict != NOT_ESTIMABLE)
        if not chosen.any():
            return
        self.note[chosen] = ""
        self.remark(note, chosen, NOT_ESTIMABLE)
        self.estimate[chosen] = self.se[chosen] = self.mc_error[chosen] = np.nan
        if not keep_bounds:
            self.ci_low[chosen] = self.ci_high[chosen] = np.nan
            self.interval[chosen] = ""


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
