"""Profile-likelihood intervals, for parameters and for any quantity defined from them.

The quantity is pulled towards a target by one stiff extra residual while all the parameters are
refitted. Wherever it comes to rest is an exact point of the profile. The ends are where
tau = sqrt(excess cost / allowed excess) reaches 1 (Bates and Watts, 1988, chapter 6).
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from runner.execution import BLOCK_VALUES, Executor, cut
from runner.execution.arrays import Array
from runner.formula.program import Program
from runner.formula.tree import Node
from runner.optimize.curves import Pull
from runner.optimize.descent import costly_logarithms
from runner.optimize.fit import Fit
from runner.optimize.levenberg import minimize
from runner.optimize.screening import has_rough_data, moderately_exact
from runner.optimize.shared import JointCurves

CLOSED, OPEN, AT_LIMIT = range(3)
_STIFFNESS = 30.0
_ROUNDS = 60
# After so many turns, a costly walk tries other starts only if they have helped it before.
_PROBING_TURNS, _CLEARLY_LOWER = 2, 0.01
# Three ordinary sizes from the centre, in the stretched coordinate.
_FAR_OUT = 1.8
_LONG_STRIDE, _LEAST_PROGRESS = 0.5, 0.02
# How near tau must come to 1; the share of a step below which a bound holds the quantity back;
# and the bracket's width, as a share of the way come, at which the profile is taken to jump.
_ARRIVED, _STALLED, _SQUEEZED = 3e-3, 0.005, 1e-4
# A step that adds more than this share to the way come has not stalled.
_CREEP = 0.05
# An arm below this share of the Wald margin shows a profile that steepens.
_STEEPENING = 0.8


@dataclass(frozen=True, kw_only=True)
class ProfileTask:
    """One quantity's profile in some curves of a fit. Arrays have an entry for each of those."""

    quantity: Node
    curves: Array
    estimate: Array
    first_step: Array
    allowed_excess: Array
    # What the arms are multiplied by at the end.
    lengthening: Array
    # An ordinary value and size for the quantity, and how many sizes away counts as unbounded.
    centre: Array
    scale: Array
    reach: float
    # Whether the shared parameters are refitted too.
    joint: bool
    # Whether the curve has a parameter that is poorly determined.
    fragile: Array


@dataclass(frozen=True)
class Profile:
    # By side and curve. An open end holds the farthest value that was reached.
    ends: Array
    states: Array
    # The first curve's points: the quantity's value and tau.
    path: Array


def _has_levelled_off(start: Array, end: Array, start_tau: Array, end_tau: Array) -> Array:
    """Whether a long stride, far out, closed so little of the gap that tau will never reach 1."""
    is_telling = (end > _FAR_OUT) & (end - start > _LONG_STRIDE)
    return is_telling & (end_tau - start_tau < _LEAST_PROGRESS * (1 - end_tau))


class _Walk:
    """Walks outwards on both sides of many profiles at once. Values are signed to grow outwards."""

    def __init__(self, fit: Fit, tasks: list[ProfileTask], members: Array) -> None:
        def gathered(name: str) -> Array:
            parts = [np.broadcast_to(getattr(each, name), each.curves.shape) for each in tasks]
            return np.tile(np.concatenate(parts), 2)[members]

        sizes = [len(each.curves) for each in tasks]
        self.side = np.repeat([-1.0, 1.0], sum(sizes))[members]
        self.quantity = np.tile(np.repeat(np.arange(len(sizes)), sizes), 2)[members]
        self.curve, self.allowed = gathered("curves"), gathered("allowed_excess")
        self.estimate, self.centre = (
            self.side * gathered("estimate"),
            self.side * gathered("centre"),
        )
        self.scale, self.reach, self.first_step = map(gathered, ("scale", "reach", "first_step"))
        self.fit, self.joint = fit, tasks[0].joint
        pulled = tuple(each.quantity for each in tasks)
        self.program = Program(pulled)
        self.is_parameter = np.array([each.op == "name" for each in pulled])
        self.form = replace(fit.curves.form, pulled=pulled, held=fit.shared).projected()
        if has_rough_data(fit.curves, fit.solution.best.cost):
            self.form = moderately_exact(self.form)
        self.logarithms = costly_logarithms(self.form)
        self.has_other_basin = np.full(len(members), self.logarithms is None)
        self.fragile, self.lengthening = gathered("fragile"), gathered("lengthening")
        costs = fit.solution.best.cost
        self.lowest = (fit.pooled(costs) if self.joint else costs)[self.curve]
        self.tolerance = float(np.min(1e-5 * self.allowed / (np.abs(self.lowest) + self.allowed)))

    def stretched(self, value: Array) -> Array:
        """A coordinate that is linear near ordinary values and logarithmic far from them."""
        return np.arcsinh((value - self.centre) / self.scale)

    def unstretched(self, position: Array) -> Array:
        return self.centre + self.scale * np.sinh(position)

    def _value(self, going: Array, points: Array) -> Array:
        values = np.broadcast_arrays(*self.program(self.form.layout.values(points)))
        return self.side[going] * np.array(values)[self.quantity[going], np.arange(len(going))]

    def _is_held_back(self, going: Array, points: Array) -> Array:
        """Whether a walk that has stalled met a real limit. A parameter's can only be a bound."""
        layout = self.form.layout
        own = points.reshape(len(layout), -1, len(going)).T
        at_bound = ((own <= layout.lower) | (own >= layout.upper)).any(axis=(1, 2))
        return at_bound | ~(self.fragile[going] & self.is_parameter[self.quantity[going]])

    def refit(
        self, going: Array, start: Array, at: Array, target: Array
    ) -> tuple[Array, Array, Array]:
        """The new points, the quantity's value at each, and tau."""
        curve, side, count = self.curve[going], self.side[going], self.fit.curves.count
        weight = _STIFFNESS * np.sqrt(self.allowed[going]) / (target - at)
        pull = Pull(self.quantity[going], weight, side * target)
        curves = self.fit.curves.with_form(self.form)
        if self.joint:
            owner = np.repeat(np.arange(count), len(going))
            pull = pull.take(np.tile(np.arange(len(going)), count))
            pull = replace(pull, weight=pull.weight * (owner == np.tile(curve, count)))
            problem = JointCurves(replace(curves.take(owner), pull=pull), count)
            found = minimize(problem, start, self.tolerance, 15, 1e-7)
            own = found.point.reshape(-1, count, len(going))[:, curve, np.arange(len(going))]
        else:
            found = minimize(
                replace(curves.take(curve), pull=pull),
                start,
                self.tolerance,
                25,
                1e-7,
                self.logarithms,
            )
            own = found.point
        value = self._value(going, own)
        excess = found.cost - (weight * (target - value)) ** 2 - self.lowest[going]
        tau = np.sqrt(np.maximum(excess, 0) / self.allowed[going])
        # A curve's mirror image fits as well, but is no part of this profile.
        mirrored = (
            self._value(going, self.fit.box.conventions.restored(own))
            if not self.fit.shared
            else value
        )
        failed = ~np.isfinite(tau) | (np.abs(mirrored - value) > 1e-6 * np.abs(value))
        return found.point, np.where(failed, target, value), np.where(failed, np.inf, tau)

    def best_refit(
        self, going: Array, start: Array, at: Array, target: Array, turn: int
    ) -> tuple[Array, Array, Array]:
        """A fragile fit, such as a step, may sit in a basin that the profile has to leave."""
        found = self.refit(going, start, at, target)
        for points in (
            () if self.joint else (self.fit.solution.origin, self.fit.solution.rival.point)
        ):
            stuck = found[1] - at < _STALLED * (target - at)
            is_far = (found[2] > 0.9) & (self.has_other_basin[going] | (turn < _PROBING_TURNS))
            again = np.flatnonzero(self.fragile[going] & (is_far | stuck))
            if again.size:
                other = self.refit(
                    going[again], points[:, self.curve[going[again]]], at[again], target[again]
                )
                better = (other[2] < np.where(stuck, np.maximum(found[2], 1), found[2])[again]) & (
                    other[1] > at[again] + 0.5 * (found[1] - at)[again]
                )
                is_lower = other[2] < found[2][again] - _CLEARLY_LOWER
                self.has_other_basin[going[again[better & is_lower]]] = True
                for mine, theirs in zip(found, other, strict=True):
                    mine[..., again[better]] = theirs[..., better]
        return found

    def run(self) -> tuple[Array, Array, Array]:
        size = len(self.curve)
        point = self.fit.point
        points = np.repeat(point.reshape(-1, 1), size, 1) if self.joint else point[:, self.curve]
        inner, inner_tau, outer = self.estimate.copy(), np.zeros(size), np.full(size, np.inf)
        last, last_tau = inner.copy(), inner_tau.copy()
        guess, ends, states = inner + self.first_step, inner.copy(), np.full(size, OPEN)
        # The last point that was outside, which `outer` forgets once the walk has passed it.
        wall = outer.copy()
        start, per_tau = self.stretched(self.estimate), np.zeros(size)
        far = np.maximum(np.arcsinh(self.reach), start + 2)
        # An estimate that has already run off, with an error to match, has no bound on that side.
        run_off = (start > _FAR_OUT) & (self.first_step > self.estimate - self.centre)
        going, path = np.flatnonzero(~run_off), [np.empty((3, 0))]
        for turn in range(_ROUNDS if going.size else 0):
            target = self._next_target(guess, inner, outer, turn)[going]
            new, value, tau = self.best_refit(going, points[:, going], inner[going], target, turn)
            path.append(np.array([going, self.side[going] * value, tau]))
            before, before_tau, inside = self.stretched(inner)[going], inner_tau[going], tau < 1
            came, gained = (inner - self.estimate)[going], value - inner[going]
            stalled = (
                inside & (gained < _STALLED * (target - inner[going])) & (gained <= _CREEP * came)
            )
            moved = going[inside & ~stalled]
            inner[moved], inner_tau[moved] = value[inside & ~stalled], tau[inside & ~stalled]
            points[:, moved] = new[:, inside & ~stalled]
            outer[going[~inside]] = np.maximum(value, inner[going])[~inside]
            wall[going[~inside]] = outer[going[~inside]]
            outer[moved[inner[moved] >= outer[moved]]] = np.inf
            per_tau[going] = (value - last[going]) / (tau - last_tau[going])
            guess[going] = value + (1 - tau) * per_tau[going]
            last[going], last_tau[going] = value, tau

            low, high = self.stretched(inner)[going], self.stretched(outer)[going]
            arrived = np.abs(tau - 1) < _ARRIVED
            squeezed = high - low < _SQUEEZED * np.minimum(low - start[going], 1)
            levelled = _has_levelled_off(before, low, before_tau, tau)
            unbounded = inside & np.isinf(high) & (levelled | (low > far[going])) & ~arrived
            refined = arrived & (
                np.abs(guess[going] - value) < 0.1 * (value - self.estimate[going])
            )
            is_walled = stalled & (np.abs(wall[going] - value) < _STALLED * came)
            ends[going] = np.where(refined, guess[going], np.where(arrived, value, inner[going]))
            states[going] = np.select(
                [
                    arrived | is_walled,
                    unbounded,
                    stalled & np.isinf(high) & self._is_held_back(going, new),
                    np.isfinite(high),
                ],
                [CLOSED, OPEN, AT_LIMIT, CLOSED],
                OPEN,
            )
            going = going[~(arrived | squeezed | unbounded | stalled)]
            if not going.size:
                break
        # The arm of an estimate that has run off says nothing of the error at its end.
        arms = np.where(states == CLOSED, np.fmin(ends - self.estimate, 2 * np.abs(per_tau)), 0.0)
        added = (self.lengthening - 1) * arms
        # Where the profile steepens towards zero, as a factor's does, lengthen its logarithm.
        ratio = ends / self.estimate
        steepens = (ratio > 0) & (ratio < 1) & (arms < _STEEPENING * self.first_step)
        ends = np.where(
            steepens & (added > 0), self.estimate * ratio**self.lengthening, ends + added
        )
        return self.side * ends, states, np.concatenate(path, axis=1)

    def _next_target(self, guess: Array, inner: Array, outer: Array, turn: int) -> Array:
        low, high = self.stretched(inner), self.stretched(outer)
        longest = self.unstretched(low + 1)
        stride = np.minimum(
            longest, inner + 10 * np.maximum(inner - self.estimate, self.first_step)
        )
        outwards = np.where(guess > inner, np.minimum(guess, stride), stride)
        trusted = (guess > inner) & (guess < outer) & (turn < 6 or turn % 2 == 0)
        within = np.where(trusted, guess, self.unstretched((low + high) / 2))
        # A point may have seemed outside only because its refit began too far away.
        if turn % 6 == 5:
            within = outer + 0.1 * (outer - inner)
        return np.where(np.isinf(outer), outwards, within)


def _walk(fit: Fit, tasks: list[ProfileTask], members: Array) -> tuple[Array, Array, Array]:
    ends, states, path = _Walk(fit, tasks, members).run()
    path[0] = members[path[0].astype(int)]
    return ends, states, path


def _profiles_together(fit: Fit, tasks: list[ProfileTask], executor: Executor) -> list[Profile]:
    sizes = np.array([len(each.curves) for each in tasks])
    per_block = BLOCK_VALUES // (fit.curves.y.size if tasks[0].joint else len(fit.curves.y))
    every = np.arange(2 * sizes.sum())
    blocks = [every[block.span] for block in cut(every.size, per_block if per_block >= 8 else 1)]
    parts = zip(*executor.map(partial(_walk, fit, tasks), blocks, "Profiling"), strict=True)
    ends, states, path = (np.concatenate(part, axis=-1) for part in parts)
    return [
        Profile(
            ends.reshape(2, -1)[:, first : first + size],
            states.reshape(2, -1)[:, first : first + size],
            path[1:, path[0] % sizes.sum() == first],
        )
        for first, size in zip(np.cumsum(sizes) - sizes, sizes, strict=True)
    ]


def profiles(fit: Fit, tasks: list[ProfileTask], executor: Executor) -> dict[Node, Profile]:
    """Quantities that leave the same parameters linear are walked as one batch."""
    batches: dict[tuple[object, ...], list[ProfileTask]] = {}
    for task in tasks:
        form = replace(fit.curves.form, pulled=(task.quantity,), held=fit.shared).projected()
        batches.setdefault((form.solved, task.joint), []).append(task)
    return {
        task.quantity: profile
        for batch in batches.values()
        for task, profile in zip(batch, _profiles_together(fit, batch, executor), strict=True)
    }
