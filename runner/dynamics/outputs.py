"""Evaluate formulas that reduce a system over time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from runner.dynamics import closed_form
from runner.dynamics.reductions import Peak, Periods, Ranked, Series, Total
from runner.dynamics.requests import Request, Requests
from runner.dynamics.solver import Dynamics, initial_states, solver_for
from runner.dynamics.system import TIME, Accuracy
from runner.dynamics.timeline import Timeline
from runner.errors import InputError
from runner.execution import cut
from runner.execution.arrays import Array, Values
from runner.formula.program import Program, stacked
from runner.formula.reducers import OF_PERIODS, PERIOD_REDUCERS
from runner.formula.tree import Node, find, replace, variable

# Draws are solved so many at a time, or fewer if each must hold many ranked values.
_DRAWS_AT_ONCE, _MOST_HELD = 4096, 2**22
_LONG_TIMELINE, _DRAWS_OF_A_LONG_TIMELINE = 200, 1024
_DRAWS_OF_A_FORMULA, _DRAWS_OF_AN_ODE = 4096, 256


class TimeReducers:
    """The values of some time reducers, for each draw."""

    def __init__(self, dynamics: Dynamics, reducers: Sequence[Node]) -> None:
        self.dynamics = dynamics
        requests = self.requests = Requests(dynamics.system, reducers, dynamics.opens, dynamics.end)
        self.solver = solver_for(requests.system, requests.wanted, dynamics.dt, dynamics.end)
        self.timeline = Timeline.of(self.solver, requests.times[:, None])
        self.is_long = len(self.timeline.stops) > _LONG_TIMELINE
        self.initial = initial_states(requests.system)
        self.formulas = {each: Program([each.formula]) for each in requests.all.values()}

    def _place(self, request: Request) -> tuple[float, int]:
        """Of a ranked value, from the highest, and among how many."""
        count = self.requests.count(request.period or 1)
        if request.kind == "nth_highest":
            return request.constant - 1, count
        return round((1 - request.constant) * (count - 1), 9), count

    @cached_property
    def _draws_at_once(self) -> int:
        ranked = [each for each in self.requests.asked if each.kind in OF_PERIODS[1:]]
        held = sum(Ranked.size(*self._place(each)) for each in ranked)
        usual = _DRAWS_OF_A_LONG_TIMELINE if self.is_long else _DRAWS_AT_ONCE
        return min(usual, _MOST_HELD // max(held, 1))

    def __call__(self, values: Mapping[str, Values], draws: int) -> list[Values]:
        if draws > 1 and not any(map(np.ndim, values.values())):
            return [np.full(draws, each[0]) for each in self(values, 1)]
        parts = []
        for block in cut(draws, self._draws_at_once):
            own = {k: v[block.span] if np.shape(v) == (draws,) else v for k, v in values.items()}
            parts.append(self._reduced(own, block.size))
        return list(np.concatenate(parts, axis=1))

    def series(
        self, values: Mapping[str, Values], draws: int
    ) -> Iterator[tuple[dict[Request, Series], dict[str, Values]]]:
        """By chunk: what each request takes in, and everything's value at the chunk's end."""
        requests, wanted, system = self.requests, self.requests.wanted, self.requests.system
        periods = {
            r: Periods(r, requests.opens, draws) for r in self.formulas if r.kind in PERIOD_REDUCERS
        }
        initial, accuracy = stacked(self.initial(values), draws), Accuracy(self.dynamics.rtol)
        for stretch, trace in self.timeline.traces(values, initial, accuracy):
            ends, taken, given = stretch.stops[1:, 0][stretch.is_reported], {}, dict[str, Series]()
            for request, program in self.formulas.items():
                if request.period:
                    inner = next(given[name] for name in request.formula.names if name in given)
                    (found,) = program({**values, **{k: each.values for k, each in given.items()}})
                    factor = request.period if request.is_sum else request.sign
                    found = np.broadcast_to(
                        found if factor == 1 else found * factor, inner.values.shape
                    )
                    taken[request] = inner._replace(values=found)
                elif request.kind != "final":
                    rows = slice(
                        np.searchsorted(ends, request.opens + 1e-11 * abs(ends[-1]), "right"), None
                    )
                    if request.is_sum:
                        found = times = trace.integrals[
                            rows, wanted.integrands.index(request.formula)
                        ]
                    else:
                        place = wanted.watched.index(request.formula * request.sign)
                        found, times = trace.peaks[rows, place], trace.peak_times[rows, place]
                    taken[request] = Series(found, ends[rows], times)
                if request in periods:
                    given[request.name] = periods[request].add(taken[request])
            last = {name: stretch.values[name][-1] for name in system.stepwise}
            yield taken, last | dict(zip(system.rates, trace.states[-1], strict=True))

    def _summary(self, request: Request, draws: int) -> Total | Peak | Ranked | list[Array]:
        if request.is_sum or request.kind == "count_periods":
            return Total(draws)
        if request.kind in OF_PERIODS:
            return Ranked(*self._place(request), draws)
        return [] if request.kind == "final" else Peak(draws, request.kind == "time_of_max")

    def _reduced(self, values: Mapping[str, Values], draws: int) -> Array:
        summaries = {each: self._summary(each, draws) for each in self.requests.asked}
        for taken, at_end in self.series(values, draws):  # noqa: B007
            for request in summaries.keys() & taken.keys():
                summary, series = summaries[request], taken[request]
                if request.kind == "count_periods":
                    series = series._replace(values=np.abs(np.sign(series.values)))
                if isinstance(summary, list):
                    summary[:] = series.values[-1:] if len(series.values) else summary
                else:
                    summary.add(series)
        end = np.array([self.dynamics.end])
        for source in (each for each in self.requests.system.sources if not each.keys):
            at_end |= {name: each[0] for name, each in source.reader(values, draws)(end).items()}
        at_end = {**values, **at_end, TIME.value: end[0]}
        results = stacked(
            [self._result(r, summaries[r], at_end) for r in self.requests.asked], draws
        )
        for name in self.requests.system.rates:
            results[:, np.isnan(at_end[name])] = np.nan
        return results

    def _result(
        self,
        request: Request,
        summary: Total | Peak | Ranked | list[Array],
        at_end: dict[str, Values],
    ) -> Values:
        dt, span = self.dynamics.dt, self.dynamics.end - request.opens
        last = None if request.period else self.formulas[request](at_end)[0]
        if isinstance(summary, list):
            return summary[0] if summary else last
        if isinstance(summary, Ranked):
            return summary.value
        if isinstance(summary, Peak):
            if self.solver.step and last is not None:
                # The last value starts no step, but was reached.
                values = np.broadcast_to(request.sign * last, summary.highest.shape)[None]
                summary.add(Series(values, np.empty(0), np.full((1, 1), self.dynamics.end)))
            if summary.is_timed:
                return np.where(np.isnan(summary.highest), np.nan, summary.time)
            return request.sign * summary.highest
        total = summary.total
        if request.period:
            span = request.period * self.requests.count(request.period)
        elif dt and last is not None:
            # As in textbooks, Euler's mean is that of all its values, both ends included.
            total = (total + last * dt) * span / (span + dt)
        return total / span if request.kind == "time_mean" else total


class Outputs:
    """Formulas of the inputs, with any time reducers in them solved for each draw."""

    def __init__(
        self, formulas: Sequence[Node], dynamics: Dynamics | None, needed: int | None = None
    ) -> None:
        """Formulas after the first `needed` are worked out only for `everything`."""
        reducers = find("over_time", *formulas)
        self.solver: TimeReducers | None = None
        self.description = ""
        stand_ins = {node: variable(f"`reduced {place}`") for place, node in enumerate(reducers)}
        self.names = [node.value for node in stand_ins.values()]
        if reducers and dynamics is None:
            raise InputError(f"{reducers[0].value}() needs an ODE, such as dC/dt = -k*C.")
        if reducers and dynamics and _have_closed_forms(dynamics, reducers):
            self.description, span = closed_form.DESCRIPTION, (dynamics.opens, dynamics.end)
            stand_ins = {r: closed_form.closed_form(dynamics.system, r, *span) for r in reducers}
        elif reducers and dynamics:
            self.solver = TimeReducers(dynamics, reducers)
            self.description = self.solver.solver.description
        solved = [replace(formula, stand_ins) for formula in formulas]
        self.programs = Program(solved[:needed]), Program(solved)
        # With fewer draws than these at a time, the work for each step outweighs theirs.
        self.least_draws = 1 if find("user", *formulas) else _DRAWS_OF_A_FORMULA
        if self.solver:
            self.least_draws = (
                _DRAWS_OF_A_LONG_TIMELINE if self.solver.is_long else _DRAWS_OF_AN_ODE
            )

    def __call__(
        self, values: Mapping[str, Values], draws: int, everything: bool = False
    ) -> list[Array]:
        if self.solver:
            values = {**values, **dict(zip(self.names, self.solver(values, draws), strict=True))}
        results = self.programs[everything](values)
        return [each if np.shape(each) == (draws,) else np.full(draws, each) for each in results]


def _have_closed_forms(dynamics: Dynamics, reducers: Sequence[Node]) -> bool:
    formulas = [each.args[0] for each in reducers]
    is_plain = all(each.value in closed_form.REDUCERS for each in reducers)
    if dynamics.dt or not is_plain or find("over_time", *formulas):
        return False
    return closed_form.has_closed_form(dynamics.system, *formulas)
