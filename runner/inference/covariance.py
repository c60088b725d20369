"""How uncertain the parameters are, to first order, from the exact Jacobian."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from runner.execution.arrays import Array
from runner.optimize.orthogonal import Basis, eliminated, triangle_of

# With columns scaled to length 1, a singular value below this is zero up to rounding.
_SINGULAR = 1e-12


@dataclass(frozen=True)
class Covariance:
    """The covariance of each curve's point is root @ root.T. The last axis is the curve."""

    root: Array
    # Directions along which the fit does not change (zero where there is none), in units of
    # `scale`.
    flat: Array
    scale: Array
    # The last columns of `root` stand for randomness that all the curves have in common.
    common: int

    @property
    def rank(self) -> Array:
        return len(self.root) - np.any(self.flat != 0, axis=0).sum(axis=0)

    def scaled(self, variance: Array) -> "Covariance":
        return replace(self, root=self.root * np.sqrt(variance))

    def sandwiched(self, meat: Array) -> "Covariance":
        """`meat` is the covariance of the root's columns, in place of the identity."""
        # Factored from the last column up, so that the common columns stay the same for all curves.
        factor = eliminated(meat[::-1, ::-1], len(meat))[0][::-1, ::-1]
        return replace(self, root=np.einsum("pjg,jkg->pkg", self.root, factor))

    def loadings(self, gradient: Array, curves: Array | slice = slice(None)) -> Array:
        return np.einsum("p...g,pkg->k...g", gradient, self.root[:, :, curves])

    def standard_error(self, gradient: Array) -> Array:
        return np.sqrt((self.loadings(gradient) ** 2).sum(axis=0))

    def is_undetermined(self, gradient: Array) -> Array:
        """Whether a quantity changes along a direction in which the fit does not."""
        scaled = gradient / self.scale
        along = np.abs(np.einsum("pg,pkg->kg", scaled, self.flat)).max(axis=0)
        return along > 1e-6 * np.sqrt((scaled**2).sum(axis=0))


def covariance_of(jacobian: Array, shared: tuple[int, ...] = (), groups: int = 1) -> Covariance:
    """For errors of variance 1. Each `groups` curves share those parameters, as in JointCurves."""
    size, _, count = jacobian.shape
    own = size - len(shared)
    order = [*(index for index in range(size) if index not in shared), *shared]
    factor = Basis(list(jacobian[order])).triangle(np.zeros_like(jacobian[0]))
    if shared:
        stacked = factor[own:, own:].reshape(len(shared) + 1, -1, count // groups)
        factor[own:, own:] = np.tile(triangle_of(stacked), groups)
    scale = np.sqrt((factor[:-1] ** 2).sum(axis=1))
    scale[~(scale > 0)] = 1.0
    triangle = np.nan_to_num(factor[:-1] / scale[:, None]).transpose(1, 0, 2)

    root, flat = np.zeros((2, size, size, count))
    for row in range(size - 1, -1, -1):
        root[row, row] = 1.0
        root[row] -= np.einsum("jg,jkg->kg", triangle[row, row + 1 :], root[row + 1 :])
        root[row] /= triangle[row, row]
    suspect = ~(np.abs(root).max(axis=(0, 1)) < 0.01 / _SINGULAR)
    if suspect.any():
        _, values, directions = np.linalg.svd(triangle[:, :, suspect].transpose(2, 0, 1))
        directions, vanishing = directions.transpose(2, 1, 0), values.T < _SINGULAR
        root[:, :, suspect] = np.where(vanishing, 0.0, directions / values.T)
        flat[:, :, suspect] = directions * vanishing
    restore = np.argsort(order)
    return Covariance((root / scale[:, None])[restore], flat[restore], scale[restore], len(shared))


def whitened(jacobian: Array, unit: Covariance) -> Array:
    """Orthonormal columns that span the Jacobian; a row's squares add up to its leverage."""
    return np.einsum("png,pkg->kng", jacobian, unit.root)


def totals_by_code(codes: Array, values: Array) -> Array:
    """Sums by code and curve, of values by row and curve. Padding, coded -1, must hold zeros."""
    size, count = codes.max() + 1, codes.shape[1]
    cell = np.maximum(codes, 0) * count + np.arange(count)
    return np.bincount(cell.ravel(), values.ravel(), size * count).reshape(size, count)


def renumbered(codes: Array) -> Array:
    """From 0 within each curve, so that totals by code stay small."""
    order, ranks = np.argsort(codes, axis=0), np.empty_like(codes)
    ordered = np.take_along_axis(codes, order, axis=0)
    steps = np.diff(ordered, axis=0, prepend=ordered[:1]) > 0
    np.put_along_axis(ranks, order, np.cumsum(steps, axis=0), axis=0)
    return ranks


def clustered(
    unit: Covariance, jacobian: Array, residuals: Array, cluster: Array
) -> tuple[Covariance, Array]:
    """The leave-one-cluster-out jackknife, linearised, and each curve's number of clusters.

    `cluster` has a code for each row, and -1 for padding.
    """
    columns = whitened(jacobian, unit)
    size, _, count = columns.shape
    own, clusters = size - unit.common, cluster.max() + 1
    cluster = np.tile(cluster, (columns.shape[1] // len(cluster), 1))
    totals = partial(totals_by_code, cluster)

    score = np.stack([totals(column * residuals) for column in columns], axis=-1)
    leverage = np.array([[totals(a * b) for a in columns] for b in columns]).transpose(2, 3, 0, 1)
    present = totals(cluster >= 0) > 0

    def shifts(part: slice, pool: bool) -> Array:
        scores, leverages, there = score[..., part], leverage[..., part, part], present
        if pool:
            scores, leverages = scores.sum(1, keepdims=True), leverages.sum(1, keepdims=True)
            there = present.sum(axis=1, keepdims=True) > 0
        rest = np.linalg.pinv(np.nan_to_num(np.eye(scores.shape[-1]) - leverages), 1e-8, True)
        shift = np.einsum("cgij,cgj->icg", rest, scores) * np.sqrt(1 - 1 / there.sum(axis=0))
        return np.broadcast_to(shift, (len(shift), clusters, count))

    parts = [(slice(0, own), False), (slice(own, size), True)]
    parts = [(part, pool) for part, pool in parts if part.start < part.stop]
    root = np.einsum("pkg,kcg->pcg", unit.root, np.concatenate([shifts(*part) for part in parts]))
    return replace(unit, root=root, common=clusters), present.sum(axis=0)
