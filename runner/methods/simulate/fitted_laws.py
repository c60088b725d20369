"""Laws that were fitted to a column: the other laws that the same data would support."""

from dataclasses import dataclass

import numpy as np

from runner.config.keys.parameters import Parameter
from runner.distributions.distribution import Distribution
from runner.distributions.family import make_distribution
from runner.distributions.fitting import maximum_likelihood
from runner.errors import InputError
from runner.execution.arrays import Array
from runner.formula.calls import bound
from runner.formula.program import evaluate
from runner.inference.laws import misfit_of_law
from runner.inference.series import are_neighbours_alike, lag_one

# Beyond this many values, the estimates are as good as normal.
_MOST_VALUES = 1000
_REFITS, _PROPOSALS, _PROPOSAL_DF, _PROPOSAL_WIDTH, _FARTHEST = 300, 8000, 4, 1.3, 6
# With fewer effective proposals than this, the bootstrap's own refits are the better guide.
_LEAST_EFFECTIVE = 100


@dataclass(frozen=True)
class FittedLaw:
    parameter: Parameter
    values: Array
    arguments: dict[str, float]

    @property
    def family(self) -> str:
        return str(self.parameter.dist)

    @property
    def untruncated(self) -> Distribution:
        return make_distribution(self.family, self.arguments)

    def misfit(self) -> str:
        return misfit_of_law(self.untruncated, self.family, self.values)

    def dependence(self) -> str:
        """A note if the values are not the independent ones that the law's error assumes."""
        values, r = self.values, lag_one(self.values)
        is_sorted = (np.diff(values) >= 0).all() or (np.diff(values) <= 0).all()
        if is_sorted or not are_neighbours_alike(r, values.size):
            return ""
        return (
            f"Neighbouring rows of {self.parameter.column} are alike (lag-1 autocorrelation "
            f"{r:.2f}), so the law is less sure than this interval says. Method bootstrap can "
            "allow for that, with time or cluster."
        )

    def _refitted(self, random: np.random.Generator) -> Array:
        """A parametric bootstrap, by argument and refit."""
        size, centre = min(self.values.size, _MOST_VALUES), np.array([*self.arguments.values()])
        samples = self.untruncated.draw(random, _REFITS * size).reshape(_REFITS, size) * 1.0
        found = maximum_likelihood(self.family).fit(samples)
        found = np.hstack([centre[:, None], found[:, np.isfinite(found).all(axis=0)]])
        return centre[:, None] + (found - centre[:, None]) * np.sqrt(size / self.values.size)

    def _log_likelihoods(self, points: Array) -> Array:
        density = bound(str(maximum_likelihood(self.family).family.log_density))
        distinct, counts = np.unique(self.values, return_counts=True)
        parts = [
            evaluate(
                density, {"x": distinct, **dict(zip(self.arguments, part[:, :, None], strict=True))}
            )
            @ counts
            for part in np.array_split(points, 16, axis=1)
        ]
        return np.nan_to_num(np.concatenate(parts), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)

    def _is_positive(self, name: str) -> bool:
        try:
            make_distribution(self.family, self.arguments | {name: -abs(self.arguments[name])})
        except InputError:
            return True
        return False

    def _points(self, random: np.random.Generator, count: int) -> Array:
        """In proportion to their likelihood, which leans as a tail's profile interval does.

        An argument that must be positive is flat in its logarithm, and the rest are flat.
        """
        refits = self._refitted(random)
        cycled = refits[:, np.arange(count) % refits.shape[1]]
        if (
            self.values.size > _MOST_VALUES
            or not maximum_likelihood(self.family).family.log_density
        ):
            return cycled
        logged = np.array([[self._is_positive(name)] for name in self.arguments])
        cloud, centre = (
            np.where(logged, np.log(each), each)
            for each in (refits, np.c_[[*self.arguments.values()]])
        )
        # A few wild refits must not set the scale.
        cloud = np.clip(cloud.T, *np.nanquantile(cloud, [0.02, 0.98], axis=1)).T
        variances, axes = np.linalg.eigh(np.nan_to_num(np.atleast_2d(np.cov(cloud))))
        shifts = random.standard_normal((len(cloud), _PROPOSALS))
        shifts /= np.sqrt(random.chisquare(_PROPOSAL_DF, _PROPOSALS) / _PROPOSAL_DF)
        shifts = shifts[:, (np.abs(shifts) < _FARTHEST).all(axis=0)]
        points = centre + _PROPOSAL_WIDTH * (axes * np.sqrt(np.abs(variances))) @ shifts
        points = np.where(logged, np.exp(points), points)
        spread = np.log1p((shifts**2).sum(axis=0) / _PROPOSAL_DF)
        logs = self._log_likelihoods(points) + (_PROPOSAL_DF + len(cloud)) / 2 * spread
        weights = np.exp(logs - logs.max())
        if not weights.sum() ** 2 > _LEAST_EFFECTIVE * (weights**2).sum():
            return cycled
        totals = weights.cumsum()
        return points[:, np.searchsorted(totals, (np.arange(count) + 0.5) / count * totals[-1])]

    def law_with(self, arguments: dict[str, float]) -> Distribution:
        return make_distribution(self.family, arguments, self.parameter.min, self.parameter.max)

    def plausible(self, random: np.random.Generator, count: int) -> list[dict[str, float]]:
        """Sets of arguments. The fitted ones stand in for any that the family does not allow."""
        found = []
        for point in random.permutation(self._points(random, count).T):
            arguments = dict(zip(self.arguments, point.tolist(), strict=True))
            try:
                make_distribution(self.family, arguments)
            except InputError:
                arguments = self.arguments
            found.append(arguments)
        return found
