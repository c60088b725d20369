"""Searches and profiles on badly scaled, periodic and barely determined models."""

import numpy as np
import pytest
from pytest import approx
from scipy import integrate, optimize, stats

import runner
from tests.helpers import ends, fit, free, only, rows, stated


def noisy(mean, sd):
    return np.random.default_rng(0).normal(mean, sd)


@pytest.mark.parametrize("seed", [0, 1, 2])
class TestSearch:
    def test_a_constant_in_si_units(self, seed):
        volts = np.linspace(0.3, 0.6, 12)
        data = {"v": volts, "i": noisy(np.exp(1.6e-19 * volts / 4.1e-21 - 20), 0.05)}
        found = rows(fit("i = a*exp(q*v/4.1e-21)", data, free("a", "q"), seed=seed))
        assert found.loc["q", "estimate"] == approx(1.6e-19, rel=0.02)

    @pytest.mark.parametrize("model", ["k/(1 + a*exp(-r*t))", "k*exp(-a*exp(-r*t))"])
    def test_calendar_years_give_the_fit_of_centred_ones(self, seed, model):
        year = np.arange(1970, 2025, 4.0)
        y = noisy(500 * np.exp(-np.exp(-0.11 * (year - 1990))), 6)
        raw, centred = (
            rows(stated(f"y = {model}", {"t": t, "y": y}, free(*"kar"), seed=seed))
            for t in (year, year - 1990)
        )
        for name in "kr":
            assert ends(raw.loc[name]) == approx(ends(centred.loc[name]), rel=2e-3)
        assert 1e50 < raw.loc["a", "ci_low"] < raw.loc["a", "ci_high"]

    @pytest.mark.parametrize(("spacing", "w"), [(1, 0.9), (0.01, 120), (50, 0.004)])
    def test_of_all_aliases_the_lowest_frequency(self, seed, spacing, w):
        x = spacing * np.arange(50)
        data = {"x": x, "y": noisy(3 * np.cos(w * x + 1), 0.3)}
        found = rows(fit("y = a*cos(w*x + p)", data, free(*"awp"), seed=seed))
        assert abs(found.loc["w", "estimate"]) == approx(w, rel=0.03)

    def test_an_ode_over_many_cycles(self, seed):
        t, truth = np.arange(60.0), {"a": 0.7, "b": 0.03, "c": 0.6, "d": 0.02}

        def rates(_, state, a, b, c, d):
            return state * [a - b * state[1], d * state[0] - c]

        path = integrate.solve_ivp(
            rates, (0, 59), [50, 8], t_eval=t, args=truth.values(), rtol=1e-9
        )
        data = {"t": t} | dict(zip("uv", noisy(path.y, 3), strict=True))
        model = ["du/dt = (a - b*v)*u", "dv/dt = (d*u - c)*v", "u(0) = u0", "v(0) = v0"]
        ranges = {
            "a": [0, 5],
            "b": [0, 1],
            "c": [0, 5],
            "d": [0, 1],
            "u0": [1, 100],
            "v0": [1, 100],
        }
        found = rows(fit(model, data, ranges, time="t", seed=seed, interval="wald"))
        assert found.loc[list(truth), "estimate"].tolist() == approx([*truth.values()], rel=0.1)


def test_a_search_that_cannot_settle_says_so():
    x = np.sort(np.random.default_rng(0).uniform(0, 100, 60))
    model = "y = sin(a*x) + sin(b*x) + sin(c*x) + sin(d*x)"
    data = {"x": x, "y": noisy(np.sin(np.outer([310, 520, 770, 930], x)).sum(axis=0), 0.01)}
    result = fit(model, data, dict.fromkeys("abcd", (100, 1000)), N=2000)
    assert "The search may have failed" in only(result)["note"]


def test_a_start_with_bounds_is_a_local_fit():
    x = np.linspace(0, 10, 60)
    data = {"x": x, "y": noisy(np.sin(3 * x), 0.1)}
    local = optimize.minimize_scalar(lambda w: ((data["y"] - np.sin(w * x)) ** 2).sum(), (3.7, 3.8))
    found = only(fit("y = sin(w*x)", data, {"w": {"start": 3.75, "min": 0, "max": 6}}))
    assert found["estimate"] == approx(local.x, rel=1e-4) and local.x > 3.5


@pytest.mark.parametrize("sign", [1, -1])
def test_a_step_bounds_the_slope_from_the_shallow_side(sign):
    x, y = np.array([1, 2, 4, 8, 16, 32, 64.0]), np.array([3, 1, 2, 51, 50, 52, 50.0])
    slope = rows(stated("y = hill(x)", {"x": x, "y": sign * y})).loc["slope"]
    bound, open_end = ends(slope)[::sign]

    def least(steepness):
        shares = (1 / (1 + (mid / x) ** steepness) for mid in np.geomspace(4, 8, 2000))
        return min(np.polyfit(share, y, 1, full=True)[1][0] for share in shares)

    assert np.isnan(open_end)
    assert least(abs(bound)) == approx(least(200) * (1 + stats.f.ppf(0.95, 1, 3) / 3), rel=0.01)


def test_a_ratio_along_a_ridge_has_no_bound():
    t = np.arange(10.0)
    data = {"t": t, "y": noisy(np.exp(0.3 * t), 0.1)}
    model = ["y = exp((b - g)*t - 1e-9*b*t^2)", "ratio = b/g"]
    ratio = rows(fit(model, data, {"b": [0, 1], "g": [0, 1]})).loc["ratio"]
    assert ratio["verdict"] == "not_estimable" and np.isnan(ratio["ci_high"])


def test_a_profile_stays_with_its_own_mode():
    t = np.geomspace(0.02, 30, 40)
    data = {"t": t, "y": noisy(50 * np.exp(-5 * t) + 52 * np.exp(-0.1 * t), 1.5)}
    model = "y = a*exp(-j*t) + b*exp(-k*t)"
    either = rows(stated(model, data, free(*"abjk")))
    fast, slow = ("a", "b") if either.loc["j", "estimate"] > 1 else ("b", "a")
    apart = {"j": {"min": 1, "max": 50}, "k": {"min": 0.01, "max": 1}}
    kept_apart = rows(stated(model, data, free("a", "b") | apart))
    assert ends(either.loc[fast]) == approx(ends(kept_apart.loc["a"]), rel=1e-3)
    assert ends(either.loc[slow]) == approx(ends(kept_apart.loc["b"]), rel=1e-3)


@pytest.mark.parametrize(
    ("model", "size", "message"),
    [
        ("y = line(x)", 1e300, "other units"),
        ("y = line(x)", 1e-300, "other units"),
        ("y = hill(x) + hill(x, bottom=0)", 1, "collide"),
    ],
)
def test_refusals(model, size, message):
    with pytest.raises(runner.InputError, match=message):
        fit(model, {"x": size * np.arange(1, 9), "y": np.arange(8)})
