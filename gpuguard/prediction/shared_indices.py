"""`x[rows]` builds a quick op for a host variable, and a slow one if `rows` is a shared variable on the GPU.

Without a GPU that is lost as the graph is built, so such an index is passed through a marked view.
"""

import sys
from typing import Any, Callable, List, Optional

from ..backends import passes
from ..support.patching import Patches, wrap


def mark(theano: Any) -> None:
    def marked(index: Any) -> Any:
        if not isinstance(index, theano.tensor.sharedvar.TensorSharedVariable) or not index.ndim:
            return index
        view = theano.compile.view_op(index)
        view.tag.trace, view.tag.is_shared_index = [], True
        return view

    def with_marks(convert: Callable[[Any], Any], indices: Any) -> Any:
        return tuple(map(marked, convert(indices)))

    wrap(theano.tensor.subtensor, "make_constant", with_marks)  # `__getitem__` alone calls it by this name


def build_as_on_gpu(patches: Patches) -> None:
    theano = sys.modules["theano"]
    ops = theano.tensor.subtensor

    def local_index_as_on_gpu(node: Any) -> Optional[List[Any]]:
        if type(node.op) not in (ops.AdvancedSubtensor1, ops.AdvancedIncSubtensor1) or not _is_marked(node.inputs[-1]):
            return None
        sets = getattr(node.op, "set_instead_of_inc", None)
        op = ops.AdvancedSubtensor() if sets is None else ops.AdvancedIncSubtensor(set_instead_of_inc=sets)
        return [theano.tensor.patternbroadcast(op(*node.inputs), node.outputs[0].broadcastable)]

    rewrite = theano.tensor.opt.in2out(theano.gof.local_optimizer(None)(local_index_as_on_gpu))
    # After what is the same in every step has left its scan, and before views are dropped.
    passes.add_whole(patches, "local_index_as_on_gpu", rewrite, 0.06, theano.compile.optdb)


def _is_marked(index: Any) -> bool:
    if index.owner and type(index.owner.op).__name__ in ("Reshape", "Flatten"):  # a matrix of indices
        index = index.owner.inputs[0]
    return hasattr(index.tag, "is_shared_index")
