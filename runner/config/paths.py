"""Paths in an experiment. One in a file is relative to that file."""

import os
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import Any

from runner.errors import InputError

_PATH_KEYS = ("data", "data.path", "data.map", "draws_from")


def paths_in(key: str, value: Any, change: Callable[[str], str]) -> Any:
    """The value of a setting, with each path in it changed."""
    if isinstance(value, dict) and key.partition(".")[0] in _PATH_KEYS:
        return {name: paths_in(f"{key}.{name}", inner, change) for name, inner in value.items()}
    return change(value) if isinstance(value, str) and key.lower() in _PATH_KEYS else value


def beside(folder: Path, given: str) -> str:
    """It may have been typed on Windows."""
    return str(folder / os.path.expanduser(given.replace("\\", "/")))


def check_stays_inside(key: str, folder: Any) -> None:
    if not isinstance(folder, str):
        return
    here = Path.cwd().resolve()
    escapes = "\0" in folder or not (here / folder).resolve().is_relative_to(here)
    if escapes or PureWindowsPath(folder).anchor or folder.startswith("~"):
        raise InputError(
            f"{key}: a file may only name a folder inside the current one. "
            "Give any other on the command line."
        )
