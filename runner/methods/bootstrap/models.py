"""Fit the model once, and make samples of it to resample."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from runner.config.keys.bootstrap import BootstrapSpec
from runner.errors import InputError
from runner.execution import Executor
from runner.execution.arrays import Array
from runner.formula.tree import Node
from runner.inference.estimates import Inference, Uncertainty, add_profiles
from runner.inference.joint_form import JointForm
from runner.inference.verdicts import judge, unusable_curves
from runner.inference.view import Band, CurveView
from runner.methods.bootstrap.design import Design
from runner.methods.bootstrap.refits import Refits
from runner.model.observations import observations
from runner.model.problem import Problem
from runner.model.quantities import Quantity, quantities
from runner.optimize.curves import Curves
from runner.optimize.fit import Fit, Fitting
from runner.optimize.solve import SearchSettings
from runner.results.findings import NO_ROWS, NOT_ESTIMABLE, Estimate

_BAND_RESAMPLES = 1000


@dataclass(frozen=True)
class ModelSample:
    # For each quantity: its group (-1 if shared), and what the fit itself says of it.
    groups: list[int]
    fitted: list[Estimate]
    # None if nothing can be estimated. Its quantities are those of `fitted` that can be.
    refits: Refits | None
    # For each group: the rows of a point that hold its parameters.
    layout: dict[int, Array]


class ModelSamples:
    def __init__(
        self, problem: Problem[BootstrapSpec], design: Design, defined: dict[str, Node]
    ) -> None:
        spec = self.spec = problem.spec
        self.design = design
        data = observations(problem, *design.labellings)
        self.fitting = Fitting(
            problem.equations,
            data,
            SearchSettings(spec.seed, spec.search_N),
            bool(spec.sigma),
            spec.shared,
            spec.loss,
        )
        problem.equations.definitions |= defined
        self.quantities = quantities(problem.equations, self.fitting.form.coordinates, spec)
        self.joint = JointForm(self.fitting) if self.fitting.shared else None
        if (
            self.joint
            and spec.time
            and spec.scheme in ("auto", "sieve")
            and not problem.equations.ode.rates
        ):
            raise InputError(
                "time: series with shared parameters cannot be resampled together. Use cluster."
            )
        self.view = CurveView(spec, self.fitting)
        self.fitted = np.full(len(data.y), np.nan)

    def samples(self, executor: Executor) -> Iterator[ModelSample]:
        data = self.fitting.data
        self.fitting.balance_responses(executor)
        for fit in self.fitting.map(self.fitting.fit, executor):
            self.fitting.check_evaluable(fit)
            self.fitting.place_fitted(fit, self.fitted)
            uncertainty = Uncertainty(fit, self.spec.level, None)
            inferences = [Inference(quantity, uncertainty) for quantity in self.quantities]
            unusable = unusable_curves(self.fitting, uncertainty)
            # Resampling cannot show that a quantity is unbounded, but its profile can.
            doubtful = uncertainty.is_fragile & ~np.any(list(unusable.values()), axis=0)
            add_profiles(
                fit, [each for each in inferences if not each.is_linear], doubtful, executor
            )
            judge(self.fitting, inferences, unusable)
            yield from (
                [self._together(fit, inferences)] if self.joint else self._apart(fit, inferences)
            )
        for group in np.flatnonzero(data.sizes == 0).tolist():
            blanks = [
                Estimate.withheld(name, NO_ROWS) for name in self.fitting.form.coordinates.names
            ]
            yield ModelSample([group] * len(blanks), blanks, None, {})

    def _refits(
        self, curve: Curves, point: Array, rows: Array, kept: list[Quantity], fit: Fit
    ) -> Refits | None:
        if not kept:
            return None
        data = self.fitting.data
        order, structure = self.design.arranged(data.positions[rows])
        convention = None if self.joint else fit.space.convention
        return Refits(
            curve.reshaped(lambda values: values[order]),
            point,
            kept,
            structure,
            self.spec.loss,
            convention,
        )

    def _apart(self, fit: Fit, inferences: list[Inference]) -> Iterator[ModelSample]:
        data = self.fitting.data
        for place, group in enumerate(fit.groups):
            pairs = [
                (each.quantity, each.estimate.of_group(place))
                for each in inferences
                if each.applies[place]
            ]
            kept = [
                quantity for quantity, estimate in pairs if estimate.verdict[0] != NOT_ESTIMABLE
            ]
            curve, rows = (
                Curves.of(self.fitting.form, data, group[None]),
                data.padded_rows(group[None])[0][:, 0],
            )
            refits = self._refits(curve, fit.point[:, [place]], rows, kept, fit)
            yield ModelSample(
                [group] * len(pairs),
                [each for _, each in pairs],
                refits,
                {group: np.arange(len(fit.point))},
            )

    def _together(self, fit: Fit, inferences: list[Inference]) -> ModelSample:
        assert self.joint
        entries = [
            (
                -1 if each.is_shared else group,
                self.joint.quantity(each.quantity, group),
                each.estimate.of_group(place),
            )
            for each in inferences
            for place, group in enumerate(fit.groups[: 1 if each.is_shared else None])
            if each.applies[place]
        ]
        kept = [
            quantity for _, quantity, estimate in entries if estimate.verdict[0] != NOT_ESTIMABLE
        ]
        rows = np.arange(len(self.fitting.data.y))
        refits = self._refits(self.joint.curve, self.joint.point(fit), rows, kept, fit)
        return ModelSample(
            [each[0] for each in entries], [each[2] for each in entries], refits, self.joint.layout
        )

    def bands(self, sample: ModelSample, points: Array) -> dict[int, Band]:
        """Pointwise percentiles of the refitted curves."""
        assert sample.refits
        bands, tail = {}, (1 - self.spec.level) / 2
        points = points[:, :_BAND_RESAMPLES]
        points = np.hstack([sample.refits.point, points[:, np.isfinite(points).all(axis=0)]])
        for group, rows in sample.layout.items():
            for line in self.view.drawn_lines(group)[:, None]:
                x = self.view.grid(line, 60)
                curves = self.view.along(line, x).fitted(points[rows])
                ends = np.sort(curves, axis=1)[
                    :, (np.array([tail, 1 - tail]) * curves.shape[1]).astype(int)
                ]
                bands[line[0]] = Band(x[:, 0], curves[:, 0], *ends.T, *np.full((2, len(x)), np.nan))
        return bands
