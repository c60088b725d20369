"""Run a saved experiment again, and say what differs."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from runner.config.experiment import Draft, read_draft
from runner.errors import InputError
from runner.results.findings import NUMBER_COLUMNS
from runner.results.folder import checksum, versions
from runner.results.reading import read_run
from runner.results.record import Record

# Another processor or library build rounds differently. Numbers agree if they are within this
# share of their size, plus this share of their standard error.
RELATIVE_TOLERANCE, SE_TOLERANCE = 1e-6, 1e-3
_MOST_LISTED = 20


@dataclass
class Verification:
    differences: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def _changed_inputs(folder: Path, inputs: dict[str, Any]) -> list[str]:
    changes = []
    for entry in inputs.values():
        path = folder / entry["path"]
        if not path.is_file():
            changes.append(f"Data: {entry['path']} is missing.")
        elif checksum(path.read_bytes()) != entry["sha256"]:
            changes.append(f"Data: {entry['path']} has changed since the run.")
    return changes


def _changed_numbers(saved: pd.DataFrame, fresh: pd.DataFrame) -> list[str]:
    if not np.array_equal(saved[["group", "name"]], fresh[["group", "name"]]):
        return ["Numbers: the two runs report different quantities."]
    changes = []
    for column in (*NUMBER_COLUMNS, "interval", "verdict"):
        old, new = saved[column], fresh[column]
        same = old == new
        if column in NUMBER_COLUMNS:
            slack = RELATIVE_TOLERANCE * old.abs() + SE_TOLERANCE * saved["se"].fillna(0)
            same |= ((old - new).abs() <= slack) | (old.isna() & new.isna())
        for row in np.flatnonzero(~same):
            name = f"{saved['group'][row]} {saved['name'][row]}".strip()
            changes.append(f"Numbers: {column} of {name} was {old[row]}, and is now {new[row]}.")
    if len(changes) > _MOST_LISTED:
        return [*changes[:_MOST_LISTED], f"Numbers: {len(changes) - _MOST_LISTED:,} more differ."]
    return changes


def verify(
    folder: Path, run: Callable[[Draft], Record], functions: Collection[str]
) -> Verification:
    """`functions` names the user's functions that `run` knows."""
    saved = read_run(folder)
    if absent := set(saved.provenance["functions"]) - set(functions):
        raise InputError(
            f"This run used your functions ({', '.join(sorted(absent))}). Add --functions FILE."
        )
    outcome = Verification(_changed_inputs(folder, saved.provenance["inputs"]))
    outcome.remarks = [
        f"Versions: {name} was {then}, and is now {versions().get(name)}."
        for name, then in saved.provenance["versions"].items()
        if then != versions().get(name)
    ]
    try:
        fresh = run(read_draft(folder / "config.yaml"))
    except InputError as error:
        outcome.differences.append(f"It no longer runs: {error}")
    else:
        outcome.differences += _changed_numbers(saved.findings.estimates, fresh.findings.estimates)
    return outcome
