"""What the error of a plate's control means does to the parameters."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from runner.execution import generator
from runner.execution.arrays import Array, Values
from runner.inference.covariance import Covariance, renumbered, totals_by_code
from runner.inference.scatter import Residuals
from runner.model.controls import Controls

# A few controls tell little of their own variance, so the curve's scatter at that end counts as
# this many degrees of freedom more.
_BORROWED_DOF = 2


@dataclass(frozen=True)
class ControlErrors:
    """Arrays end in the control (one kind on one plate) and the curve."""

    # By parameter: its change from an error of one standard deviation.
    shifts: Array
    dof: Array
    # A number that is the same wherever curves have the same control.
    sources: Array

    @classmethod
    def of(
        cls,
        controls: Controls,
        *,
        rows: Array,
        root_weight: Values,
        residuals: Residuals,
        variances: Array,
        unit: Covariance,
    ) -> ControlErrors:
        """`rows` says where each row of the curves stands among all; `variances` are theirs."""
        plate, curves = controls.plate[rows], np.arange(rows.shape[1])
        slots = plate if residuals.common else renumbered(plate)
        plates = np.zeros((slots.max() + 1, len(curves)), dtype=int)
        plates[slots, curves] = plate
        if residuals.common:
            plates[:] = np.arange(len(plates))[:, None]
        effects, levels = controls.effects[:, rows] * root_weight, []
        for level, effect in enumerate(effects):
            scores = np.array([totals_by_code(slots, q * effect) for q in residuals.basis])
            if residuals.common:
                scores[-residuals.common :] = residuals.pooled(scores[-residuals.common :])
            in_percent = variances / effects.sum(axis=0) ** 2
            nearest = np.where(
                np.isfinite(in_percent), effect / effects.sum(axis=0), -np.inf
            ).argmax(axis=0)
            borrowed = residuals.pooled(np.nan_to_num(in_percent[nearest, curves]), np.mean)
            count, own = (
                controls.plates.counts[level, plates],
                controls.plates.variances[level, plates],
            )
            dof = count - 1 + _BORROWED_DOF
            variance = ((count - 1) * own + _BORROWED_DOF * borrowed) / dof / count
            shifts = np.einsum("pkg,ksg->psg", unit.root, scores) * np.sqrt(variance)
            levels.append((shifts, dof, 2 * plates + level))
        return cls(*(np.concatenate(parts, axis=-2) for parts in zip(*levels, strict=True)))

    def take(self, curves: Array | slice) -> ControlErrors:
        return ControlErrors(self.shifts[..., curves], self.dof[:, curves], self.sources[:, curves])

    def loadings(self, gradient: Array) -> Array:
        return np.einsum("p...g,psg->s...g", gradient, self.shifts)

    def draw(self, seed: int, count: int, *stream: int) -> Array:
        """Changes by parameter, curve and draw. Curves on one plate move together."""
        sources, first, places = np.unique(self.sources, return_index=True, return_inverse=True)
        errors = np.array(
            [
                generator(seed, "controls", source, *stream).standard_t(dof, count)
                for source, dof in zip(sources.tolist(), self.dof.ravel()[first], strict=True)
            ]
        )
        return np.einsum("psg,sgd->pgd", self.shifts, errors[places.reshape(self.sources.shape)])
