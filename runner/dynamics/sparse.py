"""exp(A*t) times a vector for a sparse A, in time that grows with its entries, not their cube."""

import numpy as np

from runner.execution import cut
from runner.execution.arrays import Array
from runner.execution.interrupts import check_interrupt
from runner.execution.jit import compiled

_LANES = 32
# How far one Taylor series may reach: terms of one sign only overflow, but others cancel.
_REACH_OF_ONE_SIGN, _REACH = 300.0, 4.0


@compiled
def _series(
    rows: Array, columns: Array, entries: Array, shift: Array, terms: int, vector: Array
) -> None:
    """exp(A) = exp(-shift)*exp(A + shift), whose terms are all positive for boxes and flows."""
    size, lanes = vector.shape
    term, following = vector * np.exp(-shift), np.empty_like(vector)
    vector[:] = term
    for order in range(1, terms + 1):
        for row in range(size):
            for lane in range(lanes):
                following[row, lane] = shift[lane] * term[row, lane]
        for entry in range(len(rows)):
            target, origin, factor = following[rows[entry]], term[columns[entry]], entries[entry]
            for lane in range(lanes):
                target[lane] += factor[lane] * origin[lane]
        share = 1 / order
        for row in range(size):
            for lane in range(lanes):
                term[row, lane] = share * following[row, lane]
                vector[row, lane] += term[row, lane]


def sparse_paths(
    rows: Array,
    columns: Array,
    entries: Array,
    size: int,
    lengths: Array,
    start: Array,
    path: Array,
) -> Array:
    """Fill `path` for the draws where this beats dense matrices, and return the others.

    The first `size` rows are the states; those after the next one are integrals.
    """
    is_inner, is_diagonal = (rows < size) & (columns < size), rows == columns
    shift = -entries[is_diagonal].min(axis=0, initial=0)
    sums = np.tile(shift, (2, size, 1))
    weights = np.where(is_diagonal[:, None], entries, np.abs(entries))[is_inner]
    for total, places in zip(sums, (rows, columns), strict=True):
        np.add.at(total, places[is_inner], weights)
    norm = np.maximum(sums.max(axis=1).min(axis=0), shift)
    has_one_sign = (entries[is_inner & ~is_diagonal] >= 0).all()
    reach, terms_per_norm = (_REACH_OF_ONE_SIGN, 1.5) if has_one_sign else (_REACH, 9)
    work = (terms_per_norm * norm * lengths.sum(axis=0) + 20 * len(lengths)) * (
        len(rows) + 2 * size
    )
    is_quick = work < 8 * size**3 + size**2 * len(lengths)
    chosen = np.flatnonzero(is_quick)
    chosen = chosen[np.argsort(norm[chosen], kind="stable")]
    for block in cut(len(chosen), _LANES):
        own = chosen[block.span]
        vector, factors = (each.take(own, axis=1) for each in (start, entries))
        for segment, length in enumerate(
            np.broadcast_to(lengths, (len(lengths), len(norm)))[:, own]
        ):
            check_interrupt()
            vector[size + 1 :], extent = 0.0, (norm[own] * length).max()
            pieces = int(extent // reach) + 1
            # Enough for a Poisson law of that mean to leave a tail below rounding.
            terms = int(extent / pieces + 8.5 * np.sqrt(extent / pieces) + 14)
            for _ in range(pieces):
                part = length / pieces
                _series(rows, columns, factors * part, shift[own] * part, terms, vector)
            path[segment][:, own] = vector
    return np.flatnonzero(~is_quick)
