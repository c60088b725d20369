"""Posterior summaries, with verdicts on the chains."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from runner.execution.arrays import Array
from runner.methods.mcmc.chains import LEAST_EFFECTIVE, MOST_R_HAT, Chains, has_mixed
from runner.methods.mcmc.diagnostics import Diagnosis, diagnose
from runner.methods.mcmc.start import Target
from runner.model.quantities import Quantity
from runner.results.findings import Estimate


@dataclass(frozen=True)
class Marginal:
    group: int
    estimate: Estimate
    # By chain and step.
    draws: Array
    diagnosis: Diagnosis
    prior: str = ""


def _summarized(
    name: str, draws: Array, diagnosis: Diagnosis, level: float, mixed: bool
) -> Estimate:
    low, lower, median, upper, high = np.quantile(
        draws, [(1 - level) / 2, 0.25, 0.5, 0.75, (1 + level) / 2]
    )
    estimate = Estimate(name, draws.mean())
    estimate.set_interval("credible", low, high)
    estimate.se[:] = draws.std(ddof=1)
    estimate.mc_error[:] = estimate.se / np.sqrt(diagnosis.ess_mean)
    if not lower <= estimate.estimate[0] <= upper:
        estimate.estimate[:], estimate.mc_error[:] = (
            median,
            (upper - lower) / np.sqrt(diagnosis.ess_bulk),
        )
        estimate.remark("The posterior is so skewed that its median is given, not its mean.")
    estimate.withhold("It has no finite value in some of the draws.", ~np.isfinite(draws).all())
    if np.ptp(draws) and not has_mixed(diagnosis):
        estimate.caution(
            f"The chains have not mixed: R-hat is {diagnosis.r_hat:.3f} (wanted: {MOST_R_HAT} or "
            "less) and the "
            f"effective sample size {min(diagnosis.ess_bulk, diagnosis.ess_tail):.0f} (wanted: "
            f"{LEAST_EFFECTIVE}). "
            "Raise N, or narrow the priors."
        )
    elif not mixed:
        estimate.caution("The chains have not mixed in another parameter.")
    return estimate


def _judge(estimate: Estimate, quantity: Quantity, target: Target, z: Array) -> None:
    gradient = quantity.gradient(target.best)
    estimate.withhold(
        "Not identifiable: with flat priors, other values fit exactly as well. Give it a range "
        "or a distribution.",
        target.improper.is_undetermined(gradient),
    )
    if target.rival is not None:
        best, rival = (quantity.at(each)[0] for each in (target.best, target.rival))
        own = abs(best - rival) > 5 * target.spread.standard_error(gradient)[0]
        where = f", near {best:.4g} and {rival:.4g}" if own else " in some parameters"
        estimate.caution(
            f"The posterior has rival modes{where}, and may have more. Narrow the priors to one."
        )
    for (name, prior), row in zip(target.posterior.priors.items(), z, strict=True):
        if name in quantity.formula.names and prior.law and not prior.parameter.dist:
            # In its own units, does the posterior still have height at an end of the range?
            shares = special.ndtr(row)
            pressed = (
                max(np.mean(edge < 0.1 * shares.std()) for edge in (shares, 1 - shares)) > 0.004
            )
            if prior.automatic:
                estimate.caution(
                    "The data do not bound it, so it rests on a prior range taken from the data. "
                    "State a prior.",
                    pressed,
                )
            else:
                estimate.remark(
                    "The posterior reaches an end of the prior range.",
                    pressed and quantity.is_parameter,
                )


def _conflicts(target: Target, z: Array) -> list[str]:
    return [
        f"The data and the prior of {name} conflict: the posterior lies far out in its tail."
        for (name, prior), row in zip(target.posterior.priors.items(), z, strict=True)
        if abs(row.mean()) > 4 and prior.parameter.dist
    ]


def marginals(target: Target, chains: Chains, level: float) -> list[Marginal]:
    posterior, size = target.posterior, len(target.best)
    natural = posterior.natural(chains.draws)
    point, names = posterior.coordinates.working(natural[:size]), list(posterior.priors)
    mixed, found = all(map(has_mixed, chains.diagnoses)), []
    for group, quantity in target.quantities:
        draws, place = quantity.at(point), names.index(min(quantity.formula.names))
        diagnosis = chains.diagnoses[place] if quantity.is_parameter else diagnose(draws)
        estimate = _summarized(quantity.name, draws, diagnosis, level, mixed)
        _judge(estimate, quantity, target, chains.draws)
        prior = str(posterior.priors[names[place]]) if quantity.is_parameter else ""
        found.append(Marginal(group, estimate, draws, diagnosis, prior))
    for name, draws, diagnosis in list(zip(names, natural, chains.diagnoses, strict=True))[size:]:
        estimate = _summarized(name, draws, diagnosis, level, mixed)
        found.append(
            Marginal(target.group, estimate, draws, diagnosis, str(posterior.priors[name]))
        )
    for caution in (*target.cautions, *_conflicts(target, chains.draws)):
        for each in found:
            each.estimate.caution(caution)
    return found
