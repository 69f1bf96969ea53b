"""A compile and a prediction both change Theano's global state, so threads take turns."""

import contextlib
import os
import threading
from typing import Any, Dict, Iterator, List, Tuple

from ..support.patching import Patches

__tracebackhide__ = True  # pytest shows the user's frames, not these

# By process, since a forked child would inherit a lock without the thread that holds it.
_locks: Dict[int, Any] = {}
_own_compiles: List[Tuple[threading.Thread, Patches]] = []


@contextlib.contextmanager
def turn() -> Iterator[None]:
    with _locks.setdefault(os.getpid(), threading.RLock()):
        while _own_compiles and not is_own_compile():  # that of a thread which a fork left behind
            _own_compiles.pop()[1].undo()
        yield


@contextlib.contextmanager
def own_compile() -> Iterator[Patches]:
    """Within the block, compiles are gpuguard's own and are not guarded. Its changes to Theano end with it."""
    with turn():
        _own_compiles.append((threading.current_thread(), Patches()))
        try:
            yield _own_compiles[-1][1]
        finally:
            _own_compiles[-1][1].undo()
            _own_compiles.pop()


def is_own_compile() -> bool:
    return any(thread is threading.current_thread() for thread, _ in _own_compiles[-1:])
