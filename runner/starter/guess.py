"""The analysis that a table probably calls for."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from runner.config.draft import read_draft
from runner.errors import InputError
from runner.job import prepare
from runner.starter.columns import Columns, in_formula, is_named

# A curve must beat the straight line by this much in AIC.
_CLEAR_GAIN = 6.0
_LEAST_LEVELS, _LEAST_SUBJECTS, _LONG_SERIES, _MOST_TRIED_ROWS = 4, 4, 60, 2000
# For each curve: its number of parameters, and those that most often differ between subjects.
_CURVES = {
    "line": (2, ["intercept", "slope"]),
    "exp_decay": (3, ["y0", "rate"]),
    "exp_association": (3, ["plateau", "rate"]),
    "logistic_growth": (3, ["capacity", "midpoint"]),
    "michaelis_menten": (2, ["vmax"]),
    "hill": (4, ["top", "ec50"]),
    "hill_log": (4, ["top", "ec50"]),
}


@dataclass
class Guess:
    kind: str
    settings: dict[str, Any]
    # The parameters to vary, if there are subjects.
    varying: list[str] = field(default_factory=list)


def _of_curve(kind: str, curve: str, columns: Columns) -> Guess:
    model = f"{in_formula(columns.y)} = {curve}({in_formula(str(columns.x))})"
    return Guess(kind, {"method": "fit", "model": model}, _CURVES[curve][1])


def _sample(columns: Columns) -> Guess:
    y = in_formula(columns.y)
    statistics = {"average": f"mean({y})", "middle": f"median({y})"}
    return Guess("a sample", {"method": "bootstrap", "statistics": statistics})


def _dose_curve(columns: Columns) -> str:
    name = str(columns.x)
    return "hill_log" if columns.numbers[name].min() < 0 or "log" in name.lower() else "hill"


def _counts(columns: Columns, trials: str) -> Guess:
    total = sum(columns.numbers[n] for n in columns.numeric if in_formula(n) in trials.split(" + "))
    x, share = columns.numbers[str(columns.x)], columns.numbers[columns.y] / total
    guess = _of_curve(f"counts out of {trials}", _dose_curve(columns), columns)
    fixed = {"bottom": 0, "top": 1}
    # Undosed controls that respond need a plateau of their own.
    start, level = ("bottom", 0) if share.corr(x.rank()) >= 0 else ("top", 1)
    if _dose_curve(columns) == "hill" and (share[x == 0] != level).any():
        del fixed[start]
    guess.settings |= {"likelihood": "binomial", "trials": trials, "parameters": fixed}
    guess.varying = ["ec50"]
    return guess


def _criterion(curve: str, rows: pd.DataFrame) -> float:
    settings = {"method": "fit", "model": f"y = {curve}(x)", "interval": "wald", "noise": "stated"}
    try:
        estimates = prepare(read_draft(settings), {"data": rows}).run().findings.estimates
    except InputError:
        return np.inf
    if estimates["estimate"].isna().any():
        return np.inf
    sse = estimates["estimate"].iloc[-1] + 1e-300
    return float(len(rows) * np.log(sse) + 2 * _CURVES[curve][0] - _CLEAR_GAIN * (curve == "line"))


def _rise_and_fall(columns: Columns, peak: float) -> Guess:
    t, suffix = (
        in_formula(str(columns.x)),
        "_fit" if any(map(columns.table.find, ("size", "ka", "ke"))) else "",
    )
    size, ka, ke = (name + suffix for name in ("size", "ka", "ke"))
    height = columns.numbers[columns.y].max()
    ranges = {
        size: (height / 10, 10 * height),
        ka: (1 / peak, 50 / peak),
        ke: (0.01 / peak, 1 / peak),
    }
    settings = {
        "method": "fit",
        "model": f"{in_formula(columns.y)} = {size}*(exp(-{ke}*{t}) - exp(-{ka}*{t}))",
        "parameters": {
            name: {"range": [float(f"{end:.1g}") for end in ends], "scale": "log"}
            for name, ends in ranges.items()
        },
    }
    return Guess("a time course that rises and falls", settings, list(ranges))


def _time_course(columns: Columns) -> Guess:
    rows = columns.numbers[[str(columns.x), columns.y]].set_axis(["x", "y"], axis=1).dropna()
    means = rows.groupby(pd.qcut(rows["x"].rank(), 10, duplicates="drop"), observed=True).mean()
    first, *_, last = [*means["y"], means["y"].iloc[-1]]
    peak = means.iloc[int(means["y"].argmax())]
    if (
        rows["x"].min() >= 0
        and peak["y"] > 0
        and peak["x"] > 0
        and max(first, last) < 0.7 * peak["y"]
    ):
        return _rise_and_fall(columns, peak["x"])
    rows = rows.iloc[:: -(-len(rows) // _MOST_TRIED_ROWS)]
    curves = ["line", *(["exp_decay"] if last < first else ["exp_association", "logistic_growth"])]
    return _of_curve("a time course", min(curves, key=lambda each: _criterion(each, rows)), columns)


def _relation(columns: Columns) -> Guess:
    name = str(columns.x)
    x, levels = columns.numbers[name], columns.numbers[name].nunique()
    if columns.counts:
        return _counts(columns, columns.counts[1])
    if (
        columns.x_is_time
        and not columns.subject
        and (columns.is_dated(name) or levels >= max(_LONG_SERIES, x.count()))
    ):
        guess = _of_curve("a dated series, for its trend", "line", columns)
        guess.settings["time"] = name
        return guess
    if columns.x_is_time and levels >= _LEAST_LEVELS and not columns.is_dated(name):
        return _time_course(columns)
    if columns.x_is_dose and levels >= _LEAST_LEVELS:
        is_enzyme = is_named(columns.y, "rate") and _dose_curve(columns) == "hill"
        if is_enzyme and columns.numbers[columns.y].corr(x) > 0:
            return _of_curve("an enzyme's rates", "michaelis_menten", columns)
        return _of_curve("a dose-response table", _dose_curve(columns), columns)
    return _of_curve("two related columns, with no sign of which curve", "line", columns)


def guessed(columns: Columns, method: str | None) -> Guess:
    has_a_curve = bool(columns.x) and (
        columns.x_is_dose or columns.x_is_time or bool(columns.given_x)
    )
    if not columns.x and method in ("fit", "mcmc"):
        raise InputError(
            f"{columns.table.source} has too few columns of numbers for method {method}: "
            f"{', '.join(columns.table.columns)}."
        )
    is_sample = not columns.x or (method == "bootstrap" and not has_a_curve)
    guess = _sample(columns) if is_sample else _relation(columns)
    guess.settings |= {"method": method} if method else {}
    if not is_sample and columns.replicates and not columns.counts:
        guess.settings["data"] = {"wide": {"columns": columns.replicates, "values": "reading"}}
        guess.settings["model"] = "reading = " + guess.settings["model"].partition(" = ")[2]
    if columns.x_is_dose and guess.settings["method"] == "fit" and columns.samples:
        dilution = [in_formula(name) for name in columns.numeric if "dilut" in name.lower()]
        guess.settings["unknown_rows"] = dict(
            zip(("sample", "dilution"), [columns.samples, *dilution], strict=False)
        )
        return Guess(
            "a standard curve with unknowns",
            guess.settings | ({"group": columns.groups} if columns.groups else {}),
        )
    if columns.groups:
        guess.settings["group"] = columns.groups
    if subject := columns.subject:
        count = len(columns.table.coded_labels(subject)[1])
        if is_sample:
            guess.settings["cluster"] = subject
        elif count >= _LEAST_SUBJECTS:
            guess.settings["random"] = {subject: guess.varying}
        else:
            guess.settings["group"] = [*columns.groups, subject]
    return guess
