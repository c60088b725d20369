"""Layer the defaults, the experiment and the overrides, and validate the outcome."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from runner.config.bundled import method_config
from runner.config.draft import Draft
from runner.config.keys.experiment import Placement, Spec
from runner.config.keys.hydra import HydraSettings
from runner.config.keys.validate import ALL_KEYS, SPECS, mistakes, unknown_key, validated
from runner.errors import suggestion

# Under another method these ask only for more output, or tune an algorithm that is not run.
_HARMLESS_KEYS = (
    *("polish", "rounds", "search_error", "search_N", "interval", "check_coverage", "noise"),
    *("reference", "compare", "unknowns", "statistics", "sensitivity", "ecx", "bmd"),
    *("absolute_response", "sampler", "precision", "max_N", "rtol", "uncertain", "unknown_rows"),
)


@dataclass(frozen=True)
class Experiment:
    spec: Spec
    placement: Placement
    # The placement's keys that were given.
    placed: dict[str, Any]
    # The dotted name of the class that runs it.
    target: str
    notes: list[str]
    # Parameters that only an override names. If no formula uses one, it was mistyped.
    added_parameters: set[str]


def resolve(draft: Draft, overrides: Mapping[str, Any]) -> Experiment:
    draft, overrides = draft.chosen(overrides)
    helpers = draft.helper_keys(overrides)
    settings = {k: v for k, v in draft.settled(overrides).items() if k not in helpers}
    hydra = HydraSettings.of(settings.pop("hydra", None))
    if hydra.job_name and "name" not in overrides:
        settings["name"] = hydra.job_name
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
    placed = {key: given[key] for key in placement if key in given}
    spec = validated(section, merged | {"method": method})
    notes = [f"Not used by method {method}: {', '.join(idle)}."] if idle else []
    written = draft.settings.get("parameters")
    added = set(spec.parameters) - set(map(str, written if isinstance(written, dict) else ()))
    return Experiment(spec, validated(Placement, placement), placed, target, notes, added)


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
