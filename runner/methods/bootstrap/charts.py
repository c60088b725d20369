"""The figures of a bootstrap."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from runner.execution import generator
from runner.inference.series import autocorrelation, automatic_block_length
from runner.methods.bootstrap import block_schemes
from runner.methods.bootstrap.analysis import Analysis
from runner.methods.bootstrap.intervals import Bootstrapped
from runner.methods.bootstrap.plan import dependent_series
from runner.results.charts import Chart, Layer, Panel, histogram, thinned
from runner.results.findings import Estimate

MOST_PANELS = 9
_MOST_ROWS = 50_000


def distribution_panel(title: str, estimate: Estimate, each: Bootstrapped, level: float) -> Panel:
    layers = [
        histogram(each.natural(each.all_draws[:20_000]), "Resamples"),
        Layer("vline", estimate.estimate, label="Estimate", role="result"),
    ]
    ends = np.concatenate([estimate.ci_low, estimate.ci_high])
    if np.isfinite(ends).all():
        layers.append(Layer("span", ends, label=f"{100 * level:g}% interval", role="reference"))
    return Panel(title, "Share of resamples", layers)


def series_charts(analysis: Analysis) -> list[Chart]:
    plan, sample, spec = analysis.plan, analysis.original, analysis.spec
    size, setting = sample.structure.size, plan.scheme.setting
    if (sample.structure.time is None and not plan.is_serial) or size < 4:
        return []
    time = np.arange(1.0, size + 1) if sample.structure.time is None else sample.structure.time
    series = dependent_series(sample, analysis.influence, setting.basis)[0, :_MOST_ROWS]
    length = setting.block_length
    if not plan.scheme.has_blocks:
        length = int(np.clip(2 * automatic_block_length(series), 2, max(size // 4, 2)))
    random, shown = generator(spec.seed, "example"), thinned(size, 2000)
    raw = replace(setting, keeps_baseline=False, block_length=length)
    examples = {
        "Data": sample.values[0],
        "Rows drawn one by one": sample.values[0, random.integers(size, size=size)],
        f"Blocks of {length} rows": sample.values[
            0, block_schemes.Circular(raw).draw(random, 1).rows
        ][0],
    }
    used = plan.scheme.draw(random, 1).values
    if used is not None and plan.sample is sample:
        examples[f"As used here ({plan.name})"] = used[0, 0]
    label = spec.plot.y_label or (
        analysis.statistics.columns[0] if analysis.statistics else "Response"
    )
    x_label = spec.plot.x_label or spec.time or "Row"
    panels = [
        Panel(x_label, label, [Layer("line", time[shown], values[shown])], title)
        for title, values in examples.items()
    ]
    caption = (
        "The series beside resamples of it. Single rows lose all order; blocks keep it over "
        "short stretches."
    )
    return [
        Chart("resamples", caption, panels, share_y=True),
        _autocorrelation_chart(series),
        _width_chart(analysis, length),
    ]


def _autocorrelation_chart(series: np.ndarray) -> Chart:
    lags = min(len(series) // 3, 40)
    limit = 1.96 / np.sqrt(len(series))
    layers = [
        Layer("bars", np.arange(lags + 1) + 0.5, np.nan_to_num(autocorrelation(series, lags)[1:])),
        Layer("hline", y=[-limit, limit], label="Range for independent rows", role="reference"),
    ]
    return Chart(
        "autocorrelation",
        "Autocorrelation of what is resampled.",
        [Panel("Lag", "Autocorrelation", layers)],
    )


def _width_chart(analysis: Analysis, chosen: int) -> Chart:
    setting, size = analysis.plan.scheme.setting, analysis.original.structure.size
    lengths = np.unique(
        np.geomspace(1, max(size // 3, 2), 20 if size < _MOST_ROWS else 8).astype(int)
    )
    influence = analysis.influence._replace(
        series=dependent_series(analysis.original, analysis.influence, setting.basis)[:, None]
    )
    variances = [
        block_schemes.Circular(replace(setting, block_length=int(each))).observed_variance(
            influence
        )[0, 0]
        for each in lengths
    ]
    margins = (
        special.ndtri((1 + analysis.spec.level) / 2) * np.sqrt(variances) * np.array([[1], [-1]])
    )
    widths = np.abs(np.subtract(*analysis.original.natural(0, analysis.estimates[0] + margins)))
    layers = [Layer("line", lengths, widths, role="result"), Layer("points", lengths, widths)]
    if analysis.plan.scheme.has_blocks:
        layers.append(Layer("vline", [chosen], label="Length used", role="reference"))
    panel = Panel(
        "Block length", f"Interval width for {analysis.original.names[0]}", layers, log_x=True
    )
    return Chart(
        "block_length",
        "The width of a normal interval from circular blocks. It should level off.",
        [panel],
    )


def coverage_charts(table: pd.DataFrame, level: float) -> list[Chart]:
    panels = []
    for (group, name), rows in table.groupby(["group", "name"], sort=False):
        share, margin = 100 * rows["coverage"].to_numpy(), 196 * rows["mc_error"].to_numpy()
        layers = [
            Layer("vline", [100 * level], label="Nominal", role="reference"),
            Layer("ranges", share, share - margin, share + margin, role="result"),
        ]
        panels.append(
            Panel(
                "Coverage (%)", "", layers, f"{name} {group}".strip(), rows=list(rows["interval"])
            )
        )
    return [
        Chart(
            "coverage",
            "How often each interval covered the truth in simulated data.",
            panels[:4],
            columns=min(len(panels), 2),
        )
    ]
