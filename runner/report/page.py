"""The report: one page that needs nothing else."""

import base64
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from runner.report import mathml
from runner.report.references import cited_in
from runner.report.tables import (
    HEADLINE_TABLES,
    SPREAD_TITLE,
    estimate_text,
    interval_text,
    range_title,
    shown_checks,
    shown_estimates,
    shown_spread,
    shown_table,
)
from runner.results.charts import Chart
from runner.results.findings import CRITERIA
from runner.results.record import Record

MOST_ROWS = 500
_MOST_ANSWERS = 6
_QUESTIONS = {
    "fit": "Which parameter values fit the data best?",
    "bootstrap": "How far can these statistics be trusted?",
    "simulate": "What follows from the uncertain inputs?",
    "mcmc": "Which parameter values are credible, given the data?",
}


class Picture(NamedTuple):
    chart: Chart
    png: bytes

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
    return _templates().get_template(template).render(**content)


def _summary(record: Record) -> dict[str, Any]:
    findings, config = record.findings, record.config
    answers = findings.estimates[~findings.estimates["name"].isin(CRITERIA)]
    rows: list[Any] = list(answers.head(_MOST_ANSWERS).itertuples())
    few = len(answers) <= _MOST_ANSWERS or not answers["group"].any()
    return {
        "config": config,
        "question": config["question"] or _QUESTIONS[config["method"]],
        "range_title": range_title(findings.estimates, config["level"], config["method"]),
        "spread_title": SPREAD_TITLE,
        "spread": shown_spread(findings.tables, MOST_ROWS),
        "answers": [(row, estimate_text(row), interval_text(row)) for row in rows if few],
        "verdicts": answers["verdict"].value_counts().to_dict(),
        "estimates": shown_estimates(
            findings.estimates, config["level"], config["method"], MOST_ROWS
        ),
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
        tables={
            title: shown_table(findings.tables[name], MOST_ROWS)
            for name, title in HEADLINE_TABLES.items()
            if len(findings.tables.get(name, ()))
        },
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
        pictures=pictures,
        faults=faults,
        undrawn=len(findings.charts) > len(pictures) + len(faults),
        method=findings.method,
        references=cited_in(findings.method),
        provenance=record.provenance,
    )
