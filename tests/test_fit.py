import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import optimize, stats

import runner
from tests.helpers import ends, fit, free, needs_reference_data, rows, stated, table

LINE = {"x": [-2, -1, 0, 1, 2], "y": [-3.9, -2.2, 0.2, 1.8, 4.1]}
RAY = {"x": [1, 2, 3, 4, 5], "y": [2.1, 3.9, 6.2, 7.8, 10.1]}


def decay(seed=0, size=25):
    x = np.linspace(0, 6, size)
    return pd.DataFrame(
        {"x": x, "y": 5 * np.exp(-0.7 * x) + np.random.default_rng(seed).normal(0, 0.3, size)}
    )


@needs_reference_data
def test_survey():
    found = rows(runner.run("linear", data=table("stat100_drinks_partyhr.csv"), noise="stated"))
    assert list(found["estimate"]) == approx([2.315222910, 0.546152786, 22908.72665], rel=1e-9)
    assert list(found["se"][:2]) == approx([0.1640353, 0.0139536], rel=1e-5)


@needs_reference_data
def test_puromycin():
    data = {"path": table("Puromycin.csv"), "where": 'state == "treated"'}
    found = rows(stated("rate = Vm*conc/(K + conc)", data, free("Vm", "K")))
    assert list(found["estimate"][:2]) == approx([212.6837, 0.0641212], rel=2e-6)
    assert list(found["se"][:2]) == approx([6.947153, 0.00828094], rel=2e-6)


def test_a_parameter_of_zero_has_its_standard_error():
    found = rows(stated("y = a + b*x", LINE, free("a", "b")))
    assert list(found["estimate"][:2]) == approx([0, 2], abs=1e-12)
    assert list(found["se"][:2]) == approx([0.0966, 0.0683], abs=5e-5)


def test_only_the_product_is_identifiable():
    found = rows(stated(["y = a*b*x", "c = a*b"], RAY, free("a", "b")))
    assert list(found["verdict"][:3]) == ["not_estimable", "not_estimable", "ok"]
    assert found.loc[["a", "b"], ["estimate", "ci_low", "ci_high"]].isna().all(axis=None)
    assert (found.loc["c", "estimate"], *ends(found.loc["c"])) == approx(
        (2.0036, 1.9418, 2.0655), abs=1e-4
    )


def test_a_parameter_without_effect_costs_no_degree_of_freedom():
    found = rows(stated("y = a*x + 0*b", RAY, free("a", "b")))
    assert found.loc["b", "verdict"] == "not_estimable"
    assert (found.loc["a", "estimate"], *ends(found.loc["a"])) == approx(
        (2.0036, 1.9418, 2.0655), abs=1e-4
    )


@pytest.mark.parametrize("frequencies", [[0, 10], [0, 12], [0.01, 12]])
def test_the_global_minimum_among_many(frequencies):
    x = np.arange(0, 10.01, 0.25)
    found = rows(
        fit("y = a*sin(w*x)", {"x": x, "y": 2 * np.sin(3 * x)}, {"a": [0, 5], "w": frequencies})
    )
    assert list(found["estimate"][:2]) == approx([2, 3])
    assert set(found["verdict"]) == {"ok"}


def test_an_equally_good_rival_is_reported():
    result = fit("y = a^2*x", RAY, {"a": [-5, 5]})
    assert rows(result).loc["a", "verdict"] == "caution"
    assert result.tables["rivals"]["a"][0] == approx(-rows(result).loc["a", "estimate"])


def test_known_errors_and_relative_weights():
    data = {"y": [9.9, 10.1, 9.9, 10.1]}
    known = rows(fit("y = c", data, free("c"), sigma=1)).loc["c"]
    assert (known["se"], known["ci_high"]) == approx((0.5, 10 + 0.5 * 1.959964))
    assert rows(fit("y = c", data, free("c"), weights=1)).loc["c", "se"] == approx(0.0577, abs=1e-4)
    weighted = rows(fit("y = c", {"y": [1, 4], "w": [2, 1]}, free("c"), weights="w"))
    assert list(weighted["estimate"]) == approx([2, 6])


def test_weights_in_the_response_agree_with_scipy():
    data = decay().assign(y=lambda d: d.y + 3)
    values, covariance = optimize.curve_fit(
        lambda x, a, k, c: a * np.exp(-k * x) + c,
        data.x,
        data.y,
        (5, 1, 3),
        sigma=data.y,
        xtol=1e-14,
        ftol=1e-14,
    )
    found = rows(stated("y = a*exp(-k*x) + c", data, free("a", "k", "c"), weights="1/y^2"))
    assert list(found["estimate"][:3]) == approx(values, rel=1e-5)
    assert list(found["se"][:3]) == approx(np.sqrt(np.diag(covariance)), rel=1e-4)


def test_profile_ends_are_where_the_refitted_sse_meets_the_f_limit():
    data = decay(size=10)
    found = rows(stated(["y = a*exp(-k*x)", "area = a/k"], data, {"a": [1, 9], "k": [0.1, 3]}))
    limit = found.loc["sse", "estimate"] * (1 + stats.f.ppf(0.95, 1, 8) / 8)
    curves = {
        "a": lambda held, k: held * np.exp(-k * data.x),
        "k": lambda held, a: a * np.exp(-held * data.x),
        "area": lambda held, k: held * k * np.exp(-k * data.x),
    }
    for name, curve in curves.items():
        for end in ends(found.loc[name]):
            refit = optimize.least_squares(
                lambda p, end=end, curve=curve: curve(end, p[0]) - data.y, [1.0]
            )
            assert 2 * refit.cost == approx(limit, rel=1e-4)
        assert found.loc[name, "interval"] == "profile"


@given(st.integers(-12, 12), st.integers(-12, 12))
def test_units_change_nothing(x_power, y_power):
    data, x_unit, y_unit = decay(), 10.0**x_power, 10.0**y_power
    plain = rows(fit("y = a*exp(-k*x)", data, free("a", "k")))
    scaled = rows(fit("y = a*exp(-k*x)", data * [x_unit, y_unit], free("a", "k")))
    for column in ("estimate", "se", "ci_low", "ci_high"):
        assert list(scaled[column][:2] / [y_unit, 1 / x_unit]) == approx(
            list(plain[column][:2]), rel=1e-4
        )


def test_a_hard_bound_holds_and_a_range_does_not():
    bounded = rows(fit("y = a + b*x", LINE, {"a": "free", "b": {"range": [0, 1], "max": 1.5}})).loc[
        "b"
    ]
    assert (bounded["estimate"], bounded["ci_high"], bounded["verdict"]) == (1.5, 1.5, "caution")
    loose = rows(fit("y = a + b*x", LINE, {"a": "free", "b": [0, 1]})).loc["b"]
    assert loose["estimate"] == approx(2) and "outside the range" in loose["note"]


def test_several_predictors_and_labels():
    random = np.random.default_rng(1)
    data = pd.DataFrame({"u": random.random(30), "v": random.random(30), "arm": ["a", "b"] * 15})
    data["y"] = data.u - 2 * data.v + (data.arm == "b") + random.normal(0, 0.1, 30)
    found = rows(fit('y = p*u + q*v + r*(arm == "b")', data, free("p", "q", "r")))
    assert list(found["estimate"][:3]) == approx(
        np.linalg.lstsq(np.c_[data.u, data.v, data.arm == "b"], data.y)[0]
    )


def test_too_few_points():
    found = rows(fit("y = a + b*x", {"x": [1, 2], "y": [1, 3]}, free("a", "b")))
    assert found.loc["a", "verdict"] == "not_estimable" and "Too few" in found.loc["a", "note"]


def test_a_model_with_no_value_names_the_row():
    with pytest.raises(runner.InputError, match="row 3"):
        fit("y = a*log(x)", {"x": [1, 2, -1, 3], "y": [1, 2, 3, 4]}, free("a"))


def test_cluster_interval_is_the_t_interval_of_the_subjects_own_slopes():
    random, x = np.random.default_rng(2), np.arange(6.0)
    slopes = random.normal(2, 0.5, 5)
    data = pd.DataFrame({"id": np.repeat(range(5), 6), "x": np.tile(x, 5)})
    data["y"] = slopes[data.id] * data.x + random.normal(0, 0.1, 30)
    own = [np.polyfit(x, part.y, 1)[0] for _, part in data.groupby("id")]
    found = rows(fit("y = a + b*x", data, free("a", "b"), cluster="id")).loc["b"]
    assert ends(found) == approx(stats.ttest_1samp(own, 0).confidence_interval())


@pytest.mark.parametrize("loss", ["huber", "soft_l1", "cauchy", "tukey"])
def test_an_outlier_is_flagged_and_a_robust_loss_resists_it(loss):
    data = decay()
    clean = rows(fit("y = a*exp(-k*x)", data, free("a", "k"))).loc["k"]
    data.loc[8, "y"] += 12
    for result in (
        fit("y = a*exp(-k*x)", data, free("a", "k"), loss=each) for each in ("squared", loss)
    ):
        assert list(result.tables["residuals"].query("outlier")["row"]) == [9]
    assert rows(result).loc["k", "estimate"] == approx(clean["estimate"], abs=clean["se"])


def test_bands_of_a_line_are_the_textbook_ones():
    band = stated("y = a + b*x", LINE, free("a", "b")).tables["curve"]
    s, t = np.sqrt(0.14 / 3), stats.t.ppf(0.975, 3)
    assert list(band["ci_high"] - band["fitted"]) == approx(
        list(t * s * np.sqrt(1 / 5 + band["x"] ** 2 / 10))
    )
    assert list(band["fitted"] - band["prediction_low"]) == approx(
        list(t * s * np.sqrt(6 / 5 + band["x"] ** 2 / 10))
    )


def test_unknowns_invert_the_prediction_band():
    found = rows(stated("y = a + b*x", LINE, free("a", "b"), unknowns={"s": 1, "far": 30}))
    assert found.loc["x[s]", "estimate"] == approx(0.5)
    for x in ends(found.loc["x[s]"]):
        assert abs(2 * x - 1) == approx(
            stats.t.ppf(0.975, 3) * np.sqrt(0.14 / 3 * (6 / 5 + x**2 / 10))
        )
    assert found.loc["x[far]", "verdict"] == "not_estimable"


def test_f_test_only_for_nested_models():
    data = decay()
    rivals = {
        "flat": "y = a",
        "line": {"model": "y = a + k*x"},
        "offset": {"model": "y = a*exp(-k*x) + c", "parameters": free("c")},
    }
    compared = (
        fit("y = a*exp(-k*x)", data, free("a", "k"), compare=rivals)
        .tables["comparison"]
        .set_index("model")
    )
    small, large = compared.loc[["main", "offset"], "sse"]
    assert compared.loc["offset", "p_value"] == approx(
        stats.f.sf((small - large) / (large / 22), 1, 22)
    )
    assert compared.loc["main", "aicc"] == approx(25 * np.log(small / 25) + 6 + 24 / 21)
    assert np.isnan(compared.loc["line", "p_value"]) and compared.loc["flat", "p_value"] < 1e-10


class TestPlainSearch:
    def search(self, **settings):
        return fit("y = a + b*x", LINE, {"a": [-1, 2], "b": [0, 5]}, polish=False, **settings)

    def test_the_estimate_is_the_best_replicate_and_its_sse_is_real(self):
        result = self.search(N=500, replicates=10)
        a, b, sse = rows(result)["estimate"]
        assert sse == approx(result.tables["search"]["sse"].min())
        assert (
            sse == approx(((np.array(LINE["y"]) - a - b * np.array(LINE["x"])) ** 2).sum())
            and sse > 0.14
        )

    def test_dropping_hopeless_draws_keeps_the_winner(self):
        from runner.execution import generator

        data, draws = decay(), 200_000
        a, k = (
            low + (high - low) * generator(0, name, 0, 0, 0).random(draws)
            for name, low, high in (("a", 1, 9), ("k", 0, 3))
        )
        sse = ((data.y.to_numpy()[:, None] - a * np.exp(-k * data.x.to_numpy()[:, None])) ** 2).sum(
            axis=0
        )
        found = rows(
            fit("y = a*exp(-k*x)", data, {"a": [1, 9], "k": [0, 3]}, polish=False, N=draws)
        )
        assert list(found["estimate"]) == approx(
            [a[sse.argmin()], k[sse.argmin()], sse.min()], rel=1e-12
        )

    @pytest.mark.parametrize("replicates", [1, 20])
    def test_search_error_covers_about_two_thirds(self, replicates):
        runs = [
            rows(self.search(N=4000 // replicates, replicates=replicates, seed=seed)).loc["b"]
            for seed in range(150)
        ]
        assert 0.52 < np.mean([abs(run["estimate"] - 2) < run["mc_error"] for run in runs]) < 0.8

    def test_the_textbook_rule_by_name(self):
        settings = {"parameters": {"top": [20, 40]}, "polish": False, "N": 300}
        usual, textbook = (
            rows(runner.run("hill", search_error=rule, **settings))
            for rule in ("dimension", "sqrt")
        )
        assert usual.loc["top", "mc_error"] / textbook.loc["top", "mc_error"] == approx(
            20 ** (1 / 2 - 1 / 3)
        )

    def test_rounds_close_in(self):
        plain, narrowed = (
            rows(self.search(N=1000, replicates=5, rounds=rounds)) for rounds in (0, 3)
        )
        assert abs(narrowed.loc["b", "estimate"] - 2) < 1e-4 < abs(plain.loc["b", "estimate"] - 2)

    @pytest.mark.parametrize("rounds", [0, 2])
    def test_a_minimum_outside_the_box_is_flagged(self, rounds):
        found = rows(
            fit(
                "y = a + b*x",
                LINE,
                {"a": [-1, 1], "b": [0, 1.9]},
                polish=False,
                N=500,
                rounds=rounds,
            )
        )
        assert found.loc["b", "verdict"] == "caution" and "edge" in found.loc["b", "note"]
