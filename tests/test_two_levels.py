"""Distributions whose arguments are formulas, `uncertain`, and users' functions in a simulation."""

import math

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import runner
from tests.helpers import NORMAL, agrees, ends, only, rows, simulate

TWO_LEVELS = {"m": NORMAL, "x": {"dist": "normal", "mean": "m", "sd": 2}}


@pytest.mark.parametrize(
    ("law", "mean"),
    [
        ({"dist": "lognormal", "median": "a", "sigma_log": 0.5}, 3 * np.exp(0.125)),
        ({"dist": "gamma", "shape": "a", "scale": "a"}, 28 / 3),
        ({"dist": "poisson", "mean": "10*a"}, 30),
        ({"dist": "binomial", "n": 20, "p": "a/5"}, 12),
        ({"dist": "uniform", "low": "-a", "high": "a^2"}, 19 / 6),
        ({"dist": "triangular", "low": 0, "mode": "a", "high": 6}, 3),
        ({"dist": "normal", "mean": 0, "sd": "a", "min": 0}, 3 * np.sqrt(2 / np.pi)),
    ],
)
def test_arguments_may_be_formulas(law, mean):
    assert agrees(only(simulate("mean(x)", {"a": [2, 4], "x": law}, N=20_000)), mean)


def test_pooled_and_nested():
    assert agrees(only(simulate("prob(x > 2)", TWO_LEVELS)), stats.norm.sf(2 / np.sqrt(5)))
    row = only(simulate("prob(x > 2)", TWO_LEVELS, uncertain=["m"], nested=1000, N=8192))
    assert ends(row) == approx(stats.norm.sf((2 + np.array([1.96, -1.96])) / 2), abs=0.006)


def test_a_rare_event_is_steered_through_both_levels():
    row = only(simulate("prob(x > 10)", TWO_LEVELS))
    assert agrees(row, stats.norm.sf(10 / np.sqrt(5))) and row["se"] < 0.03 * row["estimate"]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"m": NORMAL, "x": NORMAL | {"sd": "m"}}, "sd must be"),
        ({"m": NORMAL | {"mean": "x"}, "x": NORMAL | {"mean": "m"}}, "circle"),
        ({"x": NORMAL | {"mean": "mu"}}, "mu"),
    ],
)
def test_bad_arguments_are_refused(inputs, message):
    with pytest.raises(runner.InputError, match=message):
        simulate("mean(x)", inputs)


def both(a):
    return a + 1, a * a


def both_of_one_number(a):
    return (a + 1, math.pow(a, 2)) if a > 0 else (0, 0)


def noise(a, rng):
    return a + rng.normal()


@pytest.mark.parametrize("function", [both, both_of_one_number])
def test_a_function_with_several_results(function):
    statistics = {"p": "mean(p)", "q": "mean(q)"}
    found = rows(simulate(statistics, {"a": [0, 1]}, "p, q = f(a)", functions={"f": function}))
    assert found["estimate"].tolist() == approx([1.5, 1 / 3], abs=1e-4)


def test_several_results_need_their_names():
    with pytest.raises(runner.InputError, match="returns 2 values"):
        simulate("mean(f(a))", {"a": [0, 1]}, functions={"f": both})


def test_several_results_can_be_fitted():
    data = {"columns": {"x": [1, 2, 3, 4], "y": [4.1, 15.9, 36.2, 63.9]}}
    experiment = {"method": "fit", "data": data, "parameters": {"a": [0, 5]}}
    own = runner.run(experiment, model=["p, q = f(a*x)", "y = q"], functions={"f": both})
    assert ends(only(own)) == approx(ends(only(runner.run(experiment, model="y = (a*x)^2"))))


def test_a_function_with_the_runs_generator_repeats():
    def run(**settings):
        model, functions = "y = f(a) - f(a)", {"f": noise}
        return only(
            simulate("var(y)", {"a": [0, 1]}, model, functions=functions, N=4000, **settings)
        )

    assert agrees(run(), 2)
    assert run(workers=1)["estimate"] == run(workers=2)["estimate"] != run(seed=1)["estimate"]


def test_such_a_function_cannot_stand_in_a_step():
    with pytest.raises(runner.InputError, match="every"):
        simulate(
            "sd(final(W))", None, ["W(t+1) = f(W)", "W(0) = 0"], functions={"f": noise}, time=5
        )
