"""What time reducers ask of a system, checked and laid out before anything is solved."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runner.dynamics.system import TIME, System
from runner.dynamics.timeline import MAX_STOPS, Wanted
from runner.errors import InputError
from runner.execution.arrays import Array
from runner.formula.reducers import OF_PERIODS, PERIOD_REDUCERS
from runner.formula.tree import Node, find, replace, variable, walk

_SUMS = ("time_mean", "integral", "period_mean")
_TOPS = ("time_max", "time_of_max", "period_max")
_BOTTOMS = ("time_min", "period_min")


def changing_names(formula: Node, system: System) -> list[str]:
    """What in it still changes with time: states and the like, or reducers that leave a series."""
    moving = system.moving

    def is_reducer(node: Node) -> bool:
        return node.op == "over_time"

    names = (
        node.value for node in walk(formula, stop=is_reducer) if node.op in ("name", "over_time")
    )
    return [name for name in names if name in moving or name in (*PERIOD_REDUCERS, "rolling_mean")]


@dataclass(frozen=True)
class Request:
    kind: str
    # Of states and sources or, if `period` is set, of other requests' values for each such period.
    formula: Node
    period: float | None
    # The reducer's second argument: a length, a rank or a probability.
    constant: float
    # Before this, it has nothing to go by.
    opens: float
    # Its values' name in other formulas.
    name: str

    @property
    def sign(self) -> int:
        return -1 if self.kind in _BOTTOMS else 1

    @property
    def is_sum(self) -> bool:
        return self.kind in _SUMS


class Requests:
    """Inner requests come before those that use them. The system gains any rolling means."""

    def __init__(self, system: System, reducers: Sequence[Node], opens: float, end: float) -> None:
        self._original, self.system, self.opens, self.end = system, system.extended(), opens, end
        self.all: dict[Node, Request] = {}
        self._rolling: dict[Node, Node] = {}
        self.asked = [self._request(reducer) for reducer in reducers]
        traced = [each for each in self.all.values() if each.period is None]
        self.wanted = Wanted(
            list(dict.fromkeys(each.formula for each in traced if each.is_sum)),
            list(dict.fromkeys(r.formula * r.sign for r in traced if r.kind in _TOPS + _BOTTOMS)),
        )

    def count(self, length: float) -> int:
        """Of whole periods."""
        return int((self.end - self.opens) / length + 1e-9)

    @property
    def times(self) -> Array:
        """Those that must be reported."""
        lengths = {each.constant for each in self.all.values() if each.kind in PERIOD_REDUCERS}
        edges = [self.opens + length * np.arange(1, self.count(length) + 1) for length in lengths]
        opens = [each.opens for each in self.all.values() if each.opens > self.system.start]
        return np.minimum(np.concatenate([*edges, opens, [self.end]]), self.end)

    def _request(self, reducer: Node) -> Request:
        if reducer in self.all:
            return self.all[reducer]
        kind, (formula, *rest) = reducer.value, reducer.args
        if rest and rest[0].op != "number":
            raise InputError(f"the second argument of {kind}() must be a fixed number.")
        inner, constant = find("over_time", formula), rest[0].value if rest else 0.0
        if others := {n.value for n in inner} - {*PERIOD_REDUCERS, "rolling_mean"}:
            raise InputError(f"{min(others)}() cannot stand inside another time reducer.")
        windows = [node for node in inner if node.value == "rolling_mean"]
        period, opens = self._period_of(kind, formula), self.opens
        if period is None:
            formula = self._original.resolved(
                replace(formula, {n: self._rolled(n) for n in windows})
            )
            opens += max((node.args[1].value for node in windows), default=0.0)
        else:
            formula = replace(formula, {n: variable(self._request(n).name) for n in inner})
        request = Request(kind, formula, period, constant, opens, f"`request {len(self.all)}`")
        self._check(request)
        self.all[reducer] = request
        return request

    def _period_of(self, kind: str, formula: Node) -> float | None:
        periods = [node for node in find("over_time", formula) if node.value in PERIOD_REDUCERS]
        if not periods and kind in OF_PERIODS:
            raise InputError(
                f"{kind}() takes one value for each period, as period_mean(C, 24) gives."
            )
        if loose := periods and set(changing_names(formula, self._original)) - {*PERIOD_REDUCERS}:
            name = min(loose).replace(TIME.value, "t")
            raise InputError(f"in {kind}(), {name} changes within the periods beside it.")
        lengths = {self._request(node).constant for node in periods}
        if len(lengths) > 1:
            raise InputError(f"in {kind}(), periods of different lengths stand side by side.")
        return lengths.pop() if lengths else None

    def _rolled(self, node: Node) -> Node:
        formula, window = node.args
        if find("over_time", formula):
            raise InputError("rolling_mean() cannot hold another time reducer.")
        if window.op != "number" or not 0 < window.value < self.end - self.opens:
            raise InputError(
                "the window of rolling_mean() must be a fixed number within the time span."
            )
        if node not in self._rolling:
            formula = self._original.resolved(formula)
            self._rolling[node] = self.system.add_rolling_mean(
                formula, window.value, self._original
            )
        return self._rolling[node]

    def _check(self, request: Request) -> None:
        kind, value, period = request.kind, request.constant, request.period
        if kind in PERIOD_REDUCERS:
            if not (value > 0 and 0 < self.count(value) <= MAX_STOPS):
                raise InputError(
                    f"{kind}(): time must hold from 1 to {MAX_STOPS:,} periods of {value:g}."
                )
            if period and abs(value / period - round(value / period)) > 1e-9 * value / period:
                raise InputError(
                    f"{kind}(): {value:g} is not a whole number of periods of {period:g}."
                )
            if request.opens > self.opens and (
                request.is_sum or request.opens >= self.opens + value
            ):
                raise InputError(
                    "rolling_mean() has no value in its first window, so of the period reducers it "
                    "takes only period_max and period_min, with a longer period."
                )
        if kind == "nth_highest" and period and value not in range(1, self.count(period) + 1):
            raise InputError(f"nth_highest(): n must be whole, from 1 to {self.count(period):,}.")
        if kind == "time_quantile" and not 0 <= value <= 1:
            raise InputError("time_quantile(): the probability must lie from 0 to 1.")
