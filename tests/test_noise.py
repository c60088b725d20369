"""`noise: auto`, by measured coverage and against the sandwich formula. Data sets are groups."""

import re

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import runner
from tests.helpers import METHODS, covered, ends, fit, free, rows, stated

DECADES = np.geomspace(1, 100, 30)
DOSES = np.repeat(np.geomspace(0.3, 1000, 8), 3)


def data_sets(x, mu, sd, count, seed=0):
    y = np.random.default_rng(seed).normal(mu, sd, (count, len(x)))
    return pd.DataFrame(
        {"g": np.repeat(np.arange(count), len(x)), "x": np.tile(x, count), "y": y.ravel()}
    )


def proportional_line(count, seed=0):
    return data_sets(DECADES, 1 + 2 * DECADES, 0.1 * (1 + 2 * DECADES), count, seed)


def line(data, **settings):
    return fit("y = a + b*x", data, free("a", "b"), **settings)


def widths(found):
    return (found["ci_high"] - found["ci_low"]).to_numpy()


def test_proportional_noise_is_covered_and_the_estimates_stay():
    data = proportional_line(1000)
    found, textbook = (
        rows(line(data, group="g", noise=each)).loc["b"] for each in ("auto", "stated")
    )
    assert 0.93 < covered(found, 2) < 0.99 and covered(textbook, 2) < 0.7
    assert list(found["estimate"]) == list(textbook["estimate"])


def test_a_posterior_covers_it_too():
    found = rows(line(proportional_line(120), group="g", method="mcmc", N=1600))
    assert covered(found.loc["b"], 2) > 0.88 and covered(found.loc["a"], 1) > 0.88


@pytest.mark.parametrize("sd", [lambda mu: 0.1 * mu, lambda mu: 9 - 0.08 * mu, lambda mu: 4])
def test_a_hill_curve_is_covered_whatever_its_noise(sd):
    mu = 10 + 90 / (1 + (15 / DOSES) ** 1.2)
    found = rows(fit("y = hill(x)", data_sets(DOSES, mu, sd(mu), 1000), group="g", ecx=[]))
    for name, truth in {"bottom": 10, "top": 100, "ec50": 15, "slope": 1.2}.items():
        assert covered(found.loc[name], truth) > 0.925


def test_constant_noise_costs_little_width_and_gets_no_note():
    data = data_sets(DECADES, 1 + 2 * DECADES, 3, 500)
    found, textbook = (line(data, group="g", noise=each) for each in ("auto", "stated"))
    assert np.mean(widths(rows(found).loc["b"]) / widths(rows(textbook).loc["b"])) < 1.08
    assert not any("scatter" in note for note in found.notes)


@pytest.mark.parametrize("shared", [False, True])
def test_many_rows_get_the_sandwich_error_even_if_no_shape_fits(shared):
    random = np.random.default_rng(0)
    x, z = random.normal(size=(2, 4000))
    data = pd.DataFrame(
        {"x": x, "z": z, "g": np.arange(4000) % 2, "y": 3 * z + x + random.normal(0, np.abs(x))}
    )
    settings = {"group": "g", "shared": ["b", "c"]} if shared else {}
    result = fit("y = a + b*x + c*z", data, free(*"abc"), **settings)
    design = np.c_[x, z, data.g, 1 - data.g] if shared else np.c_[x, z, np.ones(4000)]
    influence = np.linalg.pinv(design)
    residuals = data.y - design @ influence @ data.y
    assert rows(result).loc["b", "se"] == approx(np.linalg.norm(influence[0] * residuals), rel=0.01)


def test_the_note_names_weights_that_work_as_typed():
    data = proportional_line(1)
    (note,) = line(data).notes
    assert "in proportion" in note and "lognormal" in note
    better = line(data, weights=re.search(r"weights: (.*), would", note)[1])
    assert not better.notes and rows(better).loc["b", "se"] < rows(line(data)).loc["b", "se"] / 1.5


def test_outliers_are_judged_by_the_scatter_where_they_lie():
    data = proportional_line(300)
    found, textbook = (
        line(data, group="g", noise=each).tables["residuals"] for each in ("auto", "stated")
    )
    assert (
        found.groupby("group")["outlier"].any().mean()
        < 0.04
        < 0.3
        < textbook["outlier"].sum() / 300
    )
    weighted = data[:30].assign(y=lambda d: d.y * np.where(d.index == 8, 2.5, 1))
    assert list(line(weighted, weights="1/x").tables["residuals"].query("outlier")["row"]) == [9]


@pytest.mark.parametrize("x", [10.0, 70.0])
def test_unknowns_and_prediction_bands_follow_the_scatter(x):
    data = proportional_line(240)
    readings = stats.norm.ppf((np.arange(8) + 0.5) / 8, 1 + 2 * x, 0.1 * (1 + 2 * x))
    result = line(data, group="g", unknowns={f"u{n}": each for n, each in enumerate(readings)})
    hits = result.estimates[result.estimates["name"].str.startswith("x[")]
    assert covered(hits, x) > 0.93
    band = result.tables["curve"]
    predicted = band[(band["x"] - x).abs() == (band["x"] - x).abs().min()]
    law = stats.norm(1 + 2 * predicted["x"], 0.1 * (1 + 2 * predicted["x"]))
    assert (
        0.93
        < np.mean(law.cdf(predicted["prediction_high"]) - law.cdf(predicted["prediction_low"]))
        < 0.995
    )


class TestOverdispersion:
    def counts(self, theta, count):
        x, random = np.tile(np.linspace(0, 4, 24), count), np.random.default_rng(0)
        y = random.poisson(100 * np.exp(-0.5 * x) * random.gamma(theta, 1 / theta, x.size))
        return pd.DataFrame({"g": np.repeat(np.arange(count), 24), "x": x, "y": y})

    def decay(self, data, **settings):
        return fit("y = a*exp(-k*x)", data, free("a", "k"), likelihood="poisson", **settings)

    def test_it_is_covered(self):
        data = self.counts(8, 600)
        found, textbook = (
            rows(self.decay(data, group="g", noise=each)).loc["k"] for each in ("auto", "stated")
        )
        assert 0.92 < covered(found, 0.5) < 0.985 and covered(textbook, 0.5) < 0.7
        assert (textbook["verdict"] == "caution").mean() > 0.95

    @METHODS
    def test_every_method_allows_for_it_and_says_so(self, method):
        data = self.counts(8, 1)
        found, textbook = (
            self.decay(data, method=method, noise=each) for each in ("auto", "stated")
        )
        assert rows(found).loc["k", "se"] > 1.8 * rows(textbook).loc["k", "se"]
        assert any("negative_binomial" in note for note in found.notes)

    def test_counts_that_scatter_less_keep_the_stated_interval(self):
        data = {"x": [0, 1, 2, 3, 4], "y": [100, 61, 37, 22, 14]}
        found, textbook = (
            rows(self.decay(data, noise=each)).loc["k"] for each in ("auto", "stated")
        )
        assert ends(found) == approx(ends(textbook))

    def test_a_prediction_band_of_counts_holds_them(self):
        band = self.decay(self.counts(1e6, 1), noise="stated").tables["curve"]
        law = stats.poisson(band["fitted"])
        assert law.cdf(band["prediction_high"]) - law.cdf(band["prediction_low"]) == approx(
            0.96, abs=0.025
        )


class TestControls:
    SETTINGS = {
        "normalize": {"zero": "level == 0", "hundred": "level == 100", "by": "g"},
        "group": "g",
    }

    def plates(self, count):
        samples = data_sets(DOSES, 100 / (1 + 15 / DOSES), 5, count)
        level = np.repeat([0, 100], 3)
        controls = data_sets(level, level, 5, count, seed=1).rename(columns={"x": "level"})
        return pd.concat([samples, controls])

    @pytest.mark.parametrize(
        ("method", "count", "size"),
        [("fit", 800, None), ("bootstrap", 150, 400), ("mcmc", 100, 1600)],
    )
    def test_their_error_reaches_the_interval(self, method, count, size):
        data, fixed = self.plates(count), {"bottom": 0, "top": 100}
        found = rows(
            fit("y = hill(x)", data, fixed, method=method, N=size, ecx=[], **self.SETTINGS)
        )
        textbook = rows(stated("y = hill(x)", data, fixed, **self.SETTINGS))
        assert covered(found.loc["ec50"], 15) > 0.91 > 0.85 > covered(textbook.loc["ec50"], 15)

    def test_with_free_plateaus_it_moves_only_those(self):
        data = self.plates(1)
        found, raw = rows(fit("y = hill(x)", data, **self.SETTINGS)), rows(fit("y = hill(x)", data))
        assert found.loc["ec50", "se"] == approx(raw.loc["ec50", "se"], rel=0.01)
        assert found.loc["top", "se"] > 1.2 * raw.loc["top", "se"]


@pytest.mark.parametrize("noise", ["auto", "stated"])
def test_draws_follow_lopsided_intervals_and_their_ridge(noise):
    data = {"x": [0.5, 1, 2, 3, 4, 5], "y": [0.6, 0.85, 1.9, 2.2, 3.1, 3.2]}
    result = fit(["y = V*x/(K + x)", "at3 = V*3/(K + 3)"], data, free("V", "K"), noise=noise)
    draws, found = result.tables["draws"], rows(result)
    for name in draws:
        low, high = ends(found.loc[name])
        assert ((draws[name] < low).mean(), (draws[name] > high).mean()) == approx(
            (0.025, 0.025), abs=0.004
        )
    assert list(draws["at3"]) == approx(list(draws["V"] * 3 / (draws["K"] + 3)))


def test_draws_of_a_small_count_stay_above_zero():
    result = fit("y = m", {"y": [1, 0, 2, 0, 1]}, free("m"), likelihood="poisson")
    draws = result.tables["draws"]["m"]
    assert draws.min() >= 0 and list(draws.quantile([0.025, 0.975])) == approx(
        ends(rows(result).loc["m"]), rel=0.03
    )


def test_a_bootstrap_covers_a_parameter_that_rests_on_one_row():
    x = np.tile(np.linspace(0, 10, 12), 200)
    y = 100 * np.exp(-0.35 * x) + np.random.default_rng(0).normal(0, 3, x.size)
    data = pd.DataFrame({"g": np.repeat(range(200), 12), "x": x, "y": y})
    parameters = {"a": "free", "k": [0.01, 5]}
    result = fit("y = a*exp(-k*x)", data, parameters, method="bootstrap", group="g", N=199)
    assert covered(rows(result).loc["a"], 100) > 0.91


def test_a_bootstrap_keeps_to_hard_bounds():
    bottom = rows(runner.run("lc50", method="bootstrap", N=499, interval="basic")).loc["bottom"]
    assert bottom["ci_low"] == 0 < bottom["estimate"]
