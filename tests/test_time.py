"""Inputs drawn in time, resampled forcing, period statistics and recurrences."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import integrate, stats

import runner
from tests.helpers import NORMAL, agrees, covered, needs_reference_data, only, rows, simulate, table

STEPS = {"time": "hour", "interpolation": "step"}
AIRSHED = ["dC/dt = q + 0.18*wind*(8 - C) - 0.02*C", "C(0) = 8", "hourly = period_mean(C, 1)"]
BAD_DAYS = "count_periods(period_mean(C, 24) > 30)"
HOURLY = NORMAL | {"every": 1}


def weather(days, seed=0):
    wind = np.random.default_rng(seed).gamma(2, 1.5, 24 * days)
    return pd.DataFrame({"hour": np.arange(wind.size), "wind": wind})


def values(model, outputs, parameters=None, **settings):
    statistics = {each: f"mean({each})" for each in outputs}
    return list(simulate(statistics, parameters, model, N=2, **settings).estimates["estimate"])


def hourly_means(wind, q=9):
    level, means = 8.0, []
    for each in wind:
        loss = 0.18 * each + 0.02
        steady = (q + 1.44 * each) / loss
        means.append(steady - (level - steady) * np.expm1(-loss) / loss)
        level = steady + (level - steady) * np.exp(-loss)
    return np.array(means)


@needs_reference_data
def test_a_real_year():
    outputs = {
        "time_mean(C)": 19.8296,
        BAD_DAYS: 8,
        "nth_highest(period_max(hourly, 24), 4)": 54.7965,
        "time_quantile(hourly, 0.99)": 42.1266,
    }
    settings = {"data": table("jfk_wind_2013.csv"), "time": 8712}
    found = values(AIRSHED, outputs, {"q": 9}, forcing=STEPS, **settings)
    assert found == approx(list(outputs.values()), abs=1e-4)
    days = {"days": f"mean({BAD_DAYS})", "breach": f"prob({BAD_DAYS} > 7)"}
    forcing = STEPS | {"resample": {"block": 24}}
    found = rows(simulate(days, {"q": 9}, AIRSHED, forcing=forcing, N=8192, **settings))
    # From 100,000 years of a plain loop.
    assert agrees(found.loc["days"], 4.395) and agrees(found.loc["breach"], 0.0793)


@pytest.mark.parametrize("term", ["", " + 1e-12*C^2"], ids=["exact", "adaptive"])
@pytest.mark.parametrize("draws", [1, 3000])
def test_period_statistics_match_a_plain_loop(term, draws):
    data = weather(20).iloc[:-5]
    means = hourly_means(data["wind"])
    days = means[: 19 * 24].reshape(19, 24)
    outputs = {
        "count_periods(period_mean(C, 24) > 27)": np.sum(days.mean(axis=1) > 27),
        "nth_highest(period_max(hourly, 24), 3)": np.sort(days.max(axis=1))[-3],
        "nth_highest(hourly, 470)": np.sort(means)[-470],
        "time_quantile(hourly, 0.9)": np.quantile(means, 0.9),
        "time_quantile(hourly, 0.13)": np.quantile(means, 0.13),
        "time_mean(period_min(hourly, 24))": days.min(axis=1).mean(),
        "time_max(period_mean(hourly^2, 24))": (days**2).mean(axis=1).max(),
        "time_of_max(hourly)": means.argmax(),
        "final(period_mean(C, 24))": days[-1].mean(),
    }
    statistics = {each: f"mean({each})" for each in outputs}
    model, q = [AIRSHED[0] + term, *AIRSHED[1:]], {"q": [9, 9 + 1e-12]}
    result = simulate(statistics, q, model, data=data, forcing=STEPS, time=len(data), N=draws + 1)
    assert list(result.estimates["estimate"]) == approx(list(outputs.values()), rel=2e-6)


def test_peaks_within_periods():
    outputs = ["time_of_max(x)", "nth_highest(period_max(x, 4), 2)", "time_max(period_min(x, 4))"]
    found = values(["dx/dt = exp(-t/9)*(cos(t) - sin(t)/9)", "x(0) = 0"], outputs, time=12)
    t = np.linspace(0, 12, 300_001)
    x = np.exp(-t / 9) * np.sin(t)
    periods = [x[100_000 * n : 100_000 * (n + 1) + 1] for n in range(3)]
    expected = np.arctan(9), sorted(map(max, periods))[1], max(map(min, periods))
    assert found == approx(expected, rel=1e-4)


@given(st.floats(-0.9, 0.9), st.integers(2, 12))
def test_the_sum_of_an_autoregression_has_its_variance(rho, steps):
    lags = np.abs(np.subtract.outer(np.arange(steps), np.arange(steps)))
    z = {"z": HOURLY | {"autocorrelation": rho}}
    row = only(simulate("mean(integral(z)^2)", z, time=steps, N=2000, sampler="random"))
    assert agrees(row, (rho**lags).sum())


def test_drawn_inputs_have_their_law_and_correlation():
    inputs = {
        "a": {"dist": "gamma", "shape": 2, "scale": 3, "every": 2, "autocorrelation": 0.5},
        "b": {"range": [0, 1], "every": 2, "autocorrelation": 0.6},
        "c": {"range": [0, 1], "every": 2},
    }
    statistics = {
        "tail": "mean(time_mean(a > 20))",
        "ranks": "mean(time_mean(12*(b - 0.5)*(c - 0.5)))",
        "held": "mean(time_max(period_max(a, 2) - period_min(a, 2)))",
    }
    result = simulate(statistics, inputs, time=100, N=4000, correlations=[["b", "c", 0.5]])
    found = rows(result)
    assert agrees(found.loc["tail"], stats.gamma(2, scale=3).sf(20))
    assert agrees(found.loc["ranks"], 0.5)
    assert found.loc["held", "estimate"] == approx(0, abs=1e-9)
    assert result.tables["inputs"]["drawn"].str.startswith("every 2").all()


def test_intervals_cover_when_draws_have_thousands_of_dimensions():
    model, inputs = ["dx/dt = z", "x(0) = m"], {"z": HOURLY, "m": NORMAL}
    found = [
        only(simulate("prob(final(x) > 30)", inputs, model, time=2000, N=512, seed=seed))
        for seed in range(100)
    ]
    assert covered(pd.DataFrame(found), stats.norm.sf(30 / np.sqrt(2001))) >= 0.87


def test_resampled_blocks_are_whole_and_near():
    hour = np.arange(240)
    data = pd.DataFrame({"hour": hour, "a": hour, "b": 2 * hour})
    statistics = {
        "far": "max(time_max(abs(period_mean(a - floor(t), 1))))",
        "broken": "max(time_max(period_max(a, 24) - period_min(a, 24)))",
        "apart": "max(time_max(abs(b - 2*a)))",
        "first": "mean(final(a))",
    }
    forcing = STEPS | {"resample": {"block": 24, "within": 48}}
    found = rows(simulate(statistics, None, data=data, forcing=forcing, time=240, N=1000))
    assert list(found["estimate"][:3]) == approx([48, 23, 0])
    assert agrees(found.loc["first"], 239 - 24)


def test_a_resampled_series_may_outlast_its_record():
    data, forcing = weather(5), {"time": "hour", "resample": {"block": 24}}
    row = only(simulate("mean(time_mean(wind))", None, data=data, forcing=forcing, time=480))
    assert agrees(row, np.trapezoid(data["wind"][:97]) / 96)


def test_savings():
    statistics = {"mean": "mean(w)", "median": "median(w)", "poor": "prob(w < 400)"}
    model = ["W(t+1) = W*(1 + r) + 10", "W(0) = 100", "w = final(W)"]
    r = {"r": {"dist": "normal", "mean": 0.05, "sd": 0.15, "every": 1}}
    found = rows(simulate(statistics, r, model, time=30))
    assert agrees(found.loc["mean"], 300 * 1.05**30 - 200)
    assert agrees(found.loc["median"], 900.3) and agrees(found.loc["poor"], 0.0803)


def test_ricker():
    model = ["X(t+1) = X*exp(r*(1 - X/100))", "X(0) = 10"]
    row = only(simulate("prob(time_max(X) > 150)", {"r": [1.5, 2.6]}, model, time=50))
    assert row["estimate"] == approx(0.366, abs=1e-3)


def test_states_of_a_recurrence_step_together():
    model = ["a(t+1) = b", "b(t+1) = a(t) + b", "a(0) = 0", "b(0) = 1"]
    outputs = ["final(a)", "integral(a)", "time_max(a)", "time_max(period_mean(a, 5))"]
    outputs += ["time_max(rolling_mean(a, 2))"]
    assert values(model, outputs, time=10) == approx([55, 88, 55, 81 / 5, 55 / 2])


@pytest.mark.parametrize("method", ["fit", "bootstrap", "mcmc"])
def test_a_recurrence_is_fitted(method):
    year = np.arange(15)
    counts = 40 + (5 - 40) * 0.8**year + np.random.default_rng(0).normal(0, 0.5, 15)
    shared = {"method": method, "data": pd.DataFrame({"year": year, "n": counts}), "N": 2000}
    shared |= {"parameters": {"a": [0, 1], "b": [0, 20], "n0": [0, 20]}}
    stepped = runner.run(shared | {"model": ["n(t+1) = a*n + b", "n(0) = n0"], "time": "year"})
    closed = runner.run(shared | {"model": "n = b/(1 - a) + (n0 - b/(1 - a))*a^year"})
    for name in ("a", "b", "n0"):
        first, second = rows(stepped).loc[name], rows(closed).loc[name]
        assert first["estimate"] == approx(second["estimate"], abs=0.2 * second["se"])
        assert first["se"] == approx(second["se"], rel=0.35)


def test_a_rolling_mean_of_a_drawn_input():
    row = only(simulate("mean(final(rolling_mean(z, 8))^2)", {"z": HOURLY}, time=20, N=4000))
    assert agrees(row, 1 / 8)


def test_a_stiff_model_with_a_drawn_input():
    model = ["dx/dt = 1e5*(exp(z) - x^2)", "x(0) = 1"]
    assert agrees(
        only(simulate("mean(final(x))", {"z": HOURLY}, model, time=3, N=600)), np.exp(1 / 8)
    )


def test_sloping_forcing_with_periods():
    data = weather(2)
    path = integrate.solve_ivp(
        lambda t, y: [9 + 0.18 * np.interp(t, *data.T.to_numpy()) * (8 - y[0]) - 0.02 * y[0], y[0]],
        (0, 40),
        [8, 0],
        t_eval=np.arange(0, 41, 10),
        rtol=1e-10,
        max_step=0.1,
    )
    found = values(
        AIRSHED, ["time_max(period_mean(C, 10))"], {"q": 9}, data=data, forcing="hour", time=40
    )
    assert found == approx([np.diff(path.y[1]).max() / 10], rel=1e-5)


YEAR = {
    "method": "simulate",
    "model": [*AIRSHED, f"days = {BAD_DAYS}", "mean_level = time_mean(C)"],
    "parameters": {
        "q": {"dist": "lognormal", "median": "level", "sigma_log": 0.3, "every": 1},
        "level": [7, 11],
    },
    "statistics": {"breach": "prob(days > 3)"},
    "data": weather(15),
    "forcing": STEPS | {"resample": {"block": 24}},
    "time": 360,
    "N": 2048,
}


def test_workers_do_not_change_the_numbers():
    one, two = (runner.run(YEAR, workers=count) for count in (1, 2))
    pd.testing.assert_frame_equal(one.estimates, two.estimates, check_exact=True)
    pd.testing.assert_frame_equal(one.tables["draws"], two.tables["draws"], check_exact=True)


def test_scenarios_share_their_series():
    found = runner.run(YEAR, scenarios={"same": {"level": [7, 11]}}).estimates
    assert found["estimate"].iloc[-1] == 0


def test_solve_and_precision():
    fixed = YEAR | {"parameters": YEAR["parameters"] | {"level": 9}}
    goal = {"parameter": "level", "target": 0.2, "range": [5, 12]}
    level = rows(runner.run(fixed, solve=goal)).loc["level"]
    assert level["verdict"] == "ok" and level["ci_low"] < level["estimate"] < level["ci_high"]
    row = only(runner.run(fixed, precision=0.03, seed=1, **{"parameters.level": level["estimate"]}))
    assert row["ci_high"] - row["ci_low"] <= 0.06 * row["estimate"]
    assert row["estimate"] == approx(0.2, abs=0.04)


def test_sensitivity_counts_a_series_as_one_input():
    model, inputs = ["y = integral(z) + m"], {"z": HOURLY, "m": NORMAL}
    found = simulate("mean(y)", inputs, model, time=3, sensitivity="y", N=20_000)
    shares = found.tables["sensitivity"].set_index("input")
    assert shares.loc[["z", "m"], "total"].tolist() == approx([0.75, 0.25], abs=0.03)


def test_a_saved_year_verifies(tmp_path, cli):
    folder = runner.run(YEAR).save(tmp_path / "year")
    assert cli("verify", folder)[0] == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sampler": "importance"}, "cannot steer"),
        ({"statistics": "mean(period_mean(C, 24))"}, "changes with time"),
        ({"statistics": "mean(q)"}, "'q' changes with time"),
        ({"statistics": "mean(nth_highest(C, 2))"}, "one value for each period"),
        ({"statistics": "mean(nth_highest(period_mean(C, 24), 16))"}, "from 1 to 15"),
        ({"statistics": "mean(time_max(period_max(period_mean(C, 5), 24)))"}, "whole number"),
        ({"statistics": "mean(time_max(period_mean(C, 1000)))"}, "periods of 1000"),
        ({"statistics": "mean(time_max(period_mean(C, 24) - C))"}, "C changes within"),
        ({"correlations": [["q", "level", 0.5]]}, "equally often"),
        ({"nested": True, "uncertain": ["q"]}, "redrawn in time"),
        ({"forcing": STEPS | {"resample": {"block": 300}}}, "two whole blocks"),
        ({"solver": "euler", "dt": 2}, "would skip"),
        ({"parameters.level": NORMAL | {"every": 1}, "parameters.q.every": None}, "needs every"),
        ({"time": None}, "needs its span"),
    ],
)
def test_what_cannot_be_done_is_refused(change, message):
    with pytest.raises(runner.InputError, match=message):
        runner.run(YEAR, **change)
