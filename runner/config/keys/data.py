"""Where the data are, and which part of them to use."""

from os import PathLike, fspath
from typing import Annotated, Any, Self

import pandas as pd
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from runner.config.keys.values import Count, Section, Text, Texts, Whole, one_of, to_list

SECONDS = {"years": 365.2425 * 86400, "days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"'{name}' is not known. Examples: utf-8, cp1252, shift_jis.") from None
    return name


class Wide(Section):
    """Columns to stack: their headings go into `names`, and their cells into `values`."""

    columns: Texts = []
    names: Text = "name"
    values: Text = "value"


class DataSpec(Section):
    path: Text | None = None
    columns: dict[Text, Annotated[Any, BeforeValidator(to_list)]] | None = None
    # A DataFrame from the API.
    frame: Any = None
    encoding: Annotated[Text, AfterValidator(_known_encoding)] | None = None
    sheet: Text | None = None
    range: Text | None = None
    names: Texts | None = None
    wide: Wide | None = None
    # The name for the readings in a plate grid.
    grid: Text | None = None
    # Which of several grids or tables.
    read: Text | None = None
    map: Text | None = None
    map_sheet: Text | None = None
    compute: dict[Text, Text] | None = None
    where: Text | None = None
    time_unit: Annotated[str, one_of(*SECONDS)] | None = None
    rows: Count | None = None
    missing: Texts | None = None
    real: Texts | None = None
    strip: Texts | None = None
    commented: Annotated[str, one_of("skip", "use")] | None = None
    decimal: Annotated[str, one_of("point", "comma")] | None = None
    dates: Annotated[str, one_of("day_first", "month_first", "year_first")] | None = None
    first_year: Annotated[Whole, Field(ge=1000, le=2200)] | None = None
    clock: Annotated[str, one_of("h:mm", "m:ss", "past_midnight")] | None = None
    # A plain CSV file in which every row below the first is data.
    verbatim: bool | None = None
    # What of the source goes into the run folder; by default, the columns that were used.
    keep: Annotated[str, one_of("used", "original")] | None = None

    @classmethod
    def long_form(cls, given: Any) -> Any:
        if isinstance(given, pd.DataFrame):
            return {"frame": given}
        if hasattr(given, "__arrow_c_stream__"):  # polars and others
            return {"frame": pd.DataFrame.from_arrow(given)}  # type: ignore[attr-defined]
        if isinstance(given, dict) and hasattr(given.get("frame"), "__arrow_c_stream__"):
            return given | cls.long_form(given["frame"])
        return {"path": fspath(given)} if isinstance(given, str | PathLike) else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(source is not None for source in (self.path, self.columns, self.frame)) != 1:
            raise ValueError("give either a path, or columns: {x: [...], y: [...]}.")
        if not (self.frame is None or isinstance(self.frame, pd.DataFrame)):
            raise ValueError("frame must be a DataFrame.")
        return self
