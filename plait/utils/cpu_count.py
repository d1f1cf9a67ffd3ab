"""The number of CPU cores available to this process, and a thread pool of that size."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from plait.utils.fork import ProcessLocal

#: The files that hold the CPU quota and its period, for cgroup v2 and v1.
_CGROUP_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])


def get_usable_cpu_count(cgroup_directory: Path = Path("/sys/fs/cgroup")) -> int:
    """Return `PLAIT_THREADS` if it is set, or else the process's core count, capped by its cgroup quota."""
    if (configured_count := os.environ.get("PLAIT_THREADS", "")).isdecimal():
        return max(1, int(configured_count))
    core_count = os.process_cpu_count() or 1
    for file_names in _CGROUP_QUOTA_FILES:
        if (cgroup_directory / file_names[0]).exists():
            quota, period = " ".join((cgroup_directory / name).read_text() for name in file_names).split()
            if quota.isdecimal():  # "max" or "-1" means no quota
                return min(core_count, math.ceil(int(quota) / int(period)))
    return core_count


_worker_pool = ProcessLocal(
    lambda: ThreadPoolExecutor(get_usable_cpu_count(), thread_name_prefix="plait-model")
)


def get_worker_pool() -> ThreadPoolExecutor:
    """Return the pool that all models share, so that concurrent searches use at most one thread per core."""
    return _worker_pool.get()
