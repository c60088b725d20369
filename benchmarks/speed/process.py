"""Run an experiment through the command, as a user would, and measure the process."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import psutil
import yaml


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
