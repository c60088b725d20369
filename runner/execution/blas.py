"""Keep BLAS to one thread while a run lasts, as its own threads would fight the workers."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _OneThread:
    """The setting belongs to the process, so the last of any overlapping runs restores it."""

    def __init__(self) -> None:
        self._lock, self._runs, self._limit = Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._runs:
                self._limit.enter_context(_libraries().limit(limits=1))
            self._runs += 1
        try:
            yield
        finally:
            with self._lock:
                self._runs -= 1
                if not self._runs:
                    self._limit.close()


one_blas_thread = _OneThread()
