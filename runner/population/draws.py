"""A population's draws, and what follows from them for each subject."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from runner.execution.arrays import Array
from runner.inference.intervals import critical_value
from runner.model.quantities import Quantity
from runner.population.analysis import PopulationAnalysis
from runner.population.estimation import PopulationFit
from runner.population.small_matrices import sandwiched, times
from runner.results.findings import Estimate, draws_title
from runner.results.new_subjects import LIMITS, typical_title

_MOST_DERIVED = 4


class Summary(NamedTuple):
    """What one method has found of one population."""

    analysis: PopulationAnalysis
    estimates: list[Estimate]
    # By name: the draws of each quantity. And those of the typical parameters, on their scale.
    draws: Mapping[str, Array]
    typical: Array
    # By name: each subject's value, and the ends of its interval.
    subjects: Mapping[str, Array]
    # The typical parameters and each subject's, to draw curves from.
    point: Array
    modes: Array


def varying_quantities(fit: PopulationFit) -> list[Quantity]:
    """Those that differ between subjects: the parameters, and what the user defined from them."""
    moved, defined = fit.effects.moved, fit.model.equations.definitions
    varying = [each for each in fit.quantities if each.formula.names & moved]
    derived = [each for each in varying if each.name in defined][:_MOST_DERIVED]
    return [each for each in varying if each.is_parameter] + derived


def in_layout(fit: PopulationFit, own: Array) -> Array:
    """A subject's parameters, with the population's spreads left empty."""
    missing = len(fit.effects.layout) - len(own)
    return np.concatenate([own, np.zeros((missing, *own.shape[1:]))])


def has_value(fit: PopulationFit, quantity: Quantity) -> Array:
    """By subject. One has no value for a label that its rows lack."""
    labelled = {n for each in fit.model.equations.by_label.values() for n in each.names}
    places = list(fit.effects.own.places(quantity.formula.names & labelled))
    return np.asarray((fit.centre.curvatures[places, places, :, 0] > 0).all(axis=0))


def subject_intervals(analysis: PopulationAnalysis, level: float) -> dict[str, Array]:
    """From each subject's own error, and the part of the typical values' that it inherits."""
    fit, errors, found = analysis.fit, analysis.errors, {}
    conditional, size = errors.conditional, len(fit.effects.own)
    spread = sandwiched(conditional.loadings, conditional.covariance)[..., 0]
    point, dof = in_layout(fit, fit.reported.modes[..., 0]), analysis.diagnosis.spare_rows
    for quantity in varying_quantities(fit):
        base, gradient = quantity.at_with_gradient(point, quantity.base)
        own = times(spread, gradient[:size])
        inherited = (gradient[:size] - times(fit.centre.curvatures[..., 0], own))[fit.curve]
        variance = (own * gradient[:size]).sum(axis=0) + (
            inherited * (errors.typical @ inherited)
        ).sum(axis=0)
        margin = critical_value(level, max(dof, len(fit.subjects) - 1)) * np.sqrt(variance)
        value, *ends = quantity.of_base(base + np.array([[0], [-1], [1]]) * margin)
        found[quantity.name] = np.array([value, *np.sort(ends, axis=0)])
    return found


def matched_draws(
    analysis: PopulationAnalysis,
    estimates: Sequence[Estimate],
    level: float,
    count: int,
    random: np.random.Generator,
) -> tuple[dict[str, Array], Array]:
    """Correlated as the errors are, with each margin bent to meet its interval."""
    fit, layout, covariance = analysis.fit, analysis.fit.effects.layout, analysis.errors.covariance
    scale = np.sqrt(np.diag(covariance)) + 1e-200
    values, axes = np.linalg.eigh(np.nan_to_num(covariance / scale / scale[:, None]))
    root = scale[:, None] * axes * np.sqrt(np.maximum(values, 0))
    offsets = root @ random.standard_normal((len(root), count))
    point, draws = fit.reported.point + offsets, {}
    for each, estimate in zip(analysis.inferred, estimates, strict=True):
        if not (each.is_spread or each.quantity.is_parameter):
            continue
        scores = each.gradient @ offsets
        scores = scores / scores.std() if scores.any() else random.standard_normal(count)
        dof = np.clip(each.error.dof, 2, 1e6)
        shares = special.stdtrit(dof, special.ndtr(scores)) / critical_value(level, dof)
        ends = each.ends
        if each.is_spread and estimate.is_given[0]:
            ends = np.append(estimate.ci_low, estimate.ci_high)
        arms = np.nan_to_num(np.abs(ends - each.value), posinf=each.margin)
        base = each.value + shares * np.where(shares < 0, *arms)
        if each.is_sd and ends[0] > 0:
            base = each.value * np.where(shares < 0, *(ends / each.value)) ** np.abs(shares)
        base = np.clip(base, *each.limits)
        if each.is_spread:
            draws[each.quantity.name] = base
        else:
            point[layout.names.index(each.quantity.name)] = base
    every = {each.name: draws.get(each.name, each.at(point)) for each in fit.quantities}
    return every, point[: len(fit.effects.own)]


def draws_columns(summary: Summary, label: str) -> dict[str, Array]:
    """In the form that tells `draws_from` how to make new subjects."""
    fit, columns = summary.analysis.fit, {}
    effects = fit.effects
    for quantity, estimate in zip(fit.quantities, summary.estimates, strict=False):
        title, values = draws_title(quantity.name, label), summary.draws[quantity.name]
        if not estimate.is_given[0] and quantity not in effects.sds:
            continue
        is_varying = bool(quantity.formula.names & effects.moved)
        columns[typical_title(title) if is_varying and not quantity.is_parameter else title] = (
            values
        )
        if is_varying and quantity.is_parameter and quantity.base_is_logarithm:
            columns[draws_title(f"log({quantity.name})", label)] = np.log(values)
        if is_varying and quantity.is_parameter:
            layout = effects.own
            (place,) = layout.places(quantity.formula.names)
            limits = quantity.of_base(np.array([layout.lower[place], layout.upper[place]]))
            is_stated = np.isfinite([layout.lower[place], layout.upper[place]])
            for side, limit in zip(np.array(LIMITS)[is_stated], limits[is_stated], strict=True):
                columns[f"{side}({title})"] = np.full(len(values), limit)
    for each in effects.sds:
        if each not in fit.quantities:
            fixed = each.at(fit.reported.point)[0]
            columns[draws_title(each.name, label)] = np.full(len(values), fixed)
    return columns


def subject_table(summary: Summary, label: str) -> pd.DataFrame:
    fit = summary.analysis.fit
    columns = {"group": label, "subject": fit.subjects.labels, "rows": fit.subjects.sizes}
    for quantity in varying_quantities(fit):
        name = f"parameter.{quantity.name}" if quantity.name in columns else quantity.name
        values = np.where(has_value(fit, quantity), summary.subjects[quantity.name], np.nan)
        columns |= dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))
    return pd.DataFrame(columns).iloc[fit.subjects.order]
