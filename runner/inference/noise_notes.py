"""Say what was found of the noise, and what would suit it better."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from runner.errors import counted
from runner.execution.arrays import Array
from runner.inference.analysis import Analysis
from runner.inference.scatter import Shape, estimate_scatter
from runner.inference.uncertainty import Uncertainty
from runner.model.statistical import StatisticalModel
from runner.results.findings import OK

# A departure is named from this chance on, which noise of the stated kind reaches in about one
# curve in a hundred; and on a plate, if this share of its curves reach it.
_CLEAR, _SHARE_OF_CURVES = 0.95, 0.2
# The ratio of standard deviations below which a departure, however sure, is not worth a note.
_LEAST_RATIO = 1.25
_FINDINGS = {
    "proportional": "grows in proportion to the signal",
    "steep": "grows faster than the signal",
    "counts": "grows with the signal, as that of counts does",
    "rising": "grows with the signal",
    "falling": "is greatest where the signal is lowest",
    "humped": "is greatest in the middle of the curve, as that of shares is",
    "unweighted": "differs less between rows than was stated",
}


def _as_weights(shape: Shape, fitted: Array) -> str:
    low, high = fitted.min(), fitted.max()
    place = f"clip((fitted {'-' if low >= 0 else '+'} {abs(low):.3g})/{high - low:.3g}, 0, 1)"
    formula = shape.formula.replace("size", f"(abs(fitted)/{np.abs(fitted).max():.3g})")
    return f"weights: 1/({formula.replace('place', place)})"


def _better_noise(model: StatisticalModel, shape: Shape, fitted: Array) -> str:
    noise, y = model.noise, model.data.y
    if noise.family.is_discrete:
        return "likelihood: negative_binomial" if noise.name == "poisson" else ""
    if shape.kind == "unweighted":
        return f"no {noise.key}" if noise.key else "likelihood: normal"
    if shape.kind == "larger" or len(model.data.responses) > 1:
        return ""
    if noise.on_logs:
        return "likelihood: normal with sigma: s*fitted^p" if shape.kind == "falling" else ""
    if noise.stated.names:
        return "sigma: s*fitted^p, with s and p free," if fitted.min() > 0 else ""
    weights = _as_weights(shape, fitted)
    if shape.kind == "proportional" and y.min() > 0 and noise.name == "normal":
        return f"likelihood: lognormal, or {weights},"
    if shape.kind == "counts" and y.min() >= 0 and (y == np.rint(y)).all():
        return "likelihood: poisson"
    if shape.kind == "humped" and y.min() >= 0 and y.max() <= 1:
        return "likelihood: binomial, with trials,"
    return weights


class _Departures(NamedTuple):
    """Of the curves whose noise is clearly not as stated."""

    # By shape and curve.
    shares: Array
    # The largest standard deviation over the smallest; and the variance over a known one.
    ratio: Array
    dispersion: Array
    fitted: Array


def _clear_curves(uncertainty: Uncertainty) -> Array:
    """One wild row is an outlier and no pattern, so some doubt must remain without it."""
    assert uncertainty.scatter
    curves = np.flatnonzero(uncertainty.scatter.doubt > _CLEAR)
    if not curves.size or uncertainty.residuals.is_known:
        return curves
    residuals = uncertainty.residuals.take(curves)
    sizes = np.abs(residuals.values)
    rest = replace(residuals, informative=residuals.informative * (sizes < sizes.max(axis=0)))
    return curves[estimate_scatter(rest, uncertainty.shapes).doubt > 0.5]


def _departures(analysis: Analysis) -> _Departures:
    uncertainty = analysis.uncertainty
    assert uncertainty.scatter
    residuals, curves = uncertainty.residuals, _clear_curves(uncertainty)
    if not residuals.is_known:
        # Misfit and subjects pass for unequal scatter, and other weights would not mend them.
        curves = curves[analysis.suitability.verdict[curves] == OK]
    variances = uncertainty.row_variances[:, curves] if curves.size else np.ones((1, 0))
    ratio = np.sqrt(variances.max(axis=0) / variances.min(axis=0))
    dispersion = (
        (uncertainty.pearson / residuals.dof)[curves]
        if residuals.is_known
        else np.ones(curves.size)
    )
    notable = np.maximum(ratio, np.sqrt(dispersion)) > _LEAST_RATIO
    curves = curves[notable]
    return _Departures(
        uncertainty.scatter.shares[:, curves],
        ratio[notable],
        dispersion[notable],
        residuals.rows.mu[:, curves].ravel(),
    )


def _departure(model: StatisticalModel, analyses: Sequence[Analysis]) -> str | None:
    adapted = [each for each in analyses if each.uncertainty.scatter]
    found = [_departures(each) for each in adapted]
    curves, count = int(np.count_nonzero(model.data.sizes)), sum(each.ratio.size for each in found)
    if not count or count < _SHARE_OF_CURVES * curves:
        return None
    shares, ratio, dispersion, fitted = (
        np.concatenate(part, axis=-1) for part in zip(*found, strict=True)
    )
    shapes = next(scatter.shapes for each in adapted if (scatter := each.uncertainty.scatter))
    shape = shapes[1 + shares[1:].sum(axis=1).argmax()]
    where = f" in {count:,} of {counted(curves, 'group')}" if count < curves else ""
    if model.noise.is_absolute and np.median(dispersion) > _LEAST_RATIO:
        stated = (
            f"a {model.noise.name} likelihood allows"
            if model.noise.family.is_discrete
            else "sigma says"
        )
        finding = (
            f"The variance{where} is {np.median(dispersion):.3g} times what {stated} "
            "(overdispersion)."
        )
    else:
        relative = (
            "Beside what was stated, the"
            if model.noise.key or model.noise.name != "normal"
            else "The"
        )
        finding = (
            f"{relative} scatter{where} {_FINDINGS.get(shape.kind, 'varies')}: its SD varies "
            f"about {np.median(ratio):.2g}-fold."
        )
    better = _better_noise(model, shape, fitted)
    advice = f" Using {better} would be more efficient." if better else ""
    return f"{finding} The intervals allow for this.{advice}"


def noise_notes(model: StatisticalModel, analyses: Sequence[Analysis]) -> list[str]:
    departure = _departure(model, analyses)
    return [departure] if departure else []


def weighting_notes(model: StatisticalModel) -> list[str]:
    if not model.response_errors:
        return []
    pairs = zip(model.data.responses, model.response_errors, strict=True)
    listed = ", ".join(f"{response.label} {error:.3g}" for response, error in pairs)
    return [f"The responses differ in noise, so each was weighted by its residual SD ({listed})."]
