"""Plan Gaussian elimination for a stiff step's matrix, c*I - Jacobian, once for all its steps.

Only entries that can be nonzero are touched. States that do not feed back on each other are solved
one block after another, and blocks with equal formulas, as sensitivities have, share their factors.
As in KPP (Damian et al., 2002) there is no pivoting: a poor pivot fails the step's error test, and
a shorter step makes the diagonal dominant.
"""

from collections.abc import Mapping
from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np
from scipy import sparse

from runner.execution.arrays import Array

Entries = Mapping[tuple[int, int], int]


class Elimination(NamedTuple):
    # For each slot of the matrix m: the row of `work` it starts from or -1, and 1 on a diagonal.
    slots: Array
    # (t, a, b) is m[t] -= m[a]*m[b]; with b < 0 it is m[t] *= m[a]; with a < 0 too, m[t] = 1/m[t].
    factoring: Array
    # (t, a, s) is x[t] -= m[a]*x[s]; with s < 0 it is x[t] *= m[a].
    solving: Array
    # For each state: the row of `work` with its rate's slope in time, or -1.
    drifts: Array

    @classmethod
    def of(cls, entries: Entries, drifts: list[int]) -> "Elimination":
        """`entries` are the rows of `work` that hold the Jacobian."""
        plan, factored = _Plan(), dict[object, list[tuple[int, int, int]]]()
        by_row: list[dict[int, int]] = [{} for _ in drifts]
        for (row, column), source in entries.items():
            by_row[row][column] = source
        for block in _blocks(entries, len(drifts)):
            places, own = {state: place for place, state in enumerate(block)}, {}
            for row in block:
                for column, source in by_row[row].items():
                    if column in places:
                        own[places[row], places[column]] = source
                    else:
                        plan.solving.append((row, plan.slot(source), column))
            key = (len(block), frozenset(own.items()))
            if key not in factored:
                factored[key] = plan.factored(own, len(block))
            plan.solving += [(block[t], a, block[s] if s >= 0 else -1) for t, a, s in factored[key]]
        lists = ((plan.slots, 2), (plan.factoring, 3), (plan.solving, 3))
        slots, factoring, solving = (np.array(v, np.int64).reshape(-1, n) for v, n in lists)
        return cls(slots, factoring, solving, np.array(drifts, np.int64))


def _blocks(entries: Entries, size: int) -> list[list[int]]:
    """Each depends only on itself and those before it."""
    rows, columns = np.array([*entries], dtype=np.int32).reshape(-1, 2).T
    graph = sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(size, size))
    count, labels = sparse.csgraph.connected_components(graph, connection="strong")
    order = TopologicalSorter[int](dict.fromkeys(range(count), ()))
    for later, earlier in zip(labels[rows].tolist(), labels[columns].tolist(), strict=True):
        if later != earlier:
            order.add(later, earlier)
    return [np.flatnonzero(labels == label).tolist() for label in order.static_order()]


class _Plan:
    def __init__(self) -> None:
        self.slots: list[tuple[int, int]] = []
        self.factoring: list[tuple[int, int, int]] = []
        self.solving: list[tuple[int, int, int]] = []

    def slot(self, source: int, is_diagonal: bool = False) -> int:
        self.slots.append((source, is_diagonal))
        return len(self.slots) - 1

    def factored(self, entries: Entries, size: int) -> list[tuple[int, int, int]]:
        """The steps that solve one block. Each pivot is the one that can fill in least."""
        entries = {(n, n): -1 for n in range(size)} | dict(entries)
        slots = {(i, j): self.slot(source, i == j) for (i, j), source in entries.items()}
        right, below = ({n: set[int]() for n in range(size)} for _ in range(2))
        for i, j in (pair for pair in slots if pair[0] != pair[1]):
            right[i].add(j)
            below[j].add(i)
        forward, backward = [], list[tuple[int, int, int]]()
        while right:
            pivot = min(right, key=lambda n: len(right[n]) * len(below[n]))
            columns, rows, diagonal = (
                sorted(right.pop(pivot)),
                sorted(below.pop(pivot)),
                slots[pivot, pivot],
            )
            self.factoring.append((diagonal, -1, -1))
            for j in columns:
                below[j].discard(pivot)
            for i in rows:
                right[i].discard(pivot)
                self.factoring.append((slots[i, pivot], diagonal, -1))
                forward.append((i, slots[i, pivot], pivot))
                for j in columns:
                    if (i, j) not in slots:
                        slots[i, j] = self.slot(-1)
                        right[i].add(j)
                        below[j].add(i)
                    self.factoring.append((slots[i, j], slots[i, pivot], slots[pivot, j]))
            backward[:0] = [*((pivot, slots[pivot, j], j) for j in columns), (pivot, diagonal, -1)]
        return forward + backward
