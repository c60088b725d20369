"""Rank correlations as those of normal scores."""

from collections.abc import Sequence

import numpy as np

from runner.errors import InputError, suggestion
from runner.execution.arrays import Array


def square_root(covariance: Array) -> Array:
    values, vectors = np.linalg.eigh(covariance)
    return np.ascontiguousarray((vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T)


def correlation_of(names: list[str], pairs: Sequence[tuple[str, str, float]]) -> Array:
    matrix, given = np.eye(len(names)), set()
    for first, second, rank in pairs:
        if unknown := {first, second} - set(names):
            name = min(unknown)
            raise InputError(
                f"'{name}' is not an uncertain input in use. {suggestion(name, names, 'inputs')}"
            )
        if first == second or frozenset((first, second)) in given:
            raise InputError(f"the pair {first}, {second} must be two inputs, given once.")
        given.add(frozenset((first, second)))
        i, j = names.index(first), names.index(second)
        # The correlation of two normals whose rank correlation is `rank`.
        matrix[i, j] = matrix[j, i] = 2 * np.sin(np.pi * rank / 6)
    values, vectors = np.linalg.eigh(matrix)
    if pairs and values[0] < -1e-10:
        culprits = ", ".join(np.array(names)[np.abs(vectors[:, 0]) > 0.05])
        raise InputError(
            f"those among {culprits} are impossible together (the matrix is not positive "
            "semi-definite). A pair that is not listed counts as 0; list it, or weaken the others."
        )
    return matrix
