"""The keys of MCMC."""

from typing import Annotated

from pydantic import Field

from runner.config.keys.analysis import DataAnalysisSpec
from runner.config.keys.experiment import AutoCount
from runner.config.keys.values import (
    Count,
)


class McmcSpec(DataAnalysisSpec):
    N: Annotated[Count, Field(ge=32)]
    search_N: AutoCount
