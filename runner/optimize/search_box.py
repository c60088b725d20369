"""Where to search: the user's ranges, a library curve's, or the scales of the data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from runner.execution.arrays import Array, Values
from runner.formula.program import Program, evaluate
from runner.formula.reducers import ALL_ROWS
from runner.formula.tree import Node, variable
from runner.model.equations import Equations, LibraryUse
from runner.model.layout import Coordinates
from runner.model.observations import Observations

# A range of one sign whose ends differ by this factor is searched on a log scale.
_WIDE = 8.0
_DECADES_NEAR_ZERO = 6
_RESPONSE = variable("`response`")


@dataclass(frozen=True)
class Convention:
    """A library curve's rule for its parameters, and the mirror image that restores it."""

    coordinates: Coordinates
    rule: Node
    mirror: dict[int, Node]

    def is_broken(self, point: Array) -> Array:
        holds = evaluate(self.rule, self.coordinates.values(point))
        return np.broadcast_to(holds == 0, point.shape[1:])

    def mirrored(self, point: Array) -> Array:
        values, image = self.coordinates.values(point), point.copy()
        for index, formula in self.mirror.items():
            image[index] = evaluate(formula, values)
        return image

    def restored(self, point: Array) -> Array:
        return np.where(self.is_broken(point), self.mirrored(point), point)


def convention_of(model: Equations, coordinates: Coordinates) -> Convention | None:
    use = model.library
    if use is None or use.curve.convention is None:
        return None
    rule = model.library_formula(use, use.curve.convention)
    if not rule.names <= set(coordinates.names):
        return None
    mirror = {
        coordinates.names.index(use.parameters[name].value): model.library_formula(use, image)
        for name, image in use.curve.mirror.items()
        if _is_unconstrained(model, use, name)
    }
    complete = len(mirror) == len(use.curve.mirror)
    return Convention(coordinates, coordinates.formula(rule), mirror if complete else {})


def _is_unconstrained(model: Equations, use: LibraryUse, name: str) -> bool:
    node = use.parameters[name]
    parameter = model.parameters.get(node.value) if node.op == "name" else None
    return bool(
        parameter and np.isinf([parameter.min, parameter.max]).all() and not parameter.scale
    )


@dataclass(frozen=True)
class SearchBox:
    """Arrays are indexed by parameter and curve, in working coordinates; NaN means not given."""

    coordinates: Coordinates
    low: Array
    high: Array
    start: Array
    # Which ranges the user wrote, as opposed to those worked out from the data.
    stated: Array
    # For a parameter with no range: the magnitudes to try, and the span of the first predictor.
    magnitudes: Array
    span: Array
    convention: Convention | None

    def take(self, members: Array) -> SearchBox:
        arrays = ("low", "high", "magnitudes", "span")
        taken: dict[str, Values] = {name: getattr(self, name)[:, members] for name in arrays}
        return replace(self, **taken)

    def without_mirror(self, start: Array) -> SearchBox:
        """For a search with some parameters held at `start`, which a mirror image would move."""
        mirrored = self.convention and self.convention.mirror
        return replace(self, start=start, convention=None if mirrored else self.convention)

    @cached_property
    def has_range(self) -> Array:
        return np.isnan(self.low).sum(axis=1) == 0

    @cached_property
    def is_started(self) -> Array:
        """The parameters that have a start and no stated range, and so are not searched."""
        return ~np.isnan(self.start) & ~self.stated

    def contains(self, point: Array) -> Array:
        """By parameter: whether a point, indexed by parameter, curve and more, is in its range."""
        low, high = (np.expand_dims(e, tuple(range(2, point.ndim))) for e in (self.low, self.high))
        slack = 1e-9 * (high - low)
        inside = ~((point < low - slack) | (point > high + slack))
        inside[~self.stated] = True
        return inside

    def place(self, searched: Array, unit: Array) -> Array:
        """Points, by parameter, curve and draw, from the unit cube of the searched parameters."""
        point = np.empty((len(self.coordinates), self.low.shape[1], unit.shape[-1]))
        point[:] = np.nan_to_num(self.start)[:, None, None]
        for index, share in zip(searched, unit, strict=True):
            low, high = self.low[index, :, None], self.high[index, :, None]
            logged = self.coordinates.logged[index]
            if self.has_range[index]:
                point[index] = low + share * (high - low) if logged else _spread(low, high, share)
            else:
                point[index] = self._anywhere(index, share)
        return self.coordinates.clipped(point)

    def _anywhere(self, index: int, share: Array) -> Array:
        smallest, largest = np.log(self.magnitudes[:, :, None])
        lower, upper = self.coordinates.lower[index], self.coordinates.upper[index]
        if self.coordinates.logged[index]:
            return np.asarray(smallest + share * (largest - smallest))
        if np.isfinite([lower, upper]).any():
            size = np.exp(smallest + share * (largest - smallest))
            return np.asarray(lower + size if np.isfinite(lower) else upper - size)
        # Negative magnitudes, positive ones, and places among the data.
        size = np.exp(
            smallest + np.abs(share - 0.3) / np.where(share < 0.3, 0.3, 0.5) * (largest - smallest)
        )
        first, last = self.span[:, :, None]
        among_data = first + (share - 0.8) / 0.2 * (last - first)
        return np.where(share < 0.8, np.sign(share - 0.3) * size, among_data)


def _spread(low: Array, high: Array, share: Array) -> Array:
    """Even steps in a narrow range, even ratios in a wide one, and both in one that holds zero."""
    ratio = high / low
    wide = (ratio > 0) & (np.abs(np.log(ratio)) >= np.log(_WIDE)) & np.isfinite(ratio)
    spread = np.where(wide, low * ratio**share, low + share * (high - low))
    holds_zero = (low <= 0) & (high >= 0)
    if not holds_zero.any():
        return spread
    even = low + (1.5 * share % 1) * (high - low)
    late = low + (3 * share - 2) * (high - low)
    end = np.where(late < 0, low, high)
    small = end * 10 ** (_DECADES_NEAR_ZERO * (late / end - 1))
    return np.where(holds_zero, np.where(share < 2 / 3, even, small), spread)


def _library_ranges(
    model: Equations, data: Observations, groups: Array, mirrored: bool
) -> dict[str, Array]:
    rows, real = data.padded_rows(groups)
    values = {name: column[rows.T] for name, column in data.columns.items()}
    values |= {_RESPONSE.value: data.y[rows.T], ALL_ROWS.value: real.T.astype(float)}
    found = {}
    for use in model.library_uses:
        if not use.argument.names or not use.argument.names <= values.keys():
            continue
        ranges = {**use.curve.ranges, **(use.curve.mirrored_ranges if mirrored else {})}
        names = [name for name, node in use.parameters.items() if node.op == "name"]
        ends = [model.library_formula(use, end, y=_RESPONSE) for n in names for end in ranges[n]]
        results = np.array([np.broadcast_to(e, (len(groups), 1)) for e in Program(ends)(values)])
        for name, pair in zip(names, results.reshape(-1, 2, len(groups)), strict=True):
            # A curve with no spread in x has no range; any will do, as it cannot be fitted.
            found[use.parameters[name].value] = np.where(np.isfinite(pair).all(0), pair, [[1], [2]])
    return found


def _data_scales(data: Observations, groups: Array) -> tuple[Array, Array]:
    rows, _ = data.padded_rows(groups)
    predictors = [c[rows] for name, c in data.columns.items() if name in data.predicted.names]
    sizes = [size for c in [*predictors, data.y[rows]] for size in (np.abs(c).max(0), np.ptp(c, 0))]
    scales = np.where(np.array(sizes) > 0, sizes, 1.0)
    widest = np.maximum(scales, 1 / scales).max(axis=0) * 100
    first = predictors[0] if predictors else data.y[rows]
    return np.array([1 / widest, widest]), np.array([first.min(axis=0), first.max(axis=0)])


def search_box_of(
    model: Equations,
    coordinates: Coordinates,
    data: Observations,
    groups: Array,
    mirror: bool = True,
) -> SearchBox:
    convention = convention_of(model, coordinates)
    parameters = [model.parameters[name] for name in coordinates.names]
    stated = np.array([each.bounded_range is not None for each in parameters])
    mirrored = bool(mirror and convention and convention.mirror)
    from_library = _library_ranges(model, data, groups, mirrored) if model.library_uses else {}
    ends = np.full((len(parameters), 2, len(groups)), np.nan)
    for index, (name, parameter) in enumerate(zip(coordinates.names, parameters, strict=True)):
        if parameter.bounded_range:
            ends[index] = np.array(parameter.bounded_range)[:, None]
        elif name in from_library:
            ends[index] = np.clip(from_library[name], parameter.min, parameter.max)
    ends = coordinates.working(ends)
    ends[np.isinf(ends).any(axis=(1, 2))] = np.nan
    start = coordinates.working(np.array([each.start for each in parameters], dtype=float))
    scales = _data_scales(data, groups) if np.isnan(ends).any() else np.ones((2, 2, len(groups)))
    return SearchBox(
        coordinates, ends[:, 0], ends[:, 1], start, stated, scales[0], scales[1], convention
    )
