"""The uncertain inputs, and their joint law: any margins, tied by a Gaussian copula."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from runner.config.keys.parameters import Parameter
from runner.distributions.distribution import Distribution, bounded, empirical
from runner.distributions.family import make_distribution
from runner.distributions.fitting import maximum_likelihood
from runner.errors import InputError, suggestion
from runner.execution import generator
from runner.execution.arrays import Array
from runner.methods.simulate.fitted_laws import FittedLaw
from runner.methods.simulate.scenario import Scenario
from runner.model.equations import Equations
from runner.model.scope import located

Draws = dict[str, Array]
# The dimension that picks a row of the supplied draws.
JOINT = "draws_from"


@dataclass(frozen=True)
class Inputs:
    """`names` are the dimensions that are sampled; a scenario may fix some, and lack their law."""

    names: list[str]
    laws: dict[str, Distribution]
    descriptions: dict[str, str]
    # Of the underlying normals, in the order of `names`; None if they are independent.
    correlation: Array | None
    joint: dict[str, Array]
    fitted: dict[str, FittedLaw]

    @property
    def variables(self) -> list[str]:
        """The names that a set of draws has values for."""
        return [name for dimension in self.laws for name in self.members(dimension)]

    def members(self, dimension: str) -> list[str]:
        return list(self.joint) if self.joint and dimension == JOINT else [dimension]

    def _with_joint(self, draws: Draws) -> Draws:
        rows = draws.pop(JOINT).astype(int) if self.joint else None
        return draws | {name: values[rows] for name, values in self.joint.items()}

    def correlated(self, normals: Array) -> Array:
        if self.correlation is None:
            return normals
        values, vectors = np.linalg.eigh(self.correlation)
        root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
        return np.einsum("ij,j...->i...", root, normals)

    def from_correlated(self, normals: Array) -> Draws:
        rows = zip(self.names, normals, strict=True)
        return self._with_joint(
            {name: self.laws[name].from_normal(row) for name, row in rows if name in self.laws}
        )

    def from_normal(self, normals: Array) -> Draws:
        return self.from_correlated(self.correlated(normals))

    def from_uniform(self, uniforms: Array) -> Draws:
        if self.correlation is not None:
            return self.from_normal(special.ndtri(uniforms))
        rows = zip(self.names, uniforms, strict=True)
        return self._with_joint(
            {name: self.laws[name].from_uniform(row) for name, row in rows if name in self.laws}
        )

    def random(self, seed: int, block: Sequence[int], size: int) -> Draws:
        streams = {name: generator(seed, name, *block) for name in self.names}
        if self.correlation is not None:
            return self.from_normal(
                np.array([each.standard_normal(size) for each in streams.values()])
            )
        return self._with_joint(
            {name: law.draw(streams[name], size) for name, law in self.laws.items()}
        )

    def echo(self) -> pd.DataFrame:
        """What each distribution comes to, so that a misread argument shows."""
        laws = {
            n: empirical(self.joint[n]) if n in self.joint else self.laws[n] for n in self.variables
        }
        z = np.linspace(-8, 8, 3201)
        weights = np.exp(-(z**2) / 2) / np.exp(-(z**2) / 2).sum()
        rows = [
            (
                name,
                self.descriptions.get(name, "draws_from"),
                law.mean if law.mean is not None else weights @ law.from_normal(z),
                *law.from_uniform(np.array([0.05, 0.5, 0.95])),
            )
            for name, law in laws.items()
        ]
        return pd.DataFrame(rows, columns=["name", "distribution", "mean", "p5", "median", "p95"])


def _law(model: Equations, parameter: Parameter) -> tuple[Distribution, str, FittedLaw | None]:
    family, arguments = parameter.dist, parameter.arguments
    if not parameter.column:
        law = parameter.distribution()
        if law is None:
            raise InputError("a simulation needs a number, a range or a distribution here.")
        if not family:
            family = "loguniform" if parameter.scale == "log" else "uniform"
            arguments = dict(zip(("low", "high"), parameter.bounded_range or (), strict=True))
        return law, _described(family, arguments, parameter), None
    table = model.scope.table
    if table is None:
        raise InputError(f"the column '{parameter.column}' needs data. Give a file's path.")
    column = table.require(parameter.column, "column")
    values = table.numbers(column)
    values = values[~np.isnan(values)]
    source = f"{values.size:,} of the {len(table):,} rows of {column}"
    if not values.size:
        raise InputError(f"the column '{column}' has no values.")
    if str(family).lower() == "empirical":
        return (
            bounded(empirical(values), parameter.min, parameter.max),
            f"empirical, from {source}",
            None,
        )
    arguments = maximum_likelihood(family).fit_column(values, column)
    law = make_distribution(str(family), arguments, parameter.min, parameter.max)
    return (
        law,
        f"{_described(str(family), arguments, parameter)}, fitted to {source}",
        FittedLaw(parameter, values, arguments),
    )


def _described(family: str, arguments: dict[str, Any], parameter: Parameter) -> str:
    limits = {
        key: v for key, v in (("min", parameter.min), ("max", parameter.max)) if np.isfinite(v)
    }
    listed = (
        f"{key} {v:.6g}" if isinstance(v, float) else f"{key} {v}"
        for key, v in (arguments | limits).items()
    )
    return f"{family}({', '.join(listed)})"


def _correlation(names: list[str], pairs: Sequence[tuple[str, str, float]]) -> Array | None:
    if not pairs:
        return None
    matrix, given = np.eye(len(names)), set()
    for first, second, rank in pairs:
        if unknown := {first, second} - set(names):
            name = min(unknown)
            raise InputError(
                f"'{name}' is not an uncertain input in use. {suggestion(name, names, 'inputs')}"
            )
        if first == second or frozenset((first, second)) in given:
            raise InputError(f"the pair {first}, {second} must be two inputs, given once.")
        given.add(frozenset((first, second)))
        i, j = names.index(first), names.index(second)
        # The correlation of two normals whose rank correlation is `rank`.
        matrix[i, j] = matrix[j, i] = 2 * np.sin(np.pi * rank / 6)
    values, vectors = np.linalg.eigh(matrix)
    if values[0] < -1e-10:
        culprits = ", ".join(np.array(names)[np.abs(vectors[:, 0]) > 0.05])
        raise InputError(
            f"those among {culprits} are impossible together (the matrix is not positive "
            "semi-definite). A pair that is not listed counts as 0; list it, or weaken the others."
        )
    return matrix


def dimensions_of(scenario: Scenario) -> list[str]:
    return [JOINT, *scenario.model.unknowns] if scenario.joint else scenario.model.unknowns


def inputs_of(scenario: Scenario, names: list[str]) -> Inputs:
    model, laws, descriptions, fitted = scenario.model, {}, {}, {}
    if scenario.joint:
        laws[JOINT] = empirical(np.arange(len(next(iter(scenario.joint.values()))), dtype=float))
    for name in model.unknowns:
        with located(f"parameters.{name}"):
            laws[name], descriptions[name], fitted[name] = _law(model, model.parameters[name])
    with located("correlations"):
        return Inputs(
            names,
            laws,
            descriptions,
            _correlation(names, scenario.spec.correlations),
            scenario.joint,
            {name: law for name, law in fitted.items() if law},
        )
