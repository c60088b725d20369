"""All that is used of Hydra's private modules.

Its public ways to compose and to launch are global, so they would clash with a caller's own Hydra
app, and they read no source but its own.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_loader import ConfigLoader
from hydra.core.global_hydra import GlobalHydra


def folder_loader(folder: Path) -> ConfigLoader:
    return ConfigLoaderImpl(create_config_search_path(str(folder)))


def source_loader(scheme: str) -> ConfigLoader:
    """One that reads only from the registered source with this scheme."""
    search_path = ConfigSearchPathImpl()
    search_path.append("user", f"{scheme}://")
    search_path.append("schema", "structured://")
    return ConfigLoaderImpl(search_path)


def multirun(folder: Path, name: str, task: Callable[[Any], None], overrides: list[str]) -> None:
    hydra = Hydra.create_main_hydra2("sweep", create_config_search_path(str(folder)))
    try:
        hydra.multirun(name, task, overrides, with_log_configuration=False)
    finally:
        GlobalHydra.instance().clear()
