"""Stack a wide table, and join a plate map."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from runner.config.keys.data import Wide
from runner.data.names import name_key
from runner.data.table import Table
from runner.errors import InputError


def _wide_places(table: Table, wide: Wide, wanted: Collection[str]) -> list[int]:
    """A replicate column with no heading of its own belongs to the heading before it."""
    filled = table.frame.notna().any().to_numpy()
    names = pd.Series(table.columns).replace("", None).ffill().fillna("")
    if not wide.columns:
        chosen = [name for name in names if name and name_key(name) not in wanted]
    else:
        chosen = []
        for entry in wide.columns:
            keys = [name_key(name) for name in table.columns]
            ends = (
                [entry]
                if name_key(entry) in keys
                else re.split(r"\s*(?::|\.\.)\s*", entry, maxsplit=1)
            )
            for end in (end for end in ends if name_key(end) not in keys):
                table.require(end, "data.wide.columns")
            first, last = keys.index(name_key(ends[0])), keys.index(name_key(ends[-1]))
            chosen += list(names[first : last + 1])
    places = [
        place
        for place, name in enumerate(names)
        if name in chosen and (filled[place] or table.columns[place])
    ]
    if not places:
        raise InputError("data.wide.columns: name the columns to stack, such as [Jan:Dec].")
    return places


def lengthened(table: Table, wide: Wide, wanted: Collection[str]) -> Table:
    places = _wide_places(table, wide, wanted)
    headings = pd.Series(table.columns).replace("", None).ffill()[places].to_numpy()
    rest = table.frame.iloc[
        np.repeat(np.arange(len(table)), len(places)),
        [p for p in range(len(table.columns)) if p not in places],
    ]
    added = {
        wide.names: np.tile(headings, len(table)),
        f"{wide.names}_number": np.tile(np.arange(1, len(places) + 1), len(table)),
        wide.values: table.frame.iloc[:, places].to_numpy(object).ravel(),
    }
    if clashes := added.keys() & set(rest.columns):
        name = min(clashes)
        raise InputError(
            f"data.wide: {table.source} already has a column '{name}'. Choose another name."
        )
    notes = [
        *table.notes,
        f"The columns {headings[0]} to {headings[-1]} ({len(places)}) were stacked as "
        f"{wide.values}.",
    ]
    return replace(
        table,
        frame=rest.assign(**added),
        as_typed=None,
        notes=notes,
        origins={wide.values: wide.names},
    )


def _wells(table: Table, key: str) -> pd.Series:
    codes, labels = table.coded_labels(table.require("well", key))
    standard = [re.sub(r"^([A-Z]+)\s*0*", r"\1", label.upper()) for label in labels]
    return pd.Series(np.array([*standard, ""], dtype=object)[codes])


def with_map(table: Table, plate_map: Table) -> Table:
    """Join on the well and, if the map has one, the plate. Wells that are not on it are dropped."""
    keys = [_wells(table, "data.map"), _wells(plate_map, "data.map")]
    joined = [plate_map.require("well", "data.map")]
    if plate_map.find("plate") and table.find("plate"):
        joined.append(plate_map.require("plate", "data.map"))
        for place, each in enumerate((table, plate_map)):
            codes, labels = each.coded_labels(each.require("plate", "data.map"))
            keys[place] += " on plate " + np.append(labels, "")[codes]
    if keys[1].duplicated().any():
        well = next(iter(keys[1][keys[1].duplicated()]))
        raise InputError(f"data.map: {plate_map.source} lists the well {well} twice.")
    places = pd.Index(keys[1]).get_indexer(pd.Index(keys[0]))
    if not (places >= 0).any():
        raise InputError(f"data.map: no well of {table.source} is in {plate_map.source}.")
    added = {
        name: column.to_numpy()[places[places >= 0]]
        for name, column in plate_map.frame.items()
        if name and name not in joined
    }
    if clashes := added.keys() & set(table.columns) - {"row", "column"}:
        name = min(map(str, clashes))
        raise InputError(f"data.map: both files have a column '{name}'.")
    if unread := len(keys[1]) - np.unique(places[places >= 0]).size:
        table.notes.append(f"{unread:,} of the wells on the map have no reading.")
    if (places < 0).any():
        table.notes.append(
            f"{np.count_nonzero(places < 0):,} readings are of wells that are not on the map, and "
            "are left out."
        )
    return replace(table, frame=table.frame[places >= 0].assign(**added))  # type: ignore[arg-type]
