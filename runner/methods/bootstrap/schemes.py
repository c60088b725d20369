"""The resampling schemes. To add one, write a class here and mark it with @scheme."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from runner.execution.arrays import Array
from runner.inference import checks
from runner.inference.series import lagged_products, without
from runner.methods.bootstrap import block_schemes  # noqa: F401  (it adds its schemes)
from runner.methods.bootstrap.resamples import Influence, Resample, run_starts
from runner.methods.bootstrap.scheme import (
    SCHEMES,
    Random,
    Scheme,
    Setting,
    Urn,
    scheme,
    variance_between,
)
from runner.results.checklist import Check

__all__ = ["SCHEMES"]
_EIGHT_SIGNS = 2.0 * np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1) - 1


def _within(random: Random, starts: Array, size: int, count: int) -> Array:
    if len(starts) == 1:
        return random.integers(size, size=(count, size))
    sizes = np.diff(starts, append=size)
    return np.repeat(starts, sizes) + (
        random.random((count, size)) * np.repeat(sizes, sizes)
    ).astype(int)


def _by_stratum(units: Array, starts: Array) -> list[list[Urn]]:
    return [[(part, part.shape[1])] for part in np.split(units, starts[1:], axis=1)]


@scheme("iid", "pairs")
class Iid(Scheme):
    summary = "rows drawn with replacement (Efron 1979)"
    moves_rows = keeps_pairs = keeps_clusters = keeps_strata = is_iid = True

    @classmethod
    def of(cls, setting: Setting) -> Scheme:
        return cls(setting) if setting.structure.cluster is None else Clusters(setting)

    def draw(self, random: Random, count: int) -> Resample:
        return self.of_rows(_within(random, self.strata, self.size, count))

    def urns(self, summands: Array) -> list[list[Urn]] | None:
        return _by_stratum(summands, self.strata)


class Clusters(Scheme):
    summary = "whole clusters drawn with replacement"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.starts = run_starts(setting.structure.strata, setting.structure.cluster)
        self.sizes = np.diff(self.starts, append=self.size)
        self.cluster_strata = np.searchsorted(self.starts, self.strata)
        self.width = int(len(self.starts) * self.sizes.max())

    def draw(self, random: Random, count: int) -> Resample:
        chosen = _within(random, self.cluster_strata, len(self.starts), count)[..., None]
        place = np.arange(self.sizes.max())
        rows = self.starts[chosen] + np.minimum(place, self.sizes[chosen] - 1)
        real = None if self.width == self.size else (place < self.sizes[chosen]).reshape(count, -1)
        return Resample(rows.reshape(count, -1), None, real)

    def variance(self, influence: Influence) -> Array:
        terms = influence.terms
        return variance_between(
            terms.reshape(*terms.shape[:2], len(self.starts), -1).sum(axis=-1), self.cluster_strata
        )

    def observed_variance(self, influence: Influence) -> Array:
        return variance_between(
            np.add.reduceat(influence.terms, self.starts, axis=-1), self.cluster_strata
        )

    def urns(self, summands: Array) -> list[list[Urn]] | None:
        return _by_stratum(np.add.reduceat(summands, self.starts, axis=1), self.cluster_strata)


def signs(random: Random, shape: tuple[int, int], kind: type = float) -> Array:
    count = shape[0] * shape[1]
    octets = random.bit_generator.random_raw(count // 64 + 1).view(np.uint8)
    return (
        _EIGHT_SIGNS.astype(kind).take(octets, axis=0, mode="clip").ravel()[:count].reshape(shape)
    )


@scheme("sieve")
class Sieve(Scheme):
    summary = "series simulated from a fitted autoregression (Bühlmann 1997)"
    generates = needs_baseline = is_serial = True

    def __init__(self, setting: Setting) -> None:
        from runner.methods.bootstrap.autoregression import fit_autoregression, most_order

        super().__init__(setting)
        self.process = fit_autoregression(
            setting.deviations, setting.basis, np.random.default_rng(setting.seed)
        )
        self.warm_up = self.process.warm_up
        self.most_order = min(most_order(self.size), 2 * self.process.order + 3)
        self.lag_weights: Array | None = None

    def reasons(self) -> list[str]:
        return [f"AIC chose an autoregression of order {self.process.order}."]

    def cautions(self) -> dict[Check, str]:
        if not self.process.is_at_limit:
            return {}
        return {
            checks.STATIONARY: "The series wanders, or cycles, for so long that it may have a unit "
            "root or a missed trend or season. The interval assumes not, and is too short if it "
            "has."
        }

    def draw(self, random: Random, count: int) -> Resample:
        setting = self.setting
        if setting.leverage is None and not (setting.has_periods and len(setting.deviations) == 1):
            return self.of_deviations(self.process.simulate(random, count, self.warm_up))
        # The innovations keep their places and get random signs, so their variance may vary.
        early = self.process.innovations[0, np.arange(-self.warm_up, 0) % (self.size // 2)]
        sizes = np.append(early, self.process.innovations[0])[None, :, None]
        return self.of_deviations(self.process.run(sizes * signs(random, (sizes.size, count))))

    def observed_variance(self, influence: Influence) -> Array:
        weights = (
            np.ones(influence.series.shape) if influence.weights is None else influence.weights
        )
        self.lag_weights = lagged_products(weights[:, 0], min(self.size - 1, 20_000))
        self.lag_weights[:, 1:] *= 2
        # AIC tends to miss a faint but long memory, and so do resamples of its own choice.
        longer = min(round(1.5 * self.size ** (1 / 3)), 30, self.size // 3)
        return np.maximum(self.variance(influence), self._variance(influence, longer, longer))

    def variance(self, influence: Influence) -> Array:
        return self._variance(influence, 1, self.most_order)

    def _variance(self, influence: Influence, *orders: int) -> Array:
        from runner.methods.bootstrap.autoregression import sum_variance

        assert self.lag_weights is not None
        series = np.ascontiguousarray(influence.series)
        if influence.weights is None and self.setting.basis.shape[1] > 1:
            series = without(self.setting.basis, series)
        rows = zip(
            np.broadcast_to(series, (len(self.lag_weights), *series.shape[1:])),
            self.lag_weights,
            strict=True,
        )
        return np.array([sum_variance(each, np.array(weights), *orders) for each, weights in rows])


@scheme("residual")
class Residuals(Scheme):
    summary = "residuals drawn with replacement round the fitted model"
    needs_baseline = keeps_strata = True

    @cached_property
    def pool(self) -> Array:
        leverage = self.setting.leverage
        pool = self.setting.deviations / np.sqrt(1 - (0 if leverage is None else leverage))
        return np.hstack(
            [
                part - part.mean(axis=1, keepdims=True)
                for part in np.split(pool, self.strata[1:], axis=1)
            ]
        )

    def draw(self, random: Random, count: int) -> Resample:
        return self.of_deviations(
            self.pool.take(_within(random, self.strata, self.size, count), axis=1)
        )

    def urns(self, summands: Array) -> list[list[Urn]] | None:
        return None if self.generates else _by_stratum(summands, self.strata)

    def variance(self, influence: Influence) -> Array:
        if influence.weights is None or len(self.strata) > 1:
            return super().variance(influence)
        return (influence.series**2).mean(axis=-1) * (influence.weights**2).sum(axis=-1)


@scheme("wild")
class Wild(Scheme):
    summary = "each residual kept in its place and given a random sign (Wu 1986; Liu 1988)"
    needs_baseline = rescales = keeps_clusters = keeps_strata = True
    # Webb's (2023) six values: few clusters have too few patterns of signs alone.
    _VALUES = np.sqrt([0.5, 1, 1.5, 0.5, 1, 1.5]) * np.repeat([-1, 1], 3)

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        cluster, leverage = setting.structure.cluster, setting.leverage
        self.starts = None if cluster is None else run_starts(setting.structure.strata, cluster)
        self.sizes = setting.deviations / np.sqrt(1 - (0 if leverage is None else leverage))

    def reasons(self) -> list[str]:
        return [] if self.starts is None else ["Each cluster got one of six weights (Webb 2023)."]

    def draw(self, random: Random, count: int) -> Resample:
        if self.starts is None:
            return self.of_deviations(self.sizes[:, None] * signs(random, (count, self.size)))
        factors = self._VALUES[random.integers(6, size=(count, len(self.starts)))]
        return self.of_deviations(
            self.sizes[:, None] * np.repeat(factors, np.diff(self.starts, append=self.size), axis=1)
        )

    def variance(self, influence: Influence) -> Array:
        terms = (
            influence.terms
            if self.starts is None
            else np.add.reduceat(influence.terms, self.starts, axis=-1)
        )
        return variance_between(terms, np.zeros(1, dtype=int))

    def observed_variance(self, influence: Influence) -> Array:
        """A row of high leverage hides its own error, and signs alone cannot bring that back."""
        leverage = self.setting.leverage
        hidden = 1 if leverage is None else np.maximum((1 - leverage.mean()) / (1 - leverage), 1)
        return self.variance(influence._replace(series=influence.series * hidden))


@scheme("parametric")
class Parametric(Residuals):
    summary = "values simulated from the fitted distribution"
    generates = needs_law = True
    keeps_strata = False

    @classmethod
    def of(cls, setting: Setting) -> Scheme:
        return Simulated(setting) if setting.simulate else cls(setting)

    def draw(self, random: Random, count: int) -> Resample:
        assert self.setting.law is not None
        values = self.setting.law.draw(random, count * self.size).reshape(1, count, self.size)
        return (
            Resample(values=values) if self.setting.leverage is None else self.of_deviations(values)
        )


class Simulated(Scheme):
    summary = "data simulated from the fitted likelihood"
    generates = needs_law = True

    def draw(self, random: Random, count: int) -> Resample:
        assert self.setting.simulate
        return self.setting.simulate(random, count)

    def variance(self, influence: Influence) -> Array:
        assert influence.model_variance is not None
        return influence.model_variance


@scheme("decorrelated")
class Decorrelated(Scheme):
    summary = "principal components resampled separately, and transformed back"
    generates = needs_baseline = True
    suits_models = False

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        scale = setting.deviations.std(axis=1, keepdims=True) + 1e-300
        axes = np.linalg.svd(setting.deviations / scale, full_matrices=False)[0]
        self.scores, self.back = axes.T @ (setting.deviations / scale), axes * scale

    def draw(self, random: Random, count: int) -> Resample:
        drawn = [
            scores[random.integers(self.size, size=(count, self.size))] for scores in self.scores
        ]
        return self.of_deviations(np.einsum("ck,kbn->cbn", self.back, drawn))
