"""Load Lasagne's own GPU layers over the supplied names, by answering their checks as the old backend did."""

import types
from typing import Any, Callable

from theano.tensor.nnet.abstract_conv import AbstractConv2d

from ..support import Tensor, imports
from ..support.patches import HOOK, Changes, patch
from . import old_modules
from .old_ops import max_pool_2d

_CUDA_CONVNET = "pylearn2.sandbox.cuda_convnet"


def load_over_old_names(name: str, load: imports.Load) -> None:
    with Changes() as changes:
        old_modules.lend_old_backend.apply(changes)
        answer_as_old_backend.apply(changes)
        load()
    if name.endswith("cuda_convnet"):
        replace_cuda_convnet.apply()


@patch("theano:config,sandbox.cuda theano.gpuarray", "while Lasagne's GPU layers are imported", HOOK, "1.0")
def answer_as_old_backend(changes: Changes, config: Any, cuda: Any, backend: Any) -> None:
    """Lasagne is told that the old backend has started, with cuDNN and pylearn2. The supplied names need none."""
    _mock_cuda_convnet(changes)
    changes.set_flag(config, "device", "gpu")
    changes.set(backend, "pygpu_activated", False)
    changes.set(cuda, "cuda_enabled", True)
    changes.set(cuda.dnn, "dnn_available", lambda: True)


def _mock_cuda_convnet(changes: Changes) -> None:
    """Mock pylearn2's cuda-convnet modules. Lasagne's layers construct their ops, which are then discarded."""
    packages = ["pylearn2", "pylearn2.sandbox", _CUDA_CONVNET]
    for name in packages + [f"{_CUDA_CONVNET}.filter_acts", f"{_CUDA_CONVNET}.pool"]:
        module = types.ModuleType(name)
        vars(module).update(__path__=[], FilterActs=dict, MaxPool=dict)
        old_modules.lend(changes, name, module)


@patch("lasagne.layers.cuda_convnet:MaxPool2DCCLayer,Conv2DCCLayer", "once those layers are imported", HOOK, "1.0")
def replace_cuda_convnet(changes: Changes, pooling: Any, convolution: Any) -> None:
    """Lasagne's cuda-convnet layers use Theano's own ops. They are properties, so no pickle names gpuguard."""

    def with_pylearn2(initialise: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        with Changes() as lent:
            _mock_cuda_convnet(lent)
            initialise(*args, **kwargs)

    changes.wrap(pooling, "__init__", with_pylearn2)
    changes.set(pooling, "pool_op", property(_max_pool, lambda layer, op: None))
    changes.set(convolution, "filter_acts_op", property(_filter_acts, lambda layer, op: None))


def _filter_acts(layer: Any) -> Callable[..., Tensor]:
    stride = layer.stride if isinstance(layer.stride, tuple) else (layer.stride,) * 2
    correlate = AbstractConv2d(None, None, "half" if layer.pad == "same" else layer.pad, stride, filter_flip=False)
    return lambda images, filters: _to_c01b(correlate(_from_c01b(images), _from_c01b(filters)))


def _max_pool(layer: Any) -> Callable[..., Tensor]:
    return lambda images: _to_c01b(max_pool_2d(_from_c01b(images), (layer.pool_size,) * 2, False, (layer.stride,) * 2))


def _from_c01b(x: Tensor) -> Tensor:
    return x.dimshuffle(3, 0, 1, 2)


def _to_c01b(x: Tensor) -> Tensor:
    return x.dimshuffle(1, 2, 3, 0)
