"""Each group's EC50 as a multiple of a reference group's."""

from collections.abc import Sequence

import numpy as np

from runner.errors import InputError, suggestion
from runner.execution.arrays import Array
from runner.inference import checks
from runner.inference.analysis import Analysis
from runner.inference.estimates import Inference
from runner.inference.intervals import critical_value
from runner.methods.fit.parallelism import Parallelism
from runner.model.statistical import StatisticalModel
from runner.results.findings import CAUTION, NOT_ESTIMABLE, Estimate
from runner.results.rows import EstimateRows

# A ratio whose interval spans this factor each way says nothing.
_WIDEST_FACTOR = 1e6


def potency_index(model: StatisticalModel) -> int | None:
    names = [each.name.lower() for each in model.quantities]
    return next(
        (names.index(n) for n in ("ec50", "ic50", "ed50", "dose50", "lc50", "ld50") if n in names),
        None,
    )


def check_reference(reference: str, model: StatisticalModel) -> None:
    labels = model.data.groups.labels[model.data.sizes > 0]
    if reference not in labels:
        hint = suggestion(reference, labels, "groups")
        raise InputError(f"reference: there is no group '{reference}' with data. {hint}")
    if potency_index(model) is None:
        raise InputError("reference: the model needs a parameter or quantity named ec50.")


def _covariance(own: Inference, base: Inference, place: int) -> Array:
    """Of each curve's logarithm with the reference's, through shared parameters and controls."""
    mine, theirs = (each.gradient / each.estimate.estimate for each in (own, base))
    uncertainty, total = own.uncertainty, np.zeros(mine.shape[1])
    if uncertainty.fit.shared:
        covariance = uncertainty.covariance
        common = slice(-covariance.common, None)
        total += covariance.loadings(theirs)[common, place] @ covariance.loadings(mine)[common]
    controls, others = uncertainty.control_errors, base.uncertainty.control_errors
    if controls and others:
        same = controls.sources[:, None] == others.sources[None, :, [place]]
        total += np.einsum(
            "sg,stg,t->g", controls.loadings(mine), same, others.loadings(theirs)[:, place]
        )
    return total


def add_potency_ratios(
    rows: EstimateRows,
    analyses: Sequence[Analysis],
    index: int,
    reference: str,
    parallelism: Parallelism,
) -> None:
    """Wald intervals for the log ratio."""
    home = next(each for each in analyses if reference in rows.labels[each.fit.groups])
    base, place = home.inferences[index], list(rows.labels[home.fit.groups]).index(reference)
    base_value, base_dof = base.estimate.estimate[place], base.base_error.dof[place]
    base_variance = (home.uncertainty.error(base.gradient).se[place] / base_value) ** 2
    for analysis in analyses:
        own = analysis.inferences[index]
        se, own_dof = analysis.uncertainty.error(own.gradient / own.estimate.estimate)
        apart = se**2 + base_variance
        variance = np.maximum(apart - 2 * _covariance(own, base, place), 0)
        if analysis.fit.shared:
            dof = np.minimum(own_dof, base_dof)
        else:  # Welch and Satterthwaite
            dof = apart**2 / (se**4 / own_dof + base_variance**2 / base_dof)
        ratio = Estimate(f"{own.quantity.name}_ratio", own.estimate.estimate / base_value)
        factor = np.exp(critical_value(analysis.uncertainty.level, dof) * np.sqrt(variance))
        ratio.se[:], ratio.mc_error[:] = ratio.estimate * np.sqrt(variance), 0.0
        ratio.set_interval("wald", ratio.estimate / factor, ratio.estimate * factor)
        worst = np.maximum(own.estimate.verdict, base.estimate.verdict[place])
        ratio.remark(f"Over that of {reference}: below 1 is more potent.")
        parallelism.judge(ratio, analysis.fit.groups)
        ratio.caution(checks.INHERITED, "One of the two carries a caution.", worst == CAUTION)
        ratio.withhold(
            checks.INHERITED,
            "One of the two is not determined.",
            (worst == NOT_ESTIMABLE) | ~(factor < _WIDEST_FACTOR),
        )
        rows.add([ratio], analysis.fit.groups, rows.labels[analysis.fit.groups] != reference)
