"""The statistical model that `fit`, `bootstrap` and `mcmc` all consume."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from runner.config.keys.analysis import DataAnalysisSpec
from runner.config.keys.parameters import Parameter
from runner.data.table import Table
from runner.errors import InputError, located, suggestion
from runner.execution.arrays import Array
from runner.formula.tree import ONE, ZERO, Node, apply, number, substitute
from runner.model.equations import Equations
from runner.model.gathering import observations
from runner.model.layout import ParameterLayout
from runner.model.noise import Noise, is_a_size, noise_of
from runner.model.observations import Observations, by_response
from runner.model.priors import Prior
from runner.model.problem import Problem
from runner.model.quantities import Quantity, quantities
from runner.model.random_effects import RandomEffects, random_effects
from runner.model.rows import Groups, groups_of

# With more repeated times than this share, rows are replicates. With fewer rows than the second
# figure, their dependence cannot be measured.
_MOST_REPEATED_TIMES, _LEAST_SERIES = 0.2, 12


@dataclass(frozen=True, kw_only=True)
class StatisticalModel:
    """Its formulas are in the layout's working coordinates."""

    equations: Equations
    data: Observations
    # A code for each row, if rows come in clusters.
    cluster: Array | None
    # The column of times, if each curve is a series.
    time: str | None
    # Whether the user says that the rows are independent.
    is_independent: bool
    layout: ParameterLayout
    # Each parameter's range, bounds and start.
    parameters: Mapping[str, Parameter]
    # The model's value on the scale that is fitted: for a lognormal likelihood, its logarithm.
    prediction: Node
    noise: Noise
    # Only for a posterior. Beyond the layout's, they hold the sigma that least squares leaves out.
    priors: Mapping[str, Prior]
    quantities: tuple[Quantity, ...]
    # If some parameters vary between subjects, the rest of this is the model of the pooled rows.
    random: RandomEffects | None = None
    # The residual SD of each response, if least squares weights them by it.
    response_errors: tuple[float, ...] = ()
    # For some parameters: the formula of the others that they are searched round, in place of 0.
    search_centres: Mapping[str, Node] = field(default_factory=dict)

    @property
    def table(self) -> Table:
        assert self.equations.scope.table is not None
        return self.equations.scope.table

    @cached_property
    def y(self) -> Array:
        """The observations on the scale that is fitted."""
        return self.noise.to_fitted_scale(self.data.y)

    @cached_property
    def root_weight(self) -> Node:
        """What least squares multiplies each residual by."""
        if self.response_errors:
            return by_response([number(1 / error) for error in self.response_errors])
        return self.noise.root_weight

    @property
    def shared_names(self) -> list[str]:
        """Of the curve. Whenever there are any, the noise is shared too."""
        layout = self.layout
        return [layout.names[place] for place in layout.shared if place not in layout.of_noise]

    def pooling_noise(self) -> StatisticalModel:
        """With one noise for all groups, as comparing it with a shared model takes."""
        shared = tuple(sorted({*self.layout.shared, *self.layout.of_noise}))
        return replace(self, layout=replace(self.layout, shared=shared))

    def imitating(self, values: Array) -> StatisticalModel:
        """Plain least squares on other values, which are on the scale that is fitted."""
        layout, noise = self.layout, self.noise
        kept = len(layout) - len(layout.of_noise)
        curve = ParameterLayout(
            layout.names[:kept],
            layout.logged[:kept],
            layout.lower[:kept],
            layout.upper[:kept],
            shared=layout.places(self.shared_names),
        )
        plain = replace(
            noise,
            name=noise.name if noise.on_logs else "normal",
            sides=(),
            key=None,
            stated=ONE,
            own_scale=ONE,
            unknowns=frozenset(),
        )
        data = replace(self.data, y=noise.to_response_scale(values))
        return replace(self, data=data, layout=curve, noise=plain, response_errors=())

    def separate(self) -> StatisticalModel:
        """With none of the curve's parameters shared."""
        return replace(self, layout=replace(self.layout, shared=self.layout.of_noise))


def _absent_labels(equations: Equations, data: Observations) -> list[str]:
    """The parameters of labels that no fitted row has, such as a plate's controls."""
    return [
        name
        for each in equations.by_label.values()
        for name, test in zip(each.names, each.tests, strict=True)
        if test.value in data.columns and not data.columns[test.value].any()
    ]


def _within_limits(equations: Equations, noise: Noise) -> dict[str, Parameter]:
    """A library curve's plateaus cannot leave the range of a count or a share."""
    use, (low, high), limited = equations.whole_curve, noise.likelihood.limits, {}
    if use is None:
        return {}
    for name in (n for level in use.curve.levels for n in equations.members(use.parameters[level])):
        if name in equations.unknowns:
            given = equations.parameters[name]
            bounds = {"min": max(given.min, low), "max": min(given.max, high)}
            ends = given.range or (given.min, given.max)
            if max(ends[0], bounds["min"]) >= min(ends[1], bounds["max"]):
                raise InputError(
                    f"parameters.{name}: under a {noise.name} likelihood it lies from {low:g} to "
                    f"{high:g}."
                )
            limited[name] = given.model_copy(update=bounds)
    return limited


def _shared(spec: DataAnalysisSpec, equations: Equations, fitted: Sequence[str]) -> set[str]:
    shared: set[str] = set()
    for name in spec.shared:
        members = equations.by_label[name].names if name in equations.by_label else [name]
        if not set(members) & set(fitted):
            hint = suggestion(name, fitted, "fitted parameters")
            raise InputError(f"shared: '{name}' is not a fitted parameter. {hint}")
        shared.update(members)
    return shared


def _priors(
    stated: Mapping[str, Parameter], scales: Mapping[str, Parameter], largest: float
) -> dict[str, Prior]:
    """The likelihood's own scale is flat in its logarithm, unless the user says otherwise."""
    priors = {}
    for name, parameter in {**stated, **scales}.items():
        with located(f"parameters.{name}"):
            if name not in scales or parameter.distribution():
                priors[name] = Prior.of(parameter)
            elif np.isfinite(largest):
                # The likelihood levels off, so a prior without end would be improper.
                ends = max(parameter.min, 1 / largest), min(parameter.max, largest)
                priors[name] = Prior.of(Parameter(range=ends, scale="log"), automatic=True)
            else:
                priors[name] = Prior.of(
                    parameter.model_copy(update={"scale": parameter.scale or "log"})
                )
    return priors


def _series_time(problem: Problem[DataAnalysisSpec], data: Observations) -> str | None:
    """`time`, or else a date that is a predictor. An ODE's time only says when rows were read."""
    spec, table = problem.spec, problem.table
    dates = sorted(table.dated & data.predicted.names & data.columns.keys())
    column = table.require(spec.time, "time") if spec.time else next(iter(dates), None)
    if column is None or spec.cluster or problem.equations.ode.rates:
        return None
    time = data.columns[column]
    repeated = pd.DataFrame({"group": data.group, "time": time}).duplicated().mean()
    is_series = repeated < _MOST_REPEATED_TIMES and data.sizes.max() >= _LEAST_SERIES
    return column if is_series else None


def compile_model(
    problem: Problem[DataAnalysisSpec], labelled_by: Sequence[Groups] = (), *, priors: bool = False
) -> StatisticalModel:
    """With `priors`, ranges and distributions are priors; without, a distribution is refused."""
    spec, equations = problem.spec, problem.equations
    clusters = (
        [groups_of(problem.table, [spec.cluster_column], "cluster")] if spec.cluster_column else []
    )
    subjects = (
        [groups_of(problem.table, [spec.subject_column], "random")] if spec.subject_column else []
    )
    data = observations(problem, [*labelled_by, *clusters, *subjects])
    if spec.random and not subjects:
        why = "each subject is a group" if spec.group else "the search alone pools the rows"
        data = replace(data, notes=[*data.notes, f"random is not used, as {why}."])
    absent = dict.fromkeys(_absent_labels(equations, data), ZERO)
    data = replace(
        data,
        predicted=substitute(data.predicted, absent),
        stated_noise=substitute(data.stated_noise, absent),
    )
    noise, scales = noise_of(spec, equations, data)
    given = equations.parameters | _within_limits(equations, noise)
    unknowns = [name for name in equations.unknowns if name not in (*absent, *scales)]
    of_noise = [name for name in unknowns if name in noise.unknowns - data.predicted.names]
    stated = {name: given[name] for name in sorted(unknowns, key=of_noise.__contains__)}

    chosen = _priors(stated, scales, noise.likelihood.largest_scale) if priors else {}
    if not noise.is_least_squares:
        stated, of_noise = stated | scales, [*of_noise, *scales]
    parameters = {name: chosen[name].for_fitting() for name in stated} if priors else stated
    for name, parameter in parameters.items():
        if parameter.dist:
            raise InputError(
                f"parameters.{name}: a fit needs a range or 'free', not a distribution."
            )
        if name in scales:
            largest = min(parameter.max, max(noise.likelihood.largest_scale, 10 * parameter.min))
            parameters[name] = parameter.model_copy(update={"scale": "log", "max": largest})
        elif name in of_noise and parameter.max > 0 and is_a_size(name, noise.stated):
            parameters[name] = parameter.model_copy(update={"scale": "log"})

    shared = _shared(spec, equations, list(parameters))
    layout = ParameterLayout.of(parameters, shared.union(of_noise) if shared else (), of_noise)
    prediction, random = layout.formula(data.predicted), None
    if subjects:
        left_out = {name: each for name, each in scales.items() if name not in layout.names}
        random = random_effects(
            spec, equations, subjects[0], layout, noise, left_out, priors=priors
        )
    return StatisticalModel(
        equations=equations,
        data=data,
        cluster=clusters[0].codes[data.positions] if clusters else None,
        time=_series_time(problem, data),
        is_independent=spec.is_independent,
        layout=layout,
        parameters=parameters,
        prediction=apply("log", prediction) if noise.on_logs else prediction,
        noise=noise.mapped(layout.formula),
        priors=chosen,
        random=random,
        quantities=quantities(equations, layout, spec, data),
    )
