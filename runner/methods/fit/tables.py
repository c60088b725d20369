"""A fit's tables, assembled from its batches."""

import numpy as np
import pandas as pd

from runner.arrays import Array
from runner.findings import Estimate, estimate_columns
from runner.fitting.fit import Fitting
from runner.methods.fit.batch import Batch

# Columns, and for each row the number of its group; -1 sorts the shared quantities first.
Part = tuple[dict[str, Array], Array]


def rows_of(
    estimates: list[Estimate], labels: Array, groups: Array, kept: Array | None = None
) -> Part:
    columns, order = estimate_columns(estimates, labels[groups]), np.repeat(groups, len(estimates))
    if kept is None or kept.all():
        return columns, order
    return {name: values[kept] for name, values in columns.items()}, order[kept]


def in_group_order(parts: list[Part]) -> pd.DataFrame:
    order = np.argsort(np.concatenate([groups for _, groups in parts]), kind="stable")
    return pd.DataFrame(
        {name: np.concatenate([part[name] for part, _ in parts])[order] for name in parts[0][0]},
        copy=False,
    )


def estimate_parts(fitting: Fitting, batches: list[Batch]) -> list[Part]:
    labels, parts = fitting.data.groups.labels, []
    for batch in batches:
        own = [each for each in batch.inferences if not each.is_shared]
        kept = np.stack([*(each.applies for each in own), np.ones_like(batch.usable)], axis=1)
        estimates = [*(each.estimate for each in own), batch.sse]
        parts.append(rows_of(estimates, labels, batch.fit.groups, kept.ravel()))
    if fitting.shared:
        (batch,) = batches
        first = int(batch.usable.argmax())
        common = [each.estimate.of_group(first) for each in batch.inferences if each.is_shared]
        total = Estimate("sse", batch.sse.estimate.sum())
        parts.append(rows_of([*common, total], np.array([""], dtype=object), np.array([-1])))
    empty = np.flatnonzero(fitting.data.sizes == 0)
    if empty.size:
        names = [*fitting.form.coordinates.names, "sse"]
        blanks = [Estimate(name, np.full(empty.size, np.nan)) for name in names]
        for blank in blanks:
            blank.withhold("Too few points: every row of this group has a missing value.")
        parts.append(rows_of(blanks, labels, empty))
    return parts


def _labelled(fitting: Fitting, group: Array) -> pd.Categorical:
    return pd.Categorical.from_codes(group, pd.Index(fitting.data.groups.labels))  # type: ignore[arg-type]


def residual_table(fitting: Fitting, batches: list[Batch]) -> pd.DataFrame:
    data, table = fitting.data, fitting.table
    fitted, outlier = np.empty(len(data.y)), np.empty(len(data.y), dtype=bool)
    for batch in batches:
        rows, real = data.padded_rows(batch.fit.groups)
        fitted[rows[real]], outlier[rows[real]] = batch.fitted[real], batch.outliers[real]
    columns = {
        "group": _labelled(fitting, data.group),
        "row": table.frame.index.to_numpy()[data.positions],
        "observed": data.y,
        "fitted": fitted,
        "residual": data.y - fitted,
        "outlier": outlier,
    }
    return pd.DataFrame(columns, copy=False)


def search_table(fitting: Fitting, batches: list[Batch]) -> pd.DataFrame:
    """The best draw of each replicate in each round, before any polish."""
    coordinates, parts = fitting.form.coordinates, []
    for batch in batches:
        for number, stage in enumerate(batch.fit.solution.history):
            replicates = stage.costs.shape[1]
            group = np.repeat(batch.fit.groups, replicates)
            columns = {
                "group": group,
                "round": np.full(group.size, number),
                "replicate": np.tile(np.arange(replicates), len(stage.costs)),
                "draws": np.repeat(stage.draws, replicates),
                "sse": stage.costs.ravel(),
            }
            for name, values in coordinates.values(coordinates.natural(stage.points)).items():
                columns[f"parameter.{name}" if name in columns else name] = values.ravel()
            parts.append((columns, group))
    table = in_group_order(parts)
    return table.assign(group=_labelled(fitting, table["group"].to_numpy()))


def rival_table(fitting: Fitting, batches: list[Batch]) -> pd.DataFrame | None:
    """Other minima that fit about as well as the best."""
    coordinates, parts = fitting.form.coordinates, []
    for batch in batches:
        rival, best = batch.fit.solution.rival, batch.fit.solution.best
        close = batch.usable & (rival.cost < best.cost + batch.uncertainty.allowed_excess)
        groups = batch.fit.groups[close]
        values = coordinates.values(coordinates.natural(rival.point[:, close]))
        labels = fitting.data.groups.labels[groups]
        parts.append((values | {"group": labels, "sse": rival.cost[close]}, groups))
    return in_group_order(parts) if any(groups.size for _, groups in parts) else None
