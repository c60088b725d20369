"""Every feature at default settings beside its peer: small and large, API and command."""

import re
import sys
import warnings
from functools import partial

import numpy as np

import runner
from benchmarks.speed.by_hand import Job
from benchmarks.speed.process import command_cost, script_seconds
from benchmarks.speed.timing import chosen, seconds
from benchmarks.speed.workloads import WORKLOADS, Workload
from runner.model.library import LIBRARY, polynomial


def _job(experiment: dict) -> Job:
    result, model = runner.run(experiment), experiment.get("model")
    estimates, job = result.estimates, Job(experiment)
    if "diagnostics" in result.tables:
        job.precision = result.tables["diagnostics"]["ess_bulk"].min()
    elif experiment["method"] == "simulate":
        job.precision = estimates["mc_error"][0] / estimates["estimate"][0]
    if isinstance(model, str) and "data" in experiment:
        text = model.partition("= ")[2]
        curve = (LIBRARY | {"polynomial": polynomial(3)}).get(text.partition("(")[0])
        job.formula = curve.formula if curve else text
        # A value that we withhold, or that goes by label, is taken from elsewhere or is 1.
        values = estimates.groupby(estimates["name"].str.partition("[")[0])["estimate"].median()
        names = dict.fromkeys(re.findall(r"[a-z]\w*", job.formula))
        job.start = {name: values.fillna(1)[name] for name in names if name in values}
    return job


def _measure(workload: Workload, size: int, with_command: bool) -> tuple[float, ...]:
    """Our seconds and the ratio by the API, then by the command, and its peak memory."""
    experiment = workload.make(size)
    job, ours = _job(experiment), seconds(partial(runner.run, experiment), budget=0.3)
    with warnings.catch_warnings(action="ignore"):
        timed = seconds(partial(workload.peer, job), budget=0.3)
        whole = timed / workload.peer(job)
    if not with_command:
        return ours, whole / ours, np.nan, np.nan, np.nan
    command, peak = command_cost(experiment)
    script = script_seconds(workload.peer, job) + whole - timed
    return ours, whole / ours, command, script / command, peak


def _pair(values: np.ndarray) -> str:
    return ", ".join(f"{float(f'{each:.2g}'):g}" for each in values)


def results(only: str, with_command: bool = True) -> list[dict[str, str]]:
    rows = []
    for name in chosen(WORKLOADS, only):
        each = WORKLOADS[name]
        api, api_ratio, command, command_ratio, peak = np.transpose(
            [_measure(each, size, with_command) for size in (each.small, each.large)]
        )
        row = {
            "Feature": name,
            "Small, large": f"{each.small:,}, {each.large:,} {each.unit}",
            "Peer": each.peer.__doc__,
            "API (s)": _pair(api),
            "API ratio": _pair(api_ratio),
            "Command (s)": _pair(command),
            "Command ratio": _pair(command_ratio),
            "Peak (MB)": f"{peak[1]:.0f}",
        }
        rows.append((api_ratio[1], row))
        print(*row.values(), sep=" | ", file=sys.stderr)
    return [row for _, row in sorted(rows, key=lambda pair: pair[0])]
