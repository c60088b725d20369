"""The median curve, its credible band, and the posterior predictive band."""

import numpy as np

from runner.distributions.family import Expected
from runner.execution import generator
from runner.execution.arrays import Array
from runner.formula.program import evaluate
from runner.inference.analysis import Part
from runner.inference.bands import shape_inputs
from runner.inference.view import Band, CurveView
from runner.methods.mcmc.chains import Chains
from runner.methods.mcmc.start import Target
from runner.methods.mcmc.summary import sampled_points
from runner.model.noise import MU
from runner.model.observations import TRIALS
from runner.results.charts import thinned

_BAND_DRAWS, _MOST_FITTED_VALUES = 1000, 10**6


def _quantiles(values: Array, shares: list[float]) -> Array:
    return np.sort(values, axis=1)[:, (np.array(shares) * values.shape[1]).astype(int)].T


def posterior_bands(view: CurveView, part: Part, target: Target, chains: Chains) -> dict[int, Band]:
    noise, seed, uncertainty = view.model.noise, view.spec.seed, part.analysis.uncertainty
    z = chains.draws.reshape(len(chains.draws), -1)
    natural = target.posterior.natural(z[:, thinned(z.shape[1], _BAND_DRAWS)])
    points, tail, bands = sampled_points(target, natural, seed), (1 - view.spec.level) / 2, {}
    for curve, group in enumerate(part.groups.tolist()):
        for line in view.drawn_lines(group)[:, None]:
            x, place = view.grid(line, 60), part.places[[curve]]
            mu = view.along(part.curves.form, line, x).fitted(points[:, curve])
            inputs = view.noise_along(line, x, np.median(mu, axis=1, keepdims=True))
            dispersion = np.ones(1)
            if uncertainty.scatter and part.dispersion is not None:
                found = uncertainty.scatter.take(place).variance(shape_inputs(view, inputs))
                dispersion = found / uncertainty.variance[place]
            inputs = view.noise_along(line, x, mu) | target.posterior.scales(natural)
            scale = evaluate(noise.scale, inputs | view.model.layout.values(points[:, curve]))
            expected = Expected(
                inputs[MU.value], scale, inputs.get(TRIALS.value, 1.0), noise.df, dispersion
            )
            new = noise.likelihood.draw(generator(seed, "predictive", group), expected)
            ends = (*_quantiles(mu, [0.5, tail, 1 - tail]), *_quantiles(new, [tail, 1 - tail]))
            bands[line[0]] = Band(x[:, 0], *map(noise.to_response_scale, ends))
    return bands


def posterior_fitted(part: Part, target: Target, chains: Chains) -> Array:
    """Each row's posterior median, by row and curve."""
    z = chains.draws.reshape(len(chains.draws), -1)
    count = max(min(_BAND_DRAWS, _MOST_FITTED_VALUES // part.real.size), 15)
    points = target.posterior.point(target.posterior.natural(z[:, thinned(z.shape[1], count)]))
    return np.median(part.curves.reshaped(lambda values: values[:, :, None]).fitted(points), axis=2)
