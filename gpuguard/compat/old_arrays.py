"""The old backend's arrays, variables and transfers. Theano's optimiser now decides where a value lives."""

from typing import Any, Dict, Optional, Sequence

import numpy
import theano
import theano.tensor as T
from theano.tensor.sharedvar import TensorSharedVariable

from .. import devices
from . import old_pickles
from .old_stand_ins import Formula, become, recognising


@recognising("GpuArray")
class CudaNdarray(object):
    def __new__(cls, array: Any) -> Any:
        return numpy.array(array, "float32")

    @staticmethod
    def zeros(shape: Sequence[int]) -> Any:
        return numpy.zeros(shape, "float32")


def CudaNdarray_unpickler(npa: Any) -> Any:
    return npa


@recognising("GpuArrayType")
class CudaNdarrayType(T.TensorType):
    def __init__(self, broadcastable: Sequence[bool], name: Optional[str] = None, dtype: Optional[str] = None) -> None:
        become(self, T.TensorType("float32", broadcastable, name))

    def __setstate__(self, state: Dict[str, Any]) -> None:
        become(self, T.TensorType("float32", state["broadcastable"], state.get("name")))


@recognising("GpuArrayVariable")
class CudaNdarrayVariable(T.TensorVariable):
    def __setstate__(self, state: Dict[str, Any]) -> None:
        self.__class__ = T.TensorVariable
        old_pickles.restore(self, state)


@recognising("GpuArrayConstant")
class CudaNdarrayConstant(T.TensorConstant):
    def __setstate__(self, state: Dict[str, Any]) -> None:
        self.__class__ = T.TensorConstant
        old_pickles.restore(self, state)


@recognising("GpuArraySharedVariable")
class CudaNdarraySharedVariable(TensorSharedVariable, old_pickles.OldShared):
    def __init__(
        self,
        name: Optional[str],
        type: Any,
        value: Any,
        strict: bool,
        allow_downcast: Any = None,
        container: Any = None,
    ) -> None:
        TensorSharedVariable.__init__(self, name, type, value, strict, allow_downcast, container)
        old_pickles.share_anew(self, self.container.value)

    def __setstate__(self, state: Dict[str, Any]) -> None:
        old_pickles.restore_shared(self, state)


def float32_shared_constructor(
    value: Any,
    name: Optional[str] = None,
    strict: bool = False,
    allow_downcast: Any = None,
    borrow: bool = False,
    broadcastable: Optional[Sequence[bool]] = None,
    target: Optional[str] = "gpu",
) -> Any:
    """The old backend's one target, `gpu`, is wherever `theano.shared` puts an array."""
    options: Dict[str, Any] = {} if target == "gpu" else {"target": target}
    if broadcastable is not None:
        options["broadcastable"] = broadcastable
    return theano.shared(value, name, strict, allow_downcast, borrow=borrow, **options)


def as_cuda_ndarray_variable(x: Any) -> Any:
    return T.as_tensor_variable(x)


def gpu_contiguous(input: Any) -> Any:
    return T.as_tensor_variable(input)


def gpu_from_host(x: Any) -> Any:
    """A real transfer, since programs use it to keep a function's output on the GPU."""
    x = T.as_tensor_variable(x)
    return x.transfer(None) if devices.started() else x


def gpu_alloc(value: Any, *shape: Any) -> Any:
    return T.alloc(T.cast(value, "float32"), *shape)


def gpu_alloc_empty(*shape: Any) -> Any:
    return T.AllocEmpty("float32")(*shape)


@recognising("GpuAllocEmpty")
class GpuAllocEmpty(Formula):
    def _formula(self, *shape: Any) -> Any:
        return gpu_alloc_empty(*shape)


@recognising("GpuFromHost")
class GpuFromHost(Formula):
    def _formula(self, x: Any) -> Any:
        return gpu_from_host(x)


@recognising("HostFromGpu")
class HostFromGpu(Formula):
    def _formula(self, x: Any) -> Any:
        return T.as_tensor_variable(x)


@recognising("GpuContiguous")
class GpuContiguous(Formula):
    def _formula(self, input: Any) -> Any:
        return gpu_contiguous(input)
