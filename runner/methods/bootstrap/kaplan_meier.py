"""Reducers over censored readings, which are on the last axis. Sides are -1, 0 or 1."""

from dataclasses import dataclass

import numpy as np

from runner.distributions.family import ABOVE, BELOW
from runner.execution.arrays import Array


def _passed_on(weights: Array, order: Array, censored: Array) -> Array:
    """Each censored row shares its weight among the rows after it (Efron's redistribution).

    The last row keeps whatever reaches it, as if it were read at its limit.
    """
    ordered, censored = (np.take_along_axis(each, order, axis=-1) for each in (weights, censored))
    onwards = ordered[..., ::-1].cumsum(axis=-1)[..., ::-1]
    passes = censored & (onwards - ordered > 1e-9)
    growth = np.where(passes, onwards / (onwards - ordered), 1.0).cumprod(axis=-1)
    result = np.empty_like(ordered)
    np.put_along_axis(result, order, np.where(passes, 0.0, ordered * growth), axis=-1)
    return result


def row_weights(condition: Array, readings: Array, sides: Array) -> Array:
    """They add up to the number of rows that meet the condition."""
    weights, readings, sides = np.broadcast_arrays((condition != 0) * 1.0, readings, sides)
    # A limit sorts just outside an exact reading of the same value.
    order = np.argsort(np.nextafter(readings, readings + sides * (1 + np.abs(readings))), axis=-1)
    for side, outwards in ((ABOVE, order), (BELOW, order[..., ::-1])):
        if (sides == side).any():
            weights = _passed_on(weights, outwards, sides == side)
    return weights


@dataclass(frozen=True)
class KaplanMeierSum:
    def __call__(self, condition: Array, values: Array, readings: Array, sides: Array) -> Array:
        weights = row_weights(condition, readings, sides)
        return np.where(weights > 0, weights * values, 0.0).sum(axis=-1, keepdims=True)


@dataclass(frozen=True)
class KaplanMeierQuantile:
    """The least value with this share at or below it; midway to the next if the share is exact."""

    def __call__(
        self, condition: Array, values: Array, readings: Array, sides: Array, p: float
    ) -> Array:
        weights = row_weights(condition, readings, sides)
        values = np.broadcast_to(values, weights.shape)
        order = np.argsort(np.where(weights > 0, values, np.inf), axis=-1)
        below = np.take_along_axis(weights, order, axis=-1).cumsum(axis=-1)
        below /= below[..., -1:]
        shares = np.clip([p - 1e-10, p + 1e-10], 1e-10, 1 - 1e-10)
        places = np.stack([(below > share).argmax(axis=-1) for share in shares], axis=-1)
        pair = np.take_along_axis(values, np.take_along_axis(order, places, axis=-1), axis=-1)
        return np.where(np.isnan(below[..., -1:]), np.nan, pair.mean(axis=-1, keepdims=True))
