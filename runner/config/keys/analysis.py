"""The keys of the methods that work on data."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from runner.config.keys.experiment import Forcing, PerResponse, Spec
from runner.config.keys.values import (
    Number,
    Section,
    Text,
    Texts,
    one_of,
    to_list,
)
from runner.distributions.losses import ROBUST_LOSSES


class Normalization(Section):
    """Conditions that pick out the control rows for 0% and 100%."""

    zero: Text
    hundred: Text
    by: Texts = []


class DataAnalysisSpec(Spec):
    """What the methods that may fit a model to data have in common."""

    group: Texts
    shared: Texts
    loss: Annotated[str, one_of("squared", *ROBUST_LOSSES)]
    cluster: Text | None
    time: Text | None
    forcing: Forcing | None
    # A formula or, with several responses, one for each.
    weights: PerResponse
    sigma: PerResponse
    normalize: Normalization | None
    ecx: Annotated[list[Annotated[Number, Field(gt=0, lt=100)]], BeforeValidator(to_list)]
    absolute_response: Number | None

    def formulas(self) -> dict[str, str]:
        own = {"weights": self.weights, "sigma": self.sigma}
        if self.normalize:
            own |= {
                "normalize.zero": self.normalize.zero,
                "normalize.hundred": self.normalize.hundred,
            }
        return super().formulas() | {
            key: text for key, text in own.items() if isinstance(text, str)
        }

    def column_names(self) -> list[str]:
        return [*super().column_names(), *self.group, *filter(None, (self.cluster, self.time))]

    @model_validator(mode="after")
    def _check_errors(self) -> Self:
        if self.weights and self.sigma:
            raise ValueError("give weights (relative) or sigma (known errors), not both.")
        if self.shared and not self.group:
            raise ValueError("shared needs group, the column that tells the curves apart.")
        return self
