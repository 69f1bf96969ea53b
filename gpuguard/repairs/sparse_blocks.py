"""Make `sparse_block_dot`, on which `h_softmax` is built, agree with the CPU."""

from ..support.patching import Patches
from ..support.versions import Version
from . import editing

_INDEX = r"(\*\(DTYPE_INPUT_\d \*\)PyArray_GETPTR2\(\w+, b, \w\)) \* "
_OPERANDS: editing.Edits = [
    (_INDEX + r"(?=W_str_(\d))", r"from_start(\1, length_of(W, \2)) * "),
    (_INDEX + r"(?=o_str_(\d))", r"from_start(\1, length_of(out, \2)) * "),
    # libgpuarray's `dgerBatch` launches the kernel for float32. These offsets count items, and Theano's bytes.
    (
        r"(?s)err = gpublas_dgerBatch.*?;",
        """for (size_t p = 0; !err && p < maxi * maxj * maxb; p++)
               err = gpublas_dger(cb_fortran, length_of(y, 2), length_of(x, 2), *(double *)PyArray_GETPTR1(alpha, 0),
                                  y_list[p], offY[p] / 8, 1, x_list[p], offX[p] / 8, 1, o_list[p], offOut[p] / 8,
                                  length_of(y, 2));""",
    ),
    (r"\*\((float|double) \*\)(?=PyArray_GETPTR1\(alpha)", "*(DTYPE_INPUT_5 *)"),
]
# The kernels want a block's rows to be contiguous. One also takes columns, but only one grid of products.
_CHECK = """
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


def mend(patches: Patches, cudnn_release: Version) -> bool:
    for name, signature, takes_columns, updated in (
        ("blocksparse.GpuSparseBlockGemv", "y weights x sources targets -> z", "true", "y"),
        ("blocksparse.GpuSparseBlockOuter", "weights x y sources targets -> z", "false", "weights"),
    ):
        editing.edit(patches, name, _OPERANDS, "c_support_code_apply")
        editing.enclose(patches, name, signature, _CHECK % (takes_columns, updated))
    return True
