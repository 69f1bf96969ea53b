"""Moves for indexing. Assigning one value through a mask becomes a `switch`. Indexing by arrays becomes indexing of
a matrix's rows by one vector, since only that has a quick gradient on the GPU.
"""

import functools
import operator
from collections import OrderedDict
from typing import Any, List, Optional, Tuple

import theano
import theano.tensor as T
from theano import scalar
from theano.ifelse import ifelse
from theano.tensor.subtensor import AdvancedIncSubtensor1, advanced_subtensor1
from theano.tensor.type_other import MakeSlice, NoneTypeT, SliceType

from ..devices import has_repairs
from ..graph.walk import FEW
from ..support import Apply, Tensor
from . import formulas
from .formulas import integer, lengths, move, padded, permuted, product, reshaped, source_of_length, spread, stretched

_WHOLE = slice(None)
_HAS_ATOMICS = ("int32", "uint32", "int64", "uint64", "float16", "float32", "float64")
_BY_ARRAYS = "AdvancedIncSubtensor AdvancedIncSubtensor1 GpuAdvancedIncSubtensor GpuAdvancedIncSubtensor1"


def _may_use_atomics(node: Apply, gpu: Any) -> bool:
    return theano.config.deterministic == "default"


@move("AdvancedBooleanIncSubtensor GpuAdvancedBooleanIncSubtensor " + _BY_ARRAYS)
def assigned(node: Apply) -> Optional[List[Tensor]]:
    x, y = T.as_tensor_variable(node.inputs[0]), node.inputs[1]
    indices = [_as_written(each) for each in node.inputs[2:]]
    axes = [axis for axis, each in enumerate(indices) if not _is_whole(each)]
    if not axes or not _adds_in_its_dtype(node) or not all(isinstance(indices[axis], T.Variable) for axis in axes):
        return None
    axis, is_mask = axes[0], len(axes) == 1 and indices[axes[0]].dtype == "bool"
    mask = indices[axis] if is_mask else _mask_behind_nonzero(indices[axis : axes[-1] + 1])
    if mask is None:
        return None
    y = padded(T.as_tensor_variable(y), x.ndim - mask.ndim + 1)
    if not y.broadcastable[axis]:
        return None
    if is_mask:
        message = "the mask does not have the shape of the axes that it indexes"
        part, mask = x, formulas.with_lengths_of(mask, x, axis, message)
    else:
        part, mask = _overlap(x, mask, axis)
    y = spread(permuted(y, list(range(axis)) + ["x"] * mask.ndim + list(range(axis + 1, y.ndim))), lengths(part))
    mask = permuted(mask, ["x"] * axis + list(range(mask.ndim)) + ["x"] * (x.ndim - axis - mask.ndim))
    new = T.switch(mask, T.cast(y if node.op.set_instead_of_inc else part + y, x.dtype), part)
    return [new if part is x else T.set_subtensor(part, new)]


@move("AdvancedSubtensor")
def gathered(node: Apply) -> Optional[List[Tensor]]:
    """Take rows, unless that needs a copy of the array. Theano's own GPU op, with offsets from Python, beats that."""
    picks = _picks(node.inputs[0], node.inputs[1:])
    if picks is None or (len(picks.arrays) > 1 and picks.array is not node.inputs[0]):
        return None
    result = advanced_subtensor1(picks.array if len(picks.arrays) == 1 else picks.matrix(), picks.rows)
    if len(picks.arrays) > 1 or len(picks.shape) != 1:
        result = reshaped(result, picks.shape + picks.rest)
    return [permuted(result, picks.result_order)]


@move(_BY_ARRAYS, _may_use_atomics)
def scattered(node: Apply) -> Optional[List[Tensor]]:
    x, y, sets = T.as_tensor_variable(node.inputs[0]), T.as_tensor_variable(node.inputs[1]), node.op.set_instead_of_inc
    is_quick = type(node.op) is AdvancedIncSubtensor1 and (x.ndim, y.ndim) in ((1, 0), (2, 2))
    is_small = type(node.op) is AdvancedIncSubtensor1 and len(getattr(node.inputs[2], "data", range(FEW + 1))) <= FEW
    if (is_quick and x.dtype in _HAS_ATOMICS) or is_small or not _adds_in_its_dtype(node):
        return None
    if sets and not all(y.broadcastable) and not has_repairs():  # Theano's kernel lets any value for a row win
        return None
    dtype = x.dtype if x.dtype in _HAS_ATOMICS else "int32"
    picks = _picks(T.cast(x, dtype), node.inputs[2:])
    if picks is None:
        return None
    matrix, values = picks.matrix(), picks.as_rows(T.cast(T.cast(y, x.dtype), dtype))
    matrix = AdvancedIncSubtensor1(set_instead_of_inc=sets)(matrix, values, picks.rows)
    return [T.cast(picks.with_matrix(matrix), x.dtype)]


@move("CrossentropyCategorical1Hot CrossentropyCategorical1HotGrad", _may_use_atomics)
def cross_entropy(node: Apply) -> List[Tensor]:
    """Write the op or its gradient as indexing. Theano does so too, but too late for the indexing to be moved."""
    probabilities, labels = node.inputs[-2:]
    count = lengths(node.inputs[0])[0]  # the CPU reads as many labels as there are rows, or items of the gradient
    labels = T.opt.Assert("there are fewer labels than rows")(labels, lengths(labels)[0] >= count)
    index = T.arange(count), labels[:count]
    if len(node.inputs) == 2:
        return [-T.log(probabilities[index])]
    zeros = T.alloc(T.constant(0, dtype=node.outputs[0].dtype), *lengths(probabilities))
    return [T.inc_subtensor(zeros[index], -node.inputs[0] / probabilities[index])]


def _adds_in_its_dtype(node: Apply) -> bool:
    """Rule out adding floats to integers, where NumPy rounds after each addition."""
    x, y = node.inputs[:2]
    are_integers = x.dtype != "bool" and y.dtype in T.discrete_dtypes
    return node.op.set_instead_of_inc or x.dtype in T.float_dtypes or are_integers


def _overlap(x: Tensor, mask: Tensor, axis: int) -> Tuple[Tensor, Tensor]:
    """Return the parts of the array and of the mask that overlap. With `nonzero`, either may be the larger."""
    if all(source_of_length(mask, each) == source_of_length(x, axis + each) for each in range(mask.ndim)):
        return x, mask
    pairs = list(zip(lengths(mask), lengths(x)[axis:]))
    inside = mask[tuple(slice(room) for _, room in pairs)]
    # Counting waits for the GPU, so it is done only for a mask that is too large. The view keeps the count on the host.
    is_too_large = functools.reduce(operator.or_, [length > room for length, room in pairs])
    outside = ifelse(is_too_large, theano.compile.view_op(T.Sum()(mask) - T.Sum()(inside)), integer(0))
    checked = T.opt.Assert("an index from `nonzero` is out of bounds")(inside, T.eq(outside, 0))
    return x[(_WHOLE,) * axis + tuple(slice(length) for length, _ in pairs)], checked


def _mask_behind_nonzero(indices: List[Any]) -> Tensor:
    """Return the mask if the indices are `mask.nonzero()`, which is how one was written before Theano 1.0."""
    nodes: List[Apply] = [getattr(each, "owner", None) for each in indices]
    if not all(node and isinstance(node.op, T.Subtensor) and len(node.inputs) == 2 for node in nodes):
        return None
    positions = nodes[0].inputs[0]
    if not positions.owner or not isinstance(positions.owner.op, T.Nonzero):
        return None
    mask = positions.owner.inputs[0]
    taken = [
        getattr(each.inputs[1], "data", None) if each.inputs[0] is positions and len(each.op.idx_list) == 1 else None
        for each in nodes
    ]
    return T.neq(mask, 0) if taken == list(range(mask.ndim)) and all(each.ndim == 1 for each in indices) else None


def _as_written(index: Any) -> Any:
    """Return the index as None, a slice or an array, or `NotImplemented` for a slice that is known only at run time."""
    if isinstance(index.type, NoneTypeT):
        return None
    if not isinstance(index.type, SliceType):
        return T.as_tensor_variable(index)
    if index.owner and isinstance(index.owner.op, MakeSlice):
        return slice(*map(_as_written, index.owner.inputs))
    if not hasattr(index, "data"):
        return NotImplemented
    parts = index.data.start, index.data.stop, index.data.step
    return slice(*[each if each is None else int(each) for each in parts])


def _is_whole(index: Any) -> bool:
    return isinstance(index, slice) and index.start is index.stop is index.step is None


class _Picks:
    """Restates `x[indices]` as `matrix[rows]`, by moving the indexed axes to the front and merging them."""

    def __init__(self, x: Tensor, indices: List[Any]) -> None:
        indices = indices + [_WHOLE] * (x.ndim - sum(each is not None for each in indices))
        old_axes = iter(range(x.ndim))
        self.axes: List[Any] = ["x" if each is None else next(old_axes) for each in indices]
        self.slices = tuple(each if isinstance(each, slice) else _WHOLE for each in indices)
        self.whole = permuted(x, self.axes)
        self.part = self.whole if all(map(_is_whole, self.slices)) else self.whole[self.slices]
        picked = [axis for axis, each in enumerate(indices) if isinstance(each, T.Variable)]
        self.order = picked + [axis for axis in range(len(indices)) if axis not in picked]
        self.array = permuted(self.part, self.order)
        self.picked_lengths, self.rest = lengths(self.array)[: len(picked)], lengths(self.array)[len(picked) :]
        self.arrays = [indices[axis] for axis in picked]

        rows = self.arrays[0] if len(picked) == 1 else _rows(self.arrays, self.picked_lengths)
        self.shape = lengths(rows)
        self.rows = rows if rows.ndim == 1 else reshaped(rows, [product(self.shape)])
        # As in NumPy, the new axes replace the indexed ones, or come first if a slice lies between those.
        self.first_axis = picked[0] if picked[-1] - picked[0] < len(picked) else 0
        others = list(range(rows.ndim, rows.ndim + len(self.rest)))
        self.result_order = others[: self.first_axis] + list(range(rows.ndim)) + others[self.first_axis :]

    def matrix(self) -> Tensor:
        if len(self.arrays) == len(self.rest) == 1:
            return self.array
        return reshaped(self.array, [product(self.picked_lengths), product(self.rest)])

    def as_rows(self, y: Tensor) -> Tensor:
        if all(y.broadcastable):
            return y.dimshuffle("x", "x")
        y = stretched(y, [(self.shape + self.rest)[axis] for axis in self.result_order])
        y = permuted(y, _inverse(self.result_order))
        return y if len(self.shape) == len(self.rest) == 1 else reshaped(y, [product(self.shape), product(self.rest)])

    def with_matrix(self, matrix: Tensor) -> Tensor:
        """Undo `matrix`: return `x` with the values of this matrix."""
        array = matrix if len(self.arrays) == len(self.rest) == 1 else reshaped(matrix, self.picked_lengths + self.rest)
        x = T.patternbroadcast(permuted(array, _inverse(self.order)), self.part.broadcastable)
        x = x if self.part is self.whole else T.set_subtensor(self.part, x)
        return permuted(x, [axis for axis, old in enumerate(self.axes) if old != "x"])


def _picks(x: Tensor, indices: List[Any]) -> Optional[_Picks]:
    written = [_as_written(each) for each in indices]
    is_readable = all(each is not NotImplemented for each in written)
    return _Picks(x, written) if is_readable and any(isinstance(each, T.Variable) for each in written) else None


def _inverse(order: List[int]) -> List[int]:
    return [order.index(axis) for axis in range(len(order))]


def _rows(arrays: List[Tensor], bounds: List[Tensor]) -> Tensor:
    """Build `ravel_multi_index`. An index out of bounds gives a row out of bounds, which the indexing op refuses."""

    def row(*items: Any) -> Any:
        number, count, is_valid = 0, 1, scalar.constant(True, dtype="bool")
        for index, bound in zip([scalar.cast(each, "int64") for each in items], items[len(arrays) :]):
            number, count = number * bound + scalar.switch(index < 0, index + bound, index), count * bound
            is_valid = is_valid & (index >= -bound) & (index < bound)
        return scalar.switch(is_valid, number, count)

    in_one_copy = T.stack(bounds)
    return formulas.elementwise(row, *(_broadcast(arrays) + [in_one_copy[axis] for axis in range(len(bounds))]))


def _broadcast(arrays: List[Tensor]) -> List[Tensor]:
    """Broadcast the index arrays as NumPy does. If two have the same axis, either may turn out to have length 1."""
    arrays = [padded(each, max(other.ndim for other in arrays)) for each in arrays]
    long = [_distinct_lengths(arrays, axis) for axis in range(arrays[0].ndim)]
    shape = [functools.reduce(lambda a, b: T.switch(T.eq(a, 1), b, a), each or [1]) for each in long]
    return [
        stretched(each, [1 if is_one else length for is_one, length in zip(each.broadcastable, shape)])
        if any(len(rivals) > 1 and not is_one for is_one, rivals in zip(each.broadcastable, long))
        else each
        for each in arrays
    ]


def _distinct_lengths(arrays: List[Tensor], axis: int) -> List[Tensor]:
    by_source = OrderedDict((source_of_length(each, axis), each) for each in arrays if not each.broadcastable[axis])
    return [lengths(each)[axis] for each in by_source.values()]
