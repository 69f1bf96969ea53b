"""The one place that knows how Theano's versions differ."""

import contextlib
import io
import os
import re
import sys
import time
from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Tuple

from . import imports
from .compat import native
from .patching import Patches

OLD, NEW = "old", "new"
GPU_TYPES = ("GpuArrayType", "CudaNdarrayType")

# The passes that `use()` tags to move work to the GPU, and with which tags.
_GPU_PASSES = {
    NEW: [("gpuarray_opt", "fast_run"), ("gpuarray_opt", "fast_compile"), ("gpua_scanOp_make_inplace", "fast_run")],
    OLD: [
        ("gpu_opt", "fast_run"),
        ("gpu_opt", "fast_compile"),
        ("gpu_after_fusion", "fast_run"),
        ("gpu_scanOp_make_inplace", "fast_run"),
    ],
}
_CUDNN_CONVOLUTION_PASSES = (
    "local_abstractconv_cudnn",
    "local_abstractconv_gw_cudnn",
    "local_abstractconv_gi_cudnn",
    "local_abstractconv_cudnn_alt",
    "local_abstractconv3d_cudnn_alt",
)
# The pygpu series that each Theano accepts. Theano 0.8 predates every release.
PYGPU_SERIES = {(0, 9): (0, 6), (1, 0): (0, 7)}


class Install(NamedTuple):
    path: str
    version: str
    series: Tuple[int, int]
    is_fork: bool
    has_old_backend: bool
    has_new_backend: bool  # one that a released pygpu can start


class Backend(NamedTuple):
    name: str
    device: str
    model: str


def version_tuple(text: str) -> Tuple[int, ...]:
    numbers = re.match(r"\d+(\.\d+)*", text)
    return tuple(int(part) for part in numbers.group().split(".")) if numbers else ()


def _source(folder: str, name: str) -> str:
    try:
        with io.open(os.path.join(folder, name), "rb") as file:
            return native(file.read())
    except EnvironmentError:
        return ""


def package_version(folder: str, *files: str) -> str:
    """A package's version, from the first of these files that spells it out."""
    for name in files:
        found = re.search(
            r"""(?m)^(?: "version":|(?:short_|full|__)?version_* =) ["'](\d[^"']*)""", _source(folder, name)
        )
        if found:
            return found.group(1)
    return "unknown"


def locate() -> Optional[Install]:
    """The Theano that `import theano` finds. It is not imported."""
    loaded = getattr(sys.modules.get("theano"), "__file__", None)
    path = os.path.dirname(os.path.abspath(loaded)) if loaded else imports.location("theano")
    if path is None:
        return None

    def has(*parts: str) -> bool:
        return os.path.exists(os.path.join(path, *parts))

    version = package_version(path, "generated_version.py", "_version.py")
    series = (1, 0) if not has("sandbox", "cuda", "cuda_ndarray.cu") else (0, 9) if has("gpuarray") else (0, 8)
    is_fork = version_tuple(version) > (1, 0, 5) or has("compile", "function", "types.py")
    return Install(path, version, series, is_fork, series < (1, 0), series in PYGPU_SERIES)


def options(install: Install) -> Dict[str, str]:
    """Each option's name, with the source text that declares it."""
    declarations = _source(install.path, "configdefaults.py").split("AddConfigVar(")[1:]
    names = [re.match(r"""\s*["']([\w.]+)["']""", text) for text in declarations]
    return {name.group(1): text.split("\n\n")[0] for name, text in zip(names, declarations) if name}


def scan_extension_compiles(install: Install) -> bool:
    """Scan ships Cython output, which each later Python broke."""
    first_broken = (3, 11) if version_tuple(install.version) >= (1, 0, 5) else (3, 7)
    return sys.version_info < first_broken


def backend_of(device: str) -> str:
    return OLD if device.startswith("gpu") else NEW


def gpuarray() -> Any:
    """The new backend's package, if it is imported."""
    return sys.modules.get("theano.gpuarray") or sys.modules.get("theano.sandbox.gpuarray")


def _is_tagged(name: str, tag: str) -> bool:
    database = sys.modules["theano.compile"].optdb
    return name in database._names and database[name] in database.__db__[tag]


def active_backend() -> Optional[Backend]:
    """The backend that really takes work. `config.device` goes on naming one that failed."""
    old = sys.modules.get("theano.sandbox.cuda")
    if old and getattr(old, "cuda_enabled", False) and old.use.device_number is not None:
        return Backend(OLD, f"gpu{old.use.device_number}", native(old.active_device_name()))
    new = gpuarray()
    if new and new.init_dev.devmap and _is_tagged("gpuarray_opt", "fast_run"):
        contexts = sorted(new.init_dev.devmap.items())
        models = sorted({native(context.devname).strip() for _, context in contexts})
        return Backend(NEW, ", ".join(device for device, _ in contexts), ", ".join(models))
    return None


def builds_new_kernels() -> bool:
    """Whether each started context of the new backend can build a kernel that no cache holds."""
    source = f'extern "C" __global__ void probe(float *unused) /* {os.getpid()} {time.time()!r} */ ' + "{}"
    try:
        kernels = sys.modules["pygpu"].gpuarray
        for context in gpuarray().init_dev.devmap.values():
            kernels.GpuKernel(source.encode(), "probe", [kernels.GpuArray], cuda=True, context=context)
    except Exception:
        return False
    return True


def cudnn_version() -> Optional[int]:
    """The cuDNN that the new backend has found and enabled, as its version number."""
    dnn = sys.modules.get("theano.gpuarray.dnn")
    return dnn.version.v if dnn and dnn.dnn_present.avail else None


def cudnn_moves_argmax() -> bool:
    dnn = sys.modules.get("theano.gpuarray.dnn")
    return dnn is None or hasattr(dnn, "local_dnn_argmax")


def skip_cudnn_convolutions(patches: Patches) -> None:
    """Turn off the passes themselves, since `optimizer_excluding` reaches only the default mode."""
    dnn = sys.modules["theano.gpuarray.dnn"]
    for name in _CUDNN_CONVOLUTION_PASSES:
        if hasattr(dnn, name):
            patches.set(getattr(dnn, name), "transform", lambda node: None)
    for name in ("local_abstractconv_cudnn_graph", "local_abstractconv3d_cudnn_graph"):
        if hasattr(getattr(dnn, name, None), "transform"):  # Theano 0.9 registers these as passes too
            patches.set(getattr(dnn, name), "transform", lambda *arguments: None)


@contextlib.contextmanager
def gpu_passes(backend: Optional[str]) -> Iterator[None]:
    """Within the block, the standard modes select this backend's passes, or none's."""
    database = sys.modules["theano.compile"].optdb
    changes = [
        (name, tag, owner == backend)
        for owner, passes in _GPU_PASSES.items()
        for name, tag in passes
        if name in database._names and _is_tagged(name, tag) != (owner == backend)
    ]
    try:
        for name, tag, wanted in changes:
            (database.add_tags if wanted else database.remove_tags)(name, tag)
        yield
    finally:
        for name, tag, wanted in changes:
            (database.remove_tags if wanted else database.add_tags)(name, tag)


def selects_gpu_passes(mode: Any) -> bool:
    optimizer = sys.modules["theano.compile"].mode.get_mode(mode).optimizer
    passes = optimizer if isinstance(optimizer, list) else []
    return any(getattr(each, "name", None) in ("gpuarray_opt", "gpu_opt") for each in passes)


def is_gpu_type(variable_type: Any) -> bool:
    return type(variable_type).__name__ in GPU_TYPES


def has_gpu_variables(fgraph: Any) -> bool:
    return any(is_gpu_type(variable.type) for variable in fgraph.variables)


def inner_function(op: Any) -> Any:
    """The function that a scan or an `OpFromGraph` calls, once the outer function is linked."""
    function = getattr(op, "fn", None)
    return function if hasattr(function, "maker") else None


def inner_source(op: Any) -> Optional[Tuple[List[Any], List[Any], Any]]:
    """The inputs, outputs and mode that the inner function will be compiled from."""
    if hasattr(op, "mode_instance"):
        return op.inputs, op.outputs, op.mode_instance
    if hasattr(op, "local_outputs"):
        return op.local_inputs, op.local_outputs, op.kwargs.get("mode")
    return None


def is_loop(op: Any) -> bool:
    return hasattr(op, "n_seqs")


def inner_arguments(op: Any, count: int) -> List[Optional[int]]:
    """For each inner input, the index of the outer input that it always comes from."""
    if not is_loop(op):
        return list(range(count))
    outer = op.var_mappings["outer_inp_from_inner_inp"]
    states = range(op.n_seqs, count - len(op.inner_non_seqs(op.inputs)))
    return [None if index in states else outer[index] for index in range(count)]


def uses_fastmath() -> bool:
    nvcc = getattr(sys.modules["theano"].config, "nvcc", None)
    return bool(nvcc and (nvcc.fastmath or "use_fast_math" in nvcc.flags))


def wait_for_gpu(value: Any) -> None:
    """Return once the GPU has produced this value."""
    if type(value).__name__ == "CudaNdarray":
        sys.modules["theano.sandbox.cuda"].cuda_ndarray.cuda_ndarray.synchronize()
    elif hasattr(value, "sync"):
        value.sync()
