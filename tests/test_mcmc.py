import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import signal, special, stats

import runner
from runner.methods.mcmc.diagnostics import diagnose
from tests.helpers import NORMAL, TWO_COMPOUNDS, ends, fit, free, only, rows, simulate

Y = np.array([4.1, 5.3, 3.8, 6.0, 5.1, 4.4, 4.9, 5.6, 3.2, 5.0])


def mcmc(model, data, parameters, **settings):
    return fit(model, data, parameters, method="mcmc", **settings)


def assert_follows(row, law):
    assert row["estimate"] == approx(law.mean(), abs=4 * row["mc_error"]) and row["se"] == approx(
        law.std(), rel=0.04
    )
    assert law.cdf(ends(row)) == approx([0.025, 0.975], abs=0.006) and row["verdict"] == "ok"


def test_normal_mean_with_known_noise():
    precision = 1 / 0.25 + len(Y) / 4
    row = only(mcmc("y = m", {"y": Y}, {"m": {"dist": "normal", "mean": 1, "sd": 0.5}}, sigma=2))
    assert_follows(row, stats.norm((1 / 0.25 + Y.sum() / 4) / precision, precision**-0.5))


def test_a_line_with_unknown_noise_has_students_posterior():
    x = np.arange(10.0) + 2000
    found, line = (
        rows(mcmc(["y = a + b*x"], {"x": x, "y": Y}, free("a", "b"))),
        stats.linregress(x, Y),
    )
    assert_follows(found.loc["b"], stats.t(8, line.slope, line.stderr))
    sse = ((Y - line.intercept - line.slope * x) ** 2).sum()
    assert stats.chi2.sf(sse / np.array(ends(found.loc["sigma"])) ** 2, 8) == approx(
        [0.025, 0.975], abs=0.006
    )


def test_poisson_and_binomial():
    counts = [0, 3, 1, 0, 2]
    rate = only(
        mcmc(
            "y = r",
            {"y": counts},
            {"r": {"dist": "gamma", "shape": 2, "rate": 3}},
            likelihood="poisson",
            noise="stated",
        )
    )
    assert_follows(rate, stats.gamma(8, scale=1 / 8))
    for hits in (counts, [0] * 5):
        share = only(
            mcmc(
                "y = p",
                {"y": hits, "n": [4] * 5},
                {"p": [0, 1]},
                likelihood="binomial",
                trials="n",
                noise="stated",
            )
        )
        assert_follows(share, stats.beta(1 + sum(hits), 21 - sum(hits)))


def test_student_likelihood_matches_quadrature():
    y, grid = np.append(Y, 30), np.linspace(0, 10, 4001)
    weights = stats.t.pdf(y[:, None] - grid, 4).prod(axis=0)
    row = only(mcmc("y = m", {"y": y}, {"m": [0, 10]}, likelihood="student_t", sigma=1))
    assert row["estimate"] == approx(np.average(grid, weights=weights), abs=4 * row["mc_error"])


def test_a_curved_posterior_matches_quadrature():
    x, y = np.array([1, 2, 3, 4, 5, 7.0]), np.array([8.3, 10.3, 19, 16, 15.6, 19.8])
    a, k = np.meshgrid(np.linspace(0, 60, 900), np.linspace(0, 6, 1800))
    weights = ((y[:, None, None] - a * -np.expm1(-k * x[:, None, None])) ** 2).sum(axis=0) ** -3.0
    result = mcmc(
        "y = a*(1 - exp(-k*x))", {"x": x, "y": y}, {"a": [0, 60], "k": [0, 6]}, noise="stated"
    )
    assert set(result.estimates["verdict"]) == {"ok"}
    for name, grid in (("a", a), ("k", k)):
        cuts = np.quantile(result.tables["draws"][name], [0.025, 0.5, 0.975])
        assert [np.average(grid < cut, weights=weights) for cut in cuts] == approx(
            [0.025, 0.5, 0.975], abs=0.015
        )


def test_simulation_based_calibration():
    random, x, ranks = np.random.default_rng(0), np.linspace(0, 4, 8), []
    priors = {
        "a": {"dist": "lognormal", "median": 3, "sigma_log": 0.5},
        "k": [0.1, 2],
        "sigma": [0.2, 1],
    }
    for seed in range(120):
        truth = [random.lognormal(np.log(3), 0.5), random.uniform(0.1, 2), random.uniform(0.2, 1)]
        y = truth[0] * np.exp(-truth[1] * x) + truth[2] * random.standard_normal(8)
        draws = mcmc(
            "y = a*exp(-k*x)", {"x": x, "y": y}, priors, N=396, seed=seed, search_N=64
        ).tables["draws"]
        ranks.append((draws[list(priors)] < truth).mean())
    assert all(stats.kstest(each, "uniform").pvalue > 0.002 for each in np.transpose(ranks))


def test_diagnostics_agree_with_theory():
    chains = signal.lfilter([1], [1, -0.6], np.random.default_rng(0).standard_normal((20, 5000)))
    assert (
        diagnose(chains).ess_bulk == approx(1e5 * 0.4 / 1.6, rel=0.06)
        and diagnose(chains).r_hat < 1.002
    )
    assert diagnose(chains * np.repeat([1, 2], 10)[:, None]).r_hat > 1.03


def test_too_short_a_run_is_not_ok():
    assert "not mixed" in only(mcmc("y = m", {"y": Y}, free("m"), N=100))["note"]


def test_rival_modes_are_never_ok():
    result = mcmc("y = a^2", {"y": Y}, {"a": [-5, 5]})
    assert only(result)["verdict"] == "caution" and "rival modes" in only(result)["note"]
    assert (result.tables["draws"]["a"] > 0).mean() == approx(0.5, abs=0.05)


def test_an_improper_posterior_is_not_reported():
    found = rows(mcmc("y = a + b", {"y": Y}, free("a", "b"), N=2000))
    assert list(found["verdict"][:2]) == ["not_estimable"] * 2


@pytest.mark.parametrize("shared", [[], ["top", "bottom"]])
def test_library_curves_in_groups_agree_with_the_fit(shared):
    settings = {
        "data.where": TWO_COMPOUNDS,
        "reference": None,
        "shared": shared,
    }
    fitted, sampled = (
        rows(runner.run("plate", method=method, **settings)).loc["ec50"]
        for method in ("fit", "mcmc")
    )
    assert list(sampled["ci_high"]) == approx(list(fitted["ci_high"]), rel=0.05) and set(
        sampled["verdict"]
    ) == {"ok"}


def test_the_predictive_band_of_a_line_is_the_prediction_band():
    data = {"x": np.arange(10.0), "y": Y}
    sampled, fitted = (
        each("y = a + b*x", data, free("a", "b")).tables["curve"].iloc[-1] for each in (mcmc, fit)
    )
    assert list(sampled[["ci_low", "prediction_high"]]) == approx(
        list(fitted[["ci_low", "prediction_high"]]), abs=0.35
    )


class TestDrawsFrom:
    X = np.arange(40.0) + 100
    DATA = pd.DataFrame({"x": X, "y": 2 + 0.5 * X + stats.norm.rvs(size=40, random_state=0)})

    @pytest.mark.parametrize("method", ["fit", "bootstrap", "mcmc"])
    def test_correlation_is_kept_and_the_folder_stands_alone(self, method, tmp_path, cli):
        model = ["y = a + b*x", "middle = a + b*120"]
        upstream = fit(model, self.DATA, free("a", "b"), method=method)
        source = upstream.save(tmp_path / "first")
        result = simulate("sd(a + b*120)", {}, draws_from=str(source))
        assert only(result)["estimate"] == approx(rows(upstream).loc["middle", "se"], rel=0.07)
        folder = result.save(tmp_path / "second")
        source.rename(tmp_path / "gone")
        assert cli("verify", folder)[0] == 0

    def test_nested_keeps_uncertainty_apart(self, tmp_path):
        source = fit("y = m", {"y": Y}, free("m"), sigma=1).save(tmp_path)
        settings = {"draws_from": str(source), "N": 20_000}
        nested, pooled = (
            only(simulate("prob(m + z > 6)", {"z": NORMAL}, nested=each, **settings))
            for each in (True, False)
        )
        assert ends(nested) == approx(
            special.ndtr(Y.mean() - 6 + np.array([-1.96, 1.96]) / np.sqrt(10)), rel=0.07
        )
        assert pooled["estimate"] == approx(special.ndtr((Y.mean() - 6) / np.sqrt(1.1)), abs=0.004)
        assert (
            nested["estimate"] == approx(pooled["estimate"], abs=0.003)
            and pooled["se"] < nested["se"] / 20
        )

    def test_doubts_carry_forward(self, tmp_path):
        source = str(fit(["y = a*b*x", "c = a*b"], self.DATA, free("a", "b")).save(tmp_path))
        with pytest.raises(runner.InputError, match="Not identifiable"):
            simulate("mean(a)", {}, draws_from=source)
        source = str(fit("y = m", {"y": Y}, {"m": {"max": 4}}).save(tmp_path))
        assert "At a bound" in only(simulate("mean(m)", {}, draws_from=source))["note"]


def test_a_posterior_far_in_the_priors_tail_is_right_and_flagged():
    row = only(
        mcmc(
            "y = m",
            {"y": [60] * 10},
            {"m": {"dist": "gamma", "shape": 2, "rate": 1}},
            likelihood="poisson",
        )
    )
    assert (
        ends(row) == approx(stats.gamma.ppf([0.025, 0.975], 602, scale=1 / 11), rel=0.005)
        and "conflict" in row["note"]
    )


def test_overdispersed_counts_and_serial_residuals_are_flagged():
    assert (
        "scatter"
        in only(mcmc("y = m", {"y": [2, 45, 7, 0, 31, 60]}, {"m": [0, 100]}, likelihood="poisson"))[
            "note"
        ]
    )
    walk = {"t": range(200), "y": np.random.default_rng(0).standard_normal(200).cumsum()}
    for method in (mcmc, fit):
        assert "wander" in only(method("y = a + b*t", walk, free("a", "b"), time="t"))["note"]


@pytest.mark.parametrize("model", ["y = a + b*x", "y = a + b*x + 1e-12*a^2"])
def test_many_parameters(model):
    """With a known sigma and flat priors, the posterior is that of least squares."""
    random, group = np.random.default_rng(0), np.repeat(np.arange(80), 4)
    x = random.normal(size=group.size)
    data = {"g": group, "x": x, "y": group % 7 + 2 * x + random.normal(size=x.size)}
    settings = {"group": "g", "shared": ["b"], "sigma": 1, "noise": "stated"}
    exact = fit(model, data, free("a", "b"), interval="wald", **settings).estimates
    exact = exact[exact["name"] != "sse"].reset_index()
    found = fit(model, data, free("a", "b"), method="mcmc", N=8000, **settings).estimates
    assert (abs(found["estimate"] - exact["estimate"]) < 4.5 * found["mc_error"]).all()
    assert found["se"].tolist() == approx(exact["se"].tolist(), rel=0.08)
