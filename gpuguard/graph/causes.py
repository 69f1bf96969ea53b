"""Why an op is on the host, and the cure."""

from typing import NamedTuple, Tuple

from ..theanos import OLD, cudnn_moves_argmax
from .placement import ARGMAX, MOVABLE, PICKS, PRODUCTS
from .walk import Node


class Target(NamedTuple):
    """What a graph was compiled for."""

    backend: str
    device: str
    predicted: bool
    cudnn: bool
    opencl: bool
    fastmath: bool


NO_GPU_PASSES = (
    "its optimizer does not run the passes that move work to the GPU",
    "use `optimizer=fast_run` or `fast_compile`, and exclude neither `gpuarray` nor `gpu`",
)
PYTHON_LINKER = (
    "`mode=FAST_COMPILE` and `linker=py` run ops in Python, and most GPU ops exist only in C",
    'use `mode=theano.Mode(linker="cvm", optimizer="fast_compile")`',
)
HOST_PARAMETER = (
    'it was made for the CPU (`T._shared`, `target="cpu"`), or before the GPU was started',
    "make it with `theano.shared(value)`, after the GPU has started",
)
FASTMATH_POW = (
    "`nvcc.fastmath` computes `pow` through a logarithm, so a negative base gives NaN",
    "set `nvcc.fastmath=False`, or write a square as `T.sqr(x)`",
)
ROUND_TRIP = (
    "Theano gives this op its arguments on the host, and takes its results there",
    "for an `OpFromGraph`, pass `inline=True`",
)

_OUTSIDE = "apply it with NumPy, to the input before the call or to the result after it"
_BY_OP = {
    "RandomFunction": (
        "`shared_randomstreams.RandomStreams` draws with NumPy",
        "use `theano.sandbox.rng_mrg.MRG_RandomStreams`",
    ),
    "SortOp": ("Theano has no sort for the GPU", _OUTSIDE + "; for the largest value alone, use `x.max(axis)`"),
    "ArgSortOp": ("Theano has no sort for the GPU", _OUTSIDE),
    "All": ("`all` has no GPU form", "use `condition.min()`"),
    "Any": ("`any` has no GPU form", "use `condition.max()`"),
    "FromFunctionOp": (
        "`as_op` wraps a Python function, which works on NumPy arrays",
        "write it with `theano.tensor` ops",
    ),
    "RepeatOp": (
        "`T.repeat` with a vector of counts has no GPU form",
        "pass `np.repeat(np.arange(n), counts)` in as an input, and index with it: `x[rows]`",
    ),
    "ConvOp": (
        "`theano.tensor.nnet.conv.conv2d` is the legacy convolution, which the new backend refuses",
        "use `theano.tensor.nnet.conv2d`",
    ),
}
_NEEDS_CUDNN = {
    "SoftmaxGrad": (
        "the gradient of a softmax that is not the final loss",
        "write the softmax out: `e = T.exp(x - x.max(1, keepdims=True)); e / e.sum(1, keepdims=True)`",
    ),
    "Argmax": ("`argmax`", "return the scores and take `np.argmax` of them"),
}
_DRAWN_BY_MRG = ["RandomFunction"] + [
    "RandomFunction{" + name + "}" for name in ("binomial", "uniform", "normal", "multinomial_helper", "choice_helper")
]
_NEEDS_LIBRARY = {
    "Solve": "scikit-cuda",
    "Cholesky": "scikit-cuda, or MAGMA",
    "MatrixInverse": "MAGMA, with `magma.enabled=True`",
    "SVD": "MAGMA, with `magma.enabled=True`",
}
_OLD_POOLING = ("Pool", "DownsampleFactorMax", "MaxPoolGrad", "AveragePoolGrad")
_NEW_BACKEND = "use the new backend: Theano 1.0 with `device=cuda`"


def explain(node: Node, target: Target) -> Tuple[str, str]:
    arrays = [variable for variable in node.inputs + node.outputs if variable.dtype and not variable.is_scalar]
    dtypes = sorted({variable.dtype for variable in arrays})
    floats = sorted({variable.dtype for variable in arrays if not variable.is_integer})
    op = "Argmax" if node.op in ARGMAX else node.op
    if any(dtype.startswith("complex") for dtype in dtypes):
        return "the GPU backends have no complex numbers", "keep the real and imaginary parts in two real arrays"
    if op == "RandomFunction" and str(node) not in _DRAWN_BY_MRG:
        return _BY_OP[op][0], "draw it with NumPy, and pass the result in as an input"
    if op in _BY_OP and not (op == "ConvOp" and target.backend == OLD):
        return _BY_OP[op]
    if op == "Argmax" and (target.backend == OLD or not cudnn_moves_argmax()):
        return "`argmax` has no GPU form before Theano 1.0", _NEEDS_CUDNN[op][1]
    if op in _NEEDS_CUDNN and not target.cudnn:
        return _without_cudnn(op, target)
    if (op == "CumOp" and dtypes != ["float32"]) or (op == "Argmax" and not floats):
        return f"the GPU form of {op} does not take {arrays[0].dtype}", 'cast its operand with `.astype("float32")`'
    if op in _NEEDS_LIBRARY:
        return f"the GPU form of {op} needs {_NEEDS_LIBRARY[op]}", _OUTSIDE
    if op in PICKS and getattr(getattr(node.source, "op", None), "set_instead_of_inc", False):
        return (
            "Theano keeps assignment through several index arrays on the CPU",
            "for `to_one_hot`, use `T.eye(n)[y]`; for `categorical_crossentropy`, pass one-hot targets; "
            "otherwise assign into the flattened array",
        )
    if op in PICKS:
        return (
            "Theano keeps indexing by several arrays, as in `p[T.arange(n), y]`, or its gradient on the CPU",
            "index the flattened array: `p.flatten()[T.arange(n) * p.shape[1] + y]`",
        )
    if target.backend == OLD and (set(dtypes if op in MOVABLE else floats) - {"float32"}):
        other = ", ".join(dtype for dtype in dtypes if dtype != "float32")
        return (
            f"the old backend computes in float32 only, and this op handles {other}",
            'make its operands and its result float32: set `floatX=float32`, and cast with `.astype("float32")`',
        )
    if target.backend == OLD and op in _OLD_POOLING:
        return "without cuDNN and `ignore_border=True`, the old backend moves only some kinds of pooling", _NEW_BACKEND
    if op in PRODUCTS and len(dtypes) > 1:
        return (
            f"the GPU multiplies matrices of one float type only, and this product mixes {' and '.join(dtypes)}; "
            "an int32 or float64 array times a float32 one gives float64",
            'cast the array that is not float32 where it enters: `mask.astype("float32")`',
        )
    if op in PRODUCTS and not floats:
        return "the GPU multiplies float matrices only", 'cast both operands with `.astype("float32")`'
    if op in MOVABLE and not target.opencl:
        return (
            "Theano moves this op only beside one that is on the GPU, and only where the mode has the GPU's passes",
            "compute it from an array that is on the GPU; in a scan, leave the scan's own `mode` unset",
        )
    where = "OpenCL, which has fewer ops than CUDA" if target.opencl else "the GPU"
    return (f"Theano cannot move this {node.op} to {where}", "write it with ops that it can, or " + _OUTSIDE)


def _without_cudnn(op: str, target: Target) -> Tuple[str, str]:
    what, rewrite = _NEEDS_CUDNN[op]
    if target.opencl:
        return f"{what} has no GPU form on OpenCL", rewrite
    if target.backend == OLD:
        return f"on the old backend, {what} needs cuDNN 5", rewrite
    if target.predicted:
        return (
            f"{what} needs cuDNN, which this prediction does not assume",
            f"if the GPU host has cuDNN, predict with `cudnn=True` (`--cudnn`); if not, {rewrite}",
        )
    return (
        f"{what} needs cuDNN, which Theano is not using",
        f"install cuDNN (`gpuguard doctor` checks it), or {rewrite}",
    )
