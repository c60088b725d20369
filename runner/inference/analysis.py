"""What a fit itself says of each quantity, and the parts that are estimated independently."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from runner.errors import InputError
from runner.execution import Executor
from runner.execution.arrays import Array
from runner.inference import checks
from runner.inference.control_errors import ControlErrors
from runner.inference.estimates import Inference, add_profiles
from runner.inference.suitability import judge_suitability
from runner.inference.uncertainty import Uncertainty
from runner.inference.verdicts import judge, unusable_curves
from runner.model.quantities import Quantity
from runner.model.statistical import StatisticalModel
from runner.optimize.curves import Curves
from runner.optimize.fit import Fit
from runner.results.checklist import FAILED, merged
from runner.results.findings import NO_ROWS, Estimate
from runner.results.rows import SHARED, EstimateRows


class Profiles(Enum):
    NONE = auto()
    # Only in curves that may leave some quantity unbounded.
    WHERE_FRAGILE = auto()
    # Wherever the Wald interval is not exact.
    WHERE_NONLINEAR = auto()
    ALL = auto()


class Entry(NamedTuple):
    """One row of the estimates."""

    # SHARED, or the number of its group; and the place, within its part, of a curve that has it.
    group: int
    curve: int
    quantity: Quantity
    # As the fit itself has it.
    estimate: Estimate
    suitability: Estimate


@dataclass(frozen=True)
class Analysis:
    uncertainty: Uncertainty
    inferences: list[Inference]
    usable: Array

    @property
    def fit(self) -> Fit:
        return self.uncertainty.fit

    @cached_property
    def suitability(self) -> Estimate:
        """For a reading off the whole curve: the failed checks of any parameter, by curve."""
        whole = Estimate("", np.zeros(len(self.usable)))
        checklist = reduce(merged, (each.suitability.checks for each in self.inferences))
        for check, found in checklist.items():
            note = f"The curve fails the check {check.code}; see its parameters."
            whole.caution(checks.INHERITED, note, found.outcome == FAILED)
        return whole

    def parts(self) -> Iterator[Part]:
        every = np.arange(len(self.fit.groups))
        return (Part(self, places) for places in every.reshape(-1, self.fit.together))


@dataclass(frozen=True)
class Part:
    """One curve of a batch or, if they share parameters, all of them."""

    analysis: Analysis
    places: Array

    @property
    def groups(self) -> Array:
        return self.analysis.fit.groups[self.places]

    @property
    def point(self) -> Array:
        return self.analysis.fit.point[:, self.places]

    def own(self, values: Array) -> Array:
        """Its share of an array by row and curve, without the padding that other curves needed."""
        fit = self.analysis.fit
        depth = fit.rows[self.places].max()
        return values[:depth] if values.shape[1] == 1 else values[:depth, self.places]

    @cached_property
    def real(self) -> Array:
        return self.own(self.analysis.fit.real)

    @cached_property
    def curves(self) -> Curves:
        return self.analysis.fit.stated.reshaped(self.own)

    @cached_property
    def dispersion(self) -> Array | None:
        """By row and curve: the variance that was found over the stated one. None if they agree."""
        uncertainty = self.analysis.uncertainty
        if uncertainty.scatter is None or (uncertainty.scatter.shares[0, self.places] == 1).all():
            return None
        return self.own(uncertainty.row_variances) / uncertainty.variance[self.places]

    @property
    def control_errors(self) -> ControlErrors | None:
        errors = self.analysis.uncertainty.control_errors
        return errors.take(self.places) if errors else None

    def entries(self) -> Iterator[Entry]:
        first_usable = int(self.analysis.usable[self.places].argmax())
        for each in self.analysis.inferences:
            for curve in [first_usable] if each.is_shared else range(len(self.places)):
                place = self.places[curve]
                if each.applies[place]:
                    group = SHARED if each.is_shared else int(self.groups[curve])
                    yield Entry(
                        group,
                        curve,
                        each.quantity,
                        each.estimate.of_group(place),
                        each.suitability.of_group(place),
                    )


def analyse(
    model: StatisticalModel,
    uncertainty: Uncertainty,
    profiles: Profiles,
    sharing: float,
    executor: Executor,
) -> Analysis:
    """`sharing` is the p value of any shared parameters against separate fits."""
    inferences = [Inference(quantity, uncertainty) for quantity in model.quantities]
    unusable = unusable_curves(model, uncertainty)
    usable = ~np.any([reason.curves for reason in unusable], axis=0)
    if profiles is not Profiles.NONE:
        chosen = [each for each in inferences if profiles is Profiles.ALL or not each.is_linear]
        wanted = usable & uncertainty.is_fragile if profiles is Profiles.WHERE_FRAGILE else usable
        add_profiles(uncertainty.for_profiles[0], chosen, wanted, executor)
    judge_suitability(model, inferences, sharing)
    judge(model, inferences, unusable)
    return Analysis(uncertainty, inferences, usable)


def rows_for(model: StatisticalModel, *more_names: str) -> EstimateRows:
    """To begin with, those of the groups that have no data."""
    rows = EstimateRows(model.data.groups.labels)
    empty = np.flatnonzero(model.data.sizes == 0)
    rows.withhold(checks.ENOUGH_DATA, [*model.layout.names, *more_names], empty, NO_ROWS)
    return rows


def check_joint_size(model: StatisticalModel, most: int) -> None:
    """For the methods that treat shared groups as one dense problem."""
    layout = model.layout
    count = layout.count(int(np.count_nonzero(model.data.sizes))) - len(layout.of_noise)
    if layout.shared and count > most:
        raise InputError(
            f"shared: the groups have {count} parameters in all; this method's limit is {most}."
        )
