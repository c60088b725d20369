"""Collect estimates into the rows of estimates.csv."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import pandas as pd

from runner.execution.arrays import Array, Values
from runner.results.checklist import Check, Checklist, checks_table, merged
from runner.results.findings import Estimate, estimate_columns

# The group of a quantity that all groups have in common. Its rows come first.
SHARED = -1
# Columns, and the number of each row's group.
Part = tuple[dict[str, Array], Array]


def in_group_order(parts: Sequence[Part]) -> pd.DataFrame:
    order = np.argsort(np.concatenate([groups for _, groups in parts]), kind="stable")
    return pd.DataFrame(
        {name: np.concatenate([part[name] for part, _ in parts])[order] for name in parts[0][0]},
        copy=False,
    )


class EstimateRows:
    """Within a group, rows stay in the order in which they were added."""

    def __init__(self, labels: Array) -> None:
        self.labels = np.append(labels, "")
        self.parts: list[Part] = []
        self.checklists: list[tuple[Checklist, Array]] = []

    def add(self, estimates: Sequence[Estimate], groups: Values, kept: Array | None = None) -> None:
        """Each estimate has an entry for each of `groups`. `kept` is by group and estimate."""
        groups = np.atleast_1d(groups)
        columns = estimate_columns(estimates, self.labels[groups])
        order = np.repeat(groups, len(estimates))
        checklists = [each.checks for each in estimates]
        if kept is not None and not kept.all():
            checklists = [
                {
                    check: found._replace(outcome=found.outcome * own)
                    for check, found in each.items()
                }
                for each, own in zip(checklists, kept.reshape(len(groups), -1).T, strict=True)
            ]
            kept = kept.ravel()
            columns, order = {name: values[kept] for name, values in columns.items()}, order[kept]
        self.parts.append((columns, order))
        self.checklists.append((reduce(merged, checklists), groups))

    def withhold(self, check: Check, names: Sequence[str], groups: Values, reason: str) -> None:
        if count := np.size(groups):
            self.add([Estimate.withheld(check, name, reason, count) for name in names], groups)

    def table(self) -> pd.DataFrame:
        return in_group_order(self.parts)

    def checks(self) -> pd.DataFrame:
        return checks_table(self.checklists, self.labels)
