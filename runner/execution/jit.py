"""Numba's settings for the few fixed kernels. They compile once and are cached on disk."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numba.core.caching import FunctionCache

from runner.execution.interrupts import interruptibly

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """A cache that is damaged, or cannot be written, only costs the time to compile."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, result)


def _fingerprint(kernel: Callable[..., Any]) -> str:
    """Of all that is compiled into it. Numba itself watches only the kernel's own file."""
    code = kernel.__code__
    parts: list[object] = [code.co_code, code.co_consts, code.co_names]
    for name in code.co_names:
        value = kernel.__globals__.get(name)
        if isinstance(value, int | float | tuple | np.ndarray):
            parts.append(np.asarray(value).tolist())
        elif callee := getattr(value, "py_func", None):
            parts.append(callee.__qualname__)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def _compile_aside(compile_for: Callable[..., Any], *arguments: Any) -> Any:
    return interruptibly(partial(compile_for, *arguments))


def _compiled(kernel: Kernel, fastmath: set[str], **options: bool) -> Kernel:
    """The kernels that it calls must stand above it. Its cache files are named after it."""
    kernel.__qualname__ += f"_{_fingerprint(kernel)}"
    dispatcher = njit(
        nogil=True, error_model="numpy", fastmath=fastmath, no_cfunc_wrapper=True, **options
    )(kernel)
    with suppress(RuntimeError):  # no folder is writable
        dispatcher._cache = _ForgivingCache(kernel)
    dispatcher._compile_for_args = partial(_compile_aside, dispatcher._compile_for_args)
    return cast(Kernel, dispatcher)


def compiled(kernel: Kernel) -> Kernel:
    return _compiled(kernel, {"contract"})


def compiled_sums(kernel: Kernel) -> Kernel:
    """For loops that are sums, whose order may change so that they vectorise."""
    return _compiled(kernel, {"contract", "reassoc"})


def compiled_in_place(kernel: Kernel) -> Kernel:
    """For one that makes no array. Without reference counts it compiles, and runs, sooner."""
    return _compiled(kernel, {"contract"}, _nrt=False)


def compiled_part(kernel: Kernel) -> Kernel:
    """The same, for one that only other kernels call."""
    return _compiled(kernel, {"contract"}, no_cpython_wrapper=True, _nrt=False)
