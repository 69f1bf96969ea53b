"""Every rewrite, as rows like those of `repairs.table`. A real start and a prediction both apply them."""

import importlib
import sys
from typing import Any, Callable, List, Tuple

from ..backends import passes
from ..support.patching import Patches
from ..support.versions import Version
from . import float16, maxima, other_ops


def _lift_legacy_convolution(patches: Patches, cudnn_release: Version) -> bool:
    theano = sys.modules["theano"]
    legacy_op = theano.tensor.nnet.ConvOp

    def code() -> Any:
        """Few programs need it."""
        return importlib.import_module("gpuguard.rewrites.legacy_convolution")

    @theano.gof.local_optimizer([legacy_op])
    def local_lift_legacy_convolution(node: Any) -> Any:
        return isinstance(node.op, legacy_op) and code().lifted(node)

    passes.add_once(patches, "local_lift_legacy_convolution", local_lift_legacy_convolution, passes.BEFORE)
    patches.wrap(legacy_op, "grad", lambda *arguments: code().gradient(*arguments))
    return True


def add_moves(patches: Patches) -> None:
    """For one compile under `move=True`. Some use float64; the program's own has been seen as it built its graph."""
    if passes.are_newest() and "theano.gpuarray.opt" in sys.modules:
        patches.set(vars(type(sys.modules["theano"].config))["warn_float64"], "val", "ignore")
        importlib.import_module("gpuguard.rewrites.moving").add(patches)


# Each function takes the `Patches` through which it must make every change, and cuDNN's release.
REWRITES: List[Tuple[Callable[..., bool], str, str]] = [
    (maxima.agree_with_numpy, "`max_and_argmax` agrees with NumPy on NaN and -inf", "libgpuarray and cuDNN do not"),
    (_lift_legacy_convolution, "`nnet.conv.conv2d` and `signal.conv.conv2d` run on the GPU", "Theano refuses them"),
    (other_ops.reduce_without_cudnn, "sums and maxima do not use cuDNN", "it loses infinities, and float16's mean"),
    (other_ops.pool_maxima_without_cudnn, "max pooling does not use cuDNN", "it turns -inf into a finite number"),
    (other_ops.pool_sums_as_means, "sum pooling has a gradient under cuDNN", "Theano's optimiser fails on it"),
    (other_ops.normalise_by_formula, "batch normalisation broadcasts its gain along any axis", "cuDNN misreads it"),
    (other_ops.update_small_integers_in_a_loop, "rows of bool, uint8 and uint16 can be updated", "Theano refuses them"),
    (other_ops.drop_padded_axes, "batch normalisation takes a matrix of no rows", "Theano's `reshape` refuses it"),
    (float16.widen, "some ops on float16, such as `batched_dot`, compute in float32", "they fail, or add in float16"),
]
