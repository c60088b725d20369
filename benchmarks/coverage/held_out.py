"""Processes that were written after the checks were finished, and never used to tune them."""

import numpy as np
import pandas as pd
from scipy import signal, stats

from benchmarks.coverage.verdicts import (
    BOOTSTRAP,
    DECAY,
    DOSES,
    HILL,
    HOURS,
    LINE,
    MCMC,
    MEAN,
    SATURATION,
    SUBSTRATE,
    TRIPLICATES,
    Process,
    Random,
    before_and_after,
    decaying,
    hill,
    law,
    noisy,
    series,
    sites,
    step,
    trend,
)

DUPLICATES, WEEKS, TANKS = np.repeat(DOSES, 2), np.arange(16.0), np.repeat(2.0 ** np.arange(7), 2)
GROWTH, POWER = {"model": "y = logistic_growth(x)"}, {"model": "y = power_law(x)"}
QUANTAL = HILL | {"likelihood": "binomial", "trials": 15, "parameters": {"bottom": 0, "top": 1}}
SIZES = np.geomspace(1, 200, 25)


def growing(x):
    return 80 / (1 + np.exp(-0.7 * (x - 7)))


def plates(random: Random) -> dict:
    x, plate = np.tile(DUPLICATES, 3), np.repeat([1, 2, 3], DUPLICATES.size)
    return {"plate": plate, "x": x, "y": random.normal(hill(x) + random.normal(0, 6, 4)[plate], 3)}


def mice(random: Random) -> dict:
    x, mouse = np.tile(HOURS[::3], 8), np.repeat(np.arange(8), HOURS[::3].size)
    rates = random.normal(0.3, 0.06, 8)[mouse]
    return {"mouse": mouse, "x": x, "y": random.normal(50 * np.exp(-rates * x), 1.5)}


def schools(random: Random) -> dict:
    school = random.integers(15, size=150)
    x = random.normal(0, 1, 15)[school] + random.standard_normal(150)
    y = x + random.normal(0, 1, 15)[school] + random.standard_normal(150)
    return {"where": [f"school {each}" for each in school], "x": x, "y": y}


def daily(random: Random) -> dict:
    shocks = signal.lfilter([1], [1, -0.9], random.gamma(2, size=1000) - 2)[-730:]
    y = 2 * np.arange(730) / 365.25 + shocks + random.normal(0, 2, 730)
    return {"x": pd.date_range("2020-01-01", periods=730), "y": y}


def fading(random: Random) -> dict:
    x = np.linspace(0, 12, 90)
    return {"x": x, "y": decaying(x) + series(random, 90, 0.7)}


def spiked(random: Random) -> dict:
    y = random.normal(decaying(HOURS), 1)
    y[random.integers(HOURS.size)] += 10
    return {"x": HOURS, "y": y}


def counted(random: Random) -> dict:
    return {"x": WEEKS, "y": random.poisson(growing(WEEKS))}


CASES = {
    "Clean: logistic growth, 16 weeks": Process(noisy(WEEKS, growing, 2), GROWTH, "rate", 0.7),
    "Clean: a power law, CV 12%": Process(
        noisy(SIZES, lambda x: 3 * x**0.75, 0, 0.12), POWER, "exponent", 0.75
    ),
    "Clean: LC50, 14 tanks, MCMC": Process(
        lambda random: {"x": TANKS, "y": random.binomial(15, hill(TANKS, 9, 1.5, 1))},
        QUANTAL | MCMC,
        "ec50",
        9,
    ),
    "Clean: growth of counts": Process(counted, GROWTH | {"likelihood": "poisson"}, "capacity", 80),
    "Clean: a mean with an idle site column, bootstrap": Process(sites(10, 4, 0), MEAN, "m", 10),
    "Clean: Michaelis-Menten, bootstrap": Process(
        noisy(np.repeat(SUBSTRATE, 2), lambda x: 6 * x / (3 + x), 0.1, 0.05),
        SATURATION | BOOTSTRAP,
        "km",
        3,
    ),
    "Clean: lognormal law from 25 values": Process(
        lambda random: {"y": random.lognormal(1, 0.7, 25)},
        law("lognormal", "quantile(v, 0.95)"),
        "s",
        stats.lognorm.ppf(0.95, 0.7, scale=np.e),
    ),
    "Few points: a line of 4": Process(noisy(WEEKS[:4], lambda x: 3 * x, 0.5), LINE, "slope", 3),
    "Few points: Michaelis-Menten, 7, MCMC": Process(
        noisy(SUBSTRATE[::2], lambda x: 6 * x / (3 + x), 0.2), SATURATION | MCMC, "km", 3
    ),
    "Wrong shape: a decay to a plateau": Process(
        noisy(HOURS, lambda x: 6 + decaying(x), 1), DECAY, "k", 0.3
    ),
    "Wrong shape: a sigmoid for Michaelis-Menten": Process(
        noisy(SUBSTRATE, lambda x: hill(x, 4, 1.7, 10), 0.25), SATURATION, "vmax", 10
    ),
    "Wrong shape: two sites for Hill, bootstrap": Process(
        noisy(TRIPLICATES, lambda x: hill(x, 2, 1.5, 50) + hill(x, 200, 1.5, 50), 2),
        HILL | BOOTSTRAP,
        "top",
        100,
    ),
    "Wrong shape: a Weibull law for 150 lognormal values": Process(
        lambda random: {"y": random.lognormal(2, 0.6, 150)},
        law("weibull", "quantile(v, 0.99)"),
        "s",
        stats.lognorm.ppf(0.99, 0.6, scale=np.exp(2)),
    ),
    "Wrong shape: a normal law for 40 gamma values": Process(
        lambda random: {"y": random.gamma(8, size=40)},
        law("normal", "quantile(v, 0.99)"),
        "s",
        stats.gamma.ppf(0.99, 8),
    ),
    "Wrong shape: a line through a kink": Process(
        noisy(SIZES, lambda x: np.minimum(x, 100 + 0.5 * (x - 100)), 3), LINE, "slope", 1
    ),
    "Step: a decay with a jump left out": Process(
        noisy(np.linspace(0, 12, 40), lambda x: decaying(x) + 4 * (x > 4), 1), DECAY, "k", 0.3
    ),
    "Subjects: 3 plates with offsets": Process(plates, HILL, "top", 100),
    "Subjects: 8 mice with their own rates, MCMC": Process(mice, DECAY | MCMC, "k", 0.3),
    "Subjects: 15 schools, shuffled": Process(schools, LINE, "slope", 1),
    "Series: daily dates, skewed, with white noise": Process(daily, LINE, "slope", 2),
    "Series: a decay with AR(1) 0.7 errors": Process(fading, DECAY | {"time": "x"}, "k", 0.3),
    "Series: trend, AR(2), n 100, bootstrap": Process(
        trend(100, 0.6, 0.3), LINE | BOOTSTRAP | {"time": "x"}, "slope", 0.05
    ),
    "Step: AR(1) 0.5, n 60, bootstrap": Process(step(60, 40, 0.5), before_and_after(40), "step", 2),
    "Skew: a gamma mean, n 12, bootstrap": Process(
        lambda random: {"y": random.gamma(0.7, size=12)}, MEAN, "m", 0.7
    ),
    "Outliers: a decay with one spike": Process(spiked, DECAY, "k", 0.3),
}
