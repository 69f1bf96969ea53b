"""Ops that make arrays, or only rearrange them."""

import theano
import theano.tensor as T
from cases import PAST_2_TO_THE_31, PAST_2_TO_THE_32, PAST_4_GIB, Case, Large
from operands import LONG, Array, Number
from theano.gpuarray import basic_ops, subtensor
from theano.ifelse import ifelse

SOME = ("float32", "float16", "int64", "uint8")
LENGTH, OFFSET = Number([3, 1, 0, 5, 33, -1]), Number([0, 1, -1, 3, -3, 5, -5, 40, -40])


def exact(*arguments, **options):
    return Case(*arguments, rounds=False, **options)


# fmt: off
CASES = [
    exact("there and back", "GpuFromHost HostFromGpu", [Array("bn")], lambda x: x[::-1], SOME + ("bool",),
          on_gpu=lambda x: basic_ops.GpuFromHost(None)(theano.compile.view_op(x)[::-1]), quick=True,
          lengths={"n": LONG}),
    exact("copy", "GpuContiguous CpuContiguous", [Array("bn")], T.extra_ops.cpu_contiguous, SOME,
          large=[Large(PAST_4_GIB, view="reversed", n=1 << 14),
          Large(PAST_2_TO_THE_32, "uint8", "reversed", n=1 << 14)]),
    exact("transposition", "GpuDimShuffle DimShuffle", [Array("a1bn")], lambda x: x.dimshuffle(3, "x", 0, 2), SOME[:2]),
    exact("reshape", "GpuReshape Reshape", [Array("abn"), Number([-1, 1, 2, 3, 0, 6]), Number([1, -1, 2, 0, 5])],
          lambda x, rows, columns: x.reshape((rows, columns)), SOME[:2], quick=True),
    exact("flatten", "GpuReshape", [Array("bcn")], lambda x: x.flatten(2), large=Large(PAST_2_TO_THE_31, c=3, n=1000)),
    exact("fill", "GpuAlloc Alloc", [Array("n"), LENGTH, LENGTH], lambda x, a, b: T.alloc(x, a, b), SOME, quick=True),
    exact("fill with a number", "GpuAlloc", [Array(""), LENGTH], T.alloc, ["uint8"]),
    exact("zeros", "GpuAlloc Shape", [Array("bn")], lambda x: [T.zeros(x.shape, x.dtype), T.ones_like(x)], SOME[:2],
          large=Large(PAST_4_GIB, n=1000)),
    exact("empty", "GpuAllocEmpty AllocEmpty", [Array("bn")],
          lambda x: T.set_subtensor(T.set_subtensor(T.AllocEmpty(x.dtype)(2 * x.shape[0], x.shape[1])[::2], x)[1::2],
          -x)),
    exact("join", "GpuJoin Join", [Array("bm"), Array("bn")], lambda x, y: T.concatenate([x, y], 1), SOME, quick=True,
          large=Large(PAST_4_GIB, m=1 << 14, n=3)),
    exact("join along any axis", "GpuJoin", [Array("abn"), Array("abn"), Number([0, 1, 2, -1, -3, 3])],
          lambda x, y, axis: T.join(axis, x, y, x)),
    exact("split", "GpuSplit Split", [Array("b5"), Number([2, 3, 0, 5, -1, 6], axes="2")],
          lambda x, sizes: T.split(x, sizes, 2, 1), SOME[:3]),
    Case("gradient of a join", "GpuSplit", [Array("bm"), Array("bn")], lambda x, y: T.concatenate([x, y], 1),
         gradient=True),
    exact("identity matrix", "GpuEye Eye", [Array("11"), LENGTH, LENGTH, OFFSET],
          lambda x, n, m, k: T.eye(n, m, k, x.dtype) * x, SOME, kinds=["ordinary"], quick=True),
    exact("triangle", "GpuTri Tri", [Array("11"), LENGTH, LENGTH, OFFSET],
          lambda x, n, m, k: T.tri(n, m, k, x.dtype) * x, SOME, kinds=["ordinary"], quick=True),
    exact("diagonals", "GpuExtractDiag ExtractDiag", [Array("mn")],
          lambda x: [x.diagonal(k) for k in (0, 1, -2, 4, -5)], SOME, quick=True),
    exact("diagonals of three axes", "GpuExtractDiag", [Array("bmn")],
          lambda x: [x.diagonal(1, 1, 2), x.diagonal(-1, 2, 1), x.diagonal(3, 2, 1)],
          large=Large(PAST_4_GIB, m=100, n=90)),
    exact("diagonal matrix", "GpuAllocDiag AllocDiag", [Array("n")], lambda x: [T.AllocDiag(k)(x) for k in (0, 2, -1)],
          SOME, on_gpu=lambda x: [subtensor.GpuAllocDiag(k)(x) for k in (0, 2, -1)]),
    exact("declared shape", "SpecifyShape Rebroadcast", [Array("bn"), LENGTH],
          lambda x, n: T.addbroadcast(T.specify_shape(x, (x.shape[0], n)), 0) * 2, lengths={"b": (1, 2), "n": (3, 1)}),
    exact("assertion", "Assert", [Array("n"), Number([1, 0])], lambda x, holds: T.opt.Assert()(x * 2, holds)),
    exact("branch", "IfElse", [Array("m"), Array("n"), Number([1, 0])], lambda x, y, which: ifelse(which, x * 2, -y)),
]
# fmt: on
