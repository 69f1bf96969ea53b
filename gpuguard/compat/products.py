"""Repairs to matrix products, dense and in sparse blocks."""

from typing import Any

from .. import devices
from ..support.patches import Changes
from . import editing
from .editing import Edits, gpu_patch

_MISMATCH = "shape mismatch: the operands of a product do not fit each other"
_BETA = "*($beta_type *)PyArray_DATA($beta)"
# By op: its signature, the axes of its operands as in `einsum`, and the C code for the result if an operand is empty.
_PRODUCTS = {
    "GpuGemm": ("c alpha a b beta -> z", "a:mk b:kn c:mn", f"scale(&$z, $c, {_BETA})"),
    "GpuGemmBatch": ("c alpha a b beta -> z", "a:imk b:ikn c:imn", f"scale(&$z, $c, {_BETA})"),
    "GpuGemv": ("c alpha a b beta -> z", "a:mk b:k c:m", f"scale(&$z, $c, {_BETA})"),
    "GpuGer": ("c alpha a b -> z", "a:m b:n c:mn", "scale(&$z, $c, 1)"),
    "GpuDot22": ("a b -> z", "a:mk b:kn", "fill(&$z, ZEROS, $a, shape)"),
}
_PRODUCT = """
    const size_t shape[] = {length_of($a, 0), length_of($b, $b->ga.nd - 1)};
    if (require(%s, "%s")) $fail
    if (size_of($a) && size_of($b)) {
        if (give_a_stride(&$a) || give_a_stride(&$b)) $fail
        $theanos
    } else if (%s) $fail"""
# CLBlast multiplies by a `beta` of 0, and so keeps any NaN that was in the memory.
_CLEAR_IF_UNREAD = f"if ({_BETA} == 0 && fill(&$c, ZEROS, $c)) $fail $theanos"
_CHECK_CONVOLUTION = 'if (require(%s, "%s")) $fail $theanos'
_SCALE_IF_EMPTY: Edits = [
    (r"int err2 = GpuArray_memset\(&\(\*(\w+)\)->ga, 0\);", r"return scale(\1, *\1, beta); int err2 = 0;", 1)
]


@gpu_patch("blas:GpuGemm,GpuGemmBatch,GpuGemv,GpuGer,GpuDot22")
def multiply_empty_matrices(changes: Changes, *ops: Any) -> None:
    """Matrix products take empty arrays, and check their shapes. cuBLAS refuses them, and `GpuGemv` writes zeros."""
    for op in ops:
        signature, axes, if_empty = _PRODUCTS[op.__name__]
        editing.enclose(changes, op, signature, _PRODUCT % (_lengths_agree(axes), _MISMATCH, if_empty))
        if op.__name__ == "GpuGemv" and any(device.startswith("opencl") for device in devices.contexts()):
            editing.enclose(changes, op, "c alpha a b beta ->", _CLEAR_IF_UNREAD)


@gpu_patch("dnn:GpuDnnConv,GpuDnnConvGradI,GpuDnnConvGradW")
def convolve_empty_batches(changes: Changes, *ops: Any) -> None:
    """A convolution of no images leaves `beta * c`. Theano zeroes weights that were merged with their gradient."""
    for op, signature, file in zip(ops, ("x w y ->", "w y x ->", "x y w ->"), ("dnn_fwd.c", "dnn_gi.c", "dnn_gw.c")):
        editing.edit(changes, op, "c_support_code_struct", _SCALE_IF_EMPTY, file)
        editing.enclose(changes, op, signature, _CHECK_CONVOLUTION % (_lengths_agree("x:b w:f y:bf"), _MISMATCH))


def _lengths_agree(axes: str) -> str:
    """Write the C condition that axes with the same letter have the same length."""
    lengths = [
        (letter, f"length_of(${operand[0]}, {axis})")
        for operand in axes.split()
        for axis, letter in enumerate(operand[2:])
    ]
    return " && ".join(f"{length} == {dict(lengths)[letter]}" for letter, length in lengths)


_INDEX = r"(\*\(DTYPE_INPUT_\d \*\)PyArray_GETPTR2\(\w+, b, \w\)) \* "
_OPERANDS: Edits = [
    (_INDEX + r"(?=W_str_(\d))", r"from_start(\1, length_of(W, \2)) * ", 2),
    (_INDEX + r"(?=o_str_(\d))", r"from_start(\1, length_of(out, \2)) * ", 2),
    # libgpuarray's `dgerBatch` launches the kernel for float32. These offsets count items, and Theano's bytes.
    (
        r"(?s)err = gpublas_dgerBatch.*?;",
        """for (size_t p = 0; !err && p < maxi * maxj * maxb; p++)
               err = gpublas_dger(cb_fortran, length_of(y, 2), length_of(x, 2), *(double *)PyArray_GETPTR1(alpha, 0),
                                  y_list[p], offY[p] / 8, 1, x_list[p], offX[p] / 8, 1, o_list[p], offOut[p] / 8,
                                  length_of(y, 2));""",
        1,
    ),
    (r"\*\((float|double) \*\)(?=PyArray_GETPTR1\(alpha)", "*(DTYPE_INPUT_5 *)", 3),
]
# The kernels want a block's rows to be contiguous. Gemv's also takes contiguous columns, if one grid covers it.
_CHECK_BLOCKS = """
    const size_t rows = length_of($x, 0), products = rows * length_of($x, 1) * length_of($y, 1);
    if (require(length_of($y, 0) == rows && PyArray_DIM($sources, 0) == rows && PyArray_DIM($targets, 0) == rows &&
                PyArray_DIM($sources, 1) == length_of($x, 1) && PyArray_DIM($targets, 1) == length_of($y, 1) &&
                length_of($x, 2) == length_of($weights, 2) && length_of($y, 2) == length_of($weights, 3),
                "shape mismatch in a product of sparse blocks")) $fail
    if (products && check_indices($sources, length_of($weights, 0))) $fail
    if (products && check_indices($targets, length_of($weights, 1))) $fail
    if ($x->ga.typecode == GA_DOUBLE &&
        (make_contiguous(&$x) || make_contiguous(&$y) || make_contiguous(&$weights))) $fail
    const ssize_t *strides = $weights->ga.strides, item = GpuArray_ITEMSIZE(&$weights->ga);
    const bool fits_a_grid = products * (length_of($y, 2) / 32 + 1) < 65535;
    const bool is_readable = strides[2] == item ? %s && fits_a_grid : strides[3] == item;
    if (!is_readable && assign(&$weights, pygpu_copy($weights, GA_C_ORDER))) $fail
    if (products && size_of($weights)) $theanos
    else if (scale(&$z, $%s, 1)) $fail"""


@gpu_patch("blocksparse:GpuSparseBlockGemv,GpuSparseBlockOuter")
def check_sparse_blocks(changes: Changes, gemv: Any, outer: Any) -> None:
    """`sparse_block_dot` checks its indices, and takes any view of its weights. Theano reads outside the weights, and
    gives their float64 gradient to a kernel for float32."""
    editing.edit(changes, gemv, "c_support_code_apply", _OPERANDS[:1], "blockgemv.c")
    editing.enclose(changes, gemv, "y weights x sources targets -> z", _CHECK_BLOCKS % ("true", "y"))
    editing.edit(changes, outer, "c_support_code_apply", _OPERANDS[1:], "blockger.c")
    editing.enclose(changes, outer, "weights x y sources targets -> z", _CHECK_BLOCKS % ("false", "weights"))
