"""Peers of `simulate`. Each returns the share of the work that it did."""

import numpy as np
from scipy import special

from benchmarks.speed.by_hand import Job, in_chunks

_TIMED_SOLUTIONS = 100


def _inputs(shares: np.ndarray) -> tuple[np.ndarray, ...]:
    a, b, c = shares
    b = np.where(b < 1 / 3, 0.5 + np.sqrt(0.75 * b), 2 - np.sqrt(1.5 * (1 - b)))
    return np.exp(0.3 * special.ndtri(a)), b, 2 + 0.3 * special.ndtri(c)


def _random_inputs(random, size: int) -> tuple[np.ndarray, ...]:
    return (
        random.lognormal(0, 0.3, size),
        random.triangular(0.5, 1, 2, size),
        random.normal(2, 0.3, size),
    )


def _model(a, b, c):
    return a * np.sqrt(b) + np.sin(c)


def _summarise(y: np.ndarray) -> tuple[float, ...]:
    return (y > 3).mean(), y.mean(), y.std(), np.quantile(y, 0.99)


def _outputs(job: Job, shift: float = 0) -> np.ndarray:
    settings, random, parts = job.experiment, np.random.default_rng(0), []
    if settings.get("sampler") == "random":
        sizes = in_chunks(settings["N"], 4)
        return np.concatenate([_model(*_random_inputs(random, size)) for size in sizes])
    from scipy.stats import qmc

    engine = (qmc.LatinHypercube if settings.get("sampler") == "lhs" else qmc.Sobol)(3, rng=random)
    for size in in_chunks(settings["N"], 4):
        shares = engine.random(size).T
        if "correlations" in settings:
            first, second = special.ndtri(shares[:2])
            shares[1] = special.ndtr(0.52 * first + 0.85 * second)
        a, b, c = _inputs(shares)
        parts.append(_model(a, b, c + shift))
    return np.concatenate(parts)


def sampled(job: Job) -> float:
    """NumPy and SciPy's qmc, in chunks"""
    for shift in (0, -1) if "scenarios" in job.experiment else (0,):
        _summarise(_outputs(job, shift))
    return 1


def rare_event(job: Job) -> float:
    """OpenTURNS's subset sampling, to the same precision"""
    import openturns as ot

    laws = [ot.LogNormal(0, 0.3), ot.Triangular(0.5, 1, 2), ot.Normal(2, 0.3)]
    model = ot.SymbolicFunction(["a", "b", "c"], ["a*sqrt(b) + sin(c)"])
    output = ot.CompositeRandomVector(model, ot.RandomVector(ot.JointDistribution(laws)))
    return subset_share(ot.ThresholdEvent(output, ot.Greater(), 7), job.precision)


def subset_share(event, relative_error: float) -> float:
    import openturns as ot

    method = ot.SubsetSampling(event)
    method.setMaximumOuterSampling(10)
    method.setBlockSize(1000)
    method.run()
    return (relative_error / method.getResult().getCoefficientOfVariation()) ** 2


def sensitivity(job: Job) -> float:
    """SciPy's sobol_indices, with no intervals"""
    from scipy import stats

    _summarise(_outputs(job))
    laws = [stats.lognorm(0.3), stats.triang(1 / 3, 0.5, 1.5), stats.norm(2, 0.3)]
    size = 2 ** int(np.log2(min(job.experiment["N"], 2**16)))
    stats.sobol_indices(func=lambda x: _model(*x), n=size, dists=laws, rng=0)
    return 1


def linear_ode(job: Job) -> float:
    """The closed form in NumPy"""
    a, b, c = _random_inputs(np.random.default_rng(0), job.experiment["N"])
    _summarise(10 * c * a / (b - a) * (np.expm1(-12 * b) / b - np.expm1(-12 * a) / a) / 12)
    return 1


def euler(job: Job) -> float:
    """Euler's steps in NumPy"""
    random, parts = np.random.default_rng(0), []
    for size in in_chunks(job.experiment["N"], 8):
        (a, b, first), second, total = _random_inputs(random, size), 0, 0
        for _ in range(1200):
            moved = 0.01 * a * first
            first, second, total = first - moved, second + moved - 0.01 * b * second, total + second
        parts.append(total / 120)
    _summarise(np.concatenate(parts))
    return 1


def peak(job: Job) -> float:
    """240 Runge-Kutta steps in NumPy"""
    random, parts, step = np.random.default_rng(0), [], 0.05
    for size in in_chunks(job.experiment["N"], 16):
        a, b, c = _random_inputs(random, size)
        state, highest = np.array([c, 0 * c]), 0

        def rates(state, a=a, b=b):
            moved = a * state[0]
            return np.array([-moved, moved - b * state[1] / (1 + state[1])])

        for _ in range(240):
            k1 = rates(state)
            k2 = rates(state + step / 2 * k1)
            k3 = rates(state + step / 2 * k2)
            state = state + step / 6 * (k1 + 2 * (k2 + k3) + rates(state + step * k3))
            highest = np.maximum(highest, state[1])
        parts.append(10 * highest)
    _summarise(np.concatenate(parts))
    return 1


def stiff_ode(job: Job) -> float:
    """odeint in a loop"""
    from scipy.integrate import odeint

    def rates(state, _, a, b):
        return -a * state[0], 1e4 * (state[0] - b * state[1] ** 2), state[1]

    for a, b, c in np.transpose(_random_inputs(np.random.default_rng(0), _TIMED_SOLUTIONS)):
        odeint(rates, (c, 0, 0), (0, 12), (a, b), rtol=1e-6, atol=1e-9, mxstep=10**5)
    return _TIMED_SOLUTIONS / job.experiment["N"]


def recurrence(job: Job) -> float:
    """A NumPy loop over the steps"""
    random, parts = np.random.default_rng(0), []
    for size in in_chunks(job.experiment["N"], 4):
        wealth = np.full(size, 100.0)
        for _ in range(30):
            wealth = wealth * random.normal(1.05, 0.15, size) + 10
        parts.append(wealth / 200)
    _summarise(np.concatenate(parts))
    return 1


def two_levels(job: Job) -> float:
    """A NumPy loop over the uncertain values"""
    random = np.random.default_rng(0)
    for shift in random.normal(0, 0.1, job.experiment["nested"]):
        a, b, c = _random_inputs(random, job.experiment["N"])
        _summarise(_model(a, b, c + shift))
    return 1
