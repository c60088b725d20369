"""Say plainly what a population's data do not determine."""

from __future__ import annotations

from itertools import combinations, compress
from typing import TYPE_CHECKING

import numpy as np

from runner.formula.program import evaluate
from runner.inference import checks
from runner.model.quantities import Quantity
from runner.population.diagnosis import Diagnosis
from runner.population.estimation import PopulationFit
from runner.results.findings import Estimate

if TYPE_CHECKING:
    from runner.population.analysis import Inferred

# With fewer, a spread of zero is found so often that intervals cover under 93%.
_FEW_SUBJECTS = 5
# An eigenvalue of the effects' correlations, and an effect's share of that direction.
_SINGULAR, _INVOLVED = 0.01, 0.1


def _could_be_moved(each: Inferred, diagnosis: Diagnosis) -> bool:
    """By half its margin. A spread goes by what the misfit could do to its own parameter."""
    effects = diagnosis.errors.fit.effects
    if each.is_sd:
        gradient = effects.design[:, effects.sds.index(each.quantity)]
        return diagnosis.reach_of_misfit(gradient / gradient.sum()) > each.centre / 2
    return not each.is_typical or diagnosis.reach_of_misfit(each.gradient) > each.margin / 2


def judge_suitability(each: Inferred, diagnosis: Diagnosis) -> None:
    estimate, fit = each.suitability, diagnosis.errors.fit
    for check, note in diagnosis.findings.items():
        is_allowed_for = each.is_typical and fit.effects.noise.adapts
        if note is None:
            estimate.could_not(check, "There are too few rows or subjects, or nothing to test.")
        elif check is checks.LAW_FITS:
            estimate.caution(check, note, bool(note) and each.is_spread)
        elif check is checks.LACK_OF_FIT:
            estimate.caution(check, note, bool(note) and _could_be_moved(each, diagnosis))
        elif not is_allowed_for:
            estimate.caution(check, note, bool(note))
        else:
            estimate.caution(check, "", False)
    if each.is_typical and diagnosis.doubts_variances and fit.effects.noise.adapts:
        estimate.remark("Its interval goes by how the subjects differ, not by the stated scatter.")
    estimate.caution(
        checks.ENOUGH_DATA,
        f"With only {len(fit.subjects)} subjects, the interval is rough.",
        len(fit.subjects) < _FEW_SUBJECTS,
    )


def _nearly_dependent(fit: PopulationFit) -> list[Quantity]:
    """The spreads of effects, among three or more, of which some combination hardly varies."""
    effects = fit.effects
    if not effects.is_correlated or len(effects.names) < 3:
        return []
    root = effects.root(fit.reported.point)[:, :, 0, 0]
    root = np.nan_to_num(root / np.linalg.norm(root, axis=1, keepdims=True))
    values, axes = np.linalg.eigh(root @ root.T)
    is_involved = (axes[:, values < _SINGULAR] ** 2).sum(axis=1) > _INVOLVED
    pairs = zip(effects.correlations, combinations(is_involved, 2), strict=True)
    return [*compress(effects.sds, is_involved), *(each for each, both in pairs if all(both))]


def _is_held_by_a_bound(fit: PopulationFit) -> bool:
    """Whether a spread rests on a bound that the user gave."""
    layout, point = fit.effects.layout, fit.centre.point
    lower, upper = np.array([layout.lower, layout.upper])
    is_on_it = (lower < upper) & ((point[:, 0] <= lower) | (point[:, 0] >= upper))
    return bool(is_on_it[len(fit.effects.own) :].any())


def _judge_spread(estimate: Estimate, each: Inferred, fit: PopulationFit) -> None:
    estimate.caution(
        checks.VARIES,
        "The data are too few for so many correlations. Let fewer parameters vary, or drop "
        "correlated.",
        each.quantity in _nearly_dependent(fit),
    )
    if each.is_correlation:
        is_any = bool((np.abs(each.ends) == 1).all())
        estimate.caution(checks.BOUNDED, "The data allow any correlation.", is_any)
        estimate.caution(
            checks.VARIES,
            "It lies on its limit: the data cannot tell these two spreads apart.",
            abs(each.value) > 0.999 and not is_any,
        )
        return
    could_be_none = bool(each.ends[0] <= 0)
    if could_be_none and each.value < 0.02 * each.ends[1]:
        estimate.estimate[:], estimate.se[:] = 0.0, np.nan
    estimate.caution(
        checks.VARIES, "The data cannot tell it from zero, but do bound it above.", could_be_none
    )


def _judge_range(estimate: Estimate, each: Inferred, fit: PopulationFit) -> None:
    """Whether the doses reach the typical landmark, and the curve its plateaus."""
    model, layout = fit.model, fit.effects.layout
    use, places = model.equations.whole_curve, fit.subjects.places
    if use is None or not use.argument.names <= model.data.columns.keys():
        return
    inputs = {name: values[places] for name, values in model.data.columns.items()}
    inputs |= layout.values(fit.reported.point)

    def over_rows(text: str) -> np.ndarray:
        return np.ravel(
            evaluate(layout.formula(model.equations.library_formula(use, text)), inputs)
        )

    if each.quantity.is_landmark:
        doses = use.curve.dose_response
        x = over_rows(doses.dose if doses else "x")
        x = x[x > 0] if doses else x
        estimate.caution(
            checks.RANGE,
            f"It lies beyond the {'doses' if doses else 'x values'} tested, so it rests on the "
            "shape of the model.",
            (estimate.estimate < x.min(initial=np.inf))
            | (estimate.estimate > x.max(initial=-np.inf)),
        )
    for name, share in use.curve.plateaus.items():
        if each.quantity.name in model.equations.members(use.parameters[name]):
            estimate.caution(
                checks.RANGE,
                "Plateau undefined: the data stop well short of it. Extend the range of x, or "
                "fix it.",
                np.fmax.reduce(over_rows(share)) < checks.RANGE.threshold,
            )


def _judge_minimum(estimate: Estimate, each: Inferred, fit: PopulationFit) -> None:
    estimate.caution(
        checks.SEARCH, "Not converged. Give narrower ranges, bounds or a start.", not fit.converged
    )
    natural = (*fit.effects.noise.likelihood.limits, *((0, -1, 1) if each.is_spread else ()))
    stated = [end for end in each.limits if np.isfinite(end) and end not in natural]
    if stated:
        estimate.caution(
            checks.INSIDE_BOUNDS,
            "It, or its interval, ends at a bound of the model.",
            bool(np.isin(each.ends, stated).any()),
        )
    if each.is_typical and _is_held_by_a_bound(fit):
        estimate.caution(
            checks.INSIDE_BOUNDS, "Its interval rests on a spread that is held by its bound.", True
        )
    other = np.nan if fit.rival is None else each.quantity.at(fit.rival)[0]
    is_elsewhere = (other < estimate.ci_low) | (other > estimate.ci_high)
    note = f"A rival minimum at {other:.6g} fits about as well"
    estimate.remark(f"{note}, away from your ranges or start.", is_elsewhere & fit.is_rival_aside)
    estimate.caution(
        checks.SINGLE_MINIMUM,
        f"{note}. Narrow the ranges to choose one.",
        is_elsewhere & (not fit.is_rival_aside),
    )


def judge(estimate: Estimate, each: Inferred, fit: PopulationFit) -> None:
    estimate.withhold(
        checks.FINITE,
        "Its formula has no finite value at the fitted parameters.",
        ~np.isfinite(estimate.estimate),
    )
    estimate.withhold(
        checks.IDENTIFIABLE,
        "Not identifiable: other values fit exactly as well. Fix a parameter, or define the "
        "combination that the data do determine.",
        each.is_flat,
    )
    noise = fit.effects.noise
    estimate.withhold(
        checks.IDENTIFIABLE,
        "With one row for each subject, their spread cannot be told from the noise. Give sigma.",
        not each.is_typical
        and fit.subjects.sizes.max() == 1
        and bool(noise.scale_names and noise.unknowns),
    )
    is_open = np.isinf(each.ends)
    if is_open.sum() == 1 and estimate.is_given[0]:
        closed = each.natural(each.ends[~is_open])
        estimate.set_interval(
            "profile",
            *np.where([closed < estimate.estimate, closed > estimate.estimate], closed, np.nan),
        )
    estimate.withhold(
        checks.BOUNDED,
        "The data do not bound it. Add data where the curve is still changing, or fix a parameter.",
        bool(is_open.any()),
        keep_bounds=is_open.sum() == 1,
    )
    if each.is_spread:
        _judge_spread(estimate, each, fit)
    _judge_range(estimate, each, fit)
    _judge_minimum(estimate, each, fit)
    estimate.adopt(each.suitability)
    if each.quantity.remark:
        estimate.remark(each.quantity.remark)
