"""What is resampled: data, with the quantities to estimate from them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from runner.distributions.distribution import Distribution
from runner.distributions.family import make_distribution
from runner.distributions.fitting import maximum_likelihood
from runner.errors import SettingError
from runner.execution.arrays import Array, Values
from runner.methods.bootstrap.resamples import Influence, Resample, Structure
from runner.methods.bootstrap.tail import Tail


class Outcome(NamedTuple):
    """By quantity and resample, on each quantity's working scale."""

    estimates: Array
    influence: Influence | None = None
    # A model's parameters, for its bands.
    points: Array | None = None


class Trend(NamedTuple):
    """A model's fit, with orthonormal columns for the ways in which it can follow the data."""

    fitted: Array
    basis: Array
    leverage: Array
    # New data from the model's likelihood.
    simulate: Callable[[np.random.Generator, int], Resample] | None


class Sample(ABC):
    """Data, and the quantities to be estimated from them."""

    structure: Structure
    names: list[str]
    # The values that residual and generating schemes replace, by column and row.
    values: Array
    # Influence is costly for some statistics; it is then found for the first resamples only.
    most_studentized: float = np.inf
    # The fit, if the quantities are a model's.
    trend: Trend | None = None
    # False for counts and censored readings, where only a whole row or a likelihood gives data.
    has_residuals = True
    is_censored = False
    # For each period of a series that the quantities single out: 1 in its rows.
    periods: Mapping[str, Array] = {}
    # The codes of unused columns that may mark subjects or sites.
    marks: Mapping[str, Array] = {}
    # Whether the quantities themselves fit a distribution to each resample.
    fits_a_law = False
    # By quantity: the variance that comes from outside the rows, as from a plate's controls.
    outside_variance: Values = 0.0

    @property
    def tail(self) -> Tail | None:
        """The law above a threshold, if that is what is fitted."""
        return None

    @abstractmethod
    def evaluate(self, resample: Resample, influence: bool = False) -> Outcome: ...

    @abstractmethod
    def like(self, resample: Resample) -> Sample:
        """The first resample, as data in its own right."""

    def natural(self, quantity: int, working: Array) -> Array:
        return working

    def itself(self) -> Resample:
        return Resample(values=self.values[:, None])

    def with_outside_error(self, outcome: Outcome, random: np.random.Generator) -> Outcome:
        return outcome

    def for_rescaling(self) -> Sample:
        """The same quantities, in terms of values that a scheme may shrink or turn over."""
        return self

    def fitted_law(self, family: str | None, deviations: Array) -> tuple[Distribution, str]:
        """What a parametric scheme draws from, and its description."""
        if not family:
            raise SettingError(
                "distribution: scheme parametric needs a family, such as normal, gamma or gev."
            )
        if len(self.values) != 1:
            raise SettingError(
                "scheme: parametric fits a distribution to one column. For several, use "
                "decorrelated."
            )
        values, column = self._law_is_of(deviations)
        arguments = maximum_likelihood(family).fit_column(values, column)
        listed = ", ".join(f"{key} {value:.4g}" for key, value in arguments.items())
        return make_distribution(family, arguments), f"{family} ({listed})"

    def _law_is_of(self, deviations: Array) -> tuple[Array, str]:
        return deviations[0], "residuals"
