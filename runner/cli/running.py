"""Commands that run experiments."""

import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from runner.cli.invocation import Invocation
from runner.cli.progress import ProgressBar
from runner.config.bundled import method_config
from runner.config.experiment import Draft, read_draft
from runner.config.functions import load_functions
from runner.config.keys.experiment import Placement
from runner.config.keys.validate import validated
from runner.data.text import printable
from runner.errors import InputError
from runner.job import prepare
from runner.report.publish import write_run
from runner.report.terminal import MOST_ROWS, console_for, print_record, print_table
from runner.results.folder import check_has_no_links, claimed
from runner.results.reading import NewerFormatError, damage_in, read_manifest
from runner.sweep.jobs import SCRATCH, JobRunner
from runner.sweep.plan import EXPERIMENT, Plan
from runner.sweep.storing import store
from runner.sweep.summary import finish_sweep


def _draft(invocation: Invocation) -> Draft:
    if EXPERIMENT in invocation.swept and not invocation.paths:
        return Draft({"name": "experiments"})
    if EXPERIMENT in invocation.fixed:
        invocation.paths.append(str(invocation.fixed.pop(EXPERIMENT)))
    if not invocation.paths and "method" in invocation.fixed:
        return Draft({})
    return read_draft(invocation.only_path("experiment: a YAML file, or experiment=NAME"))


def run_command(invocation: Invocation) -> int:
    draft, functions = _draft(invocation), load_functions(invocation.functions_file)
    swept = {
        key: values for key, values in draft.sweep.items() if key not in invocation.fixed
    } | invocation.swept
    if swept or invocation.multirun:
        plan = Plan(draft, invocation.fixed, swept)
        experiment = plan.first_valid_job(functions).experiment
        name = draft.settings["name"] if EXPERIMENT in swept else experiment.spec.name
        plan = Plan(draft, invocation.fixed | {"name": name}, swept)
        folder = store(plan, Path(experiment.placement.output_dir), functions)
        return _run_missing_jobs(folder, invocation, draft.settings | invocation.fixed)
    if invocation.launcher:
        raise InputError("A launcher runs the jobs of a sweep. Add -m.")

    with ProgressBar() as progress:
        progress("Reading", 0, 1)
        job = prepare(draft, invocation.fixed, functions)
        placement = job.experiment.placement
        with claimed(Path(placement.output_dir), job.experiment.spec.name) as folder:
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
    return _run_missing_jobs(folder, invocation, invocation.fixed)


def placement_of(settings: Mapping[str, Any]) -> tuple[dict[str, Any], Placement]:
    """The placement keys that were given, and the whole placement."""
    given = {key: settings[key] for key in Placement.model_fields if settings.get(key) is not None}
    defaults = {key: method_config("fit")[key] for key in Placement.model_fields}
    return given, validated(Placement, defaults | given)


def _run_missing_jobs(folder: Path, invocation: Invocation, settings: Mapping[str, Any]) -> int:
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
            faults = runner.launch(missing, invocation.launcher)
        else:
            runner.run(missing, progress)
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
