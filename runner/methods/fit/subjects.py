"""A fit whose parameters vary between subjects."""

import numpy as np

from runner.config.keys.fit import FitSpec
from runner.execution import Executor, generator
from runner.formula.program import evaluate
from runner.inference.view import CurveView
from runner.model.noise import MU, Y
from runner.model.observations import SIDE
from runner.optimize.solve import SearchSettings
from runner.population.analysis import PopulationAnalysis, analyse_populations
from runner.population.draws import Summary, matched_draws, subject_intervals
from runner.population.findings import population_findings
from runner.results.findings import Estimate, Findings

_DRAWS = 4000


def _log_likelihood(analysis: PopulationAnalysis) -> float:
    """At the maximum, with the terms that the cost leaves out."""
    fit, noise = analysis.fit, analysis.fit.effects.noise
    values = {name: each[fit.subjects.places] for name, each in fit.model.data.columns.items()}
    values |= dict.fromkeys((Y.value, MU.value), fit.subjects.y[:, 0])
    left_out = noise.log_constant
    if noise.likelihood.scale_name is None:
        left_out = left_out + noise.log_likelihood(Y)
    terms = np.broadcast_to(evaluate(left_out, values), len(fit.subjects.y))
    return float(terms.sum(where=values.get(SIDE.value, 0) == 0) - fit.best.cost[0])


def _summary(analysis: PopulationAnalysis, spec: FitSpec) -> Summary:
    fit = analysis.fit
    random = generator(spec.seed, "draws", fit.group)
    return Summary(
        analysis,
        [*analysis.estimates, Estimate("log_likelihood", _log_likelihood(analysis))],
        *matched_draws(analysis, analysis.estimates, spec.level, _DRAWS, random),
        subject_intervals(analysis, spec.level),
        fit.reported.point[: len(fit.effects.own), 0],
        fit.reported.modes[..., 0],
    )


def fit_subjects(
    view: CurveView, spec: FitSpec, settings: SearchSettings, executor: Executor
) -> Findings:
    analyses = analyse_populations(view, settings, spec.interval, executor)
    found = {
        g: each if isinstance(each, str) else _summary(each, spec) for g, each in analyses.items()
    }
    is_linear = any(not isinstance(each, str) and each.fit.is_linear for each in analyses.values())
    return population_findings(
        view,
        found,
        [
            "Estimates are those of restricted maximum likelihood (REML)."
            if is_linear
            else "Estimates maximise the marginal likelihood, by Laplace's approximation (Pinheiro "
            "and Bates 1995), from a global fit of the pooled rows.",
            "Intervals come from the restricted likelihood. Those of typical values have Student's "
            "t on Satterthwaite's degrees of freedom, which allows for few subjects.",
        ],
    )
