"""How a move is declared, and what its formula is made of.

Formulas are applied after Theano's simplifications, so each op in one costs what it seems to.
"""

import functools
import operator
from typing import Any, Callable, List, Optional, Sequence, Tuple

import numpy
import theano
import theano.tensor as T
from theano import scalar

from ..graph import walk
from ..support import Apply, Tensor

DIGITS = "digits of a counter"  # names the constant that `counting` slices, so that the pass can put it on the GPU
_BASE = 1 << 16
Formula = Callable[[Apply], Optional[List[Tensor]]]
# Each row has the names of ops, conditions on the node and the GPU, and a formula. The first row that fits is taken.
MOVES: List[Tuple[List[str], Sequence[Callable[[Apply, Any], bool]], Formula]] = []


def move(ops: str, *conditions: Callable[[Apply, Any], bool]) -> Callable[[Formula], Formula]:
    """Declare a formula for these ops. It takes a node, and returns what replaces its outputs, or None."""

    def declare(formula: Formula) -> Formula:
        MOVES.append((ops.split(), conditions, formula))
        return formula

    return declare


def lengths(x: Tensor) -> List[Tensor]:
    return [integer(1) if is_one else theano.compile.Shape_i(axis)(x) for axis, is_one in enumerate(x.broadcastable)]


def source_of_length(x: Tensor, axis: int) -> Tuple[Tensor, int]:
    """Trace the length of this axis back to the earliest array and axis that are known to have it."""
    while x.owner:
        op, inputs = x.owner.op, x.owner.inputs
        if isinstance(op, T.Elemwise) and not x.broadcastable[axis]:
            x = next(each for each in inputs if not each.broadcastable[axis])
        elif isinstance(op, T.DimShuffle) and op.new_order[axis] != "x":
            x, axis = inputs[0], op.new_order[axis]
        elif walk.kind_of(op) in ("HostFromGpu", "GpuFromHost"):
            x = inputs[0]
        elif isinstance(op, T.ARange) and _counts_an_axis(*inputs):
            x, axis = inputs[1].owner.inputs[0], inputs[1].owner.op.i
        else:
            break
    return x, axis


def _counts_an_axis(start: Tensor, stop: Tensor, step: Tensor) -> bool:
    is_length = stop.owner and isinstance(stop.owner.op, theano.compile.Shape_i)
    return bool(is_length and getattr(start, "data", None) == 0 and getattr(step, "data", None) == 1)


def with_lengths_of(x: Tensor, other: Tensor, first_axis: int, message: str) -> Tensor:
    """Wrap `x` in an assertion that `other` has its lengths from `first_axis` on. The GPU would broadcast a 1."""
    conditions = [
        T.eq(lengths(x)[axis], lengths(other)[first_axis + axis])
        for axis in range(x.ndim)
        if source_of_length(x, axis) != source_of_length(other, first_axis + axis)
    ]
    return T.opt.Assert(message)(x, *conditions) if conditions else x


def integer(value: int) -> Tensor:
    return T.constant(value, dtype="int64")


def product(factors: Sequence[Tensor]) -> Tensor:
    return functools.reduce(operator.mul, factors) if factors else integer(1)


def reshaped(x: Tensor, shape: Sequence[Tensor]) -> Tensor:
    return T.reshape(x, T.opt.MakeVector("int64")(*shape), ndim=len(shape))


def permuted(x: Tensor, order: Sequence[Any]) -> Tensor:
    return x if list(order) == list(range(x.ndim)) else x.dimshuffle(order)


def padded(x: Tensor, ndim: int) -> Tensor:
    return permuted(x, ["x"] * (ndim - x.ndim) + list(range(x.ndim)))


def stretched(x: Tensor, shape: Sequence[Tensor]) -> Tensor:
    """Broadcast `x` as NumPy does, on any axis of length 1. An axis is added, or Theano would drop the `alloc`."""
    return T.alloc(x, 1, *shape).dimshuffle(*range(1, len(shape) + 1))


def spread(x: Tensor, shape: Sequence[Tensor]) -> Tensor:
    """Broadcast `x` to this shape, except on the axes that Theano broadcasts by itself."""
    wanted = [1 if is_one else length for is_one, length in zip(padded(x, len(shape)).broadcastable, shape)]
    return x if all(x.broadcastable) else stretched(x, wanted)


def elementwise(formula: Callable[..., Any], *arrays: Tensor) -> Tensor:
    """Apply a formula on scalars to the arrays, in one kernel."""
    items = [scalar.get_scalar_type(each.dtype)() for each in arrays]
    return T.Elemwise(scalar.Composite(items, [formula(*items)]))(*arrays)


def counting(shape: Sequence[Tensor], first: Tensor) -> Tensor:
    """Build `int(first) + arange(size).reshape(shape)`. The GPU has no `arange`, so digits come from a constant."""
    size = product(shape)
    high, low = _digits((size + (_BASE - 1)) // _BASE), _digits(size)

    def number(start: Any, high: Any, low: Any) -> Any:
        return scalar.cast(start, "int64") + scalar.cast(high, "int64") * _BASE + low

    return reshaped(elementwise(number, first, high.dimshuffle(0, "x"), low).flatten()[:size], shape)


def _digits(count: Tensor) -> Tensor:
    """Build `arange(min(count, 65536))` with no kernel."""
    return T.constant(numpy.arange(_BASE, dtype="uint16"), DIGITS)[:count]
