"""Method `bootstrap`: the sampling error of statistics and of fitted models, by resampling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from runner.config.keys.bootstrap import BootstrapSpec
from runner.config.keys.values import unknown_choice
from runner.errors import InputError, SettingError, located
from runner.execution import Executor
from runner.inference import checks
from runner.inference.analysis import Profiles, analyse, check_joint_size, rows_for
from runner.inference.comparison import sharing_chance
from runner.inference.drawing import curve_charts
from runner.inference.noise_notes import noise_notes, weighting_notes
from runner.inference.uncertainty import Uncertainty
from runner.inference.view import Band, CurveView
from runner.methods.bootstrap import charts
from runner.methods.bootstrap.analysis import Analysis
from runner.methods.bootstrap.censoring import allowing_for_censoring
from runner.methods.bootstrap.coverage import Coverage
from runner.methods.bootstrap.design import Design, StatisticSamples, check_statistic
from runner.methods.bootstrap.fitted_law import add_fitted_law, fitted_arguments, law_fits
from runner.methods.bootstrap.models import refits_of, resampled_bands
from runner.methods.bootstrap.outcome import Row, Task, with_fit_verdicts
from runner.methods.bootstrap.return_levels import law_charts, return_level_charts
from runner.methods.bootstrap.sample import Sample
from runner.methods.bootstrap.schemes import SCHEMES
from runner.methods.bootstrap.subjects import bootstrap_subjects, check_settings
from runner.model.problem import Problem
from runner.model.statistical import StatisticalModel, compile_model
from runner.optimize.fit import fit_model
from runner.optimize.solve import SearchSettings
from runner.results.charts import Chart
from runner.results.findings import (
    KEPT_DRAWS,
    MOST_DRAW_COLUMNS,
    NO_ROWS,
    NOT_ESTIMABLE,
    Estimate,
    Findings,
    draws_title,
)
from runner.results.rows import EstimateRows

MAX_JOINT_PARAMETERS = 60
_WHY = {
    "exact": "exact for 0/1 data (Clopper and Pearson 1934)",
    "order": "from order statistics, which needs no assumption about a quantile (Nyblom 1992)",
    "studentized": (
        "studentized, which covers best for smooth statistics (Davison and Hinkley 1997)"
    ),
    "percentile": "percentile, as the statistic is too rough to studentize",
    "bca": "BCa, which suits many rows, or refits that stop at a bound (Efron 1987)",
    "basic": "basic, which suits an extreme",
    "profile": "the likelihood's profile at a bound or where there is none, which resampling hides",
}


@dataclass
class _ModelOutcome:
    rows: list[Row] = field(default_factory=list)
    tasks: list[Task] = field(default_factory=list)
    coverages: list[Coverage | None] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    charts: list[Chart] = field(default_factory=list)


def _model_of(problem: Problem[BootstrapSpec], design: Design) -> StatisticalModel:
    spec, model = problem.spec, compile_model(problem, design.labellings)
    check_joint_size(model, MAX_JOINT_PARAMETERS)
    if (
        spec.shared
        and spec.time
        and spec.scheme in ("auto", "sieve")
        and not model.equations.ode.rates
    ):
        raise InputError(
            "time: series with shared parameters cannot be resampled together. Use cluster."
        )
    return model


class Bootstrapper:
    def __init__(self, problem: Problem[BootstrapSpec]) -> None:
        spec, equations = problem.spec, problem.equations
        if spec.scheme not in ("auto", *SCHEMES):
            raise InputError(f"scheme: {unknown_choice(spec.scheme, ('auto', *SCHEMES))}")
        self.spec, self.design = spec, Design.of(problem)
        add_fitted_law(equations.scope, spec)
        statistics = problem.statistics(spec.statistics)
        fits = bool(
            equations.responses or equations.ode.rates or not statistics and equations.definitions
        )
        defined = {
            name: each
            for name, each in statistics.items()
            if fits and each.names and each.names <= set(equations.unknowns)
        }
        statistics = {name: each for name, each in statistics.items() if name not in defined}
        if not (fits or statistics):
            raise InputError(
                "statistics: say what to estimate, such as m: mean(x), or give a model to fit."
            )
        if not fits and (idle := spec.keys_of_a_model):
            raise InputError(f"{idle[0]}: it applies to a fitted model, and there is none.")
        for name, statistic in statistics.items():
            with located(f"statistics.{name}"):
                check_statistic(statistic, problem)
                statistics[name] = allowing_for_censoring(
                    statistic, equations.scope, spec.distribution
                )
        if (spec.threshold is not None or spec.per_year) and not law_fits(*statistics.values()):
            raise InputError("threshold and per_year are for return_level() or fitted_quantile().")
        statistics |= fitted_arguments(statistics)
        equations.definitions |= defined
        self.model = _model_of(problem, self.design) if fits else None
        self.view = CurveView(spec, self.model) if self.model else None
        if spec.subject_column:
            check_settings(spec, bool(statistics))
        self.groups = self.model.data.groups if self.model else self.design.groups
        samples = StatisticSamples(problem, self.design, statistics)
        self.notes = samples.notes
        self.order = {name: place for place, name in enumerate(statistics)}
        self.refused: list[Row] = []
        self.tasks = [
            task
            for group, names, sample in samples
            if (task := self._task([group] * len(names), names, sample))
        ]

    @cached_property
    def model_design(self) -> Design:
        """A date as a predictor makes the rows a series, as `time` does."""
        model, spec = self.model, self.spec
        if not (model and model.time) or spec.scheme != "auto" or spec.shared:
            return self.design
        return replace(
            self.design, time={model.time: model.table.numbers(model.time, is_time=True)}
        )

    def _task(self, groups: list[int], names: list[str], sample: Sample | None) -> Task | None:
        """Among several groups, one that cannot be resampled does not stop the rest."""
        try:
            if sample is None:
                raise InputError(NO_ROWS)
            return Task(Analysis(self.spec, sample), groups, len(self.groups))
        except InputError as error:
            if len(self.groups) == 1 or self.spec.shared or isinstance(error, SettingError):
                raise
            self.refused += [
                Row(group, Estimate.withheld(checks.ENOUGH_DATA, name, str(error)))
                for group, name in zip(groups, names, strict=True)
            ]
            return None

    def _resample_model(self, model: StatisticalModel, executor: Executor) -> _ModelOutcome:
        spec = self.spec
        settings = SearchSettings(spec.seed, spec.search_N)
        model, fits = fit_model(model, settings, executor)
        sharing = sharing_chance(model, fits, settings, executor)
        uncertainties = [Uncertainty.of(model, fit, spec.level, by_cluster=False) for fit in fits]
        # Resampling cannot show that a quantity is unbounded, but its profile can.
        analyses = [
            analyse(model, each, Profiles.WHERE_FRAGILE, sharing, executor)
            for each in uncertainties
        ]
        view = CurveView(spec, model)
        outcome = _ModelOutcome(
            notes=[*model.data.notes, *weighting_notes(model), *noise_notes(model, analyses)]
        )
        pending = []
        for part in (part for analysis in analyses for part in analysis.parts()):
            entries = list(part.entries())
            kept = [entry for entry in entries if entry.estimate.verdict[0] != NOT_ESTIMABLE]
            if not kept:
                outcome.rows += with_fit_verdicts(entries, [], spec.interval)
                continue
            refits = refits_of(model, self.model_design, part, kept)
            if task := self._task([entry.group for entry in kept], refits.names, refits):
                pending.append((part, entries))
                outcome.tasks.append(task)
        bands: dict[int, Band] = {}
        results = executor.map_nested(Task.run, outcome.tasks, "Resampling")
        for (part, entries), (found, resampled, coverage) in zip(pending, results, strict=True):
            assert resampled.points is not None
            outcome.rows += with_fit_verdicts(entries, found, spec.interval)
            outcome.coverages.append(coverage)
            bands |= resampled_bands(view, part, resampled.points)
        outcome.tables = ({"curve": view.band_table(bands)} if bands else {}) | model.data.tables
        outcome.charts = curve_charts(view, bands, analyses)
        return outcome

    def run(self, executor: Executor) -> Findings:
        if self.view and self.spec.subject_column:
            return bootstrap_subjects(self.view, self.spec, executor)
        outcome = self._resample_model(self.model, executor) if self.model else _ModelOutcome()
        rows, coverages = outcome.rows, outcome.coverages
        for found, _, coverage in executor.map_nested(Task.run, self.tasks, "Resampling"):
            rows += found
            coverages.append(coverage)
        rows += self.refused
        rows.sort(key=lambda row: (row.group, self.order.get(row.estimate.name, -1)))
        findings = self._findings(rows, [*outcome.tasks, *self.tasks])
        findings.notes[:0] = outcome.notes
        findings.tables |= outcome.tables
        findings.charts += outcome.charts
        if coverage := next(filter(None, coverages), None):
            findings.notes.append(f"The process assumed for the coverage: {coverage.process}")
            findings.charts += charts.coverage_charts(findings.tables["coverage"], self.spec.level)
        return findings

    def _label(self, row: Row) -> str:
        return "" if row.group < 0 else self.groups.labels[row.group]

    def _findings(self, rows: list[Row], tasks: list[Task]) -> Findings:
        spec = self.spec
        collected = rows_for(self.model) if self.model else EstimateRows(self.groups.labels)
        for row in rows:
            collected.add([row.estimate], row.group)
        estimates = collected.table()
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
            self.groups.with_parts(estimates),
            method,
            [*self.notes, *reasons],
            {"checks": collected.checks()} | self._tables(rows),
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
                for title, _, each in pairs[:MOST_DRAW_COLUMNS]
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
        analyses = [(task.analysis, task.groups[0]) for task in tasks]
        findings.charts += return_level_charts(analyses, rows, self.groups.labels)
        findings.charts += law_charts(analyses, self.groups.labels)
        if tasks:
            findings.charts += charts.series_charts(tasks[0].analysis)
        return findings

    def _tables(self, rows: list[Row]) -> dict[str, pd.DataFrame]:
        def table(entries: Sequence[tuple[Row, tuple[object, ...]]], *columns: str) -> pd.DataFrame:
            records = [(self._label(row), row.estimate.name, *entry) for row, entry in entries]
            return pd.DataFrame(records, columns=["group", "name", *columns]).replace(
                [np.inf, -np.inf], np.nan
            )

        biases = [(row, each) for row in rows for each in row.bias]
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
