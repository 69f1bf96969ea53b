"""Names that libraries still import, and that Theano or Python has removed."""

import collections
import importlib
import os
import sys
import types
import warnings
from typing import Any, Callable, Dict

from ..backends import installs
from ..support import imports
from ..support.patching import Patches
from ..support.versions import version_tuple


def _named(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


# Each gives a module, or the names for a new one.
_MODULES: Dict[str, Callable[[], Any]] = {
    "theano.tensor.signal.downsample": lambda: {"max_pool_2d": _named("theano.tensor.signal.pool", "pool_2d")},
    "theano.compat.six": lambda: sys.modules["six"],
    "theano.compat.six.moves": lambda: _named("six", "moves"),
    "theano.sandbox.cuda": lambda: {"__path__": [], "cuda_available": False, "cuda_enabled": False},
    "theano.sandbox.cuda.type": lambda: {"CudaNdarrayType": _named("theano.gpuarray", "GpuArrayType")},
}


def _supply(patches: Patches, *names: str) -> None:
    for name in names:
        contents = module = _MODULES[name]()
        if isinstance(contents, dict):
            module = types.ModuleType(name)
            vars(module).update(contents)
        imports.supply(name, module)
        patches.on_undo(imports.withdraw, name)
        importlib.import_module(name)  # it may be reached as an attribute


def _theano_lacks(*parts: str) -> bool:
    return not os.path.exists(os.path.join(sys.modules["theano"].__path__[0], *parts))


def restore_downsample(during_import: Patches) -> bool:
    lasagne = version_tuple(installs.package_version(sys.modules["lasagne"].__path__[0], "__init__.py"))
    name = "theano.tensor.signal.downsample"
    if lasagne >= (0, 2) or name in sys.modules or not _theano_lacks("tensor", "signal", "downsample.py"):
        return False
    _supply(Patches(), name)
    outdated = "DEPRECATION: the '(ds|st|padding)' parameter|The `image_shape` keyword"
    warnings.filterwarnings("ignore", outdated, module="lasagne")
    return True


def restore_collections(during_import: Patches) -> bool:
    if sys.version_info < (3, 10) or "Iterable" in vars(collections):
        return False
    vars(collections).update((name, _named("collections.abc", name)) for name in ("Iterable", "Mapping"))
    return True


def restore_six(during_import: Patches) -> bool:
    if hasattr(sys.modules["theano.compat"], "six") or not _theano_lacks("compat", "six.py"):
        return False
    _supply(Patches(), "theano.compat.six", "theano.compat.six.moves")
    return True


def lend_gpu_type(during_import: Patches) -> bool:
    """pylearn2 imports the old backend's array type only to recognise GPU variables with `isinstance`."""
    if not _theano_lacks("sandbox", "cuda", "cuda_ndarray.cu"):
        return False
    _supply(during_import, "theano.sandbox.cuda", "theano.sandbox.cuda.type")
    return True
