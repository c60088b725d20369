"""A population's estimates, with their intervals and verdicts."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from runner.errors import InputError
from runner.execution import Executor
from runner.execution.arrays import Array
from runner.formula.tree import Node
from runner.inference.intervals import critical_value
from runner.inference.view import CurveView
from runner.model.quantities import Quantity
from runner.optimize.fit import Fit, fit_model
from runner.optimize.solve import SearchSettings
from runner.population.diagnosis import Diagnosis
from runner.population.errors import Error, PopulationErrors
from runner.population.estimation import MANY_SUBJECTS, PopulationFit, fit_population
from runner.population.profiles import Walk, profile_ends
from runner.population.verdicts import judge, judge_suitability
from runner.results.findings import NO_ROWS, Estimate

# How far a base may range and still count as bounded: a logarithm, and any other in its own sizes.
_LOG_REACH, _REACH = 12.0, 1e3
# A spread whose standard error is under this share of it has a symmetric profile.
_TIGHT_SPREAD = 0.1
# An interval that free spreads lengthen by less than this factor stays as it is.
_WIDENED = 1.03


class Inferred:
    """One quantity. Its interval is found for its base."""

    def __init__(self, quantity: Quantity, diagnosis: Diagnosis, level: float) -> None:
        errors, fit = diagnosis.errors, diagnosis.errors.fit
        self.quantity, effects, point = quantity, fit.effects, fit.centre.point
        self.is_sd, self.is_correlation = quantity in effects.sds, quantity in effects.correlations
        self.is_spread = self.is_sd or self.is_correlation
        self.is_typical = quantity.formula.names <= {effects.own.names[k] for k in fit.curve}
        self.base: Node = quantity.formula if self.is_spread else quantity.base
        self.is_logarithm = not self.is_spread and quantity.base_is_logarithm
        self.value = float(quantity.at(fit.reported.point, self.base)[0])
        self.centre = float(quantity.at(point, self.base)[0])
        self.gradient = np.nan_to_num(quantity.gradient(point, self.base)[:, 0])
        self.is_flat = errors.is_flat(self.gradient)
        self.stated = self.error = errors.of(self.gradient)
        if self.is_typical and diagnosis.doubts_variances and effects.noise.adapts:
            wider = errors.between_subjects(self.gradient)
            self.error = Error(
                np.fmax(wider.se, self.stated.se), np.fmin(wider.dof, self.stated.dof)
            )
        self.margin = float(critical_value(level, self.error.dof) * self.error.se)
        self.limits, self.is_widened = self._limits(fit), False
        self.method, self.ends = "wald", self.value + self.margin * np.array([-1, 1])
        if self.is_sd:
            self.ends = self.centre * np.exp(self.margin / self.centre * np.array([-1, 1]))
        elif self.is_logarithm and self.margin > _LOG_REACH:
            self.ends = np.array([-np.inf, np.inf])
        self.ends = np.clip(self.ends, *self.limits)
        # Only the checks on whether the model suits the data, which hold under every method.
        self.suitability = Estimate(quantity.name, self.natural(np.array(self.value)))

    def _limits(self, fit: PopulationFit) -> tuple[float, float]:
        layout = fit.effects.layout
        places = layout.places(self.base.names)
        if self.is_correlation:
            return -1.0, 1.0
        if self.is_sd:
            return max(layout.lower[places[-1]], 0.0), layout.upper[places[-1]]
        is_plain = self.base.op == "name"
        return (layout.lower[places[0]], layout.upper[places[0]]) if is_plain else (-np.inf, np.inf)

    def natural(self, base: Array) -> Array:
        return base if self.is_spread else self.quantity.of_base(base)

    @property
    def is_tight(self) -> bool:
        if self.is_spread or not self.is_typical:
            size = self.centre if self.is_sd else 1 - abs(self.centre) if self.is_spread else 1.0
            return bool(self.error.se < _TIGHT_SPREAD * size)
        return bool(self.margin < (1 if self.is_logarithm else abs(self.centre)))

    def walk(self, errors: PopulationErrors, level: float) -> Walk:
        own = self.gradient[errors.fit.curve]
        se = np.sqrt(own @ errors.typical @ own) if self.is_typical else self.error.se
        reach = _LOG_REACH if self.is_logarithm else _REACH * max(abs(self.centre), se)
        if self.is_correlation:
            se, reach = np.clip(np.nan_to_num(se), 0.05, 0.3), np.inf
        elif self.is_sd:
            effect = errors.fit.effects.design[:, errors.fit.effects.sds.index(self.quantity)]
            usual = np.einsum("k,klst,l->st", effect, errors.fit.centre.curvatures, effect).mean()
            size = max(self.centre, usual**-0.5)
            se, reach = np.clip(np.nan_to_num(se), 1e-3 * size, size / 2), _REACH * size
        elif self.is_logarithm:
            se = min(se or _TIGHT_SPREAD, 1.0)
        elif self.centre and se > 20 * abs(self.centre) and not errors.fit.is_linear:
            reach = min(reach, _REACH * _REACH * abs(self.centre))
        aim = float(critical_value(level, self.stated.dof if self.is_typical else np.inf))
        return Walk(self.quantity, self.base, se, aim, self.limits, reach, not self.is_typical)

    def adopt(self, ends: Array, walk: Walk, errors: PopulationErrors) -> None:
        """A typical value's profile holds the variances, so it is lengthened as its error was."""
        own, stretch = self.gradient[errors.fit.curve], 1.0
        if self.is_typical:
            stretch = self.margin / walk.aim / np.sqrt(own @ errors.typical @ own)
        self.method = "profile"
        stretched = np.clip(self.centre + stretch * (ends - self.centre), *self.limits)
        self.ends = np.where(np.abs(ends - self.limits) < 1e-9 * walk.se, self.limits, stretched)

    def widen(self, ends: Array) -> None:
        wider = np.array([np.fmin(self.ends[0], ends[0]), np.fmax(self.ends[1], ends[1])])
        self.is_widened = bool(np.ptp(wider) > _WIDENED * np.ptp(self.ends))
        if self.is_widened:
            self.method, self.ends = "profile", wider

    def estimate(self) -> Estimate:
        estimate = Estimate(self.quantity.name, self.natural(np.array(self.value)))
        slope = np.ones(1) if self.is_spread else self.quantity.slope_in_base(np.array(self.value))
        between = (
            np.linspace(self.ends[0], self.ends[1], 33)
            if np.isfinite(self.ends).all()
            else self.ends
        )
        values = np.append(self.natural(between), estimate.estimate)
        estimate.set_interval(self.method, np.fmin.reduce(values), np.fmax.reduce(values))
        estimate.se[:] = np.abs(slope) * self.error.se
        return estimate


@dataclass(frozen=True)
class PopulationAnalysis:
    diagnosis: Diagnosis
    inferred: list[Inferred]
    estimates: list[Estimate]

    @property
    def errors(self) -> PopulationErrors:
        return self.diagnosis.errors

    @property
    def fit(self) -> PopulationFit:
        return self.errors.fit

    @cached_property
    def is_usable(self) -> bool:
        return any(each.is_given[0] for each in self.estimates)


def _add_profiles(
    inferred: list[Inferred], errors: PopulationErrors, level: float, interval: str
) -> None:
    fit, walks = errors.fit, dict[Node, Walk]()
    is_large, chosen = len(fit.subjects) >= MANY_SUBJECTS, []
    for each in inferred:
        if interval == "wald":
            is_wanted = each.is_spread and not each.error.se < abs(each.centre if each.is_sd else 1)
        elif interval == "profile":
            is_wanted = True
        else:
            is_exact = each.is_typical and fit.is_linear and each.base.op == "name"
            is_wanted = not (is_exact or (is_large and each.is_tight))
        if is_wanted and not each.is_flat and np.isfinite(each.centre) and each.gradient.any():
            chosen.append(each)
            walks.setdefault(each.base, each.walk(errors, level))
    if walks:
        ends = dict(zip(walks, profile_ends(fit, list(walks.values())), strict=True))
        for each in chosen:
            each.adopt(ends[each.base], walks[each.base], errors)


def _widen_for_unknown_spreads(
    inferred: list[Inferred], errors: PopulationErrors, level: float
) -> None:
    """One long subject decides a typical value if a spread is near zero, but not if it is wider."""
    chosen = [
        each
        for each in inferred
        if each.is_typical and not each.is_flat and np.isfinite(each.ends).all() and each.margin
    ]
    aim = float(critical_value(level))
    walks = [
        each.walk(errors, level)._replace(aim=aim, frees_variances=True, starts_at_the_fit=False)
        for each in chosen
    ]
    for each, ends in zip(chosen, profile_ends(errors.fit, walks) if walks else (), strict=True):
        each.widen(ends)


def _analyse(
    view: CurveView, interval: str, task: tuple[Fit, int], executor: Executor
) -> PopulationAnalysis | str:
    model, level = view.model, view.spec.level
    try:
        fit = fit_population(model, *task)
    except InputError as error:
        if len(model.data.groups) == 1:
            raise
        return str(error)
    errors, x = PopulationErrors(fit), view.along_subjects
    diagnosis = Diagnosis(errors, None if x is None else x[fit.subjects.places])
    inferred = [Inferred(each, diagnosis, level) for each in fit.quantities]
    _add_profiles(inferred, errors, level, interval)
    if fit.subjects.is_lopsided and len(fit.subjects) < MANY_SUBJECTS:
        _widen_for_unknown_spreads(inferred, errors, level)
    estimates = [each.estimate() for each in inferred]
    for each, estimate in zip(inferred, estimates, strict=True):
        judge_suitability(each, diagnosis)
        judge(estimate, each, fit)
    return PopulationAnalysis(diagnosis, inferred, estimates)


def analyse_populations(
    view: CurveView, settings: SearchSettings, interval: str, executor: Executor
) -> dict[int, PopulationAnalysis | str]:
    """By group: its analysis, or why there is none."""
    _, fits = fit_model(view.model, settings, executor)
    tasks = [(fit, place) for fit in fits for place in range(len(fit.groups))]
    found = executor.map_nested(partial(_analyse, view, interval), tasks, "Fitting subjects")
    by_group = dict(zip((int(fit.groups[place]) for fit, place in tasks), found, strict=True))
    return {group: by_group.get(group, NO_ROWS) for group in range(len(view.model.data.groups))}
