"""Inputs that are formulas of a normal score: their arguments vary, or they are redrawn in time."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from runner.config.keys.parameters import Parameter
from runner.data.table import Table
from runner.distributions.distribution import Distribution, bounded, empirical
from runner.distributions.family import make_distribution
from runner.distributions.fitting import maximum_likelihood
from runner.errors import InputError, located
from runner.execution.arrays import Array
from runner.formula.tree import Node, variable
from runner.formula.user import PythonFunction


def score_of(name: str) -> str:
    return f"`score of {name}`"


def key_of(name: str) -> str:
    return f"`key of {name}`"


def argument_of(name: str, argument: str) -> str:
    """A fitted law's arguments are inputs, so that their error can be carried through."""
    return f"`{argument} of {name}`"


def is_empirical(parameter: Parameter) -> bool:
    return bool(parameter.column) and str(parameter.dist).lower() == "empirical"


def column_values(parameter: Parameter, table: Table | None) -> tuple[str, Array]:
    if table is None:
        raise InputError(f"the column '{parameter.column}' needs data. Give a file's path.")
    column = table.require(str(parameter.column), "column")
    values = table.numbers(column)
    if np.isnan(values).all():
        raise InputError(f"the column '{column}' has no values.")
    return column, values[~np.isnan(values)]


def stated_law(parameter: Parameter, table: Table | None) -> Distribution:
    """Of any input but one whose law is fitted, or has formulas."""
    if is_empirical(parameter):
        return bounded(empirical(column_values(parameter, table)[1]), parameter.min, parameter.max)
    law = parameter.distribution()
    if law is None:
        raise InputError("a simulation needs a number, a range or a distribution here.")
    return law


@dataclass(frozen=True, eq=False)
class _OfScore:
    name: str
    parameter: Parameter
    varying: tuple[str, ...]

    def _law(self, *arguments: Array) -> Distribution:
        each = self.parameter
        given = each.arguments | dict(zip(self.varying, arguments, strict=True))
        with located(f"parameters.{self.name}"):
            return make_distribution(str(each.dist), given, each.min, each.max)

    def __call__(self, score: Array, *arguments: Array) -> Array:
        law = self._law(*arguments)
        return (
            law.from_normal(score) if any(map(np.ndim, arguments)) else law.from_many_normals(score)
        )


def drawn_formula(
    name: str, parameter: Parameter, arguments: Mapping[str, Node], table: Table | None
) -> Node:
    """`arguments` are those that were given as formulas."""
    score = variable(score_of(name))
    if parameter.column and not is_empirical(parameter):
        fitted = maximum_likelihood(str(parameter.dist)).names
        arguments = {key: variable(argument_of(name, key)) for key in fitted}
    if not arguments:
        return Node(
            "user", (score,), PythonFunction(name, stated_law(parameter, table).from_many_normals)
        )
    of_score = _OfScore(name, parameter, tuple(arguments))
    return Node("user", (score, *arguments.values()), PythonFunction(name, of_score))
