"""Fit the model once, and make samples of it to resample."""

from __future__ import annotations

import numpy as np

from runner.execution.arrays import Array
from runner.inference.analysis import Entry, Part
from runner.inference.view import Band, CurveView
from runner.methods.bootstrap.design import Design
from runner.methods.bootstrap.refits import Estimator, FittedRows, Refits
from runner.model.statistical import StatisticalModel

_BAND_RESAMPLES = 1000


def refits_of(model: StatisticalModel, design: Design, part: Part, entries: list[Entry]) -> Refits:
    member, place = np.nonzero(part.real.T)
    positions = model.data.positions[part.own(part.analysis.uncertainty.rows)[place, member]]
    order, structure = design.arranged(positions)
    member, place = member[order], place[order]

    def flat(values: Array) -> Array:
        return np.broadcast_to(values, part.real.shape)[place, member]

    rows = FittedRows(
        curve=part.curves.reshaped(lambda values: flat(values)[:, None]),
        member=member,
        dispersion=None if part.dispersion is None else flat(part.dispersion),
        structure=structure,
        point=part.point,
    )
    estimator = Estimator(
        noise=model.noise,
        conventions=part.analysis.fit.box.conventions,
        entries=entries,
        control_errors=part.control_errors,
    )
    return Refits(estimator, rows)


def resampled_bands(view: CurveView, part: Part, points: Array) -> dict[int, Band]:
    """Pointwise percentiles of the refitted curves."""
    bands, tail = {}, (1 - view.spec.level) / 2
    points = points[:, :_BAND_RESAMPLES]
    points = np.hstack([part.point.reshape(-1, 1), points[:, np.isfinite(points).all(axis=0)]])
    for curve, group in enumerate(part.groups):
        for line in view.drawn_lines(group)[:, None]:
            x, own = view.grid(line, 60), points.reshape(*part.point.shape, -1)[:, curve]
            curves = view.model.noise.to_response_scale(
                view.along(part.curves.form, line, x).fitted(own)
            )
            ends = np.sort(curves, axis=1)[
                :, (np.array([tail, 1 - tail]) * curves.shape[1]).astype(int)
            ]
            bands[line[0]] = Band(x[:, 0], curves[:, 0], *ends.T, *np.full((2, len(x)), np.nan))
    return bands
