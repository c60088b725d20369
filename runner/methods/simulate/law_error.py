"""Carry the error of fitted laws into a simulation's intervals."""

from contextlib import suppress

import numpy as np
from scipy import special

from runner.errors import InputError
from runner.execution import generator
from runner.execution.arrays import Array
from runner.inference import checks
from runner.methods.simulate.inputs import Draws
from runner.methods.simulate.nested import InnerStatistics
from runner.methods.simulate.simulation import Simulation
from runner.model.drawn import argument_of
from runner.results.findings import LAW_INTERVAL, Estimate

_LAWS, _LAWS_OF_A_SERIES = 600, 120
_INNER, _INNER_OF_AN_ODE, _KNOTS = 8192, 512, 361


class LawError:
    """One small Latin hypercube is run again under each law that the data would support."""

    def __init__(self, simulation: Simulation) -> None:
        self.inputs, self.seed = simulation.inputs, simulation.spec.seed
        self.statistics = InnerStatistics(simulation.scenario)
        self.size = _INNER_OF_AN_ODE if simulation.scenario.dynamics else _INNER
        self.laws = _LAWS_OF_A_SERIES if simulation.scenario.keyed else _LAWS

    def _values(self, draws: Draws) -> list[float]:
        rows = self.statistics.rows(draws, self.size)
        succeeded = np.isfinite(list(rows.values())).all(axis=0)
        kept = {name: values[succeeded | ~succeeded.any()] for name, values in rows.items()}
        return [np.ravel(each)[0] for each in self.statistics.of_rows(kept)]

    def run(self) -> Array:
        """By statistic: its value under the fitted laws, then under each of the others."""
        inputs, grid = self.inputs, special.ndtri((np.arange(self.size) + 0.5) / self.size)
        columns = [generator(self.seed, f"inner {name}").permutation(grid) for name in inputs.names]
        normals = inputs.correlated(np.array(columns))
        laws = {
            name: [law.arguments, *law.plausible(generator(self.seed, f"law {name}"), self.laws)]
            for name, law in inputs.fitted.items()
        }
        usual, results = inputs.from_correlated(normals), []
        for number in range(self.laws + 1):
            varied = dict(usual)
            for name, arguments in laws.items():
                if name in inputs.renamed:
                    varied |= {
                        argument_of(name, k): np.array(v) for k, v in arguments[number].items()
                    }
                    continue
                with suppress(InputError):  # min and max may leave nothing of it
                    law = inputs.fitted[name].law_with(arguments[number])
                    varied[name] = law.from_many_normals(normals[inputs.names.index(name)], _KNOTS)
            results.append(self._values(varied))
        return np.array(results).T


def add_law_error(estimate: Estimate, values: Array, level: float) -> None:
    centre, others = values[0], values[1:][np.isfinite(values[1:])]
    if not (estimate.interval[0] and others.size):
        return
    ends = np.quantile(others, [(1 - level) / 2, (1 + level) / 2], method="hazen")
    # The small run's own error, and a total's dependence on N, are taken out as a factor.
    has_one_sign = ends.prod() >= 0 and centre * estimate.estimate[0] > 0
    factor = estimate.estimate[0] / centre if has_one_sign else 1.0
    is_rare = centre == 0 != estimate.estimate[0] and ends[0] == 0
    estimate.caution(
        checks.ENOUGH_DRAWS,
        "The event is too rare to measure how it depends on the fitted law, so the interval may "
        "be too short.",
        is_rare,
    )
    if not np.ptp(others):
        return
    below, above = np.maximum((ends - centre) * factor * [-1, 1], 0)
    low = estimate.estimate - np.hypot(below, estimate.estimate - estimate.ci_low)
    high = estimate.estimate + np.hypot(above, estimate.ci_high - estimate.estimate)
    if others.min() >= 0 and estimate.ci_low[0] >= 0:
        low = np.where(is_rare, 0, np.maximum(low, 0))
    estimate.set_interval(LAW_INTERVAL, low, high)
    estimate.se[:] = np.hypot(estimate.se, factor * others.std(ddof=1))
