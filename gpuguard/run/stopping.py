"""Decide when a script ends: after `--stop-after` calls, or at a predicted function that cannot run on the CPU."""

import threading
from typing import Any, Callable

from ..policy import settings
from ..prediction.unlinked import Unlinked


class Stopper:
    def __init__(self, most_calls: Any, tell: Callable[..., bool], is_script: Callable[[], bool]) -> None:
        self._most_calls, self._tell, self._is_script = most_calls, tell, is_script
        self._calls, self._has_skipped = 0, False
        self._stopping = threading.Lock()

    def watch(self, function: Any, is_librarys_eval: bool) -> None:
        if self._most_calls or settings.current().predict:
            from ..debug.replay import Watched

            maker = function.maker
            function.fn = Watched(function.fn, lambda run: self._call(run, maker, counts=not is_librarys_eval))

    def _call(self, run: Callable[[], Any], maker: Any, counts: bool) -> Any:
        if not self._is_script():  # a forked worker
            return run()
        if self._has_skipped or self._stopping.locked():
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
        from . import halting

        self._stopping.acquire()  # any other thread waits here for the end
        self._tell("exit")
        halting.halt()
