"""Peers of `fit`. Each returns the share of the work that it did."""

import numpy as np
from iminuit import Minuit
from scipy import optimize, sparse, special

from benchmarks.speed.by_hand import Job, in_chunks
from benchmarks.speed.by_hand.likelihoods import LIKELIHOODS

_TIMED_CURVES, _STARTS = 20, 20


def minimum(cost, start) -> Minuit:
    """`cost` is minus a log likelihood."""
    fit = Minuit(cost, np.array(start, dtype=float), name=[f"p{n}" for n in range(len(start))])
    fit.errordef = Minuit.LIKELIHOOD
    return fit.migrad()


def _profiled(cost, start) -> None:
    # A user's start is near the minimum, not on it.
    fit = minimum(cost, np.array(start) * (1 + 0.05 * (-1) ** np.arange(len(start))))
    if fit.valid:
        fit.minos(cl=0.95)


def _searched(job: Job, y: np.ndarray) -> np.ndarray:
    """A cosine has many minima, so a user needs several starts."""
    x, curve, random, found = job.data["x"].to_numpy(), job.curve(), np.random.default_rng(0), []
    for _ in range(_STARTS):
        start = job.start | {"tau": random.uniform(0.5, 50), "w": random.uniform(0.1, 5)}
        point = optimize.leastsq(lambda p: curve(x, *p) - y, list(start.values()))[0]
        found.append((np.nan_to_num(((curve(x, *point) - y) ** 2).sum(), nan=np.inf), list(point)))
    return np.array(min(found)[1])


def library_curves(job: Job) -> float:
    """iminuit's MINOS"""
    curve, groups = job.curve(), job.data["g"].nunique()
    xs, ys = (each.reshape(groups, -1)[:_TIMED_CURVES] for each in job.columns("x", "y"))
    for x, y in zip(xs, ys, strict=True):
        _profiled(lambda p, x=x, y=y: ((y - curve(x, *p)) ** 2).sum() / 0.08, [*job.start.values()])
    return len(xs) / groups


def linear_curves(job: Job) -> float:
    """NumPy's polyfit in a loop"""
    groups = job.data["g"].nunique()
    for x, y in zip(*(each.reshape(groups, -1) for each in job.columns("x", "y")), strict=True):
        np.polyfit(x, y, len(job.start) - 1, cov=True)
    return 1


def searched_curve(job: Job) -> float:
    """20 starts of leastsq, then MINOS"""
    (x, cells), curve, settings = job.columns("x", "y"), job.curve(), job.experiment
    is_below = np.char.startswith(cells.astype(str), "<") if cells.dtype == object else None
    y = cells if is_below is None else np.char.lstrip(cells.astype(str), "<").astype(float)

    def cost(p):
        mu = curve(x, *p[:4])
        if settings.get("loss"):
            return special.huber(1.345, (y - mu) / 0.2).sum()
        if len(p) == 4:
            return ((y - mu) ** 2).sum() / 0.08
        scale = p[4] + p[5] * np.log1p(np.abs(mu)) if len(p) == 6 else p[4]
        costs = LIKELIHOODS["normal"].cost(y, mu, scale)
        if is_below is not None:
            costs[is_below] = -special.log_ndtr((y - mu)[is_below] * np.exp(-scale))
        return costs.sum()

    noise = [-1.6, 0] if "sigma" in settings else [] if is_below is None else [-1.6]
    _profiled(cost, [*_searched(job, y), *noise])
    return 1


def amplitudes(job: Job) -> float:
    """20 starts of leastsq, then MINOS"""
    x, y, labels = job.columns("x", "y", "id")
    common = dict(zip(job.start, _searched(job, y), strict=True))

    def cost(p):
        return ((p[6] + p[labels] * np.exp(-x / p[7]) * np.cos(p[8] * x) - y) ** 2).sum() / 0.08

    _profiled(cost, [common[name] for name in ("a",) * 6 + ("c", "tau", "w")])
    return 1


def clustered_curve(job: Job) -> float:
    """20 starts of leastsq, then a sandwich"""
    (x, y, labels), curve = job.columns("x", "y", "id"), job.curve()
    fit = optimize.least_squares(lambda p: curve(x, *p) - y, _searched(job, y))
    scores = np.array([np.bincount(labels, column * fit.fun) for column in fit.jac.T])
    np.linalg.solve(fit.jac.T @ fit.jac, scores).var(axis=1)
    return 1


def random_search(job: Job) -> float:
    """NumPy in chunks"""
    (x, y), curve, random = job.columns("x", "y"), job.curve(), np.random.default_rng(0)
    low, high = np.array([job.experiment["parameters"][name] for name in job.start]).T
    timed = min(job.experiment["N"], 10**8 // len(x))
    for size in in_chunks(timed, len(x)):
        draws = random.uniform(low, high, (size, len(low))).T[:, :, None]
        ((y - curve(x, *draws)) ** 2).sum(axis=1).argmin()
    return timed / job.experiment["N"]


def shared_plateaus(job: Job) -> float:
    """Sparse least_squares, with Wald intervals only"""
    (x, y, group), curve, start = job.columns("x", "y", "g"), job.curve(), job.start
    count, own = group.max() + 1, sparse.coo_array((np.ones(len(x)), (np.arange(len(x)), group)))

    def residuals(p):
        ec50, slope = p[2:].reshape(2, -1)[:, group]
        return curve(x, bottom=p[0], top=p[1], ec50=ec50, slope=slope) - y

    first = [start["bottom"], start["top"], *np.repeat([start["ec50"], start["slope"]], count)]
    pattern = sparse.hstack([np.ones((len(x), 2)), own, own])
    slopes = optimize.least_squares(residuals, first, jac_sparsity=pattern).jac
    np.linalg.inv((slopes.T @ slopes).toarray())
    return 1


def of_likelihood(job: Job) -> float:
    """iminuit's MINOS"""
    (x, y), curve = job.columns("x", "y"), job.curve()
    law = LIKELIHOODS[job.experiment["likelihood"]]
    _profiled(
        lambda p: law.cost(y, curve(x, *p[:3]), *p[3:]).sum(), [*job.start.values(), *law.log_scale]
    )
    return 1


def doses(job: Job) -> float:
    """The doses' closed form, and MINOS"""
    t, y = job.columns("x", "y")
    since = np.maximum(t[:, None] - np.arange(0, t.max(), 12), 0)

    def cost(p):
        ka, ke, volume = p
        each = np.exp(-ke * since) - np.exp(-ka * since)
        return ((100 / volume * ka / (ka - ke) * each.sum(axis=1) - y) ** 2).sum() / 0.08

    _profiled(cost, [1.2, 0.1, 30])
    return 1
