"""Commands that work on a saved folder."""

import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from runner.cli.invocation import Invocation
from runner.cli.progress import ProgressBar
from runner.cli.running import placement_of
from runner.config.draft import Draft
from runner.config.functions import load_functions
from runner.config.overrides import MAX_JOBS
from runner.data.text import printable
from runner.job import Functions, prepare
from runner.report.publish import note_redrawing, publish
from runner.results.folder import check_has_no_links
from runner.results.reading import damage_in, read_manifest, read_run
from runner.results.record import Record
from runner.results.verify import RELATIVE_TOLERANCE, SE_TOLERANCE, verify
from runner.sweep.jobs import job_status
from runner.sweep.summary import changes_in_sweep, publish_sweep


def _runs(folder: Path) -> list[Path]:
    """The folder itself, or the finished jobs of a sweep."""
    manifest = read_manifest(folder)
    if "jobs" not in manifest:
        return [folder]
    with damage_in(folder):
        jobs = [folder / str(number) for number in range(min(manifest["jobs"], MAX_JOBS))]
    return [job for job in jobs if job_status(job)[0] == "complete"]


def _rerun(
    placement: Mapping[str, Any], functions: Functions, progress: ProgressBar, draft: Draft
) -> Record:
    return prepare(draft, placement, functions).run(progress)


def verify_command(invocation: Invocation) -> int:
    folder, functions = (
        Path(invocation.only_path("run folder")),
        load_functions(invocation.functions_file),
    )
    manifest, runs, changes = read_manifest(folder), _runs(folder), []
    if runs != [folder]:
        with damage_in(folder):
            changes, failed = changes_in_sweep(folder.resolve()), manifest["failures"]
            if (lost := manifest["jobs"] - len(runs) - len(failed)) > 0:
                changes.append(f"{lost} of the finished jobs are missing, or have lost a file.")
        for line in (*(f"Not checked, as it failed: {job}" for job in failed), *changes):
            print(printable(line))
    differs = bool(changes)
    placement = placement_of(invocation.fixed)[0]
    for run in runs:
        with ProgressBar() as progress:
            outcome = verify(run, partial(_rerun, placement, functions, progress), functions)
        differs |= bool(outcome.differences)
        print(f"{run}: {'differs' if outcome.differences else 'the data and the numbers match'}.")
        for line in (*outcome.differences, *outcome.remarks):
            print(f"  {printable(line)}")
    print(
        f"Tolerance: {RELATIVE_TOLERANCE:g} of each number, plus {SE_TOLERANCE:g} of its standard "
        "error."
    )
    return int(differs)


def report_command(invocation: Invocation) -> int:
    folder = Path(invocation.only_path("run folder"))
    formats, runs = placement_of(invocation.fixed)[1].figures, _runs(folder)
    check_has_no_links(folder)
    faults = []
    with ProgressBar() as progress, damage_in(folder):
        for done, run in enumerate(runs):
            progress("Drawing", done, len(runs))
            faults += publish(read_run(run), run, formats)
            note_redrawing(run)
        if runs != [folder]:
            publish_sweep(folder.resolve(), formats)
            note_redrawing(folder)
    for fault in faults:
        print(printable(fault), file=sys.stderr)
    print(f"Wrote {folder / 'report.html'}")
    return int(bool(faults))
