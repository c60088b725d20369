"""Read a run folder back."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from runner.data.attachment import MAX_COPY_BYTES, Attachment
from runner.errors import InputError
from runner.results.charts import Chart, Layer, Panel
from runner.results.csv_files import read_table
from runner.results.findings import Findings
from runner.results.folder import FORMAT
from runner.results.record import Record

_PROVENANCE = ("command", "versions", "started", "placement", "functions", "timings", "inputs")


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
        raise InputError(f"{folder} has format {manifest['format']}. Upgrade mc-runner to open it.")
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


def _attachment(folder: Path, entry: dict[str, Any]) -> Attachment:
    path = (folder / entry["path"]).resolve()
    kept = path.is_relative_to(folder.resolve()) and path.is_file()
    content = path.read_bytes() if kept and entry["bytes"] <= MAX_COPY_BYTES else None
    return Attachment(path.name, content, str(path))


def read_run(folder: Path) -> Record:
    manifest = read_manifest(folder)
    if "jobs" in manifest:
        raise InputError(f"{folder} is a sweep. Open one of its jobs, such as {folder / '0'}.")
    if manifest.get("status") != "complete":
        raise InputError(f"The run in {folder} failed: {manifest.get('error')}")
    try:
        tables = {
            Path(name).name: read_table(folder / f"{Path(name).name}.csv", types)
            for name, types in manifest["tables"].items()
        }
        config = yaml.safe_load((folder / "config.yaml").read_text(encoding="utf-8"))
        charts = json.loads((folder / "figures" / "charts.json").read_text(encoding="utf-8"))
        estimates = tables.pop("estimates")
        findings = Findings(
            estimates, manifest["method"], manifest["notes"], tables, list(map(_chart, charts))
        )
        inputs = {key: _attachment(folder, entry) for key, entry in manifest["inputs"].items()}
        return Record(findings, config, {key: manifest[key] for key in _PROVENANCE}, inputs)
    except (OSError, ValueError, TypeError, KeyError, yaml.YAMLError) as error:
        raise InputError(f"{folder} is damaged: {error}") from None
