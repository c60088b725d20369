"""Small probabilities by adaptive importance sampling, in the space of standard normals.

The cross-entropy method moves a mixture of normals, level by level, to where the event happens.
The estimate then comes from fresh draws of the final mixture, so it is unbiased.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from runner.dynamics.outputs import Outputs
from runner.dynamics.solver import Dynamics
from runner.execution import BLOCK_VALUES, Block, Executor, cut, generator
from runner.execution.arrays import Array
from runner.formula.functions import TESTS
from runner.formula.reducers import ALL_ROWS
from runner.formula.tree import Node, apply
from runner.inference import checks
from runner.inference.intervals import critical_value
from runner.methods.simulate.inputs import Inputs
from runner.methods.simulate.precision import Answer
from runner.model.statistic import as_mean
from runner.results.findings import Estimate

_ELITE = 0.1
_CLUSTERS = 8
_MOST_LEVELS = 12
# Part of the draws keep the inputs' own law, which bounds the weights; part are spread wide,
# to find regions that the levels missed.
_PLAIN_SHARE, _WIDE_SHARE = 0.05, 0.15
_LEAST_EFFECTIVE_HITS = 50
# So many dimensions can share an estimate, unless one differs by this many errors.
_MANY_DIMENSIONS, _STANDING_OUT = 8, 3.5
# Spreads are fitted where centres move less than this, and have an error under this.
_IDLE_SHIFT, _ROUGHEST, _LOG_VARIANCES = 0.5, 0.4, (-2.0, 1.5)


def _margin(event: Node) -> Node | None:
    """A quantity that grows towards the event, and passes zero where it begins."""
    if event.op in ("greater", "greater_equal", "less", "less_equal"):
        gap = event.args[0] - event.args[1]
        return gap if event.op.startswith("greater") else -gap
    margins = [_margin(arg) for arg in event.args] if event.op.startswith("logical") else [None]
    known = [each for each in margins if each is not None]
    if len(known) < len(margins):
        return None
    if event.op == "logical_not":
        return -known[0]
    return apply("minimum" if event.op == "logical_and" else "maximum", *known)


def _alternatives(event: Node) -> list[Node]:
    if event.op == "logical_or":
        return [each for arg in event.args for each in _alternatives(arg)]
    return [event]


def event_of(statistic: Node) -> Node | None:
    """The event of a plain probability, if draws can be steered towards it."""
    mean = as_mean(statistic)
    steerable = mean and mean[0] is ALL_ROWS and mean[1].op in TESTS and _margin(mean[1])
    return mean[1] if mean and steerable else None


@dataclass(frozen=True)
class _Mixture:
    # By component and dimension.
    centres: Array
    spreads: Array
    shares: Array

    @classmethod
    def around(cls, centres: Array, spreads: Array, shares: Array) -> _Mixture:
        dimension = centres.shape[1]
        wide = np.sqrt(1 + max(float(shares @ (centres**2).sum(axis=1)), 4.0) / dimension)
        return cls(
            np.vstack([np.zeros((2, dimension)), centres]),
            np.vstack([np.ones(dimension), np.full(dimension, wide), spreads]),
            np.array([_PLAIN_SHARE, _WIDE_SHARE, *(shares * (1 - _PLAIN_SHARE - _WIDE_SHARE))]),
        )

    def draw(self, random: np.random.Generator, size: int) -> Array:
        ends = random.multinomial(size, self.shares / self.shares.sum()).cumsum()
        points = random.standard_normal((self.centres.shape[1], size))
        parts = np.split(points, ends[:-1], axis=1)
        for part, centre, spread in zip(parts, self.centres, self.spreads, strict=True):
            part *= spread[:, None]
            part += centre[:, None]
        return points

    def weights(self, points: Array) -> Array:
        """The inputs' own density over the mixture's."""
        precisions = self.spreads**-2
        constants = (precisions * self.centres**2 / 2 + np.log(self.spreads)).sum(axis=1)
        logs = (1 - precisions) / 2 @ points**2 + (precisions * self.centres) @ points
        return 1 / (self.shares @ np.exp(logs - constants[:, None]))


def _denoised(values: Array, error: float) -> Array:
    """Those that stand out are kept; the rest shrink towards their mean (James and Stein, 1961)."""
    is_faint = np.abs(values - np.median(values)) < _STANDING_OUT * error
    if is_faint.sum() < _MANY_DIMENSIONS:
        return values
    mean = values[is_faint].mean()
    kept = max(1 - error**2 / (values[is_faint].var() + 1e-300), 0)
    return np.where(is_faint, mean + kept * (values - mean), values)


def _fitted(points: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Centres, spreads and masses. In many dimensions an event may be a matter of spread alone."""
    centres, masses, nearest = _clustered(points, weights)
    error = np.sqrt((weights**2).sum()) / weights.sum()
    overall = masses @ centres / masses.sum()
    variances = (points - centres.T[:, nearest]) ** 2 @ weights / weights.sum()
    centres = centres - overall + _denoised(overall, error * np.sqrt(variances.mean()))
    # Along the way to the event, a narrower law would starve its far side.
    is_idle = np.abs(centres).max(axis=0) < _IDLE_SHIFT
    spreads = np.ones(len(points))
    if is_idle.sum() >= _MANY_DIMENSIONS and error < _ROUGHEST:
        logs = _denoised(np.log(variances[is_idle] / (1 - error**2)), np.sqrt(2) * error)
        spreads[is_idle] = np.exp(np.clip(logs, *_LOG_VARIANCES) / 2)
    return centres, np.broadcast_to(spreads, centres.shape), masses


def _clustered(points: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Centres, masses and each point's centre by k-means, from seeds that are far apart."""
    effective = weights.sum() ** 2 / (weights**2).sum()
    count = int(np.clip(effective / (10 + 2 * len(points)), min(2, points.shape[1]), _CLUSTERS))
    centres = points.T[[weights.argmax()]]

    def distances() -> Array:
        return (
            (centres**2).sum(axis=1)[:, None]
            - 2 * np.einsum("kd,dn->kn", centres, points)
            + (points**2).sum(axis=0)
        )

    while len(centres) < count:
        centres = np.vstack(
            [centres, points[:, (np.sqrt(weights) * distances().min(axis=0)).argmax()]]
        )
    for _ in range(5):
        members = (distances().argmin(axis=0) == np.arange(len(centres))[:, None]) * weights
        members = members[members.sum(axis=1) > 0]
        masses = members.sum(axis=1)
        centres = np.einsum("kn,dn->kd", members, points) / masses[:, None]
    # In many dimensions the noise in each centre would add up, so shrink it to the overall mean.
    noise = (members**2).sum(axis=1) / masses**2
    overall = masses @ centres / masses.sum()
    offsets = centres - overall
    keep = np.clip(1 - noise * max(len(points) - 2, 0) / ((offsets**2).sum(axis=1) + 1e-300), 0, 1)
    return overall + keep[:, None] * offsets, masses, members.argmax(axis=0)


class ImportanceSampling:
    def __init__(
        self,
        name: str,
        event: Node,
        opposite: bool,
        inputs: Inputs,
        dynamics: Dynamics | None,
        seed: int,
    ) -> None:
        self.name, self.inputs, self.seed = name, inputs, seed
        # A near-certain event is one minus a rare one.
        self.opposite, event = opposite, apply("logical_not", event) if opposite else event
        margins = [margin for each in _alternatives(event) if (margin := _margin(each))]
        self.outputs = Outputs([event, *margins], dynamics)
        self.runs = self.sampled = self.blocks = 0
        # Of the weights of hits: their sum, their squares, and those of the failed draws.
        self.totals = np.zeros(4)

    def _run(self, mixture: _Mixture, stream: str, block: Block) -> tuple[Array, Array]:
        points = mixture.draw(generator(self.seed, stream, block.number), block.size)
        return points, np.array(self.outputs(self.inputs.from_normal(points), block.size))

    def adapt(self, budget: int) -> bool:
        """Whether the event was reached. Each side of an `or` is steered towards separately."""
        size = int(np.clip(budget // 14, 100, 4000 + 200 * len(self.inputs.names)))
        origin = np.zeros((1, len(self.inputs.names)))
        self.mixture = _Mixture.around(origin, origin + 1, np.ones(1))
        arrivals = 0
        for level in range(_MOST_LEVELS):
            if self.runs + size > 0.6 * budget or arrivals == 2:
                break
            points, (_, *margins) = self._run(self.mixture, "adapt", Block(level, 0, size))
            self.runs += size
            weights, found, reached = self.mixture.weights(points), [], []
            for margin in np.nan_to_num(margins, nan=-np.inf, neginf=-np.inf):
                threshold = min(np.sort(margin)[int((1 - _ELITE / len(margins)) * size)], 0.0)
                elite = (margin >= threshold) & (weights > 0)
                if elite.any():
                    centres, spreads, masses = _fitted(
                        points[:, elite], weights[elite] / weights[elite].max()
                    )
                    found.append((centres, spreads, np.sqrt(masses) / np.sqrt(masses).sum()))
                    reached.append(np.count_nonzero(margin > 0) >= 0.03 * size / len(margins))
            if not found:
                return False
            centres, spreads, shares = (np.concatenate(each) for each in zip(*found, strict=True))
            self.mixture = _Mixture.around(centres, spreads, shares / len(found))
            arrivals += all(reached)
        return any(reached)

    def _block_totals(self, block: Block) -> Array:
        points, (event, *_) = self._run(self.mixture, "importance", block)
        hits, failed = (
            self.mixture.weights(points[:, chosen]) for chosen in (event == 1, np.isnan(event))
        )
        return np.array([hits.sum(), (hits**2).sum(), failed.sum(), failed.size])

    def sample(self, draws: int, executor: Executor) -> None:
        blocks = [
            each._replace(number=each.number + self.blocks)
            for each in cut(draws, BLOCK_VALUES // 4)
        ]
        for totals in executor.map(self._block_totals, blocks, "Sampling"):
            self.totals += totals
        self.blocks, self.sampled, self.runs = (
            self.blocks + len(blocks),
            self.sampled + draws,
            self.runs + draws,
        )

    @property
    def is_reliable(self) -> bool:
        return bool(self.totals[0] ** 2 >= _LEAST_EFFECTIVE_HITS * self.totals[1] > 0)

    def answer(self, level: float) -> Answer:
        p, square, failed_share = self.totals[:3] / self.sampled
        estimate, error = Estimate(self.name, p), np.sqrt((square - p**2) / (self.sampled - 1))
        estimate.se[:] = estimate.mc_error[:] = error
        factor = np.exp(critical_value(level) * error / p)
        estimate.set_interval("importance", p / factor, min(p * factor + failed_share, 1.0))
        if self.opposite:
            estimate.estimate[:] = 1 - p
            estimate.set_interval("importance", 1 - estimate.ci_high, 1 - estimate.ci_low)
        if self.totals[3]:
            estimate.caution(
                checks.DRAWS_SUCCEED,
                f"{self.totals[3]:,.0f} of the {self.sampled:,} steered draws failed; the "
                "interval allows for them.",
            )
        return Answer(estimate, None)
