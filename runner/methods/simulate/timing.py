"""Put together what changes with time in a simulation."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from runner.config.keys.simulate import SimulateSpec
from runner.dynamics.solver import Dynamics
from runner.dynamics.sources import Redrawn, Source
from runner.dynamics.system import TIME, System
from runner.dynamics.timeline import MAX_STOPS
from runner.errors import InputError, located
from runner.formula.tree import Node, find, walk
from runner.formula.user import RNG_KEY
from runner.methods.simulate.copula import correlation_of, square_root
from runner.model.drawn import key_of, score_of
from runner.model.equations import Equations
from runner.model.events import Records, events_of
from runner.model.forcing import resampled, series_of
from runner.model.problem import Problem


def _redrawn(problem: Problem[SimulateSpec], start: float, end: float) -> list[Source]:
    """One source for each length of interval."""
    model, sources = problem.equations, list[Source]()
    every = {name: each for name in model.unknowns if (each := model.parameters[name].every)}
    for first, second, _ in problem.spec.correlations:
        if {first, second} <= set(model.unknowns) and every.get(first) != every.get(second):
            raise InputError(f"correlations: {first} and {second} must be drawn equally often.")
    scores = {score_of(name) for name in every}
    for name in (n for n in model.drawn if n in model.unknowns and n not in every):
        if model.scope.meanings[name].names & scores:
            raise InputError(f"parameters.{name}: its arguments change in time, so it needs every.")
    for length, members in groupby(sorted(every, key=every.__getitem__), every.__getitem__):
        names = list(members)
        if (end - start) / length > MAX_STOPS:
            raise InputError(f"parameters.{names[0]}: every gives over {MAX_STOPS:,} intervals.")
        pairs = [each for each in problem.spec.correlations if set(each[:2]) <= set(names)]
        kept = np.array([model.parameters[name].autocorrelation for name in names])
        with located("correlations"):
            correlation = correlation_of(names, pairs)
        # What each interval must add for the correlations to stay as they began.
        added = correlation * (1 - np.outer(kept, kept))
        if np.linalg.eigvalsh(added)[0] < -1e-10:
            raise InputError(
                f"correlations: those among {', '.join(names)} are too strong for inputs whose "
                "autocorrelations differ so much."
            )
        sources.append(
            Redrawn(
                names=[*map(score_of, names)],
                keys=[*map(key_of, names)],
                every=length,
                start=start,
                end=end,
                autocorrelations=kept,
                first_root=square_root(correlation),
                root=square_root(added),
            )
        )
    return sources


def _forcing(
    problem: Problem[SimulateSpec], names: set[str], start: float, end: float
) -> list[Source]:
    scope, spec = problem.equations.scope, problem.spec.forcing
    columns = [series_of(scope, n, spec, start, end) for n in sorted(names) if scope.is_data(n)]
    if not (spec and spec.resample):
        return [*columns]
    if not columns:
        raise InputError("forcing.resample: the model uses no column of the data.")
    return [resampled(columns, spec.resample, start, end)]


def _check_random_calls(formulas: Sequence[Node], model: Equations) -> None:
    """Such a call has one generator for each draw, which would give the same noise at each time."""
    once = {
        node
        for each in model.definitions.values()
        if each.names.isdisjoint({TIME.value, *model.ode.rates})
        for node in walk(each)
    }
    for node in walk(*formulas):
        if RNG_KEY in node.args and node not in once:
            raise InputError(
                f"model: {node.value.name}() asks for rng, so it is called once for each draw and "
                "cannot change with time. Give it a line of its own or, for noise at each step, "
                "use an input with every."
            )


def _check_euler_step(system: System, dt: float, end: float) -> None:
    for source in system.sources:
        knots = source.knots(system.start, end)
        if len(knots) > 1 and (usual := np.median(np.diff(knots))) < dt * (1 - 1e-9):
            raise InputError(f"dt: steps of {dt:g} would skip inputs that change every {usual:g}.")


def dynamics_of(problem: Problem[SimulateSpec], formulas: Sequence[Node]) -> Dynamics | None:
    """`formulas` are those outside the model."""
    model, spec, ode = problem.equations, problem.spec, problem.equations.ode
    reducers = find("over_time", *model.definitions.values(), *formulas)
    varies = any(model.parameters[name].every for name in model.unknowns)
    if not (ode.rates or varies or spec.events or (reducers and spec.time is not None)):
        return None
    if spec.time is None:
        raise InputError("time: a model that changes with time needs its span, such as time: 60.")
    opens, end = spec.time if isinstance(spec.time, list) else (ode.start, spec.time)
    start = ode.start if ode.rates else opens
    if not start <= opens < end:
        raise InputError(
            f"time: the span must lie after {start:g}, the time of the initial values."
        )
    if ode.is_recurrence and spec.solver == "euler":
        raise InputError("solver: a recurrence takes its own whole steps. Leave solver at auto.")
    for state, value in ode.initial.items():
        if find("over_time", value, ode.rates[state]) or find("reduce", value, ode.rates[state]):
            raise InputError(f"model: the equations of {state} cannot hold a reducer.")
    events = events_of(model, spec.events, Records(spec.forcing.time if spec.forcing else None))
    system = System(ode.rates, ode.initial, start, ode.is_recurrence, [], events)
    changes = (each for event in events for each in event.changes.values())
    in_time = [*ode.rates.values(), *changes, *(each.args[0] for each in reducers)]
    _check_random_calls(in_time, model)
    at_one_time = [*ode.initial.values(), *(event.time for event in events)]
    used = system.inputs.union(*(each.names for each in reducers))
    for name in frozenset().union(*(each.names for each in at_one_time)):
        if model.scope.is_data(name):
            raise InputError(
                f"model: an initial value, or an event's time, cannot use the column '{name}'."
            )
    system = system.driven_by(
        [*_forcing(problem, used, start, end), *_redrawn(problem, start, end)]
    )
    if any(each.names & system.stepwise for each in at_one_time):
        raise InputError(
            "model: an initial value, or an event's time, cannot use an input with every."
        )
    if spec.solver == "euler" and spec.dt:
        _check_euler_step(system, spec.dt, end)
    return Dynamics(system, opens, end, spec.rtol, spec.dt if spec.solver == "euler" else None)
