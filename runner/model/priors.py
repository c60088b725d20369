"""Priors, as maps from the real line: a proper one is the image of a standard normal."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from runner.config.keys.parameters import Parameter
from runner.distributions.distribution import Distribution
from runner.distributions.family import family_named
from runner.errors import InputError
from runner.execution.arrays import Array


@dataclass(frozen=True)
class Prior:
    parameter: Parameter
    # None for a flat prior with no end on some side.
    law: Distribution | None
    # Whether the range was worked out from the data, not stated.
    automatic: bool = False

    @classmethod
    def of(cls, parameter: Parameter, automatic: bool = False) -> Prior:
        if parameter.column or (parameter.dist and family_named(parameter.dist).is_discrete):
            raise InputError(
                "a prior must be a range, or a continuous distribution with its arguments."
            )
        return cls(parameter, parameter.distribution(), automatic)

    @property
    def _edge(self) -> tuple[float, float] | None:
        """For a flat prior with one end: that end, and the direction away from it."""
        low, high = self.parameter.min, self.parameter.max
        if self.parameter.scale == "log":
            return 0.0, 1.0
        return (low, 1.0) if np.isfinite(low) else (high, -1.0) if np.isfinite(high) else None

    def value(self, z: Array) -> Array:
        if self.law:
            return self.law.from_normal(z)
        return self._edge[0] + self._edge[1] * np.exp(z) if self._edge else z

    def log_density(self, z: Array, value: Array) -> Array | float:
        if self.law:
            return -0.5 * z * z
        if self.parameter.scale == "log":
            return np.where(
                (value >= self.parameter.min) & (value <= self.parameter.max), 0.0, -np.inf
            )
        return z if self._edge else 0.0

    def position(self, value: float, error: float) -> float:
        """A point near the value and inside the prior; `error` is the value's rough uncertainty."""
        if self.law:
            grid = np.linspace(-4.5, 4.5, 3)
            for _ in range(8):
                grid = np.linspace(grid[0], grid[-1], 33)
                place = np.clip(np.searchsorted(self.law.from_normal(grid), value), 1, 32)
                grid = grid[place - 1 : place + 1]
            return float(grid[0])
        if self._edge:
            return float(np.log(abs(value - self._edge[0]) or np.nan_to_num(error, nan=1.0) or 1.0))
        return value

    def positions(self, values: Array) -> Array:
        """Roughly, for a start."""
        if self.law:
            grid = np.linspace(-4.5, 4.5, 2001)
            return np.interp(values, self.law.from_normal(grid), grid)
        return np.log(np.abs(values - self._edge[0])) if self._edge else values

    def for_fitting(self) -> Parameter:
        """The range to search for a start, and the bounds that the start must keep to."""
        if self.law is None:
            return self.parameter
        least, low, high, most = self.law.from_normal(np.array([-4.5, -3.0, 3.0, 4.5])).tolist()
        return Parameter(range=(low, high), min=least, max=most, scale=self.parameter.scale)

    def __str__(self) -> str:
        given = self.parameter
        if given.dist:
            listed = ", ".join(f"{key} {value}" for key, value in given.arguments.items())
            return f"{given.dist}({listed}){' above 0' if given.min == 0 else ''}"
        low, high = given.bounded_range or (given.min, given.max)
        words = ["flat"]
        if given.scale == "log":
            words.append(" in the logarithm")
        if np.isfinite([low, high]).any():
            words.append(f" from {low:.4g} to {high:.4g}")
        if self.automatic:
            words.append(", from the data")
        return "".join(words)
