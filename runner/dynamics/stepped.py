"""Fixed steps: a recurrence, or forward Euler. A draw for which Euler is unstable fails."""

import numpy as np

from runner.dynamics.propagators import euler_is_unstable
from runner.dynamics.system import TIME, Accuracy, System, hoisted
from runner.dynamics.timeline import Stretch, Trace, Wanted
from runner.execution.arrays import Array
from runner.formula.calculus import derivative
from runner.formula.program import Program, stacked
from runner.formula.tree import variable

EULER = "The ODE was solved by the forward Euler method, with a check of each draw's stability."
_STABILITY_CHECKS = 50


class Stepped:
    """Each value holds for the step that it starts."""

    is_wide = False

    def __init__(self, system: System, wanted: Wanted, step: float, end: float) -> None:
        self.system, self.wanted = system, wanted
        self.step: float | None = step
        self.description = (
            "The recurrence was taken step by step." if system.is_recurrence else EULER
        )
        updates, slopes = list(system.rates.values()), []
        if not system.is_recurrence:
            slopes = [derivative(rate, name) for rate in updates for name in system.rates]
            updates = [variable(name) + rate * step for name, rate in system.rates.items()]
        moving = [*updates, *wanted.integrands, *wanted.watched]
        formulas, constants = hoisted([*moving, *slopes], system.moving)
        self.moving, self.jacobian = (
            Program(formulas[: len(moving)]),
            Program(formulas[len(moving) :]),
        )
        self.constant_names, self.constants = list(constants), Program(list(constants.values()))
        self.steps_between_checks = int((end - system.start) / step / _STABILITY_CHECKS) + 1

    def advance(self, stretch: Stretch, state: Array, accuracy: Accuracy) -> Trace:
        (size, draws), stops, step = state.shape, stretch.stops, self.step or 1.0
        trace, report = Trace.empty(int(stretch.is_reported.sum()), state, self.wanted), 0
        now = dict(zip(self.constant_names, self.constants(stretch.values), strict=True))
        stepwise, first_watched = self.system.stepwise, size + len(self.wanted.integrands)
        states, is_unstable = list(state), np.zeros(draws, dtype=bool)
        for segment, is_taken in enumerate(stops[1:] > stops[:-1]):
            if is_taken.any():
                taken = True if is_taken.all() else is_taken
                now |= {name: stretch.values[name][segment] for name in stepwise}
                now |= {
                    TIME.value: stops[segment],
                    **dict(zip(self.system.rates, states, strict=True)),
                }
                results = self.moving(now)
                for total, value in zip(trace.integrals[report], results[size:], strict=False):
                    np.add(total, value, out=total, where=taken)
                for place, value in enumerate(results[first_watched:]):
                    peak, is_higher = trace.peaks[report, place], value > trace.peaks[report, place]
                    np.copyto(
                        trace.peak_times[report, place], stops[segment], where=is_higher & taken
                    )
                    np.maximum(peak, value, out=peak, where=taken)
                if self.jacobian.outputs and segment % self.steps_between_checks == 0:
                    jacobian = stacked(self.jacobian(now), draws).reshape(size, size, draws)
                    is_unstable |= euler_is_unstable(jacobian, step, self.steps_between_checks)
                pairs = zip(results, states, strict=False)
                states = [new if taken is True else np.where(taken, new, old) for new, old in pairs]
            if stretch.is_reported[segment]:
                trace.states[report], report = stacked(states, draws), report + 1
        trace.states[..., is_unstable | ~np.isfinite(trace.states[-1]).all(axis=0)] = np.nan
        return trace._replace(integrals=trace.integrals * step)
