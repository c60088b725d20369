"""How the variance departs from the stated one, as `noise: auto` finds it.

Each of a few shapes is weighed by its restricted likelihood on the linearised model. Intervals use
the weighted mean of their variances, and lose degrees of freedom as far as the shapes disagree.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from runner.execution import cut
from runner.execution.arrays import Array, Values
from runner.formula.calls import bound
from runner.formula.program import Program
from runner.optimize.orthogonal import dot, eliminated

# Below the first chance that the stated noise is wrong, intervals are the textbook's; from the
# second on they allow in full for the other shapes. docs/validation.md has the coverage and widths.
_DOUBT = (0.25, 0.55)
# Noise of a known size is also left as Pearson's statistic over its dof runs between these two.
_DOUBT_OF_A_KNOWN_SIZE, _DISPERSION = (0.6, 0.9), (1.0, 1.4)
# A row whose leverage is below this has enough rows like it for their own residuals to count.
# They count in full once it is lower by the second figure.
_CROWDED_LEVERAGE, _LEVERAGE_RAMP = 1 / 15, 0.8 / 15
# The shapes' disagreement costs at most as much as having only 10 degrees of freedom.
_MOST_LOSS = 0.1
_CHUNK_VALUES = 2**19


class Shape(NamedTuple):
    """A row's variance over the stated one, up to a factor.

    `size` is the fitted value over the largest, `place` runs from 0 at the lowest fitted value to 1
    at the highest, and `weight` is the row's stated weight, or its trials, over the most. Taking
    logarithms counts as a weight of 1/fitted^2.
    """

    kind: str
    formula: str
    prior: float


def _shapes(kind: str, formula: str, floors: tuple[float, ...], prior: float) -> tuple[Shape, ...]:
    return tuple(Shape(kind, formula.format(floor), prior / len(floors)) for floor in floors)


AS_STATED, LARGER = Shape("stated", "1", 1.0), Shape("larger", "1", 1.0)
HUMPED = _shapes("humped", "{} + 4*place*(1 - place)", (0.005, 0.04, 0.2), 0.14)
OF_THE_MEAN = (
    *_shapes("proportional", "{}^2 + size^2", (0.002, 0.02, 0.1, 0.3), 0.4),
    *_shapes("steep", "({} + size)^3", (0.02, 0.2), 0.06),
    *_shapes("counts", "{} + size", (0.002, 0.03, 0.2), 0.2),
    *_shapes("rising", "({} + place)^2", (0.1, 0.5), 0.12),
    *_shapes("falling", "({} + 1 - place)^2", (0.03, 0.15, 0.5), 0.16),
    *HUMPED,
)
OF_THE_WEIGHT = _shapes("unweighted", "weight^{}", (0.5, 1), 0.4)


@cache
def _program(shapes: tuple[Shape, ...]) -> Program:
    return Program([bound(shape.formula) for shape in shapes])


class Rows(NamedTuple):
    """What a shape depends on, by row and curve."""

    mu: Array
    weight: Values
    response: Values

    def take(self, index: Values) -> Rows:
        return Rows(*(np.broadcast_to(e, self.mu.shape)[index] if np.ndim(e) else e for e in self))


@dataclass(frozen=True, kw_only=True)
class Residuals:
    """A fit's weighted residuals. The last axes are the row and the curve."""

    rows: Rows
    values: Array
    # Orthonormal columns for what the fit can follow. The last `common` belong to all the curves.
    basis: Array
    common: int
    # How far each row can show its variance: 0 for padding or a censored row, and at most 1.
    informative: Array
    # By curve: the variance that the stated noise gives every one of them.
    variance: Array
    # Whether that is known, not estimated from them.
    is_known: bool
    # A fit that resists outliers has them cut short here, and so their squares give no level.
    are_clipped: bool

    @cached_property
    def leverage(self) -> Array:
        return np.einsum("kng,kng->ng", self.basis, self.basis)

    @cached_property
    def dof(self) -> Array:
        return self.pooled(dot(self.informative, 1 - self.leverage))

    def pooled(self, values: Array, combine: Callable[..., Array] = np.sum) -> Array:
        if not self.common:
            return values
        return np.broadcast_to(combine(values, axis=-1, keepdims=True), values.shape)

    def take(self, curves: Array) -> Residuals:
        return replace(
            self,
            rows=self.rows.take((slice(None), curves)),
            values=self.values[:, curves],
            basis=self.basis[:, :, curves],
            informative=self.informative[:, curves],
            variance=self.variance[curves],
        )

    def cross_products(self, columns: Array, weights_of: Callable[[slice], Array]) -> Array:
        """By column, column, weighting and curve. `weights_of` weights a stretch of rows."""
        size, rows, count = columns.shape
        first, second = np.triu_indices(size)
        totals: Values = 0.0
        for chunk in cut(rows, max(_CHUNK_VALUES // (count * max(first.size, 16)), 32)):
            part = columns[:, chunk.span]
            products = np.ascontiguousarray((part[first] * part[second]).T)
            weights = np.ascontiguousarray(weights_of(chunk.span).transpose(2, 0, 1))
            totals = totals + weights @ products
        matrices = np.empty((size, size, *totals.shape[1::-1]))
        matrices[first, second] = matrices[second, first] = totals.T
        return matrices

    def weighted_basis(self, weights_of: Callable[[slice], Array]) -> Array:
        matrices = self.cross_products(self.basis, weights_of)
        if self.common:
            block = (slice(-self.common, None),) * 2
            matrices[block] = self.pooled(matrices[block])
        return matrices


@dataclass(frozen=True, kw_only=True)
class Scatter:
    """The last axis is the curve."""

    shapes: tuple[Shape, ...]
    # The range of the fitted values, by response, and that of the informative rows' weights.
    extent: Array
    weight_range: Array
    # By shape: its factor, and the weight that it gets.
    factors: Array
    shares: Array
    # The least variance that a row is given.
    floor: float
    # The chance that the stated noise is wrong, and the degrees of freedom behind the factors.
    doubt: Array
    dof: Array

    def take(self, curves: Array) -> Scatter:
        names = ("extent", "weight_range", "factors", "shares", "doubt", "dof")
        taken: dict[str, Values] = {name: getattr(self, name)[..., curves] for name in names}
        return replace(self, **taken)

    def variances(self, rows: Rows) -> Array:
        """By shape, row and curve."""
        low, high = self.extent[:, rows.response, np.arange(self.extent.shape[-1])]
        largest = np.maximum(np.abs(low), np.abs(high))
        inputs = {
            "size": np.abs(rows.mu) / np.where(largest > 0, largest, 1),
            "place": np.clip((rows.mu - low) / np.where(high > low, high - low, np.inf), 0, 1),
            "weight": np.clip(rows.weight, *self.weight_range) / self.weight_range[1],
        }
        variances = np.empty((len(self.shapes), *rows.mu.shape))
        for row, values, factor in zip(
            variances, _program(self.shapes)(inputs), self.factors, strict=True
        ):
            np.multiply(values, factor, out=row)
        return np.maximum(variances, self.floor, out=variances) if self.floor else variances

    def variance(self, rows: Rows) -> Array:
        """By row and curve."""
        size = max(_CHUNK_VALUES // (len(self.shapes) * rows.mu.shape[1]), 32)
        parts = (self.variances(rows.take(chunk.span)) for chunk in cut(len(rows.mu), size))
        return np.concatenate([self.mean(part) for part in parts])

    def mean(self, by_shape: Array) -> Array:
        return np.einsum("k...g,kg->...g", by_shape, self.shares)

    def inverse_dof(self, by_shape: Array) -> Array:
        """What a variance loses by the shapes' disagreement on it, and by an estimated excess."""
        logs = np.log(by_shape / by_shape[0])
        # A variance on v degrees of freedom has a logarithm of variance 2/v. Half of this loss
        # gave coverage nearest to nominal, since the mean over shapes already leans high.
        loss = np.minimum((self.mean(logs**2) - self.mean(logs) ** 2) / 4, _MOST_LOSS)
        if self.floor:
            loss = loss + (1 - (by_shape[0] / self.mean(by_shape)) ** 2) / np.maximum(self.dof, 1)
        # Few distinct values make for few t quantiles to work out.
        return np.nan_to_num(np.clip(loss, 0, 1)).round(3)

    def meats(self, residuals: Residuals) -> tuple[Array, Array]:
        """The covariance of the basis's scores: by shape (third axis), and the one to use."""
        stated = residuals.variance
        identity = np.eye(len(residuals.basis))[:, :, None, None] * stated
        by_shape = np.repeat(identity, len(self.shapes), axis=2)
        if (moved := np.flatnonzero(self.shares[0] < 1)).size:
            own, part = self.take(moved), residuals.take(moved)
            by_shape[..., moved] += part.weighted_basis(
                lambda span: own.variances(part.rows.take(span)) - part.variance
            )
        meat = np.einsum("ijkg,kg->ijg", by_shape, self.shares)
        trust = np.clip((_CROWDED_LEVERAGE - residuals.leverage) / _LEVERAGE_RAMP, 0, 1)
        trust *= residuals.informative
        trust *= 1 - self.shares[0] if residuals.is_known else self.dof > 1 / _CROWDED_LEVERAGE
        if trust.any():
            # With many rows the shapes are only a guide, and the sandwich formula takes over.
            squares = residuals.values**2 / np.maximum(1 - residuals.leverage, 0.5)
            modelled = self.variance(residuals.rows)
            if residuals.are_clipped:
                sway = trust * residuals.leverage
                squares *= residuals.pooled(dot(modelled, sway)) / residuals.pooled(
                    dot(squares, sway)
                )
            excess = np.where(trust > 0, trust * (squares - modelled), 0.0)
            meat = meat + residuals.weighted_basis(lambda span: excess[None, span])[:, :, 0]
        return by_shape, meat


def _unweighed(residuals: Residuals, shapes: tuple[Shape, ...]) -> Scatter:
    def span(values: Array) -> Array:
        ends = (np.fmin.reduce, np.fmax.reduce)
        return np.array([residuals.pooled(end(values, axis=-2), end) for end in ends])

    (mu, weight, response), informative = residuals.rows, residuals.informative
    own = [np.where(response == each, mu, np.nan) for each in range(np.max(response) + 1)]
    dof = residuals.dof
    weights = np.where(informative > 0, weight, np.nan)
    ones = np.ones((len(shapes), len(dof)))
    return Scatter(
        shapes=shapes,
        extent=span(np.array(own)),
        weight_range=span(weights),
        factors=ones,
        shares=ones,
        floor=0.0,
        doubt=np.zeros(len(dof)),
        dof=dof,
    )


class _Refit(NamedTuple):
    """By shape and curve, with each shape scaled to a geometric mean of 1."""

    squares: Array
    log_determinant: Array
    # That geometric mean; and the factor at which the shape explains the plain sum of squares.
    level: Array
    plain_factor: Array
    is_flat: Array


def _refitted(residuals: Residuals, scatter: Scatter) -> _Refit:
    informative, size = residuals.informative, len(residuals.basis)
    logs, expected = np.zeros((2, *scatter.factors.shape))
    unexplained = informative * (1 - residuals.leverage)

    def precisions(span: slice) -> Array:
        variances = scatter.variances(residuals.rows.take(span))
        logs[:] += np.einsum("kng,ng->kg", np.log(variances), informative[span])
        expected[:] += np.einsum("kng,ng->kg", variances, unexplained[span])
        return np.divide(informative[span], variances, out=variances)

    columns = np.concatenate([residuals.basis, residuals.values[None]])
    own, rest = eliminated(residuals.cross_products(columns, precisions), size - residuals.common)
    common, rest = eliminated(residuals.pooled(rest), residuals.common)

    def log_determinant(factor: Array) -> Array:
        pivots = np.diagonal(factor)
        return 2 * np.log(np.where(pivots > 0, pivots, 1)).sum(axis=-1)

    determinants = residuals.pooled(log_determinant(own)) + log_determinant(common)
    rows = residuals.pooled(informative.sum(axis=0))
    log_level = residuals.pooled(logs) / rows
    level, expected = np.exp(log_level), residuals.pooled(expected)
    return _Refit(
        squares=rest[0, 0] * level,
        log_determinant=determinants + (rows - residuals.dof) * log_level,
        level=level,
        plain_factor=rest[0, 0, 0] / expected * level,
        is_flat=np.isclose(expected, level * residuals.dof, rtol=1e-9, atol=0),
    )


def estimate_scatter(residuals: Residuals, others: tuple[Shape, ...]) -> Scatter:
    """The stated noise has even odds against all the `others`."""
    others = (LARGER, *others) if residuals.is_known else others
    scatter = _unweighed(residuals, (AS_STATED, *others))
    squares, log_determinant, level, plain_factor, is_flat = _refitted(residuals, scatter)
    dof, half = scatter.dof, np.maximum(squares, 1e-300) / 2
    evidence = -log_determinant / 2
    if residuals.is_known:
        # An excess has a flat prior on the precision, from 0 to the stated one.
        order = dof / 2 + 1
        fit = np.log(special.gammainc(order, half)) + special.gammaln(order) - order * np.log(half)
        evidence[0] -= half[0]
        evidence[1:] += np.where(np.isnan(fit), -np.inf, fit)[1:]
    else:
        evidence -= dof / 2 * np.log(half)
    priors = np.array([shape.prior for shape in others])
    evidence[1:] += np.log(priors / priors.sum())[:, None]
    # Where the fitted values or weights do not vary, a shape is no alternative to the stated one.
    first = 2 if residuals.is_known else 1
    evidence[first:][is_flat[first:]] = -np.inf
    chances = special.softmax(evidence, axis=0)
    # Small counts are mostly exactly 0, which would drag down the factor of the shapes for them.
    of_counts = np.array([shape.kind in ("counts", "humped") for shape in scatter.shapes])[:, None]
    factors = np.where(of_counts, np.maximum(squares / dof, plain_factor), squares / dof) / level
    if not (residuals.is_known or residuals.are_clipped):
        factors *= residuals.variance / factors[0]
    factors[0] = residuals.variance

    usable = np.isfinite(chances + factors).all(axis=0) & (dof > 0.5) & (squares > 0).all(axis=0)
    doubt = np.where(usable, 1 - chances[0], 0.0)
    if residuals.is_known:
        by_size = np.interp(np.where(usable, squares[0] / dof, 0), _DISPERSION, (0, 1))
        allowed = np.maximum(by_size, np.interp(doubt, _DOUBT_OF_A_KNOWN_SIZE, (0, 1)))
    else:
        allowed = np.interp(doubt, _DOUBT, (0, 1)) * doubt
    shares = np.where(allowed > 0, chances * allowed / doubt, 0.0)
    shares[0] = 1 - allowed
    return replace(
        scatter,
        factors=np.where(usable, factors, residuals.variance),
        shares=shares,
        floor=1.0 if residuals.is_known else 0.0,
        doubt=doubt,
    )
