"""The uncertain inputs, and their joint law: any margins, tied by a Gaussian copula."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from runner.config.keys.parameters import Parameter
from runner.data.table import Table
from runner.distributions.distribution import Distribution, empirical
from runner.distributions.family import make_distribution
from runner.distributions.fitting import maximum_likelihood
from runner.errors import located
from runner.execution import generator
from runner.execution.arrays import Array
from runner.methods.simulate.copula import correlation_of, square_root
from runner.methods.simulate.fitted_laws import FittedLaw
from runner.methods.simulate.scenario import Scenario
from runner.model.drawn import (
    argument_of,
    column_values,
    is_empirical,
    key_of,
    score_of,
    stated_law,
)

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
    # For an input that formulas make from a normal score or a key: the name of that.
    renamed: dict[str, str]
    # The arguments of laws that are fitted and then redrawn in time.
    constants: dict[str, float]

    @property
    def variables(self) -> list[str]:
        """The names that a set of draws has values for."""
        return [name for dimension in self.laws for name in self.members(dimension)]

    def members(self, dimension: str) -> list[str]:
        return (
            list(self.joint)
            if self.joint and dimension == JOINT
            else [self.renamed.get(dimension, dimension)]
        )

    def _with_joint(self, draws: Draws) -> Draws:
        rows = draws.pop(JOINT).astype(int) if self.joint else None
        own = {self.renamed.get(name, name): values for name, values in draws.items()}
        joint = {name: values[rows] for name, values in self.joint.items()}
        return own | joint | {name: np.array(value) for name, value in self.constants.items()}

    def correlated(self, normals: Array) -> Array:
        if self.correlation is None:
            return normals
        return np.einsum("ij,j...->i...", square_root(self.correlation), normals)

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


def _fitted(parameter: Parameter, table: Table | None) -> FittedLaw | None:
    if not parameter.column or is_empirical(parameter):
        return None
    column, values = column_values(parameter, table)
    return FittedLaw(
        parameter, values, maximum_likelihood(parameter.dist).fit_column(values, column)
    )


def _description(parameter: Parameter, fitted: FittedLaw | None, table: Table | None) -> str:
    if parameter.column and table is not None:
        column, values = column_values(parameter, table)
        source = f"{values.size:,} of the {len(table):,} rows of {column}"
        if fitted:
            return f"{_described(fitted.family, fitted.arguments, parameter)}, fitted to {source}"
        return f"empirical, from {source}"
    if parameter.dist:
        return _described(parameter.dist, parameter.arguments, parameter)
    ends = dict(zip(("low", "high"), parameter.bounded_range or (), strict=True))
    return _described("loguniform" if parameter.scale == "log" else "uniform", ends, parameter)


def _described(family: str, arguments: dict[str, Any], parameter: Parameter) -> str:
    limits = {
        key: v for key, v in (("min", parameter.min), ("max", parameter.max)) if np.isfinite(v)
    }
    listed = (
        f"{key} {v:.6g}" if isinstance(v, float) else f"{key} {v}"
        for key, v in (arguments | limits).items()
    )
    return f"{family}({', '.join(listed)})"


def dimensions_of(scenario: Scenario) -> list[str]:
    own = [JOINT, *scenario.model.unknowns] if scenario.joint else scenario.model.unknowns
    return list(dict.fromkeys([*own, *scenario.keyed]))


def inputs_of(scenario: Scenario, names: list[str]) -> Inputs:
    model, table = scenario.model, scenario.model.scope.table
    laws, descriptions, fitted, constants = {}, {}, {}, dict[str, float]()
    renamed = {name: score_of(name) for name in model.drawn if name in model.unknowns}
    renamed |= {name: key_of(name) for name in scenario.keyed}
    if scenario.joint:
        laws[JOINT] = empirical(np.arange(len(next(iter(scenario.joint.values()))), dtype=float))
    for name in model.unknowns:
        parameter = model.parameters[name]
        with located(f"parameters.{name}"):
            if law := _fitted(parameter, table):
                fitted[name] = law
            if name not in renamed:
                laws[name] = law.law_with(law.arguments) if law else stated_law(parameter, table)
            elif law:
                constants |= {argument_of(name, key): each for key, each in law.arguments.items()}
            descriptions[name] = _description(parameter, law, table)
    laws |= dict.fromkeys(renamed, make_distribution("normal", {"mean": 0.0, "sd": 1.0}))
    # Those between inputs that are redrawn in time act there.
    varying = {name for name, each in scenario.spec.parameters.items() if each.every}
    pairs = [each for each in scenario.spec.correlations if varying.isdisjoint(each[:2])]
    with located("correlations"):
        correlation_of(names, scenario.spec.correlations)
        correlation = correlation_of(names, pairs) if pairs else None
    return Inputs(
        names, laws, descriptions, correlation, scenario.joint, fitted, renamed, constants
    )
