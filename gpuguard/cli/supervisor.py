"""Run a command as if nothing stood between it and the caller.

The command stays in the caller's process group, so the terminal and job control reach it as they always do.
"""

import ctypes
import errno
import os
import signal
import subprocess
import time
from typing import Any, Callable, Dict, List, Set

from ..support import processes
from ..support.portable import read_text

_RELAYED = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGXCPU")
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_TICK, _SECONDS_TO_END, _SECONDS_AFTER_TERM = 0.02, 5.0, 10.0

# A handler cannot tell whether a signal was sent to this process or to its whole group, in which case the command has
# it already. This shell is in the group, so its death shows the latter. If this process is killed outright, the shell's
# input ends, and it kills each process with the run's mark in its environment. It looks three times, since one may
# be forking, or in the middle of an `exec`. The mark is in a variable, so that `pkill -f gpuguard` misses the shell.
_WITNESS = """ulimit -c 0; read word || {
    for pause in 0 0.1 1; do
        sleep $pause
        for file in $(grep -lsFxz "$MARK" /proc/[0-9]*/environ); do file=${file%/*}; kill -9 ${file##*/}; done
    done
    rm -f "$CHANNEL"; }"""


class Supervisor:
    def __init__(self, mark: str, channel: str, each_tick: Callable[[], None]) -> None:
        self._witness_variables = {"MARK": mark, "CHANNEL": channel, "PATH": os.environ.get("PATH", os.defpath)}
        self._each_tick = each_tick
        self._received: List[int] = []
        self._relayed: Set[int] = set()
        self._statuses: Dict[int, int] = {}
        self.was_interrupted = False  # by a signal that the whole group got
        self.was_told_to_end = False  # by a signal that the command's jobs did not get

    def run(self, command: List[str], environment: Dict[str, str], stdout: Any) -> int:
        """Run the command and return its status, which is negative for a signal."""
        self._unrelated = _descendants(set())  # such as the `tee` of a shell's `> >(tee log)`
        handlers = {getattr(signal, name): lambda number, _: self._received.append(number) for name in _RELAYED}
        inherited = {number: signal.signal(number, handler) for number, handler in handlers.items()}
        inherited[signal.SIGCHLD] = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        prctl = getattr(ctypes.CDLL(None), "prctl", lambda *arguments: None)  # Linux only
        prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

        def in_child() -> None:
            prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
            for number, handler in list(inherited.items()) + [(signal.SIGPIPE, None)]:
                signal.signal(number, signal.SIG_IGN if handler == signal.SIG_IGN else signal.SIG_DFL)

        self._child = subprocess.Popen(command, env=environment, stdout=stdout, close_fds=False, preexec_fn=in_child)
        self.pid = self._child.pid
        self._start_witness()
        while self.pid not in self._statuses:
            self._tick()
        self._child.returncode = self._statuses[self.pid]
        self.was_told_to_end |= -self._child.returncode in self._relayed
        return self._child.returncode

    def remaining(self) -> Set[int]:
        return _descendants(self._unrelated | {self._witness.pid})

    def wait_for(self, should_wait: Callable[[Set[int]], bool], seconds: float = _SECONDS_TO_END) -> None:
        """Wait until the remaining processes end, `should_wait` has been false for `seconds`, or a signal comes."""
        deadline, left = time.time() + seconds, self.remaining()
        while left and time.time() < deadline and not any(self._tick() for _ in range(5)):
            left = self.remaining()
            deadline = time.time() + seconds if should_wait(left) else deadline

    def end_the_rest(self) -> None:
        processes.send(signal.SIGTERM, self.remaining())
        self.wait_for(lambda left: False, _SECONDS_AFTER_TERM)
        processes.send(signal.SIGKILL, self.remaining())
        self.wait_for(lambda left: False)

    def detach(self) -> None:
        """Let what is left of the command run on after this process ends."""
        self._witness.kill()
        self._witness.wait()

    def _start_witness(self) -> None:
        with open(os.devnull, "wb") as nowhere:
            streams: Any = {"stdin": subprocess.PIPE, "stdout": nowhere, "stderr": nowhere, "close_fds": True}
            self._witness = subprocess.Popen(["/bin/sh", "-c", _WITNESS], env=self._witness_variables, **streams)

    def _tick(self) -> bool:
        """Reap children, call `each_tick`, and relay signals. Return whether a signal came."""
        time.sleep(_TICK)
        self._reap()
        self._each_tick()
        if not self._received and self._witness.pid not in self._statuses:
            return False
        time.sleep(3 * _TICK)  # for a sender that goes through the processes one by one
        self._reap()
        went_to_group = self._witness.pid in self._statuses
        if went_to_group:
            self._witness.returncode = self._statuses.pop(self._witness.pid)
            self._start_witness()
        received, self._received = sorted(set(self._received)), []
        self.was_interrupted = self.was_interrupted or (went_to_group and bool(received))
        if self.pid not in self._statuses and not (went_to_group and os.getpgid(self.pid) == os.getpgrp()):
            for number in received:
                processes.send(number, [self.pid])
            self._relayed.update(received)
        elif received and not went_to_group:
            self.was_told_to_end = True
        return bool(received)

    def _reap(self) -> None:
        try:
            for pid, status in iter(lambda: os.waitpid(-1, os.WNOHANG), (0, 0)):
                if pid in (self.pid, self._witness.pid):
                    self._statuses[pid] = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        except OSError as error:
            if error.errno != errno.ECHILD:
                raise


def exit_status(status: int) -> int:
    """Return the status to exit with, or die of the command's signal: only then does Ctrl-C stop a shell's loop."""
    if status < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # or this core would replace the command's
        if status != -signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    return 128 - status if status < 0 else status  # a container's first process cannot kill itself


def _descendants(without: Set[int]) -> Set[int]:
    own = f"/proc/self/task/{os.getpid()}/children"
    if os.path.exists(own) and set(map(int, read_text(own).split())) <= without:  # a busy machine's list is long
        return set()
    return set(processes.descendants(without))
