"""Load the data that an experiment names."""

import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from runner.config.files import checked_size
from runner.config.keys.data import DataSpec
from runner.config.keys.validate import validated
from runner.config.yaml_text import read_yaml
from runner.data import grids, reshape
from runner.data.attachment import MAX_HELD_BYTES, Attachment
from runner.data.kept import LAYOUT_KEYS, kept_copy, layout_name, restored
from runner.data.layout import find_layout
from runner.data.names import name_key
from runner.data.parse import parsed_table, verbatim_table
from runner.data.sheets import MAX_CELLS, text_sheet, within_range
from runner.data.table import Table
from runner.errors import InputError

MAX_BYTES = 4 * 10**9
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


@dataclass(frozen=True)
class Loaded:
    table: Table
    # The inputs as they were read, so that the saved copies are the ones that were analysed.
    files: dict[str, Attachment]

    def to_keep(self) -> dict[str, Attachment]:
        """Once the run is over."""
        table = self.table
        if table.spec.keep == "original":
            return self.files
        return {"data.path": kept_copy(table, self.files, table.used, table.marks)}


def _attachment(given: str) -> tuple[Path, Attachment]:
    path = Path(given).expanduser() if given.startswith("~/") else Path(given)
    is_small = checked_size(path, MAX_BYTES) <= MAX_HELD_BYTES
    return path, Attachment(path.name, path.read_bytes() if is_small else path.resolve())


def _copy_in_folder(spec: DataSpec) -> DataSpec:
    """A sweep's copy for this layout, with the keys that read it."""
    described = Path(spec.path or "", f"{layout_name(spec)}.yaml")
    if not described.is_file():
        raise InputError(f"data: {spec.path} is a folder. Give a file.")
    stored = validated(DataSpec, read_yaml(described))
    settled = {key: getattr(spec, key) or getattr(stored, key) for key in ("decimal", "clock")}
    path = str(described.with_name(Path(stored.path or "").name))
    return spec.model_copy(
        update=dict.fromkeys(LAYOUT_KEYS) | settled | {"path": path, "verbatim": True}
    )


def _from_frame(frame: pd.DataFrame, source: str, spec: DataSpec) -> Table:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    frame = frame.set_axis([str(name).strip() for name in frame.columns], axis="columns")
    for place, dtype in enumerate(frame.dtypes):
        # Any other is read from its text, as it will be from a saved copy.
        is_plain = dtype.kind in "biuf" or (dtype.kind in "mM" and isinstance(dtype, np.dtype))
        if dtype.kind == "f" and dtype.itemsize < 8:
            frame.isetitem(place, frame.iloc[:, place].astype(float).array)
        elif not is_plain and dtype != "str":
            frame.isetitem(place, frame.iloc[:, place].map(str, "ignore").astype(str).array)
    return Table(frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), source, spec)


def _from_columns(spec: DataSpec, ragged: bool) -> Table:
    columns = spec.columns or {}
    if len({len(values) for values in columns.values()}) > 1 and not ragged:
        lengths = ", ".join(f"{name} has {len(values)}" for name, values in columns.items())
        raise InputError(f"data.columns: the columns differ in length: {lengths}.")
    return _from_frame(
        pd.DataFrame({name: pd.Series(values) for name, values in columns.items()}),
        "the data",
        spec,
    )


def _from_parquet(path: Path, spec: DataSpec) -> Table:
    from pyarrow import ArrowException, parquet

    try:
        shape = parquet.read_metadata(path)
        if shape.num_rows * shape.num_columns > MAX_CELLS:
            raise InputError(f"{path.name} has more than {MAX_CELLS:,} cells, which is the limit.")
        return _from_frame(pd.read_parquet(path), path.name, spec)
    except (ArrowException, OSError) as error:
        raise InputError(f"{path.name} cannot be read as Parquet: {error}") from None


def _from_file(
    path: Path, attachment: Attachment, spec: DataSpec, wanted: Collection[str], is_map: bool
) -> Table:
    if path.suffix.lower() in (".parquet", ".pq"):
        return _from_parquet(path, spec)
    if path.suffix.lower() in _WORKBOOKS:
        from runner.data.workbooks import workbook_sheets

        sheets = workbook_sheets(path, spec.sheet)
    elif spec.sheet is not None:
        raise InputError(f"data.sheet: {path.name} is not a workbook.")
    else:
        content = attachment.content if isinstance(attachment.content, bytes) else path
        sheets = [text_sheet(path.name, content, spec.encoding)]
    if spec.verbatim:
        return verbatim_table(sheets[0], spec)
    if spec.range:
        sheets = [
            within_range(each, find_layout([each], wanted, spec.names).separator, spec.range)
            for each in sheets
        ]
    if spec.grid:
        return grids.plate_table(sheets, spec, path.name, "plate" in wanted)
    if is_map and (reads := grids.reads_of(sheets)):
        return grids.map_of_grids(reads, path.name, spec, wanted)
    layout = find_layout(sheets, wanted, spec.names)
    return parsed_table(layout, spec, wanted, as_text=bool(spec.wide or spec.map or is_map))


def load(spec: DataSpec, names: Iterable[str], ragged: bool = False) -> Loaded:
    """`names` are those that may be columns; they show where the header is."""
    if spec.path and os.path.isdir(spec.path):
        spec = _copy_in_folder(spec)
    wanted = {name_key(name) for name in names} | ({"well"} if spec.map else set())
    across = {
        name_key(end)
        for entry in (spec.wide.columns if spec.wide else ())
        for end in (entry, *re.split(r":|\.\.", entry))
    }
    inputs, plate_map = {}, None
    if spec.map:
        path, inputs["data.map"] = _attachment(spec.map)
        own = DataSpec(path=spec.map, sheet=spec.map_sheet)
        plate_map = _from_file(path, inputs["data.map"], own, wanted, is_map=True)
        wanted |= {"plate"} if plate_map.find("plate") else set()
    if spec.path is not None:
        path, inputs["data.path"] = _attachment(spec.path)
        table = _from_file(path, inputs["data.path"], spec, wanted | across, is_map=False)
        table = restored(table) if spec.verbatim else table
    else:
        is_inline = spec.frame is None
        table = (
            _from_columns(spec, ragged) if is_inline else _from_frame(spec.frame, "the data", spec)
        )
        inputs["data.path"] = Attachment("data.csv", table.frame)
    if not len(table):
        raise InputError(
            f"{table.source} has no rows of data under a header. If it has no header, list "
            "data.names."
        )
    if spec.rows and spec.rows > len(table):
        raise InputError(f"data.rows is {spec.rows}, but {table.source} has only {len(table)}.")
    table = table.select(slice(spec.rows)) if spec.rows else table
    if spec.wide:
        table = reshape.lengthened(table, spec.wide, wanted)
    return Loaded(table if plate_map is None else reshape.with_map(table, plate_map), inputs)
