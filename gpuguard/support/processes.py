"""Find and signal processes, and run a program that may hang or crash."""

import errno
import os
import signal
import subprocess
import sys
import tempfile
import time
from typing import Any, Container, Dict, Iterable, List, NamedTuple, Optional

from .portable import native, read_text

TIME_LIMIT = 10.0
_MOST_OUTPUT = 1 << 20


class Outcome(NamedTuple):
    status: Optional[int]  # None if it ran out of time
    output: str


def is_alive(pid: int) -> bool:
    try:
        if os.name == "posix":  # on Windows this call would end the process
            os.kill(pid, 0)
    except OSError as error:
        return error.errno == errno.EPERM
    return True


def send(number: int, pids: Iterable[int]) -> None:
    for pid in pids:
        try:
            os.kill(pid, number)
        except OSError:  # it has just ended, or is another user's
            pass


def state(pid: int) -> str:
    """Return a process's Linux state letter, such as `T` (stopped) or `Z` (zombie), or "" if it is gone."""
    return "".join(_status(pid)[:1])


def descendants(without: Container[int] = ()) -> List[int]:
    """List this process's descendants, parents first, skipping the subtrees of the pids in `without`."""
    children: Dict[int, List[int]] = {}
    for name in os.listdir("/proc") if os.path.isdir("/proc") else ():
        fields = _status(int(name)) if name.isdigit() else []
        if fields and int(name) not in without:
            children.setdefault(int(fields[1]), []).append(int(name))
    found = children.pop(os.getpid(), [])
    for pid in found:
        found += children.pop(pid, [])
    return found


def _status(pid: int) -> List[str]:
    return read_text(f"/proc/{pid}/stat").rpartition(")")[2].split()


def run(command: List[str], seconds: float = TIME_LIMIT, environment: Optional[Dict[str, str]] = None) -> Outcome:
    # Output goes to a file, since a grandchild could hold a pipe open.
    with tempfile.TemporaryFile() as output, open(os.devnull, "rb") as nothing:
        try:
            streams: Any = {"stdin": nothing, "stdout": output, "stderr": output}
            child = subprocess.Popen(command, env=environment, preexec_fn=getattr(os, "setsid", None), **streams)
        except OSError as error:
            return Outcome(127, str(error))
        deadline = time.time() + seconds
        try:
            while child.poll() is None and time.time() < deadline:
                time.sleep(0.005)
            status = child.poll()
        finally:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL) if hasattr(os, "killpg") else child.kill()
                child.wait()
        output.seek(max(0, os.fstat(output.fileno()).st_size - _MOST_OUTPUT))
        return Outcome(status, native(output.read()))


def run_python(code: str, seconds: float = TIME_LIMIT * 3) -> Outcome:
    """Run code in a child of the same Python, with the same `sys.path`, outside any `gpuguard run`."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GPUGUARD")}
    return run([sys.executable, "-c", f"import sys; sys.path[:] = {list(sys.path)!r}\n{code}"], seconds, environment)


def describe_exit(outcome: Outcome) -> str:
    if outcome.status is None:
        return "did not answer in time"
    return f"was killed by signal {-outcome.status}" if outcome.status < 0 else f"exited with status {outcome.status}"


def last_line(outcome: Outcome) -> str:
    return (outcome.output.strip().splitlines() or [""])[-1][:300]
