"""How the draws spread over time."""

from dataclasses import replace

import numpy as np

from runner.dynamics.outputs import TimeReducers
from runner.dynamics.solver import Dynamics
from runner.execution.arrays import Array
from runner.formula.functions import COMPARISONS, CYCLIC
from runner.formula.reducers import PERIOD_REDUCERS
from runner.formula.tree import Node, find, variable, walk
from runner.methods.simulate.inputs import Draws
from runner.methods.simulate.scenario import Scenario
from runner.methods.simulate.simulation import Simulation
from runner.results.charts import Chart, Layer, Panel

_DRAWS, _DRAWS_OF_A_LONG_RUN, _LONG_RUN = 500, 100, 1000
_POINTS, _MOST_PERIODS, _MOST_PANELS = 101, 2000, 12
_POINTS_PER_STOP, _POINTS_AMONG_STOPS, _MOST_POINTS, _STRETCHES = 24, 2000, 50_000, 600
# A prime number of steps, so that they do not keep in step with a round period.
_POINTS_OF_CYCLES, _POINTS_OF_SWINGS = 20_012, 4002
_MOST_VALUES, _LEAST_DRAWS = 2**22, 20


def _fan(times: Array, paths: Array) -> list[Layer]:
    """`paths` are by time and draw."""
    ordered = np.sort(paths, axis=1)
    shares = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
    p5, p25, median, p75, p95 = ordered[:, (shares * ordered.shape[1]).astype(int)].T
    return [
        Layer("band", times, p5, p95, "50% and 90% of draws"),
        Layer("band", times, p25, p75),
        Layer("line", times, median, label="Median", role="result"),
    ]


def _period_series(scenario: Scenario) -> dict[Node, list[float]]:
    """The outermost, with the limits that each is compared with."""
    reducers = find("over_time", *scenario.statistics.values())
    found: dict[Node, list[float]] = {
        node: []
        for node in find("over_time", *(each.args[0] for each in reducers))
        if node.value in PERIOD_REDUCERS
    }
    for test in (node for node in walk(*reducers) if node.op in COMPARISONS):
        series, limit = sorted(test.args, key=lambda side: side.op == "number")
        if series in found and limit.op == "number":
            found[series].append(limit.value)
    return found


def _period_panels(
    scenario: Scenario, dynamics: Dynamics, values: Draws, draws: int
) -> list[Panel]:
    limits = {
        node: each
        for node, each in _period_series(scenario).items()
        if dynamics.end - dynamics.opens <= _MOST_PERIODS * node.args[1].value
    }
    if not limits:
        return []
    reducers = TimeReducers(dynamics, [Node("over_time", (node,), "final") for node in limits])
    chunks, panels = [taken for taken, _ in reducers.series(values, draws)], []
    names = {formula: name for name, formula in scenario.model.definitions.items()}
    for (node, own), request in zip(limits.items(), reducers.requests.asked, strict=True):
        paths, ends, _ = map(np.concatenate, zip(*(each[request] for each in chunks), strict=True))
        paths, length = paths[:, np.isfinite(paths).all(axis=0)], node.args[1].value
        if paths.size:
            times = ends - length / 2
            layers = [
                *_fan(times, paths),
                Layer("trace", times, paths[:, 0], label="One draw", role=1),
            ]
            layers += [Layer("hline", y=own, label="Limit", role="alert")] if own else []
            label = names.get(node, f"{node.value.removeprefix('period_').title()} over {length:g}")
            panels.append(Panel("Time", label, layers))
    return panels


def _with_peaks(layer: Layer) -> Layer:
    """Fewer points, which keep each stretch's lowest and highest values."""
    times = np.asarray(layer.x)
    if len(times) <= 2 * _STRETCHES:
        return layer
    starts = np.linspace(0, len(times), _STRETCHES, endpoint=False).astype(int)
    x = np.column_stack([times[starts], times[np.append(starts[1:], len(times)) - 1]]).ravel()
    low = np.minimum.reduceat(np.asarray(layer.y), starts)
    high = np.maximum.reduceat(np.asarray(layer.y2 if layer.kind == "band" else layer.y), starts)
    if layer.kind == "band":
        return replace(layer, x=x, y=low.repeat(2), y2=high.repeat(2))
    return replace(layer, kind="trace", x=x, y=np.column_stack([low, high]).ravel())


def _asked_first(scenario: Scenario, states: list[str]) -> list[int]:
    asked = {
        name for each in find("over_time", *scenario.statistics.values()) for name in each.names
    }
    return sorted(range(len(states)), key=lambda place: states[place] not in asked)[:_MOST_PANELS]


def _is_jagged(paths: Array) -> bool:
    """Whether some state swings too fast for these times. `paths` are by time, state and draw."""
    steps = np.diff(paths[:, :, 0], axis=0)
    is_large = np.abs(steps) > 0.05 * np.ptp(paths[:, :, 0], axis=0)
    turns = (steps[1:] * steps[:-1] < 0) & is_large[1:]
    return bool((turns.sum(axis=0) > len(steps) / 15).any())


def _state_panels(
    scenario: Scenario, dynamics: Dynamics, values: Draws, draws: int, points: int
) -> list[Panel]:
    times, paths = dynamics.paths(values, draws, points)
    if points < _POINTS_OF_SWINGS and _is_jagged(paths):
        draws = min(draws, max(_MOST_VALUES // (_POINTS_OF_SWINGS * paths.shape[1]), _LEAST_DRAWS))
        values = {name: each[:draws] if each.ndim else each for name, each in values.items()}
        times, paths = dynamics.paths(values, draws, _POINTS_OF_SWINGS)
    paths, states = paths[..., np.isfinite(paths).all(axis=(0, 1))], list(dynamics.system.rates)
    return [
        Panel(
            "Time",
            states[place],
            [*map(_with_peaks, _fan(times, paths[:, place]))],
            log_y=scenario.spec.plot.log_y,
        )
        for place in (_asked_first(scenario, states) if paths.size else ())
    ]


def _points(stops: int) -> int:
    """Some for each change of the inputs, since that is where a state turns."""
    each = int(np.clip(_POINTS_AMONG_STOPS // stops, 1, _POINTS_PER_STOP))
    return int(np.clip(each * (stops - 1) + 1, _POINTS, _MOST_POINTS))


def fan_charts(simulation: Simulation) -> list[Chart]:
    dynamics, sample, inputs = (
        simulation.scenario.dynamics,
        simulation.waves.sample,
        simulation.inputs,
    )
    if dynamics is None:
        return []
    solver, size = simulation.waves.outputs.solver, len(dynamics.system.rates)
    stops = len(solver.timeline.stops) if solver else 2
    points, is_long = _points(stops), stops + size**2 > _LONG_RUN
    if any(rate.ops & CYCLIC for rate in dynamics.system.rates.values()):
        points, is_long = max(points, _POINTS_OF_CYCLES), True
    draws = min(_DRAWS_OF_A_LONG_RUN if is_long else _DRAWS, simulation.waves.drawn)
    draws = min(draws, max(_MOST_VALUES // (points * max(size, 1)), _LEAST_DRAWS))
    values = {name: sample[variable(name)][:draws] for name in inputs.variables}
    values |= {name: np.array(each) for name, each in inputs.constants.items()}
    draws = draws if inputs.variables else 1
    if panels := _period_panels(simulation.scenario, dynamics, values, draws):
        return [Chart("fan", f"Each period's value, from {draws} draws.", panels, columns=1)]
    panels = _state_panels(simulation.scenario, dynamics, values, draws, points) if size else []
    return [Chart("fan", f"The states over time, from {draws} draws.", panels)] if panels else []
