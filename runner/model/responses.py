"""What is fitted: the model's lines with a column on the left, and an ODE's observed states."""

from dataclasses import replace

import numpy as np

from runner.config.keys.analysis import DataAnalysisSpec
from runner.dynamics.observed import at_times
from runner.dynamics.system import SUBJECT, TIME, System
from runner.errors import InputError, suggestion
from runner.execution.arrays import Array
from runner.formula.functions import COMPARISONS
from runner.formula.tree import find, substitute, variable, walk
from runner.model.equations import Response
from runner.model.events import Records, events_of
from runner.model.fitted_reducers import solve_reducers, solve_reducers_of_a_curve
from runner.model.forcing import series_of
from runner.model.problem import Problem
from runner.model.rows import Groups, groups_of


def _check_is_on_every_row(column: str, values: Array, times: Array) -> None:
    """Each row is solved with its own value, so a later row with none would have had no dose."""
    is_given = np.nan_to_num(values) != 0
    given_at, others_at = (
        np.unique(times[rows & ~np.isnan(times)]) for rows in (is_given, ~is_given)
    )
    is_earlier = given_at.size and others_at.size and given_at.max() < others_at.max()
    if is_earlier and (given_at.size == 1 or given_at.size < others_at.size / 2):
        raise InputError(
            f"model: '{column}' is zero or empty in the later rows, which would be solved without "
            f"it. Repeat it on every row or, if it is a dose, start the state at 0 and add "
            f"events: [{{where: {column} > 0, add: {{STATE: {column}}}}}]."
        )


def _system(problem: Problem[DataAnalysisSpec], time: str, groups: Groups) -> System:
    spec, model, table = problem.spec, problem.equations, problem.table
    ode, times = model.ode, table.numbers(time, is_time=True)
    if np.fmin.reduce(times) < ode.start:
        raise InputError(
            f"time: some rows of '{time}' come before {ode.start:g}, the time of the initial "
            "values."
        )
    labels = [*spec.group, *filter(None, [spec.subject_column or spec.cluster_column])]
    events = events_of(model, spec.events, Records(time, groups_of(table, labels, "group")))
    formulas = [*ode.rates.values(), *ode.initial.values()]
    if find("over_time", *formulas) or find("reduce", *formulas):
        raise InputError("model: the equations of a state cannot hold a reducer.")
    for test in (node for node in walk(*formulas) if node.op in COMPARISONS):
        if unknown := test.names & set(model.unknowns):
            name = min(unknown)
            raise InputError(
                f"model: '{name}' moves a switch in the ODE, which cannot be fitted. Fix it, or "
                "smooth the switch with tanh."
            )
    system, sources = System(ode.rates, ode.initial, ode.start, ode.is_recurrence, [], events), []
    for column in sorted(filter(model.scope.is_data, system.inputs - {SUBJECT.value})):
        if not (spec.forcing and any(column in rate.names for rate in ode.rates.values())):
            _check_is_on_every_row(column, model.scope.values(column), times)
    in_rates = frozenset().union(*(each.names for each in ode.rates.values()))
    for column in sorted(filter(model.scope.is_data, in_rates)):
        values = model.scope.values(column)
        if spec.forcing and np.fmin.reduce(values) < np.fmax.reduce(values):
            sources.append(
                series_of(model.scope, column, spec.forcing, ode.start, np.fmax.reduce(times))
            )
        elif len(np.unique([groups.codes, np.nan_to_num(values)], axis=1).T) > max(
            len(values) / 2, len(groups)
        ):
            raise InputError(
                f"forcing: the column '{column}' changes from row to row. If it drives the ODE "
                f"over time, add forcing: {time}."
            )
    return system.driven_by(sources)


def _observed_states(problem: Problem[DataAnalysisSpec], groups: Groups) -> list[Response]:
    spec, model, table = problem.spec, problem.equations, problem.table
    if spec.time is None:
        raise InputError("time: name the column that holds the times of the observations.")
    time = table.require(spec.time, "time")
    system = _system(problem, time, groups)
    explicit = frozenset().union(*(each.observed.names for each in model.responses))
    columns = {state: table.find(state) for state in system.rates}
    responses = model.responses + [
        Response(variable(column), variable(state), column)
        for state, column in columns.items()
        if column
        and column != time
        and column not in explicit
        and (column == state or not model.responses)
    ]
    if not responses:
        raise InputError(
            f"model: no state has a column in {table.source}. Say what was measured, as in conc = "
            f"{next(iter(system.rates))}."
        )
    in_lines = frozenset().union(*(each.predicted.names for each in responses))
    if driving := in_lines & (system.moving - {TIME.value, *system.rates}):
        name = min(driving)
        raise InputError(
            f"model: '{name}' drives the ODE, so it cannot also stand in a fitted line."
        )
    # From here on, a state's name means its column, as it does in weights.
    for name in (*system.rates, "t"):
        model.scope.meanings.pop(name, None)
    solved = at_times(system, variable(time), model.unknowns)
    solve_reducers(problem, system, table.numbers(time, is_time=True))
    return [replace(each, predicted=substitute(each.predicted, solved)) for each in responses]


def responses_of(problem: Problem[DataAnalysisSpec], groups: Groups) -> list[Response]:
    model, table = problem.equations, problem.table
    responses = _observed_states(problem, groups) if model.ode.rates else model.responses
    if problem.spec.events and not model.ode.rates:
        raise InputError(
            "events: they change the states of an ODE or a recurrence, and there is none."
        )
    if not model.ode.rates and problem.spec.time and find("over_time", *model.definitions.values()):
        solve_reducers_of_a_curve(problem)
    if not responses:
        if not model.definitions:
            raise InputError("model: give the equation to fit, such as y = a + b*x.")
        name = next(iter(model.definitions))
        hint = suggestion(name, table.columns, "columns")
        raise InputError(f"model: {table.source} has no column '{name}' to fit. {hint}")
    for response in responses:
        if response.predicted.names.isdisjoint(model.unknowns):
            raise InputError(
                f"model: the line for {response.label} has nothing to fit. Give a parameter a "
                "range or 'free' or, to define a quantity, use a name that is not a column."
            )
    return responses
