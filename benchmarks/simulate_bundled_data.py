"""Write the simulated tables in experiments/. Run it from the repository's root."""

from pathlib import Path

import numpy as np
import pandas as pd


def survey(random: np.random.Generator) -> pd.DataFrame:
    drinks = np.round(random.gamma(0.8, 9.0, 400))
    expected = 2.3 + 0.55 * drinks
    hours = np.round(random.gamma(expected / 2.5, 2.5))
    return pd.DataFrame({"drinks": drinks, "partyHr": hours}).astype(int)


def coin(random: np.random.Generator) -> pd.DataFrame:
    return pd.DataFrame({"flip": np.arange(1, 51), "heads": random.binomial(1, 0.6, 50)})


def plate(random: np.random.Generator) -> pd.DataFrame:
    """Two plates with their own gain. One compound is inactive, and one too weak for its doses."""
    doses = np.repeat(10.0 ** np.arange(-9, -4.9, 0.5), 2)
    potencies = {
        "P1": {"reference": 1e-7, "A": 2e-8, "B": 6e-7, "inactive": np.inf},
        "P2": {"C": 8e-9, "D": 3e-7, "E": 1.5e-7, "weak": 4e-5},
    }
    wells = []
    for (name, compounds), gain in zip(potencies.items(), (1800, 2400), strict=True):
        rows = [("vehicle", np.nan, 1.0)] * 12 + [("blank", np.nan, 0.0)] * 12
        for compound, ic50 in compounds.items():
            slope = random.uniform(0.9, 1.4)
            rows += [(compound, dose, 1 / (1 + (dose / ic50) ** slope)) for dose in doses]
        for compound, dose, share in rows:
            signal = round(200 + gain * (share + random.normal(0, 0.03)))
            wells.append((name, compound, float(f"{dose:.3g}"), signal))
    return pd.DataFrame(wells, columns=["plate", "compound", "dose", "signal"])


if __name__ == "__main__":
    for seed, simulate in enumerate((survey, coin, plate)):
        path = Path("experiments") / f"simulated_{simulate.__name__}.csv"
        simulate(np.random.default_rng(seed)).to_csv(path, index=False, lineterminator="\n")
