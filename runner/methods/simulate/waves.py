"""Draw a scenario's inputs in waves, and keep each statistic's tally up to date."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from runner.dynamics.outputs import Outputs
from runner.errors import InputError
from runner.execution import Block, Executor, cut
from runner.execution.arrays import Array
from runner.formula.functions import TESTS
from runner.formula.reducers import CENTRE
from runner.formula.tree import Node, variable
from runner.methods.simulate.inputs import Draws, Inputs
from runner.methods.simulate.samplers import Sampler
from runner.methods.simulate.scenario import Scenario
from runner.methods.simulate.tallies import (
    MAX_HELD,
    HeldTally,
    QuantileTally,
    Reading,
    SumsTally,
    Tally,
)
from runner.model.statistic import as_mean, as_quantile, as_sums
from runner.results.findings import KEPT_DRAWS

_FIRST_WAVE = 2**18
_PILOT, _PLACING = 200, 2**17
_MOST_VALUES = 2**22
# For each tally: how many draws failed, and what it keeps of the others.
Summaries = list[tuple[int, Any]]


def _joined(blocks: Iterable[tuple[Draws, int]]) -> tuple[Draws, int]:
    draws, sizes = zip(*blocks, strict=True)
    return {
        name: np.concatenate([each[name] for each in draws]) if first.ndim else first
        for name, first in draws[0].items()
    }, sum(sizes)


def pilot(scenario: Scenario, inputs: Inputs, formulas: Sequence[Node], size: int) -> list[Array]:
    """A few draws on a stream of their own."""
    return Outputs(formulas, scenario.dynamics)(
        inputs.random(scenario.spec.seed, (0, 0, 0), size), size
    )


def tally_for(
    name: str, statistic: Node, scenario: Scenario, inputs: Inputs, reading: Reading
) -> Tally:
    def centre_of(reducer: Node) -> float:
        (values,) = pilot(scenario, inputs, reducer.args[1:], _PILOT)
        return float(CENTRE(np.ones(_PILOT), values).item())

    if sums := as_sums(statistic, centre_of):
        mean = as_mean(statistic)
        return SumsTally(name, reading, statistic, sums, bool(mean and mean[1].op in TESTS))
    if quantile := as_quantile(statistic):
        return QuantileTally(name, reading, *quantile)
    if scenario.spec.draws > MAX_HELD:
        raise InputError(
            f"statistics.{name}: this must hold all its draws, so N is limited to {MAX_HELD:,}. "
            "Probabilities, moments and single quantiles have no such limit."
        )
    return HeldTally(name, reading, statistic)


@dataclass
class Waves:
    scenario: Scenario
    inputs: Inputs
    sampler: Sampler
    tallies: list[Tally]
    # Formulas whose first draws are kept, for the table and figures.
    shown: list[Node]
    drawn: int = 0
    sections: int = 0
    kept: list[Array] = field(default_factory=list)
    # For each statistic, after each wave: the draws, the estimate and its interval.
    progress: dict[str, list[tuple[float, ...]]] = field(default_factory=dict)

    @cached_property
    def _counted(self) -> list[Node]:
        return list(dict.fromkeys(formula for tally in self.tallies for formula in tally.formulas))

    @cached_property
    def _everything(self) -> list[Node]:
        return list(
            dict.fromkeys([*self._counted, *self.shown, *map(variable, self.inputs.variables)])
        )

    @cached_property
    def outputs(self) -> Outputs:
        return Outputs(self._everything, self.scenario.dynamics, needed=len(self._counted))

    def _pieces(self, sections: list[Block]) -> Iterator[tuple[Draws, int]]:
        """With many formulas, fewer draws are worked out at a time."""
        blocks = (block for each in sections for block in self.sampler.draws(self.inputs, each))
        for draws, size in blocks if len(sections) == 1 else [_joined(blocks)]:
            for piece in cut(size, _MOST_VALUES // len(self._everything)):
                yield {k: v[piece.span] if v.ndim else v for k, v in draws.items()}, piece.size

    def _batch(self, sections: list[Block]) -> tuple[list[tuple[int, Summaries]], list[Array]]:
        """Each piece of a section summed up, and the draws that are kept."""
        parts, kept, start = [], [], sections[0].start
        for draws, size in self._pieces(sections):
            results = self.outputs(draws, size, everything=start < KEPT_DRAWS)
            rows = dict(zip(self._everything, results, strict=False))
            for section in sections:
                own = slice(max(section.start - start, 0), section.span.stop - start)
                if own.start < min(own.stop, size):
                    summaries = [
                        tally.summarize([rows[each][own] for each in tally.formulas])
                        for tally in self.tallies
                    ]
                    parts.append((section.number, summaries))
            if start < KEPT_DRAWS:
                kept.append(np.array([row[: KEPT_DRAWS - start] for row in results]))
            start += size
        return parts, kept

    def _narrow_quantiles(self, first_wave: int) -> None:
        """Many quantiles would each hold all of the first wave, so a pilot places them."""
        quantiles = [tally for tally in self.tallies if isinstance(tally, QuantileTally)]
        if self.drawn or len(quantiles) * first_wave < 4 * _MOST_VALUES:
            return
        for block in cut(len(quantiles), _MOST_VALUES // _PLACING):
            formulas = [each for tally in quantiles[block.span] for each in tally.formulas]
            rows = dict(
                zip(formulas, pilot(self.scenario, self.inputs, formulas, _PLACING), strict=True)
            )
            for tally in quantiles[block.span]:
                tally.place([rows[each] for each in tally.formulas])

    def extend(self, draws: int, executor: Executor) -> None:
        """Waves grow fourfold, and between them the tallies discard what they no longer need."""
        size = self.sampler.section_size(draws)
        sections = [
            Block(self.sections + each.number, self.drawn + each.start, each.size)
            for each in cut(draws, size)
        ]
        self.sections += len(sections)
        total = self.drawn + draws
        self._narrow_quantiles(min(max(_FIRST_WAVE, 2 * size), draws))
        while sections:
            count = max(max(3 * self.drawn, _FIRST_WAVE) // size, 2)
            wave, sections = sections[:count], sections[count:]
            report = executor.reporting(self.drawn / total, sum(each.size for each in wave) / total)
            batches = [wave[each.span] for each in cut(len(wave), self.outputs.least_draws // size)]
            for parts, kept in report.map(self._worker()._batch, batches, "Simulating"):
                self._add(parts)
                self.kept += kept
            self.drawn += sum(each.size for each in wave)
            for tally in self.tallies:
                if sections:
                    self._record_progress(tally)
                    tally.tighten()

    def _worker(self) -> Waves:
        """What a worker needs: the tallies' settings, but not all that they hold."""
        worker = Waves(
            self.scenario, self.inputs, self.sampler, [t.blank() for t in self.tallies], self.shown
        )
        worker.outputs = self.outputs
        return worker

    def _add(self, parts: list[tuple[int, Summaries]]) -> None:
        for section, summaries in parts:
            for tally, (failed, part) in zip(self.tallies, summaries, strict=True):
                tally.failed += failed
                tally.add(section, part)

    def _record_progress(self, tally: Tally) -> None:
        if isinstance(tally, SumsTally) and (self.sampler.independent or len(tally.sections) >= 8):
            estimate = tally.answer().estimate
            point = (self.drawn, estimate.estimate[0], estimate.ci_low[0], estimate.ci_high[0])
            self.progress.setdefault(tally.name, []).append(point)

    @cached_property
    def sample(self) -> dict[Node, Array]:
        """The first draws of every formula. Read it only when the sampling is over."""
        return dict(zip(self._everything, np.concatenate(self.kept, axis=1), strict=True))
