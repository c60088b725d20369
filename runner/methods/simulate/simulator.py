"""Method `simulate`: carry uncertain inputs through a model."""

from functools import cached_property

import numpy as np
import pandas as pd

from runner.config.keys.simulate import SimulateSpec
from runner.errors import InputError, counted, located, suggestion
from runner.execution import Executor
from runner.execution.arrays import Array
from runner.inference import checks
from runner.methods.simulate import charts
from runner.methods.simulate.fans import fan_charts
from runner.methods.simulate.goal import GoalSeek
from runner.methods.simulate.inputs import dimensions_of, inputs_of
from runner.methods.simulate.law_error import LawError, add_law_error
from runner.methods.simulate.nested import Nested, across_outer
from runner.methods.simulate.precision import difference
from runner.methods.simulate.samplers import DESCRIPTIONS
from runner.methods.simulate.scenario import Scenario
from runner.methods.simulate.sensitivity import Sensitivity
from runner.methods.simulate.simulation import Simulation, run_simulations
from runner.methods.simulate.spread import input_table, output_spread
from runner.model.problem import Problem
from runner.results.checklist import Check
from runner.results.findings import Estimate, Findings
from runner.results.rows import EstimateRows

BASELINE = "baseline"


def _with_differences(values: dict[str, Array]) -> dict[str, Array]:
    (_, baseline), *others = values.items()
    return values | {f"{label} - {BASELINE}": each - baseline for label, each in others}


class Simulator:
    def __init__(self, problem: Problem[SimulateSpec]) -> None:
        spec, base = problem.spec, Scenario(problem)
        self.spec = spec
        scenarios = {BASELINE if spec.scenarios else "": base}
        for label, changes in spec.scenarios.items():
            with located(f"scenarios.{label}"):
                used = [name for name in spec.parameters if name not in base.model.unused]
                if unknown := changes.keys() - set(used):
                    name = min(unknown)
                    raise InputError(
                        f"'{name}' is not a parameter in use. {suggestion(name, used)}"
                    )
                if label == BASELINE and changes:
                    raise InputError(
                        "the baseline is the experiment's own parameters. Use another name."
                    )
                if label != BASELINE:
                    scenarios[label] = base.varied(changes)
        sampled = list(
            dict.fromkeys(
                name for scenario in scenarios.values() for name in dimensions_of(scenario)
            )
        )
        shown = [
            *base.drawn_once.values(),
            *base.outputs.values(),
            *charts.outputs_of_interest(base),
            *base.plotted.values(),
            *base.ranked.values(),
        ]
        self.simulations = {
            label: Simulation(
                scenario,
                inputs_of(scenario, sampled),
                list(base.statistics),
                shown if scenario is base else (),
            )
            for label, scenario in scenarios.items()
        }
        self.base = next(iter(self.simulations.values()))
        self.nested = {
            label: Nested(simulation, spec.nested)
            for label, simulation in self.simulations.items()
            if spec.nested
        }
        self.sensitivity = None
        if spec.sensitivity:
            self.sensitivity = Sensitivity(base, inputs_of(base, dimensions_of(base)))
        with located("solve"):
            self.goal = GoalSeek(base, spec.solve) if spec.solve else None

    def run(self, executor: Executor) -> Findings:
        spec, base = self.spec, self.base
        run_simulations(list(self.simulations.values()), executor)
        answers = {label: simulation.answers() for label, simulation in self.simulations.items()}
        own = {
            label: [each.estimate for each in found.values()] for label, found in answers.items()
        }
        rows, baseline = dict(own), next(iter(answers.values()))
        for label, found in list(answers.items())[1:]:
            rows[f"{label} - {BASELINE}"] = [
                difference(found[name], baseline[name], spec.level) for name in found
            ]
        if self.nested:
            rows = self._nested_rows(executor)
            own = {label: rows[label] for label in own}
        if any(each.inputs.fitted for each in self.simulations.values()):
            self._add_law_error(rows)
        collected = EstimateRows(np.array(list(rows), dtype=object))
        for place, estimates in enumerate(rows.values()):
            for estimate in estimates:
                self._judge_inputs(estimate)
            collected.add(estimates, place)
        if self.goal:
            collected.add([self._solution(self.goal, executor)], len(rows))

        findings = Findings(collected.table(), self._describe())
        findings.tables = {"outputs": output_spread(base), "checks": collected.checks()}
        sample = base.waves.sample
        named = base.scenario.drawn_once | base.scenario.outputs
        if base.inputs.descriptions or base.inputs.joint:
            findings.tables["inputs"] = input_table(base)
        if named:
            findings.tables["draws"] = pd.DataFrame(
                {name: sample[formula] for name, formula in named.items()}
            )
        findings.charts = [
            *charts.relation_charts(base),
            *charts.output_charts(base),
            *fan_charts(base),
            *charts.running_charts(base, baseline),
            *charts.law_charts(base),
            *charts.input_charts(base),
        ]
        if spec.scenarios:
            findings.charts[:0] = charts.scenario_charts(own)
        if self.sensitivity:
            centres = np.array(
                [np.nan_to_num(sample[formula]).mean() for formula in base.scenario.ranked.values()]
            )
            table, notes = self.sensitivity.run(centres, executor)
            findings.tables["sensitivity"] = table
            findings.notes += notes
            findings.charts += charts.sensitivity_charts(table)
        for name in sorted(spec.parameters.keys() & set(base.scenario.model.scope.supplied)):
            findings.notes.append(f"'{name}' is taken from parameters, not from draws_from.")
        for first, second, wanted in spec.correlations:
            if first in named and second in named and base.waves.drawn >= 2000:
                reached = findings.tables["draws"][[first, second]].rank().corr().to_numpy()[0, 1]
                if abs(reached - wanted) > 0.08:
                    findings.notes.append(
                        f"Ties limit the rank correlation of {first} and {second} to {reached:.2f}."
                    )
        if spec.uncertain and not spec.nested:
            findings.notes.append("Without nested, the uncertain inputs were pooled with the rest.")
        if spec.dt and spec.solver != "euler":
            findings.notes.append("dt is not used: it belongs to solver: euler.")
        if base.steered or spec.precision:
            findings.notes.append(
                "The estimates took "
                f"{counted(sum(each.runs for each in self.simulations.values()), 'model run')}."
            )
        return findings

    def _nested_rows(self, executor: Executor) -> dict[str, list[Estimate]]:
        values = {label: nested.run(executor) for label, nested in self.nested.items()}
        return {
            label: [
                across_outer(*pair, self.spec.level)
                for pair in zip(self.base.scenario.statistics, each, strict=True)
            ]
            for label, each in _with_differences(values).items()
        }

    def _add_law_error(self, rows: dict[str, list[Estimate]]) -> None:
        values = {label: LawError(each).run() for label, each in self.simulations.items()}
        for label, by_statistic in _with_differences(values).items():
            for estimate, each in zip(rows[label], by_statistic, strict=True):
                add_law_error(estimate, each, self.spec.level)

    @cached_property
    def _doubts_on_laws(self) -> list[tuple[Check, str]]:
        notes = (
            (check, note and f"For {name}: {note}")
            for simulation in self.simulations.values()
            for name, law in simulation.inputs.fitted.items()
            for check, note in ((checks.LAW_FITS, law.misfit()), (checks.SERIAL, law.dependence()))
        )
        return list(dict.fromkeys(notes))

    def _judge_inputs(self, estimate: Estimate) -> None:
        for note in self._upstream_cautions():
            estimate.caution(checks.INHERITED, note)
        for check, note in self._doubts_on_laws:
            estimate.caution(check, note, bool(note))
        for note in self.base.scenario.model.scope.forcing_gaps.values():
            estimate.caution(checks.GAPS, note, bool(note))

    def _solution(self, goal: GoalSeek, executor: Executor) -> Estimate:
        estimate = goal.run(executor)
        self._judge_inputs(estimate)
        if self.base.inputs.fitted:
            estimate.caution(checks.SUITED_INTERVAL, "Its interval takes the fitted laws as exact.")
        return estimate

    def _upstream_cautions(self) -> list[str]:
        supplied = self.base.scenario.problem.supplied
        cautions = supplied.cautions if supplied else {}
        return [
            f"In draws_from, {name} has a caution: {cautions[name]}"
            for name in self.base.scenario.joint
            if name in cautions
        ][:2]

    def _describe(self) -> list[str]:
        spec, base = self.spec, self.base
        sampler = base.sampler
        sentences = [
            f"The model was evaluated for {base.waves.drawn:,} {DESCRIPTIONS[sampler.kind]}."
        ]
        if spec.correlations:
            sentences.append("Rank correlations were imposed through a Gaussian copula.")
        sentences.append(base.waves.outputs.description)
        if spec.forcing:
            joined = (
                "held until the next"
                if spec.forcing.interpolation == "step"
                else "joined by straight lines"
            )
            sentences.append(f"Forcing values were {joined}.")
            if blocks := spec.forcing.resample:
                near = f", each from within {blocks.within:g} of its place" if blocks.within else ""
                sentences.append(
                    f"Each draw had its own series, from blocks of {blocks.block:g}{near}."
                )
        for name, steered in base.steered.items():
            sentences.append(
                f"{name} was estimated by adaptive importance sampling (Rubinstein and Kroese "
                f"2004), from {steered.runs:,} model runs."
            )
        sentences.append(
            "Intervals give the precision of each estimate. "
            + (
                "Those of probabilities are exact (Clopper and Pearson 1934), and those of "
                "quantiles come from order statistics."
                if sampler.independent and spec.interval != "wald"
                else "They are normal approximations."
                if sampler.independent
                else (
                    f"They come from the spread of {base.waves.sections} independent sections "
                    "or, where events are few, are binomial (Clopper and Pearson 1934)."
                )
            )
        )
        if self.nested:
            outer = next(iter(self.nested.values())).count
            sentences[-1] = (
                f"This was repeated for each of {outer} joint draws of "
                f"{', '.join([*base.scenario.joint, *spec.uncertain])}; the standard error and "
                "interval are the spread "
                "across those."
            )
        elif spec.draws_from:
            sentences.append(
                f"Joint draws of {', '.join(base.scenario.joint)} were pooled with the other "
                "inputs."
            )
        if fitted := ", ".join(base.inputs.fitted):
            sentences.append(
                f"The law of {fitted} was fitted to data, so its arguments were varied in "
                "proportion to their likelihood, and the intervals include that spread."
            )
        if spec.scenarios:
            sentences.append("All scenarios used the same random numbers.")
        if self.sensitivity:
            source = "Kucherenko et al. 2012" if spec.correlations else "Saltelli et al. 2010"
            sentences.append(
                f"Sobol' indices were estimated from {self.sensitivity.draws:,} pairs of draws "
                f"({source})."
            )
        return [sentence for sentence in sentences if sentence]
