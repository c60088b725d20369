"""Running summaries over time, which take a chunk of the timeline at a time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from runner.dynamics.requests import Request
from runner.execution.arrays import Array
from runner.formula.reducers import between


class Series(NamedTuple):
    """Values by stretch of time and draw."""

    values: Array
    ends: Array
    # When each was reached, if it is a peak.
    times: Array


class Periods:
    """Turns integrals, or peaks, into one value for each period that they complete."""

    def __init__(self, request: Request, opens: float, draws: int) -> None:
        self.request, self.opens, self.done, self._is_fresh = request, opens, 0, True
        self.running = np.full(draws, 0.0 if request.is_sum else -np.inf)

    def add(self, series: Series) -> Series:
        from runner.dynamics.periods import fold

        request, length = self.request, self.request.constant
        counts = ((series.ends - self.opens) / length + 1e-7).astype(int)
        closes = np.diff(counts, prepend=self.done) > 0
        values = np.ascontiguousarray(series.values)
        if not (closes.all() and self._is_fresh):
            values = fold(values, closes, request.is_sum, self.running)
        if len(counts):
            self.done, self._is_fresh = int(counts[-1]), bool(closes[-1])
        factor, ends = 1 / length if request.is_sum else request.sign, series.ends[closes]
        return Series(values if factor == 1 else values * factor, ends, ends[:, None] - length)


class Total:
    def __init__(self, draws: int) -> None:
        self.total = np.zeros(draws)

    def add(self, series: Series) -> None:
        self.total += series.values.sum(axis=0)


class Peak:
    """The first of equal peaks counts."""

    def __init__(self, draws: int, is_timed: bool) -> None:
        self.highest, self.time, self.is_timed = np.full(draws, -np.inf), np.zeros(draws), is_timed

    def add(self, series: Series) -> None:
        highest = series.values.max(axis=0, initial=-np.inf)
        if self.is_timed and len(series.values):
            times = np.broadcast_to(series.times, series.values.shape)
            time = np.take_along_axis(times, series.values.argmax(axis=0)[None], axis=0)[0]
            self.time = np.where(highest > self.highest, time, self.time)
        self.highest = np.maximum(self.highest, highest)


class Ranked:
    """Holds only the values from the nearer end up to a place, counted from the highest at 0."""

    def __init__(self, place: float, count: int, draws: int) -> None:
        self.sign = 1.0 if place <= (count - 1) / 2 else -1.0
        self.place = place if self.sign > 0 else count - 1 - place
        self.heaps, self.check = np.full((draws, self.size(place, count)), -np.inf), np.zeros(draws)

    @staticmethod
    def size(place: float, count: int) -> int:
        return int(np.ceil(min(place, count - 1 - place))) + 1

    def add(self, series: Series) -> None:
        from runner.dynamics.periods import keep_highest

        values = series.values if self.sign > 0 else -series.values
        keep_highest(self.heaps, np.ascontiguousarray(values))
        self.check += values.sum(axis=0)

    @property
    def value(self) -> Array:
        least, fraction = self.heaps[:, 0], -self.place % 1
        next_least = self.heaps[:, 1:3].min(axis=1) if fraction else least
        value = self.sign * between(least, next_least, fraction)
        return np.where(np.isnan(self.check), np.nan, value)
