"""Each row's cost, score and information under a likelihood. The cost is -2 log likelihood."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from runner.execution.arrays import Array, Values
from runner.formula.calculus import derivative
from runner.formula.program import Program
from runner.formula.tree import ZERO, Node, apply
from runner.model.noise import LOG_SCALE, MU, Noise, Y
from runner.model.observations import SIDE, TRIALS

# A mean is kept this far inside its limits, and the cost goes on from there as a parabola.
_MARGIN = 1e-10
# That parabola's curvature, in counts, where the observation itself lies on the limit.
_WALL = 1e5
# Near a limit, such a row's information grows without end although its cost is a straight line.
# So that steps can leave, its variance counts as at least this share of the usual one, or of 1.
_LEAST_VARIANCE = 0.05


class Channel(NamedTuple):
    """One row of a least-squares system for each observation, in its mean and its log scale."""

    on_mu: Values
    on_scale: Values
    residual: Values


@dataclass(frozen=True)
class RowLikelihood:
    noise: Noise

    @cached_property
    def _log_scale(self) -> Node:
        return apply("log", self.noise.scale)

    @cached_property
    def _scale_names(self) -> list[str]:
        return sorted(self._log_scale.names & {MU.value, *self.noise.unknowns})

    @property
    def scale_moves(self) -> bool:
        return bool(self._scale_names)

    @cached_property
    def _scale(self) -> Program:
        return Program([self._log_scale])

    @cached_property
    def _scale_slopes(self) -> Program:
        return Program([derivative(self._log_scale, name) for name in self._scale_names])

    @cached_property
    def _cost(self) -> Node:
        """With no scale, it is counted from a perfect fit, which makes it the deviance."""
        noise, perfect = self.noise, ZERO
        if noise.likelihood.scale_name is None:
            perfect = noise.log_likelihood(Y)
            perfect = apply("where", SIDE, 0, perfect) if noise.sides else perfect
        return (perfect - noise.log_likelihood()) * 2

    @cached_property
    def _first_order(self) -> Program:
        noise, density = self.noise, self.noise.log_likelihood()
        scores = [derivative(density, each.value) for each in (MU, LOG_SCALE)]
        informations = (noise.likelihood.information, noise.likelihood.scale_information)
        return Program([self._cost, *scores, *map(noise.formula, informations)])

    @cached_property
    def _cost_alone(self) -> Program:
        return Program([self._cost])

    @cached_property
    def _second_order(self) -> Program:
        density, mu, scale = self.noise.log_likelihood(), MU.value, LOG_SCALE.value
        pairs = ((mu, mu), (mu, scale), (scale, scale))
        return Program([-derivative(derivative(density, a), b) for a, b in pairs])

    @property
    def is_limited(self) -> bool:
        return bool(np.isfinite(self.noise.likelihood.limits).any())

    def values(self, inputs: Mapping[str, Values], y: Array, mu: Array) -> dict[str, Values]:
        """All that the noise's formulas take."""
        low, high = self.noise.likelihood.limits
        inside = np.clip(mu, low + _MARGIN, high - _MARGIN) if self.is_limited else mu
        values = {**inputs, Y.value: y, MU.value: inside}
        return values | {LOG_SCALE.value: self._scale(values)[0]}

    def scale_slopes(self, values: Mapping[str, Values]) -> dict[str, Values]:
        """Of the log scale, in the mean and in the parameters that it holds itself."""
        return dict(zip(self._scale_names, self._scale_slopes(values), strict=True))

    def curvatures(self, values: Mapping[str, Values]) -> list[Values]:
        """The observed information in the mean, in both, and in the log scale."""
        return self._second_order(values)

    def costs(self, values: Mapping[str, Values], mu: Array) -> Array:
        if self.is_limited and (np.abs(mu - values[MU.value]) > 2 * _MARGIN).any():
            return self.channels(values, mu, exact=True)[0]
        return self._cost_alone(values)[0]

    def channels(
        self, values: Mapping[str, Values], mu: Array, exact: bool
    ) -> tuple[Array, Values, list[Channel]]:
        """The cost, the root of the information on the mean, and the rows of Fisher scoring.

        Unless `exact`, the information is changed where that helps a search.
        """
        cost, score, scale_score, information, scale_information = self._first_order(values)
        if self.is_limited:
            information = self._near_limits(values, mu, information, exact)
            beyond = mu - values[MU.value]
            cost = cost + beyond * (information * beyond - 2 * score)
            score = score - information * beyond
        root, scale_root = np.sqrt(information), np.sqrt(scale_information)
        channels = [Channel(root, 0.0, score / root)]
        if self.scale_moves:
            channels.append(Channel(0.0, scale_root, scale_score / scale_root))
        if not self.noise.sides:
            return cost, root, channels
        # A censored row's cost is the square of one residual, whose slopes follow from its scores.
        size, censored = np.sqrt(np.maximum(cost, 1e-200)), values[SIDE.value] != 0
        limits = [Channel(score / size, scale_score / size, size), Channel(0.0, 0.0, 0.0)]
        return (
            cost,
            root,
            [
                Channel(*(np.where(censored, a, b) for a, b in zip(limit, own, strict=True)))
                for limit, own in zip(limits, channels, strict=False)
            ],
        )

    def _near_limits(
        self, values: Mapping[str, Values], mu: Array, information: Array, exact: bool
    ) -> Array:
        trials, inside = values.get(TRIALS.value, 1.0), values[MU.value]
        variance, beyond = trials * trials / information, np.abs(mu - inside)
        least = _LEAST_VARIANCE * np.minimum(variance.mean(axis=0), 1)
        on_limit = np.abs(values[Y.value] - inside) * trials < 0.5
        eased = on_limit & (variance < least) & (beyond > 0 if exact else True)
        counted = np.where(beyond > 2 * _MARGIN, _WALL, np.minimum(1 / least, _WALL))
        return np.where(eased, trials * trials * counted, information)
