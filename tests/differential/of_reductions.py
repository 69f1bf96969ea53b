"""Sums, products, maxima and their places, running totals, and the top k."""

import theano.tensor as T
from cases import PAST_2_TO_THE_31, PAST_2_TO_THE_32, PAST_4_GIB, Case, Large
from operands import FLOATS, INTEGERS, LONG, Array, Distinct, Number, Weights
from theano.gpuarray.sort import GpuTopKOp

SUM = "GpuCAReduceCuda GpuCAReduceCPY Sum"
LENGTHS = {"b": LONG + (9000,), "n": LONG + (9000,)}
MATRIX, WITH_TIES = [Array("bn")], ("ordinary", "ties", "extreme")


def over(axes, reduce):
    return lambda x: [reduce(x, axis) for axis in axes]


def top(x, k):
    """The k largest and their places come in any order, and of equal items any may be taken."""
    values, places = T.topk_and_argtopk(x, k, sorted=False)
    return [T.sort(values, -1), T.sort(x[T.arange(x.shape[0])[:, None], places], -1)]


def top_of_middle(x, k, find=lambda x, k: T.topk_and_argtopk(x, T.opt.assert_(k, abs(k) <= x.shape[1]), 1, False)):
    values, places = (each.transfer("cpu") for each in find(x, k))
    return [T.sort(values, 1), T.sort(x[T.arange(x.shape[0])[:, None, None], places, T.arange(x.shape[2])], 1)]


def top_by_name(x, k):
    """Only so does OpenCL get the op."""
    return top_of_middle(x, k, GpuTopKOp(1, sorted=False))


def top_of_enough(x, k):
    """The CPU forgets to check a negative k, which NumPy then refuses unless the array is empty."""
    return top(x, T.opt.assert_(k, abs(k) <= x.shape[1]))


# fmt: off
CASES = [
    Case("sum", SUM, MATRIX, over([None, 0, 1], T.sum), FLOATS + INTEGERS[:5] + ("bool",), LENGTHS, quick=True,
         large=[Large(PAST_2_TO_THE_32, "int8", n=1 << 14), Large(PAST_2_TO_THE_31, n=1000), Large(70000 * 3, n=3),
                Large(PAST_4_GIB, view="reversed", n=1000)]),
    Case("sum of a vector", SUM, [Array("b")], T.sum, ["int64"], LENGTHS, quick=True,
         large=Large(PAST_2_TO_THE_32, "int8")),
    Case("mean", SUM, [Array("bn", None, 1, 2)], over([None, 0, 1], T.mean), FLOATS + ("uint8",), LENGTHS),
    Case("variance", SUM, MATRIX, over([0], T.var), FLOATS, {"b": LONG}, gradient=True),
    Case("norms", SUM, MATRIX, lambda x: [T.sqr(x).sum(), abs(x).sum(1), T.sqr(x).sum(0)], FLOATS + ("int8",),
         {"n": LONG}),
    Case("sum of three axes", SUM, [Array("abn")], over([0, 1, 2, (0, 1), (0, 2), (1, 2)], T.sum), ("float32", "int32"),
         {"b": LONG, "n": LONG}, quick=True),
    Case("sum of four axes", SUM, [Array("abcn")], over([(0, 2, 3), (2, 3), (0, 2), (1, 3), 2], T.sum), ["float32"],
         {"a": LONG, "n": LONG}),
    Case("product", "Prod", [Array("bn", None, 0.9, 1.1)], over([None, 0, 1], T.prod), FLOATS[::2], {"n": LONG[:-1]}),
    Case("product of integers", "Prod", MATRIX, over([1], T.prod), ("int64", "uint8")),
    Case("gradient of a product", "Prod", MATRIX, over([1], T.prod), kinds=("ordinary", "ties"), gradient=True),
    Case("all and any", "", MATRIX, lambda x: [x.all(0), x.any(1)], ("bool", "float32"),
         {"b": (3, 1, 33)}, WITH_TIES),  # for all of no items, the CPU's C code stores a true of 255
    Case("maximum", "CAReduce", MATRIX, over([None, 0, 1], T.max), FLOATS + INTEGERS[:5], LENGTHS, WITH_TIES,
         rounds=False, needs="cuda", large=Large(PAST_2_TO_THE_31, sums=False, n=1000)),
    Case("minimum", "CAReduce", MATRIX, over([None, 1], T.min), FLOATS + INTEGERS[:2], LENGTHS, rounds=False,
         needs="cuda"),
    Case("largest magnitude", "CAReduce", MATRIX, lambda x: abs(x).max(1), FLOATS, LENGTHS, needs="cuda"),
    Case("gradient of a maximum", "", MATRIX, over([1], T.max), kinds=WITH_TIES, gradient=True, needs="cuda"),
    Case("maximum and its place", "GpuMaxAndArgmax GpuDnnReduction MaxAndArgmax", [Array("bn")],
         lambda x: T.max_and_argmax(x, 1), FLOATS + INTEGERS[:5], {"b": LONG, "n": LONG}, WITH_TIES, rounds=False,
         quick=True, large=[Large(70000 * 3, n=3), Large(PAST_4_GIB, n=1000),
                            Large(PAST_2_TO_THE_31, refusal="too large for cuDNN", n=1000),
                            Large(PAST_2_TO_THE_32, "int8", n=1000)]),
    Case("maximum over several axes", "MaxAndArgmax", [Array("abn")],
         lambda x: T.max_and_argmax(x, [0, 2]) + T.max_and_argmax(x), ("float32", "int32"), {"n": LONG}, WITH_TIES),
    Case("argmax", "Argmax", MATRIX, over([None, 0, 1], T.argmax), FLOATS + INTEGERS[:2] + ("uint64",),
         {"b": LONG, "n": LONG}, WITH_TIES, needs="cuda"),
    Case("argmin", "Argmax", MATRIX, over([1], T.argmin), ("float32", "int32"), {"n": LONG}, WITH_TIES, needs="cuda"),
    Case("running sum", "GpuCumOp CumOp", [Array("bn", None, -0.1, 0.1)], lambda x: T.cumsum(x, 1), lengths=LENGTHS,
         gradient=True, needs="cuda", large=[Large(66000 * 4201, n=4201), Large(PAST_2_TO_THE_31, n=1 << 14)]),
    Case("running sums of three axes", "GpuCumOp", [Array("bcn")], over([1, 2], T.cumsum),
         lengths={"c": LONG, "n": LONG}, needs="cuda", large=Large(66000 * 4200, c=2, n=2100)),
    Case("running sum of everything", "GpuCumOp", [Weights("bn", None, 0, 1)], over([None, 0], T.cumsum),
         lengths=LENGTHS, needs="cuda"),
    Case("running product", "GpuCumOp", [Array("bn", None, 0.99, 1.01)], over([0, 1], T.cumprod), lengths={"n": LONG},
         needs="cuda"),
    Case("top k", "GpuTopKOp TopKOp", [Array("bn"), Number([2, 1, -1, 3, -2, 0, 33, 257])], top_of_enough,
         FLOATS + INTEGERS[:5], {"n": LONG + (9000, 70000)}, WITH_TIES, rounds=False, on_gpu=top, needs="cuda"),
    Case("top k of columns", "GpuTopKOp", [Array("bn")], lambda x: T.topk(x, 1, 0, sorted=False), FLOATS[::2],
         {"b": LONG + (9000,)}, WITH_TIES, rounds=False, needs="cuda",
         large=[Large(each, sums=False, n=1000) for each in (PAST_4_GIB, PAST_2_TO_THE_31)]),
    Case("top k by the op's name", "GpuTopKOp", [Array("abn"), Number([-1, 2, 1, -3, 0, 130])], top_of_middle,
         ("float32", "int8", "uint64"), {"b": (1, 3, 5, 131, 300)}, WITH_TIES, rounds=False, on_gpu=top_by_name,
         quick=True),
    Case("largest", "GpuTopKOp", [Distinct("bn")], lambda x: T.topk_and_argtopk(x, 1, sorted=False), kinds=["ordinary"],
         needs="cuda", large=[Large(70000 * 5, n=5), Large(70000 * 1100, n=1100), Large(PAST_2_TO_THE_31, n=1 << 14)]),
]
# fmt: on
