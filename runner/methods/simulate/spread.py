"""How widely the inputs and outputs vary, which is no part of an estimate's precision."""

import numpy as np
import pandas as pd
from scipy import special

from runner.config.keys.parameters import Parameter
from runner.distributions.distribution import Distribution, empirical
from runner.execution import generator
from runner.formula.program import evaluate
from runner.formula.tree import find
from runner.methods.simulate.charts import as_written, outputs_of_interest
from runner.methods.simulate.simulation import Simulation
from runner.model.drawn import score_of
from runner.results.findings import KEPT_DRAWS


def output_spread(simulation: Simulation) -> pd.DataFrame:
    """From the draws that are kept. With no named output, it is what the statistics are of."""
    scenario, records = simulation.scenario, []
    outputs = scenario.outputs or {
        scenario.label(formula) or as_written(scenario, formula): formula
        for formula in outputs_of_interest(scenario)
    }
    for name, formula in outputs.items():
        values = pd.Series(simulation.waves.sample[formula]).replace([np.inf, -np.inf], np.nan)
        records.append((name, values.mean(), values.std(), *values.quantile([0.025, 0.5, 0.975])))
    return pd.DataFrame(records, columns=["name", "mean", "sd", "p2.5", "median", "p97.5"])


def _how_often(parameter: Parameter | None) -> str:
    if not (parameter and parameter.every):
        return "once"
    linked = f", autocorrelation {parameter.autocorrelation:g}" if parameter.autocorrelation else ""
    return f"every {parameter.every:g}{linked}"


def _law_of(name: str, simulation: Simulation) -> Distribution | None:
    """One that depends on other inputs is that of a sample. It has none if it follows time."""
    inputs, scenario = simulation.inputs, simulation.scenario
    if name not in inputs.renamed:
        return empirical(inputs.joint[name]) if name in inputs.joint else inputs.laws[name]
    formula, seed = scenario.model.scope.meanings[name], scenario.spec.seed
    values = inputs.random(seed, (0, 0, 1), KEPT_DRAWS)
    scores = special.ndtri((np.arange(KEPT_DRAWS) + 0.5) / KEPT_DRAWS)
    values |= {score_of(n): generator(seed, n).permutation(scores) for n in scenario.keyed}
    if formula.names <= values.keys() and not find("over_time", formula):
        return empirical(evaluate(formula, values))
    return None


def input_table(simulation: Simulation) -> pd.DataFrame:
    """What each distribution comes to, so that a misread argument shows."""
    inputs, model, rows = simulation.inputs, simulation.scenario.model, []
    z = np.linspace(-8, 8, 3201)
    weights = np.exp(-(z**2) / 2) / np.exp(-(z**2) / 2).sum()
    for name in (*inputs.joint, *model.unknowns):
        numbers = [np.nan] * 4
        if law := _law_of(name, simulation):
            mean = law.mean if law.mean is not None else weights @ law.from_normal(z)
            numbers = [mean, *law.from_uniform(np.array([0.05, 0.5, 0.95]))]
        described = inputs.descriptions.get(name, "draws_from")
        rows.append((name, described, *numbers, _how_often(model.parameters.get(name))))
    columns = ["name", "distribution", "mean", "p5", "median", "p95", "drawn"]
    return pd.DataFrame(rows, columns=columns)
