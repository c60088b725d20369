"""Keep BLAS to one thread while a run lasts, as its own threads would fight the workers."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

_in_charge = Lock()


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The setting belongs to the process, so of runs that overlap only the first touches it."""
    with ExitStack() as stack:
        if _in_charge.acquire(blocking=False):
            stack.callback(_in_charge.release)
            stack.enter_context(_libraries().limit(limits=1))
        yield
