"""Peers of `bootstrap`. Each returns the share of the work that it did."""

from functools import partial

import numpy as np
from scipy import optimize, signal, stats

from benchmarks.speed.by_hand import ENDS, Job, in_chunks
from benchmarks.speed.by_hand.likelihoods import LIKELIHOODS

N, _TIMED_REFITS = 9999, 100


def _resampled(draw, statistic, size: int) -> np.ndarray:
    random = np.random.default_rng(0)
    return np.concatenate([statistic(draw(random, count)) for count in in_chunks(N, size)])


def _rows(size: int, random, count: int) -> np.ndarray:
    return random.integers(size, size=(count, size))


def _studentized(x: np.ndarray, draw, length: int = 1) -> np.ndarray:
    """The error of a series' mean comes from the means of its blocks."""

    def pivot(resamples):
        whole = resamples[:, : resamples.shape[1] // length * length]
        parts = whole if length == 1 else whole.reshape(len(whole), -1, length).mean(axis=2)
        return (parts.mean(axis=1) - x.mean()) / parts.std(axis=1)

    return np.quantile(_resampled(draw, pivot, len(x)), ENDS)


def _series_draws(x: np.ndarray, length: int) -> dict:
    size, centred, twice = len(x), x - x.mean(), np.tile(x, 2)
    windows = np.lib.stride_tricks.sliding_window_view(twice, length)
    pieces, place = -(-size // length), np.arange(size)
    memory = centred[1:] @ centred[:-1] / (centred @ centred)
    shocks = centred[1:] - memory * centred[:-1]
    taper = np.minimum(np.linspace(0, 1, length + 2)[1:-1] / 0.43, 1)
    tapered = (windows - x.mean()) * np.minimum(taper, taper[::-1])

    def blocks(table, last, random, count):
        return table[random.integers(last, size=(count, pieces))].reshape(count, -1)

    def stationary(random, count):
        begins = np.maximum.accumulate(place * (random.random((count, size)) < 1 / length), axis=1)
        return twice[np.take_along_axis(_rows(size, random, count), begins, 1) + place - begins]

    def sieve(random, count):
        return x.mean() + signal.lfilter([1], [1, -memory], random.choice(shocks, (count, size)))

    def seasonal(random, count):
        starts = 12 * random.integers(size // 12, size=(count, pieces)) + place[::length] % 12
        return windows[starts].reshape(count, -1)

    return {
        "circular": partial(blocks, windows, size),
        "block": partial(blocks, windows, size),
        "moving": partial(blocks, windows, size - length + 1),
        "tapered": lambda random, count: x.mean() + blocks(tapered, size - length, random, count),
        "stationary": stationary,
        "sieve": sieve,
        "decorrelated": sieve,
        "seasonal": seasonal,
    }


def mean_by_scheme(job: Job) -> float:
    """NumPy in chunks, studentized"""
    (x,), scheme = job.columns("x"), job.experiment.get("scheme", "seasonal")
    length = round(1.5 * len(x) ** (1 / 3))
    if scheme in (series := _series_draws(x, length)):
        _studentized(x, series[scheme], length)
    elif scheme == "wild":
        signs = np.array([-1.0, 1.0])
        _studentized(x, lambda r, n: x.mean() + (x - x.mean()) * r.choice(signs, (n, len(x))))
    elif scheme == "parametric":
        shape, _, scale = stats.gamma.fit(x, floc=0)
        _studentized(x, lambda r, n: r.gamma(shape, scale, (n, len(x))))
    else:
        _studentized(x, lambda r, n: x[_rows(len(x), r, n)])
    return 1


def of_statistic(job: Job) -> float:
    """NumPy in chunks, percentile"""
    x, y, site = job.columns("x", "y", "site")
    if "cluster" in job.experiment:
        x = np.bincount(site, x)

    def correlation(rows):
        a, b = (each[rows] - each[rows].mean(axis=1, keepdims=True) for each in (x, y))
        return (a * b).sum(axis=1) / np.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1))

    statistic = {
        "mean": lambda rows: x[rows].mean(axis=1),
        "prob": lambda rows: (x[rows] > 28).mean(axis=1),
        "median": lambda rows: np.median(x[rows], axis=1),
        "trimmed_mean": lambda rows: stats.trim_mean(x[rows], 0.1, axis=1),
        "corr": correlation,
    }[job.experiment["statistics"].partition("(")[0]]
    np.quantile(_resampled(partial(_rows, len(x)), statistic, len(x)), ENDS)
    return 1


def wild_regression(design: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Studentized, with a sandwich error for each resample."""
    solver, random, pivots = np.linalg.pinv(design), np.random.default_rng(0), []
    residuals, squared = y - design @ (solver @ y), solver.T**2
    for count in in_chunks(N, len(y) // 8):
        errors = residuals * (2.0 * random.integers(2, size=(count, len(y)), dtype=np.int8) - 1)
        changes = errors @ solver.T
        pivots.append(changes / np.sqrt((errors - changes @ design.T) ** 2 @ squared))
    return np.quantile(np.concatenate(pivots), ENDS, axis=0)


def linear_model(job: Job) -> float:
    """NumPy matrix products, studentized"""
    x, y = job.columns("x", "y")
    wild_regression(np.vander(x, 2), y)
    return 1


def refits(job: Job) -> float:
    """leastsq in a loop"""
    (x, y), curve, start = job.columns("x", "y"), job.curve(), list(job.start.values())
    fitted, random = curve(x, *start), np.random.default_rng(0)
    for _ in range(_TIMED_REFITS):
        new = fitted + random.choice(y - fitted, len(y))
        optimize.leastsq(lambda p, new=new: curve(x, *p) - new, start, full_output=True)
    return _TIMED_REFITS / N


def likelihood_refits(job: Job) -> float:
    """iminuit in a loop"""
    from benchmarks.speed.by_hand.fits import minimum

    (x,), curve, start = job.columns("x"), job.curve(), list(job.start.values())
    law, random = LIKELIHOODS[job.experiment["likelihood"]], np.random.default_rng(0)
    for _ in range(_TIMED_REFITS):
        y = law.draw(random, curve(x, *start), *law.log_scale)
        minimum(lambda p, y=y: law.cost(y, curve(x, *p[:3]), *p[3:]).sum(), start + law.log_scale)
    return _TIMED_REFITS / N


def extremes(job: Job) -> float:
    """iminuit in a loop"""
    from benchmarks.speed.by_hand.fits import minimum

    (x,), random = job.columns("x"), np.random.default_rng(0)
    threshold = job.experiment.get("threshold")

    def cost(values, p):
        z = np.maximum(1 + p[0] * (values - (threshold or p[2])) / np.exp(p[1]), 1e-12)
        tail = 0 if threshold else z ** (-1 / p[0])
        return (p[1] + (1 + 1 / p[0]) * np.log(z) + tail).sum()

    x = x[x > threshold] if threshold else x
    start = minimum(partial(cost, x), [0.05, np.log(x.std())] + [x.mean()] * (not threshold)).values
    for _ in range(_TIMED_REFITS):
        minimum(partial(cost, random.choice(x, len(x))), start)
    return _TIMED_REFITS / N


def censored_mean(job: Job) -> float:
    """Kaplan-Meier in NumPy, percentile"""
    cells = job.data["y"].astype(str)
    values = cells.str.lstrip("<").astype(float).to_numpy()
    order = np.argsort(-values)
    values, is_read = values[order], ~cells.str.startswith("<").to_numpy()[order]

    def mean(rows):
        flat = (rows + len(values) * np.arange(len(rows))[:, None]).ravel()
        counts = np.bincount(flat, minlength=rows.size).reshape(rows.shape)
        at_risk = len(values) - counts.cumsum(axis=1) + counts
        below = np.cumprod(1 - counts * is_read / np.maximum(at_risk, 1), axis=1)
        return values[0] + below[:, :-1] @ np.diff(values)

    np.quantile(_resampled(partial(_rows, len(values)), mean, len(values)), ENDS)
    return 1
