"""Autocorrelation, and the block length that it calls for."""

import numpy as np
from scipy import special

from runner.execution.arrays import Array, Values
from runner.inference import checks

_TRIVIAL = 0.05


def lagged_products(series: Array, lags: int) -> Array:
    """sum_t x[t]*x[t + lag] along the last axis, for lag = 0..lags."""
    size = 1 << (series.shape[-1] + lags).bit_length()
    return np.fft.irfft(np.abs(np.fft.rfft(series, size)) ** 2, size)[..., : lags + 1]


def autocorrelation(series: Array, lags: int) -> Array:
    products = lagged_products(series - series.mean(), lags)
    return products / products[0]


def lag_one(series: Array) -> float:
    centred = series - series.mean()
    return float(np.nan_to_num((centred[1:] * centred[:-1]).sum() / (centred**2).sum()))


def automatic_block_length(series: Array, stationary: bool = False) -> float:
    """Politis and White (2004), as corrected by Patton, Politis and White (2009)."""
    size = len(series)
    run = max(5, int(np.log10(size)))
    most = int(np.ceil(np.sqrt(size))) + run
    correlations = np.nan_to_num(autocorrelation(series, most + run))
    # The window reaches twice as far as the first run of insignificant correlations.
    quiet = np.abs(correlations) < 2 * np.sqrt(np.log10(size) / size)
    first = next((lag for lag in range(1, most) if quiet[lag : lag + run].all()), most)
    reach = min(2 * first, most)
    lags = np.arange(1, reach + 1)
    weighted = np.minimum(2 * (1 - lags / reach), 1) * correlations[lags]
    ratio = np.nan_to_num(2 * (lags * weighted).sum() / (1 + 2 * weighted.sum()))
    length = ((1.0 if stationary else 1.5) * ratio**2 * size) ** (1 / 3)
    return float(min(length, 3 * np.sqrt(size), size / 3))


def window_sums(series: Array, length: int) -> Array:
    """The sum of `length` values from each start along the last axis, wrapping round the end."""
    if length == 1:
        return series
    padded = np.concatenate(
        [np.zeros_like(series[..., :1]), series, series[..., : length - 1]], axis=-1
    )
    totals = padded.cumsum(axis=-1)
    return totals[..., length:] - totals[..., :-length]


def polynomial_basis(time: Array, degree: int) -> Array:
    """Orthonormal columns that span the polynomials in time."""
    scaled = (time - time.mean()) / (np.ptp(time) or 1)
    return np.linalg.qr(np.vander(scaled, degree + 1, increasing=True))[0]


def without(basis: Array, series: Array) -> Array:
    """What is left of series (last axis) once an orthonormal basis is projected out."""
    for column in basis.T:
        series = series - np.einsum("...n,n->...", series, column)[..., None] * column
    return series


def effective_size(size: Values, lag_one: Values) -> Values:
    """How many independent values a series is worth, for its mean, if it were of order 1."""
    return size * (1 - lag_one) / (1 + lag_one)


def are_neighbours_alike(lag_one: Values, size: Values) -> Values:
    """Beyond chance, and by enough to shorten an interval by a twentieth."""
    chance = special.ndtr(-lag_one * np.sqrt(size))
    return (chance < checks.SERIAL.threshold) & (lag_one >= _TRIVIAL)
