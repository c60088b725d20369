"""Compare models by AICc and, where one is a special case of the other, by a test."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from runner.execution import Executor
from runner.execution.arrays import Array
from runner.inference.criterion import criterion_name, log_likelihood, log_weights, sum_of_squares
from runner.inference.uncertainty import Uncertainty
from runner.model.noise import MU
from runner.model.statistical import StatisticalModel
from runner.optimize.fit import Fit, Optimizer, fitted_rows
from runner.optimize.solve import SearchSettings

MAIN, SEPARATE = "main", "separate"
# A model reproduces another if it misses that one's curve by this share of its misfit.
_REPRODUCED = 1e-7


@dataclass(frozen=True, kw_only=True)
class _Score:
    """Arrays are by group or, when any of the models shares parameters, for all groups together."""

    model: StatisticalModel
    fitted: Array
    unknowns: Array
    # What the table shows; -2 log likelihood, up to a constant; and the unweighted SSE.
    criterion: Array
    deviance: Array
    misfit: Array
    # The overdispersion of counts, or of errors of a stated size.
    dispersion: Array


@dataclass(frozen=True)
class Comparison:
    settings: SearchSettings
    executor: Executor
    # Whether there is one answer for all the groups.
    pooled: bool

    def _fits(self, model: StatisticalModel) -> list[Fit]:
        return Optimizer(model, self.settings).fit_all(self.executor)

    def _totals(self, model: StatisticalModel, by_fit: list[tuple[Fit, Array]]) -> Array:
        totals = np.zeros(len(model.data.groups))
        for fit, values in by_fit:
            totals[fit.groups] = np.where(fit.failed, np.nan, values)
        return totals.sum(keepdims=True) if self.pooled else totals

    def score(self, model: StatisticalModel, fits: list[Fit] | None = None) -> _Score:
        noise, data = model.noise, model.data
        if self.pooled and model.layout.of_noise and not model.layout.shared:
            model, fits = model.pooling_noise(), None
        fits = fits or self._fits(model)

        def totals(of_fit: Callable[[Fit], Array]) -> Array:
            return self._totals(model, [(fit, of_fit(fit)) for fit in fits])

        errors = {id(fit): Uncertainty.of(model, fit, 0.95, by_cluster=False) for fit in fits}
        rows, fitted = totals(lambda fit: fit.rows), fitted_rows(model, fits)
        unknowns = totals(lambda fit: errors[id(fit)].unknowns / fit.together).round()
        shown = totals(lambda fit: fit.solution.best.cost)
        deviance, dispersion = -2 * totals(log_likelihood), np.ones(len(rows))
        if noise.is_least_squares:
            shown = totals(sum_of_squares)
            deviance = shown if noise.is_absolute else rows * np.log(shown / rows)
            if MU.value in noise.stated.names:
                deviance = deviance - 2 * totals(log_weights)
        if criterion_name(noise) == "log_likelihood":
            shown = totals(log_likelihood)
            if noise.is_least_squares and self.pooled and not noise.is_absolute:
                # Groups that were fitted apart each had a variance of their own.
                apart = totals(
                    lambda fit: (
                        fit.rows * np.log(fit.pooled(sum_of_squares(fit)) / fit.pooled(fit.rows))
                    )
                )
                shown = shown + (apart - rows * np.log(totals(sum_of_squares) / rows)) / 2
        if noise.is_absolute:
            dispersion = totals(lambda fit: errors[id(fit)].typical_variance * fit.rows) / rows
        misfit = np.bincount(data.group, (model.y - fitted) ** 2, len(data.groups))
        return _Score(
            model=model,
            fitted=fitted,
            unknowns=unknowns,
            criterion=shown,
            deviance=deviance,
            misfit=misfit.sum(keepdims=True) if self.pooled else misfit,
            dispersion=dispersion,
        )

    def is_special_case(self, small: _Score, large: _Score) -> Array:
        """Whether the larger model can reproduce the smaller one's curve."""
        if small.model.equations is large.model.equations:
            return np.array(set(large.model.layout.shared) <= set(small.model.layout.shared))
        imitation = large.model.imitating(np.nan_to_num(small.fitted))
        misfit = self._totals(imitation, [(f, f.solution.best.cost) for f in self._fits(imitation)])
        return np.asarray(misfit <= _REPRODUCED * small.misfit)

    def test(self, main: _Score, other: _Score, rows: Array) -> Array:
        """F for least squares, or else the likelihood ratio; and its p value."""
        result, noise = np.full((2, len(rows)), np.nan), main.model.noise
        for small, large in ((main, other), (other, main)):
            extra, dof = _count(large) - _count(small), rows - large.unknowns
            testable = (extra > 0) & (dof > 0)
            if not testable.any():
                continue
            testable &= self.is_special_case(small, large)
            gain = np.maximum(small.deviance - large.deviance, 0)
            if noise.is_absolute:
                # As for an interval, an excess of variance costs degrees of freedom.
                ratio, dof = (
                    gain / extra / large.dispersion,
                    dof / (1 - large.dispersion**-2).round(9),
                )
            elif noise.is_least_squares or noise.adapts:
                ratio = np.expm1(gain / rows) * dof / extra
            else:
                ratio, dof = gain / extra, np.full(len(rows), np.inf)
            tail = np.where(
                np.isinf(dof),
                special.chdtrc(extra, ratio * extra),
                special.fdtrc(extra, dof, ratio),
            )
            statistic = ratio if noise.is_least_squares else gain
            result[:, testable] = np.array([statistic, tail])[:, testable]
        return result


def _count(score: _Score) -> Array:
    """The curve's parameters and the noise's."""
    return score.unknowns + len(score.model.layout.of_noise)


def _aicc(score: _Score, rows: Array, dispersion: Array) -> Array:
    noise = score.model.noise
    if noise.is_least_squares and noise.is_absolute:
        return score.deviance / dispersion + 2 * score.unknowns
    if noise.is_least_squares:
        count, deviance = score.unknowns + 1, score.deviance
    else:
        count, deviance = _count(score), score.deviance / dispersion
    return np.where(rows > count + 1, deviance + 2 * count * rows / (rows - count - 1), np.nan)


def comparison(
    main: StatisticalModel,
    fits: list[Fit],
    rivals: dict[str, StatisticalModel],
    settings: SearchSettings,
    executor: Executor,
) -> pd.DataFrame:
    pooled = any(model.shared_names for model in (main, *rivals.values()))
    judge, data = Comparison(settings, executor, pooled), main.data
    scores = {MAIN: judge.score(main, fits)} | {
        name: judge.score(replace(model, response_errors=main.response_errors))
        for name, model in rivals.items()
    }
    rows = np.array([len(data.y)]) if pooled else data.sizes
    # Misfit passes for overdispersion, so the model that shows the least is the one to go by.
    dispersion = np.fmin.reduce([score.dispersion for score in scores.values()])
    statistic, tables = "f" if main.noise.is_least_squares else "likelihood_ratio", []
    for name, score in scores.items():
        columns = {"group": [""] if pooled else data.groups.labels, "model": name}
        columns["parameters"] = np.nan_to_num(_count(score)).astype(int)
        columns[criterion_name(main.noise)] = score.criterion
        columns["aicc"] = _aicc(score, rows, dispersion)
        columns[statistic], columns["p_value"] = judge.test(scores[MAIN], score, rows)
        tables.append(pd.DataFrame(columns))
    table = pd.concat(tables).sort_index(kind="stable")
    table.insert(5, "delta_aicc", table["aicc"] - table.groupby(level=0)["aicc"].transform("min"))
    support = np.exp(-table["delta_aicc"] / 2)
    table.insert(6, "akaike_weight", support / support.groupby(level=0).transform("sum"))
    return table.reset_index(drop=True)


def sharing_chance(
    model: StatisticalModel, fits: list[Fit], settings: SearchSettings, executor: Executor
) -> float:
    """The p value of the shared parameters against separate fits; NaN if there is no such test."""
    if not model.shared_names or model.noise.loss != "squared":
        return np.nan
    table = comparison(model, fits, {SEPARATE: model.separate()}, settings, executor)
    return float(table["p_value"].iloc[-1])
