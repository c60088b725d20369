"""The default bootstrap interval, beside SciPy's and arch's defaults."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import signal, stats

import runner

RESAMPLES = 1999
Random = np.random.Generator


@dataclass(frozen=True)
class Case:
    simulate: Callable[[Random], dict[str, np.ndarray]]
    truth: float
    experiment: dict
    # The same estimate, of arrays with their rows on the last axis.
    statistic: Callable[..., np.ndarray] | None = None
    quantity: str = "s"
    paired: bool = field(default=True)

    def __call__(self, random: Random, seed: int, peers: bool) -> dict[str, float]:
        columns = self.simulate(random)
        frame = pd.DataFrame({name: pd.Series(values) for name, values in columns.items()})
        experiment = {"method": "bootstrap", "N": RESAMPLES, "seed": seed} | self.experiment
        result = runner.run(experiment, data=frame, workers=1)
        row = result.estimates.set_index("name").loc[self.quantity]
        others = result.tables["intervals"].query("name == @self.quantity").set_index("interval")
        widths = others["ci_high"] - others["ci_low"]
        outcome = {
            "Ours %": self._covers(row.ci_low, row.ci_high),
            "Caution %": row.verdict != "ok",
            "Width / percentile's": (row.ci_high - row.ci_low)
            / (widths.get("percentile") or np.nan),
        }
        return outcome | (
            self._peers(list(columns.values()), random) if peers and self.statistic else {}
        )

    def _covers(self, low: float, high: float) -> bool:
        return not (low > self.truth or high < self.truth or np.isnan([low, high]).all())

    def _peers(self, arrays: list[np.ndarray], random: Random) -> dict[str, float]:
        from arch import bootstrap as arch

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            scipy = stats.bootstrap(
                arrays,
                lambda *a, axis: self.statistic(*a),
                n_resamples=RESAMPLES,
                paired=self.paired,
                rng=random,
            )
            outcome = {"SciPy %": self._covers(*scipy.confidence_interval)}
            if not self.paired:
                return outcome
            scheme = arch.IIDBootstrap(*arrays, seed=random)
            if "time" in self.experiment:
                length = arch.optimal_block_length(arrays[-1])["circular"].iloc[0]
                scheme = arch.CircularBlockBootstrap(max(int(length), 1), *arrays, seed=random)
            return outcome | {"arch %": self._covers(*scheme.conf_int(self.statistic)[:, 0])}


def _correlation(x, y):
    x, y = x - x.mean(-1, keepdims=True), y - y.mean(-1, keepdims=True)
    return (x * y).sum(-1) / np.sqrt((x * x).sum(-1) * (y * y).sum(-1))


def _slope(x, y):
    x = x - x.mean(-1, keepdims=True)
    return (x * y).sum(-1) / (x * x).sum(-1)


def _arma(random, ar, ma=(), size=134, noise=None):
    shocks = (noise or (lambda n: random.standard_normal(n)))(size + 300)
    return signal.lfilter([1, *ma], [1, *-np.array(ar)], shocks)[300:]


_STATISTICS = {
    "mean(x)": lambda x: x.mean(-1),
    "var(x)": lambda x: x.var(-1, ddof=1),
    "median(x)": lambda x: np.median(x, -1),
    "quantile(x, 0.9)": lambda x: np.quantile(x, 0.9, -1),
    "trimmed_mean(x, 0.2)": lambda x: stats.trim_mean(x, 0.2, -1),
}


def sample(formula, truth, draw):
    experiment = {"statistics": {"s": formula}}
    return Case(lambda r: {"x": draw(r)}, truth, experiment, _STATISTICS[formula])


def series(formula, truth, draw, **settings):
    def simulate(random):
        x = draw(random)
        return {"t": np.arange(x.size), "x": x}

    experiment = {"statistics": {"s": formula}, "time": "t"} | settings
    return Case(simulate, truth, experiment, lambda t, x: _STATISTICS[formula](x))


def line(draw_x, draw_errors, **settings):
    def simulate(random):
        x = draw_x(random)
        return {"x": x, "y": 1 + 0.5 * x + draw_errors(random, x)}

    experiment = {"model": "y = a + s*x", "parameters": {"a": "free", "s": "free"}} | settings
    return Case(simulate, 0.5, experiment, _slope)


def _pair(random):
    x = random.standard_normal(15)
    return {"x": x, "y": 0.5 * x + np.sqrt(0.75) * random.standard_normal(15)}


def _two_series(random):
    x = _arma(random, [0.6], size=150)
    return {
        "t": np.arange(150),
        "x": x,
        "y": 0.5 * x + np.sqrt(0.75) * _arma(random, [0.6], size=150),
    }


def _subjects(random):
    sizes = np.array([3, 4, 5, 6, 7, 8, 4, 5, 6, 9, 3, 6])
    subject = np.repeat(np.arange(sizes.size), sizes)
    return {
        "subject": subject,
        "x": random.standard_normal(12)[subject] + random.standard_normal(subject.size),
    }


def _curve(random):
    dose = np.repeat(np.geomspace(0.1, 300, 8), 3)
    response = 100 * dose / (dose + 5)
    return {"dose": dose, "y": response + (2 + 0.06 * response) * random.standard_normal(24)}


def _garch(random):
    x, variance = np.zeros(400), 1.0
    for step, shock in enumerate(random.standard_normal(400)):
        x[step] = np.sqrt(variance) * shock
        variance = 0.1 + 0.15 * x[step] ** 2 + 0.75 * variance
    return signal.lfilter([1], [1, -0.4], x)[200:]


def _years(random):
    return np.arange(134.0)


def _peaks(excesses: int) -> Case:
    share, tail = excesses / 7300, stats.genpareto(0.15, loc=1)
    settings = {"distribution": "gpd", "threshold": 1, "per_year": 365}
    return Case(
        lambda r: {"x": np.where(r.random(7300) < share, tail.rvs(7300, r), r.random(7300))},
        tail.isf(1 / (36_500 * share)),
        {"statistics": {"s": "return_level(x, 100)"}} | settings,
    )


def _seasons(random: Random) -> dict[str, np.ndarray]:
    return {"x": 2 * np.cos(np.pi * np.arange(180) / 6) + _arma(random, [0.4], size=180)}


CASES = {
    "Coin, p 0.05, n 20": sample("mean(x)", 0.05, lambda r: r.binomial(1, 0.05, 20)),
    "Lognormal mean, n 20": sample("mean(x)", np.exp(0.5), lambda r: r.lognormal(size=20)),
    "Correlation 0.5, n 15": Case(_pair, 0.5, {"statistics": {"s": "corr(x, y)"}}, _correlation),
    "Variance, normal, n 26": sample("var(x)", 1, lambda r: r.standard_normal(26)),
    "Variance, exponential, n 26": sample("var(x)", 1, lambda r: r.exponential(size=26)),
    "Series: AR(1) 0.8 mean, n 134": series("mean(x)", 0, lambda r: _arma(r, [0.8])),
    "Series: trend with those errors": line(_years, lambda r, x: _arma(r, [0.8]), time="x"),
    "Normal mean, n 10": sample("mean(x)", 0, lambda r: r.standard_normal(10)),
    "Exponential mean, n 15": sample("mean(x)", 1, lambda r: r.exponential(size=15)),
    "Student t(3) mean, n 30": sample("mean(x)", 0, lambda r: r.standard_t(3, 30)),
    "Lognormal median, n 15": sample("median(x)", 1, lambda r: r.lognormal(size=15)),
    "Exponential 90th percentile, n 60": sample(
        "quantile(x, 0.9)", np.log(10), lambda r: r.exponential(size=60)
    ),
    "Student t(3) trimmed mean, n 25": sample(
        "trimmed_mean(x, 0.2)", 0, lambda r: r.standard_t(3, 25)
    ),
    "Two means, unequal variances, n 10 and 25": Case(
        lambda r: {"x": 3 * r.standard_normal(10), "y": r.standard_normal(25)},
        0,
        {"statistics": {"s": "mean(x) - mean(y)"}},
        lambda x, y: x.mean(-1) - y.mean(-1),
        paired=False,
    ),
    "Two medians, n 15 and 20": Case(
        lambda r: {"x": r.lognormal(size=15), "y": r.lognormal(0, 0.5, 20)},
        0,
        {"statistics": {"s": "median(x) - median(y)"}},
        lambda x, y: np.median(x, -1) - np.median(y, -1),
        paired=False,
    ),
    "Ratio of means, n 25": Case(
        lambda r: {"x": r.gamma(2, size=25), "y": r.gamma(4, size=25)},
        0.5,
        {"statistics": {"s": "mean(x)/mean(y)"}},
        lambda x, y: x.mean(-1) / y.mean(-1),
    ),
    "Mean of 12 clusters": Case(
        _subjects,
        0,
        {"statistics": {"s": "mean(x)"}, "cluster": "subject"},
        lambda s, x: x.mean(-1),
    ),
    "Model: slope, errors grow with x, n 30": line(
        lambda r: r.uniform(0, 10, 30), lambda r, x: x * r.standard_normal(30)
    ),
    "Model: the same, skewed x, n 40": line(
        lambda r: r.exponential(size=40), lambda r, x: (0.2 + x) * r.standard_normal(40)
    ),
    "Model: slope, skewed errors, n 20": line(
        lambda r: r.uniform(0, 10, 20), lambda r, x: r.exponential(size=20)
    ),
    "Model: Hill EC50, unequal variances, n 24": Case(
        _curve, 5, {"model": "y = hill(dose)"}, quantity="ec50"
    ),
    "Series: independent mean, n 50": series("mean(x)", 0, lambda r: r.standard_normal(50)),
    "Series: AR(1) -0.5 mean, n 80": series("mean(x)", 0, lambda r: _arma(r, [-0.5], size=80)),
    "Series: ARMA(1,1) mean, t(3) shocks, n 150": series(
        "mean(x)", 0, lambda r: _arma(r, [0.6], [0.4], 150, lambda n: r.standard_t(3, n))
    ),
    "Series: ARMA(0.9, -0.6) mean, n 200": series(
        "mean(x)", 0, lambda r: _arma(r, [0.9], [-0.6], 200)
    ),
    "Series: MA(2) mean, skewed shocks, n 100": series(
        "mean(x)", 0, lambda r: _arma(r, [], [0.8, 0.5], 100, lambda n: r.exponential(size=n) - 1)
    ),
    "Series: AR(2) cycle mean, n 120": series(
        "mean(x)", 0, lambda r: _arma(r, [1.2, -0.6], size=120)
    ),
    "Series: AR-GARCH mean, n 200": series("mean(x)", 0, _garch),
    "Series: AR(1) 0.6 median, n 120": series("median(x)", 0, lambda r: _arma(r, [0.6], size=120)),
    "Series: AR(1) 0.6 variance, n 150": series(
        "var(x)", 1 / 0.64, lambda r: _arma(r, [0.6], size=150)
    ),
    "Series: correlation of two, n 150": Case(
        _two_series,
        0.5,
        {"statistics": {"s": "corr(x, y)"}, "time": "t"},
        lambda t, x, y: _correlation(x, y),
    ),
    "Series: mean round a trend, n 134": series(
        "mean(x)", 6.65, lambda r: 0.1 * np.arange(134) + _arma(r, [0.6])
    ),
    "Series: trend, AR errors that grow": line(
        _years, lambda r, x: (0.3 + (x / 60) ** 2) * _arma(r, [0.5]), time="x"
    ),
    "GEV 100-year level, n 60": Case(
        lambda r: {"x": stats.genextreme.rvs(-0.1, size=60, random_state=r)},
        stats.genextreme.ppf(0.99, -0.1),
        {"statistics": {"s": "return_level(x, 100)"}, "distribution": "gev"},
    ),
    "Generalised Pareto 100-year level, 100 excesses in 20 years": _peaks(100),
    "Generalised Pareto 100-year level, 30 excesses in 20 years": _peaks(30),
    "Series: seasonal share above a limit, 15 years of months": Case(
        _seasons,
        stats.norm.sf(1 - 2 * np.cos(np.pi * np.arange(12) / 6), scale=1 / np.sqrt(0.84)).mean(),
        {"statistics": {"s": "prob(x > 1)"}, "season": 12},
    ),
    "Series: seasonal median, 15 years of months": Case(
        _seasons, 0, {"statistics": {"s": "median(x)"}, "season": 12}
    ),
    "Series: seasonal mean, 5 years of months with gaps": Case(
        lambda r: {"x": np.where(np.arange(60) // 3 % 20 == 7, np.nan, _seasons(r)["x"][:60])},
        -2 * np.cos(np.pi * np.arange(21, 24) / 6).sum() / 57,
        {"statistics": {"s": "mean(x)"}, "season": 12},
    ),
}
