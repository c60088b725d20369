"""How widely the outputs vary, which is no part of an estimate's precision."""

import numpy as np
import pandas as pd

from runner.methods.simulate.charts import outputs_of_interest
from runner.methods.simulate.simulation import Simulation


def output_spread(simulation: Simulation) -> pd.DataFrame:
    """From the draws that are kept. With no named output, it is what the statistics are of."""
    scenario, records = simulation.scenario, []
    outputs = scenario.outputs or {
        scenario.label(formula) or f"output {number}": formula
        for number, formula in enumerate(outputs_of_interest(scenario), start=1)
    }
    for name, formula in outputs.items():
        values = pd.Series(simulation.waves.sample[formula]).replace([np.inf, -np.inf], np.nan)
        records.append((name, values.mean(), values.std(), *values.quantile([0.025, 0.5, 0.975])))
    return pd.DataFrame(records, columns=["name", "mean", "sd", "p2.5", "median", "p97.5"])
