"""Express the response as a percentage of each plate's controls."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from runner.config.keys.analysis import Normalization
from runner.errors import InputError
from runner.execution.arrays import Array
from runner.model.rows import condition_rows, groups_of
from runner.model.scope import Scope

_LEVELS = ("zero", "hundred")


@dataclass(frozen=True)
class Plates:
    """The controls of each plate, and the plate of each of the table's rows."""

    table: pd.DataFrame
    codes: Array
    is_control: Array

    def _by_level(self, column: str) -> Array:
        return self.table[[f"{level}_{column}" for level in _LEVELS]].to_numpy().T

    @property
    def windows(self) -> Array:
        zero, hundred = self._by_level("mean")
        return hundred - zero

    @property
    def counts(self) -> Array:
        """By level and plate."""
        return self._by_level("n")

    @property
    def variances(self) -> Array:
        """Of one control reading in percent, by level and plate; 0 where there is only one."""
        return np.nan_to_num(100 * self._by_level("sd") / self.windows) ** 2

    def of_rows(self, values: Array) -> Array:
        return np.append(values, np.nan)[self.codes]

    def percent(self, readings: Array) -> Array:
        zero = self.of_rows(self._by_level("mean")[0])
        return 100 * (readings - zero) / self.of_rows(self.windows)


@dataclass(frozen=True)
class Controls:
    """What an error in the controls does to the rows that are fitted."""

    plates: Plates
    # By row; and by level and row, the change in y from an error of one percent in that control.
    plate: Array
    effects: Array


def plates_of(scope: Scope, spec: Normalization, readings: Array) -> Plates:
    assert scope.table is not None
    plates = groups_of(scope.table, spec.by, "normalize.by")
    controls = pd.DataFrame({"plate": plates.labels})
    is_control = np.zeros(len(scope.table), dtype=bool)
    for level, text in zip(_LEVELS, (spec.zero, spec.hundred), strict=True):
        rows = condition_rows(scope, text, f"normalize.{level}")
        is_control |= rows
        by_plate = pd.Series(readings[rows]).groupby(plates.codes[rows])
        summary = by_plate.agg(["mean", "std", "count"]).reindex(range(len(plates)))
        controls[[f"{level}_mean", f"{level}_sd", f"{level}_n"]] = summary.to_numpy()
    window = (controls["hundred_mean"] - controls["zero_mean"]).abs()
    if not (window > 0).all():
        plate = plates.labels[np.argmin(window > 0)]
        where = f" on plate '{plate}'" if plate else ""
        raise InputError(f"normalize: the two kinds of control{where} are missing or are equal.")
    # The screening window coefficient of Zhang, Chung and Oldenburg (1999).
    controls["z_prime"] = 1 - 3 * (controls["zero_sd"] + controls["hundred_sd"]) / window
    return Plates(controls, plates.codes, is_control)
