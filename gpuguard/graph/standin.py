"""A stand-in for pygpu and a CUDA context: enough to build and optimise GPU graphs, and nothing that runs them."""

import sys
import types
from typing import Any, Dict, List, Optional

import numpy

from .. import theanos
from ..patching import Patches

_TYPECODES = {
    "bool": 0,
    "int8": 1,
    "uint8": 2,
    "int16": 3,
    "uint16": 4,
    "int32": 5,
    "uint32": 6,
    "int64": 7,
    "uint64": 8,
    "float32": 11,
    "float64": 12,
    "complex64": 14,
    "complex128": 15,
    "float16": 23,
}
_CUDNN_VERSION = 7605  # the newest that Theano supports in full


class GpuArrayException(Exception):
    pass


class GpuContext:
    kind = b"cuda"
    bin_id = b"compute_70"
    devname = "predicted GPU"
    cudnn_handle_param = None


class GpuArray(numpy.ndarray):
    context = GpuContext()

    @property
    def typecode(self) -> int:
        return dtype_to_typecode(self.dtype)


def dtype_to_typecode(dtype: Any) -> int:
    if str(numpy.dtype(dtype)) not in _TYPECODES:
        raise GpuArrayException(f"no GPU type for {dtype}")
    return _TYPECODES[str(numpy.dtype(dtype))]


def _array(value: Any, **options: Any) -> GpuArray:
    return numpy.asarray(value).view(GpuArray)


def _pygpu() -> Any:
    pygpu: Any = types.ModuleType("pygpu")
    pygpu.gpuarray = types.ModuleType("pygpu.gpuarray")
    for module in (pygpu, pygpu.gpuarray):
        vars(module).update(
            GpuArray=GpuArray,
            GpuContext=GpuContext,
            GpuArrayException=GpuArrayException,
            SIZE=25,
            SSIZE=26,
            dtype_to_typecode=dtype_to_typecode,
            dtype_to_ctype=lambda dtype: f"ga_{numpy.dtype(dtype)}",
            array=_array,
            asarray=_array,
            abi_version=lambda: (3, 0),
            api_version=lambda: (2, 0),
            get_include=lambda: "",
        )
    return pygpu


PYGPU = _pygpu()


def install(patches: Patches, context_names: List[Optional[str]], cudnn: Any) -> None:
    """Make Theano's new backend believe that it has started. `cudnn()` answers whether cuDNN is there."""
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
    for context_name in set(context_names) | set(backend.type.list_contexts()):
        patches.set_item(backend.type._context_reg, context_name, GpuArray.context)

    def dnn_present() -> bool:
        return cudnn()

    vars(dnn_present).update(avail=None, msg="this prediction assumes no cuDNN")
    patches.set(backend.dnn, "dnn_present", dnn_present)
    patches.set(backend.dnn.version, "v", _CUDNN_VERSION)
    patches.set(backend.dnn.dnn_available, "msg", None)
    theanos.skip_cudnn_convolutions(patches)
    _fold_without_gpu(patches, theano.tensor.opt.constant_folding)


def offer_pygpu(patches: Patches) -> None:
    """For a program's own `import pygpu`, and the names that Theano exports only when it has one."""
    backend = sys.modules["theano.gpuarray"]
    if backend.pygpu is None:
        patches.set_item(sys.modules, "pygpu", PYGPU)
        patches.set_item(sys.modules, "pygpu.gpuarray", PYGPU.gpuarray)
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
            return [kind.Constant(kind, _array(node.inputs[0].data))]
        if type(node.op).__name__ == "HostFromGpu":
            kind = node.outputs[0].type
            return [kind.Constant(kind, numpy.array(node.inputs[0].data))]
        return not any(theanos.is_gpu_type(each.type) for each in node.inputs + node.outputs) and fold(node)

    patches.set(folding, "transform", transform)
