"""Check settings against a section, and report every mistake at once in plain words."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from runner.config.keys.analysis import Normalization, RandomParameters
from runner.config.keys.bootstrap import BootstrapSpec
from runner.config.keys.data import DataSpec, Wide
from runner.config.keys.experiment import EventSpec, Forcing, Placement, PlotSpec, Resampling, Spec
from runner.config.keys.fit import Alternative, FitSpec, UnknownRows
from runner.config.keys.mcmc import McmcSpec
from runner.config.keys.parameters import Parameter
from runner.config.keys.simulate import Goal, SimulateSpec
from runner.config.keys.values import Section
from runner.errors import InputError, suggestion

SectionType = TypeVar("SectionType", bound=Section)

SPECS: dict[str, type[Spec]] = {
    "fit": FitSpec,
    "bootstrap": BootstrapSpec,
    "simulate": SimulateSpec,
    "mcmc": McmcSpec,
}
SECTIONS: list[type[Section]] = [*SPECS.values(), Placement]
ALL_KEYS = list(dict.fromkeys(key for section in SECTIONS for key in section.model_fields))
_NESTED: dict[str, type[Section]] = {
    "data": DataSpec,
    "plot": PlotSpec,
    "parameters": Parameter,
    "scenarios": Parameter,
    "normalize": Normalization,
    "compare": Alternative,
    "forcing": Forcing,
    "solve": Goal,
    "unknown_rows": UnknownRows,
    "random": RandomParameters,
    "events": EventSpec,
}
_INTERNAL_KEYS = ("frame", "arguments")
_MOST_LISTED = 20


def unknown_key(key: str, known: list[str]) -> str:
    if key == "_target_":
        return "an experiment is data, and cannot name code to run."
    if "=" in key or ":" in key:
        return "this is not a known key. In a file, write 'key: value', with a space."
    return f"this is not a known key. {suggestion(key, known, 'keys')}"


def _describe(error: Mapping[str, Any]) -> str:
    path = [str(part) for part in error["loc"]]
    if error["type"] == "extra_forbidden":
        known = list(_NESTED[path[0]].model_fields) if len(path) > 1 else ALL_KEYS
        if path[:2] == ["data", "wide"] and len(path) > 2:
            known = list(Wide.model_fields)
        if path[:2] == ["forcing", "resample"] and len(path) > 2:
            known = list(Resampling.model_fields)
        if path[0] not in ("parameters", "random") and "parameters" in path[:-1]:
            known = list(Parameter.model_fields)
        problem = unknown_key(path[-1], [key for key in known if key not in _INTERNAL_KEYS])
    elif error["type"] == "value_error":
        problem = str(error["ctx"]["error"])
    elif error["type"] in ("model_type", "dict_type"):
        problem = f"expected 'key: value' entries, not {repr(error['input'])[:60]}."
    else:
        problem = error["msg"].replace("Input should", "it should").replace(" after validation", "")
        problem += f" (given: {str(error['input'])[:60]})."
    return f"{'.'.join(path)}: {problem}" if path else problem


def validated(section: type[SectionType], settings: object) -> SectionType:
    try:
        return section.model_validate(settings)
    except ValidationError as error:
        raise mistakes([_describe(each) for each in error.errors()]) from None


def mistakes(problems: list[str]) -> InputError:
    if len(problems) == 1:
        return InputError(problems[0])
    listed = "".join(f"\n  - {problem}" for problem in problems[:_MOST_LISTED])
    return InputError(f"{len(problems)} mistakes:{listed}")
