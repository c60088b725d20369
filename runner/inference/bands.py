"""Confidence and prediction bands, by the delta method."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from runner.execution.arrays import Array, Values
from runner.formula.program import Program, evaluate
from runner.inference.analysis import Analysis
from runner.inference.intervals import critical_value
from runner.inference.scatter import Rows
from runner.inference.uncertainty import Error
from runner.inference.view import Band, CurveView
from runner.model.noise import MU
from runner.model.observations import RESPONSE, TRIALS

_SIDES = np.array([-1.0, 1.0])[:, None, None]
_STEPS = 4


def shape_inputs(view: CurveView, inputs: dict[str, Values]) -> Rows:
    """What the scatter that was found depends on, for new readings."""
    model, weight = view.model, inputs.get(TRIALS.value, 1.0)
    if model.noise.is_least_squares:
        weight = evaluate(model.root_weight, inputs) ** 2
    response = inputs[RESPONSE.value].astype(int) if RESPONSE.value in inputs else 0
    mu = model.noise.to_response_scale(inputs[MU.value])
    return Rows(mu, weight / mu**2 if model.noise.on_logs else weight, response)


@dataclass(frozen=True)
class Bands:
    """Arrays are by place along x and line."""

    view: CurveView
    analysis: Analysis
    lines: Array

    @cached_property
    def curves(self) -> Array:
        """Each line's position in the batch."""
        return np.searchsorted(self.analysis.fit.groups, self.view.line_groups[self.lines])

    @cached_property
    def _point(self) -> Array:
        return self.analysis.fit.point[:, self.curves]

    @cached_property
    def _information(self) -> Program:
        noise = self.view.model.noise
        if noise.is_least_squares:
            return Program([self.view.model.root_weight * self.view.model.root_weight])
        return Program([noise.formula(noise.likelihood.information, scale=noise.scale)])

    def fitted(self, x: Array) -> Array:
        """On the scale that is fitted."""
        return self.view.along(self.analysis.fit.curves.form, self.lines, x).fitted(self._point)

    def _inputs(self, x: Array, mu: Array) -> dict[str, Values]:
        low, high = self.view.model.noise.likelihood.limits
        inside = np.clip(mu, low + 1e-10, high - 1e-10)
        return self.view.noise_along(self.lines, x, inside) | self.view.model.layout.values(
            self._point
        )

    def _reading_variances(self, inputs: dict[str, Values]) -> Array:
        """By shape too, if the noise has any."""
        uncertainty = self.analysis.uncertainty
        variances = uncertainty.variance[self.curves] * np.ones_like(inputs[MU.value])
        if uncertainty.scatter:
            scatter = uncertainty.scatter.take(self.curves)
            variances = scatter.variances(shape_inputs(self.view, inputs))
        return variances / self._information(inputs)[0]

    def reading_variance(self, x: Array) -> Array:
        variances, scatter = (
            self._reading_variances(self._inputs(x, self.fitted(x))),
            self.analysis.uncertainty.scatter,
        )
        return scatter.take(self.curves).mean(variances) if scatter else variances

    def errors(self, x: Array, readings: Values) -> tuple[Error, Error]:
        """Of the curve, and of the mean of this many new readings about it."""
        uncertainty, noise = self.analysis.uncertainty, self.view.model.noise
        gradient = self.view.along(self.analysis.fit.curves.form, self.lines, x).jacobian(
            self._point
        )
        z = critical_value(uncertainty.level)
        heaviness = (noise.likelihood.deviate(z, noise.df) / z) ** 2
        added = self._reading_variances(self._inputs(x, self.fitted(x))) * heaviness / readings
        return uncertainty.error(gradient, self.curves), uncertainty.error(
            gradient, self.curves, added
        )

    def at(self, x: Array, readings: Values = 1) -> Band:
        """On the response's own scale. The prediction band is for the mean of some new readings."""
        noise, mu = self.view.model.noise, self.fitted(x)
        usable = np.where(self.analysis.usable[self.curves], _SIDES, np.nan)
        curve, new = (
            usable * each.margin(self.analysis.uncertainty.level)
            for each in self.errors(x, readings)
        )
        if np.isfinite(noise.likelihood.limits).any():
            inputs = self._inputs(x, mu)
            low, high = self._on_steady_scale(inputs, new)
            # Close to a limit the link's scale overshoots, but the curve is surer than a reading.
            linked = self._on_link_scale(inputs[MU.value], curve)
            ends = [
                np.where(linked[0] < low, low, linked[0]),
                np.where(linked[1] > high, high, linked[1]),
                low,
                high,
            ]
        else:
            ends = [*(mu + curve), *(mu + new)]
        return Band(x, *map(noise.to_response_scale, (mu, *ends)))

    def _on_link_scale(self, mu: Array, change: Array) -> Array:
        """A count's mean moves in its logarithm, and a share's in its logit."""
        if np.isinf(self.view.model.noise.likelihood.limits[1]):
            return mu * np.exp(change / mu)
        return special.expit(special.logit(mu) + change / (mu * (1 - mu)))

    def _on_steady_scale(self, inputs: dict[str, Values], change: Array) -> Array:
        """A count's noise shrinks towards a limit, so the way there is taken in short steps."""
        low, high = self.view.model.noise.likelihood.limits

        def spread(at: Array) -> Array:
            return (
                self._information(inputs | {MU.value: np.clip(at, low + 1e-10, high - 1e-10)})[0]
                ** -0.5
            )

        at = inputs[MU.value]
        step = change / spread(at) / _STEPS
        for _ in range(_STEPS):
            halfway = at + step / 2 * spread(at)
            has_arrived = (halfway <= low) | (halfway >= high)
            at = np.clip(np.where(has_arrived, halfway, at + step * spread(halfway)), low, high)
        return at


def drawn_bands(view: CurveView, analyses: Sequence[Analysis]) -> dict[int, Band]:
    found: dict[int, Band] = {}
    for each in analyses:
        lines = view.drawn_lines(each.fit.groups[~each.fit.failed])
        if lines.size:
            band = Bands(view, each, lines).at(view.grid(lines))
            found |= {
                line: Band(*(values[:, place] for values in band))
                for place, line in enumerate(lines)
            }
    return dict(sorted(found.items()))
