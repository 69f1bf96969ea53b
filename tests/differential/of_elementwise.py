"""Element-wise ops. Many functions share one kernel, and a number on the host says which of them gives the result."""

import numpy as np
import theano.tensor as T
from cases import PAST_2_TO_THE_32, PAST_4_GIB, Case, Large
from operands import FLOATS, INTEGERS, LONG, Array, Number, Weights


def one_of(name, functions, operands, dtypes, **options):
    def formula(*arguments):
        results = [function(*arguments[:-1]) for function in functions]
        chosen = results[0]
        for number, result in enumerate(results[1:], 1):
            chosen = T.switch(T.eq(arguments[-1], number), result, chosen)
        return chosen

    options.setdefault("lengths", {"n": (33, 0, 1, 257)})
    which = Number(range(len(functions)), "int8")
    return Case(name, "GpuElemwise Elemwise", operands + [which], formula, dtypes, **options)


def safe_divisor(y):
    """A division by -1 may overflow."""
    return y if y.dtype.startswith("u") else T.switch(T.eq(y, -1), np.ones((), y.dtype), y)


def rounded(mode):
    return lambda x: T.round(x, mode)


N, ONE, TWO = "n", [Array("n")], [Array("n"), Array("n")]
SMOOTH = [T.exp, T.exp2, T.expm1, T.sin, T.cos, T.arctan, T.sinh, T.cosh, T.tanh, T.arcsinh, T.sqr, T.erf, T.erfc]
PARTIAL = [T.log, T.log2, T.log10, T.log1p, T.sqrt, T.inv, T.arcsin, T.arccos, T.arccosh, T.arctanh, T.tan]
STEPS = [T.sgn, T.ceil, T.floor, T.trunc, T.abs_, T.neg, rounded("half_to_even"), rounded("half_away_from_zero")]
ACTIVATIONS = [T.nnet.sigmoid, T.nnet.softplus, T.nnet.hard_sigmoid, T.nnet.relu, T.nnet.elu, T.nnet.softsign]
SPECIAL = [T.gamma, T.gammaln, T.psi, T.erfcx, T.j0, T.j1, T.deg2rad, T.rad2deg]
ARITHMETIC = [T.add, T.sub, T.mul]
COMPARISONS = [T.lt, T.gt, T.le, T.ge, T.eq, T.neq]
BITS = [T.and_, T.or_, T.xor, lambda x, y: ~x, lambda x, y: -x, lambda x, y: abs(x), lambda x, y: T.sgn(x)]
QUOTIENTS = [lambda x, y: x // safe_divisor(y), lambda x, y: x % safe_divisor(y)]
WITH_TIES = ("ordinary", "ties", "extreme")

# fmt: off
CASES = [
    Case("broadcast sum", "GpuElemwise", [Array("bn"), Array("1n"), Array("b1")], lambda x, y, z: x + y + z,
         FLOATS + ("int64", "uint8"), {"n": LONG}, gradient=True, quick=True),
    Case("bias", "GpuElemwise", [Array("bn"), Array("1n")], lambda x, bias: x + bias, ["float32"], quick=True,
         large=[Large(PAST_4_GIB, n=1 << 14), Large(PAST_4_GIB, view="reversed", n=1000), Large(70000 * 3, n=3),
                Large(2**32 - 70000, "int8", n=1000), Large(PAST_2_TO_THE_32, "int8", n=1 << 14)]),
    Case("column", "GpuElemwise", [Array("bn")], lambda x: x[:, 5] + 1, ["float32"], {"n": (6, 2)},
         large=Large(PAST_4_GIB, n=1 << 14)),
    Case("four axes", "GpuElemwise", [Array("abcd"), Array("a1c1")], lambda x, y: T.tanh(x) * y, gradient=True),
    one_of("smooth functions", SMOOTH, ONE, FLOATS, gradient=True, quick=True),
    one_of("partial functions", PARTIAL, ONE, FLOATS),
    one_of("steps", STEPS, ONE, FLOATS, kinds=WITH_TIES, needs="cuda"),
    one_of("activations", ACTIVATIONS, [Array(N, None, -40, 40)], FLOATS, in_c=True, needs="cuda"),
    one_of("special functions", SPECIAL, [Weights(N, None, 0.1, 5)], FLOATS[::2], in_c=True, needs="cuda"),
    Case("inverse error functions", "GpuErfinv GpuErfcinv", [Array(N, None, -1.2, 1.2)],
         lambda x: [T.erfinv(x), T.erfcinv(x)], FLOATS[::2], {"n": LONG}, needs="cuda"),
    one_of("float arithmetic", ARITHMETIC + [T.true_div, T.arctan2, T.pow], TWO, FLOATS, kinds=WITH_TIES, quick=True),
    one_of("float quotients", [T.int_div, T.mod], [Array(N, None, -9, 9), Array(N, None, 1, 4)], FLOATS[::2],
           kinds=("ordinary", "ties"), needs="cuda"),
    one_of("maximum and minimum", [T.maximum, T.minimum, lambda x, y: T.clip(x, 0, 1)], TWO, FLOATS + INTEGERS[:5],
           kinds=WITH_TIES, quick=True),
    one_of("maximum of two dtypes", [T.maximum, T.minimum], [Array(N), Array(N, "float32")], ("int32", "int64"),
           rounds=False, quick=True),
    one_of("comparisons", COMPARISONS + [lambda x, y: T.isnan(x), lambda x, y: T.isinf(x)], TWO,
           FLOATS + INTEGERS[:2], kinds=WITH_TIES),
    one_of("integer arithmetic", ARITHMETIC + BITS, TWO, INTEGERS, needs="cuda"),
    one_of("integer quotients", QUOTIENTS, TWO, INTEGERS, quick=True),
    one_of("quotients of two dtypes", QUOTIENTS, [Array(N), Array(N, "int8")], ("uint32", "int64")),
    one_of("logic", [T.and_, T.or_, T.xor, lambda x, y: ~x, T.eq], TWO, ["bool"]),
    Case("casts of integers", "GpuElemwise", ONE, lambda x: [x.astype(each) for each in ("bool", "int8", "float32")],
         ("int64", "uint64", "uint8"), rounds=False, in_c=True),
    Case("casts of floats", "GpuElemwise", [Weights(N, None, -100, 100)],
         lambda x: [x.astype(each) for each in ("bool", "int8", "int64", "float16")], FLOATS, {"n": LONG},
         needs="cuda"),
]
# fmt: on
