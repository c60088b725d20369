"""The settings of Hydra's own that an experiment may have. None of them loads code."""

from typing import Annotated, Any

from pydantic import Field

from runner.config.keys.validate import validated
from runner.config.keys.values import Section, Text, Whole, one_of
from runner.config.overrides import parse_value, standard_key, swept_values
from runner.errors import InputError

FOLDER_KEYS = ("output_dir", "hydra.run.dir", "hydra.sweep.dir")
_KNOWN = ("run.dir", "sweep.dir", "mode", "job.name", "sweeper.params", "sweeper.max_batch_size")
# What a Hydra user may ask for, and is so already.
_ALREADY = {"job.chdir": "false", "output_subdir": "none", "verbose": "false"}


class HydraSettings(Section):
    run_dir: Text | None = None
    sweep_dir: Text | None = None
    mode: Annotated[str, one_of("run", "multirun")] | None = None
    job_name: Text | None = None
    # The most jobs that a launcher is given at a time.
    sweeper_max_batch_size: Annotated[Whole, Field(ge=1)] | None = None

    @classmethod
    def of(cls, section: Any) -> "HydraSettings":
        given = {key: each for key, each in _flat(section).items() if key != "sweeper.params"}
        try:
            return validated(cls, {key.replace(".", "_"): each for key, each in given.items()})
        except InputError as error:
            key, _, reason = str(error).partition(":")
            raise InputError(f"hydra.{key.replace('_', '.', 1)}:{reason}") from None


def _flat(section: Any, above: str = "") -> dict[str, Any]:
    if above in _KNOWN:
        return {above: section}
    if isinstance(section, dict):
        parts = (_flat(each, f"{above}.{key}".lstrip(".")) for key, each in section.items())
        return {key: value for part in parts for key, value in part.items()}
    if section is None or _ALREADY.get(above) == str(section).lower():
        return {}
    raise InputError(
        f"{f'hydra.{above}'.rstrip('.')}: of Hydra's settings, only {', '.join(_KNOWN)} can be "
        "given, and on the command line a launcher."
    )


def sweep_of(section: Any) -> dict[str, list[Any]]:
    params = _flat(section).get("sweeper.params") or {}
    if not isinstance(params, dict):
        raise InputError("hydra.sweeper.params: expected 'key: values' entries.")
    return {
        standard_key(key.lstrip("+")): values
        if isinstance(values, list)
        else [parse_value(key, text) for text in swept_values(str(values))]
        for key, values in params.items()
    }
