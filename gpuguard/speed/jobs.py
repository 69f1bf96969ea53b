"""Run commands several at a time, within the cores and memory that this process may use."""

import math
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from typing import Any, Dict, Iterator, List, Optional

from ..support.portable import read_text, shell_quote, utf8

# A shell runs the jobs, so that this process, however large, forks only once. When this process dies, even of SIGKILL,
# `cat` sees the end of its input, and `kill 0` ends the jobs.
_RUNNER = """
trap 'rm -rf "$TMPDIR"' TERM
{ cat; kill 0; } | { xargs -n 1 -P "$0" sh -c '. "$TMPDIR/$0/job"'; kill 0; }
"""


class Jobs:
    """A pool of commands. Each job has a folder of its own, which lasts until `close`."""

    def __init__(self, at_once: int) -> None:
        self.folder = tempfile.mkdtemp(prefix="gpuguard-jobs-")
        self._numbers: Dict[Any, int] = {}
        with open(os.devnull, "wb") as nothing:
            self._runner: Any = subprocess.Popen(
                ["sh", "-c", _RUNNER, str(at_once)],
                env=dict(os.environ, TMPDIR=self.folder),
                stdin=subprocess.PIPE,
                stdout=nothing,
                stderr=nothing,
                bufsize=0,
                close_fds=True,
                preexec_fn=os.setsid,
            )

    def __len__(self) -> int:
        return len(self._numbers)

    def __contains__(self, name: Any) -> bool:
        return name in self._numbers

    def next_folder(self) -> str:
        folder = self._path(len(self))
        if not os.path.isdir(folder):
            os.mkdir(folder)
        return folder

    def add(self, name: Any, command: List[str]) -> None:
        number, here = len(self), shell_quote(self.next_folder())
        with open(self._path(number, "job"), "wb") as script:
            words = " ".join(map(shell_quote, command))
            script.write(utf8(f"{words} 2>{here}/stderr && : >{here}/succeeded; : >{here}/ended\n"))
        self._runner.stdin.write(utf8(f"{number}\n"))
        self._numbers[name] = number

    def ended(self) -> int:
        return sum(os.path.exists(self._path(number, "ended")) for number in range(len(self)))

    def wait_for(self, name: Any) -> Optional[str]:
        """Wait for the job to end. If it succeeded, return its folder, which holds its `stderr`."""
        number = self._numbers.get(name)
        if number is None:
            return None
        while not os.path.exists(self._path(number, "ended")):
            if self._runner.poll() is not None or not os.path.isdir(self._path(number)):
                return None
            time.sleep(0.01)
        return self._path(number) if os.path.exists(self._path(number, "succeeded")) else None

    def close(self) -> None:
        try:
            if self._runner.poll() is None:
                os.killpg(self._runner.pid, signal.SIGKILL)
                self._runner.wait()
        finally:
            self._runner.stdin.close()
            shutil.rmtree(self.folder, ignore_errors=True)

    def _path(self, number: int, *file: str) -> str:
        return os.path.join(self.folder, str(number), *file)


def parallel_jobs(bytes_each: int, root: str = "/") -> int:
    """Return how many jobs of this size can run at once. `root` holds `proc` and `sys`."""
    limits = [_cores(root)]
    limits += [int(kib) * 1024 // bytes_each for kib in _field(root, "proc/meminfo", "MemAvailable:")]
    for group in _cgroups(root):
        quota = _number_pair(group, "cpu.max") or _number_pair(group, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if quota:
            limits.append(int(math.ceil(float(quota[0]) / quota[1])))
        for files, cache in (
            (("memory.max", "memory.current"), "inactive_file"),
            (("memory.limit_in_bytes", "memory.usage_in_bytes"), "total_inactive_file"),
        ):
            memory = _number_pair(group, *files)
            if memory:
                reclaimable = sum(map(int, _field(group, "memory.stat", cache)))
                limits.append((memory[0] - memory[1] + reclaimable) // bytes_each)
    return max(1, min(limits))


def _cores(root: str) -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    masks = _field(root, "proc/self/status", "Cpus_allowed:")
    return bin(int(masks[0].replace(",", ""), 16)).count("1") if masks else os.sysconf("SC_NPROCESSORS_ONLN")


def _cgroups(root: str) -> Iterator[str]:
    """Yield the folders of this process's cgroups (version 1 or 2) and of their parents, whose limits hold too."""
    for controllers, path in re.findall(r"(?m)^\d+:([^:]*):/(.*)", read_text(os.path.join(root, "proc/self/cgroup"))):
        parts = path.split("/")
        for depth in range(len(parts) + 1):
            yield os.path.join(root, "sys/fs/cgroup", controllers, *parts[:depth])


def _field(folder: str, file: str, name: str) -> List[str]:
    return re.findall(r"(?m)^" + name + r"\s+(\S+)", read_text(os.path.join(folder, file)))


def _number_pair(folder: str, *files: str) -> List[int]:
    """Read two numbers from these files. Return none for "max" or -1, which mean no limit."""
    words = [word for file in files for word in read_text(os.path.join(folder, file)).split()]
    return [int(word) for word in words] if len(words) == 2 and all(word.isdigit() for word in words) else []
