"""Factors that make up for a distant origin, as A does in A*exp(r*year)."""

from dataclasses import replace

import numpy as np

from runner.config.keys.parameters import Parameter
from runner.formula.tree import ZERO, Node, apply, number, substitute, variable, walk
from runner.model.layout import ParameterLayout
from runner.model.statistical import StatisticalModel

# A column lies far from its origin if that is this many times its range away.
_FAR = 3.0


def _factors(node: Node, power: int = 1) -> list[tuple[Node, int]]:
    """Of a product, each with 1 or, for a divisor, -1."""
    if node.op in ("multiply", "negative"):
        return [factor for each in node.args for factor in _factors(each, power)]
    if node.op == "divide":
        return _factors(node.args[0], power) + _factors(node.args[1], -power)
    return [(node, power)]


def _exponent(node: Node) -> Node:
    if node.op == "power":
        return node.args[1] * apply("log", node.args[0])
    return node.args[0] if node.op == "exp" else ZERO


def _is_free(parameter: Parameter | None) -> bool:
    return parameter in (Parameter(), Parameter(min=0))


def factors_of_exponentials(model: StatisticalModel) -> dict[str, Node]:
    """Free parameters that multiply an exponential of such a column.

    With each, the logarithm of the value that makes the product 1 in the middle of the data.
    """
    columns, found = model.data.columns, {}
    far = {name for name, x in columns.items() if np.abs(x).min() > _FAR * np.ptp(x) > 0}
    if model.priors or not far:
        return {}
    middle = {name: number(float(x.mean())) for name, x in columns.items()}
    for factors in map(_factors, walk(model.data.predicted)):
        logs = [_exponent(each) * power for each, power in factors if _exponent(each).names & far]
        for each, power in factors if logs else ():
            if each.op == "name" and _is_free(model.parameters.get(each.value)):
                found[each.value] = substitute(sum(logs, ZERO) * -power, middle)
    return found


def on_log_scale(model: StatisticalModel, centres: dict[str, Node]) -> StatisticalModel:
    """With these parameters positive, and searched round those logarithms."""
    parameters = {**model.parameters, **dict.fromkeys(centres, Parameter(scale="log"))}
    logs = ParameterLayout.of(parameters)
    layout = replace(model.layout, logged=logs.logged, lower=logs.lower, upper=logs.upper)

    def change(formula: Node) -> Node:
        return substitute(formula, {name: apply("exp", variable(name)) for name in centres})

    return replace(
        model,
        layout=layout,
        parameters=parameters,
        search_centres={name: layout.formula(each) for name, each in centres.items()},
        prediction=change(model.prediction),
        noise=model.noise.mapped(change),
        quantities=tuple(
            replace(each, layout=layout, formula=change(each.formula), applies=change(each.applies))
            for each in model.quantities
        ),
    )
