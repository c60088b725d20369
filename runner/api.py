"""The Python interface."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from runner.config.draft import Source, read_draft
from runner.job import Functions, prepare
from runner.results.record import Record

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result:
    """What a run found. Nothing is written until `save`."""

    def __init__(self, record: Record) -> None:
        self._record = record

    @property
    def estimates(self) -> pd.DataFrame:
        """The table of estimates.csv."""
        return self._record.findings.estimates

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The other tables, by the stem of their file names."""
        return self._record.findings.tables

    @property
    def notes(self) -> list[str]:
        """What to know about the run as a whole, such as rows left out."""
        return self._record.findings.notes

    @property
    def config(self) -> dict[str, Any]:
        """Every setting, resolved."""
        return self._record.config

    def figures(self) -> dict[str, "Figure"]:
        """Newly drawn matplotlib figures, by name."""
        from runner.report.figures import draw

        return {chart.name: draw(chart) for chart in self._record.findings.charts}

    def save(self, output_dir: str | PathLike[str] | None = None) -> Path:
        """Write a new version folder under `output_dir`, and return it."""
        from runner.report.publish import write_run
        from runner.results.destination import Destination

        placement = self._record.provenance["placement"]
        with Destination(
            Path(output_dir or placement["output_dir"]), self.config["name"]
        ).claimed() as folder:
            write_run(self._record, folder, placement["figures"])
        return folder

    def __repr__(self) -> str:
        from runner.report.terminal import as_text

        return as_text(self._record)

    def _repr_html_(self) -> str:
        from runner.report.page import summary_fragment

        return summary_fragment(self._record)


def run(experiment: Source, /, *, functions: Functions | None = None, **overrides: Any) -> Result:
    """Run a bundled experiment by name, an experiment file, or a dict of the same keys.

    Keyword arguments override its keys; `parameters={...}` replaces only those named, and
    `data=` takes a DataFrame. `functions` makes Python functions callable from formulas.
    Bad input raises InputError.
    """
    draft = read_draft(experiment)
    record = prepare(draft, overrides, functions).run()
    if draft.sweep:
        record.findings.notes.append("This is one run; the file's sweep needs the command.")
    return Result(record)


def load(folder: str | PathLike[str]) -> Result:
    """The result that a run folder holds."""
    from runner.results.reading import read_run

    return Result(read_run(Path(folder)))
