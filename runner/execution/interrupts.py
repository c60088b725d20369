"""Stop worker threads promptly. Python delivers Ctrl-C to the main thread alone."""

from concurrent.futures import CancelledError
from threading import Event, local


class _Worker(local):
    stop: Event | None = None


_worker = _Worker()


def watch(stop: Event) -> None:
    _worker.stop = stop


def check_interrupt() -> None:
    """Any loop that may run for long calls this now and then."""
    if _worker.stop is not None and _worker.stop.is_set():
        raise CancelledError
