"""Sum a table's columns over rows drawn with replacement, without storing the draws."""

import numpy as np

from runner.execution.arrays import Array
from runner.execution.jit import compiled, compiled_part

_BATCH = 1024
_SMALL_TABLE = np.uint64(6000)
_LOW_HALF = np.uint64(0xFFFFFFFF)


@compiled_part
def _draw_rows(state: Array, rows: Array, count: int, size: np.uint64) -> None:
    """From each half of an SFC64 output one row, or two of a small table.

    Rejection makes them exactly uniform (Lemire, 2019; Brackett-Rozinsky and Lemire, 2024).
    """
    a, b, c, counter = state[0], state[1], state[2], state[3]
    is_small, half, done = size <= _SMALL_TABLE, np.uint64(32), 0
    unfair = np.uint64(2**32) % (size * size if is_small else size)
    while done < count:
        word = a + b + counter
        counter += np.uint64(1)
        a, b = b ^ (b >> np.uint64(11)), c + (c << np.uint64(3))
        c = ((c << np.uint64(24)) | (c >> np.uint64(40))) + word
        first, second = (word & _LOW_HALF) * size, (word >> half) * size
        rows[np.uint64(done)], rows[np.uint64(done + 1)] = first >> half, second >> half
        if is_small:
            first, second = (first & _LOW_HALF) * size, (second & _LOW_HALF) * size
            rows[np.uint64(done + 2)], rows[np.uint64(done + 3)] = first >> half, second >> half
        if (first & _LOW_HALF) >= unfair and (second & _LOW_HALF) >= unfair:
            done += 4 if is_small else 2
    state[0], state[1], state[2], state[3] = a, b, c, counter


@compiled
def _add_sums(table: Array, draws: int, state: Array, sums: Array) -> None:
    size, width = table.shape
    flat, stride = table.ravel(), np.uint64(width)
    rows = np.zeros(_BATCH + 4, dtype=np.uint64)
    for resample in range(sums.shape[1]):
        for start in range(0, draws, _BATCH):
            count = min(_BATCH, draws - start)
            _draw_rows(state, rows, count, np.uint64(size))
            for column in range(width):
                # Four running totals, so that each addition need not wait for the last.
                values, a, b, c, d = flat[column:], 0.0, 0.0, 0.0, 0.0
                for quarter in range(count // 4):
                    at = np.uint64(4 * quarter)
                    a += values[rows[at] * stride]
                    b += values[rows[at + np.uint64(1)] * stride]
                    c += values[rows[at + np.uint64(2)] * stride]
                    d += values[rows[at + np.uint64(3)] * stride]
                for place in range(count - count % 4, count):
                    a += values[rows[place] * stride]
                sums[column, resample] += (a + b) + (c + d)


def resampled_sums(table: Array, draws: int, resamples: int, random: np.random.Generator) -> Array:
    """For a table indexed by row and column: the sums by column and resample."""
    sums = np.zeros((table.shape[1], resamples))
    _add_sums(table, draws, random.bit_generator.random_raw(4), sums)
    return sums
