"""Exponentials and powers of many small matrices, indexed by row, column and draw."""

import numpy as np

from runner.execution.arrays import Array
from runner.execution.interrupts import check_interrupt

_TAYLOR_TERMS = 10
_PLAIN_SQUARINGS = 6
_LEAST_FOR_BLAS = 12


def _product(left: Array, right: Array) -> Array:
    check_interrupt()
    if len(left) < _LEAST_FOR_BLAS:
        return np.einsum("ijb,jkb->ikb", left, right)
    left, right = (np.ascontiguousarray(each.transpose(2, 0, 1)) for each in (left, right))
    return (left @ right).transpose(1, 2, 0)


def exponential(matrix: Array, norm: Array) -> Array:
    """By scaling and squaring; `norm` bounds each matrix's eigenvalues.

    The early squarings act on exp(A) - I, so that a slow rate is not lost beside a fast one.
    """
    identity = np.eye(len(matrix))[:, :, None]
    halvings = np.ceil(np.log2(np.nan_to_num(norm, nan=1, posinf=1) + 1e-300)) + 3
    halvings = np.clip(halvings, _PLAIN_SQUARINGS, 200)
    scaled = matrix / 2**halvings
    change = scaled / _TAYLOR_TERMS
    for term in range(_TAYLOR_TERMS - 1, 0, -1):
        change = (scaled + _product(scaled, change)) / term
    for left in range(int(halvings.max()), _PLAIN_SQUARINGS, -1):
        change += (change + _product(change, change)) * (halvings >= left)
    return power(identity + change, 2**_PLAIN_SQUARINGS)


def power(matrix: Array, exponent: int) -> Array:
    if exponent == 0:
        return np.broadcast_to(np.eye(len(matrix))[:, :, None], matrix.shape)
    result = matrix
    for bit in bin(exponent)[3:]:
        result = _product(result, result)
        if bit == "1":
            result = _product(result, matrix)
    return result


def euler_is_unstable(jacobian: Array, dt: float, steps: int) -> Array:
    """Whether Euler's steps amplify a mode that the equation itself does not."""
    finite = np.isfinite(jacobian).all(axis=(0, 1))
    scaled = np.where(finite, jacobian, 0.0) * dt
    rates = scaled[0] if len(scaled) == 1 else np.linalg.eigvals(scaled.transpose(2, 0, 1)).T
    excess = np.log(np.abs(1 + rates)) - np.maximum(rates.real, 0)
    return ((rates.real < -2) | (steps * excess > np.log(2))).any(axis=0)
