"""Whether Markov chains have mixed (Vehtari et al., 2021). Draws are by chain and step."""

from typing import NamedTuple

import numpy as np
from scipy import special

from runner.execution.arrays import Array
from runner.inference.series import lagged_products


class Diagnosis(NamedTuple):
    r_hat: float
    ess_bulk: float
    ess_tail: float
    ess_mean: float


def _halves(draws: Array) -> Array:
    half = draws.shape[1] // 2
    return np.vstack([draws[:, :half], draws[:, -half:]])


def _normal_scores(draws: Array) -> Array:
    _, places, counts = np.unique(draws, return_inverse=True, return_counts=True)
    ranks = np.cumsum(counts) - (counts - 1) / 2
    return special.ndtri((ranks - 3 / 8) / (draws.size + 1 / 4))[places].reshape(draws.shape)


def _variances(draws: Array) -> tuple[float, float]:
    """Within the chains, and the pooled estimate."""
    within, steps = draws.var(axis=1, ddof=1).mean(), draws.shape[1]
    return within, within * (steps - 1) / steps + draws.mean(axis=1).var(ddof=1)


def _effective_size(draws: Array) -> float:
    """By Geyer's initial monotone sequence."""
    steps, (within, pooled) = draws.shape[1], _variances(draws)
    covariances = (
        lagged_products(draws - draws.mean(axis=1, keepdims=True), steps - 1).mean(axis=0) / steps
    )
    correlations = 1 - (within - covariances) / pooled
    correlations[0] = 1
    pairs = correlations[: 2 * ((steps - 1) // 2)].reshape(-1, 2).sum(axis=1)
    last = int(np.argmax(pairs <= 0)) if (pairs <= 0).any() else len(pairs) - 1
    time = 2 * np.minimum.accumulate(pairs[:last]).sum() - 1 + max(correlations[2 * last], 0)
    return float(draws.size / max(time, 1 / np.log10(draws.size)))


def diagnose(draws: Array) -> Diagnosis:
    halves = _halves(draws)
    bulk, folded = _normal_scores(halves), _normal_scores(np.abs(halves - np.median(halves)))
    r_hat = np.fmax.reduce(
        [np.sqrt(pooled / within) for within, pooled in map(_variances, (bulk, folded))]
    )
    tails = [
        _effective_size((halves <= end).astype(float)) for end in np.quantile(draws, [0.05, 0.95])
    ]
    return Diagnosis(
        float(r_hat), _effective_size(bulk), float(np.fmin.reduce(tails)), _effective_size(halves)
    )
