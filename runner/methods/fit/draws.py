"""Joint draws that agree with a fit's intervals, for `draws_from`.

They start from the Student t law behind Wald intervals. If the profiles are lopsided, each is bent
onto the model: it becomes the parameters whose curve lies nearest the one it stood for to first
order, which follows curved ridges. Last, they are reweighted until each interval has the right
share beyond each end.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from runner.execution import BLOCK_VALUES, Block, Executor, cut, generator
from runner.execution.arrays import Array
from runner.inference.analysis import Analysis
from runner.optimize.curves import Curves
from runner.optimize.descent import costly_logarithms
from runner.optimize.screening import has_rough_data, roughly_exact
from runner.optimize.shared import descend
from runner.results.charts import thinned
from runner.results.findings import NOT_ESTIMABLE, Estimate, draws_title
from runner.results.rows import SHARED

# Each bent draw is a refit, so a model that solves an ODE repeats a smaller set.
_DRAWS, _BENT_OF_AN_ODE = 4000, 1000
# A profile is lopsided if an arm differs from Wald's by this share of it.
_LOPSIDED = 0.1
# The rows that show the model's shape well enough to bend by.
_BENDING_ROWS = 120
# Every so many draws reach this much further, so that a long arm has some beyond its end.
_REACHING, _REACH = 10, 1.6
_RAKING_ROUNDS, _MOST_WEIGHT = 12, 25.0


def _offsets(analysis: Analysis, seed: int) -> Array:
    """By parameter, curve and draw."""
    uncertainty, fit, root = (
        analysis.uncertainty,
        analysis.fit,
        analysis.uncertainty.covariance.root,
    )
    flat = root.transpose(1, 0, 2).reshape(root.shape[1], -1)
    if len(flat) > flat.shape[1] and uncertainty.cluster is not None:
        # The same covariance, without a column for each cluster.
        factor = np.linalg.qr(np.nan_to_num(flat)).R
        root = factor.reshape(-1, *root.shape[::2]).transpose(1, 0, 2)
    random = generator(seed, "draws", int(fit.groups[0]))
    noise = random.standard_normal((root.shape[1], len(fit.groups), _DRAWS))
    dofs = [each.base_error.dof for each in analysis.inferences if each.quantity.is_parameter]
    dof = np.clip(np.nan_to_num(np.median(dofs, axis=0), nan=1), 1, 1e9)[:, None]
    stretch = np.sqrt(dof / random.chisquare(dof, noise.shape[1:]))
    if fit.shared:
        common = uncertainty.covariance.common
        noise[-common:], stretch = noise[-common:, :1], stretch[:1]
    offsets = np.einsum("pkg,kgd->pgd", root, noise) * stretch
    controls = uncertainty.control_errors
    return offsets + controls.draw(seed, _DRAWS) if controls else offsets


def _lopsided(analysis: Analysis) -> Array:
    """By curve."""
    lopsided = np.zeros(len(analysis.usable), dtype=bool)
    for each in analysis.inferences:
        if each.profile is not None and each.quantity.is_parameter:
            estimate = each.estimate
            ends = np.array([estimate.ci_low, estimate.ci_high])
            arms = np.abs((np.log(ends) if each.quantity.base_is_logarithm else ends) - each.base)
            lopsided |= (np.abs(arms / each.half_width - 1) > _LOPSIDED).any(axis=0)
    return analysis.fit.pooled(lopsided & analysis.usable) > 0


def _bent(analysis: Analysis, places: Array, offsets: Array, executor: Executor) -> Array:
    """The points for some curves; NaN where the model then leaves the likelihood's limits."""
    fit, layout = analysis.fit, analysis.fit.layout
    rows, start = thinned(len(fit.real), _BENDING_ROWS), fit.point[:, places]
    form = replace(fit.curves.form, held=layout.of_noise, is_least_squares=True).projected()
    if has_rough_data(fit.curves, fit.solution.best.cost):
        form = roughly_exact(form)
    weights = np.broadcast_to(analysis.uncertainty.scoring.root_weight, fit.real.shape)
    plain = Curves(form, fit.curves.columns, fit.fitted, None).take(places)
    plain = plain.reshaped(lambda values: values[rows])
    slopes, (low, high) = plain.jacobian(start), fit.noise.likelihood.limits
    weighted = replace(plain, root_weight=weights[rows][:, places])

    def bend(block: Block) -> Array:
        own, members = offsets[:, :, block.span], np.repeat(np.arange(len(places)), block.size)
        aim = plain.y[:, :, None] + np.einsum("png,pgd->ngd", slopes, own)
        curves = replace(weighted.take(members), y=aim.reshape(len(rows), -1))
        found = descend(curves, start[:, members], fit.together, 1e-3, 12).point
        noisy = list(layout.of_noise)
        found[noisy] = (start[:, :, None] + own).reshape(found.shape)[noisy]
        if np.isfinite([low, high]).any():
            mu = curves.fitted(found)
            found[:, ((mu < low - 1e-4) | (mu > high + 1e-4)).any(axis=0)] = np.nan
        return fit.box.conventions.restored(found, fit.together).reshape(own.shape)

    count = _DRAWS if costly_logarithms(form) is None else _BENT_OF_AN_ODE
    blocks = cut(count, min(BLOCK_VALUES // (len(rows) * len(places)), count // 2))
    bent = np.concatenate(list(executor.map(bend, blocks, "Drawing")), axis=2)
    return np.tile(bent, _DRAWS // count)


def _points(analysis: Analysis, seed: int, executor: Executor) -> Array:
    offsets, lopsided = _offsets(analysis, seed), np.flatnonzero(_lopsided(analysis))
    points = analysis.fit.point[:, :, None] + offsets
    if lopsided.size:
        offsets[:, :, ::_REACHING] *= _REACH
        points[:, lopsided] = _bent(analysis, lopsided, offsets[:, lopsided], executor)
    return analysis.fit.layout.clipped(points)


def _raked(columns: Sequence[tuple[Array, Estimate]], valid: Array, level: float) -> Array:
    """The draws to keep, some of them more than once."""
    tail, weights = (1 - level) / 2, valid.astype(float)
    cells = [
        (values >= each.ci_low[0]) + 1 * (values > each.ci_high[0]) for values, each in columns
    ]
    for _ in range(_RAKING_ROUNDS):
        for cell in cells:
            shares = np.bincount(cell, weights, 3) / weights.sum()
            wanted = np.where(shares > 0, tail, 0.0)
            wanted[1] = 1 - wanted[0] - wanted[2]
            if shares[1] > 0:
                weights = np.minimum(weights * (wanted / shares)[cell], _MOST_WEIGHT)
    below = np.cumsum(weights)
    return np.searchsorted(below, (np.arange(_DRAWS) + 0.5) * below[-1] / _DRAWS)


def _already_agree(columns: Sequence[tuple[Array, Estimate]], level: float) -> bool:
    """Within three Monte Carlo errors, and with Wald intervals, which such draws follow."""
    tail = (1 - level) / 2
    slack = 3 * np.sqrt(tail / _DRAWS)
    return all(
        each.interval[0] == "wald"
        and abs(np.mean(values < each.ci_low[0]) - tail) < slack
        and abs(np.mean(values > each.ci_high[0]) - tail) < slack
        for values, each in columns
    )


def draws_table(
    analyses: Sequence[Analysis], labels: Array, seed: int, executor: Executor
) -> pd.DataFrame:
    columns: dict[str, tuple[Array, Estimate]] = {}
    valid = np.ones(_DRAWS, dtype=bool)
    for analysis in analyses:
        points = _points(analysis, seed, executor)
        valid &= ~np.isnan(points[:, analysis.usable]).any(axis=(0, 1))
        for part in analysis.parts():
            for group, curve, quantity, estimate, _ in part.entries():
                if estimate.verdict[0] != NOT_ESTIMABLE:
                    title = draws_title(quantity.name, "" if group == SHARED else labels[group])
                    columns[title] = quantity.at(points[:, part.places[curve]]), estimate
    level, kept = analyses[0].uncertainty.level, np.arange(_DRAWS)
    bounded = [pair for pair in columns.values() if pair[1].ci_low[0] < pair[1].ci_high[0]]
    if valid.any() and not _already_agree(bounded, level):
        kept = _raked(bounded, valid, level)
    return pd.DataFrame({title: values[kept] for title, (values, _) in columns.items()})
