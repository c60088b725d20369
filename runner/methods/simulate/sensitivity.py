"""Sobol' indices by pick-and-freeze sampling (Saltelli et al., 2010).

With correlated inputs, whatever is redrawn is drawn given what is kept (Kucherenko et al., 2012).
The first-order index then includes what an input says about the others, and the total index only
what it adds to them.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from runner.dynamics.outputs import Outputs
from runner.errors import InputError
from runner.execution import Block, Executor, cut
from runner.execution.arrays import Array
from runner.inference.intervals import critical_value
from runner.methods.simulate.inputs import Inputs
from runner.methods.simulate.samplers import Sampler
from runner.methods.simulate.scenario import Scenario

_LEAST_DRAWS, _MOST_DRAWS = 256, 2**20
_LEAST_HITS = 100


class Sensitivity:
    def __init__(self, scenario: Scenario, inputs: Inputs) -> None:
        spec = scenario.spec
        self.labels, self.inputs, self.level = list(scenario.ranked), inputs, spec.level
        self.outputs = Outputs(list(scenario.ranked.values()), scenario.dynamics)
        self.draws = int(np.clip(spec.draws, _LEAST_DRAWS, _MOST_DRAWS))
        self.sampler = Sampler("sobol", spec.seed, paired=True)
        self.correlation = (
            np.eye(len(inputs.names)) if inputs.correlation is None else inputs.correlation
        )
        if not inputs.names or np.linalg.eigvalsh(self.correlation)[0] < 1e-9:
            raise InputError(
                "sensitivity: this needs uncertain inputs, none of them fixed by the others."
            )
        if any(name in scenario.keyed for pair in spec.correlations for name in pair[:2]):
            raise InputError(
                "sensitivity: it cannot part inputs that are correlated as they vary in time."
            )
        self.precision = np.linalg.inv(self.correlation)

    def _run(self, normals: Array, others: dict[str, Array] | None = None) -> Array:
        return np.array(
            self.outputs(others or self.inputs.from_correlated(normals), normals.shape[1])
        )

    def _swapped(
        self, index: int, a: Array, b: Array, drawn: list[dict[str, Array]]
    ) -> tuple[Array, Array]:
        """The outputs with only this input kept from sample a, and with only it redrawn."""
        name = self.inputs.names[index]
        if self.inputs.correlation is None:
            return tuple(
                self._run(
                    a, drawn[1 - side] | {n: drawn[side][n] for n in self.inputs.members(name)}
                )
                for side in (0, 1)
            )  # type: ignore[return-value]
        redrawn = a.copy()
        redrawn[index] += (
            np.einsum("j,jn->n", self.precision[index], b - a) / self.precision[index, index]
        )
        return self._run(b + self.correlation[:, index, None] * (a[index] - b[index])), self._run(
            redrawn
        )

    def _section(self, centre: Array, section: Block) -> Array:
        """By term and output: the draws, two moments, the changes, then the two kinds of index."""
        size, totals = len(self.inputs.names), []
        for uniforms in self.sampler.uniforms(2 * size, section, "sensitivity"):
            a, b = (self.inputs.correlated(half) for half in np.split(special.ndtri(uniforms), 2))
            drawn = [self.inputs.from_correlated(each) for each in (a, b)]
            y_a, y_b = (self._run(a, each) - centre for each in drawn)
            terms = [np.ones_like(y_a), (y_a + y_b) / 2, (y_a**2 + y_b**2) / 2, y_a != y_b]
            sums = [term.sum(axis=1) for term in terms]
            for index in range(size):
                kept, redrawn = (y - centre for y in self._swapped(index, a, b, drawn))
                sums += [(y_a * (kept - y_b)).sum(axis=1), ((y_a - redrawn) ** 2).sum(axis=1) / 2]
            totals.append(sums)
        return np.sum(totals, axis=0)

    def run(self, centre: Array, executor: Executor) -> tuple[pd.DataFrame, list[str]]:
        """`centre` is near each output's mean. Returns the table and notes."""
        sections = cut(self.draws, self.sampler.section_size(self.draws))
        parts = np.array(
            list(executor.map(partial(self._section, centre[:, None]), sections, "Ranking inputs"))
        )
        whole = parts.sum(axis=0)

        def indices(sums: Array) -> Array:
            means = sums / sums[0]
            return means[4:] / (means[2] - means[1] ** 2)

        jackknife = np.array([indices(whole - part) for part in parts])
        half_width = (
            critical_value(self.level, len(parts) - 1)
            * np.sqrt(len(parts) - 1)
            * jackknife.std(axis=0)
        )
        estimates, notes = indices(whole), []
        for place, label in enumerate(self.labels):
            if not np.isfinite(whole[:, place]).all():
                notes.append(f"No sensitivity for {label}: some draws failed.")
            elif whole[3, place] < _LEAST_HITS:
                notes.append(
                    f"No sensitivity for {label}: it varies in too few draws. Rank the output "
                    "behind it, or raise N."
                )
                estimates[:, place] = np.nan
        table = pd.DataFrame(
            {
                "output": np.repeat(self.labels, len(self.inputs.names)),
                "input": self.inputs.names * len(self.labels),
            }
        )
        for offset, kind in enumerate(("first_order", "total")):
            value, margin = (each[offset::2].T.ravel() for each in (estimates, half_width))
            table[kind], table[f"{kind}_low"], table[f"{kind}_high"] = (
                value,
                value - margin,
                value + margin,
            )
        return table, notes
