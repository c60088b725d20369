"""Posterior summaries, with verdicts on the chains."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from runner.execution.arrays import Array
from runner.inference import checks
from runner.inference.analysis import Entry
from runner.methods.mcmc.chains import LEAST_EFFECTIVE, MOST_R_HAT, Chains, has_mixed
from runner.methods.mcmc.diagnostics import Diagnosis, diagnose
from runner.methods.mcmc.start import DISTINCT_MODES, Target
from runner.model.priors import Prior
from runner.model.quantities import Quantity
from runner.results.checklist import PASSED
from runner.results.findings import Estimate
from runner.results.rows import SHARED

# The share of draws within a tenth of an SD of an end, which a normal's tail has 2 SDs out.
_PRESSED = 0.004
# A valley is under this share of the peaks on both sides, each with so much of all the draws.
_VALLEY, _LEAST_MODE = 0.3, 0.002


@dataclass(frozen=True)
class Marginal:
    group: int
    estimate: Estimate
    # By chain and step.
    draws: Array
    diagnosis: Diagnosis
    prior: str = ""

    def without_draws(self) -> "Marginal":
        """With just their median, for a table."""
        return replace(self, draws=np.median(self.draws, keepdims=True))


def summarized(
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
    estimate.withhold(
        checks.FINITE, "It has no finite value in some of the draws.", ~np.isfinite(draws).all()
    )
    estimate.record(checks.MIXING, PASSED)
    if np.ptp(draws) and not has_mixed(diagnosis):
        estimate.caution(
            checks.MIXING,
            f"The chains have not mixed: R-hat is {diagnosis.r_hat:.3f} (wanted: {MOST_R_HAT} or "
            "less) and the "
            f"effective sample size {min(diagnosis.ess_bulk, diagnosis.ess_tail):.0f} (wanted: "
            f"{LEAST_EFFECTIVE}). "
            "Raise N, or narrow the priors.",
        )
    elif not mixed:
        estimate.caution(checks.MIXING, "The chains have not mixed in another parameter.")
    return estimate


def _is_pressed(prior: Prior, z: Array, limits: tuple[float, float]) -> bool:
    """Whether the posterior still has height at an end of the range, other than a natural one."""
    shares, ends = special.ndtr(z), prior.parameter.bounded_range or ()
    gaps = [gap for gap, end in zip((shares, 1 - shares), ends, strict=True) if end not in limits]
    return any(np.mean(gap < 0.1 * shares.std()) > _PRESSED for gap in gaps)


def _has_two_modes(target: Target, points: Array) -> bool:
    """Whether, in some parameter, the draws thin out between the best fit and its rival.

    Two minima of the fit may lie on one ridge, or the priors may have ruled one out.
    """
    assert target.rival is not None
    for draws, best, rival in zip(points[:, 0], target.best[:, 0], target.rival[:, 0], strict=True):
        way = (draws.ravel() - best) / (rival - best)
        counts = np.histogram(way[np.isfinite(way)], np.linspace(-0.25, 1.25, 13))[0]
        sides = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
        if ((counts < _VALLEY * sides) & (sides > _LEAST_MODE * draws.size)).any():
            return True
    return False


def _judge(estimate: Estimate, entry: Entry, target: Target, z: Array, has_modes: bool) -> None:
    quantity, posterior, gradient = entry.quantity, target.posterior, target.gradient(entry)
    estimate.withhold(
        checks.IDENTIFIABLE,
        "Not identifiable: with flat priors, other values fit exactly as well. Give it a range "
        "or a distribution.",
        target.improper.is_undetermined(gradient),
    )
    estimate.record(checks.SINGLE_MINIMUM, PASSED)
    estimate.record(checks.PRIOR, PASSED)
    if target.rival is not None and has_modes:
        best, rival = (quantity.at(each)[0] for each in (target.best, target.rival))
        own = abs(best - rival) > DISTINCT_MODES * target.covariance.standard_error(gradient)[0]
        where = f", near {best:.4g} and {rival:.4g}" if own else " in some parameters"
        estimate.caution(
            checks.SINGLE_MINIMUM,
            f"The posterior has rival modes{where}, and may have more. Narrow the priors to one.",
        )
    for place in posterior.places[
        list(posterior.layout.places(quantity.formula.names)), entry.curve
    ]:
        judge_prior(estimate, posterior.priors[place], z[place], posterior.limits, quantity)


def judge_prior(
    estimate: Estimate, prior: Prior, z: Array, limits: tuple[float, float], quantity: Quantity
) -> None:
    if not (prior.law and not prior.parameter.dist and _is_pressed(prior, z, limits)):
        return
    if prior.automatic:
        estimate.caution(
            checks.PRIOR,
            "The data do not bound it, so it rests on a prior range taken from the data. State a "
            "prior.",
        )
    elif quantity.is_parameter:
        estimate.remark("The posterior reaches an end of the prior range.")


def conflicts(names: Sequence[str], priors: Sequence[Prior], z: Array) -> list[str]:
    notes = (
        f"The data and the prior of {name} conflict: the posterior lies far out in its tail."
        for name, prior, row in zip(names, priors, z, strict=True)
        if abs(row.mean()) > checks.PRIOR.threshold and prior.parameter.dist
    )
    return list(dict.fromkeys(notes))


def sampled_points(target: Target, natural: Array, seed: int) -> Array:
    """By parameter, curve and draw, with the errors that the posterior takes as known added."""
    point = target.posterior.point(natural.reshape(len(natural), -1))
    if target.lengthening is not None:
        centre = np.median(point, axis=2, keepdims=True)
        point = centre + (point - centre) * target.lengthening[:, :, None]
    if target.control_errors is not None:
        point = point + target.control_errors.draw(seed, point.shape[2])
    if target.lengthening is not None or target.control_errors is not None:
        point = target.posterior.layout.clipped(point)
    return point.reshape(*point.shape[:2], *natural.shape[1:])


def marginals(target: Target, chains: Chains, level: float, seed: int) -> list[Marginal]:
    posterior = target.posterior
    natural = posterior.natural(chains.draws)
    points = sampled_points(target, natural, seed)
    mixed, found = all(map(has_mixed, chains.diagnoses)), []
    has_modes = target.rival is not None and _has_two_modes(target, points)
    for entry in target.entries:
        quantity, prior = entry.quantity, ""
        draws = quantity.at(points[:, entry.curve])
        if quantity.is_parameter:
            place = posterior.places[posterior.layout.names.index(quantity.name), entry.curve]
            diagnosis, prior = chains.diagnoses[place], str(posterior.priors[place])
        else:
            diagnosis = diagnose(draws)
        estimate = summarized(quantity.name, draws, diagnosis, level, mixed)
        _judge(estimate, entry, target, chains.draws, has_modes)
        estimate.adopt(entry.suitability)
        found.append(Marginal(entry.group, estimate, draws, diagnosis, prior))
    group = SHARED if posterior.layout.shared else int(target.groups[0])
    for name, draws in posterior.scales(natural).items():
        place = posterior.names.index(name)
        estimate = summarized(name, draws, chains.diagnoses[place], level, mixed)
        found.append(
            Marginal(group, estimate, draws, chains.diagnoses[place], str(posterior.priors[place]))
        )
    for caution in conflicts(posterior.names, posterior.priors, chains.draws):
        for each in found:
            each.estimate.caution(checks.PRIOR, caution)
    return found
