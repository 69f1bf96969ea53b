"""End a script from within: after `--stop-after` calls, or at a predicted function that cannot run on the CPU."""

import atexit
import ctypes
import gc
import io
import os
import signal
import sys
import threading
import time
from typing import Any, Callable

from ..policy import settings
from ..prediction.unlinked import Unlinked
from ..support import frames
from ..support.compat import PY2
from ..support.patching import wrap

_SECONDS_FOR_THREADS, _SECONDS_TO_UNWIND = 3.0, 10.0
# Of a script, of `-m`, and of a worker that a thread forked on Python 3 and 2.
_OUTERMOST_WHILE_RUNNING = ("<module>", "_run_module_as_main", "_bootstrap", "__bootstrap")


class _Stop(SystemExit):
    """Ends the script as `sys.exit()` would. `except Exception` does not catch it."""


def listen() -> None:
    """Let another thread or the parent end this Python by an exception, so that its `with` blocks close their files."""
    signal.signal(signal.SIGVTALRM, _unwind)  # a signal that programs leave alone


def _unwind(number: int, frame: Any) -> None:
    """The script may have ended since the signal was sent. Python's shutdown and exit handlers must then run on."""
    outermost = list(frames.outwards(frame))[-1]
    if outermost.f_code.co_name in _OUTERMOST_WHILE_RUNNING:
        sys.exit(0)


class Stopper:
    def __init__(self, most_calls: Any, tell: Callable[..., bool], is_script: Callable[[], bool]) -> None:
        self._most_calls, self._tell, self._is_script = most_calls, tell, is_script
        self._calls, self._has_skipped, self._has_stopped = 0, False, False

    def watch(self, function: Any, is_librarys_eval: bool) -> None:
        if self._most_calls or settings.current().predict:
            from ..debug.replay import Watched

            maker = function.maker
            function.fn = Watched(function.fn, lambda run: self._call(run, maker, counts=not is_librarys_eval))

    def finish(self) -> None:
        if self._has_stopped:
            _finish_files()

    def _call(self, run: Callable[[], Any], maker: Any, counts: bool) -> Any:
        if not self._is_script():  # a forked worker
            return run()
        if not PY2 and not self._has_skipped and isinstance(sys.exc_info()[1], _Stop):  # as when a `finally` saves
            return run()
        if self._has_stopped or self._has_skipped:
            self._stop()
        if isinstance(maker.linker, Unlinked):
            # One call that returns nothing is skipped, so that what is compiled before the next call is judged too.
            self._has_skipped = True
            self._tell("cannot-run", maker.linker.report)
            return self._stop() if maker.outputs else [None] * len(maker.fgraph.outputs)
        results = run()
        self._calls += counts
        if self._calls == self._most_calls:
            self._tell("stop", calls=self._calls)
            self._stop()
        return results

    def _stop(self) -> Any:
        is_first, self._has_stopped = not self._has_stopped, True
        if is_first:
            _cut_waits_short()
        main = [thread for thread in threading.enumerate() if thread.name == "MainThread" and thread.is_alive()]
        if threading.current_thread() in main:
            if not is_first:  # the script catches everything
                _exit_without_unwinding()
            raise _Stop()
        if is_first and not (main and self._most_calls):
            _exit_without_unwinding()
        if is_first:
            last_resort = threading.Timer(_SECONDS_TO_UNWIND, _exit_without_unwinding)
            last_resort.daemon = True
            last_resort.start()
            os.kill(os.getpid(), signal.SIGVTALRM)
        sys.exit(0)


def _exit_without_unwinding() -> None:
    vars(threading)["_shutdown"]()
    atexit._run_exitfuncs()
    os._exit(0)


def _cut_waits_short() -> None:
    """Python waits for its threads and workers, and a data loader never ends. Each now gets a moment to finish."""
    deadline = time.time() + _SECONDS_FOR_THREADS

    def join(original: Callable[..., None], thread: threading.Thread, timeout: Any = None) -> None:
        if thread is not threading.current_thread():
            original(thread, max(0.0, deadline - time.time()) if timeout is None else timeout)

    def shut_down() -> None:
        for thread in threading.enumerate():
            if not thread.daemon and thread.name != "MainThread":
                thread.join()
        for child in sys.modules["multiprocessing"].active_children() if "multiprocessing" in sys.modules else ():
            if not child.daemon:  # `multiprocessing` ends those itself, in an order that cannot deadlock
                child.join(max(0.0, deadline - time.time()))
                if child.is_alive():
                    os.kill(child.pid, signal.SIGVTALRM)
                    child.join(_SECONDS_FOR_THREADS)
                    child.terminate()

    wrap(threading.Thread, "join", join)
    vars(threading)["_shutdown"] = shut_down


def _finish_files() -> None:
    """Python never closes a file that a thread still refers to. A compressed one is whole only once it is closed."""
    files = [each for each in gc.get_objects() if io.IOBase.__base__ in getattr(type(each), "__mro__", ())]
    compressed = [each for each in files if type(each).__module__ in ("gzip", "bz2", "lzma")]
    for action, some in (("flush", files), ("close", compressed), ("flush", files)):
        for file in some:
            try:
                if file.writable() and (file.seekable() or file in (sys.stdout, sys.stderr)):  # a pipe may be full
                    getattr(file, action)()
            except Exception:  # it is closed already, or only half made
                pass
    ctypes.CDLL(None).fflush(None)  # Python 2's files are C's
