"""`ConvOp`, which `nnet.conv.conv2d` and `signal.conv.conv2d` build and the new backend refuses, as an abstract one."""

from typing import Any, Callable, List, Sequence

import theano.tensor as T
from theano.tensor.nnet.abstract_conv import AbstractConv2d


def lifted(node: Any) -> List[Any]:
    op, (images, filters) = node.op, node.inputs
    images = _spread(images, op.imshp[1:], op.imshp_logical[1:], True)
    filters = _spread(filters, op.kshp, op.kshp_logical, op.kshp_logical_top_aligned)
    return [T.patternbroadcast(_abstract(op)(images, filters), node.outputs[0].broadcastable)]


def gradient(own: Callable[..., Any], op: Any, inputs: List[Any], gradients: List[Any]) -> Any:
    """Its own refuses most strides, which the old backend's programs used."""
    if (op.imshp, op.kshp) != (op.imshp_logical, op.kshp_logical):
        return own(op, inputs, gradients)
    return _abstract(op).grad(inputs, gradients)


def _abstract(op: Any) -> Any:
    return AbstractConv2d(border_mode=op.out_mode, subsample=(op.dx, op.dy))


def _spread(x: Any, size: Sequence[int], logical_size: Sequence[int], is_top_aligned: bool) -> Any:
    """The gradients that `ConvOp` builds for strides have zeros between the items."""
    if size == logical_size:
        return x
    steps = [-(-whole // part) for whole, part in zip(logical_size, size)]
    starts = [0 if is_top_aligned else (whole - 1) % step for whole, step in zip(logical_size, steps)]
    zeros = T.zeros((x.shape[0], x.shape[1]) + tuple(logical_size), x.dtype)
    return T.set_subtensor(zeros[:, :, starts[0] :: steps[0], starts[1] :: steps[1]], x)
