"""The keys of a fit."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from runner.config.keys.analysis import DataAnalysisSpec
from runner.config.keys.experiment import (
    Lines,
    Parameters,
    Readings,
    named_by_themselves,
)
from runner.config.keys.values import (
    Section,
    Text,
    Texts,
    Whole,
    one_of,
)


class Alternative(Section):
    """A rival model. What it leaves out is as in the main one."""

    model: Lines | None = None
    parameters: Parameters = {}
    shared: Texts | None = None

    @classmethod
    def long_form(cls, given: Any) -> Any:
        return given if isinstance(given, dict) else {"model": given}


class UnknownRows(Section):
    """Rows with a name in `sample` and no value of the predictor are unknowns."""

    sample: Text
    # The factor by which the sample was diluted: a column, or a formula of columns.
    dilution: Text | None = None

    @classmethod
    def long_form(cls, given: Any) -> Any:
        return given if isinstance(given, dict) else {"sample": given}


class FitSpec(DataAnalysisSpec):
    interval: Annotated[str, one_of("auto", "wald", "profile")]
    polish: bool
    rounds: Annotated[Whole, Field(ge=0, le=50)]
    search_error: Annotated[str, one_of("dimension", "sqrt")]
    reference: Text | None
    compare: Annotated[dict[Text, Alternative], BeforeValidator(named_by_themselves)]
    unknowns: Annotated[dict[Text, Readings], BeforeValidator(named_by_themselves)]
    unknown_rows: UnknownRows | None

    @property
    def subject_column(self) -> str | None:
        """The search alone can only pool the rows."""
        return super().subject_column if self.polish else None

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.reference and not self.group:
            raise ValueError("reference needs group, the column that tells the curves apart.")
        self.refuse_with_random({"unknown_rows": self.unknown_rows})
        self.refuse_with_random(
            {"reference": self.reference, "compare": self.compare, "unknowns": self.unknowns}
        )
        needs_polish = {
            "shared": self.shared,
            "compare": self.compare,
            "a robust loss": self.loss != "squared",
            "interval: profile": self.interval == "profile",
        }
        asked = [key for key, is_asked in needs_polish.items() if is_asked]
        if asked and not self.polish:
            raise ValueError(f"{asked[0]} needs the exact minimum, so it needs polish: true.")
        if self.cluster and not self.subject_column and self.interval == "profile":
            raise ValueError("a profile interval cannot allow for cluster. Use interval: auto.")
        return self
