"""An experiment for each feature, at a given size. None of these formulas was used for tuning."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy import signal

from runner.distributions.family import FAMILIES, likelihood_names
from runner.methods.bootstrap.schemes import SCHEMES
from runner.model.library import LIBRARY

# From a size to an experiment; with the small size and the large one, and what they count.
Workload = tuple[Callable[[int], dict], int, int, str]
DAMPED = {
    "model": "y = c + a*exp(-x/tau)*cos(w*x)",
    "parameters": {"a": "free", "c": "free", "tau": [0.5, 50], "w": [0.1, 5]},
}
_SHAPES = {
    "exp_decay": lambda x: 1 + 8 * np.exp(-0.5 * x),
    "gaussian": lambda x: 1 + 8 * np.exp(-((x - 4) ** 2) / 2),
    "hormesis": lambda x: 1 + (5 + 2 * x) / (1 + (x / 4) ** 4),
    "bell_shaped": lambda x: 1 + 8 / (1 + (1.5 / x) ** 4) - 6 / (1 + (6 / x) ** 8),
    "two_site": lambda x: 4 / (1 + (0.8 / x) ** 5) + 5 / (1 + (6 / x) ** 5),
    "power_law": lambda x: 2 * x**0.7,
    "damped": lambda x: 1 + 8 * np.exp(-x / 4) * np.cos(1.5 * x),
    **dict.fromkeys(("michaelis_menten", "exp_association"), lambda x: 9 * x / (1.5 + x)),
}


def curves(shape: str, rows: int, groups: int = 1) -> pd.DataFrame:
    x = np.tile(np.linspace(0.1, 10, rows), groups)
    y = _SHAPES.get(shape, lambda x: 9 / (1 + np.exp(1.2 * (4 - x))))(x)
    noise = np.random.default_rng(0).normal(0, 0.2, x.size)
    return pd.DataFrame(
        {
            "g": np.repeat(np.arange(groups), rows),
            "id": np.arange(x.size) % 6,
            "x": x,
            "y": y + noise,
        }
    )


def sample(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    x = 20 + signal.lfilter([1], [1, -0.5], random.gamma(4, size=rows))
    return pd.DataFrame(
        {
            "t": np.arange(rows),
            "site": np.arange(rows) // 5,
            "x": x,
            "y": x + random.normal(size=rows),
        }
    )


def _library(name: str, groups: int) -> dict:
    model = f"y = {name}(x{', 3' * (name == 'polynomial')})"
    return {"method": "fit", "model": model, "data": curves(name, 20, groups), "group": "g"}


def _damped(settings: dict, rows: int) -> dict:
    return {"method": "fit", "data": curves("damped", rows)} | DAMPED | settings


def _plate(settings: dict, groups: int) -> dict:
    return _library("hill", groups + 1) | settings


def _resampled(settings: dict, rows: int) -> dict:
    return {"method": "bootstrap", "data": sample(rows), "statistics": "mean(x)"} | settings


def _simulated(settings: dict, draws: int) -> dict:
    parameters = {
        "a": {"dist": "lognormal", "median": 1, "sigma_log": 0.3},
        "b": {"dist": "triangular", "low": 0.5, "mode": 1, "high": 2},
        "c": {"dist": "normal", "mean": 2, "sd": 0.3},
    }
    statistics = ["prob(y > 3)", "mean(y)", "quantile(y, 0.99)"]
    return {
        "method": "simulate",
        "model": "y = a*sqrt(b) + sin(c)",
        "parameters": parameters,
        "statistics": statistics,
        "N": draws,
    } | settings


def _ode(rate: str, output: str = "time_mean(B)", **settings) -> dict:
    return {
        "model": ["dA/dt = -a*A", f"dB/dt = {rate}", "A(0) = c", "B(0) = 0", f"y = 10*{output}"],
        "time": 12,
    } | settings


def _censored(experiment: dict) -> dict:
    """With the lowest fifth of y given as below a limit."""
    y = experiment["data"]["y"]
    limit = y.quantile(0.2)
    cells = y.astype(str).where(y >= limit, f"<{limit}")
    return experiment | {"data": experiment["data"].assign(y=cells)}


def _of_likelihood(method: str, likelihood: str, rows: int) -> dict:
    data, family = curves("exp_decay", rows), FAMILIES[likelihood]
    data["y"] = np.round(2 * data["y"].abs()) if family.is_discrete else data["y"].abs()
    is_share = likelihood == "binomial"
    return {
        "method": method,
        "data": data,
        "model": "y = (c + a*exp(-k*x))/25" if is_share else "y = c + a*exp(-k*x)",
        "parameters": {"a": [0, 20], "c": [0, 5], "k": [0, 3]},
        "likelihood": likelihood,
        "trials": 25 if is_share else None,
    }


_FITS = {
    "own formula": {},
    "no polish": {
        "polish": False,
        "parameters": DAMPED["parameters"] | {"a": [0, 20], "c": [-5, 5]},
    },
    "Huber loss": {"loss": "huber"},
    "cluster": {"cluster": "id"},
    "unknowns in sigma": {
        "sigma": "s*(1 + abs(fitted))^p",
        "parameters": DAMPED["parameters"] | {"s": "free", "p": [-2, 2]},
    },
    "amplitude by label": {"parameters": DAMPED["parameters"] | {"a": {"by": "id"}}},
}
_RESAMPLINGS = {
    **{
        f"scheme {name}": {
            "scheme": name,
            "distribution": "gamma" if name == "parametric" else None,
        }
        for name in SCHEMES
        if name not in ("pairs", "seasonal")
    },
    "scheme seasonal": {"season": 12},
    **{
        f"interval {name}": {"interval": name}
        for name in ("basic", "percentile", "normal", "bc", "bca")
    },
    "0/1 data": {"statistics": "prob(x > 28)"},
    "correlation": {"statistics": "corr(x, y)"},
    "median": {"statistics": "median(x)"},
    "trimmed mean": {"statistics": "trimmed_mean(x, 0.1)"},
    "cluster": {"cluster": "site"},
    "linear model": {"statistics": None, "model": "y = line(x)"},
}
_SIMULATIONS = {
    **{f"sampler {name}": {"sampler": name} for name in ("random", "lhs", "sobol")},
    "rare event": {"statistics": "prob(y > 7)"},
    "correlations": {"correlations": [["a", "b", 0.5]]},
    "sensitivity": {"sensitivity": "y"},
    "scenarios": {"scenarios": {"low": {"c.mean": 1}}},
}
_ODES = {
    "linear ODE": _ode("a*A - b*B"),
    "Euler": _ode("a*A - b*B", solver="euler", dt=0.01),
    "nonlinear ODE, peak": _ode("a*A - b*B/(1 + B)", "time_max(B)"),
    "stiff ODE": _ode("1e4*(A - b*B^2)"),
}
WORKLOADS: dict[str, Workload] = {
    **{
        f"fit: {name}": (partial(_damped, each), 30, 10_000, "rows") for name, each in _FITS.items()
    },
    **{f"fit: {name}()": (partial(_library, name), 1, 1000, "curves") for name in LIBRARY},
    "fit: censored": (lambda rows: _censored(_damped({}, rows)), 30, 10_000, "rows"),
    "bootstrap: censored mean": (
        lambda rows: _censored(_resampled({"statistics": "mean(y)"}, rows)),
        50,
        5000,
        "rows",
    ),
    "fit: shared plateaus": (partial(_plate, {"shared": ["top", "bottom"]}), 3, 300, "curves"),
    **{
        f"bootstrap: {name}": (partial(_resampled, each), 50, 5000, "rows")
        for name, each in _RESAMPLINGS.items()
    },
    "bootstrap: nonlinear model": (partial(_damped, {"method": "bootstrap"}), 30, 1000, "rows"),
    **{
        f"simulate: {name}": (partial(_simulated, each), 10**4, 10**7, "draws")
        for name, each in _SIMULATIONS.items()
    },
    **{
        f"simulate: {name}": (partial(_simulated, each), 10**3, 10**5, "draws")
        for name, each in _ODES.items()
    },
    **{
        f"{method}: {name}": (partial(_of_likelihood, method, name), 30, rows, "rows")
        for method, rows in (("fit", 10_000), ("bootstrap", 300), ("mcmc", 3000))
        for name in likelihood_names()
    },
}
