"""Commands that work on a saved folder."""

import sys
from pathlib import Path

from runner.cli.invocation import Invocation
from runner.cli.running import placement_of
from runner.config.functions import load_functions
from runner.data.text import printable
from runner.job import prepare
from runner.report.publish import publish
from runner.results.reading import read_manifest, read_run
from runner.results.verify import RELATIVE_TOLERANCE, SE_TOLERANCE, verify
from runner.sweep.jobs import job_status
from runner.sweep.summary import publish_sweep


def _runs(folder: Path) -> list[Path]:
    """The folder itself, or the finished jobs of a sweep."""
    manifest = read_manifest(folder)
    if "jobs" not in manifest:
        return [folder]
    jobs = [folder / str(number) for number in range(manifest["jobs"])]
    return [job for job in jobs if job_status(job)[0] == "complete"]


def verify_command(invocation: Invocation) -> int:
    folder, functions = (
        Path(invocation.only_path("run folder")),
        load_functions(invocation.functions_file),
    )
    manifest, runs = read_manifest(folder), _runs(folder)
    failed = manifest.get("failures", [])
    lost = manifest.get("jobs", 1) - len(runs) - len(failed)
    differs = lost > 0
    for job in failed:
        print(printable(f"Not checked, as it failed: {job}"))
    if lost > 0:
        print(f"{lost} of the finished jobs are missing.")
    placement = placement_of(invocation.fixed)[0]
    for run in runs:
        outcome = verify(run, lambda draft: prepare(draft, placement, functions).run(), functions)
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
    faults = [fault for run in runs for fault in publish(read_run(run), run, formats)]
    if runs != [folder]:
        publish_sweep(folder.resolve(), formats)
    for fault in faults:
        print(printable(fault), file=sys.stderr)
    print(f"Wrote {folder / 'report.html'}")
    return int(bool(faults))
