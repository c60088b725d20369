"""Races of studentized bootstraps."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.speed.by_hand import ENDS
from benchmarks.speed.by_hand.resampling import N, wild_regression
from benchmarks.speed.race import Race, race, run


def regression(rows: int, terms: int) -> tuple[np.ndarray, np.ndarray, dict]:
    """The design, the response and the experiment."""
    random = np.random.default_rng(0)
    design = np.column_stack([np.ones(rows), random.standard_normal((rows, terms - 1))])
    y = design @ random.standard_normal(terms) + random.standard_normal(rows)
    data = pd.DataFrame(design[:, 1:], columns=[f"x{k}" for k in range(1, terms)]).assign(y=y)
    model = "y = b0 + " + " + ".join(f"b{k}*x{k}" for k in range(1, terms))
    parameters = {f"b{k}": "free" for k in range(terms)}
    return design, y, {"model": model, "parameters": parameters, "data": data}


def _wild(rows: int, terms: int) -> Race:
    design, y, experiment = regression(rows, terms)
    peer = partial(wild_regression, design, y)
    return Race(run("bootstrap", experiment), peer, "NumPy matrix products", 2)


race("Studentized wild bootstrap: 5,000 rows, 2 terms")(partial(_wild, 5000, 2))
race("Studentized wild bootstrap: 2,000 rows, 10 terms")(partial(_wild, 2000, 10))


@race("Studentized bootstrap of 1,000 group means, 20 rows each")
def group_means() -> Race:
    values = np.random.default_rng(0).gamma(4, size=(1000, 20))

    def peer():
        random = np.random.default_rng(0)
        for x in values:
            drawn = x[random.integers(20, size=(N, 20))]
            np.quantile((drawn.mean(axis=1) - x.mean()) / drawn.std(axis=1), ENDS)

    data = pd.DataFrame({"g": np.repeat(np.arange(1000), 20), "x": values.ravel()})
    experiment = {"statistics": "mean(x)", "group": "g", "data": data}
    return Race(run("bootstrap", experiment), peer, "a NumPy loop", 3)
