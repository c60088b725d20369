"""The figures of a simulation."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from runner.execution.arrays import Array
from runner.formula.functions import COMPARISONS
from runner.formula.tree import Node, walk
from runner.inference.intervals import clopper_pearson, critical_value
from runner.methods.simulate.precision import Answer
from runner.methods.simulate.scenario import Scenario
from runner.methods.simulate.simulation import Simulation
from runner.methods.simulate.tallies import SumsTally
from runner.model.statistic import as_mean, row_formulas
from runner.results.charts import (
    Chart,
    Layer,
    Panel,
    histogram,
    quantile_charts,
    quantile_panel,
    thinned,
)
from runner.results.findings import Estimate

_MOST_PANELS, _MOST_OUTPUTS, _MOST_COLORS = 12, 3, 8


def outputs_of_interest(scenario: Scenario) -> dict[Node, list[float]]:
    """What the statistics are about, with the thresholds that each is compared with."""
    found: dict[Node, list[float]] = {}
    for formula in (
        each for statistic in scenario.statistics.values() for each in row_formulas(statistic)
    ):
        named = [node for node in walk(formula, stop=scenario.label) if scenario.label(node)]  # type: ignore[arg-type]
        sides = sorted(formula.args, key=lambda side: side.op == "number")
        if formula.op in ("equal", "not_equal") and sides[0].op == "name":
            continue
        if formula.op in COMPARISONS and sides[1].op == "number":
            found.setdefault(sides[0], []).append(sides[1].value)
        else:
            found.setdefault(named[0] if len(named) == 1 else formula, [])
    return dict(list(found.items())[:_MOST_OUTPUTS])


def as_written(scenario: Scenario, formula: Node) -> str:
    """An output with no name goes by what the first statistic of it says, as in max(C)."""
    name = next(name for name, each in scenario.statistics.items() if formula in walk(each))
    text = scenario.spec.statistics.get(name, name)
    inside = re.fullmatch(r"\w+\((.*?)(?:\s*[<>]=?\s*[-+.\deE]+|,\s*[.\d]+)?\)", text.strip())
    depths = np.cumsum([(each == "(") - (each == ")") for each in inside[1]] if inside else [-1])
    own = [
        each for each in outputs_of_interest(scenario) if each in walk(scenario.statistics[name])
    ]
    if len(own) > 1:
        return f"Output {own.index(formula) + 1} of {name}"
    return inside[1] if inside and depths.min() >= 0 else f"Output behind {name}"


def law_charts(simulation: Simulation) -> list[Chart]:
    laws = simulation.inputs.fitted.values()
    return quantile_charts(
        [
            quantile_panel(str(each.parameter.column), each.values, each.untruncated.from_uniform)
            for each in laws
        ]
    )


def input_charts(simulation: Simulation) -> list[Chart]:
    sample, inputs = simulation.waves.sample, list(simulation.scenario.drawn_once.items())
    panels = [
        Panel(name, "Share of draws", [histogram(sample[each])])
        for name, each in inputs[:_MOST_PANELS]
    ]
    return [Chart("inputs", "The input distributions, as drawn.", panels)] if panels else []


def output_charts(simulation: Simulation) -> list[Chart]:
    shapes, tails, outputs = [], [], outputs_of_interest(simulation.scenario)
    for formula, thresholds in outputs.items():
        values = np.sort(simulation.waves.sample[formula])
        values = values[np.isfinite(values)]
        if not values.size:
            continue
        label = (
            (len(outputs) == 1 and not simulation.spec.plot.y and simulation.spec.plot.y_label)
            or simulation.scenario.label(formula)
            or as_written(simulation.scenario, formula)
        )
        marks = [Layer("vline", thresholds, label="Threshold", role="alert")] if thresholds else []
        ranks = np.union1d(thinned(values.size, 300), np.arange(values.size)[-100:])
        below = Layer("steps", values[ranks], (ranks + 1) / values.size, role="result")
        above = Layer(
            "steps", values[ranks[:-1]], 1 - (ranks[:-1] + 1) / values.size, role="result"
        )
        shapes += [
            Panel(label, "Share of draws", [histogram(values), *marks]),
            Panel(label, "Cumulative probability", [below, *marks]),
        ]
        tails.append(Panel(label, "Probability of exceeding", [above, *marks], log_y=True))
    drawn = f"from the first {len(next(iter(simulation.waves.sample.values()), ())):,} draws"
    charts = [
        Chart(
            "outputs",
            f"The histogram and distribution function of the output, {drawn}.",
            shapes,
            columns=2,
        ),
        Chart("exceedance", f"The chance of exceeding each level, {drawn}.", tails),
    ]
    return charts if shapes else []


def _early_estimates(simulation: Simulation, tally: SumsTally) -> Array:
    """Rows of draws, estimate and interval, as the first draws would give them one by one."""
    rows = np.array([simulation.waves.sample[formula] for formula in tally.formulas])
    rows = rows[:, np.isfinite(rows).all(axis=0)]
    if rows.shape[1] < 20:
        return np.empty((0, 4))
    counts = np.unique(np.geomspace(10, rows.shape[1], 60).astype(int))
    totals, level = rows.cumsum(axis=1)[:, counts - 1], simulation.spec.level
    sums = tally.all_sums(totals, counts)
    estimates = tally.sums.value(sums)
    if tally.is_proportion and simulation.spec.interval != "wald":
        return np.column_stack([counts, estimates, *clopper_pearson(sums[0], sums[1], level)])
    influence = tally.sums.gradient(sums[:, -1])[tally.varying] @ (
        rows - rows.mean(axis=1, keepdims=True)
    )
    spread = np.sqrt((influence**2).cumsum()[counts - 1]) * counts[-1] / counts
    margin = critical_value(level) * spread
    return np.column_stack([counts, estimates, estimates - margin, estimates + margin])


def running_charts(simulation: Simulation, answers: Mapping[str, Answer]) -> list[Chart]:
    panels = []
    for name, tally in simulation.tallies.items():
        if (
            isinstance(tally, SumsTally)
            and name not in simulation.steered
            and as_mean(simulation.scenario.statistics[name])
        ):
            final, drawn = answers[name].estimate, simulation.waves.drawn
            early = _early_estimates(simulation, tally)
            last = (drawn, final.estimate[0], final.ci_low[0], final.ci_high[0])
            draws, value, low, high = np.array(
                [*early[early[:, 0] < drawn], *simulation.waves.progress.get(name, ()), last]
            ).T
            layers = [
                Layer("band", draws, low, high, f"{100 * simulation.spec.level:g}% precision"),
                Layer("line", draws, value, label="Estimate", role="result"),
            ]
            panels.append(Panel("Draws", name, layers, log_x=True))
    caption = "The estimate as the draws accumulate."
    if not simulation.sampler.independent:
        caption += " The early band is that of independent draws, which is wider than need be."
    return [Chart("running_estimate", caption, panels[:4])] if panels else []


def relation_charts(simulation: Simulation) -> list[Chart]:
    """One quantity against another, as plot.x and plot.y ask."""
    plotted, plot = simulation.scenario.plotted, simulation.spec.plot
    if not {"x", "y"} <= plotted.keys():
        return []
    x, y = (simulation.waves.sample[plotted[key]] for key in "xy")
    colors = simulation.waves.sample[plotted["color"]] if "color" in plotted else np.zeros(len(x))
    distinct = np.unique(colors)
    # y is a curve in x if nothing else that varies enters it.
    settled = plotted["y"].names <= frozenset().union(
        *(plotted[key].names for key in plotted if key != "y")
    )
    settled &= plotted["x"].op == "name" and len(distinct) <= _MOST_COLORS
    lows = distinct if len(distinct) <= _MOST_COLORS else np.quantile(colors, [0, 0.25, 0.5, 0.75])
    layers = []
    for role, low in enumerate(lows):
        rows = np.flatnonzero(np.searchsorted(lows, colors, "right") == role + 1)
        rows = rows[np.argsort(x[rows])][thinned(len(rows), 600)]
        label = (
            f"{plot.color} {'=' if lows is distinct else 'from'} {low:.4g}" if plot.color else ""
        )
        layers.append(
            Layer("line" if settled else "points", x[rows], y[rows], label=label, role=role)
        )
    panel = Panel(
        plot.x_label or str(plot.x),
        plot.y_label or str(plot.y),
        layers,
        log_x=bool(plot.log_x),
        log_y=plot.log_y,
    )
    return [Chart("relation", f"{plot.y} against {plot.x}.", [panel])]


def sensitivity_charts(table: pd.DataFrame) -> list[Chart]:
    panels = []
    for output, rows in table.dropna().groupby("output", sort=False):
        rows = rows.sort_values("total", ascending=False).head(20)
        layers = [
            Layer(
                "bars_across",
                rows[kind].to_numpy(),
                rows[f"{kind}_low"].to_numpy(),
                rows[f"{kind}_high"].to_numpy(),
                label,
                role,
            )
            for role, (kind, label) in enumerate(
                (("total", "Total"), ("first_order", "First order"))
            )
        ]
        panels.append(Panel("Share of variance", "", layers, str(output), rows=list(rows["input"])))
    return (
        [
            Chart(
                "sensitivity",
                "How much of the output's variance each input accounts for.",
                panels[:4],
            )
        ]
        if panels
        else []
    )


def scenario_charts(by_scenario: Mapping[str, list[Estimate]]) -> list[Chart]:
    panels = []
    for estimates in list(zip(*by_scenario.values(), strict=True))[:4]:
        value, low, high = (
            np.concatenate([getattr(each, field) for each in estimates])
            for field in ("estimate", "ci_low", "ci_high")
        )
        wide = bool(low.min() > 0 and high.max() > 50 * low.min())
        panels.append(
            Panel(
                estimates[0].name,
                "",
                [Layer("ranges", value, low, high, role="result")],
                log_x=wide,
                rows=list(by_scenario),
            )
        )
    return [
        Chart(
            "scenarios",
            "Each scenario's estimate, with its precision or, where the table gives one, its "
            "interval.",
            panels,
            columns=min(len(panels), 2),
        )
    ]
