"""Moves for reductions, products of mixed dtypes, differences and diagonals."""

import copy
from typing import Any, List, Optional

import theano.tensor as T
from theano import scalar

from ..graph.advice import has_no_kernel, reduced_axes
from ..support import Apply, Tensor
from .formulas import counting, integer, lengths, move, permuted, product, reshaped, with_lengths_of


def _on_cuda(node: Apply, gpu: Any) -> bool:
    return not gpu.opencl  # OpenCL has no reduction by maximum


def _lacks_cudnn(node: Apply, gpu: Any) -> bool:
    return not gpu.cudnn or node.inputs[0].dtype not in T.float_dtypes


@move("Any")
def any_true(node: Apply) -> List[Tensor]:
    """Count the true items. A maximum would refuse an empty array."""
    return [T.Sum(reduced_axes(node))(node.inputs[0]) > 0]


@move("All")
def all_true(node: Apply) -> List[Tensor]:
    return [T.Sum(reduced_axes(node))(T.eq(node.inputs[0], 0)) < 1]


@move("ProdWithoutZeros")
def product_without_zeros(node: Apply) -> List[Tensor]:
    """Multiply the items that are not 0. If all are 0, the result is 0."""
    (x,), axes = node.inputs, reduced_axes(node)
    factors = T.switch(T.neq(x, 0), x, T.constant(1, dtype=x.dtype))
    return [factors.prod(axes, node.outputs[0].dtype, acc_dtype=node.op.acc_dtype) * (T.Sum(axes)(T.neq(x, 0)) > 0)]


@move("Sum Prod CAReduce", _on_cuda)
def over_last_axis(node: Apply) -> Optional[List[Tensor]]:
    if not has_no_kernel(node):
        return None
    (x,), axes, op = node.inputs, reduced_axes(node), copy.copy(node.op)
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape, op.axis = lengths(x), (1,)
    matrix = reshaped(permuted(x, kept + axes), [product([shape[axis] for axis in each]) for each in (kept, axes)])
    return [reshaped(op(matrix), [shape[axis] for axis in kept])]


@move("Argmax", _on_cuda, _lacks_cudnn)
def argmax(node: Apply) -> Optional[List[Tensor]]:
    """Take the least position that holds the maximum, or that holds a NaN, which equals nothing."""
    (x,), axes = node.inputs, reduced_axes(node)
    if x.dtype == "float16":
        return None
    if x.dtype in ("int64", "uint64"):  # Theano's `maximum` would round them to float64, so compare by halves
        low = x & T.constant((1 << 32) - 1, dtype=x.dtype)
        # This quotient is exact, whereas Theano's `//` overflows at the least int64.
        high = T.cast(T.cast(x - low, "float64") / T.constant(1 << 32, dtype="float64"), "int64")
        x = T.switch(T.eq(high, _reduced_keeping_dims(high, scalar.maximum, axes)), T.cast(low, "int64"), -1)
    x, shape = T.cast(x, "int8") if x.dtype == "bool" else x, [lengths(x)[axis] for axis in axes]
    order = [axes.index(axis) if axis in axes else "x" for axis in range(x.ndim)]
    positions = T.switch(
        T.eq(x, _reduced_keeping_dims(x, scalar.maximum, axes)) | T.neq(x, x),
        T.patternbroadcast(counting(shape, integer(0)), [x.broadcastable[axis] for axis in axes]).dimshuffle(order),
        integer(1 << 32),
    )
    return [T.CAReduce(scalar.minimum, axes)(positions)]


@move("SoftmaxGrad", _lacks_cudnn)
def softmax_gradient(node: Apply) -> List[Tensor]:
    gradient, softmax = node.inputs
    weighted = with_lengths_of(gradient, softmax, 0, "a softmax and its gradient differ in shape") * softmax
    return [T.cast(weighted - weighted.sum(1, keepdims=True) * softmax, softmax.dtype)]


@move("LogSoftmax", _on_cuda, _lacks_cudnn)
def log_softmax(node: Apply) -> List[Tensor]:
    (x,) = node.inputs
    lowered = x - _reduced_keeping_dims(x, scalar.maximum, [1])
    return [lowered - T.log(T.exp(lowered).sum(1, keepdims=True))]


@move("Dot BatchedDot")
def mixed_product(node: Apply) -> Optional[List[Tensor]]:
    dtype = node.outputs[0].dtype
    if dtype not in ("float32", "float64") or all(each.dtype == dtype for each in node.inputs):
        return None
    left, right = [T.cast(each, dtype) for each in node.inputs]
    if isinstance(node.op, T.blas.BatchedDot):
        return [node.op(left, right)]
    matrix = T.blas.Dot22()(T.shape_padleft(left, 2 - left.ndim), T.shape_padright(right, 2 - right.ndim))
    return [permuted(matrix, [axis for axis, each in enumerate([left, right]) if each.ndim == 2])]


@move("DiffOp")
def difference(node: Apply) -> Optional[List[Tensor]]:
    (x,) = node.inputs
    if node.op.n < 0 or not -x.ndim <= node.op.axis < x.ndim:  # left for NumPy to refuse
        return None
    before = (slice(None),) * (node.op.axis % x.ndim)
    for _ in range(node.op.n):
        x = (T.neq if x.dtype == "bool" else T.sub)(x[before + (slice(1, None),)], x[before + (slice(-1),)])
    return [x]


@move("FillDiagonal")
def filled_diagonal(node: Apply) -> Optional[List[Tensor]]:
    x, value = node.inputs
    if x.ndim != 2:
        return None
    rows, columns = lengths(x)
    diagonal = reshaped(x, [rows * columns])[: columns * columns : columns + 1]
    return [reshaped(T.set_subtensor(diagonal, value), [rows, columns])]


def _reduced_keeping_dims(x: Tensor, operation: Any, axes: List[int]) -> Tensor:
    return T.makeKeepDims(x, T.CAReduce(operation, axes)(x), axes)
