"""Commands that run experiments."""

import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from runner.cli.invocation import Invocation
from runner.cli.progress import ProgressBar
from runner.config.bundled import EXPERIMENT, method_config
from runner.config.draft import Draft, read_draft
from runner.config.functions import load_functions
from runner.config.keys.experiment import Placement
from runner.config.keys.hydra import HydraSettings
from runner.config.keys.validate import validated
from runner.config.overrides import hydra_sweep
from runner.config.references import escaped, unescaped
from runner.data.text import printable
from runner.errors import InputError
from runner.execution.cores import available_cores
from runner.job import prepare
from runner.report.publish import write_run
from runner.report.terminal import MOST_ROWS, console_for, print_record, print_table
from runner.results.destination import Destination
from runner.results.folder import check_has_no_links
from runner.results.reading import NewerFormatError, damage_in, read_manifest
from runner.sweep.jobs import SCRATCH, JobRunner
from runner.sweep.plan import Plan
from runner.sweep.sharing import run_shared
from runner.sweep.storing import store
from runner.sweep.summary import finish_sweep

Swept = dict[str, list[Any]]


def _hydra_settings(draft: Draft, invocation: Invocation) -> tuple[HydraSettings, Swept]:
    """And the values that the file and the command sweep."""
    chosen, overrides = draft.chosen(invocation.fixed, is_final=False)
    others = []
    for key, values in invocation.swept.items():
        for value in (
            values if key != EXPERIMENT and draft.is_group(key, values[:1] and values[0]) else ()
        ):
            with suppress(InputError):
                others.append(draft.chosen(invocation.fixed | {key: value}, is_final=False)[0])
    chosen = others[0] if others else chosen
    try:
        hydra, own = (
            HydraSettings.of(chosen.settled(overrides, only="hydra")["hydra"]),
            chosen.sweep,
        )
        if any(each.sweep != own for each in others):
            raise InputError("hydra.sweeper.params: it differs between the swept files.")
    except InputError as error:
        raise InputError(f"{draft.origin}{error}") from None
    if "output_dir" in invocation.fixed:
        unnamed = {
            f"{each}_dir": None
            for each in ("run", "sweep")
            if f"hydra.{each}.dir" not in invocation.fixed
        }
        hydra = hydra.model_copy(update=unnamed)
    if invocation.without_multirun and not (invocation.multirun or hydra.mode == "multirun"):
        raise InputError(invocation.without_multirun)
    if hydra.mode == "run" and not invocation.multirun:
        own = {}
    return hydra, {
        k: each for k, each in _expand_globs(draft, own).items() if k not in invocation.fixed
    } | invocation.swept


def _expand_globs(draft: Draft, values: Swept) -> Swept:
    def expanded(key: str, value: Any) -> list[Any]:
        is_glob = isinstance(value, str) and value.startswith("glob(") and draft.groups.options(key)
        return list(hydra_sweep(value, key, draft.groups)) if is_glob else [value]

    return {
        key: [each for value in own for each in expanded(key, value)] for key, own in values.items()
    }


def run_command(invocation: Invocation) -> int:
    draft, functions = invocation.draft(), load_functions(invocation.functions_file)
    invocation.swept = _expand_globs(draft, invocation.swept)
    hydra, swept = _hydra_settings(draft, invocation)
    is_sweep = bool(swept) or invocation.multirun or hydra.mode == "multirun"
    idle, due = ("run", "sweep") if is_sweep else ("sweep", "run")
    if f"hydra.{idle}.dir" in invocation.fixed and f"hydra.{due}.dir" not in invocation.fixed:
        raise InputError(f"hydra.{idle}.dir: this is a {due}, so give hydra.{due}.dir.")
    if is_sweep:
        plan = Plan(draft, invocation.fixed, swept)
        experiment = plan.first_valid_job(functions).experiment
        name = draft.settings["name"] if EXPERIMENT in swept else escaped(experiment.spec.name)
        plan = Plan(draft, invocation.fixed | {"name": name}, swept)
        placement = experiment.placement
        destination = Destination(Path(placement.output_dir), unescaped(name), hydra.sweep_dir)
        folder = store(plan, destination, functions)
        return _run_missing_jobs(folder, invocation, experiment.placed, hydra)
    if invocation.launcher:
        raise InputError("A launcher runs the jobs of a sweep. Add -m.")

    with ProgressBar() as progress:
        progress("Reading", 0, 1)
        job = prepare(draft, invocation.fixed, functions)
        placement, name = job.experiment.placement, job.experiment.spec.name
        with Destination(Path(placement.output_dir), name, hydra.run_dir).claimed() as folder:
            record = job.run(progress)
            record.provenance["command"] = invocation.shareable_words
            try:
                progress("Saving", 0, 1)
                faults = write_run(record, folder, placement.figures)
            finally:
                # Even if the disk is full, the numbers are not lost.
                progress.close()
                print_record(record)
    for fault in faults:
        print(printable(fault), file=sys.stderr)
    print(f"\nSaved in {folder}")
    return 0


def resume_command(invocation: Invocation) -> int:
    folder = Path(invocation.only_path("sweep folder"))
    if not (folder / "config.yaml").is_file() or "hydra" not in read_draft(folder).settings:
        raise InputError(f"{folder} is not a sweep's folder, such as outputs/airshed/v001.")
    if (
        changed := (invocation.fixed.keys() - Placement.model_fields.keys())
        | invocation.swept.keys()
    ):
        key = min(changed)
        raise InputError(f"{key} cannot change when a sweep is resumed. Start a new sweep.")
    check_has_no_links(folder)
    try:
        read_manifest(folder)
    except NewerFormatError:
        raise
    except InputError:
        pass  # it did not finish
    return _run_missing_jobs(folder, invocation, invocation.fixed, HydraSettings())


def placement_of(settings: Mapping[str, Any]) -> tuple[dict[str, Any], Placement]:
    """The placement keys that were given, and the whole placement."""
    given = {key: settings[key] for key in Placement.model_fields if settings.get(key) is not None}
    defaults = {key: method_config("fit")[key] for key in Placement.model_fields}
    return given, validated(Placement, defaults | given)


def _run_missing_jobs(
    folder: Path, invocation: Invocation, settings: Mapping[str, Any], hydra: HydraSettings
) -> int:
    given, placement = placement_of(settings)
    runner, faults = JobRunner(folder.resolve(), given, invocation.functions_file), []
    try:
        lock = FileLock(folder / SCRATCH / "sweep.lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"{folder} is being run by another command. Wait for that.") from None
    with lock, ProgressBar() as progress:
        if missing := runner.missing():
            (folder / "manifest.json").unlink(missing_ok=True)
        if missing and invocation.launcher:
            progress("Waiting for the launcher", 0, 1)
            faults = runner.launch(missing, invocation.launcher, hydra.sweeper_max_batch_size)
        else:
            is_local = placement.executor == "local" and not placement.scheduler
            workers = (placement.workers or available_cores()) if is_local else 1
            run_shared(runner, missing, workers, progress)
        progress("Summarising", 0, 1)
        with damage_in(folder):
            summary = finish_sweep(folder.resolve(), placement.figures, invocation.shareable_words)
    if not faults:
        shutil.rmtree(folder / SCRATCH, ignore_errors=True)
    print_table(console_for(sys.stdout), summary.shown(MOST_ROWS))
    for failure in (*faults, *summary.failures[:MOST_ROWS]):
        print(printable(failure), file=sys.stderr)
    print(f"\nSaved in {folder}")
    return 1 if summary.failures else 0
