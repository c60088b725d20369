"""Find the value of a parameter at which a statistic meets a target."""

from collections.abc import Callable

import numpy as np

from runner.config.keys.parameters import Parameter
from runner.config.keys.simulate import Goal
from runner.config.keys.validate import validated
from runner.errors import InputError, suggestion
from runner.execution import Executor
from runner.inference import checks
from runner.inference.intervals import critical_value
from runner.methods.simulate.inputs import dimensions_of, inputs_of
from runner.methods.simulate.scenario import Scenario
from runner.methods.simulate.simulation import Simulation, run_simulations
from runner.results.findings import OK, Estimate

# In standard errors. Trials with whole series are too dear to spend on the steps of a count.
_CLOSE_ENOUGH = 0.1


class GoalSeek:
    """Every trial uses the same random numbers, so the statistic is a steady function."""

    def __init__(self, scenario: Scenario, goal: Goal) -> None:
        self.scenario, self.goal = scenario, goal
        self.statistic = goal.statistic or next(iter(scenario.statistics))
        if self.statistic not in scenario.statistics or (
            not goal.statistic and len(scenario.statistics) > 1
        ):
            raise InputError(f"statistic: name one of {', '.join(scenario.statistics)}.")
        used = {
            name: each
            for name, each in scenario.spec.parameters.items()
            if name not in scenario.model.unused
        }
        choices = [
            *used,
            *(f"{name}.{key}" for name, each in used.items() for key in each.arguments),
        ]
        if goal.parameter not in choices:
            raise InputError(
                f"parameter: '{goal.parameter}' is not in the model. "
                f"{suggestion(goal.parameter, choices)}"
            )
        if goal.range[0] >= goal.range[1]:
            raise InputError("range: write it as [low, high].")
        for end in goal.range:
            self._simulation(end)

    def _simulation(self, value: float) -> Simulation:
        name, parameters = self.goal.parameter, self.scenario.spec.parameters
        setting: object = value
        if name not in parameters:
            name, _, argument = name.rpartition(".")
            setting = {**parameters[name].model_dump(), argument: value}
        scenario = self.scenario.varied({name: validated(Parameter, setting)})
        inputs = inputs_of(scenario, dimensions_of(self.scenario))
        return Simulation(scenario, inputs, [self.statistic])

    def run(self, executor: Executor) -> Estimate:
        goal, trials = self.goal, dict[float, Estimate]()

        def trial(value: float) -> Estimate:
            if value not in trials:
                simulation = self._simulation(value)
                run_simulations([simulation], executor)
                trials[value] = simulation.answers()[self.statistic].estimate
            return trials[value]

        for value in np.linspace(*goal.range, 5):
            trial(float(value))
        misses = np.array([trials[value].estimate[0] for value in sorted(trials)]) - goal.target
        roots = [
            self._root(trial, sorted(trials), field) for field in ("estimate", "ci_low", "ci_high")
        ]
        estimate = Estimate(goal.parameter, roots[0])
        wanted = f"{self.statistic} = {goal.target:g}"
        if np.isnan(roots[0]):
            first, last = misses[[0, -1]] + goal.target
            estimate.withhold(
                checks.TARGET,
                f"{wanted} is not met in solve.range, over which it goes from {first:.4g} to "
                f"{last:.4g}.",
            )
            return estimate
        rising = misses[-1] > misses[0]
        estimate.set_interval("inversion", *(roots[2:0:-1] if rising else roots[1:]))
        estimate.se[:] = estimate.mc_error[:] = (
            (estimate.ci_high - estimate.ci_low) / 2 / critical_value(self.scenario.spec.level)
        )
        estimate.remark(
            f"The value at which {wanted}; it is lower {'below' if rising else 'above'} this."
        )
        estimate.caution(
            checks.TARGET,
            "The target is met more than once in the range.",
            np.count_nonzero(np.diff(misses > 0)) > 1,
        )
        nearest = trials[min(trials, key=lambda value: abs(value - roots[0]))]
        estimate.caution(
            checks.INHERITED,
            f"There, {self.statistic} has a caution: {nearest.note[0]}",
            nearest.verdict != OK,
        )
        missed = abs(nearest.estimate - goal.target) > 5 * nearest.se + 1e-3 * abs(goal.target)
        estimate.caution(
            checks.TARGET,
            f"{self.statistic} jumps past the target here, rather than meeting it.",
            missed,
        )
        return estimate

    def _root(self, trial: Callable[[float], Estimate], known: list[float], field: str) -> float:
        from scipy.optimize import brentq

        def miss(value: float) -> float:
            # Compressed, as a probability may span many decades.
            target, estimate = self.goal.target, trial(value)
            gap = getattr(estimate, field)[0] - target
            if self.scenario.keyed and abs(gap) < _CLOSE_ENOUGH * estimate.se[0]:
                return 0.0
            return float(np.arcsinh(gap / (abs(target) or 1)))

        for low, high in zip(known, known[1:], strict=False):
            if miss(low) * miss(high) <= 0:
                return float(
                    brentq(
                        miss, low, high, xtol=1e-20 * np.ptp(self.goal.range), rtol=1e-5, disp=False
                    )
                )
        return np.nan
