"""Find a population's best parameters, starting from the fit of its pooled rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from runner.errors import InputError
from runner.execution.arrays import Array
from runner.formula.calculus import is_linear
from runner.formula.tree import variable
from runner.model.quantities import Quantity
from runner.model.random_effects import RandomEffects
from runner.model.statistical import StatisticalModel
from runner.optimize.fit import Fit
from runner.optimize.search_box import SearchBox
from runner.population.descent import descend
from runner.population.laplace import Laplace, Marginal, Restriction
from runner.population.subjects import Subjects

# With so many subjects, restricted likelihood and profiles change no interval by a hundredth.
MANY_SUBJECTS = 200
# As a share of a standard error, squared.
_TOLERANCE = 1e-6
# Minima whose costs differ by less than this fit about as well: the edge of a 95% interval.
_ABOUT_AS_WELL = 1.92


@dataclass(frozen=True)
class PopulationFit:
    model: StatisticalModel
    group: int
    subjects: Subjects
    # Where the pooled fit was searched for.
    box: SearchBox
    # By maximum likelihood; and by the likelihood that the intervals come from.
    best: Marginal
    laplace: Laplace
    centre: Marginal
    converged: bool
    # Another minimum that fits about as well, and whether the user's ranges or start rule it out.
    rival: Array | None
    is_rival_aside: bool

    @property
    def effects(self) -> RandomEffects:
        return self.subjects.effects

    @cached_property
    def curve(self) -> Array:
        return _curve(self.effects)

    @cached_property
    def is_linear(self) -> bool:
        return _is_linear(self.model)

    @property
    def reported(self) -> Marginal:
        """As lme4 and nlme have it: REML for a linear model, and otherwise the maximum.

        The maximum understates a spread badly where labels take a value for every few subjects.
        """
        has_many_labels = self.effects.design.sum(axis=0).max() > max(2, len(self.subjects) / 4)
        return self.centre if self.is_linear or has_many_labels else self.best

    @cached_property
    def quantities(self) -> list[Quantity]:
        """The curve's, then the spreads, then the noise's."""
        effects, layout = self.effects, self.effects.layout
        point, noise = self.reported.point, {layout.names[k] for k in layout.of_noise}
        own = [
            replace(each, layout=layout)
            for each in self.model.quantities
            if each.groups is None or self.group in each.groups
        ]
        own = [each for each in own if each.at(point, each.applies)[0] == 1]
        scales = [
            Quantity(name, layout, layout.formula(variable(name)), is_parameter=True)
            for name in effects.own.names[len(self.model.layout) :]
        ]
        spreads = [
            each
            for each in (*effects.sds, *effects.correlations)
            if each.name not in effects.given or effects.given[each.name].value is None
        ]
        of_curve = [each for each in own if not each.formula.names <= noise]
        return [*of_curve, *spreads, *(each for each in own if each not in of_curve), *scales]


def _curve(effects: RandomEffects) -> Array:
    return np.arange(len(effects.own) - len(effects.own.of_noise))


def _is_linear(model: StatisticalModel) -> bool:
    return model.noise.is_least_squares and is_linear(model.prediction, model.layout.names)


def _completed(model: StatisticalModel, subjects: Subjects, pooled: Array) -> Array:
    """A start that gives the subjects and the noise each a part of the pooled fit's misfit."""
    effects, count = subjects.effects, len(subjects)
    point = np.append(pooled, np.zeros(len(effects.own) - len(pooled)))
    if len(point) > len(pooled):
        squares = subjects.by_row(np.tile(point[:, None], count)).residuals ** 2
        codes = model.data.response_codes[subjects.places]
        for place, name in enumerate(effects.own.names[len(pooled) :], len(pooled)):
            own = squares[codes == effects.noise.scale_names.index(name)]
            point[place] = np.log(own.mean() / 3 + 1e-200) / 2 if own.size else 0.0
    at = subjects.expand(np.tile(point[:, None], count), np.arange(count), 1)
    slopes = effects.design.T @ at.gradient
    information = np.einsum("ka,klm,la->am", effects.design, at.information, effects.design)
    usual = information.mean(axis=1) + 1e-200
    sds = np.sqrt(np.fmax((slopes**2).mean(axis=1) / usual**2, 1 / usual) / len(slopes))
    sds = np.fmin(sds, [1.0 if effects.is_logged(k) else np.inf for k in range(len(sds))])
    return effects.layout.clipped(np.append(point, np.diag(sds)[effects.entries]))


def _starts(model: StatisticalModel, subjects: Subjects, pooled: Fit, place: int) -> Array:
    """The pooled fit may have a mirror image, or may have run off where the subjects do not."""
    solution, candidates = pooled.solution, [pooled.point[:, place]]
    if solution.rival.cost[place] < solution.best.cost[place] + 0.2 * np.abs(
        solution.best.cost[place] if model.noise.is_least_squares else pooled.rows[place]
    ):
        candidates.append(solution.rival.point[:, place])
    if not (_is_linear(model) or pooled.box.contains(pooled.point)[:, place].all()):
        candidates.append(solution.origin[:, place])
    natural = pooled.layout.natural(np.transpose(candidates))
    starts = [_completed(model, subjects, each) for each in model.layout.working(natural).T]
    return np.transpose(starts)


def away_from_zero(marginal: Marginal, effects: RandomEffects, errors: float = 0.2) -> Array:
    """No slope leads away from a spread of zero, so start from some of a subject's own `errors`."""
    point, (rows, columns) = marginal.point.copy(), effects.entries
    own = np.einsum("ka,klst,la->ast", effects.design, marginal.curvatures, effects.design)
    usual = np.maximum(np.median(own, axis=1), 0.01 * own.mean(axis=1))
    least = errors / np.sqrt(usual + 1e-200)[rows] * (rows == columns)[:, None]
    roots = point[len(effects.own) :]
    roots[:] = np.where(np.abs(roots) < least, np.copysign(least, roots), roots)
    return effects.layout.clipped(point)


def _restricted_minimum(
    laplace: Laplace, best: Marginal, tolerance: float
) -> tuple[Marginal, bool]:
    """Subjects of unequal length may leave a second minimum beside that at a spread of zero."""
    effects = laplace.subjects.effects
    near, far = away_from_zero(best, effects), away_from_zero(best, effects, 2.0)
    starts = np.hstack([near, far]) if laplace.subjects.is_lopsided else near
    start = laplace.at(starts, best.take(np.zeros(starts.shape[1], dtype=int)))
    found, converged = descend(laplace, start, tolerance)
    is_lowest = found.cost < found.cost.min() + 1e-3
    first = np.lexsort((~converged, ~is_lowest))[:1]
    return found.take(first), bool(converged[first[0]])


def fit_population(model: StatisticalModel, pooled: Fit, place: int) -> PopulationFit:
    """Of the group at this place in the pooled fit."""
    group = int(pooled.groups[place])
    subjects = Subjects.of(model, group)
    if len(subjects) < 2 or len(subjects.y) <= len(_curve(subjects.effects)):
        raise InputError(
            f"random: it needs at least two values of {subjects.effects.column}, and more rows "
            "than "
            "fitted parameters."
        )
    laplace, effects, size = Laplace(subjects), subjects.effects, len(model.layout)
    tolerance = _TOLERANCE if len(subjects) < MANY_SUBJECTS else 100 * _TOLERANCE
    found, converged = descend(
        laplace, laplace.at(_starts(model, subjects, pooled, place)), tolerance
    )
    if not np.isfinite(found.cost).any():
        raise InputError("random: the model has no finite value for some subject.")
    natural = model.layout.natural(found.point[:size])
    box = pooled.box.take(np.full(len(converged), place))
    outside = (~box.contains(pooled.layout.working(natural))).sum(axis=0)
    is_close = found.cost < found.cost.min() + _ABOUT_AS_WELL
    first, *others = np.lexsort((found.cost.round(2), outside, ~converged, ~is_close))
    best = found.take(np.array([first]))
    errors = 1 / np.sqrt(np.diag(best.information[..., 0])[:size])
    gaps = (np.abs(found.point - best.point)[:size] / errors[:, None]).max(axis=0)
    rival = next(
        (each for each in others if is_close[each] and converged[each] and gaps[each] > 2), None
    )

    centre, is_settled = best, converged[first]
    if len(subjects) < MANY_SUBJECTS or _is_linear(model):
        laplace = replace(laplace, restriction=Restriction(best, _curve(effects)))
        centre, settled = _restricted_minimum(laplace, best, tolerance)
        is_settled &= settled
    return PopulationFit(
        model=model,
        group=group,
        subjects=subjects,
        box=pooled.box.take(np.array([place])),
        best=best,
        laplace=laplace,
        centre=centre,
        converged=bool(is_settled),
        rival=None if rival is None else found.point[:, [rival]],
        is_rival_aside=bool(box.is_started.any() or outside[rival or 0] > outside[first]),
    )
