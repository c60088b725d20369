"""The posterior of a population and of its subjects.

Each subject's scores are written as their mean, given the population, plus their spread times z,
both taken from the quadratic round the fit. Then z is nearly standard normal whatever the
population is, so the two can be moved in turn with no funnel between them (Papaspiliopoulos et al.,
2007). The quadratic only guides the moves; every one is accepted by the exact density.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from runner.execution.arrays import Array
from runner.methods.mcmc.metropolis import Proposals
from runner.model.priors import Prior
from runner.population.estimation import PopulationFit
from runner.population.small_matrices import (
    cholesky,
    plus_identity,
    product,
    sandwiched,
    solved_above,
    solved_below,
    times,
    turned,
)

# This share of the fresh z are drawn so many times as wide.
_WIDE_SHARE, _WIDER = 0.1, 3.0
# Moves that make z forget where it began, and those of the whole state that are then discarded.
_SETTLING, _DISCARDED = 8, 3


def _fresh_log_density(z: Array) -> Array:
    squares = (z * z).sum(axis=0) / 2
    wide = _WIDE_SHARE / (1 - _WIDE_SHARE) / _WIDER ** len(z)
    return np.log(np.exp(-squares * (1 - _WIDER**-2)) + wide) - squares / _WIDER**2


@dataclass(frozen=True)
class Hierarchy:
    """A state holds the subjects' typical parameters, then the spreads that are not fixed."""

    fit: PopulationFit
    names: tuple[str, ...]
    priors: tuple[Prior, ...]
    is_for_leaps = False

    @property
    def rows(self) -> int:
        return len(self.fit.subjects.y)

    def natural(self, z: Array) -> Array:
        return np.array([prior.value(row) for prior, row in zip(self.priors, z, strict=True)])

    def point(self, natural: Array) -> Array:
        """In the population's layout; NaN where the correlations are impossible together."""
        effects, values = self.fit.effects, dict(zip(self.names, natural, strict=True))
        size, count = len(effects.names), natural.shape[1]
        fixed = {each.name: np.full(count, each.at(self.fit.centre.point)) for each in effects.sds}
        sds = np.array([(fixed | values)[each.name] for each in effects.sds])
        correlations = plus_identity(np.zeros((size, size, count)))
        for each, i, j in zip(effects.correlations, *np.triu_indices(size, 1), strict=False):
            correlations[i, j] = correlations[j, i] = values[each.name]
        root = sds[:, None] * cholesky(correlations)
        return np.vstack([effects.own.working(natural[: len(effects.own)]), root[effects.entries]])

    @cached_property
    def _quadratic(self) -> tuple[Array, Array, Array]:
        """Each subject's cost in its effects: curvature, slope at the fit, and how that moves."""
        centre, design = self.fit.centre, self.fit.effects.design
        typical = centre.point[: len(design), None]
        across = product(design.T, centre.curvatures)
        slope = times(design.T, centre.slopes) + times(across, typical - centre.modes)
        across[:, list(self.fit.effects.own.of_noise)] = 0.0
        return sandwiched(design.T, centre.curvatures), slope, across[..., 0]

    def own_points(self, point: Array, z: Array) -> tuple[Array, Array]:
        """Each subject's parameters, and its log density but for its rows."""
        effects, centre = self.fit.effects, self.fit.centre
        size, (curvature, slope, across) = len(effects.own), self._quadratic
        shift = (point - centre.point)[:size]
        sharpness = np.exp(-(centre.noise_rates * shift).sum(axis=0))
        root, slope = effects.root(point), slope + across.transpose(0, 2, 1) @ shift
        scaled = turned(root) * sharpness
        factor = cholesky(plus_identity(sandwiched(scaled, curvature)))
        scores = solved_above(factor, z - solved_below(factor, times(scaled * sharpness, slope)))
        density = -(scores * scores).sum(axis=0) / 2 - np.log(
            np.einsum("aa...->a...", factor).prod(axis=0)
        )
        return point[:size, None] + np.tensordot(effects.design, times(root, scores), 1), density

    def _by_subject(self, point: Array, z: Array) -> Array:
        own, density = self.own_points(point, z)
        return np.nan_to_num(density - self.fit.subjects.costs(own), nan=-np.inf, neginf=-np.inf)

    def _log_prior(self, state: Array) -> tuple[Array, Array]:
        natural, total = self.natural(state), np.zeros(state.shape[1])
        for prior, row, values in zip(self.priors, state, natural, strict=True):
            total += prior.log_density(row, values)
        return self.point(natural), total

    def __call__(self, state: Array) -> Array:
        """With every subject at its expected place."""
        point, prior = self._log_prior(state)
        z = np.zeros((len(self.fit.effects.names), len(self.fit.subjects), 1))
        return prior + self._by_subject(point, z).sum(axis=0)

    def _move_subjects(
        self, point: Array, z: Array, terms: Array, step: int, random: np.random.Generator
    ) -> None:
        """Fresh draws, but every third time a walk, which needs no good quadratic."""
        noise = random.standard_normal(z.shape)
        if step % 3 == 2:
            tried, correction = z + noise * random.choice([0.3, 1.5], terms.shape), np.zeros(1)
        else:
            tried = noise * np.where(random.random(terms.shape) < _WIDE_SHARE, _WIDER, 1.0)
            correction = _fresh_log_density(z) - _fresh_log_density(tried)
        new = self._by_subject(point, tried)
        is_taken = new + correction + random.standard_exponential(terms.shape) > terms
        np.copyto(z, tried, where=is_taken)
        np.copyto(terms, new, where=is_taken)

    def settled(self, point: Array, moves: int, random: np.random.Generator) -> tuple[Array, Array]:
        """Each subject's z and log density, drawn given the population."""
        z = random.standard_normal(
            (len(self.fit.effects.names), len(self.fit.subjects), point.shape[1])
        )
        terms = self._by_subject(point, z)
        for step in range(moves):
            self._move_subjects(point, z, terms, step, random)
        return z, terms

    def advance(
        self,
        proposals: Proposals,
        points: Array,
        steps: int,
        thin: int,
        random: np.random.Generator,
    ) -> tuple[Array, Array, float]:
        state, mixture, chains = points.copy(), proposals.mixture, points.shape[1]
        point, prior = self._log_prior(state)
        z, terms = self.settled(point, _SETTLING, random)
        draws, taken = np.empty((*state.shape, steps)), 0

        def move(tried: Array, correction: Array | float) -> int:
            new_point, new_prior = self._log_prior(tried)
            new = self._by_subject(new_point, z)
            gain = new_prior + new.sum(axis=0) + correction + random.standard_exponential(chains)
            is_taken = gain > prior + terms.sum(axis=0)
            for old, value in (
                (state, tried),
                (point, new_point),
                (prior, new_prior),
                (terms, new),
            ):
                np.copyto(old, value, where=is_taken)
            return int(is_taken.sum())

        for step in range(-_DISCARDED, steps * thin):
            fresh = mixture.draw(random, chains)
            taken += move(fresh, mixture.log_density(state) - mixture.log_density(fresh))
            if step % 2:
                move(state + proposals.jumps(random, chains), 0.0)
            self._move_subjects(point, z, terms, step, random)
            draws[:, :, max(step, 0) // thin] = state
        density = prior + (terms + (z * z).sum(axis=0) / 2).sum(axis=0)
        return draws, density, taken / ((steps * thin + _DISCARDED) * chains)
