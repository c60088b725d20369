"""Run a sweep's jobs. Each writes its own status, and the summary is read from disk afterwards."""

import json
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.config.bundled import CONF
from runner.config.functions import load_functions
from runner.errors import InputError
from runner.execution import Progress
from runner.report.publish import write_run
from runner.results.folder import write_manifest
from runner.results.reading import read_manifest
from runner.sweep.plan import Plan

# Drawing takes longer than a small job, so larger sweeps leave it to the `report` command.
_MOST_JOBS_DRAWN = 6


@dataclass(frozen=True)
class JobRunner:
    """Holds only paths and plain values, so that a launcher can send it to another machine."""

    folder: Path
    placement: Mapping[str, Any]
    functions_file: Path | None

    def missing(self) -> list[int]:
        jobs = range(len(Plan.stored_in(self.folder, {}).jobs))
        return [job for job in jobs if job_status(self.folder / str(job))[0] != "complete"]

    def run(self, numbers: Sequence[int], progress: Progress | None = None) -> None:
        plan, functions = (
            Plan.stored_in(self.folder, self.placement),
            load_functions(self.functions_file),
        )
        jobs = plan.jobs
        drawn = len(jobs) <= _MOST_JOBS_DRAWN or "figures" in self.placement
        for done, number in enumerate(numbers, start=1):
            folder = self.folder / str(number)
            shutil.rmtree(folder, ignore_errors=True)  # whatever an interrupted attempt left
            folder.mkdir()
            try:
                job = plan.prepare(jobs[number], functions)
                write_run(job.run(), folder, job.experiment.placement.figures if drawn else ())
            except Exception as error:
                reason = str(error) if isinstance(error, InputError) else repr(error)
                with suppress(OSError):
                    write_manifest(folder, "failed", error=reason)
            if progress:
                progress("Sweeping", done, len(numbers))

    def __call__(self, config: Any) -> None:
        self.run([config.job])

    def launch(self, numbers: Sequence[int], hydra_overrides: Sequence[str]) -> None:
        """Hand the jobs to one of Hydra's launchers."""
        from hydra._internal.hydra import Hydra
        from hydra._internal.utils import create_config_search_path
        from hydra.core.global_hydra import GlobalHydra
        from hydra.errors import HydraException

        hydra = Hydra.create_main_hydra2("sweep", create_config_search_path(str(CONF)))
        scratch = json.dumps((self.folder / "launcher").as_posix(), ensure_ascii=False)
        overrides = [
            *hydra_overrides,
            f"hydra.sweep.dir={scratch}",
            f"job={','.join(map(str, numbers))}",
        ]
        try:
            hydra.multirun("launch", self, overrides, with_log_configuration=False)
        except HydraException as error:
            raise InputError(
                f"{str(error).splitlines()[0]} The joblib and submitit launchers come with the "
                "extras of those names."
            ) from None
        finally:
            GlobalHydra.instance().clear()


def job_status(folder: Path) -> tuple[str, str]:
    """The status, and the reason for a failure."""
    try:
        manifest = read_manifest(folder)
    except InputError:
        return "failed", "The job did not finish. Run `resume` on the sweep's folder."
    return manifest["status"], manifest.get("error", "")
