"""The keys of the methods that work on data."""

import re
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

MAX_RANDOM = 10
# The names of the spreads, under which `parameters` takes their priors.
SPREAD_NAME = re.compile(r"(?:sd|corr)\(.+\)")


class Normalization(Section):
    """Conditions that pick out the control rows for 0% and 100%."""

    zero: Text
    hundred: Text
    by: Texts = []


class RandomParameters(Section):
    """The parameters that vary between subjects."""

    parameters: Annotated[Texts, Field(min_length=1, max_length=MAX_RANDOM)]
    correlated: bool = False

    @classmethod
    def long_form(cls, given: Any) -> Any:
        return given if isinstance(given, dict) else {"parameters": given}


def _one_grouping(given: Any) -> Any:
    if given and not isinstance(given, dict):
        raise ValueError("name the subjects' column and what varies, as in {Animal: [top, ec50]}.")
    if given and len(given) > 1:
        raise ValueError(
            f"nested or crossed grouping ({', '.join(map(str, given))}) is not supported. Keep one "
            "column here, and give a parameter `by` the other."
        )
    return given or {}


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
    random: Annotated[dict[Text, RandomParameters], BeforeValidator(_one_grouping)]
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

    @property
    def subject_column(self) -> str | None:
        """None too if each subject is a group, and so is fitted alone."""
        alone = {name.strip("`").casefold() for name in self.group}
        return next((name for name in self.random if name.strip("`").casefold() not in alone), None)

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
        named += (*self.random,)
        return [*super().column_names(), *self.group, *filter(None, named)]

    def refuse_with_random(self, given: dict[str, object]) -> None:
        if self.subject_column and (keys := [key for key, value in given.items() if value]):
            raise ValueError(f"{keys[0]} cannot go with random. Remove one (random=null).")

    @model_validator(mode="after")
    def _check_random(self) -> Self:
        subjects, cluster = self.subject_column, self.cluster_column
        if subjects and cluster and cluster.casefold() != subjects.casefold():
            raise ValueError(
                f"cluster: nested or crossed grouping ({subjects}, {cluster}) is not supported."
            )
        if subjects and self.shared:
            raise ValueError(
                "shared cannot go with random. Leave out group, and give `by` to the parameters "
                "that differ between the groups."
            )
        self.refuse_with_random({"loss (but likelihood: student_t can)": self.loss != "squared"})
        return self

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
