"""The models of `compare`, and what their comparison means for the verdict."""

from dataclasses import replace

import numpy as np
import pandas as pd

from runner.config.keys.fit import Alternative, FitSpec
from runner.errors import InputError, located
from runner.inference import checks
from runner.inference.analysis import Analysis
from runner.inference.comparison import MAIN, SEPARATE
from runner.model.equations import Equations
from runner.model.problem import Problem
from runner.model.statistical import StatisticalModel, compile_model


def rival_models(problem: Problem[FitSpec], main: StatisticalModel) -> dict[str, StatisticalModel]:
    spec, rivals = problem.spec, {}
    if main.shared_names and spec.loss == "squared":
        rivals[SEPARATE] = main.separate()
    if spec.compare and spec.loss != "squared":
        raise InputError("compare: the F test and AICc need loss: squared.")
    for name, alternative in spec.compare.items():
        with located(f"compare.{name}"):
            rivals[name] = _rival(problem, main, alternative)
    return rivals


def _rival(
    problem: Problem[FitSpec], main: StatisticalModel, alternative: Alternative
) -> StatisticalModel:
    spec = problem.spec
    lines, parameters = alternative.model or spec.model, spec.parameters | alternative.parameters
    functions = problem.equations.scope.functions
    equations = Equations(lines, parameters, problem.table, functions, is_fitted=True)
    known = {*equations.unknowns, *equations.by_label.keys() & equations.scope.used}
    inherited = [name for name in spec.shared if name in known]
    shared = inherited if alternative.shared is None else alternative.shared
    own = spec.model_copy(update={"shared": shared, "bmd": []})
    rival = compile_model(replace(problem, spec=own, equations=equations))
    if unused := alternative.parameters.keys() & set(equations.unused):
        raise InputError(f"the model has no parameter '{min(unused)}'.")
    if not np.array_equal(rival.data.y, main.data.y):
        raise InputError("models can only be compared on the same response and the same rows.")
    return rival


def judge_choice(table: pd.DataFrame, model: StatisticalModel, analyses: list[Analysis]) -> None:
    """Caution the main model where a named rival has a far lower AICc, or a test rejects it."""
    main = table[table["model"] == MAIN].set_index("group")
    rivals = table[~table["model"].isin([MAIN, SEPARATE])]
    own = main.loc[rivals["group"]].set_axis(rivals.index)
    rejects = (rivals["parameters"] > own["parameters"]) & (
        rivals["p_value"] < checks.SHARING.threshold
    )
    better = rivals[rejects | (own["aicc"] - rivals["aicc"] > checks.BEST_MODEL.threshold)]
    best = better.sort_values("aicc").groupby("group")["model"].first()
    for analysis in analyses:
        labels = model.data.groups.labels[analysis.fit.groups]
        names = best.reindex(labels if len(main) > 1 else [main.index[0]] * len(labels))
        notes = ("The model '" + names + "' fits clearly better; see the comparison.").to_numpy(
            object
        )
        for each in analysis.inferences:
            each.estimate.caution(checks.BEST_MODEL, notes, names.notna().to_numpy())
