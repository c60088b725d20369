"""Layer the defaults, the experiment and the overrides, and validate the outcome."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from os import PathLike, fspath
from pathlib import Path, PureWindowsPath
from typing import Any

from runner.config.bundled import experiment_path, method_config
from runner.config.keys.experiment import Placement, Spec
from runner.config.keys.validate import ALL_KEYS, SPECS, mistakes, unknown_key, validated
from runner.config.overrides import overridden, parse_value, standard_key, swept_values
from runner.config.yaml_text import read_yaml
from runner.errors import InputError, suggestion

_PATH_KEYS = ("data", "data.path", "data.map", "draws_from")

# Under another method these ask only for more output, or tune an algorithm that is not run.
_HARMLESS_KEYS = (
    *("polish", "rounds", "search_error", "search_N", "interval", "check_coverage", "noise"),
    *("reference", "compare", "unknowns", "statistics", "sensitivity", "ecx", "bmd"),
    *("absolute_response", "sampler", "precision", "max_N", "rtol", "uncertain"),
)

Source = str | PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Draft:
    """An experiment as written, before defaults and checks."""

    settings: dict[str, Any]
    # Starts each error message.
    origin: str = ""

    sweep: dict[str, list[Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class Experiment:
    spec: Spec
    placement: Placement
    # The dotted name of the class that runs it.
    target: str
    notes: list[str]
    # Parameters that only an override names. If no formula uses one, it was mistyped.
    added_parameters: set[str]


def read_draft(source: Source) -> Draft:
    if isinstance(source, Mapping):
        settings = _standard_keys(source, "")
        return Draft(settings, "", _sweep(settings, ""))
    path = experiment_path(fspath(source))
    origin, locate = f"{path.name}: ", partial(_beside, path)
    settings = _standard_keys(read_yaml(path), origin)
    if placed := settings.keys() & {"executor", "scheduler"}:
        key = min(placed)
        raise InputError(
            f"{origin}{key}: a file cannot choose where it runs. Give this on the command line."
        )
    check_stays_inside(settings.get("output_dir"), origin)
    settings = {"name": path.stem} | {k: paths_in(k, v, locate) for k, v in settings.items()}
    sweep = {
        key: [paths_in(key, value, locate) for value in values]
        for key, values in _sweep(settings, origin).items()
    }
    return Draft(settings, origin, sweep)


def _sweep(settings: Mapping[str, Any], origin: str) -> dict[str, list[Any]]:
    """The one Hydra setting that an experiment may hold: hydra.sweeper.params."""
    section = settings.get("hydra") or {}
    for key in ("sweeper", "params"):
        if not isinstance(section, dict) or set(section) - {key, "mode"}:
            raise InputError(f"{origin}hydra: only hydra.sweeper.params may be set.")
        section = section.get(key) or {}
    if not isinstance(section, dict):
        raise InputError(f"{origin}hydra.sweeper.params: expected 'key: values' entries.")
    return {
        standard_key(key.lstrip("+")): values
        if isinstance(values, list)
        else [parse_value(key, text) for text in swept_values(str(values))]
        for key, values in section.items()
    }


def paths_in(key: str, value: Any, change: Callable[[str], str]) -> Any:
    """The value of a setting, with each path in it changed."""
    if isinstance(value, dict) and key.partition(".")[0] in _PATH_KEYS:
        return {name: paths_in(f"{key}.{name}", inner, change) for name, inner in value.items()}
    return change(value) if isinstance(value, str) and key.lower() in _PATH_KEYS else value


def _beside(file: Path, given: str) -> str:
    """A path in a file is relative to that file, and may have been typed on Windows."""
    return str(file.parent / os.path.expanduser(given.replace("\\", "/")))


def check_stays_inside(output_dir: Any, origin: str) -> None:
    if not isinstance(output_dir, str):
        return
    here = Path.cwd().resolve()
    escapes = "\0" in output_dir or not (here / output_dir).resolve().is_relative_to(here)
    if escapes or PureWindowsPath(output_dir).anchor or output_dir.startswith("~"):
        raise InputError(
            f"{origin}output_dir: a file may only name a folder inside the current one. "
            "Give any other on the command line."
        )


def _standard_keys(settings: Mapping[str, Any], origin: str) -> dict[str, Any]:
    standard: dict[str, Any] = {}
    for key, value in settings.items():
        if standard_key(str(key)) in standard:
            raise InputError(f"{origin}'{key}' is given twice.")
        standard[standard_key(str(key))] = value
    # A key such as data.missing may be written as it is on the command line.
    for key in [key for key in standard if "." in key and key.partition(".")[0] in ALL_KEYS]:
        value = standard.pop(key)
        standard = overridden(standard, key, value)
    return standard


def resolve(draft: Draft, overrides: Mapping[str, Any]) -> Experiment:
    settings = dict(draft.settings)
    for key, value in overrides.items():
        settings = overridden(settings, standard_key(key), value)
    settings.pop("hydra", None)
    method = _method(settings)
    section = SPECS[method]
    defaults = dict(method_config(method))
    target = defaults.pop("_target_")
    given = {
        key: value for key, value in settings.items() if value is not None or key not in ALL_KEYS
    }
    foreign = [key for key in given if key in ALL_KEYS and key not in (*defaults, "method")]
    if method == "bootstrap" and given.get("model") and _is_a_fits_interval(given.get("interval")):
        foreign.append("interval")
    idle = _idle_keys(method, {key: given[key] for key in foreign})
    merged = defaults | {key: given[key] for key in given if key not in foreign}
    placement = {key: merged.pop(key) for key in Placement.model_fields}
    spec = validated(section, merged | {"method": method})
    notes = [f"Not used by method {method}: {', '.join(idle)}."] if idle else []
    written = draft.settings.get("parameters")
    added = set(spec.parameters) - set(map(str, written if isinstance(written, dict) else ()))
    return Experiment(spec, validated(Placement, placement), target, notes, added)


def _is_a_fits_interval(given: Any) -> bool:
    return str(given).strip().lower() in ("profile", "wald")


def _idle_keys(method: str, foreign: Mapping[str, Any]) -> list[str]:
    """Of other methods' keys, those to point out. One that would change the answer is refused."""
    refused, idle = [], []
    for key, value in foreign.items():
        owners = [name for name, section in SPECS.items() if key in section.model_fields]
        if any(_is_default(name, key, value) for name in owners):
            continue
        if key in _HARMLESS_KEYS:
            idle.append(key)
        else:
            refused.append(
                f"{key}: method {method} cannot honour this, and it would change the answer. "
                "Remove "
                f"it ({key}=null on the command line), or use method {' or '.join(owners)}."
            )
    if refused:
        raise mistakes(refused)
    return idle


def _is_default(method: str, key: str, value: Any) -> bool:
    """As a run folder's config.yaml spells it, or as the defaults do."""
    default = method_config(method)[key]
    with suppress(TypeError, ValueError):
        return float(value) == float(default)
    return str(value).lower() == str(default).lower()


def _method(settings: Mapping[str, Any]) -> str:
    method = str(settings.get("method") or "").strip().lower()
    if method in SPECS:
        return method
    problem = f"'{method}' is not known." if method else "it is missing."
    unknown = [f"{key}: {unknown_key(key, ALL_KEYS)}" for key in settings if key not in ALL_KEYS]
    raise mistakes([*unknown, f"method: {problem} {suggestion(method, SPECS, 'methods')}"])
