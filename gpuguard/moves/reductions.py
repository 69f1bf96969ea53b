"""Reductions, from the four that the GPU has: sum, product, maximum and minimum."""

import copy
import itertools
from typing import Any, List, Optional

import theano.tensor as T
from theano import scalar

from .building import counting, integer, lengths, permuted, product, reshaped, with_lengths_of


def _axes(node: Any) -> List[int]:
    ndim = node.inputs[0].ndim
    return list(range(ndim)) if node.op.axis is None else [axis % ndim for axis in node.op.axis]


def _beside_each(x: Any, operation: Any, axes: List[int]) -> Any:
    return T.makeKeepDims(x, T.CAReduce(operation, axes)(x), axes)


def any_true(node: Any) -> List[Any]:
    """A maximum would refuse an empty array."""
    return [T.Sum(_axes(node))(node.inputs[0]) > 0]


def all_true(node: Any) -> List[Any]:
    return [T.Sum(_axes(node))(T.eq(node.inputs[0], 0)) < 1]


def product_without_zeros(node: Any) -> List[Any]:
    """Of nothing but zeros it is 0."""
    (x,), axes = node.inputs, _axes(node)
    factors = T.switch(T.neq(x, 0), x, T.constant(1, dtype=x.dtype))
    return [factors.prod(axes, node.outputs[0].dtype, acc_dtype=node.op.acc_dtype) * (T.Sum(axes)(T.neq(x, 0)) > 0)]


def has_no_kernel(node: Any) -> bool:
    """Of the ways in which four or more runs of axes can be kept and reduced in turn, CUDA's op has one."""
    runs = [key for key, _ in itertools.groupby(axis in _axes(node) for axis in range(node.inputs[0].ndim))]
    return len(runs) > 3 and runs != [False, True, False, True]


def over_last_axis(node: Any) -> Optional[List[Any]]:
    if not has_no_kernel(node):
        return None
    (x,), axes, op = node.inputs, _axes(node), copy.copy(node.op)
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape, op.axis = lengths(x), (1,)
    matrix = reshaped(permuted(x, kept + axes), [product([shape[axis] for axis in each]) for each in (kept, axes)])
    return [reshaped(op(matrix), [shape[axis] for axis in kept])]


def argmax(node: Any) -> Optional[List[Any]]:
    """The least position that holds the maximum. If that is a NaN, no item equals it."""
    (x,), axes = node.inputs, _axes(node)
    if x.dtype == "float16":
        return None
    if x.dtype in ("int64", "uint64"):  # Theano's `maximum` would round them to float64, so the halves go in turn
        low = x & T.constant((1 << 32) - 1, dtype=x.dtype)
        # This quotient is exact, whereas Theano's `//` overflows at the least int64.
        high = T.cast(T.cast(x - low, "float64") / T.constant(1 << 32, dtype="float64"), "int64")
        x = T.switch(T.eq(high, _beside_each(high, scalar.maximum, axes)), T.cast(low, "int64"), -1)
    x, shape = T.cast(x, "int8") if x.dtype == "bool" else x, [lengths(x)[axis] for axis in axes]
    order = [axes.index(axis) if axis in axes else "x" for axis in range(x.ndim)]
    positions = T.switch(
        T.eq(x, _beside_each(x, scalar.maximum, axes)) | T.neq(x, x),
        T.patternbroadcast(counting(shape, integer(0)), [x.broadcastable[axis] for axis in axes]).dimshuffle(order),
        integer(1 << 32),
    )
    return [T.CAReduce(scalar.minimum, axes)(positions)]


def softmax_gradient(node: Any) -> List[Any]:
    gradient, softmax = node.inputs
    weighted = with_lengths_of(gradient, softmax, 0, "a softmax and its gradient differ in shape") * softmax
    return [T.cast(weighted - weighted.sum(1, keepdims=True) * softmax, softmax.dtype)]


def log_softmax(node: Any) -> List[Any]:
    (x,) = node.inputs
    lowered = x - _beside_each(x, scalar.maximum, [1])
    return [lowered - T.log(T.exp(lowered).sum(1, keepdims=True))]
