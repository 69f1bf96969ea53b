"""End a script after the steps of `--stop-after`, or at a predicted function that cannot run on the CPU.

Its files are flushed, but no code of the program's runs: a `finally`, an exit handler or a signal handler may save the
model, and would replace a trained one with a trial's.
"""

import ctypes
import gc
import io
import os
import signal
import stat
import subprocess
import sys
import threading
import time
from typing import Any, Callable

from ..support import Function, processes
from ..support.portable import read_text

_FREEZE = signal.SIGVTALRM  # a signal that programs leave alone
_SECONDS_TO_WAIT = 3.0
# These files are valid only once they are closed. An archive comes before the compressed file that may hold it.
_ARCHIVE_TYPES = ("zipfile.ZipFile", "tarfile.TarFile", "gzip.GzipFile", "bz2.BZ2File", "lzma.LZMAFile")
_KILLER = 'read word; kill -9 "$@" 2> /dev/null'  # `read` returns when this process ends

_libc = ctypes.PyDLL(None)  # no other thread runs during its calls


def install_freeze_handler() -> None:
    """Let the script that started this Python freeze it."""
    signal.signal(_FREEZE, _freeze)


class Stopper:
    def __init__(self, trial: Any, send: Callable[..., bool], is_script: Callable[[], bool]) -> None:
        self._trial, self._send, self._is_script = trial, send, is_script
        self._has_skipped = False
        self._stopping = threading.Lock()

    def watch(self, function: Function, is_eval: bool, is_library_eval: bool) -> None:
        from ..debug.replay import Watched

        # A library may `eval` each of a network's hundreds of weights as it makes them.
        maker, tally = function.maker, self._trial and not is_library_eval and self._trial.add(function, is_eval)
        function.fn = Watched(function.fn, lambda run: self._call(run, maker, tally))

    def _call(self, run: Callable[[], Any], maker: Any, tally: Any) -> Any:
        if not self._is_script():  # a forked worker
            return run()
        if self._has_skipped or self._stopping.locked():
            self._stop()
        if hasattr(maker.linker, "refusal"):
            # One call that returns nothing is skipped, so that what is compiled before the next call is judged too.
            self._has_skipped = True
            self._send("cannot-run", maker.linker.refusal)
            return self._stop() if maker.outputs else [None] * len(maker.fgraph.outputs)
        began = time.time()
        results = run()
        ending = tally and self._trial.record(tally, time.time() - began)
        if ending:
            self._send("stop", ending=ending)
            self._stop()
        return results

    def _stop(self) -> Any:
        self._stopping.acquire()  # any other thread waits here for the end
        self._send("exit")
        try:
            try:
                _end_workers()
            finally:
                _finish_files()
                _finish_pipes()
        finally:
            _libc.exit(0)  # unlike `os._exit`, it lets C libraries such as HDF5 flush their files


def _end_workers() -> None:
    """Freeze the workers, and kill them once this process ends. One that saw another end would run its handlers."""
    _libc.signal(int(signal.SIGCHLD), None)  # Python lets only the main thread do this
    workers = [pid for pid in processes.descendants() if _is_worker(pid)]
    processes.send(_FREEZE, workers)
    deadline = time.time() + _SECONDS_TO_WAIT
    while time.time() < deadline and any(processes.state(pid) not in ("T", "Z", "") for pid in workers):
        time.sleep(0.01)
    processes.send(signal.SIGSTOP, workers)
    subprocess.Popen(["/bin/sh", "-c", _KILLER, "sh"] + list(map(str, workers)), stdin=os.pipe()[0], close_fds=True)


def _is_worker(pid: int) -> bool:
    """Count every Python as a worker, except the tracker that frees `multiprocessing`'s shared memory at the end."""
    program = os.path.basename(os.path.realpath(f"/proc/{pid}/exe"))
    return program.startswith("python") and "_tracker import main" not in read_text(f"/proc/{pid}/cmdline")


def _freeze(number: int, frame: Any) -> None:
    try:
        _libc.signal(int(signal.SIGCHLD), None)
        _drop_parents_files()
        _finish_files()
        _libc.fflush(None)  # Python 2's files are C's
    finally:
        while True:
            os.kill(os.getpid(), signal.SIGSTOP)


def _drop_parents_files() -> None:
    """Point the files shared with the parent at /dev/null, so that inherited buffers are not written twice."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for name in os.listdir("/proc/self/fd"):
        own, parents = f"/proc/self/fd/{name}", f"/proc/{os.getppid()}/fd/{name}"
        if int(name) > 2 and os.path.isfile(own) and os.path.realpath(own) == os.path.realpath(parents):
            os.dup2(nowhere, int(name))


def _finish_files() -> None:
    _flush(_is_stored)
    for module, name in [each.split(".") for each in _ARCHIVE_TYPES]:
        kind = getattr(sys.modules.get(module), name, None)
        for file in [each for each in gc.get_objects() if type(each) is kind] if kind else ():
            try:
                file.close()
            except Exception:  # it is only half made
                pass
    _flush(_is_stored)


def _finish_pipes() -> None:
    """Flush the pipes with a time limit, since a full one may never be read."""
    flusher = threading.Thread(target=_flush, args=(lambda file: not _is_stored(file),))
    flusher.start()
    flusher.join(_SECONDS_TO_WAIT)


def _is_stored(file: Any) -> bool:
    return file in (sys.stdout, sys.stderr) or file.seekable() or stat.S_ISREG(os.fstat(file.fileno()).st_mode)


def _flush(is_wanted: Callable[[Any], bool]) -> None:
    for file in [each for each in gc.get_objects() if io.IOBase.__base__ in getattr(type(each), "__mro__", ())]:
        try:
            if file.writable() and is_wanted(file):
                file.flush()
        except Exception:  # it is closed already, or only half made
            pass
