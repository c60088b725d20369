"""The keys of MCMC."""

from typing import Annotated

from pydantic import Field

from runner.config.keys.analysis import DataAnalysisSpec
from runner.config.keys.experiment import AutoCount
from runner.config.keys.values import (
    Count,
    Positive,
    Text,
    one_of,
)
from runner.distributions.likelihoods import LIKELIHOODS


class McmcSpec(DataAnalysisSpec):
    N: Annotated[Count, Field(ge=32)]
    likelihood: Annotated[str, one_of(*LIKELIHOODS)]
    df: Positive
    trials: Text | None
    search_N: AutoCount

    def formulas(self) -> dict[str, str]:
        return super().formulas() | ({"trials": self.trials} if self.trials else {})
