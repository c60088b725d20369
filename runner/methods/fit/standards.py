"""How well a standard curve gives back its own standards."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from runner.execution.arrays import Array
from runner.inference.analysis import Analysis
from runner.inference.bands import Bands
from runner.inference.view import CurveView
from runner.methods.fit.unknowns import is_a_logarithm, is_log_dose

_POINTS, _MOST_GROUPS = 4001, 1000


def _read_back(bands: Bands, x: Array, y: Array) -> Array:
    """A little beyond the outer standards too, as half of their readings fall there."""
    low, high = x.min(), x.max()
    grid = np.linspace(low - (high - low) / 2, high + (high - low) / 2, _POINTS)
    if bands.view.log_x:
        grid = np.geomspace(x[x > 0].min() / 10, 10 * high, _POINTS)
    curve = bands.fitted(grid[:, None])[:, 0]
    direction = np.sign(np.diff(np.interp([low, high], grid, curve)))
    # The stretch that runs one way through the middle standard.
    stretches = np.append(0, np.cumsum(~(direction * np.diff(curve) > 0)))
    own = stretches == stretches[np.searchsorted(grid, np.median(x))]
    return np.interp(direction * y, direction * curve[own], grid[own], np.nan, np.nan)


def standards_table(view: CurveView, analyses: Sequence[Analysis]) -> pd.DataFrame:
    """Recovery and CV are in percent, of the readings that the curve reaches."""
    data, parts = view.model.data, []
    assert view.x is not None
    for analysis in () if is_a_logarithm(view) else analyses:
        for group in analysis.fit.groups[analysis.usable & (analysis.fit.groups < _MOST_GROUPS)]:
            rows, lines = (
                data.starts[group] + np.arange(data.sizes[group]),
                view.line_groups == group,
            )
            x = view.x[rows]
            found = _read_back(Bands(view, analysis, np.flatnonzero(lines)), x, view.model.y[rows])
            x, found = (10**x, 10**found) if is_log_dose(view) else (x, found)
            parts.append(pd.DataFrame({"code": group, "nominal": x, "found": found})[x > 0])
    if not parts:
        return pd.DataFrame()
    levels = pd.concat(parts).groupby(["code", "nominal"])["found"]
    table = levels.agg(readings="size", read_back="count", mean="mean", sd="std").reset_index()
    table.insert(0, "group", data.groups.labels[table.pop("code")])
    cv = 100 * table.pop("sd") / table["mean"].abs()
    return table.assign(recovery=100 * table["mean"] / table["nominal"], cv=cv)
