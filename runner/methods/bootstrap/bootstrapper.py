"""Method `bootstrap`: the sampling error of statistics and of fitted models, by resampling."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from runner.config.keys.bootstrap import BootstrapSpec
from runner.config.keys.values import unknown_choice
from runner.errors import InputError
from runner.execution import Executor
from runner.inference.drawing import curve_charts
from runner.inference.view import Band
from runner.methods.bootstrap import charts
from runner.methods.bootstrap.analysis import Analysis
from runner.methods.bootstrap.design import Design, StatisticSamples, check_statistic
from runner.methods.bootstrap.fitted_law import add_fitted_law, fitted_arguments
from runner.methods.bootstrap.models import ModelSample, ModelSamples
from runner.methods.bootstrap.outcome import Row, Task, with_fit_verdicts
from runner.methods.bootstrap.sample import Sample
from runner.methods.bootstrap.schemes import SCHEMES
from runner.model.problem import Problem
from runner.model.scope import located
from runner.results.charts import Chart
from runner.results.findings import (
    KEPT_DRAWS,
    NO_ROWS,
    NOT_ESTIMABLE,
    Estimate,
    Findings,
    draws_title,
    estimate_columns,
    stacked,
)

_MOST_DRAW_COLUMNS = 100
_WHY = {
    "exact": "exact for 0/1 data (Clopper and Pearson 1934)",
    "order": "from order statistics, which needs no assumption about a quantile",
    "studentized": (
        "studentized, which covers best for smooth statistics (Davison and Hinkley 1997)"
    ),
    "percentile": "percentile, as the statistic is too rough to studentize",
    "bca": "BCa, which is accurate with this many rows (Davison and Hinkley 1997)",
    "basic": "basic, which suits an extreme",
    "profile": "the likelihood's profile where a quantity is unbounded, which resampling hides",
}


class Bootstrapper:
    def __init__(self, problem: Problem[BootstrapSpec]) -> None:
        spec, model = problem.spec, problem.equations
        if spec.scheme not in ("auto", *SCHEMES):
            raise InputError(f"scheme: {unknown_choice(spec.scheme, ('auto', *SCHEMES))}")
        self.spec, self.design = spec, Design.of(problem)
        add_fitted_law(model.scope, spec.distribution)
        statistics = problem.statistics(spec.statistics)
        fits = bool(model.responses or model.ode.rates or not statistics and model.definitions)
        defined = {
            name: each
            for name, each in statistics.items()
            if fits and each.names and each.names <= set(model.unknowns)
        }
        statistics = {name: each for name, each in statistics.items() if name not in defined}
        if not (fits or statistics):
            raise InputError(
                "statistics: say what to estimate, such as m: mean(x), or give a model to fit."
            )
        for name, statistic in statistics.items():
            with located(f"statistics.{name}"):
                check_statistic(statistic, problem)
        statistics |= fitted_arguments(statistics)
        self.models = ModelSamples(problem, self.design, defined) if fits else None
        self.groups = self.models.fitting.data.groups if self.models else self.design.groups
        samples = StatisticSamples(problem, self.design, statistics)
        self.notes = samples.notes
        self.order = {name: place for place, name in enumerate(statistics)}
        self.refused: list[Row] = []
        self.tasks = [
            task
            for group, names, sample in samples
            if (task := self._task([group] * len(names), names, sample))
        ]

    def _task(self, groups: list[int], names: list[str], sample: Sample | None) -> Task | None:
        """Among several groups, one that cannot be resampled does not stop the rest."""
        try:
            if sample is None:
                raise InputError(NO_ROWS)
            return Task(Analysis(self.spec, sample), groups)
        except InputError as error:
            if (
                len(self.groups) == 1
                or self.spec.shared
                or str(error).startswith(("scheme", "interval", "distribution"))
            ):
                raise
            self.refused += [
                Row(group, Estimate.withheld(name, str(error)))
                for group, name in zip(groups, names, strict=True)
            ]
            return None

    def run(self, executor: Executor) -> Findings:
        rows: list[Row] = []
        fitted: list[tuple[ModelSample, Task]] = []
        for sample in self.models.samples(executor) if self.models else ():
            groups = [
                g
                for g, each in zip(sample.groups, sample.fitted, strict=True)
                if each.verdict[0] != NOT_ESTIMABLE
            ]
            if sample.refits is None:
                rows += with_fit_verdicts(sample.groups, sample.fitted, [])
            elif task := self._task(groups, sample.refits.names, sample.refits):
                fitted.append((sample, task))
        tasks = [*(task for _, task in fitted), *self.tasks]
        outcomes = list(executor.map_nested(Task.run, tasks, "Resampling"))

        bands: dict[int, Band] = {}
        for (sample, _), (found, resampled, _) in zip(fitted, outcomes, strict=False):
            assert self.models and resampled.points is not None
            rows += with_fit_verdicts(sample.groups, sample.fitted, found)
            bands |= self.models.bands(sample, resampled.points)
        rows += [*(row for found, _, _ in outcomes[len(fitted) :] for row in found), *self.refused]
        rows.sort(key=lambda row: (row.group, self.order.get(row.estimate.name, -1)))
        findings = self._findings(rows, tasks)
        if self.models:
            findings.notes[:0] = self.models.fitting.data.notes
            view, values = self.models.view, self.models.fitted
            findings.charts += curve_charts(view, bands, values)
            findings.tables |= {"curve": view.band_table(bands)} if bands else {}
            findings.tables |= self.models.fitting.data.tables
        for coverage in [each for _, _, each in outcomes if each][:1]:
            findings.notes.append(f"The process assumed for the coverage: {coverage.process}")
            findings.charts += charts.coverage_charts(findings.tables["coverage"], self.spec.level)
        return findings

    def _label(self, row: Row) -> str:
        return "" if row.group < 0 else self.groups.labels[row.group]

    def _findings(self, rows: list[Row], tasks: list[Task]) -> Findings:
        spec = self.spec
        estimates = stacked([estimate_columns([row.estimate], [self._label(row)]) for row in rows])
        reasons = list(
            dict.fromkeys(reason for task in tasks[:3] for reason in task.analysis.plan.reasons)
        )
        if spec.interval == "auto":
            used = estimates["interval"].unique()
            reasons += [f"The interval is {_WHY[name]}." for name in used if name in _WHY]
        method = [f"The data were resampled {spec.draws:,} times.", *reasons]
        if spec.interval != "auto":
            method.append(f"Intervals are of the {spec.interval} kind (Davison and Hinkley 1997).")
        findings = Findings(
            self.groups.with_parts(estimates), method, [*self.notes, *reasons], self._tables(rows)
        )
        drawn = [row for row in rows if row.bootstrapped and row.bootstrapped.draws.size]
        titles = [draws_title(row.estimate.name, self._label(row)) for row in drawn]
        pairs = [
            (title, row.estimate, row.bootstrapped)
            for title, row in zip(titles, drawn, strict=True)
            if row.bootstrapped
        ]
        if pairs:
            columns = {
                title: each.natural(each.all_draws[:KEPT_DRAWS])
                for title, _, each in pairs[:_MOST_DRAW_COLUMNS]
            }
            findings.tables["draws"] = pd.DataFrame(columns)
            panels = [
                charts.distribution_panel(*each, spec.level) for each in pairs[: charts.MOST_PANELS]
            ]
            findings.charts.append(
                Chart(
                    "bootstrap",
                    "The resampled estimates, with the estimate and its interval.",
                    panels,
                )
            )
        if tasks:
            findings.charts += charts.series_charts(tasks[0].analysis)
        return findings

    def _tables(self, rows: list[Row]) -> dict[str, pd.DataFrame]:
        def table(entries: Sequence[tuple[Row, tuple[object, ...]]], *columns: str) -> pd.DataFrame:
            records = [(self._label(row), row.estimate.name, *entry) for row, entry in entries]
            return pd.DataFrame(records, columns=["group", "name", *columns]).replace(
                [np.inf, -np.inf], np.nan
            )

        biases = [
            (
                row,
                (
                    each.value,
                    each.se,
                    bias,
                    each.value - bias,
                    bias_error,
                    np.nan if each.acceleration is None else each.acceleration,
                ),
            )
            for row in rows
            if (each := row.bootstrapped) and row.estimate.interval[0] and each.draws.size
            for bias, bias_error in [
                (each.natural_draws.mean() - each.value, each.se / np.sqrt(each.draws.size))
            ]
        ]
        tables = {
            "intervals": table(
                [(row, each) for row in rows for each in row.intervals],
                "interval",
                "ci_low",
                "ci_high",
                "mc_error_low",
                "mc_error_high",
            ),
            "bias": table(
                biases, "estimate", "se", "bias", "bias_corrected", "mc_error", "acceleration"
            ),
        }
        if any(row.coverage for row in rows):
            tables["coverage"] = table(
                [(row, each) for row in rows for each in row.coverage],
                "interval",
                "coverage",
                "mc_error",
                "data_sets",
            )
        return tables
