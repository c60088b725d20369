"""The files that ship with the package."""

from functools import cache
from pathlib import Path
from typing import Any

from runner.errors import InputError, suggestion

_PACKAGE = Path(__file__).resolve().parent.parent
# Inside the package in a wheel, beside it in a checkout.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def experiments() -> dict[str, Path]:
    return {path.stem: path for path in sorted((CONF / "experiment").glob("*.yaml"))}


def experiment_path(name: str) -> Path:
    """A bundled experiment by its bare name; anything else is a path."""
    known = experiments()
    if name in known:
        return known[name]
    path = Path(name).expanduser()
    if path.is_dir() and (path / "config.yaml").is_file():
        return path / "config.yaml"
    if path.suffix or path.is_file():
        return path
    raise InputError(
        f"There is no bundled experiment '{name}'. {suggestion(name, known, 'experiments')} "
        "For your own file, give its path, such as study.yaml."
    )


@cache
def method_config(method: str) -> dict[str, Any]:
    """The defaults and `_target_` of a method. Composing is slow, so it happens once."""
    from hydra._internal.config_loader_impl import ConfigLoaderImpl
    from hydra._internal.utils import create_config_search_path
    from hydra.types import RunMode
    from omegaconf import OmegaConf

    # Not hydra.initialize: that is global, and would clash with a caller's own Hydra app.
    loader = ConfigLoaderImpl(create_config_search_path(str(CONF)))
    composed = loader.load_configuration("config", [f"method={method}"], RunMode.RUN)
    settings: Any = OmegaConf.to_container(composed)
    return {key: value for key, value in settings.items() if key != "hydra"}


@cache
def method_class(target: str) -> Any:
    from hydra.utils import get_class

    return get_class(target)
