"""The keys of a bootstrap."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from runner.config.keys.analysis import DataAnalysisSpec
from runner.config.keys.experiment import AutoCount, Statistics
from runner.config.keys.values import (
    AUTO_IS_NONE,
    Count,
    Number,
    Positive,
    Text,
    Texts,
    Whole,
    one_of,
    to_list,
)

BOOTSTRAP_INTERVALS = (
    "exact",
    "wald",
    "order",
    "studentized",
    "bca",
    "bc",
    "percentile",
    "basic",
    "normal",
)


def _to_trend(given: Any) -> Any:
    words = {"true": "linear", "yes": "linear", "false": "none", "no": "none"}
    return words.get(str(given).lower(), given)


class BootstrapSpec(DataAnalysisSpec):
    N: Count
    statistics: Statistics
    interval: Annotated[str, one_of("auto", *BOOTSTRAP_INTERVALS, "calibrated")]
    # The bootstrap owns the schemes, and checks the name.
    scheme: Annotated[Text, AfterValidator(lambda name: name.strip().lower())]
    block_length: AutoCount
    # The rows in a cycle.
    season: Annotated[Whole, Field(ge=2)] | None
    detrend: Annotated[
        str, one_of("auto", "none", "linear", "quadratic", "cubic"), BeforeValidator(_to_trend)
    ]
    strata: Texts
    paired: Annotated[bool | None, AUTO_IS_NONE]
    distribution: Text | None
    # The distribution is fitted to the excesses over this.
    threshold: Number | None
    # Return periods are counted in so many rows.
    per_year: Positive | None
    check_coverage: Annotated[Whole, Field(ge=0, le=100_000)]
    search_N: AutoCount

    @property
    def keys_of_a_model(self) -> list[str]:
        """Those given here that statistics of columns would ignore."""
        given = {
            "likelihood": self.likelihood != "normal",
            "loss": self.loss != "squared",
            "weights": self.weights,
            "sigma": self.sigma,
            "normalize": self.normalize,
            "shared": self.shared,
            "random": self.random,
            "forcing": self.forcing,
            "bmd": self.bmd,
        }
        return [key for key, value in given.items() if value]

    def formulas(self) -> dict[str, str]:
        return super().formulas() | {f"statistics.{k}": v for k, v in self.statistics.items()}

    def column_names(self) -> list[str]:
        return [*super().column_names(), *self.strata]

    @classmethod
    def long_form(cls, given: Any) -> Any:
        """Inline columns of unequal length can only be separate samples."""
        columns = (
            given.get("data", {}).get("columns") if isinstance(given.get("data"), dict) else None
        )
        lengths = (
            {len(to_list(each)) for each in columns.values()} if isinstance(columns, dict) else ()
        )
        return (
            given | {"paired": False}
            if len(lengths) > 1 and given.get("paired") == "auto"
            else given
        )

    @model_validator(mode="after")
    def _check_resamples(self) -> Self:
        if self.draws < 20:
            raise ValueError(
                f"N: {self.draws} resamples are too few for an interval. Use 1000 or more."
            )
        return self

    @model_validator(mode="after")
    def _check_series_and_tail(self) -> Self:
        if self.threshold is not None and not self.distribution:
            raise ValueError("threshold needs the law of the excesses: distribution: gpd.")
        self.refuse_with_random(
            {
                "strata": self.strata,
                "season": self.season,
                "block_length": self.block_length,
                "distribution": self.distribution,
                "check_coverage": self.check_coverage,
                "detrend": self.detrend not in ("auto", "none"),
            }
        )
        if self.season and (self.cluster_column or self.strata):
            raise ValueError("season is for one series, so it cannot go with cluster or strata.")
        return self
