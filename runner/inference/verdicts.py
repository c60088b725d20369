"""Say plainly when the data do not determine a number."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from runner.execution.arrays import Array, Values
from runner.formula.calculus import derivative
from runner.formula.program import evaluate
from runner.formula.tree import ZERO, Node
from runner.inference.estimates import Inference, Uncertainty
from runner.model.equations import LibraryUse
from runner.model.quantities import is_whole_model
from runner.optimize.fit import Fit, Fitting
from runner.optimize.orthogonal import dot
from runner.results.findings import NOT_ESTIMABLE, Findings

_RESPONSE_LEVEL = 0.05
# A plateau is seen only if the curve comes this share of the way to it within the data.
_PLATEAU_SHARE = 0.75


def whole_curve(fitting: Fitting) -> LibraryUse | None:
    use = fitting.model.library
    return use if use and is_whole_model(fitting.model, use) else None


def unusable_curves(fitting: Fitting, uncertainty: Uncertainty) -> dict[str, Array]:
    """Reasons for which nothing can be said of a curve, and the curves that each applies to."""
    fit = uncertainty.fit
    few = (fit.dof <= 0) | (~np.isinf(fit.dof) & (fit.pooled(fit.rows) <= len(fit.point)))
    sizes = np.abs(fit.point[list(fit.curves.form.solved)])
    reasons: dict[str, Values] = {
        "Too few points: there must be more rows than fitted parameters. Add rows, or fix "
        "a parameter.": few,
        "The model has no finite value for some row of this group.": fit.failed,
        "The fit runs into numbers too large or small to compute with. Measure x from a nearby "
        "origin, as in x - 2000.": ((sizes > 1e120) | ((sizes > 0) & (sizes < 1e-120))).any(axis=0),
        "Too few clusters: at least two are needed.": uncertainty.dof <= 0,
    }
    use = whole_curve(fitting)
    if use and (use.curve.landmark or use.curve.plateaus):
        reasons["No response: a curve of this shape fits no better than a flat line."] = _is_flat(
            fit
        )
    return reasons


def _is_flat(fit: Fit) -> Array:
    """The extra-sum-of-squares F test against a constant."""
    curves = fit.curves
    ones, y = curves.weighted(np.ones_like(curves.y)), curves.weighted(curves.y)
    about_mean = y - ones * dot(ones, y) / dot(ones, ones)
    gain = dot(about_mean, about_mean) - fit.solution.best.cost
    extra = max(len(fit.point) - len(fit.shared) - 1, 1)
    ratio = np.where(gain > 1e-20 * curves.magnitude, gain / extra / fit.variance, 0.0)
    return ~(special.fdtrc(extra, np.minimum(fit.dof, 1e9), ratio) < _RESPONSE_LEVEL)


def judge(fitting: Fitting, inferences: list[Inference], unusable: Mapping[str, Array]) -> None:
    use = whole_curve(fitting)
    for each in inferences:
        estimate = each.estimate
        for reason, curves in unusable.items():
            if not (each.is_shared and reason.startswith("No response") and not curves.all()):
                estimate.withhold(reason, curves)
        estimate.withhold(
            "The fitted curve never reaches this level."
            if each.quantity.is_landmark
            else "Its formula has no finite value at the fitted parameters.",
            ~np.isfinite(estimate.estimate),
        )
        _judge_identifiability(each, fitting)
        if use:
            _judge_coverage_of_curve(each, fitting, use)
        _withhold_open(each, "The data do not bound it", each.is_open.any(axis=0))
        _judge_minimum(each)
        if each.quantity.remark:
            estimate.remark(each.quantity.remark, estimate.verdict != NOT_ESTIMABLE)
    if use:
        _judge_shape(inferences, use)


def _judge_identifiability(each: Inference, fitting: Fitting) -> None:
    predicted, estimate = fitting.form.predicted, each.estimate
    names = each.quantity.formula.names
    if any(name in predicted.names and derivative(predicted, name) is ZERO for name in names):
        # A threshold, say: the search places it, but the fit has no slope to give it an error.
        kept = estimate.verdict != NOT_ESTIMABLE
        estimate.se[kept] = estimate.ci_low[kept] = estimate.ci_high[kept] = np.nan
        estimate.interval[kept] = ""
        estimate.caution(
            "The model changes in steps with it, so it has no standard error, and nearby values "
            "fit equally well. Use method: bootstrap for an interval."
        )
        each.states[:] = 0
        return
    estimate.withhold(
        "Not identifiable: other values fit exactly as well. Fix a parameter, or define the "
        "combination that the data do determine.",
        each.unidentified,
    )


def _withhold_open(each: Inference, cause: str, curves: Values, fix: str = "") -> None:
    estimate, (below, above) = each.estimate, each.is_open
    profiled = estimate.interval == "profile"
    if (curves & profiled).any():
        # What fits may lie in two pieces, as 1/k does when k may be zero; then there is no bound.
        uncertainty, fit = each.uncertainty, each.uncertainty.fit
        other, residuals = (
            each.quantity.at(fit.solution.origin),
            fit.curves.residuals(fit.solution.origin),
        )
        fits_too = dot(residuals, residuals) < fit.solution.best.cost + uncertainty.allowed_excess
        profiled &= ~(fits_too & np.where(above, other < estimate.ci_low, other > estimate.ci_high))
    fix = fix or "Add data where the curve is still changing, or fix a parameter."
    for note, bounded, side in (
        ("only a lower bound is known", above & ~below, estimate.ci_high),
        ("only an upper bound is known", below & ~above, estimate.ci_low),
    ):
        chosen = curves & bounded & profiled & (estimate.verdict != NOT_ESTIMABLE)
        side[chosen] = np.nan
        estimate.withhold(f"{cause}: {note}. {fix}", chosen, keep_bounds=True)
    estimate.withhold(f"{cause}. {fix}", curves)


def _over_rows(fitting: Fitting, fit: Fit, formula: Node) -> Array:
    coordinates = fitting.form.coordinates
    values = evaluate(
        coordinates.formula(formula), fit.curves.columns | coordinates.values(fit.point)
    )
    return np.broadcast_to(values, fit.curves.y.shape)


def _judge_coverage_of_curve(each: Inference, fitting: Fitting, use: LibraryUse) -> None:
    """Whether the doses reach the landmark, and the curve its plateaus."""
    fit, estimate, curve = each.uncertainty.fit, each.estimate, use.curve
    if not use.argument.names <= fit.curves.columns.keys():
        return
    unbounded, unprofiled = each.is_open.any(axis=0), estimate.interval != "profile"
    if each.quantity.is_landmark:
        dose = curve.dose_response.dose if curve.dose_response else "x"
        x = _over_rows(fitting, fit, fitting.model.library_formula(use, dose))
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
        estimate.caution(f"{cause}, so it rests on the shape of the model.", beyond)
    for name, share in curve.plateaus.items():
        if use.parameters[name].value == each.quantity.name:
            reached = np.fmax.reduce(
                _over_rows(fitting, fit, fitting.model.library_formula(use, share))
            )
            reached = np.full_like(reached, reached.max()) if each.is_shared else reached
            cause, fix = "Plateau undefined", "Extend the range of x, or fix this plateau."
            _withhold_open(each, cause, unbounded | (unprofiled & (reached < 0.5)), fix)
            estimate.caution(
                f"{cause}: the data stop well short of it. {fix}", reached < _PLATEAU_SHARE
            )


def _judge_minimum(each: Inference) -> None:
    uncertainty, estimate, quantity = each.uncertainty, each.estimate, each.quantity
    fit, coordinates = uncertainty.fit, quantity.coordinates
    best, rival = fit.solution.best, fit.solution.rival
    used = [index for index, name in enumerate(coordinates.names) if name in quantity.formula.names]
    lower, upper = np.array([coordinates.lower, coordinates.upper])[:, used, None]
    at_bound = ((fit.point[used] <= lower) | (fit.point[used] >= upper)).any(axis=0)
    estimate.caution("At a bound: the data pull it past min or max.", at_bound)
    estimate.caution(
        "The interval ends at a bound of the model.",
        each.reaches_limit & ~at_bound & np.isfinite([lower, upper]).any(),
    )
    if quantity.is_parameter:
        ends = coordinates.natural(np.array([coordinates.lower, coordinates.upper]).T)[used[0]]
        np.clip(estimate.ci_low, *ends, out=estimate.ci_low)
        np.clip(estimate.ci_high, *ends, out=estimate.ci_high)
    estimate.caution("Not converged. Give narrower ranges, bounds or a start.", ~best.converged)
    if fit.known_errors and fit.robust_variance is None:
        spare = fit.pooled(fit.rows) - fit.unknowns
        estimate.caution(
            "The scatter is far larger than sigma says, so the interval is too short. Check sigma "
            "and the model, or give relative weights instead.",
            special.chdtrc(spare, fit.pooled(best.cost)) < 1e-3,
        )

    other = quantity.at(rival.point)
    elsewhere = np.abs(other - estimate.estimate) > 1e-3 * np.abs(other)
    elsewhere &= (other < estimate.ci_low) | (other > estimate.ci_high)
    plausible = elsewhere & (rival.cost < best.cost + uncertainty.allowed_excess)
    inside = fit.space.contains(fit.point)
    ruled_out = inside.sum(axis=0) > fit.space.contains(rival.point).sum(axis=0)
    for curve in np.flatnonzero(plausible & (estimate.verdict != NOT_ESTIMABLE)):
        note = f"A rival minimum at {other[curve]:.6g} fits about as well"
        alone = np.arange(len(other)) == curve
        if ruled_out[curve] or fit.space.is_started.any():
            estimate.remark(f"{note}, away from your ranges or start.", alone)
        else:
            estimate.caution(f"{note}. Narrow the ranges to choose one.", alone)
    if quantity.is_parameter:
        left = ~inside[used[0]] & (estimate.verdict != NOT_ESTIMABLE)
        estimate.remark("The best fit lies outside the range that was given.", left)


def _judge_shape(inferences: list[Inference], use: LibraryUse) -> None:
    """A landmark is only as sure as the curve around it."""
    fit = inferences[0].uncertainty.fit
    parameters = [each for each in inferences if each.quantity.is_parameter]
    undetermined = np.any([each.estimate.verdict == NOT_ESTIMABLE for each in parameters], axis=0)
    landmark = use.parameters.get(use.curve.landmark or "")
    for each in inferences:
        if landmark and landmark.names and each.quantity.formula.names >= landmark.names:
            each.estimate.caution(
                "The data leave part of the curve's shape undetermined.", undetermined
            )
    if fit.space.convention:
        for each in inferences:
            each.estimate.caution(
                f"The fit breaks the rule {use.curve.convention}. Check the sign of a fixed slope "
                "(negative for a falling curve) and any fixed plateau.",
                fit.space.convention.is_broken(fit.point),
            )


def flag_serial_residuals(
    fitting: Fitting, time: str | None, fitted: Array, findings: Findings
) -> None:
    """Only the bootstrap allows for dependence; other methods must at least notice it."""
    if time is None or fitting.model.ode.rates:
        return
    data = fitting.data
    order = np.lexsort((data.columns[fitting.table.require(time, "time")], data.group))
    residuals = np.nan_to_num(
        (data.y - fitted) * (1 if data.root_weight is None else data.root_weight)
    )[order]
    products = np.append(0, residuals[1:] * residuals[:-1] * (np.diff(data.group) == 0))
    lag_one = np.bincount(data.group, products, len(data.sizes)) / np.bincount(
        data.group, residuals**2, len(data.sizes)
    )
    table = findings.estimates
    rows = table["group"].isin(data.groups.labels[lag_one * np.sqrt(data.sizes) > 3.1])
    rows &= (table["verdict"] != "not_estimable") & (table["name"] != "sse")
    note = (
        " The residuals are alike from one time to the next, so this interval is too short. Use "
        "method: bootstrap."
    )
    table.loc[rows, "verdict"], table.loc[rows, "note"] = (
        "caution",
        (table["note"][rows] + note).str.strip(),
    )
