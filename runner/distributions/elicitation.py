"""Find the member of a family that has the quantiles an expert states."""

import inspect
from collections.abc import Mapping
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from runner.distributions.distribution import Distribution
from runner.distributions.family import FAMILIES, family_name, make_distribution
from runner.errors import InputError
from runner.execution.arrays import Array

# Arguments that are places on the axis; of the rest, all but GEV's shape are positive.
_PLACES = ("low", "mode", "high", "location")
_LENGTHS = ("sd", "scale", "median", "mean")
# The worst miss that is accepted, as a share of the stated spread.
_TOLERANCE = 0.02


def match_quantiles(
    name: str, arguments: Mapping[str, Any], low: float, high: float
) -> Distribution:
    """The quantiles are those after any truncation. Other arguments that are given stay fixed."""
    stated = arguments["quantiles"]
    if not isinstance(stated, dict) or not all(0 < p < 1 for p in stated):
        raise InputError("write quantiles as {0.05: 1, 0.95: 9}, with probabilities as the keys.")
    pairs = tuple(sorted(stated.items()))
    if any(first[1] >= second[1] for first, second in zip(pairs, pairs[1:], strict=False)):
        raise InputError("the quantiles must rise with their probabilities.")
    fixed = {key: value for key, value in arguments.items() if key != "quantiles"}
    name = family_name(name)
    if FAMILIES[name].is_discrete or not all(isinstance(v, float) for v in fixed.values()):
        raise InputError("only a continuous distribution can be matched to quantiles.")
    return make_distribution(name, _solve(name, pairs, tuple(fixed.items()), low, high), low, high)


@lru_cache(maxsize=256)
def _solve(
    name: str,
    pairs: tuple[tuple[float, float], ...],
    fixed: tuple[tuple[str, float], ...],
    low: float,
    high: float,
) -> dict[str, float]:
    from scipy.optimize import least_squares

    probabilities, values = np.array(pairs).T
    parameters = inspect.signature(FAMILIES[name].forms[0]).parameters
    if foreign := dict(fixed).keys() - parameters.keys():
        key = min(foreign)
        raise InputError(f"beside quantiles, {name} takes only {', '.join(parameters)}, not {key}.")
    free = [
        key
        for key in parameters
        if key not in dict(fixed) and (name != "beta" or key not in _PLACES)
    ]
    if len(pairs) < len(free) or not free:
        raise InputError(f"{name} needs a quantile for each open argument ({', '.join(free)}).")
    centre, spread = np.median(values), np.ptp(values) or abs(values[0])
    positive = values[0] > 0 and name in ("lognormal", "loguniform", "gamma", "weibull")

    def arguments(point: Array) -> dict[str, float]:
        found = dict(fixed)
        for key, x in zip(free, point, strict=True):
            if (key in _PLACES and not positive) or (name, key) == ("normal", "mean"):
                found[key] = centre + spread * (x + (key == "high") - (key == "low"))
            elif (name, key) == ("gev", "shape"):
                found[key] = 0.1 + 0.2 * x
            else:
                size = {"low": values[0], "high": values[-1], "median": abs(centre)}
                found[key] = np.exp(x) * size.get(key, spread if key in _LENGTHS else 2.0)
        return {key: float(value) for key, value in found.items()}

    def misses(point: Array) -> Array:
        try:
            found = make_distribution(name, arguments(point), low, high).from_uniform(probabilities)
        except InputError:
            return np.full(len(values), 1e3)
        gaps = (
            np.log(found / values) / (np.ptp(np.log(values)) or 1)
            if positive
            else (found - values) / spread
        )
        return np.clip(np.nan_to_num(gaps, nan=1e3), -1e3, 1e3)

    with np.errstate(all="ignore"):
        for start in product((0.0, -2.0, 2.0), repeat=len(free)):
            found = least_squares(misses, start, xtol=1e-13, ftol=1e-13, gtol=1e-13, max_nfev=60)
            if np.abs(found.fun).max() < (_TOLERANCE if len(pairs) > len(free) else 1e-6):
                return arguments(found.x)
    raise InputError(
        f"no {name} distribution has these quantiles. Try another family, or state fewer."
    )
