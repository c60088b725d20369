"""A fit's tables, assembled from its batches."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from runner.execution.arrays import Array
from runner.inference import checks
from runner.inference.analysis import Analysis, rows_for
from runner.inference.criterion import criterion, criterion_name
from runner.inference.residuals import group_labels
from runner.model.statistical import StatisticalModel
from runner.results.findings import Estimate
from runner.results.rows import SHARED, EstimateRows, in_group_order


def estimate_rows(
    model: StatisticalModel, analyses: Sequence[Analysis], outlier: Array
) -> EstimateRows:
    name, data = criterion_name(model.noise), model.data
    rows = rows_for(model, name)
    has_outliers = np.bincount(data.group, outlier, len(data.groups)) > 0
    for analysis in analyses:
        fit = analysis.fit
        misfit = Estimate(name, criterion(fit))
        misfit.withhold(
            checks.FINITE, "The model has no finite value for some row of this group.", fit.failed
        )
        misfit.remark(
            "Possible outliers are kept, and flagged in residuals.csv.", has_outliers[fit.groups]
        )
        own = [each for each in analysis.inferences if not each.is_shared]
        kept = np.stack([*(each.applies for each in own), np.ones_like(analysis.usable)], axis=1)
        rows.add([*(each.estimate for each in own), misfit], fit.groups, kept)
        if fit.shared:
            first = int(analysis.usable.argmax())
            common = [
                each for each in analysis.inferences if each.is_shared and each.applies[first]
            ]
            total = Estimate(name, misfit.estimate.sum())
            rows.add([*(each.estimate.of_group(first) for each in common), total], SHARED)
    return rows


def search_table(
    model: StatisticalModel, analyses: Sequence[Analysis], polished: bool
) -> pd.DataFrame:
    """The best draw of each replicate in each round, before any polish."""
    layout, parts = model.layout, []
    cost = "sse" if polished or model.noise.is_least_squares else criterion_name(model.noise)
    for fit in (each.fit for each in analyses):
        for number, stage in enumerate(fit.solution.history):
            replicates = stage.costs.shape[1]
            group = np.repeat(fit.groups, replicates)
            columns = {
                "group": group,
                "round": np.full(group.size, number),
                "replicate": np.tile(np.arange(replicates), len(stage.costs)),
                "draws": np.repeat(stage.draws, replicates),
                cost: stage.costs.ravel(),
            }
            for place, (name, values) in enumerate(
                layout.values(layout.natural(stage.points)).items()
            ):
                if place not in layout.of_noise:
                    columns[f"parameter.{name}" if name in columns else name] = values.ravel()
            parts.append((columns, group))
    table = in_group_order(parts)
    return table.assign(group=group_labels(model, table["group"].to_numpy()))


def rival_table(model: StatisticalModel, analyses: Sequence[Analysis]) -> pd.DataFrame | None:
    """Other minima that fit about as well as the best."""
    layout, parts = model.layout, []
    for analysis in analyses:
        fit = analysis.fit
        rival, best = fit.solution.rival, fit.solution.best
        close = analysis.usable & (rival.cost < best.cost + analysis.uncertainty.allowed_excess)
        groups = fit.groups[close]
        values = layout.values(layout.natural(rival.point[:, close]))
        values["group"] = model.data.groups.labels[groups]
        if model.noise.is_least_squares:
            values["sse"] = rival.cost[close]
        else:
            values["excess_deviance"] = (rival.cost - best.cost)[close]
        parts.append((values, groups))
    return in_group_order(parts) if any(groups.size for _, groups in parts) else None
