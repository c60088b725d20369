"""Sample a model whose parameters vary between subjects."""

from __future__ import annotations

from functools import partial

import numpy as np

from runner.config.keys.mcmc import McmcSpec
from runner.config.keys.parameters import Parameter
from runner.errors import InputError
from runner.execution import BLOCK_VALUES, Block, Executor, cut, generator
from runner.execution.arrays import Array
from runner.inference import checks
from runner.inference.view import CurveView
from runner.methods.mcmc.chains import Chains, has_mixed, sample
from runner.methods.mcmc.charts import posterior_charts
from runner.methods.mcmc.diagnostics import diagnose
from runner.methods.mcmc.hierarchy import Hierarchy
from runner.methods.mcmc.start import priors_within
from runner.methods.mcmc.summary import Marginal, conflicts, judge_prior, summarized
from runner.methods.mcmc.tables import diagnostics_table, draws_table
from runner.model.priors import Prior
from runner.optimize.solve import SearchSettings
from runner.population.analysis import Inferred, PopulationAnalysis, analyse_populations
from runner.population.draws import Summary, in_layout, matched_draws, varying_quantities
from runner.population.findings import population_findings
from runner.results.charts import thinned
from runner.results.findings import KEPT_DRAWS, Findings, draws_title

_START_POINTS, _SUBJECT_DRAWS, _SUBJECT_MOVES = 1500, 1000, 12


def _prior_of_spread(each: Inferred, analysis: PopulationAnalysis) -> Prior:
    """Unless one is given: flat for a correlation, and for an SD half a t law (Gelman, 2006)."""
    fit, effects = analysis.fit, analysis.fit.effects
    given = effects.given.get(each.quantity.name, Parameter())
    low, high = (0.0, np.inf) if each.is_sd else (-1.0, 1.0)
    given = given.model_copy(update={"min": max(given.min, low), "max": min(given.max, high)})
    if given.distribution():
        return Prior.of(given)
    effect = effects.sds.index(each.quantity)
    column = effects.design[:, effect]
    error = np.einsum("k,klst,l->st", column, fit.centre.curvatures, column).mean() ** -0.5
    scale = max(1.0 if effects.is_logged(effect) else 2 * error, 2.5 * each.centre)
    arguments = {"df": 3.0, "scale": float(f"{scale:.2g}")}
    return Prior.of(given.model_copy(update={"dist": "student_t", "arguments": arguments}), True)


def _hierarchy(analysis: PopulationAnalysis) -> Hierarchy:
    fit, names = analysis.fit, analysis.fit.effects.own.names
    own = priors_within(fit.model, fit.box, fit.is_linear)
    own += [fit.model.priors[name] for name in names[len(own) :]]
    spreads = [each for each in analysis.inferred if each.is_spread]
    return Hierarchy(
        fit,
        (*names, *(each.quantity.name for each in spreads)),
        (*own, *(_prior_of_spread(each, analysis) for each in spreads)),
    )


def _start(hierarchy: Hierarchy, analysis: PopulationAnalysis, seed: int) -> Array:
    random = generator(seed, "start", hierarchy.fit.group)
    draws, _ = matched_draws(analysis, analysis.estimates, 0.95, _START_POINTS, random)
    start = np.array(
        [p.positions(draws[n]) for n, p in zip(hierarchy.names, hierarchy.priors, strict=True)]
    )
    for row, prior in zip(start, hierarchy.priors, strict=True):
        # Draws at an end of a prior, as for a spread of zero, would all be alike.
        is_at_an_end = ~(np.abs(row) < 4.4) & bool(prior.law)
        row[is_at_an_end] = np.nan_to_num(row[is_at_an_end]) / 2.5 + random.normal(
            0, 0.5, is_at_an_end.sum()
        )
    few = start[:, :256]
    few = few[:, np.isfinite(hierarchy(few))]
    if few.shape[1] < 32:
        raise InputError(
            "The likelihood is zero round the best fit. Check the priors, and that no subject's "
            "count can fall below zero, or its probability leave 0 to 1."
        )
    return np.hstack(
        [
            np.resize(few.T, (256, len(few))).T,
            start[:, 256:][:, np.isfinite(start[:, 256:]).all(axis=0)],
        ]
    )


def _own_draws(hierarchy: Hierarchy, points: Array, seed: int, block: Block) -> Array:
    random, point = (
        generator(seed, "subjects", hierarchy.fit.group, block.number),
        points[:, block.span],
    )
    return hierarchy.own_points(point, hierarchy.settled(point, _SUBJECT_MOVES, random)[0])[0]


def _marginals(
    analysis: PopulationAnalysis, hierarchy: Hierarchy, chains: Chains, points: Array, level: float
) -> list[Marginal]:
    fit, found, is_mixed = analysis.fit, [], all(map(has_mixed, chains.diagnoses))
    limits = fit.effects.noise.likelihood.limits
    for each in analysis.inferred:
        quantity = each.quantity
        draws = quantity.at(points).reshape(chains.draws.shape[1:])
        place = hierarchy.names.index(quantity.name) if quantity.name in hierarchy.names else None
        diagnosis = diagnose(draws) if place is None else chains.diagnoses[place]
        estimate = summarized(quantity.name, draws, diagnosis, level, is_mixed)
        used = fit.effects.own.places(quantity.formula.names)
        estimate.withhold(
            checks.IDENTIFIABLE,
            "Not identifiable: with flat priors, other values fit exactly as well. Give it a range "
            "or a distribution.",
            (each.is_flat or np.isinf(each.ends).any())
            and any(hierarchy.priors[k].law is None for k in used),
        )
        for k in used:
            judge_prior(estimate, hierarchy.priors[k], chains.draws[k], limits, quantity)
        notes = conflicts(hierarchy.names, hierarchy.priors, chains.draws)
        estimate.caution(checks.PRIOR, " ".join(notes), bool(notes))
        estimate.caution(
            checks.SINGLE_MINIMUM,
            "The posterior may have a rival mode, which was not sampled. Narrow the priors to one.",
            fit.rival is not None and not fit.is_rival_aside,
        )
        # A posterior needs no allowance for few subjects, and makes none for a wrong variance.
        for check, note in analysis.diagnosis.findings.items():
            if (
                check is checks.LACK_OF_FIT
                and check in each.suitability.checks
                and note is not None
            ):
                estimate.caution(check, note, each.suitability.checks[check].detail[0] != "")
            elif note is None:
                estimate.could_not(check, "There are too few rows or subjects, or nothing to test.")
            else:
                matters = each.error.se > 1.1 * each.stated.se or not fit.effects.noise.adapts
                is_moved = (
                    each.is_spread if check is checks.LAW_FITS else matters or not each.is_typical
                )
                estimate.caution(check, note, bool(note) and is_moved)
        if quantity.remark:
            estimate.remark(quantity.remark)
        prior = "" if place is None else str(hierarchy.priors[place])
        found.append(Marginal(fit.group, estimate, draws, diagnosis, prior))
    return found


def _sampled(
    analysis: PopulationAnalysis, spec: McmcSpec, executor: Executor
) -> tuple[Summary, list[Marginal]]:
    fit, hierarchy, tail = analysis.fit, _hierarchy(analysis), (1 - spec.level) / 2
    start = _start(hierarchy, analysis, spec.seed)
    chains = sample(hierarchy, start, spec.draws, (spec.seed, fit.group), executor)
    points = hierarchy.point(hierarchy.natural(chains.draws.reshape(len(start), -1)))
    marginals = _marginals(analysis, hierarchy, chains, points, spec.level)
    some = points[:, thinned(points.shape[1], _SUBJECT_DRAWS)]
    blocks = cut(some.shape[1], 2 * BLOCK_VALUES // hierarchy.rows)
    own = np.dstack(
        [*executor.map(partial(_own_draws, hierarchy, some, spec.seed), blocks, "Sampling")]
    )
    subjects = {}
    for quantity in varying_quantities(fit):
        values = quantity.at(in_layout(fit, own))
        subjects[quantity.name] = np.vstack(
            [values.mean(axis=1), np.quantile(values, [tail, 1 - tail], axis=1)]
        )
    count, steps = chains.draws.shape[1:]
    kept, typical = thinned(steps, max(4 * KEPT_DRAWS // count, 1)), some[: len(own)]
    summary = Summary(
        analysis,
        [each.estimate for each in marginals],
        {each.estimate.name: each.draws[:, kept].ravel() for each in marginals},
        typical,
        subjects,
        np.median(typical, axis=1),
        own.mean(axis=2),
    )
    return summary, marginals


def sample_subjects(view: CurveView, spec: McmcSpec, executor: Executor) -> Findings:
    analyses = analyse_populations(view, SearchSettings(spec.seed, spec.search_N), "auto", executor)
    found: dict[int, Summary | str] = {}
    marginals, labels = list[Marginal](), view.model.data.groups.labels
    for group, analysis in analyses.items():
        if isinstance(analysis, str):
            found[group] = analysis
        else:
            found[group], own = _sampled(analysis, spec, executor)
            marginals += own
    findings = population_findings(
        view,
        found,
        [
            "The priors were those listed. Metropolis-Hastings chains moved the population and its "
            "subjects in turn, starting from the fit.",
            "Estimates are posterior means with central credible intervals; mixing was judged by "
            "rank-normalised R-hat and effective sample size (Vehtari et al. 2021).",
        ],
    )
    titles = [draws_title(each.estimate.name, labels[each.group]) for each in marginals]
    findings.tables["diagnostics"] = diagnostics_table(marginals, labels)
    if "draws" in findings.tables:
        findings.tables["draws"] = draws_table(marginals[:1], []).join(findings.tables["draws"])
    findings.charts += posterior_charts(marginals, titles)
    return findings
