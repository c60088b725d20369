"""The keys of the methods that work on data."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from runner.config.keys.experiment import Forcing, PerResponse, Spec
from runner.config.keys.values import (
    Number,
    Positive,
    Section,
    Text,
    Texts,
    one_of,
    to_list,
    unknown_choice,
)
from runner.distributions.family import FAMILIES, Family, family_name, likelihood_names
from runner.distributions.losses import ROBUST_LOSSES
from runner.errors import InputError


class Normalization(Section):
    """Conditions that pick out the control rows for 0% and 100%."""

    zero: Text
    hundred: Text
    by: Texts = []


Percentages = Annotated[list[Annotated[Number, Field(gt=0, lt=100)]], BeforeValidator(to_list)]
_USUAL_DF = 4.0


def _to_likelihood(given: Any) -> str:
    try:
        name = family_name(str(given))
    except InputError:
        name = ""
    if name not in likelihood_names():
        raise ValueError(unknown_choice(given, likelihood_names()))
    return name


class DataAnalysisSpec(Spec):
    """What the methods that may fit a model to data have in common."""

    group: Texts
    shared: Texts
    likelihood: Annotated[str, BeforeValidator(_to_likelihood)]
    df: Positive
    trials: Text | None
    noise: Annotated[str, one_of("auto", "stated")]
    loss: Annotated[str, one_of("squared", *ROBUST_LOSSES)]
    cluster: Text | None
    time: Text | None
    forcing: Forcing | None
    # A formula or, with several responses, one for each.
    weights: PerResponse
    sigma: PerResponse
    normalize: Normalization | None
    ecx: Percentages
    bmd: Percentages
    absolute_response: Number | None

    @property
    def family(self) -> Family:
        """Of the response on the scale that it is fitted on."""
        return FAMILIES[FAMILIES[self.likelihood].of_logarithm or self.likelihood]

    @property
    def is_independent(self) -> bool:
        """Whether the user says that the rows are."""
        return str(self.cluster).strip().lower() == "none" and self.cluster is not None

    @property
    def cluster_column(self) -> str | None:
        return None if self.is_independent else self.cluster

    def formulas(self) -> dict[str, str]:
        own = {"weights": self.weights, "sigma": self.sigma, "trials": self.trials}
        if self.normalize:
            own |= {
                "normalize.zero": self.normalize.zero,
                "normalize.hundred": self.normalize.hundred,
            }
        return super().formulas() | {
            key: text for key, text in own.items() if isinstance(text, str)
        }

    def column_names(self) -> list[str]:
        named = (self.cluster_column, self.time, *(each.by for each in self.parameters.values()))
        return [*super().column_names(), *self.group, *filter(None, named)]

    @model_validator(mode="after")
    def _check_noise(self) -> Self:
        if self.weights and self.sigma:
            raise ValueError("give weights (relative) or sigma (known errors), not both.")
        if self.forcing and self.forcing.resample:
            raise ValueError("forcing.resample is for a simulation; a fit needs the real record.")
        if self.shared and not self.group:
            raise ValueError("shared needs group, the column that tells the curves apart.")
        likelihood = self.family.likelihood
        assert likelihood
        if self.trials and not likelihood.uses("trials"):
            raise ValueError("trials needs likelihood: binomial.")
        if self.df != _USUAL_DF and not likelihood.uses("df"):
            raise ValueError("df needs likelihood: student_t.")
        if self.loss != "squared" and self.family.name != "normal":
            raise ValueError(f"give loss: {self.loss} or likelihood: {self.likelihood}, not both.")
        if self.family.is_discrete and (self.sigma or self.weights):
            raise ValueError(
                f"a {self.likelihood} likelihood sets each row's variance itself, so it takes no "
                "sigma or weights."
            )
        if self.family.is_discrete and self.normalize:
            raise ValueError(
                f"normalize gives percentages, and a {self.likelihood} likelihood needs counts. "
                "Fit the controls as rows with a dose of 0 instead."
            )
        return self
