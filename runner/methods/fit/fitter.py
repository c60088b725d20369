"""Method `fit`: least squares by random search and polish."""

import numpy as np
import pandas as pd

from runner.config.keys.fit import FitSpec
from runner.errors import InputError, counted
from runner.execution import Executor
from runner.inference.drawing import curve_charts
from runner.inference.verdicts import flag_serial_residuals
from runner.inference.view import CurveView
from runner.methods.fit import charts, tables
from runner.methods.fit.bands import Bands, drawn_bands
from runner.methods.fit.batch import Analysis, Batch
from runner.methods.fit.compare import comparison, rival_fittings
from runner.methods.fit.potency import check_reference, potency_index, potency_ratios
from runner.methods.fit.unknowns import read_unknowns
from runner.model.observations import observations
from runner.model.problem import Problem
from runner.model.quantities import quantities
from runner.model.rows import groups_of
from runner.optimize.fit import Fitting
from runner.optimize.solve import SearchSettings
from runner.results.findings import Findings

_MOST_GROUPS_DRAWN = 6


class Fitter:
    def __init__(self, problem: Problem[FitSpec]) -> None:
        spec = self.spec = problem.spec
        clusters = [groups_of(problem.table, [spec.cluster], "cluster")] if spec.cluster else []
        data = observations(problem, *clusters)
        settings = SearchSettings(spec.seed, spec.N, spec.replicates, spec.rounds)
        self.fitting = Fitting(
            problem.equations, data, settings, bool(spec.sigma), spec.shared, spec.loss
        )
        self.quantities = quantities(problem.equations, self.fitting.form.coordinates, spec)
        cluster = clusters[0].codes[data.positions] if clusters else None
        self.analysis = Analysis(spec, self.fitting, self.quantities, cluster)
        self.rivals = rival_fittings(problem, self.fitting, *clusters)
        self.view = CurveView(spec, self.fitting)
        if spec.reference:
            check_reference(spec.reference, self.fitting, self.quantities)
        if spec.unknowns and len(self.view.line_groups) != np.count_nonzero(data.sizes):
            raise InputError("unknowns: a standard curve needs a model with one predictor.")

    def run(self, executor: Executor) -> Findings:
        fitting, data = self.fitting, self.fitting.data
        if self.spec.polish:
            fitting.balance_responses(executor)
        batches = list(fitting.map(self.analysis, executor))
        residuals, bands = tables.residual_table(fitting, batches), drawn_bands(self.view, batches)
        findings = Findings(self._estimates(batches), self._describe(batches), list(data.notes))
        findings.tables = {"search": tables.search_table(fitting, batches), "residuals": residuals}
        findings.tables |= data.tables
        flag_serial_residuals(fitting, self.spec.time, residuals["fitted"].to_numpy(), findings)
        if bands:
            findings.tables["curve"] = self.view.band_table(bands)
        if (rivals := tables.rival_table(fitting, batches)) is not None:
            findings.tables["rivals"] = rivals
        if len(data.groups) <= _MOST_GROUPS_DRAWN and len(
            draws := tables.draws_table(fitting, batches, self.spec.seed)
        ):
            findings.tables["draws"] = draws
        if self.rivals:
            fits = [batch.fit for batch in batches]
            findings.tables["comparison"] = comparison(fitting, fits, self.rivals, executor)
            if self.spec.cluster:
                findings.notes.append("The comparison of models treats the rows as independent.")
        if flagged := int(residuals["outlier"].sum()):
            findings.notes.append(
                f"{counted(flagged, 'possible outlier')} flagged in residuals.csv, and kept."
            )

        findings.charts = curve_charts(
            self.view, bands, *(residuals[c].to_numpy() for c in ("fitted", "outlier"))
        )
        potency = potency_index(self.quantities)
        if len(data.groups) == 1:
            findings.charts += charts.profile_charts(batches[0])
            findings.charts += charts.search_charts(fitting, batches[0], self.spec.polish)
        elif potency is not None:
            findings.charts += charts.potency_charts(fitting, batches, potency)
        return findings

    def _estimates(self, batches: list[Batch]) -> pd.DataFrame:
        spec, fitting, groups = self.spec, self.fitting, self.fitting.data.groups
        parts = tables.estimate_parts(fitting, batches)
        potency = potency_index(self.quantities)
        if spec.reference and potency is not None:
            parts += potency_ratios(fitting, batches, potency, spec.reference)
        for batch in batches if spec.unknowns else ():
            bands = Bands(
                self.view, batch, np.flatnonzero(np.isin(self.view.line_groups, batch.fit.groups))
            )
            readings = read_unknowns(bands, spec.unknowns)
            parts.append(tables.rows_of(readings, groups.labels, batch.fit.groups))
        return groups.with_parts(tables.in_group_order(parts))

    def _describe(self, batches: list[Batch]) -> list[str]:
        spec, data = self.spec, self.fitting.data
        draws = max(int(batch.fit.solution.history[-1].draws.max()) for batch in batches)
        scope = f" in {counted(len(data.groups), 'group')}" if spec.group else ""
        criterion = (
            "least squares" if spec.loss == "squared" else f"M-estimation with the {spec.loss} loss"
        )
        weighting = (
            f", with known errors {spec.sigma}"
            if spec.sigma
            else f", with weights {spec.weights}"
            if spec.weights
            else ""
        )
        size = f"{counted(spec.replicates, 'replicate')} of {counted(draws, 'draw')}"
        size += f", narrowed {counted(spec.rounds, 'time')}" if spec.rounds else ""
        sentences = [
            f"The model was fitted to {counted(len(data.y), 'row')}{scope} by "
            f"{criterion}{weighting}."
        ]
        if not spec.polish:
            sentences.append(f"The estimate is the best draw of a uniform random search ({size}).")
        elif draws > 1:
            sentences.append(
                f"A space-filling random search ({size}) gave starts in distinct basins, which "
                "were "
                "polished by the Levenberg-Marquardt method (Moré 1978) with linear parameters "
                "solved "
                "exactly (Golub and Pereyra 1973)."
            )
        if spec.shared:
            sentences.append(f"All groups share {', '.join(spec.shared)} and one error variance.")
        if spec.cluster:
            sentences.append(
                f"Standard errors are from the linearised jackknife over {spec.cluster}, with "
                "Student t intervals."
            )
        elif any(each.profile is not None for batch in batches for each in batch.inferences):
            sentences.append(
                "Standard errors are from the exact Jacobian, and intervals from the profile "
                "likelihood (Bates and Watts 1988)."
            )
        else:
            sentences.append("Standard errors and Wald intervals are from the exact Jacobian.")
        return sentences
