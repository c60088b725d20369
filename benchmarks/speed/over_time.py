"""Races of models that run through a long time, or have many states."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
from scipy import linalg

from benchmarks.speed.race import Race, race, run

DAYS, DRAWS = 365, 4096
WIND = np.random.default_rng(0).gamma(4, 1.3, 24 * DAYS).round(2)
WEATHER = pd.DataFrame({"hour": np.arange(WIND.size), "wind": WIND})
AIRSHED = ["dC/dt = q + 0.18*wind*(8 - C) - k*C", "C(0) = 8"]
DAILY = {
    "days": "mean(count_periods(period_mean(C, 24) > 30))",
    "peak": "mean(nth_highest(period_max(period_mean(C, 1), 24), 4))",
}
STEPS = {"time": "hour", "interpolation": "step"}
BY_HOUR = "a NumPy loop over the hours"


def _year(parameters: dict, statistics: dict, forcing: dict) -> Callable[[], object]:
    experiment = {"model": AIRSHED, "parameters": parameters, "statistics": statistics}
    return run("simulate", experiment, data=WEATHER, forcing=forcing, time=WIND.size, N=DRAWS)


def _hourly_means(hours: Iterable[tuple]) -> Iterable[np.ndarray]:
    """From each hour's emission, wind and decay; each step is exact."""
    level = 8.0
    for emission, wind, decay in hours:
        loss = 0.18 * wind + decay
        steady, kept = (emission + 1.44 * wind) / loss, np.exp(-loss)
        gap = level - steady
        level = steady + gap * kept
        yield steady + gap * (1 - kept) / loss


def _daily_statistics(hours: Iterable[tuple]) -> tuple[float, float]:
    means, day = iter(_hourly_means(hours)), np.empty((24, DRAWS))
    bad_days, peaks = np.zeros(DRAWS), np.empty((DAYS, DRAWS))
    for peak in peaks:
        for hour in day:
            hour[:] = next(means)
        bad_days += day.mean(axis=0) > 30
        peak[:] = day.max(axis=0)
    return bad_days.mean(), np.partition(peaks, -4, axis=0)[-4].mean()


@race("Airshed under a year of hourly forcing, N 4,096")
def forced_year() -> Race:
    def peer():
        emission = np.random.default_rng(0).uniform(6, 12, DRAWS)
        return sum(_hourly_means((emission, wind, 0.02) for wind in WIND)).mean() / WIND.size

    ours = _year({"q": [6, 12], "k": 0.02}, {"m": "mean(time_mean(C))"}, STEPS)
    return Race(ours, peer, BY_HOUR, 2)


@race("That year with an uncertain decay rate too")
def forced_year_of_uncertain_decay() -> Race:
    def peer():
        emission, decay = np.random.default_rng(0).uniform([6, 0.01], [12, 0.03], (DRAWS, 2)).T
        return sum(_hourly_means((emission, wind, decay) for wind in WIND)).mean() / WIND.size

    ours = _year({"q": [6, 12], "k": [0.01, 0.03]}, {"m": "mean(time_mean(C))"}, STEPS)
    return Race(ours, peer, BY_HOUR, 2)


@race("That year with emissions drawn hourly, and daily statistics")
def drawn_year() -> Race:
    def hours():
        random = np.random.default_rng(0)
        score = random.standard_normal(DRAWS)
        for wind in WIND:
            yield 9 * np.exp(0.3 * score), wind, 0.02
            score = 0.8 * score + 0.6 * random.standard_normal(DRAWS)

    q = {"dist": "lognormal", "median": 9, "sigma_log": 0.3, "every": 1, "autocorrelation": 0.8}
    ours = _year({"q": q, "k": 0.02}, DAILY, STEPS)
    return Race(ours, lambda: _daily_statistics(hours()), BY_HOUR, 2)


@race("That year from resampled days, with daily statistics")
def resampled_year() -> Race:
    def hours():
        for days in np.random.default_rng(0).integers(DAYS, size=(DAYS, DRAWS)):
            yield from ((9, WIND[24 * days + hour], 0.02) for hour in range(24))

    ours = _year({"q": 9, "k": 0.02}, DAILY, STEPS | {"resample": {"block": 24}})
    return Race(ours, lambda: _daily_statistics(hours()), BY_HOUR, 2)


@race("A chain of 100 linear boxes, N 1,024")
def chain_of_boxes() -> Race:
    def peer():
        flows = np.random.default_rng(0).uniform([1, 0.01], [3, 0.05], (1024, 2))
        passed = np.eye(100, k=-1) - np.eye(100)
        return np.mean([linalg.expm(50 * (u * passed - k * np.eye(100)))[-1, 0] for u, k in flows])

    model = ["dC1/dt = -(u + k)*C1", "C1(0) = 1"]
    for box in range(2, 101):
        model += [f"dC{box}/dt = u*(C{box - 1} - C{box}) - k*C{box}", f"C{box}(0) = 0"]
    experiment = {
        "model": model,
        "parameters": {"u": [1, 3], "k": [0.01, 0.05]},
        "statistics": {"m": "mean(final(C100))"},
    }
    return Race(run("simulate", experiment, time=50, N=1024), peer, "SciPy's expm in a loop", 2)
