"""Write run folders. A folder is complete once, and only once, its manifest says so."""

import hashlib
import json
import os
import platform
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from runner import __version__
from runner.config.yaml_text import dump_yaml
from runner.data.attachment import MAX_COPY_BYTES, Attachment
from runner.errors import InputError
from runner.results.charts import Chart
from runner.results.csv_files import column_types, csv_bytes

FORMAT = 1
_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "matplotlib", "hydra-core")


@contextmanager
def claimed(output_dir: Path, name: str) -> Iterator[Path]:
    """A new version folder. mkdir either creates it or fails, so no two runs get the same one."""
    parent = output_dir.expanduser() / name
    try:
        parent.mkdir(parents=True, exist_ok=True)
        taken = [
            int(each.name[1:]) for each in parent.iterdir() if re.fullmatch(r"v\d+", each.name)
        ]
        for number in count(max(taken, default=0) + 1):
            with suppress(FileExistsError):
                (folder := parent / f"v{number:03}").mkdir()
                break
    except OSError as error:
        raise InputError(f"output_dir: cannot write in {parent}: {error.strerror}.") from None
    try:
        yield folder
    except BaseException:
        with suppress(OSError):
            folder.rmdir()  # only if nothing was written
        raise


@cache
def versions() -> dict[str, str]:
    own = {"mc-runner": __version__, "python": platform.python_version()}
    return own | {name: version(name) for name in _LIBRARIES}


def write_manifest(folder: Path, status: str, **entries: Any) -> None:
    manifest = {"format": FORMAT, "status": status, "command": sys.argv[1:], "versions": versions()}
    partial = folder / "manifest.partial"
    with partial.open("w", encoding="utf-8") as file:
        json.dump(manifest | entries, file, indent=1)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(folder / "manifest.json")


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def keep_input(folder: Path, attachment: Attachment) -> dict[str, Any]:
    """Copy an input into data/. Returns its manifest entry, whose path is the one to read."""
    content, path = attachment.content, attachment.original_path
    if content is None:
        content = Path(path or "").read_bytes()
    elif isinstance(content, pd.DataFrame):
        content = csv_bytes(content)
    if path is None or len(content) <= MAX_COPY_BYTES:
        path = f"data/{attachment.name}"
        for number in count(2):
            if not (folder / path).exists() or (folder / path).read_bytes() == content:
                break
            path = f"data/{number}/{attachment.name}"
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    return {"path": path, "sha256": checksum(content), "bytes": len(content)}


def write_config(folder: Path, config: dict[str, Any]) -> None:
    heading = "# Repeat this run with: python -m runner <this file>\n"
    (folder / "config.yaml").write_text(heading + dump_yaml(config), encoding="utf-8")


def write_tables(folder: Path, tables: dict[str, pd.DataFrame]) -> dict[str, list[str]]:
    for name, table in tables.items():
        (folder / f"{name}.csv").write_bytes(csv_bytes(table))
    return {name: column_types(table) for name, table in tables.items()}


def write_charts(folder: Path, charts: Sequence[Chart]) -> None:
    def plain(values: Any) -> Any:
        array = np.asarray(values, dtype=float)
        return np.where(np.isfinite(array), array, None).tolist()  # type: ignore[call-overload]

    (folder / "figures").mkdir(exist_ok=True)
    described = [asdict(chart) for chart in charts]
    for layer in (
        layer for chart in described for panel in chart["panels"] for layer in panel["layers"]
    ):
        layer |= {axis: plain(layer[axis]) for axis in ("x", "y", "y2")}
    (folder / "figures" / "charts.json").write_text(json.dumps(described), encoding="utf-8")
