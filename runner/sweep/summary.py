"""A sweep's table, figures and report, from what its jobs left on disk."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from runner.config.keys.values import to_level
from runner.config.references import unescaped
from runner.report.page import MOST_ROWS, render
from runner.report.publish import write_exports, write_figures, write_page
from runner.report.selection import informative
from runner.report.tables import Shown, shown_estimates
from runner.results.csv_files import csv_bytes, read_table
from runner.results.findings import COLUMNS, NUMBER_COLUMNS
from runner.results.folder import (
    checksums,
    drawn_files,
    stored_results,
    write_charts,
    write_manifest,
    write_tables,
)
from runner.results.reading import read_manifest
from runner.results.verify import changed_files
from runner.sweep.charts import sweep_charts
from runner.sweep.jobs import job_status
from runner.sweep.plan import Plan

_OWN_COLUMNS = ("status", "error", *COLUMNS, "job")


@dataclass(frozen=True)
class Summary:
    table: pd.DataFrame
    keys: list[str]
    failures: list[str]
    level: float
    method: str
    settings: Mapping[str, Any]

    def shown(self, most: int) -> Shown:
        done = self.table[self.table["status"] == "complete"]
        done = informative(done, self.settings) if len(done) else done
        return shown_estimates(done[["job", *self.keys, *COLUMNS]], self.level, self.method, most)


def _label(value: Any, folder: Path) -> str:
    text = value if isinstance(value, str) else json.dumps(value).replace('"', "")
    return re.sub(rf"{re.escape(str(folder))}[/\\](?:data[/\\])?", "", text)


def collect(folder: Path, plan: Plan) -> Summary:
    keys = {
        key: f"sweep.{key}" if key in _OWN_COLUMNS or key.startswith("group.") else key
        for key in plan.swept
    }
    parts, failures = [], []
    for number, values in enumerate(plan.jobs):
        job = folder / str(number)
        status, error = job_status(job)
        labels = {keys[key]: _label(value, folder) for key, value in values.items()}
        if status == "complete":
            rows = read_table(job / "estimates.csv", read_manifest(job)["tables"]["estimates"])
        else:
            rows = pd.DataFrame(
                [{name: float("nan") if name in NUMBER_COLUMNS else "" for name in COLUMNS}]
            )
            described = ", ".join(f"{key}={label}" for key, label in labels.items())
            failures.append(f"Job {number} ({described}): {error}")
        lead = pd.DataFrame(labels | {"status": status, "error": error}, index=rows.index)
        parts.append(pd.concat([lead, rows.assign(job=number)], axis=1))
    level = to_level(plan.draft.settings.get("level") or 0.95)
    method = "" if "method" in plan.swept else str(plan.draft.settings.get("method")).lower()
    return Summary(
        pd.concat(parts, ignore_index=True),
        list(keys.values()),
        failures,
        level,
        method,
        plan.draft.settings,
    )


def publish_sweep(folder: Path, formats: Sequence[str]) -> Summary:
    plan = Plan.stored_in(folder, {})
    summary, settings = collect(folder, plan), unescaped(plan.draft.settings)
    write_tables(folder, {"summary": summary.table})
    charts = sweep_charts(summary.table, summary.keys)
    write_charts(folder, charts)
    pictures, faults = write_figures(charts, folder, formats)
    write_exports(folder, {"summary": summary.shown(4 * MOST_ROWS)})
    page = render(
        "sweep.html",
        name=settings["name"],
        question=settings.get("question")
        or f"How do the estimates change with {' and '.join(plan.swept)}?",
        total=len(plan.jobs),
        failures=summary.failures,
        pictures=pictures,
        faults=faults,
        estimates=summary.shown(MOST_ROWS),
    )
    write_page(folder, page)
    return summary


def finish_sweep(folder: Path, formats: Sequence[str], command: Sequence[str]) -> Summary:
    summary = publish_sweep(folder, formats)
    data = [
        path.relative_to(folder).as_posix() for path in folder.glob("data/**/*") if path.is_file()
    ]
    write_manifest(
        folder,
        status="failed" if summary.failures else "complete",
        command=command,
        jobs=int(summary.table["job"].max()) + 1,
        failures=summary.failures,
        checksums=checksums(folder, [*stored_results(["summary"]), *data, *drawn_files(folder)]),
    )
    return summary


def changes_in_sweep(folder: Path) -> list[str]:
    """Of its own files, and of its summary against its jobs."""
    changes = changed_files(folder, read_manifest(folder))
    fresh = csv_bytes(collect(folder, Plan.stored_in(folder, {})).table)
    if not changes and (folder / "summary.csv").read_bytes() != fresh:
        changes.append("Numbers: summary.csv differs from the jobs' estimates.")
    return changes
