"""Write a sweep's plan, with copies of its inputs, so that resumed jobs read the same data."""

import os
import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner.config.draft import VARIANTS
from runner.config.keys.data import DataSpec
from runner.config.paths import paths_in
from runner.config.yaml_text import MAX_BYTES, dump_yaml
from runner.data.attachment import Attachment
from runner.data.cells import EITHER
from runner.data.kept import LAYOUT_KEYS, kept_copy, layout_name
from runner.data.load import Loaded
from runner.data.names import name_key
from runner.errors import InputError
from runner.job import Functions, Job
from runner.results.destination import Destination
from runner.results.folder import keep_input, write_config
from runner.sweep.plan import Plan
from runner.sweep.variants import Variant, settled

_TRIED_JOBS = 5


def _is_input(key: str) -> bool:
    return key.partition(".")[0] in ("data", "draws_from")


def _one_job_for_each_input(
    plan: Plan, keys: Collection[str], functions: Functions
) -> Iterator[Job | None]:
    """None for one that cannot be prepared. `keys` are the swept ones that change an input."""
    alike: dict[str, list[dict[str, Any]]] = {}
    for values in plan.jobs:
        alike.setdefault(str([v for key, v in values.items() if key in keys]), []).append(values)
    for jobs in alike.values():
        for values in jobs[:: -(-len(jobs) // _TRIED_JOBS)]:
            with suppress(InputError):
                yield plan.prepare(values, functions)
                break
        else:
            yield None


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (t for key, each in value.items() if key != "question" for t in _texts_in(each))
    elif isinstance(value, list):
        yield from (text for each in value for text in _texts_in(each))
    else:
        yield name_key(str(value))


def _copy_for_all_jobs(loaded: Loaded, settings: str) -> Attachment:
    """Of the columns that any setting names, and as codes, those that could mark repeats."""
    table = loaded.table
    names = [name for name in table.columns if name and table.columns.count(name) == 1]
    named = {n for n in names if re.search(rf"(?<!\w){re.escape(name_key(n))}(?!\w)", settings)}
    if table.as_typed:
        table.typed.update({name: table.as_typed(name) for name in named - table.typed.keys()})
    marks = [name for name in names if 2 * table.frame[name].nunique() <= len(table)]
    return kept_copy(table, loaded.files, named | table.used, marks)


class _Inputs:
    """The copies in a folder, and where each path that was given now leads."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.paths = folder, dict[str, str]()

    def keep(self, given: str, attachment: Attachment) -> None:
        self.paths[given] = keep_input(self.folder, attachment)["path"]

    def keep_by_layout(self, spec: DataSpec, copy: Attachment) -> None:
        given = str(spec.path)
        is_taken = f"data/{Path(given).name}" in self.paths.values()
        number = f"{len(self.paths) + 1}/" if is_taken else ""
        place = self.paths.setdefault(given, f"data/{number}{Path(given).name}")
        stem = f"{place.removeprefix('data/')}/{layout_name(spec)}"
        name = stem + Path(copy.name).suffix
        keep_input(self.folder, replace(copy, name=name))
        described = dump_yaml({**(copy.settings or {}), "path": Path(name).name})
        (self.folder / "data" / f"{stem}.yaml").write_text(described, encoding="utf-8")
        if spec.map:
            self.paths.setdefault(spec.map, Path(spec.map).name)

    def keep_all(
        self, plan: Plan, settings: dict[str, Any], variants: list[Variant], functions: Functions
    ) -> dict[str, Any]:
        """Returns the settings that read the copies."""
        text = "\n".join(_texts_in([settings, [*plan.swept.values()], [v.then for v in variants]]))
        changed = {*plan.swept, *(key for each in variants for key in each.then)}
        keys = {key for key in plan.swept if _is_input(key)}
        keys |= {key for when, then in variants if any(map(_is_input, then)) for key in when}
        is_data_swept = any(key.partition(".")[0] == "data" for key in changed)
        is_layout_swept = any(key.removeprefix("data.") in LAYOUT_KEYS for key in plan.swept)
        # No one copy could serve both ways of keeping, or show why a layout fails.
        stays = "data.keep" in plan.swept or (
            is_layout_swept and None in _one_job_for_each_input(plan, keys, functions)
        )
        for job in filter(None, _one_job_for_each_input(plan, keys, functions)):
            spec, loaded, supplied = job.problem.spec, job.problem.loaded, job.problem.supplied
            if supplied:
                self.keep(getattr(spec, "draws_from", ""), supplied.attachment)
            if stays or not (loaded and spec.data and spec.data.path):
                continue
            if spec.data.keep == "original":
                for key, attachment in loaded.files.items():
                    self.keep(getattr(spec.data, key.removeprefix("data.")), attachment)
            elif loaded.table.decimal_hint == EITHER and not spec.data.decimal:
                continue  # a copy would hide a doubt that some job may need to raise
            elif is_data_swept:
                self.keep_by_layout(spec.data, _copy_for_all_jobs(loaded, text))
            else:
                copy = _copy_for_all_jobs(loaded, text)
                self.keep(spec.data.path, copy)
                settings = settings | {"data": {**(copy.settings or {}), "path": spec.data.path}}
        return settings

    def path(self, given: str) -> str:
        """What could not be read stays where it is, so that its jobs can say why."""
        if given in self.paths or not (Path(given).suffix or os.path.exists(given)):
            return self.paths.get(given, given)
        return Path(os.path.relpath(os.path.expanduser(given), self.folder)).as_posix()


def _write_plan(plan: Plan, folder: Path, functions: Functions) -> None:
    (settings, variants), inputs = settled(plan), _Inputs(folder)

    def kept(entries: dict[str, Any]) -> dict[str, Any]:
        return {key: paths_in(key, value, inputs.path) for key, value in entries.items()}

    config = kept(inputs.keep_all(plan, settings, variants, functions))
    if variants:
        config[VARIANTS] = [{"when": kept(when), "then": kept(then)} for when, then in variants]
    params = {
        key: [paths_in(key, each, inputs.path) for each in values]
        for key, values in plan.swept.items()
    }
    write_config(folder, config | {"hydra": {"sweeper": {"params": params}}})
    if (folder / "config.yaml").stat().st_size > MAX_BYTES:
        raise InputError(
            f"The sweep's settings pass the limit of {MAX_BYTES / 1e6:g} MB. Split it."
        )


def store(plan: Plan, destination: Destination, functions: Functions) -> Path:
    """The version folder appears with its plan already in it, so it can always be resumed."""
    with tempfile.TemporaryDirectory(prefix=".", dir=destination.parent()) as staging:
        _write_plan(plan, Path(staging), functions)
        with destination.claimed() as folder:
            for path in sorted(Path(staging).iterdir(), reverse=True):  # config.yaml last
                path.replace(folder / path.name)
    return folder
