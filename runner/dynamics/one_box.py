"""One state with dX/dt = rate*X + source, where both hold within each segment: each is one step."""

import math
from collections.abc import Mapping

import numpy as np

from runner.dynamics.system import Accuracy, System, hoisted
from runner.dynamics.timeline import Stretch, Trace, Wanted
from runner.execution.arrays import Array, Values
from runner.execution.jit import compiled
from runner.formula.calculus import is_linear, linear_parts
from runner.formula.program import Program, stacked
from runner.formula.tree import ONE, ZERO, Node, variable

# Up to this size of z, the series below is right to rounding.
_SERIES_REACH = 2.0
_SERIES = np.array([1 / math.factorial(power + 2) for power in range(22)])
# A coefficient's terms by segment, the same terms by draw, and the rest by both.
Factors = tuple[Array, Array, Array]


@compiled
def _phi(z: Array, growth: Array, first: Array, second: Array) -> None:
    """exp(z), (exp(z) - 1)/z and (exp(z) - 1 - z)/z^2, by a series, so that it vectorises."""
    doublings, scale = 0, 1.0
    while doublings < 1000:
        beyond = 0
        for each in range(len(z)):
            beyond += abs(z[each]) * scale > _SERIES_REACH
        if not beyond:
            break
        doublings, scale = doublings + 1, scale / 2
    for each in range(len(z)):
        x, even, odd = z[each] * scale, 0.0, 0.0
        for term in range(len(_SERIES) - 2, -1, -2):
            even, odd = _SERIES[term] + x * x * even, _SERIES[term + 1] + x * x * odd
        total = even + x * odd
        second[each], first[each] = total, 1 + x * total
        growth[each] = 1 + x * first[each]
    for _ in range(doublings):
        scale *= 2
        for each in range(len(z)):
            old, one = growth[each], first[each]
            second[each], first[each] = (one * one + 2 * second[each]) / 4, one * (old + 1) / 2
            # Squaring would lose a slow rate's digits, and the sum a fast one's.
            growth[each] = old * old if old < 0.5 else 1 + z[each] * scale * first[each]


@compiled
def _coefficient(out: Array, by_segment: Array, by_draw: Array, whole: Array, segment: int) -> None:
    """A sum of products, plus the part that is no such product."""
    rest = whole[min(segment, len(whole) - 1)]
    if len(rest) == 1:
        out[:] = rest[0]
    else:
        for draw in range(len(out)):
            out[draw] = rest[draw]
    for term in range(len(by_draw)):
        weight, factors = by_segment[term, segment], by_draw[term]
        for draw in range(len(out)):
            out[draw] += weight * factors[draw]


@compiled
def _advance(
    stops: Array,
    is_reported: Array,
    rate: Factors,
    source: Factors,
    is_rate_common: bool,
    signs: Array,
    x: Array,
    states: Array,
    integrals: Array,
    peaks: Array,
    peak_times: Array,
) -> None:
    """`peaks` are those of x times each of `signs`."""
    draws, width, report = len(x), 1 if is_rate_common else len(x), 0
    z, growth, first, second = np.empty(width), np.empty(width), np.empty(width), np.empty(width)
    inflow, before, is_common = np.empty(draws), np.empty(draws), stops.shape[1] == 1
    lengths = np.zeros(draws)
    for segment in range(len(is_reported)):
        opens, closes, total = stops[segment], stops[segment + 1], integrals[report]
        if not is_common:
            lengths[:] = closes - opens
        elif lengths[0] != closes[0] - opens[0]:
            lengths[:] = closes[0] - opens[0]
        _coefficient(z, rate[0], rate[1], rate[2], segment)
        _coefficient(inflow, source[0], source[1], source[2], segment)
        for draw in range(width):
            z[draw] *= lengths[draw]
        _phi(z, growth, first, second)
        for draw in range(draws if len(signs) else 0):
            before[draw] = x[draw]
        if is_rate_common:
            a, b, c = growth[0], first[0] * lengths[0], second[0] * lengths[0] ** 2
            for draw in range(draws):
                total[draw] += b * x[draw] + c * inflow[draw]
                x[draw] = a * x[draw] + b * inflow[draw]
        else:
            for draw in range(draws):
                b, added = first[draw] * lengths[draw], inflow[draw]
                total[draw] += b * x[draw] + second[draw] * lengths[draw] ** 2 * added
                x[draw] = growth[draw] * x[draw] + b * added
        for place in range(len(signs)):
            sign, highest, when = signs[place], peaks[report, place], peak_times[report, place]
            for values, times in ((before, opens), (x, closes)):
                time = times[0]
                for draw in range(draws):
                    is_higher = (sign * values[draw] > highest[draw]) & (lengths[draw] > 0)
                    highest[draw] = sign * values[draw] if is_higher else highest[draw]
                    when[draw] = (time if is_common else times[draw]) if is_higher else when[draw]
        if is_reported[segment]:
            for draw in range(draws):
                states[report, draw] = x[draw]
            report += 1


class _Coefficient:
    """Kept as factors by segment and factors by draw, as far as it is a sum of their products."""

    def __init__(self, formula: Node, system: System) -> None:
        (formula,), constants = hoisted([formula], system.stepwise)
        self.names, self.constants = list(constants), Program(list(constants.values()))
        drawn = [name for name, each in constants.items() if each.names]
        is_random = any(each.keys and formula.names & {*each.names} for each in system.sources)
        self.drawn = drawn if is_linear(formula, drawn) and not is_random else []
        self.is_wide = is_random or self.drawn != drawn
        self.is_common = not (is_random or drawn)
        self.parts = Program(linear_parts(formula, self.drawn))

    def __call__(self, values: Mapping[str, Values], count: int, draws: int) -> Factors:
        constants = dict(zip(self.names, self.constants(values), strict=True))
        *weights, rest = self.parts({**values, **constants})
        return (
            stacked([np.ravel(each) for each in weights], count),
            stacked([constants[name] for name in self.drawn], draws),
            np.array(rest, dtype=float, copy=None, order="C", ndmin=2),
        )


def suits_one_box(system: System, wanted: Wanted) -> bool:
    formulas = (*wanted.integrands, *wanted.watched)
    holds = all(each.names.isdisjoint(system.stepwise) for each in formulas)
    return len(system.rates) == 1 and system.is_linear(*formulas) and holds


class OneBox:
    description = (
        "The ODE is linear, and was solved exactly from each change of its inputs to the next."
    )
    step: float | None = None

    def __init__(self, system: System, wanted: Wanted) -> None:
        self.system, self.wanted = system, wanted
        ((name, formula),) = system.rates.items()
        self.rate, self.source = (
            _Coefficient(each, system) for each in linear_parts(formula, [name])
        )
        self.is_wide = self.rate.is_wide or self.source.is_wide
        lines = [linear_parts(each, [name]) for each in (*wanted.integrands, *wanted.watched)]
        self.lines = Program([part for line in lines for part in line])
        self.is_plain = list(wanted.integrands) == [variable(name)]
        slopes = [slope for slope, _ in lines[len(wanted.integrands) :]]
        # Within a segment the state is monotonic, so a line in it peaks at its top or its bottom.
        self.signs = np.array([1.0] if set(slopes) == {ONE} else [1.0, -1.0] if slopes else [])

    def advance(self, stretch: Stretch, state: Array, accuracy: Accuracy) -> Trace:
        stops, is_reported, values = stretch
        draws, reports = state.shape[1], int(is_reported.sum())
        own = Trace.empty(reports, state, Wanted([ZERO], [ZERO] * len(self.signs)))
        _advance(
            np.ascontiguousarray(stops),
            is_reported,
            self.rate(values, len(is_reported), draws),
            self.source(values, len(is_reported), draws),
            self.rate.is_common and stops.shape[1] == 1,
            self.signs,
            state[0].copy(),
            own.states.reshape(reports, draws),
            own.integrals.reshape(reports, draws),
            *own[2:],
        )
        own.states[..., ~np.isfinite(own.states[-1, 0])] = np.nan
        slopes, levels = stacked(self.lines(values), draws).reshape(-1, 2, draws).transpose(1, 0, 2)
        count, integrals = len(self.wanted.integrands), own.integrals
        if not self.is_plain:
            lengths = np.diff(stops[np.append(True, is_reported)], axis=0)[:, None]
            integrals = slopes[:count] * integrals + levels[:count] * lengths
        if not len(self.signs):
            return own._replace(integrals=integrals)
        peaks, times = (np.where(slopes[count:] < 0, each[:, -1:], each[:, :1]) for each in own[2:])
        peaks = np.where(peaks > -np.inf, np.abs(slopes[count:]) * peaks + levels[count:], peaks)
        return Trace(own.states, integrals, peaks, times)
