"""The peer of each feature: the best library, or what a competent user would write in NumPy.

Nothing here imports the product. A peer takes a Job, and its docstring's first line names it.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special

ENDS = [0.025, 0.975]
_FUNCTIONS = {
    name: getattr(np, name)
    for name in ["exp", "expm1", "log", "sin", "cos", "sqrt", "abs", "where"]
}


@dataclass
class Job:
    experiment: dict
    # Peers are handed the curve's formula, and our own estimates to start from.
    formula: str = ""
    start: dict[str, float] = field(default_factory=dict)
    # What our run achieved, for a peer that is scaled to the same precision.
    precision: float = np.nan

    @property
    def data(self) -> pd.DataFrame:
        return self.experiment["data"]

    def columns(self, *names: str) -> list[np.ndarray]:
        return [self.data[name].to_numpy() for name in names]

    def curve(self):
        text = f"lambda x, {', '.join(self.start)}: {self.formula.replace('^', '**')}"
        return eval(text, _FUNCTIONS | {"normal_cdf": special.ndtr})


def in_chunks(count: int, width: int) -> list[int]:
    """Sizes whose arrays stay in the cache."""
    size = max(2**16 // width, 1)
    return [min(size, count - start) for start in range(0, count, size)]
