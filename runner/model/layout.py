"""Which parameters there are, and the scale that each is fitted on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from runner.config.keys.parameters import Parameter
from runner.execution.arrays import Array, Values
from runner.formula.tree import Node, apply, substitute, variable


@dataclass(frozen=True)
class Coordinates:
    """A point holds each parameter or, on a log scale, its logarithm."""

    names: tuple[str, ...]
    logged: tuple[bool, ...]
    lower: tuple[float, ...]
    upper: tuple[float, ...]

    @classmethod
    def of(cls, parameters: Mapping[str, Parameter]) -> Coordinates:
        logged = tuple(each.scale == "log" for each in parameters.values())
        plain = cls(tuple(parameters), logged, (), ())
        bounds = plain.working(np.array([[each.min, each.max] for each in parameters.values()]))
        return replace(plain, lower=tuple(bounds[:, 0]), upper=tuple(bounds[:, 1]))

    def __len__(self) -> int:
        return len(self.names)

    def _by_parameter(self, values: Sequence[Values], like: Array) -> Array:
        return np.array(values).reshape(-1, *[1] * (like.ndim - 1))

    def working(self, natural: Array) -> Array:
        logged = self._by_parameter(self.logged, natural)
        return np.where(logged, np.log(np.maximum(natural, 0)), natural)

    def natural(self, point: Array) -> Array:
        return np.where(self._by_parameter(self.logged, point), np.exp(point), point)

    def clipped(self, point: Array) -> Array:
        return np.clip(point, *(self._by_parameter(b, point) for b in (self.lower, self.upper)))

    def formula(self, natural: Node) -> Node:
        logs = [name for name, logged in zip(self.names, self.logged, strict=True) if logged]
        return substitute(natural, {name: apply("exp", variable(name)) for name in logs})

    def values(self, point: Array) -> dict[str, Array]:
        return dict(zip(self.names, point, strict=True))

    def is_bounded(self, index: int) -> bool:
        return bool(np.isfinite([self.lower[index], self.upper[index]]).any())
