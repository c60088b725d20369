"""The part of a table that a run used, in a form that reads back exactly."""

import hashlib
import json
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.types import is_numeric_dtype

from runner.config.keys.data import DataSpec
from runner.data.attachment import Attachment
from runner.data.cells import EITHER
from runner.data.table import Table
from runner.errors import InputError

# These find the table in its source. A copy is just the table, and needs none of them.
LAYOUT_KEYS = (
    *("encoding", "sheet", "range", "names", "commented", "rows"),
    *("wide", "grid", "read", "map", "map_sheet"),
)
_ROW = "(row)"
_MOST_CELLS_AS_CSV = 2 * 10**6


def layout_name(spec: DataSpec) -> str:
    """A sweep over such keys keeps a folder of copies, one for each layout."""
    layout = spec.model_dump(include=set(LAYOUT_KEYS), exclude_none=True)
    layout["map"] = spec.map and Path(spec.map).name
    return hashlib.sha256(json.dumps(layout, sort_keys=True).encode()).hexdigest()[:12]


def _as_codes(column: pd.Series) -> pd.Series:
    codes = pd.Series(pd.factorize(column, use_na_sentinel=False)[0] + 1, index=column.index)
    return codes if is_numeric_dtype(column) else "unit " + codes.astype(str)


def _settings(table: Table, names: Collection[str]) -> dict[str, Any]:
    """With whatever the other columns settled, as they will not be there."""
    spec = table.spec
    settings = spec.model_dump(exclude={"frame", "columns", *LAYOUT_KEYS}, exclude_none=True)
    if table.decimal_hint not in (None, EITHER):
        settings.setdefault("decimal", table.decimal_hint)
    clocks = [name for name in names if table.kind(name) == "clock"]
    with suppress(InputError):
        if clocks and all(len(replace(table, notes=[]).numbers(name)) for name in clocks):
            settings.setdefault("clock", "h:mm")
    return settings | {"verbatim": True}


def kept_copy(
    table: Table, files: Mapping[str, Attachment], used: Collection[str], marks: Collection[str]
) -> Attachment:
    """Columns that only mark rows as belonging together are kept as codes."""
    frame, columns = table.frame, {}
    for name in table.columns:
        if name in used:
            typed = table.typed.get(name)
            columns[name] = frame[name] if typed is None else typed.loc[frame.index]
        elif name in marks:
            columns[name] = _as_codes(frame[name])
    kept = pd.DataFrame({name: each.array for name, each in columns.items()}, copy=False)
    suffix = ".csv" if kept.size <= _MOST_CELLS_AS_CSV else ".parquet"
    first = 2 if suffix == ".csv" else 1
    if not (columns and frame.index.equals(pd.RangeIndex(first, first + len(frame)))):
        kept.insert(0, _ROW, frame.index.to_numpy())
    sources = {
        each.name: each.content for each in files.values() if isinstance(each.content, bytes | Path)
    }
    name = files["data.path"].name.removesuffix(suffix) + suffix
    return Attachment(name, kept, sources, _settings(table, [n for n in columns if n in used]))


def restored(table: Table) -> Table:
    """A copy has its source's row numbers, and columns whose decimal marks may differ."""
    spec = table.spec.model_copy(update={"decimal": None})
    table = replace(table, spec=spec, decimal_hint=table.spec.decimal)
    if table.columns[:1] != [_ROW]:
        return table
    rows = pd.Index(table.numbers(_ROW)).fillna(0).astype(int)
    frame, as_typed = table.frame.iloc[:, 1:], table.as_typed
    if as_typed and not rows.is_unique:
        # Typed cells are looked up by row number, so here they must be read at once.
        frame, as_typed = pd.DataFrame({name: as_typed(name) for name in frame.columns}), None
    return replace(
        table,
        frame=frame.set_axis(rows),
        as_typed=as_typed and partial(_renumbered, as_typed, rows),
    )


def _renumbered(as_typed: Callable[[str], pd.Series], rows: pd.Index, name: str) -> pd.Series:
    return as_typed(name).set_axis(rows)
