"""Typed values. Files and overrides deliver text, and the key decides what the text means."""

import math
import re
from collections.abc import Collection, Iterable
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from runner.errors import nearest_choice

MAX_DRAWS = 10**11


def _shown(value: Any) -> str:
    return "nothing" if value is None else repr(value)[:60]


def to_bound(value: Any) -> float:
    text = str(value).strip().replace("−", "-").lower().replace(".inf", "inf")
    try:
        result = float(text)
    except ValueError:
        result = math.nan
    if math.isnan(result):
        hint = ""
        if re.fullmatch(r"[-+\d., ]+", text) and re.search("[, ]", text):
            hint = " Write it with a decimal point and no thousands separator."
        elif text == "???":
            hint = " It must be given, on the command line or in another file."
        raise ValueError(f"expected a number, not {_shown(value)}.{hint}")
    return result


def to_number(value: Any) -> float:
    result = to_bound(value)
    if math.isinf(result):
        raise ValueError(f"expected a finite number, not {_shown(value)}.")
    return result


def to_whole(value: Any) -> int:
    approximate = to_number(value)
    if approximate != int(approximate):
        raise ValueError(f"expected a whole number, not {_shown(value)}.")
    if re.fullmatch(r"[1-9]\d{0,2}\.000", str(value)):
        raise ValueError(f"{_shown(value)} is ambiguous. Write it with no thousands separator.")
    try:
        return int(Decimal(str(value)))  # exact, for long seeds
    except InvalidOperation:
        return int(approximate)


def to_level(value: Any) -> float:
    text = str(value).strip()
    level = to_number(text[:-1]) / 100 if text.endswith("%") else to_number(value)
    if not 0 < level < 1:
        raise ValueError(f"expected a fraction such as 0.95, not {_shown(value)}.")
    return level


def _to_text(value: Any) -> str:
    if isinstance(value, dict | list) or value is None:
        raise ValueError(f"expected text, not {_shown(value)}. If it is text, put it in quotes.")
    return str(value)


def to_list(value: Any) -> Any:
    if isinstance(value, Iterable) and not isinstance(value, str | dict):
        return [each.item() if isinstance(each, np.generic) else each for each in value]
    return [] if value is None else [value]


def _to_mapping(value: Any) -> Any:
    return {} if value is None else value


def unknown_choice(value: Any, choices: Collection[str]) -> str:
    nearest = nearest_choice(str(value).strip(), choices)
    hint = f"Did you mean '{nearest}'? " if nearest else ""
    return f"{_shown(value)} is not known. {hint}The choices are: {', '.join(choices)}."


def one_of(*choices: str) -> BeforeValidator:
    def check(value: Any) -> str:
        word = str(value).strip().lower()
        if word not in choices:
            raise ValueError(unknown_choice(value, choices))
        return word

    return BeforeValidator(check, json_schema_input_type=Literal[choices])


Number = Annotated[float, BeforeValidator(to_number)]
Positive = Annotated[Number, Field(gt=0)]
Bound = Annotated[float, BeforeValidator(to_bound)]
Whole = Annotated[int, BeforeValidator(to_whole)]
Count = Annotated[Whole, Field(ge=1, le=MAX_DRAWS)]
Level = Annotated[float, BeforeValidator(to_level)]
Text = Annotated[str, BeforeValidator(_to_text)]
Texts = Annotated[list[Text], BeforeValidator(to_list)]
EMPTY_IS_MAPPING = BeforeValidator(_to_mapping)
AUTO_IS_NONE = BeforeValidator(lambda value: None if str(value).lower() == "auto" else value)


class Section(BaseModel):
    """A mapping with fixed keys, matched whatever their letter case."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _accept(cls, given: Any) -> Any:
        given = cls.long_form(given)
        if not isinstance(given, dict):
            return given
        known = {name.lower(): name for name in cls.model_fields}
        return {known.get(str(key).lower(), key): value for key, value in given.items()}

    @classmethod
    def long_form(cls, given: Any) -> Any:
        """Spell out a shorthand."""
        return given
