"""How observations y scatter round the model's value mu. To add a likelihood, add an entry."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from runner.execution.arrays import Array, Values


@dataclass(frozen=True)
class Scatter:
    # Up to a constant, as a formula in y, mu, scale, trials and df.
    log_density: str
    # New observations, from a generator and (mu, scale, trials, df).
    draw: Callable[[np.random.Generator, Array, Values, Values, float], Array]
    has_scale: bool = True
    support: str = "1"
    # Of y, where its scatter can be checked.
    variance: str | None = None


LIKELIHOODS = {
    "normal": Scatter(
        "((y - mu)/scale)^2*-0.5 - log(scale)",
        lambda random, mu, scale, trials, df: mu + scale * random.standard_normal(mu.shape),
        variance="scale^2",
    ),
    "student_t": Scatter(
        "-(df + 1)/2*log1p(((y - mu)/scale)^2/df) - log(scale)",
        lambda random, mu, scale, trials, df: mu + scale * random.standard_t(df, mu.shape),
    ),
    "poisson": Scatter(
        "where(y > 0, y*log(mu), 0) - sqrt(mu)^2",
        lambda random, mu, scale, trials, df: random.poisson(np.clip(np.nan_to_num(mu), 0, 1e15)),
        has_scale=False,
        support="y >= 0 and y == floor(y)",
        variance="mu",
    ),
    "binomial": Scatter(
        "where(mu >= 0 and mu <= 1, where(y > 0, y*log(mu), 0) "
        "+ where(y < trials, (trials - y)*log1p(-mu), 0), log(0))",
        lambda random, mu, scale, trials, df: (
            random.binomial(int(trials), np.clip(np.nan_to_num(mu), 0, 1)) / trials
        ),
        variance="trials*mu*(1 - mu)",
        has_scale=False,
        support=(
            "y >= 0 and y <= trials and y == floor(y) and trials == floor(trials) and trials > 0"
        ),
    ),
}
