"""Metropolis-Hastings for a batch of chains, with proposals learnt from earlier draws.

Each step makes two moves. One draws afresh from a mixture of Student t laws, which on a
well-learnt posterior gives nearly independent draws and crosses between modes. The other adds the
difference of two earlier draws (ter Braak and Vrugt, 2008), which needs no good global fit.
Points are indexed by dimension and chain.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from runner.execution.arrays import Array

LogDensity = Callable[[Array], Array]
_DOF = 6.0
_MOST_COMPONENTS = 12
_MOST_LEARNT = 3000


@dataclass(frozen=True)
class Mixture:
    shares: Array
    # By component: the centre, and the Cholesky factor of the scale with its inverse.
    centres: Array
    roots: Array
    inverses: Array

    @classmethod
    def of(cls, points: Array, memberships: Array) -> Mixture:
        size, masses = len(points), memberships.sum(axis=1)
        centres = memberships @ points.T / masses[:, None]
        offsets = points - centres[:, :, None]
        scatter = (offsets * memberships[:, None]) @ offsets.transpose(0, 2, 1)
        # A few imagined points keep a small component from collapsing.
        usual = scatter.sum(axis=0) / masses.sum()
        scales = (scatter + (size + 2) * usual) / (masses + size + 2)[:, None, None]
        roots = np.linalg.cholesky(scales + np.diag(1e-12 * np.diag(usual) + 1e-200))
        return cls(masses / masses.sum(), centres, roots, np.linalg.inv(roots))

    def _components(self, points: Array) -> Array:
        standard = self.inverses @ (points - self.centres[:, :, None])
        heights = np.log(self.shares) - np.log(np.diagonal(self.roots, axis1=1, axis2=2)).sum(
            axis=1
        )
        return heights[:, None] - (_DOF + len(points)) / 2 * np.log1p(
            (standard * standard).sum(axis=1) / _DOF
        )

    def log_density(self, points: Array) -> Array:
        components = self._components(points)
        highest = components.max(axis=0)
        return highest + np.log(np.exp(components - highest).sum(axis=0))

    def refitted(self, points: Array) -> Mixture:
        memberships = np.exp(self._components(points) - self.log_density(points))
        return Mixture.of(points, memberships[memberships.sum(axis=1) > len(points) + 1])

    def draw(self, random: np.random.Generator, size: int) -> Array:
        chosen = random.choice(len(self.shares), size, p=self.shares)
        noise = random.standard_normal((self.centres.shape[1], size)) / np.sqrt(
            random.chisquare(_DOF, size) / _DOF
        )
        points = np.empty_like(noise)
        for component, (centre, root) in enumerate(zip(self.centres, self.roots, strict=True)):
            points[:, chosen == component] = centre[:, None] + root @ noise[:, chosen == component]
        return points


@dataclass(frozen=True)
class Proposals:
    mixture: Mixture
    archive: Array

    @classmethod
    def learnt(cls, points: Array, components: int, random: np.random.Generator) -> Proposals:
        points = points[:, random.permutation(points.shape[1])[:_MOST_LEARNT]]
        mixture = Mixture.of(points, np.ones((1, points.shape[1])))
        components = min(components, _MOST_COMPONENTS, points.shape[1] // (20 * len(points)))
        if components > 1:
            standard = mixture.inverses[0] @ (points - mixture.centres.T)
            nearest = (
                ((standard[:, None] - standard[:, :components, None]) ** 2)
                .sum(axis=0)
                .argmin(axis=0)
            )
            mixture = Mixture.of(points, (nearest == np.unique(nearest)[:, None]) * 1.0)
            for _ in range(8):
                mixture = mixture.refitted(points)
        return cls(mixture, points)

    def retuned(
        self, points: Array, accepted: float, components: int, random: np.random.Generator
    ) -> Proposals:
        return Proposals.learnt(points, components, random)

    def jumps(self, random: np.random.Generator, *shape: int) -> Array:
        ends = self.archive[:, random.integers(self.archive.shape[1], size=(2, *shape))]
        lengths = 1.7 / np.sqrt(len(ends)) * random.choice([1, 1, 0.3, 0.05], shape)
        return (ends[:, 0] - ends[:, 1]) * lengths


def advance(
    log_density: LogDensity,
    proposals: Proposals,
    points: Array,
    steps: int,
    thin: int,
    random: np.random.Generator,
) -> tuple[Array, Array, float]:
    """Draws by dimension, chain and step; the last densities; the share of fresh draws taken."""
    mixture, (size, chains) = proposals.mixture, points.shape
    draws, taken = np.empty((size, chains, steps)), 0
    points, density = points.copy(), log_density(points)
    per_batch = max(2048 // chains, 1)
    for first in range(0, steps * thin, per_batch):
        # Fresh proposals do not depend on the state, so many steps' worth are scored in one call.
        count = min(per_batch, steps * thin - first)
        fresh = mixture.draw(random, count * chains)
        fresh_density = log_density(fresh)
        fresh_weight = (fresh_density - mixture.log_density(fresh)).reshape(count, chains)
        fresh, fresh_density = (
            fresh.reshape(size, count, chains),
            fresh_density.reshape(count, chains),
        )
        jumps = proposals.jumps(random, count, chains)
        slack = random.standard_exponential((2, count, chains))
        for step in range(count):
            accept = fresh_weight[step] + slack[0, step] > density - mixture.log_density(points)
            points, density = (
                np.where(accept, fresh[:, step], points),
                np.where(accept, fresh_density[step], density),
            )
            taken += int(accept.sum())
            moved = points + jumps[:, step]
            moved_density = log_density(moved)
            accept = moved_density + slack[1, step] > density
            points, density = (
                np.where(accept, moved, points),
                np.where(accept, moved_density, density),
            )
            draws[:, :, (first + step) // thin] = points
    return draws, density, taken / (steps * thin * chains)
