"""Lay a model's data and curves along an x axis."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from runner.arrays import Array
from runner.charts import Chart, Kind, Layer, Panel, thinned
from runner.execution import cut
from runner.fitting.curves import Curves
from runner.fitting.fit import Fitting
from runner.fitting.observations import RESPONSE
from runner.formula.tree import variable, walk
from runner.model.rows import groups_of
from runner.spec.analysis import DataAnalysisSpec

_PAGE = 24
_MOST_OVERLAID = 6
_MOST_COLORS = 12


class Band(NamedTuple):
    """Indexed by place along x and, for several curves, by curve."""

    x: Array
    fitted: Array
    ci_low: Array
    ci_high: Array
    prediction_low: Array
    prediction_high: Array


@dataclass(frozen=True)
class CurveView:
    spec: DataAnalysisSpec
    fitting: Fitting

    def __post_init__(self) -> None:
        for key in ("x", "color"):
            if name := getattr(self.spec.plot, key):
                self.fitting.table.require(name, f"plot.{key}")

    @cached_property
    def predictor(self) -> str | None:
        """The one column that varies within the curves, if there is just one."""
        data = self.fitting.data
        names = [name for name in data.columns if name in data.predicted.names - {RESPONSE.value}]
        if len(names) > 1:
            first_rows = data.starts[data.group]
            names = [n for n in names if (data.columns[n] != data.columns[n][first_rows]).any()]
        return names[0] if len(names) == 1 and not names[0].startswith("`") else None

    @cached_property
    def column(self) -> str | None:
        chosen = self.spec.plot.x
        chosen = chosen or (self.spec.time if self.fitting.model.ode.rates else None)
        return self.fitting.table.require(chosen, "plot.x") if chosen else self.predictor

    @property
    def has_curves(self) -> bool:
        return (
            len(self.fitting.data.responses) == 1
            and self.predictor is not None
            and self.column == self.predictor
        )

    @cached_property
    def x(self) -> Array | None:
        data = self.fitting.data
        if self.column is None or self.column in data.columns:
            return data.columns.get(self.column or "")
        return self.fitting.table.numbers(self.column, is_time=True)[data.positions]

    @cached_property
    def log_x(self) -> bool:
        """By default, for doses: a column whose logarithm the model takes, or a skewed one."""
        if self.x is None or not np.nanmin(self.x) >= 0 < np.nanmax(self.x):
            return False
        if self.spec.plot.log_x is not None or self.fitting.model.ode.rates:
            return bool(self.spec.plot.log_x)
        column, nodes = variable(self.column or ""), walk(self.fitting.data.predicted)
        if any(node.op in ("log", "log10", "log2") and node.args[0] is column for node in nodes):
            return True
        return bool(np.nanmedian(np.unique(self.x[:5000])) < np.nanmax(self.x) / 20)

    @cached_property
    def colors(self) -> tuple[Array, Array] | None:
        name = self.spec.plot.color or self.spec.cluster
        data = self.fitting.data
        if len(data.responses) > 1:
            return data.response_codes, np.array([each.label for each in data.responses])
        if not name:
            return None
        groups = groups_of(self.fitting.table, [name], "plot.color")
        return groups.codes[self.fitting.data.positions], groups.labels

    def grid(self, groups: Array, points: int = 120) -> Array:
        """Places along each group's range of the predictor."""
        data = self.fitting.data
        x = data.columns[self.predictor or ""][data.padded_rows(groups)[0]]
        if not self.log_x:
            return np.linspace(x.min(axis=0), x.max(axis=0), points)
        lowest = np.nan_to_num(np.fmin.reduce(np.where(x > 0, x, np.nan)), nan=1.0)
        grid = np.geomspace(lowest, np.maximum(x.max(axis=0), lowest), points)
        return np.concatenate([np.minimum(x.min(axis=0, keepdims=True), lowest), grid])

    def along(self, groups: Array, x: Array) -> Curves:
        """The groups' curves at other values of the predictor."""
        data = self.fitting.data
        columns = {name: values[data.starts[groups]][None] for name, values in data.columns.items()}
        return Curves(
            self.fitting.form, columns | {self.predictor or "": x}, np.zeros_like(x), None
        )

    def band_table(self, bands: dict[int, Band]) -> pd.DataFrame:
        columns = dict(
            zip(Band._fields, map(np.concatenate, zip(*bands.values(), strict=True)), strict=True)
        )
        labels = self.fitting.data.groups.labels[list(bands)]
        return pd.DataFrame(
            {"group": np.repeat(labels, len(columns["x"]) // len(bands))} | columns, copy=False
        )

    def charts(self, bands: dict[int, Band], fitted: Array, outlier: Array) -> list[Chart]:
        return _Drawing(self, bands, fitted, outlier).charts()


@dataclass(frozen=True)
class _Drawing:
    view: CurveView
    bands: dict[int, Band]
    fitted: Array
    outlier: Array

    @property
    def x(self) -> Array:
        return self.fitted if self.view.x is None else self.view.x

    @property
    def level(self) -> str:
        return f"{100 * self.view.spec.level:g}%"

    def _rows(self, group: int) -> Array:
        data = self.view.fitting.data
        return data.starts[group] + np.arange(data.sizes[group])

    def _panel(self, layers: list[Layer], title: str = "", y_label: str = "") -> Panel:
        view, response = (
            self.view,
            ", ".join(each.label for each in self.view.fitting.data.responses),
        )
        x_label = view.spec.plot.x_label or view.column or f"Fitted {response}"
        return Panel(
            x_label, y_label or view.spec.plot.y_label or response, layers, title, view.log_x
        )

    def _points(self, rows: Array, y: Array, named: bool) -> list[Layer]:
        x, flagged, rows = self.x, rows[self.outlier[rows]][:200], rows[thinned(len(rows))]
        layers = [Layer("points", x[rows], y[rows])]
        if self.view.colors:
            codes, labels = self.view.colors
            names = labels if named and len(labels) <= _MOST_COLORS else [""] * _MOST_COLORS
            keys = np.where(codes[rows] < 0, -1, codes[rows] % _MOST_COLORS)
            layers = [
                Layer(
                    "points",
                    x[rows[keys == key]],
                    y[rows[keys == key]],
                    label=names[key] * (key >= 0),
                    role=key if key >= 0 else "reference",
                )
                for key in np.unique(keys).tolist()
            ]
        if flagged.size:
            layers.append(
                Layer("points", x[flagged], y[flagged], label="Possible outlier", role="alert")
            )
        return layers

    def _curve(self, group: int, named: bool) -> list[Layer]:
        band = self.bands.get(group)
        if band is None:
            rows = self._rows(group)
            rows = rows[np.argsort(self.x[rows])][thinned(len(rows))]
            data, others = (
                self.view.fitting.data,
                self.view.fitting.data.predicted.names - {self.view.column},
            )
            keys = [
                values[rows]
                for name, values in data.columns.items()
                if name in others and self.view.x is not None
            ]
            codes = np.unique([np.zeros(len(rows)), *keys], axis=1, return_inverse=True)[1].ravel()
            # Rows that agree in the other columns lie on one curve, unless there are too many such
            # sets.
            kind: Kind = "line" if codes.max() < min(_MOST_COLORS, len(rows) / 3) else "points"
            codes *= kind == "line"
            return [
                Layer(kind, self.x[own], self.fitted[own], label="Fit" * named, role="result")
                for own in (rows[codes == code] for code in np.unique(codes))
            ]
        layers = [
            Layer(
                "band", band.x, band.ci_low, band.ci_high, f"{self.level} band" * named, "result"
            ),
            Layer("line", band.x, band.fitted, label="Fit" * named, role="result"),
        ]
        if named and np.isfinite(band.prediction_low).any():
            layers.append(
                Layer(
                    "line",
                    band.x,
                    band.prediction_low,
                    label=f"{self.level} prediction",
                    role="reference",
                )
            )
            layers.append(Layer("line", band.x, band.prediction_high, role="reference"))
        return layers

    def _overlaid(self) -> Chart:
        data, layers = self.view.fitting.data, []
        for group, label in enumerate(data.groups.labels):
            rows = self._rows(group)[thinned(data.sizes[group])]
            if band := self.bands.get(group):
                layers.append(Layer("band", band.x, band.ci_low, band.ci_high, role=group))
                layers.append(Layer("line", band.x, band.fitted, role=group))
            layers.append(Layer("points", self.x[rows], data.y[rows], label=label, role=group))
        return Chart("fit", f"The fitted curves, with {self.level} bands.", [self._panel(layers)])

    def _pages(self) -> list[Chart]:
        data, pages = self.view.fitting.data, []
        labels = data.groups.labels
        for page in cut(min(len(labels), self.view.spec.plot.curves), _PAGE):
            panels = [
                self._panel(
                    [*self._curve(g, False), *self._points(self._rows(g), data.y, False)], labels[g]
                )
                for g in range(page.start, page.start + page.size)
            ]
            caption = (
                f"Curves {page.start + 1} to {page.start + page.size} of {len(labels):,}, with "
                f"{self.level} bands."
            )
            pages.append(Chart(f"curves_{page.number + 1:02}", caption, panels, share_y=True))
        return pages

    def charts(self) -> list[Chart]:
        data = self.view.fitting.data
        every = np.arange(len(data.y))
        if len(data.groups) == 1:
            layers = [*self._curve(0, True), *self._points(every, data.y, True)]
            charts = [Chart("fit", "The data and the fitted curve.", [self._panel(layers)])]
        elif len(data.groups) <= _MOST_OVERLAID and self.bands and not self.view.colors:
            charts = [self._overlaid()]
        else:
            charts = self._pages()
        weighted = data.root_weight is not None
        residuals = (data.y - self.fitted) * (data.root_weight if weighted else 1)
        layers = [Layer("hline", y=[0.0], role="reference"), *self._points(every, residuals, True)]
        panel = self._panel(layers, y_label="Weighted residual" if weighted else "Residual")
        return [
            *charts,
            Chart(
                "residuals",
                "Residuals. A pattern here means that the model misses something.",
                [panel],
            ),
        ]
