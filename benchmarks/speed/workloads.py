"""An experiment for each feature, at a given size. None of these formulas was used for tuning."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import signal

from benchmarks.speed.by_hand import Job, fits, posteriors, resampling, simulations
from runner.distributions.family import FAMILIES, likelihood_names
from runner.methods.bootstrap.schemes import SCHEMES
from runner.model.library import LIBRARY


class Workload(NamedTuple):
    # From a size to an experiment.
    make: Callable[[int], dict]
    peer: Callable[[Job], float]
    small: int
    large: int
    unit: str = "rows"


DAMPED = {
    "model": "y = c + a*exp(-x/tau)*cos(w*x)",
    "parameters": {"a": "free", "c": "free", "tau": [0.5, 50], "w": [0.1, 5]},
}
_INPUTS = {
    "a": {"dist": "lognormal", "median": 1, "sigma_log": 0.3},
    "b": {"dist": "triangular", "low": 0.5, "mode": 1, "high": 2},
    "c": {"dist": "normal", "mean": 2, "sd": 0.3},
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
    statistics = ["prob(y > 3)", "mean(y)", "quantile(y, 0.99)"]
    return {
        "method": "simulate",
        "model": "y = a*sqrt(b) + sin(c)",
        "parameters": _INPUTS,
        "statistics": statistics,
        "N": draws,
    } | settings


def _ode(rate: str, output: str = "time_mean(B)", **settings) -> dict:
    return {
        "model": ["dA/dt = -a*A", f"dB/dt = {rate}", "A(0) = c", "B(0) = 0", f"y = 10*{output}"],
        "time": 12,
    } | settings


def _dosed(rows: int) -> dict:
    x = np.linspace(0.5, 119, rows)
    since = np.maximum(x[:, None] - np.arange(0, 120, 12), 0)
    y = 100 / 30 * 1.2 / 1.1 * (np.exp(-0.1 * since) - np.exp(-1.2 * since)).sum(axis=1)
    return {
        "method": "fit",
        "data": pd.DataFrame({"x": x, "y": np.random.default_rng(0).normal(y, 0.2)}),
        "model": ["dG/dt = -ka*G", "dy/dt = ka*G/V - ke*y", "G(0) = 0", "y(0) = 0"],
        "time": "x",
        "cluster": "none",
        "events": [{"at": 0, "every": 12, "add": {"G": 100}}],
        "parameters": {"ka": [0.5, 4], "ke": [0.02, 0.4], "V": [5, 60]},
    }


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
        "N": 100_000,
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
_TAIL = {"distribution": "gpd", "threshold": 28}
_LONGER = {
    "linear ODE": _ode("a*A - b*B"),
    "Euler": _ode("a*A - b*B", solver="euler", dt=0.01),
    "nonlinear ODE, peak": _ode("a*A - b*B/(1 + B)", "time_max(B)"),
    "stiff ODE": _ode("1e4*(A - b*B^2)"),
    "recurrence": {
        "model": ["W(t+1) = W*r + 10", "W(0) = 100", "y = final(W)/200"],
        "parameters": {"r": {"dist": "normal", "mean": 1.05, "sd": 0.15, "every": 1}},
        "time": 30,
    },
    "two levels": {
        "parameters": _INPUTS | {"shift": {"dist": "normal", "mean": 0, "sd": 0.1}},
        "model": "y = a*sqrt(b) + sin(c + shift)",
        "uncertain": ["shift"],
        "nested": 200,
    },
}
_PEERS = {
    "no polish": fits.random_search,
    "cluster": fits.clustered_curve,
    "amplitude by label": fits.amplitudes,
    "line": fits.linear_curves,
    "polynomial": fits.linear_curves,
    "rare event": simulations.rare_event,
    "sensitivity": simulations.sensitivity,
    "linear ODE": simulations.linear_ode,
    "Euler": simulations.euler,
    "nonlinear ODE, peak": simulations.peak,
    "stiff ODE": simulations.stiff_ode,
    "recurrence": simulations.recurrence,
    "two levels": simulations.two_levels,
}


def _fits() -> Iterator[tuple[str, Workload]]:
    for name, settings in _FITS.items():
        peer = _PEERS.get(name, fits.searched_curve)
        yield name, Workload(partial(_damped, settings), peer, 30, 10_000)
    for name in LIBRARY:
        peer = _PEERS.get(name, fits.library_curves)
        yield f"{name}()", Workload(partial(_library, name), peer, 1, 1000, "curves")
    shared = partial(_plate, {"shared": ["top", "bottom"]})
    yield "shared plateaus", Workload(shared, fits.shared_plateaus, 3, 300, "curves")
    yield "censored", Workload(lambda n: _censored(_damped({}, n)), fits.searched_curve, 30, 10_000)
    yield "ten doses", Workload(_dosed, fits.doses, 30, 1000)
    for name in likelihood_names():
        yield name, Workload(partial(_of_likelihood, "fit", name), fits.of_likelihood, 30, 10_000)


def _bootstraps() -> Iterator[tuple[str, Workload]]:
    def censored(rows: int) -> dict:
        return _censored(_resampled({"statistics": "mean(y)"}, rows))

    for name, settings in _RESAMPLINGS.items():
        peer = resampling.mean_by_scheme if name.startswith("scheme") else resampling.of_statistic
        peer = resampling.linear_model if "model" in settings else peer
        yield name, Workload(partial(_resampled, settings), peer, 50, 5000)
    for name, law in (("GEV", {"distribution": "gev"}), ("GPD", _TAIL)):
        make = partial(_resampled, law | {"statistics": "return_level(x, 100)"})
        yield name, Workload(make, resampling.extremes, 100, 1000)
    yield "censored mean", Workload(censored, resampling.censored_mean, 50, 5000)
    nonlinear = partial(_damped, {"method": "bootstrap"})
    yield "nonlinear model", Workload(nonlinear, resampling.refits, 30, 1000)
    for name in likelihood_names():
        make = partial(_of_likelihood, "bootstrap", name)
        yield name, Workload(make, resampling.likelihood_refits, 30, 300)


def _simulations() -> Iterator[tuple[str, Workload]]:
    for kinds, sizes in ((_SIMULATIONS, (10**4, 10**7)), (_LONGER, (10**3, 10**5))):
        for name, settings in kinds.items():
            peer = _PEERS.get(name, simulations.sampled)
            yield name, Workload(partial(_simulated, settings), peer, *sizes, "draws")


def _posteriors() -> Iterator[tuple[str, Workload]]:
    for name in likelihood_names():
        yield name, Workload(partial(_of_likelihood, "mcmc", name), posteriors.posterior, 30, 3000)


_METHODS = {"fit": _fits, "bootstrap": _bootstraps, "simulate": _simulations, "mcmc": _posteriors}
WORKLOADS = {
    f"{method}: {name}": workload for method, each in _METHODS.items() for name, workload in each()
}
