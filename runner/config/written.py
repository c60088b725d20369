"""What one file says, checked to be only data."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from runner.config.keys.validate import ALL_KEYS
from runner.config.overrides import standard_key
from runner.config.references import escaped, references_in
from runner.config.yaml_text import is_of_first_release, settings_in, yaml_text
from runner.errors import InputError, located

_PACKAGE = re.compile(r"\A(?:\s*#.*\n)*?\s*#\s*@package[ \t]+(\S+)")


@dataclass(frozen=True)
class Written:
    settings: dict[str, Any]
    # Hydra's defaults list, and the package that the file's header names.
    defaults: list[Any]
    package: str | None = None
    path: Path | None = None
    # Of its text.
    size: int = 0

    @classmethod
    def of(
        cls, given: Mapping[str, Any], package: str | None = None, path: Path | None = None
    ) -> "Written":
        settings = {str(key): value for key, value in given.items()}
        key = next((each for each in settings if each.lower() == "defaults"), "defaults")
        defaults = settings.pop(key, None) or []
        if not isinstance(defaults, list):
            raise InputError("defaults: expected a list, such as [site: urban, _self_].")
        references_in({"defaults": defaults})
        for entry in defaults:
            for name in map(str, entry if isinstance(entry, dict) else [entry]):
                if re.search(r"(^|[ /@])hydra($|[/.@])", name):
                    raise InputError(
                        f"defaults: '{name}' would load code. Give a launcher on the command line."
                    )
        return cls(settings, defaults, package, path)

    @classmethod
    def read(cls, path: Path, is_included: bool = False) -> "Written":
        text = yaml_text(path)
        settings, header = settings_in(text, path, may_be_empty=is_included), _PACKAGE.match(text)
        if is_of_first_release(text):
            settings = escaped(settings)
        with located(path.name):
            if "_target_" in _keys_within(settings):
                raise InputError("_target_: an experiment file cannot name code to run.")
            references_in(settings)
            return replace(cls.of(settings, header[1] if header else None, path), size=len(text))


def _keys_within(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (key.rpartition(".")[2] for key in value)
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from _keys_within(each)


def standard_keys(settings: Mapping[str, Any]) -> dict[str, Any]:
    """In their usual letter case. Dotted ones, such as data.missing, come last."""
    standard: dict[str, Any] = {}
    for key, value in settings.items():
        if standard_key(key) in standard:
            raise InputError(f"'{key}' is given twice.")
        standard[standard_key(key)] = value
    return dict(sorted(standard.items(), key=lambda entry: "." in entry[0]))


def is_experiment_key(key: str) -> bool:
    return standard_key(key).partition(".")[0] in (*ALL_KEYS, "hydra")
