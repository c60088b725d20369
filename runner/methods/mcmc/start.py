"""Build each posterior from the global fit, which also shows where its chains should start."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from runner.config.keys.parameters import Parameter
from runner.errors import InputError
from runner.execution import generator
from runner.execution.arrays import Array
from runner.formula.calculus import is_linear
from runner.formula.tree import apply, substitute, variable
from runner.inference.analysis import Entry, Part
from runner.inference.control_errors import ControlErrors
from runner.inference.covariance import Covariance, covariance_of
from runner.inference.intervals import critical_value
from runner.methods.mcmc.posterior import LinearPosterior, Posterior
from runner.model.noise import MU, Y
from runner.model.observations import RESPONSE
from runner.model.priors import Prior
from runner.model.statistical import StatisticalModel
from runner.optimize.search_box import SearchBox

_START_POINTS = 1500
# A rival whose likelihood is within a factor of 1000 of the best may hold real probability.
_RIVAL_DEVIANCE = 2 * np.log(1000)
# One within this many standard errors is just another point on the same broad ridge.
DISTINCT_MODES = 5
# How many times its own width a library model's search range is widened to make a prior.
_WIDENING = 2.0
_STRETCH = variable("`stretch`")


@dataclass(frozen=True, kw_only=True)
class Target:
    """A posterior, and what is needed to sample it and to report on it."""

    posterior: Posterior
    start: Array
    groups: Array
    entries: list[Entry]
    control_errors: ControlErrors | None
    # By parameter and curve.
    lengthening: Array | None
    best: Array
    rival: Array | None
    # Over the places of a state. The flat directions of `improper` are those that neither the data
    # nor a proper prior pin down.
    covariance: Covariance
    improper: Covariance

    def gradient(self, entry: Entry) -> Array:
        gradient = np.zeros((len(self.covariance.root), 1))
        gradient[self.posterior.places[:, entry.curve]] = entry.quantity.gradient(
            self.best[:, [entry.curve]]
        )
        return gradient


def priors_within(model: StatisticalModel, box: SearchBox, is_solved: bool) -> list[Prior]:
    """A library parameter with no prior gets a wide flat one; an endless one is improper."""
    layout, priors = model.layout, []
    ends = np.array([box.low.min(axis=1), box.high.max(axis=1)]).T
    for rule in box.conventions.rules:
        images = rule.mirrored(ends)
        ends = np.array(
            [np.minimum(ends, images).min(axis=1), np.maximum(ends, images).max(axis=1)]
        ).T
    ends = layout.natural(layout.clipped(ends + _WIDENING * np.diff(ends) * [-0.5, 0.5]))
    for name, (low, high), known in zip(layout.names, ends.tolist(), box.has_range, strict=True):
        prior = model.priors[name]
        if prior.law is None and known and low < high and not is_solved:
            prior = Prior.of(
                Parameter(range=(low, high), scale=prior.parameter.scale), automatic=True
            )
        priors.append(prior)
    return priors


def _lengthening(part: Part) -> Array | None:
    """By parameter and curve: what estimating the variances, and any series, add to an interval."""
    uncertainty = part.analysis.uncertainty
    is_serial = uncertainty.serial is not None and uncertainty.scatter is not None
    if part.dispersion is None and not is_serial:
        return None
    independent, level = (
        replace(uncertainty, time=None) if is_serial else uncertainty,
        uncertainty.level,
    )
    factors = [
        each.half_width
        / independent.error(each.base_gradient).se
        / critical_value(level, uncertainty.stated_dof)
        for each in part.analysis.inferences
        if each.quantity.is_parameter
    ]
    return np.nan_to_num(np.array(factors)[:, part.places], nan=1.0)


def _is_rival_plausible(part: Part) -> bool:
    fit, place = part.analysis.fit, part.places[0]
    best, variance = (
        fit.solution.best.cost,
        np.nan_to_num(part.analysis.uncertainty.typical_variance),
    )
    slack = _RIVAL_DEVIANCE * variance + 1e3 * fit.curves.rounding_error(np.abs(best))
    return bool(fit.solution.rival.cost[place] < (best + slack)[place])


def _has_unlike_rival(part: Part) -> bool:
    """Variances that follow one curve would favour another that peaks elsewhere."""
    if not _is_rival_plausible(part):
        return False
    rival = part.analysis.fit.solution.rival.point[:, part.places]
    gaps = part.curves.scoring(rival).residuals - part.curves.scoring(part.point).residuals
    variance = part.analysis.uncertainty.typical_variance[part.places[0]]
    return bool((gaps**2).sum() > DISTINCT_MODES**2 * variance)


def _posterior(model: StatisticalModel, part: Part) -> Posterior:
    layout, noise, curves = model.layout, model.noise, part.curves
    places, box = layout.distinct(len(part.places)), part.analysis.fit.box.take(part.places)
    own = priors_within(model, box, is_solved=not curves.pilot.stepped.size)
    parameter_of = np.unique(places, return_index=True)[1] // len(part.places)
    scales = [name for name in model.priors if name not in layout.names]
    columns = curves.columns | {Y.value: curves.y}
    scale, powers = substitute(noise.scale, {MU.value: model.prediction}), part.real * 1.0
    if (dispersion := part.dispersion) is not None and not _has_unlike_rival(part):
        if noise.family.is_discrete:
            powers = powers / dispersion
        else:
            scale, columns[_STRETCH.value] = scale * _STRETCH, np.sqrt(dispersion)
    log_likelihood = noise.log_likelihood(model.prediction, scale)
    for rule in () if layout.shared else part.analysis.fit.box.conventions.rules:
        log_likelihood = log_likelihood + apply("log", rule.holds)
    return Posterior(
        layout=layout,
        places=places,
        names=(*(layout.names[each] for each in parameter_of), *scales),
        priors=(*(own[each] for each in parameter_of), *(model.priors[name] for name in scales)),
        log_likelihood=log_likelihood,
        prediction=model.prediction,
        limits=noise.likelihood.limits,
        columns={name: values[:, :, None] for name, values in columns.items()},
        powers=None if (powers == 1).all() else powers[:, :, None],
    )


@dataclass(frozen=True)
class _Mode:
    """The likelihood round one of its peaks."""

    model: StatisticalModel
    part: Part
    posterior: Posterior
    point: Array

    @cached_property
    def jacobian(self) -> Array:
        """By place in a state, and by row of any curve."""
        by_curve, places = self.part.curves.jacobian(self.point), self.posterior.places
        jacobian = np.zeros((places.max() + 1, *by_curve.shape[1:]))
        jacobian[places, :, np.arange(places.shape[1])] = by_curve.transpose(0, 2, 1)
        return jacobian.reshape(len(jacobian), -1, 1)

    @cached_property
    def _squares(self) -> Array:
        curves = self.part.curves
        least = max(1e-16 * curves.magnitude.sum() / self.part.real.sum(), 1e-300)
        return np.maximum(curves.residuals(self.point) ** 2, least)

    @property
    def variance(self) -> float:
        noise = self.model.noise
        if noise.is_least_squares and not noise.is_absolute:
            return float(self._squares[self.part.real].mean())
        return float(
            np.nan_to_num(
                self.part.analysis.uncertainty.typical_variance[self.part.places[0]], nan=1.0
            )
        )

    def _scale(self, name: str) -> float:
        """The residual SD of the response that this sigma is for."""
        model, responses = self.model, self.part.curves.columns.get(RESPONSE.value, 0)
        place = model.noise.scale_names.index(name)
        rows = self.part.real & (responses == place)
        unit = model.response_errors[place] if model.response_errors else 1.0
        return unit * float(np.sqrt(self._squares[rows if rows.any() else self.part.real].mean()))

    def compressed(self) -> LinearPosterior | None:
        model, posterior, part = self.model, self.posterior, self.part
        is_plain = model.noise.is_least_squares and len(model.data.responses) == 1
        if (
            not is_plain
            or MU.value in model.noise.scale.names
            or not is_linear(model.prediction, model.layout.names)
        ):
            return None
        if any(model.layout.logged) or part.analysis.fit.box.conventions.rules:
            return None
        centre = np.empty(len(self.jacobian))
        centre[posterior.places] = self.point
        stretch = np.broadcast_to(posterior.columns.get(_STRETCH.value, 1.0), (*part.real.shape, 1))
        rows = np.column_stack(
            [self.jacobian[:, :, 0].T, part.curves.residuals(self.point).ravel()]
        )
        return LinearPosterior(
            **{each.name: getattr(posterior, each.name) for each in fields(posterior)},
            centre=centre,
            triangle=np.asarray(np.linalg.qr(rows / stretch.reshape(-1, 1), "r")),
            count=int(part.real.sum()),
        )

    def cloud(self, random: np.random.Generator) -> Array:
        layout, size = self.model.layout, len(self.jacobian)
        natural, logged = np.empty(size), np.empty(size, dtype=bool)
        natural[self.posterior.places] = layout.natural(self.point)
        logged[self.posterior.places] = np.array(layout.logged)[:, None]
        slopes = self.jacobian[:, :, 0] / np.where(logged, natural, 1)[:, None]
        scales = np.array([self._scale(name) for name in self.posterior.names[size:]])
        information = np.diag([*np.zeros(size), *(self.part.real.sum() / scales**2)])
        information[:size, :size] = slopes @ slopes.T / self.variance
        return self.posterior.near(
            np.append(natural, scales), information, max(_START_POINTS, 12 * size), random
        )


def _rival(part: Part, best: _Mode, covariance: Covariance) -> Array | None:
    if not _is_rival_plausible(part):
        return None
    rival, place = part.analysis.fit.solution.rival, part.places[0]
    gaps = np.abs(rival.point[:, [place]] - best.point) / np.sqrt((covariance.root**2).sum(axis=1))
    return rival.point[:, [place]] if (gaps > DISTINCT_MODES).any() else None


def target_of(model: StatisticalModel, part: Part, seed: int) -> Target:
    posterior = _posterior(model, part)
    if sum(prior.law is None for prior in posterior.priors) > part.real.sum():
        raise InputError(
            "Too few points: with flat priors, there must be more rows than parameters."
        )
    best = _Mode(model, part, posterior, part.point)
    covariance = covariance_of(best.jacobian).scaled(np.array(best.variance))
    rival = _rival(part, best, covariance)
    modes = [best] if rival is None else [best, _Mode(model, part, posterior, rival)]
    posterior = replace(best.compressed() or posterior, has_rival=rival is not None)
    random = generator(seed, "start", int(part.groups.max()))
    start = np.stack([mode.cloud(random) for mode in modes], axis=-1).reshape(
        len(posterior.names), -1
    )
    start = start[:, np.isfinite(posterior(start))]
    if start.shape[1] < _START_POINTS // 4:
        raise InputError(
            "The likelihood is zero round the best fit. A count's mean must stay above zero, a "
            "binomial probability between 0 and 1, and sigma above zero."
        )
    is_proper = [prior.law is not None for prior in posterior.priors[: len(best.jacobian)]]
    pinned = np.diag(np.sqrt((best.jacobian**2).sum(axis=1))[:, 0] + 1e-100) * is_proper
    return Target(
        posterior=posterior,
        start=start,
        groups=part.groups,
        entries=list(part.entries()),
        control_errors=part.control_errors,
        lengthening=_lengthening(part),
        best=part.point,
        rival=rival,
        covariance=covariance,
        improper=covariance_of(np.concatenate([best.jacobian, pinned[:, :, None]], axis=1)),
    )
