"""Autoregressions: fit one, simulate it, and use one to judge the variance of a weighted sum."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from runner.execution.arrays import Array
from runner.execution.jit import compiled_sums
from runner.inference.series import without

_MOST_FITTED_ROWS = 50_000
_BIAS_SERIES = 200


@compiled_sums
def _recurse(coefficients: Array, series: Array) -> None:
    """Turn innovations, indexed by column, time and path, into the process, in place."""
    columns, order, _ = coefficients.shape
    for time in range(series.shape[1]):
        for column in range(columns):
            now = series[column, time]
            for lag in range(min(order, time)):
                for source in range(columns):
                    weight, earlier = (
                        coefficients[column, lag, source],
                        series[source, time - 1 - lag],
                    )
                    for path in range(len(now)):
                        now[path] += weight * earlier[path]


@compiled_sums
def sum_variance(series: Array, lag_weights: Array, least_order: int, most_order: int) -> Array:
    """For each row of `series`: sum_k lag_weights[k] * its autocovariance at lag k.

    The autocovariances are those of the autoregression that AIC picks, fitted by Yule-Walker.
    """
    count, size = series.shape
    result, covariance = np.zeros(count), np.zeros(max(len(lag_weights), most_order + 1))
    current, previous, best = np.zeros(most_order), np.zeros(most_order), np.zeros(most_order)
    for row in range(count):
        x = series[row]
        for lag in range(most_order + 1):
            later, total = x[lag:], 0.0
            for time in range(size - lag):
                total += x[time] * later[time]
            covariance[lag] = total / size
        error, lowest, chosen = covariance[0], np.inf, 0
        for order in range(1, most_order + 1):  # Levinson and Durbin
            reflection = covariance[order]
            for lag in range(order - 1):
                previous[lag] = current[lag]
                reflection -= current[lag] * covariance[order - 1 - lag]
            reflection /= error
            for lag in range(order - 1):
                current[lag] -= reflection * previous[order - 2 - lag]
            current[order - 1] = reflection
            error *= 1 - reflection**2
            criterion = size * np.log(error) + 2 * order
            if order >= least_order and criterion < lowest:
                lowest, chosen = criterion, order
                for lag in range(order):
                    best[lag] = current[lag]
        total, faint = 0.0, 0
        for lag in range(len(lag_weights)):
            if lag > chosen:
                covariance[lag] = 0.0
                for back in range(chosen):
                    covariance[lag] += best[back] * covariance[lag - 1 - back]
            total += lag_weights[lag] * covariance[lag]
            faint = faint + 1 if abs(covariance[lag]) < 1e-6 * covariance[0] else 0
            if faint > chosen:
                break
        result[row] = total
    return result


def most_order(size: int, columns: int = 1) -> int:
    return int(np.clip(min(np.sqrt(size), size / (5 * columns)), 1, 26))


def _lagged(series: Array, order: int) -> tuple[Array, Array]:
    """For series by (..., time, column): the past of each time, latest first, and the present."""
    windows = sliding_window_view(series, order + 1, axis=-2)
    past = np.swapaxes(windows[..., -2::-1], -1, -2)
    return past.reshape(*past.shape[:-2], -1), windows[..., -1]


def _least_squares(series: Array, order: int) -> Array:
    past, present = _lagged(series, order)
    across = np.swapaxes(past, -1, -2)
    return np.linalg.pinv(across @ past, hermitian=True) @ (across @ present)


def _largest_root(coefficients: Array) -> float:
    size, columns = coefficients.shape
    companion = np.eye(size, k=columns)
    companion[:, :columns] = coefficients
    return float(np.abs(np.linalg.eigvals(companion)).max())


@dataclass(frozen=True)
class Autoregression:
    # By (lag, source column), flattened, and by column.
    coefficients: Array
    # By column and time; the first few, which have no past, are filled from the end.
    innovations: Array

    @property
    def order(self) -> int:
        return len(self.coefficients) // len(self.innovations)

    @property
    def is_at_limit(self) -> bool:
        return _largest_root(self.coefficients) > 0.9999 * persistence_limit(
            self.innovations.shape[1]
        )

    @property
    def warm_up(self) -> int:
        """Steps after which the start is forgotten."""
        root = max(_largest_root(self.coefficients), 0.1)
        return self.order + int(min(np.log(0.03) / np.log(root), 3 * self.innovations.shape[1]))

    def run(self, innovations: Array) -> Array:
        """Overwrites innovations, by column, time and path; gives column, path and time."""
        columns, size = self.innovations.shape
        _recurse(
            np.ascontiguousarray(self.coefficients.T).reshape(columns, -1, columns), innovations
        )
        return np.ascontiguousarray(innovations[:, -size:].transpose(0, 2, 1))

    def simulate(self, random: np.random.Generator, paths: int, warm_up: int) -> Array:
        size = self.innovations.shape[1]
        return self.run(
            self.innovations.take(
                random.integers(self.order, size, (size + warm_up, paths)), axis=1
            )
        )


def persistence_limit(size: int) -> float:
    """A series cannot tell a root above this from a unit root, under which it has no mean."""
    return max(1 - 8 / size, 0.85)


def _stationary(coefficients: Array, size: int) -> Array:
    columns = coefficients.shape[1]
    shrink = min(persistence_limit(size) / max(_largest_root(coefficients), 1e-9), 1.0)
    return coefficients * shrink ** (1 + np.arange(len(coefficients)) // columns)[:, None]


def fit_autoregression(series: Array, basis: Array, random: np.random.Generator) -> Autoregression:
    """For series by column and time, from which the orthonormal `basis` has been removed.

    Least squares understates persistence, more so after a trend is removed. That bias is measured
    by simulation and subtracted (Kilian, 1998).
    """
    columns, size = series.shape
    scale = series.std(axis=1, keepdims=True) + 1e-300
    standard = (series / scale).T
    past, present = _lagged(standard[:_MOST_FITTED_ROWS], most_order(size, columns))
    tail = np.asarray(np.linalg.qr(np.hstack([past, present]), mode="r"))[:, past.shape[1] :]
    orders = np.arange(1, past.shape[1] // columns + 1)
    misfits = [
        np.linalg.slogdet(tail[o * columns :].T @ tail[o * columns :] + 1e-9 * np.eye(columns))[1]
        for o in orders
    ]
    order = int(orders[np.argmin(len(present) * np.array(misfits) + 2 * columns**2 * orders)])

    coefficients = _stationary(_least_squares(standard[:_MOST_FITTED_ROWS], order), size)
    past, present = _lagged(standard, order)
    residuals = (present - past @ coefficients).T
    residuals = (residuals - residuals.mean(axis=1, keepdims=True)) * np.sqrt(
        size / max(size - order * columns - basis.shape[1], 1)
    )
    model = Autoregression(coefficients, np.hstack([residuals[:, -order:], residuals]))
    if size <= 2000:
        simulated = without(basis, model.simulate(random, _BIAS_SERIES, model.warm_up))
        bias = _least_squares(simulated.transpose(1, 2, 0), order).mean(axis=0) - coefficients
        coefficients = _stationary(coefficients - bias, size)
    return Autoregression(
        coefficients * scale.T / np.tile(scale, (order, 1)), model.innovations * scale
    )
