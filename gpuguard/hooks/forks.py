"""In a child that is forked after the GPU has started, its use fails obscurely or hangs."""

import os
import sys
from typing import Any, List

from ..backends import graphs
from ..findings import Finding, Report
from ..policy import enforcement, settings
from ..rules import ERROR
from ..support import frames
from ..support.patching import wrap

_owner: List[int] = []  # the process that started the GPU


def watch() -> None:
    """The parent's calls are left alone."""

    def call(original: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
        if graphs.has_gpu_variables(function.maker.fgraph):
            check()
        return original(function, *args, **kwargs)

    def in_child(*unused: Any) -> None:
        wrap(sys.modules["theano.compile.function_module"].Function, "__call__", call)

    check()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=in_child)
    else:
        import multiprocessing.util

        multiprocessing.util.register_after_fork(watch, in_child)


def check() -> None:
    _owner[:] = _owner or [os.getpid()]
    if os.getpid() != _owner[0]:
        message = "this worker was forked after its parent had started the GPU"
        cure = 'start workers with `multiprocessing.get_context("spawn")`, or import Theano only inside the worker'
        why = "a GPU context does not survive `fork`"
        finding = Finding("forked-worker", ERROR, message, why, cure, at=frames.caller())
        enforcement.enforce(Report([finding], checked=False), settings.current())
