"""Races of ODE fits from wide ranges, on simulated data."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import integrate, optimize

from benchmarks.speed.race import Race, race, run

_SEARCHES = 5


class Study(NamedTuple):
    rates: dict[str, str]
    initial: list[float]
    truth: dict[str, float]
    # Of every parameter, searched in its logarithm.
    ends: list[float]
    observed: list[str]
    times: np.ndarray
    noise: float


NERVE = Study(
    {"V": "c*(V - V^3/3 + R)", "R": "-(V - a + b*R)/c"},
    [-1, 1],
    {"a": 0.2, "b": 0.2, "c": 3},
    [0.05, 10],
    ["V", "R"],
    np.linspace(0.2, 20, 100),
    0.3,
)
RECEPTOR = Study(
    {
        "L": "off*C - on*L*R",
        "R": "off*C - on*L*R + back*I",
        "C": "on*L*R - (off + inward)*C",
        "I": "inward*C - back*I",
        "K": "reset*P - drive*C*K",
        "P": "drive*C*K - reset*P",
    },
    [2, 1, 0, 0, 1, 0],
    {"on": 400, "off": 90, "inward": 0.1, "back": 0.02, "drive": 3, "reset": 0.5},
    [1e-5, 1e5],
    ["C", "I", "P"],
    np.geomspace(1e-3, 200, 20),
    0.02,
)


def _race(study: Study) -> Race:
    states, names = list(study.rates), list(study.truth)
    body = ", ".join(study.rates.values()).replace("^", "**")
    scope: dict = {}
    exec(f"def rates(z, t, {', '.join(names)}):\n {', '.join(states)} = z\n return {body}", scope)
    seen = [states.index(each) for each in study.observed]

    def path(logs: np.ndarray) -> np.ndarray:
        times, values = [0, *study.times], tuple(np.exp(logs))
        solution = integrate.odeint(scope["rates"], study.initial, times, values, atol=1e-10)
        return np.clip(np.nan_to_num(solution[1:, seen]), -1e3, 1e3)

    truth = np.log(list(study.truth.values()))
    y = np.random.default_rng(0).normal(path(truth), study.noise)

    def descend(start: np.ndarray) -> float:
        return optimize.least_squares(
            lambda p: (path(p) - y).ravel(), start, bounds=np.log(study.ends), diff_step=1e-4
        ).cost

    least = descend(truth)

    def peer():
        random = np.random.default_rng(0)
        for _ in range(_SEARCHES):
            while descend(random.uniform(*np.log(study.ends), len(names))) > 1.001 * least:
                pass

    model = [f"d{name}/dt = {rate}" for name, rate in study.rates.items()]
    model += [f"{name}(0) = {value}" for name, value in zip(states, study.initial, strict=True)]
    ours = run(
        "fit",
        {"model": model, "time": "t", "interval": "wald"},
        data=pd.DataFrame(y, columns=study.observed).assign(t=study.times),
        parameters={name: {"range": study.ends, "scale": "log"} for name in names},
    )
    residuals = ours().tables["residuals"]["residual"]
    # We may weight the responses apart, which adds a little to the plain squares.
    assert (residuals**2).sum() / 2 < 1.1 * least, "we missed the optimum"
    peer_name = "least_squares on LSODA, random starts until it arrives (mean of 5)"
    return Race(ours, peer, peer_name, 1, _SEARCHES)


race("ODE fit from ranges: FitzHugh-Nagumo, 3 parameters")(lambda: _race(NERVE))
race("ODE fit from ten decades: 6 stiff states, 6 parameters")(lambda: _race(RECEPTOR))
