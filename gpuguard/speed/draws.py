"""The move for draws of `shared_randomstreams`.

The stream stays NumPy's, so `seed`, pickles and scans treat it as ever. At each call it draws one number, which seeds
a generator on the GPU.

A moved draw refuses what the CPU refuses. Constant parameters are checked at compile time. For the others, the graph
counts the faulty items and asks NumPy for an empty draw, which it refuses unless that count is 0.
"""

import functools
import math
from typing import Any, Callable, Dict, List, Optional, Tuple

import numpy
import theano
import theano.tensor as T
from theano import scalar
from theano.tensor import raw_random
from theano.tensor.raw_random import RandomFunction

from ..support import Apply, Op, Tensor
from . import counts, shuffles
from .formulas import counting, integer, lengths, move, padded, product, spread
from .hashing import count_faults, draw_each, fraction

_FEW_TRIALS = range(1, 33)  # the kernel has a term for each trial


def _can_draw(node: Apply, gpu: Any) -> bool:
    name = _distribution(node.op)  # OpenCL has no maximum and no `cumsum`
    return not gpu.opencl or not (name == "multinomial" or (name == "choice" and shuffles.is_weighted(node.inputs[4])))


@move("RandomFunction", _can_draw)
def drawn(node: Apply) -> Optional[List[Tensor]]:
    (state, size), values, result = node.inputs[:2], node.inputs[2:], node.outputs[1]
    name, axes = _distribution(node.op), result.ndim - node.op.ndim_added
    if name not in _DISTRIBUTIONS or not _is_supported(node, name, axes):
        return None
    checked_by_numpy = {"normal": values[1:], "permutation": [], "choice": []}.get(name, values)
    are_fixed = all(_value(each) is not None for each in checked_by_numpy)
    if are_fixed and checked_by_numpy and _are_refused(node.op, values):
        return None
    size = _checked_size(size, axes)
    shape = [T.cast(size[axis], "int64") for axis in range(axes)]
    if not are_fixed and name != "multinomial":
        state = _checked_state(name, state, shape, values[0], values[-1])
    state, seed = RandomFunction("random_sample", T.dscalar)(state, numpy.empty(0, "int64"))
    if not are_fixed and name == "multinomial":
        seed = _checked_probabilities(seed, values[1])
    return [state, _DISTRIBUTIONS[name](seed, shape, result.dtype, *values)]


def _is_supported(node: Apply, name: str, axes: int) -> bool:
    size, values, result = node.inputs[1], node.inputs[2:], node.outputs[1]
    fixed_size = getattr(size, "data", numpy.ones(axes))
    if result.dtype in T.complex_dtypes + ["float16"] or fixed_size.size != axes or not (fixed_size > 0).all():
        return False
    if len(values) != {"permutation": 1, "poisson": 1, "choice": 3}.get(name, 2):
        return False
    if not result.ndim:  # one number stays NumPy's
        return False
    if name == "choice":
        return shuffles.can_choose(*values)
    if name == "multinomial" and _constant(values[0]) not in _FEW_TRIALS:
        return False
    return values[0].ndim <= (0 if name == "permutation" else axes) and values[-1].ndim <= result.ndim


def _distribution(op: Op) -> str:
    """Return NumPy's name for the op's distribution, or an empty string if the function is the user's own."""
    is_known = op.exec_fn is not op.fn or getattr(op.fn, "__module__", "") == raw_random.__name__
    return op.exec_fn.__name__.replace("_helper", "") if is_known else ""


def _constant(variable: Tensor) -> Optional[float]:
    try:
        return float(T.get_scalar_constant_value(variable))
    except T.NotScalarConstantError:
        return None


def _value(variable: Tensor) -> Any:
    return numpy.asarray(variable.data) if isinstance(variable, theano.Constant) else None


def _uniform(bits: Any, low: Any, high: Any) -> Any:
    return low + (scalar.cast(high, "float64") - low) * fraction(bits)


def _normal(bits: Any, mean: Any, deviation: Any) -> Any:
    angle = scalar.constant(math.pi, dtype="float64") * fraction(bits, 1)
    return mean + deviation * scalar.sqrt(-2 * scalar.log(fraction(bits))) * scalar.cos(angle)


def _integer(bits: Any, low: Any, high: Any) -> Any:
    low, high = _integer_bounds(low, high)
    return low + scalar.cast(bits % scalar.cast(high - low + 1, "uint64"), "int64")


def _integer_bounds(low: Any, high: Any) -> Tuple[Any, Any]:
    """Return the least and the greatest value of `random_integers`. Theano adds 1 to a float before truncating it."""
    is_float = high.dtype in T.float_dtypes
    return scalar.cast(low, "int64"), scalar.cast(high + 1, "int64") - 1 if is_float else scalar.cast(high, "int64")


def _binomial(seed: Tensor, shape: List[Tensor], dtype: str, n: Tensor, p: Tensor) -> Tensor:
    def successes(bits: Any, p: Any) -> Any:
        return scalar.add(*[scalar.cast(fraction(bits, trial) < p, "int8") for trial in range(int(_constant(n) or 0))])

    if _constant(n) not in _FEW_TRIALS:
        return counts.binomial(seed, shape, dtype, n, p)
    return draw_each(successes, seed, shape, dtype, p)


def _multinomial(seed: Tensor, shape: List[Tensor], dtype: str, n: Tensor, p: Tensor) -> Tensor:
    """Draw each trial as a race with exponential times. As in NumPy, the last class has the remaining probability."""

    def speed(bits: Any, p: Any, total: Any, is_last: Any) -> Any:
        return scalar.switch(is_last, p + (1 - total), p) / -scalar.log(fraction(bits))

    classes = lengths(p)[-1]
    numbers = counting([classes], integer(0))
    whole = [integer(int(_constant(n) or 0))] + shape + [classes]
    last = T.eq(counting([classes], 1 - classes), 0)
    speeds = draw_each(speed, seed, whole, "float32", p, p.sum(-1, keepdims=True), last)
    wins = T.eq(T.shape_padright(T.Argmax([len(whole) - 1])(speeds)), padded(numbers, len(whole)))
    return T.cast(wins.dimshuffle(*range(1, wins.ndim)) if wins.broadcastable[0] else wins.sum(0), dtype)


_DISTRIBUTIONS: Dict[str, Callable[..., Any]] = {
    "uniform": functools.partial(draw_each, _uniform),
    "normal": functools.partial(draw_each, _normal),
    "random_integers": functools.partial(draw_each, _integer),
    "binomial": _binomial,
    "multinomial": _multinomial,
    "poisson": counts.poisson,
    "permutation": shuffles.permutation,
    "choice": shuffles.choice,
}


def _are_refused(op: Op, parameters: List[Tensor]) -> bool:
    """Tell whether NumPy refuses these constant parameters. Any mean is valid, so an unknown one is taken as 0."""
    values: List[Any] = [numpy.zeros(()) if _value(each) is None else _value(each) for each in parameters]
    try:
        with numpy.errstate(all="ignore"):
            op.exec_fn(numpy.random.RandomState(0), *values + [None])
    except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError):
        return True
    return False


def _checked_size(size: Tensor, axes: int) -> Tensor:
    """Keep the size on the host, and assert that it is valid. A reshape would take -1 to mean whatever fits."""
    is_plain = _is_a_shape(size, axes)
    size = theano.compile.view_op(size)  # this op has no GPU form, so the size stays on the host, in a scan too
    if is_plain:
        return size
    conditions = [T.eq(lengths(size)[0], axes)] + [size[axis] >= 0 for axis in range(axes)]
    return T.opt.Assert(f"the size of this draw must be {axes} lengths, and none may be negative")(size, *conditions)


def _is_a_shape(size: Tensor, axes: int) -> bool:
    if size.owner and isinstance(size.owner.op, T.opt.MakeVector):
        return len(size.owner.inputs) == axes and all(_is_a_length(each) for each in size.owner.inputs)
    return _is_a_length(size)


def _is_a_length(variable: Tensor) -> bool:
    if variable.owner:
        return isinstance(variable.owner.op, theano.compile.Shape_i)
    return _value(variable) is not None and bool((_value(variable) >= 0).all())


def _checked_state(name: str, state: Tensor, shape: List[Tensor], first: Tensor, second: Tensor) -> Tensor:
    """Pass the state through an empty draw, which NumPy refuses if any parameter is faulty."""
    if name == "binomial":
        faults = count_faults(lambda p: ~((p >= 0) & (p <= 1)), second)
        faults = faults if _constant(first) in _FEW_TRIALS else faults + count_faults(lambda n: n < 0, first)
        return _after_empty_draw(name, state, 1, 2 * faults)
    if name == "poisson":
        return _after_empty_draw(name, state, -count_faults(lambda mean: ~((mean >= 0) & (mean < 9.2e18)), first))
    if name == "normal":
        return _after_empty_draw(name, state, 0, -count_faults(_is_negative, second))
    pair = [first, second]
    if not any(all(each.broadcastable) for each in pair):
        pair = [spread(each, shape) for each in pair]
    if name == "uniform":
        return _after_empty_draw(name, state, 0, T.switch(count_faults(_is_unbounded, *pair), numpy.inf, 0))
    # Theano asks NumPy for each integer in turn, so it checks none of an empty draw. A range of one draws no bits.
    faults = count_faults(_is_invalid_range, *pair) * (product(shape) > 0)
    return RandomFunction("randint", T.lscalar)(state, (), faults, 1)[0]


def _checked_probabilities(seed: Tensor, p: Tensor) -> Tensor:
    """Wrap the seed in the assertion that Theano makes on a multinomial's probabilities."""

    def is_faulty(p: Any, total: Any, last: Any) -> Any:
        total = scalar.cast(total, "float64")
        is_excused = (total < 1 + 1e-5) | ((last < 5e-5) & (total * (1 - 5e-5) <= 1))
        return ~((p >= 0) & is_excused)

    faults = count_faults(is_faulty, p, p.sum(-1, keepdims=True), T.shape_padright(p[..., -1]))
    message = "`pvals` must not be empty, negative or NaN, and each row must add up to 1 at most"
    return T.opt.Assert(message)(seed, T.eq(faults, 0), product(lengths(p)) > 0)


def _after_empty_draw(name: str, state: Tensor, *parameters: Any) -> Tensor:
    return RandomFunction(name, T.dvector)(state, numpy.zeros(1, "int64"), *parameters)[0]


def _is_negative(deviation: Any) -> Any:
    """Test the sign bit, as NumPy does: it refuses -0.0 and accepts a NaN."""
    return (deviation < 0) | (scalar.inv(scalar.cast(deviation, "float64")) < 0)


def _is_unbounded(low: Any, high: Any) -> Any:
    return ~(abs(scalar.cast(high, "float64") - low) <= scalar.constant(numpy.finfo("float64").max, dtype="float64"))


def _is_invalid_range(low: Any, high: Any) -> Any:
    """Test whether the range is empty or reaches beyond int64. NumPy refuses both."""
    first, last = _integer_bounds(low, high)
    limit = scalar.constant(2.0**63, dtype="float64")
    is_within = (abs(scalar.cast(low, "float64")) <= limit) & (abs(scalar.cast(high, "float64")) <= limit)
    is_wrapped = ((low > 0) & (first < 0)) | ((high > 0) & (last < 0))
    return ~is_within | is_wrapped | (first > last) | scalar.eq(last, numpy.int64(2**63 - 1))
