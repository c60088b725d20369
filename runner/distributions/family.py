"""A family of distributions, for inputs, priors, likelihoods and the parametric bootstrap."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from runner.distributions.distribution import Distribution, bounded, require
from runner.errors import InputError, suggestion
from runner.execution.arrays import Array, Values
from runner.formula.calls import bound
from runner.formula.tree import Node, apply

# A function from one set of arguments to the distribution.
Form = Callable[..., Distribution]
# The side of a reading: it lies below its value, at it, or above it.
BELOW, EXACT, ABOVE = -1, 0, 1


class Expected(NamedTuple):
    """What new observations are drawn round. Their variance is `dispersion` times the usual."""

    mu: Array
    scale: Values
    trials: Values
    df: float
    dispersion: Values


@dataclass(frozen=True)
class Likelihood:
    """How a family scatters round a model's value. Formulas may use mu, scale, trials and df."""

    # The arguments of the family's first form.
    arguments: Mapping[str, str]
    # One observation's Fisher information on mu, and on the logarithm of the scale.
    information: str
    draw: Callable[[np.random.Generator, Expected], Array]
    scale_information: str = "0"
    # The name under which the scale is estimated, if there is one, and the most it may be.
    scale_name: str | None = None
    largest_scale: float = math.inf
    # Where mu may lie.
    limits: tuple[float, float] = (-math.inf, math.inf)
    # From a normal deviate and df: the same quantile of the noise, in units of information^-1/2.
    deviate: Callable[[Array, float], Array] = lambda z, df: z

    def uses(self, name: str) -> bool:
        return any(name in bound(each).names for each in self.arguments.values())


@dataclass(frozen=True)
class Family:
    """Formulas are in x and the arguments of the first form."""

    name: str
    # One for each set of arguments; their names say which is meant.
    forms: list[Form] = field(default_factory=list, compare=False)
    is_discrete: bool = False
    support: str = "1"
    # The log density is the sum of these two. Nothing in the second is ever estimated.
    log_density: str | None = None
    log_constant: str = "0"
    # log P(X <= x), and log P(X > x) where taking the first from 1 would lose digits.
    log_below: str | None = None
    log_above: str | None = None
    # Each argument from a column x: its maximum-likelihood estimate, or else a start for that.
    estimates: Mapping[str, str] = field(default_factory=dict)
    estimates_are_exact: bool = False
    likelihood: Likelihood | None = None
    # The family that log(X) follows, if that is the one to fit.
    of_logarithm: str | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return family_named, (self.name,)

    def __hash__(self) -> int:
        return hash(self.name)

    def log_tail(self, side: int, names: Mapping[str, Node]) -> Node:
        """The log chance of a value strictly below x, or strictly above it."""
        assert self.log_below
        x = names["x"]
        if self.is_discrete:
            x = apply("ceil", x) - 1 if side == BELOW else apply("floor", x)
        above = self.log_above or f"log(-expm1({self.log_below}))"
        return bound(self.log_below if side == BELOW else above, {**names, "x": x})

    def log_likelihood(self, names: Mapping[str, Node], side: Node, sides: tuple[int, ...]) -> Node:
        """Of one reading, less `log_constant`. `sides` are those on which any is censored."""
        assert self.log_density
        formula = bound(self.log_density, names)
        for each in sides:
            formula = apply(
                "where", apply("equal", side, each), self.log_tail(each, names), formula
            )
        return formula


FAMILIES: dict[str, Family] = {}


def family(name: str, **traits: Any) -> Callable[[Form], Form]:
    """Register a form. The traits, which are fields of Family, go with a family's first."""

    def register(form: Form) -> Form:
        FAMILIES.setdefault(name, Family(name, **traits)).forms.append(form)
        return form

    return register


def likelihood_names() -> list[str]:
    return [name for name, each in FAMILIES.items() if each.likelihood or each.of_logarithm]


def family_named(given: str) -> Family:
    return FAMILIES[family_name(given)]


def argument_sets(name: str) -> list[str]:
    def listed(form: Form) -> str:
        parameters = inspect.signature(form).parameters.values()
        return ", ".join(p.name if p.default is p.empty else f"[{p.name}]" for p in parameters)

    return [listed(form) for form in FAMILIES[name].forms]


def family_name(given: str) -> str:
    def bare(name: str) -> str:
        return "".join(filter(str.isalnum, name.lower()))

    known = {bare(name): name for name in FAMILIES} | {"t": "student_t", "gaussian": "normal"}
    known |= dict.fromkeys(("genpareto", "generalisedpareto", "generalizedpareto"), "gpd")
    if bare(given) not in known:
        raise InputError(f"'{given}' is not a distribution. {suggestion(given, FAMILIES)}")
    return known[bare(given)]


def form_of(name: str, arguments: Mapping[str, Any]) -> Form:
    """The one that takes these arguments."""
    name = family_name(name)
    for form in FAMILIES[name].forms:
        try:
            signature = inspect.signature(form)
            signature.bind(**arguments)
        except TypeError:
            continue
        for key, value in arguments.items():
            wanted = (
                "a list" if "list" in str(signature.parameters[key].annotation) else "one number"
            )
            given = "a list" if isinstance(value, list) else "one number"
            require(wanted == given and not isinstance(value, dict), f"{key} must be {wanted}.")
        return form
    options = " or ".join(f"({each})" for each in argument_sets(name))
    raise InputError(f"{name} takes {options}, but was given ({', '.join(arguments)}).")


def make_distribution(
    name: str, arguments: Mapping[str, Any], low: float = -math.inf, high: float = math.inf
) -> Distribution:
    try:
        with np.errstate(over="raise"):
            whole = form_of(name, arguments)(**arguments)
    except (OverflowError, FloatingPointError):
        raise InputError(f"the arguments of {family_name(name)} are too large.") from None
    return bounded(whole, low, high)
