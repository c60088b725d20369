"""Collect estimates into the rows of estimates.csv."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from runner.execution.arrays import Array, Values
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

    def add(self, estimates: Sequence[Estimate], groups: Values, kept: Array | None = None) -> None:
        """Each estimate has an entry for each of `groups`. `kept` is by group and estimate."""
        groups = np.atleast_1d(groups)
        columns = estimate_columns(estimates, self.labels[groups])
        order = np.repeat(groups, len(estimates))
        if kept is not None and not kept.all():
            kept = kept.ravel()
            columns, order = {name: values[kept] for name, values in columns.items()}, order[kept]
        self.parts.append((columns, order))

    def withhold(self, names: Sequence[str], groups: Values, reason: str) -> None:
        if count := np.size(groups):
            self.add([Estimate.withheld(name, reason, count) for name in names], groups)

    def table(self) -> pd.DataFrame:
        return in_group_order(self.parts)
