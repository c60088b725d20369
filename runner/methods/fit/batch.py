"""Everything that is worked out for one batch of groups."""

from dataclasses import dataclass

import numpy as np

from runner.config.keys.fit import FitSpec
from runner.execution import Executor
from runner.execution.arrays import Array
from runner.inference.estimates import Inference, Uncertainty, add_profiles
from runner.inference.intervals import critical_value
from runner.inference.verdicts import judge, unusable_curves
from runner.methods.fit.search_error import add_search_error, judge_search, unpolished_fit
from runner.model.quantities import Quantity
from runner.optimize.covariance import whitened
from runner.optimize.fit import Fit, Fitting
from runner.results.findings import Estimate

# The chance that a curve with normal errors has any row flagged.
_OUTLIER_RATE = 0.01


@dataclass(frozen=True)
class Batch:
    uncertainty: Uncertainty
    inferences: list[Inference]
    sse: Estimate
    # By row and curve.
    fitted: Array
    outliers: Array
    usable: Array

    @property
    def fit(self) -> Fit:
        return self.uncertainty.fit


@dataclass(frozen=True)
class Analysis:
    spec: FitSpec
    fitting: Fitting
    quantities: list[Quantity]
    # A code for each observation.
    cluster: Array | None

    @property
    def uses_profiles(self) -> bool:
        if self.spec.interval != "auto":
            return self.spec.interval == "profile"
        return self.spec.polish and self.cluster is None

    def __call__(self, groups: Array, executor: Executor) -> Batch:
        spec, fitting = self.spec, self.fitting
        fit = (
            fitting.fit(groups, executor)
            if spec.polish
            else unpolished_fit(fitting, groups, executor)
        )
        fitting.check_evaluable(fit)
        uncertainty = Uncertainty(fit, spec.level, self._clusters(fit))
        inferences = [Inference(quantity, uncertainty) for quantity in self.quantities]
        unusable = unusable_curves(fitting, uncertainty)
        usable = ~np.any(list(unusable.values()), axis=0)
        if self.uses_profiles:
            chosen = [
                each for each in inferences if spec.interval == "profile" or not each.is_linear
            ]
            add_profiles(fit, chosen, usable, executor)
        add_search_error(inferences, spec.search_error, spec.polish)
        judge(fitting, inferences, unusable)
        judge_search(inferences, spec.polish)

        residuals = fit.unweighted.weighted(fit.curves.y - fit.fitted)
        outliers = _outliers(fit, residuals)
        sse = Estimate("sse", (residuals**2).sum(axis=0))
        sse.withhold("The model has no finite value for some row of this group.", fit.failed)
        sse.remark(
            "Possible outliers are kept, and flagged in residuals.csv.", outliers.any(axis=0)
        )
        return Batch(uncertainty, inferences, sse, fit.fitted, outliers, usable)

    def _clusters(self, fit: Fit) -> Array | None:
        if self.cluster is None:
            return None
        codes = self.cluster[self.fitting.data.padded_rows(fit.groups)[0]]
        if not fit.shared:
            # Renumbered within each curve, so that the arrays stay small.
            order = np.argsort(codes, axis=0)
            ordered = np.take_along_axis(codes, order, axis=0)
            ranks = np.cumsum(np.diff(ordered, axis=0, prepend=ordered[:1]) > 0, axis=0)
            np.put_along_axis(codes, order, ranks, axis=0)
        return np.where(fit.real, codes, -1)


def _outliers(fit: Fit, residuals: Array) -> Array:
    """Studentized residuals beyond a Bonferroni limit."""
    leverage = (whitened(fit.jacobian, fit.unit_covariance) ** 2).sum(axis=0)
    squares = np.where(leverage < 0.95, residuals**2 / (1 - leverage), 0.0)
    variance = fit.variance
    if fit.robust_variance is None and not fit.known_errors:
        # Without the row itself, which would otherwise hide behind the variance that it causes.
        variance = np.maximum(variance * fit.dof - squares, 0) / (fit.dof - 1)
    limit = np.empty(len(fit.rows))
    for rows in np.unique(fit.rows):
        chosen = fit.rows == rows
        limit[chosen] = critical_value(1 - _OUTLIER_RATE / rows, fit.dof[chosen] - 1)
    visible = squares > 1e-14 * fit.curves.magnitude / fit.rows
    return np.asarray((squares > limit**2 * variance) & visible & fit.real)
