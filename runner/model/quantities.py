"""The numbers that a fit reports: its parameters, and what is defined from them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from runner.config.keys.analysis import DataAnalysisSpec
from runner.execution.arrays import Array
from runner.formula.calculus import derivative
from runner.formula.program import Program, evaluate
from runner.formula.tree import ONE, Node, apply, number, replace, variable, walk
from runner.model.equations import Equations, LibraryUse
from runner.model.layout import Coordinates

_BASE = variable("`base`")


@dataclass(frozen=True)
class Quantity:
    name: str
    coordinates: Coordinates
    # In working coordinates, as is the condition under which the quantity has a meaning.
    formula: Node
    applies: Node = ONE
    is_parameter: bool = False
    # A place on the x axis, which the data should reach.
    is_landmark: bool = False
    remark: str = ""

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

    def of_base(self, base: Array) -> Array:
        return np.asarray(evaluate(replace(self.formula, {self.base: _BASE}), {_BASE.value: base}))

    def at(self, point: Array, formula: Node | None = None) -> Array:
        value = evaluate(formula or self.formula, self.coordinates.values(point))
        return np.broadcast_to(value, point.shape[1:])

    def gradient(self, point: Array, formula: Node | None = None) -> Array:
        slopes = Program([derivative(formula or self.formula, n) for n in self.coordinates.names])
        values = slopes(self.coordinates.values(point))
        return np.array([np.broadcast_to(each, point.shape[1:]) for each in values])


def _dose_quantities(
    model: Equations, use: LibraryUse, spec: DataAnalysisSpec
) -> list[tuple[str, Node, Node, str]]:
    assert use.curve.dose_response
    dose_at = use.curve.dose_response.dose_at_share
    falls = model.library_formula(use, "slope < 0")
    found = []
    for percent in spec.ecx:
        share = apply("where", falls, 1 - percent / 100, percent / 100)
        found.append((f"ec{percent:g}", model.library_formula(use, dose_at, share=share), ONE, ""))
    level = 50.0 if spec.normalize and spec.absolute_response is None else spec.absolute_response
    response = use.parameters["top"] / 2 if level is None else number(level)
    share = model.library_formula(use, "(y - bottom)/(top - bottom)", y=response)
    reached = "half the zero-dose response" if level is None else f"a response of {level:g}"
    return [
        *found,
        ("ic50_relative", use.parameters["ec50"], falls, "Halfway between the plateaus."),
        (
            "ic50_absolute",
            model.library_formula(use, dose_at, share=share),
            falls if level is None else ONE,
            f"The dose that gives {reached}.",
        ),
    ]


def quantities(
    model: Equations, coordinates: Coordinates, spec: DataAnalysisSpec
) -> list[Quantity]:
    use = model.library
    landmark = use.parameters.get(use.curve.landmark or "") if use else None
    found: dict[str, Quantity] = {}

    def add(
        name: str, formula: Node, applies: Node = ONE, remark: str = "", dose: bool = False
    ) -> None:
        if name not in found and formula.names and formula.names <= set(coordinates.names):
            working, condition = coordinates.formula(formula), coordinates.formula(applies)
            is_parameter, is_landmark = name in coordinates.names, dose or formula is landmark
            found[name] = Quantity(
                name, coordinates, working, condition, is_parameter, is_landmark, remark
            )

    for name in coordinates.names:
        add(name, variable(name))
    for name, formula in model.definitions.items():
        add(name, formula)
    # A curve that is only part of the model keeps its parameters, but not their reading.
    if use and is_whole_model(model, use):
        for name, text in use.curve.quantities.items():
            add(name, model.library_formula(use, text))
        if use.curve.dose_response:
            for name, formula, applies, remark in _dose_quantities(model, use, spec):
                add(name, formula, applies, remark, dose=True)
    return list(found.values())


def is_whole_model(model: Equations, use: LibraryUse) -> bool:
    return [each.predicted for each in model.responses] == [
        model.library_formula(use, use.curve.formula)
    ]
