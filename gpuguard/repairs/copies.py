"""`Function.copy` keeps the ops that work in place, but forgets that each must wait for its input's other readers."""

import sys
from typing import Any, Callable

from ..backends import installs
from ..support.patching import wrap

__tracebackhide__ = True  # pytest shows the user's frames, not these


def keep_order(install: installs.Install) -> bool:
    wrap(sys.modules["theano"].compile.function_module.FunctionMaker, "__init__", _with_order)
    return True


def _with_order(initialise: Callable[..., None], maker: Any, *args: Any, **kwargs: Any) -> None:
    """A graph that is handed in is not optimised again, and only the optimiser would attach what keeps the order."""
    fgraph = kwargs.get("fgraph")
    is_unordered = not hasattr(fgraph, "destroyers")
    if fgraph and is_unordered and any(getattr(node.op, "destroy_map", None) for node in fgraph.apply_nodes):
        fgraph.attach_feature(sys.modules["theano"].gof.DestroyHandler())
    initialise(maker, *args, **kwargs)
