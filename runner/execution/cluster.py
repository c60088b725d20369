"""Map blocks on a Dask cluster."""

import hashlib
import logging
import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import runner
from runner.errors import InputError
from runner.execution.executor import SERIAL, Executor, Outcome, Progress, Task

_CONNECT_SECONDS = 15
_TASKS_PER_THREAD = 8


def _run(function: Callable[[Task], Outcome], task: Task) -> Outcome:
    return next(SERIAL.map(function, [task], ""))


@cache
def _source_checksum() -> str:
    files = sorted(Path(runner.__file__).parent.rglob("*.py"))
    text = b"".join(path.read_bytes().replace(b"\r", b"") for path in files)
    return hashlib.sha256(text).hexdigest()[:8]


def build() -> str:
    return f"{runner.__version__} (source {_source_checksum()})"


def _on_the_same_build() -> Callable[..., Any]:
    """A nested function travels by value, so it runs even on a worker that lacks the package."""
    expected = build()

    def call(pickled: bytes, *arguments: Any) -> Any:
        import pickle

        try:
            from runner.execution.cluster import build

            found = build()
        except ImportError:
            found = "no copy, or a much older one,"
        if found != expected:
            raise ImportError(
                f"a Dask worker has {found} of mc-runner, and this is {expected}. Install the "
                "same on every worker."
            )
        loaded = pickle.loads(pickled)
        return loaded(*arguments) if arguments else loaded

    return call


class ClusterExecutor(Executor):
    def __init__(self, client: Any, progress: Progress | None) -> None:
        self.client = client
        self._wait_for_a_worker()
        super().__init__(max(sum(client.nthreads().values()), 1), progress)
        with _as_input_error():
            client.run(_on_the_same_build(), pickle.dumps(None))

    def _wait_for_a_worker(self) -> None:
        try:
            self.client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            raise InputError(
                f"scheduler: it has had no workers for {_CONNECT_SECONDS} s. Start some, with "
                "`dask worker ADDRESS`."
            ) from None

    def _result(self, future: Any) -> Any:
        while True:
            with _as_input_error(), suppress(TimeoutError):
                return future.result(timeout=1)
            if future.done():
                return future.result()
            self._wait_for_a_worker()

    def _outcomes(
        self, function: Callable[[Task], Outcome], tasks: Sequence[Task]
    ) -> Iterator[Outcome]:
        import cloudpickle

        # Each task checks its worker, as one may join at any time.
        submit, run = (
            partial(self.client.submit, _on_the_same_build(), pure=False),
            pickle.dumps(_run),
        )
        # The function carries the data. As a task's result it goes to each worker once, and the
        # scheduler can make it again if the workers that hold it die.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = submit(cloudpickle.dumps(function))
        pending: deque[Any] = deque()
        for task in tasks:
            pending.append(submit(run, shared, task))
            if len(pending) > _TASKS_PER_THREAD * self.workers:
                yield self._result(pending.popleft())
        while pending:
            yield self._result(pending.popleft())


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise InputError(f"scheduler: {error}") from None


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
