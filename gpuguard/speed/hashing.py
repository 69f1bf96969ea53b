"""Random bits for the moved draws, and the count of their faulty parameters.

The generator is SplitMix64 (Steele, Lea and Flood, 2014). Its nth output is a hash of n, so all are made at once.
"""

from typing import Any, Callable, List

import numpy
import theano
import theano.tensor as T
from theano import scalar

from ..support import Tensor
from .formulas import counting, elementwise, integer, spread

GAMMA, _MULTIPLIERS = 0x9E3779B97F4A7C15, (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)


def draw_each(formula: Callable[..., Any], seed: Tensor, shape: List[Tensor], dtype: str, *arrays: Tensor) -> Tensor:
    """Apply the formula to random bits for each item.

    The seed is a fraction, and large numbers stay inside the kernel, or `NanGuardMode` would object to them.
    """

    def item(position: Any, seed: Any, *values: Any) -> Any:
        return scalar.cast(formula(bits_at(seed, position), *values), dtype)

    positions = counting(shape, seed)  # `int(seed)` is 0, but keeps a fixed shape from being folded into a constant
    return elementwise(item, positions, seed, *[spread(each, shape) for each in arrays])


def repeated(formula: Callable[..., Any], times: int, state: Tensor, *arrays: Tensor) -> Tensor:
    """Run the kernel `formula(state, number, ...)` several times, since an element-wise formula cannot loop.

    Views keep Theano from fusing the runs. A fused op's name spells it out as a tree, and would fill the memory.
    """
    for number in range(times):
        state = elementwise(formula, state[::1], integer(number), *arrays)
    return state[::1]


def bits_at(seed: Any, position: Any) -> Any:
    count = scalar.cast(seed * (1 << 53), "uint64") * unsigned(1 << 11) + scalar.cast(position, "uint64")
    return mixed(count * unsigned(GAMMA))


def unsigned(number: int) -> Any:
    """Make a uint64 constant by a cast. Theano would write it without the suffix that C needs from 2**63 up."""
    return scalar.cast(scalar.constant(numpy.uint64(number % 2**64).astype("int64"), dtype="int64"), "uint64")


def mixed(bits: Any) -> Any:
    for shift, multiplier in zip((30, 27), _MULTIPLIERS):
        bits = (bits ^ (bits // unsigned(1 << shift))) * unsigned(multiplier)
    return bits ^ (bits // unsigned(1 << 31))


def fraction(bits: Any, number: int = 0) -> Any:
    """Turn the bits into a float strictly between 0 and 1. Each `number` gives an independent one."""
    bits = mixed(bits + unsigned(number * GAMMA)) if number else bits
    return (scalar.cast(bits // unsigned(1 << 12), "float64") + 0.5) / (1 << 52)


def count_faults(is_faulty: Callable[..., Any], *arrays: Tensor) -> Tensor:
    """Count the faulty items, as a scalar on the host."""
    faults = elementwise(is_faulty, *arrays)
    total = T.cast(faults.dimshuffle(), "int64") if all(faults.broadcastable) else T.Sum()(faults)
    return theano.compile.view_op(total)
