"""Compute in float32 where a GPU op has no code for float16, or would add up in it."""

import sys
from typing import Any

from ..backends import passes
from ..support.patching import Patches
from ..support.versions import Version

# fmt: off
_OPS = {"GpuGemmBatch", "GpuDnnBatchNorm", "GpuDnnBatchNormGrad", "GpuDnnBatchNormInference", "GpuDnnReduction",
        "GpuPool", "GpuMaxPoolGrad", "GpuAveragePoolGrad", "GpuDownsampleFactorMaxGradGrad", "GpuMaxPoolRop",
        "GpuCorrMM", "GpuCorrMM_gradWeights", "GpuCorrMM_gradInputs", "GpuImages2Neibs",
        "GpuCorr3dMM", "GpuCorr3dMM_gradWeights", "GpuCorr3dMM_gradInputs"}
# fmt: on


def widen(patches: Patches, cudnn_release: Version) -> bool:
    optimizer = sys.modules["theano"].gof.local_optimizer(None)(local_widen_float16)
    passes.add_once(patches, "local_widen_float16", optimizer, passes.AFTER + 1)  # after the other rewrites
    return True


def local_widen_float16(node: Any) -> Any:
    op, name = node.op, type(node.op).__name__
    if name not in _OPS or node.inputs[0].dtype != "float16":
        return None
    inputs = [_cast(each, "float32") if each.dtype == "float16" else each for each in node.inputs]
    if name == "GpuDnnReduction":
        op = type(op)(op.red_op, op.axis, "float32", "float32", op.return_indices)
    elif name.startswith("GpuCorr") and inputs[2:]:
        inputs[2:] = [inputs[2:]]  # a gradient's shape is one argument
    return [_cast(new, old.dtype) for new, old in zip(op(*inputs, return_list=True), node.outputs)]


def _cast(x: Any, dtype: str) -> Any:
    theano = sys.modules["theano"]
    cast = theano.gpuarray.elemwise.GpuElemwise(theano.scalar.Cast(theano.scalar.Scalar(dtype)))
    return x if x.dtype == dtype else cast(x)
