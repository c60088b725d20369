"""Many small matrices at once, indexed by row, by column and then by anything."""

import numpy as np

from runner.execution.arrays import Array


def product(left: Array, right: Array) -> Array:
    return np.einsum("ij...,jk...->ik...", left, right)


def times(matrix: Array, vector: Array) -> Array:
    return np.einsum("ij...,j...->i...", matrix, vector)


def turned(matrix: Array) -> Array:
    return matrix.swapaxes(0, 1)


def sandwiched(outer: Array, inner: Array) -> Array:
    return product(product(outer, inner), turned(outer))


def plus_identity(matrix: Array) -> Array:
    return matrix + np.eye(len(matrix)).reshape(matrix.shape[:2] + (1,) * (matrix.ndim - 2))


def inverse_of(matrix: Array) -> tuple[Array, Array]:
    """And the log determinant, which is NaN unless the matrix is positive definite."""
    inverse, log_determinant = matrix.copy(), np.zeros(matrix.shape[2:])
    for place in range(len(matrix)):
        pivot, column = inverse[place, place].copy(), inverse[:, place].copy()
        log_determinant += np.log(pivot)
        inverse[:, place], inverse[place, place], column[place] = 0.0, 1.0, 0.0
        inverse[place] /= pivot
        inverse -= column[:, None] * inverse[place]
    return inverse, log_determinant


def cholesky(matrix: Array) -> Array:
    """NaN where the matrix is not positive definite."""
    root = np.zeros(matrix.shape)
    for j in range(len(matrix)):
        rest = matrix[j:, j] - times(root[j:, :j], root[j, :j])
        root[j:, j] = rest / np.sqrt(rest[0])
    return root


def solved_below(root: Array, vector: Array) -> Array:
    solution = np.zeros(np.broadcast_shapes(root.shape[1:], vector.shape))
    for i in range(len(root)):
        solution[i] = (vector[i] - sum(root[i, j] * solution[j] for j in range(i))) / root[i, i]
    return solution


def solved_above(root: Array, vector: Array) -> Array:
    """With the transpose of a lower triangle."""
    return solved_below(turned(root)[::-1, ::-1], vector[::-1])[::-1]


def steady_inverse(matrix: Array, floor: float = 1e-10) -> Array:
    """Of nearly positive matrices, by row, column and trial. A flat direction gets a vast value."""
    matrix = np.nan_to_num(matrix.transpose(2, 0, 1), posinf=0, neginf=0)
    scale = np.sqrt(np.abs(np.diagonal(matrix, axis1=1, axis2=2))) + 1e-100
    scale = scale[:, None] * scale[:, :, None]
    values, axes = np.linalg.eigh(matrix / scale)
    inverse = (axes / np.maximum(np.abs(values), floor)[:, None]) @ axes.mT
    return (inverse / scale).transpose(1, 2, 0)
