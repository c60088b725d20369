"""Merge an experiment's files into one set of settings."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from runner.config.bundled import EXPERIMENT
from runner.config.groups import Groups, Layer
from runner.config.keys.validate import ALL_KEYS
from runner.config.overrides import merged, standard_key
from runner.config.paths import beside, paths_in
from runner.config.references import Place, escaped, named_places, overlap, unescaped
from runner.config.written import Written, is_experiment_key, standard_keys
from runner.config.yaml_text import MAX_BYTES
from runner.errors import InputError, nearest_choice


def check_is_unplaced(settings: Mapping[str, Any]) -> None:
    if placed := [key for key in settings if key.partition(".")[0] in ("executor", "scheduler")]:
        raise InputError(
            f"{placed[0]}: a file cannot choose where it runs. Give this on the command line."
        )


def located_in(folder: Path, given: str) -> str:
    return given if named_places(given) else str(escaped(beside(folder, unescaped(given))))


def _located_if_there(folder: Path, main: Path | None, given: str) -> str:
    """An included file's path may be meant from the main file, as Hydra's users write them."""
    if os.path.exists(beside(folder, given)):
        return located_in(folder.resolve(), given)
    return located_in(main, given) if main else given


def _is_misplaced(layer: Layer, named: set[Place]) -> bool:
    """Whether it lacks only the line `# @package _global_`."""
    package, written = layer.package, layer.written
    if not package:
        return False
    if is_experiment_key(package[0]):
        return written.package is None and package == (*written.settings,)[:1]
    inside = {each for each in named if overlap(package, each)}
    unused = [
        key for key in written.settings if not any(overlap((*package, key), n) for n in inside)
    ]
    for key in (each for each in unused if isinstance(written.settings[each], dict)):
        if not is_experiment_key(key) and (meant := nearest_choice(key, ALL_KEYS)):
            raise InputError(f"{written.path}: nothing refers to '{key}'. Did you mean '{meant}'?")
    lost = [key for key in unused if is_experiment_key(key)]
    if not inside and written.package is None:
        return bool(lost)
    if lost := [key for key in lost if key not in ("name", "question")]:
        raise InputError(
            f"{written.path}: its '{lost[0]}' would be ignored. Refer to it as "
            f"${{{package[0]}.{lost[0]}}}, or start the file with '# @package _global_'."
        )
    return False


def _layer_settings(layer: Layer, main: Written) -> dict[str, Any]:
    written, package, folder = layer.written, layer.package, main.path and main.path.parent
    settings = written.settings if package else standard_keys(written.settings)
    if package and is_experiment_key(package[0]):
        settings = _within((standard_key(package[0]), *package[1:]), settings)
        package = ()
    if written.path:
        check_is_unplaced({} if package else settings)
        # Under a package, what is not beside the file may be only a part of a path.
        locate = partial(_located_if_there, written.path.parent, None if package else folder)
        if written is main:
            locate = partial(located_in, written.path.parent)
        settings = {key: paths_in(key, value, locate) for key, value in settings.items()}
    return _within(package, settings)


def _within(package: tuple[str, ...], settings: dict[str, Any]) -> dict[str, Any]:
    for key in reversed(package):
        settings = {key: settings}
    return settings


class Composition(NamedTuple):
    settings: dict[str, Any]
    # The user's own keys, which are there to be referred to.
    helpers: frozenset[str] = frozenset()
    # For each group in use: its option, and the key that its settings are under, if any.
    options: Mapping[str, str] = {}
    packages: Mapping[str, str] = {}


def composed(groups: Groups, choices: Mapping[str, Any], is_final: bool) -> Composition:
    main = groups.main
    layers = groups.layers(choices, is_final) if main.defaults or choices else [Layer(main, ())]
    if sum(each.written.size for each in layers) > 2 * MAX_BYTES:
        raise InputError(
            f"defaults: the files add up to more than the limit of {2 * MAX_BYTES / 1e6:g} MB."
        )
    named = {
        place for each in layers for place in named_places(each.written.settings, each.package)
    }
    settings: dict[str, Any] = {}
    helpers, options, packages = {str(place[0]) for place in named}, {}, {}
    for layer in layers:
        layer = layer._replace(package=()) if _is_misplaced(layer, named) else layer
        settings = merged(settings, _layer_settings(layer, main))
        group, _, option = layer.name.rpartition("/")
        options[group] = option
        if layer.package and layer.written.settings:
            helpers.add(layer.package[0])
            packages[group] = layer.package[0]
    options.pop("", None)
    if main.path:
        stem = options.get(EXPERIMENT, "config") if main.path.stem == "config" else main.path.stem
        settings = {"name": escaped(stem)} | settings
    return Composition(settings, frozenset(helpers), options, packages)
