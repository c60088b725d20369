"""From simulated monitor readings to a forecast: does its interval hold the true probability?"""

import tempfile
from functools import cache

import numpy as np

import runner
from benchmarks.simulate_bundled_data import monitor


@cache
def true_probability() -> float:
    """By quadrature, at the decay and emission that `monitor` simulates."""
    from scipy import integrate, special

    def given_wind(z: float) -> float:
        u = 2 * np.exp(z)
        loss = u / 4 + 0.3
        initial_share = -np.expm1(-60 * loss) / (60 * loss)
        steady = (0.14 - 0.07 * initial_share) / (1 - initial_share)
        inflow = (steady * loss - 0.5 / 80) / (u / 4)
        return special.ndtr(-np.log(inflow / 0.16) / 0.12) * np.exp(-(z**2) / 2)

    return integrate.quad(given_wind, -8, 8)[0] / np.sqrt(2 * np.pi)


def study(random: np.random.Generator, seed: int, peers: bool) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        settings = {"seed": seed, "workers": 1}
        calibration = runner.run(
            "airshed_calibration", data=monitor(random), figures="none", **settings
        )
        source = calibration.save(folder)
        row = runner.run("airshed_forecast", draws_from=str(source), **settings).estimates.iloc[0]
    return {
        "Covers %": row.ci_low <= true_probability() <= row.ci_high,
        "Width": row.ci_high - row.ci_low,
        "Truth": true_probability(),
    }


CASES = {"airshed_calibration, then airshed_forecast": study}
