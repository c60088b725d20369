"""Factors that make up for a distant origin, as A does in A*exp(r*year)."""

from dataclasses import replace

import numpy as np

from runner.config.keys.parameters import Parameter
from runner.formula.tree import Node, apply, substitute, variable, walk
from runner.model.layout import ParameterLayout
from runner.model.statistical import StatisticalModel

# A column lies far from its origin if that is this many times its range away.
_FAR = 3.0
_ANY_SIZE = Parameter(range=(1e-250, 1e250), scale="log")


def _factors(node: Node) -> list[Node]:
    if node.op in ("multiply", "divide", "negative"):
        return [factor for each in node.args for factor in _factors(each)]
    return [node]


def factors_of_exponentials(model: StatisticalModel) -> list[str]:
    """The free parameters that multiply an exponential of such a column."""
    columns, found = model.data.columns, set()
    far = {name for name, x in columns.items() if np.abs(x).min() > _FAR * np.ptp(x) > 0}
    for node in walk(model.data.predicted) if far and not model.priors else ():
        factors = _factors(node)
        if any(each.op in ("exp", "power") and each.args[-1].names & far for each in factors):
            found |= {each.value for each in factors if each.op == "name"}
    return [
        name
        for name, given in model.parameters.items()
        if name in found
        and given.model_copy(update={"min": -np.inf}) == Parameter()
        and given.min <= 0
    ]


def on_log_scale(model: StatisticalModel, names: list[str]) -> StatisticalModel:
    """With these parameters positive, and searched over every size."""
    parameters = {**model.parameters, **dict.fromkeys(names, _ANY_SIZE)}
    logs = ParameterLayout.of(parameters)
    layout = replace(model.layout, logged=logs.logged, lower=logs.lower, upper=logs.upper)

    def change(formula: Node) -> Node:
        return substitute(formula, {name: apply("exp", variable(name)) for name in names})

    return replace(
        model,
        layout=layout,
        parameters=parameters,
        prediction=change(model.prediction),
        noise=model.noise.mapped(change),
        quantities=tuple(
            replace(each, layout=layout, formula=change(each.formula), applies=change(each.applies))
            for each in model.quantities
        ),
    )
