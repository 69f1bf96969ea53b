"""Which ops a convolution becomes."""

from ..backends import cudnn, passes
from ..support.patching import Patches
from ..support.versions import Version


def use_cublas(patches: Patches, cudnn_release: Version) -> bool:
    """Without the cuDNN passes, Theano's next choice is cuBLAS."""
    if not cudnn.lacks_convolutions(cudnn_release):
        return False
    for each in cudnn.convolution_passes():
        passes.disable(patches, each)
    return True
