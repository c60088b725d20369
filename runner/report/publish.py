"""Write a run's figures, exported tables and report."""

from collections.abc import Sequence
from pathlib import Path

from runner.charts import Chart
from runner.record import Record
from runner.report import exports
from runner.report.page import Picture, run_page
from runner.report.tables import HEADLINE_TABLES, Shown, shown_estimates, shown_table

_MOST_EXPORTED_ROWS = 2000


def write_figures(
    charts: Sequence[Chart], folder: Path, formats: Sequence[str]
) -> tuple[list[Picture], list[str]]:
    """The pictures for the page, and what went wrong with any others."""
    pictures: list[Picture] = []
    faults: list[str] = []
    for chart in charts if formats else ():
        try:
            from runner.report.figures import draw, rendered

            figure = draw(chart)
            images = {kind: rendered(figure, kind) for kind in dict.fromkeys(["png", *formats])}
        except Exception as error:
            faults.append(f"The figure '{chart.name}' could not be drawn: {error!r}")
            continue
        for kind, image in images.items():
            (folder / "figures" / f"{chart.name}.{kind}").write_bytes(image)
        pictures.append(Picture(chart, images["png"]))
    return pictures, faults


def write_exports(folder: Path, tables: dict[str, Shown]) -> None:
    (folder / "tables").mkdir(exist_ok=True)
    for name, shown in tables.items():
        if not shown.hidden:
            (folder / "tables" / f"{name}.md").write_text(exports.markdown(shown), encoding="utf-8")
            (folder / "tables" / f"{name}.tex").write_text(exports.latex(shown), encoding="utf-8")


def publish(record: Record, folder: Path, formats: Sequence[str]) -> list[str]:
    findings = record.findings
    pictures, faults = write_figures(findings.charts, folder, formats)
    tables = {
        "estimates": shown_estimates(
            findings.estimates, record.config["level"], _MOST_EXPORTED_ROWS
        )
    }
    for name in HEADLINE_TABLES.keys() & findings.tables.keys():
        tables[name] = shown_table(findings.tables[name], _MOST_EXPORTED_ROWS)
    write_exports(folder, tables)
    write_page(folder, run_page(record, pictures, faults))
    return faults


def write_page(folder: Path, page: str) -> None:
    """Through a temporary file, so that redrawing on a full disk keeps the old report."""
    partial = folder / "report.partial"
    partial.write_text(page, encoding="utf-8")
    partial.replace(folder / "report.html")
