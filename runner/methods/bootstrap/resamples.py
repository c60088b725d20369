"""How rows are related, and what a resample of them is."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from runner.errors import InputError
from runner.execution.arrays import Array


@dataclass(frozen=True)
class Structure:
    """How the rows are related. They are sorted by stratum, then cluster or time."""

    size: int
    time: Array | None = None
    strata: Array | None = None
    cluster: Array | None = None
    # The rows in a cycle of the series.
    season: int | None = None

    @property
    def is_plain(self) -> bool:
        return self.time is None and self.strata is None and self.cluster is None

    @cached_property
    def slots(self) -> Array:
        """Each row's place in the series, had none been missing."""
        assert self.time is not None and self.season
        steps = np.diff(self.time)
        if self.size < 2 * self.season or not steps.all():
            raise InputError(
                f"season: it needs one row for each time, and two whole cycles of {self.season}."
            )
        return np.append(0, np.maximum(np.rint(steps / np.median(steps)), 1).cumsum()).astype(int)

    def without_season(self, series: Array) -> Array:
        """Less the mean at each place in the cycle, and scaled up for the variance that took."""
        if not self.season:
            return series
        _, places, counts = np.unique(self.slots % self.season, False, True, True)
        ordered = series.take(np.argsort(places, kind="stable"), axis=-1)
        means = np.add.reduceat(ordered, counts.cumsum() - counts, axis=-1) / counts
        factors = np.sqrt(counts / np.maximum(counts - 1, 1))
        return (series - means.take(places, axis=-1)) * factors[places]

    def take(self, rows: Array) -> Structure:
        time, strata, cluster = (
            each if each is None else each[rows] for each in (self.time, self.strata, self.cluster)
        )
        return Structure(len(rows), time, strata, cluster, self.season)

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


class Draws(NamedTuple):
    """By quantity and resample. Variances may be there for the first resamples only."""

    estimates: Array
    variances: Array | None = None
    points: Array | None = None
