"""Take arrays that are too large or too small for cuDNN.

An op that treats each image alone runs on a large batch in pieces. One that cannot be split says what is too large.
"""

from ..support.patching import Patches
from ..support.versions import Version
from . import editing

_ANY_NUMBER = "-1"
# The op, its signature, the inputs that have a row for each image, and the most images that cuDNN takes.
_SPLITTABLE = [
    ("GpuDnnSoftmax", "x -> z", "&$x", _ANY_NUMBER),
    ("GpuDnnSoftmaxGrad", "top x -> z", "&$top, &$x", _ANY_NUMBER),
    ("GpuDnnPool", "x -> z", "&$x", _ANY_NUMBER),
    ("GpuDnnPoolGrad", "x pooled top -> z", "&$x, &$pooled, &$top", _ANY_NUMBER),
    ("GpuDnnBatchNormInference", "x -> z", "&$x", "65535"),
    ("GpuDnnConv", "x filters c -> z", "&$x, &$c", _ANY_NUMBER),
    ("GpuDnnConvGradI", "filters top c -> z", "&$top, &$c", _ANY_NUMBER),
]
_WHOLE = ["GpuDnnConvGradW", "GpuDnnBatchNorm", "GpuDnnBatchNormGrad", "GpuDnnReduction"]
_WHOLE += ["GpuDnnTransformerSampler", "GpuDnnTransformerGradI"]
_IN_PIECES = "for (Pieces pieces(%s, &$z, %s); pieces.next();) $theanos if (PyErr_Occurred()) $fail"
# Theano cuts lengths and strides down to an `int`.
_TOO_LARGE: editing.Edits = [
    (
        r"int strs\[8\], dims\[8\]",
        r"""if (PyGpuArray_SIZE(var) > INT_MAX) {
            PyErr_SetString(PyExc_ValueError,
                            "an array of 2**31 items or more is too large for cuDNN: use a smaller batch");
            return -1;
        }
        \g<0>""",
    )
]
_NORMALISATIONS = [
    ("GpuDnnBatchNorm", "x gain bias ->", "same_shape($gain, $bias)", "NANS"),
    ("GpuDnnBatchNormGrad", "x top gain ->", "same_shape($x, $top)", "ZEROS"),
    (
        "GpuDnnBatchNormInference",
        "x gain bias mean variance ->",
        "same_shape($gain, $bias) && same_shape($gain, $mean) && same_shape($gain, $variance)",
        "ZEROS",
    ),
]
# The first result is like `x`, and the others are statistics of no items, or sums of none.
_NORMALISATION = """
    if (require(%s && length_of($x, 1) == length_of($gain, 1), "shape mismatch in a batch normalisation")) $fail
    if (size_of($x)) $theanos
    else {
        Array *outputs[] = {$every_output};
        for (size_t i = 0; i < sizeof outputs / sizeof *outputs; i++)
            if (fill(outputs[i], %s, i ? $gain : $x)) $fail
    }"""


def mend(patches: Patches, cudnn_release: Version) -> bool:
    for name in [row[0] for row in _SPLITTABLE] + _WHOLE:
        editing.edit(patches, "dnn." + name, _TOO_LARGE, "c_support_code")
    for name, signature, batched, most in _SPLITTABLE:
        editing.enclose(patches, "dnn." + name, signature, _IN_PIECES % (most, batched))
    for name, signature, fits, filling in _NORMALISATIONS:
        editing.enclose(patches, "dnn." + name, signature, _NORMALISATION % (fits, filling))
    return True
