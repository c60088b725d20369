"""What is fitted: the model's lines with a column on the left, and an ODE's observed states."""

from dataclasses import replace

import numpy as np

from runner.config.keys.analysis import DataAnalysisSpec
from runner.dynamics.observed import at_times
from runner.dynamics.system import System
from runner.errors import InputError, suggestion
from runner.formula.functions import COMPARISONS
from runner.formula.tree import find, substitute, variable, walk
from runner.model.equations import Response
from runner.model.forcing import series_of
from runner.model.problem import Problem
from runner.model.rows import Groups


def _system(problem: Problem[DataAnalysisSpec], time: str, groups: Groups) -> System:
    spec, model, table = problem.spec, problem.equations, problem.table
    ode, times = model.ode, table.numbers(time, is_time=True)
    if np.fmin.reduce(times) < ode.start:
        raise InputError(
            f"time: some rows of '{time}' come before {ode.start:g}, the time of the initial "
            "values."
        )
    formulas = [*ode.rates.values(), *ode.initial.values()]
    if find("over_time", *formulas, *model.definitions.values()) or find("reduce", *formulas):
        raise InputError(
            "model: a fitted ODE cannot use reducers. Use draws_from in a simulation for those."
        )
    for test in (node for node in walk(*formulas) if node.op in COMPARISONS):
        if unknown := test.names & set(model.unknowns):
            name = min(unknown)
            raise InputError(
                f"model: '{name}' moves a switch in the ODE, which cannot be fitted. Fix it, or "
                "smooth the switch with tanh."
            )
    system = System(ode.rates, ode.initial, ode.start)
    in_rates = frozenset().union(*(each.names for each in ode.rates.values()))
    for column in sorted(filter(model.scope.is_data, in_rates)):
        values = model.scope.values(column)
        if spec.forcing and np.fmin.reduce(values) < np.fmax.reduce(values):
            system.forcing[column] = series_of(
                model.scope, column, spec.forcing, ode.start, np.fmax.reduce(times)
            )
        elif len(np.unique([groups.codes, np.nan_to_num(values)], axis=1).T) > max(
            len(values) / 2, len(groups)
        ):
            raise InputError(
                f"forcing: the column '{column}' changes from row to row. If it drives the ODE "
                f"over time, add forcing: {time}."
            )
    return system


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
    if driving := in_lines & system.forcing.keys():
        name = min(driving)
        raise InputError(
            f"model: '{name}' drives the ODE, so it cannot also stand in a fitted line."
        )
    # From here on, a state's name means its column, as it does in weights.
    for name in (*system.rates, "t"):
        model.scope.meanings.pop(name, None)
    solved = at_times(system, variable(time), model.unknowns)
    return [replace(each, predicted=substitute(each.predicted, solved)) for each in responses]


def responses_of(problem: Problem[DataAnalysisSpec], groups: Groups) -> list[Response]:
    model, table = problem.equations, problem.table
    responses = _observed_states(problem, groups) if model.ode.rates else model.responses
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
