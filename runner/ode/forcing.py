"""Data columns as functions of time."""

from dataclasses import dataclass, replace

import numpy as np

from runner.arrays import Array
from runner.errors import InputError
from runner.model.scope import Scope
from runner.spec.experiment import Forcing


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
        slopes = np.append(np.diff(self.values) / np.diff(self.times), 0.0) * (not self.held)
        return self.values[piece] - slopes[piece] * self.times[piece], slopes[piece]

    def at(self, times: Array) -> Array:
        intercept, slope = self.line_at(times)
        return intercept + slope * times


def series_of(
    scope: Scope, column: str, forcing: Forcing | None, start: float, end: float
) -> Series:
    table = scope.table
    assert table is not None
    if forcing is None:
        raise InputError(
            f"forcing: the ODE uses the column '{column}'. Name the column of its times, as in "
            "forcing: hour."
        )
    times, values = (
        table.numbers(table.require(forcing.time, "forcing")),
        scope.values(column),
    )
    known = ~np.isnan(times + values)
    note = (
        f"{np.count_nonzero(~known):,} of the {len(table):,} rows have no {column}, and are "
        "bridged."
    )
    if not known.all() and note not in table.notes:
        table.notes.append(note)
    times, first = np.unique(times[known], return_index=True)
    if len(times) < max(known.sum(), 2):
        raise InputError(
            f"forcing: '{forcing.time}' must hold at least two times, none of them twice."
        )
    held = forcing.interpolation == "step"
    last = times[-1] + held * (times[-1] - times[-2])
    if times[0] > start or last < end - 1e-9 * (end - start):
        raise InputError(
            f"forcing: '{column}' is known from {times[0]:g} to {last:g}, but the ODE runs from "
            f"{start:g} to {end:g}. If each value holds for its whole period, set "
            "forcing.interpolation to step."
        )
    return Series(times, values[known][first], held)
