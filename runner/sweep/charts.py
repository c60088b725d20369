"""Each estimate against the swept keys."""

import re

import numpy as np
import pandas as pd

from runner.execution.arrays import Array
from runner.results.charts import Chart, Layer, Panel

_MOST_CHARTS = 12
_MOST_LINES = 7
_MOST_FACETS = 12


def _positions(labels: pd.Series) -> tuple[Array, list[str]]:
    """Numbers stand where they fall; any other values stand in a row, by name."""
    numbers = pd.to_numeric(labels, errors="coerce").to_numpy(float)
    if np.isfinite(numbers).all():
        return numbers, []
    codes, names = pd.factorize(labels)
    return codes.astype(float), list(names)


def _described(keys: list[str], values: tuple[object, ...]) -> str:
    return ", ".join(f"{key}={value}" for key, value in zip(keys, values, strict=True))


def _split(rows: pd.DataFrame, keys: list[str]) -> list[tuple[str, pd.DataFrame]]:
    return (
        [(_described(keys, values), part) for values, part in rows.groupby(keys, sort=False)]
        if keys
        else [("", rows)]
    )


def _lines(rows: pd.DataFrame, keys: list[str], name: str, title: str) -> Panel:
    x, names = _positions(rows[keys[0]])
    layers = []
    for role, (label, part) in enumerate(_split(rows.assign(_x=x).sort_values("_x"), keys[1:])):
        at, estimate, low, high = (
            part[each].to_numpy() for each in ("_x", "estimate", "ci_low", "ci_high")
        )
        if names:
            layers.append(Layer("ranges", estimate, low, high, label, role))
        else:
            layers += [
                Layer("band", at, low, high, role=role),
                Layer("line", at, estimate, label=label, role=role),
                Layer("points", at, estimate, role=role),
            ]
    if names:
        return Panel(name, "", layers, title, rows=names)
    return Panel(keys[0], name, layers, title, log_x=bool(x.min() > 0 and x.max() >= 50 * x.min()))


def _heat_map(rows: pd.DataFrame, keys: list[str], name: str) -> Panel:
    across, down = (list(rows[key].unique()) for key in keys)
    cells = rows.pivot_table("estimate", keys[1], keys[0], dropna=False).reindex(
        index=down, columns=across
    )
    layer = Layer("heat", np.arange(len(across)), np.arange(len(down)), cells.to_numpy().ravel())
    return Panel(keys[0], keys[1], [layer], name, rows=down, columns=across)


def _estimate_panels(rows: pd.DataFrame, keys: list[str], name: str) -> list[Panel]:
    if len(keys) == 2 and min(rows[key].nunique() for key in keys) > 4:
        return [_heat_map(rows, keys, name)]
    in_panel = 2 if len(keys) > 1 and rows[keys[1]].nunique() <= _MOST_LINES else 1
    facets = _split(rows, keys[in_panel:])[:_MOST_FACETS]
    return [_lines(part, keys[:in_panel], name, title) for title, part in facets]


def _error_chart(quantities: list[tuple[str, pd.DataFrame]], others: list[str]) -> list[Chart]:
    layers, role = [], 0
    for name, rows in quantities:
        for label, part in _split(rows[rows["mc_error"] > 0], others):
            errors = (
                np.log(part["mc_error"]).groupby(pd.to_numeric(part["N"], errors="coerce")).mean()
            )
            if len(errors) > 1 and role < 2 * _MOST_LINES:
                draws, error = errors.index.to_numpy(float), np.exp(errors.to_numpy())
                slope = np.polyfit(np.log(draws), errors.to_numpy(), 1)[0]
                label = f"{name} {label}".strip() + f" (slope {slope:.2f})"
                layers += [
                    Layer("line", draws, error, label=label, role=role),
                    Layer("points", draws, error, role=role),
                ]
                role += 1
    caption = (
        "Monte Carlo error against N. The slope is -1/2 for an average of random draws, and -1/d "
        "for a plain search in d parameters."
    )
    panel = Panel("N", "Monte Carlo error", layers, log_x=True, log_y=True)
    return [Chart("error_against_N", caption, [panel])] if layers else []


def sweep_charts(table: pd.DataFrame, keys: list[str]) -> list[Chart]:
    done = table[table["status"] == "complete"]

    def numbers_first(key: str) -> tuple[bool, int]:
        return bool(_positions(done[key])[1]), -done[key].nunique()

    keys = sorted((key for key in keys if done[key].nunique() > 1), key=numbers_first)
    if not keys:
        return []
    quantities = [
        (f"{name} ({group})" if group else str(name), rows)
        for (group, name), rows in done.groupby(["group", "name"], sort=False)
        if rows["estimate"].notna().any()
    ][:_MOST_CHARTS]
    charts = (
        _error_chart(quantities, [key for key in keys if key not in ("N", "seed")])
        if "N" in keys
        else []
    )
    for number, (name, rows) in enumerate(quantities, start=1):
        stem = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:40]
        caption = f"{name} against {' and '.join(keys)}."
        charts.append(Chart(f"{number:02}_{stem}", caption, _estimate_panels(rows, keys, name)))
    return charts
