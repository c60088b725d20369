"""Uncertainty and variability kept apart: an inner simulation for each outer draw."""

from functools import partial

import numpy as np

from runner.dynamics.outputs import Outputs
from runner.errors import InputError, suggestion
from runner.execution import Block, Executor, cut
from runner.execution.arrays import Array
from runner.formula.program import Program
from runner.formula.reducers import ALL_ROWS
from runner.formula.tree import replace, variable
from runner.inference import checks
from runner.inference.intervals import critical_value
from runner.methods.simulate.inputs import Draws
from runner.methods.simulate.samplers import Sampler
from runner.methods.simulate.scenario import Scenario
from runner.methods.simulate.simulation import Simulation
from runner.model.statistic import row_formulas
from runner.results.findings import NESTED_INTERVAL, Estimate

MAX_INNER = 2**22
_SECTIONS = 8


class InnerStatistics:
    """A scenario's statistics, for draws that are all held at once."""

    def __init__(self, scenario: Scenario) -> None:
        statistics = scenario.statistics.values()
        rows = list(dict.fromkeys(each for formula in statistics for each in row_formulas(formula)))
        stand_ins = {formula: variable(f"`row {place}`") for place, formula in enumerate(rows)}
        self.names = [each.value for each in stand_ins.values()]
        self.outputs = Outputs(rows, scenario.dynamics)
        self.of_rows = Program([replace(statistic, stand_ins) for statistic in statistics])

    def rows(self, draws: Draws, size: int) -> Draws:
        rows = dict(zip(self.names, self.outputs(draws, size), strict=True))
        return rows | {ALL_ROWS.value: np.ones(size)}


def _check_uncertain(simulation: Simulation) -> None:
    spec, scenario, model = simulation.spec, simulation.scenario, simulation.scenario.model
    outer = {each for name in spec.uncertain for each in simulation.inputs.members(name)}
    for name in spec.uncertain:
        if name not in simulation.inputs.names or name not in spec.parameters:
            hint = suggestion(name, model.unknowns, "inputs")
            raise InputError(f"uncertain: '{name}' is not a random input in use. {hint}")
        if name in scenario.keyed:
            raise InputError(f"uncertain: '{name}' is redrawn in time, so it varies within a draw.")
        if name in simulation.inputs.fitted:
            raise InputError(f"uncertain: the error of {name}'s fitted law is carried already.")
        if model.scope.meanings[name].names - outer - scenario.joint.keys():
            raise InputError(f"uncertain: '{name}' depends on an input that is not listed.")
    for first, second, _ in spec.correlations:
        if (first in spec.uncertain) != (second in spec.uncertain):
            raise InputError(f"uncertain: {first} and {second} are correlated, so list both.")


def _outer_draws(simulation: Simulation, count: int) -> tuple[int, Draws]:
    inputs, spec, outer = simulation.inputs, simulation.spec, {}
    _check_uncertain(simulation)
    size = len(next(iter(inputs.joint.values()), ()))
    count = count if spec.uncertain else min(count, size)
    if spec.uncertain:
        sampler = Sampler("lhs", spec.seed, paired=True)
        uniforms = np.hstack([*sampler.uniforms(len(inputs.names), Block(0, 0, count), "outer")])
        drawn = inputs.from_uniform(uniforms)
        own = (
            each for name in spec.uncertain if name in inputs.laws for each in inputs.members(name)
        )
        outer = {name: drawn[name] for name in own}
    # The rows are in order along their main axis, so an even pick spans them well.
    picks = ((np.arange(count) + 0.5) * size / count).astype(int)
    return count, outer | {name: values[picks] for name, values in inputs.joint.items()}


class Nested:
    """All outer draws get the same inner ones, so inner noise does not pass for uncertainty."""

    def __init__(self, simulation: Simulation, outer: int) -> None:
        spec, self.inputs, self.sampler = simulation.spec, simulation.inputs, simulation.sampler
        if spec.draws > MAX_INNER:
            raise InputError(
                f"N: with nested, this is the size of each inner simulation, up to {MAX_INNER:,}."
            )
        self.statistics = InnerStatistics(simulation.scenario)
        self.section_size = max(spec.draws // _SECTIONS, 1)
        self.count, self.outer = _outer_draws(simulation, outer)

    def _block(self, inner: Draws, block: Block) -> Array:
        results, size = [], _SECTIONS * self.section_size
        for pick in range(block.start, block.start + block.size):
            outer = {name: values[pick] for name, values in self.outer.items()}
            rows = self.statistics.rows(inner | outer, size)
            parts = self.statistics.of_rows(
                {name: values.reshape(_SECTIONS, -1) for name, values in rows.items()}
            )
            results.append(
                [
                    np.append(whole, part)
                    for whole, part in zip(self.statistics.of_rows(rows), parts, strict=True)
                ]
            )
        return np.array(results)

    def run(self, executor: Executor) -> Array:
        """By statistic and outer draw: its value, then its value in each section."""
        sections = cut(_SECTIONS * self.section_size, self.section_size)
        parts = [
            draws for section in sections for draws, _ in self.sampler.draws(self.inputs, section)
        ]
        inner = parts[0] | {
            n: np.concatenate([part[n] for part in parts]) for n in self.inputs.variables
        }
        blocks = executor.map(partial(self._block, inner), cut(self.count, 16), "Nesting")
        return np.concatenate(list(blocks)).transpose(1, 0, 2)


def across_outer(name: str, values: Array, level: float) -> Estimate:
    whole, sections = values[:, 0], values[:, 1:]
    good = np.isfinite(whole)
    if good.sum() < 2:
        return Estimate.withheld(
            checks.FINITE,
            name,
            "It has no finite value in the inner simulations; some of their draws failed.",
        )
    whole, estimate = whole[good], Estimate(name, whole[good].mean())
    inner_error = np.nan_to_num(sections[good].mean(axis=0).std(ddof=1) / np.sqrt(_SECTIONS))
    ends = np.quantile(whole, [(1 - level) / 2, (1 + level) / 2], method="hazen")
    arms = np.hypot(ends - estimate.estimate, critical_value(level) * inner_error)
    low, high = estimate.estimate + arms * [-1, 1]
    is_share = whole.min() >= 0 and whole.max() <= 1
    estimate.set_interval(NESTED_INTERVAL, max(low, 0) if is_share else low, high)
    estimate.se[:], estimate.mc_error[:] = (
        whole.std(ddof=1),
        np.hypot(inner_error, whole.std(ddof=1) / np.sqrt(whole.size)),
    )
    estimate.caution(
        checks.DRAWS_SUCCEED,
        f"{np.count_nonzero(~good)} of the {good.size} inner simulations had failed draws, and "
        "are left out.",
        not good.all(),
    )
    unresolved = inner_error > 0.5 * estimate.se[0] or (is_share and np.median(whole) == 0)
    estimate.caution(
        checks.ENOUGH_DRAWS,
        "The inner simulations are too small to resolve it. Raise N.",
        unresolved,
    )
    return estimate
