"""Linear ODEs with constant coefficients, which need no steps."""

from collections.abc import Mapping, Sequence

import numpy as np

from runner.dynamics.propagators import exponential
from runner.dynamics.system import System, TimeReduction
from runner.execution import BLOCK_VALUES, cut
from runner.execution.arrays import Array, Values
from runner.formula.calculus import linear_parts
from runner.formula.program import Program, stacked
from runner.formula.tree import ONE, ZERO, Node, apply, number, substitute

DESCRIPTION = "The ODE is linear with constant coefficients, and was solved exactly."


def state_after(system: System, elapsed: Node) -> dict[str, Node]:
    """For a single state with dX/dt = rate*X + source."""
    ((name, formula),) = system.rates.items()
    rate, source = linear_parts(formula, [name])
    z = rate * elapsed
    return {name: system.initial[name] * apply("exp", z) + source * elapsed * apply("_phi", 1, z)}


def closed_form(system: System, request: TimeReduction, end: float) -> Node:
    """A request on a single state, as a plain formula."""
    reducer, formula, opens = request
    first, last = (state_after(system, number(time - system.start)) for time in (opens, end))
    if reducer == "final":
        return substitute(formula, last)
    if reducer in ("time_max", "time_min"):
        # The solution is monotonic.
        return apply(f"{reducer[5:]}imum", substitute(formula, first), substitute(formula, last))
    ((name, rate_formula),) = system.rates.items()
    rate, source = linear_parts(rate_formula, [name])
    span = end - opens
    mean = first[name] * apply("_phi", 1, rate * span) + source * span * apply(
        "_phi", 2, rate * span
    )
    return substitute(formula, {name: mean}) * (span if reducer == "integral" else 1)


class LinearReducers:
    """The states, a constant 1 and each request's running total form one linear system."""

    description = DESCRIPTION

    def __init__(self, system: System, requests: Sequence[TimeReduction], end: float) -> None:
        self.system, self.requests, self.end = system, requests, end
        self.states = len(system.rates)
        self.size = self.states + 1 + len(requests)
        rows = [*system.rates.values(), ZERO, *(request.formula for request in requests)]
        self.coefficients = Program(
            [part for row in rows for part in linear_parts(row, list(system.rates))]
        )
        self.initial = Program([*(system.initial[name] for name in system.rates), ONE])

    def propagator(self, matrix: Array, elapsed: float) -> Array:
        norm = np.abs(matrix[: self.states, : self.states]).sum(axis=1).max(axis=0)
        return exponential(matrix * elapsed, norm * elapsed)

    def average(self, total: Array, last: Array, span: float) -> Array:
        return total / span

    def __call__(self, values: Mapping[str, Values], draws: int) -> list[Values]:
        coefficients = stacked(self.coefficients(values), draws).reshape(self.size, -1, draws)
        initial = stacked(self.initial(values), draws)
        blocks = cut(draws, 2 * BLOCK_VALUES // self.size**2)
        parts = [
            self.reduce(coefficients[..., block.span], initial[:, block.span]) for block in blocks
        ]
        return list(np.concatenate(parts, axis=1))

    def paths(self, values: Mapping[str, Values], draws: int, times: Array) -> Array:
        """For a system with no requests, at evenly spaced times."""
        matrix = stacked(self.coefficients(values), draws).reshape(self.size, self.size, draws)
        lead_in, step = (
            self.propagator(matrix, gap)
            for gap in (times[0] - self.system.start, times[1] - times[0])
        )
        states = [stacked(self.initial(values), draws)]
        for propagator in (lead_in, *[step] * (len(times) - 1)):
            states.append(np.einsum("ijb,jb->ib", propagator, states[-1]))
        return np.array(states)[1:, : self.states]

    def reduce(self, coefficients: Array, state: Array) -> Array:
        live, opens = self.states + 1, self.requests[0].opens
        matrix = np.zeros((self.size, self.size, state.shape[1]))
        matrix[:, :live] = coefficients
        for elapsed in (opens - self.system.start, self.end - opens):
            if elapsed:
                state = np.einsum(
                    "ijb,jb->ib", self.propagator(matrix, elapsed)[:, :live], state[:live]
                )
        last, span = np.einsum("ijb,jb->ib", coefficients[live:], state[:live]), self.end - opens
        mean = self.average(state[live:], last, span)
        outcomes = {"final": last, "time_mean": mean, "integral": mean * span}
        return np.array([outcomes[each.reducer][place] for place, each in enumerate(self.requests)])
