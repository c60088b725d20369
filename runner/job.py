"""One experiment, from settings to record. The command and the API both come through here."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from time import perf_counter
from typing import Any, Protocol

import numpy as np

from runner.config.bundled import method_builder
from runner.config.draft import Draft
from runner.config.experiment import Experiment, resolve
from runner.config.keys.experiment import Placement, Spec
from runner.errors import InputError, located, nearest_choice, suggestion
from runner.execution import Executor, Progress
from runner.execution.blas import one_blas_thread
from runner.execution.cluster import on_cluster
from runner.model.problem import Problem, build_problem
from runner.results.findings import Findings
from runner.results.groups import groups_table
from runner.results.record import Record
from runner.results.upstream import Supplied, supplied_draws

Functions = Mapping[str, Callable[..., Any]]


class Method(Protocol):
    """Made from a problem, which it checks; nothing heavy happens before `run`."""

    def run(self, executor: Executor) -> Findings: ...


@dataclass(frozen=True)
class Job:
    experiment: Experiment
    problem: Problem[Spec]
    method: Method
    origin: str
    notes: list[str]
    setup_seconds: float

    def run(self, progress: Progress | None = None) -> Record:
        placement = self.experiment.placement
        started, clock = datetime.now(UTC), perf_counter()
        try:
            with (
                _executor(placement, progress) as executor,
                one_blas_thread(),
                np.errstate(all="ignore"),
            ):
                findings = self.method.run(executor)
        except InputError as error:
            raise InputError(f"{self.origin}{error}") from error.__cause__
        if getattr(self.problem.spec, "group", None):
            by_group = groups_table(findings.estimates)
            findings.tables |= {} if by_group is None else {"groups": by_group}
        table = self.problem.equations.scope.table
        findings.notes[:0] = [*self.notes, *(table.notes if table is not None else ())]
        provenance = {
            "started": started.isoformat(timespec="seconds"),
            "placement": placement.model_dump() | {"workers": executor.workers},
            "functions": sorted(self.problem.equations.scope.functions),
            "timings": {"setup_seconds": self.setup_seconds, "run_seconds": perf_counter() - clock},
        }
        return Record(
            findings, _resolved(self.problem.spec), provenance, self.problem.inputs_to_keep()
        )


def _executor(placement: Placement, progress: Progress | None) -> AbstractContextManager[Executor]:
    threads = Executor(placement.workers, progress)
    if placement.executor == "local" and not placement.scheduler:
        return nullcontext(threads)
    return on_cluster(placement.scheduler, threads.workers, progress)


def _supplied(experiment: Experiment, functions: Functions | None) -> Supplied | None:
    source = getattr(experiment.spec, "draws_from", None)
    if source is None:
        return None
    placement = experiment.placement.model_dump()
    with located("draws_from"):
        return supplied_draws(
            source, lambda draft: prepare(draft, placement, functions).run().findings
        )


def prepare(draft: Draft, overrides: Mapping[str, Any], functions: Functions | None = None) -> Job:
    clock = perf_counter()
    try:
        experiment = resolve(draft, overrides)
        with np.errstate(all="ignore"):
            problem = build_problem(
                experiment.spec, functions or {}, _supplied(experiment, functions)
            )
            method = method_builder(experiment.target)(problem)
        notes = [*experiment.notes, *_unused_parameters(experiment, problem)]
    except InputError as error:
        raise InputError(f"{draft.origin}{error}") from error.__cause__
    return Job(experiment, problem, method, draft.origin, notes, perf_counter() - clock)


def _unused_parameters(experiment: Experiment, problem: Problem[Spec]) -> list[str]:
    equations, notes = problem.equations, []
    in_use = [name for name in equations.parameters if name not in equations.unused]
    for name in equations.unused:
        # An override that changes nothing, or a near miss of a library name, is a slip.
        near_miss = equations.library_uses and nearest_choice(name, in_use)
        if name in experiment.added_parameters or near_miss:
            hint = suggestion(name, in_use, "parameters in use")
            raise InputError(f"parameters.{name}: no formula uses this name. {hint}")
        notes.append(f"The parameter '{name}' is unused: no formula mentions it.")
    return notes


def _resolved(spec: Spec) -> dict[str, Any]:
    """The settings as config.yaml will hold them."""
    config = spec.model_dump(exclude={"data": {"frame", "columns"}}, exclude_none=True)
    config = {key: config.get(key) for key in type(spec).model_fields}
    if spec.data and spec.data.path is None:
        config["data"]["verbatim"] = True
    return config
