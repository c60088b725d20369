"""The schemes that resample a series in blocks."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from runner.distributions.blocks import nearby_blocks
from runner.execution.arrays import Array
from runner.inference.series import window_sums
from runner.methods.bootstrap.resamples import Influence, Resample
from runner.methods.bootstrap.scheme import Random, Scheme, Setting, Urn, scheme

# From so many blocks, a variance from their own sums is steady enough to studentize by.
_MANY_BLOCKS = 100


class Blocks(Scheme):
    """Blocks of equal length are laid end to end, and the last is cut short."""

    is_serial = has_blocks = moves_rows = True

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.length = setting.block_length
        self.blocks = -(-self.size // self.length)

    @property
    @abstractmethod
    def starts(self) -> Array:
        """Where a block may begin. One that runs past the end goes on from the first row."""

    @cached_property
    def _windows(self) -> Array:
        rows = np.arange(self.size + self.length) % self.size
        return np.lib.stride_tricks.sliding_window_view(rows, self.length)

    def _rows(self, random: Random, count: int) -> Array:
        starts = self.starts[random.integers(len(self.starts), size=(count, self.blocks))]
        return self._windows[starts].reshape(count, -1)[:, : self.size]

    def draw(self, random: Random, count: int) -> Resample:
        return self.of_rows(self._rows(random, count))

    def variance(self, influence: Influence) -> Array:
        sums = np.add.reduceat(influence.terms, np.arange(0, self.size, self.length), axis=-1)
        return (sums**2).sum(axis=-1)

    def observed_variance(self, influence: Influence) -> Array:
        return (window_sums(influence.terms, self.length) ** 2).sum(axis=-1) / self.length

    def _block_sums(self, summands: Array, length: int) -> Array:
        return window_sums(summands, length)

    def urns(self, summands: Array) -> list[list[Urn]] | None:
        whole, rest = divmod(self.size, self.length)
        lengths = ((self.length, whole), (rest, 1))
        return [
            [
                (self._block_sums(summands, length)[:, self.starts], count)
                for length, count in lengths
                if length
            ]
        ]


@scheme("block")
class Disjoint(Blocks):
    summary = "non-overlapping blocks"

    @cached_property
    def starts(self) -> Array:
        return np.arange(0, self.size, self.length)


@scheme("moving")
class Moving(Blocks):
    summary = "moving blocks"

    @cached_property
    def starts(self) -> Array:
        return np.arange(self.size - self.length + 1)


@scheme("circular")
class Circular(Blocks):
    summary = "circular blocks"

    @cached_property
    def starts(self) -> Array:
        return np.arange(self.size)


@scheme("seasonal")
class Seasonal(Circular):
    summary = "blocks from the same place in other cycles (Dudek et al. 2014)"
    keeps_seasons = True

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.slots, self.season = setting.structure.slots, setting.structure.season or 1
        # Whole cycles, with -1 where there is no row.
        self.grid = np.full((self.slots[-1] // self.season + 1) * self.season, -1)
        self.grid[self.slots] = np.arange(self.size)

    def _rows(self, random: Random, count: int) -> Array:
        firsts, everywhere = self.slots[:: self.length], range(len(self.grid))
        uniforms = random.random((count, self.blocks))
        shifts = nearby_blocks(uniforms, firsts, everywhere, season=self.season) - firsts
        slots = self.slots + np.repeat(shifts, self.length, axis=1)[:, : self.size]
        rows = self.grid.take(slots, mode="wrap")
        # Where a block meets a gap, any other cycle fills it.
        gaps = np.flatnonzero(rows < 0)
        while gaps.size:
            own = self.slots[gaps % self.size]
            others = nearby_blocks(random.random(gaps.size), own, everywhere, season=self.season)
            rows.flat[gaps] = self.grid[others]
            gaps = gaps[self.grid[others] < 0]
        return rows

    def variance(self, influence: Influence) -> Array:
        return super().variance(Influence(self.setting.structure.without_season(influence.terms)))

    def observed_variance(self, influence: Influence) -> Array:
        terms = self.setting.structure.without_season(influence.terms)
        return super().observed_variance(Influence(terms))

    def urns(self, summands: Array) -> list[list[Urn]] | None:
        """An urn for each place in the cycle. The seasons' own means add up alike every time."""
        if self.blocks < _MANY_BLOCKS or self.slots[-1] >= self.size:
            return None
        places = self.slots % self.season
        means = np.array([np.bincount(places, each) for each in summands]) / np.bincount(places)
        centred = np.vstack([summands[:1], (summands - means[:, places])[1:]])
        firsts = self.slots[:: self.length]
        kinds = [firsts % self.season, np.minimum(self.size - firsts, self.length)]
        (phases, lengths), counts = np.unique(kinds, axis=1, return_counts=True)
        sums = {length: window_sums(centred, length) for length in np.unique(lengths)}
        urns = []
        for phase, length, count in zip(phases, lengths, counts, strict=True):
            urns.append((sums[length][:, phase :: self.season], int(count)))
        return [urns]


@scheme("stationary")
class Stationary(Circular):
    summary = "blocks of random length (the stationary bootstrap)"
    lengths_vary = uses_windows = True

    def _pieces(self, random: Random, count: int) -> tuple[Array, Array]:
        """Starts and lengths, by resample and block. Those beyond the last block are empty."""
        ends, spare = np.zeros((count, 1), dtype=int), int(5 * np.sqrt(self.blocks)) + 2
        rate = -np.log1p(-1 / self.length)
        while ends[:, -1].min() < self.size:
            more = spare + self.blocks * (ends.shape[1] == 1)
            lengths = (random.standard_exponential((count, more)) / rate).astype(int) + 1
            ends = np.hstack([ends, ends[:, -1:] + lengths.cumsum(axis=1)])
        lengths = np.diff(np.minimum(ends, self.size))
        return random.integers(self.size, size=lengths.shape), lengths

    def _rows(self, random: Random, count: int) -> Array:
        starts, lengths = map(np.ravel, self._pieces(random, count))
        shifts = starts - (lengths.cumsum() - lengths)
        rows = np.arange(count * self.size) + np.repeat(shifts, lengths)
        return (rows - self.size * (rows >= self.size)).reshape(count, -1)

    def variance(self, influence: Influence) -> Array:
        return self.observed_variance(influence)

    def urns(self, summands: Array) -> list[list[Urn]] | None:
        return None

    def unit_sums(self, summands: Array) -> Callable[[Random, int], Array] | None:
        if self.blocks < _MANY_BLOCKS:
            return None
        totals = np.pad(np.tile(summands, 2).cumsum(axis=1), ((0, 0), (1, 0)))

        def draw(random: Random, count: int) -> Array:
            starts, lengths = self._pieces(random, count)
            return totals.take(starts + lengths, axis=1) - totals.take(starts, axis=1)

        return draw


@scheme("tapered")
class Tapered(Circular):
    """Paparoditis and Politis (2001), with their trapezoid, which rises over 43% of a block."""

    summary = "tapered blocks (Paparoditis and Politis 2001)"
    needs_baseline = rescales = uses_windows = True
    moves_rows = False

    @cached_property
    def _taper(self) -> Array:
        middle = (np.arange(self.length) + 0.5) / self.length
        taper = np.minimum(np.minimum(middle, 1 - middle) / 0.43, 1)
        return taper / np.sqrt(np.mean(taper**2))

    def draw(self, random: Random, count: int) -> Resample:
        deviations = self.setting.deviations.take(self._rows(random, count), axis=1)
        return self.of_deviations(deviations * np.resize(self._taper, self.size))

    def variance(self, influence: Influence) -> Array:
        return self.observed_variance(influence)

    def _block_sums(self, summands: Array, length: int) -> Array:
        """The first summand counts rows, which the taper leaves alone."""
        wrapped = np.hstack([summands, summands[:, : length - 1]])
        sums = np.array([np.correlate(each, self._taper[:length]) for each in wrapped])
        sums[0] = length
        return sums

    def urns(self, summands: Array) -> list[list[Urn]] | None:
        return super().urns(summands) if self.blocks >= _MANY_BLOCKS else None
