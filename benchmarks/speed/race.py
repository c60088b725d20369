"""A workload of ours beside a peer's."""

from collections.abc import Callable
from typing import NamedTuple

import runner


class Race(NamedTuple):
    ours: Callable[[], object]
    peer: Callable[[], object]
    peer_name: str
    target: float
    # The peer did this share of the work, or its time is scaled by this for another reason.
    peer_share: float | Callable[[], float] = 1.0


RACES: dict[str, Callable[[], Race]] = {}


def race(name: str) -> Callable:
    return lambda setup: RACES.setdefault(name, setup)


def run(method: str, experiment: dict, **settings) -> Callable[[], object]:
    return lambda: runner.run({"method": method} | experiment, **settings)
