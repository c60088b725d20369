"""Standard errors and intervals for the quantities of a fitted batch."""

from dataclasses import replace

import numpy as np

from runner.execution import Executor
from runner.execution.arrays import Array
from runner.formula.calculus import is_linear
from runner.inference.profile import AT_LIMIT, CLOSED, OPEN, Profile, ProfileTask, profiles
from runner.inference.uncertainty import Uncertainty
from runner.model.quantities import Quantity
from runner.optimize.fit import Fit
from runner.results.findings import Estimate

# Beyond this many groups, a group's profile holds the shared parameters at their estimates,
# and is widened by the share of the variance that they contribute.
_MOST_JOINT_PROFILES = 12
# How far a quantity may range, in multiples of its ordinary size, and still count as bounded.
_REACH, _LOG_REACH = 1e4, 12.0
# A Wald margin beyond these, as a multiple of the estimate or in its logarithm, may mean that the
# estimate has run off.
_ORDINARY_STEP, _ORDINARY_LOG_STEP = 20.0, 10.0
_VAST_LOGARITHM = 30.0


def _stretched(path: Array, centre: float, stretch: float) -> Array:
    return np.array([centre + stretch * (path[0] - centre), path[1]])


class Inference:
    """One quantity's estimate, with what the verdicts need to know about it."""

    def __init__(self, quantity: Quantity, uncertainty: Uncertainty) -> None:
        fit = uncertainty.fit
        self.quantity, self.uncertainty = quantity, uncertainty
        self.applies = quantity.at(fit.point, quantity.applies) == 1
        if quantity.groups is not None and not fit.layout.is_shared(quantity.formula):
            self.applies &= np.isin(fit.groups, quantity.groups)
        self.estimate = Estimate(quantity.name, quantity.at(fit.point))
        # Only the checks on whether the model suits the data, which hold under every method.
        self.suitability = Estimate(quantity.name, self.estimate.estimate)
        self.base = quantity.at(fit.point, quantity.base)
        self.base_gradient = quantity.gradient(fit.point, quantity.base)
        self.base_error = uncertainty.error(self.base_gradient)
        slope = quantity.slope_in_base(self.base)
        self.gradient = slope * self.base_gradient
        self.estimate.se[:] = np.abs(slope) * self.base_error.se
        self.half_width = self.base_error.margin(uncertainty.level)
        self.flat_here = uncertainty.unit.is_undetermined(self.base_gradient)
        self.unidentified = self.flat_here.copy()
        if self.flat_here.any():
            generic = quantity.gradient(fit.solution.origin, quantity.base)
            self.unidentified &= uncertainty.generic.is_undetermined(generic)
        self.is_shared = fit.layout.is_shared(quantity.formula)
        self.profile: Profile | None = None
        self._set_wald()

    def telling_curves(self, chance: Array) -> tuple[Array, Array]:
        """From a test in each curve: the curve that speaks for each, and the chance to go by.

        What is shared goes by the worst curve, allowing for their number.
        """
        if not self.is_shared:
            return np.arange(len(chance)), chance
        worst = np.full(len(chance), np.nan_to_num(chance, nan=2.0).argmin())
        return worst, chance[worst] * len(chance)

    @property
    def _log_size(self) -> Array:
        """An ordinary change in a logarithm: 1, unless an origin such as year 0 makes it vast."""
        start = self.quantity.at(self.uncertainty.fit.solution.origin, self.quantity.base)
        return np.fmax(np.minimum(np.abs(self.base), np.abs(start)) / _VAST_LOGARITHM, 1)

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
        too_wide = self.half_width > (
            _LOG_REACH * self._log_size if quantity.base_is_logarithm else np.inf
        )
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

    def _limit(self, unit_error: Array) -> tuple[Array, Array]:
        """The rise in cost that ends the profile, and the factor that then lengthens its arms.

        Together they give a straight profile the Wald interval. Error beyond an efficient fit's, as
        from a poor choice of weights or from controls, is no reason to walk further.
        """
        uncertainty, (se, dof) = self.uncertainty, self.base_error
        own, usual = uncertainty.excess_for((se / unit_error) ** 2, dof), uncertainty.allowed_excess
        own = np.where(self.flat_here | ~np.isfinite(own), usual, own)
        return np.minimum(own, usual), np.sqrt(np.fmax(own / usual, 1))

    def profile_task(self, wanted: Array) -> ProfileTask | None:
        uncertainty, quantity, fit = self.uncertainty, self.quantity, self.uncertainty.fit
        origin, logarithm = fit.solution.origin, quantity.base_is_logarithm
        centre = quantity.at(origin, quantity.base)
        centre = np.where(np.isfinite(centre), centre, self.base)
        sensitivity = quantity.gradient(origin, quantity.base) / uncertainty.generic.scale
        resolution = np.sqrt(uncertainty.allowed_excess * np.nansum(sensitivity**2, axis=0))
        scale = self._log_size if logarithm else np.maximum(np.abs(centre), resolution)
        unit = uncertainty.for_profiles[1]
        unit_error = unit.standard_error(self.base_gradient)
        allowed, lengthening = self._limit(unit_error)
        step = np.where(self.flat_here, np.inf, np.sqrt(allowed) * unit_error)
        # An estimate that is at all determined is itself an ordinary value, wherever it started.
        is_ordinary = step < (
            _ORDINARY_LOG_STEP * self._log_size if logarithm else _ORDINARY_STEP * np.abs(self.base)
        )
        centre = np.where(is_ordinary, self.base, centre)
        scale = (
            scale
            if logarithm
            else np.where(is_ordinary, np.maximum(np.abs(self.base), resolution), scale)
        )
        # An exact fit that pins the quantity down has no profile worth tracing.
        pinned = (uncertainty.variance < uncertainty.least_variance) & (step < 1e-3 * scale)
        wanted = wanted & self.applies & np.isfinite(self.base) & (step > 0) & ~pinned
        curves = np.flatnonzero(wanted & ~self.unidentified)[: 1 if self.is_shared else None]
        if not curves.size:
            return None
        joint = self.is_shared or (bool(fit.shared) and len(fit.groups) <= _MOST_JOINT_PROFILES)
        if fit.shared and not joint:
            loadings = unit.loadings(self.base_gradient)
            own = (loadings[: -len(fit.shared)] ** 2).sum(axis=0)
            allowed = allowed * np.fmax(np.where(own > 0, unit_error**2 / own, 1), 1)
        return ProfileTask(
            quantity=quantity.base,
            curves=curves,
            estimate=self.base[curves],
            first_step=step[curves],
            allowed_excess=allowed[curves],
            centre=centre[curves],
            scale=scale[curves],
            reach=_LOG_REACH if logarithm else _REACH,
            lengthening=lengthening[curves],
            joint=joint,
            fragile=uncertainty.is_vague[curves],
        )

    def adopt(self, task: ProfileTask, profile: Profile) -> None:
        self._set_ends("profile", profile.ends, profile.states, task.curves)
        path = _stretched(profile.path, task.estimate[0], task.lengthening[0])
        self.profile = replace(profile, path=path)
        estimate = self.estimate
        # On a step, the curvature at the minimum says nothing of the error.
        estimate.se[estimate.se > 10 * (estimate.ci_high - estimate.ci_low)] = np.nan

    @property
    def is_linear(self) -> bool:
        """Then the Wald interval is exact, and equal to the profile interval."""
        form = self.uncertainty.fit.curves.form
        return (
            form.is_least_squares
            and not form.stepped.size
            and is_linear(self.quantity.base, form.layout.names)
        )

    @property
    def is_open(self) -> Array:
        return np.asarray(self.states == OPEN)

    @property
    def reaches_limit(self) -> Array:
        return np.asarray((self.states == AT_LIMIT).any(axis=0))


def add_profiles(fit: Fit, inferences: list[Inference], wanted: Array, executor: Executor) -> None:
    tasks: dict[object, ProfileTask | None] = {}
    for each in inferences:
        if each.quantity.base not in tasks:
            tasks[each.quantity.base] = each.profile_task(wanted)
    traced = profiles(fit, [r for r in tasks.values() if r], executor)
    for each in inferences:
        task = tasks[each.quantity.base]
        if task:
            each.adopt(task, traced[task.quantity])
