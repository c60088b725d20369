"""The bootstrap of a model with subjects: whole subjects drawn again, or new ones simulated."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from runner.config.keys.bootstrap import BootstrapSpec
from runner.errors import InputError
from runner.execution import Block, Executor, cut, generator
from runner.execution.arrays import Array
from runner.inference import checks
from runner.inference.view import CurveView
from runner.methods.bootstrap import intervals
from runner.methods.bootstrap.charts import MOST_PANELS, distribution_panel
from runner.methods.bootstrap.intervals import Bootstrapped
from runner.optimize.solve import SearchSettings
from runner.population.analysis import Inferred, PopulationAnalysis, analyse_populations
from runner.population.descent import descend
from runner.population.draws import Summary, matched_draws, subject_intervals
from runner.population.estimation import PopulationFit, away_from_zero
from runner.population.findings import population_findings
from runner.population.laplace import Laplace, typical_covariance
from runner.population.small_matrices import times
from runner.results.charts import Chart, Panel
from runner.results.findings import KEPT_DRAWS, Estimate, Findings, draws_title

_SCHEMES = ("auto", "iid", "pairs", "parametric")
_INTERVALS = ("auto", "studentized", "percentile", "basic", "normal", "bc")
# From so many subjects, drawing them again suits a typical value; and from the second, a spread.
_ENOUGH_FOR_TYPICAL, _ENOUGH_FOR_SPREADS = 20, 100
_FEW_SUBJECTS = 8
# A refit's spread has collapsed if it is under this share of the estimate, or this near to 1.
_COLLAPSED, _NEAR_ONE = 0.3, 0.9
_BLOCK_VALUES = 2**19


def check_settings(spec: BootstrapSpec, has_statistics: bool) -> None:
    if spec.scheme not in _SCHEMES:
        raise InputError("scheme: with random it is iid, for whole subjects, or parametric.")
    if spec.interval not in _INTERVALS:
        raise InputError(f"interval: with random, the choices are {', '.join(_INTERVALS)}.")
    if has_statistics:
        raise InputError("statistics: with random, they can only be of the fitted parameters.")


def _refitted(fit: PopulationFit, laplace: Laplace, count: int) -> Array:
    """By trial: the parameters, and then their covariance, flattened. NaN for a failure."""
    near = fit.best.take(np.zeros(count, dtype=int))
    start = laplace.at(
        away_from_zero(near, fit.effects), near if laplace.counts is not None else None
    )
    found, converged = descend(laplace, start, 2e-3, 50)
    results = np.vstack([found.point, typical_covariance(found, fit.curve).reshape(-1, count)])
    return np.where(converged, results, np.nan)


def _of_drawn_subjects(fit: PopulationFit, counts: Array, block: Block) -> Array:
    return _refitted(fit, Laplace(fit.subjects, counts[:, block.span]), block.size)


def _of_new_subjects(fit: PopulationFit, seed: int, block: Block) -> Array:
    random = generator(seed, "resample", fit.group, block.number)
    subjects = fit.subjects.simulated(fit.centre.point, block.size, random)
    return _refitted(fit, Laplace(subjects), block.size)


def _refits(
    fit: PopulationFit, spec: BootstrapSpec, is_parametric: bool, executor: Executor
) -> Array:
    size = len(fit.subjects)
    per_block = _BLOCK_VALUES // max(size * len(fit.effects.own) ** 2, 2 * len(fit.subjects.y))
    if is_parametric:
        run = partial(_of_new_subjects, fit, spec.seed)
        return np.hstack([*executor.map(run, cut(spec.draws, per_block), "Resampling")])
    parts = []
    for block in cut(spec.draws, 16 * _BLOCK_VALUES // size):
        random = generator(spec.seed, "resample", fit.group, block.number)
        counts = random.multinomial(size, np.full(size, 1 / size), block.size)
        # Few subjects can be drawn in only so many ways.
        counts, which = np.unique(counts, axis=0, return_inverse=True)
        refit = partial(_of_drawn_subjects, fit, counts.T * 1.0)
        found = np.hstack([*executor.map(refit, cut(len(counts), per_block), "Resampling")])
        parts.append(found[:, which.ravel()])
    return np.hstack(parts)


@dataclass(frozen=True)
class _Refits:
    """They maximise the likelihood, so their errors are set beside that estimate's."""

    analysis: PopulationAnalysis
    is_parametric: bool
    results: Array

    def of(self, each: Inferred) -> Bootstrapped:
        fit, size = self.analysis.fit, len(self.analysis.fit.effects.layout)
        truth = fit.centre if self.is_parametric else fit.best
        points = np.hstack([truth.point, fit.best.point, self.results[:size]])
        values, slopes = each.quantity.at_with_gradient(points, each.base)
        scale, variances = intervals.PLAIN, np.ones(len(values))
        if each.is_spread:
            scale = intervals.LOG if each.is_sd else intervals.FISHER
        elif each.is_typical:
            own = typical_covariance(fit.best, fit.curve)
            covariances = np.dstack([own, own, self.results[size:].reshape(*own.shape[:2], -1)])
            slopes = slopes[fit.curve]
            variances = (slopes * times(covariances, slopes)).sum(axis=0)
        value, moved = scale.to(np.float64(each.value)), scale.to(values)
        return Bootstrapped(
            estimate=value,
            all_draws=value + (moved[2:] - moved[0]) + (value - moved[1]),
            natural=lambda base: each.natural(scale.back(base)),
            variance=variances[1],
            variances=variances[2:],
            scale=intervals.PLAIN,
            acceleration=None,
            proportion=None,
            quantile=None,
        )

    def hides_the_interval(self, each: Inferred, level: float) -> bool:
        """Refits pile up where a spread collapses, and few subjects understate its error."""
        fit = self.analysis.fit
        if np.isin(each.ends, each.limits).any() or not each.is_spread:
            return each.is_widened or bool(np.isin(each.ends, each.limits).any())
        values = each.quantity.at(self.results[: len(fit.effects.layout)])
        has_collapsed = (
            values < _COLLAPSED * each.value if each.is_sd else np.abs(values) > _NEAR_ONE
        )
        is_few = not self.is_parametric and len(fit.subjects) < _ENOUGH_FOR_SPREADS
        return bool(is_few or has_collapsed.mean() > (1 - level) / 2)


def _judge(estimate: Estimate, each: Bootstrapped, refits: _Refits, level: float) -> None:
    count, failed = each.all_draws.size, int(np.isnan(refits.results[0]).sum())
    subjects = len(refits.analysis.fit.subjects)
    estimate.caution(
        checks.RESAMPLES,
        f"{failed:,} of the {count:,} refits failed, and are left out.",
        failed > checks.RESAMPLES.threshold * count,
    )
    estimate.caution(
        checks.ENOUGH_DRAWS,
        "Too few resamples lie beyond the interval's ends. Raise N.",
        (count - failed) * (1 - level) < 10,
    )
    estimate.caution(
        checks.ENOUGH_DATA,
        f"With only {subjects} subjects to draw, the interval is rough. Try scheme: parametric.",
        not refits.is_parametric and subjects < _FEW_SUBJECTS,
    )


def _summary(refits: _Refits, spec: BootstrapSpec) -> tuple[Summary, dict[str, Bootstrapped]]:
    analysis, fit, kept = refits.analysis, refits.analysis.fit, {}
    good = np.flatnonzero(~np.isnan(refits.results[0]))[:KEPT_DRAWS]
    estimates, reflected = [each.of_group(0) for each in analysis.estimates], {}
    for each, estimate in zip(analysis.inferred, estimates, strict=True):
        if not estimate.is_given[0]:
            continue
        if spec.interval == "auto" and refits.hides_the_interval(each, spec.level):
            estimate.remark("Resampling would hide part of its interval, so that is the fit's.")
            continue
        found = kept[estimate.name] = refits.of(each)
        method = "studentized" if spec.interval == "auto" else spec.interval
        interval = found.interval(method, spec.level)
        bounds = each.natural(np.array(each.limits)) if each.quantity.is_parameter else None
        estimate.set_interval(
            method, *(interval.ends if bounds is None else np.clip(interval.ends, *bounds))
        )
        estimate.se[:], estimate.mc_error[:] = found.se, np.fmax.reduce(interval.errors)
        _judge(estimate, found, refits, spec.level)
        if good.size > 1 and found.variances is not None and not each.is_spread:
            # Turned round the estimate, the refits' errors agree with the interval.
            errors = (found.all_draws - found.estimate) * np.sqrt(found.variance / found.variances)
            reflected[estimate.name] = found.natural(found.estimate - errors[good])
    # A spread that collapses in a refit would be turned into a vast one.
    random = generator(spec.seed, "draws", fit.group)
    draws, typical = matched_draws(analysis, estimates, spec.level, max(good.size, 2), random)
    summary = Summary(
        analysis,
        estimates,
        draws | reflected,
        typical,
        subject_intervals(analysis, spec.level),
        fit.reported.point[: len(fit.effects.own), 0],
        fit.reported.modes[..., 0],
    )
    return summary, kept


def _is_parametric(spec: BootstrapSpec, analysis: PopulationAnalysis) -> bool:
    if spec.scheme != "auto":
        return spec.scheme == "parametric"
    is_doubted = analysis.diagnosis.doubts_variances and spec.noise == "auto"
    return len(analysis.fit.subjects) < _ENOUGH_FOR_TYPICAL and not (
        spec.cluster_column or is_doubted
    )


def bootstrap_subjects(view: CurveView, spec: BootstrapSpec, executor: Executor) -> Findings:
    analyses = analyse_populations(view, SearchSettings(spec.seed, spec.search_N), "auto", executor)
    found: dict[int, Summary | str] = {}
    sentences, panels, records = [], list[Panel](), []
    for group, analysis in analyses.items():
        if isinstance(analysis, str):
            found[group] = analysis
            continue
        is_parametric, label = _is_parametric(spec, analysis), view.model.data.groups.labels[group]
        results = _refits(analysis.fit, spec, is_parametric, executor)
        summary, kept = _summary(_Refits(analysis, is_parametric, results), spec)
        found[group] = summary
        drawn = (
            "new subjects simulated from the fit"
            if is_parametric
            else "whole subjects drawn with replacement"
        )
        sentences.append(f"The model was refitted to {spec.draws:,} sets of {drawn}.")
        for estimate in (each for each in summary.estimates if each.name in kept):
            own, title = kept[estimate.name], draws_title(estimate.name, label)
            panels += [distribution_panel(title, estimate, own, spec.level)][
                : MOST_PANELS - len(panels)
            ]
            for name in _INTERVALS[1:] if spec.interval == "auto" else [spec.interval]:
                records.append(
                    (label, estimate.name, name, *np.concatenate(own.interval(name, spec.level)))
                )
    kind = "studentized" if spec.interval == "auto" else spec.interval
    sentences = [
        *dict.fromkeys(sentences),
        f"Intervals are of the {kind} kind (Davison and Hinkley 1997).",
    ]
    findings = population_findings(view, found, sentences)
    findings.notes += sentences[:-1]
    columns = ["group", "name", "interval", "ci_low", "ci_high", "mc_error_low", "mc_error_high"]
    findings.tables["intervals"] = pd.DataFrame(records, columns=columns).replace(
        [np.inf, -np.inf], np.nan
    )
    if panels:
        caption = "The resampled estimates, with the estimate and its interval."
        findings.charts.append(Chart("bootstrap", caption, panels))
    return findings
