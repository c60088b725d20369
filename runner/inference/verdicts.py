"""Say plainly when the data do not determine a number."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from runner.execution.arrays import Array, Values
from runner.formula.calculus import derivative
from runner.formula.program import evaluate
from runner.formula.tree import ZERO, Node, variable
from runner.inference import checks
from runner.inference.estimates import Inference
from runner.inference.profile import CLOSED
from runner.inference.uncertainty import Uncertainty
from runner.model.equations import LibraryUse
from runner.model.layout import ParameterLayout
from runner.model.statistical import StatisticalModel
from runner.optimize.fit import Fit
from runner.optimize.levenberg import minimize
from runner.optimize.orthogonal import dot
from runner.results.checklist import Check
from runner.results.findings import NOT_ESTIMABLE

# With no profile to say more, a plateau is withheld if the curve comes less of the way to it.
_LEAST_PLATEAU_SHARE = 0.5
# A linear parameter beyond this size, or its inverse, overflows when it is squared.
_LARGEST_SIZE = 1e120
# As a share of the data's range, that of a curve which is flat but for rounding.
_FLAT = 1e-9
_LEVEL = "`level`"


class Unusable(NamedTuple):
    """A reason for which nothing can be said of some curves."""

    check: Check
    message: str
    curves: Values
    # Whether the other curves still determine what is shared.
    spares_shared: bool = False


def unusable_curves(model: StatisticalModel, uncertainty: Uncertainty) -> list[Unusable]:
    fit = uncertainty.fit
    too_few = (uncertainty.spare <= 0) | (
        fit.pooled(fit.rows) <= len(fit.point) - len(fit.layout.of_noise)
    )
    sizes = np.abs(fit.point[list(fit.curves.form.solved)])
    reasons = [
        Unusable(
            checks.ENOUGH_DATA,
            "Too few points: there must be more rows than fitted parameters. Add rows, or fix "
            "a parameter.",
            too_few & (not fit.noise.is_absolute),
        ),
        Unusable(
            checks.FINITE, "The model has no finite value for some row of this group.", fit.failed
        ),
        Unusable(
            checks.FINITE,
            "The fit runs into numbers too large or small to compute with. Use other units, or "
            "measure x from a nearby origin, as in x - 2000.",
            ((sizes > _LARGEST_SIZE) | ((sizes > 0) & (sizes < 1 / _LARGEST_SIZE))).any(axis=0),
        ),
        Unusable(
            checks.ENOUGH_DATA, "Too few clusters: at least two are needed.", uncertainty.dof <= 0
        ),
    ]
    use = model.equations.whole_curve
    if use and (use.curve.landmark or use.curve.plateaus):
        message = "No response: a curve of this shape fits no better than a flat line."
        reasons.append(
            Unusable(checks.RESPONSE, message, _is_flat(uncertainty), spares_shared=True)
        )
    return reasons


def _flat_cost(fit: Fit) -> Array:
    """Of the best constant, with the noise as it was fitted."""
    layout, weights = fit.layout, fit.curves.pilot.weighted(np.ones_like(fit.curves.y)) ** 2
    wider = ParameterLayout(
        (*layout.names, _LEVEL),
        (*layout.logged, False),
        (*layout.lower, -np.inf),
        (*layout.upper, np.inf),
    )
    flat = replace(
        fit.curves.form,
        layout=wider,
        predicted=variable(_LEVEL),
        solved=(),
        held=tuple(range(len(layout))),
    )
    point = np.vstack([fit.point, dot(weights, fit.curves.y) / weights.sum(axis=0)])
    if flat.is_least_squares:
        return fit.curves.with_form(flat).costs(point)
    return minimize(fit.curves.with_form(flat), point, 1e-4, 20, 1e-6).cost


def _is_flat(uncertainty: Uncertainty) -> Array:
    """The extra-sum-of-squares F test against a constant, or the likelihood-ratio test."""
    fit, layout = uncertainty.fit, uncertainty.fit.layout
    gain = _flat_cost(fit) - fit.solution.best.cost
    extra = max(len(layout) - len({*layout.shared, *layout.of_noise}) - 1, 1)
    visible = gain > 1e-20 * fit.curves.magnitude
    ratio = np.where(visible, gain / extra / uncertainty.typical_variance, 0.0)
    return ~(
        special.fdtrc(extra, np.minimum(uncertainty.stated_dof, 1e9), ratio)
        < checks.RESPONSE.threshold
    )


def judge(
    model: StatisticalModel, inferences: list[Inference], unusable: Sequence[Unusable]
) -> None:
    use = model.equations.whole_curve
    for each in inferences:
        estimate = each.estimate
        for reason in unusable:
            if not (each.is_shared and reason.spares_shared and not reason.curves.all()):
                estimate.withhold(reason.check, reason.message, reason.curves)
        estimate.withhold(
            checks.FINITE,
            "The fitted curve never reaches this level."
            if each.quantity.is_landmark
            else "Its formula has no finite value at the fitted parameters.",
            ~np.isfinite(estimate.estimate),
        )
        _judge_search(each)
        _judge_identifiability(each, model)
        if use:
            _judge_coverage_of_curve(each, model, use)
        _withhold_open(each, "The data do not bound it", each.is_open.any(axis=0))
        _judge_minimum(each)
        estimate.adopt(each.suitability)
        if each.quantity.remark:
            estimate.remark(each.quantity.remark)
    if use:
        _judge_shape(inferences, use)


def _judge_search(each: Inference) -> None:
    """Before anything is put down to the data."""
    fit, estimate = each.uncertainty.fit, each.estimate
    note = "The search may have failed: {}. Give ranges or starts near the values that you expect."
    disagreed = note.format("its starts kept ending in different minima")
    is_undetermined = each.unidentified | each.is_open.any(axis=0)
    # Far from its scale, a parameter leaves the curve flat and shows no way back.
    is_stuck = np.ptp(fit.fitted, axis=0) < _FLAT * np.ptp(fit.curves.y, axis=0)
    is_stuck &= bool(fit.curves.columns) and not fit.box.has_range[fit.curves.pilot.stepped].all()
    estimate.withhold(
        checks.SEARCH, note.format("it found only a flat line"), is_stuck & is_undetermined
    )
    estimate.withhold(checks.SEARCH, disagreed, ~fit.solution.confirmed & is_undetermined)
    estimate.caution(checks.SEARCH, disagreed, ~fit.solution.confirmed)


def _judge_identifiability(each: Inference, model: StatisticalModel) -> None:
    predicted, estimate = model.prediction, each.estimate
    names = each.quantity.formula.names
    if any(name in predicted.names and derivative(predicted, name) is ZERO for name in names):
        # A threshold, say: the search places it, but the fit has no slope to give it an error.
        kept = estimate.verdict != NOT_ESTIMABLE
        estimate.se[kept] = estimate.ci_low[kept] = estimate.ci_high[kept] = np.nan
        estimate.interval[kept] = ""
        estimate.caution(
            checks.IDENTIFIABLE,
            "The model changes in steps with it, so it has no standard error, and nearby values "
            "fit equally well. Use method: bootstrap for an interval.",
        )
        each.states[:] = CLOSED
        return
    estimate.withhold(
        checks.IDENTIFIABLE,
        "Not identifiable: other values fit exactly as well. Fix a parameter, or define the "
        "combination that the data do determine.",
        each.unidentified,
    )


def _withhold_open(each: Inference, cause: str, curves: Values, fix: str = "") -> None:
    estimate, (below, above) = each.estimate, each.is_open
    profiled = estimate.interval == "profile"
    if (curves & profiled).any():
        # What fits may lie in two pieces, as 1/k does when k may be zero; then there is no bound.
        uncertainty, fit = each.uncertainty, each.uncertainty.for_profiles[0]
        other = each.quantity.at(fit.solution.origin)
        cost = fit.curves.costs(fit.solution.origin)
        fits_too = cost < fit.solution.best.cost + uncertainty.allowed_excess
        profiled &= ~(fits_too & np.where(above, other < estimate.ci_low, other > estimate.ci_high))
    fix = fix or "Add data where the curve is still changing, or fix a parameter."
    for note, bounded, side in (
        ("only a lower bound is known", above & ~below, estimate.ci_high),
        ("only an upper bound is known", below & ~above, estimate.ci_low),
    ):
        chosen = curves & bounded & profiled & (estimate.verdict != NOT_ESTIMABLE)
        side[chosen] = np.nan
        estimate.withhold(checks.BOUNDED, f"{cause}: {note}. {fix}", chosen, keep_bounds=True)
    estimate.withhold(checks.BOUNDED, f"{cause}. {fix}", curves)


def _over_rows(model: StatisticalModel, fit: Fit, formula: Node) -> Array:
    layout = model.layout
    values = evaluate(layout.formula(formula), fit.curves.columns | layout.values(fit.point))
    return np.broadcast_to(values, fit.curves.y.shape)


def _judge_coverage_of_curve(each: Inference, model: StatisticalModel, use: LibraryUse) -> None:
    """Whether the doses reach the landmark, and the curve its plateaus."""
    fit, estimate, curve = each.uncertainty.fit, each.estimate, use.curve
    if not use.argument.names <= fit.curves.columns.keys():
        return
    unbounded, unprofiled = each.is_open.any(axis=0), estimate.interval != "profile"
    if each.quantity.is_landmark:
        dose = curve.dose_response.dose if curve.dose_response else "x"
        x = _over_rows(model, fit, model.equations.library_formula(use, dose))
        x = np.where(x > 0, x, np.nan) if curve.dose_response else x
        beyond = (estimate.estimate < np.fmin.reduce(x)) | (estimate.estimate > np.fmax.reduce(x))
        tested = "doses" if curve.dose_response else "x values"
        cause, fix = (
            f"It lies beyond the {tested} tested",
            f"Extend the {tested}, or fix a plateau.",
        )
        # Far outside the data a Wald interval means nothing, unless it is itself tight.
        vague = unprofiled & ~(estimate.se < 0.5 * np.abs(estimate.estimate))
        _withhold_open(each, cause, beyond & (unbounded | vague), fix)
        estimate.caution(checks.RANGE, f"{cause}, so it rests on the shape of the model.", beyond)
    for name, share in curve.plateaus.items():
        if each.quantity.name in model.equations.members(use.parameters[name]):
            reached = np.fmax.reduce(
                _over_rows(model, fit, model.equations.library_formula(use, share))
            )
            reached = np.full_like(reached, reached.max()) if each.is_shared else reached
            cause, fix = "Plateau undefined", "Extend the range of x, or fix this plateau."
            _withhold_open(
                each, cause, unbounded | (unprofiled & (reached < _LEAST_PLATEAU_SHARE)), fix
            )
            estimate.caution(
                checks.RANGE,
                f"{cause}: the data stop well short of it. {fix}",
                reached < checks.RANGE.threshold,
            )


def _judge_minimum(each: Inference) -> None:
    uncertainty, estimate, quantity = each.uncertainty, each.estimate, each.quantity
    fit, layout = uncertainty.fit, quantity.layout
    best, rival = fit.solution.best, fit.solution.rival
    used = [index for index, name in enumerate(layout.names) if name in quantity.formula.names]
    lower, upper = np.array([layout.lower, layout.upper])[:, used, None]
    at_bound = ((fit.point[used] <= lower) | (fit.point[used] >= upper)).any(axis=0)
    # A plateau's interval may well reach a count of 0, or a share of 0 or 1.
    bounds = np.array([lower, upper])
    is_stated = np.isfinite(bounds) & ~np.isin(bounds, fit.noise.likelihood.limits)
    if is_stated.any():
        estimate.caution(
            checks.INSIDE_BOUNDS, "At a bound: the data pull it past min or max.", at_bound
        )
        estimate.caution(
            checks.INSIDE_BOUNDS,
            "The interval ends at a bound of the model.",
            each.reaches_limit & ~at_bound,
        )
    else:
        on_limit = at_bound & quantity.is_parameter & (estimate.verdict != NOT_ESTIMABLE)
        estimate.remark("It lies on the limit of a count or share.", on_limit)
        estimate.caution(
            checks.INSIDE_BOUNDS,
            "A Wald interval is unreliable there.",
            on_limit & (estimate.interval == "wald"),
        )
    if quantity.is_parameter:
        ends = layout.natural(np.array([layout.lower, layout.upper]).T)[used[0]]
        np.clip(estimate.ci_low, *ends, out=estimate.ci_low)
        np.clip(estimate.ci_high, *ends, out=estimate.ci_high)
    estimate.caution(
        checks.SEARCH, "Not converged. Give narrower ranges, bounds or a start.", ~best.converged
    )

    other = quantity.at(rival.point)
    elsewhere = np.abs(other - estimate.estimate) > 1e-3 * np.abs(other)
    elsewhere &= (other < estimate.ci_low) | (other > estimate.ci_high)
    plausible = elsewhere & (rival.cost < best.cost + uncertainty.allowed_excess)
    inside = fit.box.contains(fit.point)
    ruled_out = inside.sum(axis=0) > fit.box.contains(rival.point).sum(axis=0)
    plausible &= estimate.is_given
    is_aside = ruled_out | fit.box.is_started.any()
    endings = (". Narrow the ranges to choose one.", ", away from your ranges or start.")
    notes = np.full(len(other), "", dtype=object)
    notes[plausible] = [
        f"A rival minimum at {value:.6g} fits about as well{endings[aside]}"
        for value, aside in zip(
            other[plausible].tolist(), is_aside[plausible].tolist(), strict=True
        )
    ]
    estimate.remark(notes, plausible & is_aside)
    estimate.caution(checks.SINGLE_MINIMUM, notes, plausible & ~is_aside)
    if quantity.is_parameter:
        left = ~inside[used[0]] & (estimate.verdict != NOT_ESTIMABLE)
        estimate.remark("The best fit lies outside the range that was given.", left)


def _judge_shape(inferences: list[Inference], use: LibraryUse) -> None:
    """A landmark is only as sure as the curve around it."""
    fit = inferences[0].uncertainty.fit
    of_noise = [fit.layout.names[place] for place in fit.layout.of_noise]
    parameters = [
        each
        for each in inferences
        if each.quantity.is_parameter and each.quantity.name not in of_noise
    ]
    undetermined = np.any([each.estimate.verdict == NOT_ESTIMABLE for each in parameters], axis=0)
    landmark = use.parameters.get(use.curve.landmark or "")
    for each in inferences:
        if landmark and landmark.names and each.quantity.formula.names >= landmark.names:
            each.estimate.caution(
                checks.SHAPE, "The data leave part of the curve's shape undetermined.", undetermined
            )
    for rule in fit.box.conventions.rules:
        for each in inferences:
            each.estimate.caution(
                checks.SHAPE,
                f"The fit breaks the rule {rule.convention.rule}. Check the sign of a fixed slope "
                "(negative for a falling curve) and any fixed plateau.",
                rule.is_broken(fit.point),
            )
