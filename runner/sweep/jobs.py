"""Run a sweep's jobs. Each writes its own status, and the summary is read from disk afterwards."""

from collections.abc import Mapping, Sequence
from contextlib import chdir, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock
from hydra.errors import HydraException

from runner.config.bundled import CONF
from runner.config.functions import load_functions
from runner.config.hydra_private import multirun
from runner.errors import InputError
from runner.execution import Progress, cut
from runner.report.publish import write_run
from runner.results.folder import stored_results, without_paths, write_manifest
from runner.results.reading import NewerFormatError, read_manifest
from runner.sweep.plan import Plan

# Drawing takes longer than a small job, so larger sweeps leave it to the `report` command.
_MOST_JOBS_DRAWN = 6
# Slurm's default MaxArraySize is 1001.
_LARGEST_ARRAY = 1000
# For locks and a launcher's logs. Those name this machine's paths, so they go once all is done.
SCRATCH = "launcher"


@dataclass(frozen=True)
class JobRunner:
    """Holds only paths and plain values, so that a launcher can send it to another machine."""

    folder: Path
    placement: Mapping[str, Any]
    functions_file: Path | None

    def missing(self) -> list[int]:
        jobs = range(len(Plan.stored_in(self.folder, {}).jobs))
        return [job for job in jobs if job_status(self.folder / str(job))[0] != "complete"]

    def _lock(self, number: int) -> FileLock:
        """A launched job may outlive the command that launched it."""
        return FileLock(self.folder / SCRATCH / f"{number}.lock")

    def run(self, numbers: Sequence[int], progress: Progress | None = None) -> None:
        plan = Plan.stored_in(self.folder, self.placement)
        jobs, functions = plan.jobs, load_functions(self.functions_file)
        drawn = len(jobs) <= _MOST_JOBS_DRAWN or "figures" in self.placement
        for done, number in enumerate(numbers):
            if progress:
                progress("Sweeping", done, len(numbers))
            # What an earlier attempt left is written over, so a user's own files there stay.
            folder = self.folder / str(number)
            with self._lock(number):
                if job_status(folder)[0] == "complete":
                    continue
                folder.mkdir(exist_ok=True)
                (folder / "manifest.json").unlink(missing_ok=True)
                try:
                    job = plan.prepare(jobs[number], functions)
                    write_run(job.run(), folder, job.experiment.placement.figures if drawn else ())
                except Exception as error:
                    reason = str(error) if isinstance(error, InputError) else repr(error)
                    with suppress(OSError):
                        write_manifest(folder, status="failed", error=without_paths(reason))

    def __call__(self, config: Any) -> None:
        self.run([config.job])

    def launch(
        self, numbers: Sequence[int], hydra_overrides: Sequence[str], batch_size: int | None = None
    ) -> list[str]:
        """Hand the jobs to one of Hydra's launchers. Returns what went wrong with it."""
        faults = []
        for batch in cut(len(numbers), batch_size or _LARGEST_ARRAY):
            try:
                self._launch(numbers[batch.span], hydra_overrides)
            except InputError:
                raise
            except Exception as error:
                cause = " ".join(str(error).split())[:300] or type(error).__name__
                faults.append(f"The launcher failed: {cause} Its logs are in {SCRATCH}/.")
        for number in numbers if faults else ():
            with self._lock(number):
                pass  # a launcher gives up at the first failure, while others still run
        return faults

    def _launch(self, numbers: Sequence[int], hydra_overrides: Sequence[str]) -> None:
        overrides = [
            *hydra_overrides,
            f"hydra.sweep.dir={SCRATCH}",
            f"job={','.join(map(str, numbers))}",
        ]
        try:
            # From inside the folder, so that no part of its path is read as a pattern.
            with chdir(self.folder):
                multirun(CONF, "launch", self, overrides)
        except HydraException as error:
            raise InputError(
                f"{str(error).splitlines()[0]} The joblib and submitit launchers come with the "
                "extras of those names."
            ) from None


def job_status(folder: Path) -> tuple[str, str]:
    """The status, and the reason for a failure."""
    try:
        manifest = read_manifest(folder)
        if manifest["status"] != "complete":
            return "failed", str(manifest["error"])
        inputs = [entry["path"] for entry in manifest["inputs"].values()]
        needed = [*stored_results(manifest["tables"]), *inputs]
    except NewerFormatError:
        raise
    except (InputError, LookupError, TypeError, AttributeError):
        return "failed", "The job did not finish. Run `resume` on the sweep's folder."
    for name in needed:
        if not (folder / name).is_file():
            return "failed", f"Its {name} is missing. Run `resume` on the sweep's folder."
    return "complete", ""
