"""Method `mcmc`: sample the posterior of a model's parameters."""

from __future__ import annotations

from functools import partial

from runner.config.keys.mcmc import McmcSpec
from runner.errors import InputError
from runner.execution import Executor
from runner.inference import checks
from runner.inference.analysis import Part, Profiles, analyse, check_joint_size, rows_for
from runner.inference.comparison import sharing_chance
from runner.inference.drawing import curve_charts
from runner.inference.noise_notes import noise_notes
from runner.inference.uncertainty import Uncertainty
from runner.inference.view import Band, CurveView
from runner.methods.mcmc.bands import posterior_bands, posterior_fitted
from runner.methods.mcmc.chains import Chains, sample
from runner.methods.mcmc.charts import posterior_charts
from runner.methods.mcmc.start import Target, target_of
from runner.methods.mcmc.subjects import sample_subjects
from runner.methods.mcmc.summary import Marginal, marginals
from runner.methods.mcmc.tables import diagnostics_table, draws_table
from runner.model.problem import Problem
from runner.model.statistical import compile_model
from runner.optimize.fit import fit_model, fitted_rows
from runner.optimize.solve import SearchSettings
from runner.results.findings import MOST_DRAW_COLUMNS, Findings, draws_title

# The sampler holds their covariance, and all their draws.
MAX_JOINT_PARAMETERS = 1000


def _sample(spec: McmcSpec, target: Target, executor: Executor) -> tuple[Chains, list[Marginal]]:
    key = (spec.seed, int(target.groups.max()))
    chains = sample(target.posterior, target.start, spec.draws, key, executor)
    return chains, marginals(target, chains, spec.level, spec.seed)


class PosteriorSampler:
    def __init__(self, problem: Problem[McmcSpec]) -> None:
        spec = self.spec = problem.spec
        if (spec.cluster_column and not spec.subject_column) or spec.loss != "squared":
            raise InputError(
                "mcmc has no cluster or loss. Use random for subjects, and likelihood: student_t "
                "against outliers."
            )
        self.model = compile_model(problem, priors=True)
        check_joint_size(self.model, MAX_JOINT_PARAMETERS)
        self.view = CurveView(spec, self.model)

    def run(self, executor: Executor) -> Findings:
        spec = self.spec
        if self.model.random:
            return sample_subjects(self.view, spec, executor)
        settings = SearchSettings(spec.seed, spec.search_N)
        model, fits = fit_model(self.model, settings, executor)
        sharing = sharing_chance(model, fits, settings, executor)
        data, rows, view = model.data, rows_for(model), CurveView(spec, model)
        uncertainties = [Uncertainty.of(model, fit, spec.level) for fit in fits]
        analyses = [
            analyse(model, each, Profiles.NONE, sharing, executor) for each in uncertainties
        ]
        targets: list[tuple[Part, Target]] = []
        for part in (part for analysis in analyses for part in analysis.parts()):
            try:
                targets.append((part, target_of(model, part, spec.seed)))
            except InputError as error:
                if len(part.groups) == len(data.groups) or model.layout.shared:
                    raise
                rows.withhold(checks.ENOUGH_DATA, model.layout.names, part.groups, str(error))
        sampled = [each for _, each in targets]
        outcomes, first = executor.map_nested(partial(_sample, spec), sampled, "Sampling"), None
        found: list[Marginal] = []
        bands: dict[int, Band] = {}
        fitted = fitted_rows(model, fits)
        for (part, target), (chains, own) in zip(targets, outcomes, strict=True):
            for each in own:
                rows.add([each.estimate], each.group)
            found += [
                each if each.group * len(own) < MOST_DRAW_COLUMNS else each.without_draws()
                for each in own
            ]
            first = first or chains
            places = part.own(part.analysis.uncertainty.rows)[part.real]
            fitted[places] = posterior_fitted(part, target, chains)[part.real]
            bands |= posterior_bands(view, part, target, chains)
        found.sort(key=lambda each: each.group)
        findings = Findings(
            data.groups.with_parts(rows.table()),
            self._describe(
                [first] if first else [],
                any(part.dispersion is not None for part, _ in targets),
            ),
            [*data.notes, *noise_notes(model, analyses)],
            data.tables
            | {"checks": rows.checks(), "diagnostics": diagnostics_table(found, rows.labels)},
        )
        titles = [draws_title(each.estimate.name, rows.labels[each.group]) for each in found]
        if found:
            findings.tables["draws"] = draws_table(found, titles)
        if bands:
            findings.tables["curve"] = view.band_table(bands)
        findings.charts = [
            *curve_charts(view, bands, analyses, fitted=fitted),
            *posterior_charts(found, titles),
        ]
        return findings

    def _describe(self, runs: list[Chains], adjusted: bool) -> list[str]:
        sentences = [
            f"The likelihood was {self.model.noise.description}, and the priors were those listed."
        ]
        if adjusted:
            sentences.append("Each row's variance was adjusted to the scatter round the best fit.")
        if self.model.data.controls and self.model.noise.adapts:
            sentences.append("The error of the control means was added to the draws.")
        if runs:
            count, steps = runs[0].draws.shape[1:]
            thinning = f" (one step in {runs[0].thin})" if runs[0].thin > 1 else ""
            sentences.append(
                f"{count} {runs[0].sampler} chains were started from the global best fit and "
                f"adapted in warm-up, and each gave {steps:,} draws{thinning}."
            )
        return [
            *sentences,
            "Estimates are posterior means with central credible intervals; mixing was judged by "
            "rank-normalised R-hat and effective sample size (Vehtari et al. 2021).",
        ]
