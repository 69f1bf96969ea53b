"""Where the GPU op that Theano would choose is wrong, have it take another of its own."""

import sys
from typing import Any, Callable

from ..backends import passes
from ..support.patching import Patches
from ..support.versions import Version

_LACK_ATOMICS = ("bool", "int8", "uint8", "int16", "uint16")


def reduce_without_cudnn(patches: Patches, cudnn_release: Version) -> bool:
    if passes.are_newest():
        passes.disable(patches, sys.modules["theano.gpuarray.dnn"].local_dnn_reduction)
    return passes.are_newest()


def pool_maxima_without_cudnn(patches: Patches, cudnn_release: Version) -> bool:
    theano = sys.modules["theano"]

    @theano.gof.local_optimizer(None)
    def local_pool_maxima(node: Any) -> Any:
        if type(node.op).__name__ == "GpuDnnPool" and node.op.mode.startswith("max"):
            pooled = theano.gpuarray.pool.GpuPool(True, "max", node.inputs[0].ndim - 2)(*node.inputs)
            return [theano.tensor.patternbroadcast(pooled, node.outputs[0].broadcastable)]

    if passes.are_newest():
        passes.add_once(patches, "local_pool_maxima", local_pool_maxima, passes.AFTER)
    return passes.are_newest()


def pool_sums_as_means(patches: Patches, cudnn_release: Version) -> bool:
    """cuDNN has no sum pooling. Theano scales a mean for the sum itself, and forgets to for its gradient."""
    theano = sys.modules["theano"]

    @theano.gof.local_optimizer(None)
    def local_pool_sums(node: Any) -> Any:
        op = node.op
        if type(op).__name__ == "AveragePoolGrad" and op.mode == "sum" and op.ignore_border:
            window = node.inputs[2].prod().astype(node.outputs[0].dtype)
            return [type(op)(True, "average_inc_pad", op.ndim)(*node.inputs) * window]

    if passes.are_newest() and cudnn_release:
        passes.add_once(patches, "local_pool_sums", local_pool_sums, passes.BEFORE)
    return passes.are_newest() and bool(cudnn_release)


def normalise_by_formula(patches: Patches, cudnn_release: Version) -> bool:
    """cuDNN broadcasts a gain or a statistic along the normalised axes only."""
    theano = sys.modules["theano"]

    @theano.gof.local_optimizer(None)
    def local_normalise_by_formula(node: Any) -> Any:
        bn = theano.tensor.nnet.bn
        is_training = isinstance(node.op, bn.AbstractBatchNormTrain)
        if is_training or isinstance(node.op, bn.AbstractBatchNormInference):
            patterns = zip(*[each.broadcastable for each in node.inputs if each.ndim])
            if any(len(set(each)) > 1 for axis, each in enumerate(patterns) if axis not in node.op.axes):
                formula = bn.local_abstract_batch_norm_train if is_training else bn.local_abstract_batch_norm_inference
                return formula.transform(node)

    if passes.are_newest() and cudnn_release:
        passes.add_once(patches, "local_normalise_by_formula", local_normalise_by_formula, passes.BEFORE)
    return passes.are_newest() and bool(cudnn_release)


def update_small_integers_in_a_loop(patches: Patches, cudnn_release: Version) -> bool:
    """Theano does so for int8 and int16, and forgets the rest."""
    subtensor = sys.modules["theano.gpuarray.subtensor"]

    def make_node(at_once: Callable[..., Any], op: Any, x: Any, y: Any, rows: Any) -> Any:
        if x.dtype in _LACK_ATOMICS:
            return subtensor.GpuAdvancedIncSubtensor1(op.inplace, op.set_instead_of_inc).make_node(x, y, rows)
        return at_once(op, x, y, rows)

    patches.wrap(subtensor.GpuAdvancedIncSubtensor1_dev20, "make_node", make_node)
    return True


def drop_padded_axes(patches: Patches, cudnn_release: Version) -> bool:
    """Theano adds axes for cuDNN's batch normalisation, and drops them by a `reshape` that refuses an empty batch."""

    def flatten(by_reshape: Callable[..., Any], x: Any, *args: Any, **kwargs: Any) -> Any:
        if (
            type(x).__name__ == "GpuArrayVariable"
            and args in ((2,), (3,))
            and all(x.broadcastable[args[0] :] or [False])
        ):
            return x.dimshuffle(*range(args[0]))
        return by_reshape(x, *args, **kwargs)

    patches.wrap(sys.modules["theano"].tensor, "flatten", flatten)
    return True
