"""The figures of data and fitted curves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from runner.execution import cut
from runner.execution.arrays import Array
from runner.formula.tree import ONE
from runner.inference.analysis import Analysis
from runner.inference.view import MOST_LINES, Band, CurveView
from runner.model.observations import SIDE
from runner.optimize.fit import fitted_rows
from runner.results.charts import Chart, Kind, Layer, Panel, thinned

_PAGE = 24
_MOST_OVERLAID = 6


def _weighted_residuals(analysis: Analysis, fitted: Array) -> Array:
    """As stated weights or the likelihood scale them."""
    fit, scoring = analysis.fit, analysis.uncertainty.scoring
    residuals = fit.stated.y - fitted
    if fit.noise.is_least_squares:
        return fit.stated.weighted(residuals)
    # A censored row gets its deviance residual, 0 if the curve lies well past its limit.
    sides = fit.curves.columns.get(SIDE.value, 0)
    censored = sides * scoring.residuals[: len(residuals)]
    return np.where(sides == 0, residuals * scoring.root_weight, censored)


def curve_charts(
    view: CurveView,
    bands: dict[int, Band],
    analyses: Sequence[Analysis],
    outlier: Array | None = None,
    fitted: Array | None = None,
) -> list[Chart]:
    """`bands` are by line. `fitted` is by row, on the scale fitted, if it is not the best fit's."""
    model = view.model
    fitted = fitted_rows(model, [each.fit for each in analyses]) if fitted is None else fitted
    outlier = np.zeros(len(fitted), dtype=bool) if outlier is None else outlier
    residuals = model.data.by_row(
        (each.fit.groups, _weighted_residuals(each, fitted[each.uncertainty.rows]))
        for each in analyses
    )
    return Drawing(view, bands, model.noise.to_response_scale(fitted), residuals, outlier).charts()


@dataclass(frozen=True)
class Drawing:
    view: CurveView
    bands: dict[int, Band]
    fitted: Array
    residuals: Array
    outlier: Array

    @property
    def x(self) -> Array:
        return self.fitted if self.view.x is None else self.view.x

    @property
    def level(self) -> str:
        return f"{100 * self.view.spec.level:g}%"

    @cached_property
    def _limits(self) -> tuple[float, float]:
        low, high = self.view.model.data.y.min(), self.view.model.data.y.max()
        return low - (high - low) / 2, high + (high - low) / 2

    def _rows(self, group: int) -> Array:
        data = self.view.model.data
        return data.starts[group] + np.arange(data.sizes[group])

    def _panel(self, layers: list[Layer], title: str = "", y_label: str = "") -> Panel:
        # The band of a curve that the data do not determine would otherwise set the scale.
        layers = [
            replace(each, y=np.clip(each.y, *self._limits), y2=np.clip(each.y2, *self._limits))
            if each.kind in ("band", "line")
            else each
            for each in layers
        ]
        view, data = self.view, self.view.model.data
        response = ", ".join(each.label for each in data.responses)
        if data.is_counted:
            response = f"{response}, as a share"
        x_label = view.spec.plot.x_label or view.column or f"Fitted {response}"
        return Panel(
            x_label, y_label or view.spec.plot.y_label or response, layers, title, view.log_x
        )

    def _points(self, rows: Array, y: Array, named: bool) -> list[Layer]:
        x, flagged, rows = self.x, rows[self.outlier[rows]][:200], rows[thinned(len(rows))]
        layers = [Layer("points", x[rows], y[rows])]
        if self.view.colors:
            codes, labels = self.view.colors
            names = labels if named and len(labels) <= MOST_LINES else [""] * MOST_LINES
            keys = np.where(codes[rows] < 0, -1, codes[rows] % MOST_LINES)
            layers = [
                Layer(
                    "points",
                    x[rows[keys == key]],
                    y[rows[keys == key]],
                    label=names[key] if key >= 0 else "",
                    role=key if key >= 0 else "reference",
                )
                for key in np.unique(keys).tolist()
            ]
        sides = self.view.model.data.columns.get(SIDE.value)
        if sides is not None and (censored := rows[sides[rows] != 0]).size:
            label = "Censored" if named else ""
            layers.append(Layer("crosses", x[censored], y[censored], label=label, role="reference"))
        if flagged.size:
            layers.append(
                Layer("points", x[flagged], y[flagged], label="Possible outlier", role="alert")
            )
        return layers

    def _bands_of(self, group: int) -> list[Band]:
        return [self.bands[line] for line in self.view.drawn_lines(group) if line in self.bands]

    def _curve(self, group: int, named: bool) -> list[Layer]:
        layers = []
        for band in self._bands_of(group):
            layers += [
                Layer(
                    "band",
                    band.x,
                    band.ci_low,
                    band.ci_high,
                    f"{self.level} band" if named else "",
                    "result",
                ),
                Layer("line", band.x, band.fitted, label="Fit" if named else "", role="result"),
            ]
            if named and np.isfinite(band.prediction_low).any():
                layers += [
                    Layer("line", band.x, y, label=f"{self.level} prediction", role="reference")
                    for y in band[-2:]
                ]
        if layers:
            return layers
        rows = self._rows(group)
        rows = rows[np.argsort(self.x[rows])][thinned(len(rows))]
        kind: Kind = "line" if self.view.x is None else "points"
        return [
            Layer(
                kind, self.x[rows], self.fitted[rows], label="Fit" if named else "", role="result"
            )
        ]

    def _overlaid(self) -> Chart:
        data, layers = self.view.model.data, []
        for group, label in enumerate(data.groups.labels):
            rows = self._rows(group)[thinned(data.sizes[group])]
            for band in self._bands_of(group):
                layers.append(Layer("band", band.x, band.ci_low, band.ci_high, role=group))
                layers.append(Layer("line", band.x, band.fitted, role=group))
            layers.append(Layer("points", self.x[rows], data.y[rows], label=label, role=group))
        return Chart("fit", f"The fitted curves, with {self.level} bands.", [self._panel(layers)])

    def _pages(self) -> list[Chart]:
        data, pages = self.view.model.data, []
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

    @property
    def _residual_label(self) -> str:
        model = self.view.model
        if model.random or not model.noise.is_least_squares:
            return "Standardised residual"
        label = "Residual" if model.root_weight is ONE else "Weighted residual"
        return f"{label} of the logarithm" if model.noise.on_logs else label

    def charts(self) -> list[Chart]:
        data = self.view.model.data
        every = np.arange(len(data.y))
        if len(data.groups) == 1:
            layers = [*self._curve(0, True), *self._points(every, data.y, True)]
            charts = [Chart("fit", "The data and the fitted curve.", [self._panel(layers)])]
        elif len(data.groups) <= _MOST_OVERLAID and self.bands and not self.view.colors:
            charts = [self._overlaid()]
        else:
            charts = self._pages()
        layers = [
            Layer("hline", y=[0.0], role="reference"),
            *self._points(every, self.residuals, True),
        ]
        panel = self._panel(layers, y_label=self._residual_label)
        return [
            *charts,
            Chart(
                "residuals",
                "Residuals. A pattern here means that the model misses something.",
                [panel],
            ),
        ]
