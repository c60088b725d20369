"""Stop worker threads promptly. Python delivers Ctrl-C to the main thread alone."""

from collections.abc import Callable
from concurrent.futures import CancelledError, Future, wait
from threading import Event, Thread, local
from typing import TypeVar

Outcome = TypeVar("Outcome")


class _Worker(local):
    stop: Event | None = None


_worker = _Worker()


def watch(stop: Event) -> None:
    _worker.stop = stop


def check_interrupt() -> None:
    """Any loop that may run for long calls this now and then."""
    if _worker.stop is not None and _worker.stop.is_set():
        raise CancelledError


def interruptibly(work: Callable[[], Outcome]) -> Outcome:
    """For compiling, which cannot be stopped and can swallow a Ctrl-C. It is left to run on."""
    future: Future[Outcome] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    while not wait([future], timeout=0.1).done:
        check_interrupt()
    return future.result()
