"""Censored readings, against SciPy's own handling of them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import optimize, stats

import runner
from tests.helpers import (
    METHODS,
    bootstrap,
    ends,
    fit,
    free,
    needs_reference_data,
    only,
    rows,
    stated,
    table,
)

VALUES = stats.lognorm.rvs(1, scale=5, size=40, random_state=0).round(2)
LIMITS = np.tile([1.5, 3.0], 20)
BELOW = VALUES < LIMITS
READINGS = {"c": np.where(BELOW, [f"<{limit}" for limit in LIMITS], VALUES.astype(str))}
AS_SCIPY = stats.CensoredData.left_censored(np.maximum(VALUES, LIMITS), BELOW)


@METHODS
def test_a_lognormal_fit(method):
    sigma, _, median = stats.lognorm.fit(AS_SCIPY, floc=0)
    found = rows(fit("c = m", READINGS, free("m"), likelihood="lognormal", method=method))
    assert list(found["estimate"][:2]) == approx(
        [median, sigma], rel=0.05 if method == "mcmc" else 1e-4
    )


@pytest.mark.parametrize(("left", "sign"), [("y", 1), ("-y", -1)])
def test_a_line_censored_on_both_sides_has_the_observed_information(left, sign):
    x = np.linspace(0, 10, 50)
    y = stats.norm.rvs(x, 1.5, random_state=1)
    cells = np.where(y < 2, "< 2", np.where(y > 9, ">9", y.astype(str)))

    def cost(point):
        law = stats.norm(point[0] + point[1] * x, np.exp(point[2]))
        return -np.where(y < 2, law.logcdf(2), np.where(y > 9, law.logsf(9), law.logpdf(y))).sum()

    best, steps = optimize.minimize(cost, [0, 1, 0], tol=1e-12).x, 1e-4 * np.eye(3)
    hessian = [
        [
            (cost(best + u + v) - cost(best + u - v) - cost(best - u + v) + cost(best - u - v))
            / 4e-8
            for u in steps
        ]
        for v in steps
    ]
    result = stated(f"{left} = a + b*x", {"x": x, "y": cells}, free("a", "b"))
    assert list(rows(result)["estimate"][:2]) == approx(sign * best[:2], abs=1e-4)
    assert list(rows(result)["se"][:2]) == approx(
        np.sqrt(np.diag(np.linalg.inv(hessian)))[:2], rel=1e-3
    )
    assert (result.tables["residuals"]["censored"] != "").sum() == ((y < 2) | (y > 9)).sum()


@pytest.mark.parametrize(
    ("cell", "chance"),
    [
        ("<3", lambda law: law.cdf(2)),
        ("<=3", lambda law: law.cdf(3)),
        (">7", lambda law: law.sf(7)),
        ("≥7", lambda law: law.sf(6)),
    ],
)
@pytest.mark.parametrize("likelihood", ["poisson", "binomial"])
def test_censored_counts_keep_to_whole_numbers(cell, chance, likelihood):
    def cost(mean):
        law = stats.poisson(mean) if likelihood == "poisson" else stats.binom(49, mean)
        return -law.logpmf([4, 6, 5]).sum() - 2 * np.log(chance(law))

    trials, most = (49, 0.5) if likelihood == "binomial" else (None, 20)
    best = optimize.minimize_scalar(cost, bounds=(0.01, most), options={"xatol": 1e-9})
    result = fit(
        "y = m", {"y": [4, 6, 5, cell, cell]}, free("m"), likelihood=likelihood, trials=trials
    )
    assert only(result)["estimate"] == approx(best.x, rel=1e-5)


@settings(max_examples=20)
@given(
    st.lists(st.tuples(st.integers(1, 12), st.booleans()), min_size=3, max_size=25),
    st.sampled_from("<>"),
)
def test_the_mean_is_that_of_the_kaplan_meier_curve(readings, mark):
    values, censored = (np.array(each) for each in zip(*readings, strict=True))
    sign = 1 if mark == ">" else -1
    curve = stats.ecdf(stats.CensoredData.right_censored(sign * values, censored)).sf
    expected = sign * (curve.quantiles[0] + np.diff(curve.quantiles) @ curve.probabilities[:-1])
    cells = [f"{mark}{value}" if is_censored else str(value) for value, is_censored in readings]
    assert only(bootstrap("mean(c)", {"c": cells}, N=20, interval="percentile"))[
        "estimate"
    ] == approx(expected)


def test_kaplan_meier_quantiles_and_conditions():
    data = {"c": [*READINGS["c"], "1", "2", "9"], "site": ["a"] * 40 + ["b"] * 3}
    found = only(bootstrap('quantile(c, 0.81, where=site == "a")', data, N=200))
    assert found["estimate"] == np.sort(VALUES)[32]
    lowest = only(bootstrap("quantile(c, 0.01)", READINGS, N=200))
    assert (
        lowest["verdict"] == "not_estimable"
        and np.isnan(lowest["ci_low"])
        and lowest["ci_high"] >= 1.5
    )


@pytest.mark.parametrize(
    ("family", "law"),
    [("lognormal", stats.lognorm), ("gamma", stats.gamma), ("weibull", stats.weibull_min)],
)
def test_a_censored_distribution(family, law):
    fitted = law(*law.fit(AS_SCIPY, floc=0))
    statistics = {"m": "mean(c)", "q": "quantile(c, 0.05)", "p": "prob(c > 10)"}
    experiment = {"method": "bootstrap", "data": {"columns": READINGS}, "statistics": statistics}
    found = rows(runner.run(experiment, distribution=family, N=50, interval="percentile"))
    assert list(found["estimate"][:3]) == approx(
        [fitted.mean(), fitted.ppf(0.05), fitted.sf(10)], rel=1e-3
    )


def test_a_mean_that_rests_on_the_limit_gets_a_caution():
    cells = np.where(VALUES < 12, "<12", VALUES.astype(str))
    assert "Name a distribution" in only(bootstrap("mean(c)", {"c": cells}, N=200))["note"]


@pytest.mark.parametrize(
    "text", ["x,y\n1,<0.5\n2,1.5\n3,2.25\n4,3.5\n", "x;y\n1;< 0,5\n2;1,5\n3;2,25\n4;3,5\n"]
)
def test_a_file_that_starts_with_one_and_its_folder(text, tmp_path, cli):
    (tmp_path / "d.csv").write_text(text)
    result = fit("y = b*x", str(tmp_path / "d.csv"), free("b"))
    assert list(result.tables["residuals"]["observed"]) == [0.5, 1.5, 2.25, 3.5]
    assert cli("verify", result.save(tmp_path))[0] == 0


@pytest.mark.parametrize(
    ("cell", "run"),
    [
        ("<1", lambda data: fit("x = b*c", data, free("b"))),
        ("<1", lambda data: bootstrap("corr(x, c)", data)),
        ("<1", lambda data: bootstrap("mean(x, where=c > 2)", data)),
        ("<1", lambda data: fit("c = b*x", data, free("b"), loss="huber")),
        *(
            (word, lambda data: bootstrap("mean(c)", data))
            for word in ("ND", "<LOD", "BLQ", "n.d.", "TNTC")
        ),
    ],
)
def test_no_message_advises_dropping_them(cell, run):
    with pytest.raises(runner.InputError, match="censored") as error:
        run(pd.DataFrame({"x": [1, 2, 3, 4], "c": ["2", cell, "3", "5"]}))
    assert "missing" not in str(error.value)


@needs_reference_data
def test_manganese():
    mean = only(bootstrap("mean(Mn)", table("manganese.csv"), level=0.9, interval="percentile"))
    assert mean["estimate"] == approx(19.867, abs=1e-3) and ends(mean)[1] == approx(28.6, rel=0.02)
    found = rows(bootstrap("mean(log(Mn))", table("manganese.csv"), distribution="lognormal", N=50))
    assert list(found["estimate"][["s", "lognormal.sigma_log"]]) == approx(
        [2.2157, 1.3564], rel=2e-4
    )
