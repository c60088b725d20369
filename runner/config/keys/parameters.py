"""A parameter: fixed, a range, free, or a distribution."""

import math
import re
from typing import Annotated, Any, Self

from pydantic import Field, model_serializer, model_validator

from runner.config.keys.values import (
    Bound,
    Number,
    Positive,
    Section,
    Text,
    one_of,
    to_list,
    to_number,
)
from runner.distributions.distribution import Distribution
from runner.distributions.elicitation import match_quantiles
from runner.distributions.family import form_of, make_distribution
from runner.errors import InputError

_FORMS = "Write a number, [low, high], free, {range: ..., min: ...} or {dist: ...}."
_BESIDE_A_DISTRIBUTION = ("dist", "column", "min", "max", "by", "baseline")
_IN_TIME = ("every", "autocorrelation")


class Parameter(Section):
    value: Number | None = None
    range: tuple[Number, Number] | None = None
    scale: Annotated[str, one_of("linear", "log")] | None = None
    start: Number | None = None
    min: Bound = -math.inf
    max: Bound = math.inf
    dist: Text | None = None
    # The column that the distribution is fitted to or, for `empirical`, drawn from.
    column: Text | None = None
    arguments: dict[str, Any] = {}
    # The column whose labels each have a value of their own, and the label whose value is 0.
    by: Text | None = None
    baseline: Text | None = None
    # It is drawn anew for each interval of this length, with this correlation from one to the next.
    every: Positive | None = None
    autocorrelation: Annotated[Number, Field(gt=-1, lt=1)] = 0

    @classmethod
    def long_form(cls, given: Any) -> Any:
        if given is None:
            raise ValueError(f"it has no value. {_FORMS}")
        if isinstance(given, dict):
            keys = {str(key).lower(): value for key, value in given.items()}
            if "dist" not in keys:
                return given
            if "fit" in keys:
                keys["column"] = keys.pop("fit")
            own = {key: keys.pop(key) for key in _BESIDE_A_DISTRIBUTION + _IN_TIME if key in keys}
            return own | {"arguments": {key: _numbers(key, item) for key, item in keys.items()}}
        if isinstance(given, str) or not hasattr(given, "__len__"):
            if str(given).strip().lower() == "free":
                return {}
            try:
                return {"value": to_number(given)}
            except ValueError as error:
                raise ValueError(f"{error} {_FORMS}") from None
        if len(given) != 2:
            raise ValueError(f"a range is [low, high], but this has {len(given)} values.")
        return {"range": to_list(given)}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min >= self.max:
            raise ValueError(f"min ({self.min:g}) must be below max ({self.max:g}).")
        if self.range:
            low, high = self.range
            if low > high:
                raise ValueError(
                    f"the range [{low:g}, {high:g}] is reversed. Write [{high:g}, {low:g}]."
                )
            if low == high:
                raise ValueError(f"the range is empty. To fix the parameter, write {low:g}.")
            if self.scale == "log" and low <= 0:
                raise ValueError("a range on a log scale must lie above zero.")
            if high <= self.min or low >= self.max:
                raise ValueError("the range lies outside min and max.")
        for key, point in (("start", self.start), ("value", self.value)):
            if point is not None and not self.min <= point <= self.max:
                raise ValueError(f"{key} lies outside min and max.")
        if self.scale == "log" and min(self.max, 1 if self.start is None else self.start) <= 0:
            raise ValueError("a parameter on a log scale must lie above zero.")
        if self.column and (self.arguments or not self.dist):
            raise ValueError("a column goes with dist alone, as in {dist: gamma, column: rain}.")
        if self.baseline is not None and not self.by:
            raise ValueError("baseline needs by, the column that holds the labels.")
        if self.by and self.value is not None:
            raise ValueError("a fixed value is the same for every label, so leave out by.")
        if self.autocorrelation and not self.every:
            raise ValueError("autocorrelation needs every, the time for which each value holds.")
        if self.every and self.value is not None:
            raise ValueError("a fixed value is never drawn, so leave out every.")
        if self.formulas:
            form_of(str(self.dist), self.arguments)
        elif self.dist and not self.column:
            self.distribution()
        return self

    @model_serializer
    def _short_form(self) -> Any:
        if self.value is not None:
            return self.value
        given = {
            key: list(value) if key == "range" else value
            for key, value in self
            if key != "arguments" and value != Parameter.model_fields[key].default
        }
        if set(given) == {"range"}:
            return given["range"]
        return given | self.arguments or "free"

    @property
    def bounded_range(self) -> tuple[float, float] | None:
        """The range within the hard bounds; two hard bounds are a range too."""
        low, high = self.range or (self.min, self.max)
        low, high = max(low, self.min), min(high, self.max)
        return (low, high) if math.isfinite(high - low) else None

    @property
    def formulas(self) -> dict[str, str]:
        """The distribution's arguments that are not plain numbers."""
        return {key: each for key, each in self.arguments.items() if isinstance(each, str)}

    @property
    def is_local(self) -> bool:
        """A start with no range asks for a fit from there, whatever the bounds."""
        return self.start is not None and self.range is None

    def distribution(self) -> Distribution | None:
        """For any but a distribution that needs a column of data."""
        if self.dist and "quantiles" in self.arguments:
            return match_quantiles(self.dist, self.arguments, self.min, self.max)
        if self.dist and self.dist.lower() == "empirical":
            raise InputError(
                "an empirical distribution needs a column: {dist: empirical, column: x}."
            )
        if self.dist:
            return make_distribution(self.dist, self.arguments, self.min, self.max)
        if not self.bounded_range:
            return None
        low, high = self.bounded_range
        family = "loguniform" if self.scale == "log" else "uniform"
        return make_distribution(family, {"low": low, "high": high})


def _numbers(key: str, given: Any) -> Any:
    try:
        if isinstance(given, dict):
            return {to_number(inner): to_number(value) for inner, value in given.items()}
        if isinstance(given, str) or not hasattr(given, "__len__"):
            is_formula = re.search(r"[^\W\deE]|[*/^]", str(given)) and "${" not in str(given)
            return given if isinstance(given, str) and is_formula else to_number(given)
        return [to_number(value) for value in given]
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None
