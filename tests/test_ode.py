import numpy as np
import pytest
from pytest import approx
from scipy import integrate, linalg

import runner
from tests.helpers import agrees, only, rows, simulate


def solve(model, time, *outputs, parameters=None, **settings):
    result = simulate(
        {each: f"mean({each})" for each in outputs}, parameters, model, time=time, N=2, **settings
    )
    return list(result.estimates["estimate"])


def reference(rates, start, end, **options):
    return integrate.solve_ivp(
        rates, (0, end), start, rtol=1e-12, atol=1e-20, dense_output=True, **options
    ).sol


@pytest.mark.parametrize("rate", ["-C", "-C*(1 + 0*t)*(t >= 0)"])
@pytest.mark.parametrize("start", [1e-9, 1e12])
def test_states_of_any_magnitude(rate, start):
    assert solve([f"dC/dt = {rate}", f"C(0) = {start}"], 10, "final(C)") == approx(
        [start * np.exp(-10)], rel=2e-6, abs=0
    )


@pytest.mark.parametrize("k", [0, 1e-9, 0.05, 3, -0.5, 1e4])
def test_closed_form(k):
    path = reference(lambda t, y: [2 - k * y[0], y[0]], [1, 0], 5, method="Radau", first_step=1e-9)
    found = solve(
        ["dC/dt = 2 - k*C", "C(0) = 1"],
        [1, 5],
        "final(C)",
        "integral(C)",
        "time_max(C)",
        parameters={"k": k},
    )
    assert found == approx(
        [path(5)[0], path(5)[1] - path(1)[1], max(path(1)[0], path(5)[0])], rel=1e-8
    )


def test_a_linear_system_is_exact_even_when_stiff():
    model = ["dA/dt = -1e6*A", "dB/dt = 1e6*A - 0.1*B", "A(0) = 1", "B(0) = 0"]
    final, area = solve(model, 30, "final(B)", "integral(B)")
    assert final == approx(1e6 / (1e6 - 0.1) * np.exp(-3), rel=1e-11) and area == approx(
        (1 - final) / 0.1, rel=1e-11
    )
    spiral = solve(
        ["dx/dt = -0.1*x + y", "dy/dt = -x", "x(2) = 1", "y(2) = 0"], 9, "final(x)", "final(y)"
    )
    assert spiral == approx(linalg.expm(7 * np.array([[-0.1, 1], [-1, 0]]))[:, 0], rel=1e-11)


def test_predators_and_prey_agree_with_scipy():
    model = ["dx/dt = a*x - x*y", "dy/dt = x*y - 3*y", "x(0) = 10", "y(0) = 1"]
    outputs = {
        "last": "final(x)",
        "most": "time_max(y)",
        "least": "time_min(x)",
        "usual": "time_mean(x*y)",
        "high": "integral(x > 9.9)",
    }
    draws = simulate(
        "mean(last)",
        {"a": [1, 2]},
        model + [f"{k} = {v}" for k, v in outputs.items()],
        time=8,
        N=5,
        rtol=1e-8,
    ).tables["draws"]
    for draw in draws.itertuples():
        rates = lambda t, z, a=draw.a: [a * z[0] - z[0] * z[1], z[0] * z[1] - 3 * z[1]]  # noqa: E731
        x, y = reference(rates, [10, 1], 8, method="DOP853")(np.linspace(0, 8, 400_001))
        assert (draw.last, draw.most, draw.least, draw.usual) == approx(
            (x[-1], y.max(), x.min(), np.trapezoid(x * y) / 400_000), rel=1e-6
        )
        assert draw.high == approx(8 * np.mean(x > 9.9), abs=1e-4)


@pytest.mark.parametrize("end", [40, 1e5, 4e10])
def test_robertson_needs_no_switch(end):
    model = [
        "dA/dt = -0.04*A + 1e4*B*C",
        "dB/dt = 0.04*A - 1e4*B*C - 3e7*B^2",
        "dC/dt = 3e7*B^2",
        "A(0) = 1",
        "B(0) = 0",
        "C(0) = 0",
    ]

    def rates(t, y):
        a, b, c = y
        return [-0.04 * a + 1e4 * b * c, 0.04 * a - 1e4 * b * c - 3e7 * b**2, 3e7 * b**2]

    path = reference(rates, [1, 0, 0], end, method="LSODA")
    peak = path(np.linspace(0, 0.02, 20_001))[1].max()
    assert solve(model, end, "final(A)", "final(B)", "final(C)", "time_max(B)") == approx(
        [*path(end), peak], rel=1e-5, abs=0
    )


@pytest.mark.parametrize(
    ("rate", "total"),
    [
        ("where(t >= 50 and t < 51, 1, 0)", 1),
        ("1e4*(abs(t - 61.3) < 5e-5)", 1),
        ("mod(t, 24) < 0.01", 0.05),
        ("max(0, 1 - 100*abs(t - 37))", 0.01),
        ("exp(-((t - 73.1)/0.01)^2)", 0.01 * np.sqrt(np.pi)),
        ("sin(t) > 0.9999", 16 * 2 * np.arccos(0.9999)),
        ("1*t/5000", 1),
        ("floor(t/30)", 30 + 60 + 30),
        ("where(C < 7, 1, 0)", 7),
    ],
)
def test_pulses_are_never_stepped_over(rate, total):
    assert solve([f"dC/dt = {rate}", "C(0) = 0"], 100, "final(C)") == approx([total], rel=1e-5)


def test_a_pulse_at_a_random_time():
    result = simulate(
        {"low": "min(c)", "high": "max(c)"},
        {"at": [1, 99]},
        ["dC/dt = at < t < at + 0.001", "C(0) = 0", "c = final(C)"],
        time=100,
        N=500,
    )
    assert list(result.estimates["estimate"]) == approx([0.001] * 2, rel=1e-6)


@pytest.mark.parametrize("interpolation", ["linear", "step"])
def test_forcing_and_a_rolling_mean(interpolation):
    hours, wind = np.arange(25.0), np.random.default_rng(0).uniform(0.2, 3, 25)
    at = (
        (lambda t: np.interp(t, hours, wind))
        if interpolation == "linear"
        else lambda t: wind[int(t)]
    )
    path = integrate.solve_ivp(
        lambda t, y: [1 - at(t) * y[0], y[0]],
        (0, 24),
        [0, 0],
        rtol=1e-10,
        atol=1e-12,
        max_step=0.05,
        dense_output=True,
    ).sol
    times = np.linspace(8, 24, 16_001)
    expected = [path(24)[0], ((path(times)[1] - path(times - 8)[1]) / 8).max()]
    settings = {
        "data": {"columns": {"hour": hours, "wind": wind}},
        "forcing": {"time": "hour", "interpolation": interpolation},
    }
    found = solve(
        ["dC/dt = 1 - wind*C", "C(0) = 0"],
        24,
        "final(C)",
        "time_max(rolling_mean(C, 8))",
        **settings,
    )
    assert found == approx(expected, rel=1e-5)
    with pytest.raises(runner.InputError, match="known from"):
        solve(["dC/dt = 1 - wind*C", "C(0) = 0"], 30, "final(C)", **settings)


def test_a_users_function_in_the_rates():
    found = solve(
        ["dC/dt = -uptake(C)", "C(0) = 2"], 3, "final(C)", functions={"uptake": lambda c: c**2}
    )
    assert found == approx([2 / 7], rel=1e-6)


def test_draws_that_blow_up_are_counted():
    row = only(
        simulate(
            "prob(final(x) > 1e9)",
            {"a": [0.5, 1.5]},
            ["dx/dt = a*x^2", "x(0) = 1"],
            time=1,
            N=512,
            sampler="sobol",
        )
    )
    assert row["verdict"] == "caution" and "256 of the 512" in row["note"] and row["ci_high"] > 0.5


class TestEuler:
    @pytest.mark.parametrize("loss", ["k*C", "k*abs(C)"])
    def test_it_is_the_textbook_recursion(self, loss):
        values = [0.07]
        for _ in range(600):
            values.append((1 - 0.1 * 0.8) * values[-1] + 0.1 * 0.2)
        found = solve(
            [f"dC/dt = 0.2 - {loss}", "C(0) = 0.07"],
            60,
            "time_mean(C)",
            "final(C)",
            parameters={"k": 0.8},
            solver="euler",
            dt=0.1,
        )
        assert found == approx([np.mean(values), values[-1]], rel=1e-12)

    def test_airshed(self):
        assert agrees(only(runner.run("airshed", solver="euler", dt=0.01)), 0.13496177)

    @pytest.mark.parametrize("exposure", ["time_mean(C)", "time_max(C)"])
    def test_instability_is_detected(self, exposure):
        model = ["dC/dt = u/L*Cin + R/(W*H*L) - (u/L + k)*C", "C(0) = C0", f"exposure = {exposure}"]
        result = runner.run("airshed", model=model, solver="euler", dt=1, N=8192)
        draws, row = result.tables["draws"], rows(result).loc["p_exceed"]
        assert (draws["exposure"].isna() == (draws["u"] > 6.8)).all()
        assert row["verdict"] == "caution" and "unstable" in row["note"]


def test_a_state_that_dwindles_and_regrows():
    assert solve(
        ["dC/dt = where(t < 60, -1, 1)*C*(1 - C/1e6)", "C(0) = 1"], 120, "final(C)"
    ) == approx([1], rel=1e-4)
