"""The joint draws that `draws_from` names."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from runner.config.draft import Draft, read_draft
from runner.config.keys.data import DataSpec
from runner.data.attachment import Attachment
from runner.data.load import load
from runner.errors import InputError
from runner.execution.arrays import Array
from runner.results.findings import Findings, draws_title
from runner.results.new_subjects import new_subjects, typical_title
from runner.results.reading import read_run

# The kept copy of the draws carries what was said of them, so that a repeat says the same.
_CAUTIONS = "cautions"


@dataclass(frozen=True)
class Supplied:
    """Joint draws from another analysis."""

    columns: dict[str, Array]
    # What that analysis said against a quantity.
    cautions: dict[str, str]
    frame: pd.DataFrame
    # For each quantity that varies between subjects: the line that gives a new subject's.
    subjects: dict[str, str]

    @property
    def attachment(self) -> Attachment:
        return Attachment("draws_from.csv", self.frame)


def _of_findings(findings: Findings) -> pd.DataFrame:
    if "draws" not in findings.tables:
        raise InputError("that run has no joint draws. A fit keeps them for up to 6 groups.")
    draws, cautions = findings.tables["draws"].drop(columns=["chain", "draw"], errors="ignore"), []
    for group, name, verdict, note in findings.estimates[
        ["group", "name", "verdict", "note"]
    ].to_numpy():
        title = draws_title(name, group)
        if verdict == "not_estimable" and typical_title(title) not in draws:
            draws = draws.assign(**{title: np.nan})
        if verdict != "ok":
            cautions.append(f"{title}: {note}")
    return draws.assign(**{_CAUTIONS: pd.Series(cautions[: len(draws)], dtype=object)})


def supplied_draws(source: str, run: Callable[[Draft], Findings]) -> Supplied:
    path = Path(source)
    if path.suffix.lower() == ".csv":
        table = load(DataSpec(path=source, verbatim=True, missing=[]), ()).table
        frame = pd.DataFrame(
            {
                name: table.frame[name] if name == _CAUTIONS else table.numbers(name)
                for name in table.columns
            }
        )
    elif path.is_dir():
        frame = _of_findings(read_run(path).findings)
    else:
        draft = read_draft(source)
        if str(draft.settings.get("method")).lower() == "simulate":
            raise InputError(
                "name a fit, a bootstrap or a posterior. To chain simulations, give a run folder."
            )
        frame = _of_findings(run(draft))
    notes = frame[_CAUTIONS].dropna() if _CAUTIONS in frame else ()
    cautions = dict(str(note).partition(": ")[::2] for note in notes)
    columns, subjects = new_subjects(
        {str(name): column.to_numpy(float) for name, column in frame.items() if name != _CAUTIONS}
    )
    cautions |= {
        title: cautions[name]
        for name in cautions
        for title in (typical_title(name), f"part of {name}")
        if title in columns
    }
    return Supplied(columns, cautions, frame, subjects)
