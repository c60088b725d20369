"""Certified values, at default settings."""

import numpy as np
import pytest

from tests import nist
from tests.helpers import REFERENCE_DATA, fit, free, needs_reference_data, rows, stated

pytestmark = needs_reference_data
LINEAR = ("Filip", "Longley", "Norris")
# Named here, so that each shows as skipped where the files are absent.
NAMES = """
BoxBOD Chwirut2 DanWood ENSO Eckerle4 Filip Gauss1 Hahn1 Kirby2 Lanczos1 Lanczos3 Longley MGH09
MGH10 MGH17 Misra1a Misra1b Nelson Norris Rat42 Roszman1
"""
FILES = [REFERENCE_DATA / "nist" / f"{name}.dat" for name in NAMES.split()]
NONLINEAR = pytest.mark.parametrize(
    "path", [f for f in FILES if f.stem not in LINEAR], ids=lambda f: f.stem
)


def assert_certified(problem, parameters, se_digits):
    found = rows(stated(problem.model, problem.data, parameters)).loc[problem.certified.index]
    assert nist.digits(found["estimate"], problem.certified["value"]) >= 6
    assert nist.digits(found["se"], problem.certified["se"]) >= se_digits


@NONLINEAR
@pytest.mark.parametrize("start", ["start1", "start2"])
def test_official_starts(path, start):
    problem = nist.read(path)
    parameters = {name: {"start": value} for name, value in problem.certified[start].items()}
    assert_certified(problem, parameters, 2 if path.stem == "Lanczos1" else 4)


@NONLINEAR
@pytest.mark.parametrize("seed", [0, 1])
def test_ranges_two_decades_wide_and_off_centre(path, seed):
    problem, random = nist.read(path), np.random.default_rng(seed)
    parameters = {
        name: sorted(value * 10 ** (np.array([0, 2]) - random.uniform(0.2, 1.8)))
        for name, value in problem.certified["value"].items()
    }
    sse = rows(fit(problem.model, problem.data, parameters, seed=seed)).loc["sse", "estimate"]
    assert sse == pytest.approx(problem.sse, rel=1e-6, abs=1e-22)


@pytest.mark.parametrize("name", LINEAR)
def test_linear_problems(name):
    problem = nist.read(REFERENCE_DATA / "nist" / f"{name}.dat")
    assert_certified(problem, free(*problem.certified.index), 6)
