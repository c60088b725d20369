"""The likelihood of the observations, with its scale either given or estimated."""

from __future__ import annotations

import numpy as np
from scipy import special

from runner.config.keys.mcmc import McmcSpec
from runner.config.keys.parameters import Parameter
from runner.distributions.likelihoods import LIKELIHOODS
from runner.errors import InputError
from runner.execution.arrays import Array
from runner.formula.parse import parse
from runner.formula.program import evaluate
from runner.formula.tree import ONE, Node, apply, number, variable
from runner.model.equations import Equations
from runner.model.observations import RESPONSE, Observations
from runner.model.rows import data_columns

_Y, ROOT_WEIGHT = variable("`y`"), variable("`root weight`")


class Noise:
    """`fitted` names the model's own unknowns; any other in sigma belongs to the noise."""

    def __init__(
        self, spec: McmcSpec, model: Equations, data: Observations, fitted: tuple[str, ...]
    ) -> None:
        self.spec, self.model, self.likelihood = spec, model, LIKELIHOODS[spec.likelihood]
        self.parameters: dict[str, Parameter] = {}
        self.trials = model.scope.formula(spec.trials or "1", "trials")
        self.scale = ONE
        if not self.likelihood.has_scale and (spec.sigma or spec.weights):
            raise InputError(
                f"A {spec.likelihood} likelihood has no scale, so it takes no sigma or weights."
            )
        if self.likelihood.has_scale:
            self.scale = self._scale(data, fitted)
        own = data_columns(model.scope, [self.scale, self.trials])
        self.columns = {name: values[data.positions] for name, values in own.items()} | data.columns
        self.columns |= {
            _Y.value: data.y,
            ROOT_WEIGHT.value: np.ones(len(data.y))
            if data.root_weight is None
            else data.root_weight,
        }
        self._check(data)

    def _scale(self, data: Observations, fitted: tuple[str, ...]) -> Node:
        spec, model = self.spec, self.model
        weighting = ONE if data.root_weight is None else ROOT_WEIGHT
        if isinstance(spec.sigma, str) and data.root_weight is None:
            scale = model.scope.formula(spec.sigma, "sigma")
            self.parameters = {
                n: spec.parameters[n]
                for n in model.unknowns
                if n in scale.names and n not in fitted
            }
            return scale
        if spec.sigma:
            return ONE / weighting
        stem, scale = (
            "noise_sd" if "sigma" in model.scope.used or "sigma" in model.definitions else "sigma",
            ONE,
        )
        for place, response in enumerate(data.responses):
            name = stem if len(data.responses) == 1 else f"{stem}_{response.label}"
            model.scope.used.add(name)
            given = spec.parameters.get(name) or Parameter(scale="log")
            own = variable(name) if given.value is None else number(given.value)
            scale = apply("where", apply("equal", RESPONSE, place), own, scale) if place else own
            if given.value is None:
                self.parameters[name] = (
                    given
                    if given.distribution() or given.scale
                    else given.model_copy(update={"scale": "log"})
                )
        return scale / weighting

    def _bound(self, text: str, mu: Node = ONE) -> Node:
        names = {
            "y": _Y,
            "mu": mu,
            "scale": self.scale,
            "trials": self.trials,
            "df": number(self.spec.df),
        }
        return self.model.scope.bind(parse(text), names)

    def _check(self, data: Observations) -> None:
        table = self.model.scope.table
        assert table is not None
        if self.trials.names - self.columns.keys():
            raise InputError("trials: give a number or a column.")
        valid = np.broadcast_to(
            evaluate(self._bound(self.likelihood.support), self.columns) == 1, data.y.shape
        )
        valid = valid & np.all(
            [np.isfinite(self.columns[n]) for n in self.scale.names & self.columns.keys()], axis=0
        )
        if not valid.all():
            row = table.frame.index[data.positions[np.argmin(valid)]]
            needs = (
                "a value for sigma"
                if self.likelihood.has_scale
                else "whole counts from 0 (and up to trials, for a binomial)"
            )
            raise InputError(
                f"likelihood: {self.spec.likelihood} needs {needs}, which row {row} of "
                f"{table.source} lacks."
            )

    def log_likelihood(self, predicted: Node) -> Node:
        return self._bound(self.likelihood.log_density, predicted)

    def misfit(self, fitted: Array, rows: slice, unknowns: int) -> list[str]:
        """Pearson's test, where the likelihood leaves no scale free to absorb the scatter."""
        if self.parameters or self.likelihood.variance is None:
            return []
        columns = {name: values[rows] for name, values in self.columns.items()} | {"`mu`": fitted}
        mu = variable("`mu`")
        expected, variance = (
            evaluate(self._bound(each, mu), columns)
            for each in ("mu*trials", self.likelihood.variance)
        )
        if not self.likelihood.has_scale:
            variance = np.maximum(variance, 1.0)
        pearson = np.sum((columns[_Y.value] - expected) ** 2 / variance)
        too_wide = special.chdtrc(len(fitted) - unknowns, pearson) < 1e-3
        return [
            "The data scatter far more than this likelihood allows, so the interval is too short."
        ] * bool(too_wide)

    @property
    def shares(self) -> Array:
        """The observations on the scale of the model's value."""
        return np.asarray(self.columns[_Y.value] / evaluate(self.trials, self.columns))
