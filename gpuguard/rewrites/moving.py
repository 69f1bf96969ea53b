"""The pass that applies the moves, ahead of Theano's own GPU passes. It leaves shapes and scalars where they are."""

from typing import Any, NamedTuple

import theano
from theano.gpuarray import basic_ops, dnn, get_context

from ..backends import graphs, passes
from ..backends.devices import NEW
from ..graph import source_lines, walk
from ..graph.placement import BOOKKEEPING, Placement
from ..moves import table
from ..moves.building import DIGITS
from ..support.patching import Patches
from .bodies import OwnBodies

_NAME = passes.MOVES_NAME
_AFTER_IN_PLACE = 99
_KINDS = {kind for row in table.MOVES for kind in row[0]}


class _Gpu(NamedTuple):
    cudnn: bool
    opencl: bool


class _Moves(theano.gof.Optimizer):
    def add_requirements(self, fgraph: Any) -> None:
        fgraph.attach_feature(theano.gof.toolbox.ReplaceValidate())

    def apply(self, fgraph: Any) -> None:
        with walk.without_collections():
            places = Placement(walk.walk(fgraph, lambda op: None), NEW).place
        moved = []
        for node in [node for node, place in places.items() if place != BOOKKEEPING and node.kind in _KINDS]:
            name, place = str(node), source_lines.of_node(node.source)
            if _move(fgraph, node.source):
                moved.append((node.op, name, tuple(place or ())))
        fgraph.moved_ops = moved  # plain data, since a pickle holds it


def add(patches: Patches) -> None:
    passes.add_whole(patches, _NAME, _Moves(), passes.LAST_BEFORE)
    passes.add_once(patches, "local_measure_on_gpu", local_measure_on_gpu, passes.AFTER)
    for name in (_NAME, "local_measure_on_gpu"):
        passes.mark_as_move(name)
    passes.add_whole(patches, "give_ops_their_own_bodies", OwnBodies(), passes.BEFORE)
    keep_lengths = theano.tensor.opt.in2out(local_keep_lengths, ignore_newtrees=True)
    passes.add_whole(patches, "local_keep_lengths", keep_lengths, _AFTER_IN_PLACE, theano.compile.optdb)


@theano.gof.local_optimizer([theano.compile.Shape_i])
def local_measure_on_gpu(node: Any) -> Any:
    """This late, Theano would copy an array to the host to read its length."""
    copy = isinstance(node.op, theano.compile.Shape_i) and node.inputs[0].owner
    return copy and isinstance(copy.op, basic_ops.HostFromGpu) and [node.op(copy.inputs[0])]


@theano.gof.local_optimizer([theano.tensor.Elemwise])
def local_keep_lengths(node: Any) -> Any:
    """No sum on a length is made in place. A copy of the function by plain Theano would make it too early."""
    is_in_place = type(node.op) is theano.tensor.Elemwise and node.op.inplace_pattern and not node.outputs[0].ndim
    if not is_in_place or not getattr(node.fgraph, "moved_ops", None):
        return None
    return theano.tensor.Elemwise(node.op.scalar_op)(*node.inputs, return_list=True)


def _move(fgraph: Any, node: Any) -> bool:
    """Then those of the new nodes that need a move of their own."""
    kind = graphs.kind_of(node.op)
    if kind not in _KINDS or node not in fgraph.apply_nodes:
        return False
    context = basic_ops.infer_context_name(*(node.inputs + fgraph.inputs))
    is_opencl = get_context(context).kind != b"cuda"
    new = table.replacements(kind, node, _Gpu(not is_opencl and dnn.dnn_available(context), is_opencl))
    if new is None:
        return False

    def through_gpu(variable: Any, like: Any) -> Any:
        """Theano moves whatever reads a copy from the GPU, and whatever feeds a copy to it."""
        is_array = isinstance(variable.type, theano.tensor.TensorType)
        return like.type.filter_variable(basic_ops.as_gpuarray_variable(variable, context) if is_array else variable)

    added, operands = walk.in_order(new, fgraph.variables), node.inputs[:1]
    if kind == "RandomFunction":  # its parameters are checked where it is drawn
        operands = [each for each in node.inputs[2:] if not all(each.broadcastable)]
    fgraph.replace_all_validate([(old, through_gpu(each, old)) for old, each in zip(node.outputs, new)], reason=_NAME)
    for reader in [each for each in added if each in fgraph.apply_nodes]:
        for position, variable in enumerate(reader.inputs):
            if variable in operands or variable.name == DIGITS:
                fgraph.change_input(reader, position, through_gpu(variable, variable), reason=_NAME)
        _move(fgraph, reader)
    return True
