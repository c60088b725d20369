"""Each group's EC50 as a multiple of a reference group's."""

import numpy as np

from runner.errors import InputError, suggestion
from runner.inference.intervals import critical_value
from runner.methods.fit.batch import Batch
from runner.methods.fit.tables import Part, rows_of
from runner.model.quantities import Quantity
from runner.optimize.fit import Fitting
from runner.results.findings import CAUTION, NOT_ESTIMABLE, Estimate


def potency_index(quantities: list[Quantity]) -> int | None:
    names = [each.name.lower() for each in quantities]
    return next((names.index(n) for n in ("ec50", "ic50", "ed50", "dose50") if n in names), None)


def check_reference(reference: str, fitting: Fitting, quantities: list[Quantity]) -> None:
    labels = fitting.data.groups.labels[fitting.data.sizes > 0]
    if reference not in labels:
        hint = suggestion(reference, labels, "groups")
        raise InputError(f"reference: there is no group '{reference}' with data. {hint}")
    if potency_index(quantities) is None:
        raise InputError("reference: the model needs a parameter or quantity named ec50.")


def potency_ratios(
    fitting: Fitting, batches: list[Batch], index: int, reference: str
) -> list[Part]:
    """Wald intervals for the log ratio. Shared parameters make the two EC50s covary."""
    labels = fitting.data.groups.labels
    home = next(batch for batch in batches if reference in labels[batch.fit.groups])
    place = list(labels[home.fit.groups]).index(reference)
    base = home.inferences[index].estimate
    base_loadings = home.uncertainty.spread.loadings(home.inferences[index].gradient)[:, place]
    base_loadings = base_loadings / base.estimate[place]
    base_variance, base_dof = (base_loadings**2).sum(), home.uncertainty.dof[place]
    parts = []
    for batch in batches:
        own, uncertainty = batch.inferences[index], batch.uncertainty
        loadings = uncertainty.spread.loadings(own.gradient) / own.estimate.estimate
        own_variance = (loadings**2).sum(axis=0)
        variance = own_variance + base_variance
        if fitting.shared:
            common = slice(-uncertainty.spread.common, None)
            variance -= 2 * base_loadings[common] @ loadings[common]
            dof = np.minimum(uncertainty.dof, base_dof)
        else:  # Welch and Satterthwaite
            dof = variance**2 / (own_variance**2 / uncertainty.dof + base_variance**2 / base_dof)
        ratio = Estimate(f"{own.quantity.name}_ratio", own.estimate.estimate / base.estimate[place])
        factor = np.exp(critical_value(uncertainty.level, dof) * np.sqrt(variance))
        ratio.se[:], ratio.mc_error[:] = ratio.estimate * np.sqrt(variance), 0.0
        ratio.set_interval("wald", ratio.estimate / factor, ratio.estimate * factor)
        worst = np.maximum(own.estimate.verdict, base.verdict[place])
        ratio.remark(f"Over that of {reference}: below 1 is more potent.")
        ratio.caution("One of the two carries a caution.", worst == CAUTION)
        ratio.withhold(
            "One of the two is not determined.", (worst == NOT_ESTIMABLE) | ~(factor < 1e6)
        )
        parts.append(
            rows_of([ratio], labels, batch.fit.groups, labels[batch.fit.groups] != reference)
        )
    return parts
