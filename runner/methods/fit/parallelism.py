"""Whether curves differ only by a shift in dose, without which there is no one potency ratio."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from runner.execution import Executor
from runner.execution.arrays import Array
from runner.formula.calculus import is_linear
from runner.inference import checks
from runner.inference.analysis import Analysis
from runner.inference.comparison import comparison
from runner.inference.uncertainty import Uncertainty
from runner.inference.view import CurveView
from runner.model.statistical import StatisticalModel
from runner.optimize.fit import Fit, Optimizer, fitted_rows
from runner.optimize.solve import SearchSettings
from runner.results.findings import Estimate


def _slopes(model: StatisticalModel, potency: int) -> tuple[int, ...]:
    """The places of the parameters that bend the curve, other than those that shift it."""
    layout, shifting = model.layout, model.quantities[potency].formula.names
    if "slope" in layout.names:
        return layout.places(["slope"])
    bending = [
        name
        for name in layout.names
        if name in model.data.predicted.names and not is_linear(model.data.predicted, [name])
    ]
    # In a + b*log(dose), the slope is a part of the potency too.
    return layout.places([name for name in bending if name not in shifting] or bending[1:])


def _sharing(model: StatisticalModel, places: set[int]) -> StatisticalModel:
    shared = tuple(sorted({*places, *model.layout.of_noise})) if places else ()
    return replace(model, layout=replace(model.layout, shared=shared))


def _directions(view: CurveView, fits: list[Fit]) -> Array:
    data, x = view.model.data, view.x
    if x is None:
        return np.zeros(len(data.groups))
    fitted = fitted_rows(view.model, fits)[np.lexsort((x, data.group))]
    last = np.maximum(data.starts + data.sizes - 1, 0)
    return np.sign(fitted[last] - fitted[np.minimum(data.starts, last)])


def _each_against(model: StatisticalModel, fits: list[Fit], slope: int, reference: int) -> Array:
    """Wald tests on the slopes' logarithms, whose error does not grow so fast with the slope."""
    logs, errors, dof = np.full((3, len(model.data.groups)), np.nan)
    for fit in fits:
        gradient, value = np.zeros(fit.point.shape), fit.layout.natural(fit.point)[slope]
        gradient[slope] = 1.0 if fit.layout.logged[slope] else 1 / value
        logs[fit.groups] = np.log(np.abs(value))
        errors[fit.groups], dof[fit.groups] = Uncertainty.of(model, fit, 0.95).error(gradient)
    variance = errors**2 + errors[reference] ** 2
    dof = variance**2 / (errors**4 / dof + errors[reference] ** 4 / dof[reference])
    return 2 * special.stdtr(np.minimum(dof, 1e9), -np.abs(logs - logs[reference]) / variance**0.5)


@dataclass(frozen=True)
class Parallelism:
    """By group, against the reference."""

    chance: Array
    is_opposite: Array

    @classmethod
    def of(
        cls,
        view: CurveView,
        analyses: list[Analysis],
        potency: int,
        label: str,
        settings: SearchSettings,
        executor: Executor,
    ) -> Parallelism:
        model, fits = view.model, [each.fit for each in analyses]
        reference = list(model.data.groups.labels).index(label)
        slopes, shared = _slopes(model, potency), set(model.layout.shared)
        if shared & set(slopes):
            model = _sharing(model, shared - {*slopes, *model.layout.of_noise})
            fits = Optimizer(model, settings).fit_all(executor)
        directions = _directions(view, fits)
        chance = np.full(len(directions), np.nan)
        is_plain = model.noise.loss == "squared" and model.cluster is None
        if slopes and len(directions) == 2 and is_plain:
            parallel = {"parallel": _sharing(model, {*shared, *slopes})}
            chance[:] = comparison(model, fits, parallel, settings, executor)["p_value"].iloc[-1]
        elif slopes:
            chances = [_each_against(model, fits, slope, reference) for slope in slopes]
            chance = np.fmin.reduce(chances) * len(slopes)
        return cls(chance, directions * directions[reference] < 0)

    def judge(self, ratio: Estimate, groups: Array) -> None:
        check, chance, is_opposite = checks.PARALLEL, self.chance[groups], self.is_opposite[groups]
        ratio.withhold(
            check,
            "One curve rises and the other falls, so they are not parallel and have no "
            "potency ratio.",
            is_opposite,
        )
        notes = [
            f"The curves are not parallel (the slopes differ, p = {each:.2g}), so the ratio "
            "depends on the response at which it is taken."
            for each in chance
        ]
        ratio.caution(check, np.array(notes, dtype=object), (chance < check.threshold))
        ratio.could_not(check, "The slopes are fixed, or not determined.", np.isnan(chance))
