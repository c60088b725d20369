"""Robust losses, as the weight that each gives a residual measured in standard deviations.

The constants give 95% efficiency when the errors are normal.
"""

from collections.abc import Callable

import numpy as np

from runner.execution.arrays import Array

ROBUST_LOSSES: dict[str, Callable[[Array], Array]] = {
    "huber": lambda z: 1.345 / np.maximum(np.abs(z), 1.345),
    "soft_l1": lambda z: 1 / np.sqrt(1 + (z / 1.287) ** 2),
    "cauchy": lambda z: 1 / (1 + (z / 2.385) ** 2),
    "tukey": lambda z: np.maximum(1 - (z / 4.685) ** 2, 0) ** 2,
}
