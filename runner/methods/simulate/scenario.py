"""One scenario's model, bound and checked: its inputs, its ODE and its statistics."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from runner.config.keys.parameters import Parameter
from runner.config.keys.simulate import SimulateSpec
from runner.dynamics.requests import changing_names
from runner.dynamics.system import TIME, System
from runner.errors import InputError, located
from runner.execution.arrays import Array
from runner.formula.calls import unreduced_names
from runner.formula.reducers import ALL_ROWS, TIME_REDUCERS
from runner.formula.tree import Node, find, variable
from runner.methods.simulate.timing import dynamics_of
from runner.model.forcing import RESAMPLED
from runner.model.problem import Problem, equations_of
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
        self.dynamics = dynamics_of(
            problem, [*self.statistics.values(), *self.ranked.values(), *self.plotted.values()]
        )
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
        model = equations_of(spec, scope.table, scope.functions, self.problem.supplied)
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
        return changing_names(formula, self.dynamics.system if self.dynamics else System({}, {}, 0))

    def _check_statistic(self, statistic: Node) -> None:
        if moving := self._unreduced(statistic):
            name = {TIME.value: "t"}.get(moving[0], moving[0]).removeprefix("`score of ").strip("`")
            name += "(...)" if name in TIME_REDUCERS else ""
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

    @cached_property
    def drawn_once(self) -> dict[str, Node]:
        """The formulas of the inputs that have one value in each draw."""
        inputs = {name: self.model.scope.meanings[name] for name in self.model.unknowns}
        joint = {name: variable(name) for name in self.joint}
        return joint | {name: each for name, each in inputs.items() if not self._unreduced(each)}

    @cached_property
    def keyed(self) -> list[str]:
        """The inputs that each stand for a whole stream of random numbers."""
        parameters, forcing = self.model.parameters, self.spec.forcing
        series = [name for name in self.model.unknowns if parameters[name].every]
        series += [RESAMPLED] if forcing and forcing.resample else []
        return series + (["rng"] if self.model.scope.random_calls else [])

    def label(self, formula: Node) -> str | None:
        """The user's name for a formula."""
        named = self.outputs | self.drawn_once
        return next((name for name, each in named.items() if each is formula), None)
