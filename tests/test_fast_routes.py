"""Each shortcut agrees with the plain way to the same answer."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import integrate, signal, stats
from threadpoolctl import threadpool_info

import runner
from runner.dynamics.elimination import Elimination
from runner.methods.bootstrap import engines
from tests.helpers import free, rows

NORMAL = {"dist": "normal", "mean": 0, "sd": 1}


def assert_same_intervals(fast, plain):
    width = plain["ci_high"] - plain["ci_low"]
    for end in ("ci_low", "ci_high"):
        assert (np.abs(fast[end] - plain[end]) < 0.03 * width).all()
    assert fast["se"].tolist() == approx(plain["se"].tolist(), rel=0.04)


@pytest.mark.parametrize("scheme", ["stationary", "tapered", "seasonal", "residual"])
def test_sums_over_blocks_agree_with_whole_resamples(scheme, monkeypatch):
    random, time = np.random.default_rng(1), np.arange(1507)
    x = signal.lfilter([1], [1, -0.4], random.gamma(3, size=time.size)) + 3 * np.sin(
        time * np.pi / 6
    )
    experiment = {
        "method": "bootstrap",
        "data": pd.DataFrame({"x": x}),
        "statistics": ["mean(x)", "sum(x)", "var(x)"],
        "scheme": scheme,
        "season": 12 if scheme == "seasonal" else None,
        "block_length": None if scheme == "residual" else 10,
    }
    if scheme == "residual":
        experiment["statistics"].pop()
    fast = runner.run(experiment).estimates
    monkeypatch.setattr(engines, "_as_sums", lambda *_: [])
    plain = runner.run(experiment).estimates
    assert not fast["se"].equals(plain["se"])
    assert_same_intervals(fast, plain)


@pytest.mark.parametrize("size", [12, 400])
def test_a_wild_regression_agrees_with_its_refits(size, monkeypatch):
    random = np.random.default_rng(2)
    x, z = random.lognormal(size=(2, size))
    y = 1e9 + 2 * x - 1e-3 * z + x * random.standard_normal(size)
    experiment = {
        "method": "bootstrap",
        "data": pd.DataFrame({"x": x + 2000, "z": 1e6 * z, "y": y}),
        "model": "y = a + b*x + c*z\nboth = b + 1e6*c",
        "parameters": free("a", "b", "c"),
        "scheme": "wild",
        "weights": "1/z",
    }
    fast = runner.run(experiment).estimates
    monkeypatch.setattr(engines, "is_wild_regression", lambda _: False)
    plain = runner.run(experiment).estimates
    assert not fast["se"].equals(plain["se"])
    assert_same_intervals(fast, plain)


@settings(max_examples=40)
@given(st.integers(1, 12), st.floats(0, 0.6), st.integers(0, 999))
def test_a_planned_elimination_solves_any_sparse_system(size, density, seed):
    random = np.random.default_rng(seed)
    jacobian = random.standard_normal((size, size)) * (random.random((size, size)) < density)
    entries = {(i, j): i * size + j for i, j in np.argwhere(jacobian).tolist()}
    plan, x = Elimination.of(entries, [-1] * size), random.standard_normal(size)
    expected = np.linalg.solve(30 * np.eye(size) - jacobian, x)
    matrix = [30 * one - (jacobian.flat[row] if row >= 0 else 0) for row, one in plan.slots]
    for values, operations in ((matrix, plan.factoring), (x, plan.solving)):
        for target, slot, source in operations:
            if source >= 0:
                values[target] -= matrix[slot] * values[source]
            else:
                values[target] = values[target] * matrix[slot] if slot >= 0 else 1 / values[target]
    assert x == approx(expected)


def test_robertsons_reactions_are_fitted_from_ten_decades():
    def rates(_, z):
        first, second, third = 0.04 * z[0], 3e7 * z[1] ** 2, 1e4 * z[1] * z[2]
        return third - first, first - second - third, second

    times = np.geomspace(1e-4, 1e4, 17)
    a, b, _ = integrate.odeint(rates, [1, 0, 0], [0, *times], tfirst=True, rtol=1e-11, atol=1e-16)[
        1:
    ].T
    model = ["dA/dt = r*B*C - p*A", "dB/dt = p*A - q*B^2 - r*B*C", "dC/dt = q*B^2"]
    result = runner.run(
        {"method": "fit", "model": [*model, "A(0) = 1", "B(0) = 0", "C(0) = 0", "trace = 1e4*B"]},
        data=pd.DataFrame({"t": times, "A": a, "trace": 1e4 * b}),
        time="t",
        parameters={name: {"range": [0.01, 1e8], "scale": "log"} for name in "pqr"},
        interval="wald",
    )
    assert rows(result)["estimate"][:3].tolist() == approx([0.04, 3e7, 1e4], rel=1e-4)


def test_a_rare_event_of_a_hundred_inputs_that_turns_on_their_spread():
    squares = " + ".join(f"x{n}^2" for n in range(2, 101))
    exact, _ = integrate.quad(lambda x: stats.norm.pdf(x) * stats.chi2.cdf(45 + 10 * x, 99), -9, 9)
    row = runner.run(
        {"method": "simulate", "statistics": f"prob(0.1*({squares}) - 4.5 - x1 < 0)"},
        parameters={f"x{n}": NORMAL for n in range(1, 101)},
    ).estimates.iloc[0]
    assert row["mc_error"] < 0.02 * exact
    assert row["estimate"] == approx(exact, abs=4 * row["mc_error"])


def test_blas_has_one_thread_in_a_run_and_the_hosts_setting_afterwards():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    def seen(x):
        return x + max(threads())

    def run(_):
        experiment = {"method": "simulate", "parameters": {"x": [0, 1e-9]}, "N": 100}
        return runner.run(
            experiment, statistics="mean(seen(x))", functions={"seen": seen}
        ).estimates

    before = threads()
    assert run(0)["estimate"][0] == approx(1)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(run, range(6)))
    assert threads() == before
