"""Imitate the old backend's classes with Theano's own objects, and refuse the names that have no equivalent."""

import re
import sys
from typing import Any, Callable, List, Optional, Tuple

import theano

from .. import enforcement, settings
from ..findings import ERROR, Finding
from ..machine.messages.programs import USE_CONV3D
from ..support import Apply, Tensor, frames
from . import old_callers

# fmt: off
# For a name that is not supplied: a pattern, why, and the cure. The first row that matches is taken.
_NO_EQUIVALENT: List[Tuple[str, str, str]] = [
    (r"^pylearn2\.sandbox\.cuda_convnet", "its kernels are written for the old backend's arrays",
     "use `lasagne.layers.cuda_convnet`, which gpuguard supplies, or `theano.tensor.nnet.conv2d` with\n"
     "`filter_flip=False`, on arrays shuffled from c01b to bc01"),
    (r"pycuda|gnumpy|cudamat", "it shares the old backend's arrays with another CUDA library",
     "write that work with Theano's ops, or as a kernel of a `theano.gpuarray.basic_ops.GpuKernelBase`"),
    (r"\.(GpuOp|nvcc_compiler)\b", "it serves ops whose CUDA code is written for the old backend's arrays",
     "write the op with Theano's own, or port its kernel to `theano.gpuarray.basic_ops.GpuKernelBase`"),
    (r"\.Conv(Grad|Transp)?3D\b", "Theano 1.0 removed its first 3-D convolution", USE_CONV3D),
    (r"\.downsample\.", "gpuguard supplies only part of that module",
     "use `theano.tensor.signal.pool.pool_2d`, and `theano.grad` for its gradient"),
    (r"^theano\.compat\.", "gpuguard supplies only part of that module", "take it from Python's own library"),
    (r"", "gpuguard supplies only part of the old backend",
     "use the op of `theano.tensor` that does the same, which Theano moves to the GPU; or look in `theano.gpuarray`"),
]
# fmt: on


class Formula(object):
    """Stands in for an op: a call builds the same value from other ops. It has the attributes that the op pickled."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        _refuse_overrides(cls, [name for name in _users_methods(cls) if name == "grad" or hasattr(theano.Op, name)])
        return object.__new__(cls)

    def make_node(self, *inputs: Any, **by_name: Any) -> Apply:
        return self(*inputs, **by_name).owner

    def __call__(self, *inputs: Any, **by_name: Any) -> Any:
        as_list = by_name.pop("return_list", False)
        result = self._formula(*inputs, **by_name)
        return [result] if as_list else result

    _formula: Callable[..., Tensor]  # its parameters are those of the old op's `make_node`


class Descriptor(object):
    """Stands in for the variable of a cuDNN descriptor, whose options programs read from `owner.op`."""

    def __init__(self, op: Any) -> None:
        self.owner, self.op = self, op


def become(stand_in: Any, real: Any) -> None:
    """Turn a stand-in into the real object in place, since the unpickler may have handed it out already."""
    _refuse_overrides(type(stand_in), _users_methods(type(stand_in)))
    stand_in.__class__, stand_in.__dict__ = type(real), vars(real)


def recognising(class_name: str) -> Callable[[Any], Any]:
    """Make a class decorator, so that `isinstance` accepts objects of the new backend's class with this name."""

    def is_instance(cls: type, value: Any) -> bool:
        return type(value).__name__ == class_name

    def decorate(cls: Any) -> Any:
        metaclass = type("Recognising", (type(cls),), {"__instancecheck__": is_instance})
        return metaclass(cls.__name__, (cls,), {"__module__": cls.__module__})

    return decorate


def _users_methods(cls: type) -> List[str]:
    users = [each for each in cls.__mro__ if each.__module__.partition(".")[0] not in ("theano", "gpuguard")]
    return sorted({name for each in users for name in vars(each) if name[0] != "_" and callable(getattr(each, name))})


def _refuse_overrides(cls: type, methods: List[str]) -> None:
    """Refuse a subclass whose methods would never be called. Ignoring its `grad` would give other numbers."""
    if methods:
        message = f"`{cls.__name__}` defines `{'`, `'.join(methods)}` on a class that Theano has removed"
        why = "gpuguard imitates that class with Theano's other ones, which would never call this code"
        cure = "call the old class from a function, in place of the subclass; for a gradient of your own, wrap the\n"
        cure += "result in `theano.OpFromGraph(inputs, [result], inline=True, grad_overrides=grad)`"
        fail(Finding("old-backend-import", ERROR, message, why, cure), TypeError)


def no_equivalent(name: str, kind: type, subclass: Optional[type] = None) -> None:
    """Raise a `kind` for a name that is not supplied. A program that catches it has a fallback, and is not warned."""
    users = [frame.f_globals.get("__name__", "") for frame in frames.outwards(sys._getframe())]
    users += [subclass.__module__] if subclass else []
    subject = ([name] + [each for each in users if each.startswith("pylearn2.sandbox.cuda_convnet.")])[-1]
    why, cure = next(row[1:] for row in _NO_EQUIVALENT if re.search(row[0], subject))
    message = f"`{subclass.__name__}` is built on `{name}`, which" if subclass else f"`{name}`"
    fail(Finding("old-backend-import", ERROR, message + " does not exist on Theano 1.0", why, cure), kind)


def fail(finding: Finding, kind: type) -> None:
    finding.file, finding.line, finding.source = frames.caller()
    if settings.current().level != "off":
        enforcement.enforce_failure(finding, settings.current(), kind, warns=not old_callers.would_catch(kind))
    raise kind(finding.message)
