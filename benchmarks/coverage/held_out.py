"""Processes that were written after the checks were finished, and never used to tune them."""

import numpy as np
import pandas as pd
from scipy import signal, stats

from benchmarks.coverage.verdicts import (
    BOOTSTRAP,
    HILL,
    LINE,
    MCMC,
    MEAN,
    TRIPLICATES,
    Process,
    Random,
    before_and_after,
    hill,
    law,
    noisy,
    series,
    step,
    trend,
)

SUBSTRATE, HOURS = np.repeat([0.5, 1, 2, 4, 8, 16, 32], 2), np.linspace(0, 12, 20)
DECAY = {"model": "y = a*exp(-k*x)", "parameters": {"a": "free", "k": [0.01, 5]}}
SATURATION, TANKS = {"model": "y = michaelis_menten(x)"}, np.repeat([1, 2, 4, 8, 16, 32], 3)
QUANTAL = HILL | {"likelihood": "binomial", "trials": 20, "parameters": {"bottom": 0, "top": 1}}


def saturating(x):
    return 10 * x / (4 + x)


def decaying(x):
    return 50 * np.exp(-0.3 * x)


def days(random: Random) -> dict:
    x, day = np.tile(SUBSTRATE, 4), np.repeat(list("ABCD"), SUBSTRATE.size)
    activity = np.repeat(random.normal(1, 0.1, 4), SUBSTRATE.size)
    return {"day": day, "x": x, "y": random.normal(activity * saturating(x), 0.3)}


def patients(random: Random) -> dict:
    who, x = random.permutation(np.repeat(np.arange(10), 6)), random.uniform(0, 10, 60)
    y = random.normal(5, 1, 10)[who] + random.normal(2, 0.3, 10)[who] * x
    return {"patient": who, "x": x, "y": random.normal(y, 1)}


def monthly(random: Random) -> dict:
    dates = pd.date_range("2005-01-01", periods=180, freq="MS")
    shocks = signal.lfilter([1, 0.4], [1, -0.6], random.standard_t(5, 400))[-180:]
    return {"x": dates, "y": 0.3 * np.arange(180) / 12 + shocks}


def seasons(random: Random) -> dict:
    x = np.arange(120)
    return {"x": x, "y": 0.05 * x + 2 * np.sin(np.pi * x / 6) + series(random, 120, 0.5)}


def survey(random: Random) -> dict:
    x, sex = random.gamma(2, 3, 300), random.choice(["f", "m"], 300)
    return {"sex": sex, "x": x, "y": 1 + 0.5 * x + random.gamma(2, 1 + x / 10) - 2 - x / 5}


CASES = {
    "Clean: Michaelis-Menten, duplicates": Process(
        noisy(SUBSTRATE, saturating, 0.3), SATURATION, "km", 4
    ),
    "Clean: decay, 20 times, CV 8%": Process(noisy(HOURS, decaying, 0.1, 0.08), DECAY, "k", 0.3),
    "Clean: LC50, 18 tanks": Process(
        lambda random: {"x": TANKS, "y": random.binomial(20, hill(TANKS, 6, 2, 1))},
        QUANTAL,
        "ec50",
        6,
    ),
    "Clean: a survey of 300, skewed": Process(survey, LINE, "slope", 0.5),
    "Clean: counts, MCMC": Process(
        lambda random: {"x": HOURS, "y": random.poisson(decaying(HOURS))},
        DECAY | MCMC | {"likelihood": "poisson"},
        "k",
        0.3,
    ),
    "Clean: a median of 40, bootstrap": Process(
        lambda random: {"y": random.gamma(3, size=40)},
        BOOTSTRAP | {"statistics": {"m": "median(y)"}},
        "m",
        stats.gamma.median(3),
    ),
    "Clean: Weibull law from 30 values": Process(
        lambda random: {"y": 8 * random.weibull(2, 30)},
        law("weibull", "prob(v > 12)"),
        "s",
        np.exp(-2.25),
    ),
    "Few points: decay, 5": Process(noisy(HOURS[::4], decaying, 1.5), DECAY, "k", 0.3),
    "Few points: a mean of 6, bootstrap": Process(
        lambda random: {"y": random.gamma(4, size=6)}, MEAN, "m", 4
    ),
    "Wrong shape: substrate inhibition": Process(
        noisy(SUBSTRATE, lambda x: 10 * x / (4 + x + x**2 / 40), 0.2), SATURATION, "km", 4
    ),
    "Wrong shape: two exponentials, MCMC": Process(
        noisy(HOURS, lambda x: decaying(x) + 30 * np.exp(-2 * x), 1), DECAY | MCMC, "k", 0.3
    ),
    "Wrong shape: an asymmetric curve, bootstrap": Process(
        noisy(TRIPLICATES, lambda x: 100 / (1 + 15 * (15 / x) ** 3) ** 0.25, 2),
        HILL | BOOTSTRAP,
        "ec50",
        15,
    ),
    "Wrong shape: a normal law for 200 lognormal values": Process(
        lambda random: {"y": random.lognormal(0, 0.5, 200)},
        law("normal", "quantile(v, 0.99)"),
        "s",
        stats.lognorm.ppf(0.99, 0.5),
    ),
    "Subjects: 4 days of differing activity": Process(days, SATURATION, "vmax", 10),
    "Subjects: 10 patients' slopes, shuffled, bootstrap": Process(
        patients, LINE | BOOTSTRAP, "slope", 2
    ),
    "Series: monthly dates, ARMA with heavy tails": Process(monthly, LINE, "slope", 0.3),
    "Series: a trend with seasons left out": Process(seasons, LINE | {"time": "x"}, "slope", 0.05),
    "Series: trend, AR(1) 0.7, n 80, MCMC": Process(
        trend(80, 0.7), LINE | MCMC | {"time": "x"}, "slope", 0.05
    ),
    "Step: AR(1) 0.6, n 150, bootstrap": Process(
        step(150, 90, 0.6), before_and_after(90), "step", 2
    ),
    "Outliers: a line with Student t(2) noise": Process(
        lambda random: {"x": HOURS, "y": HOURS + random.standard_t(2, HOURS.size)}, LINE, "slope", 1
    ),
}
