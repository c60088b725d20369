"""How often a result says ok although its interval misses, at default settings.

Each process gives a data set, and has one quantity whose truth is known.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import signal, stats

import runner

Random = np.random.Generator
DOSES = np.geomspace(0.3, 1000, 8)
TRIPLICATES = np.repeat(DOSES, 3)
HILL, LINE = {"model": "y = hill(x)", "ecx": []}, {"model": "y = line(x)"}
BOOTSTRAP, MCMC = {"method": "bootstrap", "N": 999}, {"method": "mcmc", "N": 20_000}


@dataclass(frozen=True)
class Process:
    data: Callable[[Random], dict]
    experiment: dict
    quantity: str
    truth: float

    def __call__(self, random: Random, number: int, peers: bool) -> dict[str, float]:
        experiment = {"method": "fit", "seed": number} | self.experiment
        rows = runner.run(experiment, data=pd.DataFrame(self.data(random))).estimates
        row = rows[rows["name"] == self.quantity].iloc[0]
        misses = row["ci_low"] > self.truth or row["ci_high"] < self.truth
        return {
            "Silent miss %": row["verdict"] == "ok" and misses,
            "ok %": row["verdict"] == "ok",
            "Whole run ok %": (rows["verdict"] == "ok").all(),
            "Width / truth": (row["ci_high"] - row["ci_low"]) / abs(self.truth),
        }


def hill(x, ec50=15.0, slope=1.2, top=100.0):
    return top / (1 + (ec50 / x) ** slope)


def noisy(x: np.ndarray, mean: Callable, sd: float = 0, cv: float = 0) -> Callable:
    mu = mean(x)
    return lambda random: {"x": x, "y": random.normal(mu, np.hypot(sd, cv * mu))}


def series(random: Random, size: int, *roots: float) -> np.ndarray:
    return signal.lfilter([1], np.poly(roots), random.standard_normal(size + 300))[300:]


def trend(size: int, *roots: float) -> Callable:
    x = np.arange(size)
    return lambda random: {"x": x, "y": 0.05 * x + series(random, size, *roots)}


def subjects(count: int, log_ec50: float = 0, top: float = 0) -> Callable:
    def data(random: Random) -> dict:
        x, who = np.tile(DOSES, count), np.repeat(np.arange(count), DOSES.size)
        ec50s, tops = random.lognormal(np.log(15), log_ec50, count), random.normal(100, top, count)
        return {"animal": who, "x": x, "y": random.normal(hill(x, ec50s[who], 1.2, tops[who]), 4)}

    return data


def outliers(random: Random) -> dict:
    sd = np.where(random.random(TRIPLICATES.size) < 0.08, 25, 4)
    return {"x": TRIPLICATES, "y": random.normal(hill(TRIPLICATES), sd)}


def step(size: int, at: int, root: float) -> Callable:
    t = np.arange(size)
    return lambda random: {"t": t, "y": 2.0 * (t >= at) + series(random, size, root)}


def before_and_after(at: int) -> dict:
    statistic = f"mean(y, where=t >= {at}) - mean(y, where=t < {at})"
    return BOOTSTRAP | {"time": "t", "statistics": {"step": statistic}}


def law(family: str, statistic: str) -> dict:
    parameters = {"v": {"dist": family, "column": "y"}}
    return {
        "method": "simulate",
        "N": 4096,
        "parameters": parameters,
        "statistics": {"s": statistic},
    }


def sites(count: int, size: int, between: float) -> Callable:
    site = np.repeat(np.arange(count), size)
    return lambda random: {
        "site": random.permutation(count)[site],
        "y": random.normal(10, between, count)[site] + random.standard_normal(site.size),
    }


SUBSTRATE, HOURS = np.repeat([0.5, 1, 2, 4, 8, 16, 32], 2), np.linspace(0, 12, 20)
DECAY = {"model": "y = a*exp(-k*x)", "parameters": {"a": "free", "k": [0.01, 5]}}
SATURATION = {"model": "y = michaelis_menten(x)"}


def decaying(x):
    return 50 * np.exp(-0.3 * x)


def patients(random: Random) -> dict:
    who, x = random.permutation(np.repeat(np.arange(10), 6)), random.uniform(0, 10, 60)
    y = random.normal(5, 1, 10)[who] + random.normal(2, 0.3, 10)[who] * x
    return {"patient": who, "x": x, "y": random.normal(y, 1)}


MEAN = BOOTSTRAP | {"statistics": {"m": "mean(y)"}}
TEN = np.linspace(1, 10, 30)
# These were at hand while the checks were written.
CASES = {
    "Clean: Hill, triplicates": Process(noisy(TRIPLICATES, hill, 4), HILL, "ec50", 15),
    "Clean: Hill, CV 10%": Process(noisy(TRIPLICATES, hill, 0.5, 0.1), HILL, "ec50", 15),
    "Clean: Hill, an idle animal column": Process(subjects(4), HILL, "ec50", 15),
    "Clean: line, 30 points": Process(noisy(TEN, lambda x: 2 * x, 1), LINE, "slope", 2),
    "Clean: line, independent, with time": Process(
        trend(60, 0), LINE | {"time": "x"}, "slope", 0.05
    ),
    "Clean: Hill, bootstrap": Process(noisy(TRIPLICATES, hill, 4), HILL | BOOTSTRAP, "ec50", 15),
    "Clean: Hill, MCMC": Process(noisy(TRIPLICATES, hill, 4), HILL | MCMC, "ec50", 15),
    "Clean: Gumbel law from 50 values": Process(
        lambda random: {"y": random.gumbel(10, 2, 50)},
        law("gumbel", "quantile(v, 0.99)"),
        "s",
        19.2,
    ),
    "Few points: Hill, 8": Process(noisy(DOSES, hill, 4), HILL, "ec50", 15),
    "Wrong shape: a hook at the top doses": Process(
        noisy(TRIPLICATES, lambda x: hill(x) - hill(x, 1500, 2, 80), 4), HILL, "ec50", 15
    ),
    "Wrong shape: a line through a saturating curve": Process(
        noisy(TEN, lambda x: 2 * x / (1 + x / 10), 0.3), LINE, "slope", 2
    ),
    "Wrong shape: substrate inhibition": Process(
        noisy(SUBSTRATE, lambda x: 10 * x / (4 + x + x**2 / 40), 0.2), SATURATION, "km", 4
    ),
    "Wrong shape: two exponentials, MCMC": Process(
        noisy(HOURS, lambda x: decaying(x) + 30 * np.exp(-2 * x), 1), DECAY | MCMC, "k", 0.3
    ),
    "Subjects: 10 patients' slopes, shuffled, bootstrap": Process(
        patients, LINE | BOOTSTRAP, "slope", 2
    ),
    "Wrong shape: a Gumbel law for 100 heavier values": Process(
        lambda random: {"y": stats.genextreme.rvs(-0.35, 10, size=100, random_state=random)},
        law("gumbel", "quantile(v, 0.99)"),
        "s",
        stats.genextreme.ppf(0.99, -0.35, 10),
    ),
    "Step: a line with a jump left out": Process(
        lambda random: {"x": HOURS, "y": random.normal(HOURS + 5 * (HOURS > 7), 0.6)},
        LINE,
        "slope",
        1,
    ),
    "Subjects: 5, whose EC50s differ": Process(subjects(5, log_ec50=0.4), HILL, "ec50", 15),
    "Subjects: 5, whose tops differ, MCMC": Process(subjects(5, top=10), HILL | MCMC, "top", 100),
    "Subjects: a mean over 12 sites, bootstrap": Process(sites(12, 5, 0.8), MEAN, "m", 10),
    "Series: trend, AR(1) 0.8, n 134": Process(
        trend(134, 0.8), LINE | {"time": "x"}, "slope", 0.05
    ),
    "Series: trend, AR(1) 0.4, n 40": Process(trend(40, 0.4), LINE | {"time": "x"}, "slope", 0.05),
    "Series: trend, AR(1) 0.8, no time given": Process(trend(134, 0.8), LINE, "slope", 0.05),
    "Step: AR(1) 0.3, n 100, bootstrap": Process(
        step(100, 28, 0.3), before_and_after(28), "step", 2
    ),
    "Skew: lognormal mean, n 20, bootstrap": Process(
        lambda random: {"y": random.lognormal(0, 1, 20)}, MEAN, "m", np.exp(0.5)
    ),
    "Outliers: Hill, 8% wild": Process(outliers, HILL, "ec50", 15),
}
