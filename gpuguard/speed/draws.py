"""The move for draws of `shared_randomstreams`.

The stream stays NumPy's, so `seed`, pickles and scans treat it as ever. At each call it draws one number, which seeds
SplitMix64 (Steele, Lea and Flood, 2014). That generator's nth output is a hash of n, so all are made at once.

A moved draw refuses what the CPU refuses. Constant parameters are tried as the function is compiled. Of the others
the faulty items are counted, and NumPy is asked for a draw of no items, which it refuses unless that count is 0.
"""

import functools
import math
from typing import Any, Callable, Dict, List, Optional

import numpy
import theano
import theano.tensor as T
from theano import scalar
from theano.tensor import raw_random
from theano.tensor.raw_random import RandomFunction

from .formulas import bounds_of_integers, counting, elementwise, integer, lengths, move, padded, product, spread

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
    are_fixed = _are_fixed(name, values)
    if are_fixed and _are_refused(node.op, values):
        return None
    size = _checked_size(size, axes)
    shape = [T.cast(size[axis], "int64") for axis in range(axes)]
    if not are_fixed and name != "multinomial":
        state = _checked_state(name, state, shape, *values)
    state, seed = raw_random.RandomFunction("random_sample", T.dscalar)(state, numpy.empty(0, "int64"))
    if not are_fixed and name == "multinomial":
        seed = _checked_chances(seed, values[1])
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


def _are_fixed(name: str, parameters: List[Any]) -> bool:
    """Whether all that NumPy checks is known as the function is compiled."""
    return all(_value(each) is not None for each in (parameters[1:] if name == "normal" else parameters))


def _are_refused(op: Any, parameters: List[Any]) -> bool:
    """Whether NumPy refuses these fixed parameters. Any mean will do for a normal law, so an unknown one is 0."""
    values = [numpy.zeros(()) if _value(each) is None else _value(each) for each in parameters]
    try:
        with numpy.errstate(all="ignore"):
            op.exec_fn(numpy.random.RandomState(0), values[0], values[1], None)
    except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError):
        return True
    return False


def _value(variable: Any) -> Any:
    return numpy.asarray(variable.data) if isinstance(variable, theano.Constant) else None


def _checked_size(size: Any, axes: int) -> Any:
    """The size, on the host. A reshape would take a length of -1 to mean whatever fits."""
    is_plain = _is_a_shape(size, axes)
    size = theano.compile.view_op(size)  # it has no GPU form, so sums on the size stay on the host, in a scan too
    if is_plain:
        return size
    conditions = [T.eq(lengths(size)[0], axes)] + [size[axis] >= 0 for axis in range(axes)]
    return T.opt.Assert(f"the size of this draw must be {axes} lengths, and none may be negative")(size, *conditions)


def _is_a_shape(size: Any, axes: int) -> bool:
    if size.owner and isinstance(size.owner.op, T.opt.MakeVector):
        return len(size.owner.inputs) == axes and all(_is_a_length(each) for each in size.owner.inputs)
    return _is_a_length(size)


def _is_a_length(variable: Any) -> bool:
    if variable.owner:
        return isinstance(variable.owner.op, theano.compile.Shape_i)
    return _value(variable) is not None and bool((_value(variable) >= 0).all())


def _checked_state(name: str, state: Any, shape: List[Any], first: Any, second: Any) -> Any:
    """The same state, which is reached only if NumPy takes the parameters."""
    if name == "binomial":
        return _after_nothing(name, state, 1, 2 * _count(lambda p: ~((p >= 0) & (p <= 1)), second))
    if name == "normal":
        return _after_nothing(name, state, 0, -_count(_is_negative, second))
    pair = [first, second]
    if not any(all(each.broadcastable) for each in pair):
        pair = [spread(each, shape) for each in pair]
    if name == "uniform":
        return _after_nothing(name, state, 0, T.switch(_count(_is_unbounded, *pair), numpy.inf, 0))
    # Theano asks NumPy for each integer in turn, so it checks none of an empty draw. A range of one draws no bits.
    return RandomFunction("randint", T.lscalar)(state, (), _count(_is_empty, *pair) * (product(shape) > 0), 1)[0]


def _checked_chances(seed: Any, p: Any) -> Any:
    """The same seed, which is reached only if Theano takes these chances of a multinomial. It asserts as much."""

    def is_faulty(p: Any, total: Any, last: Any) -> Any:
        total = scalar.cast(total, "float64")
        is_excused = (total < 1 + 1e-5) | ((last < 5e-5) & (total * (1 - 5e-5) <= 1))
        return ~((p >= 0) & is_excused)

    faults = _count(is_faulty, p, p.sum(-1, keepdims=True), T.shape_padright(p[..., -1]))
    message = "`pvals` must not be empty, negative or NaN, and each row must add up to 1 at most"
    return T.opt.Assert(message)(seed, T.eq(faults, 0), product(lengths(p)) > 0)


def _after_nothing(name: str, state: Any, first: Any, second: Any) -> Any:
    return RandomFunction(name, T.dvector)(state, numpy.zeros(1, "int64"), first, second)[0]


def _count(is_faulty: Callable[..., Any], *arrays: Any) -> Any:
    """How many items are faulty, as a scalar on the host."""
    faults = elementwise(is_faulty, *arrays)
    total = T.cast(faults.dimshuffle(), "int64") if all(faults.broadcastable) else T.Sum()(faults)
    return theano.compile.view_op(total)


def _is_negative(deviation: Any) -> Any:
    """NumPy goes by the sign, so it refuses -0.0 and takes a NaN."""
    return (deviation < 0) | (scalar.inv(scalar.cast(deviation, "float64")) < 0)


def _is_unbounded(low: Any, high: Any) -> Any:
    return ~(abs(scalar.cast(high, "float64") - low) <= scalar.constant(numpy.finfo("float64").max, dtype="float64"))


def _is_empty(low: Any, high: Any) -> Any:
    """Or it reaches beyond int64, as NumPy's bounds must not."""
    first, last = bounds_of_integers(low, high)
    limit = scalar.constant(2.0**63, dtype="float64")
    is_within = (abs(scalar.cast(low, "float64")) <= limit) & (abs(scalar.cast(high, "float64")) <= limit)
    is_wrapped = ((low > 0) & (first < 0)) | ((high > 0) & (last < 0))
    return ~is_within | is_wrapped | (first > last) | scalar.eq(last, numpy.int64(2**63 - 1))
