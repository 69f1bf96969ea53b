"""The formulas for Poisson draws, and for binomial ones of many trials.

A mean below 10 is drawn by inversion, and a larger one by transformed rejection (Hoermann, 1993).
"""

from typing import Any, Callable, List, NamedTuple

import theano.tensor as T
from theano import scalar
from theano.scalar.basic_scipy import gammaln

from ..support import Tensor
from .formulas import elementwise, spread
from .hashing import bits_at, draw_each, fraction, repeated

_SMALL_MEAN = 10
_TERMS = 40  # a small mean gives a larger count less often than once in 10**12 draws
_TRIES = 16  # each succeeds with a chance of over 0.7, so all fail less often than once in 10**8 draws


class _Law(NamedTuple):
    mean: Any
    chance_of_0: Any
    ratio: Callable[[int], Any]  # of the chance of `k` to that of `k - 1`
    hat: Any  # the paper's a, b, c and alpha
    log_chance: Callable[[Any], Any]  # on the hat's scale; beyond the largest count it is -inf, at a pole of `gammaln`


def poisson(seed: Tensor, shape: List[Tensor], dtype: str, mean: Tensor) -> Tensor:
    return T.cast(_counts(_poisson, seed, shape, T.cast(mean, "float64")), dtype)


def binomial(seed: Tensor, shape: List[Tensor], dtype: str, n: Tensor, p: Tensor) -> Tensor:
    """Count the rarer outcome."""
    n, p = spread(T.cast(T.cast(n, "int64"), "float64"), shape), spread(T.cast(p, "float64"), shape)
    count = _counts(_binomial, seed, shape, n, T.switch(p > 0.5, 1 - p, p))
    return T.cast(T.switch(p > 0.5, n - count, count), dtype)


def _poisson(mean: Any) -> _Law:
    b = _double(0.931) + _double(2.53) * scalar.sqrt(mean)
    alpha = _double(1.1239) + _double(1.1328) / (b - _double(3.4))
    hat = _double(0.02483) * b - _double(0.059), b, mean + _double(0.43), alpha
    return _Law(
        mean, scalar.exp(-mean), lambda k: mean / k, hat, lambda k: k * scalar.log(mean) - mean - gammaln(k + 1)
    )


def _binomial(n: Any, p: Any) -> _Law:
    odds, deviation, mode = p / (1 - p), scalar.sqrt(n * p * (1 - p)), scalar.floor((n + 1) * p)
    b = _double(1.15) + _double(2.53) * deviation
    a = _double(0.0248) * b + _double(0.01) * p - _double(0.0873)
    hat = a, b, n * p + 0.5, (_double(2.83) + _double(5.1) / b) * deviation

    def log_chance(k: Any) -> Any:
        ways = gammaln(mode + 1) + gammaln(n - mode + 1) - gammaln(k + 1) - gammaln(n - k + 1)
        return ways + (k - mode) * scalar.log(odds)

    return _Law(n * p, scalar.exp(n * scalar.log1p(-p)), lambda k: odds * abs(n + 1 - k) / k, hat, log_chance)


def _counts(law_of: Callable[..., _Law], seed: Tensor, shape: List[Tensor], *parameters: Tensor) -> Tensor:
    def invert(uniform: Any, *values: Any) -> Any:
        law = law_of(*values)
        left, passed = uniform / law.chance_of_0, []  # in units of the next count's chance
        for k in range(1, _TERMS + 1):
            passed.append(scalar.cast(left > 1, "int8"))
            left = (left - 1) / law.ratio(k)
        return scalar.switch(law.mean < _SMALL_MEAN, scalar.add(*passed), scalar.floor(law.mean))

    def try_again(count: Any, number: Any, seed: Any, *values: Any) -> Any:
        law = law_of(*values)
        (a, b, c, alpha), (u, v) = law.hat, [fraction(bits_at(seed, 2 * number + each)) for each in (0, 1)]
        edge = 0.5 - abs(u - 0.5)
        k = scalar.floor((2 * a / edge + b) * (u - 0.5) + c)
        is_under = scalar.log(v * alpha / (a / (edge * edge) + b)) <= law.log_chance(k)
        return scalar.switch((law.mean >= _SMALL_MEAN) & (k >= 0) & is_under, k, count)

    arrays = [draw_each(fraction, seed, shape, "float64")] + [spread(each, shape) for each in parameters]
    return repeated(try_again, _TRIES, elementwise(invert, *arrays), *arrays)


def _double(value: float) -> Any:
    return scalar.constant(value, dtype="float64")
