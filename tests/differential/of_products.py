"""Products of matrices and vectors."""

import theano.tensor as T
from cases import PAST_2_TO_THE_31, PAST_4_GIB, Case, Large
from operands import FLOATS, Array, Index, Number, Weights
from theano.tensor.nnet.blocksparse import sparse_block_dot

LENGTHS = {"k": (3, 1, 0, 2, 33, 257), "n": (3, 1, 0, 2, 33)}
FACTOR = Number([0.5, 1, -2], None)
BLAS_LIMIT = "overflow the ints"
BLOCKS = {"b": (2, 1, 0), "p": (3, 1), "q": (4, 2), "i": (2, 1), "o": (3, 1), "k": (3, 1, 33), "n": (2, 1, 33)}


def blocks(weights, x, sources, bias, targets):
    return sparse_block_dot(weights, x, sources, bias, targets)


# fmt: off
CASES = [
    Case("matrices", "GpuDot22 Dot22", [Array("bk"), Array("kn")], T.dot, FLOATS, LENGTHS, gradient=True, quick=True,
         large=[Large(70000 * 3, k=3, n=2), Large(PAST_4_GIB, k=1 << 14, n=2),
                Large(PAST_2_TO_THE_31, refusal=BLAS_LIMIT, k=1 << 14, n=2)]),
    Case("matrices, added to another", "GpuGemm Gemm", [Array("bk"), Array("kn"), Array("bn"), FACTOR, FACTOR],
         lambda x, y, z, a, b: b * z + a * x.dot(y), FLOATS, LENGTHS, in_c=True, quick=True),
    Case("matrices, scaled", "GpuGemm Dot22Scalar", [Array("bk"), Array("kn"), FACTOR], lambda x, y, a: a * x.dot(y),
         FLOATS[::2], LENGTHS),
    Case("matrix and vector", "GpuGemv Gemv", [Array("bk"), Array("k")], T.dot, FLOATS, LENGTHS, in_c=True),
    Case("matrix and vector, added to another", "GpuGemv", [Array("bk"), Array("k"), Array("b"), FACTOR],
         lambda x, y, z, b: b * z + x.dot(y), FLOATS[::2], LENGTHS, in_c=True,
         quick=True, large=Large(PAST_4_GIB, k=1 << 14)),
    Case("vectors", "GpuGemv", [Array("k"), Array("k")], T.dot, FLOATS, LENGTHS),
    Case("outer product", "GpuGer Ger", [Array("bn"), Array("b"), Array("n"), FACTOR],
         lambda z, x, y, a: T.blas.ger(z, a, x, y), FLOATS[::2], LENGTHS, misfits=False, quick=True),
    Case("batches of matrices", "GpuGemmBatch BatchedDot", [Array("bmk"), Array("bkn")], T.batched_dot, FLOATS, LENGTHS,
         gradient=True, needs="cuda", large=[Large(70000 * 6, m=2, k=3, n=2),
         Large(PAST_2_TO_THE_31, m=64, k=256, n=2)]),
    Case("batches of long sums", "GpuGemmBatch", [Weights("bmk", None, 0, 0.2), Weights("bkn", None, 0, 2)],
         T.batched_dot, ["float16"], {"k": (8192,), "b": (2,), "m": (4,), "n": (4,)}, needs="cuda"),
    Case("batches of vectors", "GpuGemmBatch", [Array("bk"), Array("bkn"), Array("bn")],
         lambda x, y, z: T.batched_dot(x, y) + z, lengths=LENGTHS, needs="cuda"),
    Case("mixed dtypes", "", [Array("bk", "int8"), Array("kn")], T.dot, lengths=LENGTHS, kinds=["ordinary"]),
    Case("sparse blocks", "GpuSparseBlockGemv GpuSparseBlockOuter SparseBlockGemv SparseBlockOuter",
         [Weights("pqkn"), Weights("bik"), Index("bi", "p"), Weights("qn"), Index("bo", "q")], blocks,
         FLOATS[::2], BLOCKS, gradient=True, misfits=False, needs="cuda"),
]
# fmt: on
