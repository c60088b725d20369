"""Draw a chart with matplotlib."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from runner.data.text import printable
from runner.report.axes import label_log_axis, zero_position
from runner.report.fonts import fonts_for
from runner.results.charts import Chart, Layer, Panel

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#7F7F7F")
_MARKERS, _DASHES = "os^Dv", ("-", "--", "-.", ":")
_ROLES = {"data": "#3D7BAD", "result": "#1A1A1A", "reference": "#777777", "alert": "#C8321E"}
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 6),
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "savefig.bbox": None,
}
_DPI = 200
# Inches round each panel, for its ticks and labels.
_LEFT, _RIGHT, _BELOW, _ABOVE, _LEGEND_ROW = 0.88, 0.2, 0.55, 0.15, 0.2


@contextmanager
def _styled(more: dict[Any, Any] | None = None) -> Iterator[None]:
    with (
        matplotlib.rc_context(_STYLE | (more or {})),
        warnings.catch_warnings(),
        np.errstate(all="ignore"),
    ):
        warnings.simplefilter("ignore", UserWarning)  # glyphs that the font lacks; empty log axes
        yield


def _short(text: str, most: int) -> str:
    text = " ".join(printable(text).split())
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(" ".join(printable(text).split()), width, max_lines=2, placeholder="…")


def _draw_layer(axes: Axes, layer: Layer, small: bool) -> Artist:
    role, x, y = layer.role, layer.x, layer.y
    category = role if isinstance(role, int) else 0
    color = _ROLES[role] if isinstance(role, str) else _PALETTE[category % len(_PALETTE)]
    dash: Any = "--" if role == "reference" else _DASHES[category // len(_PALETTE) % len(_DASHES)]
    stroke: dict[str, Any] = {
        "color": color,
        "linestyle": dash,
        "linewidth": 0.9 if role == "reference" else 1.5,
    }
    match layer.kind:
        case "crosses":
            return axes.scatter(x, y, s=45, marker="x", color=color, linewidths=1, zorder=4)
        case "points" if role == "alert":
            return axes.plot(x, y, "o", color=color, markerfacecolor="none", markersize=8)[0]
        case "points":
            crowded = len(x) > 300
            size, marker = 2.5 if small or crowded else 4.5, _MARKERS[category % len(_MARKERS)]
            return axes.plot(
                x, y, marker, color=color, markersize=size, alpha=0.5 if crowded else 0.9, mew=0
            )[0]
        case "means":
            axes.vlines(x, np.subtract(y, layer.y2), np.add(y, layer.y2), color=color, zorder=3)
            return axes.plot(
                x, y, "_", color=color, markersize=5 if small else 11, mew=1.5, zorder=3
            )[0]
        case "marks":
            axes.vlines(x, 0, 0.04, transform=axes.get_xaxis_transform(), color=color)
            return axes.plot(
                x, y, "D", color=color, mfc="white", markersize=4 if small else 6, zorder=4
            )[0]
        case "readings":
            axes.hlines(y, *np.reshape(layer.y2, (2, -1)), color=color, zorder=4)
            return axes.plot(x, y, "s", color=color, markersize=4, zorder=4)[0]
        case "line" | "steps":
            return axes.plot(
                x, y, drawstyle="steps-post" if layer.kind == "steps" else "default", **stroke
            )[0]
        case "trace":
            return axes.plot(x, y, color=color, linewidth=0.5, alpha=0.8)[0]
        case "band":
            return axes.fill_between(x, y, layer.y2, color=color, alpha=0.16, linewidth=0)
        case "bars":
            return axes.stairs(y, x, fill=True, color=color, alpha=0.6)
        case "vline":
            return [axes.axvline(each, **stroke) for each in x][0]
        case "hline":
            return [axes.axhline(each, **stroke) for each in y][0]
        case "span":
            return axes.axvspan(x[0], x[1], color=color, alpha=0.13, linewidth=0, zorder=0)
        case "ranges":
            rows = np.arange(len(x)) + 0.22 * category
            axes.hlines(rows, y, layer.y2, color=color, linewidth=1.5)
            return axes.plot(x, rows, "o", color=color, markersize=4)[0]
        case "bars_across":
            rows = np.arange(len(x)) + 0.36 * category - 0.18
            axes.hlines(rows, y, layer.y2, color=_ROLES["result"], linewidth=1, zorder=3)
            return axes.barh(rows, x, 0.34, color=color)[0]
        case "heat":
            cells = np.reshape(layer.y2, (len(y), len(x)))
            mesh = axes.pcolormesh(np.arange(len(x)), np.arange(len(y)), cells, cmap="viridis")
            axes.figure.colorbar(mesh, ax=axes)
            return mesh


def _draw_panel(axes: Axes, panel: Panel, small: bool) -> dict[str, Artist]:
    every_x = np.concatenate([np.asarray(layer.x, dtype=float) for layer in panel.layers])
    zero = zero_position(every_x) if panel.log_x else None
    if panel.log_x:
        axes.set_xscale("log")
    if panel.log_y:
        axes.set_yscale("log", nonpositive="mask")
    handles = {}
    for layer in panel.layers:
        shown = replace(layer, x=np.where(np.equal(layer.x, 0), zero, layer.x)) if zero else layer
        artist = _draw_layer(axes, shown, small)
        if layer.label:
            handles[_short(layer.label, 40)] = artist
    first = every_x[every_x > 0].min() if zero else 0.0
    most = 4 if small else 7
    for axis, logged in ((axes.xaxis, panel.log_x), (axes.yaxis, panel.log_y)):
        if logged:
            label_log_axis(axis, most, *((zero, 0.9 * first) if axis is axes.xaxis else ()))
        else:
            axis.set_major_locator(MaxNLocator(most - 1, steps=[1, 2, 5, 10]))
    if zero:
        gap, place = math.sqrt(zero * first), axes.get_xaxis_transform()
        axes.axvline(gap, color="white", linewidth=5, zorder=2.4)
        axes.text(gap, 0, "//", transform=place, ha="center", va="center", backgroundcolor="white")
    if panel.rows:
        axes.set_yticks(range(len(panel.rows)), [_short(row, 28) for row in panel.rows])
        axes.set_ylim(len(panel.rows) - 0.4, -0.6)
    if panel.columns:
        axes.set_xticks(range(len(panel.columns)), [_short(each, 10) for each in panel.columns])
    return handles


def _legend_columns(labels: list[str], width: float) -> int:
    widest = 0.6 + 0.068 * max(len(label) for label in labels)
    return max(min(int(width / widest), len(labels)), 1)


def draw(chart: Chart) -> Figure:
    """Margins are worked out here: matplotlib's automatic layout would double the time."""
    count, first = len(chart.panels), chart.panels[0]
    columns = chart.columns or (
        count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4
    )
    rows, small = math.ceil(count / columns), columns > 2
    width, height = {1: (4.6, 2.9), 2: (2.7, 2.2), 3: (1.75, 1.55)}.get(
        columns, (1.4, 1.1) if columns == 4 else (1.1, 1.1)
    )
    names = [row for panel in chart.panels for row in panel.rows]
    left = max(_LEFT, 0.4 + 0.075 * min(max(map(len, names), default=0), 28))
    if first.rows and not first.columns:
        height = max(
            0.2 * len(first.layers) ** 0.5 * max(len(panel.rows) for panel in chart.panels), 0.9
        )
    above = _ABOVE + 0.15 * any(panel.title for panel in chart.panels)
    cell_width, cell_height = left + width + _RIGHT, _BELOW + height + above
    labels = [
        _short(each.label, 40) for panel in chart.panels for each in panel.layers if each.label
    ]
    labels = list(dict.fromkeys(labels))
    across = _legend_columns(labels, columns * cell_width) if labels else 1
    size = np.array(
        [
            columns * cell_width,
            rows * cell_height + _LEGEND_ROW * math.ceil(len(labels) / across) + 0.05,
        ]
    )
    with _styled({"font.family": fonts_for(chart).families}):
        figure = Figure(tuple(size), facecolor="white")
        FigureCanvasAgg(figure)
        handles: dict[str, Artist] = {}
        for place, panel in enumerate(chart.panels):
            if not panel.layers:
                continue
            row, column = divmod(place, columns)
            corner = np.array([column * cell_width + left, (rows - 1 - row) * cell_height + _BELOW])
            shared = figure.axes[0] if chart.share_y and place else None
            axes = figure.add_axes(
                (*corner / size, *np.array([width, height]) / size), sharey=shared
            )
            handles |= _draw_panel(axes, panel, small)
            # Fixed places spare matplotlib from measuring every tick label.
            axes.xaxis.set_label_coords(0.5, -0.3 / height)
            axes.yaxis.set_label_coords(-(left - 0.3) / width, 0.5)
            axes.set_xlabel(_short(panel.x_label, int(16 * width)))
            axes.set_ylabel(_wrapped(panel.y_label, int(16 * height)))
            axes.set_title(_short(panel.title, int(18 * width)), y=1.0)
        if handles:
            legend = figure.legend(
                list(handles.values()),
                ["label"] * len(handles),
                loc="upper center",
                ncols=across,
                columnspacing=1.2,
                borderaxespad=0.1,
            )
            # Set afterwards, as matplotlib hides a label that starts with an underscore.
            for text, label in zip(legend.get_texts(), handles, strict=True):
                text.set_text(label)
    return figure


def rendered(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    options: dict[str, Any] = {"pil_kwargs": {"compress_level": 2}} if kind == "png" else {}
    with _styled():
        figure.savefig(buffer, format=kind, dpi=_DPI, **options)
    return buffer.getvalue()
