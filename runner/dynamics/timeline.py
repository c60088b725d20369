"""The one timeline that every solver follows.

Its stops cut time into segments, within which all that drives the system holds still. Some stops
are reported: a solver says what happened from one of those to the next.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from runner.dynamics.system import OCCURRENCE, SUBJECT, TIME, Accuracy, Event, System
from runner.errors import InputError
from runner.execution.arrays import Array, Values
from runner.execution.interrupts import check_interrupt
from runner.formula.program import Program, stacked
from runner.formula.tree import Node

MAX_STOPS, MAX_OCCURRENCES = 10**7, 10**5
# Values by segment and draw that are worked out at a time: enough to outweigh the interpreter lock.
_CHUNK_VALUES = 2**18
# A segment that needs no such values counts for this much.
_NARROW_SEGMENT = 1 / 128


class Wanted(NamedTuple):
    """Formulas whose integrals, and whose highest values, are to be traced."""

    integrands: Sequence[Node] = ()
    watched: Sequence[Node] = ()


class Trace(NamedTuple):
    """By reported stop, then state or formula, then draw. A stretch of no length has no peak."""

    states: Array
    integrals: Array
    peaks: Array
    peak_times: Array

    @classmethod
    def empty(cls, reports: int, state: Array, wanted: Wanted) -> Trace:
        integrals, peaks = ((reports, len(each), state.shape[1]) for each in wanted)
        states = np.empty((reports, *state.shape))
        return cls(states, np.zeros(integrals), np.full(peaks, -np.inf), np.zeros(peaks))


class Stretch(NamedTuple):
    """Some consecutive segments."""

    # By stop, with a column for all draws or one for each.
    stops: Array
    # By segment: whether its end is reported. The last always is.
    is_reported: Array
    # The inputs, and the sources' values by segment.
    values: Mapping[str, Values]


class Solver(Protocol):
    description: str
    system: System
    wanted: Wanted
    # The length of its steps, if they are fixed; then only whole steps can be stops.
    step: float | None
    # Whether it works out values by segment and draw even if no source is random.
    is_wide: bool

    def advance(self, stretch: Stretch, state: Array, accuracy: Accuracy) -> Trace:
        """From `state`, by state and draw, at the first stop. A failed draw's states are NaN."""


def whole_steps(elapsed: Values, step: float) -> Array:
    steps = np.asarray(elapsed) / step
    if steps.max() > MAX_STOPS:
        raise InputError(f"time: this takes more than {MAX_STOPS:,} steps, which is the limit.")
    is_between = np.abs(steps - steps.round()) > 1e-6 * np.minimum(steps, 1)
    if is_between.any():
        raise InputError(
            f"a step of {step:g} does not divide the time of {(steps * step)[is_between].max():g} "
            "into whole steps."
        )
    return steps.round().astype(int)


def _rounded(times: Values, ends: Array) -> Array:
    """So that an event or switch at 3*0.7 meets a reading at 2.1."""
    return np.round(np.asarray(times), 12 - int(np.log10(np.abs(ends).max() or 1)))


@dataclass(frozen=True)
class Timeline:
    solver: Solver
    stops: Array
    is_reported: Array
    # For each of the times that were asked for, its place among the reported stops.
    places: Array

    @classmethod
    def of(cls, solver: Solver, times: Array) -> Timeline:
        """`times` has a column for all draws, or one for each."""
        system, step = solver.system, solver.step
        start, ends = system.start, np.array([system.start, times.max()])
        if step:
            times = start + step * whole_steps(times - start, step)
        if step or system.sources or system.events:
            start, times = float(_rounded(start, ends)), _rounded(times, ends)
        if times.shape[1] > 1 and not (step or system.sources):
            order = np.argsort(times, axis=0)
            stops = np.vstack([np.full(times.shape[1], start), np.take_along_axis(times, order, 0)])
            return cls(solver, stops, np.ones(len(times), dtype=bool), np.argsort(order, axis=0))
        reported, places = np.unique(times, return_inverse=True)
        knots = [source.knots(*ends) for source in system.sources]
        if step:
            knots = [start + step * np.arange(int(whole_steps(ends[1] - start, step)))]
        stops = reported
        if knots:
            inner = _rounded(np.concatenate(knots), ends)
            stops = np.union1d(reported, inner[(inner > start) & (inner < reported[-1])])
        is_reported = np.isin(stops, reported) if knots else np.ones(len(stops), dtype=bool)
        return cls(
            solver, np.append(start, stops)[:, None], is_reported, places.reshape(times.shape)
        )

    def _chunks(self, draws: int) -> list[slice]:
        count, solver = len(self.is_reported), self.solver
        if count * draws <= _CHUNK_VALUES or self.stops.shape[1] > 1:
            return [slice(0, count)]
        is_wide = solver.is_wide or any(source.keys for source in solver.system.sources)
        costs = np.where(self.is_reported | is_wide, 1.0, _NARROW_SEGMENT).cumsum()
        firsts = np.flatnonzero(np.diff(costs // max(_CHUNK_VALUES // draws, 8), prepend=-1))
        return [slice(*ends) for ends in zip(firsts, [*firsts[1:], count], strict=True)]

    def traces(
        self, values: Mapping[str, Values], state: Array, accuracy: Accuracy
    ) -> Iterator[tuple[Stretch, Trace]]:
        """A chunk at a time, so that memory does not grow with draws times steps."""
        solver, draws = self.solver, state.shape[1]
        readers = [source.reader(values, draws) for source in solver.system.sources]
        events = _Events(solver, values, draws, self.stops) if solver.system.events else None
        for chunk in self._chunks(draws):
            check_interrupt()
            stops, is_reported = self.stops[chunk.start : chunk.stop + 1], self.is_reported[chunk]
            # A fixed step goes by what holds at its start.
            times = stops[:-1, 0] + (1e-6 if solver.step else 0.5) * np.diff(stops[:, 0])
            driving = {name: each for read in readers for name, each in read(times).items()}
            stretch = Stretch(stops, np.append(is_reported[:-1], True), {**values, **driving})
            trace = (events or solver).advance(stretch, state, accuracy)
            state = trace.states[-1]
            yield stretch, trace

    def states(self, values: Mapping[str, Values], state: Array, accuracy: Accuracy) -> Array:
        """By time that was asked for, state and draw."""
        parts, first = [], 0
        for stretch, trace in self.traces(values, state, accuracy):
            first += len(stretch.is_reported)
            parts.append(trace.states if self.is_reported[first - 1] else trace.states[:-1])
        states = np.concatenate(parts)
        states[..., np.isnan(states[-1]).any(axis=0)] = np.nan
        if self.places.shape[1] == 1:
            return states[self.places[:, 0]]
        return np.take_along_axis(states, self.places[:, None], axis=0)


class _Stream:
    """One event, and how far each draw has got through its occurrences."""

    def __init__(self, event: Event, values: Mapping[str, Values], draws: int, ends: Array) -> None:
        self.event, self.values, self.ends = event, values, ends
        self.timing, self.changing = Program([event.time]), Program([*event.changes.values()])
        self.count = np.zeros(draws, dtype=int)
        self._look_ahead()

    def _look_ahead(self) -> None:
        if self.count.max() > MAX_OCCURRENCES:
            raise InputError(f"events: one happens over {MAX_OCCURRENCES:,} times, the limit.")
        self.own = {OCCURRENCE.value: self.count * 1.0}
        for name, table in self.event.records.items():
            self.own[name] = table[
                np.asarray(self.values.get(SUBJECT.value, 0), dtype=int), self.count
            ]
        (time,) = self.timing({**self.values, **self.own})
        # Records end in NaN. Any other such time fails its draw.
        self.is_lost = np.broadcast_to(np.isnan(time) & (not self.event.records), self.count.shape)
        self.next = np.broadcast_to(_rounded(np.fmin(time, np.inf), self.ends), self.count.shape)

    def happen(self, is_due: Array, now: Mapping[str, Values], states: Mapping[str, Array]) -> None:
        results = stacked(self.changing({**now, **states, **self.own}), len(is_due))
        for name, result in zip(self.event.changes, results, strict=True):
            np.copyto(states[name], result, where=is_due)
        self.count = self.count + is_due
        self._look_ahead()


class _Events:
    """Advances each draw to its own next event. What is reported at that time comes before it."""

    def __init__(
        self, solver: Solver, values: Mapping[str, Values], draws: int, stops: Array
    ) -> None:
        self.solver, self.start = solver, stops[0, 0]
        ends = np.array([self.start, stops[-1].max()])
        self.streams = [_Stream(event, values, draws, ends) for event in solver.system.events]

    def _time(self, stream: _Stream) -> Array:
        """Under fixed steps, an event waits for the next one."""
        step = self.solver.step
        if not step:
            return stream.next
        return _rounded(
            self.start + step * np.ceil((stream.next - self.start) / step - 1e-6), stream.ends
        )

    def advance(self, stretch: Stretch, state: Array, accuracy: Accuracy) -> Trace:
        stops, stepwise = stretch.stops, self.solver.system.stepwise
        reports = np.cumsum(stretch.is_reported) - stretch.is_reported
        trace = Trace.empty(reports[-1] + 1, state, self.solver.wanted)
        report_ends, now, is_first = stops[1:][stretch.is_reported], stops[0], True
        while True:
            upto = np.clip(
                np.min([self._time(each) for each in self.streams], axis=0), now, stops[-1]
            )
            upto = upto[:1] if stops.shape[1] == 1 == len(now) and np.ptp(upto) == 0 else upto
            is_open = (stops[1:] > now) | is_first
            inside = np.flatnonzero((is_open & (stops[:-1] <= upto)).any(axis=1))
            if inside.size:
                span = slice(inside[0], inside[-1] + 1)
                values = {
                    **stretch.values,
                    **{name: stretch.values[name][span] for name in stepwise},
                }
                is_reported = np.append(stretch.is_reported[span][:-1], True)
                edges = np.clip(stops[span.start : span.stop + 1], now, upto)
                part = self.solver.advance(Stretch(edges, is_reported, values), state, accuracy)
                rows = slice(reports[inside[0]], reports[inside[-1]] + 1)
                _merge(trace, rows, part, (report_ends[rows] > now) | is_first)
                state = part.states[-1].copy()
            now, is_first = upto, False
            if (now >= stops[-1]).all():
                trace.states[..., np.any([each.is_lost for each in self.streams], axis=0)] = np.nan
                return trace
            self._happen(stretch, now, state)

    def _happen(self, stretch: Stretch, now: Array, state: Array) -> None:
        system, draws = self.solver.system, state.shape[1]
        values = {**stretch.values, TIME.value: now}
        for name in system.stepwise:
            each = stretch.values[name]
            segment = np.minimum(np.searchsorted(stretch.stops[:, 0], now, "right"), len(each)) - 1
            values[name] = np.broadcast_to(each, (len(each), draws))[segment, np.arange(draws)]
        for stream in self.streams:
            is_due = (self._time(stream) <= now) & (now < stretch.stops[-1])
            if is_due.any():
                stream.happen(is_due, values, dict(zip(system.rates, state, strict=True)))


def _merge(trace: Trace, rows: slice, part: Trace, is_open: Array) -> None:
    np.copyto(trace.states[rows], part.states, where=is_open[:, None])
    trace.integrals[rows] += part.integrals
    np.copyto(trace.peak_times[rows], part.peak_times, where=part.peaks > trace.peaks[rows])
    np.maximum(trace.peaks[rows], part.peaks, out=trace.peaks[rows])
