"""The old backend's arrays, variables and transfers. Theano's optimiser now decides where a value lives."""

from typing import Any, Callable, Dict, Optional, Sequence

import numpy
import theano
import theano.tensor as T
from theano.tensor.sharedvar import TensorSharedVariable

from .. import devices
from ..support import Tensor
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
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        TensorSharedVariable.__init__(self, *args, **kwargs)
        old_pickles.reshare(self, self.container.value)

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
) -> Tensor:
    """Make a shared variable. The old backend's only target, `gpu`, means wherever `theano.shared` puts it."""
    options: Dict[str, Any] = {} if target == "gpu" else {"target": target}
    if broadcastable is not None:
        options["broadcastable"] = broadcastable
    return theano.shared(value, name, strict, allow_downcast, borrow=borrow, **options)


def as_cuda_ndarray_variable(x: Tensor) -> Tensor:
    return T.as_tensor_variable(x)


def gpu_contiguous(input: Tensor) -> Tensor:
    return T.as_tensor_variable(input)


def gpu_from_host(x: Tensor) -> Tensor:
    """Transfer `x` for real, since programs use this to keep a function's output on the GPU."""
    x = T.as_tensor_variable(x)
    return x.transfer(None) if devices.started() else x


def gpu_alloc(value: Any, *shape: Any) -> Tensor:
    return T.alloc(T.cast(value, "float32"), *shape)


def gpu_alloc_empty(*shape: Any) -> Tensor:
    return T.AllocEmpty("float32")(*shape)


def _op_class(name: str, formula: Callable[..., Tensor]) -> type:
    """Make the stand-in for an op without options, whose counterpart in the new backend has the same name."""
    return recognising(name)(type(name, (Formula,), {"_formula": staticmethod(formula), "__module__": __name__}))


GpuAllocEmpty = _op_class("GpuAllocEmpty", gpu_alloc_empty)
GpuFromHost = _op_class("GpuFromHost", gpu_from_host)
HostFromGpu = _op_class("HostFromGpu", as_cuda_ndarray_variable)
GpuContiguous = _op_class("GpuContiguous", gpu_contiguous)
