"""The report: one page that needs nothing else."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from runner.report import mathml
from runner.report.references import cited_in
from runner.report.selection import Selection
from runner.report.tables import (
    SPREAD_TITLE,
    estimate_text,
    interval_text,
    shown_checks,
    shown_spread,
)
from runner.results.charts import Chart
from runner.results.findings import CRITERIA
from runner.results.record import Record

MOST_ROWS = 500
# These show the answer better than a method's first figure does.
_LEADING_FIGURES = ("fit", "potency", "return_levels")
_QUESTIONS = {
    "fit": "Which parameter values fit the data best?",
    "bootstrap": "How far can these statistics be trusted?",
    "simulate": "What follows from the uncertain inputs?",
    "mcmc": "Which parameter values are credible, given the data?",
}


class Picture(NamedTuple):
    chart: Chart
    png: bytes
    # Labels with characters that no font here can draw.
    undrawn: list[str]

    @property
    def address(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()


@cache
def _templates() -> Environment:
    loader = FileSystemLoader(Path(__file__).parent / "templates")
    return Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(template: str, **content: Any) -> str:
    script = (Path(__file__).parent / "templates" / "sort.js").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    sorting = {"script": Markup(script), "digest": digest} if content.get("groups") else None
    return _templates().get_template(template).render(**content, sorting=sorting)


def _summary(record: Record) -> dict[str, Any]:
    findings, config = record.findings, record.config
    selection = Selection(record)
    judged = selection.estimates[~selection.estimates["name"].isin(CRITERIA)]
    groups = selection.groups(MOST_ROWS)
    return {
        "config": config,
        "question": config["question"] or _QUESTIONS[config["method"]],
        "range_title": selection.range_title,
        "spread_title": SPREAD_TITLE,
        "spread": shown_spread(findings.tables, MOST_ROWS),
        "answers": [(row, estimate_text(row), interval_text(row)) for row in selection.answers],
        "verdicts": selection.group_verdicts
        if groups
        else judged["verdict"].value_counts().to_dict(),
        "groups": groups,
        "estimates": selection.listed(MOST_ROWS),
        "tables": selection.tables(MOST_ROWS),
        "notes": findings.notes,
    }


def summary_fragment(record: Record) -> str:
    """For a notebook."""
    return render("summary.html", **_summary(record))


def _setting(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_setting(item)}" for key, item in value.items())
    if isinstance(value, list):
        return f"[{', '.join(map(_setting, value[:20]))}{', ...' if len(value) > 20 else ''}]"
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def run_page(record: Record, pictures: Sequence[Picture], faults: Sequence[str]) -> str:
    findings, config = record.findings, record.config
    elsewhere = ("name", "question", "model", "parameters", "statistics", "plot")
    return render(
        "run.html",
        **_summary(record),
        checks=shown_checks(findings.tables),
        equations=[
            *map(mathml.equation, config["model"]),
            *(mathml.statistic(*each) for each in config.get("statistics", {}).items()),
        ],
        parameters={name: _setting(value) for name, value in config["parameters"].items()},
        settings={
            key: _setting(value)
            for key, value in config.items()
            if key not in elsewhere and value not in (None, [], {})
        },
        pictures=sorted(pictures, key=lambda each: each.chart.name not in _LEADING_FIGURES),
        faults=faults,
        undrawn=len(findings.charts) > len(pictures) + len(faults),
        method=findings.method,
        references=cited_in(findings.method),
        provenance=record.provenance,
    )
