"""Make a moved draw refuse the sizes and parameters that it would refuse on the CPU.

Constants are tried once, as the function is compiled. Of other parameters the faulty items are counted, wherever they
are. NumPy is then asked for a draw of no items, which it refuses unless that count is 0. So the error is NumPy's own,
and the stream does not advance.
"""

from typing import Any, Callable, List

import numpy
import theano
import theano.tensor as T
from theano import scalar
from theano.tensor.raw_random import RandomFunction

from .formulas import bounds_of_integers, elementwise, lengths, product, spread


def are_fixed(law: str, parameters: List[Any]) -> bool:
    """Whether all that NumPy checks is known as the function is compiled."""
    return all(_value(each) is not None for each in (parameters[1:] if law == "normal" else parameters))


def are_refused(op: Any, parameters: List[Any]) -> bool:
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


def checked_size(size: Any, axes: int) -> Any:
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


def checked_state(law: str, state: Any, shape: List[Any], first: Any, second: Any) -> Any:
    """The same state, which is reached only if NumPy takes the parameters."""
    if law == "binomial":
        return _after_nothing(law, state, 1, 2 * _count(lambda p: ~((p >= 0) & (p <= 1)), second))
    if law == "normal":
        return _after_nothing(law, state, 0, -_count(_is_negative, second))
    pair = [first, second]
    if not any(all(each.broadcastable) for each in pair):
        pair = [spread(each, shape) for each in pair]
    if law == "uniform":
        return _after_nothing(law, state, 0, T.switch(_count(_is_unbounded, *pair), numpy.inf, 0))
    # Theano asks NumPy for each integer in turn, so it checks none of an empty draw. A range of one draws no bits.
    return RandomFunction("randint", T.lscalar)(state, (), _count(_is_empty, *pair) * (product(shape) > 0), 1)[0]


def checked_chances(seed: Any, p: Any) -> Any:
    """The same seed, which is reached only if Theano takes these chances of a multinomial. It asserts as much."""

    def is_faulty(p: Any, total: Any, last: Any) -> Any:
        total = scalar.cast(total, "float64")
        is_excused = (total < 1 + 1e-5) | ((last < 5e-5) & (total * (1 - 5e-5) <= 1))
        return ~((p >= 0) & is_excused)

    faults = _count(is_faulty, p, p.sum(-1, keepdims=True), T.shape_padright(p[..., -1]))
    message = "`pvals` must not be empty, negative or NaN, and each row must add up to 1 at most"
    return T.opt.Assert(message)(seed, T.eq(faults, 0), product(lengths(p)) > 0)


def _after_nothing(law: str, state: Any, first: Any, second: Any) -> Any:
    return RandomFunction(law, T.dvector)(state, numpy.zeros(1, "int64"), first, second)[0]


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
