"""What drives a system from outside: forcing from data, and inputs that are drawn again in time.

A random source gets one key for each draw, and all its values follow from that key. So a whole
series is one input, which scenarios, sensitivity and nesting can hold or redraw like any other.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from runner.distributions.blocks import nearby_blocks
from runner.execution.arrays import Array, Values
from runner.formula.tree import Node, variable

TIME = variable("`time`")
# Called with rising times; gives each name's values by time, and by draw if they differ.
Reader = Callable[[Array], dict[str, Array]]
# A time this near below a knot, as a share of the step, is taken to be on it.
_SLACK = 1e-7


class Source(Protocol):
    @property
    def names(self) -> list[str]:
        """Of what it gives, all of which holds between knots."""

    @property
    def formulas(self) -> Mapping[str, Node]:
        """For a column that slopes: its value, from those names."""

    @property
    def keys(self) -> list[str]:
        """The inputs that make it random."""

    def knots(self, start: float, end: float) -> Array: ...

    def reader(self, values: Mapping[str, Values], draws: int) -> Reader: ...


@dataclass(frozen=True)
class Forcing:
    name: str
    times: Array
    values: Array
    # Whether each value holds until the next, rather than being joined to it by a line.
    held: bool

    @property
    def names(self) -> list[str]:
        return [self.name] if self.held else [f"`{self.name} intercept`", f"`{self.name} slope`"]

    @property
    def formulas(self) -> Mapping[str, Node]:
        first, *slope = map(variable, self.names)
        return {self.name: first + slope[0] * TIME} if slope else {}

    @property
    def keys(self) -> list[str]:
        return []

    def knots(self, start: float, end: float) -> Array:
        return self.times

    def at(self, times: Array) -> dict[str, Array]:
        piece = np.clip(np.searchsorted(self.times, times, "right") - 1, 0, len(self.times) - 1)
        if self.held:
            return {self.name: self.values[piece]}
        after = np.minimum(piece + 1, len(self.times) - 1)
        rise, run = self.values[after] - self.values[piece], self.times[after] - self.times[piece]
        slope = rise / np.where(run > 0, run, 1)
        line = self.values[piece] - slope * self.times[piece], slope
        return dict(zip(self.names, line, strict=True))

    def reader(self, values: Mapping[str, Values], draws: int) -> Reader:
        return lambda times: self.at(times[:, None])


@dataclass(frozen=True)
class ResampledForcing:
    """Each draw's series is built from whole blocks of the record's rows."""

    columns: list[Forcing]
    key: str
    step: float
    rows_in_block: int
    # The record's whole blocks, numbered by the multiple at which they start.
    blocks: range
    # How many blocks away one may come from.
    reach: float
    end: float

    @property
    def names(self) -> list[str]:
        return [name for column in self.columns for name in column.names]

    @property
    def formulas(self) -> Mapping[str, Node]:
        return {name: line for column in self.columns for name, line in column.formulas.items()}

    @property
    def keys(self) -> list[str]:
        return [self.key]

    def knots(self, start: float, end: float) -> Array:
        return self.step * np.arange(np.floor(start / self.step), end / self.step)

    def reader(self, values: Mapping[str, Values], draws: int) -> Reader:
        from runner.dynamics.keyed import gathered, keyed_uniforms, keys_of

        keys, size = keys_of(values, self.keys, draws)[0], self.rows_in_block
        middles = self.step * (np.arange(self.blocks.start * size, self.blocks.stop * size) + 0.5)
        tables = [column.at(middles) for column in self.columns]

        def read(times: Array) -> dict[str, Array]:
            row = np.floor(
                np.minimum(times, self.end - 2 * _SLACK * self.step) / self.step + _SLACK
            )
            own, which = np.unique(row.astype(int) // size, return_inverse=True)
            uniforms = keyed_uniforms(keys, own)
            chosen = nearby_blocks(uniforms, own[:, None], self.blocks, self.reach)
            firsts, places = (chosen - self.blocks.start) * size, row.astype(int) % size
            found = {
                name: gathered(each, firsts, which, places)
                for table in tables
                for name, each in table.items()
            }
            for intercept, *slope in (column.names for column in self.columns):
                if slope:
                    moved = (chosen - own[:, None]) * size * self.step
                    found[intercept] += found[slope[0]] * moved[which]
            return found

        return read


@dataclass(frozen=True)
class Redrawn:
    """Normal scores that are drawn anew for each interval, each an autoregression of order 1."""

    names: list[str]
    keys: list[str]
    every: float
    start: float
    end: float
    autocorrelations: Array
    # Square roots of the first scores' correlation, and of the innovations' covariance.
    first_root: Array
    root: Array

    @property
    def formulas(self) -> Mapping[str, Node]:
        return {}

    def knots(self, start: float, end: float) -> Array:
        return self.start + self.every * np.arange((end - self.start) / self.every)

    def reader(self, values: Mapping[str, Values], draws: int) -> Reader:
        from runner.dynamics.keyed import fill_scores, keys_of

        keys, latest = keys_of(values, self.keys, draws), np.zeros((len(self.names), draws))
        reached, last = -1, np.ceil((self.end - self.start) / self.every - _SLACK) - 1

        def read(times: Array) -> dict[str, Array]:
            nonlocal reached
            steps = np.minimum((times - self.start) / self.every + _SLACK, last).astype(np.int64)
            scores = np.empty((len(keys), len(steps), draws))
            process = (self.autocorrelations, self.first_root, self.root)
            fill_scores(keys, *process, reached, steps, latest, scores)
            reached = int(steps[-1])
            return dict(zip(self.names, scores, strict=True))

        return read


@dataclass(frozen=True)
class Delayed:
    source: Source
    delay: float
    start: float
    renamed: Mapping[str, str]

    @property
    def names(self) -> list[str]:
        return [self.renamed[name] for name in self.source.names]

    @property
    def formulas(self) -> Mapping[str, Node]:
        return {}

    @property
    def keys(self) -> list[str]:
        return self.source.keys

    def knots(self, start: float, end: float) -> Array:
        return self.source.knots(start, end) + self.delay

    def reader(self, values: Mapping[str, Values], draws: int) -> Reader:
        read = self.source.reader(values, draws)
        return lambda times: {
            self.renamed[name]: each
            for name, each in read(np.maximum(times - self.delay, self.start)).items()
        }
