"""Write a run's folder, with its figures, exported tables and report."""

from collections.abc import Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

from runner.config.overrides import overridden
from runner.report import exports
from runner.report.page import Picture, run_page
from runner.report.selection import Selection
from runner.report.tables import (
    HEADLINE_TABLES,
    Shown,
    shown_estimates,
    shown_spread,
    shown_table,
)
from runner.results.charts import Chart
from runner.results.folder import (
    checksums,
    drawn_files,
    keep_input,
    stored_results,
    versions,
    write_charts,
    write_config,
    write_manifest,
    write_tables,
)
from runner.results.reading import read_manifest
from runner.results.record import Record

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
            from runner.report.fonts import fonts_for

            figure = draw(chart)
            images = {kind: rendered(figure, kind) for kind in dict.fromkeys(["png", *formats])}
        except Exception as error:
            faults.append(f"The figure '{chart.name}' could not be drawn: {error!r}")
            continue
        for kind, image in images.items():
            (folder / "figures" / f"{chart.name}.{kind}").write_bytes(image)
        pictures.append(Picture(chart, images["png"], fonts_for(chart).lacking))
    return pictures, faults


def write_exports(folder: Path, tables: dict[str, Shown]) -> None:
    (folder / "tables").mkdir(exist_ok=True)
    for name, shown in tables.items():
        if not shown.hidden:
            (folder / "tables" / f"{name}.md").write_text(exports.markdown(shown), encoding="utf-8")
            (folder / "tables" / f"{name}.tex").write_text(
                exports.latex(shown, name == "groups"), encoding="utf-8"
            )


def publish(record: Record, folder: Path, formats: Sequence[str]) -> list[str]:
    findings = record.findings
    pictures, faults = write_figures(findings.charts, folder, formats)
    tables = {
        "estimates": shown_estimates(
            Selection(record).estimates,
            record.config["level"],
            record.config["method"],
            _MOST_EXPORTED_ROWS,
        )
    }
    if groups := Selection(record).groups(_MOST_EXPORTED_ROWS):
        tables["groups"] = groups
    if spread := shown_spread(findings.tables, _MOST_EXPORTED_ROWS):
        tables["outputs"] = spread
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


def write_run(record: Record, folder: Path, formats: Sequence[str]) -> list[str]:
    """The numbers go first, so that a fault in a figure cannot lose them. Returns such faults."""
    clock, findings, config = perf_counter(), record.findings, record.config
    tables = write_tables(folder, {"estimates": findings.estimates} | findings.tables)
    inputs = {key: keep_input(folder, each) for key, each in record.inputs.items()}
    for key, attachment in record.inputs.items():
        config = config | {"data": attachment.settings} if attachment.settings else config
        config = overridden(config, key, inputs[key]["path"])
    write_config(folder, config)
    write_charts(folder, findings.charts)
    provenance: dict[str, Any] = {"command": [], "versions": versions()} | record.provenance
    placement = {key: provenance["placement"][key] for key in ("executor", "workers", "figures")}
    provenance |= {"seed": config["seed"], "inputs": inputs, "placement": placement}
    faults = publish(Record(findings, config, provenance), folder, formats)
    provenance["timings"] = provenance["timings"] | {"save_seconds": perf_counter() - clock}
    write_manifest(
        folder,
        status="complete",
        **provenance,
        tables=tables,
        checksums=checksums(folder, [*stored_results(tables), *drawn_files(folder)]),
        notes=findings.notes,
        method=findings.method,
        figure_faults=faults,
    )
    return faults


def note_redrawing(folder: Path) -> None:
    manifest = read_manifest(folder)
    if "checksums" in manifest:
        manifest["checksums"] |= checksums(folder, drawn_files(folder))
        write_manifest(folder, **manifest)
