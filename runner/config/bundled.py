"""The files that ship with the package."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from hydra.types import RunMode
from hydra.utils import instantiate
from omegaconf import OmegaConf

from runner.config.hydra_private import folder_loader
from runner.errors import InputError, suggestion

_PACKAGE = Path(__file__).resolve().parent.parent
# Inside the package in a wheel, beside it in a checkout.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
# The group whose options are whole experiments.
EXPERIMENT = "experiment"


def experiments() -> dict[str, Path]:
    return {path.stem: path for path in sorted((CONF / EXPERIMENT).glob("*.yaml"))}


def experiment_path(name: str, folders: Sequence[Path] = ()) -> Path:
    """By its bare name, in the user's folders or else among the bundled; or it is a path."""
    places = [place for folder in reversed(folders) for place in (folder, folder / EXPERIMENT)]
    known = experiments() | {path.stem: path for each in places for path in each.glob("*.y*ml")}
    files = (folder / name for folder in folders if (folder / name).is_file())
    if own := next(files, None):
        return own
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
    composed = folder_loader(CONF).load_configuration("config", [f"method={method}"], RunMode.RUN)
    settings: Any = OmegaConf.to_container(composed)
    return {key: value for key, value in settings.items() if key != "hydra"}


@cache
def method_builder(target: str) -> Any:
    """A partial call, so that the problem itself does not pass through OmegaConf."""
    return instantiate({"_target_": target, "_partial_": True})
