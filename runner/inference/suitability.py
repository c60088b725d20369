"""Whether the model suits the data. These checks are the same under every method."""

import numpy as np
from scipy import special

from runner.inference import checks
from runner.inference.estimates import Inference
from runner.inference.lack_of_fit import judge_lack_of_fit
from runner.inference.related_rows import judge_related_rows
from runner.inference.series import are_neighbours_alike, effective_size
from runner.inference.standardised import Standardised
from runner.inference.uncertainty import Uncertainty
from runner.model.statistical import StatisticalModel
from runner.optimize.orthogonal import dot


def _judge_scatter(uncertainty: Uncertainty, inferences: list[Inference]) -> None:
    """Pearson's test, where no scale can absorb the scatter."""
    fit, noise, check = uncertainty.fit, uncertainty.fit.noise, checks.SCATTER
    too_large = np.zeros(len(fit.groups), dtype=bool)
    if noise.is_absolute and fit.robust_variance is None and not uncertainty.has_single_trials:
        too_large = special.chdtrc(uncertainty.residuals.dof, uncertainty.pearson) < check.threshold
    stated = "this likelihood allows" if noise.family.is_discrete else "sigma says"
    finding = f"The scatter is far larger than {stated}"
    advice = "Check the model" if noise.family.is_discrete else "Check sigma and the model"
    for each in (each.suitability for each in inferences):
        each.remark(f"{finding}; the interval allows for it.", too_large & noise.adapts)
        each.caution(
            check,
            f"{finding}, so the interval is too short. {advice}, or use noise: auto.",
            too_large & (not noise.adapts),
        )
        if not (noise.adapts or noise.is_absolute):
            each.could_not(check, "With noise: stated, its form is taken as given.")


def _judge_series(uncertainty: Uncertainty, inferences: list[Inference]) -> None:
    serial = uncertainty.serial
    if serial is None:
        return
    chance = special.ndtr(-serial.lag_one * np.sqrt(serial.rows))
    worth = effective_size(serial.rows, serial.lag_one)
    alike = np.array(
        [f"Neighbouring rows are alike (lag-1 autocorrelation {r:.2f})" for r in serial.lag_one],
        dtype=object,
    )
    is_allowed_for = uncertainty.scatter is not None
    for each in inferences:
        worst, own = each.telling_curves(chance)
        estimate, is_serial = each.suitability, own < checks.SERIAL.threshold
        estimate.caution(
            checks.SERIAL,
            alike[worst]
            + ", so this interval is too short. Use noise: auto, or method: bootstrap.",
            is_serial & (not is_allowed_for),
        )
        if is_allowed_for:
            estimate.remark(alike[worst] + "; the interval allows for it.", is_serial)
            estimate.caution(
                checks.STATIONARY,
                "The residuals wander so slowly that the model may miss a trend, step or season, "
                "and the interval may still be too short.",
                is_serial & (worth[worst] < checks.STATIONARY.threshold),
            )


def _judge_order_of_rows(found: Standardised, inferences: list[Inference]) -> None:
    """A series that was not declared, and that the checks before this one did not expose."""
    residuals, y = found.residuals, found.uncertainty.fit.curves.y
    lag_one = np.nan_to_num(dot(residuals[1:], residuals[:-1]) / found.squares)
    steps = np.diff(y, axis=0) * found.uncertainty.fit.real[1:]
    is_sorted = (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
    is_serial = are_neighbours_alike(lag_one, found.rows) & ~is_sorted
    note = (
        "Neighbouring rows are alike. If they are a series, set time, as this interval is too "
        "short. If they are independent and merely sorted, set cluster: none."
    )
    for each in inferences:
        alike = is_serial.mean() > 0.5 if each.is_shared else is_serial
        each.suitability.caution(checks.SERIAL, note, alike & (each.suitability.note == ""))


def _judge_sharing(model: StatisticalModel, chance: float, inferences: list[Inference]) -> None:
    names, check = ", ".join(model.shared_names), checks.SHARING
    note = (
        f"The groups differ in what they share ({names}; p = {chance:.2g} against separate fits). "
        "Share fewer parameters."
    )
    for each in inferences if names else ():
        each.suitability.caution(check, note, chance < check.threshold)
        each.suitability.could_not(
            check, "It takes separate fits, and loss: squared.", np.isnan(chance)
        )


def judge_suitability(model: StatisticalModel, inferences: list[Inference], sharing: float) -> None:
    """`sharing` is the p value of the shared parameters against separate fits."""
    uncertainty = inferences[0].uncertainty
    standardised = Standardised.as_found(uncertainty)
    _judge_sharing(model, sharing, inferences)
    judge_lack_of_fit(model, standardised, inferences)
    judge_related_rows(model, standardised, inferences)
    _judge_series(uncertainty, inferences)
    if model.time is None and model.cluster is None and not model.is_independent:
        _judge_order_of_rows(standardised, inferences)
    _judge_scatter(uncertainty, inferences)
    for note in model.equations.scope.forcing_gaps.values():
        for each in inferences:
            each.suitability.caution(checks.GAPS, note, bool(note))
