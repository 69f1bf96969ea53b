"""`x[rows]` builds a quick op for a host variable, and a slow one if `rows` is a shared variable on the GPU.

Without a GPU both cases build the quick op, so it gets a flag in the second case, which only a prediction reads. The
op stays equal to one without the flag, and the graph is the one that Theano alone builds.
"""

import copy
import sys
from typing import Any, Callable, List, Optional

from ..support import Apply, Op, Tensor, frames
from ..support.patches import MOCK, ON_CPU, Changes, patch


@patch("theano.tensor.subtensor:AdvancedSubtensor1,AdvancedIncSubtensor1", ON_CPU, MOCK, since="1.0")
def mark_shared_indices(changes: Changes, *ops: Any) -> None:
    """An op that indexes by a shared variable gets a flag, for a prediction to read. A GPU builds another op."""
    for op in ops:
        changes.wrap(op, "make_node", _make_node)


def _make_node(make: Callable[..., Any], op: Op, *args: Any, **kwargs: Any) -> Any:
    if _is_for_shared_index():
        op = copy.copy(op)  # Theano uses one instance for every graph
        op.has_shared_index = True
    return make(op, *args, **kwargs)


def _is_for_shared_index() -> bool:
    """Tell whether Theano is now building `x[rows]` for shared `rows`, or an update or a derivative of that."""
    for frame in frames.outwards(sys._getframe()):
        name, module = frame.f_code.co_name, frame.f_globals.get("__name__")
        if (module, name) == ("theano.tensor.var", "__getitem__"):
            shared = sys.modules["theano"].tensor.sharedvar.TensorSharedVariable
            return any(isinstance(index, shared) for index in frame.f_locals["args"])
        if module == "theano.tensor.subtensor" and name == "inc_subtensor":
            return _is_marked(frame.f_locals["x"].owner.op)
        if module == "theano.tensor.subtensor" and name == "grad":
            return _is_marked(frame.f_locals["self"])
    return False


@patch("theano.compile:optdb", "during a prediction", MOCK, since="1.0")
def build_as_on_gpu(changes: Changes, database: Any) -> None:
    """An op with that flag is exchanged for the one that a GPU would have built."""
    theano = sys.modules["theano"]
    ops = theano.tensor.subtensor

    def local_index_as_on_gpu(node: Apply) -> Optional[List[Tensor]]:
        if not _is_marked(node.op):
            return None
        sets = getattr(node.op, "set_instead_of_inc", None)
        op = ops.AdvancedSubtensor() if sets is None else ops.AdvancedIncSubtensor(set_instead_of_inc=sets)
        return [theano.tensor.patternbroadcast(op(*node.inputs), node.outputs[0].broadcastable)]

    # Run before an op can be merged with an unmarked one, and again after loop invariants are hoisted out of scans.
    for name, position in (("local_index_as_on_gpu", -0.5), ("local_hoisted_index_as_on_gpu", 0.06)):
        rewrite = theano.tensor.opt.in2out(theano.gof.local_optimizer(None)(local_index_as_on_gpu))
        changes.add_pass(database, name, rewrite, position)


def _is_marked(op: Op) -> bool:
    return hasattr(op, "has_shared_index")
