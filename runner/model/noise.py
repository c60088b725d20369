"""How the observations scatter round the model: the one home of the likelihood and its scale."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from runner.config.keys.analysis import DataAnalysisSpec
from runner.config.keys.parameters import Parameter
from runner.distributions.family import ABOVE, BELOW, FAMILIES, Family, Likelihood
from runner.errors import InputError
from runner.execution.arrays import Array, Values
from runner.formula.calls import bound
from runner.formula.program import evaluate
from runner.formula.tree import ONE, Node, apply, number, substitute, variable
from runner.model.equations import FITTED, Equations
from runner.model.observations import SIDE, TRIALS, Observations, by_response

# A row's observation and the model's value for it, on the scale that is fitted, and its scale.
Y, MU, LOG_SCALE = variable("`y`"), variable("`mu`"), variable("`log scale`")


@dataclass(frozen=True, kw_only=True)
class Noise:
    """Formulas are of the columns, the parameters and MU."""

    name: str
    df: float
    loss: str
    # Whether intervals allow for scatter that departs from what is stated here.
    adapts: bool
    # The sides on which some readings are censored.
    sides: tuple[int, ...]
    # The key that the user stated the noise by, if any, and its formula.
    key: str | None
    stated: Node
    # The likelihood's own scale, such as sigma, unless the key `sigma` takes its place.
    own_scale: Node
    # Its name for each response.
    scale_names: tuple[str, ...]
    # The fitted parameters that either of those depends on.
    unknowns: frozenset[str]

    @property
    def on_logs(self) -> bool:
        return FAMILIES[self.name].of_logarithm is not None

    @property
    def family(self) -> Family:
        return FAMILIES[FAMILIES[self.name].of_logarithm or self.name]

    @property
    def likelihood(self) -> Likelihood:
        assert self.family.likelihood
        return self.family.likelihood

    @property
    def is_least_squares(self) -> bool:
        """Then the estimates do not depend on sigma, which comes from the residuals afterwards."""
        return self.family.name == "normal" and not (
            self.sides or self.stated.names & self.unknowns
        )

    @property
    def resists_outliers(self) -> bool:
        return self.loss != "squared" or self.likelihood.uses("df")

    @property
    def description(self) -> str:
        name = self.name.replace("_", " ")
        if self.likelihood.uses("df"):
            name += f" ({self.df:g} df)"
        return f"censored {name}" if self.sides else name

    @cached_property
    def has_trials(self) -> bool:
        return self.likelihood.uses("trials")

    @cached_property
    def root_weight(self) -> Node:
        """What least squares multiplies each residual by."""
        if self.key == "weights":
            return apply("sqrt", self.stated) / self._fixed_scale
        return ONE / self.stated / self._fixed_scale

    @property
    def _fixed_scale(self) -> Node:
        return ONE if self.own_scale.names & self.unknowns else self.own_scale

    @cached_property
    def scale(self) -> Node:
        if self.key == "weights":
            return self.own_scale / apply("sqrt", self.stated)
        return self.own_scale * self.stated

    @property
    def is_absolute(self) -> bool:
        """Whether the size of the noise is stated, so that nothing is left to estimate it by."""
        return not self.unknowns

    def to_fitted_scale(self, values: Values) -> Array:
        return np.log(values) if self.on_logs else values

    def to_response_scale(self, values: Values) -> Array:
        return np.exp(values) if self.on_logs else values

    def mapped(self, change: Callable[[Node], Node]) -> Noise:
        return replace(self, stated=change(self.stated), own_scale=change(self.own_scale))

    def formula(self, text: str, mu: Node = MU, scale: Node | None = None) -> Node:
        """One of the likelihood's formulas."""
        scale = scale or apply("exp", LOG_SCALE)
        return bound(text, {"mu": mu, "scale": scale, "trials": TRIALS, "df": number(self.df)})

    def _arguments(self, mu: Node, scale: Node | None) -> dict[str, Node]:
        texts = self.likelihood.arguments.items()
        x = Y
        if self.has_trials:
            # Rounding must not move a censored count past its limit.
            x = Y * TRIALS
            x = apply("round", x) if self.sides else x
        return {"x": x} | {name: self.formula(text, mu, scale) for name, text in texts}

    def log_likelihood(self, mu: Node = MU, scale: Node | None = None) -> Node:
        """Of one row, less `log_constant`."""
        return self.family.log_likelihood(self._arguments(mu, scale), SIDE, self.sides)

    def log_tail(self, side: int, inclusive: bool) -> Node:
        """The log chance of a reading beyond Y."""
        names = self._arguments(MU, None)
        if inclusive and self.family.is_discrete:
            names["x"] = apply("round", names["x"]) - side
        return self.family.log_tail(side, names)

    @property
    def log_constant(self) -> Node:
        """The rest of an exact reading's log density, on the response's own scale."""
        constant = bound(self.family.log_constant, self._arguments(MU, None))
        return constant - Y if self.on_logs else constant


def _scale_names(equations: Equations, data: Observations, stem: str) -> list[str]:
    if stem in equations.scope.used or stem in equations.definitions:
        stem = "noise_sd" if stem == "sigma" else f"noise_{stem}"
    if len(data.responses) == 1:
        return [stem]
    return [f"{stem}_{response.label}" for response in data.responses]


def noise_of(
    spec: DataAnalysisSpec, equations: Equations, data: Observations
) -> tuple[Noise, dict[str, Parameter]]:
    """The noise, and the parameters that its own scale brings."""
    likelihood, scales, names, brought = spec.family.likelihood, [ONE], [], {}
    assert likelihood
    if likelihood.scale_name and not spec.sigma:
        scales, names = [], _scale_names(equations, data, likelihood.scale_name)
        for name in names:
            if name in equations.by_label:
                raise InputError(
                    f"parameters.{name}: for noise by label, write sigma: s, with s by label."
                )
            given = equations.parameters.get(name) or Parameter()
            equations.scope.used.add(name)
            scales.append(variable(name) if given.value is None else number(given.value))
            if given.value is None:
                brought[name] = given
            elif given.value <= 0:
                raise InputError(f"parameters.{name}: it must be above zero.")
    sides = data.columns.get(SIDE.value, np.zeros(0))
    on_logs = FAMILIES[spec.likelihood].of_logarithm
    stated = substitute(data.stated_noise, {FITTED.value: apply("exp", MU) if on_logs else MU})
    own_scale = by_response(scales)
    noise = Noise(
        name=spec.likelihood,
        df=spec.df,
        loss=spec.loss,
        adapts=spec.noise == "auto",
        sides=tuple(side for side in (BELOW, ABOVE) if (sides == side).any()),
        key="sigma" if spec.sigma else "weights" if spec.weights else None,
        stated=stated,
        own_scale=own_scale,
        scale_names=tuple(names),
        unknowns=(stated.names | own_scale.names) & {*equations.unknowns, *brought},
    )
    if noise.loss != "squared" and not noise.is_least_squares:
        raise InputError(
            f"loss: {noise.loss} cannot allow for censored readings or an unknown in sigma. Use "
            "likelihood: student_t against outliers."
        )
    return noise, brought


def is_a_size(name: str, scale: Node) -> bool:
    """Whether only a parameter's magnitude matters, as s's and a's do in s*sqrt(a^2 + x^2)."""
    random = np.random.default_rng(0)
    values = {each: random.uniform(0.5, 1.5, 4) for each in sorted(scale.names)}
    plain, flipped = (evaluate(scale, values | {name: sign * values[name]}) for sign in (1, -1))
    return bool(np.allclose(np.abs(flipped), np.abs(plain)))


def censored_again(simulated: Array, readings: Array, sides: Array) -> Array:
    """Values and sides, by resample and row. An exact row gets the nearest limit that it passed."""
    values, new_sides = simulated, np.zeros(simulated.shape)
    for side in (BELOW, ABOVE):
        outwards = side * readings
        known = np.append(np.unique(outwards[sides == side]), np.inf)
        limits = known[np.searchsorted(known, outwards)]
        beyond = side * simulated > limits
        values, new_sides = (
            np.where(beyond, side * limits, values),
            np.where(beyond, side, new_sides),
        )
    return np.array([values, new_sides])
