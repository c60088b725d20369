"""Textbook intervals."""

import numpy as np
from scipy import special

from runner.execution.arrays import Values


def critical_value(level: float, dof: Values = np.inf) -> Values:
    """The two-sided Student t quantile; the normal one at infinite degrees of freedom."""
    distinct, places = np.unique(dof, return_inverse=True)
    tail = (1 - level) / 2
    quantiles = np.where(np.isinf(distinct), special.ndtri(tail), special.stdtrit(distinct, tail))
    return -quantiles[places].reshape(np.shape(dof))


def clopper_pearson(hits: Values, trials: Values, level: float) -> tuple[Values, Values]:
    tail = (1 - level) / 2
    low = np.where(hits > 0, special.betaincinv(hits, trials - hits + 1, tail), 0.0)
    return low, np.where(hits < trials, special.betaincinv(hits + 1, trials - hits, 1 - tail), 1.0)


def quantile_ranks(size: int, probability: float, level: float) -> tuple[int, int]:
    """Zero-based ranks whose order statistics enclose a quantile with at least this confidence.

    A rank outside 0..size - 1 means that the sample is too small to bound that side.
    """
    tail = (1 - level) / 2
    spread = 6 * np.sqrt(size * probability * (1 - probability)) + 10

    def lowest_rank(p: float) -> int:
        low, high = max(int(size * p - spread), 0) - 1, min(int(size * p) + 1, size)
        while high - low > 1:
            middle = (low + high) // 2
            at_most = special.betainc(size - middle, middle + 1, 1 - p)
            low, high = (middle, high) if at_most <= tail else (low, middle)
        return low

    return lowest_rank(probability), size - 1 - lowest_rank(1 - probability)
