"""Statistics of a distribution that is fitted afresh to each resample."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from runner.distributions.family import FAMILIES
from runner.distributions.fitting import maximum_likelihood
from runner.errors import InputError
from runner.execution.arrays import Array
from runner.formula.reducers import ALL_ROWS
from runner.formula.tree import Node, walk
from runner.formula.user import PythonFunction
from runner.model.scope import Scope


@dataclass(frozen=True)
class LawFit:
    """A reducer whose value has the arguments on its first axis. Values may come with sides."""

    family: str
    sides: tuple[int, ...] = ()

    def __call__(self, condition: Array, *readings: Array) -> Array:
        likelihood = maximum_likelihood(self.family, self.sides)
        samples = [np.atleast_2d(each) for each in np.broadcast_arrays(*readings)]
        if np.all(condition):
            fits = likelihood.fit(*samples)
        else:
            kept = np.broadcast_to(condition != 0, samples[0].shape)
            fits = np.hstack(
                [
                    likelihood.fit(*(each[[place]][:, rows] for each in samples))
                    for place, rows in enumerate(kept)
                ]
            )
        return fits.reshape(len(fits), *readings[0].shape[:-1], 1)


@dataclass(frozen=True)
class _Argument:
    place: int

    def __call__(self, fits: Array) -> Array:
        return fits[self.place]


@dataclass(frozen=True)
class _Quantiles:
    """Of each fitted law, on the last axis."""

    family: str
    probabilities: tuple[float, ...]

    def __call__(self, fits: Array) -> Array:
        family, probabilities = FAMILIES[self.family], np.array(self.probabilities)
        result = np.full((fits[0].size, probabilities.size), np.nan)
        for row, arguments in zip(result, fits.reshape(len(fits), -1).T.tolist(), strict=True):
            with suppress(InputError):
                law = family.forms[0](**dict(zip(family.estimates, arguments, strict=True)))
                row[:] = law.quantile(probabilities)
        return result.reshape(*fits.shape[1:-1], -1)


def quantiles_of(fit: Node, *probabilities: float) -> Node:
    return Node(
        "user",
        (fit,),
        PythonFunction(fit.value.family, _Quantiles(fit.value.family, probabilities)),
    )


def arguments_of(fit: Node) -> dict[str, Node]:
    names = FAMILIES[fit.value.family].estimates
    return {
        name: Node("user", (fit,), PythonFunction(fit.value.family, _Argument(place)))
        for place, name in enumerate(names)
    }


def add_fitted_law(scope: Scope, distribution: str | None) -> None:
    """Make return_level(x, period) and fitted_quantile(x, p) known."""

    def quantile(call: Node) -> Node:
        name = call.value.lower()
        if not distribution:
            raise InputError(f"{name}() needs a family to fit, such as distribution: gev.")
        given = call.args[-1].value if len(call.args) == 2 and call.args[-1].op == "number" else 0.0
        probability = 1 - 1 / given if name == "return_level" and given else given
        if not 0 < probability < 1:
            raise InputError(
                "write return_level(x, period) with a period above 1, or fitted_quantile(x, p)."
            )
        fit = LawFit(maximum_likelihood(distribution).family.name)
        return quantiles_of(Node("reduce", (ALL_ROWS, call.args[0]), fit), probability)

    scope.macros |= {"return_level": quantile, "fitted_quantile": quantile}


def fitted_arguments(statistics: dict[str, Node]) -> dict[str, Node]:
    """The arguments of the law that the statistics fit, if they fit one."""
    fits = [node for node in walk(*statistics.values()) if isinstance(node.value, LawFit)]
    if len(fits) != 1:
        return {}
    return {f"{fits[0].value.family}.{name}": each for name, each in arguments_of(fits[0]).items()}
