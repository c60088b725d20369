"""Models with subjects. Each case gives the coverage of its typical values and of its spreads."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

import runner

Random = np.random.Generator
DOSES, HOURS = 2.0 ** np.arange(8), np.array([0.3, 0.7, 1.5, 3, 6, 12, 24])


@dataclass(frozen=True)
class Case:
    # From a generator, and each row's subject and x.
    response: Callable[[Random, np.ndarray, np.ndarray], np.ndarray]
    x: np.ndarray
    subjects: int
    experiment: dict
    truths: dict[str, float]
    share_kept: float = 1.0

    def __call__(self, random: Random, seed: int, peers: bool) -> dict[str, float]:
        subject, x = (
            np.repeat(np.arange(self.subjects), len(self.x)),
            np.tile(self.x, self.subjects),
        )
        data = pd.DataFrame({"id": subject, "x": x, "y": self.response(random, subject, x)})
        data = data[random.random(len(data)) < self.share_kept]
        result = runner.run({"method": "fit", "seed": seed} | self.experiment, data=data, workers=1)
        rows = result.estimates.set_index("name").loc[list(self.truths)]
        truth, has_interval = (
            pd.Series(self.truths),
            rows[["ci_low", "ci_high"]].notna().any(axis=1),
        )
        is_held = ~(rows["ci_low"] > truth) & ~(rows["ci_high"] < truth)
        is_spread = rows.index.str.match(r"sd\(|corr\(")
        checks = result.tables["checks"]
        return {
            "Typical %": (is_held & has_interval)[~is_spread].mean(),
            "Spreads %": is_held[is_spread].mean(),
            "Typical with a caution %": (rows["verdict"] != "ok")[~is_spread].mean(),
            "Converged %": checks.query("check in ('search', 'mixing')")["outcome"]
            .ne("failed")
            .all(),
        }


def _own(random: Random, subject: np.ndarray, sd: float) -> np.ndarray:
    return random.normal(0, sd, subject.max() + 1)[subject]


def _hill(subjects: int, slope_sd: float = 0, cv: float = 0, kept: float = 1, **more) -> Case:
    def response(random, subject, x):
        ec50, slope = 10 * np.exp(_own(random, subject, 0.4)), 1.3 + _own(random, subject, slope_sd)
        curve = (100 + _own(random, subject, 15)) / (1 + (ec50 / x) ** slope)
        return curve + random.normal(0, cv * np.abs(curve) + 0.5 if cv else 4, x.size)

    experiment = {"model": "y = hill(x, bottom=0)", "random": {"id": ["top", "ec50"]}} | more
    truths = {"top": 100, "ec50": 10, "slope": 1.3, "sd(top)": 15, "sd(ec50)": 0.4}
    return Case(response, DOSES, subjects, experiment, truths, kept)


def _line(subjects: int, sd: float) -> Case:
    def response(random, subject, x):
        level = _own(random, subject, 1)
        slope = 1 + sd * (0.5 * level + _own(random, subject, 0.75**0.5))
        return 2 * level + slope * x + 0.5 * (subject % 2) + random.standard_normal(x.size)

    experiment = {
        "model": "y = a + b*x + c*(id % 2)",
        "parameters": dict.fromkeys("abc", "free"),
        "random": {"id": {"parameters": ["a", "b"], "correlated": True}},
    }
    truths = {"a": 0, "b": 1, "c": 0.5, "sd(a)": 2, "sd(b)": sd, "corr(a, b)": 0.5}
    return Case(response, np.arange(6.0), subjects, experiment, truths)


def _oral(subjects: int) -> Case:
    def response(random, subject, x):
        ka, ke = 1.5 * np.exp(_own(random, subject, 0.5)), 0.1 * np.exp(_own(random, subject, 0.3))
        curve = 100 / 30 * ka / (ka - ke) * (np.exp(-ke * x) - np.exp(-ka * x))
        return curve * random.lognormal(0, 0.15, x.size)

    ranges = {"ka": [0.3, 10], "ke": [0.01, 0.3], "V": [3, 300]}
    experiment = {
        "model": "y = 100/V*ka/(ka - ke)*(exp(-ke*x) - exp(-ka*x))",
        "parameters": {name: {"range": ends, "scale": "log"} for name, ends in ranges.items()},
        "likelihood": "lognormal",
        "random": {"id": ["ka", "ke"]},
    }
    truths = {"ka": 1.5, "ke": 0.1, "V": 30, "sd(ka)": 0.5, "sd(ke)": 0.3}
    return Case(response, HOURS, subjects, experiment, truths)


def _counts(subjects: int, trials: int = 0) -> Case:
    def response(random, subject, x):
        level = 0.5 + _own(random, subject, 0.8) + 0.7 * x
        return (
            random.binomial(trials, special.expit(level))
            if trials
            else random.poisson(np.exp(level))
        )

    experiment = {
        "model": f"y = {'expit' if trials else 'exp'}(a + b*x)",
        "parameters": {"a": "free", "b": "free"},
        "random": {"id": ["a"]},
    }
    experiment |= (
        {"likelihood": "binomial", "trials": trials} if trials else {"likelihood": "poisson"}
    )
    return Case(
        response, np.linspace(-2, 2, 8), subjects, experiment, {"a": 0.5, "b": 0.7, "sd(a)": 0.8}
    )


def _with_both_sizes(cases: dict[str, Callable[[int], Case]]) -> dict[str, Case]:
    return {
        f"{name}, {size} subjects": make(size) for name, make in cases.items() for size in (6, 30)
    }


CASES = _with_both_sizes(
    {
        "Hill": _hill,
        "Line, correlated, with a covariate": lambda size: _line(size, 0.5),
        "Line with a faint spread": lambda size: _line(size, 0.15),
        "Oral dose, lognormal": _oral,
        "Poisson": _counts,
        "Binomial of 10": lambda size: _counts(size, 10),
        "Hill whose slope varies too, unstated": lambda size: _hill(size, slope_sd=0.25),
        "Hill with a CV of 10%, unstated": lambda size: _hill(size, cv=0.1),
        "Bootstrap of Hill": lambda size: _hill(size, method="bootstrap", N=499),
        "Posterior of Hill": lambda size: _hill(size, method="mcmc", N=4000),
    }
) | {
    "Hill, about 2 rows each, 60 subjects": _hill(60, kept=0.25),
    "0/1 readings, 30 subjects": _counts(30, 1),
}
