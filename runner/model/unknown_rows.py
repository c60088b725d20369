"""The rows of a plate that are samples, to be read off the curve of its standards."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from runner.config.keys.fit import UnknownRows
from runner.errors import InputError
from runner.execution.arrays import Array
from runner.formula.tree import ONE
from runner.model.equations import Response
from runner.model.rows import Groups, data_columns, groups_of, over_rows
from runner.model.scope import Scope


@dataclass(frozen=True)
class Samples:
    """By unknown row."""

    positions: Array
    names: Array
    readings: Array
    dilutions: Array
    is_censored: Array

    @classmethod
    def of(
        cls,
        spec: UnknownRows,
        scope: Scope,
        response: Response,
        columns: Mapping[str, Array],
        among: Array,
    ) -> "Samples":
        table = scope.table
        assert table is not None
        predictors = [columns[name] for name in response.predicted.names & columns.keys()]
        if len(response.observed.names) != 1 or not predictors:
            raise InputError("unknown_rows: a standard curve has one reading and one predictor.")
        (column,), named = response.observed.names, groups_of(table, [spec.sample], "unknown_rows")
        lacks_x = np.isnan(predictors).any(axis=0)
        positions = np.flatnonzero(
            among & lacks_x & (named.codes >= 0) & ~np.isnan(columns[column])
        )
        if not positions.size:
            raise InputError(
                f"unknown_rows: no row has a name in '{spec.sample}', a reading, and an empty "
                "predictor. Leave the unknowns' concentration empty."
            )
        formula = scope.formula(spec.dilution, "unknown_rows.dilution") if spec.dilution else ONE
        factors = over_rows(formula, data_columns(scope, [formula], None), len(table))[positions]
        # An empty cell is a sample that was not diluted.
        factors = np.where(np.isnan(factors), 1.0, factors)
        if (wrong := ~(np.isfinite(factors) & (factors >= 1))).any():
            raise InputError(
                f"unknown_rows.dilution: it is {factors[wrong][0]:g} in row "
                f"{table.frame.index[positions[wrong][0]]}. Give the factor, as 10 for 1:10."
            )
        side = scope.side_of(column)
        is_censored = (
            columns[side.value][positions] != 0 if side else np.zeros(positions.size, bool)
        )
        names = named.labels[named.codes[positions]]
        return cls(positions, names, columns[column][positions], factors, is_censored)

    def codes(self, groups: Groups) -> Array:
        return np.asarray(groups.codes[self.positions])
