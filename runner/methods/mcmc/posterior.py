"""One posterior density, and a first guess at where it lies."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from runner.execution import BLOCK_VALUES, cut
from runner.execution.arrays import Array
from runner.formula.program import Program
from runner.formula.tree import Node
from runner.methods.mcmc.priors import Prior
from runner.model.layout import Coordinates


@dataclass(frozen=True)
class Posterior:
    """The model's parameters come first, then those of the noise."""

    coordinates: Coordinates
    priors: dict[str, Prior]
    # Each row's log likelihood, in working coordinates.
    log_likelihood: Node
    # By row, with an axis for the chains.
    columns: dict[str, Array]
    rows: int

    @cached_property
    def _program(self) -> Program:
        return Program([self.log_likelihood])

    def natural(self, z: Array) -> Array:
        return np.array(
            [prior.value(row) for prior, row in zip(self.priors.values(), z, strict=True)]
        )

    def inputs(self, natural: Array) -> dict[str, Array]:
        """What formulas take."""
        logged = (*self.coordinates.logged, *[False] * len(natural))
        return {
            name: np.log(row) if log else row
            for name, row, log in zip(self.priors, natural, logged, strict=False)
        }

    def __call__(self, z: Array) -> Array:
        natural, total = self.natural(z), np.zeros(z.shape[1])
        per_call = BLOCK_VALUES // self.rows
        for block in cut(z.shape[1], per_call if per_call >= 8 else 1):
            (terms,) = self._program(self.columns | self.inputs(natural[:, block.span]))
            total[block.span] = terms.sum(axis=0)
        for prior, row, values in zip(self.priors.values(), z, natural, strict=True):
            total += prior.log_density(row, values)
        return np.where(np.isfinite(total), total, -np.inf)

    def near(
        self, natural: Array, information: Array, count: int, random: np.random.Generator
    ) -> Array:
        """Draws from a normal approximation, given a peak of the likelihood and its curvature."""
        priors = list(self.priors.values())
        errors = 1 / np.sqrt(np.diag(information))
        centre = np.array(
            [each.position(*pair) for each, *pair in zip(priors, natural, errors, strict=True)]
        )
        step = 1e-4 * np.where([each.law is None for each in priors], np.abs(centre) + 1e-300, 1)
        slopes = np.nan_to_num(
            (self.natural(centre + step) - self.natural(centre - step)) / (2 * step), nan=1.0
        )
        slopes = np.where(slopes == 0, 1.0, slopes)
        # A proper prior adds its unit precision; a flat one only enough to keep the start finite.
        floors = [
            1.0
            if each.law
            else 1 / (z**2 + 1)
            if each.parameter.scale
            else 1 / (z**2 + np.nan_to_num(1e4 * e**2, nan=1, posinf=1))
            for each, z, e in zip(priors, centre, errors / np.abs(slopes), strict=True)
        ]
        precision = np.nan_to_num(information * np.outer(slopes, slopes), posinf=1e200) + np.diag(
            floors
        )
        scale = np.sqrt(np.diag(precision))
        values, vectors = np.linalg.eigh(precision / np.outer(scale, scale))
        offsets = (
            (vectors / np.sqrt(np.maximum(values, 1e-14)))
            @ random.standard_normal((len(centre), count))
            / scale[:, None]
        )
        for _ in range(20):
            impossible = np.isinf(self(centre[:, None] + offsets))
            if not impossible.any():
                break
            offsets[:, impossible] *= -0.4
        return centre[:, None] + offsets
