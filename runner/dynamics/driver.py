"""Integrate many draws of an ODE, each with its own error-controlled steps.

A lane takes the next draw as soon as its own is finished. After the rates, the rows of `work` hold
the time to the next switch, the pattern of the switches, the watched quantities, their slopes, the
forcing, the coefficients and any Jacobian.
"""

from typing import Any

import numpy as np

from runner.dynamics.steps import EVENTS, LANES, RATES, explicit_step, stiff_step
from runner.execution.arrays import Array
from runner.execution.jit import compiled_in_place, compiled_part

SOLVED, STIFF, FAILED, _RUNNING = range(4)
# An Elimination with nothing to eliminate.
EXPLICIT = (*np.zeros((3, 0, 3), np.int64), np.zeros(0, np.int64))
# Steps times rows of `work`: about a tenth of a second.
_WORK_PER_CALL = 100_000


def fresh_memory(size: int, draws: int, watched: int, rows: int, slots: int) -> tuple[Array, ...]:
    """All that `integrate` works in. `rows` are those of `work`, and `slots` of the matrix."""
    integers = np.zeros((8, LANES), np.int64)
    integers[0] = -1
    counts = (rows, 2 * size + 2 * watched, 10, size, 2 * watched, 3, slots + 1)
    numbers = (np.zeros((count, LANES)) for count in counts)
    return *numbers, np.zeros((7, size, LANES)), integers, np.array([min(LANES, draws), 0, 0])


@compiled_part
def _first_step(work: Array, size: int, lane: int, span: float) -> float:
    step = 0.01 * span
    for state in range(size):
        value, rate = abs(work[1 + state, lane]), abs(work[1 + size + state, lane])
        if value > 0 and step * rate > 0.03 * value:
            step = 0.03 * value / rate
    return step


@compiled_part
def _inner_peak(first: float, last: float, rise: float, fall: float) -> tuple[float, float]:
    """Of a step's cubic, from its ends and their slopes: where it peaks, and how high."""
    if not rise > 0 > fall:
        return 1.0, last
    square, cube = 3 * (last - first) - 2 * rise - fall, rise + fall - 2 * (last - first)
    at = rise / (np.sqrt(max(square**2 - 3 * cube * rise, 0.0)) - square)
    return at, first + at * (rise + at * (square + at * cube))


@compiled_part
def _hidden_peak(
    before: Array, work: Array, row: int, highest: Array, step: float, rtol: float, lane: int
) -> float:
    """Where in the step a watched quantity tops its record, by its cubic; 1 if nowhere."""
    watched, place = len(highest), 1.0
    for each in range(watched):
        first, last = before[each, lane], work[row + each, lane]
        rise, fall = step * before[watched + each, lane], step * work[row + watched + each, lane]
        at, peak = _inner_peak(first, last, rise, fall)
        margin = 0.01 * (peak - min(first, last))  # for the cubic's own error
        is_hidden = peak - max(first, last) > 0.1 * rtol * abs(peak)
        if is_hidden and peak + margin > highest[each, lane]:
            place = min(place, max(min(at, 0.999), 0.001))
    return place


@compiled_part
def _record_peaks(
    before: Array,
    work: Array,
    row: int,
    highest: Array,
    when: Array,
    t: float,
    step: float,
    lane: int,
) -> None:
    """Of a step that began at t."""
    watched = len(highest)
    for each in range(watched):
        first, last = before[each, lane], work[row + each, lane]
        rise, fall = step * before[watched + each, lane], step * work[row + watched + each, lane]
        at, peak = _inner_peak(first, last, rise, fall)
        if first >= peak:
            at, peak = 0.0, first
        if peak > highest[each, lane] or np.isnan(peak):
            highest[each, lane], when[each, lane] = peak, t + at * step


@compiled_in_place
def integrate(
    model: Any,
    plan: tuple[Array, Array, Array, Array],
    has_events: bool,
    rtol: float,
    most_steps: int,
    negligible: float,
    first_integral: int,
    floors: Array,
    is_reported: Array,
    initial: Array,
    coefficients: Array,
    stops: Array,
    forcing: Array,
    states: Array,
    peaks: Array,
    peak_times: Array,
    status: Array,
    memory: tuple[Array, ...],
) -> bool:
    """Fill `states`, `peaks` and `peak_times` (by reported stop, quantity and draw), and `status`.

    Unless the `plan` is EXPLICIT, the steps are implicit. It returns False now and then, so that it
    can be interrupted; call it again to go on.

    `stops` and `forcing` (by segment and piece) end in the draw, or have one column for all.
    Integrals and peaks start afresh at each reported stop. A state is held to `rtol` until it falls
    below its share in `floors` of its largest value so far.
    """
    size, draws = initial.shape
    watched, last_stop = peaks.shape[1], len(stops) - 1
    switch_row = 1 + 2 * size
    watch_row = switch_row + 2
    forcing_row = watch_row + 2 * watched
    coefficient_row = forcing_row + forcing.shape[1]
    work, vectors, numbers, error, before, stiffness, matrix, k, integers, counters = memory
    stiff, effort = len(plan[0]) > 0, len(work) + len(plan[1]) + len(plan[2])
    y, largest = vectors[:size], vectors[size : 2 * size]
    highest, when = vectors[2 * size : 2 * size + watched], vectors[2 * size + watched :]
    t, wanted, stop, start, span = numbers[0], numbers[1], numbers[2], numbers[3], numbers[4]
    step, misfit, growth = numbers[5], numbers[6], numbers[7]
    least, pattern = numbers[8], numbers[9]
    draw, next_stop, steps, strained = integers[0], integers[1], integers[2], integers[3]
    outcome, overshot, report, hops = integers[4], integers[5], integers[6], integers[7]
    lanes, started, busy = counters[0], counters[1], counters[2]

    for _ in range(max(_WORK_PER_CALL // effort, 1)):
        for lane in range(lanes):
            while outcome[lane] != _RUNNING or t[lane] >= stop[lane]:
                own = draw[lane]
                if outcome[lane] == _RUNNING:  # at a stop
                    if is_reported[next_stop[lane] - 1]:
                        for state in range(size):
                            states[report[lane], state, own] = y[state, lane]
                        for state in range(first_integral, size):
                            y[state, lane] = 0.0
                        for each in range(watched):
                            peaks[report[lane], each, own] = highest[each, lane]
                            peak_times[report[lane], each, own] = when[each, lane]
                            highest[each, lane] = -np.inf
                        report[lane] += 1
                    next_stop[lane] += 1
                    if next_stop[lane] > last_stop:
                        outcome[lane] = SOLVED
                        continue
                else:
                    if own >= 0:
                        status[own], draw[lane] = outcome[lane], -1
                        busy -= 1
                    if started == draws:
                        break
                    own = draw[lane] = started
                    t[lane] = start[lane] = stops[0, min(own, stops.shape[1] - 1)]
                    span[lane] = stops[last_stop, min(own, stops.shape[1] - 1)] - start[lane]
                    outcome[lane], wanted[lane], next_stop[lane] = _RUNNING, 0.0, 1
                    steps[lane] = strained[lane] = overshot[lane] = report[lane] = 0
                    for state in range(size):
                        y[state, lane], largest[state, lane] = initial[state, own], 0.0
                    for each in range(len(coefficients)):
                        work[coefficient_row + each, lane] = coefficients[each, own]
                    for each in range(watched):
                        highest[each, lane] = -np.inf
                    started += 1
                    busy += 1
                stop[lane] = stops[next_stop[lane], min(own, stops.shape[1] - 1)]
                column = min(own, forcing.shape[2] - 1)
                for each in range(forcing.shape[1]):
                    work[forcing_row + each, lane] = forcing[next_stop[lane] - 1, each, column]
        if not busy:
            return True
        while lanes > busy:
            # The last lane moves into a gap, so that a few slow draws do not keep all lanes going.
            lanes -= 1
            if draw[lanes] >= 0:
                gap_lane = 0
                while draw[gap_lane] >= 0:
                    gap_lane += 1
                for kept in (work, vectors, numbers):
                    for row in range(len(kept)):
                        kept[row, gap_lane] = kept[row, lanes]
                for row in range(len(integers)):
                    integers[row, gap_lane] = integers[row, lanes]

        for lane in range(lanes):
            work[0, lane] = t[lane]
        for state in range(size):
            for lane in range(lanes):
                work[1 + state, lane] = y[state, lane]
                largest[state, lane] = max(largest[state, lane], abs(y[state, lane]))
        model(work.ctypes.data, lanes, RATES)
        if has_events:
            model(work.ctypes.data, lanes, EVENTS)
        for lane in range(lanes):
            if wanted[lane] == 0:
                wanted[lane] = _first_step(work, size, lane, span[lane])
            step[lane] = min(wanted[lane], stop[lane] - t[lane])
            if has_events:
                # Stop just short of a switch, then hop over it, so that no real step straddles it.
                gap, margin = work[switch_row, lane], 1e-13 * (abs(start[lane]) + span[lane])
                hops[lane], pattern[lane] = gap <= 2 * margin, work[switch_row + 1, lane]
                if hops[lane]:
                    step[lane] = min(gap + margin, stop[lane] - t[lane])
                elif gap - margin < step[lane]:
                    step[lane] = gap - margin
                for each in range(2 * watched):
                    before[each, lane] = work[watch_row + each, lane]

        if stiff:
            stiff_step(model, work, t, y, step, k, error, matrix, plan, lanes)
        else:
            explicit_step(model, work, t, y, step, k, error, stiffness, lanes)
        if has_events:
            model(work.ctypes.data, lanes, EVENTS)
        for lane in range(lanes):
            misfit[lane], least[lane] = 1e-30, 1e-300
        for state in range(size if negligible else 0):
            share = negligible if floors[state] < 1 else 0.0
            for lane in range(lanes):
                least[lane] = max(least[lane], share * largest[state, lane])
        for state in range(size):
            for lane in range(lanes):
                new = abs(work[1 + state, lane])
                held = max(abs(y[state, lane]), new) + floors[state] * largest[state, lane]
                is_small = (largest[state, lane] < least[lane]) & (floors[state] > 1e-20)
                scale = rtol * (held + (least[lane] if is_small else 0.0)) + 1e-300
                # A state that is leaving zero has no size yet to measure an error against.
                leaving = (largest[state, lane] == 0) & (step[lane] < 1e-6 * (stop[lane] - t[lane]))
                part = 0.0 if leaving else (error[state, lane] / scale) ** 2
                # The worst state counts. `max` alone would drop a NaN.
                misfit[lane] = max(misfit[lane], part) if np.isfinite(new + part) else np.nan
        for lane in range(lanes):
            # misfit^(-1/8) for the stiff method and about ^(-1/10) for the other, by square roots.
            eighth = np.sqrt(np.sqrt(np.sqrt(misfit[lane])))
            growth[lane] = 0.85 / eighth * (1.0 if stiff else np.sqrt(np.sqrt(eighth)))

        for lane in range(lanes):
            if draw[lane] < 0:
                continue
            steps[lane] += 1
            accepted = misfit[lane] <= 1 or (hops[lane] > 0 and misfit[lane] < np.inf)
            proposed = step[lane] * (min(growth[lane], 8.0) if growth[lane] > 0.1 else 0.1)
            # A curved switch may come sooner than was foreseen; close in on it.
            crossed = has_events and abs(work[switch_row + 1, lane] - pattern[lane]) > 0
            if crossed and not hops[lane] and step[lane] > 1e-3 * rtol * span[lane]:
                accepted, proposed = (
                    False,
                    min(proposed, step[lane] * (0.4 if overshot[lane] else 0.95)),
                )
            overshot[lane] = crossed and not accepted
            if accepted and watched:
                place = _hidden_peak(before, work, watch_row, highest, step[lane], rtol, lane)
                if place < 1:
                    accepted, proposed = False, place * step[lane]
            if not accepted:
                wanted[lane] = proposed
                if hops[lane] or t[lane] + proposed == t[lane] or proposed < 1e-40 * span[lane]:
                    outcome[lane] = FAILED
            else:
                wanted[lane] = (
                    proposed if step[lane] == wanted[lane] else max(proposed, wanted[lane])
                )
                if watched:
                    _record_peaks(before, work, watch_row, highest, when, t[lane], step[lane], lane)
                t[lane] = stop[lane] if step[lane] == stop[lane] - t[lane] else t[lane] + step[lane]
                for state in range(size):
                    y[state, lane] = work[1 + state, lane]
                if not stiff:
                    # Steps are held back by stability or, at a tight tolerance, by a fast decay.
                    left = (start[lane] + span[lane] - t[lane]) / wanted[lane]
                    is_unstable = stiffness[0, lane] > 4 * stiffness[1, lane] and left > 100
                    is_tracking = stiffness[2, lane] > 0.02 * stiffness[1, lane] and left > 3000
                    strained[lane] += 20 * is_unstable + is_tracking
                    if strained[lane] > 140:
                        outcome[lane] = STIFF
            if steps[lane] > most_steps:
                outcome[lane] = FAILED if stiff else STIFF
    counters[0], counters[1], counters[2] = lanes, started, busy
    return False
