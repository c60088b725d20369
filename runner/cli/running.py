"""Commands that run experiments."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runner.cli.request import Request
from runner.config.bundled import method_config
from runner.config.experiment import Draft, read_draft
from runner.config.functions import load_functions
from runner.errors import InputError
from runner.job import prepare
from runner.output.folder import claimed, write_run
from runner.output.progress import ProgressBar
from runner.output.terminal import MOST_ROWS, console_for, print_record, print_table
from runner.spec.experiment import Placement
from runner.spec.validate import validated
from runner.sweep.jobs import JobRunner
from runner.sweep.plan import EXPERIMENT, Plan
from runner.sweep.summary import finish_sweep
from runner.text import printable


def _draft(request: Request) -> Draft:
    if EXPERIMENT in request.swept and not request.paths:
        return Draft({"name": "experiments"})
    if EXPERIMENT in request.fixed:
        request.paths.append(str(request.fixed.pop(EXPERIMENT)))
    if not request.paths and "method" in request.fixed:
        return Draft({})
    return read_draft(request.only_path("experiment: a YAML file, or experiment=NAME"))


def run_command(request: Request) -> int:
    draft, functions = _draft(request), load_functions(request.functions_file)
    swept = {
        key: values for key, values in draft.sweep.items() if key not in request.fixed
    } | request.swept
    if swept or request.multirun:
        plan = Plan(draft, request.fixed, swept)
        experiment = plan.first_valid_job(functions).experiment
        name = draft.settings["name"] if EXPERIMENT in swept else experiment.spec.name
        with claimed(Path(experiment.placement.output_dir), name) as folder:
            Plan(draft, request.fixed | {"name": name}, swept).store(folder)
        return _run_missing_jobs(folder, request, draft.settings | request.fixed)
    if request.launcher:
        raise InputError("A launcher runs the jobs of a sweep. Add -m.")

    job = prepare(draft, request.fixed, functions)
    placement = job.experiment.placement
    with claimed(Path(placement.output_dir), job.experiment.spec.name) as folder:
        with ProgressBar() as progress:
            record = job.run(progress)
        try:
            faults = write_run(record, folder, placement.figures)
        finally:
            # Even if the disk is full, the numbers are not lost.
            print_record(record)
    for fault in faults:
        print(printable(fault), file=sys.stderr)
    print(f"\nSaved in {folder}")
    return 0


def resume_command(request: Request) -> int:
    folder = Path(request.only_path("sweep folder"))
    if not (folder / "config.yaml").is_file() or "hydra" not in read_draft(folder).settings:
        raise InputError(f"{folder} is not a sweep's folder, such as outputs/airshed/v001.")
    for key in (request.fixed.keys() - Placement.model_fields.keys()) | request.swept.keys():
        raise InputError(f"{key} cannot change when a sweep is resumed. Start a new sweep.")
    return _run_missing_jobs(folder, request, request.fixed)


def placement_of(settings: Mapping[str, Any]) -> tuple[dict[str, Any], Placement]:
    """The placement keys that were given, and the whole placement."""
    given = {key: settings[key] for key in Placement.model_fields if settings.get(key) is not None}
    defaults = {key: method_config("fit")[key] for key in Placement.model_fields}
    return given, validated(Placement, defaults | given)


def _run_missing_jobs(folder: Path, request: Request, settings: Mapping[str, Any]) -> int:
    given, placement = placement_of(settings)
    runner = JobRunner(folder.resolve(), given, request.functions_file)
    missing = runner.missing()
    if missing:
        (folder / "manifest.json").unlink(missing_ok=True)
    if missing and request.launcher:
        runner.launch(missing, request.launcher)
    else:
        with ProgressBar() as progress:
            runner.run(missing, progress)
    summary = finish_sweep(folder.resolve(), placement.figures)
    print_table(console_for(sys.stdout), summary.shown(MOST_ROWS))
    for failure in summary.failures:
        print(printable(failure), file=sys.stderr)
    print(f"\nSaved in {folder}")
    return 1 if summary.failures else 0
