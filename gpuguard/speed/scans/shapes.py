"""Keep the shapes that a scan's body uses on the host."""

import sys
from typing import Any

from ...graph import walk
from ...support import Apply, Tensor


def with_shapes_on_host(node: Apply) -> Any:
    """Return the outputs of a scan that takes its shapes as they are, before their copy to the GPU, if it has any."""
    theano, op = sys.modules["theano"], node.op
    outer, inner, replaced = list(node.inputs), list(op.inputs), {}
    for at in range(-len(op.inner_non_seqs(op.inputs)), 0):
        copy = outer[at].owner
        if copy and walk.kind_of(copy.op) == "GpuFromHost" and _is_shape(copy.inputs[0]):
            on_gpu, outer[at] = inner[at], copy.inputs[0]
            inner[at] = theano.tensor.TensorType(on_gpu.dtype, on_gpu.broadcastable)(on_gpu.name)
            inner[at].tag.target = "cpu"  # or the body's own compile would move a vector
            replaced[on_gpu] = theano.gpuarray.basic_ops.GpuFromHost(on_gpu.type.context_name)(inner[at])
    if not replaced:
        return None
    copies = walk.clone_graph(op.outputs, replaced)
    outputs = [copies.get(each, each) for each in op.outputs]
    kinds = theano.gpuarray.opt._scan_type_infer(node)
    return type(op)(inner, outputs, dict(op.info), kinds).make_node(*outer).outputs


def _is_shape(x: Tensor) -> bool:
    """Recognise an integer scalar, and a vector that is made of such, as opposed to labels or a range."""
    if not x.dtype.startswith(("int", "uint", "bool")) or x.ndim > 1:
        return False
    kind = x.owner and walk.kind_of(x.owner.op)
    if not x.ndim or kind in ("Shape", "MakeVector") or len(getattr(x, "data", [0] * 99)) <= walk.FEW:
        return True
    is_derived = kind in ("Elemwise", "DimShuffle", "Join", "Subtensor", "IncSubtensor", "Rebroadcast")
    return is_derived and all(_is_shape(each) for each in x.owner.inputs if hasattr(each.type, "ndim"))
