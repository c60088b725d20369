"""Time at ten times the size, memory at the largest sizes, and the first run after installing."""

from functools import partial

import runner
from benchmarks.speed.process import command_cost
from benchmarks.speed.timing import chosen, seconds
from benchmarks.speed.workloads import WORKLOADS


def _sized(name: str, size: int, **settings) -> dict:
    return WORKLOADS[name][0](size) | settings


TENFOLD = {
    "search draws, 1e7 to 1e8": (lambda n: _sized("fit: no polish", 30, N=n), 10**7),
    "fitted rows, 1e5 to 1e6": (partial(_sized, "fit: own formula"), 10**5),
    "curves, 1e3 to 1e4": (partial(_sized, "fit: hill()"), 1000),
    "curves with shared parameters, 100 to 1,000": (partial(_sized, "fit: shared plateaus"), 100),
    "resampled rows, 1e4 to 1e5": (partial(_sized, "bootstrap: scheme iid"), 10**4),
    "resamples, 1e5 to 1e6": (lambda n: _sized("bootstrap: scheme iid", 1000, N=n), 10**5),
    "simulated draws, 1e7 to 1e8": (partial(_sized, "simulate: sampler sobol"), 10**7),
    "ODE draws, 1e5 to 1e6": (partial(_sized, "simulate: nonlinear ODE, peak"), 10**5),
}
PROCESSES = {
    "search, N 1e9": (lambda: _sized("fit: no polish", 30, N=10**9), False),
    "probability, mean and quantile, N 1e9": (
        lambda: _sized("simulate: sampler sobol", 10**9),
        False,
    ),
    "BCa mean, n 1e5": (lambda: _sized("bootstrap: interval bca", 10**5), False),
    "first run: a large bootstrap": (lambda: _sized("bootstrap: scheme iid", 5000), True),
    "first run: a series": (lambda: _sized("bootstrap: scheme sieve", 50), True),
    "first run: a nonlinear ODE": (lambda: _sized("simulate: stiff ODE", 1000), True),
}


def results(only: str) -> list[dict[str, str]]:
    rows = []
    for name in chosen(TENFOLD, only):
        make, size = TENFOLD[name]
        before, after = (
            seconds(partial(runner.run, make(each)), 0.5) for each in (size, 10 * size)
        )
        rows.append(
            {
                "Case": f"Ten times the {name}",
                "Seconds": f"{before:.2g}, {after:.2g}",
                "Factor": f"{after / before:.1f}",
            }
        )
    for name in chosen(PROCESSES, only):
        make, cold = PROCESSES[name]
        time, peak = command_cost(make(), cold)
        rows.append(
            {"Case": f"The command: {name}", "Seconds": f"{time:.1f}", "Peak (MB)": f"{peak:.0f}"}
        )
    return rows
