"""What a resampling scheme is.

It draws resamples, declares what it can do, and says how an estimate's variance follows from its
influence values under its view of the data, which is what studentizing needs.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from runner.distributions.distribution import Distribution
from runner.execution.arrays import Array
from runner.methods.bootstrap.resamples import Influence, Resample, Structure, run_starts
from runner.results.checklist import Check

Random = np.random.Generator
# A table of the sums over each unit that can be drawn, by column and unit, and how many to draw.
Urn = tuple[Array, int]


@dataclass(frozen=True, kw_only=True)
class Setting:
    """What a scheme works from."""

    structure: Structure
    # By column and row: the mean, trend or fitted model, and the data's deviations from it.
    baseline: Array
    deviations: Array
    # Whether drawing a row draws only its deviation, so that the baseline stays in place.
    keeps_baseline: bool
    # Orthonormal columns that were fitted to get the baseline.
    basis: Array
    # For a model: each row's leverage.
    leverage: Array | None = None
    # Whether the rows are periods to be compared, whose scatter may differ.
    has_periods: bool = False
    block_length: int = 1
    law: Distribution | None = None
    # For a model with no residuals to resample: new data from its likelihood.
    simulate: Callable[[Random, int], Resample] | None = None
    seed: int = 0


class Scheme(ABC):
    summary = ""
    # Whether its values are new ones rather than the data's own, and whether a law gives them.
    generates = False
    needs_law = False
    # Whether it always works on deviations from a baseline, and whether it changes their sizes.
    needs_baseline = False
    rescales = False
    # Whether it can draw whole rows, predictors and all, and whether it does so for any model.
    moves_rows = False
    keeps_pairs = False
    suits_models = True
    # Whether it allows for dependence in time; by blocks; and by blocks of random length.
    is_serial = False
    has_blocks = False
    lengths_vary = False
    # Whether a resample's variance comes from all its windows, and not from its own blocks.
    uses_windows = False
    keeps_clusters = False
    keeps_strata = False
    keeps_seasons = False
    # Whether it draws single rows independently, for which theory has some exact answers.
    is_iid = False

    def __init__(self, setting: Setting) -> None:
        self.setting, self.size = setting, setting.structure.size
        self.strata = run_starts(setting.structure.strata)
        # The places in a resample, padding included.
        self.width = self.size

    @classmethod
    def of(cls, setting: Setting) -> Scheme:
        """The variant that suits these data."""
        return cls(setting)

    def reasons(self) -> list[str]:
        """What it chose for itself."""
        return []

    def cautions(self) -> dict[Check, str]:
        return {}

    @abstractmethod
    def draw(self, random: Random, count: int) -> Resample: ...

    def variance(self, influence: Influence) -> Array:
        """Of a resample's estimates, by quantity and resample."""
        return variance_between(influence.terms, self.strata)

    def observed_variance(self, influence: Influence) -> Array:
        return self.variance(influence)

    def urns(self, summands: Array) -> list[list[Urn]] | None:
        """For each stratum, if a resample's sums are just sums of independent units."""
        return None

    def unit_sums(self, summands: Array) -> Callable[[Random, int], Array] | None:
        """If units are no urn's: a way to draw their sums, by summand, resample and unit."""
        return None

    def of_rows(self, rows: Array, real: Array | None = None) -> Resample:
        """From row numbers, by resample and place."""
        if not self.setting.keeps_baseline:
            return Resample(rows, None, real)
        return self.of_deviations(self.setting.deviations.take(rows, axis=1))

    def of_deviations(self, deviations: Array) -> Resample:
        """From new deviations, by column, resample and row."""
        return Resample(values=deviations + self.setting.baseline[:, None])


SCHEMES: dict[str, type[Scheme]] = {}
SchemeType = TypeVar("SchemeType", bound=type[Scheme])


def scheme(*names: str) -> Callable[[SchemeType], SchemeType]:
    def register(kind: SchemeType) -> SchemeType:
        SCHEMES.update(dict.fromkeys(names, kind))
        return kind

    return register


def variance_between(units: Array, strata: Array) -> Array:
    """The variance of a sum of independent units (last axis), centred within strata."""
    counts = np.diff(strata, append=units.shape[-1])
    if len(strata) == 1:
        squares = np.einsum("...n,...n->...", units, units) - units.sum(axis=-1) ** 2 / counts
        return np.maximum(squares, 0) * counts / np.maximum(counts - 1, 1)
    squares = (
        np.add.reduceat(units**2, strata, axis=-1)
        - np.add.reduceat(units, strata, axis=-1) ** 2 / counts
    )
    return (np.maximum(squares, 0) * counts / np.maximum(counts - 1, 1)).sum(axis=-1)
