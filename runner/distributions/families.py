"""Input distributions. To add one, write a function here and mark it with @family.

A family may have several functions, one for each set of arguments; the names say which is meant.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from runner.errors import InputError, suggestion
from runner.execution.arrays import Array

# The nearest that a probability may come to 0 or 1 and still give a finite quantile.
_EDGE = 2.0**-53


@dataclass(frozen=True)
class Distribution:
    """Defined by its quantile function; the other two are faster routes to the same law."""

    quantile: Callable[[Array], Array]
    of_normal: Callable[[Array], Array] | None = None
    sample: Callable[[np.random.Generator, int], Array] | None = None
    # The value that is exceeded with some small chance, where 1 - chance would round.
    exceeded: Callable[[Array], Array] | None = None
    # Given for discrete laws, whose quantile function is too rough to integrate.
    mean: float | None = None

    def from_uniform(self, uniform: Array) -> Array:
        return self.quantile(np.clip(uniform, _EDGE, 1 - _EDGE))

    def from_normal(self, normal: Array) -> Array:
        if self.of_normal:
            return self.of_normal(normal)
        values = np.asarray(self.quantile(np.clip(special.ndtr(normal), 1e-300, 1 - _EDGE)))
        far = normal > 5
        if self.exceeded and far.any():
            values[far] = self.exceeded(np.maximum(special.ndtr(-normal[far]), 1e-300))
        return values

    def draw(self, random: np.random.Generator, size: int) -> Array:
        if self.sample:
            return self.sample(random, size).astype(float, copy=False)
        if self.of_normal:
            return self.of_normal(random.standard_normal(size))
        return self.from_uniform(random.random(size))

    def share_below(self, value: float) -> float:
        """P(X < value), by bisection of the quantile function."""
        low, high = 0.0, 1.0
        for _ in range(60):
            middle = (low + high) / 2
            below = self.from_uniform(np.array([middle]))[0] < value
            low, high = (middle, high) if below else (low, middle)
        return high


@dataclass(frozen=True)
class Likelihood:
    """How to fit a family to a column x, as formulas."""

    # Each argument's estimate or, if there is a density to maximise, its starting value.
    estimates: Mapping[str, str]
    log_density: str | None = None
    support: str = "1"


Form = Callable[..., Distribution]
FAMILIES: dict[str, list[Form]] = {}
LIKELIHOODS: dict[str, Likelihood] = {}


def family(name: str, likelihood: Likelihood | None = None) -> Callable[[Form], Form]:
    """The likelihood, if any, goes with a family's first form."""

    def register(form: Form) -> Form:
        FAMILIES.setdefault(name, []).append(form)
        if likelihood:
            LIKELIHOODS[name] = likelihood
        return form

    return register


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise InputError(problem)


def _positive(**arguments: float) -> None:
    for name, value in arguments.items():
        _require(value > 0, f"{name} must be above zero, not {value:g}.")


def _ordered(low: float, high: float, mode: float | None = None) -> None:
    _require(low < high, f"low ({low:g}) must be below high ({high:g}).")
    _require(mode is None or low <= mode <= high, "mode must lie between low and high.")


def _transformed_normal(transform: Callable[[Array], Array]) -> Distribution:
    return Distribution(
        lambda u: transform(special.ndtri(u)),
        of_normal=transform,
        exceeded=lambda q: transform(-special.ndtri(q)),
    )


@family("normal", Likelihood({"mean": "mean(x)", "sd": "sqrt(_moment2(x))"}))
def normal(mean: float, sd: float) -> Distribution:
    _positive(sd=sd)
    return _transformed_normal(lambda z: mean + sd * z)


@family(
    "lognormal",
    Likelihood({"median": "geomean(x)", "sigma_log": "sqrt(_moment2(log(x)))"}, support="x > 0"),
)
def lognormal(median: float, sigma_log: float) -> Distribution:
    _positive(median=median, sigma_log=sigma_log)
    return _transformed_normal(lambda z: median * np.exp(sigma_log * z))


@family("lognormal")
def _lognormal_by_moments(mean: float, sd: float) -> Distribution:
    _positive(mean=mean, sd=sd)
    log_variance = math.log1p((sd / mean) ** 2)
    return lognormal(mean * math.exp(-log_variance / 2), math.sqrt(log_variance))


@family("lognormal")
def _lognormal_by_logs(mean_log: float, sigma_log: float) -> Distribution:
    return lognormal(math.exp(mean_log), sigma_log)


@family("lognormal")
def _lognormal_by_factor(median: float, gsd: float) -> Distribution:
    _require(gsd > 1, "gsd is a factor, so it must be above 1.")
    return lognormal(median, math.log(gsd))


@family("uniform", Likelihood({"low": "min(x)", "high": "max(x)"}))
def uniform(low: float, high: float) -> Distribution:
    _ordered(low, high)
    return Distribution(lambda u: low + (high - low) * u)


@family("loguniform", Likelihood({"low": "min(x)", "high": "max(x)"}, support="x > 0"))
def loguniform(low: float, high: float) -> Distribution:
    _positive(low=low)
    _ordered(low, high)
    return Distribution(lambda u: low * np.exp(math.log(high / low) * u))


@family("triangular")
def triangular(low: float, mode: float, high: float) -> Distribution:
    _ordered(low, high, mode)
    width, peak = high - low, (mode - low) / (high - low)

    def quantile(u: Array) -> Array:
        return low + width * np.where(
            u < peak, np.sqrt(u * peak), 1 - np.sqrt((1 - u) * (1 - peak))
        )

    return Distribution(quantile)


@family(
    "beta",
    Likelihood(
        {
            "alpha": "mean(x)*abs(mean(x)*(1 - mean(x))/var(x) - 1)",
            "beta": "(1 - mean(x))*abs(mean(x)*(1 - mean(x))/var(x) - 1)",
        },
        "(alpha - 1)*log(x) + (beta - 1)*log1p(-x) + (gammaln(alpha + beta) - gammaln(alpha) - "
        "gammaln(beta))",
        support="0 < x < 1",
    ),
)
def beta(alpha: float, beta: float, low: float = 0.0, high: float = 1.0) -> Distribution:
    _positive(alpha=alpha, beta=beta)
    _ordered(low, high)
    return Distribution(
        lambda u: low + (high - low) * special.betaincinv(alpha, beta, u),
        sample=lambda random, size: low + (high - low) * random.beta(alpha, beta, size),
    )


@family("beta")
def _beta_by_moments(mean: float, sd: float) -> Distribution:
    _require(0 < sd**2 < mean * (1 - mean), "a beta needs 0 < sd^2 < mean*(1 - mean).")
    size = mean * (1 - mean) / sd**2 - 1
    return beta(mean * size, (1 - mean) * size)


@family("pert")
def pert(low: float, mode: float, high: float) -> Distribution:
    _ordered(low, high, mode)
    peak = (mode - low) / (high - low)
    return beta(1 + 4 * peak, 5 - 4 * peak, low, high)


@family(
    "gamma",
    Likelihood(
        {"shape": "mean(x)^2/var(x)", "scale": "var(x)/mean(x)"},
        "(shape - 1)*log(x) - x/scale - (gammaln(shape) + shape*log(scale))",
        support="x > 0",
    ),
)
def gamma(shape: float, scale: float) -> Distribution:
    _positive(shape=shape, scale=scale)
    return Distribution(
        lambda u: scale * special.gammaincinv(shape, u),
        sample=lambda random, size: random.gamma(shape, scale, size),
        exceeded=lambda q: scale * special.gammainccinv(shape, q),
    )


@family("gamma")
def _gamma_by_rate(shape: float, rate: float) -> Distribution:
    _positive(rate=rate)
    return gamma(shape, 1 / rate)


@family("gamma")
def _gamma_by_moments(mean: float, sd: float) -> Distribution:
    _positive(mean=mean, sd=sd)
    return gamma((mean / sd) ** 2, sd**2 / mean)


@family(
    "weibull",
    Likelihood(
        {"shape": "1.28/sd(log(x))", "scale": "geomean(x)*exp(0.45*sd(log(x)))"},
        "log(shape) + shape*log(x/scale) - exp(shape*log(x/scale))",
        support="x > 0",
    ),
)
def weibull(shape: float, scale: float) -> Distribution:
    _positive(shape=shape, scale=scale)
    return Distribution(
        lambda u: scale * (-np.log1p(-u)) ** (1 / shape),
        exceeded=lambda q: scale * (-np.log(q)) ** (1 / shape),
    )


@family("exponential", Likelihood({"mean": "mean(x)"}, support="x >= 0"))
def exponential(mean: float) -> Distribution:
    _positive(mean=mean)
    return Distribution(lambda u: -mean * np.log1p(-u), exceeded=lambda q: -mean * np.log(q))


@family("exponential")
def _exponential_by_rate(rate: float) -> Distribution:
    _positive(rate=rate)
    return exponential(1 / rate)


@family(
    "student_t",
    Likelihood(
        {"df": "5", "location": "median(x)", "scale": "0.75*sd(x)"},
        "gammaln((df + 1)/2) - gammaln(df/2) - log(scale*sqrt(df)) "
        "- (df + 1)/2*log1p(((x - location)/scale)^2/df)",
    ),
)
def student_t(df: float, location: float = 0.0, scale: float = 1.0) -> Distribution:
    _positive(df=df, scale=scale)
    return Distribution(
        lambda u: location + scale * special.stdtrit(df, u),
        sample=lambda random, size: location + scale * random.standard_t(df, size),
        exceeded=lambda q: location - scale * special.stdtrit(df, q),
    )


_GUMBEL_MOMENTS = {"location": "mean(x) - 0.45*sd(x)", "scale": "0.78*sd(x)"}


@family(
    "gumbel",
    Likelihood(_GUMBEL_MOMENTS, "-log(scale) - (x - location)/scale - exp((location - x)/scale)"),
)
def gumbel(location: float, scale: float) -> Distribution:
    return gev(location, scale, 0.0)


@family(
    "gev",
    Likelihood(
        _GUMBEL_MOMENTS | {"shape": "0.03"},
        "-log(scale) - (1 + 1/shape)*log1p(shape*(x - location)/scale) "
        "- exp(-log1p(shape*(x - location)/scale)/shape)",
    ),
)
def gev(location: float, scale: float, shape: float) -> Distribution:
    """A positive shape is a heavy upper tail (the sign that Coles uses; SciPy's c is -shape)."""
    _positive(scale=scale)
    return Distribution(
        lambda u: location - scale * special.boxcox(-np.log(u), -shape),
        exceeded=lambda q: location - scale * special.boxcox(-np.log1p(-q), -shape),
    )


@family("choice")
def choice(values: list[float], weights: list[float] | None = None) -> Distribution:
    chances = np.ones(len(values)) if weights is None else np.array(weights, dtype=float)
    _require(len(values) == len(chances) > 0, "values and weights must be equally long lists.")
    _require(chances.min() >= 0 < chances.sum(), "weights must be zero or more, and not all zero.")
    order = np.argsort(values)
    ordered, below = np.array(values, dtype=float)[order], np.cumsum(chances[order])
    return Distribution(
        lambda u: ordered[np.searchsorted(below[:-1] / below[-1], u)],
        mean=np.average(values, weights=chances),
    )


@family("bernoulli", Likelihood({"p": "mean(x)"}, support="x == 0 or x == 1"))
def bernoulli(p: float) -> Distribution:
    _require(0 <= p <= 1, "p must lie between 0 and 1.")
    return Distribution(lambda u: (u > 1 - p).astype(float), mean=p)


def _counts_near(mean: float, sd: float, most: float = math.inf) -> Array:
    _require(sd <= 1e5, "counts this spread out are better given as a normal distribution.")
    return np.arange(max(math.floor(mean - 9 * sd - 30), 0), min(mean + 9 * sd + 30, most) + 1.0)


def _tabulated(counts: Array, at_most: Array) -> Distribution:
    return Distribution(
        lambda u: counts[np.searchsorted(at_most[:-1], u)],
        mean=float(counts @ np.diff(at_most, prepend=0)),
    )


@family("binomial")
def binomial(n: float, p: float) -> Distribution:
    _require(1 <= n < 2**31 and n == int(n), "n must be a whole number of trials.")
    _require(0 <= p <= 1, "p must lie between 0 and 1.")
    counts = _counts_near(n * p, math.sqrt(n * p * (1 - p)), n)
    return _tabulated(counts, special.bdtr(counts, int(n), p))


@family("poisson", Likelihood({"mean": "mean(x)"}, support="x >= 0 and x == floor(x)"))
def poisson(mean: float) -> Distribution:
    _positive(mean=mean)
    counts = _counts_near(mean, math.sqrt(mean))
    return _tabulated(counts, special.pdtr(counts, mean))


def truncated(whole: Distribution, low: float, high: float) -> Distribution:
    first, last = whole.share_below(low), whole.share_below(math.nextafter(high, math.inf))
    _require(last - first > 1e-12, "min and max leave next to none of the distribution.")
    tail = whole.exceeded if high == math.inf else None
    return Distribution(
        lambda u: np.clip(whole.from_uniform(first + (last - first) * u), low, high),
        exceeded=None if tail is None else lambda q: tail(q * (1 - first)),
    )


def argument_sets(name: str) -> list[str]:
    def listed(form: Form) -> str:
        parameters = inspect.signature(form).parameters.values()
        return ", ".join(p.name if p.default is p.empty else f"[{p.name}]" for p in parameters)

    return [listed(form) for form in FAMILIES[name]]


def bounded(whole: Distribution, low: float, high: float) -> Distribution:
    return truncated(whole, low, high) if math.isfinite(low) or math.isfinite(high) else whole


def empirical(values: Array) -> Distribution:
    ordered = np.sort(values)
    return Distribution(
        lambda u: ordered[np.minimum(u * len(ordered), len(ordered) - 1).astype(int)],
        mean=ordered.mean(),
    )


def family_name(given: str) -> str:
    def bare(name: str) -> str:
        return "".join(filter(str.isalnum, name.lower()))

    known = {bare(name): name for name in FAMILIES} | {"t": "student_t", "gaussian": "normal"}
    if bare(given) not in known:
        raise InputError(f"'{given}' is not a distribution. {suggestion(given, FAMILIES)}")
    return known[bare(given)]


def make_distribution(
    name: str, arguments: Mapping[str, Any], low: float = -math.inf, high: float = math.inf
) -> Distribution:
    name = family_name(name)
    for form in FAMILIES[name]:
        try:
            signature = inspect.signature(form)
            signature.bind(**arguments)
        except TypeError:
            continue
        for key, value in arguments.items():
            wanted = "a list" if "list" in signature.parameters[key].annotation else "one number"
            given = "a list" if isinstance(value, list) else "one number"
            _require(wanted == given and not isinstance(value, dict), f"{key} must be {wanted}.")
        try:
            whole = form(**arguments)
        except OverflowError:
            raise InputError(f"the arguments of {name} are too large.") from None
        return bounded(whole, low, high)
    options = " or ".join(f"({each})" for each in argument_sets(name))
    raise InputError(f"{name} takes {options}, but was given ({', '.join(arguments)}).")
