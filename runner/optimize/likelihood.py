"""A batch of curves under any likelihood, for the same solver as least squares."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from runner.execution import Block
from runner.execution.arrays import Array, Values
from runner.formula.program import evaluate
from runner.model.noise import LOG_SCALE, MU
from runner.model.observations import TRIALS
from runner.optimize.curves import Curves, Scoring, System, finite
from runner.optimize.orthogonal import Basis
from runner.optimize.scoring import RowLikelihood
from runner.optimize.search_box import SearchBox, lattice

# Where the observed information is under this share of the expected, the shortfall is noise.
_LEAST_INFORMATION = 0.1


@dataclass(frozen=True, kw_only=True)
class LikelihoodCurves(Curves):
    """`root_weight` only marks padding."""

    likelihood: RowLikelihood

    @cached_property
    def _resolution(self) -> Array:
        """A count's log density is a difference of terms as large as the count."""
        if not self.likelihood.noise.family.is_discrete:
            return np.full(self.count, 1e-12 * len(self.y))
        counts = self.y * self.columns.get(TRIALS.value, 1.0)
        return 1e-12 * len(self.y) + 1e-14 * counts.sum(axis=0)

    def rounding_error(self, cost: Array) -> Array:
        return 1e-14 * np.abs(cost) + self._resolution

    @cached_property
    def pilot(self) -> Curves:
        """Weighted as the data themselves suggest, with the noise's parameters left out."""
        noise, layout = self.likelihood.noise, self.form.layout
        held = tuple({*self.form.held, *layout.of_noise})
        form = replace(self.form, held=held, is_least_squares=True).projected()
        mu, weight = self.rough_fit, np.ones(1)
        if self.likelihood.is_limited:
            margin = 0.5 / self.columns.get(TRIALS.value, 1.0)
            low, high = noise.likelihood.limits
            at = {MU.value: np.clip(mu, low + margin, high - margin), LOG_SCALE.value: 0.0}
            weight = np.sqrt(
                evaluate(noise.formula(noise.likelihood.information), self.columns | at)
            )
        elif not noise.stated.names & noise.unknowns:
            weight = evaluate(noise.root_weight, self.columns | {MU.value: mu})
        elif MU.value in noise.stated.names and not noise.on_logs:
            weight = 1 / np.abs(mu)
        weight = np.where(np.isfinite(weight), weight, 0.0) * np.ones(self.y.shape)
        return Curves(form, self.columns, self.y, self.weighted(weight))

    def completed(self, starts: Array, box: SearchBox) -> Array:
        layout, starts = self.form.layout, starts.copy()
        searched = [place for place in self.pilot.stepped if not box.is_started[place]]
        # Far from zero, a logistic or exponential model is flat and gives no way back.
        starts[[place for place in searched if not box.has_range[place]], :, -1] = 0.0
        starts = layout.clipped(starts)
        noisy = np.array(
            [p for p in self.stepped if p in layout.of_noise and not box.is_started[p]]
        )
        if not noisy.size:
            return starts
        draws = min(16 * 2**noisy.size, 256)
        trials = box.place(noisy, lattice(np.full(noisy.size, 0.5), Block(0, 0, draws))[:, None])
        curves = self.reshaped(lambda values: values[:, :, None])
        mu, point, lowest = curves.fitted(starts), starts.copy(), np.full(starts.shape[1:], np.inf)
        for draw in range(draws):
            point[noisy] = trials[noisy, :, draw, None]
            cost = curves.total_cost(curves._inputs(point), mu)
            better = cost < lowest
            starts[:, better], lowest[better] = point[:, better], cost[better]
        return starts

    def total_cost(self, inputs: dict[str, Values], mu: Array) -> Array:
        values = self.likelihood.values(inputs, self.y, mu)
        return self.weighted(self.likelihood.costs(values, mu)).sum(axis=0)

    def noise_inputs(self, point: Array) -> dict[str, Values]:
        return self.likelihood.values(self._inputs(point), self.y, self.fitted(point))

    def best_costs(self, point: Array) -> tuple[Array, Array]:
        return point, self.costs(point)

    def _slopes(self, point: Array) -> tuple[dict[str, Values], Array, list[Values], list[Values]]:
        """The noise's inputs and the mean; then the slopes of the mean and of the log scale."""
        inputs, stage = self._inputs(point), self.form.stages[0]
        (mu,), carried = stage.first(inputs)
        mu = np.broadcast_to(mu, np.broadcast_shapes(self.y.shape, point.shape[1:]))
        slopes = [finite(np.asarray(each)) for each in stage.second(inputs | carried)]
        values = self.likelihood.values(inputs, self.y, mu)
        direct, names = self.likelihood.scale_slopes(values), self.form.layout.names
        scale_slopes = [direct.get(names[place], 0.0) for place in self.stepped]
        if MU.value in direct:
            pairs = zip(scale_slopes, slopes, strict=True)
            scale_slopes = [own + direct[MU.value] * slope for own, slope in pairs]
        return values, mu, slopes, scale_slopes

    def _rows(self, point: Array, exact: bool) -> tuple[Array, Array, list[Array], Values]:
        values, mu, slopes, scale_slopes = self._slopes(point)
        costs, root, channels = self.likelihood.channels(values, mu, exact)

        def stacked(parts: list[Values]) -> Array:
            rows = [self.weighted(np.broadcast_to(part, mu.shape)) for part in parts]
            return rows[0] if len(rows) == 1 else np.concatenate(rows)

        if self.likelihood.scale_moves:
            columns = [
                finite(stacked([each.on_mu * slope + each.on_scale * other for each in channels]))
                for slope, other in zip(slopes, scale_slopes, strict=True)
            ]
        else:
            columns = [finite(stacked([channels[0].on_mu * slope])) for slope in slopes]
        residual = stacked([each.residual for each in channels])
        return self.weighted(costs).sum(axis=0), residual, columns, root

    def system(self, point: Array) -> System:
        cost, residual, columns, _ = self._rows(point, exact=False)
        if self.pull:
            inputs, stages = self._inputs(point), self.form.stages[1:]
            firsts = [stage.first(inputs) for stage in stages]
            slopes = [s.second(inputs | more) for s, (_, more) in zip(stages, firsts, strict=True)]
            residual = self._extended(residual, [self.pull.target - at for (at,), _ in firsts])
            columns = [
                finite(self._extended(column, pulled))
                for column, *pulled in zip(columns, *slopes, strict=True)
            ]
            cost = cost + residual[-1] ** 2
        return System(point, np.where(np.isfinite(cost), cost, np.inf), residual, Basis(), columns)

    @cached_property
    def _all_stepped(self) -> LikelihoodCurves:
        return replace(self, form=self.form.plain)

    def jacobian(self, point: Array) -> Array:
        return self.scoring(point).jacobian

    def scoring(self, point: Array) -> Scoring:
        _, residual, columns, root = self._all_stepped._rows(point, exact=True)
        return Scoring(np.array(columns), residual, self.weighted(root))

    def information_root(self, point: Array, scoring: Scoring) -> Array:
        """The expected information for counts, as in a GLM, and otherwise the observed."""
        noise = self.likelihood.noise
        if not (noise.likelihood.scale_name or noise.sides):
            return scoring.jacobian
        values, mu, slopes, scale_slopes = self._all_stepped._slopes(point)
        # In the coordinates where the expected information is the identity, little is rounded.
        triangle = np.linalg.qr(np.nan_to_num(scoring.jacobian).T, mode="r")
        lengths = np.linalg.norm(triangle, axis=1, keepdims=True)
        lengths[lengths == 0] = 1.0
        inverse = np.linalg.pinv(triangle / lengths, 1e-12) / lengths.transpose(0, 2, 1)
        a, b = (
            finite(np.array([self.weighted(np.broadcast_to(s, mu.shape)) for s in each])).T
            @ inverse
            for each in (slopes, scale_slopes)
        )
        in_mu, mixed, in_scale = (
            finite(np.broadcast_to(each, mu.shape)).T[:, :, None]
            for each in self.likelihood.curvatures(values)
        )
        observed = a.mT @ (in_mu * a + mixed * b) + b.mT @ (mixed * a + in_scale * b)
        sizes, axes = np.linalg.eigh(finite(observed))
        return (np.sqrt(np.maximum(sizes, _LEAST_INFORMATION))[:, :, None] * axes.mT @ triangle).T
