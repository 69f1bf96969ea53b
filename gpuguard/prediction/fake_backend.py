"""Make Theano's new backend believe that it has started, with the rewrites of a real start."""

import sys
from typing import Any, Callable, Dict, List

import numpy

from ..backends import cudnn, graphs
from ..policy import start_record
from ..rewrites.table import REWRITES
from ..support.patching import Patches
from . import fake_pygpu
from .fake_pygpu import PYGPU


def install(patches: Patches, context_names: List[str], has_cudnn: Callable[[], bool]) -> None:
    import theano.gpuarray

    backend = theano.gpuarray
    for name, module in list(sys.modules.items()):
        if name.startswith("theano.gpuarray.") and module is not None:
            patches.set(module, "pygpu", PYGPU)
            if getattr(module, "gpuarray", None) is not backend:
                patches.set(module, "gpuarray", PYGPU.gpuarray)
    for name in ("dtype_to_typecode", "dtype_to_ctype"):
        patches.set(backend.elemwise, name, getattr(PYGPU, name))
    patches.set(backend, "pygpu_activated", True)
    for context_name in {None} | set(context_names) | set(backend.type.list_contexts()):
        patches.set_item(backend.type._context_reg, context_name, PYGPU.GpuArray.context)

    def dnn_present() -> bool:
        return has_cudnn()

    vars(dnn_present).update(avail=None, msg="this prediction assumes no cuDNN")
    patches.set(backend.dnn, "dnn_present", dnn_present)
    patches.set(backend.dnn.version, "v", cudnn.NEWEST_IN_FULL)
    patches.set(backend.dnn.dnn_available, "msg", None)
    for rewrite, _, _ in REWRITES if start_record.has_repairs() else ():
        rewrite(patches, cudnn.LOST_CONVOLUTIONS)
    _fold_without_gpu(patches, theano.tensor.opt.constant_folding)


def offer_pygpu(patches: Patches) -> None:
    """For a program's own `import pygpu`, and the names that Theano exports only when it has one."""
    backend = sys.modules["theano.gpuarray"]
    if backend.pygpu is None:
        fake_pygpu.offer(patches)
        patches.set(backend, "pygpu", PYGPU)
        exports: Dict[Any, str] = {
            backend.basic_ops: "GpuAlloc GpuAllocEmpty GpuContiguous GpuEye GpuFromHost GpuJoin GpuReshape GpuSplit "
            "HostFromGpu host_from_gpu",
            backend.elemwise: "GpuElemwise",
            backend.subtensor: "GpuSubtensor GpuIncSubtensor GpuAdvancedIncSubtensor1",
        }
        for module, names in exports.items():
            for name in names.split():
                patches.set(backend, name, getattr(module, name))


def _fold_without_gpu(patches: Patches, folding: Any) -> None:
    fold = folding.transform

    def transform(node: Any) -> Any:
        if not all(hasattr(variable, "data") for variable in node.inputs):
            return False
        if type(node.op).__name__ == "GpuFromHost":
            kind = node.outputs[0].type
            return [kind.Constant(kind, PYGPU.array(node.inputs[0].data))]
        if type(node.op).__name__ == "HostFromGpu":
            kind = node.outputs[0].type
            return [kind.Constant(kind, numpy.array(node.inputs[0].data))]
        return not any(graphs.is_gpu_type(each.type) for each in node.inputs + node.outputs) and fold(node)

    patches.set(folding, "transform", transform)
