"""Intervals from one quantity's bootstrap distribution (Davison and Hinkley, 1997, chapter 5)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from runner.distributions.discrete import binomial_cdf
from runner.execution.arrays import Array, Values
from runner.inference.intervals import clopper_pearson, critical_value, quantile_ranks


class Scale(NamedTuple):
    """A transformation under which a bounded statistic's error is steadier."""

    to: Callable[[Values], Values]
    back: Callable[[Values], Values]
    slope: Callable[[Values], Values]


def _one(x: Values) -> Values:
    return 1.0


def _twice(x: Values) -> Values:
    return 2 * x


def _fisher_slope(r: Values) -> Values:
    return 1 / (1 - r**2)


def _logit_slope(p: Values) -> Values:
    return 1 / (p * (1 - p))


PLAIN = Scale(np.positive, np.positive, _one)
LOG = Scale(np.log, np.exp, np.reciprocal)
# Variances cover best as they are (94% against 93% on logs), unless the interval would reach zero.
VARIANCE = Scale(np.positive, np.abs, _one)
DEVIATION = Scale(np.square, np.sqrt, _twice)
FISHER = Scale(np.arctanh, np.tanh, _fisher_slope)
LOGIT = Scale(special.logit, special.expit, _logit_slope)


class Interval(NamedTuple):
    ends: Array
    # The Monte Carlo error of each end.
    errors: Array


def _quantiles(ordered: Array, shares: Array) -> Array:
    position = np.clip(shares, 0, 1) * (len(ordered) - 1)
    below, above = ordered[np.floor(position).astype(int)], ordered[np.ceil(position).astype(int)]
    return np.where(below == above, below, below + position % 1 * (above - below))


@dataclass(frozen=True)
class Bootstrapped:
    """Values are on the working scale, which `natural` undoes."""

    estimate: float
    all_draws: Array
    natural: Callable[[Array], Array]
    variance: float
    variances: Array | None
    scale: Scale
    acceleration: float | None
    # Hits and trials, for the mean of independent 0/1 rows.
    proportion: tuple[int, int] | None
    # The sorted data and the probability, for a quantile of independent rows.
    quantile: tuple[Array, float] | None

    @cached_property
    def draws(self) -> Array:
        return np.sort(self.all_draws[np.isfinite(self.all_draws)])

    @cached_property
    def natural_draws(self) -> Array:
        return self.natural(self.draws)

    @cached_property
    def value(self) -> float:
        return float(self.natural(np.array(self.estimate)))

    @cached_property
    def se(self) -> float:
        return float(self.natural_draws.std(ddof=1)) if self.draws.size > 1 else np.nan

    @cached_property
    def pivots(self) -> Array:
        assert self.variances is not None
        draws = self.all_draws[: len(self.variances)]
        shift = self.scale.to(draws) - self.scale.to(self.estimate)
        pivots = shift / (np.sqrt(self.variances) * self.scale.slope(draws))
        # At a bound, such as a correlation of 1, the resample is as far out as can be.
        pivots = np.where(np.isinf(shift), shift, np.where(shift == 0, 0.0, pivots))
        return np.sort(pivots[~np.isnan(pivots)])

    def applies(self, name: str) -> bool:
        needs = {
            "exact": self.proportion,
            "wald": self.proportion,
            "order": self.quantile,
            "studentized": self.variances,
            "bca": self.acceleration,
        }
        return needs.get(name, True) is not None

    def interval(self, name: str, level: float) -> Interval:
        tails = np.array([(1 - level) / 2, (1 + level) / 2])
        if name in ("exact", "wald", "order"):
            return Interval(np.array(getattr(self, f"_{name}")(level)), np.zeros(2))
        if not self.draws.size or (name == "studentized" and not self.pivots.size):
            return Interval(np.full(2, np.nan), np.full(2, np.nan))
        return getattr(self, f"_{name}")(tails)

    def _read(
        self, ordered: Array, shares: Array, finish: Callable[[Array], Array], extra: Values = 0.0
    ) -> Interval:
        """A quantile's error is the change across one binomial standard deviation of its share."""
        step = np.sqrt(shares * (1 - shares) / len(ordered) + extra)
        below, ends, above = finish(_quantiles(ordered, shares + np.array([[-1], [0], [1]]) * step))
        order = np.argsort(ends) if not np.isnan(ends).any() else slice(None)
        return Interval(ends[order], (np.abs(above - below) / 2)[order])

    def _percentile(self, tails: Array) -> Interval:
        return self._read(self.draws, tails, self.natural)

    def _basic(self, tails: Array) -> Interval:
        return self._read(self.draws, tails[::-1], lambda q: 2 * self.value - self.natural(q))

    def _normal(self, tails: Array) -> Interval:
        z, count = special.ndtri(tails), self.draws.size
        spread_of_se = (
            np.std((self.natural_draws - self.natural_draws.mean()) ** 2)
            / np.sqrt(count)
            / (2 * self.se)
        )
        return Interval(self.value + z * self.se, np.abs(z) * np.nan_to_num(spread_of_se))

    def _bc(self, tails: Array, acceleration: float = 0.0) -> Interval:
        count, slack = self.draws.size, 1e-12 * abs(self.estimate)
        below = (
            np.searchsorted(self.draws, [self.estimate - slack, self.estimate + slack]).mean()
            / count
        )
        bias = special.ndtri(np.clip(below, 0.5 / count, 1 - 0.5 / count))
        z = bias + special.ndtri(tails)
        stretch = 1 / np.maximum(1 - acceleration * z, 1e-9)
        adjusted = bias + z * stretch
        from_bias = (1 + stretch**2) * np.exp((bias**2 - adjusted**2) / 2)
        return self._read(
            self.draws,
            special.ndtr(adjusted),
            self.natural,
            from_bias**2 * below * (1 - below) / count,
        )

    def _bca(self, tails: Array) -> Interval:
        return self._bc(tails, self.acceleration or 0.0)

    def _studentized(self, tails: Array) -> Interval:
        scale, estimate = self.scale, np.float64(self.estimate)
        error = np.sqrt(self.variance) * scale.slope(estimate)

        # The k-th of B pivots has k/(B + 1) of their law below it.
        count = len(self.pivots)
        shares = np.clip((tails[::-1] * (count + 1) - 1) / max(count - 1, 1), 0, 1)
        if (
            scale in (VARIANCE, DEVIATION)
            and scale.to(estimate) <= _quantiles(self.pivots, shares)[0] * error
        ):
            return replace(self, scale=LOG)._studentized(tails)

        def finish(pivots: Array) -> Array:
            ends = self.natural(scale.back(scale.to(estimate) - pivots * error))
            return np.where(np.isfinite(pivots), ends, np.nan)

        return self._read(self.pivots, shares, finish)

    def _exact(self, level: float) -> tuple[float, float]:
        assert self.proportion
        return clopper_pearson(*self.proportion, level)

    def _wald(self, level: float) -> tuple[float, float]:
        assert self.proportion
        margin = critical_value(level) * np.sqrt(self.value * (1 - self.value) / self.proportion[1])
        return self.value - margin, self.value + margin

    def _order(self, level: float) -> tuple[float, float]:
        """Order statistics, interpolated to the level (Nyblom, 1992) unless some are tied."""
        assert self.quantile
        ordered, p = self.quantile
        size, tail = len(ordered), (1 - level) / 2
        low, high = quantile_ranks(size, p, level)

        def end(values: Array, rank: int, p: float) -> float:
            if rank < 0:
                return np.nan
            if rank + 1 == size or (np.diff(values[max(rank - 2, 0) : rank + 4]) == 0).any():
                return float(values[rank])
            here, further = binomial_cdf([rank, rank + 1], size, p)
            share = 1 / (
                1
                + (rank + 1) * (1 - p) * (further - tail) / ((size - rank - 1) * p * (tail - here))
            )
            return float(values[rank] + share * (values[rank + 1] - values[rank]))

        return end(ordered, low, p), end(ordered[::-1], size - 1 - high, 1 - p)
