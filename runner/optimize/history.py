"""The record that a search keeps of itself, for its table and figures."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runner.execution.arrays import Array


@dataclass
class Round:
    """The best draw of each replicate."""

    # By parameter, curve and replicate, in working coordinates.
    points: Array
    # By curve and replicate.
    costs: Array
    # Draws in each replicate, for each curve.
    draws: Array
    # The first curve's improvements: the draw at which each came, and its cost.
    trace: tuple[Array, Array]
    # The box that was searched, by end, parameter and curve.
    box: Array

    @classmethod
    def joined(cls, curves: Sequence["Round"]) -> "Round":
        return cls(
            np.concatenate([each.points for each in curves], axis=1),
            np.concatenate([each.costs for each in curves]),
            np.concatenate([each.draws for each in curves]),
            curves[0].trace,
            np.concatenate([each.box for each in curves], axis=2),
        )

    def best_points(self) -> Array:
        return self.points[:, np.arange(len(self.costs)), self.costs.argmin(axis=1)]


def improvements(draw: Array, cost: Array) -> tuple[Array, Array]:
    """Of draws in order, those that beat all the earlier ones."""
    record = cost < np.minimum.accumulate(np.append(np.inf, cost))[:-1]
    return draw[record], cost[record]


def narrowed(leaders: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """A box round the leading draws (last axis), with a margin, inside the first box."""
    first, last = leaders.min(axis=-1), leaders.max(axis=-1)
    margin = (last - first) / 4
    return np.maximum(first - margin, low), np.minimum(last + margin, high)
