"""Cut the data into the samples that the statistics are resampled on."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from runner.config.keys.bootstrap import BootstrapSpec
from runner.data.repeats import repeat_marks
from runner.errors import InputError
from runner.execution.arrays import Array
from runner.formula.calls import is_label_test, unreduced_names
from runner.formula.functions import ALIASES
from runner.formula.parse import parse
from runner.formula.reducers import REDUCERS
from runner.formula.tree import Node, find, rewrite, variable, walk
from runner.methods.bootstrap.periods import with_periods_in_place
from runner.methods.bootstrap.resamples import Structure
from runner.methods.bootstrap.schemes import SCHEMES
from runner.methods.bootstrap.statistics import Statistics
from runner.model.equations import FITTED
from runner.model.problem import Problem
from runner.model.rows import Groups, check_sizes, complete_rows, data_columns, groups_of, over_rows
from runner.model.scope import Scope, is_side

# With no curve to repeat, a column of fewer labels is a trait, such as sex, and marks no units.
_LEAST_SITES = 5


@dataclass(frozen=True)
class Design:
    """The groups, strata, clusters and times of all the table's rows."""

    groups: Groups
    strata: Groups | None
    cluster: Groups | None
    time: dict[str, Array]
    season: int | None

    @classmethod
    def of(cls, problem: Problem[BootstrapSpec]) -> Design:
        spec, table = problem.spec, problem.table
        time = (
            [table.require(spec.time, "time")]
            if spec.time
            and (
                not problem.equations.ode.rates
                or spec.scheme not in ("auto", "wild", "iid", "pairs", "residual")
            )
            else []
        )
        groups = groups_of(table, spec.group, "group")
        times = {name: table.numbers(name, is_time=True) for name in time}
        if spec.season and not times:
            # A row that lacks a value still holds its place in the cycle.
            times = {
                "`row`": pd.Series(groups.codes).groupby(groups.codes).cumcount().to_numpy(float)
                + 1
            }
        return cls(
            groups,
            groups_of(table, spec.strata, "strata") if spec.strata else None,
            groups_of(table, [spec.cluster_column], "cluster") if spec.cluster_column else None,
            times,
            spec.season,
        )

    @property
    def labellings(self) -> list[Groups]:
        return [each for each in (self.strata, self.cluster) if each is not None]

    def arranged(self, rows: Array, arms: Array | None = None) -> tuple[Array, Structure]:
        """The order that sorts these rows, and their structure in that order."""
        strata, cluster = (
            each if each is None else each.codes[rows] for each in (self.strata, self.cluster)
        )
        time = next((values[rows] for values in self.time.values()), None)
        if (
            arms is not None
            and cluster is not None
            and len(set(zip(arms, cluster, strict=True))) > len(set(cluster))
        ):
            arms = None  # each cluster has rows in several arms, so it must be drawn whole
        if arms is not None:
            strata = arms if strata is None else strata * (arms.max() + 1) + arms
        keys = [each for each in (time, cluster, strata) if each is not None]
        order = np.lexsort(keys) if keys else np.arange(len(rows))
        return order, Structure(
            len(rows), None if cluster is not None else time, strata, cluster, self.season
        ).take(order)


def check_statistic(statistic: Node, problem: Problem[BootstrapSpec]) -> None:
    if unreduced_names(statistic) or not find("reduce", statistic):
        raise InputError("it must reduce the rows to one number, as mean(x) or corr(x, y) do.")
    if unknown := statistic.names & set(problem.equations.unknowns):
        name = min(unknown)
        raise InputError(
            f"'{name}' is not fixed. A statistic uses either columns or fitted parameters."
        )
    if FITTED.value in statistic.names:
        raise InputError("'fitted' is a model's own value, for sigma and weights.")
    if find("over_time", statistic):
        raise InputError("a time reducer needs method: simulate.")


def _are_separate(text: str, columns: dict[str, Array], paired: bool | None) -> bool:
    """Whether its columns are samples side by side: each reduced alone, and of unequal length."""
    calls = _reducer_calls(parse(text))
    if (
        paired
        or len(columns) < 2
        or any(len(call.names) != 1 or len(call.args) != len(_positional(call)) for call in calls)
    ):
        return False
    lengths = [int(np.isfinite(values).sum()) for values in columns.values()]
    ends_early = all(
        np.isnan(values[length:]).all()
        for values, length in zip(columns.values(), lengths, strict=True)
    )
    return (
        bool(calls)
        and min(lengths) > 0
        and (paired is False or (ends_early and max(lengths) - min(lengths) > 1))
    )


def _positional(call: Node) -> list[Node]:
    return [arg for arg in call.args if arg.op != "keyword"]


def _reducer_calls(parsed: Node) -> list[Node]:
    return [
        node
        for node in walk(parsed)
        if node.op == "call" and ALIASES.get(node.value.lower(), node.value.lower()) in REDUCERS
    ]


def _side_by_side(
    text: str, scope: Scope, columns: dict[str, Array]
) -> tuple[Node, dict[str, Array], Array, Array]:
    """Put separate samples one under the other: the statistic, its columns, their rows and arms."""
    rows = [np.flatnonzero(~np.isnan(values)) for values in columns.values()]
    arms, every = (
        np.repeat(np.arange(len(rows)), [len(each) for each in rows]),
        np.concatenate(rows),
    )
    stacked = {
        name: np.where(arms == arm, values[every], np.nanmean(values))
        for arm, (name, values) in enumerate(columns.items())
    }
    marks = {name: variable(f"`in {name}`") for name in columns}
    stacked |= {mark.value: (arms == arm).astype(float) for arm, mark in enumerate(marks.values())}

    def within_arm(node: Node) -> Node:
        if node not in _reducer_calls(node):
            return node
        (column,) = scope.bind(
            variable(min(node.names - stacked.keys() or node.names & columns.keys()))
        ).names
        return Node("call", (*node.args, Node("keyword", (marks[column],), "where")), node.value)

    statistic = scope.bind(
        rewrite(parse(text), within_arm), {mark.value: mark for mark in marks.values()}
    )
    return statistic, stacked, every, arms


def _arms(statistic: Node, columns: dict[str, Array], size: int) -> Array | None:
    """Rows told apart by a label are samples of fixed size, so each is resampled within itself."""
    conditions = {leaf.args[0] for leaf in walk(statistic) if leaf.op == "reduce"}

    def is_label(condition: Node) -> bool:
        nodes = walk(condition, stop=lambda node: node.op in ("equal", "not_equal"))
        return all(
            is_label_test(n) or n.op in ("equal", "not_equal") or n.op.startswith("logical")
            for n in nodes
        )

    if not all(map(is_label, conditions)):
        return None
    ordered = [leaf.args[0] for leaf in walk(statistic) if leaf.op == "reduce"]
    marks = np.array([over_rows(each, columns, size) != 0 for each in dict.fromkeys(ordered)])
    return pd.MultiIndex.from_arrays(list(marks)).factorize()[0]


class StatisticSamples:
    """Statistics that use the same rows are resampled together, so their draws stay paired."""

    def __init__(
        self, problem: Problem[BootstrapSpec], design: Design, statistics: dict[str, Node]
    ) -> None:
        self.problem, self.design, self.notes = problem, design, list[str]()
        self.sets: dict[object, tuple[dict[str, Node], dict[str, Array], Array, Array | None]] = {}
        time = next(iter(design.time), None)
        self.columns = data_columns(problem.equations.scope, statistics.values(), time)
        for name, statistic in statistics.items():
            self._add(name, statistic)
        self.notes = list(dict.fromkeys(self.notes))

    @property
    def _is_serial(self) -> bool:
        spec = self.problem.spec
        kind = SCHEMES.get(spec.scheme)
        return bool(spec.time or spec.season or spec.block_length or (kind and kind.is_serial))

    def _add(self, name: str, statistic: Node) -> None:
        spec, design = self.problem.spec, self.design
        columns = {key: values for key, values in self.columns.items() if key in statistic.names}
        censored = self.problem.equations.scope.censored
        readings = {key: each for key, each in columns.items() if not is_side(key)}
        if (
            not self._is_serial
            and name in spec.statistics
            and _are_separate(spec.statistics[name], readings, spec.paired)
        ):
            self.notes.append(
                f"{' and '.join(readings)} were taken as separate samples, not as pairs (see "
                "paired)."
            )
            if len(readings) < len(columns):
                raise InputError(
                    f"statistics.{name}: separate samples with censored readings must stand in one "
                    'column, as in mean(x, where=site == "A") - mean(x, where=site == "B").'
                )
            statistic, columns, rows, arms = _side_by_side(
                spec.statistics[name], self.problem.equations.scope, columns
            )
            labelled = np.all(
                [each.codes[rows] >= 0 for each in (design.groups, *design.labellings)], axis=0
            )
            columns, rows, arms = (
                {k: v[labelled] for k, v in columns.items()},
                rows[labelled],
                arms[labelled],
            )
            self.sets[name] = ({name: statistic}, columns, rows, arms)
            return
        kept, notes = complete_rows(
            self.problem.table, columns | design.time, [design.groups, *design.labellings]
        )
        self.notes += notes
        rows = np.flatnonzero(kept)
        columns = {key: values[rows] for key, values in columns.items()}
        if self._is_serial:
            check_sizes(columns)
        found = (
            None
            if self._is_serial or name in self._counting_rows
            else _arms(statistic, columns, rows.size)
        )
        # Each column of a series has its own dynamics, and each of a sample its own distribution.
        own = frozenset(columns) if spec.time or spec.distribution or censored else None
        key = (kept.tobytes(), found if found is None else found.tobytes(), own)
        formulas, known, _, _ = self.sets.setdefault(key, ({}, {}, rows, found))
        formulas[name] = statistic
        known |= columns

    @cached_property
    def _counting_rows(self) -> set[str]:
        """A subgroup's total varies with the subgroup's size, so that must be left to vary."""
        found = set[str]()
        for name, text in self.problem.spec.statistics.items():
            calls = {call.value.lower() for call in _reducer_calls(parse(text))}
            if calls & {"sum", "count"} or parse(text).names & found:
                found.add(name)
        return found

    def _sample(
        self, formulas: dict[str, Node], columns: dict[str, Array], structure: Structure
    ) -> Statistics:
        is_plain = structure.cluster is None and structure.strata is None
        if self._is_serial and is_plain and not any(map(is_side, columns)):
            return with_periods_in_place(
                formulas, columns, structure, next(iter(self.design.time), None)
            )
        return Statistics(formulas, columns, structure)

    def _marks(
        self, columns: dict[str, Array], rows: Array, arms: Array | None
    ) -> dict[str, Array]:
        if self._is_serial or self.problem.spec.cluster or not columns:
            return {}
        strata = self.design.strata.codes[rows] if self.design.strata else np.zeros_like(rows)
        marks = repeat_marks(
            self.problem.table,
            columns,
            positions=rows,
            groups=self.design.groups.codes[rows],
            cells=strata if arms is None else strata * (arms.max() + 1) + arms,
            response=next(iter(columns.values())),
            least_labels=_LEAST_SITES,
        )
        return dict(marks)

    def __iter__(self) -> Iterator[tuple[int, list[str], Statistics | None]]:
        """Each group's number, the statistics' names, and their sample unless it has no rows."""
        codes = self.design.groups.codes
        for formulas, columns, rows, arms in self.sets.values():
            marks = self._marks(columns, rows, arms)
            by_group = np.argsort(codes[rows], kind="stable")
            edges = np.searchsorted(codes[rows][by_group], np.arange(len(self.design.groups) + 1))
            for group, places in enumerate(np.split(by_group, edges[1:-1])):
                sample = None
                if places.size:
                    order, structure = self.design.arranged(
                        rows[places], arms if arms is None else arms[places]
                    )
                    sample = self._sample(
                        formulas, {k: v[places[order]] for k, v in columns.items()}, structure
                    )
                    sample.marks = {name: labels[places[order]] for name, labels in marks.items()}
                yield group, list(formulas), sample
