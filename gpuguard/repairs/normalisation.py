"""Make cuDNN's batch normalisation check its operands' shapes, and take views, no images, and very many rows."""

from ..support.patching import Patches
from ..support.versions import Version
from . import editing

# The op, its signature, and what fills the statistics of no items, or the sums of none.
_OPS = [
    ("dnn.GpuDnnBatchNorm", "x gain ->", "NANS"),
    ("dnn.GpuDnnBatchNormGrad", "x top gain ->", "ZEROS"),
    ("dnn.GpuDnnBatchNormInference", "x gain ->", "ZEROS"),
]
# The inputs before the gain are like `x`, and so is the first result. All the others are like the gain.
_CHECKED = """
    Array *inputs[] = {$every_gpu_input}, *outputs[] = {$every_output};
    for (size_t i = 0; i < sizeof inputs / sizeof *inputs; i++)
        if (require(same_shape(*inputs[i], i < %d ? $x : $gain), "shape mismatch in a batch normalisation") ||
            make_contiguous(inputs[i])) $fail
    for (unsigned axis = 0; axis < $x->ga.nd; axis++) {
        const bool is_reduced = !axis || (axis > 1 && $params->mode == CUDNN_BATCHNORM_SPATIAL);
        if (require(length_of($gain, axis) == (is_reduced ? 1 : length_of($x, axis)),
                    "shape mismatch in a batch normalisation")) $fail
    }
    if (size_of($x)) $theanos
    else for (size_t i = 0; i < sizeof outputs / sizeof *outputs; i++)
        if (fill(outputs[i], %s, i ? $gain : $x)) $fail"""
# Only the spatial mode takes half a million rows. On a matrix, the two modes mean the same.
_HAS_MANY_ROWS = "length_of(inp, 0) > 65535 && params->mode == CUDNN_BATCHNORM_PER_ACTIVATION"
_MANY_ROWS: editing.Edits = [
    (r"params->mode", rf"{_HAS_MANY_ROWS} ? CUDNN_BATCHNORM_SPATIAL : \g<0>"),
    (r"c_set_tensorNd\(", f"set_tensor_or_matrix({_HAS_MANY_ROWS}, "),
]


def mend(patches: Patches, cudnn_release: Version) -> bool:
    for name, signature, filling in _OPS:
        editing.add_support(patches, name, "as_matrix.h")
        editing.edit(patches, name, _MANY_ROWS, "c_support_code_struct")
        editing.enclose(patches, name, signature, _CHECKED % (signature.split().index("gain"), filling))
    return True
