"""A row whose scores are all -inf has no softmax. The CPU gives NaNs, and cuDNN gives probabilities of 0."""

from ..support.patching import Patches
from ..support.versions import Version
from . import editing

_MARKED = """
    if (make_contiguous(&$x)) $fail
    $theanos
    if (mark_masked_rows($z, $x, $params->mode == CUDNN_SOFTMAX_MODE_CHANNEL)) $fail"""


def mend(patches: Patches, cudnn_release: Version) -> bool:
    editing.add_support(patches, "dnn.GpuDnnSoftmax", "masked_rows.h")
    editing.enclose(patches, "dnn.GpuDnnSoftmax", "x -> z", _MARKED)
    return True
