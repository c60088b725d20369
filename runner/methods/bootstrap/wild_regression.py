"""The wild bootstrap of a linear model, as matrix products and with no refit."""

import numpy as np

from runner.execution import BLOCK_VALUES, Block, cut
from runner.execution.arrays import Array
from runner.formula.calculus import is_linear
from runner.methods.bootstrap.plan import Plan
from runner.methods.bootstrap.refits import Refits, working_formula
from runner.methods.bootstrap.resamples import Draws
from runner.methods.bootstrap.schemes import Wild, signs

_LEAST_RESAMPLES_AT_ONCE = 16


def is_wild_regression(plan: Plan) -> bool:
    sample, scheme = plan.sample, plan.scheme
    if not (isinstance(sample, Refits) and isinstance(scheme, Wild) and scheme.starts is None):
        return False
    names = sample.rows.curve.form.layout.names
    return (
        sample.is_linear
        and sample.has_residuals
        and sample.groups == 1
        and sample.structure.time is None
        and sample.estimator.control_errors is None
        and all(is_linear(working_formula(each.quantity), names) for each in sample.entries)
    )


class WildRegression:
    """Only deviations are multiplied, scaled to be near 1, so single precision is ample."""

    def __init__(self, sample: Refits, scheme: Wild, studentize: bool) -> None:
        self.estimates, influence, _ = sample.evaluate(sample.itself(), influence=True)
        assert sample.trend and influence and influence.weights is not None
        basis, weights, sizes = sample.trend.basis, influence.weights[:, 0], scheme.sizes[0]
        unit, lengths = np.abs(sizes).max() or 1.0, np.linalg.norm(weights, axis=1, keepdims=True)
        self.studentize, self.point = studentize, sample.rows.point
        # What a step along the basis does to the parameters, and to the quantities.
        self.to_points, self.to_estimates = unit * sample.root, unit * weights @ basis
        self.variance_units = (unit * lengths) ** 2 * len(sizes) / (len(sizes) - 1)
        squares = np.nan_to_num(weights / lengths) ** 2 / (1 - sample.trend.leverage)
        self.sizes, self.basis, self.turned, self.squares = (
            np.ascontiguousarray(each, np.float32)
            for each in (sizes / unit, basis, basis.T, squares.T)
        )

    def __call__(self, random: np.random.Generator, block: Block) -> Draws:
        rows = len(self.sizes)
        steps: Array = np.empty((block.size, self.basis.shape[1]), np.float32)
        variances = np.empty((block.size, self.squares.shape[1]), np.float32)
        for part in cut(block.size, max(2 * BLOCK_VALUES // rows, _LEAST_RESAMPLES_AT_ONCE)):
            errors = signs(random, (part.size, rows), np.float32)
            errors *= self.sizes
            steps[part.span] = errors @ self.basis
            if self.studentize:
                errors -= steps[part.span] @ self.turned
                variances[part.span] = np.square(errors, out=errors) @ self.squares
        return Draws(
            self.estimates + self.to_estimates @ steps.T,
            self.variance_units * variances.T if self.studentize else None,
            self.point + self.to_points @ steps.T,
        )
