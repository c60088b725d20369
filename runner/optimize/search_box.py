"""Where to search: the user's ranges, a library curve's, or the scales of the data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from runner.execution import Block
from runner.execution.arrays import Array, Values
from runner.formula.program import Program, evaluate
from runner.formula.reducers import ALL_ROWS
from runner.formula.tree import Node, is_internal, variable, walk
from runner.model.layout import ParameterLayout
from runner.model.observations import Observations
from runner.model.statistical import StatisticalModel
from runner.optimize.conventions import Conventions, conventions_of

# A range of one sign whose ends differ by this factor is searched on a log scale.
_WIDE = 8.0
_DECADES_NEAR_ZERO = 6
_RESPONSE = variable("`response`")


@dataclass(frozen=True)
class SearchBox:
    """Arrays are indexed by parameter and curve, in working coordinates; NaN means not given."""

    layout: ParameterLayout
    low: Array
    high: Array
    start: Array
    # Which ranges the user wrote, as opposed to those worked out from the data.
    stated: Array
    # For a parameter with no range: the magnitudes to try, and the span of the first predictor.
    magnitudes: Array
    span: Array
    conventions: Conventions
    centres: Mapping[str, Node]

    def take(self, members: Array) -> SearchBox:
        arrays = ("low", "high", "magnitudes", "span")
        taken: dict[str, Values] = {name: getattr(self, name)[:, members] for name in arrays}
        return replace(self, **taken)

    def without_mirror(self, start: Array) -> SearchBox:
        """For a search with some parameters held at `start`, which a mirror image would move."""
        return replace(self, start=start, conventions=self.conventions.unmirrored)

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
        point = np.empty((len(self.layout), self.low.shape[1], unit.shape[-1]))
        point[:] = np.nan_to_num(self.start)[:, None, None]
        for index, share in zip(searched, unit, strict=True):
            low, high = self.low[index, :, None], self.high[index, :, None]
            logged = self.layout.logged[index]
            if self.has_range[index]:
                point[index] = low + share * (high - low) if logged else _spread(low, high, share)
            else:
                point[index] = self._anywhere(index, share)
        for index in searched:
            if centre := self.centres.get(self.layout.names[index]):
                point[index] += evaluate(centre, self.layout.values(point))
        return self.layout.clipped(point)

    def _anywhere(self, index: int, share: Array) -> Array:
        smallest, largest = np.log(self.magnitudes[:, :, None])
        lower, upper = self.layout.lower[index], self.layout.upper[index]
        if self.layout.logged[index]:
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


def lattice(shift: Array, block: Block) -> Array:
    """Points that fill the cube evenly: steps of the generalised golden ratio, from a shift."""
    ratio = 2.0
    for _ in range(60):
        ratio = (1 + ratio) ** (1 / (len(shift) + 1))
    steps = ratio ** -np.arange(1.0, len(shift) + 1)
    return (shift[:, None] + steps[:, None] * np.arange(block.start, block.start + block.size)) % 1


def _library_ranges(
    model: StatisticalModel, groups: Array, mirrored: Conventions
) -> dict[str, Array]:
    equations, data = model.equations, model.data
    rows, real = data.padded_rows(groups)
    values = {name: column[rows.T] for name, column in data.columns.items()}
    y = data.columns.get(equations.transformed_column or "", data.y)
    values |= {_RESPONSE.value: y[rows.T], ALL_ROWS.value: real.T.astype(float)}
    found: dict[str, Array] = {}
    for use in equations.library_uses:
        if not use.argument.names or not use.argument.names <= values.keys():
            continue
        ranges = dict(use.curve.ranges)
        for rule in mirrored.rules:
            ranges |= rule.convention.ranges if rule.mirror else {}
        names = [name for name, node in use.parameters.items() if equations.members(node)]
        ends = [
            equations.library_formula(use, end, y=_RESPONSE) for n in names for end in ranges[n]
        ]
        results = np.array([np.broadcast_to(e, (len(groups), 1)) for e in Program(ends)(values)])
        for name, pair in zip(names, results.reshape(-1, 2, len(groups)), strict=True):
            # A curve with no spread in x has no range; any will do, as it cannot be fitted.
            usable = np.where(np.isfinite(pair).all(0), pair, [[1], [2]])
            found |= dict.fromkeys(equations.members(use.parameters[name]), usable)
    return found


def _data_scales(data: Observations, groups: Array) -> tuple[Array, Array]:
    rows, _ = data.padded_rows(groups)
    names = sorted(data.columns.keys() & data.predicted.names, key=lambda n: (is_internal(n), n))
    predictors = [data.columns[name][rows] for name in names]
    sizes = [size for c in [*predictors, data.y[rows]] for size in (np.abs(c).max(0), np.ptp(c, 0))]
    scales = np.where(np.array(sizes) > 0, sizes, 1.0)
    # A constant such as Boltzmann's sets a scale too, by itself or times a column.
    constants = [abs(n.value) for n in walk(data.predicted) if n.op == "number" and n.value]
    extreme = max((max(c, 1 / c) for c in constants if np.isfinite(c)), default=1.0)
    widest = np.maximum(scales, 1 / scales).max(axis=0) * 100 * (extreme if extreme > 100 else 1)
    first = predictors[0] if predictors else data.y[rows]
    return np.array([1 / widest, widest]), np.array([first.min(axis=0), first.max(axis=0)])


def search_box_of(model: StatisticalModel, groups: Array, mirror: bool = True) -> SearchBox:
    """With `mirror`, a library curve is searched in only one of its mirror images."""
    layout, conventions = model.layout, conventions_of(model)
    parameters = [model.parameters[name] for name in layout.names]
    from_library = {}
    if model.equations.library_uses:
        from_library = _library_ranges(model, groups, conventions if mirror else Conventions())
    ends = np.full((len(parameters), 2, len(groups)), np.nan)
    for index, (name, parameter) in enumerate(zip(layout.names, parameters, strict=True)):
        if parameter.bounded_range:
            ends[index] = np.array(parameter.bounded_range)[:, None]
        elif name in from_library:
            ends[index] = np.clip(from_library[name], parameter.min, parameter.max)
    ends = layout.working(ends)
    ends[np.isinf(ends).any(axis=(1, 2))] = np.nan
    magnitudes, span = np.ones((2, 2, len(groups)))
    if np.isnan(ends).any():
        magnitudes, span = _data_scales(model.data, groups)
    return SearchBox(
        layout=layout,
        low=ends[:, 0],
        high=ends[:, 1],
        start=layout.working(np.array([each.start for each in parameters], dtype=float)),
        stated=np.array(
            [each.bounded_range is not None and not each.is_local for each in parameters]
        ),
        magnitudes=magnitudes,
        span=span,
        conventions=conventions,
        centres=model.search_centres,
    )
