"""Warm the chains up, then run them until they have mixed or the effort allowed is spent."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from runner.execution import BLOCK_VALUES, Block, Executor, cut, generator
from runner.execution.arrays import Array
from runner.methods.mcmc.diagnostics import Diagnosis, diagnose
from runner.methods.mcmc.hamiltonian import Leaps
from runner.methods.mcmc.metropolis import Proposals

WARM_CHAINS = 128
MOST_R_HAT, LEAST_EFFECTIVE = 1.01, 400
_WARM_STEPS, _MOST_WARM_ROUNDS = 12, 40
_STEPS = 400
_THINNINGS = (1, 4, 16)
# Accepting this share of fresh draws means that the mixture has learnt the posterior.
_GOOD_ACCEPTANCE = 0.55


Moves = Proposals | Leaps


class Sampled(Protocol):
    @property
    def rows(self) -> int: ...

    @property
    def is_for_leaps(self) -> bool: ...

    def natural(self, z: Array) -> Array: ...

    def advance(
        self,
        proposals: Any,
        points: Array,
        steps: int,
        thin: int,
        random: np.random.Generator,
        /,
    ) -> tuple[Array, Array, float]:
        """As metropolis.advance."""


@dataclass(frozen=True)
class Chains:
    # By dimension, chain and step.
    draws: Array
    diagnoses: list[Diagnosis]
    thin: int
    sampler: str


def has_mixed(diagnosis: Diagnosis) -> bool:
    return (
        diagnosis.r_hat <= MOST_R_HAT
        and min(diagnosis.ess_bulk, diagnosis.ess_tail) >= LEAST_EFFECTIVE
    )


def _block(
    posterior: Sampled,
    proposals: Moves,
    points: Array,
    steps: int,
    thin: int,
    key: tuple[int, ...],
    block: Block,
) -> tuple[Array, Array, float]:
    random = generator(key[0], "chains", *key[1:], block.number)
    return posterior.advance(proposals, points[:, block.span], steps, thin, random)


def _advance(
    posterior: Sampled,
    proposals: Moves,
    points: Array,
    steps: int,
    thin: int,
    key: tuple[int, ...],
    executor: Executor,
) -> tuple[Array, Array, float]:
    """The proposals are fixed meanwhile, so blocks of chains are independent."""
    blocks = cut(points.shape[1], max(BLOCK_VALUES // posterior.rows, 16))
    run = partial(_block, posterior, proposals, points, steps, thin, key)
    draws, densities, shares = zip(*executor.map(run, blocks, "Sampling"), strict=True)
    return np.concatenate(draws, axis=1), np.concatenate(densities), float(np.mean(shares))


def _warm_up(
    posterior: Sampled, start: Array, key: tuple[int, ...], executor: Executor
) -> tuple[Array, Moves]:
    random, size = generator(key[0], "warm-up", *key[1:]), len(start)
    points = start[:, :WARM_CHAINS]
    proposals = (
        Leaps.learnt(start) if posterior.is_for_leaps else Proposals.learnt(start, 1, random)
    )
    components, level, spread = 1, -np.inf, np.zeros(size)
    for number in range(_MOST_WARM_ROUNDS):
        draws, density, accepted = _advance(
            posterior, proposals, points, _WARM_STEPS, 1, (*key, 0, number), executor
        )
        # A chain left far below the others, on some plateau, would take too long to rejoin them.
        stranded = ~(density > np.quantile(density, 0.75) - 20 - 3 * size)
        if stranded.any() and not stranded.all():
            draws[:, stranded] = draws[:, random.choice(np.flatnonzero(~stranded), stranded.sum())]
        points, recent = draws[:, :, -1], draws[:, :, 2:].reshape(size, -1)
        settled = (
            abs(np.median(density) - level) < 0.5 * np.sqrt(size)
            and (recent.std(axis=1) < 1.15 * spread).all()
        )
        level, spread = np.median(density), recent.std(axis=1)
        components += 2 * (number > 0 and accepted < _GOOD_ACCEPTANCE)
        proposals = proposals.retuned(recent, accepted, components, random)
        if settled and (accepted >= _GOOD_ACCEPTANCE or number >= 7):
            break
    return points, proposals


def sample(
    posterior: Sampled, start: Array, total: int, key: tuple[int, ...], executor: Executor
) -> Chains:
    """A run that has not mixed becomes more warm-up, and the next keeps fewer of its steps."""
    points, proposals = _warm_up(posterior, start, key, executor)
    count = int(np.clip(total // _STEPS, 4, WARM_CHAINS))
    points, steps = points[:, :count], max(-(-total // count), 8)
    for thin in _THINNINGS:
        draws, _, accepted = _advance(
            posterior, proposals, points, steps, thin, (*key, thin), executor
        )
        diagnoses = [diagnose(each) for each in posterior.natural(draws)]
        if all(map(has_mixed, diagnoses)) or total < LEAST_EFFECTIVE:
            break
        learnt, random = draws.reshape(len(draws), -1), generator(key[0], "relearn", *key[1:], thin)
        if isinstance(proposals, Proposals):
            learnt = np.hstack([learnt, proposals.archive[:, :300]])
        points, proposals = draws[:, :, -1], proposals.retuned(learnt, accepted, 12, random)
    sampler = "Hamiltonian Monte Carlo" if posterior.is_for_leaps else "Metropolis-Hastings"
    return Chains(draws, diagnoses, thin, sampler)
