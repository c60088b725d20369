"""Where the data are, and which part of them to use."""

from os import PathLike, fspath
from typing import Annotated, Any, Self

import pandas as pd
from pydantic import BeforeValidator, model_validator

from runner.config.keys.values import Count, Section, Text, Texts, one_of, to_list

SECONDS = {"years": 365.2425 * 86400, "days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}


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
    sheet: Text | None = None
    range: Text | None = None
    names: Texts | None = None
    wide: Wide | None = None
    # The name for the readings in a plate grid.
    grid: Text | None = None
    map: Text | None = None
    map_sheet: Text | None = None
    compute: dict[Text, Text] | None = None
    where: Text | None = None
    time_unit: Annotated[str, one_of(*SECONDS)] | None = None
    rows: Count | None = None
    missing: Texts | None = None
    decimal: Annotated[str, one_of("point", "comma")] | None = None
    dates: Annotated[str, one_of("day_first", "month_first")] | None = None
    # A plain CSV file in which every row below the first is data.
    verbatim: bool | None = None

    @classmethod
    def long_form(cls, given: Any) -> Any:
        if isinstance(given, pd.DataFrame):
            return {"frame": given}
        return {"path": fspath(given)} if isinstance(given, str | PathLike) else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(source is not None for source in (self.path, self.columns, self.frame)) != 1:
            raise ValueError("give either a path, or columns: {x: [...], y: [...]}.")
        if not (self.frame is None or isinstance(self.frame, pd.DataFrame)):
            raise ValueError("frame must be a pandas DataFrame.")
        return self
