import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import optimize, stats

import runner
from runner.model.library import LIBRARY
from tests.helpers import ends, fit, needs_reference_data, rows, stated, table

DOSES = [1, 3, 10, 30, 100, 300, 1000, 3000]


def hill(dose, y, **settings):
    return rows(fit("y = hill(dose)", {"dose": dose, "y": y}, **settings))


def curve(dose, bottom, top, ec50, slope):
    return bottom + (top - bottom) / (1 + (ec50 / dose) ** slope)


def plate(ec50s, seed=0, slope=1.2):
    dose = np.tile(np.repeat(np.geomspace(0.3, 1000, 8), 2), len(ec50s))
    y = curve(dose, 0, 100, np.repeat(ec50s, 16), slope) + np.random.default_rng(seed).normal(
        0, 3, dose.size
    )
    return pd.DataFrame(
        {"g": np.repeat([f"c{n}" for n in range(len(ec50s))], 16), "dose": dose, "y": y}
    )


@needs_reference_data
def test_ryegrass():
    found = rows(stated("rootl = hill(conc)", table("ryegrass.csv")))
    expected = {
        "ec50": 3.057955,
        "top": 7.792962,
        "bottom": 0.481410,
        "slope": -2.98223,
        "sse": 5.4002146,
        "ec10": 1.4637,
        "ec90": 6.3886,
    }
    assert found["estimate"][list(expected)].to_dict() == approx(expected, rel=3e-5)
    assert found.loc["ec50", "se"] == approx(0.185829, rel=1e-4)
    assert set(found["verdict"]) == {"ok"}


@needs_reference_data
def test_herbicides_with_shared_plateaus():
    result = fit(
        "DryMatter = hill(Dose)", table("S.alba.csv"), group="Herbicide", shared=["top", "bottom"]
    )
    assert sorted(rows(result).loc["ec50", "estimate"]) == approx([28.63839, 66.93304], rel=1e-4)
    assert list(rows(result, "").loc[["top", "bottom"], "estimate"]) == approx(
        [3.854375, 0.716452], rel=1e-4
    )


def test_molar_and_nanomolar_give_the_same_curve():
    dose, y = (
        np.array([1e-10, 1e-9, 3e-9, 1e-8, 3e-8, 1e-7, 1e-6]),
        [1, 9.1, 23.1, 50, 75, 90.9, 99],
    )
    molar, nano = hill(dose, y), hill(dose * 1e9, y)
    assert molar.loc["ec50", "estimate"] == approx(1e-8, rel=2e-3)
    assert molar.loc["pec50", "estimate"] == approx(8, abs=1e-3)
    assert np.array(ends(molar.loc["ec50"])) * 1e9 == approx(ends(nano.loc["ec50"]), rel=1e-6)
    logged = rows(fit("y = hill_log(x)", {"x": np.log10(dose), "y": y}))
    assert logged.loc["ec50", "estimate"] == approx(molar.loc["ec50", "estimate"], rel=1e-6)


def test_the_zero_dose_is_kept():
    dose = np.array([0, 1, 3, 10, 30, 100])
    result = fit("y = hill(dose)", {"dose": dose, "y": 100 * dose / (10 + dose)})
    assert list(rows(result)["estimate"][:4]) == approx([0, 100, 10, 1], abs=1e-7)
    assert len(result.tables["residuals"]) == 6 and set(result.estimates["verdict"]) == {"ok"}


@pytest.mark.parametrize(("noise", "dose_below"), [("stated", 1000), ("auto", 300)])
def test_an_ec50_beyond_the_doses_has_only_a_lower_bound(noise, dose_below):
    found = hill(DOSES, [100, 101, 99, 100, 98, 96, 91, 75], noise=noise)
    ec50 = found.loc["ec50"]
    assert (
        ec50["verdict"] == "not_estimable" and np.isnan([ec50["estimate"], ec50["ci_high"]]).all()
    )
    assert dose_below < ec50["ci_low"] < 1e5
    assert "Plateau undefined" in found.loc["bottom", "note"] and found.loc[
        "top", "estimate"
    ] == approx(100, abs=1)


@pytest.mark.parametrize("y", [[101, 99, 100, 102, 98, 100, 101, 99], [5] * 8, [0] * 8])
def test_no_response(y):
    ec50 = hill(DOSES, y).loc["ec50"]
    assert np.isnan(ec50["estimate"]) and "No response" in ec50["note"]


def test_a_step_bounds_the_ec50_and_one_side_of_the_slope():
    found = hill(2.0 ** np.arange(8), [100] * 4 + [0] * 4)
    assert 8 < found.loc["ec50", "estimate"] < 16
    assert ends(found.loc["ec50"]) == approx((8, 16), rel=0.02)
    slope = found.loc["slope"]
    assert (
        slope["verdict"] == "not_estimable" and np.isnan(slope["ci_low"]) and slope["ci_high"] < -1
    )


def test_relative_and_absolute_ic50():
    found = hill(DOSES, 20 + 80 / (1 + np.array(DOSES) / 10))
    assert list(found.loc[["ic50_relative", "ic50_absolute"], "estimate"]) == approx([10, 16.66667])
    assert (
        "never reaches"
        in hill(DOSES, 60 + 40 / (1 + np.array(DOSES) / 10)).loc["ic50_absolute", "note"]
    )


@pytest.mark.parametrize("slope", [1.3, -1.3])
@pytest.mark.parametrize("fixed", ["bottom", "top", "ec50", "slope"])
def test_any_parameter_can_be_fixed(fixed, slope):
    truth = {"bottom": 5, "top": 90, "ec50": 40, "slope": slope}
    found = hill(DOSES, curve(np.array(DOSES), **truth), parameters={fixed: truth.pop(fixed)})
    assert found["estimate"][list(truth)].to_dict() == approx(truth) and fixed not in found.index


def test_pure_noise_rarely_gets_an_ec50():
    data = plate([np.inf] * 300, seed=3)
    verdicts = rows(fit("y = hill(dose)", data, group="g")).loc["ec50", "verdict"]
    assert (verdicts == "ok").mean() <= 0.05


def test_profile_intervals_cover():
    found = rows(fit("y = hill(dose)", plate([10] * 1500, seed=4), group="g", ecx=[]))
    for name, truth in {"ec50": 10, "slope": 1.2, "top": 100}.items():
        assert (
            0.93
            <= (~(found.loc[name, "ci_low"] > truth) & ~(found.loc[name, "ci_high"] < truth)).mean()
            <= 0.97
        )


def test_bad_curves_do_not_stop_a_plate():
    good = plate([5, 50])
    bad = pd.DataFrame(
        {
            "g": ["few"] * 2 + ["blank"] * 2 + ["negative"] * 6,
            "dose": [1, 2, 1, 2, -1, 1, 2, 3, 4, 5],
            "y": [1, 2, None, None, *range(6)],
        }
    )
    result = fit("y = hill(dose)", pd.concat([good, bad]), group="g")
    assert list(rows(result).loc["ec50", "verdict"]) == ["ok"] * 2 + ["not_estimable"] * 3
    alone = rows(fit("y = hill(dose)", good[good.g == "c1"])).loc["ec50"]
    assert ends(rows(result, "c1").loc["ec50"]) == approx(ends(alone), rel=1e-4)


@pytest.mark.parametrize("groups", [2, 15])
def test_shared_parameters_agree_with_one_large_fit(groups):
    data = plate(np.geomspace(5, 50, groups))
    code = pd.factorize(data.g)[0]
    values, covariance = optimize.curve_fit(
        lambda dose, b, t, s, *e: curve(dose, b, t, np.exp(e)[code], s),
        data.dose,
        data.y,
        [0, 100, 1, *[3] * groups],
        xtol=1e-13,
        ftol=1e-13,
    )
    result = stated(
        "y = hill(dose)", data, group="g", shared=["bottom", "top", "slope"], reference="c0"
    )
    common, second = rows(result, ""), rows(result, "c1")
    assert list(common["estimate"][:3]) == approx(values[:3], rel=1e-5, abs=1e-5)
    assert list(common["se"][:3]) == approx(np.sqrt(np.diag(covariance))[:3], rel=1e-4)
    t = stats.t.ppf(0.975, len(data) - len(values))
    margin = t * np.sqrt(covariance[3, 3] + covariance[4, 4] - 2 * covariance[3, 4])
    assert ends(second.loc["ec50_ratio"]) == approx(
        np.exp(values[4] - values[3] + np.array([-margin, margin])), rel=1e-4
    )
    assert ends(second.loc["ec50"]) == approx(
        np.exp(values[4] + t * np.sqrt(covariance[4, 4]) * np.array([-1, 1])), rel=0.01
    )
    separate = rows(stated("y = hill(dose)", data, group="g")).loc["sse", "estimate"].sum()
    ratio = (
        (common.loc["sse", "estimate"] - separate) / (3 * groups - 3) / (separate / (12 * groups))
    )
    assert result.tables["comparison"]["f"][1] == approx(ratio)


def test_normalising_removes_each_plates_gain():
    result = runner.run("plate")
    assert rows(result, "C").loc["top", "estimate"] == approx(100, abs=10)
    low, high = ends(rows(result, "reference").loc["ec50"])
    assert low < 1e-7 < high
    assert "No response" in rows(result, "inactive").loc["ec50", "note"]
    assert rows(result, "weak").loc["ec50", "verdict"] != "ok"
    assert not {"blank", "vehicle"} & set(result.estimates["group"])


def test_groups_keep_their_labels(tmp_path):
    (tmp_path / "d.csv").write_text("g,h,y\n001,NA,1\n001,NA,2\n1,NA,5\n1,NA,6\n")
    found = fit("y = c", str(tmp_path / "d.csv"), {"c": "free"}, group=["g", "h"]).estimates
    assert list(found["group.g"]) == ["001", "001", "1", "1"] and found["group"][0] == "g=001, h=NA"


X = np.linspace(0.5, 20, 30)


def library_cases(x):
    return {
        "logistic5(x)": (
            {"bottom": 2, "top": 9, "ec50": 5, "slope": -2, "asymmetry": 0.4},
            2 + 7 / (1 + (2**2.5 - 1) * (x / 5) ** 2) ** 0.4,
        ),
        "probit(x)": (
            {
                "bottom": 2,
                "top": 9,
                "ec50": 5,
                "slope": -2,
                "ec10": 5 * np.exp(stats.norm.ppf(0.1) / 2),
            },
            2 + 7 * stats.norm.sf(2 * np.log(x / 5)),
        ),
        "weibull(x)": (
            {"bottom": 2, "top": 9, "slope": -2, "ec10": stats.weibull_min.ppf(0.1, 2, scale=6)},
            2 + 7 * stats.weibull_min.sf(x, 2, scale=6),
        ),
        "weibull2(x)": (
            {"bottom": 2, "top": 9, "slope": 2, "ec90": stats.invweibull.ppf(0.9, 2, scale=3)},
            2 + 7 * stats.invweibull.cdf(x, 2, scale=3),
        ),
        "hormesis(x)": (
            {"bottom": 1, "top": 6, "stimulation": 2, "midpoint": 4, "steepness": 4},
            1 + (5 + 2 * x) / (1 + (x / 4) ** 4),
        ),
        "bell_shaped(x)": (
            {
                "y0": 1,
                "peak": 9,
                "plateau": 3,
                "ec50_1": 2,
                "slope_1": 3,
                "ec50_2": 11,
                "slope_2": 6,
            },
            1 + 8 / (1 + (2 / x) ** 3) - 6 / (1 + (11 / x) ** 6),
        ),
        "two_site(x)": (
            {"bottom": 1, "top": 9, "fraction": 0.4, "ec50_1": 2, "ec50_2": 11, "slope": -5},
            1 + 8 * (0.4 / (1 + (x / 2) ** 5) + 0.6 / (1 + (x / 11) ** 5)),
        ),
        "michaelis_menten(x)": ({"vmax": 7, "km": 3}, 7 * x / (3 + x)),
        "exp_decay(x)": (
            {"y0": 9, "plateau": 2, "rate": 0.3, "half_life": np.log(2) / 0.3},
            2 + 7 * np.exp(-0.3 * x),
        ),
        "exp_association(x)": ({"y0": 2, "plateau": 9, "rate": 0.3}, 9 - 7 * np.exp(-0.3 * x)),
        "logistic_growth(x)": (
            {"capacity": 50, "rate": 0.6, "midpoint": 9},
            50 / (1 + np.exp(-0.6 * (x - 9))),
        ),
        "gompertz(x)": (
            {"capacity": 50, "rate": 0.4, "inflection": 6},
            50 * np.exp(-np.exp(-0.4 * (x - 6))),
        ),
        "power_law(x)": ({"coefficient": 3, "exponent": -1.5}, 3 * x**-1.5),
        "gaussian(x)": (
            {"baseline": 1, "height": -4, "center": 13, "width": 0.8},
            1 - 4 * np.exp(-((x - 13) ** 2) / 1.28),
        ),
        "line(x)": ({"intercept": 1, "slope": -2}, 1 - 2 * x),
        "polynomial(x, 3)": (
            {"c0": 1, "c1": 2, "c2": -3, "c3": 0.5},
            1 + 2 * x - 3 * x**2 + 0.5 * x**3,
        ),
    }


LIBRARY_CASES = library_cases(X)


@pytest.mark.parametrize("call", LIBRARY_CASES)
def test_library_models_find_their_own_ranges(call):
    truth, y = LIBRARY_CASES[call]
    assert rows(fit(f"y = {call}", {"x": X, "y": y}))["estimate"][list(truth)].to_dict() == approx(
        truth, rel=1e-6
    )
    noisy = y + np.random.default_rng(5).normal(0, 0.01 * np.ptp(y), (20, X.size))
    data = pd.DataFrame(
        {"g": np.repeat(range(20), X.size), "x": np.tile(X * 1e-7, 20), "y": noisy.ravel() * 1e5}
    )
    sse = rows(fit(f"y = {call}", data, group="g")).loc["sse", "estimate"].to_numpy()
    assert (sse <= 1e10 * ((noisy - y) ** 2).sum(axis=1)).all()


@pytest.mark.parametrize(
    "call", ["probit", "weibull", "weibull2", "hormesis", "bell_shaped", "two_site"]
)
def test_the_curve_has_the_right_height_at_each_ecx_and_benchmark_dose(call):
    truth, y = LIBRARY_CASES[f"{call}(x)"]
    start, end = (
        (truth["y0"], truth["peak"]) if "peak" in truth else (truth["top"], truth["bottom"])
    )
    start, end = (end, start) if truth.get("slope", -1) > 0 else (start, end)
    found = rows(fit(f"y = {call}(x)", {"x": X, "y": y}, ecx=[30], bmd=[40]))["estimate"]
    heights = library_cases(found[["ec30", "bmd40"]].to_numpy())[f"{call}(x)"][1]
    expected = [start + 0.3 * (end - start), start * (1.4 if end > start else 0.6)]
    assert heights == approx(expected, rel=1e-5)


def test_an_ecx_with_no_formula_has_the_profile_of_one_that_has():
    data = plate([10])
    one_site = {"fraction": 1, "ec50_2": 1000}
    by_root, exact = (
        rows(fit("y = two_site(dose)", data, one_site)),
        rows(fit("y = hill(dose)", data)),
    )
    for column in ("estimate", "se", "ci_low", "ci_high"):
        assert by_root.loc["ec10", column] == approx(exact.loc["ec10", column], rel=1e-3)


def test_a_benchmark_dose_of_extra_risk():
    data = {"dose": [0, 50, 100, 150, 200], "y": [2, 5, 10, 20, 40]}
    settings = {"likelihood": "binomial", "trials": 100, "bmd": 10, "level": 0.9}
    found = rows(fit("y = hill(dose)", data, {"top": 1}, **settings)).loc["bmd10"]
    assert (found["estimate"], *ends(found)) == approx((113.54, 86.41, 139.45), abs=0.01)


def test_every_library_model_is_tested():
    assert {call.partition("(")[0] for call in LIBRARY_CASES} | {"hill", "hill_log"} == set(LIBRARY)


def test_the_profile_leaves_a_step_for_a_curve_that_fits_as_well():
    found = rows(runner.run("plate"), "weak").loc["ec50"]
    assert (
        found["verdict"] == "not_estimable"
        and found["ci_low"] < 4e-5
        and np.isnan(found["ci_high"])
    )


def test_a_fit_that_would_overflow_says_how_to_avoid_it():
    data = {"x": np.arange(2000, 2010), "y": [12.1, 8.0, 5.7, 4.2, 3.4, 2.8, 2.5, 2.3, 2.2, 2.1]}
    assert "x - 2000" in rows(fit("y = exp_decay(x)", data)).loc["rate", "note"]
    assert rows(fit("y = exp_decay(x - 2000)", data)).loc["rate", "estimate"] == approx(
        0.508, abs=1e-3
    )


def test_a_sigma_that_the_scatter_belies():
    assert (
        "larger than sigma"
        in rows(fit("y = hill(dose)", plate([10]), sigma=0.1)).loc["ec50", "note"]
    )
