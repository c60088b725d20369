"""How the draws spread over time."""

import numpy as np

from runner.dynamics.outputs import TimeReducers
from runner.dynamics.solver import Dynamics
from runner.execution.arrays import Array
from runner.formula.functions import COMPARISONS
from runner.formula.reducers import PERIOD_REDUCERS
from runner.formula.tree import Node, find, variable, walk
from runner.methods.simulate.inputs import Draws
from runner.methods.simulate.scenario import Scenario
from runner.methods.simulate.simulation import Simulation
from runner.results.charts import Chart, Layer, Panel

_DRAWS, _DRAWS_OF_A_LONG_RUN, _LONG_RUN = 500, 100, 1000
_POINTS, _MOST_PERIODS, _MOST_PANELS = 101, 2000, 12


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


def _state_panels(dynamics: Dynamics, values: Draws, draws: int) -> list[Panel]:
    times, paths = dynamics.paths(values, draws, _POINTS)
    paths = paths[..., np.isfinite(paths).all(axis=(0, 1))]
    states = zip(list(dynamics.system.rates)[:_MOST_PANELS], paths.swapaxes(0, 1), strict=False)
    return [Panel("Time", name, _fan(times, each)) for name, each in states if each.size]


def fan_charts(simulation: Simulation) -> list[Chart]:
    dynamics, sample, inputs = (
        simulation.scenario.dynamics,
        simulation.waves.sample,
        simulation.inputs,
    )
    if dynamics is None:
        return []
    solver, size = simulation.waves.outputs.solver, len(dynamics.system.rates)
    is_long = solver and len(solver.timeline.stops) + size**2 > _LONG_RUN
    draws = min(_DRAWS_OF_A_LONG_RUN if is_long else _DRAWS, simulation.waves.drawn)
    values = {name: sample[variable(name)][:draws] for name in inputs.variables}
    values |= {name: np.array(each) for name, each in inputs.constants.items()}
    draws = draws if inputs.variables else 1
    if panels := _period_panels(simulation.scenario, dynamics, values, draws):
        return [Chart("fan", f"Each period's value, from {draws} draws.", panels, columns=1)]
    panels = _state_panels(dynamics, values, draws) if size else []
    return [Chart("fan", f"The states over time, from {draws} draws.", panels)] if panels else []
