"""Lay a model's data and curves along an x axis."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from runner.config.keys.analysis import DataAnalysisSpec
from runner.execution.arrays import Array, Values
from runner.formula.functions import CYCLIC
from runner.formula.tree import is_internal, variable, walk
from runner.model.noise import MU
from runner.model.observations import RESPONSE, TRIALS
from runner.model.rows import groups_of
from runner.model.statistical import StatisticalModel
from runner.optimize.curves import Curves
from runner.optimize.separable import SeparableModel

MOST_LINES = 12
# Points along a curve: for one that may turn between readings, and for any other.
_POINTS_PER_ROW, _LEAST_WHERE_ABRUPT, _MOST_FOR_CYCLES, _MOST_POINTS = 4, 360, 6000, 480


class Band(NamedTuple):
    """Indexed by place along x and, for several curves, by curve."""

    x: Array
    fitted: Array
    ci_low: Array
    ci_high: Array
    prediction_low: Array
    prediction_high: Array


@dataclass(frozen=True)
class CurveView:
    spec: DataAnalysisSpec
    model: StatisticalModel

    def __post_init__(self) -> None:
        for key in ("x", "color"):
            if name := getattr(self.spec.plot, key):
                self.model.table.require(name, f"plot.{key}")

    @cached_property
    def _varying(self) -> list[str]:
        """The model's columns that vary within a group, the one with the most values first."""
        data = self.model.data
        names = [name for name in data.columns if name in data.predicted.names]
        if len(names) > 1:
            first_rows = data.starts[data.group]
            names = [n for n in names if (data.columns[n] != data.columns[n][first_rows]).any()]
            names.sort(
                key=lambda name: (is_internal(name), -np.unique(data.columns[name][:5000]).size)
            )
        return names

    @cached_property
    def _chosen(self) -> str | None:
        name = self.spec.plot.x or (self.spec.time if self.model.equations.ode.rates else None)
        if name:
            return self.model.table.require(name, "plot.x")
        return next((name for name in self._varying if not is_internal(name)), None)

    @cached_property
    def _lines(self) -> tuple[Array, Array] | None:
        """Rows of a group that agree in the other columns lie on one line: each row's line, and
        each line's first row. None if the lines would be too many to draw.
        """
        data = self.model.data
        if self._chosen not in self._varying:
            return None
        lines = data.group
        for name in (name for name in self._varying if name != self._chosen):
            codes, distinct = pd.factorize(data.columns[name])
            lines = pd.factorize(lines * len(distinct) + codes)[0]
        _, first_rows, lines = np.unique(lines, return_index=True, return_inverse=True)
        most = np.bincount(data.group[first_rows]).max()
        return (
            None
            if most > MOST_LINES or (most > 1 and 3 * len(first_rows) > len(lines))
            else (lines, first_rows)
        )

    @property
    def predictor(self) -> str | None:
        """The column along which smooth curves can be drawn."""
        return self._chosen if self._lines else None

    @property
    def column(self) -> str | None:
        return self._chosen if self.spec.plot.x or self._lines else None

    @property
    def first_rows(self) -> Array:
        return self._lines[1] if self._lines else np.empty(0, dtype=int)

    @cached_property
    def line_groups(self) -> Array:
        return self.model.data.group[self.first_rows]

    def lowest_standards(self, lines: Array) -> Array:
        """Each line's least value of the predictor, leaving a blank aside."""
        low, _, lowest_positive = self._extents[:, lines]
        return np.where(low == 0, lowest_positive, low)

    def drawn_lines(self, groups: Values) -> Array:
        return np.flatnonzero(
            np.isin(self.line_groups, groups) & (self.line_groups < self.spec.plot.curves)
        )

    @cached_property
    def _extents(self) -> Array:
        """Each line's lowest, highest and lowest positive value of the predictor."""
        assert self._lines and self.x is not None
        extents, line = np.full((3, len(self.first_rows)), np.nan), self._lines[0]
        np.fmin.at(extents[0], line, self.x)
        np.fmax.at(extents[1], line, self.x)
        np.fmin.at(extents[2], line, np.where(self.x > 0, self.x, np.nan))
        return extents

    @cached_property
    def x(self) -> Array | None:
        data = self.model.data
        if self.column is None or self.column in data.columns:
            return data.columns.get(self.column or "")
        return self.model.table.numbers(self.column, is_time=True)[data.positions]

    @cached_property
    def subject_axis(self) -> str | None:
        """The column along which each subject's rows lie."""
        data, effects = self.model.data, self.model.random
        assert effects
        owners = effects.subjects.codes[data.positions] * len(data.groups) + data.group
        _, firsts, owners = np.unique(owners, return_index=True, return_inverse=True)
        named = [self._chosen] if self._chosen in data.columns else []
        moving = (
            name
            for name in (*named, *self._varying)
            if name
            and not is_internal(name)
            and (data.columns[name] != data.columns[name][firsts][owners]).any()
        )
        return next(moving, None)

    @property
    def along_subjects(self) -> Array | None:
        return self.model.data.columns[self.subject_axis] if self.subject_axis else None

    @cached_property
    def log_x(self) -> bool:
        """By default, for doses: a column whose logarithm the model takes, or a skewed one."""
        if self.x is None or not np.nanmin(self.x) >= 0 < np.nanmax(self.x):
            return False
        if self.spec.plot.log_x is not None or self.model.equations.ode.rates:
            return bool(self.spec.plot.log_x)
        column, nodes = variable(self.column or ""), walk(self.model.data.predicted)
        if any(node.op in ("log", "log10", "log2") and node.args[0] is column for node in nodes):
            return True
        return bool(np.nanmedian(np.unique(self.x[:5000])) < np.nanmax(self.x) / 20)

    @cached_property
    def colors(self) -> tuple[Array, Array] | None:
        labelled = [each.column for each in self.model.equations.by_label.values()]
        named = (
            self.spec.plot.color,
            self.spec.cluster_column,
            *labelled,
            self.spec.subject_column,
        )
        name = next(filter(None, named), None)
        data = self.model.data
        if self.line_kinds and not self.spec.plot.color:
            return self.line_kinds
        if len(data.responses) > 1:
            return data.response_codes, np.array([each.label for each in data.responses])
        if not name:
            return None
        groups = groups_of(self.model.table, [name], "plot.color")
        return groups.codes[self.model.data.positions], groups.labels

    @cached_property
    def _points_needed(self) -> int:
        data, rows = self.model.data, int(self.model.data.sizes.max())
        if data.predicted.ops & CYCLIC:
            return int(np.clip(_POINTS_PER_ROW * rows, _LEAST_WHERE_ABRUPT, _MOST_FOR_CYCLES))
        if self.spec.events:
            return _MOST_POINTS
        return min(rows * (_POINTS_PER_ROW if self.model.equations.ode.rates else 1), _MOST_POINTS)

    @cached_property
    def line_kinds(self) -> tuple[Array, Array] | None:
        """If a group has several lines: a code for each row, and a label for each code."""
        data = self.model.data
        if not self._lines or np.bincount(self.line_groups).max() == 1:
            return None
        line, rows = self._lines
        others = [name for name in self._varying if name not in (self.predictor, RESPONSE.value)]
        parts = [
            [
                f"{key.removeprefix('at.')} = "
                f"{each if isinstance(each, str) else format(each, 'g')}"
                for each in values
            ]
            for key, values in self._settings(others, rows).items()
            if not is_internal(key.removeprefix("at."))
        ]
        if len(data.responses) > 1:
            parts.insert(0, [data.responses[code].label for code in data.response_codes[rows]])
        if not parts:
            return None
        codes, labels = pd.factorize(
            np.array([", ".join(each) for each in zip(*parts, strict=True)])
        )
        return codes[line], labels

    def grid(self, lines: Array, points: int = 120) -> Array:
        """At least so many places along each line's range of the predictor."""
        low, high, lowest_positive = self._extents[:, lines]
        ode, points = self.model.equations.ode, max(points, self._points_needed)
        if ode.is_recurrence and self._chosen == self.model.table.find(str(self.spec.time)):
            count = min(points, int(np.max(high - low, initial=0)) + 1)
            return ode.start + np.rint(np.linspace(low, high, count) - ode.start)
        if points == _MOST_FOR_CYCLES and not self.log_x:
            # Uneven places cannot beat against a cycle that is too fast even for these.
            shares = np.linspace(0, 1, points)
            shares[1:-1] += np.random.default_rng(0).uniform(-0.49, 0.49, points - 2) / points
            return low + shares[:, None] * (high - low)
        if not self.log_x:
            return np.linspace(low, high, points)
        # From a zero dose, a line runs across an axis that other lines may have widened.
        lowest = np.where(low > 0, lowest_positive, np.fmin.reduce(self._extents[2]))
        lowest = np.nan_to_num(np.fmax(lowest, lowest_positive / 1e3), nan=1.0)
        return np.vstack(
            [np.minimum(low, lowest), np.geomspace(lowest, np.maximum(high, lowest), points)]
        )

    def columns_along(self, lines: Array, x: Array) -> dict[str, Array]:
        columns = self.model.data.columns.items()
        return {name: values[self.first_rows[lines]][None] for name, values in columns} | {
            self.predictor or "": x
        }

    def along(self, form: SeparableModel, lines: Array, x: Array) -> Curves:
        """The lines at other values of the predictor."""
        return Curves(form, self.columns_along(lines, x), np.zeros_like(x), None)

    @cached_property
    def _unsteady(self) -> list[str]:
        """The noise's columns that a line gives no value for."""
        assert self._lines
        data, (line, first_rows) = self.model.data, self._lines
        needed = (self.model.noise.scale.names | {TRIALS.value}) - {self.predictor}
        return [
            name
            for name, values in data.columns.items()
            if name in needed and (values != values[first_rows[line]]).any()
        ]

    def noise_along(self, lines: Array, x: Array, mu: Array) -> dict[str, Values]:
        """The columns that the noise of a new reading depends on; NaN for any that is unknown."""
        data, columns = self.model.data, self.columns_along(lines, x)
        unknown: dict[str, Values] = dict.fromkeys(self._unsteady, np.float64(np.nan))
        if TRIALS.value in unknown:
            unknown[TRIALS.value] = np.rint(np.median(data.columns[TRIALS.value]))
        for place, response in enumerate(data.responses):
            if response.observed.op == "name" and response.observed.value in unknown:
                is_own = columns.get(RESPONSE.value, 0) == place
                reading = self.model.noise.to_response_scale(mu)
                unknown[response.observed.value] = np.where(is_own, reading, np.nan)
        return columns | unknown | {MU.value: mu}

    def band_table(self, bands: dict[int, Band]) -> pd.DataFrame:
        columns = dict(
            zip(Band._fields, map(np.concatenate, zip(*bands.values(), strict=True)), strict=True)
        )
        data, rows = (
            self.model.data,
            np.repeat(self.first_rows[list(bands)], len(columns["x"]) // len(bands)),
        )
        keys = {"group": data.groups.labels[data.group[rows]]}
        if len(data.responses) > 1:
            keys["response"] = np.array([each.label for each in data.responses])[
                data.response_codes[rows]
            ]
        others = [name for name in self._varying if name not in (self.predictor, RESPONSE.value)]
        return pd.DataFrame(keys | self._settings(others, rows) | columns, copy=False)

    def _settings(self, names: list[str], rows: Array) -> dict[str, Array]:
        """The other columns' values on each line; for parameters by label, the label."""
        data, settings = self.model.data, {}
        for each in self.model.equations.by_label.values():
            if any(test.value in names for test in each.tests):
                codes, labels = self.model.table.coded_labels(each.column)
                settings[f"at.{each.column}"] = labels[codes[data.positions[rows]]]
                names = [name for name in names if variable(name) not in each.tests]
        return settings | {f"at.{name}": data.columns[name][rows] for name in names}
