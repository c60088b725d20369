"""Standard errors and intervals for the quantities of a fitted batch."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from runner.execution import Executor
from runner.execution.arrays import Array
from runner.formula.calculus import is_linear
from runner.inference.intervals import critical_value
from runner.inference.profile import AT_LIMIT, CLOSED, OPEN, Profile, ProfileTask, profiles
from runner.model.quantities import Quantity
from runner.optimize.covariance import Covariance, clustered
from runner.optimize.fit import Fit
from runner.results.findings import Estimate

# Beyond this many groups, a group's profile holds the shared parameters at their estimates,
# and is widened by the share of the variance that they contribute.
_MOST_JOINT_PROFILES = 12
# Noise below this share of the data's size is taken for rounding: the fit is exact.
_EXACT = 1e-7
# How far a quantity may range, in multiples of its ordinary size, and still count as bounded.
_REACH, _LOG_REACH = 1e4, 12.0


@dataclass(frozen=True)
class Uncertainty:
    fit: Fit
    level: float
    # A code for each row, or None if the rows are independent.
    cluster: Array | None

    @cached_property
    def _spread_and_dof(self) -> tuple[Covariance, Array]:
        fit = self.fit
        if self.cluster is None:
            return fit.unit_covariance.scaled(fit.variance), fit.dof
        residuals = np.nan_to_num(fit.residuals)
        spread, clusters = clustered(fit.unit_covariance, fit.jacobian, residuals, self.cluster)
        return spread, np.where(fit.dof > 0, clusters - 1.0, 0.0)

    @property
    def spread(self) -> Covariance:
        return self._spread_and_dof[0]

    @property
    def dof(self) -> Array:
        return self._spread_and_dof[1]

    @cached_property
    def critical(self) -> Array:
        return np.asarray(critical_value(self.level, self.dof))

    @cached_property
    def least_variance(self) -> Array:
        return _EXACT**2 * self.fit.curves.magnitude / self.fit.rows

    @cached_property
    def allowed_excess(self) -> Array:
        """The rise in SSE that the data cannot tell from none."""
        return self.critical**2 * np.maximum(self.fit.variance, self.least_variance)

    @cached_property
    def is_fragile(self) -> Array:
        fit, solution = self.fit, self.fit.solution
        margins = np.sqrt(self.allowed_excess * (fit.unit_covariance.root**2).sum(axis=1))
        logged = np.array(fit.space.coordinates.logged)[:, None]
        vague = margins > np.where(logged, 1.0, np.abs(solution.origin))
        rivalled = solution.rival.cost < solution.best.cost + 3 * self.allowed_excess
        return (
            vague[fit.curves.stepped].any(axis=0)
            | rivalled
            | (fit.unit_covariance.rank < len(logged))
        )


class Inference:
    """One quantity's estimate, with what the verdicts need to know about it."""

    def __init__(self, quantity: Quantity, uncertainty: Uncertainty) -> None:
        fit, spread = uncertainty.fit, uncertainty.spread
        self.quantity, self.uncertainty = quantity, uncertainty
        self.applies = quantity.at(fit.point, quantity.applies) == 1
        self.estimate = Estimate(quantity.name, quantity.at(fit.point))
        self.gradient = quantity.gradient(fit.point)
        self.estimate.se[:] = spread.standard_error(self.gradient)
        self.base = quantity.at(fit.point, quantity.base)
        self.base_gradient = quantity.gradient(fit.point, quantity.base)
        self.half_width = uncertainty.critical * spread.standard_error(self.base_gradient)
        self.flat_here = fit.unit_covariance.is_undetermined(self.base_gradient)
        self.unidentified = self.flat_here.copy()
        if self.flat_here.any():
            generic = quantity.gradient(fit.solution.origin, quantity.base)
            self.unidentified &= fit.generic_covariance.is_undetermined(generic)
        self.is_shared = bool(fit.shared) and quantity.formula.names <= {
            quantity.coordinates.names[index] for index in fit.shared
        }
        self.profile: Profile | None = None
        self._set_wald()

    def _set_wald(self) -> None:
        """Symmetric, or symmetric in the logarithm for a quantity that is fitted on that scale."""
        quantity, estimate = self.quantity, self.estimate
        sides = np.array([[-1.0], [1.0]])
        self.states = np.full((2, len(self.base)), CLOSED)
        if quantity.base_is_logarithm or len(quantity.formula.names) == 1:
            self._set_ends(
                "wald", self.base + sides * self.half_width, self.states.copy(), slice(None)
            )
        else:
            estimate.set_interval("wald", *(self.base + sides * self.half_width))
        too_wide = self.half_width > (_LOG_REACH if quantity.base_is_logarithm else np.inf)
        self.states[:, too_wide | self.flat_here] = OPEN

    def _set_ends(self, method: str, ends: Array, states: Array, curves: Array | slice) -> None:
        """Carry the base's interval over to the quantity, which may fall as the base rises."""
        steps = 2 if self.quantity.is_parameter or self.quantity.is_landmark else 33
        values = self.quantity.of_base(np.linspace(ends[0], ends[1], steps))
        reversed_ = values[-1] < values[0]
        self.states[:, curves] = np.where(reversed_, states[::-1], states)
        estimate = self.estimate
        estimate.interval[curves] = method
        estimate.ci_low[curves] = np.fmin(np.fmin.reduce(values), estimate.estimate[curves])
        estimate.ci_high[curves] = np.fmax(np.fmax.reduce(values), estimate.estimate[curves])

    def request(self, wanted: Array) -> ProfileTask | None:
        uncertainty, quantity, fit = self.uncertainty, self.quantity, self.uncertainty.fit
        origin, logarithm = fit.solution.origin, quantity.base_is_logarithm
        centre = quantity.at(origin, quantity.base)
        centre = np.where(np.isfinite(centre), centre, self.base)
        sensitivity = quantity.gradient(origin, quantity.base) / fit.generic_covariance.scale
        resolution = np.sqrt(uncertainty.allowed_excess * np.nansum(sensitivity**2, axis=0))
        scale = np.ones_like(centre) if logarithm else np.maximum(np.abs(centre), resolution)
        unit_error = fit.unit_covariance.standard_error(self.base_gradient)
        step = np.where(self.flat_here, np.inf, np.sqrt(uncertainty.allowed_excess) * unit_error)
        # An exact fit that pins the quantity down has no profile worth tracing.
        pinned = (fit.variance < uncertainty.least_variance) & (step < 1e-3 * scale)
        wanted = wanted & self.applies & np.isfinite(self.base) & (step > 0) & ~pinned
        curves = np.flatnonzero(wanted & ~self.unidentified)[: 1 if self.is_shared else None]
        if not curves.size:
            return None
        joint = self.is_shared or (bool(fit.shared) and len(fit.groups) <= _MOST_JOINT_PROFILES)
        allowed = uncertainty.allowed_excess
        if fit.shared and not joint:
            loadings = fit.unit_covariance.loadings(self.base_gradient)
            own = (loadings[: -len(fit.shared)] ** 2).sum(axis=0)
            allowed = allowed * np.fmax(np.where(own > 0, unit_error**2 / own, 1), 1)
        reach = _LOG_REACH if logarithm else _REACH
        return ProfileTask(
            quantity.base,
            curves,
            self.base[curves],
            step[curves],
            allowed[curves],
            centre[curves],
            scale[curves],
            reach,
            joint,
            uncertainty.is_fragile[curves],
        )

    def adopt(self, request: ProfileTask, profile: Profile) -> None:
        self.profile = profile
        self._set_ends("profile", profile.ends, profile.states, request.curves)
        estimate = self.estimate
        # On a step, the curvature at the minimum says nothing of the error.
        estimate.se[estimate.se > 10 * (estimate.ci_high - estimate.ci_low)] = np.nan

    @property
    def is_linear(self) -> bool:
        """Then the Wald interval is exact, and equal to the profile interval."""
        form = self.uncertainty.fit.curves.form
        return not form.stepped.size and is_linear(self.quantity.base, form.coordinates.names)

    @property
    def is_open(self) -> Array:
        return np.asarray(self.states == OPEN)

    @property
    def reaches_limit(self) -> Array:
        return np.asarray((self.states == AT_LIMIT).any(axis=0))


def add_profiles(fit: Fit, inferences: list[Inference], wanted: Array, executor: Executor) -> None:
    requests: dict[object, ProfileTask | None] = {}
    for each in inferences:
        if each.quantity.base not in requests:
            requests[each.quantity.base] = each.request(wanted)
    traced = profiles(fit, [r for r in requests.values() if r], executor)
    for each in inferences:
        request = requests[each.quantity.base]
        if request:
            each.adopt(request, traced[request.quantity])
