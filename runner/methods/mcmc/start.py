"""Build each posterior from the global fit, which also shows where its chains should start."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from runner.config.keys.parameters import Parameter
from runner.errors import InputError
from runner.execution import generator
from runner.execution.arrays import Array
from runner.formula.program import evaluate
from runner.formula.tree import apply
from runner.inference.joint_form import JointForm
from runner.methods.mcmc.noise import Noise
from runner.methods.mcmc.posterior import Posterior
from runner.methods.mcmc.priors import Prior
from runner.model.quantities import Quantity
from runner.optimize.covariance import Covariance, covariance_of
from runner.optimize.curves import Curves
from runner.optimize.fit import Fit, Fitting

_START_POINTS = 1500
# A rival whose likelihood is within a factor of 1000 of the best may hold real probability.
_RIVAL_DEVIANCE = 2 * np.log(1000)
# How many times its own width a library model's search range is widened to make a prior.
_WIDENING = 2.0


@dataclass(frozen=True)
class Target:
    posterior: Posterior
    start: Array
    # Each quantity with its group, which is -1 if it is shared.
    quantities: list[tuple[int, Quantity]]
    # For each group: the rows of a point that hold its parameters.
    layout: dict[int, Array]
    best: Array
    rival: Array | None
    spread: Covariance
    # Its flat directions are those that neither the data nor a proper prior pin down.
    improper: Covariance
    cautions: list[str]

    @property
    def group(self) -> int:
        return next(iter(self.layout)) if len(self.layout) == 1 else -1


class Targets:
    def __init__(
        self,
        fitting: Fitting,
        noise: Noise,
        priors: dict[str, Prior],
        quantities: list[Quantity],
        seed: int,
    ) -> None:
        self.fitting, self.noise, self.priors, self.quantities, self.seed = (
            fitting,
            noise,
            priors,
            quantities,
            seed,
        )
        self.joint = JointForm(fitting) if fitting.shared else None

    def _priors(self, fit: Fit, curves: Array) -> list[Prior]:
        """A library parameter with no prior gets a wide flat one; an endless one is improper."""
        coordinates, space, priors = self.fitting.form.coordinates, fit.space, []
        ends = np.array([space.low[:, curves].min(axis=1), space.high[:, curves].max(axis=1)]).T
        if space.convention and space.convention.mirror:
            images = space.convention.mirrored(ends)
            ends = np.array(
                [np.minimum(ends, images).min(axis=1), np.maximum(ends, images).max(axis=1)]
            ).T
        ends = coordinates.natural(
            coordinates.clipped(ends + _WIDENING * np.diff(ends) * [-0.5, 0.5])
        )
        for name, (low, high), known in zip(
            coordinates.names, ends.tolist(), space.has_range, strict=True
        ):
            prior = self.priors.get(name) or Prior.of(self.fitting.model.parameters[name])
            if prior.law is None and known and low < high and self.fitting.form.stepped.size:
                prior = Prior.of(
                    Parameter(range=(low, high), scale=self.fitting.model.parameters[name].scale),
                    automatic=True,
                )
            priors.append(prior)
        return priors

    def of(self, fit: Fit) -> Iterator[Target | tuple[int, str]]:
        """For a group that cannot be sampled: its number, and why."""
        data = self.fitting.data
        if self.joint:
            joint, own = self.joint, self._priors(fit, np.arange(len(fit.groups)))
            shared = {self.fitting.form.coordinates.names[index] for index in fit.shared}
            quantities = [
                (-1 if each.formula.names <= shared else group, joint.quantity(each, group))
                for each in self.quantities
                for group in fit.groups[: 1 if each.formula.names <= shared else None]
            ]
            priors = [own[index] for index in joint.sources]
            yield self._target(
                joint.curve,
                slice(None),
                priors,
                joint.point(fit),
                None,
                quantities,
                joint.layout,
                fit,
            )
            return
        for place, group in enumerate(fit.groups):
            rival, curve = (
                fit.solution.rival.take(np.array([place])),
                Curves.of(self.fitting.form, data, group[None]),
            )
            close = (
                rival.cost[0]
                < fit.solution.best.cost[place]
                + _RIVAL_DEVIANCE * np.nan_to_num(fit.variance[place])
                + 1e-12 * curve.magnitude[0]
            )
            quantities = [
                (group, each)
                for each in self.quantities
                if each.at(fit.point[:, place], each.applies) == 1
            ]
            try:
                yield self._target(
                    curve,
                    data.rows_of(group),
                    self._priors(fit, np.array([place])),
                    fit.point[:, [place]],
                    rival.point if close else None,
                    quantities,
                    {group: np.arange(len(fit.point))},
                    fit,
                )
            except InputError as error:
                if len(data.groups) == 1:
                    raise
                yield group, str(error)

    def _target(
        self,
        curve: Curves,
        rows: slice,
        priors: list[Prior],
        best: Array,
        rival: Array | None,
        quantities: list[tuple[int, Quantity]],
        layout: dict[int, Array],
        fit: Fit,
    ) -> Target:
        noise, coordinates = self.noise, curve.form.coordinates
        log_likelihood = noise.log_likelihood(curve.form.predicted)
        if fit.space.convention and not self.joint:
            log_likelihood = log_likelihood + apply("log", fit.space.convention.rule)
        columns = {
            name: values[rows, None] for name, values in noise.columns.items()
        } | curve.columns
        named = dict(zip(coordinates.names, priors, strict=True)) | {
            n: Prior.of(p) for n, p in noise.parameters.items()
        }
        posterior = Posterior(coordinates, named, log_likelihood, columns, len(curve.y))
        jacobian, residuals = curve.jacobian(best), curve.residuals(best)
        if sum(prior.law is None for prior in named.values()) > len(curve.y):
            raise InputError(
                "Too few points: with flat priors, there must be more rows than parameters."
            )
        variance = (
            1.0
            if fit.known_errors
            else max(
                float(np.mean(residuals**2)), 1e-16 * curve.magnitude[0] / len(curve.y), 1e-300
            )
        )
        random = generator(self.seed, "start", max(layout))
        if rival is not None:
            # Another point on the same broad ridge is no second mode.
            gap = np.abs(rival - best) / np.sqrt(
                variance * (covariance_of(jacobian).root ** 2).sum(axis=1)
            )
            rival = rival if (gap > 5).any() else None
        modes = [best] if rival is None else [best, rival]
        clouds = [self._cloud(posterior, curve, mode, variance, random) for mode in modes]
        start = np.stack(clouds, axis=-1).reshape(len(named), -1)
        start = start[:, np.isfinite(posterior(start))]
        if start.shape[1] < _START_POINTS // 4:
            raise InputError(
                "The likelihood is zero round the best least-squares fit. A Poisson mean must "
                "stay above "
                "zero, a binomial probability between 0 and 1, and sigma above zero."
            )
        pinned = np.diag(np.sqrt((jacobian**2).sum(axis=1))[:, 0] + 1e-100) * [
            prior.law is not None for prior in priors
        ]
        improper = covariance_of(np.concatenate([jacobian, pinned[:, :, None]], axis=1))
        return Target(
            posterior,
            start,
            quantities,
            layout,
            best,
            rival,
            covariance_of(jacobian).scaled(np.array(variance)),
            improper,
            noise.misfit(curve.fitted(best)[:, 0], rows, len(best)),
        )

    def _cloud(
        self,
        posterior: Posterior,
        curve: Curves,
        mode: Array,
        variance: float,
        random: np.random.Generator,
    ) -> Array:
        coordinates, size = curve.form.coordinates, len(mode)
        natural = coordinates.natural(mode)[:, 0]
        slopes = curve.jacobian(mode)[:, :, 0] / np.where(coordinates.logged, natural, 1)[:, None]
        guesses = [
            self._noise_guess(posterior, curve, mode, name) for name in self.noise.parameters
        ]
        information = np.diag([*np.zeros(size), *(len(curve.y) / guess**2 for guess in guesses)])
        information[:size, :size] = np.einsum("in,jn->ij", slopes, slopes) / variance
        return posterior.near(np.append(natural, guesses), information, _START_POINTS, random)

    def _noise_guess(self, posterior: Posterior, curve: Curves, mode: Array, name: str) -> float:
        """The likeliest of many sizes, with any other noise parameters at the residuals' size."""
        typical = float(np.sqrt(np.mean(curve.residuals(mode) ** 2))) or 1e-8 * float(
            np.abs(curve.y).max() or 1
        )
        sizes = typical * np.geomspace(1e-6, 1e6, 97 if posterior.rows < 10**4 else 13)
        values = (
            posterior.columns
            | curve.form.coordinates.values(mode)
            | dict.fromkeys(self.noise.parameters, np.array([typical]))
            | {name: sizes}
        )
        totals = np.nan_to_num(evaluate(posterior.log_likelihood, values).sum(axis=0), nan=-np.inf)
        return float(sizes[totals.argmax()])
