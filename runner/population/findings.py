"""The tables and figures of a model with subjects, under any method."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from runner.execution.arrays import Array
from runner.formula.program import evaluate
from runner.inference import checks
from runner.inference.drawing import Drawing
from runner.inference.residuals import residual_table
from runner.inference.view import Band, CurveView
from runner.population.charts import subject_charts
from runner.population.draws import Summary, draws_columns, subject_table
from runner.results.charts import thinned
from runner.results.findings import MOST_DRAW_COLUMNS, Findings
from runner.results.rows import EstimateRows

_BAND_DRAWS, _MOST_GROUPS_DRAWN = 400, 6


def _bands(view: CurveView, summary: Summary) -> dict[int, Band]:
    """Round the typical curve."""
    fit, model, bands = summary.analysis.fit, view.model, {}
    draws = summary.typical[:, np.isfinite(summary.typical).all(axis=0)]
    point = np.column_stack([summary.point, draws[:, thinned(draws.shape[1], _BAND_DRAWS)]])
    for line in view.drawn_lines(fit.group)[:, None] if draws.size else ():
        x = view.grid(line, 100)
        inputs = view.columns_along(line, x) | fit.effects.own.values(point)
        curves = np.broadcast_to(evaluate(model.prediction, inputs), (len(x), point.shape[1]))
        curves, tail = model.noise.to_response_scale(curves), (1 - view.spec.level) / 2
        ends = np.sort(curves[:, 1:])[
            :, (np.array([tail, 1 - tail]) * (point.shape[1] - 1)).astype(int)
        ]
        bands[line[0]] = Band(x[:, 0], curves[:, 0], *ends.T, *np.full((2, len(x)), np.nan))
    return bands


def _by_row(view: CurveView, summaries: list[Summary]) -> Array:
    """Each row's fitted value on its subject's curve, and its standardised residual."""
    whole = np.full((2, len(view.model.y)), np.nan)
    for each in summaries:
        subjects = each.analysis.fit.subjects
        rows = subjects.by_row(each.modes)
        whole[:, subjects.places] = view.model.noise.to_response_scale(rows.mu), rows.residuals
    return whole


def population_findings(
    view: CurveView, found: Mapping[int, Summary | str], method: list[str]
) -> Findings:
    """`found` has each group's summary, or the reason why there is none."""
    model, data, effects = view.model, view.model.data, view.model.random
    assert effects
    rows, labels = EstimateRows(data.groups.labels), data.groups.labels
    summaries = {group: each for group, each in found.items() if isinstance(each, Summary)}
    for group, each in found.items():
        if isinstance(each, str):
            rows.withhold(checks.ENOUGH_DATA, effects.own.names, group, each)
        else:
            rows.add(each.estimates, group)
    joined = "jointly normal" if effects.is_correlated else "independently normal"
    method = [
        f"{', '.join(effects.names)} varied between values of {effects.column}, {joined} on the "
        f"scale that is fitted, and the likelihood was {model.noise.description}.",
        *method,
    ]
    findings = Findings(data.groups.with_parts(rows.table()), method, list(data.notes))
    findings.tables = {"checks": rows.checks(), **data.tables}
    if not summaries:
        return findings
    fitted, residuals = _by_row(view, list(summaries.values()))
    nothing = np.zeros(len(fitted), dtype=bool)
    findings.tables["residuals"] = residual_table(model, fitted, nothing).drop(columns="outlier")
    findings.tables["residuals"].insert(
        1, "subject", effects.subjects.labels[effects.subjects.codes[data.positions]]
    )
    findings.tables["subjects"] = pd.concat(
        [subject_table(each, labels[group]) for group, each in summaries.items()], ignore_index=True
    )
    drawn = list(summaries.items())[:_MOST_GROUPS_DRAWN]
    columns = [pair for group, each in drawn for pair in draws_columns(each, labels[group]).items()]
    if columns and len(summaries) <= _MOST_GROUPS_DRAWN:
        findings.tables["draws"] = pd.DataFrame(dict(columns[: 3 * MOST_DRAW_COLUMNS]))
    bands = {line: band for each in summaries.values() for line, band in _bands(view, each).items()}
    if bands:
        findings.tables["curve"] = view.band_table(bands)
    overall, scatter = Drawing(view, bands, fitted, residuals, nothing).charts()[-2:]
    own = [c for group, each in drawn for c in subject_charts(view, each, labels[group], group + 1)]
    if bands and len(labels) == 1:
        overall.caption = "The data, and the curve of a typical subject."
    findings.charts = (
        [overall, *own, scatter] if bands or not view.subject_axis else [*own, scatter]
    )
    return findings
