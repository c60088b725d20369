"""One distribution. Its arguments may be arrays, which give each value a law of its own."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from runner.errors import InputError
from runner.execution.arrays import Array, Values

# The nearest that a probability may come to 0 or 1 and still give a finite quantile.
_EDGE = 2.0**-53


@dataclass(frozen=True)
class Distribution:
    """Defined by its quantile function; the other two are faster routes to the same law."""

    quantile: Callable[[Array], Array]
    of_normal: Callable[[Array], Array] | None = None
    sample: Callable[[np.random.Generator, int], Array] | None = None
    # The value that is exceeded with some small chance, where 1 - chance would round.
    exceeded: Callable[[Array], Array] | None = None
    # Given for discrete laws, whose quantile function is too rough to integrate.
    mean: float | None = None

    def from_uniform(self, uniform: Array) -> Array:
        return self.quantile(np.clip(uniform, _EDGE, 1 - _EDGE))

    def from_normal(self, normal: Array) -> Array:
        if self.of_normal:
            return self.of_normal(normal)
        values = np.asarray(self.quantile(np.clip(special.ndtr(normal), 1e-300, 1 - _EDGE)))
        far = normal > 5
        if self.exceeded and far.any():
            return np.where(far, self.exceeded(np.maximum(special.ndtr(-normal), 1e-300)), values)
        return values

    def from_many_normals(self, normals: Array, knots: int = 3001) -> Array:
        """Between knots, as some laws' quantiles are slow. The arguments must be single numbers."""
        if self.of_normal or self.mean is not None or np.size(normals) < knots:
            return self.from_normal(normals)
        low, high = np.fmin.reduce(normals, None), np.fmax.reduce(normals, None)
        table = self.from_normal(np.linspace(low, high, knots))
        place = (normals - low) * ((knots - 1 - 1e-9) / (high - low or 1))
        below = place.astype(int)
        return table.take(below, mode="clip") + (place - below) * np.diff(table).take(
            below, mode="clip"
        )

    def draw(self, random: np.random.Generator, size: int) -> Array:
        if self.sample:
            return self.sample(random, size).astype(float, copy=False)
        if self.of_normal:
            return self.of_normal(random.standard_normal(size))
        return self.from_uniform(random.random(size))

    def share_below(self, value: float) -> Array:
        """P(X < value), by bisection of the quantile function."""
        low, high = np.zeros(1), np.ones(1)
        for _ in range(60):
            middle = (low + high) / 2
            below = self.from_uniform(middle) < value
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return high


def require(condition: Values, problem: str) -> None:
    if not np.all(condition):
        raise InputError(problem)


def positive(**arguments: Values) -> None:
    for name, value in arguments.items():
        least = np.fmin.reduce(np.ravel(value))
        require(not least <= 0, f"{name} must be above zero, not {least:g}.")


def truncated(whole: Distribution, low: float, high: float) -> Distribution:
    first, last = whole.share_below(low), whole.share_below(math.nextafter(high, math.inf))
    require(last - first > 1e-12, "min and max leave next to none of the distribution.")
    tail = whole.exceeded if high == math.inf else None
    return Distribution(
        lambda u: np.clip(whole.from_uniform(first + (last - first) * u), low, high),
        exceeded=None if tail is None else lambda q: tail(q * (1 - first)),
    )


def bounded(whole: Distribution, low: float, high: float) -> Distribution:
    return truncated(whole, low, high) if math.isfinite(low) or math.isfinite(high) else whole


def empirical(values: Array) -> Distribution:
    ordered = np.sort(values)
    return Distribution(
        lambda u: ordered[np.minimum(u * len(ordered), len(ordered) - 1).astype(int)],
        mean=ordered.mean(),
    )
