"""What is resampled: data, with the quantities to estimate from them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from runner.execution.arrays import Array
from runner.methods.bootstrap.resamples import Influence, Resample, Structure


class Outcome(NamedTuple):
    """By quantity and resample, on each quantity's working scale."""

    estimates: Array
    influence: Influence | None = None
    # A model's parameters, for its bands.
    points: Array | None = None


class Sample(ABC):
    """Data, and the quantities to be estimated from them."""

    structure: Structure
    names: list[str]
    # The values that residual and generating schemes replace, by column and row.
    values: Array
    # Influence is costly for some statistics; it is then found for the first resamples only.
    most_studentized: float = np.inf

    @abstractmethod
    def evaluate(self, resample: Resample, influence: bool = False) -> Outcome: ...

    @abstractmethod
    def like(self, resample: Resample) -> Sample:
        """The first resample, as data in its own right."""

    def natural(self, quantity: int, working: Array) -> Array:
        return working

    def itself(self) -> Resample:
        return Resample(values=self.values[:, None])
