"""Reducers turn rows or draws, on the last axis, into one number.

Most are formulas over a few primitives. That lets a method see that a correlation is a function
of column sums, or that a median is an order statistic, and take the fast route.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from runner.errors import InputError
from runner.execution.arrays import Array, Values
from runner.formula.tree import variable
from runner.formula.user import UserFunction

# The condition of a reducer that has none. Its value is a 1 for each row.
ALL_ROWS = variable("`all rows`")


@dataclass(frozen=True)
class Primitive:
    """Called with the condition, then the values, then any constant."""

    compute: Callable[..., Values]

    def __reduce__(self) -> str:
        """By name, so that a worker in another process sees the very same object."""
        return self.compute.__name__.lstrip("_").upper()

    def __call__(self, condition: Array, values: Array, *constants: float) -> Values:
        result = self.compute(*np.broadcast_arrays(condition != 0, values), *constants)
        return np.where(np.isnan(condition).any(axis=-1), np.nan, result)[..., None]


@dataclass(frozen=True)
class UserReducer:
    function: UserFunction

    def __call__(self, condition: Array, *arguments: Values) -> Values:
        shape = np.broadcast_shapes(condition.shape, *map(np.shape, arguments))
        kept = np.broadcast_to(condition != 0, shape)
        columns = [np.broadcast_to(each, shape) if np.ndim(each) else each for each in arguments]
        result = np.empty(shape[:-1])
        for place in np.ndindex(result.shape):
            rows = kept[place]
            value = self.function.as_numbers(
                self.function.called(*(c[place][rows] if np.ndim(c) else c for c in columns))
            )
            if value.size != 1:
                raise InputError(
                    f"Your function '{self.function.name}' is used as a statistic, so it must "
                    f"return one number; it returned {value.size}."
                )
            result[place] = value.item()
        return result[..., None]


def _sum(kept: Array, values: Array) -> Values:
    return (values if kept.all() else np.where(kept, values, 0.0)).sum(axis=-1)


def _centre(kept: Array, values: Array) -> Values:
    usable = kept & np.isfinite(values)
    return _sum(usable, values) / np.maximum(usable.sum(axis=-1), 1)


def _ordered(kept: Array, values: Array) -> tuple[Array, Array]:
    """The kept values, sorted to the front, and their number. A failed value spoils them all."""
    ordered = np.sort(values if kept.all() else np.where(kept, values, np.inf), axis=-1)
    count = kept.sum(axis=-1, keepdims=True)
    spoilt = np.isnan(ordered[..., -1:]) | (count == 0)
    return (np.where(spoilt, np.nan, ordered) if spoilt.any() else ordered), count


def between(below: Values, above: Values, fraction: Values) -> Values:
    return np.where((fraction == 0) | (below == above), below, below + fraction * (above - below))


def _quantile(kept: Array, values: Array, probability: float) -> Values:
    """Linear interpolation between order statistics, as NumPy and R do by default."""
    ordered, count = _ordered(kept, values)
    position = probability * np.maximum(count - 1, 0)
    below, above = (
        np.take_along_axis(ordered, rounded(position).astype(int), axis=-1)
        for rounded in (np.floor, np.ceil)
    )
    return between(below, above, position % 1)[..., 0]


def _trimmed_mean(kept: Array, values: Array, share: float) -> Values:
    ordered, count = _ordered(kept, values)
    cut, rank = np.floor(share * count), np.arange(ordered.shape[-1])
    inside = (rank >= cut) & (rank < count - cut)
    return _sum(inside, ordered) / inside.sum(axis=-1)


SUM = Primitive(_sum)
# Any number near the values will do: it is subtracted only to keep sums of powers accurate.
CENTRE = Primitive(_centre)
QUANTILE = Primitive(_quantile)
TRIMMED_MEAN = Primitive(_trimmed_mean)


@dataclass(frozen=True)
class Reducer:
    # x and y vary by row; p is a constant from 0 to `largest_p`.
    arguments: str
    definition: Primitive | str
    largest_p: float = 1.0


REDUCERS: dict[str, Reducer] = {
    "sum": Reducer("x", SUM),
    "quantile": Reducer("xp", QUANTILE),
    "trimmed_mean": Reducer("xp", TRIMMED_MEAN, largest_p=0.499),
    "count": Reducer("", "sum(1)"),
    "mean": Reducer("x", "sum(x)/count()"),
    "prob": Reducer("x", "mean(x)"),
    "geomean": Reducer("x", "exp(mean(log(x)))"),
    "median": Reducer("x", "quantile(x, 0.5)"),
    "min": Reducer("x", "quantile(x, 0)"),
    "max": Reducer("x", "quantile(x, 1)"),
    "iqr": Reducer("x", "quantile(x, 0.75) - quantile(x, 0.25)"),
    "mad": Reducer("x", "median(abs(x - median(x)))"),
    "cov": Reducer(
        "xy", "(sum(_off(x)*_off(y)) - sum(_off(x))*sum(_off(y))/count())/(count() - 1)"
    ),
    "var": Reducer("x", "abs(cov(x, x))"),
    "sd": Reducer("x", "sqrt(var(x))"),
    "corr": Reducer("xy", "cov(x, y)/sqrt(var(x)*var(y))"),
    "skewness": Reducer("x", "_moment3(x)/_moment2(x)^1.5"),
    "kurtosis": Reducer("x", "_moment4(x)/_moment2(x)^2 - 3"),
    "_centre": Reducer("x", CENTRE),
    "_off": Reducer("x", "x - _centre(x)"),
    "_raw": Reducer("xp", "mean(_off(x)^p)", largest_p=4),
    "_moment2": Reducer("x", "_raw(x, 2) - _raw(x, 1)^2"),
    "_moment3": Reducer("x", "_raw(x, 3) - 3*_raw(x, 1)*_raw(x, 2) + 2*_raw(x, 1)^3"),
    "_moment4": Reducer(
        "x", "_raw(x, 4) - 4*_raw(x, 1)*_raw(x, 3) + 6*_raw(x, 1)^2*_raw(x, 2) - 3*_raw(x, 1)^4"
    ),
}

PERIOD_REDUCERS = ("period_mean", "period_max", "period_min")
OF_PERIODS = ("count_periods", "nth_highest", "time_quantile")
# With the number of arguments of each.
TIME_REDUCERS = {
    **dict.fromkeys(("time_mean", "time_max", "time_min", "time_of_max", "integral", "final"), 1),
    **dict.fromkeys(("rolling_mean", *PERIOD_REDUCERS, *OF_PERIODS), 2),
    "count_periods": 1,
}
