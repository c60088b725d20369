"""One posterior density, and a first guess at where it lies."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from runner.execution import BLOCK_VALUES, cut
from runner.execution.arrays import Array
from runner.formula.calculus import derivative
from runner.formula.program import Program
from runner.formula.tree import Node
from runner.methods.mcmc.hamiltonian import Leaps
from runner.methods.mcmc.metropolis import Proposals, advance
from runner.model.layout import ParameterLayout
from runner.model.noise import Y
from runner.model.priors import Prior
from runner.optimize.curves import finite
from runner.optimize.separable import solving_once

# The dimension from which Hamiltonian moves give more effective draws a second.
_LEAST_FOR_LEAPS = 12
# Up to this one, fresh draws can still cross between modes.
_MOST_FOR_CROSSING = 60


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
    has_rival: bool = False

    @cached_property
    def rows(self) -> int:
        return self.columns[Y.value].size

    @cached_property
    def _program(self) -> Program:
        return Program([self.log_likelihood, self.prediction])

    @property
    def is_for_leaps(self) -> bool:
        return len(self.priors) >= (_MOST_FOR_CROSSING if self.has_rival else _LEAST_FOR_LEAPS)

    @cached_property
    def _alike(self) -> list[tuple[Prior, list[int]]]:
        """Each prior, and the places that have it."""
        places: dict[int, list[int]] = {}
        for place, prior in enumerate(self.priors):
            places.setdefault(id(prior), []).append(place)
        return [(self.priors[own[0]], own) for own in places.values()]

    def natural(self, z: Array) -> Array:
        natural = np.empty(z.shape)
        for prior, places in self._alike:
            natural[places] = prior.value(z[places])
        return natural

    def _log_priors(self, z: Array, natural: Array) -> Array:
        densities = np.empty(z.shape)
        for prior, places in self._alike:
            densities[places] = prior.log_density(z[places], natural[places])
        return densities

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

    @cached_property
    def _with_slopes(self) -> Program:
        names = (*self.layout.names, *self.names[self.layout.count(self.places.shape[1]) :])
        slopes = [derivative(self.log_likelihood, name) for name in names]
        values, slopes = solving_once([self.log_likelihood, self.prediction], slopes)
        return Program([*values, *slopes])

    def _log_likelihood(self, natural: Array, gradient: Array | None = None) -> Array:
        """Also fills `gradient`, which is in the natural values."""
        point = self.point(natural)
        inputs = self.columns | self.layout.values(point) | self.scales(natural)
        terms, mu, *slopes = (self._program if gradient is None else self._with_slopes)(inputs)
        shape = (*self.columns[Y.value].shape[:2], natural.shape[1])

        def by_curve(values: Array) -> Array:
            values = values if self.powers is None else values * self.powers
            return np.broadcast_to(values, shape).sum(axis=0)

        if gradient is not None:
            sums = np.array([by_curve(finite(np.asarray(each))) for each in slopes])
            own = sums[: len(point)] / np.where(
                np.array(self.layout.logged)[:, None, None], np.exp(point), 1
            )
            gradient[:] = 0.0
            np.add.at(gradient, self.places, own)
            gradient[self.places.max() + 1 :] = sums[len(point) :].sum(axis=1)
        total = by_curve(terms).sum(axis=0)
        if self.limits == (-np.inf, np.inf):
            return total
        mu = mu.reshape(-1, mu.shape[-1])
        possible = (mu.min(axis=0) >= self.limits[0]) & (mu.max(axis=0) <= self.limits[1])
        return np.where(possible, total, -np.inf)

    def _density(self, z: Array, natural: Array, gradient: Array | None = None) -> Array:
        total, per_call = self._log_priors(z, natural).sum(axis=0), BLOCK_VALUES // self.rows
        for block in cut(z.shape[1], per_call if per_call >= 8 else 1):
            own = None if gradient is None else gradient[:, block.span]
            total[block.span] += self._log_likelihood(natural[:, block.span], own)
        return np.where(np.isfinite(total), total, -np.inf)

    def __call__(self, z: Array) -> Array:
        return self._density(z, self.natural(z))

    def with_gradient(self, z: Array) -> tuple[Array, Array]:
        """The priors' part is a difference. Its error can only lower the share of moves taken."""
        natural, gradient, step = self.natural(z), np.empty(z.shape), 1e-7 * (1 + np.abs(z))
        density, beside = self._density(z, natural, gradient), self.natural(z + step)
        rise = self._log_priors(z + step, beside) - self._log_priors(z, natural)
        return density, finite((gradient * (beside - natural) + rise) / step)

    def advance(
        self,
        moves: Proposals | Leaps,
        points: Array,
        steps: int,
        thin: int,
        random: np.random.Generator,
    ) -> tuple[Array, Array, float]:
        if isinstance(moves, Leaps):
            return moves.advance(self.with_gradient, points, steps, thin, random)
        return advance(self, moves, points, steps, thin, random)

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


@dataclass(frozen=True, kw_only=True)
class LinearPosterior(Posterior):
    """Normal noise round a linear model needs no pass over the rows."""

    centre: Array
    # The triangle of [slopes | residuals] at the centre, weighted; and the rows that it sums up.
    triangle: Array
    count: int

    @cached_property
    def rows(self) -> int:
        return len(self.triangle)

    def _log_likelihood(self, natural: Array, gradient: Array | None = None) -> Array:
        size, slopes = len(self.centre), self.triangle[:, :-1]
        sigma = natural[size] if len(natural) > size else np.ones(natural.shape[1])
        residuals = (
            self.triangle[:, -1:] - slopes @ (natural[:size] - self.centre[:, None])
        ) / sigma
        squares = (residuals * residuals).sum(axis=0)
        if gradient is not None:
            gradient[:size], gradient[size:] = (
                slopes.T @ residuals / sigma,
                (squares - self.count) / sigma,
            )
        return -squares / 2 - self.count * np.log(sigma)
