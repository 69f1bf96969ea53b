"""Draws of `shared_randomstreams`.

The stream stays NumPy's, so `seed`, pickles and scans treat it as ever. At each call it draws one number, which seeds
SplitMix64 (Steele, Lea and Flood, 2014). That generator's nth output is a hash of n, so all are made at once.
"""

import functools
import math
from typing import Any, Callable, Dict, List, Optional

import numpy
import theano.tensor as T
from theano import scalar
from theano.tensor import raw_random

from . import draw_checks
from .formulas import bounds_of_integers, counting, elementwise, integer, lengths, move, padded, spread

_MOST_TRIALS = 32  # each is written out
_GAMMA, _MULTIPLIERS = 0x9E3779B97F4A7C15, (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)


def law(op: Any) -> str:
    """NumPy's name for it, unless the function is the user's own."""
    is_known = op.exec_fn is not op.fn or getattr(op.fn, "__module__", "") == raw_random.__name__
    return op.exec_fn.__name__.replace("_helper", "") if is_known else ""


def _constant(variable: Any) -> Optional[float]:
    try:
        return float(T.get_scalar_constant_value(variable))
    except T.NotScalarConstantError:
        return None


def _can_draw(node: Any, gpu: Any) -> bool:
    return not gpu.opencl or law(node.op) != "multinomial"


@move("RandomFunction", _can_draw)
def drawn(node: Any) -> Optional[List[Any]]:
    (state, size), values, result = node.inputs[:2], node.inputs[2:], node.outputs[1]
    name, axes = law(node.op), result.ndim - node.op.ndim_added
    if name not in _LAWS or len(values) != 2 or not _is_usual(node, name, axes):
        return None
    are_fixed = draw_checks.are_fixed(name, values)
    if are_fixed and draw_checks.are_refused(node.op, values):
        return None
    size = draw_checks.checked_size(size, axes)
    shape = [T.cast(size[axis], "int64") for axis in range(axes)]
    if not are_fixed and name != "multinomial":
        state = draw_checks.checked_state(name, state, shape, *values)
    state, seed = raw_random.RandomFunction("random_sample", T.dscalar)(state, numpy.empty(0, "int64"))
    if not are_fixed and name == "multinomial":
        seed = draw_checks.checked_chances(seed, values[1])
    return [state, _LAWS[name](seed, shape, result.dtype, *values)]


def _is_usual(node: Any, name: str, axes: int) -> bool:
    size, first, second = node.inputs[1:]
    result, fixed_size = node.outputs[1], getattr(size, "data", numpy.ones(axes))
    if result.dtype in T.complex_dtypes + ["float16"] or first.ndim > axes or second.ndim > result.ndim:
        return False
    has_few_trials = name not in ("binomial", "multinomial") or _constant(first) in range(1, _MOST_TRIALS + 1)
    return has_few_trials and fixed_size.size == axes and bool((fixed_size > 0).all())


def _each(formula: Callable[..., Any], seed: Any, shape: List[Any], dtype: str, *arrays: Any) -> Any:
    """The seed is a fraction, and large numbers stay inside the kernel, or `NanGuardMode` would object to them."""

    def item(position: Any, seed: Any, *values: Any) -> Any:
        count = scalar.cast(seed * (1 << 53), "uint64") * _unsigned(1 << 11) + scalar.cast(position, "uint64")
        return scalar.cast(formula(_mixed(count * _unsigned(_GAMMA)), *values), dtype)

    positions = counting(shape, seed)  # from its whole part, 0, so that a fixed shape is not folded into a constant
    return elementwise(item, positions, seed, *[spread(each, shape) for each in arrays])


def _unsigned(number: int) -> Any:
    """Theano would write it without the suffix that C needs from 2**63 up."""
    return scalar.cast(scalar.constant(numpy.uint64(number % 2**64).astype("int64"), dtype="int64"), "uint64")


def _mixed(bits: Any) -> Any:
    for shift, multiplier in zip((30, 27), _MULTIPLIERS):
        bits = (bits ^ (bits // _unsigned(1 << shift))) * _unsigned(multiplier)
    return bits ^ (bits // _unsigned(1 << 31))


def _fraction(bits: Any, number: int = 0) -> Any:
    """Strictly between 0 and 1. Further ones come from a generator that the bits seed."""
    bits = _mixed(bits + _unsigned(number * _GAMMA)) if number else bits
    return (scalar.cast(bits // _unsigned(1 << 12), "float64") + 0.5) / (1 << 52)


def _uniform(bits: Any, low: Any, high: Any) -> Any:
    return low + (scalar.cast(high, "float64") - low) * _fraction(bits)


def _normal(bits: Any, mean: Any, deviation: Any) -> Any:
    angle = scalar.constant(math.pi, dtype="float64") * _fraction(bits, 1)
    return mean + deviation * scalar.sqrt(-2 * scalar.log(_fraction(bits))) * scalar.cos(angle)


def _integer(bits: Any, low: Any, high: Any) -> Any:
    low, high = bounds_of_integers(low, high)
    return low + scalar.cast(bits % scalar.cast(high - low + 1, "uint64"), "int64")


def _binomial(seed: Any, shape: List[Any], dtype: str, n: Any, p: Any) -> Any:
    def successes(bits: Any, p: Any) -> Any:
        return scalar.add(*[scalar.cast(_fraction(bits, trial) < p, "int8") for trial in range(int(_constant(n) or 0))])

    return _each(successes, seed, shape, dtype, p)


def _multinomial(seed: Any, shape: List[Any], dtype: str, n: Any, p: Any) -> Any:
    """In each trial the classes race, with exponential times. As in NumPy, the last has what the others leave."""

    def speed(bits: Any, p: Any, total: Any, is_last: Any) -> Any:
        return scalar.switch(is_last, p + (1 - total), p) / -scalar.log(_fraction(bits))

    classes = lengths(p)[-1]
    numbers = counting([classes], integer(0))
    whole = [integer(int(_constant(n) or 0))] + shape + [classes]
    last = T.eq(counting([classes], 1 - classes), 0)
    speeds = _each(speed, seed, whole, "float32", p, p.sum(-1, keepdims=True), last)
    wins = T.eq(T.shape_padright(T.Argmax([len(whole) - 1])(speeds)), padded(numbers, len(whole)))
    return T.cast(wins.dimshuffle(*range(1, wins.ndim)) if wins.broadcastable[0] else wins.sum(0), dtype)


_LAWS: Dict[str, Callable[..., Any]] = {
    "uniform": functools.partial(_each, _uniform),
    "normal": functools.partial(_each, _normal),
    "random_integers": functools.partial(_each, _integer),
    "binomial": _binomial,
    "multinomial": _multinomial,
}
