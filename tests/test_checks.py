"""Each kind of fault reaches the verdict, under every method, and clean data raise few alarms."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import signal, stats

import runner
from runner.inference import checks
from runner.results.checklist import Check
from tests.helpers import (
    METHODS,
    NORMAL,
    bootstrap,
    command,
    covered,
    ends,
    fit,
    free,
    only,
    rows,
    simulate,
    stated,
)

DOSES = np.repeat(np.geomspace(0.3, 1000, 8), 3)


def hill(x, ec50=15.0, slope=1.2):
    return 100 / (1 + (ec50 / x) ** slope)


def noisy(mean, sd=3.0):
    return np.random.default_rng(0).normal(mean, sd)


def outcome(result, code):
    table = result.tables["checks"]
    return set(table["outcome"][table["check"] == code])


def ar1(shape, root):
    shocks = np.random.default_rng(0).standard_normal((*shape[:-1], shape[-1] + 100))
    return signal.lfilter([1], [1, -root], shocks)[..., 100:]


def test_the_manual_lists_every_check():
    page = (Path(__file__).parents[1] / "docs" / "checks.md").read_text("utf-8")
    codes = [each.code for each in vars(checks).values() if isinstance(each, Check)]
    assert [code for code in codes if f"`{code}`" not in page] == []


@pytest.mark.parametrize("name", ["hill", "coin", "airshed", "airshed_calibration"])
def test_a_verdict_other_than_ok_has_a_failed_check(name):
    result = runner.run(name, N=4000, replicates=1)
    table = result.tables["checks"]
    assert list(table) == ["group", "check", "outcome", "detail"] and len(table)
    assert (table["outcome"] == "failed").any() == (result.estimates["verdict"] != "ok").any()


class TestLackOfFit:
    @METHODS
    def test_a_hook(self, method):
        data = {"x": DOSES, "y": noisy(hill(DOSES) - hill(DOSES, 1000, 2))}
        result = fit("y = hill(x)", data, method=method, N=4000)
        assert outcome(result, "lack_of_fit") == {"failed"}
        assert "Lack of fit" in rows(result).loc["ec50", "note"]

    def test_its_f_is_the_textbook_one(self):
        x = np.repeat(np.arange(6.0), 3)
        y = noisy(x**2, 1)
        pure = ((y - np.repeat(y.reshape(6, 3).mean(axis=1), 3)) ** 2).sum()
        ratio = (np.polyfit(x, y, 1, full=True)[1][0] - pure) / 4 / (pure / 12)
        assert f"F(4, 12) = {ratio:.3g}" in only(stated("y = line(x)", {"x": x, "y": y}))["note"]

    @pytest.mark.parametrize("model", ["y = line(x)", "y = a + b*x + c*z"])
    def test_a_pattern_in_shuffled_rows(self, model):
        x, z = np.random.default_rng(1).uniform(0, 10, (2, 40))
        data = {"x": x, "z": z, "y": noisy(x**2 / 3, 1)}
        found = only(fit(model, data, free(*"abc") if "z" in model else None))
        assert found["verdict"] == "caution" and "pattern" in found["note"]

    def test_a_fast_phase_does_not_pass_for_noise_that_grows(self):
        x = np.linspace(0, 12, 20)
        data = {"x": x, "y": noisy(50 * np.exp(-0.3 * x) + 30 * np.exp(-2 * x), 1)}
        assert outcome(fit("y = a*exp(-k*x)", data, free("a", "k")), "lack_of_fit") == {"failed"}

    def test_a_trivial_one_on_many_rows_is_only_a_note(self):
        x = np.linspace(0, 10, 100_000)
        found = rows(fit("y = line(x)", {"x": x, "y": noisy(2 * x + 0.01 * x**2, 1)}))
        assert set(found["verdict"]) == {"ok"} and "slight" in found.loc["slope", "note"]

    def test_it_cannot_be_checked_without_spare_rows(self):
        result = fit("y = line(x)", {"x": [1, 1, 2, 2], "y": [1, 1.2, 2, 2.1]})
        assert outcome(result, "lack_of_fit") == {"not_possible"}


class TestRelatedRows:
    @pytest.fixture
    def animals(self):
        x, who = np.tile(DOSES, 3), np.repeat(["a", "b", "c"], DOSES.size)
        y = noisy(hill(x, np.repeat([6, 15, 40], DOSES.size)))
        return pd.DataFrame({"who": who, "log_x": np.log(x), "x": x, "y": y, "big": y > 50})

    @METHODS
    def test_the_note_gives_the_interval_that_cluster_would(self, animals, method):
        ec50 = rows(fit("y = hill(x)", animals, method=method, N=4000)).loc["ec50"]
        low, high = ends(rows(fit("y = hill(x)", animals, cluster="who")).loc["ec50"])
        assert ec50["verdict"] == "caution" and "cluster: who" in ec50["note"]
        assert f"{low:.3g} to {high:.3g}" in ec50["note"]

    def test_neither_a_recoded_predictor_nor_a_class_of_the_response_counts(self, animals):
        result = fit("y = hill(x)", animals.drop(columns="who"))
        assert outcome(result, "related_rows") == {"not_possible"}

    @pytest.mark.parametrize("cluster", [None, "none"])
    def test_the_user_settles_it_and_the_folder_verifies(self, animals, cluster, tmp_path):
        result = fit("y = hill(x)", animals, cluster=cluster, figures="none")
        assert rows(result).loc["ec50", "verdict"] == ("ok" if cluster else "caution")
        assert command("verify", result.save(tmp_path), cwd=tmp_path).returncode == 0

    def test_subjects_that_were_each_read_at_other_times(self):
        who, x = np.arange(60) % 10, np.random.default_rng(1).uniform(0, 10, 60)
        result = fit("y = line(x)", {"id": who, "x": x, "y": noisy(x + who, 1)})
        assert outcome(result, "related_rows") == {"failed"}

    def test_a_mean_over_sites(self):
        site = np.tile(np.arange(8), 6)
        y = noisy(site * 2.0, 1)
        expected = stats.ttest_1samp(y.reshape(6, 8).mean(axis=0), 0).confidence_interval()
        note = only(bootstrap("mean(y)", {"site": site, "y": y}))["note"]
        assert f"{expected.low:.3g} to {expected.high:.3g}" in note


def test_clean_curves_are_seldom_cautioned():
    x = np.tile(DOSES, 1000)
    data = {"g": np.arange(x.size) // 24, "day": np.arange(x.size) % 3, "x": x, "y": noisy(hill(x))}
    found = fit("y = hill(x)", pd.DataFrame(data), group="g").estimates
    assert (found["verdict"] == "ok").groupby(found["group"]).all().mean() > 0.92


class TestSeries:
    def test_a_trends_interval_covers(self):
        t = np.tile(np.arange(120), 400)
        data = pd.DataFrame(
            {"g": np.arange(t.size) // 120, "t": t, "y": t + ar1((400, 120), 0.75).ravel()}
        )
        shuffled = data.sample(frac=1, random_state=0)
        found, textbook = (
            rows(fit("y = line(t)", shuffled, group="g", time="t", noise=each)).loc["slope"]
            for each in ("auto", "stated")
        )
        assert covered(found, 1) > 0.92 and covered(textbook, 1) < 0.7
        assert set(textbook["verdict"]) == {"caution"}

    @METHODS
    def test_a_date_as_the_predictor(self, method):
        dates = pd.date_range("2020-01-01", periods=3000)
        data = pd.DataFrame({"date": dates, "y": ar1((3000,), 0.8)})
        exact = 1 / (1 - 0.8) / np.sqrt(3000) / np.std(np.arange(3000) / 365.25)
        slope = rows(fit("y = line(date - 2020)", data, method=method)).loc["slope"]
        assert slope["se"] == approx(exact, rel=0.25)

    @pytest.mark.parametrize("test", ["t < 30", 'period == "before"'])
    @pytest.mark.parametrize("scheme", ["auto", "circular"])
    def test_a_step_is_not_eaten_by_a_trend(self, test, scheme):
        t = np.arange(100)
        data = {
            "t": t,
            "period": np.where(t < 30, "before", "after"),
            "y": noisy(9.0 * (t < 30), 1),
        }
        statistic = f"mean(y, where={test}) - mean(y, where=not ({test}))"
        found = only(bootstrap(statistic, data, time="t", scheme=scheme))
        expected = stats.ttest_ind(data["y"][:30], data["y"][30:]).confidence_interval()
        assert ends(found) == approx(tuple(expected), abs=0.35)


class TestPotency:
    def curves(self, *slopes):
        x, slope = np.tile(DOSES, len(slopes)), np.repeat(slopes, DOSES.size)
        g = np.repeat(list("abc")[: len(slopes)], DOSES.size)
        return {"g": g, "x": x, "y": noisy(hill(x, np.where(g == "a", 10, 25), slope))}

    @pytest.mark.parametrize("shared", [[], ["top", "bottom", "slope"]])
    @pytest.mark.parametrize("slopes", [(0.8, 2.5), (1, -1), (1, 1, 2.5)])
    def test_a_ratio_needs_parallel_curves(self, slopes, shared):
        result = fit("y = hill(x)", self.curves(*slopes), group="g", shared=shared, reference="a")
        ratio = result.estimates.query("name == 'ec50_ratio'").iloc[-1]
        assert ratio["verdict"] != "ok" and "not parallel" in ratio["note"]

    def test_the_slope_of_an_own_formula(self):
        parameters = {"top": "free", "ec50": [1, 100], "n": [0.2, 5]}
        for slopes, expected in (((1, 1), "passed"), ((0.8, 2), "failed")):
            result = fit(
                "y = top/(1 + (ec50/x)^n)",
                self.curves(*slopes),
                parameters,
                group="g",
                reference="a",
            )
            assert outcome(result, "parallel") == {expected}

    @METHODS
    def test_what_is_shared_is_tested(self, method):
        settings = {"group": "g", "method": method, "N": 4000}
        assert outcome(
            fit("y = hill(x)", self.curves(1, 1), shared=["ec50"], **settings), "sharing"
        ) == {"failed"}
        assert outcome(
            fit("y = hill(x)", self.curves(1, 1), shared=["top"], **settings), "sharing"
        ) == {"passed"}

    def test_a_rival_that_fits_far_better(self):
        data = {"x": DOSES, "y": noisy(hill(DOSES, slope=2))}
        result = fit("y = michaelis_menten(x)", data, compare={"steep": "y = hill(x)"})
        assert "'steep' fits clearly better" in only(result)["note"]


class TestSimulation:
    def test_the_spread_comes_first_and_the_rest_is_precision(self):
        result = simulate("mean(y)", {"x": NORMAL}, "y = 5 + 2*x")
        spread = result.tables["outputs"].set_index("name").loc["y"]
        assert list(spread) == approx([5, 2, *stats.norm.ppf([0.025, 0.5, 0.975], 5, 2)], rel=0.02)
        text = str(result)
        assert text.index("p97.5") < text.index("95% precision") and "95% interval" not in text

    def test_a_fitted_laws_error_reaches_the_interval(self):
        x = noisy(np.full(20, 10.0))
        law = {"v": {"dist": "normal", "column": "x"}}
        found = only(simulate("mean(v)", law, data={"columns": {"x": x}}))
        assert ends(found) == approx(tuple(stats.ttest_1samp(x, 0).confidence_interval()), abs=0.2)

    @pytest.mark.parametrize("family", ["gamma", "student_t", "weibull"])
    def test_arguments_that_the_data_hardly_separate(self, family):
        x = noisy(np.full(60, 50.0))
        found = only(
            simulate(
                "median(v)", {"v": {"dist": family, "column": "x"}}, data={"columns": {"x": x}}
            )
        )
        assert np.ptp(ends(found)) == approx(4 * stats.sem(x), rel=0.35)

    def test_a_law_that_fits_badly(self):
        data = {"columns": {"x": 1 + np.random.default_rng(0).pareto(1.5, 500)}}
        result = simulate("prob(v > 9)", {"v": {"dist": "lognormal", "column": "x"}}, data=data)
        assert only(result)["verdict"] == "caution" and outcome(result, "law_fits") == {"failed"}

    @pytest.mark.parametrize(("missing", "verdict"), [(90, "caution"), (1, "ok")])
    def test_a_gap_in_the_forcing_is_named(self, missing, verdict):
        days = np.delete(np.arange(365), np.arange(100, 100 + missing))
        result = simulate(
            "mean(final(C))",
            {"k": [0.1, 1]},
            ["dC/dt = q - k*C", "C(0) = 0"],
            data={"columns": {"day": days, "q": 2 + np.sin(days)}},
            forcing="day",
            time=364,
            N=1000,
        )
        assert only(result)["verdict"] == verdict
        assert f"from 99 to {100 + missing}" in " ".join([only(result)["note"], *result.notes])


class TestPosterior:
    def test_the_residual_figure_is_of_the_posterior(self):
        prior = {"m": {"dist": "normal", "mean": 0, "sd": 0.01}}
        result = fit("y = m*x", {"x": [1, 2, 3], "y": [1, 2, 3.1]}, prior, method="mcmc", sigma=5)
        points = result.figures()["residuals"].axes[0]
        assert points.dataLim.ymax == approx(3.1 / 5, rel=0.02)

    def test_a_mode_that_the_prior_rules_out_is_no_rival(self):
        data = {"y": noisy(np.full(20, 4.0), 0.2)}
        notes = [
            only(fit("y = a^2", data, {"a": NORMAL | {"mean": mean}}, method="mcmc"))["note"]
            for mean in (3, 0)
        ]
        assert ["rival modes" in note for note in notes] == [False, True]


def test_a_series_that_was_not_declared():
    data = pd.DataFrame({"after": np.repeat([0.0, 1.0], 50), "y": ar1((100,), 0.8)})
    found = rows(fit("y = a + b*after", data, free("a", "b"))).loc["b"]
    assert found["verdict"] == "caution" and "Neighbouring rows" in found["note"]
    assert only(fit("y = a + b*after", data, free("a", "b"), cluster="none"))["verdict"] == "ok"
    law = simulate("mean(x)", {"x": {"dist": "normal", "column": "y"}}, data=data, N=1000)
    assert "Neighbouring rows of y" in only(law)["note"]


@pytest.mark.parametrize(("shape", "verdict"), [(4, "caution"), (10**6, "ok")])
def test_a_poisson_law_needs_poisson_scatter(shape, verdict):
    counts = np.random.default_rng(0).negative_binomial(shape, shape / (shape + 3), 150)
    law = {"x": {"dist": "poisson", "column": "n"}}
    found = simulate("prob(x > 5)", law, data=pd.DataFrame({"n": counts}), N=10_000)
    assert only(found)["verdict"] == verdict


@pytest.mark.parametrize("seed", range(3))
def test_a_posterior_keeps_both_of_two_peaks(seed):
    x = np.linspace(0, 100, 401)
    noise = np.random.default_rng(seed).normal(0, 0.25, 196)
    # The same noise at both peaks, so that each holds half the posterior.
    y = np.exp(-((x - 25) ** 2) / 0.05) + np.exp(-((x - 74) ** 2) / 0.05) + np.resize(noise, 401)
    model, ranges = "y = A*exp(-(x - m)^2/0.05)", {"A": [0, 3], "m": [0, 100]}
    found = rows(fit(model, {"x": x, "y": y}, ranges, method="mcmc")).loc["m"]
    assert found["ci_low"] < 26 and found["ci_high"] > 73 and found["verdict"] == "caution"
