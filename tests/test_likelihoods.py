"""Maximum likelihood against SciPy's densities and optimiser, and against published fits."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import optimize, special, stats

import runner
from tests.helpers import METHODS, ends, fit, free, needs_reference_data, rows, stated, table

X = np.repeat(np.linspace(0, 4, 10), 3)
ZERO_TO_ONE = {"bottom": 0, "top": 1}
DEATHS = {"dose": [0, 1, 2, 4, 8, 16], "dead": [0, 0, 1, 5, 9, 10]}
QUANTAL = {"likelihood": "binomial", "trials": 10}

# The settings; a row's law, from its mean and any noise parameters; and the true values of those.
LAWS = {
    "lognormal": ({"likelihood": "lognormal"}, lambda mu, s: stats.lognorm(s, scale=mu), [0.2]),
    "student_t": ({"likelihood": "student_t", "df": 3}, lambda mu, s: stats.t(3, mu, s), [1.5]),
    "poisson": ({"likelihood": "poisson"}, stats.poisson, []),
    "negative_binomial": (
        {"likelihood": "negative_binomial"},
        lambda mu, theta: stats.nbinom(theta, theta / (mu + theta)),
        [4],
    ),
    "binomial": ({"likelihood": "binomial", "trials": 60}, lambda mu: stats.binom(60, mu / 60), []),
    "power": (
        {"sigma": "s*fitted^p"},
        lambda mu, s, p: stats.norm(mu, s * mu**p),
        [0.2, 0.8],
    ),
}
EACH_LAW = pytest.mark.parametrize("name", LAWS)


def decay(name, seed=0, **more):
    """A simulated decay under this law, the experiment that fits it, and -log likelihood."""
    given, law, noise = LAWS[name]
    y = law(40 * np.exp(-0.5 * X), *noise).rvs(random_state=seed)

    def cost(point):
        at = law(point[0] * np.exp(-point[1] * X), *np.abs(point[2:]))
        return -np.nan_to_num(
            (at.logpmf if hasattr(at.dist, "pmf") else at.logpdf)(y), nan=-1e9
        ).sum()

    model = "y = a*exp(-k*x)/60" if name == "binomial" else "y = a*exp(-k*x)"
    parameters = free("a", "k", *(("s", "p") if name == "power" else ()))
    return fit(model, {"x": X, "y": y}, parameters, **given | more), cost, [40, 0.5, *noise]


def lowest(cost, start):
    options = {"xatol": 1e-9, "fatol": 1e-12, "maxiter": 5000, "maxfev": 5000}
    return optimize.minimize(cost, start, method="Nelder-Mead", options=options)


@EACH_LAW
def test_the_fit_is_the_maximum_and_its_profile_ends_at_the_chi_squared_limit(name):
    result, cost, truth = decay(name, noise="stated")
    found, best = rows(result), lowest(cost, truth)
    assert list(found["estimate"][:2]) == approx(best.x[:2], rel=1e-5)
    if "log_likelihood" in found.index:
        assert found.loc["log_likelihood", "estimate"] == approx(-best.fun, abs=1e-7)
    rise = stats.chi2.ppf(0.95, 1)
    if name == "lognormal":  # least squares on the logarithms, so its t interval is exact
        rise = 30 * np.log1p(stats.f.ppf(0.95, 1, 28) / 28)
    for end in ends(found.loc["k"]):
        held = lowest(lambda rest, end=end: cost(np.insert(rest, 1, end)), np.delete(best.x, 1))
        assert 2 * (held.fun - best.fun) == approx(rise, abs=0.01)


@EACH_LAW
def test_the_three_methods_agree(name):
    fitted, resampled, sampled = (
        rows(decay(name, method=method, N=size)[0]).loc["k"]
        for method, size in (("fit", None), ("bootstrap", 2000), ("mcmc", 8000))
    )
    assert resampled["estimate"] == approx(fitted["estimate"], rel=1e-4)
    for other in (resampled, sampled):
        assert ends(other) == approx(ends(fitted), abs=0.7 * fitted["se"])


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from(["poisson", "binomial"]))
def test_no_other_point_is_likelier(seed, name):
    result, cost, truth = decay(name, seed, interval="wald")
    assert cost(rows(result)["estimate"][:2].to_numpy()) <= lowest(cost, truth).fun + 1e-7


@METHODS
def test_an_lc50_from_ten_animals_a_dose(method):
    found = rows(fit("dead = hill(dose)", DEATHS, ZERO_TO_ONE, method=method, **QUANTAL))
    assert found.loc["ec50", "estimate"] == approx(4, rel=0.02) and "sse" not in found.index
    assert ends(found.loc["ec50"]) == approx((3.0, 5.3), abs=0.1)


@pytest.mark.parametrize("left", ["share", "dead/n", "dead/30"])
def test_shares_give_what_counts_do(left):
    dead = np.array([0, 1, 4, 16, 26, 30])
    data = {"dose": DEATHS["dose"], "dead": dead, "n": [30] * 6, "share": (dead / 30).round(2)}
    counts, shares = (
        rows(fit(f"{each} = hill(dose)", data, ZERO_TO_ONE, likelihood="binomial", trials="n"))
        for each in ("dead", left)
    )
    pd.testing.assert_frame_equal(counts, shares)


def test_free_plateaus_stay_chances_and_their_profiles_leave_the_limits():
    found = rows(stated("dead = hill(dose)", DEATHS, **QUANTAL))
    assert list(found["estimate"][:3]) == approx([0, 1, 4], abs=1e-5)
    dose, dead = (np.array(each, float) for each in DEATHS.values())

    def deviance(bottom, top, ec50, slope):
        chance = bottom + (top - bottom) * dose**slope / (ec50**slope + dose**slope)
        return (
            2
            * (stats.binom.logpmf(dead, 10, dead / 10) - stats.binom.logpmf(dead, 10, chance)).sum()
        )

    held = lowest(lambda p: deviance(found.loc["bottom", "ci_high"], 1, *p), [4, 4])
    assert held.fun - found.loc["deviance", "estimate"] == approx(3.84, abs=0.02)


def test_a_mean_that_would_go_below_zero_stops_at_it():
    x, y = np.arange(6.0), np.array([0, 0, 1, 5, 9, 14])
    found = rows(stated("y = a + b*x", {"x": x, "y": y}, free("a", "b"), likelihood="poisson"))
    assert list(found["estimate"][:2]) == approx([0, y.sum() / x.sum()], abs=1e-3)


def test_complete_separation_gives_no_slope():
    data = {"x": range(8), "y": [0, 0, 0, 0, 1, 1, 1, 1]}
    found = rows(fit("y = expit(b*(x - c))", data, free("b", "c"), likelihood="binomial"))
    assert found.loc["b", "verdict"] == "not_estimable" and np.isnan(found.loc["b", "ci_high"])


def test_a_logistic_regression_of_many_terms_needs_no_starts():
    random = np.random.default_rng(0)
    x, names = random.normal(50, 10, (400, 8)), [f"b{n}" for n in range(8)]
    y = random.random(400) < special.expit((x - 50) @ random.normal(0, 0.04, 8))
    data = pd.DataFrame(x).add_prefix("x").assign(y=y * 1)
    model = f"y = expit(a + {' + '.join(f'b{n}*x{n}' for n in range(8))})"
    found = rows(fit(model, data, free("a", *names), likelihood="binomial", interval="wald"))
    design = np.c_[np.ones(400), x]
    chance = special.expit(design @ found["estimate"][:9])
    assert design.T @ (y - chance) == approx(np.zeros(9), abs=1e-3)
    information = design.T * chance * (1 - chance) @ design
    assert list(found["se"][:9]) == approx(np.sqrt(np.diag(np.linalg.inv(information))), rel=1e-5)


def test_the_plain_search_ranks_draws_by_deviance():
    parameters = ZERO_TO_ONE | {"ec50": [1, 10], "slope": [1, 8]}
    found = rows(fit("dead = hill(dose)", DEATHS, parameters, polish=False, **QUANTAL))
    assert found.loc["deviance", "estimate"] == approx(0.398, abs=0.01)


class TestGroups:
    random = np.random.default_rng(1)
    DATA = pd.DataFrame({"g": np.repeat(["a", "b"], 8), "dose": np.tile(2.0 ** np.arange(8), 2)})
    DATA["dead"] = random.binomial(25, 1 / (1 + (np.repeat([6, 18], 8) / DATA.dose) ** 2))
    SETTINGS = {"likelihood": "binomial", "trials": 25, "group": "g", "shared": ["slope"]}

    def cost(self, first, second, slope, other_slope=None):
        slopes = np.repeat([slope, other_slope or slope], 8)
        chance = 1 / (1 + (np.repeat([first, second], 8) / self.DATA.dose) ** slopes)
        return -2 * stats.binom.logpmf(self.DATA.dead, 25, chance).sum()

    def test_shared_slopes_their_test_and_the_potency_ratio(self):
        result = stated("dead = hill(dose)", self.DATA, ZERO_TO_ONE, reference="a", **self.SETTINGS)
        parallel, apart = (
            lowest(lambda p: self.cost(*p), each) for each in ([6, 18, 2], [6, 18, 2, 2])
        )
        found, compared = rows(result), result.tables["comparison"].set_index("model")
        assert found.loc["ec50_ratio", "estimate"] == approx(
            parallel.x[1] / parallel.x[0], rel=1e-5
        )
        ratio = parallel.fun - apart.fun
        assert list(compared.loc["separate", ["likelihood_ratio", "p_value"]]) == approx(
            [ratio, stats.chi2.sf(ratio, 1)], rel=1e-4
        )
        assert compared.loc["main", "aicc"] == approx(parallel.fun + 6 + 24 / 12)

    @METHODS
    def test_shared_is_the_same_model_as_parameters_by_label(self, method):
        shared = fit("dead = hill(dose)", self.DATA, ZERO_TO_ONE, method=method, **self.SETTINGS)
        parameters = ZERO_TO_ONE | {"ec50": {"by": "g"}}
        by_label = fit("dead = hill(dose)", self.DATA, parameters, likelihood="binomial", trials=25)
        for name in ("ec50", "ec10"):
            assert ends(rows(shared, "b").loc[name]) == approx(
                ends(rows(by_label).loc[f"{name}[b]"]), rel=0.002 if method == "fit" else 0.04
            )

    def test_groups_that_share_a_parameter_share_their_noise(self):
        data = self.DATA.assign(dead=self.DATA.dead + 0.3)
        result = fit("dead = hill(dose)", data, likelihood="student_t", group="g", shared=["top"])
        assert "sigma" in rows(result, "").index and "sigma" not in rows(result, "a").index
        assert list(result.tables["comparison"]["parameters"]) == [8, 9]


class TestNoiseFormulas:
    DATA = pd.DataFrame(
        {"x": X, "y": 40 * np.exp(-0.5 * X) * stats.gamma.rvs(50, size=30, random_state=0) / 50}
    )

    def test_weights_that_follow_the_fit_solve_the_gamma_score_equations(self):
        result = stated("y = a*exp(-k*x)", self.DATA, free("a", "k"), weights="1/fitted^2")
        relative = self.DATA.y / result.tables["residuals"]["fitted"] - 1
        design = np.c_[np.ones(30), X]
        assert design.T @ relative == approx([0, 0], abs=1e-5)
        variance = (relative**2).sum() / 28 * np.linalg.inv(design.T @ design)[1, 1]
        assert rows(result).loc["k", "se"] == approx(np.sqrt(variance), rel=1e-4)

    def test_a_column_named_fitted_is_the_users(self):
        data = self.DATA.assign(fitted=1 + X)
        own, plain = (
            rows(fit("y = a + b*x", data, free("a", "b"), weights=w))
            for w in ("1/fitted", "1/(1 + x)")
        )
        assert list(own["estimate"]) == approx(list(plain["estimate"]))

    def test_a_floor_and_a_proportional_part_are_both_positive(self):
        x = np.geomspace(1, 300, 200)
        y = stats.norm.rvs(2 * x, np.hypot(3, 0.2 * x), random_state=0)
        found = rows(
            fit("y = m*x", {"x": x, "y": y}, free("m", "a", "b"), sigma="sqrt(a^2 + (b*fitted)^2)")
        )
        best = lowest(
            lambda p: -stats.norm.logpdf(y, p[0] * x, np.hypot(p[1], p[2] * p[0] * x)).sum(),
            [2, 3, 0.1],
        )
        assert list(found["estimate"][:3]) == approx(best.x, rel=1e-5)
        assert (found["ci_low"][:3] > 0).all() and found["ci_high"][:3].notna().all()

    @METHODS
    def test_the_noise_may_be_defined_in_the_model(self, method):
        model = ["y = a*exp(-k*x)", "s = cv*a*exp(-k*x)", "pct = 100*cv"]
        parameters = free("a", "k") | {"cv": [0, 1]}
        found = rows(fit(model, self.DATA, parameters, sigma="s", method=method))
        assert ends(found.loc["pct"]) == approx(100 * np.array(ends(found.loc["cv"])), rel=0.03)
        assert found.loc["pct", "ci_low"] < 100 / np.sqrt(50) < found.loc["pct", "ci_high"]

    def test_a_robust_bootstrap_keeps_a_known_sigma(self):
        data = self.DATA.assign(y=self.DATA.y + 25 * (np.arange(30) % 7 == 0))
        fitted, resampled = (
            rows(
                fit("y = a*exp(-k*x)", data, free("a", "k"), loss="huber", sigma=8, method=m, N=200)
            )
            for m in ("fit", "bootstrap")
        )
        assert list(resampled["estimate"]) == approx(list(fitted["estimate"][:2]), rel=1e-4)

    def test_both_kinds_of_log_fit_keep_the_ecx(self):
        data = {"x": 2**X, "y": self.DATA.y + 3}
        by_key = rows(stated("y = hill(x)", data, likelihood="lognormal"))
        by_hand = rows(stated("log(y) = log(hill(x))", data))
        assert ends(by_hand.loc["ec10"]) == approx(ends(by_key.loc["ec10"]), nan_ok=True, rel=1e-3)
        assert by_hand.loc["ec90", "estimate"] == approx(
            by_key.loc["ec90", "estimate"], nan_ok=True
        )


class TestByLabel:
    DATA = pd.DataFrame(
        {"arm": list("LMH") * 8, "y": stats.norm.rvs([5, 7, 4] * 8, random_state=0)}
    )

    @METHODS
    def test_contrasts_with_a_baseline(self, method):
        model = ["y = a + b", "gap = `b[M]` - `b[H]`", "level = a + b"]
        parameters = {"a": "free", "b": {"by": "arm", "baseline": "L"}}
        found, means = (
            rows(fit(model, self.DATA, parameters, method=method)),
            self.DATA.groupby("arm").y.mean(),
        )
        expected = {
            "a": means.L,
            "b[M]": means.M - means.L,
            "gap": means.M - means.H,
            "level[H]": means.H,
        }
        assert found["estimate"][list(expected)].to_dict() == approx(expected, abs=0.02)
        assert "b[L]" not in found.index

    def test_bounds_go_to_every_label_and_the_folder_verifies(self, cli, tmp_path):
        result = fit("y = b", self.DATA, {"b": {"by": "arm", "max": 6}, "b[H]": 3})
        assert rows(result)["estimate"][:2].to_dict() == approx(
            {"b[L]": self.DATA.y[::3].mean(), "b[M]": 6}
        )
        assert cli("verify", result.save(tmp_path))[0] == 0


@pytest.mark.parametrize(
    ("y", "given", "message"),
    [
        ([1, 2, 3.5, 4], {"likelihood": "poisson"}, "whole count.*row 3"),
        ([1, 0, 3, 4], {"likelihood": "lognormal"}, "y > 0.*row 2"),
        ([1, 0, 3, 4], {"likelihood": "binomial"}, "unless trials"),
        ([1, 0, 3, 12], QUANTAL, "row 4"),
        ([0.1, 0.25, 0.3, 0.4], QUANTAL, "row 2"),
        ([1, 2, 3, 4], {"trials": 10}, "trials needs"),
        ([1, 2, 3, 4], {"df": 3}, "df needs"),
        ([1, 2, 3, 4], {"likelihood": "poisson", "weights": "x"}, "no sigma or weights"),
        ([1, 2, 3, 4], {"likelihood": "poisson", "loss": "huber"}, "not both"),
        ([1, 2, 3, 4], {"likelihood": "gamma"}, "The choices are"),
        ([1, 2, 3, 4], {"weights": "1/a"}, "go in sigma"),
        ([1, 2, 3, 4], {"bmd": 10}, "dose-response"),
        ([1, 2, 3, 4], {"likelihood": "student_t", "polish": False}, "polish"),
        ([1, 2, 3, 4], {"likelihood": "poisson", "method": "bootstrap", "scheme": "wild"}, "wild"),
        ([1, 2, 3, 4], {"method": "bootstrap", "scheme": "wild", "block_length": 2}, "no blocks"),
        ([1, 2, 3, 4], {"strata": "x"}, "strata: method fit cannot honour"),
        ([1, 2, 3, 4], {"method": "mcmc", "block_length": 2}, "cannot honour"),
    ],
)
def test_what_cannot_be_honoured_is_refused(y, given, message):
    with pytest.raises(runner.InputError, match=message):
        fit("y = a", {"x": [1, 2, 3, 4], "y": y}, {"a": [0, 1]}, **given)


def test_keys_of_a_model_are_refused_where_there_is_none():
    with pytest.raises(runner.InputError, match="weights: it applies to a fitted model"):
        runner.run("coin", weights="flip")
    with pytest.raises(runner.InputError, match="likelihood: method simulate cannot honour"):
        runner.run("airshed", likelihood="poisson")


@pytest.mark.parametrize("method", ["bootstrap", "mcmc"])
def test_a_fits_saved_file_runs_under_the_other_methods(method, tmp_path):
    folder = runner.run("lc50", interval="profile").save(tmp_path)
    result = runner.run(folder / "config.yaml", method=method, N=1000)
    assert rows(result).loc["ec50", "ci_low"] < 4 < rows(result).loc["ec50", "ci_high"]
    assert any("Not used" in note and "compare" in note for note in result.notes)


@needs_reference_data
class TestPublished:
    """R's glm, drc and nlme. The last two stop a little short of the maximum."""

    def check(self, found, rel=1e-4, **expected):
        for name, values in expected.items():
            assert list(found.loc[name, ["estimate", "se"]])[: len(values)] == approx(
                values, rel=rel
            )

    def test_finney(self):
        given = {"likelihood": "binomial", "trials": "total"}
        logit, probit = (
            rows(stated(f"affected = {curve}(dose)", table("finney71.csv"), ZERO_TO_ONE, **given))
            for curve in ("hill", "probit")
        )
        self.check(logit, ec50=[4.8289, 0.2496], slope=[3.1036, 0.3877])
        self.check(probit, slope=[1.8298, 0.2087], ec50=[np.exp(2.8875 / 1.8298)])

    def test_selenium(self):
        given = {"likelihood": "binomial", "trials": "total"}
        data = {"path": table("selenium.csv"), "where": "type == 1"}
        self.check(
            rows(stated("dead = hill(conc)", data, {"top": 1}, **given)),
            2e-3,
            bottom=[0.02335],
            ec50=[262.84],
        )
        result = fit(
            "dead = hill(conc)", data | {"where": "type == 1 and conc > 0"}, ZERO_TO_ONE, **given
        )
        assert ends(rows(result).loc["ec50"]) == approx((163, 391), rel=0.1)
        assert "6.32 times" in " ".join(result.notes)

    def test_nitrofen(self):
        found = rows(
            stated("total = hill(conc)", table("nitrofen.csv"), {"bottom": 0}, likelihood="poisson")
        )
        self.check(found, 2e-3, top=[31.33], ec50=[242.16], slope=[-5.774])

    def test_birthwt(self):
        model = "low = 1/(1 + exp(-(a + b*lwt + c*smoke + d*ht)))"
        given = (model, table("birthwt.csv"), free(*"abcd"))
        found = rows(fit(*given, likelihood="binomial"))
        self.check(found, a=[1.08354, 0.83422], b=[-0.018046, 0.006565], d=[1.82202, 0.68604])
        assert set(fit(*given, likelihood="binomial", method="mcmc").estimates["verdict"]) == {"ok"}

    def test_warpbreaks(self):
        parameters = {
            "a": "free",
            "w": {"by": "wool", "baseline": "A"},
            "b": {"by": "tension", "baseline": "L"},
        }
        result = fit(
            "breaks = exp(a + w + b)", table("warpbreaks.csv"), parameters, likelihood="poisson"
        )
        assert list(rows(result)["estimate"][:4]) == approx(
            [3.69196, -0.20599, -0.32132, -0.51849], rel=1e-4
        )
        assert "4.26 times" in " ".join(result.notes)

    def test_ryegrass(self):
        found = rows(
            stated("rootl = hill(conc)", table("ryegrass.csv"), free("s", "p"), sigma="s*fitted^p")
        )
        self.check(found, 0.02, ec50=[3.05], slope=[-2.71], p=[0.42])

    def test_lettuce(self):
        found = rows(stated("weight = hormesis(conc)", table("lettuce.csv"), {"bottom": 0}))
        self.check(found, 3e-3, stimulation=[1.62], ec10=[4.458], ec50=[35.02])
        assert ends(found.loc["stimulation"]) == approx((0.18, 7.36), rel=0.01)

    def test_indometh(self):
        found = rows(
            stated("conc = a*exp(-k*time) + b*exp(-m*time)", table("Indometh.csv"), free(*"akbm"))
        )
        slower = found.loc["a" if found.loc["k", "estimate"] < found.loc["m", "estimate"] else "b"]
        assert (slower["estimate"], *ends(slower)) == approx((0.607, 0.158, 1.380), abs=1e-3)
