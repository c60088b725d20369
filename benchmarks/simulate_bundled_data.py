"""Write the simulated tables in experiments/. Run it from the repository's root."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal, stats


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


def monitor(random: np.random.Generator) -> pd.DataFrame:
    """SO2 in the airshed on three calm days, with k = 0.3 and R = 0.5."""
    days = []
    for day, (u, inflow, start) in enumerate(
        [(0.4, 0.05, 0.2), (1.0, 0.16, 0.02), (0.2, 0.01, 0.15)], 1
    ):
        time, loss = np.arange(1.0, 13), u / 4 + 0.3
        steady = (u / 4 * inflow + 0.5 / 80) / loss
        reading = (
            steady + (start - steady) * np.exp(-loss * time) + random.normal(0, 0.005, time.size)
        )
        days.append(
            pd.DataFrame(
                {
                    "day": day,
                    "u": u,
                    "Cin": inflow,
                    "C0": start,
                    "minute": time,
                    "C": reading.round(4),
                }
            )
        )
    return pd.concat(days)


def plasma(random: np.random.Generator) -> pd.DataFrame:
    """Three oral doses, with ka = 1.2 /h, clearance 3 L/h and volume 30 L, and 10% error."""
    hour, dose = np.tile([0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 24], 3), np.repeat([100, 200, 400], 10)
    level = dose * 1.2 / (30 * 1.1) * (np.exp(-0.1 * hour) - np.exp(-1.2 * hour))
    return pd.DataFrame(
        {"dose": dose, "hour": hour, "conc": (level * random.lognormal(0, 0.1, 30)).round(3)}
    )


def mortality(random: np.random.Generator) -> pd.DataFrame:
    """Four tanks of 20 at each level, with an LC50 of 4, a slope of 3, and 3% background."""
    conc = np.repeat([0, 1, 2, 4, 8, 16], 4)
    chance = 0.03 + 0.97 * conc**3 / (4**3 + conc**3)
    return pd.DataFrame({"conc": conc, "exposed": 20, "dead": random.binomial(20, chance)})


def weather(random: np.random.Generator) -> pd.DataFrame:
    """A year of hourly wind (m/s): calmer in summer and at night, with spells that last a day."""
    hour = np.arange(365 * 24)
    score = signal.lfilter([np.sqrt(1 - 0.94**2)], [1, -0.94], random.standard_normal(hour.size))
    typical = 5.6 + 0.9 * np.cos(2 * np.pi * hour / hour.size) - 0.7 * np.cos(2 * np.pi * hour / 24)
    wind = typical * stats.weibull_min(2.2).ppf(stats.norm.cdf(score))
    return pd.DataFrame({"hour": hour, "wind": wind.round(1)})


def patients(random: np.random.Generator) -> pd.DataFrame:
    """Four oral doses 12 h apart. Typically ka = 1.2 /h, clearance 3 L/h at 70 kg and volume 30 L;
    their logarithms vary with SDs of 0.4, 0.3 and 0.2. Readings have 12% error.
    """
    rows, doses = [], np.arange(0, 48, 12)
    for patient in range(1, 25):
        weight, amount = round(random.normal(72, 12)), random.choice([100, 150, 200])
        ka, clearance, volume = [1.2, 3, 30] * random.lognormal(0, [0.4, 0.3, 0.2])
        ke = clearance * (weight / 70) ** 0.75 / volume
        rows += [(patient, weight, hour, amount, np.nan) for hour in doses]
        for hour in (0.5, 1, 2, 4, 8, 12, 38, 48):
            since = hour - doses[doses < hour]
            level = amount * ka / (volume * (ka - ke)) * (np.exp(-ke * since) - np.exp(-ka * since))
            rows.append(
                (patient, weight, hour, 0, round(level.sum() * random.lognormal(0, 0.12), 3))
            )
    table = pd.DataFrame(rows, columns=["patient", "weight", "hour", "amt", "conc"])
    return table.sort_values(["patient", "hour"], kind="stable")


if __name__ == "__main__":
    for seed, simulate in enumerate(
        (survey, coin, plate, monitor, plasma, mortality, weather, patients)
    ):
        path = Path("experiments") / f"simulated_{simulate.__name__}.csv"
        simulate(np.random.default_rng(seed)).to_csv(path, index=False, lineterminator="\n")
