"""The two GPU backends, and the device that one of them has started."""

import os
import sys
import time
from typing import Any, Dict, NamedTuple, Optional

from ..policy import start_record
from ..support.compat import native
from . import passes

OLD, NEW = "old", "new"
FASTMATH_POW = (
    "`nvcc.fastmath` computes `pow` through a logarithm, so a negative base gives NaN",
    "set `nvcc.fastmath=False`, or write a square as `T.sqr(x)`",
)


class Backend(NamedTuple):
    name: str
    device: str
    model: str


def backend_of(device: str) -> str:
    return OLD if device.startswith("gpu") else NEW


def contexts() -> Dict[str, Any]:
    """Those that the new backend has opened, by device."""
    package = sys.modules.get("theano.gpuarray") or sys.modules.get("theano.sandbox.gpuarray")
    return package.init_dev.devmap if package else {}


def started() -> Optional[Backend]:
    """The backend that really takes work. `config.device` goes on naming one that failed."""
    if start_record.read().theano is None or start_record.read().failure:
        return None
    old = sys.modules.get("theano.sandbox.cuda")  # the one that gpuguard supplies has no file
    if old and "__file__" in vars(old) and getattr(old, "cuda_enabled", False) and old.use.device_number is not None:
        return Backend(OLD, f"gpu{old.use.device_number}", native(old.active_device_name()))
    if contexts() and passes.is_tagged("gpuarray_opt", "fast_run"):
        models = sorted({native(context.devname).strip() for context in contexts().values()})
        return Backend(NEW, ", ".join(sorted(contexts())), ", ".join(models))
    return None


def builds_new_kernels() -> bool:
    """Whether each started context of the new backend can build a kernel that no cache holds."""
    source = f'extern "C" __global__ void probe(float *unused) /* {os.getpid()} {time.time()!r} */ ' + "{}"
    try:
        kernels = sys.modules["pygpu"].gpuarray
        for context in contexts().values():
            kernels.GpuKernel(source.encode(), "probe", [kernels.GpuArray], cuda=True, context=context)
    except Exception:
        return False
    return True


def uses_fastmath() -> bool:
    nvcc = getattr(sys.modules["theano"].config, "nvcc", None)
    return bool(nvcc and (nvcc.fastmath or "use_fast_math" in nvcc.flags))


def wait_for_gpu(value: Any) -> None:
    """Return once the GPU has produced this value."""
    if type(value).__name__ == "CudaNdarray":
        sys.modules["theano.sandbox.cuda"].cuda_ndarray.cuda_ndarray.synchronize()
    elif hasattr(value, "sync"):
        value.sync()
