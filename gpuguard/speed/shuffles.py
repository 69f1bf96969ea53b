"""The formulas for drawn orders and choices, on a GPU that has no sort.

An order comes from the swap-or-not shuffle (Hoang, Morris and Rogaway, 2012), which finds each item's place on its own.
In each round a random key pairs the places off, and one random bit for each pair says whether its two items swap.
"""

from typing import Any, List, Optional

import numpy
import theano
import theano.tensor as T
from theano import scalar

from ..support import Apply, Tensor
from .formulas import counting, integer, lengths, move, padded, product, reshaped
from .hashing import GAMMA, bits_at, count_faults, draw_each, fraction, mixed, repeated, unsigned

_ROUNDS = 48  # an item sits out every round with a chance of 2**-48
_HALVINGS = 31  # enough for the longest vector that the GPU's `cumsum` takes


def permutation(seed: Tensor, shape: List[Tensor], dtype: str, n: Tensor) -> Tensor:
    n = T.opt.Assert("a permutation cannot have a negative length")(T.cast(n, "int64"), n > -1)
    seeds = T.shape_padright(draw_each(fraction, seed, shape, "float64")) if shape else seed
    return T.cast(_shuffled(counting([n], seed), seeds, n), dtype)


def choice(seed: Tensor, shape: List[Tensor], dtype: str, a: Tensor, replace: Tensor, p: Tensor) -> Tensor:
    """Draw indices, and take those items of `a`. `replace` is a constant, and so is `p` if none was given."""
    n, count = lengths(a)[0] if a.ndim else T.cast(a, "int64"), product(shape)
    message = "`choice` has too few items to choose from"
    n = T.opt.Assert(message)(n, n >= (T.minimum(count, 1) if replace.data else count))
    if is_weighted(p):
        picks = _by_weight(draw_each(fraction, seed, [count], "float64"), n, p)
    elif replace.data:
        picks = draw_each(lambda bits, n: bits % scalar.cast(n, "uint64"), seed, [count], "int64", n)
    else:
        picks = _shuffled(counting([count], seed), seed, n)
    return T.cast(reshaped(a[picks] if a.ndim else picks, shape), dtype)


def can_choose(a: Tensor, replace: Tensor, p: Tensor) -> bool:
    """Leave weights without replacement alone, since that takes a sort."""
    is_valid = p.ndim == 1 and (a.ndim == 1 or (a.ndim == 0 and a.dtype in T.integer_dtypes))
    return is_valid and hasattr(replace, "data") and (bool(replace.data) or not is_weighted(p))


def is_weighted(p: Tensor) -> bool:
    return bool(numpy.size(getattr(p, "data", 1)))


def _shuffled(places: Tensor, seeds: Tensor, n: Tensor) -> Tensor:
    def swap_or_not(place: Any, number: Any, seed: Any, n: Any) -> Any:
        place, n, key = scalar.cast(place, "uint64"), scalar.cast(n, "uint64"), bits_at(seed, number)
        partner = (key % n + n - place) % n
        coin = mixed(key + scalar.switch(place < partner, partner, place) * unsigned(GAMMA))
        return scalar.cast(scalar.switch(coin >= unsigned(1 << 63), partner, place), "int64")

    return repeated(swap_or_not, _ROUNDS, places, seeds, n)


def _by_weight(fractions: Tensor, n: Tensor, p: Tensor) -> Tensor:
    """Find each fraction among the running totals of `p`, by halving."""
    # The GPU's `cumsum` is in float32. The multiples of 2**-23 add up exactly there, and what is left over is tiny.
    coarse = T.floor(T.cast(p, "float64") * (1 << 23)) / (1 << 23)
    totals = T.add(*[T.cast(T.extra_ops.CumOp(0)(T.cast(it, "float32")), "float64") for it in (coarse, p - coarse)])
    slack = numpy.sqrt(numpy.finfo(p.dtype if p.dtype in T.float_dtypes else "float64").eps)  # NumPy's
    total = theano.compile.view_op(T.Sum(dtype="float64")(p))
    conditions = [T.eq(lengths(p)[0], n), T.eq(count_faults(lambda p: ~(p >= 0), p), 0), abs(total - 1) <= slack]
    fractions = T.opt.Assert("`p` must have one chance for each item, and add up to 1")(fractions, *conditions)
    targets, found = fractions * totals[-1:].sum(), T.cast(T.eq(fractions, 0), "int64")  # zeros, on the GPU
    for step in [integer(1 << each) for each in reversed(range(_HALVINGS))]:
        ahead = T.switch(found + step < n, found + step, found)
        found = T.switch(totals[ahead - 1] <= targets, ahead, found)
    return found


@move("PermuteRowElements")
def permuted_rows(node: Apply) -> Optional[List[Tensor]]:
    """Write the op behind `shuffle_row_elements` as indexing by arrays."""
    x, order, inverse = node.inputs
    if not hasattr(inverse, "data") or x.broadcastable[-1] != order.broadcastable[-1]:
        return None
    shape = [lengths(order if is_one else x)[axis] for axis, is_one in enumerate(x.broadcastable)]
    pairs = zip(lengths(order), shape, order.broadcastable)
    conditions = [T.eq(length, wanted) for length, wanted, is_one in pairs if not is_one]
    order = T.opt.Assert("an array and its permutations differ in shape")(order, *conditions)
    whole = T.alloc(T.constant(0, dtype=x.dtype), *shape) if inverse.data else x
    rows = [T.shape_padright(counting([it], integer(0)), x.ndim - 1 - axis) for axis, it in enumerate(lengths(whole))]
    part = whole[tuple(padded(each, x.ndim) for each in rows[:-1]) + (order,)]
    return [T.set_subtensor(part, x) if inverse.data else part]
