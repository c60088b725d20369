"""Bundled experiments against their answers. CI also runs these at the lowest allowed versions."""

import pytest
from pytest import approx

import runner
from runner.config.bundled import experiments

# By experiment: a quantity, its value and a relative tolerance. The airshed's value is exact, by
# quadrature. The others are this package's at the locked versions, which other tests check.
ANSWERS = {
    "airshed": ("p_exceed", 0.13496, 0.01),
    "airshed_calibration": ("k", 0.308, 0.01),
    "airshed_decay": ("p_exceed", 0.13496, 0.01),
    "airshed_forecast": ("p_exceed", 0.1289, 0.02),
    "airshed_year": ("exceedance_days", 7.335, 0.03),
    "coin": ("p_heads", 0.75, 1e-9),
    "hill": ("top", 28.766, 1e-4),
    "hill_shapes": ("shallow", 0.682, 0.01),
    "lc50": ("ec50", 4.212, 1e-4),
    "levee": ("p_overtop", 3.02e-07, 0.05),
    "linear": ("b", 0.5663, 1e-4),
    "oral_dose": ("ka", 1.21904, 1e-4),
    "outbreak": ("p_overload", 0.781, 0.01),
    "patients": ("CL", 2.9335, 1e-3),
    "patients_target": ("above_target", 0.653, 0.02),
    "plate": ("top", 97.4312, 1e-4),
    "sea_level": ("rate", 1.60133, 1e-4),
    "search_error": ("top", 28.65, 0.01),
}


def test_every_experiment_has_one():
    assert ANSWERS.keys() == experiments().keys()


@pytest.mark.parametrize("name", ANSWERS)
def test_the_answer(name):
    quantity, value, tolerance = ANSWERS[name]
    found = runner.run(name, workers=4).estimates.query("name == @quantity")
    assert found["estimate"].iloc[0] == approx(value, rel=tolerance)
