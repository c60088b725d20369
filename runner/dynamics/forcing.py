"""Data columns as functions of time."""

from dataclasses import dataclass, replace

import numpy as np

from runner.execution.arrays import Array


@dataclass(frozen=True)
class Series:
    times: Array
    values: Array
    # Whether each value holds until the next, rather than being joined to it by a line.
    held: bool

    def delayed(self, delay: float) -> "Series":
        return replace(self, times=self.times + delay)

    def line_at(self, times: Array) -> tuple[Array, Array]:
        """The intercept and slope of the piece that each time falls in."""
        piece = np.clip(np.searchsorted(self.times, times, "right") - 1, 0, len(self.times) - 1)
        slopes = np.append(np.diff(self.values) / np.diff(self.times), 0.0)
        if self.held:
            slopes = np.zeros_like(slopes)
        return self.values[piece] - slopes[piece] * self.times[piece], slopes[piece]

    def at(self, times: Array) -> Array:
        intercept, slope = self.line_at(times)
        return intercept + slope * times
