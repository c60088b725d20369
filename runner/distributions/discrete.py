"""Families of counts and other separate values."""

import math

import numpy as np
from scipy import special

from runner.distributions.distribution import Distribution, positive, require
from runner.distributions.family import Expected, Likelihood, family
from runner.execution.arrays import Array, Values

_WHOLE = "x >= 0 and x == floor(x)"


@family("choice", is_discrete=True)
def choice(values: list[float], weights: list[float] | None = None) -> Distribution:
    chances = np.ones(len(values)) if weights is None else np.array(weights, dtype=float)
    require(len(values) == len(chances) > 0, "values and weights must be equally long lists.")
    require(chances.min() >= 0 < chances.sum(), "weights must be zero or more, and not all zero.")
    order = np.argsort(values)
    ordered, below = np.array(values, dtype=float)[order], np.cumsum(chances[order])
    return Distribution(
        lambda u: ordered[np.searchsorted(below[:-1] / below[-1], u)],
        mean=np.average(values, weights=chances),
    )


@family(
    "bernoulli",
    is_discrete=True,
    support="x == 0 or x == 1",
    estimates={"p": "mean(x)"},
    estimates_are_exact=True,
)
def bernoulli(p: float) -> Distribution:
    require((p >= 0) & (p <= 1), "p must lie between 0 and 1.")
    return Distribution(lambda u: (u > 1 - p).astype(float), mean=None if np.ndim(p) else p)


def _counts_near(mean: float, sd: float, most: float = math.inf) -> Array:
    require(sd <= 1e5, "counts this spread out are better given as a normal distribution.")
    return np.arange(max(math.floor(mean - 9 * sd - 30), 0), min(mean + 9 * sd + 30, most) + 1.0)


def binomial_cdf(count: Values, trials: float, p: float) -> Array:
    """SciPy's bdtr loses digits above about 1e7 trials."""
    count = np.asarray(count, dtype=float)
    inside = special.betaincc(count + 1, np.maximum(trials - count, 1), p)
    return np.where(count < 0, 0.0, np.where(count >= trials, 1.0, inside))


def _tabulated(counts: Array, at_most: Array) -> Distribution:
    return Distribution(
        lambda u: counts[np.searchsorted(at_most[:-1], u)],
        mean=float(counts @ np.diff(at_most, prepend=0)),
    )


def _each_its_own(name: str, *arguments: Values) -> Distribution:
    """Where the arguments are arrays, no one table will do."""
    from scipy import stats

    return Distribution(lambda u: getattr(stats, name).ppf(u, *arguments))


def _draw_shares(random: np.random.Generator, at: Expected) -> Array:
    """A share that varies more is one of fewer trials."""
    trials = np.maximum(np.rint(at.trials / at.dispersion), 1).astype(int)
    return random.binomial(trials, np.clip(np.nan_to_num(at.mu), 0, 1)) / trials


@family(
    "binomial",
    is_discrete=True,
    support=f"{_WHOLE} and x <= n and n == floor(n) and n > 0",
    log_density="_times_log(x, p) + _times_log(n - x, 1 - p)",
    log_constant="gammaln(n + 1) - gammaln(x + 1) - gammaln(n - x + 1)",
    log_below="log(_betainc(n - x, x + 1, 1 - p))",
    log_above="log(_betainc(x + 1, n - x, p))",
    likelihood=Likelihood(
        arguments={"n": "trials", "p": "mu"},
        information="trials/(mu*(1 - mu))",
        limits=(0, 1),
        draw=_draw_shares,
    ),
)
def binomial(n: float, p: float) -> Distribution:
    require((n >= 0) & (n < 2**31) & (n % 1 == 0), "n must be a whole number of trials.")
    require((p >= 0) & (p <= 1), "p must lie between 0 and 1.")
    if np.ndim(n * p):
        return _each_its_own("binom", n, p)
    counts = _counts_near(n * p, math.sqrt(n * p * (1 - p)), n)
    return _tabulated(counts, binomial_cdf(counts, n, p))


def _draw_counts(random: np.random.Generator, at: Expected) -> Array:
    """Counts that vary more come in clumps."""
    return at.dispersion * random.poisson(np.clip(np.nan_to_num(at.mu / at.dispersion), 0, 1e15))


@family(
    "poisson",
    is_discrete=True,
    support=_WHOLE,
    log_density="_times_log(x, mean) - mean",
    log_constant="-gammaln(x + 1)",
    log_below="log(_gammaincc(x + 1, mean))",
    log_above="log(_gammainc(x + 1, mean))",
    estimates={"mean": "mean(x)"},
    estimates_are_exact=True,
    likelihood=Likelihood(
        arguments={"mean": "mu"}, information="1/mu", limits=(0, math.inf), draw=_draw_counts
    ),
)
def poisson(mean: float) -> Distribution:
    if np.ndim(mean):
        require(mean >= 0, "mean must not be below zero.")
        return _each_its_own("poisson", mean)
    positive(mean=mean)
    counts = _counts_near(mean, math.sqrt(mean))
    # Each chance from the one before: SciPy's pdtr loses digits for large counts.
    logs = np.append(0.0, np.log(mean / counts[1:]).cumsum())
    at_most = np.exp(logs - logs.max()).cumsum()
    return _tabulated(counts, at_most / at_most[-1])


def _draw_clustered_counts(random: np.random.Generator, at: Expected) -> Array:
    shape = np.broadcast_to(np.nan_to_num(at.scale / at.dispersion, nan=1.0), at.mu.shape)
    return _draw_counts(random, at._replace(mu=at.mu * random.gamma(shape) / shape))


@family(
    "negative_binomial",
    is_discrete=True,
    support=_WHOLE,
    log_density="gammaln(x + theta) - gammaln(theta) - theta*log1p(mean/theta) "
    "+ _times_log(x, mean/(mean + theta))",
    log_constant="-gammaln(x + 1)",
    log_below="log(_betainc(theta, x + 1, theta/(mean + theta)))",
    log_above="log(_betainc(x + 1, theta, mean/(mean + theta)))",
    estimates={"mean": "mean(x)", "theta": "mean(x)^2/max(var(x) - mean(x), mean(x)/10)"},
    likelihood=Likelihood(
        arguments={"mean": "mu", "theta": "scale"},
        information="1/(mu + mu^2/scale)",
        # Right for large counts, and near enough to step by for small ones.
        scale_information="(mu/(mu + scale))^2/2",
        scale_name="theta",
        # Beyond this the law is Poisson's, and the density has lost half its digits.
        largest_scale=1e6,
        limits=(0, math.inf),
        draw=_draw_clustered_counts,
    ),
)
def negative_binomial(mean: float, theta: float) -> Distribution:
    """The variance is mean + mean^2/theta."""
    positive(mean=mean, theta=theta)
    if np.ndim(mean * theta):
        return _each_its_own("nbinom", theta, theta / (mean + theta))
    # The upper tail falls off geometrically, over about this many counts.
    tail = 1 + mean / theta
    counts = _counts_near(mean, max(math.sqrt(mean * tail), 5 * tail))
    return _tabulated(counts, special.betainc(theta, counts + 1, theta / (mean + theta)))
