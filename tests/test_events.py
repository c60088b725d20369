"""Events, and time reducers of a fitted model."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import integrate

import runner
from tests.helpers import METHODS, agrees, ends, fit, only, rows, simulate

ORAL = ["dGut/dt = -ka*Gut", "dC/dt = ka*Gut/V - ke*C", "Gut(0) = 0", "C(0) = 0"]
RANGES = {"ka": [0.5, 4], "ke": [0.02, 0.4], "V": [5, 60]}
HOURS = np.array([0.2, 0.8, 1.5, 3, 6, 12, 13, 14, 18, 24, 26, 36, 37, 40, 48, 60])


def bateman(hour, dose=100, ka=1.2, ke=0.1, V=30):
    since = np.maximum(hour, 0)
    return dose * ka / (V * (ka - ke)) * (np.exp(-ke * since) - np.exp(-ka * since))


def noisy(levels):
    return levels + np.random.default_rng(0).normal(0, 0.05, len(levels))


def closed(*doses):
    """The sum of each dose's curve, from its time and amount."""
    one = "({1})*ka/(V*(ka - ke))*(exp(-ke*max(hour - ({0}), 0)) - exp(-ka*max(hour - ({0}), 0)))"
    return "C = " + " + ".join(one.format(*dose) for dose in doses)


def assert_same(first, second, names):
    columns = ["estimate", "se", "ci_low", "ci_high"]
    found, expected = (rows(each).loc[names, columns].to_numpy() for each in (first, second))
    assert found == approx(expected, rel=2e-4)


def test_repeated_doses_with_a_lag_equal_their_closed_form():
    levels = sum(bateman(HOURS - 0.4 - at) for at in (0, 12, 24, 36))
    data, ranges = {"hour": HOURS, "C": noisy(levels)}, RANGES | {"lag": [0, 1]}
    doses = {"at": "lag", "every": 12, "until": "36 + lag", "add": {"Gut": 100}}
    stepped = fit(ORAL, data, ranges, time="hour", events=[doses])
    formula = closed(*((f"{at} + lag", 100) for at in (0, 12, 24, 36)))
    assert_same(stepped, fit(formula, data, ranges), list(ranges))


def records():
    frames = []
    for subject, doses in {"a": {0: 100, 12: 50}, "b": {0: 200, 24: 80, 36: 10}}.items():
        levels = sum(bateman(HOURS - at, amount) for at, amount in doses.items())
        frames += [
            pd.DataFrame({"id": subject, "hour": HOURS, "C": noisy(levels), "amt": 0}),
            pd.DataFrame({"id": subject, "hour": list(doses), "amt": list(doses.values())}),
        ]
    return pd.concat(frames).sort_values(["id", "hour"])


RECORDED = {"time": "hour", "events": [{"where": "amt > 0", "add": {"Gut": "amt"}}]}


def test_dose_records_for_each_subject():
    data = records()
    found = fit(ORAL, data, RANGES, group="id", **RECORDED)
    alone = fit(closed((0, 200), (24, 80), (36, 10)), data[data["id"] == "b"], RANGES)
    columns = ["estimate", "se"]
    assert rows(found, "b").loc[list(RANGES), columns].to_numpy() == approx(
        rows(alone).loc[list(RANGES), columns].to_numpy(), rel=1e-4
    )


@METHODS
def test_dose_records_pooled(method, tmp_path, cli):
    experiment = {"method": method, "model": ORAL, "parameters": RANGES, "N": 2000}
    result = runner.run(experiment, data=records(), group="id", shared=list(RANGES), **RECORDED)
    assert agrees(rows(result).loc[["ke"]].iloc[0], 0.1)
    assert cli("verify", result.save(tmp_path / "run"))[0] == 0


def test_records_of_unnamed_subjects_are_refused():
    with pytest.raises(runner.InputError, match="at the same time"):
        fit(ORAL, records(), RANGES, **RECORDED)


@pytest.mark.parametrize("later", [0, np.nan])
def test_a_dose_on_the_first_row_is_diagnosed_and_the_fix_works(later):
    hour = np.append(0, HOURS)
    data = {"hour": hour, "C": noisy(bateman(hour)), "amt": np.where(hour == 0, 100, later)}
    with pytest.raises(runner.InputError, match="where: amt > 0"):
        fit([*ORAL[:2], "Gut(0) = amt", ORAL[3]], data, RANGES, time="hour")
    assert_same(fit(ORAL, data, RANGES, **RECORDED), fit(closed((0, 100)), data, RANGES), ["ke"])


@pytest.mark.parametrize("is_ode", [True, False])
def test_a_fitted_peak_and_area_get_the_intervals_of_their_formulas(is_ode):
    data = {"hour": HOURS, "conc": noisy(bateman(HOURS))}
    curve = "100*ka/(V*(ka - ke))*(exp(-ke*{0}) - exp(-ka*{0}))"
    model = [*ORAL[:2], "Gut(0) = 100", ORAL[3]] if is_ode else [f"C = {curve.format('hour')}"]
    model += ["conc = C", "Cmax = time_max(C)", "Tmax = time_of_max(C)", "AUC = integral(C)"]
    start = 0 if is_ode else 0.2
    area = f"(exp(-ke*{start}) - exp(-ke*60))/ke - (exp(-ka*{start}) - exp(-ka*60))/ka"
    model += ["t_known = log(ka/ke)/(ka - ke)", f"C_known = {curve.format('t_known')}"]
    model += [f"A_known = 100*ka/(V*(ka - ke))*({area})"]
    found = rows(fit(model, data, RANGES, time="hour"))
    for name, known in {"Cmax": "C_known", "Tmax": "t_known", "AUC": "A_known"}.items():
        assert ends(found.loc[name]) == approx(ends(found.loc[known]), rel=1e-3)


def test_a_peak_for_each_dose():
    hour, dose = np.tile(HOURS, 2), np.repeat([100, 300], len(HOURS))
    data = {"hour": hour, "dose": dose, "C": noisy(bateman(hour, dose))}
    model = [*ORAL[:2], "Gut(0) = dose", ORAL[3], "Cmax = time_max(C)"]
    found = rows(fit(model, data, RANGES, time="hour"))["estimate"]
    assert found["Cmax[dose=300]"] == approx(3 * found["Cmax[dose=100]"])


@pytest.mark.parametrize("term", ["", " + 1e-13*C^2", " + 0*t"])
@given(st.floats(0, 11), st.floats(0.5, 6))
def test_simulated_doses(term, first, gap):
    times = np.arange(first, 12 - 1e-9, gap)
    model, inputs = [ORAL[0], ORAL[1] + term, *ORAL[2:]], {"ka": 1.2, "ke": 0.1, "V": 30}
    inputs |= {"first": [first, first + 1e-13], "gap": [gap, gap + 1e-13]}
    statistics = {"last": "mean(final(C))", "area": "mean(integral(C))"}
    events = {"at": "first", "every": "gap", "add": {"Gut": 100}}
    found = simulate(statistics, inputs, model, time=12, events=events, N=3).estimates["estimate"]
    area = sum(integrate.quad(bateman, 0, 12 - at)[0] for at in times)
    assert list(found) == approx([bateman(12 - times).sum(), area], rel=1e-5)


def test_a_spill_at_a_random_time_and_a_reset():
    events = [{"at": "when", "add": {"C": 5}}, {"at": 5, "set": {"C": "C/2"}}]
    statistics = {"last": "mean(final(C))", "peak": "mean(time_max(C))"}
    statistics |= {"when": "mean(abs(time_of_max(C) - when))"}
    model = ["dC/dt = -0.1*C", "C(0) = 0"]
    found = rows(simulate(statistics, {"when": [0, 10]}, model, time=10, events=events, N=4096))
    early, late = np.exp(-0.5) - np.exp(-1), 1 - np.exp(-0.5)
    assert agrees(found.loc["last"], 5 * (early / 2 + late))
    assert found["estimate"][["peak", "when"]].tolist() == approx([5, 0], abs=1e-8)


@pytest.mark.parametrize("rate", ["dN/dt = 0*N", "N(t+1) = N"])
def test_a_reading_comes_before_an_event_at_its_time(rate):
    events = {"at": 0, "every": 2, "add": {"N": 1}}
    assert only(simulate("mean(final(N))", None, [rate, "N(0) = 0"], time=6, events=events))[
        "estimate"
    ] == approx(3)


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({"at": 1, "add": {"X": 1}}, "not a state"),
        ({"at": -1, "add": {"C": 1}}, "before 0"),
        ({"at": "C", "add": {"C": 1}}, "cannot depend"),
        ({"at": 1}, "add or set"),
        ({"every": 0, "add": {"C": 1}}, "above zero"),
        ({"every": 1e-9, "add": {"C": 1}}, "limit"),
        ({"where": "amt > 0", "add": {"C": 1}}, "needs data"),
    ],
)
def test_bad_events_are_refused(event, message):
    with pytest.raises(runner.InputError, match=message):
        simulate("mean(final(C))", None, ["dC/dt = -C", "C(0) = 0"], time=5, events=[event])


def test_an_event_with_no_time_fails_its_draw():
    events, model = {"at": "sqrt(z)", "add": {"C": 1}}, ["dC/dt = -C", "C(0) = 0"]
    row = only(simulate("mean(final(C))", {"z": [-1, 1]}, model, time=5, events=events, N=1024))
    assert "512 of the 1,024 draws failed" in row["note"]


def test_each_subjects_peak_has_its_label():
    model, data = [*ORAL, "Cmax = time_max(C)"], records().iloc[::-1]
    found = rows(fit(model, data, RANGES, cluster="id", **RECORDED))["estimate"]
    assert found["Cmax[b]"] == approx(bateman(np.linspace(0, 9, 999), 200).max(), rel=0.03)
