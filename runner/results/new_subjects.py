"""From the draws of a population's typical values and spreads, to formulas for a new subject.

A column `sd(ka)` says that `ka` varies, and a column `log(ka)` that it does so as its logarithm.
Columns `lowest(ka)` and `highest(ka)` hold its bounds.
"""

import re
from collections.abc import Collection, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from runner.execution.arrays import Array

LIMITS = ("lowest", "highest")


class _Varying(NamedTuple):
    title: str
    # The name under `random`, and the end of a title that names its group.
    effect: str
    group: str


def typical_title(title: str) -> str:
    return f"typical({title})"


def _varying(titles: Collection[str]) -> Iterator[_Varying]:
    spreads = [found for title in titles if (found := re.fullmatch(r"sd\((.+?)\)(\[.*\])?", title))]
    for effect, group in (each.groups("") for each in spreads):
        pattern = rf"{re.escape(effect)}(\[.*\])?{re.escape(group)}"
        yield from (_Varying(each, effect, group) for each in titles if re.fullmatch(pattern, each))


def _loadings(columns: dict[str, Array], effects: list[str], group: str) -> Array:
    """By draw: a square root of the subjects' covariance."""
    sds = np.transpose([columns[f"sd({name}){group}"] for name in effects])
    correlations = np.tile(np.eye(len(effects)), (len(sds), 1, 1))
    for (i, first), (j, second) in combinations(enumerate(effects), 2):
        values = columns.get(f"corr({first}, {second}){group}", 0.0)
        correlations[:, i, j] = correlations[:, j, i] = np.nan_to_num(values)
    values, axes = np.linalg.eigh(correlations)
    root = (axes * np.sqrt(np.maximum(values, 0))[:, None]) @ axes.mT
    return root * (sds / np.linalg.norm(root, axis=2))[:, :, None]


def new_subjects(columns: dict[str, Array]) -> tuple[dict[str, Array], dict[str, str]]:
    """The columns to use, and a model's line for each that varies. Other names are scores."""
    varying, columns, lines = list(_varying(columns)), dict(columns), {}
    for group in dict.fromkeys(each.group for each in varying):
        own = [each for each in varying if each.group == group]
        effects = list(dict.fromkeys(each.effect for each in own))
        loadings = _loadings(columns, effects, group)
        for title, effect, _ in own:
            terms = []
            for other, values in zip(effects, loadings[:, effects.index(effect)].T, strict=True):
                name = (
                    f"sd({effect}){group}" if other == effect else f"sd({effect}, {other}){group}"
                )
                if other == effect or np.abs(values).max() > 0:
                    if other != effect or not np.allclose(values, columns[name], 1e-9, 0):
                        name = f"part of {name}"
                    columns[name] = values
                    terms.append(f"`{name}`*`subject score({other}){group}`")
            typical, shift = typical_title(title), " + ".join(terms)
            columns[typical] = columns.pop(title)
            is_logged = f"log({title.removesuffix(group)}){group}" in columns
            change = f"*exp({shift})" if is_logged else f" + {shift}"
            formula = f"`{typical}`{change}"
            for side, function in zip(LIMITS, ("maximum", "minimum"), strict=True):
                if f"{side}({title})" in columns:
                    formula = f"{function}({formula}, {float(columns.pop(f'{side}({title})')[0])})"
            lines[title] = f"`{title}` = {formula}"
    return columns, lines
