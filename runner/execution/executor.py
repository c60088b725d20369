"""Map a function over blocks on threads, in order."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy
from functools import cache, partial
from threading import Event
from typing import Self, TypeVar

import numpy as np

from runner.execution.cores import available_cores
from runner.execution.interrupts import check_interrupt, watch

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")
# Called with a label, the tasks done and the tasks in all.
Progress = Callable[[str, float, float], None]


@cache
def _keep_freed_blocks() -> None:
    # glibc returns freed memory to the system until it has seen a larger allocation freed
    # (mallopt(3), M_MMAP_THRESHOLD). Without this, every temporary array costs page faults.
    np.empty(30 * 2**20, dtype=np.uint8)


def _quietly(function: Callable[[Task], Outcome], task: Task) -> Outcome:
    check_interrupt()
    # Overflow and NaN are ordinary in random draws; each method counts them itself.
    with np.errstate(all="ignore"):
        return function(task)


class Executor:
    def __init__(self, workers: int | None = None, progress: Progress | None = None) -> None:
        self.workers = workers or available_cores()
        self.progress = progress

    def reporting(self, before: float, share: float) -> Self:
        """The same workers, for a part of some larger task whose progress is the one to show."""
        part, progress = copy(self), self.progress
        if progress:
            part.progress = lambda label, done, total: progress(
                label, before + share * done / total, 1
            )
        return part

    def map(
        self, function: Callable[[Task], Outcome], tasks: Sequence[Task], label: str
    ) -> Iterator[Outcome]:
        _keep_freed_blocks()
        if self.progress:
            self.progress(label, 0, max(len(tasks), 1))
        for done, outcome in enumerate(self._outcomes(function, tasks), start=1):
            if self.progress:
                self.progress(label, done, len(tasks))
            yield outcome

    def map_nested(
        self, function: "Callable[[Task, Executor], Outcome]", tasks: Sequence[Task], label: str
    ) -> Iterator[Outcome]:
        """Workers share out the tasks or, if there is only one, the work inside it."""
        if len(tasks) == 1:
            if self.progress:
                self.progress(label, 0, 1)
            return iter([function(tasks[0], self)])
        return self.map(partial(_alone, function), tasks, label)

    def _outcomes(
        self, function: Callable[[Task], Outcome], tasks: Sequence[Task]
    ) -> Iterator[Outcome]:
        if self.workers == 1 or len(tasks) <= 1:
            yield from (_quietly(function, task) for task in tasks)
            return
        stop = Event()
        pool = ThreadPoolExecutor(self.workers, initializer=watch, initargs=(stop,))
        pending: deque[Future[Outcome]] = deque()
        try:
            for task in tasks:
                pending.append(pool.submit(_quietly, function, task))
                # A short queue bounds the memory held by finished blocks.
                if len(pending) > 4 * self.workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


# For work that is already inside a block.
SERIAL = Executor(workers=1)


def _alone(function: Callable[[Task, Executor], Outcome], task: Task) -> Outcome:
    return function(task, SERIAL)
