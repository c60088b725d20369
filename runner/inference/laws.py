"""Whether a fitted distribution suits its data."""

import numpy as np

from runner.distributions.discrete import binomial_cdf
from runner.distributions.distribution import Distribution
from runner.distributions.family import family_named
from runner.execution.arrays import Array
from runner.inference import checks

_GRID = 20_000
_STIFF_LAW = 3
# The generalised Pareto law cannot shift; without this, a tenth of its own samples fail.
_HELD_AT_ZERO = 1.45
# The weighted gap between two distribution functions below which it hardly matters.
_TRIVIAL_GAP = 0.012
# The chance below which so many values in an outer hundredth of the law are too many.
_TAIL, _TAIL_CHANCE, _LEAST_TAIL_EXCESS = 0.01, 1e-3, 1.3
# A variance is wrong if it is off by this many standard errors, and by this share.
_SPREAD_ERRORS, _TRIVIAL_SPREAD = 2.6, 0.1


def _spread_differs(quantiles: Array, values: Array) -> bool:
    """One argument ties a law's variance to its mean. For Poisson's, this is Fisher's test."""
    centred, variance = quantiles - quantiles.mean(), quantiles.var()
    error = np.std(centred**2 - np.mean(centred**3) / variance * centred) / np.sqrt(values.size)
    gap = abs(values.var(ddof=1) - variance)
    return bool(gap > max(_SPREAD_ERRORS * error, _TRIVIAL_SPREAD * variance))


def misfit_of_law(law: Distribution, family: str, values: Array) -> str:
    """A note, or nothing if it fits. Tied values count at the middle of their step."""
    quantiles = law.from_uniform((np.arange(_GRID) + 0.5) / _GRID)
    distinct, counts = np.unique(values, return_counts=True)
    below, up_to = (
        np.searchsorted(quantiles, distinct, side) / _GRID for side in ("left", "right")
    )
    observed = (counts.cumsum() - counts / 2) / values.size
    expected = np.clip((below + up_to) / 2, 0.25 / values.size, 1 - 0.25 / values.size)
    statistic = counts @ ((expected - observed) ** 2 / (expected * (1 - expected)))
    law_of = family_named(family)
    # A law with one argument, or fitted by its extremes, follows its own sample less closely.
    is_supple = len(law_of.estimates) > 1 and law_of.log_density
    limit = checks.LAW_FITS.threshold * (1 if is_supple else _STIFF_LAW)
    limit *= _HELD_AT_ZERO if law_of.name == "gpd" else 1
    in_tails = np.array([counts[up_to < _TAIL].sum(), counts[below > 1 - _TAIL].sum()]).max()
    has_heavy_tail = (
        1 - binomial_cdf(in_tails - 1, values.size, _TAIL) < _TAIL_CHANCE
        and in_tails > _LEAST_TAIL_EXCESS * _TAIL * values.size
    )
    has_other_spread = len(law_of.estimates) == 1 and _spread_differs(quantiles, values)
    if has_heavy_tail or has_other_spread or statistic > max(limit, values.size * _TRIVIAL_GAP**2):
        return f"The {family} distribution fits these data badly. Try another family."
    return ""
