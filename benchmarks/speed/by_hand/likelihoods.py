"""Minus log likelihoods, as a user would type them, and the way to draw from each."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln


class Likelihood(NamedTuple):
    cost: Callable
    draw: Callable
    # The start of the logarithm of its scale, if it has one.
    log_scale: list[float]


def _normal(y, mu, s):
    return ((y - mu) * np.exp(-s)) ** 2 / 2 + s


def _negative_binomial(y, mu, s):
    k = np.exp(-s)
    return gammaln(k) - gammaln(y + k) + k * np.log1p(mu / k) + y * np.log1p(k / mu)


LIKELIHOODS = {
    "normal": Likelihood(_normal, lambda r, mu, s: r.normal(mu, np.exp(s)), [-1.6]),
    "lognormal": Likelihood(
        lambda y, mu, s: _normal(np.log(y), np.log(mu), s),
        lambda r, mu, s: r.lognormal(np.log(mu), np.exp(s)),
        [-2.0],
    ),
    "student_t": Likelihood(
        lambda y, mu, s: 2.5 * np.log1p(((y - mu) * np.exp(-s)) ** 2 / 4) + s,
        lambda r, mu, s: mu + np.exp(s) * r.standard_t(4, mu.size),
        [-1.7],
    ),
    "poisson": Likelihood(lambda y, mu: mu - y * np.log(mu), lambda r, mu: r.poisson(mu), []),
    "binomial": Likelihood(
        lambda y, mu: -y * np.log(mu) - (25 - y) * np.log1p(-mu),
        lambda r, mu: r.binomial(25, mu),
        [],
    ),
    "negative_binomial": Likelihood(
        _negative_binomial,
        lambda r, mu, s: r.poisson(mu * r.gamma(np.exp(-s), np.exp(s), mu.size)),
        [-4.0],
    ),
}
