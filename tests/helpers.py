import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import runner

# Published data with known answers. It is not part of the project, so its checks may be skipped.
REFERENCE_DATA = Path(
    os.environ.get("MC_RUNNER_DATA", Path(__file__).parents[2] / "shared" / "data")
)
needs_reference_data = pytest.mark.skipif(not REFERENCE_DATA.is_dir(), reason="no reference data")
TWO_COMPOUNDS = " or ".join(f'compound == "{name}"' for name in ("A", "B", "blank", "vehicle"))
METHODS = pytest.mark.parametrize("method", ["fit", "bootstrap", "mcmc"])
NORMAL = {"dist": "normal", "mean": 0, "sd": 1}


def table(name):
    return str(REFERENCE_DATA / "tables" / name)


def _data(data):
    return {"columns": data} if isinstance(data, dict) and "path" not in data else data


def rows(result, group=None):
    estimates = result.estimates
    return (estimates if group is None else estimates[estimates["group"] == group]).set_index(
        "name"
    )


def fit(model, data, parameters=None, **settings):
    experiment = {"method": "fit", "model": model, "data": _data(data), "parameters": parameters}
    return runner.run(experiment, **settings)


def stated(model, data, parameters=None, **settings):
    """A fit with the textbook's errors."""
    return fit(model, data, parameters, noise="stated", **settings)


def covered(rows, truth):
    """The share of these intervals that hold the truth. An open side does; no interval does not."""
    given = rows[["ci_low", "ci_high"]].notna().any(axis="columns")
    return (given & ~(rows["ci_low"] > truth) & ~(rows["ci_high"] < truth)).mean()


def free(*names):
    return dict.fromkeys(names, "free")


def bootstrap(statistic, data, **settings):
    experiment = {"method": "bootstrap", "statistics": {"s": statistic}, "data": _data(data)}
    return runner.run(experiment, **settings)


def simulate(statistics, parameters, model=None, **settings):
    statistics = statistics if isinstance(statistics, dict) else {"s": statistics}
    experiment = {
        "method": "simulate",
        "statistics": statistics,
        "parameters": parameters,
        "model": model,
    }
    return runner.run(experiment, **settings)


def only(result):
    return result.estimates.iloc[0]


def ends(row):
    return row["ci_low"], row["ci_high"]


def agrees(row, truth):
    """Within four standard errors, which a right answer misses once in ten thousand seeds."""
    return abs(row["estimate"] - truth) <= 4 * row["se"]


def command(*words, cwd, **options):
    arguments = [sys.executable, "-m", "runner", *map(str, words)]
    return subprocess.run(arguments, cwd=cwd, capture_output=True, encoding="utf-8", **options)


def read_estimates(folder):
    return pd.read_csv(Path(folder) / "estimates.csv")
