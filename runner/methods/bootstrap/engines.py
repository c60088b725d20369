"""Routes to the resampled estimates, which agree in distribution.

Any statistic can be worked out on whole resamples. A function of sums needs only the resampled
sums, a function of quantiles only a few order statistics, and a tail's law only the excesses.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import combinations_with_replacement

import numpy as np

from runner.distributions.distribution import empirical
from runner.execution import BLOCK_VALUES, Block, Executor, cut, generator
from runner.execution.arrays import Array
from runner.formula.program import Program
from runner.formula.reducers import ALL_ROWS, QUANTILE, between
from runner.formula.tree import ONE, Node, find, replace, variable
from runner.methods.bootstrap.plan import Plan
from runner.methods.bootstrap.refits import Refits
from runner.methods.bootstrap.resamples import Draws
from runner.methods.bootstrap.scheme import Scheme, Urn
from runner.methods.bootstrap.schemes import Wild
from runner.methods.bootstrap.statistics import Statistics
from runner.methods.bootstrap.wild_regression import WildRegression, is_wild_regression
from runner.model.statistic import OfSums, is_row_level

# With less work than this, loading the compiled kernel would take longer than it saves.
_KERNEL_WORK = 3 * 10**6
_KERNEL_BLOCK_DRAWS = 2**22
_WINDOW_PILOT = 300
# With more, blocks shrink so that their memory does not grow.
_QUANTITIES_AT_FULL_BLOCKS = 32


Engine = Callable[[np.random.Generator, Block], Draws]


def _whole_resamples(
    plan: Plan, studentize: bool, random: np.random.Generator, block: Block
) -> Draws:
    studentize &= block.start < plan.sample.most_studentized
    sample, scheme = plan.sample, plan.scheme
    outcome = sample.evaluate(scheme.draw(random, block.size), studentize)
    estimates, influence, points = sample.with_outside_error(outcome, random)
    variances = scheme.variance(influence) + sample.outside_variance if influence else None
    return Draws(estimates, variances, points)


class _Sums:
    def __init__(
        self, sample: Statistics, statistics: list[OfSums], plan: Plan, studentize: bool
    ) -> None:
        self.statistics = statistics
        summands = list(
            dict.fromkeys([ONE, *(each for sums in statistics for each in sums.summands)])
        )
        self.places = [[summands.index(each) for each in sums.summands] for sums in statistics]
        columns = np.array([sample.over_rows(each) for each in summands])
        # Column 0 counts rows. The others are centred, which keeps their products accurate.
        self.centres = np.append(0.0, columns[1:].mean(axis=1))
        self.pairs: list[tuple[int, int]] = []
        if studentize:
            pairs = (
                pair
                for places in self.places
                for pair in combinations_with_replacement(sorted({0, *places}), 2)
            )
            self.pairs = list(dict.fromkeys(pairs))
        centred, scheme = columns - self.centres[:, None], plan.scheme
        if scheme.setting.keeps_baseline:
            rows = [sample.columns.index(each.value) for each in summands[1:]]
            centred[1:] = scheme.setting.deviations[rows]
        urns, self.unit_sums = scheme.urns(centred), scheme.unit_sums(centred)
        self.strata = [[self._prepared(*urn) for urn in stratum] for stratum in urns or ()]
        self.counts_units = not scheme.is_serial

    def _prepared(self, table: Array, draws: int) -> tuple[Array, Urn]:
        """A column that is a multiple of another need not be summed again."""
        size, equal_units = len(table), int((table[0] == table[0, 0]).all())
        needed = [table[place] for place in range(equal_units, size)]
        recipe = np.zeros((size + len(self.pairs), 1 + size + len(self.pairs)))
        recipe[np.arange(size), np.arange(size) + 1 - equal_units] = 1
        recipe[0] *= table[0, 0] * draws if equal_units else 1
        for row, (first, second) in enumerate(self.pairs, start=size):
            if equal_units and first == 0:
                recipe[row] = table[0, 0] * recipe[second]
            else:
                needed.append(table[first] * table[second])
                recipe[row, len(needed)] = 1
        columns = np.array(needed).reshape(len(needed), table.shape[1])
        return recipe[:, : 1 + len(needed)], (np.ascontiguousarray(columns.T), draws)

    def _moments(self, random: np.random.Generator, count: int) -> list[tuple[Array, int]]:
        """For each stratum: the sums and then the pairs' products, and the number of units."""
        if self.unit_sums:
            units = self.unit_sums(random, count)
            products = [np.einsum("bk,bk->b", units[i], units[j]) for i, j in self.pairs]
            return [(np.array([*units.sum(axis=2), *products]), units.shape[2])]
        from runner.methods.bootstrap.resampled_sums import resampled_sums

        by_stratum = []
        for stratum in self.strata:
            parts = (
                recipe[:, :1]
                + np.einsum("rc,cb->rb", recipe[:, 1:], resampled_sums(*urn, count, random))
                for recipe, urn in stratum
            )
            by_stratum.append((np.asarray(sum(parts)), sum(urn[1] for _, urn in stratum)))
        return by_stratum

    def __call__(self, random: np.random.Generator, block: Block) -> Draws:
        size, by_stratum = len(self.centres), self._moments(random, block.size)
        totals = np.sum([moments[:size] for moments, _ in by_stratum], axis=0)
        totals += self.centres[:, None] * totals[0]
        pairs = list(zip(self.statistics, self.places, strict=True))
        estimates = np.array([sums.value(totals[places]) for sums, places in pairs])
        if not self.pairs:
            return Draws(estimates)
        variances = np.zeros_like(estimates)
        for variance, (sums, places) in zip(variances, pairs, strict=True):
            gradient = np.zeros((size, block.size))
            for place, slope in zip(places, sums.gradient(totals[places]), strict=True):
                gradient[place] += slope
            for moments, units in by_stratum:
                gradient[0] = -(gradient[1:] * moments[1:size]).sum(axis=0) / moments[0]
                squares = sum(
                    (1 + (i != j)) * gradient[i] * gradient[j] * product
                    for (i, j), product in zip(self.pairs, moments[size:], strict=True)
                )
                variance += np.maximum(squares, 0) * (
                    units / max(units - 1, 1) if self.counts_units else 1
                )
        return Draws(estimates, variances)


class _OrderStatistics:
    """The k-th smallest of n uniforms is a ratio of gamma sums; it picks a sorted row."""

    def __init__(self, sample: Statistics, leaves: list[Node]) -> None:
        self.ordered = np.sort(sample.over_rows(leaves[0].args[1]))
        self.positions = np.array([leaf.args[2].value for leaf in leaves]) * (len(self.ordered) - 1)
        self.ranks, places = np.unique(
            [np.floor(self.positions), np.ceil(self.positions)], return_inverse=True
        )
        self.places = places.reshape(2, -1)
        stand_ins = {leaf: variable(f"`leaf {place}`") for place, leaf in enumerate(leaves)}
        self.names = [each.value for each in stand_ins.values()]
        self.program = Program(
            [replace(formula, stand_ins) for formula in sample.formulas.values()]
        )

    def __call__(self, random: np.random.Generator, block: Block) -> Draws:
        size = len(self.ordered)
        gaps = np.diff(self.ranks + 1, prepend=0, append=size + 1)
        sums = np.cumsum([random.standard_gamma(gap, block.size) for gap in gaps], axis=0)
        values = self.ordered.take((sums[:-1] * (size / sums[-1])).astype(int), mode="clip")
        below, above = values[self.places]
        quantiles = between(below, above, (self.positions % 1)[:, None])
        return Draws(np.array(self.program(dict(zip(self.names, quantiles, strict=True)))))


def _excesses(sample: Statistics, plan: Plan, random: np.random.Generator, block: Block) -> Draws:
    """Only the values above the threshold are drawn. A last one stands for all the others."""
    tail, size = sample.tail, sample.structure.size
    assert tail
    above = random.binomial(size, tail.share, (block.size, 1))
    is_above = np.arange(above.max() + 1) < above
    law = tail.law if plan.scheme.needs_law else empirical(tail.excesses)
    values = tail.threshold + is_above * law.draw(random, is_above.size).reshape(is_above.shape)
    return Draws(*sample.of_counted_rows(values, np.hstack([is_above[:, :-1], size - above]) * 1.0))


def _as_sums(sample: Statistics, scheme: Scheme) -> list[OfSums]:
    """None at all, unless every one is. Round a baseline, only whole columns' sums will do."""
    statistics = [each for each in sample.sums if each]
    summands = {summand for each in statistics for summand in each.summands} - {ONE}
    are_columns = all(each.op == "name" and each.value in sample.columns for each in summands)
    is_usable = are_columns or not scheme.setting.keeps_baseline
    return statistics if is_usable and len(statistics) == len(sample.sums) else []


def _choose(plan: Plan, total: int, samples: int, studentize: bool) -> tuple[Engine, int]:
    """The engine, and its resamples per block."""
    sample, scheme = plan.sample, plan.scheme
    size = sample.structure.size
    is_raw = not scheme.setting.keeps_baseline or (scheme.needs_law and sample.tail)
    if isinstance(sample, Statistics) and is_raw:
        leaves = find("reduce", *sample.formulas.values())
        of_one_column = (
            len({leaf.args[:2] for leaf in leaves}) == 1 and leaves[0].args[0] is ALL_ROWS
        )
        plain = scheme.is_iid and sample.structure.strata is None and not studentize
        if (
            plain
            and of_one_column
            and all(leaf.value is QUANTILE for leaf in leaves)
            and is_row_level(leaves[0].args[1])
        ):
            return _OrderStatistics(sample, leaves), BLOCK_VALUES // 2
        is_independent = (scheme.is_iid or scheme.needs_law) and sample.structure.strata is None
        if sample.tail and sample.tail.is_smooth and sample.is_all_of_one_law and is_independent:
            return partial(_excesses, sample, plan), BLOCK_VALUES // sample.tail.excesses.size
    is_large = size * total * samples >= _KERNEL_WORK
    if is_large and isinstance(sample, Statistics) and (statistics := _as_sums(sample, scheme)):
        engine = _Sums(sample, statistics, plan, studentize)
        if draws := sum(urn[1] for stratum in engine.strata for _, urn in stratum):
            return engine, min(_KERNEL_BLOCK_DRAWS // draws, BLOCK_VALUES // 4)
        if engine.unit_sums:
            return engine, BLOCK_VALUES * scheme.setting.block_length // (2 * size)
    if isinstance(sample, Refits) and isinstance(scheme, Wild) and is_wild_regression(plan):
        return WildRegression(sample, scheme, studentize), max(_KERNEL_BLOCK_DRAWS // size, 64)
    return partial(_whole_resamples, plan, studentize), BLOCK_VALUES // scheme.width


def _run_block(engine: Engine, seed: int, stream: tuple[int, ...], block: Block) -> Draws:
    return engine(generator(seed, "resample", *stream, block.number), block)


def _window_bias(
    plan: Plan, variances: Array, stream: tuple[int, ...], executor: Executor
) -> Array:
    """Windows understate the data's variance. Pivots make up for that only if theirs do too."""
    engine = partial(_whole_resamples, plan, True)
    run = partial(_run_block, engine, plan.scheme.setting.seed, (0, *stream))
    pilot = executor.map(run, cut(_WINDOW_PILOT, BLOCK_VALUES // plan.scheme.width), "Resampling")
    by_windows = np.hstack([each.variances for each in pilot if each.variances is not None])
    ratio = by_windows.mean(axis=1, keepdims=True) / variances.mean(axis=1, keepdims=True)
    return np.where(np.isfinite(ratio), ratio, 1.0)


def resample(
    plan: Plan,
    total: int,
    studentize: bool,
    stream: tuple[int, ...],
    executor: Executor,
    samples: int = 1,
) -> Draws:
    """`samples` is how many such samples the run has, which together may repay a kernel."""
    engine, per_block = _choose(plan, total, samples, studentize)
    per_block //= -(-len(plan.sample.names) // _QUANTITIES_AT_FULL_BLOCKS)
    run = partial(_run_block, engine, plan.scheme.setting.seed, stream)
    fields = zip(*executor.map(run, cut(total, per_block), "Resampling"), strict=True)
    kept = [[part for part in field if part is not None] for field in fields]
    draws = Draws(*(np.concatenate(parts, axis=1) if parts else None for parts in kept))  # type: ignore[arg-type]
    if isinstance(engine, _Sums) and plan.scheme.uses_windows and draws.variances is not None:
        draws.variances[:] *= _window_bias(plan, draws.variances, stream, executor)
    return draws
