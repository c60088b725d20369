"""Figures described as data. Methods fill these in; only the report draws them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from runner.execution.arrays import Array, Values

Kind = Literal[
    "points",
    "crosses",
    "means",
    "marks",
    "readings",
    "line",
    "trace",
    "steps",
    "band",
    "bars",
    "vline",
    "hline",
    "span",
    "ranges",
    "bars_across",
    "heat",
]
# What a layer means. A whole number picks a colour from the palette of categories.
Role = Literal["data", "result", "reference", "alert"] | int

MAX_POINTS = 5000


@dataclass
class Layer:
    """`band` fills y..y2; `bars` has bin edges in x; `ranges` marks x in y..y2, row by row;
    `heat` has its cells in y2; `means` their errors, and `readings` x's lows, then its highs.
    """

    kind: Kind
    x: Values = ()
    y: Values = ()
    y2: Values = ()
    label: str = ""
    role: Role = "data"


@dataclass
class Panel:
    x_label: str
    y_label: str
    layers: list[Layer]
    title: str = ""
    log_x: bool = False
    log_y: bool = False
    # Names for the rows of a `ranges` or `heat` layer, and the columns of the latter.
    rows: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)


@dataclass
class Chart:
    name: str
    caption: str
    panels: list[Panel]
    share_y: bool = False
    # Panels across; by default, whatever suits their number.
    columns: int = 0


def thinned(size: int, most: int = MAX_POINTS) -> Array:
    """Evenly spread indices, few enough to draw."""
    return np.arange(size) if size <= most else np.linspace(0, size - 1, most).astype(int)


def scattered(size: int, most: int = MAX_POINTS) -> Array:
    """As `thinned`, but unevenly, so that a cycle does not beat against the stride."""
    if size <= most:
        return np.arange(size)
    return ((np.arange(most) + np.random.default_rng(0).random(most)) * size / most).astype(int)


def quantile_panel(name: str, values: Array, quantiles: Callable[[Array], Values]) -> Panel:
    """Values against the quantiles of a law that was fitted to them."""
    ranks = np.union1d(thinned(values.size, 500), np.arange(values.size)[-100:])
    expected = np.ravel(quantiles((ranks + 0.5) / values.size))
    layers = [
        Layer("line", expected[[0, -1]], expected[[0, -1]], role="reference"),
        Layer("points", expected, np.sort(values)[ranks]),
    ]
    return Panel("Quantile of the fitted law", name, layers)


def quantile_charts(panels: list[Panel]) -> list[Chart]:
    caption = "The data against the fitted law (a Q-Q plot). They follow the line if it suits them."
    return [Chart("qq", caption, panels[:9])] if panels else []


def histogram(values: Array, label: str = "") -> Layer:
    """The share of values in each bin, without the far tails that would flatten the picture."""
    ordered = np.sort(values[np.isfinite(values)])
    if not ordered.size:
        return Layer("bars", [0.0, 1.0], [0.0], label=label)
    tail = ordered.size // 400
    shown = ordered[tail : ordered.size - tail]
    low, high = shown[0], shown[-1]
    gaps = np.diff(shown)
    gaps = gaps[gaps > 1e-9 * max(high - low, 1e-3 * abs(high))]
    if not gaps.size:
        edges = low + np.array([-0.01, 0.01]) * (abs(low) or 1.0)
    elif (high - low) / gaps.min() < 200:
        # Values on a lattice get whole steps per bin, or the bars would show a false comb.
        step = gaps.min()
        width = step * np.ceil((high - low) / step / 60)
        edges = np.arange(low - step / 2, high + width, width)
    else:
        edges = np.linspace(low, high, int(np.clip(np.sqrt(shown.size), 10, 60)) + 1)
    return Layer(
        "bars", edges, np.diff(np.searchsorted(ordered, edges)) / ordered.size, label=label
    )
