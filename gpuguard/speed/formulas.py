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

DIGITS = "digits of a counter"  # the name of that constant
_BASE = 1 << 16
Formula = Callable[[Apply], Optional[List[Tensor]]]


# The names of Theano's ops, what else must hold of a node and the GPU, and the formula. The first that fits is taken.
MOVES: List[Tuple[List[str], Sequence[Callable[[Apply, Any], bool]], Formula]] = []


def move(ops: str, *conditions: Callable[[Apply, Any], bool]) -> Callable[[Formula], Formula]:
    """Declare a formula for these ops. It takes a node, and returns what replaces its outputs, or None."""

    def declare(formula: Formula) -> Formula:
        MOVES.append((ops.split(), conditions, formula))
        return formula

    return declare


def lengths(x: Any) -> List[Any]:
    return [integer(1) if is_one else theano.compile.Shape_i(axis)(x) for axis, is_one in enumerate(x.broadcastable)]


def source_of_length(x: Any, axis: int) -> Tuple[Any, int]:
    """The earliest array and axis whose length this one plainly has."""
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


def with_lengths_of(x: Any, other: Any, first_axis: int, message: str) -> Any:
    """`x`, which is reached only if `other` has the same lengths from that axis on. The GPU would broadcast a 1."""
    conditions = [
        T.eq(lengths(x)[axis], lengths(other)[first_axis + axis])
        for axis in range(x.ndim)
        if source_of_length(x, axis) != source_of_length(other, first_axis + axis)
    ]
    return T.opt.Assert(message)(x, *conditions) if conditions else x


def _counts_an_axis(start: Any, stop: Any, step: Any) -> bool:
    is_length = stop.owner and isinstance(stop.owner.op, theano.compile.Shape_i)
    return bool(is_length and getattr(start, "data", None) == 0 and getattr(step, "data", None) == 1)


def integer(value: int) -> Any:
    return T.constant(value, dtype="int64")


def product(factors: Sequence[Any]) -> Any:
    return functools.reduce(operator.mul, factors) if factors else integer(1)


def reshaped(x: Any, shape: Sequence[Any]) -> Any:
    return T.reshape(x, T.opt.MakeVector("int64")(*shape), ndim=len(shape))


def permuted(x: Any, order: Sequence[Any]) -> Any:
    return x if list(order) == list(range(x.ndim)) else x.dimshuffle(order)


def padded(x: Any, ndim: int) -> Any:
    return permuted(x, ["x"] * (ndim - x.ndim) + list(range(x.ndim)))


def stretched(x: Any, shape: Sequence[Any]) -> Any:
    """NumPy broadcasts any axis of length 1, and Theano only a declared one. It drops an `alloc` that adds no axis."""
    return T.alloc(x, 1, *shape).dimshuffle(*range(1, len(shape) + 1))


def spread(x: Any, shape: Sequence[Any]) -> Any:
    """Ready to meet an array of this shape."""
    wanted = [1 if is_one else length for is_one, length in zip(padded(x, len(shape)).broadcastable, shape)]
    return x if all(x.broadcastable) else stretched(x, wanted)


def elementwise(formula: Callable[..., Any], *arrays: Any) -> Any:
    """One kernel, from a formula on scalars."""
    items = [scalar.get_scalar_type(each.dtype)() for each in arrays]
    return T.Elemwise(scalar.Composite(items, [formula(*items)]))(*arrays)


def bounds_of_integers(low: Any, high: Any) -> Tuple[Any, Any]:
    """The least and the greatest of `random_integers`, as scalars. Theano adds 1 to a float before it is cut."""
    is_float = high.dtype in T.float_dtypes
    return scalar.cast(low, "int64"), scalar.cast(high + 1, "int64") - 1 if is_float else scalar.cast(high, "int64")


def digits(count: Any) -> Any:
    """`arange(min(count, 65536))`, which costs no kernel."""
    return T.constant(numpy.arange(_BASE, dtype="uint16"), DIGITS)[:count]


def counting(shape: Sequence[Any], first: Any) -> Any:
    """`int(first) + arange(size).reshape(shape)`. The GPU has no `arange`, so two digits are taken from a constant."""
    size = product(shape)
    high, low = digits((size + (_BASE - 1)) // _BASE), digits(size)

    def number(start: Any, high: Any, low: Any) -> Any:
        return scalar.cast(start, "int64") + scalar.cast(high, "int64") * _BASE + low

    return reshaped(elementwise(number, first, high.dimshuffle(0, "x"), low).flatten()[:size], shape)
