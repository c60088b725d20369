"""The `new` command: a commented experiment file that runs as it stands."""

import json
import keyword
import os
from pathlib import Path

import numpy as np

from runner.cli.invocation import Invocation
from runner.config.keys.data import DataSpec
from runner.config.keys.validate import validated
from runner.data.load import load
from runner.data.table import Table
from runner.errors import InputError, suggestion

_HEADING = """\
# Run this with: python -m runner {file}
# `python -m runner list` shows the library models, distributions and functions.
"""
_DATA = "data: {data}\n# Its columns of numbers: {numbers}\n"
_CURVE = """\
model: |
  {y} = {a} + {b}*{x}
# Or a library model, which needs no parameters: {y} = hill({x})
parameters:
  {a}: free  # or a range to search, such as [0, 10], or a fixed number
  {b}: free
# group: {label}  # one curve for each label in this column
"""
_BODIES = {
    "fit": _DATA + _CURVE + "# cluster: {label}  # if the rows come from a few subjects\n",
    "mcmc": _DATA + _CURVE,
    "bootstrap": _DATA
    + """\
statistics:
  average: mean({y})
  middle: median({y})
# time: {label}  # if the rows are a series, the column that orders them
# group: {label}  # one answer for each label in this column
""",
    "simulate": """\
model: |
  margin = capacity - load
parameters:
  capacity: {{dist: normal, mean: 10, sd: 1}}
  load: {{dist: lognormal, quantiles: {{0.05: 3, 0.95: 8}}}}
statistics:
  p_fail: prob(margin < 0)
  p5: quantile(margin, 0.05)
N: 100000
# sensitivity: [margin]  # which input matters most?
""",
}


def _number_columns(table: Table) -> list[str]:
    def holds_numbers(column: str) -> bool:
        try:
            return not np.isnan(table.numbers(column)).all()
        except InputError:
            return False

    return [
        name
        for name in table.columns
        if name and table.columns.count(name) == 1 and holds_numbers(name)
    ]


def _in_formula(column: str) -> str:
    return column if column.isidentifier() and not keyword.iskeyword(column) else f"`{column}`"


def _about_data(path: str, target: Path, method: str) -> dict[str, str]:
    table = load(validated(DataSpec, path), ()).table
    numbers = _number_columns(table)
    if len(numbers) < (1 if method == "bootstrap" else 2):
        raise InputError(
            f"{table.source} has too few columns of numbers for method {method}: "
            f"{', '.join(table.columns)}."
        )
    labels = [name for name in table.columns if name and name not in numbers]
    suffix = "_fit" if any(table.find(name) for name in "ab") else ""
    return {
        "data": json.dumps(
            Path(os.path.relpath(path, target.parent)).as_posix(), ensure_ascii=False
        ),
        "numbers": ", ".join(numbers),
        "x": _in_formula(numbers[max(len(numbers) - 2, 0)]),
        "y": _in_formula(numbers[-1]),
        "label": labels[0] if labels else "COLUMN",
        "a": f"a{suffix}",
        "b": f"b{suffix}",
    }


def new_command(invocation: Invocation) -> int:
    """new [DATA] [FILE.yaml] [method=...]"""
    files = [each for each in invocation.paths if each.lower().endswith((".yaml", ".yml"))]
    data = invocation.fixed.get("data") or next(
        (each for each in invocation.paths if each not in files), None
    )
    method = str(invocation.fixed.get("method") or ("fit" if data else "simulate")).lower()
    if method not in _BODIES:
        raise InputError(f"method: '{method}' is not known. {suggestion(method, _BODIES)}")
    if not data and method != "simulate":
        raise InputError(f"Give the data too: python -m runner new data.csv method={method}")
    target = Path(files[0] if files else f"{Path(data).stem if data else 'simulation'}.yaml")
    fields = _about_data(data, target, method) if data and method != "simulate" else {}
    quoted = f'"{target}"' if " " in str(target) else target
    text = f"{_HEADING.format(file=quoted)}method: {method}\n{_BODIES[method].format(**fields)}"
    try:
        with target.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(
            f"{target} exists already. Name another: python -m runner new {data or ''} other.yaml"
        ) from None
    print(f"Wrote {target}. Edit it, then run: python -m runner {quoted}")
    return 0
