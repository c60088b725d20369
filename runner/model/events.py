"""Bind the events of an experiment: doses, spills and resets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from runner.config.keys.experiment import EventSpec
from runner.dynamics.system import OCCURRENCE, SUBJECT, TIME, Event
from runner.errors import InputError, located, suggestion
from runner.execution.arrays import Array
from runner.formula.tree import ZERO, Node, apply, find, number, substitute, variable
from runner.model.equations import Equations
from runner.model.rows import Groups, condition_rows


class Records(NamedTuple):
    """How the data's rows record events."""

    time: str | None
    subjects: Groups | None = None


def _schedule(model: Equations, spec: EventSpec) -> Node:
    scope, start = model.scope, model.ode.start
    at = scope.formula(spec.at, "events.at") if spec.at else number(start)
    if at.op == "number" and at.value < start:
        raise InputError(f"at {at.value:g} is before {start:g}, the time of the initial values.")
    if not spec.every:
        return apply("where", OCCURRENCE, np.inf, at)
    every = scope.formula(spec.every, "events.every")
    if every.op == "number" and every.value <= 0:
        raise InputError("every must be above zero.")
    time = at + OCCURRENCE * every
    if not spec.until:
        return time
    is_due = apply("less_equal", time, scope.formula(spec.until, "events.until") + every * 1e-9)
    return apply("where", is_due, time, np.inf)


def _changes(model: Equations, spec: EventSpec) -> dict[str, Node]:
    changes = {}
    for state, text in (spec.add | spec.set).items():
        if state not in model.ode.rates:
            raise InputError(
                f"'{state}' is not a state. {suggestion(state, model.ode.rates, 'states')}"
            )
        amount = model.scope.formula(
            text, f"events.{'add' if state in spec.add else 'set'}.{state}"
        )
        changes[state] = amount + (variable(state) if state in spec.add else ZERO)
    return changes


def _by_subject(values: Array, subjects: Array, count: int) -> Array:
    """The rows are in order of subject. Each subject's end in NaN."""
    places = np.arange(len(subjects)) - np.searchsorted(subjects, subjects)
    table = np.full((count, places.max() + 2), np.nan)
    table[subjects, places] = values
    return table


def _recorded(
    model: Equations, spec: EventSpec, changes: dict[str, Node], records: Records
) -> Event:
    scope, table = model.scope, model.scope.table
    if table is None or not (spec.at or records.time):
        raise InputError("where needs data, and the rows' times, as in at: hour.")
    time = scope.formula(spec.at, "events.at") if spec.at else variable(str(records.time))
    names = time.names.union(*(each.names for each in changes.values()))
    columns = {n: scope.values(n, n == records.time) for n in sorted(names) if scope.is_data(n)}
    timing = [columns[name] for name in columns if name in time.names]
    if not timing:
        raise InputError(
            "with where, at must use the column of the rows' times, as in at: time + lag."
        )
    subjects = records.subjects.codes if records.subjects else np.zeros(len(table), dtype=int)
    rows = np.flatnonzero(condition_rows(scope, str(spec.where), "events.where") & (subjects >= 0))
    for name, values in columns.items():
        if np.isnan(values[rows]).any():
            row = table.frame.index[rows[np.isnan(values[rows]).argmax()]]
            raise InputError(f"row {row} of {table.source} records one, but has no {name}.")
    rows = rows[np.lexsort((timing[0][rows], subjects[rows]))]
    is_twice = (np.diff(timing[0][rows]) == 0) & (np.diff(subjects[rows]) == 0)
    if is_twice.any():
        first, second = table.frame.index[rows[is_twice.argmax() :][:2]]
        raise InputError(
            f"rows {first} and {second} record one at the same time. If they are of different "
            "subjects, name that column under group, cluster or random; if not, join the rows."
        )
    count = int(subjects.max()) + 1
    if count > 1:
        scope.derived[SUBJECT.value] = np.where(subjects < 0, np.nan, subjects)
        scope.subject_labels = records.subjects.labels if records.subjects else ()
    own = {name: variable(f"`recorded {name}`") for name in columns}
    return Event(
        substitute(time, own),
        {state: substitute(each, own) for state, each in changes.items()},
        {
            own[n].value: _by_subject(each[rows], subjects[rows], count)
            for n, each in columns.items()
        },
    )


def events_of(model: Equations, specs: Sequence[EventSpec], records: Records) -> list[Event]:
    events = []
    for spec in specs:
        with located("events"):
            changes = _changes(model, spec)
            if spec.where:
                event = _recorded(model, spec, changes, records)
            else:
                event = Event(_schedule(model, spec), changes)
            formulas = (event.time, *changes.values())
            if find("over_time", *formulas) or find("reduce", *formulas):
                raise InputError("they cannot use reducers.")
            if event.time.names & {TIME.value, *model.ode.rates}:
                raise InputError("their times cannot depend on t or on a state.")
        # One that a lag would put before the start happens at the start.
        events.append(
            Event(apply("maximum", event.time, model.ode.start), event.changes, event.records)
        )
    return events
