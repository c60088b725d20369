"""Write run folders. A folder is complete once, and only once, its manifest says so."""

import hashlib
import json
import os
import platform
import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from runner import __version__
from runner.config.references import escaped
from runner.config.yaml_text import dump_yaml
from runner.data.attachment import Attachment
from runner.errors import InputError
from runner.results.charts import Chart
from runner.results.csv_files import column_types, csv_bytes

FORMAT = 1
_FOLDERS = re.compile(r"""(?<![^\s=,'"\[{])(?:[A-Za-z]:|~)?[/\\](?:[^/\\\n'",=()]*[/\\])+""")
_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "matplotlib", "hydra-core")


@cache
def versions() -> dict[str, str]:
    own = {"mc-runner": __version__, "python": platform.python_version()}
    return own | {name: version(name) for name in _LIBRARIES}


def without_paths(text: str) -> str:
    """Of a path from the root, only its last name is kept."""
    return _FOLDERS.sub("", text)


def check_has_no_links(folder: Path) -> None:
    """Writing through one would change a file elsewhere."""
    for path in folder.rglob("*"):
        if path.is_symlink():
            raise InputError(f"{path} is a symbolic link. Remove it, and try again.")


def checksum(content: bytes | Path) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checksums(folder: Path, names: Iterable[str]) -> dict[str, str]:
    return {name: checksum(folder / name) for name in names}


def stored_results(tables: Iterable[str]) -> list[str]:
    return ["config.yaml", "figures/charts.json", *(f"{name}.csv" for name in tables)]


def drawn_files(folder: Path) -> list[str]:
    """Those that `report` makes from the stored results."""
    patterns = ("report.html", "tables/*.md", "tables/*.tex", "figures/*.png", "figures/*.svg")
    found = (path for each in (*patterns, "figures/*.pdf") for path in sorted(folder.glob(each)))
    return [path.relative_to(folder).as_posix() for path in found]


def write_manifest(folder: Path, **entries: Any) -> None:
    partial = folder / "manifest.partial"
    with partial.open("w", encoding="utf-8") as file:
        json.dump({"format": FORMAT, "versions": versions()} | entries, file, indent=1)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(folder / "manifest.json")


def _bytes_of(table: pd.DataFrame, name: str) -> bytes:
    if name.endswith(".csv"):
        return csv_bytes(table)
    return table.astype(dict.fromkeys(table.columns[table.dtypes == "object"], str)).to_parquet()


def keep_input(folder: Path, attachment: Attachment) -> dict[str, Any]:
    """Copy an input into data/. Returns its manifest entry, whose path is the one to read."""
    content, name = attachment.content, attachment.name
    content = _bytes_of(content, name) if isinstance(content, pd.DataFrame) else content
    path, own = folder / "data" / name, checksum(content)
    for number in count(2):
        if not path.exists() or checksum(path) == own:
            break
        path = folder / "data" / str(number) / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif not path.exists():
        shutil.copyfile(content, path)
    sources = {
        name: each if isinstance(each, str) else checksum(each)
        for name, each in attachment.sources.items()
        if not isinstance(each, Path) or each.is_file()
    }
    entry = {"path": path.relative_to(folder).as_posix(), "sha256": own}
    return entry | {"bytes": path.stat().st_size, "sources": sources}


def write_config(folder: Path, config: dict[str, Any]) -> None:
    heading = "# To repeat this run: python -m runner <this file>\n"
    text = {key: each if key == "hydra" else escaped(each, key) for key, each in config.items()}
    (folder / "config.yaml").write_text(heading + dump_yaml(text), encoding="utf-8")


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
