"""The rows to be fitted, sorted by group."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from runner.execution.arrays import Array
from runner.formula.program import evaluate
from runner.formula.tree import Node, apply, variable
from runner.model.controls import Controls
from runner.model.equations import Response
from runner.model.rows import Groups
from runner.model.unknown_rows import Samples

# Columns that the model adds: the number of each row's response, if there are several; its
# trials, for a binomial; and the side of its limit on which it lies, if any row is censored.
RESPONSE, TRIALS, SIDE = (variable(f"`{name}`") for name in ("which response", "trials", "side"))


@dataclass(frozen=True, kw_only=True)
class Observations:
    responses: Sequence[Response]
    # The formula to fit, and that of sigma or weights. Each reducer has become a column.
    predicted: Node
    stated_noise: Node
    columns: dict[str, Array]
    # On the scale of the model's value, so a share for a binomial. Censored rows hold their limits.
    y: Array
    # Whether the data give those shares as counts.
    is_counted: bool = False
    group: Array
    groups: Groups
    # Where each row stands in the table.
    positions: Array
    controls: Controls | None = None
    unknowns: Samples | None = None
    notes: Sequence[str] = ()

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.group, minlength=len(self.groups))

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def response_codes(self) -> Array:
        return self.columns.get(RESPONSE.value, np.zeros(len(self.y))).astype(int)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {"controls": self.controls.plates.table} if self.controls else {}

    def as_observed(self, readings: Array) -> Array:
        """Raw readings of the response, on the scale of `y`."""
        observed = self.responses[0].observed
        values = np.asarray(evaluate(observed, dict.fromkeys(observed.names, readings)))
        return values / self.columns[TRIALS.value][0] if self.is_counted else values

    def padded_rows(self, groups: Array) -> tuple[Array, Array]:
        """Row indices by place and group, and which are real. Padding repeats a real row."""
        sizes = self.sizes[groups]
        place = np.arange(sizes.max())[:, None]
        return self.starts[groups] + np.minimum(place, sizes - 1), place < sizes

    def by_row(self, batches: Iterable[tuple[Array, Array]], dtype: type = float) -> Array:
        """One array over all rows, from batches: their groups, and values by place and group."""
        whole: Array = np.empty(len(self.y), dtype)
        for groups, values in batches:
            rows, real = self.padded_rows(groups)
            whole[rows[real]] = np.broadcast_to(values, real.shape)[real]
        return whole


def by_response(formulas: Sequence[Node]) -> Node:
    """Each response's own formula in its own rows."""
    chosen = formulas[0]
    for place, formula in enumerate(formulas[1:], start=1):
        if len(set(formulas)) > 1:
            chosen = apply("where", apply("equal", RESPONSE, place), formula, chosen)
    return chosen


def one_under_another(parts: Sequence[Observations]) -> Observations:
    """Several responses become rows of one, told apart by a column."""
    order = np.argsort(np.concatenate([part.group for part in parts]), kind="stable")

    def joined(arrays: Iterable[Array]) -> Array:
        return np.concatenate(list(arrays))[order]

    names = dict.fromkeys(name for part in parts for name in part.columns)
    columns = {
        name: joined(part.columns.get(name, np.zeros(len(part.y))) for part in parts)
        for name in names
    }
    columns[RESPONSE.value] = joined(
        np.full(len(part.y), float(place)) for place, part in enumerate(parts)
    )
    return Observations(
        responses=[part.responses[0] for part in parts],
        predicted=by_response([part.predicted for part in parts]),
        stated_noise=by_response([part.stated_noise for part in parts]),
        columns=columns,
        y=joined(part.y for part in parts),
        is_counted=parts[0].is_counted,
        group=joined(part.group for part in parts),
        groups=parts[0].groups,
        positions=joined(part.positions for part in parts),
        notes=[note for part in parts for note in part.notes],
    )
