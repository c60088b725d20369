"""Statistics of a distribution that is fitted afresh to each resample."""

from dataclasses import dataclass

import numpy as np

from runner.distributions.family import FAMILIES
from runner.distributions.fitting import maximum_likelihood
from runner.errors import InputError
from runner.execution.arrays import Array
from runner.formula.functions import UserFunction
from runner.formula.reducers import ALL_ROWS
from runner.formula.tree import Node, find
from runner.model.scope import Scope


@dataclass(frozen=True)
class _LawFit:
    """A reducer whose value has the arguments on its first axis."""

    family: str

    def __call__(self, condition: Array, values: Array) -> Array:
        likelihood, samples = maximum_likelihood(self.family), np.atleast_2d(values)
        if np.all(condition):
            fits = likelihood.fit(samples)
        else:
            kept = np.broadcast_to(condition != 0, samples.shape)
            fits = np.hstack(
                [likelihood.fit(row[None, rows]) for row, rows in zip(samples, kept, strict=True)]
            )
        return fits.reshape(len(fits), *values.shape[:-1], 1)


@dataclass(frozen=True)
class _Reading:
    """One argument of the fitted law, by its place, or one of its quantiles."""

    family: str
    argument: int | None = None
    probability: float = 0.5

    def __call__(self, fits: Array) -> Array:
        if self.argument is not None:
            return fits[self.argument]
        names, result = maximum_likelihood(self.family).names, np.full(fits.shape[1:], np.nan)
        probability = np.array(self.probability)
        for place, arguments in enumerate(fits.reshape(len(fits), -1).T.tolist()):
            try:
                law = FAMILIES[self.family].forms[0](**dict(zip(names, arguments, strict=True)))
            except InputError:
                continue
            result.flat[place] = law.quantile(probability)
        return result


def _read(values: Node, reading: _Reading) -> Node:
    return Node(
        "user",
        (Node("reduce", (ALL_ROWS, values), _LawFit(reading.family)),),
        UserFunction(reading.family, reading),
    )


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
        return _read(
            call.args[0], _Reading(maximum_likelihood(distribution).family.name, None, probability)
        )

    scope.macros |= {"return_level": quantile, "fitted_quantile": quantile}


def fitted_arguments(statistics: dict[str, Node]) -> dict[str, Node]:
    """The arguments of the law that the statistics fit, if they fit one."""
    fits = [
        node for node in find("reduce", *statistics.values()) if isinstance(node.value, _LawFit)
    ]
    if len(fits) != 1:
        return {}
    family = fits[0].value.family
    names = maximum_likelihood(family).names
    return {
        f"{family}.{name}": _read(fits[0].args[1], _Reading(family, place))
        for place, name in enumerate(names)
    }
