"""Load the data that an experiment names."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from runner.data.delimited import read_delimited
from runner.data.table import Table, name_key
from runner.errors import InputError
from runner.files import decoded, read_bytes
from runner.spec.data import DataSpec

MAX_BYTES = 4 * 10**9


@dataclass(frozen=True)
class Loaded:
    table: Table
    # The file as it was read, so that the saved copy is the one that was analysed.
    content: bytes | None


def load(spec: DataSpec, names: Iterable[str], ragged: bool = False) -> Loaded:
    """`names` are those that may be columns; they show where the header is."""
    content = None
    if spec.path is not None:
        path = Path(spec.path).expanduser()
        content = read_bytes(path, MAX_BYTES)
        wanted = {name_key(name) for name in names}
        table = read_delimited(decoded(content, path), path.name, spec, wanted)
    else:
        table = _in_memory(spec, ragged)
    if not len(table):
        raise InputError(f"{table.source} has no rows of data.")
    if spec.rows and spec.rows > len(table):
        raise InputError(f"data.rows is {spec.rows}, but {table.source} has only {len(table)}.")
    return Loaded(table.select(slice(spec.rows)) if spec.rows else table, content)


def _in_memory(spec: DataSpec, ragged: bool) -> Table:
    frame = spec.frame
    if frame is None:
        columns = spec.columns or {}
        if len({len(values) for values in columns.values()}) > 1 and not ragged:
            lengths = ", ".join(f"{name} has {len(values)}" for name, values in columns.items())
            raise InputError(f"data.columns: the columns differ in length: {lengths}.")
        frame = pd.DataFrame({name: pd.Series(values) for name, values in columns.items()})
    elif any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    frame = frame.set_axis([str(name).strip() for name in frame.columns], axis="columns")
    return Table(frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), "the data", spec)
