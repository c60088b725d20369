"""Coverage of a model's parameters under ordinary kinds of noise. Data sets are a run's groups."""

from collections.abc import Callable
from dataclasses import dataclass, field
from zlib import crc32

import numpy as np
import pandas as pd

import runner

Random = np.random.Generator
TRIPLICATES, TEN = np.repeat(np.geomspace(0.3, 1000, 8), 3), np.geomspace(0.3, 1000, 10)
SIX = np.geomspace(1.5, 150, 6)
FREE = "free"


@dataclass(frozen=True)
class Curve:
    model: str
    truth: dict[str, float]
    mean: Callable[..., np.ndarray]
    parameters: dict = field(default_factory=dict)


def _hill(x, bottom, top, ec50, slope):
    return bottom + (top - bottom) / (1 + (ec50 / x) ** slope)


def hill(bottom: float = 10, top: float = 100) -> Curve:
    return Curve("y = hill(x)", {"bottom": bottom, "top": top, "ec50": 15, "slope": 1.2}, _hill)


def fixed_hill(top: float) -> Curve:
    return Curve(
        "y = hill(x)",
        {"ec50": 15, "slope": 1.2},
        lambda x, **shape: _hill(x, 0, top, **shape),
        {"bottom": 0, "top": top},
    )


def decay(size: float, rate: float) -> Curve:
    return Curve(
        "y = a*exp(-k*x)",
        {"a": size, "k": rate},
        lambda x, a, k: a * np.exp(-k * x),
        {"a": FREE, "k": [0.01, 5]},
    )


SATURATION = Curve(
    "y = michaelis_menten(x)", {"vmax": 10, "km": 5}, lambda x, vmax, km: vmax * x / (km + x)
)
LINE = Curve("y = a + b*x", {"a": 1, "b": 2}, lambda x, a, b: a + b * x, {"a": FREE, "b": FREE})
ORAL = Curve(
    "y = a*(exp(-k*x) - exp(-m*x))",
    {"a": 20, "k": 0.15, "m": 1.5},
    lambda x, a, k, m: a * (np.exp(-k * x) - np.exp(-m * x)),
    {"a": FREE, "k": [0.01, 0.5], "m": [0.5, 10]},
)


def normal(sd: Callable) -> Callable:
    return lambda random, mu: mu + sd(mu) * random.standard_normal(mu.shape)


def constant(sd: float) -> Callable:
    return normal(lambda mu: sd)


def cv(share: float) -> Callable:
    return normal(lambda mu: share * mu)


def counts(theta: float = 0) -> Callable:
    return lambda random, mu: random.poisson(
        mu * random.gamma(theta, 1 / theta, mu.shape) if theta else mu
    )


def out_of(trials: int, dispersion: float = 1) -> Callable:
    size = (trials - dispersion) / (dispersion - 1 + 1e-9)
    return lambda random, mu: random.binomial(trials, random.beta(size * mu, size * (1 - mu)))


def logs(sd: float, limit: float = 0) -> Callable:
    def draw(random: Random, mu: np.ndarray) -> np.ndarray:
        y = mu * random.lognormal(0, sd, mu.shape)
        return np.where(y < limit, f"<{limit}", y.astype(str)) if limit else y

    return draw


@dataclass(frozen=True)
class Process:
    curve: Curve
    x: np.ndarray
    draw: Callable
    settings: dict = field(default_factory=dict)

    def data(self, random: Random, count: int) -> pd.DataFrame:
        x = np.tile(self.x, count)
        y = self.draw(random, self.curve.mean(x, **self.curve.truth))
        data = pd.DataFrame({"set": np.repeat(np.arange(count), self.x.size), "x": x, "y": y})
        if "normalize" not in self.settings:
            return data
        level = np.tile(np.repeat([0.0, 100.0], 3), count)
        controls = {
            "set": np.repeat(np.arange(count), 6),
            "level": level,
            "y": self.draw(random, level),
        }
        return pd.concat([data, pd.DataFrame(controls)])

    def intervals(self, data: pd.DataFrame, **settings) -> pd.DataFrame:
        own = {"model": self.curve.model, "parameters": self.curve.parameters, "ecx": []}
        given = self.settings | {
            "parameters": self.curve.parameters | self.settings.get("parameters", {})
        }
        rows = runner.run(own | given | settings, data=data, group="set").estimates
        return rows[rows["name"].isin(self.curve.truth)]


TWELVE, DECADES = np.linspace(0, 10, 12), np.geomspace(1, 100, 30)
HOURS = np.repeat([0.25, 0.5, 1, 2, 4, 8, 12, 24], 2)
CONTROLS = {"normalize": {"zero": "level == 0", "hundred": "level == 100", "by": "set"}}
BINOMIAL = {"likelihood": "binomial", "trials": 20}
POWER = {"sigma": "s*fitted^p", "parameters": {"s": FREE, "p": FREE}}

PROCESSES = {
    "Hill, constant noise": Process(hill(), TRIPLICATES, constant(4)),
    "Hill, constant noise, 10 points": Process(hill(), TEN, constant(4)),
    "Hill, CV 10%": Process(hill(), TRIPLICATES, cv(0.1)),
    "Hill, CV 10%, 10 points": Process(hill(), TEN, cv(0.1)),
    "Hill, noise greatest at the low plateau": Process(
        hill(), TRIPLICATES, normal(lambda mu: 9 - 0.08 * mu)
    ),
    "Michaelis-Menten, CV 10%": Process(
        SATURATION, np.repeat(np.geomspace(0.5, 64, 8), 3), cv(0.1)
    ),
    "Decay, CV 15%, 12 points": Process(decay(100, 0.35), TWELVE, cv(0.15)),
    "Decay, constant noise, 12 points": Process(decay(100, 0.35), TWELVE, constant(3)),
    "Line over two decades, CV 10%, 30 points": Process(LINE, DECADES, cv(0.1)),
    "Line, SD as the signal to the 1.5, 300 points": Process(
        LINE, np.geomspace(1, 100, 300), normal(lambda mu: 0.01 * mu**1.5)
    ),
    "Oral dose, CV 15%, 16 points": Process(ORAL, HOURS, cv(0.15)),
    "Decay of counts, no likelihood given": Process(
        decay(200, 0.5), np.linspace(0, 10, 20), counts()
    ),
    "Shares of 20, no likelihood given": Process(
        hill(0.02, 0.98), TRIPLICATES, lambda random, mu: random.binomial(20, mu) / 20
    ),
    "Hill, plateaus fixed, triplicate controls": Process(
        fixed_hill(100), TRIPLICATES, constant(5), CONTROLS
    ),
    "Binomial, 6 doses of 20": Process(fixed_hill(1), SIX, out_of(20), BINOMIAL),
    "Binomial, 6 doses of 20, dispersion 3": Process(fixed_hill(1), SIX, out_of(20, 3), BINOMIAL),
    "Binomial, free plateaus, 24 tanks of 20": Process(
        hill(0.05, 0.95), TRIPLICATES, out_of(20), BINOMIAL
    ),
    "Poisson decay": Process(decay(40, 0.4), TWELVE, counts(), {"likelihood": "poisson"}),
    "Poisson decay, overdispersed": Process(
        decay(200, 0.4), np.repeat(TWELVE, 2), counts(8), {"likelihood": "poisson"}
    ),
    "Negative binomial decay": Process(
        decay(200, 0.4), np.repeat(TWELVE, 2), counts(8), {"likelihood": "negative_binomial"}
    ),
    "Student t Hill": Process(
        hill(),
        TRIPLICATES,
        lambda random, mu: mu + 3 * random.standard_t(4, mu.shape),
        {"likelihood": "student_t"},
    ),
    "Student t Hill, CV 10%": Process(hill(), TRIPLICATES, cv(0.1), {"likelihood": "student_t"}),
    "Lognormal Hill": Process(hill(), TRIPLICATES, logs(0.1), {"likelihood": "lognormal"}),
    "Lognormal decay, a third censored": Process(
        decay(100, 0.5), np.repeat(TWELVE, 2), logs(0.3, 3), {"likelihood": "lognormal"}
    ),
    "Hill, CV 10%, weights 1/fitted^2": Process(
        hill(), TRIPLICATES, cv(0.1), {"weights": "1/fitted^2"}
    ),
    "Hill, CV 10%, sigma s*fitted^p": Process(hill(), TRIPLICATES, cv(0.1), POWER),
    "Hill, CV 10%, Huber": Process(hill(), TRIPLICATES, cv(0.1), {"loss": "huber"}),
    "Hill, 10% outliers, Huber": Process(
        hill(),
        TRIPLICATES,
        normal(lambda mu: np.resize([3] * 10 + [25], mu.shape)),
        {"loss": "huber"},
    ),
    "Hill, sigma given as half the truth": Process(hill(), TRIPLICATES, constant(4), {"sigma": 2}),
}
# MCMC and the bootstrap are run shorter than by default.
_DRAWS = {"fit": None, "bootstrap": 999, "mcmc": 4000}


def _worst_coverage(rows: pd.DataFrame, truth: dict[str, float]) -> str:
    """Whatever the verdict. An open side covers, and a row with no interval at all does not."""
    values = rows["name"].map(truth)
    has_interval = rows[["ci_low", "ci_high"]].notna().any(axis="columns")
    covers = has_interval & ~(rows["ci_low"] > values) & ~(rows["ci_high"] < values)
    return f"{100 * covers.groupby(rows['name']).mean().min():.1f}"


def results(method: str, data_sets: int, only: str) -> list[dict[str, str]]:
    table = []
    for name, process in PROCESSES.items():
        if only.lower() not in name.lower() or (method == "mcmc" and "loss" in process.settings):
            continue
        data = process.data(np.random.default_rng(crc32(name.encode())), data_sets)
        found = process.intervals(data, method=method, N=_DRAWS[method])
        textbook = process.intervals(data, method="fit", noise="stated")
        own, other = (
            (e["ci_high"] - e["ci_low"]).groupby(e["name"]).median() for e in (found, textbook)
        )
        table.append(
            {
                "Process": name,
                "Textbook fit %": _worst_coverage(textbook, process.curve.truth),
                "Default %": _worst_coverage(found, process.curve.truth),
                "Width / textbook's": f"{(own / other).max():.2f}",
                "ok %": f"{100 * (found['verdict'] == 'ok').mean():.0f}",
            }
        )
    return table
