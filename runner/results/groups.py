"""A grouped run's estimates, with one row for each group."""

import re

import numpy as np
import pandas as pd

from runner.execution.arrays import Array
from runner.results.findings import CRITERIA, VERDICTS


def own_rows(estimates: pd.DataFrame) -> pd.DataFrame:
    """Those that belong to a group, if there are several groups. What is shared has none."""
    own = estimates[(estimates["group"] != "") & ~estimates["name"].isin(CRITERIA)]
    return own if own["group"].nunique() > 1 else own[:0]


def judged(rows: pd.DataFrame, groups: Array, count: int) -> tuple[Array, Array]:
    """Each group's worst verdict, and its concerns with the quantities that they are about."""
    codes, worst = (
        pd.Index(VERDICTS).get_indexer(pd.Index(rows["verdict"])),
        np.zeros(count, dtype=int),
    )
    np.maximum.at(worst, groups, codes)
    concerns: dict[int, dict[str, list[str]]] = {}
    names, notes = (rows[key][codes > 0].tolist() for key in ("name", "note"))
    for group, name, note in zip(groups[codes > 0].tolist(), names, notes, strict=True):
        for sentence in re.split(r"(?<=\.) (?=[A-Z])", note):
            concerns.setdefault(group, {}).setdefault(sentence, []).append(name)
    texts, sizes = np.full(count, "", dtype=object), np.bincount(groups, minlength=count)
    for group, found in concerns.items():
        about: dict[str, list[str]] = {}
        for sentence, names in found.items():
            subject = "" if len(names) == sizes[group] else f"{', '.join(names)}: "
            about.setdefault(subject, []).append(sentence)
        texts[group] = " ".join(key + " ".join(about[key]) for key in sorted(about, key=bool))
    return np.array(VERDICTS, dtype=object)[worst], texts


def groups_table(estimates: pd.DataFrame) -> pd.DataFrame | None:
    if not len(rows := own_rows(estimates)):
        return None
    (groups, labels), (places, names) = pd.factorize(rows["group"]), pd.factorize(rows["name"])
    firsts = np.unique(groups, return_index=True)[1]
    keys = [key for key in rows.columns if key.partition(".")[0] == "group"]
    columns = {key: rows[key].to_numpy()[firsts] for key in keys}
    cells = np.full((len(names), 3, len(labels)), np.nan)
    cells[places, :, groups] = rows[["estimate", "ci_low", "ci_high"]].to_numpy(float)
    for name, values in zip(names, cells, strict=True):
        titles = [name, f"{name}_low", f"{name}_high"]
        if any(each in (*columns, "verdict", "note") for each in titles):
            titles = [f"estimate.{each}" for each in titles]
        columns |= dict(zip(titles, values, strict=True))
    verdicts, notes = judged(rows, groups, len(labels))
    return pd.DataFrame(columns | {"verdict": verdicts, "note": notes})
