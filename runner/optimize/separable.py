"""A model in the coordinates that the solver works in, compiled for evaluation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from runner.execution.arrays import Array
from runner.formula.calculus import derivative, is_linear, linear_parts
from runner.formula.program import Program, StagedProgram
from runner.formula.tree import Node, find
from runner.formula.tree import replace as swap
from runner.model.layout import ParameterLayout


@dataclass(frozen=True)
class SeparableModel:
    """Linear parameters are solved exactly at every point, and only the rest are stepped.

    This is variable projection (Golub and Pereyra, 1973), with Kaufman's (1975) Jacobian.
    """

    layout: ParameterLayout
    predicted: Node
    solved: tuple[int, ...] = ()
    held: tuple[int, ...] = ()
    # Quantities that a profile may pull on.
    pulled: tuple[Node, ...] = ()
    # Only a sum of squares can be solved in its linear parameters.
    is_least_squares: bool = True

    def projected(self) -> SeparableModel:
        """The same form, with as many parameters solved as the formulas allow."""
        if not self.is_least_squares:
            return self
        names, solved = self.layout.names, list[int]()
        for index in range(len(names)):
            trial = [names[each] for each in (*solved, index)]
            if (
                index not in self.held
                and not self.layout.is_bounded(index)
                and all(is_linear(each, trial) for each in (self.predicted, *self.pulled))
            ):
                solved.append(index)
        return replace(self, solved=tuple(solved))

    @cached_property
    def plain(self) -> SeparableModel:
        """The form in which every parameter is stepped."""
        return replace(self, solved=(), held=())

    @cached_property
    def stepped(self) -> Array:
        fixed = (*self.solved, *self.held)
        return np.array([i for i in range(len(self.layout)) if i not in fixed], dtype=int)

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        lower, upper = np.array([self.layout.lower, self.layout.upper])
        return lower[self.stepped, None], upper[self.stepped, None]

    def _linear_parts(self, formula: Node) -> list[Node]:
        return linear_parts(formula, [self.layout.names[i] for i in self.solved])

    def _slopes(self, formula: Node) -> list[Node]:
        return [derivative(formula, self.layout.names[i]) for i in self.stepped]

    @cached_property
    def cancelling(self) -> dict[int, float]:
        """By place among the solved: coefficients like c - f(x), which lose digits as f nears c."""

        def constant_term(node: Node) -> float:
            if node.op in ("add", "subtract", "negative"):
                return max(map(constant_term, node.args))
            return abs(node.value) if node.op == "number" else 0.0

        parts = self._linear_parts(self.predicted)[:-1]
        return {
            place: c for place, part in enumerate(parts) if part.args and (c := constant_term(part))
        }

    @cached_property
    def value(self) -> Program:
        return Program([self.predicted])

    @cached_property
    def linear_parts(self) -> Program:
        return Program(self._linear_parts(self.predicted))

    @cached_property
    def stages(self) -> list[StagedProgram]:
        """For the curve, then each pulled quantity: its linear parts, and later its slopes."""
        late = [self.layout.names[i] for i in self.solved]
        formulas = [
            (self._linear_parts(f), self._slopes(f)) for f in (self.predicted, *self.pulled)
        ]
        return [StagedProgram(*solving_once(*each), late) for each in formulas]


def solving_once(values: list[Node], slopes: list[Node]) -> tuple[list[Node], list[Node]]:
    """An ODE that is solved with its sensitivities gives its states too."""
    needed = set(find("solver", *slopes))
    fuller = {
        node: extended
        for node in find("solver", *values)
        if (extended := Node("solver", node.args, node.value.with_sensitivities)) in needed
    }
    if not fuller:
        return values, slopes
    return [swap(each, fuller) for each in values], [swap(each, fuller) for each in slopes]
