"""Random numbers that depend only on a draw's key and a step's number."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import special

from runner.execution import generator
from runner.execution.arrays import Array, Values
from runner.execution.jit import compiled

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
# The normal quantile is a cubic in each of these cells, which is right to 1e-6. The outer cells
# take Newton steps instead.
_CELL_BITS, _OUTER_CELLS = 12, 8


def _cubics() -> Array:
    z = special.ndtri(np.clip(np.linspace(0, 1, 2**_CELL_BITS + 1), 1e-9, 1 - 1e-9))
    slopes, rise = np.sqrt(2 * np.pi) * np.exp(z**2 / 2) / 2**_CELL_BITS, np.diff(z)
    first, last = slopes[:-1], slopes[1:]
    return np.column_stack([z[:-1], first, 3 * rise - 2 * first - last, first + last - 2 * rise])


_CUBICS = _cubics()


def keys_of(values: Mapping[str, Values], names: Sequence[str], draws: int) -> Array:
    """By name and draw. Equal numbers under two names give unrelated keys."""
    bits = [np.array(np.broadcast_to(values[name], draws), float).view(np.uint64) for name in names]
    salts = [generator(0, name).bit_generator.random_raw(1) for name in names]
    return np.array(bits) ^ np.array(salts)


@compiled
def _mixed(word: np.uint64) -> np.uint64:
    """SplitMix64 (Steele, Lea and Flood, 2014)."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@compiled
def _uniform(stream: np.uint64, step: int) -> float:
    return (np.int64(_mixed(stream + np.uint64(step) * _GOLDEN) >> np.uint64(12)) + 0.5) / 2.0**52


@compiled
def keyed_uniforms(keys: Array, steps: Array) -> Array:
    """By step and draw."""
    uniforms = np.empty((len(steps), len(keys)))
    for row in range(len(steps)):
        for draw in range(len(keys)):
            uniforms[row, draw] = _uniform(_mixed(keys[draw]), steps[row])
    return uniforms


@compiled
def gathered(record: Array, firsts: Array, blocks: Array, places: Array) -> Array:
    """By time and draw. `firsts` are by block and draw; each time has a block and a place in it."""
    values = np.empty((len(places), firsts.shape[1]))
    for row in range(len(places)):
        shifted, own, out = record[places[row] :], firsts[blocks[row]], values[row]
        for draw in range(len(own)):
            out[draw] = shifted[np.uint64(own[draw])]
    return values


@compiled
def _normal(uniform: float) -> float:
    place = uniform * 2**_CELL_BITS
    cell = np.uint64(place)
    if _OUTER_CELLS <= place < 2**_CELL_BITS - _OUTER_CELLS:
        x = place - cell
        return _CUBICS[cell, 0] + x * (
            _CUBICS[cell, 1] + x * (_CUBICS[cell, 2] + x * _CUBICS[cell, 3])
        )
    tail = min(uniform, 1 - uniform)
    square = -2 * math.log(tail)
    z = math.sqrt(square - math.log(2 * math.pi * square))
    for _ in range(3):
        beyond = math.erfc(z / math.sqrt(2)) / 2
        z += math.log(beyond / tail) * beyond * math.sqrt(2 * math.pi) * math.exp(z * z / 2)
    return z if uniform > 0.5 else -z


@compiled
def fill_scores(
    keys: Array,
    autocorrelations: Array,
    first_root: Array,
    root: Array,
    reached: int,
    steps: Array,
    latest: Array,
    scores: Array,
) -> None:
    """`scores` is by input, wanted step and draw. `latest` holds those of the step `reached`."""
    size, draws = keys.shape
    streams, noise = np.empty_like(keys), np.empty((size, draws))
    for each in range(size):
        for draw in range(draws):
            streams[each, draw] = _mixed(keys[each, draw])
    for row in range(len(steps)):
        while reached < steps[row]:
            reached += 1
            mixing = root if reached else first_root
            for each in range(size):
                own, stream = noise[each], streams[each]
                for draw in range(draws):
                    own[draw] = _uniform(stream[draw], reached)
                for draw in range(draws):
                    own[draw] = _normal(own[draw])
            for each in range(size):
                score, kept = latest[each], autocorrelations[each]
                for draw in range(draws):
                    score[draw] *= kept
                for other in range(size):
                    weight, own = mixing[each, other], noise[other]
                    for draw in range(draws if weight else 0):
                        score[draw] += weight * own[draw]
        for each in range(size):
            for draw in range(draws):
                scores[each, row, draw] = latest[each, draw]
