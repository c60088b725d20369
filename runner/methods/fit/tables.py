"""A fit's tables, assembled from its batches."""

import numpy as np
import pandas as pd

from runner.execution import generator
from runner.execution.arrays import Array, Values
from runner.methods.fit.batch import Batch
from runner.optimize.fit import Fitting
from runner.results.findings import NO_ROWS, NOT_ESTIMABLE, Estimate, draws_title, estimate_columns

_DRAWS = 4000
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
        blanks = [Estimate.withheld(name, NO_ROWS, empty.size) for name in names]
        parts.append(rows_of(blanks, labels, empty))
    return parts


def _labelled(fitting: Fitting, group: Array) -> Values:
    return pd.Categorical.from_codes(group, pd.Index(fitting.data.groups.labels))


def residual_table(fitting: Fitting, batches: list[Batch]) -> pd.DataFrame:
    data, table = fitting.data, fitting.table
    fitted, outlier = np.empty(len(data.y)), np.empty(len(data.y), dtype=bool)
    for batch in batches:
        rows, real = data.padded_rows(batch.fit.groups)
        fitted[rows[real]], outlier[rows[real]] = batch.fitted[real], batch.outliers[real]
    columns = {
        "group": _labelled(fitting, data.group),
        "row": table.frame.index.to_numpy()[data.positions],
        "response": pd.Categorical([each.label for each in data.responses])[data.response_codes],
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


def draws_table(fitting: Fitting, batches: list[Batch], seed: int) -> pd.DataFrame:
    """Joint draws from the Student t law that Wald intervals assume, for `draws_from`."""
    columns = {}
    for batch in batches:
        spread, fit = batch.uncertainty.spread, batch.fit
        random = generator(seed, "draws", int(fit.groups[0]))
        noise = random.standard_normal((spread.root.shape[1], len(fit.groups), _DRAWS))
        dof = np.clip(batch.uncertainty.dof, 1, 1e9)[:, None]
        stretch = np.sqrt(dof / random.chisquare(dof, noise.shape[1:]))
        if fit.shared:
            noise[-spread.common :], stretch = noise[-spread.common :, :1], stretch[:1]
        points = fit.point[:, :, None] + np.einsum("pkg,kgd->pgd", spread.root, noise) * stretch
        points = fitting.form.coordinates.clipped(points)
        for each in batch.inferences:
            for place, values in enumerate(each.quantity.at(points)):
                label = "" if each.is_shared else fitting.data.groups.labels[fit.groups[place]]
                if each.applies[place] and each.estimate.verdict[place] != NOT_ESTIMABLE:
                    columns[draws_title(each.quantity.name, label)] = values
    return pd.DataFrame(columns)
