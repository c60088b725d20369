"""Method `simulate`: carry uncertain inputs through a model."""

import numpy as np
import pandas as pd

from runner.errors import InputError, counted, suggestion
from runner.execution import Executor
from runner.findings import Findings, estimate_columns, stacked
from runner.formula.tree import variable
from runner.methods.simulate import charts
from runner.methods.simulate.case import Case
from runner.methods.simulate.goal import GoalSeek
from runner.methods.simulate.inputs import inputs_of
from runner.methods.simulate.precision import difference
from runner.methods.simulate.samplers import DESCRIPTIONS
from runner.methods.simulate.sensitivity import Sensitivity
from runner.methods.simulate.study import Study, run_studies
from runner.model.problem import Problem
from runner.model.scope import located
from runner.spec.experiment import SimulateSpec

BASELINE = "baseline"


class Simulator:
    def __init__(self, problem: Problem[SimulateSpec]) -> None:
        spec, base = problem.spec, Case(problem)
        self.spec = spec
        cases = {BASELINE if spec.scenarios else "": base}
        for label, changes in spec.scenarios.items():
            with located(f"scenarios.{label}"):
                used = [name for name in spec.parameters if name not in base.model.unused]
                for name in changes.keys() - set(used):
                    raise InputError(
                        f"'{name}' is not a parameter in use. {suggestion(name, used)}"
                    )
                if label == BASELINE and changes:
                    raise InputError(
                        "the baseline is the experiment's own parameters. Use another name."
                    )
                if label != BASELINE:
                    cases[label] = base.varied(changes)
        sampled = list(
            dict.fromkeys(name for case in cases.values() for name in case.model.unknowns)
        )
        shown = [
            *base.outputs.values(),
            *charts.outputs_of_interest(base),
            *base.plotted.values(),
            *base.ranked.values(),
        ]
        self.studies = {
            label: Study(
                case,
                inputs_of(case.model, sampled, spec.correlations),
                list(base.statistics),
                shown if case is base else (),
            )
            for label, case in cases.items()
        }
        self.base = next(iter(self.studies.values()))
        self.sensitivity = None
        if spec.sensitivity:
            self.sensitivity = Sensitivity(
                base, inputs_of(base.model, base.model.unknowns, spec.correlations)
            )
        with located("solve"):
            self.goal = GoalSeek(base, spec.solve) if spec.solve else None

    def run(self, executor: Executor) -> Findings:
        spec, base = self.spec, self.base
        run_studies(list(self.studies.values()), executor)
        answers = {label: study.answers() for label, study in self.studies.items()}
        own = {
            label: [each.estimate for each in found.values()] for label, found in answers.items()
        }
        rows, baseline = dict(own), next(iter(answers.values()))
        for label, found in list(answers.items())[1:]:
            rows[f"{label} - {BASELINE}"] = [
                difference(found[name], baseline[name], spec.level) for name in found
            ]
        parts = [estimate_columns(estimates, [label]) for label, estimates in rows.items()]
        if self.goal:
            parts.append(estimate_columns([self.goal.run(executor)]))

        findings = Findings(stacked(parts), self._describe())
        sample = base.sampling.sample
        named = {name: variable(name) for name in base.inputs.laws} | base.case.outputs
        if base.inputs.laws:
            findings.tables["inputs"] = base.inputs.echo()
        if named:
            findings.tables["draws"] = pd.DataFrame(
                {name: sample[formula] for name, formula in named.items()}
            )
        findings.charts = [
            *charts.relation_charts(base),
            *charts.output_charts(base),
            *charts.running_charts(base, baseline),
            *charts.fan_charts(base),
            *charts.input_charts(base),
        ]
        if spec.scenarios:
            findings.charts[:0] = charts.scenario_charts(own)
        if self.sensitivity:
            centres = np.array(
                [np.nan_to_num(sample[formula]).mean() for formula in base.case.ranked.values()]
            )
            table, notes = self.sensitivity.run(centres, executor)
            findings.tables["sensitivity"] = table
            findings.notes += notes
            findings.charts += charts.sensitivity_charts(table)
        if spec.dt and spec.solver != "euler":
            findings.notes.append("dt is not used: it belongs to solver: euler.")
        if base.steered or spec.precision:
            findings.notes.append(
                f"The estimates took {counted(sum(each.runs for each in self.studies.values()), 'model run')}."
            )
        return findings

    def _describe(self) -> list[str]:
        spec, base = self.spec, self.base
        sampler = base.sampler
        sentences = [
            f"The model was evaluated for {base.sampling.drawn:,} {DESCRIPTIONS[sampler.kind]}."
        ]
        if spec.correlations:
            sentences.append("Rank correlations were imposed through a Gaussian copula.")
        sentences.append(base.sampling.outputs.description)
        if spec.forcing:
            joined = (
                "held until the next"
                if spec.forcing.interpolation == "step"
                else "joined by straight lines"
            )
            sentences.append(f"Forcing values were {joined}.")
        for name, steered in base.steered.items():
            sentences.append(
                f"{name} was estimated by adaptive importance sampling (Rubinstein and Kroese 2004), from {steered.runs:,} model runs."
            )
        sentences.append(
            "Intervals give the precision of each estimate. "
            + (
                "Those of probabilities are exact (Clopper and Pearson 1934), and those of quantiles come from order statistics."
                if sampler.independent and spec.interval != "wald"
                else "They are normal approximations."
                if sampler.independent
                else f"They come from the spread of {base.sampling.sections} independent sections or, where events are few, are binomial (Clopper and Pearson 1934)."
            )
        )
        if spec.scenarios:
            sentences.append("All scenarios used the same random numbers.")
        if self.sensitivity:
            source = "Kucherenko et al. 2012" if spec.correlations else "Saltelli et al. 2010"
            sentences.append(
                f"Sobol' indices were estimated from {self.sensitivity.draws:,} pairs of draws ({source})."
            )
        return [sentence for sentence in sentences if sentence]
