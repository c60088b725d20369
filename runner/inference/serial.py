"""How a model's errors depend on each other in time.

Cosine transforms of a stationary series are nearly independent, with variances that follow its
spectrum. Some sixty spectra are weighed by their restricted likelihood, and their sandwich
covariances averaged, as scatter.py does for shapes of variance.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import special

from runner.execution.arrays import Array
from runner.inference.scatter import Residuals
from runner.optimize.orthogonal import eliminated

_PERSISTENCES = (-0.7, -0.45, -0.2, 0.15, 0.3, 0.45, 0.6, 0.7, 0.8, 0.86, 0.9, 0.93, 0.95, 0.97)
_SLOW = (0.98, 0.99, 0.995, 0.998, 0.9995)
# Each process has a prior, two autoregressive roots, and a share of its variance that is white.
_FAMILIES = (
    (0.35, [(0.0, 0.0, 0.0)]),
    (0.44, [(root, 0.0, 0.0) for root in _PERSISTENCES]),
    (0.04, [(root, 0.0, 0.0) for root in _SLOW]),
    (0.07, list(product((0.7, 0.85, 0.93, 0.97, 0.99, 0.997), [0.0], (0.15, 0.4, 0.7, 0.9)))),
    (0.04, [(root, root, 0.0) for root in (0.3, 0.5, 0.7, 0.85)]),
    (
        0.06,
        [
            (size * np.exp(1j * angle), size * np.exp(-1j * angle), 0.0)
            for size, angle in product((0.65, 0.88), (0.25, 0.52, 0.9, 1.5, 2.3))
        ],
    ),
)
_PRIORS = np.array([prior / len(members) for prior, members in _FAMILIES for _ in members])
_FIRST, _SECOND, _WHITE = np.array([each for _, members in _FAMILIES for each in members]).T
# A process is left out if it would forget its past fewer times than this within the series.
_LEAST_TURNOVERS = 4
# In a long series the spectra are only a guide. Each octave, from this many frequencies on, is
# rescaled to its own squares, against which the spectrum counts as the second number of values.
_FIRST_BAND, _TRUST = 48, 10
# Frequencies within this ratio share one value of the spectrum.
_BIN_RATIO = 1.02
# The processes' disagreement costs at most as much as having only 5 degrees of freedom.
_MOST_LOSS = 1 / 5


def _spectra(frequencies: Array) -> Array:
    """By process and frequency, up to a factor."""
    turn, first, second = np.exp(-1j * frequencies), _FIRST[:, None], _SECOND[:, None]
    white = _WHITE.real[:, None]
    coloured = (1 - np.abs(first) ** 2) / np.abs((1 - first * turn) * (1 - second * turn)) ** 2
    return np.asarray(white + (1 - white) * coloured)


def _of_equal_series(basis: Array, values: Array, deviations: Array) -> tuple[Array, Array]:
    """For rows in order of time: each process's covariance of the scores, and its chance."""
    from scipy.fft import dct

    size = len(values)
    steps = np.geomspace(1, size + 1, int(np.log(size + 1) / np.log(_BIN_RATIO)) + 2)
    edges = np.unique(steps.round().astype(int))[:-1] - 1
    counts = np.diff(edges, append=size)
    spectra = _spectra(np.pi * (edges + (counts - 1) / 2 + 0.25) / size)

    def products(columns: Array) -> Array:
        """By column, column, bin and curve."""
        waves = dct(columns, axis=1, norm="ortho")
        return np.array([np.add.reduceat(each * waves, edges, axis=1) for each in waves])

    observed = products(np.concatenate([basis, values[None]]) / deviations)
    factor, rest = eliminated(np.matmul(1 / spectra, observed), len(basis))
    pivots = np.diagonal(factor)
    dof = size - (pivots > 0).sum(axis=-1)
    scales = rest[0, 0] / dof
    evidence = (
        np.log(_PRIORS * (np.abs(_FIRST) <= max(1 - _LEAST_TURNOVERS / size, 0.6)))[:, None]
        - np.log(np.where(pivots > 0, pivots, 1)).sum(axis=-1)
        - (np.log(spectra) @ counts)[:, None] / 2
        - dof * np.log(scales) / 2
    )
    variances = spectra[:, :, None] * scales[:, None]
    band = np.log2(np.maximum(2 * edges / _FIRST_BAND, 1)).astype(int)
    leverage = np.einsum("iibg->bg", products(basis))
    for own in (band == each for each in np.unique(band) if size > 2 * _FIRST_BAND):
        squares = (observed[-1, -1, own] / variances[:, own]).sum(axis=1, keepdims=True)
        variances[:, own] *= (squares + _TRUST) / (
            counts[own].sum() - leverage[own].sum(0) + _TRUST
        )
    meats = np.einsum("ijbg,kbg->ijkg", products(basis * deviations), variances, optimize=True)
    return meats, special.softmax(evidence, axis=0)


@dataclass(frozen=True)
class SerialErrors:
    """The last axis is the curve."""

    # The covariance of the basis's scores: the one to use, and by process (third axis).
    meat: Array
    meats: Array
    chances: Array
    # The residuals' autocorrelation from one row to the next.
    lag_one: Array
    rows: Array

    @classmethod
    def of(cls, residuals: Residuals, variances: Array, time: Array, real: Array) -> SerialErrors:
        order, rows = np.argsort(np.where(real, time, np.inf), axis=0), real.sum(axis=0)
        basis = np.take_along_axis(residuals.basis, order[None], axis=1)
        values, deviations = (
            np.take_along_axis(each, order, axis=0)
            for each in (residuals.values, np.sqrt(variances / residuals.variance))
        )
        independent = np.einsum("ing,jng->ijg", basis, basis)[:, :, None] * residuals.variance
        excess = np.zeros((len(basis), len(basis), len(_PRIORS), len(rows)))
        chances = np.repeat(_PRIORS[:, None], len(rows), axis=1)
        for size in np.unique(rows):
            own = np.flatnonzero(rows == size)
            meats, found = _of_equal_series(
                basis[:, :size, own], values[:size, own], deviations[:size, own]
            )
            usable = np.isfinite(found).all(axis=0) & np.isfinite(meats).all(axis=(0, 1, 2))
            own = own[usable]
            excess[..., own] = meats[..., usable] - independent[..., own]
            chances[:, own] = found[:, usable]
        # A plain mean would be ruled by the few slowest processes. This one is about geometric.
        weights = chances / np.sqrt(np.trace(excess + independent) + 1e-300)
        weights /= weights.sum(axis=0)
        if residuals.common:
            # What the curves share gets each one's mean contribution, whatever the process.
            block = (slice(-residuals.common, None),) * 2
            own = np.einsum("ijkg,kg->ijg", excess[block], weights)[:, :, None]
            excess[block] += residuals.pooled(own) - own
        standard = values / deviations
        meats = np.eye(len(basis))[:, :, None, None] * residuals.variance + excess
        return cls(
            np.einsum("ijkg,kg->ijg", meats, weights),
            meats,
            chances,
            np.nan_to_num((standard[1:] * standard[:-1]).sum(axis=0) / (standard**2).sum(axis=0)),
            rows,
        )

    def inverse_dof(self, loadings: Array, curves: Array | slice) -> Array:
        """What a quantity loses by the processes' disagreement on its variance."""
        pairs, chances = loadings[:, None] * loadings, self.chances[:, curves]
        logs = np.log(np.einsum("ij...g,ijkg->k...g", pairs, self.meats[..., curves]))
        mean, square = (np.einsum("k...g,kg->...g", each, chances) for each in (logs, logs**2))
        from_band = np.where(self.rows[curves] > 2 * _FIRST_BAND, 1 / (_FIRST_BAND + _TRUST), 0)
        # A variance on v degrees of freedom has a logarithm of variance 2/v. Half of this loss
        # gave coverage nearest to nominal.
        return np.nan_to_num(np.clip((square - mean**2) / 4 + from_band, 0, _MOST_LOSS)).round(3)
