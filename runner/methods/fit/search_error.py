"""The part of a fit's error that more draws would remove."""

import numpy as np

from runner.errors import InputError
from runner.execution import Executor
from runner.execution.arrays import Array
from runner.inference import checks
from runner.inference.estimates import Inference
from runner.inference.uncertainty import Uncertainty
from runner.model.noise import MU
from runner.model.statistical import StatisticalModel
from runner.optimize.fit import Fit, Optimizer, check_evaluable
from runner.optimize.history import Round
from runner.optimize.levenberg import Minimum
from runner.optimize.plain_search import plain_search
from runner.optimize.search_box import search_box_of
from runner.optimize.solve import Solution
from runner.results.findings import NOT_ESTIMABLE

DEFAULT_DRAWS = 100_000
# As a share of the standard error, which it would then lengthen by an eighth.
_NOTABLE_SEARCH_ERROR = 0.5


def check_unpolished(model: StatisticalModel) -> None:
    noise = model.noise
    if (
        model.layout.of_noise
        or MU.value in noise.stated.names
        or noise.stated.names & noise.unknowns
    ):
        raise InputError("polish: noise that is estimated along with the curve needs polish: true.")
    if not noise.is_least_squares and noise.likelihood.scale_name:
        raise InputError(
            "polish: without it, the likelihood must be least squares, poisson or binomial."
        )


def unpolished_fit(optimizer: Optimizer, groups: Array, executor: Executor) -> Fit:
    """The best draw of a plain search, taken as it is."""
    model, settings = optimizer.model, optimizer.settings
    curves, box = optimizer.curves(groups), search_box_of(model, groups, mirror=False)
    if not box.has_range.all():
        name = model.layout.names[box.has_range.argmin()]
        raise InputError(f"parameters.{name}: with polish: false, it needs a range [low, high].")
    sizes = (settings.draws or DEFAULT_DRAWS, settings.replicates, settings.rounds, settings.seed)
    boxes = np.array([box.low, box.high])
    histories, scatters = zip(
        *(
            plain_search(curves.take(np.array([curve])), boxes[:, :, curve], *sizes, executor)
            for curve in range(len(groups))
        ),
        strict=True,
    )
    history = [Round.joined(stage) for stage in zip(*histories, strict=True)]
    points = np.concatenate([stage.points for stage in history], axis=2)
    costs = np.concatenate([stage.costs for stage in history], axis=1)
    point = points[:, np.arange(len(groups)), costs.argmin(axis=1)]
    scatter = np.full((*point.shape, max(each.shape[1] for each in scatters)), np.nan)
    for curve, each in enumerate(scatters):
        scatter[:, curve, : each.shape[1]] = each
    point, scatter = box.conventions.restored(point), box.conventions.restored(scatter)
    best = Minimum(point, costs.min(axis=1), np.ones(len(groups), dtype=bool))
    no_rival = Minimum(point, np.full(len(groups), np.inf), best.converged)
    solution = Solution(best, no_rival, point, scatter, history)
    real = model.data.padded_rows(groups)[1]
    fit = Fit(
        groups=groups,
        noise=model.noise,
        stated=curves,
        curves=curves,
        box=box,
        solution=solution,
        real=real,
    )
    check_evaluable(model, fit)
    return fit


def add_search_error(inferences: list[Inference], rule: str, polished: bool) -> None:
    """The best of R searches in d dimensions is nearer by R^(-1/d), not by the usual R^(-1/2)."""
    fit = inferences[0].uncertainty.fit
    scatter = fit.solution.replicates
    repeats = scatter.shape[2]
    shrink = repeats ** (-0.5 if rule == "sqrt" else -1 / len(scatter))
    for each in inferences:
        values = each.quantity.at(scatter)
        spread = (values - values[:, :1]).std(axis=1, ddof=1) if repeats > 1 else np.nan
        error = spread * shrink if repeats > 1 or not polished else 0.0
        each.estimate.mc_error[:] = np.where(each.estimate.verdict == NOT_ESTIMABLE, np.nan, error)


def judge_search(inferences: list[Inference], polished: bool) -> None:
    fit = inferences[0].uncertainty.fit
    near_edge = (
        np.zeros(len(fit.groups), dtype=bool)
        if polished
        else _beyond_the_box(inferences[0].uncertainty)
    )
    for each in inferences:
        estimate = each.estimate
        estimate.caution(
            checks.SEARCH,
            "The best draw is at the edge of a range, so the minimum may lie outside. "
            "Widen the ranges, or use polish: true.",
            near_edge,
        )
        estimate.caution(
            checks.SEARCH,
            "The replicates ended in different minima. Raise N."
            if polished
            else "The search error is not small beside the standard error. Raise N, add rounds, "
            "or use polish: true.",
            estimate.mc_error > _NOTABLE_SEARCH_ERROR * estimate.se,
        )


def _beyond_the_box(uncertainty: Uncertainty) -> Array:
    """Whether the best draw hugs an edge, or a Gauss-Newton step from it leaves the box."""
    fit = uncertainty.fit
    low, high = fit.solution.history[-1].box
    point = fit.solution.history[-1].best_points()
    gradient = np.einsum("png,ng->pg", *fit.curves.scoring(point)[:2])
    root = uncertainty.unit.root
    aim = point + np.einsum("pkg,qkg,qg->pg", root, root, gradient)
    margin = 0.01 * (high - low)
    return np.asarray(
        ((np.minimum(point - margin, aim) < low) | (np.maximum(point + margin, aim) > high)).any(
            axis=0
        )
    )
