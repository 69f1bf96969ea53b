"""Products of mixed dtypes, differences and diagonals."""

from typing import Any, List, Optional

import theano.tensor as T

from .building import lengths, permuted, reshaped


def product(node: Any) -> Optional[List[Any]]:
    dtype = node.outputs[0].dtype
    if dtype not in ("float32", "float64") or all(each.dtype == dtype for each in node.inputs):
        return None
    left, right = [T.cast(each, dtype) for each in node.inputs]
    if isinstance(node.op, T.blas.BatchedDot):
        return [node.op(left, right)]
    matrix = T.blas.Dot22()(T.shape_padleft(left, 2 - left.ndim), T.shape_padright(right, 2 - right.ndim))
    return [permuted(matrix, [axis for axis, each in enumerate([left, right]) if each.ndim == 2])]


def difference(node: Any) -> Optional[List[Any]]:
    (x,) = node.inputs
    if node.op.n < 0 or not -x.ndim <= node.op.axis < x.ndim:  # left for NumPy to refuse
        return None
    before = (slice(None),) * (node.op.axis % x.ndim)
    for _ in range(node.op.n):
        x = (T.neq if x.dtype == "bool" else T.sub)(x[before + (slice(1, None),)], x[before + (slice(-1),)])
    return [x]


def filled_diagonal(node: Any) -> Optional[List[Any]]:
    x, value = node.inputs
    if x.ndim != 2:
        return None
    rows, columns = lengths(x)
    diagonal = reshaped(x, [rows * columns])[: columns * columns : columns + 1]
    return [reshaped(T.set_subtensor(diagonal, value), [rows, columns])]
