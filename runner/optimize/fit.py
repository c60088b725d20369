"""Find the best parameters of a statistical model, a batch of groups at a time."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from runner.errors import InputError
from runner.execution import BLOCK_VALUES, Executor
from runner.execution.arrays import Array
from runner.formula.program import Program
from runner.formula.tree import ONE, find
from runner.model.layout import ParameterLayout
from runner.model.library import LIBRARY
from runner.model.noise import MU, Noise
from runner.model.observations import RESPONSE, SIDE, TRIALS
from runner.model.origins import factors_of_exponentials, on_log_scale
from runner.model.rows import over_rows
from runner.model.statistical import StatisticalModel
from runner.optimize.curves import Curves
from runner.optimize.descent import FINE_FOR_AN_ODE, descend_separately
from runner.optimize.likelihood import LikelihoodCurves
from runner.optimize.reweighting import Reweighting
from runner.optimize.scoring import RowLikelihood
from runner.optimize.search_box import SearchBox, search_box_of
from runner.optimize.separable import SeparableModel
from runner.optimize.shared import solve_jointly
from runner.optimize.solve import SearchSettings, Solution, solve

# Responses are weighted apart if their residual SDs differ by this factor, and by this many
# standard errors of the ratio's logarithm (a chance of one in a hundred).
_UNLIKE_FACTOR, _UNLIKE_Z = 2.0, 2.6
# Weights that change by less than this factor only shift an ODE's minima, which are dear to find.
_MILD_REWEIGHTING = 3.0
_LEAST_ROWS_FOR_AN_SD = 6
_VAST_LOGARITHM = 10.0


@dataclass(frozen=True, kw_only=True)
class Fit:
    """Arrays have an entry for each of `groups`."""

    groups: Array
    noise: Noise
    # With the stated weights; and with a robust loss's final weights on top of those.
    stated: Curves
    curves: Curves
    box: SearchBox
    solution: Solution
    # The rows that are not padding.
    real: Array
    robust_variance: Array | None = None

    @property
    def layout(self) -> ParameterLayout:
        return self.box.layout

    @property
    def shared(self) -> tuple[int, ...]:
        return self.layout.shared

    @property
    def together(self) -> int:
        """How many curves are estimated as one."""
        return len(self.groups) if self.shared else 1

    @property
    def point(self) -> Array:
        return self.solution.best.point

    @property
    def failed(self) -> Array:
        return ~np.isfinite(self.solution.best.cost)

    def pooled(self, values: Array) -> Array:
        """Totals, on the last axis, over whatever was fitted together."""
        if not self.shared:
            return values
        return np.broadcast_to(values.sum(axis=-1, keepdims=True), values.shape)

    @cached_property
    def rows(self) -> Array:
        return self.real.sum(axis=0)

    @cached_property
    def fitted(self) -> Array:
        """On the scale that is fitted."""
        return self.curves.fitted(self.point)


@dataclass(frozen=True)
class Optimizer:
    """A model's formulas, compiled once for all its batches."""

    model: StatisticalModel
    settings: SearchSettings

    @cached_property
    def form(self) -> SeparableModel:
        model = self.model
        form = SeparableModel(
            model.layout, model.prediction, is_least_squares=model.noise.is_least_squares
        )
        return form.projected()

    @cached_property
    def _likelihood(self) -> RowLikelihood:
        return RowLikelihood(self.model.noise)

    @cached_property
    def _fixed_weights(self) -> Array | None:
        formula, data = self.model.root_weight, self.model.data
        if formula is ONE or MU.value in formula.names or not self.form.is_least_squares:
            return None
        return over_rows(formula, data.columns, len(data.y))

    def batches(self) -> list[Array]:
        """Groups of similar length go together, so that little is padding."""
        sizes = self.model.data.sizes
        present = np.flatnonzero(sizes)
        if self.model.layout.shared:
            return [present]
        size_class = np.ceil(np.log2(sizes[present]) * 2)
        batches = []
        for members in (present[size_class == each] for each in np.unique(size_class)):
            per_batch = BLOCK_VALUES // sizes[members].max()
            count = -(-len(members) // per_batch) if per_batch >= 8 else len(members)
            batches += np.array_split(members, count)
        return batches

    def curves(self, groups: Array) -> Curves:
        model = self.model
        rows, real = model.data.padded_rows(groups)
        root_weight = None if real.all() else real.astype(float)
        if self._fixed_weights is not None:
            root_weight = self._fixed_weights[rows] * real
        needed = model.prediction.names | model.noise.scale.names
        columns = {
            name: _shared_if_equal(values[rows])
            for name, values in model.data.columns.items()
            if name in needed or name in (RESPONSE.value, SIDE.value, TRIALS.value)
        }
        y = model.y[rows]
        if not self.form.is_least_squares:
            return LikelihoodCurves(self.form, columns, y, root_weight, likelihood=self._likelihood)
        moving = Program([model.root_weight]) if MU.value in model.root_weight.names else None
        curves = Curves(self.form, columns, y, root_weight, moving_weight=moving)
        return curves.weighted_for(curves.rough_fit) if moving else curves

    def fit(self, groups: Array, executor: Executor) -> Fit:
        model, shared = self.model, bool(self.model.layout.shared)
        curves, real = self.curves(groups), model.data.padded_rows(groups)[1]
        box = search_box_of(model, groups, mirror=not shared)
        settings = replace(
            self.settings,
            curves=len(model.data.groups),
            costly=bool(find("solver", model.prediction)),
        )
        search = partial(
            solve_jointly if shared else solve, box=box, settings=settings, executor=executor
        )
        fit = partial(Fit, groups=groups, noise=model.noise, box=box, real=real)
        reweighting = Reweighting.of(model.noise, curves, real, len(groups) if shared else 1)
        if reweighting is None:
            return fit(stated=curves, curves=curves, solution=search(curves))
        solution, settled = reweighting.solve(curves, search)
        return fit(
            stated=settled.curves,
            curves=reweighting.weighted(settled),
            solution=solution,
            robust_variance=reweighting.variance(settled),
        )

    def refit(self, fit: Fit) -> Fit:
        """From the minima of a fit with other weights."""
        curves, old = self.curves(fit.groups), fit.solution
        best, rival = (
            descend_separately(curves, each.point, FINE_FOR_AN_ODE, 100)
            if np.isfinite(each.cost).any()
            else each
            for each in (old.best, old.rival)
        )
        rival.cost[np.isinf(old.rival.cost)] = np.inf
        swapped = np.flatnonzero(rival.cost < best.cost - 1e-5 * np.abs(best.cost))
        former = best.take(swapped)
        best.put(swapped, rival.take(swapped))
        rival.put(swapped, former)
        return replace(
            fit, stated=curves, curves=curves, solution=replace(old, best=best, rival=rival)
        )

    def fit_all(self, executor: Executor) -> list[Fit]:
        return list(executor.map_nested(self.fit, self.batches(), "Fitting"))


def _shared_if_equal(values: Array) -> Array:
    return values[:, :1] if (values == values[:, :1]).all() else values


def fitted_rows(model: StatisticalModel, fits: list[Fit]) -> Array:
    return model.data.by_row((fit.groups, fit.fitted) for fit in fits)


def _response_errors(model: StatisticalModel, fits: list[Fit]) -> tuple[float, ...]:
    """Each response's residual SD, if those plainly differ, as they do in other units."""
    codes = model.data.response_codes
    counts = np.bincount(codes)
    squares = np.nan_to_num(model.y - fitted_rows(model, fits)) ** 2
    errors = np.sqrt(np.bincount(codes, squares) / counts)
    is_exact = not errors.min() > 1e-7 * np.abs(model.y).min()
    if is_exact or counts.min() < _LEAST_ROWS_FOR_AN_SD:
        return ()
    least_gap = max(np.log(_UNLIKE_FACTOR), _UNLIKE_Z / np.sqrt(counts.min()))
    unlike = np.log(errors.max() / errors.min()) >= least_gap
    return tuple(errors.tolist()) if unlike or model.response_errors else ()


def _on_the_better_scale(
    model: StatisticalModel, settings: SearchSettings, executor: Executor
) -> tuple[StatisticalModel, list[Fit]]:
    """A factor such as 1e78 can only be found, and bounded, as its logarithm."""
    fits = Optimizer(model, settings).fit_all(executor)
    if not (centres := factors_of_exponentials(model)):
        return model, fits
    logged = on_log_scale(model, centres)
    others = Optimizer(logged, settings).fit_all(executor)
    plain, cost = (
        np.concatenate([fit.solution.best.cost for fit in each]) for each in (fits, others)
    )
    sizes = np.concatenate(
        [fit.point[list(model.layout.places(centres))] for fit in others], axis=1
    )
    slack = 1e-6 * np.abs(cost)
    is_needed = (cost < plain - slack).any() or np.abs(sizes).max() > _VAST_LOGARITHM
    return (logged, others) if is_needed and (cost <= plain + slack).all() else (model, fits)


def fit_model(
    model: StatisticalModel, settings: SearchSettings, executor: Executor
) -> tuple[StatisticalModel, list[Fit]]:
    """The fits, and the model that they are of: it may have gained weights or a log scale."""
    model, fits = _on_the_better_scale(model, settings, executor)
    unweighted = (
        model.noise.is_least_squares and model.root_weight is ONE and not model.noise.is_absolute
    )
    for _ in range(3 if unweighted and len(model.data.responses) > 1 else 0):
        errors = _response_errors(model, fits)
        if not errors:
            break
        change = np.ptp(np.log(errors) - np.log(model.response_errors or 1.0))
        model = replace(model, response_errors=errors)
        optimizer = Optimizer(model, settings)
        is_plain = not model.layout.shared and model.noise.loss == "squared"
        if is_plain and change < np.log(_MILD_REWEIGHTING) and find("solver", model.prediction):
            fits = [optimizer.refit(fit) for fit in fits]
        else:
            fits = optimizer.fit_all(executor)
    for fit in fits:
        check_evaluable(model, fit)
    return model, fits


def check_evaluable(model: StatisticalModel, fit: Fit) -> None:
    """With one fit, a model that cannot be evaluated is bad input rather than a verdict."""
    data, noise, table = model.data, model.noise, model.table
    if not fit.failed.any() or (len(data.groups) > 1 and not fit.shared):
        return
    bad = ~np.isfinite(fit.curves.fitted(np.nan_to_num(fit.solution.origin))) & fit.real
    if not bad.any() and noise.key and noise.stated.names & {MU.value, *noise.unknowns}:
        raise InputError(
            f"{noise.key}: it must be finite and above zero in every row, and is not at the fitted "
            "values. If the curve reaches zero, add a floor, as in sigma: sqrt(a^2 + (b*fitted)^2)."
        )
    where, hints = "", ""
    if bad.any() and not bad[fit.real].all():
        row = data.padded_rows(fit.groups)[0][bad][0]
        where = f" in row {table.frame.index[data.positions[row]]} of {table.source}"
    if noise.on_logs:
        hints = " Under a lognormal likelihood, the model must stay above zero."
    elif model.equations.library and model.equations.library.curve is LIBRARY["hill"]:
        hints = " For log10 doses, use hill_log()."
    raise InputError(
        f"model: it has no finite value{where} for any parameters that were tried. Look for a "
        "logarithm or root of a negative number, or a division by zero, and check the "
        f"ranges.{hints}"
    )
