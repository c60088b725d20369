"""The table of residuals."""

import numpy as np
import pandas as pd

from runner.execution.arrays import Array, Values
from runner.model.observations import SIDE
from runner.model.statistical import StatisticalModel


def group_labels(model: StatisticalModel, group: Array) -> Values:
    return pd.Categorical.from_codes(group, pd.Index(model.data.groups.labels))


def residual_table(model: StatisticalModel, fitted: Array, outlier: Array) -> pd.DataFrame:
    data = model.data
    columns = {
        "group": group_labels(model, data.group),
        "row": model.table.frame.index.to_numpy()[data.positions],
        "response": pd.Categorical([each.label for each in data.responses])[data.response_codes],
        "observed": data.y,
        "fitted": fitted,
        "residual": data.y - fitted,
        "outlier": outlier,
    }
    if model.noise.sides:
        sides = data.columns[SIDE.value].astype(int)
        columns["residual"] = np.where(sides == 0, data.y - fitted, np.nan)
        columns["censored"] = np.array(["", "above", "below"], dtype=object)[sides]
    return pd.DataFrame(columns, copy=False)
