"""Intervals for the EC50 and slope of simulated Hill curves."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

import runner


@dataclass(frozen=True)
class Case:
    repeats: int = 3
    ec50: float = 10.0
    noise: float = 5.0
    height: float = 100.0
    # The spread of log EC50 between subjects, and the share of rows that are wild.
    between: float = 0.0
    wild: float = 0.0
    settings: dict = field(default_factory=dict)

    def __call__(self, random: np.random.Generator, seed: int, peers: bool) -> dict[str, float]:
        subject = np.repeat(np.arange(self.repeats), 8)
        dose = np.tile(np.geomspace(0.3, 1000, 8), self.repeats)
        ec50 = self.ec50 * np.exp(self.between * random.standard_normal(self.repeats))[subject]
        errors = self.noise * random.standard_normal(dose.size)
        errors *= np.where(random.random(dose.size) < self.wild, 8, 1)
        data = pd.DataFrame(
            {
                "subject": subject,
                "dose": dose,
                "y": self.height / (1 + (ec50 / dose) ** 1.2) + errors,
            }
        )
        experiment = {"method": "fit", "model": "y = hill(dose)", "ecx": [90], "seed": seed}
        rows = runner.run(experiment | self.settings, data=data, workers=1).estimates.set_index(
            "name"
        )
        outcome = {"EC50 ok %": rows.loc["ec50", "verdict"] == "ok"}
        truths = {"ec50": self.ec50, "slope": 1.2, "top": 100, "ec90": self.ec50 * 9 ** (1 / 1.2)}
        for name, truth in truths.items() if self.height else ():
            low, high = rows.loc[name, ["ci_low", "ci_high"]]
            # Where no interval is given there is no claim to check.
            outcome[f"{name} %"] = (
                np.nan if np.isnan([low, high]).all() else not (low > truth or high < truth)
            )
        return outcome


CASES = {
    "24 points, profile": Case(),
    "24 points, Wald": Case(settings={"interval": "wald"}),
    "8 points, profile": Case(repeats=1),
    "Noise 15%, profile": Case(noise=15),
    "Noise 15%, Wald": Case(noise=15, settings={"interval": "wald"}),
    "EC50 near the top dose": Case(ec50=300),
    "5 subjects, ignored": Case(repeats=5, between=0.4),
    "5 subjects, cluster": Case(repeats=5, between=0.4, settings={"cluster": "subject"}),
    "No outliers, Huber": Case(settings={"loss": "huber"}),
    "10% outliers, Huber": Case(wild=0.1, settings={"loss": "huber"}),
    "10% outliers, Tukey": Case(wild=0.1, settings={"loss": "tukey"}),
    "Pure noise, 24 points": Case(height=0),
    "Pure noise, 8 points": Case(height=0, repeats=1),
    "Pure noise, Wald": Case(height=0, settings={"interval": "wald"}),
}
