"""Kernels that fold a stream of values, by time and draw, into periods or into its highest few."""

import numpy as np

from runner.execution.arrays import Array
from runner.execution.jit import compiled


@compiled
def fold(values: Array, closes: Array, is_sum: bool, running: Array) -> Array:
    """The sum or maximum of each period that closes. `running` carries the one that is open."""
    periods, done = np.empty((closes.sum(), len(running))), 0
    for row in range(len(values)):
        own = values[row]
        if is_sum:
            for draw in range(len(own)):
                running[draw] += own[draw]
        else:
            for draw in range(len(own)):
                value = own[draw]
                running[draw] = value if value > running[draw] or value != value else running[draw]
        if closes[row]:
            periods[done], done = running, done + 1
            running[:] = 0.0 if is_sum else -np.inf
    return periods


@compiled
def keep_highest(heaps: Array, values: Array) -> None:
    """Each draw's row of `heaps` holds its highest values so far, with the least of them first."""
    size = heaps.shape[1]
    for draw in range(len(heaps)):
        heap = heaps[draw]
        for value in values[:, draw]:
            if value > heap[0]:
                place, child = 0, 1
                while child < size:
                    child += child + 1 < size and heap[child + 1] < heap[child]
                    if heap[child] >= value:
                        break
                    heap[place], place, child = heap[child], child, 2 * child + 1
                heap[place] = value
