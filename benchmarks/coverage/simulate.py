"""The default sampler and interval on the airshed, whose answers are known by quadrature."""

from dataclasses import dataclass

import numpy as np
from scipy import special

import runner

AIRSHED = {
    "P>0.14": ("prob(exposure > 0.14)", 0.13496079),
    "P>0.18": ("prob(exposure > 0.18)", 5.261868e-3),
    "P>0.20": ("prob(exposure > 0.20)", 5.526204e-4),
    "P>0.22": ("prob(exposure > 0.22)", 4.232131e-5),
    "P>0.25": ("prob(exposure > 0.25)", 5.810685e-7),
    "mean": ("mean(exposure)", 0.10514599),
    "p95": ("quantile(exposure, 0.95)", 0.15495779),
    "mean(u)": ("mean(u)", 2 * np.exp(0.5)),
}
_STANDARD = {"dist": "normal", "mean": 0, "sd": 1}
_SUM = " + ".join(f"z{n}" for n in range(20))
HARD_EVENTS = {
    "two-sided": ("prob(abs(z0) > 4.5)", 2 * special.ndtr(-4.5)),
    "either": ("prob(max(z0, z1/2 + 2.2) > 4.5)", special.ndtr(-4.5) + special.ndtr(-4.6)),
    "sphere": ("prob(z0^2 + z1^2 + z2^2 > 30)", special.chdtrc(3, 30)),
    "20 inputs": (f"prob({_SUM} > 22)", special.ndtr(-22 / np.sqrt(20))),
}


@dataclass(frozen=True)
class Case:
    experiment: str | dict
    statistics: dict
    draws: int

    def __call__(self, random: np.random.Generator, seed: int, peers: bool) -> dict[str, float]:
        outcome = {}
        for name, (formula, truth) in self.statistics.items():
            settings = {"statistics": {name: formula}, "N": self.draws, "seed": seed, "workers": 1}
            row = runner.run(self.experiment, **settings).estimates.iloc[0]
            outcome[f"{name} %"] = not (row.ci_low > truth or row.ci_high < truth)
        return outcome


_NORMALS = {"method": "simulate", "parameters": {f"z{n}": _STANDARD for n in range(20)}}
CASES = {
    f"Airshed, N {draws:,}": Case("airshed", AIRSHED, draws) for draws in (1000, 10_000, 100_000)
} | {f"Hard events, N {draws:,}": Case(_NORMALS, HARD_EVENTS, draws) for draws in (10_000, 100_000)}
