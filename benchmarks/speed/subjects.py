"""Races of posteriors, and of models with subjects."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from benchmarks.speed.r_session import in_r
from benchmarks.speed.race import Race, race, run
from runner.methods.mcmc.diagnostics import diagnose

HILL = {"model": "y = top/(1 + (exp(mid)/x)^h)", "random": {"id": ["top", "mid"]}}


def _subjects(count: int) -> pd.DataFrame:
    random, subject = np.random.default_rng(0), np.repeat(np.arange(count), 8)
    x, top, mid = (
        np.tile(2.0 ** np.arange(8), count),
        random.normal(100, 15, count),
        random.normal(2.3, 0.4, count),
    )
    y = top[subject] / (1 + (np.exp(mid[subject]) / x) ** 1.3) + random.normal(0, 4, x.size)
    return pd.DataFrame({"id": subject, "x": x, "y": y.round(3)})


@race("Hill with two random parameters, 1,000 subjects, from the same starts")
def population() -> Race:
    data, starts = _subjects(1000), {"top": {"start": 90}, "mid": {"start": 2}, "h": {"start": 1}}
    call = (
        "invisible(nlme::nlme(y ~ top/(1 + (exp(mid)/x)^h), data, top + mid + h ~ 1, "
        "nlme::pdDiag(top + mid ~ 1), ~id, c(90, 2, 1)))"
    )
    return Race(run("fit", HILL, data=data, parameters=starts), in_r(call, data), "R, nlme", 2)


def _against_nuts(ours: Callable, model: Callable, names: list[str], target: float) -> Race:
    """Seconds for equal effective samples, of the parameter that has the fewest."""
    import jax
    from numpyro.infer import MCMC, NUTS

    jax.config.update("jax_enable_x64", True)

    def peer():
        jax.clear_caches()
        sampler = MCMC(NUTS(model), num_warmup=1000, num_samples=8000, progress_bar=False)
        sampler.run(jax.random.key(0))
        return np.column_stack([sampler.get_samples()[name] for name in names])

    def share() -> float:
        theirs = min(diagnose(each[None]).ess_bulk for each in peer().T)
        return theirs / ours().tables["diagnostics"]["ess_bulk"].min()

    return Race(ours, peer, "NumPyro's NUTS, compiling included", target, share)


@race("MCMC: that model with 100 subjects")
def population_posterior() -> Race:
    import jax.numpy as jnp
    import numpyro
    from numpyro import distributions as laws

    data = _subjects(100)
    x, y = (data[name].to_numpy().reshape(100, 8).T for name in "xy")
    ranges = {
        "top": [50, 150],
        "mid": [0, 5],
        "h": [0.3, 4],
        "sd(top)": [0, 50],
        "sd(mid)": [0, 2],
        "sigma": [0.1, 20],
    }

    def model():
        drawn = {name: numpyro.sample(name, laws.Uniform(*ends)) for name, ends in ranges.items()}
        top, mid = (
            numpyro.sample(
                f"own {name}", laws.Normal(drawn[name], drawn[f"sd({name})"]).expand([100])
            )
            for name in ("top", "mid")
        )
        curve = top / (1 + (jnp.exp(mid) / x) ** drawn["h"])
        numpyro.sample("y", laws.Normal(curve, drawn["sigma"]), obs=y)

    return _against_nuts(run("mcmc", HILL, data=data, parameters=ranges), model, list(ranges), 2)


def _regression(terms: int, rows: int) -> Race:
    import numpyro
    from numpyro import distributions as laws

    random = np.random.default_rng(0)
    x = random.standard_normal((rows, terms))
    y = x @ random.standard_normal(terms) + random.standard_normal(rows)

    def model():
        slopes = numpyro.sample("b", laws.Normal(0, 5).expand([terms]))
        numpyro.sample(
            "y", laws.Normal(x @ slopes, numpyro.sample("s", laws.Uniform(0.1, 9))), obs=y
        )

    priors = {f"b{n}": {"dist": "normal", "mean": 0, "sd": 5} for n in range(terms)}
    experiment = {
        "model": "y = " + " + ".join(f"b{n}*x{n}" for n in range(terms)),
        "parameters": priors | {"sigma": [0.1, 9]},
    }
    data = pd.DataFrame(x).add_prefix("x").assign(y=y)
    return _against_nuts(run("mcmc", experiment, data=data), model, ["b", "s"], 3)


race("MCMC: a regression with 25 terms on 5,000 rows")(lambda: _regression(25, 5000))
race("MCMC: a regression with 60 terms on 200 rows")(lambda: _regression(60, 200))
