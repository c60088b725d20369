"""Method `fit`: least squares or maximum likelihood, by random search and polish."""

from functools import partial

import numpy as np

from runner.config.keys.fit import FitSpec
from runner.errors import counted
from runner.execution import Executor
from runner.execution.arrays import Array
from runner.inference.analysis import Analysis, Profiles, analyse
from runner.inference.bands import drawn_bands
from runner.inference.comparison import SEPARATE, comparison
from runner.inference.drawing import curve_charts
from runner.inference.noise_notes import noise_notes, weighting_notes
from runner.inference.outliers import outliers
from runner.inference.residuals import residual_table
from runner.inference.uncertainty import Uncertainty
from runner.inference.view import CurveView
from runner.methods.fit import charts, tables
from runner.methods.fit.compare import judge_choice, rival_models
from runner.methods.fit.description import describe
from runner.methods.fit.draws import draws_table
from runner.methods.fit.parallelism import Parallelism
from runner.methods.fit.potency import add_potency_ratios, check_reference, potency_index
from runner.methods.fit.search_error import (
    add_search_error,
    check_unpolished,
    judge_search,
    unpolished_fit,
)
from runner.methods.fit.standards import standards_table
from runner.methods.fit.subjects import fit_subjects
from runner.methods.fit.unknowns import add_unknowns, check_unknowns
from runner.model.problem import Problem
from runner.model.statistical import StatisticalModel, compile_model
from runner.optimize.fit import Fit, Optimizer, fit_model, fitted_rows
from runner.optimize.solve import SearchSettings
from runner.results.charts import Layer
from runner.results.findings import Findings
from runner.results.rows import EstimateRows

_MOST_GROUPS_DRAWN = 6


def _profiles(spec: FitSpec) -> Profiles:
    if spec.interval == "profile":
        return Profiles.ALL
    if spec.interval == "auto" and spec.polish and not spec.cluster_column:
        return Profiles.WHERE_NONLINEAR
    return Profiles.NONE


def _analyse(
    spec: FitSpec, model: StatisticalModel, sharing: float, fit: Fit, executor: Executor
) -> tuple[Analysis, Array]:
    """One batch, and its outliers."""
    analysis = analyse(
        model, Uncertainty.of(model, fit, spec.level), _profiles(spec), sharing, executor
    )
    add_search_error(analysis.inferences, spec.search_error, spec.polish)
    judge_search(analysis.inferences, spec.polish)
    return analysis, outliers(analysis.uncertainty)


class Fitter:
    def __init__(self, problem: Problem[FitSpec]) -> None:
        spec = self.spec = problem.spec
        model = self.model = compile_model(problem)
        self.settings = SearchSettings(spec.seed, spec.N, spec.replicates, spec.rounds)
        self.rivals = rival_models(problem, model)
        self.view = CurveView(spec, model)
        if not spec.polish:
            check_unpolished(model)
        if spec.reference:
            check_reference(spec.reference, model)
        self.is_standard_curve = bool(spec.unknowns or spec.unknown_rows)
        if self.is_standard_curve:
            check_unknowns(self.view, spec.unknowns)

    def _fit(self, executor: Executor) -> tuple[StatisticalModel, list[Fit]]:
        if self.spec.polish:
            return fit_model(self.model, self.settings, executor)
        optimizer = Optimizer(self.model, self.settings)
        search = partial(unpolished_fit, optimizer)
        return self.model, list(executor.map_nested(search, optimizer.batches(), "Fitting"))

    def run(self, executor: Executor) -> Findings:
        if self.model.random:
            return fit_subjects(self.view, self.spec, self.settings, executor)
        spec, (model, fits) = self.spec, self._fit(executor)
        data, view = model.data, self.view if model is self.model else CurveView(spec, model)
        compared, sharing = None, np.nan
        if self.rivals:
            compared = comparison(model, fits, self.rivals, self.settings, executor)
            sharing = compared["p_value"][compared["model"] == SEPARATE].min()
        outcomes = list(
            executor.map_nested(partial(_analyse, spec, model, sharing), fits, "Analysing")
        )
        analyses = [analysis for analysis, _ in outcomes]
        if compared is not None and spec.compare:
            judge_choice(compared, model, analyses)
        outlier = data.by_row(((each.fit.groups, flags) for each, flags in outcomes), bool)

        notes = [
            *data.notes,
            *weighting_notes(model),
            *noise_notes(model, analyses),
        ]
        fitted = model.noise.to_response_scale(fitted_rows(model, fits))
        rows = self._rows(view, analyses, outlier, executor)
        readings: dict[int, Layer] = {}
        for each in analyses if self.is_standard_curve else ():
            readings |= add_unknowns(rows, view, each, spec.unknowns)
        findings = Findings(
            data.groups.with_parts(rows.table()), describe(spec, model, analyses), notes
        )
        findings.tables = {
            "checks": rows.checks(),
            "search": tables.search_table(model, analyses, spec.polish),
            "residuals": residual_table(model, fitted, outlier),
            **data.tables,
        }
        if bands := drawn_bands(view, analyses):
            findings.tables["curve"] = view.band_table(bands)
        if (rivals := tables.rival_table(model, analyses)) is not None:
            findings.tables["rivals"] = rivals
        if len(data.groups) <= _MOST_GROUPS_DRAWN:
            draws = draws_table(analyses, data.groups.labels, spec.seed, executor)
            findings.tables |= {"draws": draws} if len(draws) else {}
        if self.is_standard_curve and len(standards := standards_table(view, analyses)):
            findings.tables["standards"] = standards
        if compared is not None:
            findings.tables["comparison"] = compared
            if spec.cluster_column:
                notes.append("The comparison of models treats the rows as independent.")
        if flagged := int(outlier.sum()):
            notes.append(
                f"{counted(flagged, 'possible outlier')} flagged in residuals.csv, and kept."
            )

        findings.charts = curve_charts(view, bands, analyses, outlier, readings=readings)
        if len(data.groups) == 1:
            findings.charts += charts.profile_charts(analyses[0])
            findings.charts += charts.search_charts(analyses[0], spec.polish)
        elif (potency := potency_index(model)) is not None:
            findings.charts += charts.potency_charts(data.groups.labels, analyses, potency)
        return findings

    def _rows(
        self, view: CurveView, analyses: list[Analysis], outlier: Array, executor: Executor
    ) -> EstimateRows:
        spec, model = self.spec, view.model
        rows, potency = tables.estimate_rows(model, analyses, outlier), potency_index(model)
        if spec.reference and potency is not None:
            parallelism = Parallelism.of(
                view, analyses, potency, spec.reference, self.settings, executor
            )
            add_potency_ratios(rows, analyses, potency, spec.reference, parallelism)
        return rows
