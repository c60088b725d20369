"""The user's own Python, which is loaded only when the command line names it."""

import inspect
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

from runner.errors import InputError


def load_functions(path: Path | None) -> dict[str, Callable[..., Any]]:
    if path is None:
        return {}
    if not path.is_file():
        raise InputError(f"--functions: there is no file {path}.")
    try:
        namespace = runpy.run_path(str(path))
    except Exception as error:
        raise InputError(f"--functions: {path} raised {type(error).__name__}: {error}") from None
    return {
        name: value
        for name, value in namespace.items()
        if callable(value) and not inspect.isclass(value) and not name.startswith("_")
    }
