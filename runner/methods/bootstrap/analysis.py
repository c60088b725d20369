"""Bootstrap one sample: plan, resample, and choose each quantity's interval."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from runner.config.keys.bootstrap import BOOTSTRAP_INTERVALS, BootstrapSpec
from runner.errors import SettingError
from runner.execution import Executor, generator
from runner.execution.arrays import Array
from runner.formula.functions import ALIASES
from runner.formula.parse import parse
from runner.formula.reducers import QUANTILE, UserReducer
from runner.formula.tree import walk
from runner.methods.bootstrap import intervals
from runner.methods.bootstrap.censoring import KAPLAN_MEIER_QUANTILE
from runner.methods.bootstrap.engines import resample
from runner.methods.bootstrap.intervals import Bootstrapped
from runner.methods.bootstrap.plan import make_plan
from runner.methods.bootstrap.refits import Refits
from runner.methods.bootstrap.resamples import Draws, Resample, run_starts
from runner.methods.bootstrap.sample import Sample
from runner.methods.bootstrap.scheme import Scheme
from runner.methods.bootstrap.statistics import Statistics
from runner.model.statistic import as_quantile, uses_extreme

_SCALES = {
    "corr": intervals.FISHER,
    "var": intervals.VARIANCE,
    "sd": intervals.DEVIATION,
    "geomean": intervals.LOG,
    "iqr": intervals.LOG,
}
# Beyond this many rows, BCa does as well as a jackknife inside every resample.
_MOST_JACKKNIFED_ROWS = 200
_POOLED_VALUES = 2**19
_MOST_AT_A_BOUND = 0.05
# Signs on fewer rows than this make too few patterns: such intervals covered 83 to 89%.
_LEAST_ROWS_FOR_SIGNS = 2.5


class Analysis:
    """Everything that can be settled, or refused, before any resampling."""

    def __init__(self, spec: BootstrapSpec, sample: Sample) -> None:
        self.spec, self.original = spec, sample
        self.estimates, influence, _ = sample.evaluate(sample.itself(), influence=True)
        assert influence is not None
        self.influence = influence
        self.plan = make_plan(spec, sample, influence)
        self.variances = (self.plan.scheme.observed_variance(influence) + sample.outside_variance)[
            :, 0
        ]
        self.quantities = range(len(sample.names))
        named = spec.interval not in ("auto", "calibrated")
        self.preferred = [spec.interval if named else self._preferred(q) for q in self.quantities]
        self.studentize = "studentized" in self.preferred
        for quantity in self.quantities if named else ():
            if not self._describe(quantity, Draws(self.estimates, self.estimates)).applies(
                spec.interval
            ):
                needs = {
                    "bca": "independent rows or clusters",
                    "order": "a quantile of independent rows",
                }
                raise SettingError(
                    f"interval: {spec.interval} does not apply to '{sample.names[quantity]}', as "
                    f"it needs {needs.get(spec.interval, 'the mean of independent 0/1 rows')}. Use "
                    "auto."
                )

    @cached_property
    def statistics(self) -> Statistics | None:
        return self.original if isinstance(self.original, Statistics) else None

    @property
    def _is_plain(self) -> bool:
        """Whether the rows are taken as independent draws from one population."""
        scheme = self.plan.scheme
        return scheme.is_iid and not scheme.setting.keeps_baseline

    def _proportion(self, quantity: int) -> tuple[int, int] | None:
        return self.statistics.proportion(quantity) if self.statistics and self._is_plain else None

    def _quantile(self, quantity: int) -> tuple[Array, float] | None:
        sample = self.statistics
        found = (
            as_quantile(sample.formulas[sample.names[quantity]])
            if sample and self._is_plain
            else None
        )
        if not (sample and found and 0 < found[2] < 1):
            return None
        return np.sort(sample.over_rows(found[1])[sample.over_rows(found[0]) != 0]), found[2]

    def is_extreme(self, quantity: int) -> bool:
        sample = self.statistics
        return bool(sample and uses_extreme(sample.formulas[sample.names[quantity]]))

    def rests_on_few_rows(self, quantity: int) -> bool:
        """Whether a model's default scheme has too few residuals that matter to this quantity."""
        spec, weights = self.spec, self.influence.weights
        is_default = spec.scheme == spec.interval == spec.noise == "auto"
        if weights is None or self.statistics or spec.cluster_column or spec.time or not is_default:
            return False
        squares = weights[quantity, 0] ** 2
        return bool(squares.sum() ** 2 < _LEAST_ROWS_FOR_SIGNS * (squares**2).sum())

    def is_rough(self, quantity: int) -> bool:
        """Whether it hangs on a few order statistics, as a median does."""
        sample = self.statistics
        if sample is None:
            return False
        reducers = [
            node.value
            for node in walk(sample.formulas[sample.names[quantity]])
            if node.op == "reduce"
        ]
        if not any(isinstance(each, UserReducer) for each in reducers):
            return QUANTILE in reducers or KAPLAN_MEIER_QUANTILE in reducers
        effects = self.influence.series[quantity, 0]
        distinct = np.unique(np.round(effects / (np.abs(effects).max() or 1), 9)).size
        return bool(distinct < min(np.unique(sample.values[0]).size / 2, 8))

    def _preferred(self, quantity: int) -> str:
        sample, scheme = self.original, self.plan.scheme
        if self._proportion(quantity):
            return "exact"
        if self._quantile(quantity):
            return "order"
        if self.is_extreme(quantity):
            return "basic"
        costly = np.isfinite(sample.most_studentized)
        # Seasons make a density lumpy, and a quantile's standard error with it.
        pivots_help = (scheme.is_serial and not scheme.keeps_seasons) or scheme.generates
        if self.is_rough(quantity) and (costly or not pivots_help):
            return "percentile"
        if costly and sample.structure.size > _MOST_JACKKNIFED_ROWS and not self.plan.is_serial:
            return "bca"
        return "studentized"

    def _scale(self, quantity: int) -> intervals.Scale:
        sample, estimate = self.statistics, self.estimates[quantity, 0]
        text = self.spec.statistics.get(self.original.names[quantity])
        if sample is None or text is None:
            return intervals.PLAIN
        call = parse(text)
        name = call.value.lower() if call.op == "call" else ""
        scale = (
            intervals.LOGIT
            if sample.proportion(quantity)
            else _SCALES.get(ALIASES.get(name, name), intervals.PLAIN)
        )
        return scale if np.isfinite(scale.to(estimate)) else intervals.PLAIN

    def _acceleration(self, quantity: int) -> float | None:
        """A sixth of the skewness of the jackknife's effects (Efron, 1987)."""
        if self.plan.is_serial:
            return None
        sample, structure = self.statistics, self.original.structure
        effects, strata = self.influence.terms[quantity, 0], run_starts(structure.strata)
        units = (
            run_starts(structure.strata, structure.cluster)
            if structure.cluster is not None
            else None
        )
        if sample and (sums := sample.sums[quantity]):
            rows = np.array([sample.over_rows(each) for each in sums.summands])
            rows = rows if units is None else np.add.reduceat(rows, units, axis=1)
            effects = -sums.value(rows.sum(axis=1, keepdims=True) - rows)
        elif units is not None:
            effects = np.add.reduceat(effects, units)
        parts = np.split(effects, (strata if units is None else np.searchsorted(units, strata))[1:])
        effects = np.concatenate([(part - part.mean()) * (1 - 1 / len(part)) for part in parts])
        squares = effects * effects
        return float(np.nan_to_num((squares * effects).sum() / (6 * squares.sum() ** 1.5)))

    def _describe(self, quantity: int, draws: Draws) -> Bootstrapped:
        return Bootstrapped(
            estimate=float(self.estimates[quantity, 0]),
            all_draws=draws.estimates[quantity],
            natural=partial(self.original.natural, quantity),
            variance=float(self.variances[quantity]),
            variances=None if draws.variances is None else draws.variances[quantity],
            scale=self._scale(quantity),
            acceleration=self._acceleration(quantity),
            proportion=self._proportion(quantity),
            quantile=self._quantile(quantity),
        )

    def population_values(self, scheme: Scheme, draws: Array) -> Array:
        """Each statistic's true value in the population that a generating scheme draws from."""
        sample, size = self.plan.sample, self.original.structure.size
        if self.statistics and self.statistics.is_all_of_one_law and scheme.needs_law:
            return self.estimates[:, 0]
        count = min(_POOLED_VALUES // size, 2000)
        means = (
            np.nanmean(np.where(np.isfinite(draws), draws, np.nan), axis=1)
            if np.isfinite(draws).any(axis=1).all()
            else draws[:, 0]
        )
        if count < 20:
            return means
        drawn = scheme.draw(generator(self.spec.seed, "population"), count)
        assert drawn.values is not None
        pooled = sample.evaluate(
            Resample(values=drawn.values.reshape(len(drawn.values), 1, -1))
        ).estimates[:, 0]
        each = np.ma.masked_invalid(sample.evaluate(drawn).estimates)
        bias = (each.mean(axis=1) - pooled).filled(np.nan)
        # A total, or an extreme, changes with the sample's size and so has no such value.
        return means - np.where(np.abs(bias) < 1.5 * each.std(axis=1).filled(np.nan), bias, 0.0)

    def run(
        self, total: int, stream: tuple[int, ...], executor: Executor, samples: int = 1
    ) -> Resampled:
        draws, scheme = (
            resample(self.plan, total, self.studentize, stream, executor, samples),
            self.plan.scheme,
        )
        if self.statistics and scheme.generates:
            # Errors are measured from the truth of the simulated population, not from the estimate.
            truths = self.population_values(scheme, draws.estimates)
            for quantity in self.quantities:
                scale = self._scale(quantity)
                shift = scale.to(self.estimates[quantity, 0]) - scale.to(truths[quantity])
                if np.isfinite(shift) and not self.is_extreme(quantity):
                    before = draws.estimates[quantity].copy()
                    draws.estimates[quantity] = scale.back(scale.to(before) + shift)
                    if draws.variances is not None:
                        stretch = scale.slope(before) / scale.slope(draws.estimates[quantity])
                        draws.variances[quantity] *= (
                            np.broadcast_to(stretch, before.shape)[: draws.variances.shape[1]] ** 2
                        )
        return Resampled(self, [self._describe(q, draws) for q in self.quantities], draws.points)


@dataclass(frozen=True)
class Resampled:
    analysis: Analysis
    quantities: list[Bootstrapped]
    points: Array | None

    def tabulated(self, quantity: int) -> list[str]:
        named = self.analysis.spec.interval
        if named not in ("auto", "calibrated"):
            return [named]
        return [name for name in BOOTSTRAP_INTERVALS if self.quantities[quantity].applies(name)]

    def preferred(self, quantity: int) -> str:
        """Simulated refits that stop at a bound have errors that make poor pivots."""
        analysis, preferred = self.analysis, self.analysis.preferred[quantity]
        is_open = preferred == "studentized" != analysis.spec.interval
        if is_open and isinstance(analysis.original, Refits) and analysis.plan.scheme.needs_law:
            assert self.points is not None
            if analysis.original.share_at_a_bound(self.points) > _MOST_AT_A_BOUND:
                return "bca"
        return preferred

    def headline(self, quantity: int) -> str:
        """The preferred interval or, if too many resamples have no spread, the next best."""
        spec, preferred = self.analysis.spec, self.preferred(quantity)
        if preferred != "studentized" or spec.interval == "studentized":
            return preferred
        ends = self.quantities[quantity].interval(preferred, spec.level).ends
        usable = np.isfinite(ends).all() and ends[0] < ends[1]
        return preferred if usable else "percentile"
