"""Continuous families. To add one, write a function here and mark it with @family.

A family with a `likelihood` can also be the likelihood of a fitted model.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from runner.distributions.distribution import Distribution, positive, require
from runner.distributions.family import Expected, Likelihood, family
from runner.execution.arrays import Array


def _ordered(low: float, high: float, mode: float | None = None) -> None:
    require(low < high, f"low ({np.max(low):g}) must be below high ({np.min(high):g}).")
    require(mode is None or (low <= mode) & (mode <= high), "mode must lie between low and high.")


def _transformed_normal(transform: Callable[[Array], Array]) -> Distribution:
    return Distribution(
        lambda u: transform(special.ndtri(u)),
        of_normal=transform,
        exceeded=lambda q: transform(-special.ndtri(q)),
    )


def _scattered(at: Expected, standard: Array) -> Array:
    return at.mu + at.scale * np.sqrt(at.dispersion) * standard


@family(
    "normal",
    log_density="((x - mean)/sd)^2*-0.5 - log(sd)",
    log_constant=f"-log({math.tau})/2",
    log_below="_log_normal_cdf((x - mean)/sd)",
    log_above="_log_normal_cdf((mean - x)/sd)",
    estimates={"mean": "mean(x)", "sd": "sqrt(_moment2(x))"},
    estimates_are_exact=True,
    likelihood=Likelihood(
        arguments={"mean": "mu", "sd": "scale"},
        information="1/scale^2",
        scale_information="2",
        scale_name="sigma",
        draw=lambda random, at: _scattered(at, random.standard_normal(at.mu.shape)),
    ),
)
def normal(mean: float, sd: float) -> Distribution:
    positive(sd=sd)
    return _transformed_normal(lambda z: mean + sd * z)


@family(
    "lognormal",
    support="x > 0",
    log_density="(log(x/median)/sigma_log)^2*-0.5 - log(sigma_log)",
    log_constant=f"-log({math.tau})/2 - log(x)",
    log_below="_log_normal_cdf(log(x/median)/sigma_log)",
    log_above="_log_normal_cdf(log(median/x)/sigma_log)",
    estimates={"median": "geomean(x)", "sigma_log": "sqrt(_moment2(log(x)))"},
    estimates_are_exact=True,
    of_logarithm="normal",
)
def lognormal(median: float, sigma_log: float) -> Distribution:
    positive(median=median, sigma_log=sigma_log)
    return _transformed_normal(lambda z: median * np.exp(sigma_log * z))


@family("lognormal")
def _lognormal_by_moments(mean: float, sd: float) -> Distribution:
    positive(mean=mean, sd=sd)
    log_variance = np.log1p((sd / mean) ** 2)
    return lognormal(mean * np.exp(-log_variance / 2), np.sqrt(log_variance))


@family("lognormal")
def _lognormal_by_logs(mean_log: float, sigma_log: float) -> Distribution:
    return lognormal(np.exp(mean_log), sigma_log)


@family("lognormal")
def _lognormal_by_factor(median: float, gsd: float) -> Distribution:
    require(gsd > 1, "gsd is a factor, so it must be above 1.")
    return lognormal(median, np.log(gsd))


@family("uniform", estimates={"low": "min(x)", "high": "max(x)"}, estimates_are_exact=True)
def uniform(low: float, high: float) -> Distribution:
    _ordered(low, high)
    return Distribution(lambda u: low + (high - low) * u)


@family(
    "loguniform",
    support="x > 0",
    estimates={"low": "min(x)", "high": "max(x)"},
    estimates_are_exact=True,
)
def loguniform(low: float, high: float) -> Distribution:
    positive(low=low)
    _ordered(low, high)
    return Distribution(lambda u: low * np.exp(np.log(high / low) * u))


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
    support="0 < x < 1",
    log_density="(alpha - 1)*log(x) + (beta - 1)*log1p(-x) "
    "+ (gammaln(alpha + beta) - gammaln(alpha) - gammaln(beta))",
    log_below="log(_betainc(alpha, beta, x))",
    estimates={
        "alpha": "mean(x)*abs(mean(x)*(1 - mean(x))/var(x) - 1)",
        "beta": "(1 - mean(x))*abs(mean(x)*(1 - mean(x))/var(x) - 1)",
    },
)
def beta(alpha: float, beta: float, low: float = 0.0, high: float = 1.0) -> Distribution:
    positive(alpha=alpha, beta=beta)
    _ordered(low, high)
    return Distribution(
        lambda u: low + (high - low) * special.betaincinv(alpha, beta, u),
        sample=lambda random, size: low + (high - low) * random.beta(alpha, beta, size),
    )


@family("beta")
def _beta_by_moments(mean: float, sd: float) -> Distribution:
    require((sd != 0) & (sd**2 < mean * (1 - mean)), "a beta needs 0 < sd^2 < mean*(1 - mean).")
    size = mean * (1 - mean) / sd**2 - 1
    return beta(mean * size, (1 - mean) * size)


@family("pert")
def pert(low: float, mode: float, high: float) -> Distribution:
    _ordered(low, high, mode)
    peak = (mode - low) / (high - low)
    return beta(1 + 4 * peak, 5 - 4 * peak, low, high)


@family(
    "gamma",
    support="x > 0",
    log_density="(shape - 1)*log(x) - x/scale - (gammaln(shape) + shape*log(scale))",
    log_below="log(_gammainc(shape, x/scale))",
    log_above="log(_gammaincc(shape, x/scale))",
    estimates={"shape": "mean(x)^2/var(x)", "scale": "var(x)/mean(x)"},
)
def gamma(shape: float, scale: float) -> Distribution:
    positive(shape=shape, scale=scale)
    return Distribution(
        lambda u: scale * special.gammaincinv(shape, u),
        sample=lambda random, size: random.gamma(shape, scale, size),
        exceeded=lambda q: scale * special.gammainccinv(shape, q),
    )


@family("gamma")
def _gamma_by_rate(shape: float, rate: float) -> Distribution:
    positive(rate=rate)
    return gamma(shape, 1 / rate)


@family("gamma")
def _gamma_by_moments(mean: float, sd: float) -> Distribution:
    positive(mean=mean, sd=sd)
    return gamma((mean / sd) ** 2, sd**2 / mean)


@family(
    "weibull",
    support="x > 0",
    log_density="log(shape) + shape*log(x/scale) - exp(shape*log(x/scale))",
    log_constant="-log(x)",
    log_below="log(-expm1(-(x/scale)^shape))",
    log_above="-(x/scale)^shape",
    estimates={"shape": "1.28/sd(log(x))", "scale": "geomean(x)*exp(0.45*sd(log(x)))"},
)
def weibull(shape: float, scale: float) -> Distribution:
    positive(shape=shape, scale=scale)
    return Distribution(
        lambda u: scale * (-np.log1p(-u)) ** (1 / shape),
        exceeded=lambda q: scale * (-np.log(q)) ** (1 / shape),
    )


@family(
    "exponential",
    support="x >= 0",
    log_density="-log(mean) - x/mean",
    log_below="log(-expm1(-x/mean))",
    log_above="-x/mean",
    estimates={"mean": "mean(x)"},
    estimates_are_exact=True,
)
def exponential(mean: float) -> Distribution:
    positive(mean=mean)
    return Distribution(lambda u: -mean * np.log1p(-u), exceeded=lambda q: -mean * np.log(q))


@family("exponential")
def _exponential_by_rate(rate: float) -> Distribution:
    positive(rate=rate)
    return exponential(1 / rate)


@family(
    "student_t",
    log_density="gammaln((df + 1)/2) - gammaln(df/2) - log(scale*sqrt(df)) "
    "- (df + 1)/2*log1p(((x - location)/scale)^2/df)",
    log_constant=f"-log({math.pi})/2",
    log_below="log(_student_cdf(df, (x - location)/scale))",
    log_above="log(_student_cdf(df, (location - x)/scale))",
    estimates={"df": "5", "location": "median(x)", "scale": "0.75*sd(x)"},
    likelihood=Likelihood(
        arguments={"df": "df", "location": "mu", "scale": "scale"},
        information="(df + 1)/(df + 3)/scale^2",
        scale_information="2*df/(df + 3)",
        scale_name="sigma",
        draw=lambda random, at: _scattered(at, random.standard_t(at.df, at.mu.shape)),
        deviate=lambda z, df: special.stdtrit(df, special.ndtr(z)) * np.sqrt((df + 1) / (df + 3)),
    ),
)
def student_t(df: float, location: float = 0.0, scale: float = 1.0) -> Distribution:
    positive(df=df, scale=scale)
    return Distribution(
        lambda u: location + scale * special.stdtrit(df, u),
        sample=lambda random, size: location + scale * random.standard_t(df, size),
        exceeded=lambda q: location - scale * special.stdtrit(df, q),
    )


_GUMBEL_MOMENTS = {"location": "mean(x) - 0.45*sd(x)", "scale": "0.78*sd(x)"}


@family("cauchy")
def cauchy(scale: float, location: float = 0.0) -> Distribution:
    positive(scale=scale)
    return Distribution(
        lambda u: location - scale / np.tan(np.pi * u),
        exceeded=lambda q: location + scale / np.tan(np.pi * q),
    )


@family(
    "gumbel",
    log_density="-log(scale) - (x - location)/scale - exp((location - x)/scale)",
    log_below="-exp((location - x)/scale)",
    estimates=_GUMBEL_MOMENTS,
)
def gumbel(location: float, scale: float) -> Distribution:
    return gev(location, scale, 0.0)


@family(
    "gev",
    log_density="-log(scale) - (1 + 1/shape)*log1p(shape*(x - location)/scale) "
    "- exp(-log1p(shape*(x - location)/scale)/shape)",
    log_below="-exp(-log1p(shape*(x - location)/scale)/shape)",
    estimates=_GUMBEL_MOMENTS | {"shape": "0.03"},
)
def gev(location: float, scale: float, shape: float) -> Distribution:
    """A positive shape is a heavy upper tail (the sign that Coles uses; SciPy's c is -shape)."""
    positive(scale=scale)
    return Distribution(
        lambda u: location - scale * special.boxcox(-np.log(u), -shape),
        exceeded=lambda q: location - scale * special.boxcox(-np.log1p(-q), -shape),
    )


@family(
    "gpd",
    support="x >= 0",
    log_density="-log(scale) - (1 + 1/shape)*log1p(shape*x/scale)",
    log_below="log(-expm1(-log1p(shape*x/scale)/shape))",
    log_above="-log1p(shape*x/scale)/shape",
    estimates={"scale": "mean(x)", "shape": "0.03"},
)
def gpd(scale: float, shape: float) -> Distribution:
    """The generalised Pareto law of excesses over a threshold. A positive shape is a heavy tail."""
    positive(scale=scale)
    return Distribution(
        lambda u: -scale * special.boxcox1p(-u, -shape),
        exceeded=lambda q: -scale * special.boxcox(q, -shape),
    )
