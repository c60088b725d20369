"""The sentences that say how a fit was made."""

from collections.abc import Sequence

from runner.config.keys.fit import FitSpec
from runner.errors import counted
from runner.inference.analysis import Analysis
from runner.model.noise import MU
from runner.model.statistical import StatisticalModel


def _criterion(spec: FitSpec, model: StatisticalModel) -> str:
    noise = model.noise
    if spec.loss != "squared":
        criterion = f"M-estimation with the {spec.loss} loss (Huber 1981)"
    elif noise.is_least_squares:
        criterion = "least squares"
    else:
        criterion = f"maximum likelihood, with {noise.description} noise"
    if noise.is_least_squares and noise.on_logs:
        criterion += " on the logarithms (a lognormal likelihood)"
    if spec.sigma:
        criterion += f", with {'known errors' if noise.is_absolute else 'errors'} {spec.sigma}"
    if spec.weights:
        criterion += f", with weights {spec.weights}"
    if noise.is_least_squares and MU.value in noise.stated.names:
        criterion += ", updated until they settled"
    return criterion


def _search(spec: FitSpec, model: StatisticalModel, analyses: Sequence[Analysis]) -> list[str]:
    draws = max(int(each.fit.solution.history[-1].draws.max()) for each in analyses)
    size = f"{counted(spec.replicates, 'replicate')} of {counted(draws, 'draw')}"
    if spec.rounds:
        size += f", narrowed {counted(spec.rounds, 'time')}"
    if not spec.polish:
        return [f"The estimate is the best draw of a uniform random search ({size})."]
    if draws == 1:
        return []
    how = "on Fisher's scoring equations"
    if model.noise.is_least_squares:
        how = "with linear parameters solved exactly (Golub and Pereyra 1973)"
    return [
        f"A space-filling random search ({size}) gave starts in distinct basins, which were "
        f"polished by the Levenberg-Marquardt method (Moré 1978) {how}."
    ]


def _errors(spec: FitSpec, model: StatisticalModel, analyses: Sequence[Analysis]) -> list[str]:
    source = "the exact Jacobian" if model.noise.is_least_squares else "the information matrix"
    if spec.cluster_column:
        sentences = [
            f"Standard errors are from the linearised jackknife over {spec.cluster_column}, with "
            "Student t intervals."
        ]
    elif any(each.profile is not None for analysis in analyses for each in analysis.inferences):
        sentences = [
            f"Standard errors are from {source}, and intervals from the profile likelihood "
            "(Bates and Watts 1988)."
        ]
    else:
        sentences = [f"Standard errors and Wald intervals are from {source}."]
    if not spec.cluster_column and any(each.uncertainty.scatter for each in analyses):
        sentences.append(
            "They allow for scatter that departs from the stated noise, by a sandwich covariance "
            "averaged over variance functions."
        )
    if any(each.uncertainty.serial and each.uncertainty.scatter for each in analyses):
        sentences.append("They allow for serial dependence, averaged over autoregressive spectra.")
    if any(each.uncertainty.controls for each in analyses):
        sentences.append("They include the error of the control means.")
    return sentences


def describe(spec: FitSpec, model: StatisticalModel, analyses: Sequence[Analysis]) -> list[str]:
    data = model.data
    scope = f" in {counted(len(data.groups), 'group')}" if spec.group else ""
    sentences = [
        f"The model was fitted to {counted(len(data.y), 'row')}{scope} by "
        f"{_criterion(spec, model)}.",
        *_search(spec, model, analyses),
    ]
    if spec.shared:
        sentences.append(f"All groups share {', '.join(spec.shared)} and one noise.")
    return sentences + _errors(spec, model, analyses)
