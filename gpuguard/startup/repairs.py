"""Repairs, in this process only. Each has one safe cure, and none changes what a working program computes."""

import collections
import logging
import os
import sys
import types
import warnings
from typing import Any, Dict

from .. import imports, policy, theanos
from ..findings import NOTE, Finding
from ..patching import Patches
from ..system.config import Configuration
from .state import state


def _note(message: str, why: str) -> None:
    finding = Finding("repair", NOTE, message, why)
    state.findings.append(finding)
    policy.logger.info("%s", finding)


class _Without(logging.Filter):
    def __init__(self, text: str) -> None:
        logging.Filter.__init__(self)
        self._text = text

    def filter(self, record: logging.LogRecord) -> bool:
        return self._text not in record.getMessage()


def before_theano(config: Configuration, backend: str, flags: Dict[str, str]) -> None:
    import numpy

    release = theanos.version_tuple(numpy.__version__)
    if release >= (1, 24):
        # Without `complex`, Theano imports, but quietly stops recognising constants.
        for builtin in (bool, complex):
            vars(numpy).setdefault(builtin.__name__, builtin)
        _note("`numpy.bool` and `numpy.complex` were put back", "NumPy 1.24 removed them, and Theano uses both")
    if release >= (1, 22) and "blas.ldflags" not in config.settings and not hasattr(numpy.__config__, "blas_opt_info"):
        flags["blas.ldflags"] = ""
        logging.getLogger("theano.tensor.blas").addFilter(_Without("Using NumPy C-API based implementation"))
        _note(
            "`blas.ldflags` was set to nothing, so the CPU uses NumPy's BLAS",
            "Theano's default reads `blas_opt_info`, which NumPy 1.22 removed",
        )
    if backend == theanos.OLD:
        from ..system import cudnn

        if cudnn.stops_old_backend(config):
            flags["dnn.enabled"] = "False"
            _note("cuDNN was turned off", "none of the old backend's cuDNN ops compiles against cuDNN 8 or newer")
    if os.environ.pop("THEANO_GPU_IS_ALREADY_ACTIVE", None):
        _note(
            "THEANO_GPU_IS_ALREADY_ACTIVE, inherited from the parent process, was dropped",
            "it guards against `fork`, but would put this new process on the CPU",
        )
    # Theano's advice in these is wrong, or cannot be followed.
    warnings.filterwarnings("ignore", "Your cuDNN version is more recent than Theano")
    warnings.filterwarnings("ignore", "pkg_resources is deprecated", module="theano")


def after_theano(install: theanos.Install) -> None:
    if not theanos.scan_extension_compiles(install):
        sys.modules.setdefault("theano.scan_module.scan_perform_ext", None)  # type: ignore[arg-type]
        _note(
            "scan loops in Python; the body of the loop is compiled as usual",
            "the Cython output that Theano ships for scan does not compile on this Python",
        )
    if (theanos.cudnn_version() or 0) >= 8000:
        theanos.skip_cudnn_convolutions(Patches())
        state.skips_cudnn_convolutions = True
        _note(
            f"convolutions use cuBLAS instead of {state.cudnn_in_words()}; the rest of cuDNN is still used",
            "cuDNN 8 removed functions that Theano's cuDNN convolutions call",
        )
    _before("lasagne.layers.pool", _restore_downsample)
    _before("keras.callbacks", _restore_collections)
    _before("pylearn2.utils", _restore_six)
    if not install.has_old_backend:
        imports.around("pylearn2.space", _lend_gpu_type)


def _before(name: str, repair: Any) -> None:
    def handler(load: imports.Load) -> None:
        repair()
        load()

    imports.around(name, handler)


def _restore_downsample() -> None:
    signal = __import__("theano.tensor.signal.pool", fromlist=["pool_2d"])
    package, name = sys.modules["theano.tensor.signal"], "theano.tensor.signal.downsample"
    is_old = theanos.version_tuple(_lasagne_version()) < (0, 2)
    if is_old and name not in sys.modules and not os.path.exists(os.path.join(package.__path__[0], "downsample.py")):
        module = sys.modules[name] = vars(package)["downsample"] = types.ModuleType(name)
        vars(module)["max_pool_2d"] = signal.pool_2d
        warnings.filterwarnings(
            "ignore", "DEPRECATION: the '(ds|st|padding)' parameter|The `image_shape` keyword", module="lasagne"
        )
        _note("`theano.tensor.signal.downsample` was put back", "Theano 0.9 removed it, and Lasagne 0.1 imports it")


def _lasagne_version() -> str:
    return theanos.package_version(os.path.dirname(sys.modules["lasagne"].__file__ or ""), "__init__.py")


def _restore_collections() -> None:
    if "Iterable" not in vars(collections) and sys.version_info >= (3, 10):
        abstract = __import__("collections.abc").abc
        vars(collections).update(Iterable=abstract.Iterable, Mapping=abstract.Mapping)
        _note(
            "`collections.Iterable` and `collections.Mapping` were put back",
            "Python 3.10 removed them, and Keras 2.3 uses both",
        )


def _restore_six() -> None:
    compat, original = sys.modules["theano.compat"], sys.modules["six"]
    if not hasattr(compat, "six") and not os.path.exists(os.path.join(compat.__path__[0], "six.py")):
        vars(compat)["six"] = sys.modules["theano.compat.six"] = original
        sys.modules["theano.compat.six.moves"] = original.moves
        _note("`theano.compat.six` was put back", "Theano removed its copy of six, and pylearn2 imports it")


def _lend_gpu_type(load: imports.Load) -> None:
    """pylearn2 imports the old backend's array type only to recognise GPU variables with `isinstance`."""
    import theano.gpuarray

    package, module = types.ModuleType("theano.sandbox.cuda"), types.ModuleType("theano.sandbox.cuda.type")
    vars(package).update(__path__=[], type=module, cuda_available=False, cuda_enabled=False)
    vars(module)["CudaNdarrayType"] = theano.gpuarray.GpuArrayType
    with Patches() as patches:
        for each in (package, module):
            patches.set_item(sys.modules, each.__name__, each)
        load()
    _note("pylearn2 was given `GpuArrayType` for `CudaNdarrayType`", "Theano 1.0 removed the old backend")
