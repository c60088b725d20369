"""Read the columns that drive an ODE."""

import math

import numpy as np

from runner.config.keys.experiment import Forcing as ForcingSpec
from runner.config.keys.experiment import Resampling
from runner.data.table import Table
from runner.dynamics.sources import Forcing, ResampledForcing
from runner.errors import InputError, counted
from runner.execution.arrays import Array
from runner.model.drawn import key_of
from runner.model.scope import Scope

# A record is regular if it has so many steps, and this share of them are about the usual one. A
# schedule typed by hand is not. A gap is a step this many times the usual.
_LEAST_RECORD, _REGULAR, _GAP = 12, 0.7, 1.5
# In any other record it is so many times the 90th percentile: a chance of 1e-5 for random times.
_IRREGULAR_GAP = 5
# Gaps over this share of the span could move a mean, or hide a 99th percentile.
_NOTABLE_SHARE = 0.01
# The input that stands for a whole resampled series.
RESAMPLED = "resampled forcing"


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
    scope: Scope, column: str, forcing: ForcingSpec | None, start: float, end: float
) -> Forcing:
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
    column_of_times = table.require(forcing.time, "forcing")
    if column_of_times in table.dated and not table.spec.time_unit and not times[0] <= start:
        raise InputError(
            f"forcing: '{column_of_times}' holds dates. Name the unit of time, as in "
            "data.time_unit: hours"
        )
    if forcing.resample:
        start, end = times[0], last
    if times[0] > start or last < end - 1e-9 * (end - start):
        advice = "End time earlier, or extend the table."
        if times[0] > start:
            advice = f"It starts at its initial values: give those as in C({times[0]:g}) = ..."
        elif not held and 2 * times[-1] - times[-2] >= end:
            advice = "If each value holds for its whole period, set forcing.interpolation to step."
        raise InputError(
            f"forcing: '{column}' is known from {times[0]:g} to {last:g}, but the ODE runs from "
            f"{start:g} to {end:g}. {advice}"
        )
    scope.forcing_gaps[column] = _gaps(table, column, times, start, end)
    return Forcing(column, times, values[known][first], held)


def resampled(
    columns: list[Forcing], spec: Resampling, start: float, end: float
) -> ResampledForcing:
    """Gaps are bridged first, as they are in the record itself."""
    times = np.unique(np.concatenate([column.times for column in columns]))
    rows_in_block = max(round(spec.block / np.median(np.diff(times))), 1)
    step = spec.block / rows_in_block
    if np.abs(times / step - np.rint(times / step)).max() > 1e-3:
        raise InputError(
            "forcing.resample: the rows' times must be multiples of one step, and block a whole "
            "number of such steps."
        )
    first = max(column.times[0] for column in columns)
    last = min(column.times[-1] + step * column.held for column in columns)
    blocks = range(math.ceil(first / spec.block - 1e-6), math.floor(last / spec.block + 1e-6))
    reach = np.inf if spec.within is None else np.floor(spec.within / spec.block + 1e-9)
    if len(blocks) < 2 or reach < 1:
        raise InputError(
            "forcing.resample: there must be at least two whole blocks to choose from."
        )
    needed = math.floor(start / spec.block + 1e-9), math.ceil(end / spec.block - 1e-9) - 1
    if needed[0] + reach < blocks[0] or needed[1] - reach > blocks[-1]:
        raise InputError(
            f"forcing.resample: the record runs from {first:g} to {last:g}, so part of the time "
            f"from {start:g} to {end:g} has no block within {spec.within:g}."
        )
    return ResampledForcing(columns, key_of(RESAMPLED), step, rows_in_block, blocks, reach, end)
