"""A law for the values above a threshold (Coles, 2001, chapter 4)."""

import numpy as np

from runner.distributions.distribution import Distribution, empirical
from runner.distributions.family import make_distribution
from runner.errors import InputError, counted
from runner.execution.arrays import Array
from runner.inference import checks
from runner.inference.laws import misfit_of_law
from runner.methods.bootstrap.fitted_law import LawFit
from runner.results.checklist import Check

# With fewer excesses than the first, most fits have no maximum; than the second, many resamples.
_LEAST_EXCESSES, _FEW_EXCESSES = 10, 25


class Tail:
    def __init__(self, fit: LawFit, values: Array) -> None:
        assert fit.threshold is not None
        self.family, self.threshold, self.values = fit.family, fit.threshold, values
        self.excesses = values[values > fit.threshold] - fit.threshold
        self.is_smooth = fit.likelihood.terms is not None
        self.share = self.excesses.size / values.size
        if self.excesses.size < _LEAST_EXCESSES:
            raise InputError(
                f"threshold: {fit.threshold:g} leaves {counted(self.excesses.size, 'value')} above "
                f"it, and at least {_LEAST_EXCESSES} are needed. Lower it."
            )
        arguments = fit.likelihood.fit_column(self.excesses, "the excesses")
        self.law = make_distribution(fit.family, arguments)
        listed = ", ".join(f"{key} {value:.4g}" for key, value in arguments.items())
        self.description = (
            f"{fit.family} ({listed}) for the {self.excesses.size:,} values above "
            f"{fit.threshold:g}, and the data's own below"
        )

    @property
    def whole_law(self) -> Distribution:
        below = empirical(np.minimum(self.values, self.threshold))

        def quantile(uniform: Array) -> Array:
            values, is_above = below.quantile(uniform), uniform > 1 - self.share
            within = 1 - (1 - uniform[is_above]) / self.share
            values[is_above] = self.threshold + self.law.from_uniform(within)
            return values

        return Distribution(quantile)

    def cautions(self) -> dict[Check, str]:
        misfit = misfit_of_law(self.law, self.family, self.excesses)
        few = f"Only {self.excesses.size} values lie above the threshold, so the interval is rough."
        return {
            checks.LAW_FITS: misfit
            and f"The {self.family} law fits the excesses badly. Try a higher threshold.",
            checks.ENOUGH_DATA: few if self.excesses.size < _FEW_EXCESSES else "",
        }
