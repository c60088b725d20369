"""One posterior density, and a first guess at where it lies."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from runner.execution import BLOCK_VALUES, cut
from runner.execution.arrays import Array
from runner.formula.program import Program
from runner.formula.tree import Node
from runner.methods.mcmc.metropolis import Proposals, advance
from runner.model.layout import ParameterLayout
from runner.model.noise import Y
from runner.model.priors import Prior


@dataclass(frozen=True, kw_only=True)
class Posterior:
    """A state lists the layout's distinct values, and then any sigma that the layout leaves out."""

    layout: ParameterLayout
    # The place in a state of each parameter of each curve.
    places: Array
    # For each place in a state.
    names: tuple[str, ...]
    priors: tuple[Prior, ...]
    # Each row's log likelihood and mean, in working coordinates; and where that mean may lie.
    log_likelihood: Node
    prediction: Node
    limits: tuple[float, float]
    # By row and curve, with an axis for the chains.
    columns: dict[str, Array]
    # What each row's log likelihood counts for, if not in full.
    powers: Array | None

    @cached_property
    def rows(self) -> int:
        return self.columns[Y.value].size

    @cached_property
    def _program(self) -> Program:
        return Program([self.log_likelihood, self.prediction])

    def natural(self, z: Array) -> Array:
        return np.array([prior.value(row) for prior, row in zip(self.priors, z, strict=True)])

    def point(self, natural: Array) -> Array:
        """By parameter, curve, and whatever follows."""
        point = natural[self.places]
        for row, logged in zip(point, self.layout.logged, strict=True):
            if logged:
                np.log(row, out=row)
        return point

    def scales(self, natural: Array) -> dict[str, Array]:
        first = self.layout.count(self.places.shape[1])
        return dict(zip(self.names[first:], natural[first:], strict=True))

    def _log_likelihood(self, natural: Array) -> Array:
        inputs = self.columns | self.layout.values(self.point(natural)) | self.scales(natural)
        terms, mu = self._program(inputs)
        total = (terms if self.powers is None else terms * self.powers).sum(axis=(0, 1))
        if self.limits == (-np.inf, np.inf):
            return total
        mu = mu.reshape(-1, mu.shape[-1])
        possible = (mu.min(axis=0) >= self.limits[0]) & (mu.max(axis=0) <= self.limits[1])
        return np.where(possible, total, -np.inf)

    def __call__(self, z: Array) -> Array:
        natural, total = self.natural(z), np.zeros(z.shape[1])
        per_call = BLOCK_VALUES // self.rows
        for block in cut(z.shape[1], per_call if per_call >= 8 else 1):
            total[block.span] = self._log_likelihood(natural[:, block.span])
        for prior, row, values in zip(self.priors, z, natural, strict=True):
            total += prior.log_density(row, values)
        return np.where(np.isfinite(total), total, -np.inf)

    def advance(
        self,
        proposals: Proposals,
        points: Array,
        steps: int,
        thin: int,
        random: np.random.Generator,
    ) -> tuple[Array, Array, float]:
        return advance(self, proposals, points, steps, thin, random)

    def near(
        self, natural: Array, information: Array, count: int, random: np.random.Generator
    ) -> Array:
        """Draws from a normal approximation, given a peak of the likelihood and its curvature."""
        priors = self.priors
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
