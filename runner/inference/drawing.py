"""The figures of data and fitted curves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from runner.errors import counted
from runner.execution import cut
from runner.execution.arrays import Array
from runner.formula.tree import ONE, variable
from runner.inference.analysis import Analysis
from runner.inference.view import MOST_LINES, Band, CurveView
from runner.model.observations import SIDE
from runner.optimize.fit import fitted_rows
from runner.results.charts import Chart, Kind, Layer, Panel, Role, scattered

_PAGE = 24
_MOST_OVERLAID, _MOST_MEANS = 6, 24
_KEYS = {"means": " Bars are means ± SE.", "marks": " A diamond marks the EC50."}


def _key_to(layers: list[Layer]) -> str:
    return "".join(
        text for kind, text in _KEYS.items() if any(each.kind == kind for each in layers)
    )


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


def response_label(view: CurveView, name: str) -> str:
    data = view.model.data
    name = f"{name} (% of controls)" if data.controls else name
    return f"{name} as a share of {view.spec.trials}" if data.is_counted else name


def curve_charts(
    view: CurveView,
    bands: dict[int, Band],
    analyses: Sequence[Analysis],
    outlier: Array | None = None,
    fitted: Array | None = None,
    readings: Mapping[int, Layer] | None = None,
) -> list[Chart]:
    """`bands` are by line. `fitted` is by row, on the scale fitted, if it is not the best fit's."""
    model = view.model
    fitted = fitted_rows(model, [each.fit for each in analyses]) if fitted is None else fitted
    outlier = np.zeros(len(fitted), dtype=bool) if outlier is None else outlier
    residuals = model.data.by_row(
        (each.fit.groups, _weighted_residuals(each, fitted[each.uncertainty.rows]))
        for each in analyses
    )
    on_scale, marks = model.noise.to_response_scale(fitted), _potencies(view, analyses)
    return Drawing(view, bands, on_scale, residuals, outlier, marks, readings or {}).charts()


def _potencies(view: CurveView, analyses: Sequence[Analysis]) -> dict[int, float]:
    """By group: where on the x axis a library curve's EC50 lies."""
    use, found = view.model.equations.whole_curve, dict[int, float]()
    doses = use and use.curve.dose_response
    if not (use and doses and use.argument is variable(view.predictor or "")):
        return found
    for analysis in analyses:
        for each in analysis.inferences:
            if each.quantity.name == "ec50":
                x = (
                    each.estimate.estimate
                    if doses.dose == "x"
                    else np.log10(each.estimate.estimate)
                )
                found |= dict(zip(analysis.fit.groups.tolist(), x.tolist(), strict=True))
    return found


@dataclass(frozen=True)
class Drawing:
    view: CurveView
    bands: dict[int, Band]
    fitted: Array
    residuals: Array
    outlier: Array
    # By group: the EC50's place on the x axis, and the unknowns that were read off the curve.
    potencies: Mapping[int, float] = field(default_factory=dict)
    readings: Mapping[int, Layer] = field(default_factory=dict)

    @property
    def x(self) -> Array:
        return self.fitted if self.view.x is None else self.view.x

    @property
    def level(self) -> str:
        return f"{100 * self.view.spec.level:g}%"

    @cached_property
    def _limits(self) -> tuple[float, float]:
        low, high = self.view.model.data.y.min(), self.view.model.data.y.max()
        if self.view.spec.plot.log_y and high > 0:
            y = self.view.model.data.y
            return y[y > 0].min() / 10, 10 * high
        return low - (high - low) / 2, high + (high - low) / 2

    def _within_limits(self, layer: Layer) -> Layer:
        """A line leaves the picture there; held at the limit, it would look like a plateau."""
        (low, high), y = self._limits, np.asarray(layer.y)
        if layer.kind == "line":
            return replace(layer, y=np.where((y < low) | (y > high), np.nan, y))
        if layer.kind == "band":
            return replace(layer, y=np.clip(y, low, high), y2=np.clip(layer.y2, low, high))
        return layer

    def _rows(self, group: int) -> Array:
        data = self.view.model.data
        return data.starts[group] + np.arange(data.sizes[group])

    def _panel(self, layers: list[Layer], title: str = "", y_label: str = "") -> Panel:
        # The band of a curve that the data do not determine would otherwise set the scale.
        layers = [self._within_limits(each) for each in layers]
        view, data = self.view, self.view.model.data
        response = ", ".join(each.label for each in data.responses)
        response = response_label(view, response)
        x_label = view.spec.plot.x_label or view.column or f"Fitted {response}"
        log_y = view.spec.plot.log_y and not y_label
        return Panel(
            x_label, y_label or view.spec.plot.y_label or response, layers, title, view.log_x, log_y
        )

    def _points(self, rows: Array, y: Array, named: bool) -> list[Layer]:
        x, flagged, rows = self.x, rows[self.outlier[rows]][:200], rows[scattered(len(rows))]
        layers = [Layer("points", x[rows], y[rows])]
        if self.view.colors:
            codes, labels = self.view.colors
            names = (
                labels
                if (named or self.view.line_kinds) and len(labels) <= MOST_LINES
                else [""] * MOST_LINES
            )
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

    def _means(self, group: int, role: Role, named: bool) -> list[Layer]:
        """Of replicates, unless colours or limits say that the rows at one x are not alike."""
        data, rows = self.view.model.data, self._rows(group)
        if self.view.x is None or self.view.colors or SIDE.value in data.columns:
            return []
        x = np.unique(self.x[rows])
        if not 1 < len(x) <= min(_MOST_MEANS, len(rows) / 1.5):
            return []
        place = np.searchsorted(x, self.x[rows])
        counts = np.bincount(place)
        means = np.bincount(place, data.y[rows]) / counts
        squares = np.bincount(place, (data.y[rows] - means[place]) ** 2)
        errors = np.sqrt(squares / np.maximum(counts - 1, 1) / counts)
        return [Layer("means", x, means, errors, "Mean ± SE" if named else "", role)]

    def _marks(self, group: int, role: Role, named: bool) -> list[Layer]:
        layers, x = self._means(group, role, named), self.potencies.get(group, np.nan)
        for band in self._bands_of(group)[:1]:
            if band.x[0] <= x <= band.x[-1]:
                y = np.interp(x, band.x, band.fitted)
                layers.append(Layer("marks", [x], [y], label="EC50" if named else "", role=role))
        return layers + ([self.readings[group]] if group in self.readings else [])

    def _line_style(self, line: int, named: bool) -> tuple[str, Role]:
        """One of several lines has its rows' colour, and a label unless theirs says the same."""
        kinds = self.view.line_kinds
        if kinds is None:
            return "Fit" if named else "", "result"
        code = int(kinds[0][self.view.first_rows[line]])
        own = np.unique((self.view.colors or kinds)[0][kinds[0] == code])
        role = int(own[0]) if len(own) == 1 and own[0] >= 0 else code
        return "" if self.view.colors is kinds else str(kinds[1][code]), role % MOST_LINES

    def _curve(self, group: int, named: bool) -> list[Layer]:
        layers = []
        for line in (each for each in self.view.drawn_lines(group) if each in self.bands):
            band, (label, role) = self.bands[line], self._line_style(line, named)
            is_alone = named and role == "result"
            layers += [
                Layer("band", band.x, *band[2:4], f"{self.level} band" if is_alone else "", role),
                Layer("line", band.x, band.fitted, label=label, role=role),
            ]
            if is_alone and np.isfinite(band.prediction_low).any():
                layers += [
                    Layer("line", band.x, y, label=f"{self.level} prediction", role="reference")
                    for y in band[-2:]
                ]
        if layers:
            return layers + self._marks(group, "result", named)
        rows = self._rows(group)
        rows = rows[np.argsort(self.x[rows])][scattered(len(rows))]
        kind: Kind = "line" if self.view.x is None else "points"
        return [
            Layer(
                kind, self.x[rows], self.fitted[rows], label="Fit" if named else "", role="result"
            )
        ]

    def _overlaid(self) -> Chart:
        data, layers = self.view.model.data, []
        for group, label in enumerate(data.groups.labels):
            rows = self._rows(group)[scattered(data.sizes[group])]
            for band in self._bands_of(group):
                layers.append(Layer("band", band.x, band.ci_low, band.ci_high, role=group))
                layers.append(Layer("line", band.x, band.fitted, role=group))
            layers.append(Layer("points", self.x[rows], data.y[rows], label=label, role=group))
            layers += self._marks(group, group, named=False)
        return Chart(
            "fit",
            f"The fitted curves, with {self.level} bands.{_key_to(layers)}",
            [self._panel(layers)],
        )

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
                f"{self.level} bands.{_key_to([each for panel in panels for each in panel.layers])}"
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
        if self.view.spec.plot.log_y and (hidden := int((data.y <= 0).sum())):
            note = f" The log axis leaves out {counted(hidden, 'reading')} at or below zero."
            charts = [replace(each, caption=each.caption + note) for each in charts]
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
