"""Each subject's own likelihood, at parameters of its own. A cost is minus a log likelihood."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from runner.distributions.family import Expected
from runner.execution import BLOCK_VALUES, cut
from runner.execution.arrays import Array, Values
from runner.formula.calculus import derivative
from runner.formula.program import Program
from runner.formula.tree import ZERO, find
from runner.model.noise import LOG_SCALE, MU, censored_again
from runner.model.observations import RESPONSE, SIDE, TRIALS
from runner.model.random_effects import RandomEffects
from runner.model.statistical import StatisticalModel
from runner.optimize.curves import finite
from runner.optimize.scoring import RowLikelihood
from runner.optimize.separable import solving_once
from runner.population.small_matrices import product, times

# Up to so many rows, padding included, sorting subjects by length saves nothing.
_ROWS_OF_ONE_SHELF = 2000
# The longest subject's rows, as a multiple of the usual one's.
_LOPSIDED = 3


class Expansion(NamedTuple):
    """A quadratic for each member, with the expected curvature."""

    point: Array
    cost: Array
    gradient: Array
    information: Array


class Rows(NamedTuple):
    """By row. The slopes, which are by parameter too, and the residuals are standardised."""

    mu: Array
    residuals: Array
    root_weight: Array
    slopes: Array


class _Formulas:
    def __init__(self, model: StatisticalModel, effects: RandomEffects) -> None:
        self.names, self.likelihood = effects.own.names, RowLikelihood(effects.noise)
        slopes = {k: derivative(model.prediction, name) for k, name in enumerate(self.names)}
        self.sloped = [place for place, slope in slopes.items() if slope is not ZERO]
        values, moving = solving_once([model.prediction], [slopes[k] for k in self.sloped])
        self.is_solved = bool(find("solver", model.prediction) or find("user", model.prediction))
        self.mean, self.with_slopes = Program([model.prediction]), Program([*values, *moving])

    def channels(
        self, inputs: dict[str, Values], y: Array
    ) -> tuple[Array, Array, Values, list[tuple[Values, dict[int, Values]]]]:
        """The mean, twice the cost, the root weight; then least-squares residuals and slopes."""
        mu, *found = self.with_slopes(inputs)
        slopes = {k: finite(np.asarray(each)) for k, each in zip(self.sloped, found, strict=True)}
        values = self.likelihood.values(inputs, y, mu)
        direct = self.likelihood.scale_slopes(values)
        of_scale = {k: direct[name] for k, name in enumerate(self.names) if name in direct}
        if MU.value in direct:
            of_scale |= {k: of_scale.get(k, 0) + direct[MU.value] * s for k, s in slopes.items()}
        costs, root, channels = self.likelihood.channels(values, mu, exact=True)
        systems = []
        for each in channels:
            columns: dict[int, Values] = {}
            for factor, parts in ((each.on_mu, slopes), (each.on_scale, of_scale)):
                for k, part in parts.items() if np.ndim(factor) or factor else ():
                    columns[k] = columns[k] + factor * part if k in columns else factor * part
            systems.append((each.residual, columns))
        return mu, costs, root, systems


@dataclass(frozen=True)
class _Shelf:
    """Subjects of similar length, by place and subject. An array alike for all has one column."""

    members: slice
    rows: Array
    real: Array | None
    columns: dict[str, Array]


@dataclass(frozen=True)
class Subjects:
    """One population's, the shortest first. Rows are numbered in the order of their subjects."""

    effects: RandomEffects
    formulas: _Formulas
    labels: Array
    sizes: Array
    # What puts the subjects back in the order of their labels.
    order: Array
    # Each row's place in the model's observations.
    places: Array
    shelves: list[_Shelf]
    # By row and data set. Simulated sets may be censored in other rows.
    y: Array
    sides: Array | None = None

    @classmethod
    def of(cls, model: StatisticalModel, group: int) -> Subjects:
        effects, data = model.random, model.data
        assert effects
        places = data.starts[group] + np.arange(data.sizes[group])
        codes, owners, sizes = np.unique(
            effects.subjects.codes[data.positions[places]], return_inverse=True, return_counts=True
        )
        order = np.argsort(sizes, kind="stable")
        places, sizes = places[np.argsort(np.argsort(order)[owners], kind="stable")], sizes[order]
        needed = {*model.prediction.names, *effects.noise.scale.names}
        needed |= {RESPONSE.value, SIDE.value, TRIALS.value}
        columns = {name: each[places] for name, each in data.columns.items() if name in needed}
        is_small = len(sizes) * sizes.max() <= _ROWS_OF_ONE_SHELF
        classes = 0 * sizes if is_small else np.ceil(np.log2(np.maximum(sizes, 4)))
        firsts, starts, shelves = (
            np.unique(classes, return_index=True)[1],
            sizes.cumsum() - sizes,
            [],
        )
        for members in map(slice, firsts, [*firsts[1:], len(sizes)]):
            place = np.arange(sizes[members].max())[:, None]
            rows, real = (
                starts[members] + np.minimum(place, sizes[members] - 1),
                place < sizes[members],
            )
            own = {name: each[rows] for name, each in columns.items()}
            own = {name: v[:, :1] if (v == v[:, :1]).all() else v for name, v in own.items()}
            shelves.append(_Shelf(members, rows, None if real.all() else real * 1.0, own))
        labels = effects.subjects.labels[codes[order]]
        y, sides = (
            model.y[places, None],
            columns[SIDE.value][:, None] if model.noise.sides else None,
        )
        return cls(
            effects,
            _Formulas(model, effects),
            labels,
            sizes,
            np.argsort(order),
            places,
            shelves,
            y,
            sides,
        )

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def owners(self) -> Array:
        return np.repeat(np.arange(len(self)), self.sizes)

    @property
    def is_lopsided(self) -> bool:
        """Then the spreads decide how much each subject counts, and so the typical values."""
        return bool(self.sizes.max() >= _LOPSIDED * np.median(self.sizes))

    def take(self, trials: Array) -> Subjects:
        if self.y.shape[1] == 1:
            return self
        sides = None if self.sides is None else self.sides[:, trials]
        return replace(self, y=self.y[:, trials], sides=sides)

    @cached_property
    def _readings(self) -> list[tuple[Array, Array | None]]:
        """For each shelf: by place, and by subject and data set together."""

        def laid_out(values: Array, shelf: _Shelf) -> Array:
            return values[shelf.rows].reshape(len(shelf.rows), -1)

        return [
            (laid_out(self.y, each), None if self.sides is None else laid_out(self.sides, each))
            for each in self.shelves
        ]

    def _blocks(
        self, point: Array, members: Array, trials: int
    ) -> Iterator[tuple[slice, dict[str, Values], Array, Array | None]]:
        """Members are subject*trials + trial, in order. Gives inputs, readings and real rows."""
        subjects = members // trials
        for shelf, (y, sides) in zip(self.shelves, self._readings, strict=True):
            first, last = np.searchsorted(subjects, [shelf.members.start, shelf.members.stop])
            for block in cut(last - first, BLOCK_VALUES // 4 // len(y)):
                span = slice(first + block.start, first + block.span.stop)
                own = subjects[span] - shelf.members.start
                read = own if self.y.shape[1] == 1 else members[span] - shelf.members.start * trials
                inputs = {
                    n: v if v.shape[1] == 1 else v.take(own, 1) for n, v in shelf.columns.items()
                }
                inputs |= dict(zip(self.formulas.names, point[:, None, span], strict=True))
                if sides is not None:
                    inputs[SIDE.value] = sides.take(read, 1)
                real = None if shelf.real is None else shelf.real.take(own, 1)
                yield span, inputs, y.take(read, 1), real

    def costs(self, point: Array) -> Array:
        """From points by parameter, subject and trial. A mean beyond its limits is impossible."""
        costs, likelihood = np.empty(point[0].size), self.formulas.likelihood
        flat, (low, high) = point.reshape(len(point), -1), likelihood.noise.likelihood.limits
        for span, inputs, y, real in self._blocks(flat, np.arange(costs.size), point.shape[2]):
            (mu,) = self.formulas.mean(inputs)
            terms = likelihood.costs(likelihood.values(inputs, y, mu), mu)
            if likelihood.is_limited:
                terms = np.where((mu < low) | (mu > high), np.inf, terms)
            costs[span] = (terms if real is None else terms * real).sum(axis=0) / 2
        return np.where(np.isfinite(costs), costs, np.inf).reshape(point.shape[1:])

    def expand(self, point: Array, members: Array, trials: int) -> Expansion:
        """At points by parameter and member."""
        size, count = point.shape
        cost, gradient = np.empty(count), np.zeros((size, count))
        information = np.zeros((size, size, count))
        for span, inputs, y, real in self._blocks(point, members, trials):
            _, costs, _, systems = self.formulas.channels(inputs, y)
            cost[span] = (costs if real is None else costs * real).sum(axis=0) / 2
            for residual, columns in systems:
                rows = np.empty((len(columns) + 1, *y.shape))
                for row, values in zip(rows, (*columns.values(), residual), strict=True):
                    row[:] = values if real is None else values * real
                sums, places = np.einsum("inm,jnm->ijm", rows[:-1], rows), np.array([*columns], int)
                gradient[places, span] -= sums[:, -1]
                information[places[:, None], places, span] += sums[:, :-1]
        is_finite = np.isfinite(cost + gradient.sum(axis=0) + np.trace(information))
        return Expansion(point, np.where(is_finite, cost, np.inf), gradient, information)

    def by_row(self, point: Array) -> Rows:
        """At one point for each subject."""
        parts = []
        for _, inputs, y, real in self._blocks(point, np.arange(len(self)), 1):
            mu, _, root, ((residual, columns), *_) = self.formulas.channels(inputs, y)
            every = np.broadcast_arrays(
                y, mu, residual, root, *(columns.get(k, 0.0) for k in range(len(point)))
            )
            kept = np.ones(y.shape, dtype=bool) if real is None else real > 0
            parts.append([each.T[kept.T] for each in every[1:]])
        mu, residuals, root_weight, *slopes = np.concatenate(parts, axis=1)
        return Rows(mu, residuals, root_weight, np.array(slopes))

    def simulated(self, population: Array, trials: int, random: np.random.Generator) -> Subjects:
        """So many sets of new subjects, read at the same places and censored at the same limits."""
        effects, likelihood = self.effects, self.formulas.likelihood
        scores = random.standard_normal((len(effects.names), len(self), trials))
        loadings = product(effects.design, effects.root(population))
        point = population[: len(effects.own), None] + times(loadings, scores)
        flat, noise = effects.own.clipped(point).reshape(len(point), -1), likelihood.noise
        readings, firsts = np.empty((len(self.y), trials)), self.sizes.cumsum() - self.sizes
        for span, inputs, y, _ in self._blocks(flat, np.arange(flat.shape[1]), trials):
            values = likelihood.values(inputs, y, self.formulas.mean(inputs)[0])
            expected = Expected(
                mu=np.broadcast_to(values[MU.value], y.shape),
                scale=np.exp(values[LOG_SCALE.value]),
                trials=values.get(TRIALS.value, 1.0),
                df=noise.df,
                dispersion=1.0,
            )
            subject, trial = np.divmod(np.arange(span.start, span.stop), trials)
            place, member = np.nonzero(np.arange(len(y))[:, None] < self.sizes[subject])
            drawn = noise.likelihood.draw(random, expected)[place, member]
            readings[firsts[subject[member]] + place, trial[member]] = drawn
        if self.sides is None:
            return replace(self, y=readings)
        y, sides = censored_again(readings.T, self.y[:, 0], self.sides[:, 0]).transpose(0, 2, 1)
        return replace(self, y=y, sides=sides)
