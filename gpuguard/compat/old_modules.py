"""The table of old names that are supplied, and the modules made from it. A name's code loads at its first use."""

import importlib
import sys
import types
from typing import Any, Dict, Optional

from ..support.patches import HOOK, Changes, patch
from . import old_callers, old_kernels, old_stand_ins

_TRANSFERS = (
    "as_cuda_ndarray_variable gpu_contiguous host_from_gpu=as_cuda_ndarray_variable "
    "gpu_from_host gpu_alloc gpu_alloc_empty GpuAllocEmpty GpuContiguous GpuFromHost HostFromGpu CudaNdarrayType"
)
_VARIABLES = (
    "CudaNdarrayType CudaNdarrayVariable CudaNdarrayConstant CudaNdarraySharedVariable float32_shared_constructor"
)
_CUDA_NDARRAY = {
    ".old_arrays": "CudaNdarray",
    ".old_device": "mem_info synchronize active_device_name active_device_number",
}

# Each old module lists its names by the module that holds them now. `old=new` renames one, and `old=new()` computes it.
MODULES: Dict[str, Dict[str, str]] = {
    "theano.sandbox.cuda": {
        ".old_arrays": f"{_TRANSFERS} {_VARIABLES} CudaNdarray shared_constructor=float32_shared_constructor",
        ".old_device": "use cuda_available=is_on() cuda_enabled=is_on() dnn_available dnn_version mem_info synchronize "
        "active_device_name active_device_number",
        ".old_ops": "CURAND_RandomStreams",
    },
    "theano.sandbox.cuda.basic_ops": {".old_arrays": _TRANSFERS, "theano.sandbox.cuda": "cuda_ndarray"},
    "theano.sandbox.cuda.blas": {
        ".old_arrays": _TRANSFERS,
        ".old_convolutions": "GpuCorrMM GpuCorrMM_gradInputs GpuCorrMM_gradWeights GpuCorr3dMM",
    },
    "theano.sandbox.cuda.cuda_ndarray": _CUDA_NDARRAY,
    "theano.sandbox.cuda.cuda_ndarray.cuda_ndarray": _CUDA_NDARRAY,
    "theano.sandbox.cuda.dnn": {
        ".old_arrays": _TRANSFERS,
        ".old_convolutions": "dnn_conv dnn_conv3d dnn_gradinput dnn_gradinput3d dnn_gradweight dnn_gradweight3d "
        "GpuDnnConvDesc GpuDnnConv GpuDnnConvGradI GpuDnnConvGradW "
        "GpuDnnConv3d=GpuDnnConv GpuDnnConv3dGradI=GpuDnnConvGradI GpuDnnConv3dGradW=GpuDnnConvGradW",
        ".old_device": "dnn_available dnn_version version=dnn_version",
        ".old_ops": "dnn_batch_normalization_train dnn_batch_normalization_test GpuDnnSoftmax "
        "dnn_pool GpuDnnPool GpuDnnPoolDesc GpuDnnPoolGrad",
    },
    "theano.sandbox.cuda.opt": {
        ".old_arrays": _TRANSFERS,
        "theano.gof": "local_optimizer EquilibriumDB SequenceDB Optimizer",
    },
    "theano.sandbox.cuda.rng_curand": {".old_ops": "CURAND_RandomStreams"},
    "theano.sandbox.cuda.type": {".old_arrays": "CudaNdarrayType CudaNdarray_unpickler"},
    "theano.sandbox.cuda.var": {".old_arrays": _VARIABLES},
    "theano.sandbox.gpuarray.dnn": {
        ".old_convolutions": "dnn_conv dnn_conv3d dnn_gradinput dnn_gradinput3d dnn_gradweight dnn_gradweight3d",
        ".old_ops": "dnn_batch_normalization_train dnn_batch_normalization_test dnn_pool",
    },
    "theano.tensor.signal.downsample": {
        ".old_ops": "max_pool_2d DownsampleFactorMax",
        "theano.tensor.signal.pool": "max_pool_2d_same_size",
    },
    "theano.compat.python2x": {
        "collections": "Counter OrderedDict defaultdict deque",
        "functools": "partial",
        "itertools": "combinations product",
        "six.moves.builtins": "all any",
        "sys": "maxsize",
        "theano.compat": "DictMixin",
    },
}
# Packages that have only moved. An entry in `MODULES` takes precedence.
MOVED = {"theano.sandbox.gpuarray": "theano.gpuarray", "theano.compat.six": "six"}
# Modules of which nothing is supplied. Their names are placeholders, as are the missing ones of `_PARTLY_SUPPLIED`.
_UNPORTED = [
    "theano.sandbox.cuda." + name
    for name in "GpuConv3D GpuConvGrad3D GpuConvTransp3D blocksparse cula elemwise extra_ops fftconv kernel_codegen "
    "neighbours nnet nvcc_compiler opt_util".split()
]
_UNPORTED += ["theano.tensor.nnet." + name for name in ("Conv3D", "ConvGrad3D", "ConvTransp3D")]
_PARTLY_SUPPLIED = ("theano.sandbox.cuda", "theano.tensor.")

_built: Dict[str, "_OldModule"] = {}


class _OldModule(types.ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            public = {each for each in _moved_names(self.__name__) if each[0] != "_"}
            public.update(["GpuOp"] * self.__name__.startswith("theano.sandbox.cuda"))
            return sorted(public.union(_sources(self.__name__)))
        if name == "__file__":  # kept out of `vars`, where it would mark the real old backend
            return __file__
        if name.startswith("__"):
            raise AttributeError(name)
        sources, whole_name = _sources(self.__name__), f"{self.__name__}.{name}"
        use = old_callers.attribute_use(name)
        if use in (old_callers.UNPICKLED, old_callers.PROBED):  # a statement may both probe and unpickle
            from . import old_pickles

            old_pickles.convert_old_graphs.apply()
        if name in sources:
            return _load(self.__name__, *sources[name])
        if whole_name in MODULES:
            return find(whole_name)
        if name in _moved_names(self.__name__):
            return getattr(_moved(self.__name__), name)
        if use == old_callers.UNPICKLED:
            return old_kernels.placeholder(self.__name__, name)
        error = ImportError if use == old_callers.IMPORTED else AttributeError
        # A program that has a fallback for the name does better with that than with a placeholder.
        if use != old_callers.PROBED and self.__name__.startswith(_PARTLY_SUPPLIED):
            if not old_callers.would_catch(error):
                return find(whole_name, True) if whole_name in _UNPORTED else old_kernels.find(self.__name__, name)
        if use == old_callers.READ:
            old_stand_ins.no_equivalent(whole_name, AttributeError)
        raise AttributeError(f"module '{self.__name__}' has no attribute '{name}'")


def find(name: str, or_empty: bool = False) -> Optional[Any]:
    moved = _moved(name)
    if moved and moved.__name__.startswith("six"):
        return moved
    if not (name in MODULES or moved or or_empty or (name in _UNPORTED and not old_callers.would_catch(ImportError))):
        return None
    if name not in _built:
        _built[name] = _OldModule(name)
        _built[name].__path__ = []
    return _built[name]


def lend(changes: Changes, name: str, module: Any) -> None:
    """Register a module as if it had been imported, until the changes are undone."""
    package, _, attribute = name.rpartition(".")
    changes.set_item(sys.modules, name, module)
    if package:
        changes.set(sys.modules[package], attribute, module)


@patch("theano.sandbox", "while a library that needs the old backend is imported", HOOK, "1.0")
def lend_old_backend(changes: Changes, sandbox: Any) -> None:
    """The supplied `theano.sandbox.cuda` counts as imported, for Lasagne's GPU layers and pylearn2."""
    for name in sorted(MODULES):
        if name.startswith("theano.sandbox.cuda"):
            lend(changes, name, find(name))


def _sources(module: str) -> Dict[str, Any]:
    """Map each name of an old module to the module that holds it now, and its name there."""
    rows = MODULES.get(module, {}).items()
    return {each.split("=")[0]: (source, each.split("=")[-1]) for source, names in rows for each in names.split()}


def _load(old_module: str, source: str, name: str) -> Any:
    value = getattr(importlib.import_module(source, __name__.rpartition(".")[0]), name.rstrip("()"))
    if name.endswith("()"):
        return value()
    if source.startswith(".") and value.__module__.startswith("gpuguard") and value.__name__ in _sources(old_module):
        value.__module__ = old_module  # so that a pickle gives the name that the program used
    return value


def _moved(name: str) -> Any:
    for old, new in MOVED.items():
        if (name + ".").startswith(old + "."):
            try:
                return importlib.import_module(new + name[len(old) :])
            except ImportError:
                return None
    return None


def _moved_names(name: str) -> Any:
    return getattr(_moved(name), "__dict__", ())
