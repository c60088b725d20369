"""From starts down to the nearest minima, in blocks that the executor shares out."""

from collections.abc import Callable
from functools import partial

import numpy as np

from runner.execution import BLOCK_VALUES, SERIAL, Block, Executor, cut
from runner.execution.arrays import Array
from runner.formula.tree import find
from runner.optimize.curves import Curves
from runner.optimize.levenberg import Minimum, minimize
from runner.optimize.separable import SeparableModel

# Tolerances: enough to tell minima apart, and as fine as rounding allows.
ROUGH, FINE = 1e-7, 1e-17
# Finer than this, an ODE's cost is the solver's own error.
FINE_FOR_AN_ODE = 1e-12
# An ODE costs enough for even a few dozen starts to be shared among workers.
_BLOCKS_OF_AN_ODE, _LEAST_OF_AN_ODE = 8, 24


def costly_logarithms(form: SeparableModel) -> Array | None:
    """For `minimize`, if the model solves an ODE. A rate that runs off makes that too stiff."""
    return np.array(form.layout.logged)[form.stepped] if find("solver", form.predicted) else None


def polish(
    curves: Curves,
    owners: Array,
    starts: Array,
    tolerance: float,
    iterations: int,
    damping: float = 1e-3,
    executor: Executor = SERIAL,
) -> Minimum:
    """Minimise from each start; `owners` says which curve each belongs to."""
    # NumPy is slow along a short last axis, so long curves go one at a time.
    per_block = BLOCK_VALUES // len(curves.y)
    if (logarithms := costly_logarithms(curves.form)) is not None:
        per_block = min(per_block, max(-(-len(owners) // _BLOCKS_OF_AN_ODE), _LEAST_OF_AN_ODE))
    blocks = cut(len(owners), per_block if per_block >= 8 else 1)
    solve = partial(
        minimize,
        tolerance=tolerance,
        iterations=iterations,
        first_damping=damping,
        logarithms=logarithms,
    )
    descend = partial(_descend, solve, curves, owners, starts)
    parts = list(executor.map(descend, blocks, "Polishing"))
    fields = zip(*((part.point, part.cost, part.converged) for part in parts), strict=True)
    return Minimum(*(np.concatenate(field, axis=-1) for field in fields))


def _descend(
    solve: Callable[[Curves, Array], Minimum],
    curves: Curves,
    owners: Array,
    starts: Array,
    block: Block,
) -> Minimum:
    return solve(curves.take(owners[block.span]), starts[:, block.span])


def descend_separately(curves: Curves, start: Array, tolerance: float, iterations: int) -> Minimum:
    """From a start that is already near each curve's minimum."""
    return polish(curves, np.arange(curves.count), start, tolerance, iterations, 1e-6)


def local_descents(curves: Curves, starts: Array) -> tuple[Minimum, Array]:
    """From a user's start, no one way down is safest, so take several and keep the best."""
    owners, flat = (
        np.repeat(np.arange(curves.count), starts.shape[2]),
        starts.reshape(len(starts), -1),
    )
    problems = [curves, curves.with_form(curves.form.plain)] if curves.form.solved else [curves]
    bold_and_wary = np.tile([1e-3, 1e2], len(owners))
    runs = [
        minimize(
            problem.take(np.repeat(owners, 2)),
            np.repeat(flat, 2, axis=1),
            ROUGH,
            1000,
            bold_and_wary,
        )
        for problem in problems
    ]
    fields = zip(*((run.point, run.cost, run.converged) for run in runs), strict=True)
    joined = [np.stack(field, axis=-1).reshape(*field[0].shape[:-1], -1) for field in fields]
    return Minimum(*joined), np.repeat(starts, 2 * len(runs), axis=2)
