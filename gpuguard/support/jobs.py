"""Run commands several at a time, while this process goes on. They end with it, however it ends."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from typing import Any, Dict, List, Optional

from .compat import shell_quote, utf8

# One process of ours, however large, forks once. `cat` ends when that process does, and `kill 0` ends the group.
_RUNNER = """
trap 'rm -rf "$TMPDIR"' TERM
{ cat; kill 0; } | { xargs -n 1 -P "$0" sh -c '. "$TMPDIR/$0/job"'; kill 0; }
"""


class Jobs:
    """Each job has a folder of its own, which lasts until `close`."""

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
        """The job's folder, which holds its `stderr`, if it succeeded."""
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
