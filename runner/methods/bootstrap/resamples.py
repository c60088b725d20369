"""How rows are related, and what a resample of them is."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from runner.execution.arrays import Array


@dataclass(frozen=True)
class Structure:
    """How the rows are related. They are sorted by stratum, then cluster or time."""

    size: int
    time: Array | None = None
    strata: Array | None = None
    cluster: Array | None = None

    @property
    def is_plain(self) -> bool:
        return self.time is None and self.strata is None and self.cluster is None

    def take(self, rows: Array) -> Structure:
        parts = (
            each if each is None else each[rows] for each in (self.time, self.strata, self.cluster)
        )
        return Structure(len(rows), *parts)

    def of_resample(self, resample: Resample) -> Structure:
        """A cluster that is drawn twice counts as two."""
        if self.cluster is None or resample.rows is None:
            return self
        rows = resample.rows[0]
        cluster = np.arange(rows.size) // (rows.size // len(run_starts(self.strata, self.cluster)))
        kept = slice(None) if resample.real is None else resample.real[0]
        return replace(self.take(rows[kept]), cluster=cluster[kept])


def run_starts(*codes: Array | None) -> Array:
    """Where each run of equal codes begins."""
    changes = [np.diff(each) != 0 for each in codes if each is not None]
    return (
        np.append(0, 1 + np.flatnonzero(np.any(changes, axis=0))) if changes else np.zeros(1, int)
    )


@dataclass(frozen=True)
class Resample:
    """Either which rows were drawn, by resample and place, or new values, by column too."""

    rows: Array | None = None
    values: Array | None = None
    # False where a short cluster is padded.
    real: Array | None = None

    @property
    def count(self) -> int:
        return len(self.rows) if self.values is None else self.values.shape[1]  # type: ignore[arg-type]

    def first(self, count: int) -> Resample:
        return Resample(
            *(
                each if each is None else each[..., :count, :]
                for each in (self.rows, self.values, self.real)
            )
        )


class Influence(NamedTuple):
    """An estimate's error is about sum(weights * series), indexed by quantity, resample and row."""

    series: Array
    weights: Array | None = None
    # By quantity and resample, where a likelihood gives it.
    model_variance: Array | None = None

    @property
    def terms(self) -> Array:
        return self.series if self.weights is None else self.series * self.weights
