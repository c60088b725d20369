"""Least squares for many small problems at once, by modified Gram-Schmidt.

A column has its rows on the first axis and the problems on the others. Orthogonalising the
right-hand side with the columns makes this as stable as Householder QR (Björck, 1967).
"""

from collections.abc import Sequence

import numpy as np

from runner.execution.arrays import Array

# A column that keeps less than this share of its length depends on the earlier ones.
_DEPENDENT = 2e-14


def dot(left: Array, right: Array) -> Array:
    return np.einsum("i...,i...->...", left, right)


class Basis:
    """Orthogonal columns, added one by one."""

    def __init__(self, columns: Sequence[Array] = ()) -> None:
        self.columns: list[Array] = []
        self.squares: list[Array] = []
        self.inverse_squares: list[Array] = []
        # For each added column, its coefficients on the earlier orthogonal ones.
        self.coefficients: list[list[Array]] = []
        for column in columns:
            self.add(column)

    def project(self, column: Array, first: int = 0) -> tuple[list[Array], Array]:
        """The column's coefficients on the basis, and what is left of it."""
        coefficients = []
        for direction, inverse in zip(
            self.columns[first:], self.inverse_squares[first:], strict=True
        ):
            coefficients.append(dot(direction, column) * inverse)
            part = direction * coefficients[-1]
            column = np.subtract(column, part, out=part)
        return coefficients, column

    def add(self, column: Array) -> None:
        coefficients, rest = self.project(column)
        square = dot(rest, rest)
        removed = sum(c * c * s for c, s in zip(coefficients, self.squares, strict=True))
        dependent = square <= _DEPENDENT**2 * removed + 1e-300
        self.columns.append(rest)
        self.squares.append(np.where(dependent, 0.0, square))
        self.inverse_squares.append(np.where(dependent, 0.0, 1 / square))
        self.coefficients.append(coefficients)

    def solve(self, target: Array) -> tuple[list[Array], Array]:
        """The least-squares multiple of each added column, and the residual."""
        solution, residual = self.project(target)
        for later in range(len(solution) - 1, 0, -1):
            for earlier, coefficient in enumerate(self.coefficients[later]):
                solution[earlier] = solution[earlier] - coefficient * solution[later]
        return solution, residual

    def triangle(self, target: Array, first: int = 0) -> Array:
        """[R | Q'target] for the columns from `first` on, indexed by column, row and problem.

        The target must already be orthogonal to the columns before `first`.
        """
        size = len(self.columns) - first
        factor = np.zeros((size + 1, size, *target.shape[1:]))
        for column, coefficients in enumerate(
            [*(each[first:] for each in self.coefficients[first:]), self.project(target, first)[0]]
        ):
            for row, coefficient in enumerate(coefficients):
                factor[column, row] = coefficient
        for row in range(size):
            factor[row, row] = 1.0
            factor[:, row] *= np.sqrt(self.squares[first + row])
        return factor


def eliminated(matrices: Array, count: int) -> tuple[Array, Array]:
    """Cholesky's first columns for symmetric matrices, by row and column; and the block left over.

    A column that depends on the earlier ones comes out as zeros.
    """
    factor, rest = np.zeros_like(matrices[:, :count]), matrices
    for place in range(count):
        usable = rest[0, 0] > 1e-13 * np.abs(matrices[place, place]) + 1e-300
        column = factor[place:, place] = rest[0] / np.sqrt(np.where(usable, rest[0, 0], np.inf))
        rest = rest[1:, 1:] - column[1:, None] * column[None, 1:]
    return factor, rest


def triangle_of(system: Array) -> Array:
    """[R | Q'b] of a system [A | b], indexed by column, row and problem."""
    return Basis(list(system[:-1])).triangle(system[-1])
