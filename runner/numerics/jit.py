"""Numba's settings for the few fixed kernels. They compile once and are cached on disk."""

from typing import Any

from numba import njit

compiled: Any = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
# For loops that are sums, whose order may change so that they vectorise.
compiled_sums: Any = njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"}
)
