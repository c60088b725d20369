"""Figures of the search, the profiles and the potencies."""

from itertools import combinations

import numpy as np

from runner.execution.arrays import Array
from runner.inference.analysis import Analysis
from runner.inference.intervals import critical_value
from runner.results.charts import Chart, Layer, Panel
from runner.results.findings import NOT_ESTIMABLE

_MOST_PANELS = 9
_MOST_POTENCIES = 60


def search_charts(analysis: Analysis, polished: bool) -> list[Chart]:
    solution, layout = analysis.fit.solution, analysis.fit.layout
    last, before, layers = solution.history[-1], 0, []
    noise = analysis.fit.noise
    # Other likelihoods are searched through a least-squares stand-in, which is nothing to show.
    if last.draws[0] == 1 or (polished and not noise.is_least_squares):
        return []
    cost_name = "SSE" if noise.is_least_squares else "deviance"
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
    panel = Panel("Draws", cost_name, layers, log_x=True, log_y=bool(solution.best.cost[0] > 0))
    charts = [
        Chart("search", f"The lowest {cost_name} found against the number of draws.", [panel])
    ]
    if last.costs.shape[1] == 1:
        return charts
    points, best = (
        layout.natural(last.points[:, 0]),
        layout.natural(solution.best.point[:, 0]),
    )
    names = [*layout.names, cost_name]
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


def profile_charts(analysis: Analysis) -> list[Chart]:
    panels = []
    for each in analysis.inferences:
        if each.quantity.is_parameter and each.profile is not None:
            critical = critical_value(analysis.uncertainty.level, each.base_error.dof[0])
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
    caption = (
        "Profiles. An interval ends where its profile meets the dashed line; a straight V means "
        "that the Wald interval would do."
    )
    return [Chart("profiles", caption, panels[:_MOST_PANELS], share_y=True)] if panels else []


def potency_charts(labels: Array, analyses: list[Analysis], index: int) -> list[Chart]:
    estimates = [analysis.inferences[index].estimate for analysis in analyses]
    value, low, high, verdict = (
        np.concatenate([getattr(each, field) for each in estimates])
        for field in ("estimate", "ci_low", "ci_high", "verdict")
    )
    labels = labels[np.concatenate([analysis.fit.groups for analysis in analyses])]
    known = np.flatnonzero(verdict != NOT_ESTIMABLE)
    shown = known[np.argsort(value[known])][:_MOST_POTENCIES]
    if not shown.size or analyses[0].inferences[index].is_shared:
        return []
    layer = Layer("ranges", value[shown], low[shown], high[shown], role="result")
    panel = Panel(
        estimates[0].name,
        "",
        [layer],
        log_x=bool(np.nanmin(low[shown]) > 0),
        rows=list(labels[shown]),
    )
    caption = (
        f"The {shown.size} most potent of the {known.size:,} groups with an estimate, and their "
        "intervals."
    )
    if shown.size == known.size:
        caption = "Each group that has an estimate, the most potent first, with its interval."
    return [Chart("potency", caption, [panel])]
