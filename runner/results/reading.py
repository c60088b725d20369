"""Read a run folder back."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from runner.config.references import unescaped
from runner.config.yaml_text import is_of_first_release
from runner.data.attachment import MAX_HELD_BYTES, Attachment
from runner.errors import InputError
from runner.results.charts import Chart, Layer, Panel
from runner.results.csv_files import read_table
from runner.results.findings import COLUMNS, Findings
from runner.results.folder import FORMAT
from runner.results.record import Record

_DAMAGE = (FileNotFoundError, ValueError, TypeError, LookupError, AttributeError, yaml.YAMLError)
_DRAWN_SETTINGS = {"name": str, "method": str, "level": float, "seed": int, "parameters": dict}
_PROVENANCE = ("versions", "started", "placement", "functions", "timings", "inputs")


class NewerFormatError(InputError):
    pass


@contextmanager
def damage_in(folder: Path) -> Iterator[None]:
    """What is read from a folder may have been edited in any way."""
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{folder} is damaged, or was edited: {error}") from None


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / "manifest.json"
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}.")
    if not path.is_file():
        raise InputError(
            f"{folder} has no manifest.json, so it is not a finished run. "
            "Give a version folder, such as outputs/hill/v001."
        )
    try:
        manifest = dict(json.loads(path.read_text(encoding="utf-8")))
        newer = manifest["format"] > FORMAT
    except (ValueError, TypeError, KeyError):
        raise InputError(f"{path} is damaged.") from None
    if newer:
        raise NewerFormatError(
            f"{folder} has format {manifest['format']}. Upgrade mc-runner to open it."
        )
    return manifest


def _chart(described: dict[str, Any]) -> Chart:
    def layer(fields: dict[str, Any]) -> Layer:
        arrays: dict[str, Any] = {
            axis: np.array(fields[axis], dtype=float) for axis in ("x", "y", "y2")
        }
        return Layer(**fields | arrays)

    panels = [
        Panel(**each | {"layers": list(map(layer, each["layers"]))}) for each in described["panels"]
    ]
    return replace(Chart(**described), name=Path(described["name"]).name, panels=panels)


def _attachments(folder: Path, entries: dict[str, Any]) -> dict[str, Attachment]:
    """Only those inside the folder: a manifest must not bring any other file along."""
    found = {}
    for key, entry in entries.items():
        path = (folder / entry["path"]).resolve()
        if path.is_relative_to(folder.resolve()) and path.is_file():
            content = path.read_bytes() if path.stat().st_size <= MAX_HELD_BYTES else path
            found[key] = Attachment(path.name, content, entry.get("sources", {}))
    return found


def _check_contents(config: Any, estimates: pd.DataFrame) -> None:
    if lost := [name for name in COLUMNS if name not in estimates]:
        raise ValueError(f"estimates.csv has no column '{lost[0]}'.")
    for key, kind in _DRAWN_SETTINGS.items():
        if not (isinstance(config, dict) and isinstance(config.get(key), kind)):
            raise ValueError(f"config.yaml has no usable '{key}'.")


def read_run(folder: Path) -> Record:
    manifest = read_manifest(folder)
    if "jobs" in manifest:
        raise InputError(f"{folder} is a sweep. Open one of its jobs, such as {folder / '0'}.")
    if manifest.get("status") != "complete":
        raise InputError(f"The run in {folder} failed: {manifest.get('error')}")
    with damage_in(folder):
        tables = {
            Path(name).name: read_table(folder / f"{Path(name).name}.csv", types)
            for name, types in manifest["tables"].items()
        }
        text = (folder / "config.yaml").read_text(encoding="utf-8")
        config = yaml.safe_load(text)
        config = config if is_of_first_release(text) else unescaped(config)
        charts = json.loads((folder / "figures" / "charts.json").read_text(encoding="utf-8"))
        estimates = tables.pop("estimates")
        _check_contents(config, estimates)
        findings = Findings(
            estimates, manifest["method"], manifest["notes"], tables, list(map(_chart, charts))
        )
        provenance = {key: manifest[key] for key in _PROVENANCE}
        # A received folder does not choose where it is saved again.
        provenance["placement"] = manifest["placement"] | {"output_dir": "outputs"}
        return Record(findings, config, provenance, _attachments(folder, manifest["inputs"]))
