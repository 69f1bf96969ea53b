"""Assignment of one value through a mask, as a choice between two values."""

import functools
import operator
from typing import Any, List, Optional, Tuple

import theano
import theano.tensor as T
from theano.ifelse import ifelse

from .building import integer, lengths, padded, permuted, source_of_length, spread, with_lengths_of
from .indexing import adds_in_its_dtype, as_written, is_whole


def assigned(node: Any) -> Optional[List[Any]]:
    x, y, indices = T.as_tensor_variable(node.inputs[0]), node.inputs[1], [as_written(each) for each in node.inputs[2:]]
    axes = [axis for axis, each in enumerate(indices) if not is_whole(each)]
    if not axes or not adds_in_its_dtype(node) or not all(isinstance(indices[axis], T.Variable) for axis in axes):
        return None
    axis, is_mask = axes[0], len(axes) == 1 and indices[axes[0]].dtype == "bool"
    mask = indices[axis] if is_mask else _behind_nonzero(indices[axis : axes[-1] + 1])
    if mask is None:
        return None
    y = padded(T.as_tensor_variable(y), x.ndim - mask.ndim + 1)
    if not y.broadcastable[axis]:
        return None
    if is_mask:
        part, mask = x, with_lengths_of(mask, x, axis, "the mask does not have the shape of the axes that it indexes")
    else:
        part, mask = _overlap(x, mask, axis)
    y = spread(permuted(y, list(range(axis)) + ["x"] * mask.ndim + list(range(axis + 1, y.ndim))), lengths(part))
    mask = permuted(mask, ["x"] * axis + list(range(mask.ndim)) + ["x"] * (x.ndim - axis - mask.ndim))
    new = T.switch(mask, T.cast(y if node.op.set_instead_of_inc else part + y, x.dtype), part)
    return [new if part is x else T.set_subtensor(part, new)]


def _overlap(x: Any, mask: Any, axis: int) -> Tuple[Any, Any]:
    """The parts of the array and of the mask that meet. Before `nonzero`, either may be the larger."""
    if all(source_of_length(mask, each) == source_of_length(x, axis + each) for each in range(mask.ndim)):
        return x, mask
    pairs = list(zip(lengths(mask), lengths(x)[axis:]))
    inside = mask[tuple(slice(room) for _, room in pairs)]
    # Counting waits for the GPU, so it is done only for a mask that is too large. The view keeps the count on the host.
    is_too_large = functools.reduce(operator.or_, [length > room for length, room in pairs])
    outside = ifelse(is_too_large, theano.compile.view_op(T.Sum()(mask) - T.Sum()(inside)), integer(0))
    checked = T.opt.Assert("an index from `nonzero` is out of bounds")(inside, T.eq(outside, 0))
    return x[(slice(None),) * axis + tuple(slice(length) for length, _ in pairs)], checked


def _behind_nonzero(indices: List[Any]) -> Any:
    """`x[mask.nonzero()]` is how a mask was written before Theano 1.0."""
    owners = [getattr(each, "owner", None) for each in indices]
    if not all(owner and isinstance(owner.op, T.Subtensor) and len(owner.inputs) == 2 for owner in owners):
        return None
    nodes: List[Any] = owners
    positions = nodes[0].inputs[0]
    if not positions.owner or not isinstance(positions.owner.op, T.Nonzero):
        return None
    mask = positions.owner.inputs[0]
    taken = [
        getattr(each.inputs[1], "data", None) if each.inputs[0] is positions and len(each.op.idx_list) == 1 else None
        for each in nodes
    ]
    return T.neq(mask, 0) if taken == list(range(mask.ndim)) and all(each.ndim == 1 for each in indices) else None
