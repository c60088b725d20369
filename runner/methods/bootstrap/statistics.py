"""Statistics of columns, and their influence values."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from runner.distributions.distribution import Distribution
from runner.errors import SettingError
from runner.execution.arrays import Array
from runner.formula.calculus import derivative
from runner.formula.program import Program, evaluate
from runner.formula.reducers import ALL_ROWS, CENTRE, QUANTILE, SUM
from runner.formula.tree import (
    ONE,
    Node,
    apply,
    find,
    number,
    remembered,
    replace,
    rewrite,
    substitute,
    variable,
    walk,
)
from runner.methods.bootstrap.fitted_law import (
    has_influence,
    has_many_values,
    influence_on,
    law_fits,
)
from runner.methods.bootstrap.resamples import Influence, Resample, Structure
from runner.methods.bootstrap.sample import Outcome, Sample
from runner.methods.bootstrap.tail import Tail
from runner.model.scope import is_side
from runner.model.statistic import OfSums, as_mean, as_sums, is_row_level

_JACKKNIFE_GROUPS = 25
_OBSERVED_GROUPS = 400


def _masked(node: Node) -> Node:
    """Make a reducer skip the rows that ALL_ROWS marks as absent."""
    if node.op != "reduce" or node.args[0] is ALL_ROWS:
        return node
    return Node(
        "reduce", (apply("logical_and", node.args[0], ALL_ROWS), *node.args[1:]), node.value
    )


@remembered
def _all_masked(formula: Node) -> Node:
    return rewrite(formula, _masked)


def _leaf_influence(leaf: Node) -> Node:
    if has_influence(leaf):
        return influence_on(leaf)
    condition, values = leaf.args[:2]
    if leaf.value is SUM:
        return values if condition is ALL_ROWS else apply("where", condition, values, 0)
    # A quantile's: (p - 1[x <= q]) / (n * density), with the density from two nearby quantiles.
    p = leaf.args[2].value
    reach = min(p, 1 - p) / 2

    def at(probability: float) -> Node:
        return Node("reduce", (condition, values, number(probability)), QUANTILE)

    count = Node("reduce", (condition, number(1)), SUM)
    below = (apply("less", values, leaf) + apply("less_equal", values, leaf)) / 2
    return (
        apply("where", condition, number(p) - below, 0)
        * (at(p + reach) - at(p - reach))
        / (2 * reach)
        / count
    )


@remembered
def influence_formula(statistic: Node) -> Node | None:
    """By the chain rule, for a function of sums, quantiles and smooth laws; up to a constant."""

    def is_leaf(node: Node) -> bool:
        return node.op == "reduce" or has_influence(node)

    def is_known(leaf: Node) -> bool:
        reducer = leaf.args[0] if has_influence(leaf) else leaf
        is_simple = leaf is not reducer or leaf.value in (SUM, QUANTILE)
        return is_simple and all(map(is_row_level, reducer.args))

    leaves = list(filter(is_leaf, walk(statistic, stop=is_leaf)))
    if not all(map(is_known, leaves)) or any(map(has_many_values, walk(statistic))):
        return None
    stand_ins = {leaf: variable(f"`leaf {place}`") for place, leaf in enumerate(leaves)}
    outer, restore = replace(statistic, stand_ins), {name: leaf for leaf, name in stand_ins.items()}
    terms = (
        replace(derivative(outer, name.value), restore) * _leaf_influence(leaf)
        for leaf, name in stand_ins.items()
    )
    return sum(terms, number(0))


class Statistics(Sample):
    def __init__(
        self,
        formulas: Mapping[str, Node],
        columns: Mapping[str, Array],
        structure: Structure,
        periods: Mapping[str, Array] | None = None,
    ) -> None:
        self.periods = periods or {}
        self.formulas, self.structure, self.names = dict(formulas), structure, list(formulas)
        self.columns = list(columns)
        self.values = np.array([*columns.values()]).reshape(len(columns), structure.size)
        self.inputs = {**columns, **self.periods, ALL_ROWS.value: np.ones(structure.size)}
        self.program = Program([*map(_all_masked, self._centred)])
        self.is_censored = any(map(is_side, columns))
        self.fits_a_law = bool(law_fits(*formulas.values()))
        self.has_residuals = not self.is_censored
        if not all(self._influences):
            self.most_studentized = 2000

    def centre_of(self, reducer: Node) -> float:
        return float(evaluate(reducer, self.inputs).item())

    @cached_property
    def _centred(self) -> list[Node]:
        nodes = walk(*self.formulas.values())
        centres = {
            node: number(self.centre_of(node))
            for node in nodes
            if node.op == "reduce" and node.value is CENTRE
        }
        return [replace(formula, centres) for formula in self.formulas.values()]

    @cached_property
    def _influences(self) -> list[Node | None]:
        return [influence_formula(formula) for formula in self._centred]

    @cached_property
    def _with_influence(self) -> Program:
        formulas = [*self._centred, *(each or number(0) for each in self._influences)]
        return Program([*map(_all_masked, formulas)])

    @cached_property
    def sums(self) -> list[OfSums | None]:
        return [as_sums(formula, self.centre_of) for formula in self.formulas.values()]

    def over_rows(self, formula: Node) -> Array:
        return np.broadcast_to(evaluate(formula, self.inputs), (self.structure.size,))

    def proportion(self, quantity: int) -> tuple[int, int] | None:
        """Hits and trials, if this is the mean of 0/1 data."""
        mean = as_mean(self.formulas[self.names[quantity]])
        if mean is None:
            return None
        values = self.over_rows(mean[1])[self.over_rows(mean[0]) != 0]
        return (int(values.sum()), values.size) if np.isin(values, (0, 1)).all() else None

    def _inputs(self, resample: Resample) -> dict[str, Array]:
        values = resample.values
        if values is None:
            values = self.values.take(resample.rows, axis=1)  # type: ignore[arg-type]
        present = (
            np.ones(values.shape[-1]) if resample.real is None else resample.real.astype(float)
        )
        # Several resamples may stand end to end, as one long series.
        periods = {name: np.resize(each, values.shape[-1]) for name, each in self.periods.items()}
        return dict(zip(self.columns, values, strict=True)) | periods | {ALL_ROWS.value: present}

    def evaluate(self, resample: Resample, influence: bool = False) -> Outcome:
        inputs, size = self._inputs(resample), len(self.names)
        results = (self._with_influence if influence else self.program)(inputs)
        estimates = np.array(
            [np.broadcast_to(each, (resample.count, 1))[:, 0] for each in results[:size]]
        )
        if not influence:
            return Outcome(estimates)
        present = inputs[ALL_ROWS.value]
        series = np.empty((size, resample.count, present.shape[-1]))
        for row, values in zip(series, results[size:], strict=True):
            row[:] = values if resample.real is None else values * present
        if not all(self._influences):
            missing = [place for place, each in enumerate(self._influences) if each is None]
            series[missing] = self._jackknife(inputs, resample)[missing]
        totals = series.sum(axis=-1, keepdims=True) / present.sum(axis=-1, keepdims=True)
        series -= totals if resample.real is None else totals * present
        return Outcome(estimates, Influence(series))

    def _jackknife(self, inputs: dict[str, Array], resample: Resample) -> Array:
        """Leave out each run of rows in turn, and spread its effect over its rows."""
        present = inputs[ALL_ROWS.value]
        size = present.shape[-1]
        observed = resample.count == 1 and self.structure.time is None
        groups = min(
            size,
            _OBSERVED_GROUPS if observed and size > 4 * _JACKKNIFE_GROUPS else _JACKKNIFE_GROUPS,
        )
        if size <= 2 * _JACKKNIFE_GROUPS:
            groups = size
        # Independent rows are dealt out in turn, in case they are sorted.
        dealt = self.structure.time is None and self.structure.cluster is None
        member = np.arange(size) % groups if dealt else np.arange(size) * groups // size
        left_out = np.empty((len(self.names), resample.count, groups))
        for group in range(groups):
            kept = np.flatnonzero(member != group)
            results = self.program(
                {name: values.take(kept, axis=-1) for name, values in inputs.items()}
            )
            for row, values in zip(left_out, results, strict=True):
                row[:, group] = np.ravel(values)
        effects = (left_out.mean(axis=-1, keepdims=True) - left_out) * (groups - 1) / groups
        counts = np.bincount(member)
        return (effects / (np.sqrt(counts) if dealt else counts))[..., member] * present

    def like(self, resample: Resample) -> Statistics:
        inputs = self._inputs(resample.first(1))
        present = inputs.pop(ALL_ROWS.value).ravel() > 0
        columns = {name: inputs[name][0, present] for name in self.columns}
        return Statistics(
            self.formulas, columns, self.structure.of_resample(resample), self.periods
        )

    @cached_property
    def tail(self) -> Tail | None:
        fits = [
            each for each in law_fits(*self.formulas.values()) if each.value.threshold is not None
        ]
        return Tail(fits[0].value, self.over_rows(fits[0].args[1])) if fits else None

    @cached_property
    def is_all_of_one_law(self) -> bool:
        """Whether the quantities see their one column only through a law that is fitted to it."""
        reducers, fits = find("reduce", *self.formulas.values()), law_fits(*self.formulas.values())
        return len(fits) == 1 and reducers == fits and fits[0].args[1].op == "name"

    def of_counted_rows(self, values: Array, counts: Array) -> tuple[Array, Array]:
        """Estimates and their variances, where each value stands for so many independent rows."""
        results = self._with_influence({self.columns[0]: values, ALL_ROWS.value: counts})
        size = len(self.names)
        effects, total = np.array(results[size:]), self.structure.size
        squares = (counts * effects**2).sum(axis=-1) - (counts * effects).sum(axis=-1) ** 2 / total
        return np.array(results[:size])[..., 0], squares * total / (total - 1)

    def fitted_law(self, family: str | None, deviations: Array) -> tuple[Distribution, str]:
        if self.tail is None:
            return super().fitted_law(family, deviations)
        if not np.array_equal(self.values, [self.tail.values]):
            raise SettingError("threshold: a law is drawn for a column itself. Use data.compute.")
        return self.tail.whole_law, self.tail.description

    def _law_is_of(self, deviations: Array) -> tuple[Array, str]:
        return self.values[0], self.columns[0]

    def for_rescaling(self) -> Statistics:
        """Scaling a value is sound only for what is summed, so resample the summands themselves."""
        formulas, columns = {}, dict[str, Array]()
        for name, sums in zip(self.names, self.sums, strict=True):
            if sums is None:
                raise SettingError(
                    "scheme: this one rescales values, which suits means and moments but not "
                    f"'{name}'."
                )
            totals = {}
            for total, summand in zip(sums.names, sums.summands, strict=True):
                column = ONE if summand is ONE else variable(f"`summand {len(columns)}`")
                if summand is not ONE:
                    columns[column.value] = self.over_rows(summand)
                totals[total] = Node("reduce", (ALL_ROWS, column), SUM)
            formulas[name] = substitute(sums.formula, totals)
        return Statistics(formulas, columns, self.structure, self.periods)
