"""A posterior's tables."""

import numpy as np
import pandas as pd

from runner.execution.arrays import Array
from runner.methods.mcmc.summary import Marginal
from runner.results.charts import thinned
from runner.results.findings import KEPT_DRAWS, MOST_DRAW_COLUMNS


def diagnostics_table(found: list[Marginal], labels: Array) -> pd.DataFrame:
    records = [
        (
            labels[each.group],
            each.estimate.name,
            each.prior,
            np.median(each.draws),
            *each.diagnosis[:3],
        )
        for each in found
    ]
    return pd.DataFrame(
        records, columns=["group", "name", "prior", "median", "r_hat", "ess_bulk", "ess_tail"]
    )


def draws_table(found: list[Marginal], titles: list[str]) -> pd.DataFrame:
    chains, steps = found[0].draws.shape
    kept = thinned(steps, max(4 * KEPT_DRAWS // chains, 1))
    columns = {"chain": np.repeat(np.arange(chains), kept.size), "draw": np.tile(kept, chains)}
    for title, each in zip(titles[:MOST_DRAW_COLUMNS], found, strict=False):
        if each.draws.shape == (chains, steps):
            columns[title] = each.draws[:, kept].ravel()
    return pd.DataFrame(columns)
