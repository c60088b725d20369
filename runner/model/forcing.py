"""Read the columns that drive an ODE."""

import numpy as np

from runner.config.keys.experiment import Forcing
from runner.dynamics.forcing import Series
from runner.errors import InputError
from runner.model.scope import Scope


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
    last = times[-1] + (times[-1] - times[-2]) if held else times[-1]
    if times[0] > start or last < end - 1e-9 * (end - start):
        raise InputError(
            f"forcing: '{column}' is known from {times[0]:g} to {last:g}, but the ODE runs from "
            f"{start:g} to {end:g}. If each value holds for its whole period, set "
            "forcing.interpolation to step."
        )
    return Series(times, values[known][first], held)
