import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import optimize, signal, stats

import runner
from runner.inference.series import automatic_block_length
from runner.methods.bootstrap import engines
from runner.methods.bootstrap.resampled_sums import resampled_sums
from tests.helpers import (
    TWO_COMPOUNDS,
    bootstrap,
    ends,
    fit,
    free,
    needs_reference_data,
    only,
    rows,
    table,
)


def interval(result, kind, name="s"):
    return ends(result.tables["intervals"].set_index(["name", "interval"]).loc[name, kind])


def skewed(size=40, seed=0):
    return np.random.default_rng(seed).gamma(2, size=size)


def autoregression(size, phi, seed=0):
    return signal.lfilter([1], [1, -phi], np.random.default_rng(seed).standard_normal(size + 200))[
        200:
    ]


@needs_reference_data
class TestPublished:
    def test_law(self):
        result = bootstrap("corr(LSAT, GPA)", table("law.csv"), level=0.9, N=50_000)
        assert (only(result)["estimate"], only(result)["se"]) == (
            approx(0.7763745),
            approx(0.13, abs=0.005),
        )
        assert interval(result, "percentile") == approx((0.52, 0.95), abs=0.01)
        assert interval(result, "bca") == approx((0.43, 0.93), abs=0.015)

    @pytest.mark.parametrize("formula", ["var(A)*25/26", "mean((A - mean(A))^2)"])
    def test_spatial(self, formula):
        result = bootstrap(formula, table("spatial.csv"), level=0.9, N=50_000)
        assert only(result)["estimate"] == approx(171.534, abs=1e-3)
        assert result.tables["bias"]["acceleration"][0] == approx(0.06124, abs=1e-5)
        assert interval(result, "bca") == approx((116, 261), abs=4)

    def test_aircondit(self):
        result = bootstrap("mean(hours)", table("aircondit.csv"), N=100_000)
        assert interval(result, "basic") == approx((23.5, 170.8), abs=3)
        assert interval(result, "bca") == approx((57, 226), abs=4)

    @pytest.mark.parametrize(
        "scheme", ["auto", "block", "moving", "circular", "stationary", "tapered"]
    )
    def test_sea_level_allows_for_autocorrelation(self, scheme):
        rate = rows(
            runner.run(
                "sea_level", data=table("CSIRO_Recons_gmsl_yr_2015.csv"), scheme=scheme, N=2000
            )
        ).loc["rate"]
        assert rate["estimate"] == approx(1.59706, abs=1e-5) and rate["se"] > 2 * 0.024
        assert rate["ci_low"] < 1.597 - 0.1 and rate["ci_high"] > 1.597 + 0.1


@pytest.mark.parametrize("kind", ["basic", "percentile", "bca"])
@pytest.mark.parametrize(("formula", "function"), [("mean(x)", np.mean), ("sd(x)", stats.tstd)])
def test_named_intervals_agree_with_scipy(kind, formula, function):
    row = only(bootstrap(formula, {"x": skewed()}, interval=kind, N=40_000))
    theirs = stats.bootstrap((skewed(),), function, method=kind, n_resamples=40_000, rng=1)
    assert ends(row) == approx(theirs.confidence_interval, abs=6 * row["mc_error"])
    assert row["interval"] == kind and row["se"] == approx(theirs.standard_error, rel=0.02)


@pytest.mark.parametrize("kind", ["percentile", "bca", "studentized", "normal"])
def test_the_stated_mc_error_is_the_spread_over_seeds(kind):
    runs = pd.concat(
        [
            bootstrap("mean(x)", {"x": skewed()}, interval=kind, N=2000, seed=n).tables["intervals"]
            for n in range(80)
        ]
    )
    assert runs["mc_error_high"].mean() == approx(runs["ci_high"].std(), rel=0.3)


def test_studentized_is_students_t_for_normal_data():
    x = stats.norm.ppf((np.arange(60) + 0.5) / 60)
    assert ends(only(bootstrap("mean(x)", {"x": x}, N=100_000))) == approx(
        stats.ttest_1samp(x, 0).confidence_interval(), rel=0.02
    )


def test_bias_of_the_plug_in_variance():
    x = skewed(15)
    bias = bootstrap("mean(x^2) - mean(x)^2", {"x": x}, N=200_000).tables["bias"].iloc[0]
    assert bias["bias"] == approx(-x.var() / 15, abs=4 * bias["mc_error"])
    assert bias["bias_corrected"] == approx(bias["estimate"] - bias["bias"])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"strata": "g"},
        {"cluster": "c"},
        *({"scheme": each, "block_length": 7} for each in ("block", "moving", "circular")),
    ],
    ids=str,
)
def test_the_sums_kernel_agrees_with_whole_resamples(settings, monkeypatch):
    x = skewed(60)
    data = {
        "x": x,
        "y": x + skewed(60, 1),
        "g": np.arange(60) % 3,
        "c": np.sqrt(np.arange(60) * 3).astype(int),
    }
    results = []
    for work in (0, np.inf):
        monkeypatch.setattr(engines, "_KERNEL_WORK", work)
        results.append(
            bootstrap(
                "",
                data,
                statistics=["mean(x)", "corr(x, y)", "sum(x)/sum(y)"],
                N=40_000,
                **settings,
            ).estimates
        )
    fast, plain = results
    assert list(fast["se"]) == approx(list(plain["se"]), rel=0.02)
    for end in ("ci_low", "ci_high"):
        assert (abs(fast[end] - plain[end]) < 6 * plain["mc_error"]).all()


def test_the_kernel_draws_rows_uniformly_and_independently():
    counts = resampled_sums(np.eye(7), 1027, 20_000, np.random.default_rng(0))
    assert (counts.sum(axis=0) == 1027).all()
    assert stats.chisquare(counts.sum(axis=1)).pvalue > 1e-4
    assert np.cov(counts) == approx(1027 * (np.eye(7) / 7 - 1 / 49), abs=5)


def test_order_statistics_follow_the_exact_law():
    draws = bootstrap("median(x)", {"x": np.arange(11.0)}).tables["draws"]["s"]
    exact = stats.binom.sf(5, 11, np.arange(1, 12) / 11)
    assert [(draws <= k).mean() for k in range(11)] == approx(exact, abs=0.02)
    x = skewed(30)
    theirs = stats.bootstrap((x,), stats.iqr, n_resamples=20_000, method="percentile", rng=0)
    assert only(bootstrap("iqr(x)", {"x": x}, N=20_000))["se"] == approx(
        theirs.standard_error, rel=0.03
    )


def test_block_schemes_have_their_theoretical_variances():
    x, length = autoregression(120, 0.6), 8
    centred = x - x.mean()
    circular = np.array([centred @ np.roll(centred, lag) for lag in range(120)]) / 120
    lags = np.arange(1, 120)
    variances = {
        "block": x.reshape(-1, length).mean(axis=1).var() / 15,
        "moving": np.convolve(x, np.ones(length) / length, "valid").var() / 15,
        "circular": (circular[0] + 2 * np.maximum(1 - lags / length, 0) @ circular[1:]) / 120,
        "stationary": (
            circular[0] + 2 * ((1 - lags / 120) * (1 - 1 / length) ** lags) @ circular[1:]
        )
        / 120,
    }
    for scheme, variance in variances.items():
        row = only(bootstrap("mean(x)", {"x": x}, scheme=scheme, block_length=length, N=20_000))
        assert row["se"] == approx(np.sqrt(variance), rel=0.02)


@pytest.mark.parametrize("scheme", ["auto", "sieve", "tapered", "stationary", "circular"])
def test_long_run_error_of_a_long_series(scheme):
    x = autoregression(5000, 0.7)
    row = only(
        bootstrap("mean(x)", {"x": x, "t": np.arange(5000)}, time="t", scheme=scheme, N=1000)
    )
    assert row["se"] == approx(1 / 0.3 / np.sqrt(5000), rel=0.2) and row["verdict"] == "ok"


def test_automatic_block_length_nears_its_theoretical_value():
    lengths = [automatic_block_length(autoregression(20_000, 0.5, seed)) for seed in range(10)]
    assert np.mean(lengths) == approx((1.5 * (2 * 0.5 / 0.75) ** 2 * 20_000) ** (1 / 3), rel=0.15)


def test_time_sorts_the_rows_and_keeps_a_trend_out():
    data = pd.DataFrame({"t": np.arange(150), "x": autoregression(150, 0.3) + 0.2 * np.arange(150)})
    ordered, shuffled = (
        bootstrap("mean(x)", each, time="t", N=2000)
        for each in (data, data.sample(frac=1, random_state=0))
    )
    assert ends(only(ordered)) == ends(only(shuffled))
    assert only(ordered)["se"] == approx(1 / 0.7 / np.sqrt(150), rel=0.35) and "trend" in " ".join(
        ordered.notes
    )


@pytest.mark.parametrize(
    ("data", "settings", "words"),
    [
        ({"x": autoregression(200, 0.8)}, {}, "merely sorted"),
        (
            {"x": autoregression(100, 0.3), "t": [*range(50), *range(80, 130)]},
            {"time": "t"},
            "1 gap",
        ),
        (
            {"x": autoregression(100, 0.995), "t": range(100)},
            {"time": "t", "detrend": "none"},
            "unit root",
        ),
        ({"x": np.exp(2 * stats.norm.rvs(size=40, random_state=0))}, {}, "skewed"),
        ({"x": [5] * 8}, {}, "no spread"),
        ({"x": [5]}, {}, "no spread"),
        ({"x": [1, 2, 4]}, {}, "only 3 rows"),
    ],
)
def test_cautions(data, settings, words):
    row = only(bootstrap("mean(x)", data, N=1000, **settings))
    assert row["verdict"] == "caution" and words in row["note"]


def test_median_with_ties():
    row = only(bootstrap("median(x)", {"x": [1, 2, 3, 3, 3, 3, 3, 4, 9]}))
    assert ends(row) == (2, 4) and row["interval"] == "order"


@pytest.mark.parametrize("formula", ["max(x)", "largest(x)"])
def test_a_maximum_has_no_nonparametric_interval(formula):
    row = only(bootstrap(formula, {"x": range(1, 11)}, functions={"largest": np.max}, N=500))
    assert np.isnan(ends(row)).all() and "parametric" in row["note"] and row["estimate"] == 10


def test_a_parametric_maximum_reaches_beyond_the_sample():
    row = only(bootstrap("max(x)", {"x": range(1, 11)}, distribution="uniform"))
    assert ends(row) == approx(20 - (1 + 9 * np.array([0.975, 0.025]) ** 0.1), abs=0.15)


def test_over_long_blocks_are_refused():
    with pytest.raises(runner.InputError, match="too long"):
        bootstrap("mean(x)", {"x": range(10)}, block_length=10)


def test_two_samples_and_their_mirror_image():
    wide = {"a": range(1, 9), "b": [2, 4, 9]}
    long = {"y": [*wide["a"], *wide["b"]], "arm": ["a"] * 8 + ["b"] * 3}
    one, other = (
        only(bootstrap(formula, wide)) for formula in ("mean(a) - mean(b)", "mean(b) - mean(a)")
    )
    assert (one["estimate"], other["estimate"]) == approx((-0.5, 0.5))
    assert ends(one) == approx((-other["ci_high"], -other["ci_low"]))
    assert ends(
        only(bootstrap('mean(y, where=arm == "a") - mean(y, where=arm == "b")', long))
    ) == approx(ends(one))
    assert one["se"] == approx(np.sqrt(np.var(wide["a"]) / 8 + np.var(wide["b"]) / 3), rel=0.03)


def test_rows_are_left_out_only_for_the_columns_used():
    result = bootstrap(
        "", {"x": [1, 2, None, 4, 5], "y": [1, 2, 30, 4, 5]}, statistics=["mean(x)", "mean(y)"]
    )
    assert list(result.estimates["estimate"]) == [3, 8.4] and "1 row left out" in result.notes[0]


def test_coin():
    assert ends(only(bootstrap("mean(x)", {"x": [0] * 20}))) == approx((0, 0.168), abs=5e-4)
    for flips in (20, 50):
        result = runner.run("coin", **{"data.rows": flips})
        heads = round(only(result)["estimate"] * flips)
        assert ends(only(result)) == approx(stats.binomtest(heads, flips).proportion_ci())
        basic = (2 * heads - stats.binom.ppf([0.975, 0.025], flips, heads / flips)) / flips
        assert interval(result, "basic", "p_heads") == approx(basic, abs=1.01 / flips)


@given(
    st.floats(0.01, 1e3),
    st.floats(-1e3, 1e3),
    st.sampled_from(["mean(x)", "median(x)", "trimmed_mean(x, 0.1)"]),
)
def test_intervals_follow_a_change_of_units(scale, shift, formula):
    plain, moved = (
        only(bootstrap(formula, {"x": x}, N=200)) for x in (skewed(12), scale * skewed(12) + shift)
    )
    assert (np.array(ends(moved)) - shift) / scale == approx(ends(plain), rel=1e-6)


def test_a_users_statistic_matches_the_built_in_one():
    own = only(bootstrap("average(x)", {"x": skewed(15)}, functions={"average": np.mean}, N=2000))
    assert (
        ends(own) == approx(ends(only(bootstrap("mean(x)", {"x": skewed(15)}, N=2000))))
        and own["interval"] == "studentized"
    )


def test_clusters_and_groups():
    data = {"x": np.repeat(skewed(12), 5), "c": np.repeat(range(12), 5), "g": ["a"] * 59 + ["b"]}
    assert only(bootstrap("mean(x)", data, cluster="c"))["se"] == approx(
        skewed(12).std() / np.sqrt(12), rel=0.03
    )
    assert list(bootstrap("mean(x)", data, group="g", N=500).estimates["group"]) == ["a", "b"]


def test_decorrelated_keeps_the_covariance():
    x = stats.norm.rvs(size=300, random_state=0)
    y = 100 * (x + stats.norm.rvs(size=300, random_state=1))
    row = only(bootstrap("mean(100*x - y)", {"x": x, "y": y}, scheme="decorrelated"))
    assert row["se"] == approx((100 * x - y).std() / np.sqrt(300), rel=0.03)


def test_parametric_exponential_mean_has_the_gamma_interval():
    x = np.random.default_rng(0).exponential(size=12)
    result = bootstrap("mean(x)", {"x": x}, distribution="exponential", N=40_000)
    assert interval(result, "percentile") == approx(
        stats.gamma.ppf([0.025, 0.975], 12, scale=x.mean() / 12), rel=0.02
    )


def test_gev_return_level_agrees_with_scipy():
    x = stats.genextreme.rvs(-0.1, 30, 5, size=60, random_state=0)
    found = rows(bootstrap("return_level(x, 100)", {"x": x}, distribution="gev", N=400))
    c, location, scale = stats.genextreme.fit(x, -0.1, loc=30, scale=5)
    assert list(found["estimate"]) == approx(
        [stats.genextreme.ppf(0.99, c, location, scale), location, scale, -c], rel=1e-3, abs=1e-3
    )
    low, high = ends(found.loc["s"])
    assert high - found.loc["s", "estimate"] > found.loc["s", "estimate"] - low > 0


class TestModels:
    X = np.linspace(0, 10, 80)
    LINE = pd.DataFrame(
        {"x": X, "y": 1 + 2 * X + (0.1 + X) * stats.norm.rvs(size=80, random_state=0)}
    )

    def run(self, model, data, parameters=None, **settings):
        return fit(model, data, parameters, method="bootstrap", **settings)

    @pytest.mark.parametrize("scheme", ["auto", "wild", "pairs", "residual", "parametric"])
    def test_standard_errors_of_a_slope(self, scheme):
        x, y = self.X - self.X.mean(), self.LINE["y"].to_numpy()
        residuals = y - np.polyval(np.polyfit(x, y, 1), x)
        spread = residuals**2 if scheme in ("auto", "wild", "pairs") else residuals.var()
        row = rows(self.run("y = a + b*x", self.LINE, free("a", "b"), scheme=scheme)).loc["b"]
        assert row["se"] == approx(np.sqrt((x**2 * spread).sum()) / (x @ x), rel=0.05)

    def test_refits_agree_with_a_loop_of_scipy_fits(self):
        def curve(x, a, k):
            return a * np.exp(-k * x)

        random, x = np.random.default_rng(0), np.linspace(0, 5, 20)
        y = curve(x, 5, 0.6) + random.normal(0, 0.3, 20)
        theirs = np.array(
            [
                optimize.curve_fit(curve, x[r], y[r], (5, 0.6))[0]
                for r in random.integers(20, size=(1500, 20))
            ]
        )
        result = self.run(
            ["y = a*exp(-k*x)", "half = log(2)/k"], {"x": x, "y": y}, free("a", "k"), scheme="pairs"
        )
        assert interval(result, "percentile", "half") == approx(
            np.quantile(np.log(2) / theirs[:, 1], [0.025, 0.975]), rel=0.03
        )
        band = result.tables["curve"].iloc[0]
        assert ends(band) == approx(np.quantile(theirs[:, 0], [0.025, 0.975]), rel=0.04)

    def test_failed_refits_are_counted(self):
        data = {"x": [0] * 9 + [1], "y": [*skewed(9), 9]}
        row = rows(self.run("y = a + b*x", data, free("a", "b"), scheme="pairs", N=2000)).loc["b"]
        failed = int(row["note"].split(" of the ")[0].replace(",", ""))
        assert row["verdict"] == "caution" and failed / 2000 == approx(0.9**10, abs=0.04)

    def test_blocks_of_the_raw_series_by_name(self):
        result = runner.run("sea_level", scheme="block", block_length=10, detrend="none", N=1000)
        assert abs(result.tables["draws"]["rate"].mean()) < 0.2 and set(
            result.estimates["verdict"]
        ) == {"caution"}

    @pytest.mark.parametrize("settings", [{}, {"shared": ["top", "bottom"]}, {"loss": "huber"}])
    def test_groups_match_the_fit(self, settings):
        settings = settings | {
            "data.where": TWO_COMPOUNDS,
            "reference": None,
        }
        fitted, resampled = (
            rows(runner.run("plate", **settings, **more)).loc["ec50"]
            for more in ({}, {"method": "bootstrap", "N": 400})
        )
        assert list(resampled["estimate"]) == approx(list(fitted["estimate"]), rel=0.01)
        assert list(resampled["se"]) == approx(list(fitted["se"]), rel=0.5)


def test_check_coverage_finds_the_textbook_shortfall():
    x = stats.lognorm.ppf((np.arange(20) + 0.5) / 20, 1)
    result = bootstrap(
        "mean(x)", {"x": np.random.default_rng(0).permutation(x)}, check_coverage=600
    )
    coverage = result.tables["coverage"].set_index("interval")["coverage"]
    assert list(coverage[["percentile", "bca", "studentized"]]) == approx(
        [0.85, 0.87, 0.92], abs=0.05
    )
    assert (
        interval(result, "calibrated")[1] > interval(result, "percentile")[1]
        and "lognormal" in result.notes[-1]
    )


def test_check_coverage_exposes_ignored_dependence():
    data = {"x": autoregression(134, 0.8), "t": range(134)}
    result = bootstrap(
        "mean(x)", data, time="t", scheme="iid", interval="percentile", check_coverage=200, N=500
    )
    assert result.tables["coverage"]["coverage"][0] == approx(0.48, abs=0.15)


def test_a_subgroups_total_varies_with_its_size():
    data = {"y": [10.0] * 200, "a": np.random.default_rng(0).permutation(["u", "r"] * 100)}
    assert only(bootstrap('sum(y, where=a == "u")', data))["se"] == approx(
        10 * np.sqrt(50), rel=0.03
    )


@pytest.mark.parametrize("formula", ["geomean(x)", "prob(floor(x) == 0)"])
def test_series_that_an_autoregression_cannot_imitate_use_blocks(formula):
    x = np.exp(autoregression(200, 0.3))
    result = bootstrap(
        formula, {"x": x if "geo" in formula else np.floor(x), "t": range(200)}, time="t", N=500
    )
    assert np.isfinite(ends(only(result))).all() and "circular" in result.notes[0]


def test_a_wrong_family_and_a_dominant_cluster_are_flagged():
    assert (
        "fits these data badly"
        in only(bootstrap("mean(x)", {"x": 10 + skewed()}, distribution="exponential"))["note"]
    )
    assert (
        "so unequal"
        in only(
            bootstrap("mean(x)", {"x": skewed(60), "c": np.minimum(range(60), 14)}, cluster="c")
        )["note"]
    )
