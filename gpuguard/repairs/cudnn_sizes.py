"""Take arrays that are too large for cuDNN.

An op that treats each image alone runs on a large batch in pieces. One that cannot be split says what is too large.
"""

from ..support.patching import Patches
from ..support.versions import Version
from . import editing

_ANY_NUMBER = "-1"
# The op, its signature, the inputs that have a row for each image, and the most images in one piece.
_SPLITTABLE = [
    ("GpuDnnSoftmax", "x -> z", "&$x", _ANY_NUMBER),
    ("GpuDnnSoftmaxGrad", "top x -> z", "&$top, &$x", _ANY_NUMBER),
    ("GpuDnnPool", "x -> z", "&$x", "65535"),
    ("GpuDnnPoolGrad", "x pooled top -> z", "&$x, &$pooled, &$top", "65535"),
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


def mend(patches: Patches, cudnn_release: Version) -> bool:
    for name in [row[0] for row in _SPLITTABLE] + _WHOLE:
        editing.edit(patches, "dnn." + name, _TOO_LARGE, "c_support_code")
    for name, signature, batched, most in _SPLITTABLE:
        editing.enclose(patches, "dnn." + name, signature, _IN_PIECES % (most, batched))
    return True
