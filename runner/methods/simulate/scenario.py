"""One scenario's model, bound and checked: its inputs, its ODE and its statistics."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from runner.config.keys.parameters import Parameter
from runner.config.keys.simulate import SimulateSpec
from runner.dynamics.solver import Dynamics
from runner.dynamics.system import TIME, System
from runner.errors import InputError
from runner.execution.arrays import Array
from runner.formula.calls import unreduced_names
from runner.formula.reducers import ALL_ROWS
from runner.formula.tree import Node, find, variable, walk
from runner.model.equations import Equations
from runner.model.forcing import series_of
from runner.model.problem import Problem
from runner.model.scope import located
from runner.model.statistic import as_mean


class Scenario:
    def __init__(self, problem: Problem[SimulateSpec]) -> None:
        self.problem, self.spec, self.model = problem, problem.spec, problem.equations
        model = self.model
        if model.responses:
            raise InputError(
                f"model: '{model.responses[0].label}' is a column, which a simulation cannot "
                "define."
            )
        self.statistics = problem.statistics(self.spec.statistics)
        self.ranked = {text: self._ranked(text) for text in self.spec.sensitivity}
        plot = self.spec.plot
        axes = {"x": plot.x, "y": plot.y, "color": plot.color}
        self.plotted = {
            key: model.scope.formula(text, f"plot.{key}") for key, text in axes.items() if text
        }
        self.dynamics = self._dynamics()
        self.moving = self.dynamics.system.moving if self.dynamics else set()
        # The defined quantities that have one value for each draw.
        self.outputs = {
            name: formula
            for name, formula in model.definitions.items()
            if formula.names and not self._unreduced(formula) and not find("reduce", formula)
        }
        if not self.statistics:
            self.statistics = problem.statistics(
                {f"mean({n})": f"mean(`{n}`)" for n in self.outputs}
            )
        if not self.statistics:
            raise InputError("statistics: say what to work out, such as p: prob(y > 1).")
        for name, statistic in self.statistics.items():
            with located(f"statistics.{name}"):
                self._check_statistic(statistic)
        per_draw = [
            *(("sensitivity", f) for f in self.ranked.values()),
            *((f"plot.{k}", f) for k, f in self.plotted.items()),
        ]
        for key, formula in per_draw:
            if find("reduce", formula) or self._unreduced(formula) or not formula.names:
                raise InputError(f"{key}: give a quantity that has one value for each draw.")

    @cached_property
    def joint(self) -> dict[str, Array]:
        """The complete rows of the supplied draws in use, in order along their main axis."""
        supplied, scope = self.problem.supplied, self.model.scope
        if supplied is None:
            return {}
        names = [
            name for name in supplied.columns if name in scope.used and name not in scope.meanings
        ]
        if not names:
            raise InputError(
                f"draws_from: none of its quantities ({', '.join(supplied.columns)}) is used. "
                "Use them in the model, and leave them out of parameters."
            )
        if undetermined := [name for name in names if np.isnan(supplied.columns[name]).all()]:
            name = undetermined[0]
            raise InputError(
                f"draws_from: '{name}' was not determined. {supplied.cautions.get(name, '')}"
            )
        draws = np.array([supplied.columns[name] for name in names])
        draws = draws[:, np.isfinite(draws).all(axis=0)]
        scores = (
            np.argsort(np.argsort(draws, axis=1, kind="stable"), axis=1) - (draws.shape[1] - 1) / 2
        )
        signs = np.where(scores @ scores[0] < 0, -1, 1)
        return dict(zip(names, draws[:, np.argsort(signs @ scores, kind="stable")], strict=True))

    def varied(self, parameters: Mapping[str, Parameter]) -> Scenario:
        spec = self.spec.model_copy(update={"parameters": {**self.spec.parameters, **parameters}})
        scope = self.model.scope
        model = Equations(spec.model, spec.parameters, scope.table, scope.functions, scope.supplied)
        return Scenario(replace(self.problem, spec=spec, equations=model))

    def _ranked(self, text: str) -> Node:
        """The name of a mean or probability stands for what is averaged."""
        mean = as_mean(self.statistics[text]) if text in self.statistics else None
        return (
            mean[1]
            if mean and mean[0] is ALL_ROWS
            else self.model.scope.formula(text, "sensitivity")
        )

    def _unreduced(self, formula: Node) -> list[str]:
        """The names in it that still change with time."""
        nodes = walk(
            formula, stop=lambda node: node.op == "over_time" and node.value != "rolling_mean"
        )
        return [node.value for node in nodes if node.op == "name" and node.value in self.moving]

    def _check_statistic(self, statistic: Node) -> None:
        if moving := self._unreduced(statistic):
            name = "t" if moving[0] == TIME.value else moving[0]
            raise InputError(
                f"'{name}' changes with time. Use final({name}), time_mean({name}) or "
                f"time_max({name})."
            )
        for name in statistic.names - self.moving:
            if self.model.scope.is_data(name):
                raise InputError(
                    f"to draw from the column '{name}', add a parameter "
                    f"{{dist: empirical, column: {name}}}."
                )
        if unreduced_names(statistic) or not find("reduce", statistic):
            raise InputError(
                "it must reduce the draws to one number, as mean(y) or prob(y > 1) do."
            )

    def _dynamics(self) -> Dynamics | None:
        ode, spec = self.model.ode, self.spec
        if not ode.rates:
            return None
        if spec.time is None:
            raise InputError("time: an ODE needs its span, such as time: 60.")
        opens, end = spec.time if isinstance(spec.time, list) else (ode.start, spec.time)
        if not ode.start <= opens < end:
            raise InputError(
                f"time: the span must lie after {ode.start:g}, the time of the initial values."
            )
        for state, value in ode.initial.items():
            if find("over_time", value, ode.rates[state]) or find(
                "reduce", value, ode.rates[state]
            ):
                raise InputError(f"model: the equations of {state} cannot hold a reducer.")
        reducers = find("over_time", *self.model.definitions.values(), *self.statistics.values())
        used = frozenset().union(*(each.names for each in (*ode.rates.values(), *reducers)))
        forcing = {
            name: series_of(self.model.scope, name, spec.forcing, ode.start, end)
            for name in sorted(used)
            if self.model.scope.is_data(name)
        }
        for name in frozenset().union(*(each.names for each in ode.initial.values())):
            if self.model.scope.is_data(name):
                raise InputError(f"model: an initial value cannot use the column '{name}'.")
        system = System(ode.rates, ode.initial, ode.start, forcing)
        return Dynamics(system, opens, end, spec.rtol, spec.dt if spec.solver == "euler" else None)

    def label(self, formula: Node) -> str | None:
        """The user's name for a formula."""
        named = self.outputs | {
            name: variable(name) for name in (*self.model.unknowns, *self.joint)
        }
        return next((name for name, each in named.items() if each is formula), None)
