"""Hamiltonian Monte Carlo (Neal, 2011) for a batch of chains, by dimension and chain.

In many dimensions a fresh draw is seldom accepted, but a path along the gradient is.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from runner.execution.arrays import Array

WithGradient = Callable[[Array], tuple[Array, Array]]
# A path of this length turns a standard normal a little over a quarter of the way round.
_PATH, _MOST_LEAPS, _AIMED_ACCEPTANCE = 1.7, 40, 0.8


@dataclass(frozen=True)
class Leaps:
    # A square root of the posterior's covariance, and the step in its units.
    root: Array
    step: float

    @classmethod
    def learnt(cls, points: Array) -> Leaps:
        scale = points.std(axis=1) + 1e-200
        root = np.linalg.cholesky(np.corrcoef(points) + 1e-12 * np.eye(len(points)))
        return cls(scale[:, None] * root, 1.3 * len(points) ** -0.25)

    def retuned(
        self, points: Array, accepted: float, components: int, random: np.random.Generator
    ) -> Leaps:
        """Few points say little of so many correlations, so the old ones count too."""
        size, count = points.shape
        covariance, weight = np.cov(np.linalg.solve(self.root, points)), count / (count + 20 * size)
        covariance = weight * covariance + (1 - weight) * np.diag(np.diag(covariance) + 1e-3)
        step = self.step * np.exp(1.5 * (accepted - _AIMED_ACCEPTANCE))
        return Leaps(self.root @ np.linalg.cholesky(covariance), step)

    def advance(
        self,
        target: WithGradient,
        points: Array,
        steps: int,
        thin: int,
        random: np.random.Generator,
    ) -> tuple[Array, Array, float]:
        """As metropolis.advance. With `thin`, paths are longer as well as more."""
        size, chains = points.shape
        draws, taken, repeats = np.empty((size, chains, steps)), 0, int(np.sqrt(thin))
        leaps = min(int(np.ceil(_PATH / self.step)), _MOST_LEAPS) * repeats
        density, gradient = target(points)
        force = self.root.T @ gradient
        for number in range(steps * repeats):
            # Varied steps keep paths from closing on themselves, and get through narrow places.
            step = _PATH * repeats / leaps if leaps < _MOST_LEAPS * repeats else self.step
            step = (
                step
                * random.uniform(0.75, 1.15, chains)
                * random.choice([1, 0.3], chains, p=[0.9, 0.1])
            )
            momentum = random.standard_normal(points.shape)
            energy = (momentum**2).sum(axis=0) / 2 - density
            moved, new_force = points, force
            for _ in range(leaps):
                momentum += step / 2 * new_force
                moved = moved + self.root @ (step * momentum)
                new_density, gradient = target(moved)
                new_force = self.root.T @ gradient
                momentum += step / 2 * new_force
            gain = energy + new_density - (momentum**2).sum(axis=0) / 2
            accept = gain + random.standard_exponential(chains) > 0
            points, force = np.where(accept, moved, points), np.where(accept, new_force, force)
            density, taken = np.where(accept, new_density, density), taken + int(accept.sum())
            draws[:, :, number // repeats] = points
        return draws, density, taken / (steps * repeats * chains)
