"""Running summaries of the draws, from which a statistic and its error follow.

A worker turns each block into a small part with `summarize`; parts are then added in order.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from runner.execution.arrays import Array, Values
from runner.formula.program import evaluate
from runner.formula.reducers import ALL_ROWS, between
from runner.formula.tree import ONE, Node, find, replace, variable
from runner.inference import checks
from runner.inference.intervals import clopper_pearson, critical_value, quantile_ranks
from runner.methods.simulate.precision import Answer, from_sections, section_shares
from runner.model.statistic import OfSums, as_mean, row_formulas
from runner.results.findings import Estimate

MAX_HELD = 2 * 10**7
# Fewer hits, or misses, than this in an average section make the sections' spread unreliable.
_PLENTY = 6
# The effective number of draws behind a variance, below which it cannot be trusted.
_LEAST_CARRYING = 4


@dataclass(frozen=True)
class Reading:
    """What an interval depends on, besides the draws."""

    level: float
    interval: str
    independent: bool
    inputs: frozenset[str]


def _without_failed(rows: list[Array], failed: Values) -> tuple[list[Array], int]:
    count = int(np.count_nonzero(failed))
    return ([row[~failed] for row in rows] if count else rows), count


class Tally(ABC):
    # What must be worked out for each draw.
    formulas: list[Node]

    def __init__(self, name: str, reading: Reading) -> None:
        self.name, self.reading = name, reading
        self.failed = 0

    @abstractmethod
    def summarize(self, rows: list[Array]) -> tuple[int, Any]:
        """The number of failed draws, and a summary of the others."""

    @abstractmethod
    def add(self, section: int, part: Any) -> None: ...

    @abstractmethod
    def answer(self) -> Answer: ...

    def blank(self) -> Tally:
        """A copy that can `summarize`, without the values held so far."""
        clone = copy(self)
        vars(clone).update(
            {key: {} for key, value in vars(self).items() if isinstance(value, dict)}
        )
        return clone

    def tighten(self) -> None:  # noqa: B027
        """Called between waves of sections."""


class SumsTally(Tally):
    def __init__(
        self, name: str, reading: Reading, statistic: Node, sums: OfSums, is_event: bool
    ) -> None:
        super().__init__(name, reading)
        self.sums, self.is_proportion = sums, is_event and as_mean(statistic) is not None
        self.varying = [place for place, each in enumerate(sums.summands) if each is not ONE]
        self.formulas = [sums.summands[place] for place in self.varying] or [ONE]
        self.varying = self.varying or [0]
        size = len(self.varying)
        self.count, self.mean, self.scatter = 0, np.zeros(size), np.zeros((size, size))
        self.fourth_powers = np.zeros(size)
        self.sections: dict[int, Array] = defaultdict(lambda: np.zeros(size + 1))

    def summarize(self, rows: list[Array]) -> tuple[int, Any]:
        totals, failed = np.array([row.sum() for row in rows]), 0
        if not np.isfinite(totals).all():
            rows, failed = _without_failed(rows, ~np.isfinite(rows).all(axis=0))
            totals = np.array([row.sum() for row in rows])
        count = len(rows[0])
        offsets = [row - total / max(count, 1) for row, total in zip(rows, totals, strict=True)]
        scatter = np.array([[np.einsum("i,i", a, b) for a in offsets] for b in offsets])
        fourth = [
            0.0 if self.is_proportion else np.einsum("i,i", each * each, each * each)
            for each in offsets
        ]
        return failed, (count, totals, scatter, fourth)

    def add(self, section: int, part: Any) -> None:
        count, totals, scatter, fourth = part
        self.fourth_powers += fourth
        self.sections[section] += (*totals, count)
        if count:
            shift, whole = totals / count - self.mean, self.count + count
            self.scatter += scatter + np.outer(shift, shift) * (self.count * count / whole)
            self.mean += shift * (count / whole)
            self.count = whole

    def all_sums(self, totals: Array, count: Any) -> Array:
        sums = np.full((len(self.sums.summands), *totals.shape[1:]), count, dtype=float)
        sums[self.varying] = totals
        return sums

    def answer(self) -> Answer:
        level, table = self.reading.level, np.array(list(self.sections.values())).T
        totals, sizes = table[:-1].sum(axis=1), table[-1]
        sums = self.all_sums(totals, self.count)
        estimate = Estimate(self.name, self.sums.value(sums))
        gradient = self.sums.gradient(sums)[self.varying]
        shares = gradient @ section_shares(table[:-1], sizes)
        if self.is_proportion and sums[1] > 0:
            return self._proportion(estimate, shares, sums[0], sums[1])
        uncertain = [
            bool(formula.names & self.reading.inputs)
            or bool(self.reading.inputs and find("over_time", formula))
            for formula in self.formulas
        ]
        carrying = np.nan_to_num(np.diag(self.scatter) ** 2 / self.fourth_powers)
        estimate.caution(
            checks.ENOUGH_DRAWS,
            "A handful of draws, or none, make up its variation: it hangs on rare values, or has "
            "no "
            "finite mean. Raise N, or ask for a probability or a quantile.",
            self.count >= 100 and (carrying[uncertain] < _LEAST_CARRYING).any(),
        )
        if not self.reading.independent:
            return from_sections(estimate, shares, level)
        variance = max(gradient @ self.scatter @ gradient, 0.0) * np.divide(
            self.count, self.count - 1
        )
        answer = Answer(estimate, shares)
        answer.set_symmetric("t", np.sqrt(variance), critical_value(level, self.count - 1))
        return answer

    def _proportion(self, estimate: Estimate, shares: Array, hits: float, trials: float) -> Answer:
        reading, p = self.reading, hits / trials
        plentiful = min(hits, trials - hits) >= _PLENTY * len(shares)
        if plentiful and not reading.independent and reading.interval == "auto":
            # Stratified counts can agree in every section, and still be off by part of a draw.
            answer = from_sections(
                estimate, shares, reading.level, 0.5 * np.sqrt(len(shares)) / trials
            )
        else:
            answer = Answer(estimate, shares if plentiful else None)
            answer.set_symmetric(
                "wald", np.sqrt(p * (1 - p) / trials), critical_value(reading.level)
            )
            if reading.interval != "wald":
                estimate.set_interval("exact", *clopper_pearson(hits, trials, reading.level))
        if min(hits, trials - hits) < 10:
            seen = f"The event occurred in {hits:,.0f} of {trials:,.0f} draws"
            if reading.interval == "wald":
                estimate.caution(
                    checks.ENOUGH_DRAWS,
                    f"{seen}, too few or too many for a Wald interval. Use interval: auto.",
                )
            else:
                estimate.caution(checks.ENOUGH_DRAWS, f"{seen}, so rely on the interval. Raise N.")
        if self.failed:
            # A failed draw could have gone either way.
            everything = trials + self.failed
            estimate.ci_low[:] = estimate.ci_low * trials / everything
            estimate.ci_high[:] = (estimate.ci_high * trials + self.failed) / everything
        return answer


class QuantileTally(Tally):
    """Exact in bounded memory: only the values near the quantile are kept, and the rest counted."""

    def __init__(
        self, name: str, reading: Reading, condition: Node, values: Node, probability: float
    ) -> None:
        super().__init__(name, reading)
        self.formulas = [values] if condition is ALL_ROWS else [values, condition]
        self.probability, self.window = probability, (-np.inf, np.inf)
        # For each section: the draws in all, below the window, and at each of its ends.
        self.counts: dict[int, Array] = defaultdict(lambda: np.zeros(4, dtype=int))
        self.kept: dict[int, list[Array]] = defaultdict(list)

    def summarize(self, rows: list[Array]) -> tuple[int, Any]:
        values = rows[0]
        if len(rows) > 1:
            values = np.where(np.isnan(rows[1]), np.nan, values)[rows[1] != 0]
        (values,), failed = _without_failed([values], np.isnan(values))
        return failed, self._split(values)

    def _split(self, values: Array) -> tuple[Array, Array]:
        low, high = self.window
        reached = values >= low
        near = values[reached & (values <= high)]
        inside = near[(near > low) & (near < high)]
        at_low = np.count_nonzero(near == low)
        below = values.size - np.count_nonzero(reached)
        return np.array([values.size, below, at_low, near.size - inside.size - at_low]), inside

    def add(self, section: int, part: Any) -> None:
        self.counts[section] += part[0]
        self.kept[section].append(part[1])

    def _ranked(self, ranks: Any) -> Array:
        """The values of some zero-based ranks; NaN for one that the window has lost."""
        _, below, at_low, at_high = np.sum(list(self.counts.values()), axis=0)
        inside = np.sort(np.concatenate([each for parts in self.kept.values() for each in parts]))
        places = np.asarray(ranks).astype(int) - below - at_low
        values = np.concatenate([self.window[:1], inside, self.window[1:]])[
            np.clip(places + 1, 0, inside.size + 1)
        ]
        return np.where((places < -at_low) | (places >= inside.size + at_high), np.nan, values)

    @property
    def count(self) -> int:
        return int(sum(each[0] for each in self.counts.values()))

    def place(self, rows: list[Array]) -> None:
        """Narrow the window by draws that are not themselves counted."""
        self.add(0, self.summarize(rows)[1])
        self.tighten()
        self.counts.clear()
        self.kept.clear()

    def tighten(self) -> None:
        count, p = self.count, self.probability
        margin = 7 * np.sqrt(count * p * (1 - p)) + 50
        old = np.array(self.window)
        ends = self._ranked([count * p - margin, count * p + margin])
        self.window = tuple(np.where(np.isnan(ends), old, ends))
        for section, counts in self.counts.items():
            new, inside = self._split(np.concatenate(self.kept[section]))
            new[0], new[1] = counts[0], new[1] + counts[1]
            for end, tied in zip(old, counts[2:], strict=True):
                new[1:] += tied * self._split(np.array([end]))[0][1:]
            self.counts[section], self.kept[section] = new, [inside]

    def answer(self) -> Answer:
        count, p, level = self.count, self.probability, self.reading.level
        position = p * (count - 1)
        low, high = quantile_ranks(count, p, level) if 0 < p < 1 and count else (-1, -1)
        values = self._ranked([np.floor(position), np.ceil(position), low, high])
        estimate = Estimate(self.name, between(values[0], values[1], position % 1))
        if not 0 < p < 1:
            return Answer(estimate, None)
        estimate.set_interval("order", *values[2:])
        estimate.se[:] = estimate.mc_error[:] = (values[3] - values[2]) / 2 / critical_value(level)
        estimate.caution(
            checks.ENOUGH_DRAWS,
            "Too few draws lie beyond this quantile to bound it. Raise N.",
            np.isnan(values[2:]).any(),
        )
        if min(p, 1 - p) * count < _PLENTY * len(self.counts) or not values[3] > values[2]:
            return Answer(estimate, None)
        # Woodruff's method: the error in the share below the estimate, over the density there.
        under = [
            counts[1]
            + counts[2]
            + sum(np.count_nonzero(each <= estimate.estimate) for each in self.kept[section])
            for section, counts in self.counts.items()
        ]
        sizes, spacing = (
            np.array([each[0] for each in self.counts.values()]),
            (values[3] - values[2]) / (high - low),
        )
        shares = -spacing * section_shares(np.array(under), sizes)
        has_ties = np.unique(self._ranked(np.linspace(low, high, 5))).size < 5
        if self.reading.independent or has_ties:
            return Answer(estimate, None if has_ties else shares)
        return from_sections(estimate, shares, level, 0.5 * np.sqrt(len(shares)) * spacing)


class HeldTally(Tally):
    """For any other statistic: all its draws are held, and its error is read from sections."""

    def __init__(self, name: str, reading: Reading, statistic: Node) -> None:
        super().__init__(name, reading)
        self.formulas = row_formulas(statistic) or [ONE]
        self.names = [f"`row {place}`" for place in range(len(self.formulas))]
        stand_ins = zip(row_formulas(statistic), map(variable, self.names), strict=False)
        self.statistic = replace(statistic, dict(stand_ins))
        self.parts: dict[int, list[Array]] = defaultdict(list)

    def summarize(self, rows: list[Array]) -> tuple[int, Any]:
        rows, failed = _without_failed(rows, np.isnan(rows).any(axis=0))
        return failed, np.array(rows)

    def add(self, section: int, part: Any) -> None:
        self.parts[section].append(part)

    def _value(self, rows: Array) -> float:
        if not rows.shape[1]:
            return np.nan
        values = dict(zip(self.names, rows, strict=True)) | {ALL_ROWS.value: np.ones(rows.shape[1])}
        return float(evaluate(self.statistic, values).item())

    def answer(self) -> Answer:
        sections = [np.concatenate(parts, axis=1) for parts in self.parts.values()]
        everything = np.concatenate(sections, axis=1)
        if len(sections) < 16:
            sections = np.array_split(everything, 20, axis=1)
        estimate = Estimate(self.name, self._value(everything))
        sizes = np.array([section.shape[1] for section in sections])
        offsets = np.array([self._value(section) for section in sections]) - estimate.estimate
        answer = from_sections(estimate, offsets * sizes / sizes.sum(), self.reading.level)
        estimate.caution(
            checks.ENOUGH_DRAWS, "Too few draws to judge its error. Raise N.", np.isnan(estimate.se)
        )
        return answer
