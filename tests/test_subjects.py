"""Parameters that vary between subjects."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import integrate, optimize, special, stats

import runner
from tests.helpers import METHODS, agrees, ends, fit, free, needs_reference_data, rows, table

LEVEL = {"model": "y = a", "parameters": free("a"), "random": {"id": ["a"]}}
HILL = {"model": "y = hill(x, bottom=0)", "random": {"id": ["top", "ec50"]}}


def one_way(subjects=8, size=4, sd=2.0, seed=0):
    random, subject = np.random.default_rng(seed), np.repeat(np.arange(subjects), size)
    level = random.normal(10, sd, subjects)[subject]
    return pd.DataFrame({"id": subject, "y": level + random.standard_normal(subject.size)})


def curves(subjects=12, seed=0):
    random, subject = np.random.default_rng(seed), np.repeat(np.arange(subjects), 8)
    x = np.tile(2.0 ** np.arange(8), subjects)
    top, ec50 = random.normal(100, 15, subjects), random.lognormal(np.log(10), 0.4, subjects)
    y = top[subject] / (1 + (ec50[subject] / x) ** 1.3) + random.normal(0, 4, x.size)
    return pd.DataFrame({"id": subject, "x": x, "y": y})


def run(experiment, data, method="fit", **more):
    return runner.run({"method": method} | experiment, data=data, **more)


def assert_near(found, expected):
    """Each name has a value, and the error of which a fifth is allowed."""
    for name, (value, error) in expected.items():
        assert found.loc[name, "estimate"] == approx(value, abs=0.22 * error), name


@settings(max_examples=25)
@given(st.integers(3, 12), st.integers(2, 6), st.integers(0, 999))
def test_a_balanced_layout_is_the_analysis_of_variance(subjects, size, seed):
    data = one_way(subjects, size, 5, seed)
    means, within = data.groupby("id")["y"].mean(), data.groupby("id")["y"].var().mean()
    if size * means.var() > 2 * within:
        found = rows(run(LEVEL, data))
        expected = [means.mean(), np.sqrt(means.var() - within / size), np.sqrt(within)]
        assert found["estimate"][:3].tolist() == approx(expected, rel=2e-3)
        margin = stats.t.ppf(0.975, subjects - 1) * means.sem()
        assert np.diff(ends(found.loc["a"]))[0] / 2 == approx(margin, rel=0.02)


def test_the_rabbits():
    found = rows(
        runner.run(
            "hill",
            model="BPchange = hill(Dose)",
            random={"Animal": ["top", "ec50"]},
            **{"parameters.x50": None},
        )
    )
    assert_near(found, {"top": (28.68, 2.8), "ec50": (np.exp(3.73), 3.9), "sd(top)": (5.77, 2)})
    assert found["estimate"][["slope", "sd(ec50)", "sigma"]].tolist() == approx(
        [2.92, 0.177, 1.645], rel=0.035
    )


@needs_reference_data
@pytest.mark.parametrize("is_ode", [False, True])
def test_theophylline(is_ode):
    model = ["ke = exp(lke)", "ka = exp(lka)"]
    if is_ode:
        model += [
            "dA/dt = -ka*A",
            "dc/dt = ka*A*ke/exp(lcl) - ke*c",
            "A(0) = Dose",
            "c(0) = 0",
            "conc = c",
        ]
    else:
        model += ["conc = Dose*ke*ka/exp(lcl)*(exp(-ke*Time) - exp(-ka*Time))/(ka - ke)"]
    ranges = dict.fromkeys(["lke", "lka", "lcl"], [-5, 2])
    result = fit(
        model, table("Theoph.csv"), ranges, random={"Subject": ["lka", "lcl"]}, time="Time"
    )
    found = rows(result)
    assert_near(found, {"lke": (-2.4547, 0.0525), "lka": (0.4657, 0.1986), "lcl": (-3.2272, 0.06)})
    assert found["se"][["lke", "lka", "lcl"]].tolist() == approx([0.0525, 0.1986, 0.06], rel=0.06)
    assert found["estimate"][["sd(lka)", "sd(lcl)", "sigma"]].tolist() == approx(
        [0.6436, 0.1669, 0.7093], rel=0.025
    )


@needs_reference_data
def test_vinclozolin():
    random = {"exper": ["top", "ec50"]}
    found = rows(fit("effect = hill(conc, bottom=0)", table("vinclozolin.csv"), random=random))
    assert np.log(found.loc["ec50", "estimate"]) == approx(-2.549, abs=0.06)
    assert found.loc["sd(ec50)", "estimate"] == approx(0.573, rel=0.02)


@needs_reference_data
def test_sleepstudy():
    random = {"Subject": {"parameters": ["a", "b"], "correlated": True}}
    found = rows(
        fit("Reaction = a + b*Days", table("sleepstudy.csv"), free("a", "b"), random=random)
    )
    expected = [251.405, 10.467, 24.74, 5.922, 0.0656, 25.59, -875.97]
    assert found["estimate"].tolist() == approx(expected, rel=3e-4, abs=3e-4)
    assert found["se"][:2].tolist() == approx([6.825, 1.546], rel=5e-4)


def test_eight_schools():
    data = {
        "id": list("ABCDEFGH"),
        "y": [28, 8, -3, 7, -1, 1, 18, 12],
        "e": [15, 10, 16, 11, 9, 11, 10, 18],
    }
    priors = {"a": {"dist": "normal", "mean": 0, "sd": 5}, "sd(a)": {"dist": "cauchy", "scale": 5}}
    found = rows(run(LEVEL, pd.DataFrame(data), "mcmc", sigma="e", parameters=priors))
    assert found["estimate"].tolist() == approx([4.4, 3.6], abs=0.1)
    assert (found["verdict"] == "ok").all()


def counts():
    random, subject = np.random.default_rng(1), np.repeat(np.arange(10), 3)
    return pd.DataFrame({"id": subject, "y": random.poisson(random.lognormal(1, 0.7, 10)[subject])})


def exact_log_likelihood(data, level, sd):
    """Of Poisson counts, by quadrature."""
    z, weights = special.roots_hermitenorm(120)
    rates = np.exp(np.asarray(level)[..., None] + np.asarray(sd)[..., None] * z)
    chances = (
        np.exp(sum(stats.poisson.logpmf(count, rates) for count in own)) @ weights
        for _, own in data.groupby("id")["y"]
    )
    return sum(np.log(each / weights.sum()) for each in chances)


def test_counts_agree_with_quadrature():
    best = optimize.minimize(lambda p: -exact_log_likelihood(counts(), *p), [1, 0.7])
    found = rows(run(LEVEL, counts(), model="y = exp(a)", likelihood="poisson"))
    assert found["estimate"].tolist() == approx([*np.abs(best.x), -best.fun], abs=0.01, rel=1e-3)


def test_their_posterior_agrees_with_quadrature():
    level, sd = np.meshgrid(np.linspace(-1, 3, 81), np.linspace(0, 2, 81))
    density = np.exp(exact_log_likelihood(counts(), level, sd))
    weights = integrate.simpson(np.eye(81))[:, None] * density
    priors = {"a": [-1, 3], "sd(a)": [0, 2]}
    found = rows(
        run(LEVEL, counts(), "mcmc", model="y = exp(a)", likelihood="poisson", parameters=priors)
    )
    for name, values in (("a", level), ("sd(a)", sd)):
        error = found.loc[name, "mc_error"]
        assert found.loc[name, "estimate"] == approx(
            np.average(values, weights=weights), abs=4 * error
        )


@pytest.mark.parametrize(
    "more",
    [
        {"likelihood": "lognormal"},
        {"likelihood": "student_t"},
        {"sigma": "sqrt(s^2 + (c*fitted)^2)", "parameters": free("s", "c")},
        {"weights": "1/x"},
        {"interval": "wald"},
        {"random": {"id": {"parameters": ["top", "ec50"], "correlated": True}}},
        {"parameters": {"sd(top)": 15}},
    ],
    ids=str,
)
def test_every_kind_of_noise(more):
    found = rows(run(HILL, curves().query("y > 0"), **more))
    assert agrees(found.loc["top"], 100) and agrees(found.loc["ec50"], 10)


@METHODS
def test_censored_readings(method):
    data = curves()
    data["y"] = data["y"].astype(str).where(data["y"] > 20, "<20")
    assert agrees(rows(run(HILL, data, method, N=800)).loc["slope"], 1.3)


@pytest.mark.parametrize("scheme", ["parametric", "iid"])
def test_the_bootstrap_agrees_with_students_t(scheme):
    data = one_way(25)
    means = data.groupby("id")["y"].mean()
    exact = stats.t.interval(0.95, 24, means.mean(), means.sem())
    found = rows(run(LEVEL, data, "bootstrap", scheme=scheme, N=4000))
    assert ends(found.loc["a"]) == approx(exact, abs=0.3 * means.sem())


def test_subjects_with_one_row_count():
    data = pd.concat([one_way(), one_way(40, 1, seed=1).assign(id=lambda d: d["id"] + 8)])
    result = run(LEVEL, data)
    assert len(result.tables["subjects"]) == 48
    assert rows(result).loc["a", "se"] < 0.7 * rows(run(LEVEL, one_way())).loc["a", "se"]


def test_subjects_are_shrunk_as_theory_says():
    data = one_way()
    result = run(LEVEL, data)
    level, sd, sigma = result.estimates["estimate"][:3]
    share = sd**2 / (sd**2 + sigma**2 / 4)
    expected = level + share * (data.groupby("id")["y"].mean() - level)
    assert result.tables["subjects"]["a"].tolist() == approx(expected.tolist(), rel=1e-4)


def test_no_spread_gets_a_bound():
    data = one_way()
    data["y"] -= data.groupby("id")["y"].transform("mean")
    found = rows(run(LEVEL, data))
    assert found.loc["sd(a)", ["estimate", "ci_low", "verdict"]].tolist() == [0, 0, "caution"]
    assert 0 < found.loc["sd(a)", "ci_high"] < 1 and found.loc["a", "verdict"] == "ok"


def test_what_the_data_cannot_tell_is_withheld():
    assert rows(run(LEVEL, one_way(20, 1)))["verdict"][:3].tolist() == [
        "ok",
        *["not_estimable"] * 2,
    ]
    found = rows(run(LEVEL, one_way(), model="y = a + b", parameters=free("a", "b")))
    assert found.loc["b", "verdict"] == "not_estimable"
    low_doses = (
        curves().query("x <= 4").assign(y=lambda d: d["x"] * (1 + d["id"] / 9) + d["y"] / 99)
    )
    assert rows(run(HILL, low_doses)).loc["top", "verdict"] != "ok"


def test_a_misfit_is_found():
    data = curves(30)
    data["y"] -= 25 * (data["x"] == 128)
    assert "Lack of fit" in rows(run(HILL, data)).loc["slope", "note"]


def test_a_slope_that_varies_unstated_is_allowed_for():
    data = one_way(20, 6).assign(x=np.tile(np.arange(6), 20))
    data["y"] += data["x"] * np.random.default_rng(1).normal(0, 1, 20)[data["id"]]
    slopes = data.groupby("id").apply(lambda d: np.polyfit(d["x"], d["y"], 1)[0])
    found = rows(run(LEVEL, data, model="y = a + b*x", parameters=free("a", "b")))
    assert found.loc["b", "se"] == approx(slopes.sem(), rel=0.02)
    assert "Add it to random" in found.loc["sd(a)", "note"]


@METHODS
def test_new_subjects(method, tmp_path, cli):
    random = {"id": {"parameters": ["top", "ec50"], "correlated": True}}
    result = run(HILL, curves(60), method, random=random, N=1600)
    folder, found = result.save(tmp_path / "fit"), rows(result)["estimate"]
    assert cli("verify", folder)[0] == 0
    statistics = {"sd": "sd(log(ec50))", "r": "corr(top, log(ec50))", "high": "prob(top > 110)"}
    experiment = {"method": "simulate", "draws_from": str(folder), "statistics": statistics}
    later = runner.run(experiment, nested=200, N=2048)
    expected = [
        found["sd(ec50)"],
        found["corr(top, ec50)"],
        stats.norm.sf(110, found["top"], found["sd(top)"]),
    ]
    assert later.estimates["estimate"].tolist() == approx(expected, abs=0.03)
    assert ends(rows(later).loc["sd"]) == approx(ends(rows(result).loc["sd(ec50)"]), rel=0.08)
    assert cli("verify", later.save(tmp_path / "later"))[0] == 0
    with pytest.raises(runner.InputError, match="ec90"):
        runner.run(experiment | {"statistics": "sd(ec90)"})


def test_groups_are_populations_of_their_own():
    data = pd.concat(
        [curves().assign(g="a"), curves(seed=1).assign(g="b"), curves(1).assign(g="c")]
    )
    result = run(HILL, data, group="g")
    assert rows(result, "b")["estimate"].tolist() == approx(
        rows(run(HILL, curves(seed=1)))["estimate"].tolist(), rel=1e-3
    )
    assert (rows(result, "c")["verdict"] == "not_estimable").all()


@METHODS
def test_workers_do_not_change_the_numbers(method):
    one, two = (run(HILL, curves(40), method, N=1200, workers=count).estimates for count in (1, 2))
    pd.testing.assert_frame_equal(one, two, check_exact=True)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"random": {"id": ["top"], "x": ["top"]}}, "nested or crossed"),
        ({"cluster": "x"}, "nested or crossed"),
        ({"random": {"id": ["tpo"]}}, "Did you mean 'top'"),
        ({"random": {"di": ["top"]}}, "no column"),
        ({"random": "id"}, "name the subjects"),
        ({"parameters": {"top": 100}}, "is fixed"),
        ({"parameters": {"sd(slope)": [0, 1]}}, "the spreads are"),
        ({"loss": "huber"}, "student_t"),
        ({"data.where": "id == 1"}, "at least two"),
    ],
)
def test_what_cannot_be_done_is_refused(more, message):
    with pytest.raises(runner.InputError, match=message):
        run(HILL, curves(), **more)


def one_long_subject(seed):
    random, subject = np.random.default_rng(seed), np.repeat(np.arange(12), [200] + [2] * 11)
    level = random.normal(10, 0.5, 12)[subject]
    return pd.DataFrame({"id": subject, "y": level + random.standard_normal(subject.size)})


@pytest.mark.parametrize("seed", range(8))
def test_one_long_subject_does_not_hide_the_restricted_maximum(seed):
    data = one_long_subject(seed)
    groups = data.groupby("id")["y"]
    sizes, means = groups.size().to_numpy(), groups.mean().to_numpy()
    within = ((data["y"] - groups.transform("mean")) ** 2).sum()

    def cost(sd, sigma):
        weights = 1 / (sd**2 + sigma**2 / sizes)
        between = weights @ (means - weights @ means / weights.sum()) ** 2
        logs = (len(data) - 12) * np.log(sigma**2) - np.log(weights).sum() + np.log(weights.sum())
        return (between + within / sigma**2 + logs) / 2

    least = min(cost(sd, s) for sd in np.linspace(0, 2, 81) for s in np.linspace(0.8, 1.3, 51))
    found = rows(run(LEVEL, data))
    assert cost(*found["estimate"][["sd(a)", "sigma"]]) < least + 0.01
    # Half of what the short subjects alone would give, and three times the long one's own.
    assert np.diff(ends(found.loc["a"]))[0] > 0.55


def test_new_subjects_keep_to_their_bounds(tmp_path):
    data = one_way(sd=4).eval("y = y - 7")
    source = run(LEVEL | {"parameters": {"a": {"range": [1, 9], "min": 0}}}, data)
    experiment = {"draws_from": str(source.save(tmp_path)), "statistics": {"least": "min(a)"}}
    assert runner.run(experiment, method="simulate", N=4096).estimates["estimate"][0] == 0


def test_a_bootstraps_draws_of_a_spread_agree_with_its_interval():
    result = run(HILL, curves(10), "bootstrap", N=400)
    draws, row = result.tables["draws"]["sd(ec50)"], rows(result).loc["sd(ec50)"]
    assert np.quantile(draws, [0.025, 0.975]) == approx(ends(row), rel=0.2)
    assert draws.max() < 3 * row["ci_high"]


def test_bounds_on_spreads_and_noise_are_honoured_or_refused():
    found = rows(run(HILL | {"parameters": {"sigma": {"max": 3}}}, curves()))
    assert found.loc["sigma", ["estimate", "verdict"]].tolist() == [approx(3), "caution"]
    found = rows(run(HILL | {"parameters": {"sd(top)": {"max": 4}}}, curves()))
    assert "held by its bound" in found.loc["top", "note"]
    correlated = {"random": {"id": {"parameters": ["top", "ec50"], "correlated": True}}}
    with pytest.raises(runner.InputError, match="cannot be fixed or bounded"):
        run(HILL | correlated | {"parameters": {"corr(top, ec50)": {"min": 0}}}, curves())


def test_scatter_that_follows_the_signal_does_not_hide_a_second_phase():
    subject, t = (
        np.repeat(np.arange(6), 11),
        np.tile([0.25, 0.5, 0.75, 1, 1.25, 2, 3, 4, 5, 6, 8], 6),
    )
    experiment = {"model": "y = exp_decay(t)", "random": {"id": ["y0", "rate"]}, "interval": "wald"}

    def alarms(tail):
        for seed in range(12):
            random = np.random.default_rng(seed)
            start, rate = random.normal(2.8, 0.5, 6), random.lognormal(0.55, 0.2, 6)
            y = (start[subject] * np.exp(-rate[subject] * t) + tail) * random.normal(
                1, 0.12, t.size
            )
            notes = run(experiment, pd.DataFrame({"id": subject, "t": t, "y": y})).estimates["note"]
            yield notes.str.contains("Lack of fit").any()

    assert sum(alarms(0.6 * np.exp(-t / 3))) >= 9 and sum(alarms(0.15)) <= 2
