"""The bootstrap of a series with a cycle, and of peaks over a threshold."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import runner
from tests.helpers import bootstrap, ends, needs_reference_data, only, rows, table

PEAKS = {"distribution": "gpd", "threshold": 1, "N": 2000}


def record(size=4000):
    random = np.random.default_rng(0)
    tail = stats.genpareto(0.2, loc=1).rvs(size, random)
    return pd.DataFrame({"x": np.where(random.random(size) < 0.05, tail, random.random(size))})


@needs_reference_data
def test_rain():
    settings = {"distribution": "generalised pareto", "threshold": 30, "per_year": 365}
    result = bootstrap("return_level(rain, 100)", table("rain.csv"), **settings)
    found = rows(result)
    assert found["estimate"][:3].tolist() == approx([106.3, 7.440, 0.1845], rel=5e-4)
    assert ends(found.loc["s"]) == approx((81, 185), rel=0.06)
    assert "return_levels" in result.figures()


@needs_reference_data
def test_warm_months():
    row = only(bootstrap("prob(value > 60)", table("nottem.csv"), season=12))
    assert ends(row) == approx((0.10, 0.18), abs=0.01)


def test_a_return_level_matches_scipy():
    x = record()["x"]
    shape, _, scale = stats.genpareto.fit(x[x > 1] - 1, floc=0)
    level = 1 + stats.genpareto(shape, scale=scale).isf(1e-4 / np.mean(x > 1))
    row = only(bootstrap("return_level(x, 10000)", record(), **PEAKS))
    assert row["estimate"] == approx(level, rel=1e-3)


@pytest.mark.parametrize("scheme", ["iid", "parametric"])
def test_drawing_only_the_excesses_is_as_good_as_drawing_all(scheme):
    alone = only(bootstrap("return_level(x, 1000)", record(), scheme=scheme, **PEAKS))
    both = {"s": "return_level(x, 1000)", "m": "mean(x)"}
    whole = only(bootstrap("", record(), scheme=scheme, statistics=both, **PEAKS))
    assert ends(alone) == approx(ends(whole), rel=0.05)


def test_spells_of_high_values_widen_the_interval():
    spells = pd.DataFrame({"x": np.repeat(record(1500)["x"], 4), "day": np.arange(6000)})
    series, rows_alone = (
        only(bootstrap("return_level(x, 1000)", spells, **PEAKS | more))
        for more in ({"time": "day", "N": 500}, {})
    )
    assert series["se"] > 1.5 * rows_alone["se"] and rows_alone["verdict"] == "caution"


def test_a_level_below_the_threshold_is_withheld():
    row = only(bootstrap("return_level(x, 5)", record(), **PEAKS))
    assert row["verdict"] == "not_estimable" and "per_year" in row["note"]


@given(st.integers(2, 9), st.integers(30, 80), st.integers(1, 10), st.booleans())
def test_rows_keep_their_place_in_the_cycle(season, size, length, has_gaps):
    place = np.arange(size) % season * 1.0
    place[[5, 6, 17] if has_gaps else []] = np.nan
    data = pd.DataFrame({"place": place})
    result = bootstrap("mean(place^2)", data, season=season, block_length=length, N=50)
    assert np.ptp(result.tables["draws"].to_numpy()) < 1e-9


def test_a_cycle_is_not_counted_as_error():
    noise = np.random.default_rng(0).standard_normal(600)
    data = pd.DataFrame({"x": 20 * np.sin(np.pi * np.arange(600) / 6) + noise})
    low, high = ends(only(bootstrap("mean(x)", data, season=12)))
    assert high - low == approx(2 * 1.96 / np.sqrt(600), rel=0.2)


@pytest.mark.parametrize(
    ("statistic", "settings", "message"),
    [
        ("mean(x)", {"season": 3000}, "two whole cycles"),
        ("mean(x)", {"season": 12, "scheme": "iid"}, "go together"),
        ("mean(x)", {"threshold": 1}, "law of the excesses"),
        ("mean(x)", PEAKS, "return_level"),
        ("return_level(x, 1e4)", PEAKS | {"threshold": 9}, "Lower it"),
    ],
)
def test_what_cannot_be_done_is_refused(statistic, settings, message):
    with pytest.raises(runner.InputError, match=message):
        bootstrap(statistic, record(), **settings)
