"""The figures of a fitted law: its return levels, and its fit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from runner.execution.arrays import Array, Values
from runner.formula.program import evaluate
from runner.formula.reducers import ALL_ROWS
from runner.formula.tree import Node
from runner.methods.bootstrap.analysis import Analysis
from runner.methods.bootstrap.charts import MOST_PANELS
from runner.methods.bootstrap.fitted_law import law_fits, probability_of, quantiles_of
from runner.methods.bootstrap.outcome import Row
from runner.methods.bootstrap.statistics import Statistics
from runner.results.charts import MAX_POINTS, Chart, Layer, Panel, quantile_charts, quantile_panel


def _panel(analysis: Analysis, rows: Sequence[Row], title: str) -> Panel | None:
    sample, spec = analysis.statistics, analysis.spec
    fits = law_fits(*sample.formulas.values()) if sample else []
    if not sample or len(fits) != 1 or sample.is_censored:
        return None
    levels = {
        1 / (1 - p): row.estimate
        for row in rows
        if row.estimate.name in sample.formulas
        and (p := probability_of(sample.formulas[row.estimate.name]) or 0) > 0.5
    }
    if not levels:
        return None
    values = np.sort(sample.over_rows(fits[0].args[1]))[::-1]
    count = min(sample.tail.excesses.size if sample.tail else values.size, MAX_POINTS)
    # Gringorten's (1963) plotting positions.
    observed, unit = (values.size + 0.12) / (np.arange(count) + 0.56), spec.per_year or 1
    periods = np.geomspace(observed[-1], 2 * max(observed[0], *levels), 100)
    curve = evaluate(quantiles_of(fits[0], *(1 - 1 / periods)), sample.inputs)
    layers = [
        Layer("points", observed / unit, values[:count], label="Data"),
        Layer("line", periods / unit, np.ravel(curve), label="Fitted law", role="result"),
    ]
    for place, (period, each) in enumerate(levels.items()):
        label = "" if place else f"{100 * spec.level:g}% interval"
        ends = np.concatenate([each.ci_low, each.ci_high])
        layers.append(Layer("line", np.full(2, period / unit), ends, label=label, role="alert"))
    x_label = f"Return period ({'years' if spec.per_year else 'rows'})"
    return Panel(x_label, spec.plot.y_label or sample.columns[0], layers, title, log_x=True)


def return_level_charts(
    analyses: Sequence[tuple[Analysis, int]], rows: Sequence[Row], labels: Array
) -> list[Chart]:
    """Each analysis comes with its group."""
    found = (
        _panel(analysis, [row for row in rows if row.group == group], str(labels[group]))
        for analysis, group in analyses[:MOST_PANELS]
    )
    panels = [each for each in found if each]
    caption = "The level that is exceeded once in each period, on average."
    return [Chart("return_levels", caption, panels)] if panels else []


def law_charts(analyses: Sequence[tuple[Analysis, int]], labels: Array) -> list[Chart]:
    panels = []
    for analysis, group in analyses[:MOST_PANELS]:
        sample = analysis.statistics
        fits = law_fits(*sample.formulas.values()) if sample else []
        if sample and len(fits) == 1 and not sample.is_censored and fits[0].args[0] is ALL_ROWS:
            panels.append(replace(_against_law(sample, fits[0]), title=str(labels[group])))
    return quantile_charts(panels)


def _against_law(sample: Statistics, fit: Node) -> Panel:
    """Above a threshold, only the values there."""
    values, share = np.sort(sample.over_rows(fit.args[1])), 1.0
    if sample.tail:
        values, share = values[-sample.tail.excesses.size :], sample.tail.share

    def quantiles(shares: Array) -> Values:
        return evaluate(quantiles_of(fit, *(1 - share * (1 - shares))), sample.inputs)

    return quantile_panel(sample.columns[0], values, quantiles)
