"""Run an experiment through the command, as a user would, and measure the process."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import psutil
import yaml

from benchmarks.speed.by_hand import Job


def script_seconds(peer: Callable[[Job], float], job: Job) -> float:
    with tempfile.TemporaryDirectory() as folder:
        if "data" in job.experiment:
            job.data.to_csv(Path(folder, "data.csv"), index=False)
            job = replace(job, experiment=job.experiment | {"data": None})
        Path(folder, "job").write_bytes(pickle.dumps((peer, job)))
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
        command, start = [sys.executable, "-m", "benchmarks.speed.by_hand", "job"], perf_counter()
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
        return perf_counter() - start


def command_cost(experiment: dict, cold: bool = False) -> tuple[float, float]:
    """Seconds and peak megabytes, reading, figures and report included.

    `cold` gives it an empty cache of compiled kernels, as on the first run after installing.
    """
    with tempfile.TemporaryDirectory() as folder:
        if "data" in experiment:
            experiment["data"].to_csv(Path(folder, "data.csv"), index=False)
            experiment = experiment | {"data": "data.csv"}
        Path(folder, "study.yaml").write_text(yaml.safe_dump(experiment), encoding="utf-8")
        environment = os.environ | ({"NUMBA_CACHE_DIR": folder} if cold else {})
        start, peak = perf_counter(), 0
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = psutil.Popen(
            [sys.executable, "-m", "runner", "study.yaml"], cwd=folder, env=environment, **quiet
        )
        while True:
            try:
                peak = max(peak, process.memory_info().rss)
                status = process.wait(0.01)
            except psutil.TimeoutExpired:
                continue
            if status:
                raise RuntimeError(f"the command failed on {experiment}")
            return perf_counter() - start, peak / 1e6
