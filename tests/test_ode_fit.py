import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.integrate import solve_ivp

import runner
from tests.helpers import ends, fit, free, rows

T = np.linspace(0, 10, 15)
NOISE = np.random.default_rng(0).standard_normal((4, T.size))
CHAIN = ["dA/dt = -k1*A", "dB/dt = k1*A - k2*B", "A(0) = A0", "B(0) = 0"]
CHAIN_SOLVED = ["A = A0*exp(-k1*t)", "B = A0*k1/(k1 - k2)*(exp(-k2*t) - exp(-k1*t))"]
CHAIN_RANGES = {"A0": [1, 20], "k1": [0.5, 3], "k2": [0.01, 0.4]}


def chain(k1=0.9, noise=NOISE):
    a, b = 10 * np.exp(-k1 * T), 10 * k1 / (k1 - 0.2) * (np.exp(-0.2 * T) - np.exp(-k1 * T))
    return pd.DataFrame({"t": T, "A": a + 0.2 * noise[0], "B": b + 0.2 * noise[1]})


def assert_same(ode, solved):
    assert list(ode.estimates["name"]) == list(solved.estimates["name"])
    for column, tolerance in (
        ("estimate", 1e-5),
        ("se", 1e-3),
        ("ci_low", 1e-3),
        ("ci_high", 1e-3),
    ):
        assert list(ode.estimates[column]) == approx(
            list(solved.estimates[column]), rel=tolerance, nan_ok=True
        )
    assert set(ode.estimates["verdict"]) == {"ok"}


@pytest.mark.parametrize(
    "parameters",
    [
        free("r", "K", "x0"),
        {"r": [0.1, 5], "K": [1, 100], "x0": [0.01, 5]},
        {n: {"start": 2} for n in ("r", "K", "x0")},
    ],
    ids=["free", "ranges", "starts"],
)
def test_logistic_growth_equals_its_closed_form(parameters):
    data = pd.DataFrame({"t": T, "x": 20 / (1 + 39 * np.exp(-0.9 * T)) + 0.4 * NOISE[0]}).sample(
        frac=1, random_state=0
    )
    solved = fit(
        "x = K/(1 + (K/x0 - 1)*exp(-r*t))", data, {"r": [0.1, 5], "K": [1, 100], "x0": [0.01, 5]}
    )
    assert_same(fit(["dx/dt = r*x*(1 - x/K)", "x(0) = x0"], data, parameters, time="t"), solved)


def test_two_observed_states_with_gaps():
    data = chain()
    data.loc[[2, 5], "A"] = data.loc[7, "B"] = np.nan
    result = fit(CHAIN, data, CHAIN_RANGES, time="t")
    assert_same(result, fit(CHAIN_SOLVED, data, CHAIN_RANGES))
    assert len(result.tables["residuals"]) == 27


def test_groups_with_shared_parameters():
    data = pd.concat([chain().assign(g="a"), chain(1.6, NOISE[2:]).assign(g="b")[:-3]])
    settings = {"group": "g", "shared": ["k2"], "ecx": []}
    assert_same(
        fit(CHAIN, data, CHAIN_RANGES, time="t", **settings),
        fit(CHAIN_SOLVED, data, CHAIN_RANGES, **settings),
    )


def test_a_response_in_other_units_does_not_swamp_the_rest():
    plain = rows(fit(CHAIN, chain(), CHAIN_RANGES, time="t"))
    data = chain().rename(columns={"B": "ng"}).assign(ng=lambda d: d.ng * 1e6)
    scaled = rows(fit([*CHAIN, "ng = 1e6*B"], data, CHAIN_RANGES, time="t"))
    assert list(scaled["se"][:3]) == approx(list(plain["se"][:3]), rel=0.25)


def test_bootstrap_of_an_ode():
    settings = {"method": "bootstrap", "N": 300}
    ode, solved = (
        fit(CHAIN, chain(), CHAIN_RANGES, time="t", **settings),
        fit(CHAIN_SOLVED, chain(), CHAIN_RANGES, **settings),
    )
    assert ends(rows(ode).loc["k1"]) == approx(ends(rows(solved).loc["k1"]), rel=1e-3)


def test_a_column_that_drives_the_ode():
    wind = 1 + np.sin(T)
    area = np.append(0, np.cumsum((wind[1:] + wind[:-1]) / 2 * np.diff(T)))
    data, model = (
        {"t": T, "wind": wind, "C": 5 * np.exp(-0.3 * area)},
        ["dC/dt = -k*wind*C", "C(0) = 5"],
    )
    assert rows(fit(model, data, {"k": [0, 1]}, time="t", forcing="t")).loc[
        "k", "estimate"
    ] == approx(0.3)
    with pytest.raises(runner.InputError, match="forcing: t"):
        fit(model, data, {"k": [0, 1]}, time="t")


def test_the_bundled_drug_recovers_its_truth():
    found = rows(runner.run("oral_dose"))
    for name, truth in {"ka": 1.2, "clearance": 3, "volume": 30}.items():
        assert abs(found.loc[name, "estimate"] - truth) < 3 * found.loc[name, "se"]


@pytest.mark.parametrize("effect", ["C^h/(c^h + C^h)", "1/(1 + (c/C)^h)"])
@pytest.mark.parametrize("h", [0.7, 2])
def test_an_exponent_on_a_state_that_starts_at_zero(effect, h):
    def rates(t, z):
        level = max(z[1], 0) ** h
        return -z[0], z[0] - 0.2 * z[1], level / (3**h + level) - 0.3 * z[2]

    path = solve_ivp(rates, (0, 10), [10, 0, 0], t_eval=T, rtol=1e-11, atol=1e-13).y
    model = ["dA/dt = -A", "dC/dt = A - 0.2*C", f"dE/dt = {effect} - k*E"]
    result = fit(
        [*model, "A(0) = 10", "C(0) = 0", "E(0) = 0"],
        pd.DataFrame({"t": T, "E": path[2] + 1e-6 * NOISE[0]}),
        {"h": [0.3, 4], "c": [0.5, 10], "k": [0.05, 1]},
        time="t",
        interval="wald",
    )
    assert list(result.estimates["estimate"][:3]) == approx([h, 3, 0.3], rel=1e-3)
    assert set(result.estimates["verdict"]) == {"ok"}
