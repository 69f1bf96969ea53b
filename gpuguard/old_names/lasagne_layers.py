"""Load Lasagne's own GPU layers over the supplied names, by answering their checks as the old backend did."""

import importlib
import sys
import types
from typing import Any, Callable, Dict

import theano
from theano.tensor.nnet.abstract_conv import AbstractConv2d

from ..support import imports
from ..support.patching import Patches, wrap
from . import modules
from .pooling import max_pool_2d

_CUDA_CONVNET = "pylearn2.sandbox.cuda_convnet"


def load_over_old_names(name: str, load: imports.Load) -> None:
    backend = importlib.import_module("theano.gpuarray")
    with Patches() as patches:
        modules.lend_old_backend(patches)
        _lend_cuda_convnet(patches)
        patches.set(vars(type(theano.config))["device"], "val", "gpu")
        patches.set(backend, "pygpu_activated", False)
        patches.set(theano.sandbox.cuda, "cuda_enabled", True)
        patches.set(theano.sandbox.cuda.dnn, "dnn_available", lambda: True)  # the supplied names need no cuDNN
        load()
    if name.endswith("cuda_convnet"):
        _replace_cuda_convnets_ops(sys.modules[name])


def _lend_cuda_convnet(patches: Patches) -> None:
    """Its ops are made, and dropped."""
    contents: Dict[str, Any] = {"__path__": [], "FilterActs": dict, "MaxPool": dict}
    for name in (
        "pylearn2",
        "pylearn2.sandbox",
        _CUDA_CONVNET,
        f"{_CUDA_CONVNET}.filter_acts",
        f"{_CUDA_CONVNET}.pool",
    ):
        module = types.ModuleType(name)
        vars(module).update(contents)
        modules.lend(patches, name, module)


def _replace_cuda_convnets_ops(layers: Any) -> None:
    """By properties, so that a pickled layer holds nothing of gpuguard's."""

    def with_pylearn2(initialise: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        with Patches() as patches:
            _lend_cuda_convnet(patches)
            initialise(*args, **kwargs)

    wrap(layers.MaxPool2DCCLayer, "__init__", with_pylearn2)
    layers.MaxPool2DCCLayer.pool_op = property(_max_pool, lambda layer, op: None)
    layers.Conv2DCCLayer.filter_acts_op = property(_filter_acts, lambda layer, op: None)


def _filter_acts(layer: Any) -> Callable[..., Any]:
    stride = layer.stride if isinstance(layer.stride, tuple) else (layer.stride,) * 2
    correlate = AbstractConv2d(None, None, "half" if layer.pad == "same" else layer.pad, stride, filter_flip=False)
    return lambda images, filters: _to_c01b(correlate(_from_c01b(images), _from_c01b(filters)))


def _max_pool(layer: Any) -> Callable[..., Any]:
    return lambda images: _to_c01b(max_pool_2d(_from_c01b(images), (layer.pool_size,) * 2, False, (layer.stride,) * 2))


def _from_c01b(x: Any) -> Any:
    return x.dimshuffle(3, 0, 1, 2)


def _to_c01b(x: Any) -> Any:
    return x.dimshuffle(1, 2, 3, 0)
