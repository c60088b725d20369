"""Statistics of a distribution that is fitted afresh to each resample."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from runner.config.keys.bootstrap import BootstrapSpec
from runner.distributions.family import FAMILIES
from runner.distributions.fitting import MaximumLikelihood, maximum_likelihood
from runner.errors import InputError
from runner.execution.arrays import Array, Values
from runner.formula.reducers import ALL_ROWS
from runner.formula.tree import Node, apply, number, walk
from runner.formula.user import Pick, PythonFunction, picked
from runner.model.scope import Scope

SHARE_ABOVE = "share_above"


@dataclass(frozen=True)
class LawFit:
    """A reducer whose value has the arguments on its first axis. Values may come with sides.

    With a threshold, the law is that of the excesses, and their share is one more argument.
    """

    family: str
    sides: tuple[int, ...] = ()
    threshold: float | None = None

    @property
    def likelihood(self) -> MaximumLikelihood:
        return maximum_likelihood(self.family, self.sides)

    @property
    def names(self) -> list[str]:
        return [*self.likelihood.names, *(() if self.threshold is None else [SHARE_ABOVE])]

    def _fitted(self, condition: Array, *readings: Array) -> tuple[list[Array], Array | None]:
        """The readings by resample and row, and which of them are fitted, if not all are."""
        samples = [np.atleast_2d(each) for each in np.broadcast_arrays(*readings)]
        if self.threshold is None and np.all(condition):
            return samples, None
        kept = np.broadcast_to(condition != 0, samples[0].shape)
        return samples, kept if self.threshold is None else kept & (samples[0] > self.threshold)

    def _packed(self, samples: list[Array], kept: Array | None) -> dict[str, Array]:
        """As few columns as hold each resample's kept readings; the rest repeat its first."""
        if kept is None:
            return dict(zip(("x", "side"), samples, strict=False))
        counts = np.count_nonzero(kept, axis=1)[:, None]
        present, packed = np.arange(max(counts.max(), 1)) < counts, {}
        for name, each in zip(("x", "side"), samples, strict=False):
            packed[name] = np.full(present.shape, np.nan)
            packed[name][present] = each[kept]
            packed[name] = np.where(present, packed[name], packed[name][:, :1])
        return packed | {"x": packed["x"] - (self.threshold or 0), "present": present}

    def __call__(self, condition: Array, *readings: Array) -> Array:
        packed = self._packed(*self._fitted(condition, *readings))
        fits = self.likelihood.fit(**packed)
        if self.threshold is not None:
            share = packed["present"].sum(axis=1) / condition.sum(axis=-1)
            fits = np.vstack([fits, share])
        return fits.reshape(len(fits), *readings[0].shape[:-1], 1)

    def influence(self, fits: Array, condition: Array, *readings: Array) -> Array:
        """Each row's effect on each argument, up to a constant for all rows."""
        samples, kept = self._fitted(condition, *readings)
        packed, size = self._packed(samples, kept), len(self.likelihood.names)
        effects = self.likelihood.influence(fits.reshape(len(fits), -1)[:size], **packed)
        if kept is not None:
            own, effects = effects[:, packed["present"]], np.zeros((len(fits), *kept.shape))
            effects[:size, kept] = own
            if self.threshold is not None:
                effects[-1] = kept / condition.sum(axis=-1, keepdims=True)
        return effects.reshape(len(fits), *readings[0].shape)


@dataclass(frozen=True)
class _Quantiles:
    """Of each fitted law, on the last axis. `share` of the whole distribution follows the law."""

    family: str
    probabilities: tuple[float, ...]

    def __call__(self, share: Values, *arguments: Array) -> Array:
        family = FAMILIES[self.family]
        within = 1 - (1 - np.array(self.probabilities)) / share
        try:
            law = family.forms[0](**dict(zip(family.estimates, arguments, strict=True)))
        except InputError:
            if len(arguments[0]) == 1:
                return np.full(np.broadcast_shapes(within.shape, arguments[0].shape), np.nan)
            # Some resample's arguments are impossible; find it by halves.
            halves = (np.array_split(each, 2) for each in np.broadcast_arrays(share, *arguments))
            return np.concatenate([self(*half) for half in zip(*halves, strict=True)])
        return np.where(within > 0, law.quantile(np.maximum(within, 0)), np.nan)


def arguments_of(fit: Node) -> dict[str, Node]:
    return {name: picked(fit, place) for place, name in enumerate(fit.value.names)}


def quantiles_of(fit: Node, *probabilities: float) -> Node:
    arguments, law = arguments_of(fit), fit.value
    share = arguments.pop(SHARE_ABOVE, number(1))
    function = PythonFunction(law.family, _Quantiles(law.family, probabilities))
    return Node("user", (share, *arguments.values()), function) + (law.threshold or 0)


def has_influence(node: Node) -> bool:
    """Whether it is an argument of a law whose likelihood is smooth."""
    law = node.args[0].value if isinstance(node.value, Pick) else None
    return isinstance(law, LawFit) and law.likelihood.terms is not None


def has_many_values(node: Node) -> bool:
    function = getattr(node.value, "function", None)
    return isinstance(function, _Quantiles) and len(function.probabilities) > 1


def influence_on(argument: Node) -> Node:
    (fit,) = argument.args
    effects = Node("user", (fit, *fit.args), PythonFunction("influence", fit.value.influence))
    return apply("_or_zero", picked(effects, argument.value.place))


def law_fits(*formulas: Node) -> list[Node]:
    return [node for node in walk(*formulas) if isinstance(node.value, LawFit)]


def probability_of(statistic: Node) -> float | None:
    """If it is just one quantile of a fitted law."""
    level = statistic.args[0] if statistic.op == "add" else statistic
    level = statistic.args[1] if level.op == "number" else level
    function = getattr(level.value, "function", None)
    if not isinstance(function, _Quantiles) or len(function.probabilities) > 1:
        return None
    (fit,) = law_fits(level)
    p = function.probabilities[0]
    return p if statistic is quantiles_of(fit, p) else None


def add_fitted_law(scope: Scope, spec: BootstrapSpec) -> None:
    """Make return_level(x, period) and fitted_quantile(x, p) known."""

    def quantile(call: Node) -> Node:
        name = call.value.lower()
        if not spec.distribution:
            raise InputError(f"{name}() needs a family to fit, such as distribution: gev.")
        given = call.args[-1].value if len(call.args) == 2 and call.args[-1].op == "number" else 0.0
        is_period = name == "return_level" and given
        probability = 1 - 1 / (given * (spec.per_year or 1)) if is_period else given
        if not 0 < probability < 1:
            raise InputError(
                "write return_level(x, period) with a period above 1, or fitted_quantile(x, p)."
            )
        fit = LawFit(maximum_likelihood(spec.distribution).family.name, (), spec.threshold)
        return quantiles_of(Node("reduce", (ALL_ROWS, call.args[0]), fit), probability)

    scope.macros |= {"return_level": quantile, "fitted_quantile": quantile}


def fitted_arguments(statistics: dict[str, Node]) -> dict[str, Node]:
    """The arguments of the law that the statistics fit, if they fit one."""
    fits = law_fits(*statistics.values())
    if len(fits) != 1:
        return {}
    return {f"{fits[0].value.family}.{name}": each for name, each in arguments_of(fits[0]).items()}
