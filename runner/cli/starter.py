"""The `new` command: an experiment file that runs as it stands."""

import os
import re
from pathlib import Path

import yaml

from runner.cli.invocation import Invocation
from runner.config.keys.data import DataSpec
from runner.config.keys.validate import SPECS, validated
from runner.config.references import escaped
from runner.data.load import load
from runner.data.text import printable
from runner.errors import InputError, suggestion
from runner.starter.columns import Columns
from runner.starter.guess import guessed

_HEADING = """\
# Run this with: python -m runner {file}
# `python -m runner list` shows the library models, distributions and functions.
"""
_SIMULATION = """\
method: simulate
model: |
  margin = capacity - load
parameters:
  capacity: {dist: normal, mean: 10, sd: 1}
  load: {dist: lognormal, quantiles: {0.05: 3, 0.95: 8}}
statistics:
  p_fail: prob(margin < 0)
  p5: quantile(margin, 0.05)
N: 100000
# sensitivity: [margin]  # which input matters most?
"""


def _about_data(
    path: str, target: Path, method: str | None, invocation: Invocation
) -> tuple[str, list[str]]:
    """The file's settings, and what was guessed."""
    table = load(validated(DataSpec, path), ()).table
    x, y = (
        table.require(str(name), key) if (name := invocation.fixed.get(key)) else None
        for key in "xy"
    )
    columns = Columns(table, x, y)
    for name in filter(None, (x, y)):
        if name not in columns.numbers:
            table.numbers(name)  # its error names the cell
            raise InputError(f"'{name}' holds no numbers.")
    guess = guessed(columns, method)
    settings = guess.settings
    roles = {
        "The response": ", ".join(columns.replicates) if "data" in settings else columns.y,
        "The predictor": columns.x if "model" in settings else None,
        "Each group's label": ", ".join(settings.get("group", ())),
        "Each subject's label": "".join(settings.get("random") or settings.get("cluster") or ()),
    }
    remarks = [
        f"Guessed: {guess.kind}.",
        *(f"{role} is {name}." for role, name in roles.items() if name),
    ]
    remarks.append("To name other columns, add y=COLUMN and x=COLUMN to `new`.")
    data = Path(os.path.relpath(path, target.parent)).as_posix()
    source = {"path": data} | settings.pop("data") if "data" in settings else data
    whole = escaped({"method": settings["method"], "data": source} | settings)
    text = yaml.safe_dump(
        whole, sort_keys=False, allow_unicode=True, default_flow_style=None, width=1000
    )
    if text.startswith("{"):
        text = yaml.safe_dump(whole, sort_keys=False, allow_unicode=True, width=1000)
    return text, [re.sub(r"\s+", " ", printable(each)) for each in remarks]


def new_command(invocation: Invocation) -> int:
    """new [DATA] [FILE.yaml] [method=...] [y=...] [x=...]"""
    if unknown := invocation.fixed.keys() - {"data", "method", "x", "y"}:
        raise InputError(
            f"{min(unknown)}: new takes only method=, y= and x=. Edit the file for the rest."
        )
    files = [each for each in invocation.paths if each.lower().endswith((".yaml", ".yml"))]
    data = invocation.fixed.get("data") or next(
        (each for each in invocation.paths if each not in files), None
    )
    method = str(invocation.fixed.get("method") or "").lower() or None
    if method and method not in SPECS:
        raise InputError(f"method: '{method}' is not known. {suggestion(method, SPECS)}")
    if not data and method not in (None, "simulate"):
        raise InputError(f"Give the data too: python -m runner new data.csv method={method}")
    target = Path(files[0] if files else f"{Path(data).stem if data else 'simulation'}.yaml")
    text, remarks = _SIMULATION, list[str]()
    if data and method != "simulate":
        text, remarks = _about_data(data, target, method, invocation)
    quoted = f'"{target}"' if " " in str(target) else target
    comments = "".join(f"# {each}\n" for each in remarks)
    try:
        with target.open("x", encoding="utf-8") as file:
            file.write(_HEADING.format(file=quoted) + comments + text)
    except FileExistsError:
        raise InputError(
            f"{target} exists already. Name another: python -m runner new {data or ''} other.yaml"
        ) from None
    print(*remarks, f"Wrote {target}. Check it, then run: python -m runner {quoted}", sep="\n")
    return 0
