"""Single steps of two ODE methods, for several draws side by side.

`work` is the memory that a model's callback reads and writes; the last axis is always the lane.
Its rows are the time, the states, the rates, then whatever the caller lays out after them.
"""

from typing import Any

import numpy as np

from runner.execution.arrays import Array
from runner.execution.jit import compiled_part

LANES = 64
# What a callback is asked to work out.
RATES, EVENTS, JACOBIAN = range(3)


def _padded(*rows: list[float]) -> Array:
    return np.array([[*row, *[0.0] * (6 - len(row))] for row in rows])


# Dormand and Prince (1980): the stages, and the difference between orders 5 and 4.
_DP_TIMES = np.array([0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1])
_DP_STAGES = _padded(
    [],
    [1 / 5],
    [3 / 40, 9 / 40],
    [44 / 45, -56 / 15, 32 / 9],
    [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
    [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
    [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
)
_DP_ERROR = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])

# RODAS, the stiffly accurate Rosenbrock method of order 4(3) (Hairer and Wanner, 1996, IV.7).
_ROS_GAMMA = 0.25
_ROS_TIMES = np.array([0, 0.386, 0.21, 0.63, 1, 1])
_ROS_DRIFT = np.array([0.25, -0.1043, 0.1035, -0.0362, 0, 0])
_ROS_LAST = [1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895]
_ROS_STAGES = _padded(
    [],
    [1.544],
    [0.9466785280815826, 0.2557011698983284],
    [3.314825187068521, 2.896124015972201, 0.9986419139977817],
    _ROS_LAST,
    [*_ROS_LAST, 1],
)
_ROS_COUPLING = _padded(
    [],
    [-5.6688],
    [-2.430093356833875, -0.2063599157091915],
    [-0.1073529058151375, -9.594562251023355, -20.47028614809616],
    [7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616],
    [
        8.083246795921522,
        -7.981132988064893,
        -31.52159432874371,
        16.31930543123136,
        -6.058818238834054,
    ],
)


@compiled_part
def _blend(out: Array, base: Array, stages: Array, weights: Array, terms: int, lanes: int) -> None:
    """The first rows of `out` become `base` plus a weighted sum of the first stages."""
    # One pass over six terms is quicker than a pass for each; those past `terms` have no weight.
    last = max(terms - 1, 0)
    b, c, d, e, f = min(1, last), min(2, last), min(3, last), min(4, last), min(5, last)
    w0, w1, w2, w3, w4, w5 = weights[0], weights[1], weights[2], weights[3], weights[4], weights[5]
    for state in range(stages.shape[1]):
        for lane in range(lanes):
            early = w0 * stages[0, state, lane] + w1 * stages[b, state, lane]
            middle = w2 * stages[c, state, lane] + w3 * stages[d, state, lane]
            late = w4 * stages[e, state, lane] + w5 * stages[f, state, lane]
            out[state, lane] = base[state, lane] + early + middle + late


@compiled_part
def explicit_step(
    model: Any,
    work: Array,
    t: Array,
    y: Array,
    h: Array,
    k: Array,
    error: Array,
    stiffness: Array,
    lanes: int,
) -> None:
    """Takes the rates at (t, y) from `work`, and leaves the new time and states there."""
    size = len(y)
    for stage in range(7):
        if stage:
            _blend(work[1:], y, k, _DP_STAGES[stage], stage, lanes)
            for lane in range(lanes):
                work[0, lane] = t[lane] + _DP_TIMES[stage] * h[lane]
            model(work.ctypes.data, lanes, RATES)
        for state in range(size):
            for lane in range(lanes):
                k[stage, state, lane] = h[lane] * work[1 + size + state, lane]
            if stage == 5:
                for lane in range(lanes):
                    error[state, lane] = work[1 + state, lane]
    # The last two stages share a time, so their difference gauges h times the largest eigenvalue.
    for lane in range(lanes):
        stiffness[0, lane] = stiffness[1, lane] = stiffness[2, lane] = 0.0
    for state in range(size):
        for lane in range(lanes):
            pull, gap = (
                k[6, state, lane] - k[5, state, lane],
                work[1 + state, lane] - error[state, lane],
            )
            stiffness[0, lane] += pull * pull
            stiffness[1, lane] += gap * gap
            stiffness[2, lane] -= pull * gap
            k[6, state, lane] *= _DP_ERROR[6]
    _blend(error, k[6], k, _DP_ERROR, len(k) - 1, lanes)


@compiled_part
def _eliminate(operations: Array, matrix: Array, x: Array, lanes: int) -> None:
    """As Elimination lists them. To factor the matrix, it is x too."""
    for n in range(len(operations)):
        target, slot, source = operations[n, 0], operations[n, 1], operations[n, 2]
        if source >= 0:
            for lane in range(lanes):
                x[target, lane] -= matrix[slot, lane] * x[source, lane]
        elif slot >= 0:
            for lane in range(lanes):
                x[target, lane] *= matrix[slot, lane]
        else:
            for lane in range(lanes):
                x[target, lane] = 1 / x[target, lane]


@compiled_part
def stiff_step(
    model: Any,
    work: Array,
    t: Array,
    y: Array,
    h: Array,
    k: Array,
    error: Array,
    matrix: Array,
    plan: tuple[Array, Array, Array, Array],
    lanes: int,
) -> None:
    """As explicit_step. `plan` is an Elimination."""
    size, (slots, factoring, solving, drifts) = len(y), plan
    model(work.ctypes.data, lanes, JACOBIAN)
    for slot in range(len(slots)):
        source, diagonal = slots[slot, 0], slots[slot, 1] / _ROS_GAMMA
        row, share = max(source, 0), 1.0 if source >= 0 else 0.0
        for lane in range(lanes):
            slope = share * work[row, lane]
            matrix[slot, lane] = -slope if abs(slope) < np.inf else 0.0
        for lane in range(lanes if diagonal else 0):
            matrix[slot, lane] += diagonal / h[lane]
    _eliminate(factoring, matrix, matrix, lanes)
    for stage in range(6):
        if stage:
            _blend(work[1:], y, k, _ROS_STAGES[stage], stage, lanes)
            for lane in range(lanes):
                work[0, lane] = t[lane] + _ROS_TIMES[stage] * h[lane]
            model(work.ctypes.data, lanes, RATES)
        for state in range(size):
            row, share = max(drifts[state], 0), _ROS_DRIFT[stage] if drifts[state] >= 0 else 0.0
            for lane in range(lanes):
                drift = share * h[lane] * work[row, lane]
                k[stage, state, lane] = 0.0
                k[6, state, lane] = h[lane] * (
                    work[1 + size + state, lane] + (drift if abs(drift) < np.inf else 0.0)
                )
        _blend(error, k[6], k, _ROS_COUPLING[stage], stage, lanes)
        for lane in range(lanes):
            matrix[-1, lane] = 1 / h[lane]
        for state in range(size):
            for lane in range(lanes):
                error[state, lane] *= matrix[-1, lane]
        _eliminate(solving, matrix, error, lanes)
        for state in range(size):
            for lane in range(lanes):
                k[stage, state, lane] = error[state, lane]
    for state in range(size):
        for lane in range(lanes):
            work[1 + state, lane] += error[state, lane]
