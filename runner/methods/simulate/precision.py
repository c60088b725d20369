"""An estimate with its Monte Carlo error, and differences between two."""

from dataclasses import dataclass

import numpy as np

from runner.execution.arrays import Array, Values
from runner.formula.calculus import derivative
from runner.formula.program import evaluate
from runner.formula.tree import Node
from runner.inference import checks
from runner.inference.intervals import critical_value
from runner.results.findings import NOT_ESTIMABLE, OK, Estimate


@dataclass
class Answer:
    estimate: Estimate
    # Each section's part of the error, where those can be trusted.
    shares: Array | None

    def set_symmetric(self, method: str, error: Values, critical: Values) -> None:
        estimate = self.estimate
        estimate.se[:] = estimate.mc_error[:] = error
        estimate.set_interval(
            method, estimate.estimate - critical * error, estimate.estimate + critical * error
        )

    @property
    def relative_half_width(self) -> float:
        estimate = self.estimate
        width = (estimate.ci_high - estimate.ci_low).item()
        return (
            0.0
            if width == 0
            else float(np.nan_to_num(width / 2 / np.abs(estimate.estimate[0]), nan=np.inf))
        )


def section_shares(totals: Array, sizes: Array) -> Array:
    """How far each section's totals (last axis) are from its due part of the whole."""
    return totals - totals.sum(axis=-1, keepdims=True) * sizes / sizes.sum()


def from_sections(
    estimate: Estimate, shares: Array, level: float, least_error: float = 0.0
) -> Answer:
    """A t interval, lengthened on the side to which the sections are skewed."""
    count, answer = len(shares), Answer(estimate, shares)
    squares = np.sum(shares**2)
    error = np.maximum(np.sqrt(squares * np.divide(count, count - 1)), least_error)
    critical = critical_value(level, count - 1)
    answer.set_symmetric("sections", error, critical)
    # The Cornish-Fisher term of the t statistic.
    shift = np.nan_to_num(np.sum(shares**3) / squares**1.5) * (2 * critical**2 + 1) / 6 * error
    estimate.ci_low += min(shift, 0)
    estimate.ci_high += max(shift, 0)
    return answer


def difference(first: Answer, second: Answer, level: float) -> Estimate:
    a, b = first.estimate, second.estimate
    estimate = Estimate(a.name, a.estimate - b.estimate)
    sound = a.verdict[0] == b.verdict[0] == OK
    if (
        sound
        and first.shares is not None
        and second.shares is not None
        and len(first.shares) == len(second.shares)
    ):
        from_sections(estimate, first.shares - second.shares, level)
    else:
        # Too few events to measure what the two have in common, so take them as independent.
        below = np.hypot(a.estimate - a.ci_low, b.ci_high - b.estimate)
        above = np.hypot(a.ci_high - a.estimate, b.estimate - b.ci_low)
        estimate.set_interval("combined", estimate.estimate - below, estimate.estimate + above)
        estimate.se[:] = estimate.mc_error[:] = np.hypot(a.se, b.se)
    worst = np.maximum(a.verdict, b.verdict)
    estimate.caution(checks.INHERITED, "One of the two scenarios carries a caution.", worst != OK)
    estimate.withhold(
        checks.INHERITED, "One of the two scenarios has no estimate.", worst == NOT_ESTIMABLE
    )
    return estimate


def carried_through(answer: Answer, function: Node) -> Answer:
    """The answer for a function of the quantity, whose one name stands for that quantity."""
    (name,), inner = function.names, answer.estimate
    slope = evaluate(derivative(function, name), {name: inner.estimate})
    outer = inner.of_group(0)
    outer.estimate[:] = evaluate(function, {name: inner.estimate})
    outer.se[:] = outer.mc_error[:] = inner.se * np.abs(slope)
    values = evaluate(function, {name: np.linspace(inner.ci_low[0], inner.ci_high[0], 33)})
    outer.ci_low[:], outer.ci_high[:] = np.fmin.reduce(values), np.fmax.reduce(values)
    return Answer(outer, None if answer.shares is None else answer.shares * slope)
