"""Map blocks on a Dask cluster."""

import logging
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from runner.errors import InputError
from runner.execution.executor import SERIAL, Executor, Outcome, Progress, Task

_CONNECT_SECONDS = 15
_TASKS_PER_THREAD = 8


def _run(function: Callable[[Task], Outcome], task: Task) -> Outcome:
    return next(SERIAL.map(function, [task], ""))


class ClusterExecutor(Executor):
    def __init__(self, client: Any, progress: Progress | None) -> None:
        super().__init__(max(sum(client.nthreads().values()), 1), progress)
        self.client = client

    def _outcomes(
        self, function: Callable[[Task], Outcome], tasks: Sequence[Task]
    ) -> Iterator[Outcome]:
        import cloudpickle

        # The function carries the data. As a task's result it goes to each worker once, and the
        # scheduler can make it again if the workers that hold it die.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = self.client.submit(cloudpickle.loads, cloudpickle.dumps(function), pure=False)
        pending: deque[Any] = deque()
        for task in tasks:
            pending.append(self.client.submit(_run, shared, task, pure=False))
            if len(pending) > _TASKS_PER_THREAD * self.workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@contextmanager
def on_cluster(address: str | None, workers: int, progress: Progress | None) -> Iterator[Executor]:
    try:
        from distributed import Client, LocalCluster
    except ImportError:
        raise InputError(
            "executor: dask needs the 'dask' extra of mc-runner to be installed."
        ) from None
    with ExitStack() as stack:
        cluster = address or stack.enter_context(
            LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                silence_logs=logging.ERROR,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            )
        )
        try:
            client = stack.enter_context(
                Client(cluster, timeout=_CONNECT_SECONDS, set_as_default=False)
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"scheduler: no Dask scheduler answers at {address} ({error})."
            ) from None
        yield ClusterExecutor(client, progress)
