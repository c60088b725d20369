"""The marginal likelihood by Laplace's approximation, with its gradient, for many trials at once.

Each subject's scores u are integrated out round their mode, with the expected curvature, as in
Pinheiro and Bates (1995). Arrays end in the subject and then the trial.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from runner.execution.arrays import Array
from runner.population.small_matrices import (
    inverse_of,
    plus_identity,
    product,
    sandwiched,
    steady_inverse,
    times,
    turned,
)
from runner.population.subjects import Expansion, Subjects

# A mode is near enough for one true Newton step to finish, if a step promises less than this.
_NEAR_A_MODE, _MOST_STEPS = 1e-3, 60
# For differences, in conditional standard errors. An ODE's solution is less smooth.
_DIFFERENCE, _DIFFERENCE_OF_AN_ODE = 1e-5, 1e-3


class Marginal(NamedTuple):
    point: Array
    cost: Array
    gradient: Array
    information: Array
    # Each subject's parameters at its mode, and its likelihood's gradient and curvature there.
    modes: Array
    slopes: Array
    curvatures: Array
    # How fast each parameter of the noise raises the logarithm of its scale.
    noise_rates: Array

    def take(self, trials: Array) -> Marginal:
        return Marginal(*(each.take(trials, axis=-1) for each in self))

    def put(self, trials: Array, other: Marginal) -> None:
        for mine, theirs in zip(self, other, strict=True):
            mine[..., trials] = theirs


class Conditional(NamedTuple):
    """What a subject's rows say, once its scores are integrated out of a quadratic."""

    # From scores to the subject's parameters, and the curvature times that.
    loadings: Array
    pulled: Array
    # Of the scores.
    covariance: Array
    log_determinant: Array

    @classmethod
    def of(cls, loadings: Array, curvatures: Array) -> Conditional:
        pulled = product(curvatures, loadings)
        precision = plus_identity(product(turned(loadings), pulled))
        return cls(loadings, pulled, *inverse_of(precision))

    def information(self, curvatures: Array) -> Array:
        """On the typical values."""
        return curvatures - sandwiched(self.pulled, self.covariance)


@dataclass(frozen=True)
class Restriction:
    """Integrates out the curve's typical values too, round one fit. For a line, this is REML."""

    fit: Marginal
    # The places of those values.
    curve: Array

    def added(self, marginal: Marginal, subjects: Subjects) -> Marginal:
        effects, fit, point = subjects.effects, self.fit, marginal.point
        size, root = len(effects.own), effects.root(point)
        log_scale = (fit.noise_rates * (point - fit.point)[:size]).sum(axis=0)
        curvatures = fit.curvatures * np.exp(-2 * log_scale)
        conditional = Conditional.of(product(effects.design, root), curvatures)
        each = conditional.information(curvatures)[:, self.curve]
        total = each[self.curve].sum(axis=2)
        # A direction that the data leave flat adds a constant.
        ridge = 1e-9 * np.diag(np.diag(fit.information[..., 0])[self.curve] + 1e-100)[..., None]
        inverse, log_determinant = inverse_of(total + ridge)
        in_covariance = sandwiched(product(effects.design.T, each), inverse[:, :, None])
        in_root = -product(in_covariance.sum(axis=2), root[:, :, 0])[effects.entries]
        in_scale = -(inverse * total).sum(axis=(0, 1)) - (in_root * point[size:]).sum(axis=0)
        return marginal._replace(
            cost=np.nan_to_num(marginal.cost + log_determinant / 2, nan=np.inf, posinf=np.inf),
            gradient=marginal.gradient + np.vstack([fit.noise_rates * in_scale, in_root]),
        )


@dataclass(frozen=True)
class Laplace:
    subjects: Subjects
    # By subject and trial: how often each counts.
    counts: Array | None = None
    restriction: Restriction | None = None

    def take(self, trials: Array) -> Laplace:
        counts = None if self.counts is None else self.counts[:, trials]
        return replace(self, subjects=self.subjects.take(trials), counts=counts)

    def _total(self, values: Array) -> Array:
        return (values if self.counts is None else values * self.counts).sum(axis=-2)

    def _modes(self, typical: Array, loadings: Array, scores: Array) -> tuple[Array, Expansion]:
        """By Fisher scoring from these scores, with steps that are halved until they help."""
        shape, trials = scores.shape[1:], scores.shape[2]
        typical, loadings = (
            np.broadcast_to(each, (*each.shape[:-2], *shape)).reshape(*each.shape[:-2], -1)
            for each in (typical, loadings)
        )
        scores, going = scores.reshape(len(scores), -1), np.arange(typical.shape[1])
        best = self.subjects.expand(typical + times(loadings, scores), going, trials)
        stride, at, now = np.ones(going.size), scores, best
        for _ in range(_MOST_STEPS):
            slope = times(turned(loadings), now.gradient) + at
            step = -times(Conditional.of(loadings, now.information).covariance, slope)
            promise, is_lost = -(step * slope).sum(axis=0), np.isinf(now.cost)
            more = np.flatnonzero(((promise > _NEAR_A_MODE) | is_lost) & (stride > 1e-4))
            if not more.size:
                break
            cost = (now.cost + (at * at).sum(axis=0) / 2)[more]
            state: tuple[Array, ...] = (
                going,
                typical,
                loadings,
                stride,
                at,
                np.where(is_lost, -at, step),
                promise,
            )
            going, typical, loadings, stride, at, step, promise = (v.take(more, -1) for v in state)
            tried = at + stride * step
            new = self.subjects.expand(typical + times(loadings, tried), going, trials)
            gain = cost - new.cost - (tried * tried).sum(axis=0) / 2
            better = np.flatnonzero(gain > 0)
            scores[:, going[better]] = tried[:, better]
            for whole, part in zip(best, new, strict=True):
                whole[..., going[better]] = part[..., better]
            # The next stride goes to the bottom of the parabola that this step has shown.
            ideal = stride**2 * promise / (2 * np.maximum(stride * promise - gain, 1e-300))
            stride = np.where(
                gain > 0, np.fmin(ideal, 2.0), np.where(np.isinf(cost), 0, stride / 3)
            )
            at, now = scores.take(going, -1), Expansion(*(each.take(going, -1) for each in best))
        return scores.reshape(-1, *shape), Expansion(
            *(v.reshape(*v.shape[:-1], *shape) for v in best)
        )

    def _changes(self, at: Expansion) -> tuple[Array, Array]:
        """The slopes, in each parameter, of the gradient and of the effects' curvature."""
        effects, (size, count, trials) = self.subjects.effects, at.point.shape
        error = 1 / np.sqrt(np.einsum("kkst->kst", at.information).mean(axis=1) + 1e-200)
        extent = np.where(np.array(effects.own.logged)[:, None], 1.0, np.abs(at.point).mean(axis=1))
        share = _DIFFERENCE_OF_AN_ODE if self.subjects.formulas.is_solved else _DIFFERENCE
        steps = share * np.clip(error, 0, np.maximum(extent, np.minimum(1e-4 * error, 1)))
        members, design = np.arange(count * trials), effects.design.T
        gradients, curvatures = [], []
        for place, step in enumerate(steps):
            point = at.point.copy()
            point[place] += step
            new = self.subjects.expand(point.reshape(size, -1), members, trials)
            gradients.append((new.gradient.reshape(point.shape) - at.gradient) / step)
            change = new.information.reshape(at.information.shape) - at.information
            curvatures.append(sandwiched(design, change) / step)
        return np.nan_to_num(gradients), np.nan_to_num(curvatures)

    def at(self, point: Array, near: Marginal | None = None) -> Marginal:
        """`near` is an earlier result for each trial, from which the modes are foreseen."""
        effects = self.subjects.effects
        size, design, root = len(effects.own), effects.design, effects.root(point)
        typical, loadings = point[:size, None], product(design, root)
        scores = np.zeros((len(root), len(self.subjects), point.shape[1]))
        if near is not None:
            slope = near.slopes + times(near.curvatures, typical - near.modes)
            covariance = Conditional.of(loadings, near.curvatures).covariance
            scores = np.nan_to_num(-times(covariance, times(turned(loadings), slope)))
        scores, mode = self._modes(typical, loadings, scores)
        hessian, changes = self._changes(mode)
        conditional = Conditional.of(loadings, mode.information)
        # The slope of half the log determinant, in each of the subject's parameters.
        tilt = (
            np.einsum("kab...,ab...->k...", changes, sandwiched(root, conditional.covariance)) / 2
        )
        bent = product(hessian, loadings)
        exact, is_convex = inverse_of(plus_identity(product(turned(loadings), bent)))
        is_sound = np.trace(exact) < 20 * np.trace(conditional.covariance)
        exact = np.where(np.isfinite(is_convex) & is_sound, exact, conditional.covariance)

        slope = times(turned(loadings), mode.gradient) + scores
        step, lean = -times(exact, slope), times(turned(loadings), tilt)
        step *= (step * slope).sum(axis=0) > -100 * _NEAR_A_MODE
        cost = mode.cost + conditional.log_determinant / 2
        cost += (scores * scores / 2 + step * (slope / 2 + lean)).sum(axis=0)
        scores, slopes = scores + step, mode.gradient + times(bent, step)

        # The mode moves with the parameters, and the determinant with the mode.
        drift = times(exact, lean)
        in_typical = slopes + tilt - times(bent, drift)
        shrunk = product(product(design.T, conditional.pulled), conditional.covariance)
        own_slopes = times(design.T, slopes)
        in_root = (
            times(design.T, in_typical)[:, None] * scores + shrunk - own_slopes[:, None] * drift
        )
        diagonal = self._total(np.einsum("aa...->a...", sandwiched(design.T, mode.information)))
        rates = -np.nan_to_num(self._total(np.einsum("kaa...->ka...", changes)) / diagonal) / 2
        rates = rates.mean(axis=1) * np.isin(np.arange(size), effects.own.of_noise)[:, None]
        total = self._total(cost)
        marginal = Marginal(
            point=point,
            cost=np.where(np.isfinite(total), total, np.inf),
            gradient=self._total(np.concatenate([in_typical, in_root[effects.entries]])),
            information=self._information(mode, conditional, shrunk, own_slopes, rates),
            modes=typical + times(loadings, scores),
            slopes=slopes,
            curvatures=mode.information,
            noise_rates=rates,
        )
        return self.restriction.added(marginal, self.subjects) if self.restriction else marginal

    def _information(
        self, mode: Expansion, conditional: Conditional, shrunk: Array, slopes: Array, rates: Array
    ) -> Array:
        """The expected information of the model that is linear round the modes."""
        effects = self.subjects.effects
        size, (rows, columns) = len(effects.own), effects.entries
        each = conditional.information(mode.information)
        of_effects, learnt = (
            sandwiched(effects.design.T, each),
            plus_identity(-conditional.covariance),
        )
        whole = np.empty((size + len(rows), size + len(rows), each.shape[-1]))
        used_up = self._total(4 * np.trace(learnt) - 2 * (learnt * learnt).sum(axis=(0, 1)))
        whole[:size, :size] = self._total(each) - rates[:, None] * rates * used_up
        across = 2 * self._total(product(shrunk, conditional.covariance)[rows, columns])
        whole[:size, size:] = rates[:, None] * across
        whole[size:, :size] = turned(whole[:size, size:])
        mixed = shrunk[rows[:, None], columns]
        whole[size:, size:] = self._total(
            of_effects[rows[:, None], rows] * learnt[columns[:, None], columns]
            + mixed * turned(mixed)
        )
        # Where the cost rises with a variance, that is all the curvature that its root has at zero.
        rise = np.nan_to_num(self._total(of_effects - slopes[:, None] * slopes), posinf=0, neginf=0)
        values, axes = np.linalg.eigh(rise.transpose(2, 0, 1))
        rise = ((axes * np.maximum(values, 0)[:, None]) @ axes.mT).transpose(1, 2, 0)
        whole[size:, size:] += rise[rows[:, None], rows] * (columns[:, None] == columns)[..., None]
        return whole


def typical_covariance(marginal: Marginal, curve: Array) -> Array:
    """By trial, with the spreads and the noise taken as known."""
    return steady_inverse(marginal.information[curve[:, None], curve], 1e-14)
