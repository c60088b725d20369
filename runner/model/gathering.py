"""Gather each response's rows from the table, and check that they suit the likelihood."""

from collections.abc import Mapping, Sequence

import numpy as np

from runner.config.keys.analysis import DataAnalysisSpec
from runner.data.cells import includes_limit
from runner.distributions.family import FAMILIES
from runner.errors import InputError, counted, located
from runner.execution.arrays import Array
from runner.formula.calculus import derivative
from runner.formula.calls import bound
from runner.formula.tree import ONE, Node, find, replace, variable
from runner.model.controls import Controls, Plates, plates_of
from runner.model.equations import FITTED, Response
from runner.model.observations import SIDE, TRIALS, Observations, one_under_another
from runner.model.problem import Problem
from runner.model.responses import responses_of
from runner.model.rows import (
    Groups,
    check_sizes,
    complete_rows,
    condition_rows,
    data_columns,
    groups_of,
    over_rows,
)
from runner.model.unknown_rows import Samples

# A share may have been rounded to two decimals, if that still singles out one count.
_SHARE_ROUNDING, _COUNT_ROUNDING = 0.00501, 0.2


def observations(problem: Problem[DataAnalysisSpec], labelled_by: Sequence[Groups]) -> Observations:
    """Rows that lack one of the labels in `labelled_by` are left out too."""
    groups = groups_of(problem.table, problem.spec.group, "group")
    responses = responses_of(problem, groups)
    if len(responses) > 1 and problem.spec.normalize:
        raise InputError("normalize: the model must have a single fitted line.")
    parts = [_Gathering(problem, each).observations(groups, labelled_by) for each in responses]
    return parts[0] if len(parts) == 1 else one_under_another(parts)


class _Gathering:
    def __init__(self, problem: Problem[DataAnalysisSpec], response: Response) -> None:
        self.spec, self.table, self.response = problem.spec, problem.table, response
        self.scope = scope = problem.equations.scope
        self.noise_key = "sigma" if self.spec.sigma else "weights"
        self.noise = self._noise_formula()
        self.trials = scope.formula(self.spec.trials, "trials") if self.spec.trials else ONE
        self.unknowns = {*problem.equations.unknowns, FITTED.value}
        self.formulas = [response.observed, response.predicted, self.noise, self.trials]
        self._check_formulas()
        sides = ((name, scope.side_of(name)) for name in sorted(response.observed.names))
        # The response's censored column, if it has one, and the column of its sides.
        self.censored = next(((name, side.value) for name, side in sides if side), None)

    def _noise_formula(self) -> Node:
        text, label = self.spec.sigma or self.spec.weights, self.response.label
        if isinstance(text, dict):
            if label not in text:
                raise InputError(f"{self.noise_key}: there is no entry for {label}.")
            text = text[label]
        return self.scope.formula(text, self.noise_key) if text else ONE

    def _check_formulas(self) -> None:
        if FITTED.value in self.response.predicted.names:
            raise InputError("model: 'fitted' is the model's own value, for sigma and weights.")
        if self.spec.weights and self.noise.names & self.unknowns - {FITTED.value}:
            raise InputError(
                "weights: they can use columns, fixed values and 'fitted', but not fitted "
                "parameters. Those go in sigma, as in sigma: s*fitted^p."
            )
        if self.trials.names & self.unknowns:
            raise InputError("trials: give a number or a column.")
        for reducer in find("reduce", *self.formulas):
            if inside := reducer.names & self.unknowns:
                raise InputError(
                    "model: a reducer here can use columns, but not the parameter "
                    f"'{min(inside).strip('`')}'."
                )
        if find("over_time", *self.formulas):
            raise InputError(
                "model: a time reducer can define a quantity, given time, but not be fitted."
            )

    def _table_columns(self) -> dict[str, Array]:
        time = self.table.require(self.spec.time, "time") if self.spec.time else None
        named = [time] if time else []
        if self.censored:
            named.append(self.censored[1])
        return data_columns(self.scope, [*self.formulas, *map(variable, named)], time)

    def _dose_records(self, columns: Mapping[str, Array]) -> Array:
        """Rows that hold an event and no reading. They lack nothing."""
        tests = [each.where for each in self.spec.events if each.where]
        has_event = np.any(
            [condition_rows(self.scope, each, "events.where") for each in tests], axis=0
        )
        readings = [columns[name] for name in self.response.observed.names & columns.keys()]
        return np.asarray(has_event & np.isnan(readings).any(axis=0))

    def _normalized(self, columns: Mapping[str, Array]) -> tuple[dict[str, Array], Plates]:
        assert self.spec.normalize
        if len(self.response.observed.names) != 1:
            raise InputError("normalize: the left side of the model must use a single column.")
        (name,) = self.response.observed.names
        plates = plates_of(self.scope, self.spec.normalize, columns[name])
        changed = {name: plates.percent(columns[name])}
        if self.censored:
            side = columns[self.censored[1]]
            if side[plates.is_control].any():
                raise InputError("normalize: a control is censored, so the controls have no mean.")
            changed[self.censored[1]] = side * np.sign(plates.of_rows(plates.windows))
        return {**columns, **changed}, plates

    def observations(self, groups: Groups, labelled_by: Sequence[Groups]) -> Observations:
        columns, plates, label = self._table_columns(), None, self.response.label
        if self.spec.normalize:
            columns, plates = self._normalized(columns)
        samples = ~plates.is_control if plates else None
        among, unknowns = (
            np.ones(len(self.table), bool) if samples is None else samples.copy(),
            None,
        )
        among &= ~self._dose_records(columns)
        if rows := getattr(self.spec, "unknown_rows", None):
            unknowns = Samples.of(
                rows, self.scope, self.response, columns, among & (groups.codes >= 0)
            )
            among[unknowns.positions] = False
        kept, notes = complete_rows(self.table, columns, [groups, *labelled_by], among)
        if samples is not None:
            groups = groups.among(samples)
            notes.append(
                f"{label} is in percent of the controls, in the results and in any sigma, "
                "weights or unknowns."
            )
        positions = np.flatnonzero(kept)
        positions = positions[np.argsort(groups.codes[positions], kind="stable")]
        group = groups.codes[positions]
        columns = {name: values[positions] for name, values in columns.items()}
        reducers = {
            node: variable(f"`{label} {number}`")
            for number, node in enumerate(find("reduce", *self.formulas))
        }
        columns |= {name.value: _by_group(node, columns, group) for node, name in reducers.items()}
        observed, predicted, noise, trials = (replace(each, reducers) for each in self.formulas)

        y, is_counted = over_rows(observed, columns, group.size), False
        self._check(positions, y, np.isfinite(y), f"model: {label} must be a finite number")
        with located("model"):
            check_sizes(columns | {label: y})
        if not noise.names & self.unknowns:
            given = over_rows(noise, columns, group.size)
            problem = f"{self.noise_key}: it must be finite and above zero"
            self._check(positions, given, np.isfinite(given) & (given > 0), problem)
        if self.censored and columns[self.censored[1]].any():
            name, side = self.censored
            rises = over_rows(derivative(observed, name), columns, group.size)
            columns[SIDE.value] = columns[side] * np.sign(rises)
            censored = int(np.count_nonzero(columns[side]))
            notes.append(
                f"{name} has {counted(censored, 'censored reading')}, which the likelihood allows "
                "for."
            )
        assert self.spec.family.likelihood
        if self.spec.family.likelihood.uses("trials"):
            columns[TRIALS.value] = over_rows(trials, columns, group.size)
            y, is_counted = self._shares(positions, y, columns)
        else:
            self._check_support(positions, y, columns)
        return Observations(
            responses=[self.response],
            predicted=predicted,
            stated_noise=noise,
            columns=columns,
            y=y,
            is_counted=is_counted,
            group=group,
            groups=groups,
            positions=positions,
            controls=_controls(plates, observed, columns, positions) if plates else None,
            unknowns=unknowns,
            notes=notes,
        )

    def _shares(
        self, positions: Array, y: Array, columns: Mapping[str, Array]
    ) -> tuple[Array, bool]:
        """And whether they were given as counts."""
        trials = columns[TRIALS.value]
        whole = (trials >= 1) & (trials == np.rint(trials))
        self._check(positions, trials, whole, "trials: it must be a whole number from 1")
        are_whole = (np.abs(y - np.rint(y)) < 1e-9).all()
        divided = not self.trials.names.isdisjoint(self.response.observed.names) and y.max() <= 1
        is_counted = bool((are_whole and not divided) or y.max() > 1)
        counts = np.rint(y if is_counted else y * trials)
        slack = 1e-9 if is_counted else np.minimum(_SHARE_ROUNDING * trials, _COUNT_ROUNDING)
        valid = np.abs((y if is_counted else y * trials) - counts) <= slack
        needs = (
            "a whole count from 0 to trials, or a share that times trials is whole"
            if self.spec.trials
            else "0 or 1, unless trials gives the number tested in each row"
        )
        problem = f"likelihood: for a binomial, {self.response.label} must be {needs}"
        self._check(positions, y, valid & (counts >= 0) & (counts <= trials), problem)
        if self.censored and SIDE.value in columns:
            limits, sides = (columns[name] for name in self.censored)
            counts = counts - columns[SIDE.value] * includes_limit(limits, sides)
        return counts / trials, is_counted

    def _check_support(self, positions: Array, y: Array, columns: Mapping[str, Array]) -> None:
        family = FAMILIES[self.spec.likelihood]
        valid = over_rows(bound(family.support), {"x": y}, y.size) == 1
        needs = f"meet {family.support.replace('x', self.response.label)}"
        if family.is_discrete:
            needs = "be a whole count from 0"
            valid = valid | ((columns.get(SIDE.value, 0) != 0) & (y > 0))
        self._check(
            positions,
            y,
            valid,
            f"likelihood: for {family.name}, {self.response.label} must {needs}",
        )

    def _check(self, positions: Array, values: Array, valid: Array, problem: str) -> None:
        if not valid.all():
            first = np.argmin(valid)
            row = self.table.frame.index[positions[first]]
            raise InputError(
                f"{problem}, but is {values[first]:g} in row {row} of {self.table.source}."
            )


def _controls(
    plates: Plates, observed: Node, columns: Mapping[str, Array], positions: Array
) -> Controls:
    (name,) = observed.names
    share = columns[name] / 100
    slope = over_rows(derivative(observed, name), columns, share.size)
    return Controls(plates, plates.codes[positions], -slope * np.array([1 - share, share]))


def _by_group(reducer: Node, columns: Mapping[str, Array], group: Array) -> Array:
    edges = np.flatnonzero(np.diff(group, prepend=-1, append=-1))
    parts = [
        over_rows(
            reducer, {name: values[start:end] for name, values in columns.items()}, end - start
        )
        for start, end in zip(edges[:-1], edges[1:], strict=True)
    ]
    return np.concatenate(parts)
