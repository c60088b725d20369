"""Measure the intervals' real coverage, on data simulated to be like the user's."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from runner.config.keys.bootstrap import BOOTSTRAP_INTERVALS
from runner.distributions.family import make_distribution
from runner.distributions.fitting import maximum_likelihood
from runner.errors import InputError
from runner.execution import SERIAL, Block, Executor, cut, generator
from runner.execution.arrays import Array
from runner.methods.bootstrap.analysis import Analysis, Resampled
from runner.methods.bootstrap.plan import make_plan
from runner.methods.bootstrap.scheme import Scheme

INNER_RESAMPLES = 999
_FAMILIES = ("normal", "lognormal", "gamma", "weibull", "gumbel")
# The least share of the sorted data's variance that a family's quantiles must explain.
_LEAST_FIT = 0.8
# Tail areas, as multiples of the nominal one, among which the calibrated interval is sought.
_TAIL_FACTORS = np.geomspace(4, 1 / 32, 22)


@dataclass(frozen=True)
class Coverage:
    process: str
    data_sets: int
    # By quantity: the share of data sets that each interval covered.
    shares: list[dict[str, float]]
    # By quantity: the nominal level at which the headline interval covers as it should.
    calibrated_levels: list[float]


def _best_family(values: Array) -> str | None:
    """A sample cannot show its own unseen tail, so a family that fits is the sterner test."""
    ordered, fits = np.sort(values), {}
    places = (np.arange(len(values)) + 0.5) / len(values)
    for family in _FAMILIES if np.unique(ordered).size > 0.8 * len(values) else ():
        try:
            law = make_distribution(family, maximum_likelihood(family).fit_column(values, ""))
        except InputError:
            continue
        fits[family] = 1 - np.mean((ordered - law.from_uniform(places)) ** 2) / ordered.var()
    best = max(fits, key=fits.__getitem__, default=None)
    return best if best and fits[best] >= _LEAST_FIT else None


def _world(analysis: Analysis) -> tuple[Scheme, str]:
    """The process is chosen from the data alone, so that a poor scheme is found out."""
    spec, sample = analysis.spec, analysis.original
    changes: dict[str, object] = {"scheme": "auto", "block_length": None, "detrend": "auto"}
    structure = sample.structure
    if structure.time is None and analysis.plan.is_serial:
        changes["scheme"] = "sieve" if sample.has_residuals else "circular"
    elif not sample.trend and len(sample.values) == 1 and structure.is_plain:
        changes["distribution"] = spec.distribution or _best_family(sample.values[0])
    plan = make_plan(spec.model_copy(update=changes), sample, analysis.influence)
    return plan.scheme, " ".join(
        [f"{plan.scheme.summary.capitalize()[0]}{plan.scheme.summary[1:]}.", *plan.reasons[1:]]
    )


def _trials(
    resampled: Resampled,
    world: Scheme,
    levels: Array,
    stream: tuple[int, ...],
    block: Block,
) -> Array:
    """Ends by data set, quantity, interval (each name, then each level tried) and side."""
    analysis, spec = resampled.analysis, resampled.analysis.spec
    ends = np.full(
        (block.size, len(resampled.quantities), len(BOOTSTRAP_INTERVALS) + len(levels) + 1, 2),
        np.nan,
    )
    for trial, number in zip(ends, range(block.start, block.start + block.size), strict=True):
        data = world.draw(generator(spec.seed, "coverage", *stream, number), 1)
        try:
            again = Analysis(spec, analysis.original.like(data)).run(
                min(spec.draws, INNER_RESAMPLES), (*stream, number), SERIAL
            )
        except InputError:
            continue
        for quantity, (rows, each) in enumerate(zip(trial, again.quantities, strict=True)):
            for name in again.tabulated(quantity):
                rows[BOOTSTRAP_INTERVALS.index(name)] = each.interval(name, spec.level).ends
            headline = again.headline(quantity)
            rows[len(BOOTSTRAP_INTERVALS) : -1] = [
                each.interval(headline, level).ends for level in levels
            ]
            rows[-1] = each.estimate
    return ends


def measure_coverage(
    resampled: Resampled, data_sets: int, stream: tuple[int, ...], executor: Executor
) -> Coverage:
    analysis, level = resampled.analysis, resampled.analysis.spec.level
    world, process = _world(analysis)
    levels = np.maximum(1 - (1 - level) * _TAIL_FACTORS, 0.01)
    trials = partial(_trials, replace(resampled, points=None), world, levels, stream)
    ends = np.concatenate(list(executor.map(trials, cut(data_sets, 10), "Checking coverage")))
    truths = np.array([each.value for each in resampled.quantities])
    if analysis.statistics and world.generates:
        truths = analysis.population_values(world, ends[:, :, -1, 0].T)
    low, high, truth = ends[..., 0], ends[..., 1], truths[:, None]
    # An end that is missing on one side leaves that side open.
    covered = (~(low > truth) & ~(high < truth) & ~np.isnan(ends).all(axis=-1)).mean(axis=0)
    shares, calibrated = [], []
    for quantity, row in enumerate(covered):
        shares.append(
            {
                name: float(row[BOOTSTRAP_INTERVALS.index(name)])
                for name in resampled.tabulated(quantity)
            }
        )
        by_level = np.maximum.accumulate(row[len(BOOTSTRAP_INTERVALS) : -1])
        calibrated.append(float(np.interp(level, by_level + 1e-9 * levels, levels, right=np.nan)))
    return Coverage(process, data_sets, shares, calibrated)
