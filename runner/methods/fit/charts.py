"""The figures of a fit."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from runner.arrays import Array
from runner.charts import Chart, Layer, Panel, thinned
from runner.execution import cut
from runner.findings import NOT_ESTIMABLE
from runner.fitting.fit import Fitting
from runner.formula.tree import variable, walk
from runner.methods.fit.bands import Band, Bands, sole_predictor
from runner.methods.fit.batch import Batch
from runner.model.rows import groups_of
from runner.spec.experiment import FitSpec

_PAGE = 24
_MOST_OVERLAID = 6
_MOST_COLORS = 12
_MOST_PANELS = 9
_MOST_POTENCIES = 60


@dataclass(frozen=True)
class CurveView:
    """How the data and curves of a fit are laid along an x axis."""

    spec: FitSpec
    fitting: Fitting

    def __post_init__(self) -> None:
        for key in ("x", "color"):
            if name := getattr(self.spec.plot, key):
                self.fitting.table.require(name, f"plot.{key}")

    @cached_property
    def predictor(self) -> str | None:
        return sole_predictor(self.fitting)

    @cached_property
    def column(self) -> str | None:
        chosen = self.spec.plot.x
        return self.fitting.table.require(chosen, "plot.x") if chosen else self.predictor

    @cached_property
    def x(self) -> Array | None:
        data = self.fitting.data
        if self.column is None or self.column in data.columns:
            return data.columns.get(self.column or "")
        return self.fitting.table.numbers(self.column, may_be_dates=True)[data.positions]

    @cached_property
    def log_x(self) -> bool:
        """By default, for a column of doses: one that the model takes the logarithm of."""
        if self.x is None or not np.nanmin(self.x) >= 0 < np.nanmax(self.x):
            return False
        if self.spec.plot.log_x is not None:
            return self.spec.plot.log_x
        column = variable(self.column or "")
        logged = any(
            n.op in ("log", "log10", "log2") and n.args[0] is column
            for n in walk(self.fitting.data.predicted)
        )
        return logged or bool(np.nanmedian(self.x) < np.nanmax(self.x) / 20)

    @cached_property
    def colors(self) -> tuple[Array, Array] | None:
        name = self.spec.plot.color or self.spec.cluster
        if not name:
            return None
        groups = groups_of(self.fitting.table, [name], "plot.color")
        return groups.codes[self.fitting.data.positions], groups.labels

    def bands(self, batches: list[Batch]) -> dict[int, Band]:
        """For the groups that are drawn."""
        found: dict[int, Band] = {}
        for batch in batches if self.predictor and self.column == self.predictor else ():
            curves = np.flatnonzero((batch.fit.groups < self.spec.plot.curves) & ~batch.fit.failed)
            if curves.size:
                bands = Bands(self.fitting, batch, curves, self.predictor or "")
                band = bands.at(bands.grid(self.log_x))
                for each in (band.confidence, band.prediction):
                    each[:, ~batch.usable[curves]] = np.nan
                for place, group in enumerate(batch.fit.groups[curves]):
                    found[group] = Band(*(values[:, place] for values in band))
        return dict(sorted(found.items()))

    def panel(self, layers: list[Layer], title: str = "", y_label: str = "") -> Panel:
        plot, response = self.spec.plot, self.fitting.data.response.label
        x_label = plot.x_label or self.column or f"Fitted {response}"
        return Panel(x_label, y_label or plot.y_label or response, layers, title, self.log_x)

    def points(
        self, rows: Array, x: Array, y: Array, outlier: Array, named: bool = True
    ) -> list[Layer]:
        rows, flagged = rows[thinned(len(rows))], rows[outlier[rows]][:200]
        layers = [Layer("points", x[rows], y[rows])]
        if self.colors:
            codes, labels = self.colors
            named = named and len(labels) <= _MOST_COLORS
            keys = codes[rows] % _MOST_COLORS
            layers = [
                Layer(
                    "points",
                    x[rows[keys == key]],
                    y[rows[keys == key]],
                    label=labels[key] if named and key < len(labels) else "",
                    role=int(key),
                )
                for key in np.unique(keys)
            ]
        if flagged.size:
            layers.append(
                Layer(
                    "points", x[flagged], y[flagged], label="Possible outlier" * named, role="alert"
                )
            )
        return layers


def band_table(view: CurveView, bands: dict[int, Band]) -> pd.DataFrame:
    x, fitted, confidence, prediction = (
        np.concatenate(each) for each in zip(*bands.values(), strict=True)
    )
    labels = view.fitting.data.groups.labels[list(bands)]
    columns = {"group": np.repeat(labels, len(x) // len(bands)), "x": x, "fitted": fitted}
    for name, half_width in (("ci", confidence), ("prediction", prediction)):
        columns |= {f"{name}_low": fitted - half_width, f"{name}_high": fitted + half_width}
    return pd.DataFrame(columns, copy=False)


def _curve_layers(
    band: Band | None, role: int | None = None, label: str = "", level: str = ""
) -> list[Layer]:
    if band is None:
        return []
    color = "result" if role is None else role
    low, high = band.fitted - band.confidence, band.fitted + band.confidence
    layers = [
        Layer("band", band.x, low, high, level and f"{level} confidence", color),
        Layer("line", band.x, band.fitted, label=label, role=color),
    ]
    if level and np.isfinite(band.prediction).any():
        for sign, name in ((-1, f"{level} prediction"), (1, "")):
            layers.append(
                Layer(
                    "line",
                    band.x,
                    band.fitted + sign * band.prediction,
                    label=name,
                    role="reference",
                )
            )
    return layers


def curve_charts(view: CurveView, bands: dict[int, Band], residuals: pd.DataFrame) -> list[Chart]:
    data, level = view.fitting.data, f"{100 * view.spec.level:g}%"
    fitted, outlier = residuals["fitted"].to_numpy(), residuals["outlier"].to_numpy()
    x, every = fitted if view.x is None else view.x, np.arange(len(data.y))
    labels = data.groups.labels

    def fit_layers(group: int, **style: str) -> list[Layer]:
        rows = every[data.rows_of(group)]
        shown = rows[thinned(len(rows))]
        kind = "line" if view.x is None else "points"
        ordered = shown[np.argsort(x[shown])]
        bare = [
            Layer(kind, x[ordered], fitted[ordered], label=style.get("label", ""), role="result")
        ]  # type: ignore[arg-type]
        curve = _curve_layers(bands[group], None, **style) if group in bands else bare
        return [*curve, *view.points(rows, x, data.y, outlier, named=bool(style))]

    charts = []
    if len(labels) == 1:
        panel = view.panel(fit_layers(0, label="Fit", level=level))
        charts.append(Chart("fit", "The data and the fitted curve.", [panel]))
    elif len(labels) <= _MOST_OVERLAID and bands and not view.colors:
        layers = []
        for group, label in enumerate(labels):
            rows = every[data.rows_of(group)][thinned(data.sizes[group])]
            layers += [
                *_curve_layers(bands.get(group), group, label),
                Layer("points", x[rows], data.y[rows], role=group),
            ]
        charts.append(
            Chart("fit", f"The fitted curves, with {level} confidence bands.", [view.panel(layers)])
        )
    else:
        drawn = range(min(len(labels), view.spec.plot.curves))
        for page in cut(len(drawn), _PAGE):
            panels = [view.panel(fit_layers(group), labels[group]) for group in drawn[page.span]]
            caption = f"Curves {page.start + 1} to {page.start + page.size} of {len(labels):,}, with {level} confidence bands."
            charts.append(Chart(f"curves_{page.number + 1:02}", caption, panels))
    weighted = data.root_weight is not None
    errors = (data.y - fitted) * (data.root_weight if weighted else 1)
    layers = [Layer("hline", y=[0.0], role="reference"), *view.points(every, x, errors, outlier)]
    panel = view.panel(layers, y_label="Weighted residual" if weighted else "Residual")
    caption = "Residuals. A pattern here means that the model misses something."
    return [*charts, Chart("residuals", caption, [panel])]


def search_charts(fitting: Fitting, batch: Batch, polished: bool) -> list[Chart]:
    solution, coordinates = batch.fit.solution, fitting.form.coordinates
    last, before, layers = solution.history[-1], 0, []
    if last.draws[0] == 1:
        return []
    for number, stage in enumerate(solution.history):
        draw, cost = stage.trace
        total = stage.draws[0] * stage.costs.shape[1]
        label = f"Round {number}" if len(solution.history) > 1 else "Best so far"
        layers.append(
            Layer(
                "steps",
                before + np.append(draw, total),
                np.append(cost, cost[-1:]),
                label=label,
                role=number,
            )
        )
        before += total
    if polished and not solution.sampled:
        layers.append(Layer("hline", y=solution.best.cost[:1], label="Polished", role="reference"))
    panel = Panel("Draws", "SSE", layers, log_x=True, log_y=bool(solution.best.cost[0] > 0))
    charts = [Chart("search", "The lowest SSE found against the number of draws.", [panel])]
    if last.costs.shape[1] == 1:
        return charts
    points, best = (
        coordinates.natural(last.points[:, 0]),
        coordinates.natural(solution.best.point[:, 0]),
    )
    names = [*coordinates.names, "SSE"]
    points, best = np.vstack([points, last.costs]), np.append(best, solution.best.cost[0])
    pairs = list(combinations(range(max(len(names) - 1, 2)), 2))[:_MOST_PANELS]
    panels = [
        Panel(
            names[i],
            names[j],
            [
                Layer("points", points[i], points[j], label="Replicate"),
                Layer("points", best[[i]], best[[j]], label="Estimate", role="alert"),
            ],
        )
        for i, j in pairs
    ]
    caption = "The best draw of each replicate. This scatter is search error, not sampling error."
    return [*charts, Chart("replicates", caption, panels)]


def profile_charts(batch: Batch) -> list[Chart]:
    panels = []
    critical = batch.uncertainty.critical[0]
    for each in batch.inferences:
        if each.quantity.is_parameter and each.profile is not None:
            base, tau = np.column_stack([each.profile.path, [each.base[0], 0.0]])
            order = np.argsort(base)
            order = order[tau[order] < 2]
            x, height = each.quantity.of_base(base[order]), tau[order] * critical
            layers = [
                Layer("line", x, height, role="result"),
                Layer("hline", y=[critical], role="reference"),
            ]
            wide = x.min() > 0 and x.max() > 20 * x.min()
            panels.append(Panel(each.quantity.name, "|t|", layers, log_x=bool(wide)))
    caption = "Profiles. An interval ends where its profile meets the dashed line; a straight V means that the Wald interval would do."
    return [Chart("profiles", caption, panels[:_MOST_PANELS], share_y=True)] if panels else []


def potency_charts(fitting: Fitting, batches: list[Batch], index: int) -> list[Chart]:
    estimates = [batch.inferences[index].estimate for batch in batches]
    value, low, high, verdict = (
        np.concatenate([getattr(each, field) for each in estimates])
        for field in ("estimate", "ci_low", "ci_high", "verdict")
    )
    labels = fitting.data.groups.labels[np.concatenate([batch.fit.groups for batch in batches])]
    known = np.flatnonzero(verdict != NOT_ESTIMABLE)
    shown = known[np.argsort(value[known])][:_MOST_POTENCIES]
    if not shown.size or batches[0].inferences[index].is_shared:
        return []
    layer = Layer("ranges", value[shown], low[shown], high[shown], role="result")
    panel = Panel(
        estimates[0].name,
        "",
        [layer],
        log_x=bool(np.nanmin(low[shown]) > 0),
        rows=list(labels[shown]),
    )
    caption = f"The {shown.size} most potent of the {known.size:,} groups with an estimate, and their intervals."
    return [Chart("potency", caption, [panel])]
