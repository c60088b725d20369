"""Method `mcmc`: sample the posterior of a model's parameters."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from runner.config.keys.mcmc import McmcSpec
from runner.errors import InputError
from runner.execution import Executor, generator
from runner.execution.arrays import Array
from runner.formula.parse import parse
from runner.formula.program import evaluate
from runner.inference.drawing import curve_charts
from runner.inference.verdicts import flag_serial_residuals
from runner.inference.view import Band, CurveView
from runner.methods.mcmc.chains import Chains, sample
from runner.methods.mcmc.charts import posterior_charts
from runner.methods.mcmc.noise import ROOT_WEIGHT, Noise
from runner.methods.mcmc.priors import Prior
from runner.methods.mcmc.start import Target, Targets
from runner.methods.mcmc.summary import Marginal, marginals
from runner.model.observations import observations
from runner.model.problem import Problem
from runner.model.quantities import quantities
from runner.model.scope import located
from runner.optimize.fit import Fitting
from runner.optimize.solve import SearchSettings
from runner.results.charts import thinned
from runner.results.findings import (
    KEPT_DRAWS,
    NO_ROWS,
    Estimate,
    Findings,
    draws_title,
    estimate_columns,
    stacked,
)

_BAND_DRAWS = 1000


def _sample(spec: McmcSpec, target: Target, executor: Executor) -> tuple[Chains, list[Marginal]]:
    chains = sample(
        target.posterior, target.start, spec.draws, (spec.seed, max(target.layout)), executor
    )
    return chains, marginals(target, chains, spec.level)


class PosteriorSampler:
    def __init__(self, problem: Problem[McmcSpec]) -> None:
        spec, model = problem.spec, problem.equations
        self.spec, priors = spec, {}
        if spec.cluster or spec.loss != "squared":
            raise InputError(
                "mcmc has no cluster or loss. Use group for subjects, and likelihood: student_t "
                "against outliers."
            )
        for name in model.unknowns:
            with located(f"parameters.{name}"):
                priors[name] = Prior.of(model.parameters[name])
            model.parameters[name] = priors[name].for_fitting()
        # The least-squares start cannot use a sigma that is itself unknown.
        estimated = isinstance(spec.sigma, str) and any(
            model.parameters[n].value is None
            for n in parse(spec.sigma).names & model.parameters.keys()
        )
        data = observations(
            replace(problem, spec=spec.model_copy(update={"sigma": None})) if estimated else problem
        )
        settings = SearchSettings(spec.seed, spec.search_N)
        self.fitting = Fitting(
            model, data, settings, bool(spec.sigma) and not estimated, spec.shared
        )
        coordinates = self.fitting.form.coordinates
        self.noise = Noise(spec, model, data, coordinates.names)
        self.noise.scale = coordinates.formula(self.noise.scale)
        data.y = self.noise.shares
        self.targets = Targets(
            self.fitting, self.noise, priors, quantities(model, coordinates, spec), spec.seed
        )
        self.view = CurveView(spec, self.fitting)

    def run(self, executor: Executor) -> Findings:
        fitting, data = self.fitting, self.fitting.data
        targets: list[Target] = []
        rows: list[tuple[int, Estimate]] = []
        refused = [(group, NO_ROWS) for group in np.flatnonzero(data.sizes == 0).tolist()]
        fitted = np.full(len(data.y), np.nan)
        for fit in fitting.map(fitting.fit, executor):
            fitting.check_evaluable(fit)
            fitting.place_fitted(fit, fitted)
            for each in self.targets.of(fit):
                if isinstance(each, Target):
                    targets.append(each)
                else:
                    refused.append(each)
        outcomes = list(executor.map_nested(partial(_sample, self.spec), targets, "Sampling"))
        found = sorted((each for _, own in outcomes for each in own), key=lambda each: each.group)
        for group, reason in refused:
            rows += [
                (group, Estimate.withheld(name, reason)) for name in fitting.form.coordinates.names
            ]
        rows = sorted(
            [*((each.group, each.estimate) for each in found), *rows], key=lambda row: row[0]
        )
        labels = np.append(data.groups.labels, "")
        estimates = stacked(
            [estimate_columns([estimate], [labels[group]]) for group, estimate in rows]
        )
        findings = Findings(
            data.groups.with_parts(estimates),
            self._describe([each for each, _ in outcomes]),
            list(data.notes),
            dict(data.tables),
        )

        flag_serial_residuals(fitting, self.spec.time, fitted, findings)

        titles = [draws_title(each.estimate.name, labels[each.group]) for each in found]
        records = [
            (labels[e.group], e.estimate.name, e.prior, np.median(e.draws), *e.diagnosis[:3])
            for e in found
        ]
        findings.tables["diagnostics"] = pd.DataFrame(
            records, columns=["group", "name", "prior", "median", "r_hat", "ess_bulk", "ess_tail"]
        )
        if found:
            chains, steps = found[0].draws.shape
            kept = thinned(steps, max(4 * KEPT_DRAWS // chains, 1))
            index = {
                "chain": np.repeat(np.arange(chains), kept.size),
                "draw": np.tile(kept, chains),
            }
            findings.tables["draws"] = pd.DataFrame(
                index
                | {
                    title: each.draws[:, kept].ravel()
                    for title, each in zip(titles[:100], found, strict=False)
                }
            )
        bands = {
            group: band
            for target, (chains_, _) in zip(targets, outcomes, strict=True)
            for group, band in self._bands(target, chains_).items()
        }
        if bands:
            findings.tables["curve"] = self.view.band_table(bands)
        findings.charts = [
            *curve_charts(self.view, bands, fitted),
            *posterior_charts(found, titles),
        ]
        return findings

    def _bands(self, target: Target, chains: Chains) -> dict[int, Band]:
        """The median curve, its credible band, and the posterior predictive band."""
        posterior, view, data = target.posterior, self.view, self.fitting.data
        z = chains.draws.reshape(len(chains.draws), -1)
        inputs = posterior.inputs(posterior.natural(z[:, thinned(z.shape[1], _BAND_DRAWS)]))
        point, tail, bands = np.array(list(inputs.values())), (1 - self.spec.level) / 2, {}
        for group, rows in target.layout.items():
            for line in view.drawn_lines(group)[:, None]:
                x = view.grid(line, 60)
                curves = view.along(line, x).fitted(point[rows])
                typical = {
                    name: np.median(values[data.rows_of(group)])
                    for name, values in self.noise.columns.items()
                }
                values = typical | view.columns_along(line, x) | inputs
                values[ROOT_WEIGHT.value] = np.sqrt(view.weight_along(line, x, curves))
                scale, trials = (
                    evaluate(each, values) for each in (self.noise.scale, self.noise.trials)
                )
                new = self.noise.likelihood.draw(
                    generator(self.spec.seed, "predictive", group),
                    curves,
                    scale,
                    np.median(trials),
                    self.spec.df,
                )
                bands[line[0]] = Band(
                    x[:, 0],
                    *_quantiles(curves, [0.5, tail, 1 - tail]),
                    *_quantiles(new, [tail, 1 - tail]),
                )
        return bands

    def _describe(self, runs: list[Chains]) -> list[str]:
        sentences = [
            f"The likelihood was {self.spec.likelihood}, and the priors were those listed."
        ]
        for chains in runs[:1]:
            count, steps = chains.draws.shape[1:]
            sentences.append(
                f"{count} Metropolis-Hastings chains were started from the global least-squares "
                "fit and adapted in "
                f"warm-up, and each gave {steps:,} "
                f"draws{f' (one step in {chains.thin})' * (chains.thin > 1)}."
            )
        return [
            *sentences,
            "Estimates are posterior means with central credible intervals; mixing was judged by "
            "rank-normalised R-hat and effective sample size (Vehtari et al. 2021).",
        ]


def _quantiles(values: Array, shares: list[float]) -> Array:
    return np.sort(values, axis=1)[:, (np.array(shares) * values.shape[1]).astype(int)].T
