"""Answer one scenario's statistics, with the sampler that suits each."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from runner.errors import InputError
from runner.execution import Executor
from runner.formula.tree import Node, replace, variable
from runner.inference import checks
from runner.methods.simulate.importance import ImportanceSampling, event_of
from runner.methods.simulate.inputs import Inputs
from runner.methods.simulate.precision import Answer, carried_through
from runner.methods.simulate.samplers import Sampler
from runner.methods.simulate.scenario import Scenario
from runner.methods.simulate.tallies import MAX_HELD, HeldTally, Reading, Tally
from runner.methods.simulate.waves import Waves, pilot, tally_for
from runner.model.statistic import sole_probability, uses_extreme

# With fewer draws than these, stratifying or steering them leaves too little to judge the error.
_LEAST_STRATIFIED, _LEAST_STEERED = 512, 4000
# `auto` steers the draws towards an event that a pilot finds rarer than this.
_RARE = 0.01
_PILOT = 1024


def base_sampler(scenario: Scenario, inputs: Inputs) -> str:
    spec = scenario.spec
    if spec.sampler not in ("auto", "importance"):
        return spec.sampler
    # The named intervals are for independent draws.
    stratify = spec.interval == "auto" and spec.draws >= _LEAST_STRATIFIED and inputs.names
    return "sobol" if stratify else "random"


class Simulation:
    def __init__(
        self, scenario: Scenario, inputs: Inputs, names: Sequence[str], shown: Sequence[Node] = ()
    ) -> None:
        spec = self.spec = scenario.spec
        self.scenario, self.inputs, self.shown = scenario, inputs, list(shown)
        self.sampler = Sampler(base_sampler(scenario, inputs), spec.seed, bool(spec.scenarios))
        reading = Reading(
            spec.level, spec.interval, self.sampler.independent, frozenset(inputs.variables)
        )
        # What is tallied: the statistic, or the one probability that it is a function of.
        self.tallied = {
            name: sole_probability(scenario.statistics[name]) or scenario.statistics[name]
            for name in names
        }
        self.tallies = {
            name: tally_for(name, each, scenario, inputs, reading)
            for name, each in self.tallied.items()
        }
        self.events = {
            name: event
            for name, each in self.tallied.items()
            if inputs.names and (event := event_of(each))
        }
        if (
            spec.sampler == "importance"
            and not self.events
            and len(names) == len(scenario.statistics)
        ):
            raise InputError(
                "sampler: importance needs a statistic like prob(y > 3), with no where=."
            )
        if scenario.keyed:
            if spec.sampler == "importance":
                raise InputError(
                    f"sampler: importance cannot steer {scenario.keyed[0]}, which is a whole "
                    "stream "
                    "of random numbers. Use auto, with precision or a larger N."
                )
            self.events = {}
        self.steered: dict[str, ImportanceSampling] = {}
        self.waves = Waves(scenario, inputs, self.sampler, list(self.tallies.values()), self.shown)
        self.waves.outputs  # noqa: B018  (compiled now, so that its faults show before any work)
        self.spent = 0

    @property
    def runs(self) -> int:
        """Evaluations of the model, in all."""
        return self.spent + self.waves.drawn + sum(each.runs for each in self.steered.values())

    def _rare_events(self) -> dict[str, bool]:
        """The statistics to steer, and for each whether it is the event's failure that is rare."""
        spec = self.spec
        automatic = spec.sampler == spec.interval == "auto" and spec.draws >= _LEAST_STEERED
        if not self.events or not (automatic or spec.sampler == "importance"):
            return {}
        self.spent = max(min(_PILOT, spec.draws // 8), 1)
        outcomes = pilot(self.scenario, self.inputs, list(self.events.values()), self.spent)
        shares = {
            name: (np.mean(each == 1), np.mean(each == 0))
            for name, each in zip(self.events, outcomes, strict=True)
        }
        return {
            name: bool(hit > miss)
            for name, (hit, miss) in shares.items()
            if not automatic or min(hit, miss) < _RARE
        }

    def start(self, executor: Executor) -> None:
        draws, rare = self.spec.draws, self._rare_events()
        # If only rare events are asked for, the plain draws serve just the figures.
        plain = draws if len(rare) < len(self.tallies) else max(min(draws // 16, 2048), 1)
        budget = draws - self.spent - (plain if plain < draws else 0)
        for name in rare:
            steered = ImportanceSampling(
                name,
                self.events[name],
                rare[name],
                self.inputs,
                self.scenario.dynamics,
                self.spec.seed,
            )
            if budget >= 300 and steered.adapt(budget):
                steered.sample(budget - steered.runs, executor)
            if steered.is_reliable:
                self.steered[name] = steered
            else:
                self.spent += steered.runs
                plain = draws
        self.waves.extend(plain, executor)

    def _plain(self) -> list[Tally]:
        return [tally for name, tally in self.tallies.items() if name not in self.steered]

    def _shortfall(self, answer: Answer) -> float:
        """The factor by which the draws must grow to reach the precision."""
        hopeless = uses_extreme(self.scenario.statistics[answer.estimate.name]) or np.isnan(
            answer.estimate.estimate[0]
        )
        return (
            0.0 if hopeless else (answer.relative_half_width / (self.spec.precision or np.inf)) ** 2
        )

    def _more(self, done: int, shortfall: float, cap: int) -> int:
        wanted = int(done * np.clip(1.15 * shortfall - 1, 0.5, 7)) + 64 if shortfall > 1 else 0
        return max(min(wanted, cap - done), 0)

    def wanted_draws(self, executor: Executor) -> int:
        """Refine the steered estimates, and say how many more plain draws the precision needs."""
        if not self.spec.precision:
            return 0
        cap = self.spec.max_N
        for each in self.steered.values():
            while more := self._more(each.runs, self._shortfall(each.answer(self.spec.level)), cap):
                each.sample(more, executor)
        plain = [tally for tally in self._plain() if not tally.failed]
        if any(isinstance(tally, HeldTally) for tally in self.tallies.values()):
            cap = min(cap, MAX_HELD)
        shortfall = max((self._shortfall(tally.answer()) for tally in plain), default=0)
        return self._more(self.waves.drawn, shortfall, cap)

    def answers(self) -> dict[str, Answer]:
        return {name: self._judged(name, tally) for name, tally in self.tallies.items()}

    def _judged(self, name: str, tally: Tally) -> Answer:
        spec, steered = self.spec, self.steered.get(name)
        answer = steered.answer(spec.level) if steered else tally.answer()
        if self.tallied[name] is not self.scenario.statistics[name]:
            answer = carried_through(
                answer, replace(self.scenario.statistics[name], {self.tallied[name]: variable("p")})
            )
        estimate, drawn = answer.estimate, self.waves.drawn
        cause = (
            "Euler's method was unstable for them, or they had no finite value. Use solver: auto."
            if spec.solver == "euler"
            else (
                "The ODE had no finite solution for them, or chattered at a switch. Guard roots, "
                "as in sqrt(max(h, 0)), and smooth on/off control with tanh."
            )
            if self.scenario.dynamics
            else "The model had no finite value for them. Bound the inputs with min and max."
        )
        if tally.failed and not steered:
            failure = f"{tally.failed:,} of the {drawn:,} draws failed"
            estimate.caution(
                checks.DRAWS_SUCCEED, f"{failure}; the estimate is of the others. {cause}"
            )
            estimate.withhold(
                checks.DRAWS_SUCCEED,
                f"All of the {drawn:,} draws failed. {cause}",
                tally.failed == drawn,
            )
        estimate.withhold(
            checks.FINITE,
            "It has no finite value; perhaps no draw meets its condition.",
            ~np.isfinite(estimate.estimate),
        )
        if uses_extreme(self.scenario.statistics[name]):
            estimate.se[:] = estimate.mc_error[:] = np.nan
            estimate.set_interval("", np.nan, np.nan)
            estimate.caution(
                checks.SUITED_INTERVAL,
                "The most extreme draw depends on N, and has no interval. Ask for a quantile.",
            )
        elif spec.precision and answer.relative_half_width > spec.precision:
            estimate.caution(
                checks.ENOUGH_DRAWS,
                f"The precision of {spec.precision:g} was not reached (max_N is {spec.max_N:,}).",
            )
        return answer


def run_simulations(simulations: Sequence[Simulation], executor: Executor) -> None:
    """Scenarios get the same draws, so that their differences are paired."""
    for simulation in simulations:
        simulation.start(executor)
    while more := max(simulation.wanted_draws(executor) for simulation in simulations):
        for simulation in simulations:
            simulation.waves.extend(more, executor)
