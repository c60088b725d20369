"""The numbers that a fit reports: its parameters, and what is defined from them."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from runner.config.keys.analysis import DataAnalysisSpec
from runner.dynamics.system import SUBJECT
from runner.errors import InputError
from runner.execution.arrays import Array, Values
from runner.formula.calculus import derivative
from runner.formula.calls import bound
from runner.formula.program import Program, evaluate
from runner.formula.roots import UNKNOWN, lowest_root
from runner.formula.tree import (
    ONE,
    ZERO,
    Node,
    apply,
    find,
    number,
    replace,
    substitute,
    variable,
    walk,
)
from runner.model.equations import Equations, LibraryUse
from runner.model.fitted_reducers import is_reduced
from runner.model.layout import ParameterLayout
from runner.model.observations import Observations

_BASE = variable("`base`")
MAX_CONDITIONS = 100


@dataclass(frozen=True)
class Quantity:
    name: str
    layout: ParameterLayout
    # In working coordinates, as is the condition under which the quantity has a meaning.
    formula: Node
    applies: Node = ONE
    is_parameter: bool = False
    # A place on the x axis, which the data should reach.
    is_landmark: bool = False
    remark: str = ""
    # The groups that have it, if not all do.
    groups: tuple[int, ...] | None = None

    @cached_property
    def base(self) -> Node:
        """What the interval is found for; the quantity is a function of this alone."""
        if len(self.formula.names) == 1:
            return variable(*self.formula.names)
        return self.formula.args[0] if self.formula.op == "exp" else self.formula

    @property
    def base_is_logarithm(self) -> bool:
        return self.base is not self.formula and any(
            node.op == "exp" and node.args[0] is self.base for node in walk(self.formula)
        )

    @property
    def bounds(self) -> Array:
        """A parameter's hard bounds."""
        if not self.is_parameter:
            return np.array([-np.inf, np.inf])
        (place,) = self.layout.places(self.formula.names)
        return self.of_base(np.array([self.layout.lower[place], self.layout.upper[place]]))

    def of_base(self, base: Array) -> Array:
        return np.asarray(evaluate(replace(self.formula, {self.base: _BASE}), {_BASE.value: base}))

    def slope_in_base(self, base: Array) -> Array:
        slope = derivative(replace(self.formula, {self.base: _BASE}), _BASE.value)
        return np.asarray(evaluate(slope, {_BASE.value: base}))

    def at(self, point: Array, formula: Node | None = None) -> Array:
        value = evaluate(formula or self.formula, self.layout.values(point))
        return np.broadcast_to(value, point.shape[1:])

    def gradient(self, point: Array, formula: Node | None = None) -> Array:
        return self.at_with_gradient(point, formula or self.formula)[1]

    def at_with_gradient(self, point: Array, formula: Node) -> tuple[Array, Array]:
        if formula not in self._programs:
            slopes = (derivative(formula, name) for name in self.layout.names)
            self._programs[formula] = Program([formula, *slopes])
        results = np.empty((len(point) + 1, *point.shape[1:]))
        for place, each in enumerate(self._programs[formula](self.layout.values(point))):
            results[place] = each
        return results[0], results[1:]

    @cached_property
    def _programs(self) -> dict[Node, Program]:
        return {}


class _Doses:
    """The doses at which a dose-response curve does something."""

    def __init__(self, equations: Equations, use: LibraryUse) -> None:
        assert use.curve.dose_response
        self.use, self.shape = use, use.curve.dose_response
        self.formula = partial(equations.library_formula, use)
        self.falls, self.start, self.end = map(
            self.formula, (self.shape.falls, self.shape.start, self.shape.end)
        )

    def giving(self, response: Node) -> Node:
        if self.shape.dose_at_share:
            share = self.formula("(y - bottom)/(top - bottom)", y=response)
            return self.formula(self.shape.dose_at_share, share=share)
        gap = bound(f"{self.use.curve.formula} - y", {"x": apply("exp", UNKNOWN)})
        centre = bound(f"log({self.shape.central_dose})")
        return apply("exp", lowest_root(gap, centre, self.use.parameters | {"y": response}))

    def effective(self, percent: float) -> Node:
        if self.shape.dose_at_share:
            share = apply("where", self.falls, 1 - percent / 100, percent / 100)
            return self.formula(self.shape.dose_at_share, share=share)
        return self.giving(self.start + (self.end - self.start) * (percent / 100))

    def benchmark(self, percent: float, is_risk: bool) -> tuple[Node, str]:
        size = apply("where", apply("equal", self.start, 0), np.nan, apply("abs", self.start))
        room = apply("where", self.falls, -size, ONE - self.start if is_risk else size)
        meaning = (
            f"The dose of {percent:g}% extra risk."
            if is_risk
            else f"The dose that changes the zero-dose response by {percent:g}% of itself."
        )
        return self.giving(self.start + room * (percent / 100)), meaning


def _dose_quantities(
    doses: _Doses, layout: ParameterLayout, spec: DataAnalysisSpec
) -> Iterator[Quantity]:
    dose = partial(Quantity, layout=layout, is_landmark=True)
    halfway = doses.use.parameters.get("ec50")
    if halfway is None:
        halfway = doses.effective(50)
        yield dose("ec50", formula=halfway)
    for percent in spec.ecx:
        yield dose(f"ec{percent:g}", formula=doses.effective(percent))
    for percent in spec.bmd:
        formula, meaning = doses.benchmark(percent, is_risk=spec.likelihood == "binomial")
        yield dose(f"bmd{percent:g}", formula=formula, remark=meaning)
    yield dose(
        "ic50_relative",
        formula=halfway,
        applies=doses.falls,
        remark="Halfway between the plateaus.",
    )
    level = 50.0 if spec.normalize and spec.absolute_response is None else spec.absolute_response
    reached = "half the zero-dose response" if level is None else f"a response of {level:g}"
    yield dose(
        "ic50_absolute",
        formula=doses.giving(doses.start / 2 if level is None else number(level)),
        applies=doses.falls if level is None else ONE,
        remark=f"The dose that gives {reached}.",
    )


def _defined(
    equations: Equations, layout: ParameterLayout, spec: DataAnalysisSpec
) -> Iterator[Quantity]:
    """In the parameters' own units, and not yet told apart by label."""
    use = equations.whole_curve
    for name, formula in equations.definitions.items():
        yield Quantity(name, layout, formula)
    if use:
        for name, text in use.curve.quantities.items():
            yield Quantity(name, layout, equations.library_formula(use, text))
    if use and use.curve.dose_response:
        yield from _dose_quantities(_Doses(equations, use), layout, spec)
    elif spec.bmd:
        raise InputError(
            "bmd: the model must be a library dose-response curve, such as hill(dose)."
        )


def _for_each_condition(each: Quantity, data: Observations, subjects: Values) -> Iterator[Quantity]:
    """A peak or an area that depends on columns such as the dose has a value for each dose."""
    columns = sorted(each.formula.names - set(each.layout.names))
    is_a_reduction = any(map(is_reduced, walk(each.formula))) and not find(
        "over_time", each.formula
    )
    if not (is_a_reduction and columns and set(columns) <= data.columns.keys()):
        return
    rows = np.column_stack([data.columns[name] for name in columns])
    conditions, codes = np.unique(rows, axis=0, return_inverse=True)
    if len(conditions) > MAX_CONDITIONS:
        raise InputError(
            f"model: {each.name} differs between {len(conditions)} doses or subjects; the limit is "
            f"{MAX_CONDITIONS}."
        )
    owners = [np.unique(data.group[codes == code]) for code in range(len(conditions))]
    is_one_for_each_group = sum(map(len, owners)) == len(np.unique(data.group))
    for values, groups in zip(conditions.tolist(), owners, strict=True):
        fixed = dict(zip(columns, values, strict=True))
        label = ", ".join(
            str(subjects[int(value)]) if name == SUBJECT.value else f"{name}={value:g}"
            for name, value in fixed.items()
        )
        is_plain = len(conditions) == 1 or (is_one_for_each_group and not each.layout.shared)
        formula = substitute(each.formula, {name: number(value) for name, value in fixed.items()})
        yield dataclasses.replace(
            each,
            name=each.name if is_plain else f"{each.name}[{label}]",
            formula=each.layout.formula(formula),
            groups=tuple(groups.tolist()),
        )


def quantities(
    equations: Equations, layout: ParameterLayout, spec: DataAnalysisSpec, data: Observations
) -> tuple[Quantity, ...]:
    use = equations.library
    landmark = use.parameters.get(use.curve.landmark or "") if use else None
    landmarks = [variable(name) for name in equations.members(landmark)] if landmark else []
    parameters = (
        Quantity(name, layout, variable(name), is_parameter=True) for name in layout.names
    )
    found: dict[str, Quantity] = {}
    for each in (*parameters, *_defined(equations, layout, spec)):
        for name, tests in equations.for_each_label(each.name, each.formula).items():
            formula, applies = (substitute(part, tests) for part in (each.formula, each.applies))
            if applies.names - set(layout.names):
                applies = ZERO  # it differs between labels that the quantity itself does not
            if name not in found and formula.names and formula.names <= set(layout.names):
                found[name] = dataclasses.replace(
                    each,
                    name=name,
                    formula=layout.formula(formula),
                    applies=layout.formula(applies),
                    is_landmark=each.is_landmark or formula in landmarks,
                )
    others = (each for each in _defined(equations, layout, spec) if each.name not in found)
    subjects = equations.scope.subject_labels
    return (
        *found.values(),
        *(q for each in others for q in _for_each_condition(each, data, subjects)),
    )
