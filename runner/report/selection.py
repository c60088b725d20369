"""What a reader is shown of a run. The rest stays in its files."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from runner.report.tables import (
    HEADLINE_TABLES,
    Shown,
    estimate_text,
    interval_text,
    range_title,
    shown_estimates,
    shown_table,
)
from runner.results.findings import CRITERIA, INVERSION
from runner.results.groups import judged, own_rows
from runner.results.record import Record

# No drug is dosed above about 10 mM, so a smaller pEC50 shows other units.
_LEAST_MOLAR_PEC50 = 2.0
# A bias under this share of the standard error adds only 3% to the estimate's whole error.
_NOTABLE_BIAS = 0.25
_MOST_QUANTITIES, _MOST_ANSWERS = 12, 6
_LEADING = ("ec50", "ec50_ratio")
# What a library curve adds unasked. It is in the table, but is no headline.
_INCIDENTAL = re.compile(r"pec50|ec10|ec90|log_ec50")


def informative(rows: pd.DataFrame, config: Mapping[str, Any]) -> pd.DataFrame:
    """Without a library curve's quantities that say nothing here."""
    written = f"{config.get('model')} {config.get('statistics')}"
    names, idle = rows["name"].str.partition("[")[0], ["ic50_relative"]
    if not rows["estimate"][names == "pec50"].median() >= _LEAST_MOLAR_PEC50:
        idle.append("pec50")
    if rows["estimate"][names == "ic50_absolute"].isna().all():
        idle.append("ic50_absolute")
    return rows[~names.isin([name for name in idle if name not in written])]


def _with_intervals_folded(shown: Shown) -> Shown:
    """Columns a, a_low and a_high become one, with the interval on a second line."""
    columns = dict(zip(shown.headings, zip(*shown.rows, strict=True), strict=True))
    for name in shown.headings:
        if {name, f"{name}_low", f"{name}_high"} <= columns.keys():
            cells = zip(
                columns[name], columns.pop(f"{name}_low"), columns.pop(f"{name}_high"), strict=True
            )
            columns[name] = tuple(f"{a}\n{low} to {high}" if low else a for a, low, high in cells)
    numeric = [shown.numeric[shown.headings.index(name)] for name in columns]
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    return Shown(list(columns), numeric, rows, shown.hidden)


@dataclass(frozen=True)
class Selection:
    record: Record

    @property
    def _level_and_method(self) -> tuple[float, str]:
        return self.record.config["level"], self.record.config["method"]

    @cached_property
    def estimates(self) -> pd.DataFrame:
        return informative(self.record.findings.estimates, self.record.config)

    @cached_property
    def _by_group(self) -> pd.DataFrame:
        rows = own_rows(self.estimates if self.record.config.get("group") else self.estimates[:0])
        names = sorted(rows["name"].unique(), key=lambda name: name not in _LEADING)
        return rows[rows["name"].isin(names[:_MOST_QUANTITIES])]

    @cached_property
    def ungrouped(self) -> pd.DataFrame:
        """The estimates that the table of groups does not show."""
        if not len(self._by_group):
            return self.estimates
        rest = self.estimates.drop(self._by_group.index)
        return rest[(rest["group"] == "") | ~rest["name"].isin(CRITERIA)]

    def listed(self, most: int, exact: bool = False) -> Shown | None:
        rows = self.ungrouped
        return shown_estimates(rows, *self._level_and_method, most, exact) if len(rows) else None

    def groups(self, most: int) -> Shown | None:
        """A cell has the estimate and, on a second line, its interval."""
        if not len(rows := self._by_group):
            return None
        groups, labels = pd.factorize(rows["group"])
        rows, groups, count = rows[groups < most], groups[groups < most], min(len(labels), most)
        names = sorted(rows["name"].unique(), key=lambda name: name not in _LEADING)
        cells = np.full((count, len(names)), "", dtype=object)
        found: list[Any] = list(rows.itertuples())
        for group, row in zip(groups, found, strict=True):
            cells[group, names.index(row.name)] = (
                f"{estimate_text(row)}\n{interval_text(row)}".rstrip()
            )
        verdicts, notes = judged(rows, groups, count)
        footnotes = [*dict.fromkeys(filter(None, notes))]
        body = [
            [label, verdict + (f" [{footnotes.index(note) + 1}]" if note else ""), *own]
            for label, verdict, note, own in zip(labels, verdicts, notes, cells, strict=False)
        ]
        numeric = [False, False, *[True] * len(names)]
        title = ", ".join(self.record.config["group"])
        return Shown([title, "verdict", *names], numeric, body, len(labels) - count, footnotes)

    @property
    def group_verdicts(self) -> dict[Any, int]:
        groups, labels = pd.factorize(self._by_group["group"])
        return pd.Series(judged(self._by_group, groups, len(labels))[0]).value_counts().to_dict()

    @property
    def range_title(self) -> str:
        return range_title(self.estimates, *self._level_and_method)

    @property
    def answers(self) -> list[Any]:
        """The rows to state in words. A table of groups speaks for itself."""
        rows = self.ungrouped[~self.ungrouped["name"].isin(CRITERIA)]
        rows = rows[~rows["name"].str.fullmatch(_INCIDENTAL.pattern)]
        if len(self._by_group):
            # What the groups share is the answer only if nothing of theirs leads.
            has_a_lead = self._by_group["name"].isin(_LEADING).any()
            rows = rows[(rows["interval"] == INVERSION) | (not has_a_lead)]
        if len(rows) > _MOST_ANSWERS and rows["group"].any():
            rows = rows[(rows["group"] == "") | (rows["group"] == rows["group"].iloc[0])]
            rows = rows[:0] if len(self._by_group) else rows
        # On a standard curve, the unknowns are the answer.
        is_curve = self.record.config["method"] == "fit"
        ordered = sorted(
            rows.itertuples(),
            key=lambda row: (row.interval != INVERSION or not is_curve, row.name not in _LEADING),
        )
        return ordered[:_MOST_ANSWERS]

    def tables(self, most: int) -> dict[str, Shown]:
        """By title."""
        tables = dict(self.record.findings.tables)
        tables.pop("intervals", None)
        if "bias" in tables:
            bias = tables["bias"]
            tables["bias"] = bias[bias["bias"].abs() > _NOTABLE_BIAS * bias["se"]]
        return {
            title: _with_intervals_folded(shown_table(tables[name], most))
            for name, title in HEADLINE_TABLES.items()
            if len(tables.get(name, ()))
        }
