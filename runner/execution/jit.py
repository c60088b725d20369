"""Numba's settings for the few fixed kernels. They compile once and are cached on disk."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Kernel = TypeVar("Kernel", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy"}


def compiled(kernel: Kernel) -> Kernel:
    return cast(Kernel, njit(fastmath={"contract"}, **_OPTIONS)(kernel))


def compiled_sums(kernel: Kernel) -> Kernel:
    """For loops that are sums, whose order may change so that they vectorise."""
    return cast(Kernel, njit(fastmath={"contract", "reassoc"}, **_OPTIONS)(kernel))
