"""How well a fit fits: its SSE, deviance or log likelihood."""

import numpy as np

from runner.execution.arrays import Array
from runner.formula.program import evaluate
from runner.model.noise import Noise, Y
from runner.model.observations import SIDE
from runner.optimize.fit import Fit
from runner.optimize.orthogonal import dot


def criterion_name(noise: Noise) -> str:
    if noise.is_least_squares and not noise.on_logs:
        return "sse"
    return "log_likelihood" if noise.likelihood.scale_name else "deviance"


def sum_of_squares(fit: Fit) -> Array:
    residuals = fit.stated.weighted(fit.stated.y - fit.fitted)
    return dot(residuals, residuals)


def log_likelihood(fit: Fit) -> Array:
    noise, curves = fit.noise, fit.stated

    def total(values: Array) -> Array:
        return np.sum(np.broadcast_to(values, fit.real.shape), axis=0, where=fit.real)

    values = curves.noise_inputs(fit.point) | {Y.value: curves.y}
    constant = total(
        np.where(values.get(SIDE.value, 0) == 0, evaluate(noise.log_constant, values), 0)
    )
    if not noise.is_least_squares:
        return constant + total(evaluate(noise.log_likelihood(), values))
    squares, variance = sum_of_squares(fit), np.ones(1)
    if not noise.is_absolute:
        variance = fit.pooled(squares) / fit.pooled(fit.rows)
    return constant + log_weights(fit) - (squares / variance + fit.rows * np.log(variance)) / 2


def log_weights(fit: Fit) -> Array:
    if fit.stated.root_weight is None:
        return np.zeros(len(fit.groups))
    return np.sum(np.log(fit.stated.root_weight), axis=0, where=fit.real)


def criterion(fit: Fit) -> Array:
    """By curve."""
    name = criterion_name(fit.noise)
    if name == "sse":
        return sum_of_squares(fit)
    return fit.solution.best.cost if name == "deviance" else log_likelihood(fit)
