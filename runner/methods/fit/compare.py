"""Compare models by AICc and, where one is a special case of the other, by the F test."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from runner.config.keys.fit import Alternative, FitSpec
from runner.errors import InputError
from runner.execution import Executor
from runner.execution.arrays import Array
from runner.model.equations import Equations
from runner.model.observations import observations
from runner.model.problem import Problem
from runner.model.rows import Groups
from runner.model.scope import located
from runner.optimize.fit import Fit, Fitting

MAIN = "main"


def rival_fittings(
    problem: Problem[FitSpec], main: Fitting, *labelled_by: Groups
) -> dict[str, Fitting]:
    spec, rivals = problem.spec, {}
    if main.shared and spec.loss == "squared":
        rivals["separate"] = replace(main, shared_names=())
    if spec.compare and spec.loss != "squared":
        raise InputError("compare: the F test and AICc need loss: squared.")
    for name, alternative in spec.compare.items():
        with located(f"compare.{name}"):
            rivals[name] = _rival(problem, main, alternative, labelled_by)
    return rivals


def _rival(
    problem: Problem[FitSpec],
    main: Fitting,
    alternative: Alternative,
    labelled_by: tuple[Groups, ...],
) -> Fitting:
    spec = problem.spec
    lines, parameters = alternative.model or spec.model, spec.parameters | alternative.parameters
    model = Equations(lines, parameters, problem.table, problem.equations.scope.functions)
    for name in alternative.parameters.keys() & set(model.unused):
        raise InputError(f"the model has no parameter '{name}'.")
    data = observations(replace(problem, equations=model), *labelled_by)
    if not np.array_equal(data.y, main.data.y):
        raise InputError("models can only be compared on the same response and the same rows.")
    inherited = [name for name in spec.shared if name in model.unknowns]
    shared = inherited if alternative.shared is None else alternative.shared
    return replace(main, model=model, data=data, shared_names=shared)


@dataclass(frozen=True)
class _Score:
    fitting: Fitting
    # By group; or, when any of the models shares parameters, for all groups together.
    sse: Array
    unknowns: Array
    fitted: Array


def _score(fitting: Fitting, fits: list[Fit], pooled: bool) -> _Score:
    sse, unknowns = np.zeros((2, len(fitting.data.groups)))
    fitted = np.empty(len(fitting.data.y))
    for fit in fits:
        sse[fit.groups] = fit.solution.best.cost
        unknowns[fit.groups] = fit.unknowns / (len(fit.groups) if fit.shared else 1)
        fitting.place_fitted(fit, fitted)
    if pooled:
        sse, unknowns = sse.sum(keepdims=True), unknowns.sum(keepdims=True).round()
    return _Score(fitting, sse, unknowns, fitted)


def _is_special_case(small: _Score, large: _Score, pooled: bool, executor: Executor) -> Array:
    """Whether the larger model can reproduce the smaller one's curve."""
    if small.fitting.model is large.fitting.model:
        return np.array(set(large.fitting.shared) <= set(small.fitting.shared))
    data = replace(large.fitting.data, y=np.nan_to_num(small.fitted))
    imitation = replace(large.fitting, data=data)
    misfit = _score(imitation, list(imitation.map(imitation.fit, executor)), pooled).sse
    return np.asarray(misfit <= 1e-7 * small.sse)


def comparison(
    main: Fitting, fits: list[Fit], rivals: dict[str, Fitting], executor: Executor
) -> pd.DataFrame:
    pooled = any(fitting.shared for fitting in (main, *rivals.values()))
    scores = {MAIN: _score(main, fits, pooled)} | {
        name: _score(fitting, list(fitting.map(fitting.fit, executor)), pooled)
        for name, fitting in rivals.items()
    }
    rows = np.array([len(main.data.y)]) if pooled else main.data.sizes
    tables = []
    for name, score in scores.items():
        columns = {"group": [""] if pooled else main.data.groups.labels, "model": name}
        columns |= {"parameters": score.unknowns.astype(int), "sse": score.sse}
        columns["aicc"] = _aicc(score, rows)
        columns["f"], columns["p_value"] = _f_test(scores[MAIN], score, rows, pooled, executor)
        tables.append(pd.DataFrame(columns))
    table = pd.concat(tables).sort_index(kind="stable")
    table.insert(5, "delta_aicc", table["aicc"] - table.groupby(level=0)["aicc"].transform("min"))
    support = np.exp(-table["delta_aicc"] / 2)
    table.insert(6, "akaike_weight", support / support.groupby(level=0).transform("sum"))
    return table.reset_index(drop=True)


def _aicc(score: _Score, rows: Array) -> Array:
    known = score.fitting.known_errors
    count = score.unknowns + (not known)
    deviance = score.sse if known else rows * np.log(score.sse / rows)
    penalty = 2 * count if known else 2 * count * rows / (rows - count - 1)
    return np.where(known | (rows > count + 1), deviance + penalty, np.nan)


def _f_test(main: _Score, other: _Score, rows: Array, pooled: bool, executor: Executor) -> Array:
    result = np.full((2, len(rows)), np.nan)
    for small, large in ((main, other), (other, main)):
        extra, dof = large.unknowns - small.unknowns, rows - large.unknowns
        testable = (extra > 0) & (dof > 0)
        if testable.any():
            testable &= _is_special_case(small, large, pooled, executor)
            known = large.fitting.known_errors
            ratio = np.maximum(small.sse - large.sse, 0) / extra / (1 if known else large.sse / dof)
            tail = (
                special.chdtrc(extra, ratio * extra) if known else special.fdtrc(extra, dof, ratio)
            )
            result[:, testable] = np.array([ratio, tail])[:, testable]
    return result
