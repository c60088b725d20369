"""Parameters that vary between subjects, normally on the scale that they are fitted on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from runner.config.keys.analysis import SPREAD_NAME, DataAnalysisSpec
from runner.config.keys.parameters import Parameter
from runner.errors import InputError, suggestion
from runner.execution.arrays import Array
from runner.formula.tree import ZERO, Node, apply, variable
from runner.model.equations import Equations
from runner.model.layout import ParameterLayout
from runner.model.noise import Noise
from runner.model.quantities import Quantity
from runner.model.rows import Groups


@dataclass(frozen=True, kw_only=True)
class RandomEffects:
    """A subject's parameters are the typical ones plus design @ root @ (standard normals)."""

    column: str
    # Of all the table's rows.
    subjects: Groups
    names: tuple[str, ...]
    is_correlated: bool
    # The parameters of a subject's likelihood, sigma included, and their noise in those terms.
    own: ParameterLayout
    noise: Noise
    # By such parameter and effect: 1 if the effect moves it.
    design: Array
    # What the user said of each spread.
    given: Mapping[str, Parameter]

    @cached_property
    def entries(self) -> tuple[Array, Array]:
        """The rows and columns of the root's free entries."""
        size = len(self.names)
        return np.tril_indices(size) if self.is_correlated else (np.arange(size), np.arange(size))

    @cached_property
    def _roots(self) -> dict[tuple[int, int], Node]:
        return {(i, j): variable(f"`root {i} {j}`") for i, j in zip(*self.entries, strict=True)}

    @cached_property
    def layout(self) -> ParameterLayout:
        """The population's parameters: those of `own`, and then the root's entries."""
        own, stated = self.own, [self.given.get(f"sd({n})", Parameter()) for n in self.names]
        ends = [(-np.inf, np.inf)] * len(self._roots)
        if not self.is_correlated:
            ends = [(p.min, p.max) if p.value is None else (p.value, p.value) for p in stated]
            ends = [(low if low > 0 else -high, high) for low, high in ends]
        lower, upper = zip(*ends, strict=True)
        return replace(
            own,
            names=(*own.names, *(each.value for each in self._roots.values())),
            logged=own.logged + (False,) * len(ends),
            lower=own.lower + lower,
            upper=own.upper + upper,
        )

    def root(self, point: Array) -> Array:
        """By row, column, an axis for the subjects, and trial."""
        root = np.zeros((len(self.names), len(self.names), 1, point.shape[1]))
        root[self.entries] = point[len(self.own) :, None]
        return root

    def _covariance(self, first: int, second: int) -> Node:
        pairs = (
            (self._roots.get((first, j)), self._roots.get((second, j))) for j in range(first + 1)
        )
        return sum((a * b for a, b in pairs if a and b), ZERO)

    @cached_property
    def sds(self) -> list[Quantity]:
        return [
            Quantity(
                f"sd({name})",
                self.layout,
                apply("sqrt", self._covariance(place, place)),
                remark="Of its logarithm." if self.is_logged(place) else "",
            )
            for place, name in enumerate(self.names)
        ]

    @cached_property
    def correlations(self) -> list[Quantity]:
        pairs = combinations(range(len(self.names)), 2) if self.is_correlated else ()
        return [
            Quantity(
                f"corr({self.names[i]}, {self.names[j]})",
                self.layout,
                self._covariance(i, j) / (self.sds[i].formula * self.sds[j].formula),
            )
            for i, j in pairs
        ]

    def is_logged(self, effect: int) -> bool:
        return self.own.logged[int(self.design[:, effect].argmax())]

    @cached_property
    def moved(self) -> set[str]:
        return {name for name, row in zip(self.own.names, self.design, strict=True) if row.any()}


def _members(name: str, equations: Equations, curve: list[str]) -> list[str]:
    members = equations.by_label[name].names if name in equations.by_label else [name]
    if name in equations.parameters and equations.parameters[name].value is not None:
        raise InputError(
            f"random: '{name}' is fixed. Name a fitted parameter; one with scale: log varies by a "
            "factor."
        )
    if not set(members) & set(curve):
        hint = suggestion(name, curve, "fitted parameters")
        raise InputError(f"random: '{name}' is not a fitted parameter of the curve. {hint}")
    return [each for each in members if each in curve]


def _given(spec: DataAnalysisSpec, effects: RandomEffects, priors: bool) -> dict[str, Parameter]:
    def key(name: str) -> str:
        kind, _, listed = name[:-1].partition("(")
        return f"{kind}({', '.join(sorted(each.strip() for each in listed.split(',')))})"

    known = {key(each.name): each.name for each in (*effects.sds, *effects.correlations)}
    given = {}
    for name, parameter in spec.parameters.items():
        if not SPREAD_NAME.fullmatch(name):
            continue
        if key(name) not in known:
            raise InputError(f"parameters.{name}: the spreads are {', '.join(known.values())}.")
        if parameter.dist and not priors:
            raise InputError(
                f"parameters.{name}: a fit needs a range or 'free', not a distribution."
            )
        low, high = (0, np.inf) if name.startswith("sd") else (-1, 1)
        is_held = parameter.value is not None or parameter.min > low or parameter.max < high
        if effects.is_correlated and is_held and (parameter.value is not None or not priors):
            raise InputError(f"parameters.{name}: correlated spreads cannot be fixed or bounded.")
        if min(parameter.max, parameter.value or 0) < 0 and name.startswith("sd"):
            raise InputError(f"parameters.{name}: it cannot be below zero.")
        given[known[key(name)]] = parameter
    return given


def random_effects(
    spec: DataAnalysisSpec,
    equations: Equations,
    subjects: Groups,
    layout: ParameterLayout,
    noise: Noise,
    scales: Mapping[str, Parameter],
    *,
    priors: bool,
) -> RandomEffects:
    """`layout` is the pooled fit's, and `scales` the sigmas that it leaves out."""
    ((column, chosen),) = spec.random.items()
    logs = {name: each.model_copy(update={"scale": "log"}) for name, each in scales.items()}
    extra = ParameterLayout.of(logs) if logs else ParameterLayout((), (), (), ())
    own = ParameterLayout(
        layout.names + extra.names,
        layout.logged + extra.logged,
        layout.lower + extra.lower,
        layout.upper + extra.upper,
        of_noise=(*layout.of_noise, *range(len(layout), len(layout) + len(extra))),
    )
    curve = list(own.names[: len(own) - len(own.of_noise)])
    names = tuple(dict.fromkeys(chosen.parameters))
    members = [_members(name, equations, curve) for name in names]
    effects = RandomEffects(
        column=column,
        subjects=subjects,
        names=names,
        is_correlated=chosen.correlated and len(names) > 1,
        own=own,
        noise=noise.mapped(own.formula),
        design=np.array([[name in each for each in members] for name in own.names], dtype=float),
        given={},
    )
    return replace(effects, given=_given(spec, effects, priors))
