"""The peer of `mcmc`."""

import emcee
import numpy as np

from benchmarks.speed.by_hand import Job
from benchmarks.speed.by_hand.likelihoods import LIKELIHOODS

_WALKERS, _STEPS = 32, 1500


def posterior(job: Job) -> float:
    """emcee, vectorised, to as many effective samples"""
    (x, y), curve = job.columns("x", "y"), job.curve()
    law, random = LIKELIHOODS[job.experiment["likelihood"]], np.random.default_rng(0)
    start = np.array([*job.start.values(), *law.log_scale])

    def log_density(points):
        p = points.T[:, :, None]
        cost = law.cost(y, curve(x, *p[:3]), *p[3:]).sum(axis=1)
        is_allowed = (points[:, :3] > 0).all(axis=1) & (np.abs(points) < 20).all(axis=1)
        return np.where(is_allowed & np.isfinite(cost), -cost, -np.inf)

    sampler = emcee.EnsembleSampler(_WALKERS, len(start), log_density, vectorize=True)
    sampler.run_mcmc(start * random.normal(1, 1e-3, (_WALKERS, len(start))), _STEPS)
    memory = sampler.get_autocorr_time(discard=300, tol=0).max()
    return _WALKERS * (_STEPS - 300) / memory / job.precision
