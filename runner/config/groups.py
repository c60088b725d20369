"""Config groups and defaults lists. Hydra says which files apply, in what order and where.

It sees only their lists. The values go from our YAML reader to our merge, as Hydra's own would
turn NO into false, and keep a parameter's old keys under a new form.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from runner.config.bundled import CONF, EXPERIMENT
from runner.config.hydra_private import source_loader
from runner.config.keys.validate import SPECS
from runner.config.written import Written
from runner.errors import InputError, suggestion

MOST_INCLUSIONS = 2000
_MAIN, _SUFFIXES = "_main_", (".yaml", ".yml")


class Layer(NamedTuple):
    written: Written
    # The keys under which its settings go.
    package: tuple[str, ...]
    name: str = ""


class Groups:
    """The files that one experiment may include: those in the user's folders, then the bundled."""

    def __init__(self, main: Written, folders: Sequence[Path]) -> None:
        self.main, self.folders = main, [*dict.fromkeys([*folders, CONF])]
        self._files: dict[str, Written] = {}

    @property
    def is_open(self) -> bool:
        """Whether some list leaves a choice to be made."""
        return any("???" in str(each.defaults) for each in self._files.values())

    def __deepcopy__(self, _: object) -> Groups:
        """Hydra copies its sources, and what they have read is needed afterwards."""
        return self

    def _path(self, name: str) -> Path | None:
        stem = name.removesuffix(Path(name).suffix) if name.endswith(_SUFFIXES) else name
        # The bundled files outside any group hold the defaults.
        folders = [each for each in self.folders if each != CONF or "/" in name]
        paths = (folder / f"{stem}{suffix}" for folder in folders for suffix in _SUFFIXES)
        return next((path for path in paths if path.is_file()), None)

    def has(self, name: str) -> bool:
        return name in (_MAIN, "hydra/config") or self._path(name) is not None

    def read(self, name: str) -> Written:
        if name not in self._files:
            group, _, option = name.rpartition("/")
            if name == _MAIN:
                written = self.main
            elif group == "hydra":
                written = Written({}, [], "_global_")
            elif group == "method":
                written = self._method(option)
            elif path := self._path(name):
                written = Written.read(path, is_included=True)
            else:
                raise InputError(f"defaults: there is no file {name}.yaml.")
            self._files[name] = written
        return self._files[name]

    def is_users(self, name: str) -> bool:
        path = self._path(name)
        return path is not None and not path.is_relative_to(CONF)

    def _method(self, option: str) -> Written:
        """The bundled files hold only defaults, which every run gets anyway."""
        own, path = Written({}, []), self._path(f"method/{option}")
        if path and self.is_users(f"method/{option}"):
            own = Written.read(path, is_included=True)
        chosen = {"method": option} if option in SPECS else {}
        return replace(own, settings=chosen | own.settings, package="_global_")

    def options(self, group: str) -> list[str]:
        paths = (path for folder in self.folders for path in _entries(folder / group))
        return sorted({path.stem for path in paths if path.suffix in _SUFFIXES})

    def subgroups(self, parent: str = "") -> list[str]:
        paths = (path for folder in self.folders for path in _entries(folder / parent))
        names = {path.name for path in paths if path.name[0] != "."}
        return sorted(name for name in names if self.options(str(Path(parent, name))))

    def get_group_options(
        self, group_name: str, results_filter: ObjectType | None = ObjectType.CONFIG, **_: Any
    ) -> list[str]:
        """As Hydra's glob() and completion ask for them."""
        is_group = results_filter is ObjectType.GROUP
        return self.subgroups(group_name) if is_group else self.options(group_name)

    def layers(self, choices: Mapping[str, Any], is_final: bool) -> list[Layer]:
        """In the order in which they are merged. Unless final, a choice may still be open."""
        words = [self._override(group, option) for group, option in choices.items()]
        listed = self._defaults([], RunMode.MULTIRUN).overrides.known_choices if words else {}
        words = [
            word if word[0] == "~" or group in listed else f"+{word}"
            for group, word in zip(choices, words, strict=True)
        ]
        found = self._defaults(words, RunMode.RUN if is_final else RunMode.MULTIRUN).defaults
        return [
            Layer(
                self.read(each.config_path),
                tuple(filter(None, each.package.split("."))),
                each.config_path,
            )
            for each in found
            if each.config_path != "hydra/config"
        ]

    def _override(self, key: str, chosen: Any) -> str:
        if chosen is None:
            return f"~{key}"
        group, names = key.partition("@")[0], chosen if isinstance(chosen, list) else [chosen]
        for name in map(str, names):
            if not self.has(f"{group}/{name}"):
                hint = suggestion(name, self.options(group), "options")
                raise InputError(f"{group}: there is no '{name}'. {hint}")
        quoted = ",".join("'" + str(name).replace("'", "\\'") + "'" for name in names)
        return f"{key}=[{quoted}]" if isinstance(chosen, list) else f"{key}={quoted}"

    def _defaults(self, words: list[str], mode: RunMode) -> Any:
        loader = source_loader(_registered_scheme())
        vars(loader.get_sources()[0]).update(groups=self)
        try:
            return loader.compute_defaults_list(_MAIN, words, mode)
        except RecursionError:
            raise InputError("defaults: these files include each other in a circle.") from None
        except InputError:
            raise
        except (HydraException, OmegaConfBaseException, ValueError, AssertionError) as error:
            text = str(error).partition("Config search path")[0].replace(f"In '{_MAIN}': ", "")
            text = " ".join(text.replace(f"In {_MAIN}: ", "").split())
            raise InputError(f"defaults: {text[:300] or 'the list cannot be used.'}") from None


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except (OSError, ValueError):
        return []


class _Header(dict[str, str | None]):
    """Hydra loads a file once, but reads its header each time that it includes the file."""

    def __init__(self, entries: Mapping[str, str | None], on_reading: Callable[[], None]) -> None:
        super().__init__(entries)
        self.on_reading = on_reading

    def __getitem__(self, key: str) -> str | None:
        self.on_reading()
        return super().__getitem__(key)


class _Source(ConfigSource):
    groups: Groups
    inclusions = 0

    @staticmethod
    def scheme() -> str:
        return "mc-runner"

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return bool(self.groups.options(config_path) or self.groups.subgroups(config_path))

    def is_config(self, config_path: str) -> bool:
        return self.groups.has(config_path)

    def load_config(self, config_path: str) -> ConfigResult:
        written = self.groups.read(config_path)
        is_whole = config_path == _MAIN or config_path.startswith(f"{EXPERIMENT}/")
        header = {"package": "_global_" if is_whole else written.package}
        config = OmegaConf.create({"defaults": _with_self(written.defaults)})
        return ConfigResult(self.provider, self.full_path(), config, _Header(header, self._count))

    def _count(self) -> None:
        self.inclusions += 1
        if self.inclusions > MOST_INCLUSIONS:
            raise InputError(f"defaults: files are included past the limit of {MOST_INCLUSIONS:,}.")

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        return self.groups.get_group_options(config_path, results_filter)


def _with_self(defaults: Sequence[Any]) -> Sequence[Any]:
    """A file's own settings come last unless it says otherwise. Hydra would print a warning."""
    if "_self_" in defaults:
        return defaults
    overriding = [e for e in defaults if isinstance(e, dict) and "override " in str(list(e)[:1])]
    return [*(each for each in defaults if each not in overriding), "_self_", *overriding]


@cache
def _registered_scheme() -> str:
    Plugins.instance().register(_Source)
    return _Source.scheme()
