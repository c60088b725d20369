"""Which parameters there are, the scale that each is fitted on, and who shares it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from runner.config.keys.parameters import Parameter
from runner.execution.arrays import Array, Values
from runner.formula.tree import Node, apply, substitute, variable


@dataclass(frozen=True)
class ParameterLayout:
    """A point holds each parameter or, on a log scale, its logarithm, by parameter and group."""

    names: tuple[str, ...]
    logged: tuple[bool, ...]
    lower: tuple[float, ...]
    upper: tuple[float, ...]
    # The places of the parameters that all groups have in common; the rest are each group's own.
    shared: tuple[int, ...] = ()
    # The places of those that only the noise depends on. They come last.
    of_noise: tuple[int, ...] = ()

    @classmethod
    def of(
        cls,
        parameters: Mapping[str, Parameter],
        shared: Collection[str] = (),
        of_noise: Collection[str] = (),
    ) -> ParameterLayout:
        logged = tuple(each.scale == "log" for each in parameters.values())
        plain = cls(tuple(parameters), logged, (), ())
        bounds = plain.working(np.array([[each.min, each.max] for each in parameters.values()]))
        return replace(
            plain,
            lower=tuple(bounds[:, 0]),
            upper=tuple(bounds[:, 1]),
            shared=plain.places(shared),
            of_noise=plain.places(of_noise),
        )

    def places(self, names: Collection[str]) -> tuple[int, ...]:
        return tuple(place for place, name in enumerate(self.names) if name in names)

    def is_shared(self, formula: Node) -> bool:
        return bool(self.shared) and set(self.places(formula.names)) <= set(self.shared)

    def count(self, groups: int) -> int:
        """The distinct values in a point for this many groups."""
        return (len(self) - len(self.shared)) * groups + len(self.shared)

    def distinct(self, groups: int) -> Array:
        """Numbers for the distinct values in a point, by parameter and group."""
        numbers = np.arange(groups * len(self)).reshape(groups, -1).T
        numbers[list(self.shared)] = numbers[list(self.shared), :1]
        return np.unique(numbers, return_inverse=True)[1].reshape(numbers.shape)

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
