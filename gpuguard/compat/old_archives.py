"""The old backend's way to put GPU arrays into a `pkl_utils` archive: as plain `.npy` files, for `numpy.load` too."""

import abc
from typing import Any, Callable, Optional

import numpy
import theano

_KIND = "moved_to_gpu"  # the old backend's own `cuda_ndarray` is loaded as NumPy's, for its shared variable to place


def old_class(pkl_utils: Any) -> type:
    def persist(self: Any, obj: Any) -> Optional[str]:
        if type(obj).__name__ != "GpuArray":
            return pkl_utils.PersistentNdarrayID.__call__(self, obj)
        if obj.context is not theano.gpuarray.type._context_reg.get(None):  # only Theano's form names a context
            return vars(pkl_utils.PersistentGpuArrayID)["__call__"](self, obj)
        if id(obj) not in self.seen:
            name = self._resolve_name(obj)
            pkl_utils.zipadd(lambda file: numpy.lib.format.write_array(file, numpy.asarray(obj)), self.zip_file, name)
            self.seen[id(obj)] = f"{_KIND}.{name}"
        return self.seen[id(obj)]

    members = {"__call__": persist, "__module__": pkl_utils.__name__}
    made = abc.ABCMeta("PersistentCudaNdarrayID", (pkl_utils.PersistentNdarrayID,), members)
    made.register(pkl_utils.PersistentSharedVariableID)  # once its subclass; Python 2 checks that of a method's `self`
    return made


def load(original: Callable[..., Any], loader: Any, identifier: str) -> Any:
    value, (kind, name) = original(loader, identifier), identifier.split(".")
    if kind == _KIND and type(value) is numpy.ndarray and not theano.config.experimental.unpickle_gpu_on_cpu:
        value = loader.cache[name] = theano.gpuarray.pygpu.array(value, context=theano.gpuarray.get_context(None))
    return value
