"""Each headline workload through `runner.run`, beside the fastest peer that was found."""

import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize, signal, stats

import runner
from benchmarks.speed import calibration, over_time, resampling, subjects  # noqa: F401
from benchmarks.speed.by_hand.simulations import subset_share
from benchmarks.speed.r_session import in_r
from benchmarks.speed.race import RACES, Race, race, run
from benchmarks.speed.timing import chosen, seconds

X = np.repeat(np.linspace(-2, 3, 8), 3)
TRUTH = (5.0, 95.0, 0.6, 1.1)
RANGES = {"bottom": [-20, 30], "top": [60, 130], "x50": [-2, 3], "slope": [0.2, 4]}
CURVE = {"model": "y = bottom + (top - bottom)/(1 + 10^(slope*(x50 - x)))", "parameters": RANGES}


def curve(x, bottom, top, x50, slope):
    return bottom + (top - bottom) / (1 + 10 ** (slope * (x50 - x)))


def noisy_curves(count: int) -> np.ndarray:
    return curve(X, *TRUTH) + np.random.default_rng(0).normal(0, 4, (count, X.size))


def plate(ys: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(
        {"g": np.repeat(np.arange(len(ys)), X.size), "x": np.tile(X, len(ys)), "y": ys.ravel()}
    )


def _jax():
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax


@race("Random search: 4 parameters, 24 points, N 1e7")
def search() -> Race:
    (y,) = noisy_curves(1)
    low, high = np.array(list(RANGES.values())).T

    def chunks():
        random, best = np.random.default_rng(0), np.inf
        for _ in range(2500):
            draws = random.uniform(low[:, None], high[:, None], (4, 4000))
            best = min(best, ((y[:, None] - curve(X[:, None], *draws)) ** 2).sum(axis=0).min())

    return Race(
        run("fit", CURVE, data=plate(y[None]), N=1e7, polish=False), chunks, "NumPy in chunks", 6
    )


@race("10,000 bootstrap refits of that curve")
def refits() -> Race:
    jax = _jax()
    import optimistix

    (y,) = noisy_curves(1)
    start = optimize.curve_fit(curve, X, y, TRUTH)[0]
    fitted, solver = curve(X, *start), optimistix.LevenbergMarquardt(rtol=1e-6, atol=1e-6)

    @jax.jit
    @jax.vmap
    def refit(y):
        return optimistix.least_squares(
            lambda p, y: curve(X, *p) - y, solver, start, y, throw=False
        ).value

    def peer():
        resamples = fitted + np.random.default_rng(0).choice(y - fitted, (10_000, X.size))
        return np.quantile(np.asarray(refit(resamples)), [0.025, 0.975], axis=0)

    settings = {"N": 10_000, "scheme": "residual", "interval": "percentile"}
    return Race(
        run("bootstrap", CURVE, data=plate(y[None]), **settings), peer, "optimistix, vmap", 8
    )


def _many_curves(noise: str) -> Callable[[], object]:
    data = plate(noisy_curves(10_000))
    return run("fit", CURVE, data=data, group="g", interval="wald", noise=noise)


@race("10,000 curves from ranges alone, Wald intervals, `noise: stated`")
def many_curves() -> Race:
    ys = noisy_curves(10_000)
    return Race(
        _many_curves("stated"),
        lambda: [optimize.curve_fit(curve, X, y, TRUTH) for y in ys],
        "curve_fit from the truth",
        5,
    )


@race("The same 10,000 curves, `noise: auto`")
def many_curves_of_unknown_noise() -> Race:
    return Race(_many_curves("auto"), _many_curves("stated"), "ourselves, `noise: stated`", 0.5)


@race("1,000 binomial curves, Wald intervals")
def quantal_curves() -> Race:
    dose = np.tile(2.0 ** np.arange(8), 1000)
    dead = np.random.default_rng(0).binomial(20, 1 / (1 + (12 / dose) ** 1.5))
    data = pd.DataFrame({"g": np.repeat(np.arange(1000), 8), "dose": dose, "dead": dead})
    experiment = {"model": "dead = hill(dose)", "parameters": {"bottom": 0, "top": 1}}
    settings = {"likelihood": "binomial", "trials": 20, "group": "g", "interval": "wald"}
    glm = "glm(cbind(dead, 20 - dead) ~ log(dose), binomial, d)"
    loop = f"for (d in split(data, data$g)) vcov({glm})"
    ours = run("fit", experiment, data=data, **settings)
    return Race(ours, in_r(loop, data), "R, glm in a loop", 5)


@race("1,000 curves with profile intervals")
def profiles() -> Race:
    import lmfit

    ys = noisy_curves(1000)

    def peer():
        for y in ys[:20]:
            parameters = lmfit.create_params(**dict(zip(RANGES, TRUTH, strict=True)))
            fitter = lmfit.Minimizer(
                lambda p, y=y: curve(X, *p.valuesdict().values()) - y, parameters
            )
            lmfit.conf_interval(fitter, fitter.minimize(), sigmas=[0.95])

    ours = run("fit", {"model": "y = hill_log(x)"}, data=plate(ys), group="g")
    return Race(ours, peer, "lmfit, conf_interval (timed on 20)", 20, 0.02)


def _resampling(formula: str, x: np.ndarray, **settings) -> Callable[[], object]:
    return run("bootstrap", {"statistics": {"s": formula}}, data=pd.DataFrame({"x": x}), **settings)


def _tsbootstrap(x: np.ndarray, method: object) -> Callable[[], object]:
    from tsbootstrap import bootstrap_reduce

    def peer():
        found = bootstrap_reduce(
            x,
            method=method,
            statistic="mean",
            n_bootstraps=100_000,
            random_state=0,
            backend="compiled",
        )
        return found.quantile([0.025, 0.975])

    return peer


@race("Mean: n 1,000, N 1e5, percentile")
def mean() -> Race:
    from tsbootstrap import IID

    x = np.random.default_rng(0).gamma(2, size=1000)
    return Race(
        _resampling("mean(x)", x, N=1e5, interval="percentile"),
        _tsbootstrap(x, IID()),
        "tsbootstrap, compiled",
        4,
    )


@race("Median: n 1,000, N 1e5, percentile")
def median() -> Race:
    x = np.random.default_rng(0).gamma(2, size=1000)

    def peer():
        return stats.bootstrap(
            (x,), np.median, n_resamples=100_000, method="percentile", batch=1000
        )

    return Race(_resampling("median(x)", x, N=1e5, interval="percentile"), peer, "SciPy", 20)


@race("Circular blocks: mean, n 2,000, N 1e5, percentile")
def blocks() -> Race:
    from tsbootstrap import CircularBlock

    x = signal.lfilter([1], [1, -0.6], np.random.default_rng(0).standard_normal(2000))
    ours = _resampling(
        "mean(x)", x, N=1e5, interval="percentile", scheme="circular", block_length=20
    )
    return Race(ours, _tsbootstrap(x, CircularBlock(block_length=20)), "tsbootstrap, compiled", 3)


@race("BCa mean: n 1e5, N 9,999")
def bca() -> Race:
    x = np.random.default_rng(0).gamma(2, size=100_000)
    return Race(
        _resampling("mean(x)", x, interval="bca"),
        lambda: stats.bootstrap((x,), np.mean, batch=20),
        "SciPy, batch=20",
        20,
    )


@race("Airshed as an ODE, N 1e7, random sampling")
def airshed() -> Race:
    import openturns as ot

    inputs = ot.JointDistribution(
        [ot.LogNormal(np.log(2), 1), ot.LogNormal(np.log(0.16), 0.12), ot.Normal(0.5, 0.5)]
    )
    formula = (
        "var l := u/4 + 0.3; var s := (u/4*Cin + R/80)/l; y := s + (0.07 - s)*(1 - "
        "exp(-60*l))/(60*l);"
    )
    model = ot.SymbolicFunction(["u", "Cin", "R"], ["y"], formula)

    def peer():
        return np.mean(np.asarray(model(inputs.getSample(10**7))) > 0.14)

    return Race(
        lambda: runner.run("airshed", N=1e7, sampler="random"), peer, "OpenTURNS, closed form", 3
    )


@race("A rare event of 100 inputs: seconds for equal precision")
def rare_event() -> Race:
    import openturns as ot

    names = [f"x{n}" for n in range(1, 101)]
    margin = f"0.1*({' + '.join(f'{name}^2' for name in names[1:])}) - 4.5 - x1"
    parameters = dict.fromkeys(names, {"dist": "normal", "mean": 0, "sd": 1})
    ours = run("simulate", {"parameters": parameters, "statistics": f"prob({margin} < 0)"})
    row, model = ours().estimates.iloc[0], ot.SymbolicFunction(names, [margin])
    output = ot.CompositeRandomVector(model, ot.RandomVector(ot.Normal(100)))
    event = ot.ThresholdEvent(output, ot.Less(), 0)

    def peer():
        return subset_share(event, row["mc_error"] / row["estimate"])

    return Race(ours, peer, "OpenTURNS, subset sampling", 1, peer)


@race("Nonlinear two-state ODE: 1e5 draws, rtol 1e-6")
def ode() -> Race:
    jax = _jax()
    import diffrax

    @jax.jit
    @jax.vmap
    def solve(p):
        term = diffrax.ODETerm(
            lambda t, y, p: (p[0] * y[0] - y[0] * y[1], y[0] * y[1] - p[1] * y[1])
        )
        control = diffrax.PIDController(rtol=1e-6, atol=1e-9)
        return diffrax.diffeqsolve(
            term, diffrax.Tsit5(), 0, 10, None, (2.0, 1.0), p, stepsize_controller=control
        ).ys[0]

    def peer():
        return np.asarray(solve(np.random.default_rng(0).uniform(0.7, 1.5, (100_000, 2)))).mean()

    experiment = {
        "model": ["dx/dt = a*x - x*y", "dy/dt = x*y - b*y", "x(0) = 2", "y(0) = 1"],
        "parameters": {"a": [0.7, 1.5], "b": [0.7, 1.5]},
        "statistics": {"m": "mean(final(x))"},
    }
    return Race(
        run("simulate", experiment, time=10, N=1e5, sampler="random"), peer, "diffrax, vmap", 2
    )


@race("MCMC: seconds for equal effective samples, 4-parameter curve")
def posterior() -> Race:
    import emcee

    from runner.methods.mcmc.diagnostics import diagnose

    (y,) = noisy_curves(1)
    low, high = np.array(list(RANGES.values())).T
    ours = run("mcmc", CURVE, data=plate(y[None]), sigma=4)

    def log_density(points):
        misfit = ((y[:, None] - curve(X[:, None], *points.T)) ** 2).sum(axis=0) / 32
        return np.where(((points > low) & (points < high)).all(axis=1), -misfit, -np.inf)

    def peer():
        sampler = emcee.EnsembleSampler(128, 4, log_density, vectorize=True)
        sampler.run_mcmc(TRUTH + 0.01 * np.random.default_rng(0).standard_normal((128, 4)), 3000)
        return sampler.get_chain(discard=300)

    def share() -> float:
        return (
            min(diagnose(each).ess_bulk for each in peer().T)
            / ours().tables["diagnostics"]["ess_bulk"].min()
        )

    return Race(ours, peer, "emcee, vectorised", 5, share)


@race("ODE fit from one start: 2 states, 4 parameters, Wald intervals")
def ode_fit() -> Race:
    from scipy.integrate import solve_ivp

    times, start = np.linspace(0, 10, 25), {"a": 1.3, "b": 0.8, "x0": 2.4, "y0": 0.8}

    def path(a, b, *initial):
        def rates(t, z):
            return a * z[0] - z[0] * z[1], z[0] * z[1] - b * z[1]

        return solve_ivp(rates, (0, 10), initial, t_eval=times, rtol=1e-8, atol=1e-10).y

    observed = path(1.1, 0.9, 2, 1) + np.random.default_rng(0).normal(0, 0.05, (2, 25))
    experiment = {
        "model": ["dx/dt = a*x - x*y", "dy/dt = x*y - b*y", "x(0) = x0", "y(0) = y0"],
        "parameters": {name: {"start": value} for name, value in start.items()},
    }
    data = pd.DataFrame({"t": times, "x": observed[0], "y": observed[1]})

    def peer():
        return optimize.least_squares(lambda p: (path(*p) - observed).ravel(), list(start.values()))

    return Race(
        run("fit", experiment, data=data, time="t", interval="wald"),
        peer,
        "least_squares, solve_ivp",
        5,
    )


def _python(*arguments: str) -> Callable[[], object]:
    def start():
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(
                [sys.executable, *arguments], cwd=folder, check=True, capture_output=True
            )

    return start


@race("A 100-job sweep of hill")
def sweep() -> Race:
    empty = "import hydra; hydra.main(version_base=None)(lambda config: None)()"
    ours = _python("-m", "runner", "-m", "experiment=hill", "N=1000", "seed=range(100)")
    return Race(ours, _python("-c", empty, "-m", "+seed=range(100)"), "100 empty Hydra jobs", 0.5)


@race("The command on hill, as a whole process")
def whole_process() -> Race:
    imports = _python("-c", "import hydra, numpy, pandas, matplotlib.pyplot")
    return Race(
        _python("-m", "runner", "experiment=hill"), imports, "importing four libraries", 0.4
    )


@race("Reading a 10-million-row CSV")
def reading() -> Race:
    from runner.config.keys.data import DataSpec
    from runner.data.load import load

    folder = tempfile.TemporaryDirectory()
    path, random = Path(folder.name) / "large.csv", np.random.default_rng(0)
    block = pd.DataFrame(
        {"id": np.arange(10**5), "x": random.random(10**5).round(6), "y": random.normal(size=10**5)}
    )
    path.write_text("id,x,y\n" + block.to_csv(index=False, header=False) * 100, encoding="ascii")

    def ours(folder=folder):
        table = load(DataSpec(path=str(path)), ["x", "y"]).table
        return table.numbers("x"), table.numbers("y")

    return Race(ours, lambda: pd.read_csv(path), "pandas.read_csv", 1 / 1.5)


def results(only: str) -> list[dict[str, str]]:
    rows = []
    for name in chosen(RACES, only):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ours, peer, peer_name, target, share = RACES[name]()
            mine, theirs = seconds(ours), seconds(peer)
            theirs /= share() if callable(share) else share
        row = {
            "Workload": name,
            "Peer": peer_name,
            "Peer (s)": f"{theirs:.3g}",
            "Ours (s)": f"{mine:.3g}",
        }
        rows.append(row | {"Ratio": f"{theirs / mine:.3g}", "Target": f"{target:.2g}"})
        print(rows[-1], file=sys.stderr)
    return sorted(rows, key=lambda row: float(row["Ratio"]))
