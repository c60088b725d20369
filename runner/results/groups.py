"""A grouped run's estimates, with one row for each group."""

import re
from functools import lru_cache

import numpy as np
import pandas as pd

from runner.execution.arrays import Array
from runner.results.findings import CRITERIA, INVERSION, VERDICTS

_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z])")


def own_rows(estimates: pd.DataFrame) -> pd.DataFrame:
    """Those that belong to a group, if there are several groups. What is shared has none.

    An unknown sample is not the group's own, and says nothing of its curve.
    """
    own = estimates[(estimates["group"] != "") & ~estimates["name"].isin(CRITERIA)]
    own = own[own["interval"] != INVERSION]
    return own if own["group"].nunique() > 1 else own[:0]


@lru_cache(maxsize=1024)
def _joined(concerns: tuple[tuple[str, str], ...], quantities: int) -> str:
    """From names and notes. Each sentence is said once, with the names that it is about."""
    about: dict[str, list[str]] = {}
    for name, note in concerns:
        for sentence in _SENTENCE_END.split(note):
            about.setdefault(sentence, []).append(name)
    said: dict[str, list[str]] = {}
    for sentence, names in about.items():
        subject = "" if len(names) == quantities else f"{', '.join(names)}: "
        said.setdefault(subject, []).append(sentence)
    return " ".join(subject + " ".join(said[subject]) for subject in sorted(said, key=bool))


def judged(rows: pd.DataFrame, groups: Array, count: int) -> tuple[Array, Array]:
    """Each group's worst verdict, and its concerns."""
    found, verdicts = pd.factorize(rows["verdict"])
    codes = np.array([VERDICTS.index(each) for each in verdicts])[found]
    worst, texts = np.zeros(count, dtype=int), np.full(count, "", dtype=object)
    np.maximum.at(worst, groups, codes)
    concerns: dict[int, list[tuple[str, str]]] = {}
    names, notes = (rows[key][codes > 0].tolist() for key in ("name", "note"))
    for group, name, note in zip(groups[codes > 0].tolist(), names, notes, strict=True):
        concerns.setdefault(group, []).append((name, note))
    sizes = np.bincount(groups, minlength=count).tolist()
    for group, own in concerns.items():
        texts[group] = _joined(tuple(own), sizes[group])
    return np.array(VERDICTS, dtype=object)[worst], texts


def groups_table(estimates: pd.DataFrame) -> pd.DataFrame | None:
    if not len(rows := own_rows(estimates)):
        return None
    (groups, labels), (places, names) = pd.factorize(rows["group"]), pd.factorize(rows["name"])
    firsts = np.unique(groups, return_index=True)[1]
    keys = [key for key in rows.columns if key.partition(".")[0] == "group"]
    columns = {key: rows[key].array[firsts] for key in keys}
    cells = np.full((len(names), 3, len(labels)), np.nan)
    cells[places, :, groups] = rows[["estimate", "ci_low", "ci_high"]].to_numpy(float)
    for name, values in zip(names, cells, strict=True):
        titles = [name, f"{name}_low", f"{name}_high"]
        if any(each in (*columns, "verdict", "note") for each in titles):
            titles = [f"estimate.{each}" for each in titles]
        columns |= dict(zip(titles, values, strict=True))
    verdicts, notes = judged(rows, groups, len(labels))
    return pd.DataFrame(columns | {"verdict": verdicts, "note": notes})
