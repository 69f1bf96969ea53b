"""A stand-in for pygpu and a CUDA context: enough to build and optimise GPU graphs, and nothing that runs them."""

import sys
import types
from typing import Any

import numpy

from ..support.patching import Patches

_INTEGERS = ("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
_TYPECODES = dict(zip(_INTEGERS, range(9)), float32=11, float64=12, complex64=14, complex128=15, float16=23)


class GpuArrayException(Exception):
    pass


class GpuContext:
    kind = b"cuda"
    bin_id = b"compute_70"
    devname = "predicted GPU"
    free_gmem = total_gmem = 16 << 30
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


def array(value: Any, **options: Any) -> GpuArray:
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
            array=array,
            asarray=array,
            abi_version=lambda: (3, 0),
            api_version=lambda: (2, 0),
            get_include=lambda: "",
        )
    return pygpu


PYGPU = _pygpu()


def offer(patches: Patches) -> None:
    """To whoever imports pygpu."""
    patches.set_item(sys.modules, "pygpu", PYGPU)
    patches.set_item(sys.modules, "pygpu.gpuarray", PYGPU.gpuarray)
