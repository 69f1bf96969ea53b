"""On Theano 1.0, answer an import of the old backend with the line and the equivalent."""

import functools
import linecache
import re
import sys
from typing import List

from ..findings import Finding
from ..policy import enforcement, settings
from ..rules import ERROR
from ..support import frames, imports
from ..support.compat import caused_by

_LAYERS = "use `lasagne.layers.Conv2DLayer` and `MaxPool2DLayer`, which run on the GPU through `theano.gpuarray`"
_EQUIVALENTS = [
    (r"\bdnn\b|\bdnn_\w+", "`theano.gpuarray.dnn`; with cuDNN 8 or newer, `theano.tensor.nnet.conv2d` for `dnn_conv`"),
    (r"\bbasic_ops\b", "`theano.gpuarray.basic_ops`"),
    (r"\bblas\b", "`theano.gpuarray.blas`"),
    (r"\brng_curand\b", "`theano.sandbox.rng_mrg.MRG_RandomStreams`"),
    (r"\bcuda_(available|enabled)\b", "`theano.gpuarray.pygpu_activated`"),
    (r"\buse\b", "`gpuguard.configure(device=...)` in place of `use`"),
    (r"\bCudaNdarrayType\b", "`theano.gpuarray.GpuArrayType`"),
    (r"\bCudaNdarray\b", "`pygpu.gpuarray.GpuArray`"),
    (r"\bCudaNdarraySharedVariable\b", "`theano.gpuarray.GpuArraySharedVariable`"),
    (r"\bas_cuda_ndarray_variable\b", "`as_gpuarray_variable(x, None)` for `as_cuda_ndarray_variable(x)`"),
    (r"\bgpu_from_host\b", "`GpuFromHost(None)` for `gpu_from_host`"),
    (r"\bgpu_alloc_empty\b", '`GpuAllocEmpty("float32", None)` for `gpu_alloc_empty`'),
]


def install() -> None:
    for name in ("theano.sandbox.cuda", "lasagne.layers.cuda_convnet"):
        imports.around(name, functools.partial(_refuse, name))


def _refuse(name: str, load: imports.Load) -> None:
    """It always ends in an ImportError, and says nothing within a `try`, so that a fallback works as it was meant."""
    if settings.current().level == "off" or imports.is_supplied(name):
        return load()
    place, stack = frames.caller(), frames.outwards(sys._getframe())
    layers = [frame.f_globals["__name__"] for frame in stack if frames.in_package(frame.f_code.co_filename, "lasagne")]
    if layers or name.startswith("lasagne"):
        message = f"`{(layers or [name])[0]}` needs `theano.sandbox.cuda`, which Theano 1.0 removed"
        cure = _LAYERS
    else:
        message = "this imports `theano.sandbox.cuda`, which Theano 1.0 removed"
        cure = "use " + "\nand ".join(_equivalents(place))
    why = "`theano.gpuarray` has replaced the old backend"
    finding = Finding("old-backend-import", ERROR, message, why, cure, at=place)
    enforcement.enforce_failure(finding, settings.current(), ImportError, warns=not frames.is_in_try(place))
    try:
        load()
    except Exception as error:  # Theano's own is a `SkipTest`
        raise caused_by(ImportError(message), error)


def _equivalents(place: frames.Place) -> List[str]:
    statement, line = place.source, place.line
    while statement.count("(") > statement.count(")") and linecache.getline(place.file, line + 1):
        line += 1
        statement += linecache.getline(place.file, line)
    return [cure for pattern, cure in _EQUIVALENTS if re.search(pattern, statement)] or ["`theano.gpuarray`"]
