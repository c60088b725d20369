"""Time reducers of a fitted model, such as a peak or an area, as functions of its parameters."""

from dataclasses import dataclass

import numpy as np

from runner.config.keys.analysis import DataAnalysisSpec
from runner.dynamics.outputs import Outputs
from runner.dynamics.requests import changing_names
from runner.dynamics.solver import Dynamics
from runner.dynamics.system import TIME, System
from runner.errors import located
from runner.execution.arrays import Array, Values
from runner.formula.tree import Node, find, replace, substitute, variable
from runner.formula.user import PythonFunction
from runner.model.problem import Problem

# Their derivatives are differences, so the solver's error must lie far below the step.
_RTOL, _STEP = 1e-10, 1e-4


@dataclass(frozen=True, eq=False)
class Reduced:
    outputs: Outputs
    inputs: list[str]

    def __call__(self, *arguments: Values) -> Array:
        arrays = np.broadcast_arrays(*arguments)
        values = {name: each.ravel() for name, each in zip(self.inputs, arrays, strict=True)}
        return self.outputs(values, arrays[0].size)[0].reshape(arrays[0].shape)


def is_reduced(node: Node) -> bool:
    return node.op == "user" and isinstance(node.value.function, Reduced)


def solve_reducers(problem: Problem[DataAnalysisSpec], system: System, times: Array) -> None:
    """In the definitions. They run from the start to the last time in the data."""
    definitions = problem.equations.definitions
    dynamics, solved = Dynamics(system, system.start, np.fmax.reduce(times), _RTOL), {}
    for reducer in find("over_time", *definitions.values()):
        inputs = sorted((system.inputs | reducer.names) - system.moving)
        if inputs and not changing_names(reducer, system):
            with located("model"):
                reduced = Reduced(Outputs([reducer], dynamics), inputs)
            function = PythonFunction(reducer.value, reduced, relative_step=_STEP)
            solved[reducer] = Node("user", tuple(map(variable, inputs)), function)
    definitions |= {name: replace(formula, solved) for name, formula in definitions.items()}


def solve_reducers_of_a_curve(problem: Problem[DataAnalysisSpec]) -> None:
    """With no states, the column of times stands for t."""
    definitions, table = problem.equations.definitions, problem.table
    column = table.require(str(problem.spec.time), "time")
    times, reducers = table.numbers(column, is_time=True), find("over_time", *definitions.values())
    in_time = {each: substitute(each, {column: TIME}) for each in reducers}
    definitions |= {name: replace(formula, in_time) for name, formula in definitions.items()}
    solve_reducers(problem, System({}, {}, np.fmin.reduce(times)), times)
