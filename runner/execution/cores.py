"""How many cores this process may really use."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

# A container's quota and period: in one file under cgroups 2, and in two under cgroups 1.
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])


@cache
def cpu_quota(root: Path = Path("/sys/fs/cgroup")) -> float:
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):
            quota, period = (int(n) for name in names for n in (root / name).read_text().split())
            if quota > 0:
                return math.ceil(quota / period)
    return math.inf


def available_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(min(cores or 1, cpu_quota()))
