"""The same questions put to other libraries. Exits with 1 if any answer is too far from ours.

python -m benchmarks.agreement
"""

import sys
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import arviz
import emcee
import lmfit
import numpy as np
import pandas as pd
from arch import bootstrap as arch
from scipy import signal, stats

import runner
from benchmarks.speed.peers import RANGES, TRUTH, X, curve, noisy_curves, plate
from benchmarks.table import markdown

RESAMPLES = 100_000


class Gap(NamedTuple):
    what: str
    size: float
    allowed: float
    unit: str


def _interval_gap(what: str, ours: np.ndarray, theirs: np.ndarray, allowed: float) -> Gap:
    """The ends are on the last axis."""
    shares = np.abs(np.asarray(ours, float) - theirs) / np.diff(theirs)
    return Gap(what, shares.max(), allowed, "of the interval's width")


def profiles() -> Iterator[Gap]:
    ys, theirs = noisy_curves(10), []
    for y in ys:
        start = lmfit.create_params(**dict(zip(RANGES, TRUTH, strict=True)))
        fitter = lmfit.Minimizer(lambda p, y=y: curve(X, *p.valuesdict().values()) - y, start)
        ends = lmfit.conf_interval(fitter, fitter.minimize(), sigmas=[0.95])
        theirs += [(ends[name][0][1], ends[name][-1][1]) for name in RANGES]
    experiment = {
        "method": "fit",
        "model": "y = bottom + (top - bottom)/(1 + 10^(slope*(x50 - x)))",
        "parameters": RANGES,
    }
    rows = runner.run(
        experiment, data=plate(ys), group="g", interval="profile", noise="stated"
    ).estimates
    ours = rows[rows["name"].isin(list(RANGES))][["ci_low", "ci_high"]]
    yield _interval_gap("Profile intervals of 10 curves: lmfit", ours, np.array(theirs), 0.002)


def _resampled(x: np.ndarray, **settings) -> np.ndarray:
    experiment = {"method": "bootstrap", "statistics": "mean(x)", "N": RESAMPLES} | settings
    rows = runner.run(experiment, data=pd.DataFrame({"x": x})).estimates
    return rows[["ci_low", "ci_high"]].to_numpy()[0]


def intervals() -> Iterator[Gap]:
    x = np.random.default_rng(0).gamma(2, size=40)
    for name in ("basic", "percentile", "bca"):
        found = stats.bootstrap((x,), np.mean, n_resamples=RESAMPLES, method=name, rng=0)
        ours = _resampled(x, interval=name)
        yield _interval_gap(f"{name}: SciPy", ours, np.array(found.confidence_interval), 0.02)
    for name, theirs in (("normal", "norm"), ("bc", "bc"), ("studentized", "studentized")):
        ends = arch.IIDBootstrap(x, seed=0).conf_int(
            np.mean, RESAMPLES, theirs, std_err_func=lambda _, x: x.std(ddof=1) / np.sqrt(x.size)
        )
        yield _interval_gap(f"{name}: arch", _resampled(x, interval=name), ends[:, 0], 0.02)


def blocks() -> Iterator[Gap]:
    x = signal.lfilter([1], [1, -0.6], np.random.default_rng(0).standard_normal(300))
    schemes = {
        "moving": arch.MovingBlockBootstrap,
        "circular": arch.CircularBlockBootstrap,
        "stationary": arch.StationaryBootstrap,
    }
    for name, scheme in schemes.items():
        ends = scheme(12, x, seed=0).conf_int(np.mean, RESAMPLES, "percentile")
        ours = _resampled(x, scheme=name, block_length=12, interval="percentile")
        yield _interval_gap(f"{name} blocks: arch", ours, ends[:, 0], 0.02)


def posterior() -> Iterator[Gap]:
    """Saturation is barely reached, so the posterior is a long curved ridge."""
    x, random = np.linspace(0.5, 6, 12), np.random.default_rng(0)
    y = 10 * (1 - np.exp(-0.2 * x)) + random.normal(0, 0.4, x.size)

    def log_density(points):
        a, k = points.T
        misfit = ((y[:, None] - a * (1 - np.exp(-k * x[:, None]))) ** 2).sum(axis=0) / 0.32
        return np.where((a > 0) & (a < 40) & (k > 0) & (k < 2), -misfit, -np.inf)

    sampler = emcee.EnsembleSampler(128, 2, log_density, vectorize=True)
    sampler.random_state = np.random.RandomState(0).get_state()
    sampler.run_mcmc([10, 0.2] + 0.01 * random.standard_normal((128, 2)), 20_000)
    theirs = np.quantile(sampler.get_chain(discard=2000, flat=True), [0.025, 0.975], axis=0).T
    experiment = {"method": "mcmc", "model": "y = a*(1 - exp(-k*x))", "sigma": 0.4}
    data, ranges = pd.DataFrame({"x": x, "y": y}), {"a": [0, 40], "k": [0, 2]}
    result = runner.run(experiment, data=data, parameters=ranges, N=10**6)
    ours = result.estimates.set_index("name").loc[["a", "k"], ["ci_low", "ci_high"]]
    yield _interval_gap("A curved, correlated posterior: emcee", ours, theirs, 0.03)


def diagnostics() -> Iterator[Gap]:
    from runner.methods.mcmc.diagnostics import diagnose

    random, gaps = np.random.default_rng(0), []
    for persistence, offset in ((0, 0), (0.9, 0), (-0.4, 0), (0.6, 1)):
        draws = signal.lfilter([1], [1, -persistence], random.standard_t(4, (4, 1000)))
        draws[0] += offset
        theirs = [
            arviz.rhat(draws),
            *(arviz.ess(draws, method=m) for m in ("bulk", "tail", "mean")),
        ]
        gaps.append(np.abs(np.array(diagnose(draws)) / theirs - 1).max())
    yield Gap("R-hat and three effective sample sizes: ArviZ", max(gaps), 0.001, "relative")


def main() -> int:
    warnings.simplefilter("ignore")
    gaps = [gap for each in (profiles, intervals, blocks, posterior, diagnostics) for gap in each()]
    rows = [
        {"Check": what, "Largest gap": f"{size:.1g} {unit}", "Allowed": f"{allowed:g}"}
        for what, size, allowed, unit in gaps
    ]
    print(markdown(rows))
    return int(not all(gap.size <= gap.allowed for gap in gaps))


if __name__ == "__main__":
    sys.exit(main())
