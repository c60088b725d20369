"""Python functions in formulas. Their derivatives are central differences."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from runner.errors import InputError
from runner.execution import generator
from runner.execution.arrays import Array, Values
from runner.execution.interrupts import check_interrupt
from runner.formula.tree import Node, variable

# The input from which each draw's generator follows.
RNG_KEY = variable("`key of rng`")


@dataclass(frozen=True)
class PythonFunction:
    """One of the package's own, which works on arrays."""

    name: str
    function: Callable[..., Values]
    # Positions of the arguments in which this is a derivative of `function`.
    differenced: tuple[int, ...] = ()
    relative_step: float = 6e-6

    def __call__(self, *arguments: Values) -> Values:
        if not self.differenced:
            return self._value(*arguments)
        position, inner = self.differenced[-1], replace(self, differenced=self.differenced[:-1])
        centre = arguments[position]
        step = self.relative_step * np.where(centre == 0, 1.0, np.abs(centre))
        before, after = arguments[:position], arguments[position + 1 :]
        rise = inner(*before, centre + step, *after) - inner(*before, centre - step, *after)
        return rise / (2 * step)

    def _value(self, *arguments: Values) -> Values:
        return np.asarray(self.function(*arguments), dtype=float)


@dataclass(frozen=True)
class UserFunction(PythonFunction):
    """Called with arrays if it takes them, and else with one set of numbers at a time."""

    # Several results lie along a new first axis.
    outputs: int = 1
    # Tells apart the generators of its calls in different places.
    site: int = 0

    @cached_property
    def wants_rng(self) -> bool:
        """Then RNG_KEY is its last argument in a formula."""
        with suppress(TypeError, ValueError):
            return "rng" in inspect.signature(self.function).parameters
        return False

    def called(self, *arguments: Values, **keywords: object) -> Values:
        try:
            return self.function(*arguments, **keywords)
        except Exception as error:
            raise InputError(
                f"Your function '{self.name}' raised {type(error).__name__}: {error}."
            ) from error

    def as_numbers(self, result: Values, shape: tuple[int, ...] | None = None) -> Array:
        count = len(result) if isinstance(result, tuple) else 1
        if count != self.outputs:
            raise InputError(
                f"Your function '{self.name}' returns {count} values, but its line takes "
                f"{self.outputs}. Name each, as in a, b = {self.name}(...)."
            )
        try:
            if count == 1 and not isinstance(result, tuple):
                return np.asarray(result, dtype=float)
            return np.array([np.broadcast_to(each, shape or ()) for each in result], dtype=float)
        except (TypeError, ValueError):
            raise InputError(f"Your function '{self.name}' must return numbers.") from None

    def _value(self, *arguments: Values) -> Values:
        shape = np.broadcast_shapes(*map(np.shape, arguments))
        # With arrays, rng.normal() would give every draw the same noise.
        ways = (
            [self._one_by_one, self._at_once]
            if self.wants_rng
            else [self._at_once, self._one_by_one]
        )
        try:
            return ways[0](arguments, shape)
        except InputError as first:
            try:
                return ways[1](arguments, shape)
            except InputError as second:
                raise (first if self.wants_rng else second) from (
                    second.__cause__ or first.__cause__
                )

    def _generator(self, key: float) -> dict[str, np.random.Generator]:
        return {"rng": generator(int(np.float64(key).view(np.uint64)), self.name, self.site)}

    def _at_once(self, arguments: tuple[Values, ...], shape: tuple[int, ...]) -> Array:
        keywords = {}
        if self.wants_rng:
            keywords = self._generator(np.ravel(arguments[-1])[0])
            arguments = tuple(np.broadcast_arrays(*arguments)[:-1])
        result = self.as_numbers(self.called(*arguments, **keywords), shape)
        if self.outputs == 1 and result.shape != shape:
            raise InputError(f"Your function '{self.name}' must return one number for each input.")
        return result

    def _one_by_one(self, arguments: tuple[Values, ...], shape: tuple[int, ...]) -> Array:
        results = []
        for row in zip(*(np.broadcast_to(each, shape).flat for each in arguments), strict=True):
            check_interrupt()
            keywords = self._generator(row[-1]) if self.wants_rng else {}
            result = self.as_numbers(self.called(*row[: len(row) - len(keywords)], **keywords))
            if result.size != self.outputs:
                raise InputError(
                    f"Your function '{self.name}' must return one number for each input."
                )
            results.append(result.ravel())
        return np.transpose(results).reshape(shape if self.outputs == 1 else (self.outputs, *shape))


@dataclass(frozen=True)
class Pick:
    place: int

    def __call__(self, results: Array) -> Array:
        return results[self.place]


def picked(results: Node, place: int) -> Node:
    return Node("pick", (results,), Pick(place))
