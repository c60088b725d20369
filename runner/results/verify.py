"""Check a saved folder's files, run its experiment again, and say what differs."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_float_dtype

from runner.config.draft import Draft, read_draft
from runner.errors import InputError
from runner.results.folder import checksum, versions
from runner.results.reading import damage_in, read_manifest, read_run
from runner.results.record import Record

# Another processor or library build rounds differently. Numbers agree if they are within this
# share of their size, plus this share of their standard error or, lacking one, of a tenth of
# their column's spread.
RELATIVE_TOLERANCE, SE_TOLERANCE = 1e-6, 1e-3
_MOST_LISTED = 20
# These hold rounded numbers and wording; their checksums cover them.
_PROSE = ("note", "detail")


@dataclass
class Verification:
    differences: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def changed_files(folder: Path, manifest: dict[str, Any]) -> list[str]:
    expected = {entry["path"]: entry["sha256"] for entry in manifest.get("inputs", {}).values()}
    changes = []
    for name, sha256 in (expected | manifest.get("checksums", {})).items():
        kind = "Data" if name.startswith("data/") or name in expected else "Files"
        if not (folder / name).is_file():
            changes.append(f"{kind}: {name} is missing.")
        elif checksum(folder / name) != sha256:
            changes.append(f"{kind}: {name} has changed since the run.")
    return changes


def _is_same(old: pd.Series, new: pd.Series, errors: pd.Series | None) -> pd.Series:
    if not (is_float_dtype(old) and is_float_dtype(new)):
        return old.astype(str).fillna("") == new.astype(str).fillna("")
    scale = np.nan_to_num(0.1 * new[np.isfinite(new)].std() if errors is None else errors)
    slack = RELATIVE_TOLERANCE * new.abs() + SE_TOLERANCE * scale
    return (old == new) | ((old - new).abs() <= slack) | (old.isna() & new.isna())


def _changed_numbers(name: str, saved: pd.DataFrame, fresh: pd.DataFrame | None) -> list[str]:
    if fresh is None or len(saved) != len(fresh) or not set(saved) <= set(fresh):
        return [f"Numbers: {name}.csv has other rows or columns than the run gives now."]
    changes, fresh = [], fresh.reset_index(drop=True)
    for column in saved.columns.drop(_PROSE, errors="ignore"):
        old, new = saved[column], fresh[column]
        rows = np.flatnonzero(~_is_same(old, new, fresh.get("se")))
        for row in rows if name == "estimates" else rows[:1]:
            where = f"in row {row + 2} of {name}.csv"
            if name == "estimates":
                where = "of " + f"{saved['group'][row]} {saved['name'][row]}".strip()
            changes.append(f"Numbers: {column} {where} was {old[row]}, and is now {new[row]}.")
    return changes


def _compared(saved: Record, fresh: Record, is_of_first_release: bool) -> list[str]:
    old, new = (
        {"estimates": each.findings.estimates} | each.findings.tables for each in (saved, fresh)
    )
    if is_of_first_release and "residuals" in old:
        # Its copy of a DataFrame has the rows one line further down.
        old["residuals"] = old["residuals"].drop(columns="row", errors="ignore")
    changes = [line for name in old for line in _changed_numbers(name, old[name], new.get(name))]
    if len(changes) > _MOST_LISTED:
        return [*changes[:_MOST_LISTED], f"Numbers: {len(changes) - _MOST_LISTED:,} more differ."]
    return changes


def verify(
    folder: Path, run: Callable[[Draft], Record], functions: Collection[str]
) -> Verification:
    """`functions` names the user's functions that `run` knows."""
    manifest = read_manifest(folder)
    with damage_in(folder):
        outcome = Verification(changed_files(folder, manifest))
        outcome.remarks = [
            f"Versions: {name} was {then}, and is now {versions().get(name)}."
            for name, then in manifest["versions"].items()
            if then != versions().get(name)
        ]
        if absent := set(manifest.get("functions", ())) - set(functions):
            raise InputError(
                f"This run used your functions ({', '.join(sorted(absent))}). Add --functions FILE."
            )
    is_of_first_release = "checksums" not in manifest
    try:
        saved, draft = read_run(folder), read_draft(folder / "config.yaml")
        if (
            is_of_first_release
            and draft.settings.get("model")
            and saved.config["method"] != "simulate"
        ):
            draft = replace(draft, settings={"noise": "stated"} | draft.settings)
            outcome.remarks.append(
                "Defaults: it was run with noise: stated, as in 0.1.0. The default is now auto."
            )
        changes = _compared(saved, run(draft), is_of_first_release)
    except InputError as error:
        changes = [f"It no longer runs: {error}"]
    if changes and is_of_first_release:
        outcome.remarks.append(
            "Defaults: 0.1.0 wrote this folder. Checks, searches and draws have changed since, "
            "which may be the cause; the changelog lists them."
        )
    outcome.differences += changes
    return outcome
