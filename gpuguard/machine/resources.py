"""The cores and memory that this process may use, within its affinity and its control groups."""

import math
import os
import re
from typing import Iterator, List

from ..support.files import text_of


def parallel_jobs(bytes_each: int, root: str = "/") -> int:
    """How many jobs of this size can run at once. `root` holds `proc` and `sys`."""
    limits = [_cores(root)]
    limits += [int(kib) * 1024 // bytes_each for kib in _field(root, "proc/meminfo", "MemAvailable:")]
    for group in _groups(root):
        quota = _numbers(group, "cpu.max") or _numbers(group, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if quota:
            limits.append(int(math.ceil(float(quota[0]) / quota[1])))
        for files, cache in (
            (("memory.max", "memory.current"), "inactive_file"),
            (("memory.limit_in_bytes", "memory.usage_in_bytes"), "total_inactive_file"),
        ):
            memory = _numbers(group, *files)
            if memory:
                reclaimable = sum(map(int, _field(group, "memory.stat", cache)))
                limits.append((memory[0] - memory[1] + reclaimable) // bytes_each)
    return max(1, min(limits))


def _cores(root: str) -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    masks = _field(root, "proc/self/status", "Cpus_allowed:")
    return bin(int(masks[0].replace(",", ""), 16)).count("1") if masks else os.sysconf("SC_NPROCESSORS_ONLN")


def _groups(root: str) -> Iterator[str]:
    """The folder of each group, of version 1 or 2, and of those above it, whose limits hold too."""
    for controllers, path in re.findall(r"(?m)^\d+:([^:]*):/(.*)", text_of(os.path.join(root, "proc/self/cgroup"))):
        parts = path.split("/")
        for depth in range(len(parts) + 1):
            yield os.path.join(root, "sys/fs/cgroup", controllers, *parts[:depth])


def _field(folder: str, file: str, name: str) -> List[str]:
    return re.findall(r"(?m)^" + name + r"\s+(\S+)", text_of(os.path.join(folder, file)))


def _numbers(folder: str, *files: str) -> List[int]:
    """The two that these files hold, or none: "max" and -1 mean no limit."""
    words = [word for file in files for word in text_of(os.path.join(folder, file)).split()]
    return [int(word) for word in words] if len(words) == 2 and all(word.isdigit() for word in words) else []
