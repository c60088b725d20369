"""Express the response as a percentage of each plate's controls."""

import numpy as np
import pandas as pd

from runner.config.keys.analysis import Normalization
from runner.errors import InputError
from runner.execution.arrays import Array
from runner.model.equations import Response
from runner.model.rows import condition_rows, groups_of
from runner.model.scope import Scope


def normalized(
    scope: Scope, spec: Normalization, response: Response, columns: dict[str, Array]
) -> tuple[Array, pd.DataFrame]:
    """Rescale the response in `columns`. Returns the rows that are samples, and the controls."""
    assert scope.table is not None
    if len(response.observed.names) != 1:
        raise InputError("normalize: the left side of the model must use a single column.")
    (name,) = response.observed.names
    plates = groups_of(scope.table, spec.by, "normalize.by")
    controls = pd.DataFrame({"plate": plates.labels})
    is_control = np.zeros(len(scope.table), dtype=bool)
    for level, text in (("zero", spec.zero), ("hundred", spec.hundred)):
        rows = condition_rows(scope, text, f"normalize.{level}")
        is_control |= rows
        readings = pd.Series(columns[name][rows]).groupby(plates.codes[rows])
        summary = readings.agg(["mean", "std", "count"]).reindex(range(len(plates)))
        controls[[f"{level}_mean", f"{level}_sd", f"{level}_n"]] = summary.to_numpy()
    window = controls["hundred_mean"] - controls["zero_mean"]
    for plate in controls["plate"][~(window.abs() > 0)]:
        where = f" on plate '{plate}'" if plate else ""
        raise InputError(f"normalize: the two kinds of control{where} are missing or are equal.")
    # The screening window coefficient of Zhang, Chung and Oldenburg (1999).
    controls["z_prime"] = 1 - 3 * (controls["zero_sd"] + controls["hundred_sd"]) / window.abs()
    zero, width = (
        np.append(each, np.nan)[plates.codes] for each in (controls["zero_mean"], window)
    )
    columns[name] = 100 * (columns[name] - zero) / width
    return ~is_control, controls
