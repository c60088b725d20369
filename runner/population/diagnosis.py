"""Whether a population's model suits its data, from the residuals round each subject's curve."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from runner.execution import generator
from runner.execution.arrays import Array
from runner.inference import checks
from runner.model.observations import SIDE, TRIALS
from runner.population.errors import PopulationErrors
from runner.population.laplace import Laplace
from runner.population.small_matrices import sandwiched
from runner.population.subjects import Rows
from runner.results.checklist import Check

_MOST_LEVELS, _BINS, _SIMULATED_SETS = 12, 8, 20
# A shift that the subjects' own effects could take up nearly whole is not tested.
_LEAST_VARIANCE_LEFT = 0.02
# However sure, a misfit is trivial if it is under this share of the residual variance; scatter is
# even if its two halves differ by less than this factor; and so on for the others.
_TRIVIAL_MISFIT, _TRIVIAL_FACTOR, _TRIVIAL_DISPERSION, _TRIVIAL_CORRELATION = 0.03, 1.7, 1.25, 0.1
# The excess kurtosis of the subjects from which a spread's interval covers under 90%.
_HEAVY_TAILS = 1.5


@dataclass(frozen=True)
class Diagnosis:
    errors: PopulationErrors
    # The predictor, by row, if there is one.
    x: Array | None

    @cached_property
    def rows(self) -> Rows:
        return self.errors.fit.subjects.by_row(self.errors.fit.centre.modes[..., 0])

    def _column(self, name: str, default: float) -> Array:
        fit = self.errors.fit
        whole = fit.model.data.columns.get(name)
        return np.full(len(self.rows.mu), default) if whole is None else whole[fit.subjects.places]

    def _by_subject(self, values: Array) -> Array:
        sizes = self.errors.fit.subjects.sizes
        return np.add.reduceat(values, sizes.cumsum() - sizes, axis=-1)

    @cached_property
    def _spread(self) -> Array:
        """Of each subject's parameters, given its rows."""
        conditional = self.errors.conditional
        return sandwiched(conditional.loadings, conditional.covariance)[..., 0]

    def _left_over(self, columns: Array) -> Array:
        """Of standardised columns, once each subject's effects have taken their part."""
        slopes, owners = self.rows.slopes, self.errors.fit.subjects.owners
        taken = np.einsum("kls,cls->cks", self._spread, self._by_subject(columns[:, None] * slopes))
        return columns - np.einsum("kr,ckr->cr", slopes, taken.take(owners, axis=-1))

    @cached_property
    def _typical_slopes(self) -> Array:
        return self._left_over(self.rows.slopes[self.errors.fit.curve])

    @cached_property
    def _freedom(self) -> Array:
        """The variance that each residual would have."""
        slopes, typical = self.rows.slopes, self._typical_slopes
        spread = self._spread.take(self.errors.fit.subjects.owners, axis=-1)
        own = np.einsum("kr,klr,lr->r", slopes, spread, slopes)
        return np.maximum(
            1 - own - np.einsum("kr,kl,lr->r", typical, self.errors.typical, typical), 1e-6
        )

    @property
    def spare_rows(self) -> float:
        return float(self._freedom.sum())

    @cached_property
    def _is_telling(self) -> Array:
        return (self._freedom > 0.1) & (self._column(SIDE.value, 0) == 0)

    @cached_property
    def standardised(self) -> Array:
        return self.rows.residuals / np.sqrt(self._freedom)

    @cached_property
    def _misfit(self) -> tuple[float, int] | None:
        """A score test of a shift at each level of the predictor."""
        if self.x is None:
            return None
        fit, (levels, cells) = self.errors.fit, np.unique(self.x, return_inverse=True)
        if len(levels) > _MOST_LEVELS:
            cells = np.searchsorted(np.quantile(self.x, np.arange(1, _BINS) / _BINS), self.x)
        cells = (
            cells * len(fit.model.data.responses)
            + fit.model.data.response_codes[fit.subjects.places]
        )
        cells, residuals = np.unique(cells, return_inverse=True)[1], self.rows.residuals
        counts = np.bincount(cells)
        columns = (np.arange(len(counts))[:, None] == cells) / np.sqrt(counts)[:, None]
        # The typical values would take up their part of any shift.
        taken = columns @ self._typical_slopes.T @ self.errors.typical
        left = self._left_over(columns) - taken @ self._typical_slopes
        # A level whose own residuals are large counts for less.
        squares = np.bincount(cells, residuals**2) - np.bincount(cells, residuals) ** 2 / counts
        is_uneven = bool(self._scatter()) and not fit.model.noise.is_absolute
        own = (squares + 2) / (np.bincount(cells, self._freedom) + 2)
        # One with small residuals counts for more only if the scatter is known to change.
        excess = (own if is_uneven else np.maximum(own, 1))[cells] - 1
        variance = np.nan_to_num(left @ columns.T + (left * excess) @ left.T)
        values, axes = np.linalg.eigh((variance + variance.T) / 2)
        kept = values > _LEAST_VARIANCE_LEFT
        if not kept.any() or self.spare_rows < kept.sum() + 3:
            return None

        def scores(rows: Rows) -> Array:
            shifts = (columns - taken @ rows.slopes[fit.curve]) @ rows.residuals
            return shifts @ axes[:, kept] / np.sqrt(values[kept])

        observed, dof = scores(self.rows), int(kept.sum())
        statistic = observed @ observed
        if special.chdtrc(dof, statistic) < checks.LACK_OF_FIT.threshold and not fit.is_linear:
            # Round a curve that bends, scores need not be standard even if the model is right.
            usual = np.nan_to_num([scores(rows) for rows in self._simulated_rows()])
            # The simulated sets have even scatter, so otherwise only their mean is of use.
            variances = 1.0 if is_uneven else np.maximum(usual.var(axis=0, ddof=1), 1)
            variances = variances * (1 + 1 / _SIMULATED_SETS)
            statistic = ((observed - usual.mean(axis=0)) ** 2 / variances).sum()
        return float(statistic), dof

    def _simulated_rows(self) -> Iterator[Rows]:
        fit = self.errors.fit
        subjects = fit.subjects.simulated(fit.centre.point, _SIMULATED_SETS, generator(0, "misfit"))
        modes = Laplace(subjects).at(np.tile(fit.centre.point, _SIMULATED_SETS)).modes
        return (subjects.take(np.array([k])).by_row(modes[..., k]) for k in range(_SIMULATED_SETS))

    def reach_of_misfit(self, gradient: Array) -> float:
        """How far a misfit of the size that was seen could move a typical value."""
        statistic, dof = self._misfit or (0.0, 0)
        weights = gradient[self.errors.fit.curve] @ self.errors.typical @ self._typical_slopes
        return float(np.sqrt(max(statistic - dof, 0) * weights @ weights))

    def _lack_of_fit(self) -> str | None:
        if self._misfit is None:
            return None
        (statistic, dof), spare = self._misfit, self.spare_rows
        chance = special.chdtrc(dof, statistic)
        if chance < checks.LACK_OF_FIT.threshold and statistic - dof > _TRIVIAL_MISFIT * spare:
            return (
                "Lack of fit: the subjects miss their curves in the same way (chi-square "
                f"{statistic:.3g} on {dof} df, p = {chance:.1g}). Try another model."
            )
        return ""

    def _scatter(self) -> str | None:
        noise, telling = self.errors.fit.model.noise, self._is_telling
        squares, mu = self.standardised[telling] ** 2, self.rows.mu[telling]
        if len(squares) < 8 or (noise.has_trials and self._column(TRIALS.value, 1).max() == 1):
            return None
        if noise.is_absolute:
            dof = self._freedom[telling].sum()
            dispersion = (self.rows.residuals[telling] ** 2).sum() / dof
            error = np.sqrt(max(squares.var(), 2) / dof)
            is_sure = special.ndtr((1 - dispersion) / error) < checks.RELATED_ROWS.threshold
            if is_sure and dispersion > _TRIVIAL_DISPERSION:
                return f"The scatter is {dispersion:.2g} times the likelihood's variance."
        if noise.family.is_discrete or not np.ptp(mu):
            return ""
        ranks, sizes = np.argsort(np.argsort(mu)), np.sqrt(squares)
        strength = np.corrcoef(ranks, sizes)[0, 1] * np.sqrt(len(mu))
        is_upper = ranks >= len(mu) / 2
        factor = squares[is_upper].mean() / squares[~is_upper].mean()
        if (
            2 * special.ndtr(-abs(strength)) < 10 * checks.SCATTER.threshold
            and max(factor, 1 / factor) > _TRIVIAL_FACTOR
        ):
            return (
                "The scatter changes with the signal. Try likelihood: lognormal, or sigma: "
                "sqrt(a^2 + (b*fitted)^2)."
            )
        return ""

    def _serial(self) -> str | None:
        if self.x is None:
            return None
        fit = self.errors.fit
        runs = fit.subjects.owners * len(fit.model.data.responses)
        runs = runs + fit.model.data.response_codes[fit.subjects.places]
        order = np.lexsort((self.x, runs))
        is_pair, ordered = np.diff(runs[order]) == 0, self.rows.residuals[order]
        products = (ordered[1:] * ordered[:-1])[is_pair]
        if len(products) < 10:
            return None
        correlation = products.mean() / np.mean(ordered**2)
        chance = special.ndtr(-products.sum() / np.sqrt((products**2).sum()))
        if chance < checks.SERIAL.threshold and correlation > _TRIVIAL_CORRELATION:
            return f"Within a subject, neighbouring rows are alike (correlation {correlation:.2f})."
        return ""

    @cached_property
    def _scores(self) -> Array:
        """By the curve's parameter and subject, standardised; NaN where a subject says nothing."""
        information = np.einsum("kks->ks", self.errors.subject_informations)
        scores = self.errors.fit.centre.slopes[self.errors.fit.curve, :, 0]
        scores = scores - information * (scores.sum(axis=1) / information.sum(axis=1))[:, None]
        is_telling = information > 1e-3 * information.mean(axis=1, keepdims=True)
        return np.where(is_telling, scores / np.sqrt(information), np.nan)

    def _others_vary(self) -> str | None:
        effects = self.errors.fit.effects
        others = [k for k in self.errors.fit.curve if effects.own.names[k] not in effects.moved]
        if not others:
            return None
        squares, dof = (
            np.nansum(self._scores[others] ** 2, axis=1),
            np.isfinite(self._scores[others]).sum(axis=1) - 1,
        )
        chances = np.nan_to_num(special.chdtrc(dof, squares), nan=1.0)
        worst = chances.argmin()
        is_sure = chances[worst] * len(others) < checks.RELATED_ROWS.threshold
        if is_sure and squares[worst] > _TRIVIAL_DISPERSION * dof[worst]:
            return (
                f"{effects.own.names[others[worst]]} seems to differ between subjects too. Add it "
                "to random."
            )
        return ""

    def _tails(self) -> str | None:
        effects = self.errors.fit.effects
        scores = self._scores[effects.design[self.errors.fit.curve].any(axis=1)]
        count = np.isfinite(scores).sum(axis=1)
        if count.max() < 15 or effects.noise.family.is_discrete:
            return None
        kurtosis = count * np.nansum(scores**4, axis=1) / np.nansum(scores**2, axis=1) ** 2 - 3
        if (kurtosis > np.maximum(_HEAVY_TAILS, 3 * np.sqrt(24 / count))).any():
            return (
                "Some subjects lie further out than a normal law allows. See subjects.csv, or try "
                "scale: log."
            )
        return ""

    @cached_property
    def findings(self) -> dict[Check, str | None]:
        """A note, an empty one for a pass, or None where the check could not be made."""
        return {
            checks.LACK_OF_FIT: self._lack_of_fit(),
            checks.SCATTER: self._scatter(),
            checks.SERIAL: self._serial(),
            checks.RELATED_ROWS: self._others_vary(),
            checks.LAW_FITS: self._tails(),
        }

    @property
    def doubts_variances(self) -> bool:
        """Then the typical values' errors are taken from how the subjects differ."""
        return any(self.findings[k] for k in (checks.SCATTER, checks.SERIAL, checks.RELATED_ROWS))
