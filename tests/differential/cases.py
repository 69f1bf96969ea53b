"""What a case is, and the GPU ops that have none. Each file `of_*.py` holds a family of cases."""

import importlib

_RNN = "cuDNN's RNNs do not build from cuDNN 8 on, which test_cudnn_convolutions.py checks"
_SKCUDA = "it needs scikit-cuda, which does not load today's CUDA libraries"
_MAGMA = "it needs a MAGMA that is built by hand"
# fmt: off
WITHOUT_A_CASE = {
    _RNN: "GpuDnnRNNOp GpuDnnRNNGradInputs GpuDnnRNNGradWeights _RNNDescriptor _RNNParamSize _RNNSplitParams "
          "_DropoutDescriptor",
    _SKCUDA: "CuRFFTOp CuIRFFTOp GpuCusolverSolve GpuCublasTriangularSolve GpuCholesky Solve Cholesky",
    _MAGMA: "GpuMagmaSVD GpuMagmaMatrixInverse GpuMagmaCholesky GpuMagmaQR GpuMagmaEigh SVD MatrixInverse QRFull "
            "QRIncomplete Eigh",
    "it needs warp-ctc, which is built by hand": "GpuConnectionistTemporalClassification "
                                                 "ConnectionistTemporalClassification",
    "it needs two GPUs": "GpuToGpu",
    "it has no form for the CPU to compare with": "GpuDnnDropoutOp GpuDnnTransformerGrid GpuDnnTransformerSampler "
                                                  "GpuDnnTransformerGradI GpuDnnTransformerGradT",
    "it computes no array": "DnnVersion GpuDnnPoolDesc PdbBreakpoint Print",
    "it is an older name of an op that has a case": "GpuCumsumOp GPUAMultinomialWOReplacementFromUniform Flatten",
    "it is the CPU's own form of Gemv or Ger": "CGemv CGer ScipyGer",
}
# fmt: on


class Case:
    """A formula, which is compiled for the CPU and for the GPU in each dtype, and is called on drawn operands.

    ops:        the ops that it covers. Each must turn up in one of its graphs.
    lengths:    the choices for the length of an axis, by its letter
    kinds:      the kinds of values: ordinary, ties, extreme (infinities, NaNs, and integers or indices at the limits)
    gradient:   whether to compare the gradients too, on values that are not extreme
    rounds:     False if the results must be equal to the last bit
    misfits:    whether an operand sometimes has a length that does not fit the others
    in_c:       whether the CPU runs Theano's C code. Otherwise it runs the Python code, which needs no compiling.
    on_gpu:     the formula for the GPU, if that names a GPU op
    needs:      "cuda" or "cudnn", if OpenCL cannot run it
    quick:      whether the quick part has it, in its first dtype
    large:      a `Large`, or several
    """

    # fmt: off
    def __init__(self, name, ops, operands, formula, dtypes=("float32",), lengths=None, kinds=("ordinary", "extreme"),
                 gradient=False, rounds=True, misfits=True, in_c=False, on_gpu=None, needs="", quick=False, large=()):
        # fmt: on
        self.name, self.ops, self.operands, self.formula, self.dtypes = name, ops.split(), operands, formula, dtypes
        self.lengths, self.kinds, self.gradient, self.rounds = lengths or {}, kinds, gradient, rounds
        self.misfits, self.in_c, self.on_gpu, self.needs, self.quick = misfits, in_c, on_gpu or formula, needs, quick
        self.large = [large] if isinstance(large, Large) else large


class Large:
    """A run with axis `b` so long that the first operand passes `items`, and with these other lengths.

    The operands repeat a few rows along `b`, so the CPU computes only those. A result without that axis is a sum over
    it, or with `sums=False` the same for any number of repeats. If `refusal` is given, an error that says so will do.
    """

    def __init__(self, items, dtype="float32", view="whole", sums=True, refusal=None, **lengths):
        self.items, self.dtype, self.view, self.sums, self.refusal = items, dtype, view, sums, refusal
        self.lengths = lengths

    def __repr__(self):
        return f"{self.items:,} items of {self.dtype}, {self.view}, {self.lengths}"


PAST_4_GIB, PAST_2_TO_THE_31, PAST_2_TO_THE_32 = (int(1.06 * 2**power) for power in (30, 31, 32))


def widened(formula):
    """Give the CPU a formula for float16, for which it has no C code."""

    def in_float32(*operands):
        wide = [each.astype("float32") if each.dtype == "float16" else each for each in operands]
        return formula(*wide).astype(operands[0].dtype)

    return in_float32


def of_family(family):
    return importlib.import_module("of_" + family).CASES
