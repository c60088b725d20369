"""A library curve's rules for its parameters, and the mirror images that restore them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from runner.execution.arrays import Array
from runner.formula.program import evaluate
from runner.formula.tree import Node, apply, substitute
from runner.model.layout import ParameterLayout
from runner.model.library import Convention
from runner.model.statistical import StatisticalModel


@dataclass(frozen=True)
class Rule:
    convention: Convention
    layout: ParameterLayout
    holds: Node
    # By parameter. It is empty if bounds or fixed values rule the image out.
    mirror: dict[int, Node]

    def is_broken(self, point: Array) -> Array:
        holds = evaluate(self.holds, self.layout.values(point))
        return np.broadcast_to(holds == 0, point.shape[1:])

    def mirrored(self, point: Array) -> Array:
        values, image = self.layout.values(point), point.copy()
        for index, formula in self.mirror.items():
            image[index] = evaluate(formula, values)
        return image


@dataclass(frozen=True)
class Conventions:
    rules: tuple[Rule, ...] = ()

    def is_broken(self, point: Array) -> Array:
        broken = np.zeros(point.shape[1:], dtype=bool)
        for rule in self.rules:
            broken |= rule.is_broken(point)
        return broken

    def restored(self, point: Array, groups: int = 1) -> Array:
        """Of `groups` curves with shared parameters, all or none take an image that moves those."""
        for rule in (rule for rule in self.rules if rule.mirror):
            broken = rule.is_broken(point)
            if groups > 1 and not rule.mirror.keys().isdisjoint(rule.layout.shared):
                broken = np.tile(broken.reshape(groups, -1).all(axis=0), groups)
            point = np.where(broken, rule.mirrored(point), point)
        return point

    @property
    def unmirrored(self) -> Conventions:
        """The rules that a search has to keep to, as no image restores them."""
        return replace(self, rules=tuple(rule for rule in self.rules if not rule.mirror))


def conventions_of(model: StatisticalModel) -> Conventions:
    equations, layout, rules = model.equations, model.layout, []
    use = equations.library
    for convention in use.curve.conventions if use else ():
        assert use
        formula = equations.library_formula(use, convention.rule)
        mirror = _mirror(model, convention)
        for tests in equations.for_each_label("", formula).values():
            holds = substitute(formula, tests)
            if holds.names <= set(layout.names):
                rules.append(Rule(convention, layout, layout.formula(holds), mirror))
    return Conventions(tuple(rules))


def _mirror(model: StatisticalModel, convention: Convention) -> dict[int, Node]:
    use, layout, mirror = model.equations.library, model.layout, {}
    assert use
    for name, text in convention.mirror.items():
        own = use.parameters[name].value
        if own not in layout.names or not _is_unconstrained(model, name, own):
            return {}
        index = layout.names.index(own)
        image = layout.formula(model.equations.library_formula(use, text))
        mirror[index] = apply("log", image) if layout.logged[index] else image
    return mirror


def _is_unconstrained(model: StatisticalModel, name: str, fitted_as: str) -> bool:
    """Whether it has no bounds or scale but those that the curve and the likelihood give it."""
    assert model.equations.library
    curve, given = model.equations.library.curve, model.parameters[fitted_as]
    allowed = [(-np.inf, np.inf), (0, 1) if name in curve.shares else model.noise.likelihood.limits]
    return (given.min, given.max) in allowed and (given.scale == "log") == (name in curve.positive)
