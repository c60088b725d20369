"""An experiment as written, and the way from there to plain settings."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from runner.config.bundled import CONF, EXPERIMENT, experiment_path, experiments, method_config
from runner.config.composition import check_is_unplaced, composed, located_in
from runner.config.groups import Groups
from runner.config.keys.experiment import Placement
from runner.config.keys.hydra import FOLDER_KEYS, sweep_of
from runner.config.keys.validate import SPECS
from runner.config.overrides import overridden, standard_key
from runner.config.paths import beside, check_stays_inside, paths_in
from runner.config.references import (
    Place,
    escaped,
    named_places,
    overlap,
    references_in,
    resolved,
    unescaped,
)
from runner.config.written import Written, is_experiment_key
from runner.errors import InputError, located

Source = str | PathLike[str] | Mapping[str, Any]
# In a sweep's folder: for each combination of some swept values, the settings that follow from it.
VARIANTS, REFUSED = "variants", "refused"


@dataclass(frozen=True)
class Draft:
    """Before overrides, references, defaults and checks."""

    settings: dict[str, Any]
    groups: Groups
    choices: Mapping[str, Any]
    # As in Composition.
    helpers: frozenset[str]
    options: Mapping[str, str]
    packages: Mapping[str, str]
    # Starts each error message.
    origin: str = ""

    @property
    def folder(self) -> Path | None:
        path = self.groups.main.path
        return path and path.parent

    @property
    def sweep(self) -> dict[str, list[Any]]:
        params = sweep_of(self.settings.get("hydra"))
        return {key: [self._as_swept(key, each) for each in own] for key, own in params.items()}

    def _as_swept(self, key: str, value: Any) -> Any:
        """A bare word may be a group's option, even for a key such as `data`."""

        def located(given: str) -> str:
            path = (self.folder or Path()) / given
            return (
                located_in(self.folder or Path(), given)
                if path.suffix or os.path.exists(path)
                else given
            )

        return paths_in(key, value, located)

    def is_group(self, key: str, value: Any = None) -> bool:
        """A name such as `data` is a key too, so then the value must be one of the options."""
        group = key.partition("@")[0]
        if "." in group or not group or isinstance(value, Mapping):
            return False
        if is_experiment_key(group):
            return isinstance(value, str) and self.groups.is_users(f"{group}/{value}")
        if group in self.settings and group not in self.options:
            return False
        return bool(self.groups.options(group) or self.groups.subgroups(group))

    def chosen(
        self, overrides: Mapping[str, Any], is_final: bool = True
    ) -> tuple[Draft, dict[str, Any]]:
        """With the groups that the overrides choose; and the other overrides."""
        rest = {standard_key(key): value for key, value in overrides.items()}
        if VARIANTS in self.settings:
            return self._variant(rest)
        if rest.get(EXPERIMENT) and self._yields_to_an_experiment:
            other = read_draft(str(rest.pop(EXPERIMENT)), self.groups.folders[:-1])
            skipped = ("name", "hydra", *Placement.model_fields)
            own = {key: value for key, value in self.settings.items() if key not in skipped}
            return other.chosen(own | rest, is_final)
        choices = {key: rest.pop(key) for key in list(rest) if self.is_group(key, rest[key])}
        if choices or (is_final and self.groups.is_open):
            return _composed(self.groups, {**self.choices, **choices}, is_final), rest
        return self, rest

    @property
    def _yields_to_an_experiment(self) -> bool:
        """If not, `experiment` is a group like any other."""
        is_whole = (self.folder or "method" in self.settings) and EXPERIMENT not in self.sweep
        return not (is_whole or self.groups.main.defaults)

    def _variant(self, overrides: Mapping[str, Any]) -> tuple[Draft, dict[str, Any]]:
        settings, locate = dict(self.settings), partial(located_in, self.folder or Path())
        for when, then in _variants(settings.pop(VARIANTS)):
            values = {key: self._as_swept(key, unescaped(each)) for key, each in when.items()}
            if all(overrides.get(key, value) == value for key, value in values.items()):
                if REFUSED in then:
                    raise InputError(unescaped(then[REFUSED]))
                check_is_unplaced(then)
                for key, value in then.items():
                    settings = overridden(settings, key, paths_in(key, value, locate))
                rest = {key: value for key, value in overrides.items() if key not in when}
                return replace(self, settings=settings), rest
        raise InputError("A sweep's config.yaml holds only the choices that were swept.")

    def with_overrides(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        settings = self.settings
        for key, value in overrides.items():
            settings = overridden(settings, key, value)
        return settings

    def settled(self, overrides: Mapping[str, Any], only: str | None = None) -> dict[str, Any]:
        """The settings, or `only` one, with the overrides made and every reference resolved."""
        typed = {k: escaped(v) if k in Placement.model_fields else v for k, v in overrides.items()}
        written = self.with_overrides(typed)
        if isinstance(section := written.get("hydra"), dict):
            written = written | {"hydra": _without_patterns(section)}
        method = str(written.get("method")).strip().lower()
        defaults = {**method_config(method if method in SPECS else "fit"), **written}
        wanted = written if only is None else {only: written.get(only)}
        settings = resolved(wanted, defaults)
        for key, value in settings.items():
            if self.folder and key not in overrides and any(references_in(wanted[key]).values()):
                settings[key] = _beside_the_file(key, wanted[key], value, self.folder)
        for key in FOLDER_KEYS:
            is_typed = not self.folder and _at(self.groups.main.settings, key) == _at(settings, key)
            if not (is_typed or any(overlap(_place(key), _place(each)) for each in overrides)):
                check_stays_inside(key, _at(settings, key))
        self._check_upstream(settings.get("draws_from"))
        return settings

    def _check_upstream(self, source: Any) -> None:
        """A choice made here does not reach another experiment's file."""
        if self.options and str(source).endswith((".yaml", ".yml")) and os.path.isfile(source):
            for group, option in read_draft(source).options.items():
                if self.options.get(group, option) != option:
                    raise InputError(
                        f"draws_from: {Path(source).name} uses {group}={option}, and this run "
                        f"{self.options[group]}. Run it for that, and name its folder here."
                    )

    def helper_keys(self, overrides: Mapping[str, Any]) -> set[str]:
        """They serve only references. An override of one that nothing uses is a slip."""
        named = named_places(self.with_overrides(overrides))
        helpers = {
            key for key in self.helpers | {p[0] for p in named} if not is_experiment_key(key)
        }
        for key in overrides:
            place = _place(key)
            if place[0] in helpers and not any(overlap(place, each) for each in named):
                raise InputError(f"{key}: nothing refers to it, so it would change nothing.")
        for group in self.choices:
            key = self.packages.get(group, "")
            if key in helpers and not any(each[0] == key for each in named):
                raise InputError(
                    f"{group}: nothing refers to it, so it would change nothing. Write a reference "
                    f"such as ${{{key}.NAME}}."
                )
        return helpers


def _variants(given: Any) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    try:
        return [(dict(each["when"]), dict(each["then"])) for each in given]
    except (TypeError, KeyError, ValueError):
        raise InputError(f"{VARIANTS}: this key is for a sweep's own config.yaml.") from None


def _place(key: str) -> Place:
    return tuple(key.split("."))


def _at(settings: Any, key: str) -> Any:
    for name in key.split("."):
        entries = settings.items() if isinstance(settings, dict) else ()
        settings = next((value for each, value in entries if str(each).lower() == name), None)
    return settings


def _without_patterns(section: dict[str, Any]) -> dict[str, Any]:
    """A swept value's references belong to its job."""
    sweeper = section.get("sweeper")
    return section | {"sweeper": sweeper | {"params": {}}} if isinstance(sweeper, dict) else section


def _beside_the_file(key: str, written: Any, value: Any, folder: Path) -> Any:
    """A path that was made from references."""
    if isinstance(written, dict):
        return {k: _beside_the_file(f"{key}.{k}", written[k], v, folder) for k, v in value.items()}
    is_made = any(references_in(written).values())
    return paths_in(key, value, partial(beside, folder)) if is_made else value


def _composed(groups: Groups, choices: Mapping[str, Any], is_final: bool) -> Draft:
    settings, helpers, options, packages = composed(groups, choices, is_final)
    origin = f"{groups.main.path.name}: " if groups.main.path else ""
    return Draft(settings, groups, choices, helpers, options, packages, origin)


def _of_file(path: Path, folders: Sequence[Path]) -> Draft:
    # As in a Hydra project, an experiment's groups are beside its own folder.
    above = [path.parent.parent] if path.parent.name == EXPERIMENT else []
    groups = Groups(Written.read(path), [path.parent, *folders, *above])
    with located(path.name):
        return _composed(groups, {}, is_final=False)


@cache
def _bundled(name: str) -> Draft:
    return _of_file(experiments()[name], ())


def read_draft(source: Source, folders: Sequence[Path] = ()) -> Draft:
    """`folders` hold more experiments and groups, which go before the bundled ones."""
    if isinstance(source, DictConfig):  # from the caller's own Hydra app
        source = dict(escaped(OmegaConf.to_container(source, resolve=True)))
    if isinstance(source, Mapping):
        return _composed(Groups(Written.of(source), [*folders, Path()]), {}, is_final=False)
    path = experiment_path(fspath(source), folders)
    is_bundled = not folders and path.parent == CONF / EXPERIMENT
    return _bundled(path.stem) if is_bundled else _of_file(path, folders)
