"""Linear ODEs with constant coefficients: exactly, or by all of Euler's steps at once."""

import numpy as np

from runner.dynamics import closed_form, stepped
from runner.dynamics.propagators import euler_is_unstable, exponential, power
from runner.dynamics.system import Accuracy, System
from runner.dynamics.timeline import Stretch, Trace, Wanted, whole_steps
from runner.execution import BLOCK_VALUES, cut
from runner.execution.arrays import Array
from runner.formula.calculus import derivative
from runner.formula.program import Program, stacked
from runner.formula.tree import ZERO, substitute

_LEAST_SPARSE_STATES = 8


class Linear:
    """The states, a constant 1 and each integral form one linear system."""

    # Euler's steps are never stops, as they are taken together.
    step: float | None = None
    is_wide = False

    def __init__(self, system: System, wanted: Wanted, dt: float | None, end: float) -> None:
        self.system, self.wanted, self.dt = system, wanted, dt
        self.description = stepped.EULER if dt else closed_form.DESCRIPTION
        self.euler_steps = int(whole_steps(end - system.start, dt)) if dt else 0
        places, zeros = (
            {n: p for p, n in enumerate(system.rates)},
            dict.fromkeys(system.rates, ZERO),
        )
        self.size, entries = len(places) + 1 + len(wanted.integrands), {}
        for row, formula in enumerate([*system.rates.values(), ZERO, *wanted.integrands]):
            for name in sorted(formula.names & places.keys()):
                entries[row, places[name]] = derivative(formula, name)
            if (source := substitute(formula, zeros)) is not ZERO:
                entries[row, len(places)] = source
        self.rows, self.columns = np.array([*entries], dtype=np.int64).reshape(-1, 2).T.copy()
        self.entries = Program(list(entries.values()))

    def advance(self, stretch: Stretch, state: Array, accuracy: Accuracy) -> Trace:
        (size, draws), lengths = state.shape, np.diff(stretch.stops, axis=0)
        entries = stacked(self.entries(stretch.values), draws)
        vector = np.vstack([state, np.ones(draws), np.zeros((self.size - size - 1, draws))])
        path, rest = np.empty((len(lengths), *vector.shape)), np.arange(draws)
        if size >= _LEAST_SPARSE_STATES and not self.dt:
            from runner.dynamics.sparse import sparse_paths

            rest = sparse_paths(self.rows, self.columns, entries, size, lengths, vector, path)
        for block in cut(len(rest), max(2 * BLOCK_VALUES // self.size**2, 4)):
            own = block.span if len(rest) == draws else rest[block.span]
            own_lengths = lengths if lengths.shape[1] == 1 else lengths[:, own]
            path[..., own] = self._dense_path(entries[:, own], own_lengths, vector[:, own])
        trace = Trace.empty(len(lengths), state, self.wanted)
        return trace._replace(states=path[:, :size], integrals=path[:, size + 1 :])

    def _dense_path(self, entries: Array, lengths: Array, vector: Array) -> Array:
        size, matrix = len(self.system.rates), np.zeros((self.size, *vector.shape))
        matrix[self.rows, self.columns] = entries
        norm, path = np.abs(matrix[:size, :size]).sum(axis=1).max(axis=0), []
        propagator, known = matrix, np.full(1, np.nan)
        if self.dt:
            is_unstable = euler_is_unstable(matrix[:size, :size], self.dt, self.euler_steps)
            vector = np.where(is_unstable, np.nan, vector)
        for length in lengths:
            if not (np.abs(length - known) <= 1e-12 * length).all():
                propagator, known = self._propagator(matrix, norm, length), length
            vector = np.einsum("ijb,jb->ib", propagator[:, : size + 1], vector[: size + 1])
            path.append(vector)
        return np.array(path)

    def _propagator(self, matrix: Array, norm: Array, length: Array) -> Array:
        if not self.dt:
            return exponential(matrix * length, norm * length)
        one_step = np.eye(self.size)[:, :, None] + self.dt * matrix
        return power(one_step, int(whole_steps(length[0], self.dt)))
