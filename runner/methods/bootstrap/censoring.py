"""Statistics of censored readings: by Kaplan and Meier's method, or from a fitted distribution."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from runner.distributions.family import ABOVE, BELOW, EXACT, FAMILIES
from runner.distributions.fitting import maximum_likelihood
from runner.errors import InputError
from runner.execution.arrays import Array
from runner.formula.functions import TESTS
from runner.formula.reducers import CENTRE, QUANTILE, SUM
from runner.formula.tree import ONE, Node, apply, replace, rewrite, variable, walk
from runner.formula.user import PythonFunction
from runner.inference import checks
from runner.methods.bootstrap.fitted_law import LawFit, arguments_of, quantiles_of
from runner.methods.bootstrap.kaplan_meier import KaplanMeierQuantile, KaplanMeierSum
from runner.methods.bootstrap.resamples import Resample
from runner.model.scope import Scope
from runner.results.findings import Estimate

if TYPE_CHECKING:
    from runner.methods.bootstrap.statistics import Statistics

KAPLAN_MEIER_SUM, KAPLAN_MEIER_QUANTILE = KaplanMeierSum(), KaplanMeierQuantile()
_NODES, _WEIGHTS = special.roots_hermitenorm(19)
# Where the unplaced readings lie matters if it moves the estimate by this share of its error.
_NOTABLE_SHIFT = 0.5
_TAILS = {"less": BELOW, "less_equal": BELOW, "greater": ABOVE, "greater_equal": ABOVE}


def _row_names(formula: Node) -> set[str]:
    nodes = walk(formula, stop=lambda node: node.op == "reduce")
    return {node.value for node in nodes if node.op == "name"}


def _at(formula: Node, column: Node, values: Node) -> Node:
    """With other values in place of the column, but not inside its reducers."""
    inner = {node: node for node in walk(formula) if node.op == "reduce"}
    return replace(formula, inner | {column: values})


def _expectation(values: Array) -> Array:
    return (values @ _WEIGHTS / _WEIGHTS.sum())[..., None]


def _from_law(reducer: Node, column: Node, fit: Node) -> Node:
    condition, values, *constants = reducer.args
    count, family = Node("reduce", (condition, ONE), SUM), FAMILIES[fit.value.family]
    if (
        reducer.value is SUM
        and values.op in _TAILS
        and values.args[0] is column
        and not values.args[1].names
    ):
        names = arguments_of(fit) | {"x": values.args[1]}
        if not family.is_discrete:
            return count * apply("exp", family.log_tail(_TAILS[values.op], names))
    if family.is_discrete or any(node.op in TESTS for node in walk(values)):
        raise InputError(
            "with censored readings, the distribution must be continuous, and a test must be "
            "written like prob(x > 5). Or leave out distribution, for Kaplan-Meier estimates."
        )
    if reducer.value is SUM:
        at_nodes = _at(values, column, quantiles_of(fit, *special.ndtr(_NODES)))
        return count * Node("user", (at_nodes,), PythonFunction("mean", _expectation))
    p = constants[0].value
    either = (_at(values, column, quantiles_of(fit, each)) for each in (p, 1 - p))
    return apply("maximum" if p > 0.5 else "minimum", *either)


def allowing_for_censoring(statistic: Node, scope: Scope, distribution: str | None) -> Node:
    def allowing(node: Node) -> Node:
        if node.op != "reduce" or node.value is CENTRE:
            return node
        condition, *arguments = node.args
        if tested := [name for name in sorted(condition.names) if scope.side_of(name)]:
            raise InputError(f"'{tested[0]}' has censored readings, so it cannot pick out rows.")
        names = sorted(set().union(*map(_row_names, arguments)))
        found = [(name, side) for name in names if (side := scope.side_of(name))]
        if not found:
            return node
        (name, side), column = found[0], variable(found[0][0])
        is_law = isinstance(node.value, LawFit) and arguments[0] is column
        if len(names) > 1 or not (is_law or node.value in (SUM, QUANTILE)):
            raise InputError(
                f"'{name}' has censored readings. Means, moments and quantiles of it alone allow "
                "for those; to relate it to other columns, make it the response of a model."
            )
        if is_law and node.value.threshold is not None:
            raise InputError(f"'{name}' has censored readings, which threshold cannot allow for.")
        if distribution:
            sides = tuple(each for each in (BELOW, ABOVE) if each in scope.values(side.value))
            law = LawFit(maximum_likelihood(distribution, sides).family.name, sides)
            fit = Node("reduce", (condition, column, side), law)
            return fit if is_law else _from_law(node, column, fit)
        reducer = KAPLAN_MEIER_SUM if node.value is SUM else KAPLAN_MEIER_QUANTILE
        return Node("reduce", (condition, arguments[0], column, side, *arguments[1:]), reducer)

    return rewrite(statistic, allowing)


def judge_censoring(estimate: Estimate, sample: Statistics, quantity: int) -> None:
    """Kaplan-Meier cannot place readings beyond the outermost exact one, and takes the limit."""
    formula, moved = sample.formulas[estimate.name], sample.values.copy()
    reducers = [n for n in walk(formula) if n.value in (KAPLAN_MEIER_SUM, KAPLAN_MEIER_QUANTILE)]
    if not reducers:
        return
    pairs = {(node.args[2].value, node.args[3].value) for node in reducers}
    limits = {}
    for column, side in pairs:
        values, sides = moved[sample.columns.index(column)], sample.inputs[side]
        exact = np.append(values[sides == EXACT], np.nan)
        low = (sides == BELOW) & ~(values > np.fmin.reduce(exact))
        high = (sides == ABOVE) & ~(values < np.fmax.reduce(exact))
        limits = {BELOW: values[low].max(initial=-np.inf), ABOVE: values[high].min(initial=np.inf)}
        values[low] -= 0.9 * np.abs(values[low])
        values[high] += np.abs(values[high])
    other = sample.evaluate(Resample(values=moved[:, None])).estimates[quantity, 0]
    advice = "Name a distribution, to estimate what lies beyond the limit."
    if (
        formula is reducers[0]
        and formula.value == KAPLAN_MEIER_QUANTILE
        and formula.args[1] is formula.args[2]
    ):
        below, above = estimate.ci_low <= limits[BELOW], estimate.ci_high >= limits[ABOVE]
        estimate.ci_high[below], estimate.ci_low[above] = (
            np.maximum(estimate.ci_high, limits[BELOW])[below],
            np.minimum(estimate.ci_low, limits[ABOVE])[above],
        )
        estimate.ci_low[below], estimate.ci_high[above] = np.nan, np.nan
        estimate.withhold(
            checks.CENSORING,
            f"It lies among the censored readings. {advice}",
            other != estimate.estimate,
            keep_bounds=True,
        )
        estimate.caution(
            checks.CENSORING,
            f"Its interval runs into the censored readings. {advice}",
            below | above,
        )
        return
    estimate.caution(
        checks.CENSORING,
        "So many readings lie beyond the outermost limit that it matters where; they were taken "
        "to "
        f"be at it. {advice}",
        ~(np.abs(other - estimate.estimate) <= _NOTABLE_SHIFT * np.nan_to_num(estimate.se)),
    )
