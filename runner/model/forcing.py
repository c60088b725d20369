"""Read the columns that drive an ODE."""

import numpy as np

from runner.config.keys.experiment import Forcing
from runner.data.table import Table
from runner.dynamics.forcing import Series
from runner.errors import InputError, counted
from runner.execution.arrays import Array
from runner.model.scope import Scope

# A record is regular if it has so many steps, and this share of them are about the usual one. A
# schedule typed by hand is not. A gap is a step this many times the usual.
_LEAST_RECORD, _REGULAR, _GAP = 12, 0.7, 1.5
# In any other record it is so many times the 90th percentile: a chance of 1e-5 for random times.
_IRREGULAR_GAP = 5
# Gaps over this share of the span could move a mean, or hide a 99th percentile.
_NOTABLE_SHARE = 0.01


def _gaps(table: Table, column: str, times: Array, start: float, end: float) -> str:
    """Note the gaps in a record. If they matter, that note is returned instead."""
    steps = np.diff(times)
    usual = np.median(steps)
    if len(steps) < _LEAST_RECORD:
        return ""
    is_regular = np.mean(np.abs(steps / usual - 1) < 0.15) >= _REGULAR
    is_gap = steps > (_GAP * usual if is_regular else _IRREGULAR_GAP * np.quantile(steps, 0.9))
    missing = np.where(
        is_gap, np.minimum(times[1:], end) - np.maximum(times[:-1] + usual, start), 0
    )
    if missing.max() <= 0:
        return ""
    longest, share = missing.argmax(), missing[missing > 0].sum() / (end - start)
    note = (
        f"'{column}' has {counted(int(np.sum(missing > 0)), 'gap')} over {100 * share:.2g}% of the "
        f"span, the longest from {times[longest]:.8g} to {times[longest + 1]:.8g}. The ODE was run "
        "across with values filled in."
    )
    if share > _NOTABLE_SHARE:
        return note
    table.note(note)
    return ""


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
    if not known.all():
        table.note(note)
    times, first = np.unique(times[known], return_index=True)
    if len(times) < max(known.sum(), 2):
        raise InputError(
            f"forcing: '{forcing.time}' must hold at least two times, none of them twice."
        )
    held = forcing.interpolation == "step"
    last = times[-1] + (times[-1] - times[-2]) if held else times[-1]
    if times[0] > start or last < end - 1e-9 * (end - start):
        raise InputError(
            f"forcing: '{column}' is known from {times[0]:g} to {last:g}, but the ODE runs from "
            f"{start:g} to {end:g}. If each value holds for its whole period, set "
            "forcing.interpolation to step."
        )
    scope.forcing_gaps[column] = _gaps(table, column, times, start, end)
    return Series(times, values[known][first], held)
