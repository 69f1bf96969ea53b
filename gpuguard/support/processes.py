"""Run a program that may hang or crash."""

import errno
import os
import signal
import subprocess
import sys
import tempfile
import time
from typing import Any, Dict, List, NamedTuple, Optional

from .compat import native

TIME_LIMIT = 10.0
_MOST_OUTPUT = 1 << 20


class Outcome(NamedTuple):
    status: Optional[int]  # None if it ran out of time
    output: str


def which(program: str) -> Optional[str]:
    folders = [""] if os.path.dirname(program) else os.environ.get("PATH", "").split(os.pathsep)
    for folder in folders:
        for suffix in ("", ".exe"):
            path = os.path.join(folder, program + suffix)
            if os.path.isfile(path) and os.access(path, os.X_OK):
                return path
    return None


def is_alive(pid: int) -> bool:
    try:
        if os.name == "posix":  # on Windows this call would end the process
            os.kill(pid, 0)
    except OSError as error:
        return error.errno == errno.EPERM
    return True


def run(command: List[str], seconds: float = TIME_LIMIT, environment: Optional[Dict[str, str]] = None) -> Outcome:
    # A file, since a grandchild could hold a pipe open.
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
    """In this interpreter, with this module path, outside any `gpuguard run`."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GPUGUARD")}
    return run([sys.executable, "-c", f"import sys; sys.path[:] = {list(sys.path)!r}\n{code}"], seconds, environment)


def ending(outcome: Outcome) -> str:
    if outcome.status is None:
        return "did not answer in time"
    return f"was killed by signal {-outcome.status}" if outcome.status < 0 else f"exited with status {outcome.status}"


def last_line(outcome: Outcome) -> str:
    return (outcome.output.strip().splitlines() or [""])[-1][:300]
