"""Ask the NVIDIA driver which GPUs this process can use.

libcuda lists them, so CUDA_VISIBLE_DEVICES and CUDA's own order hold. NVML, which orders and filters otherwise,
is asked about each by its PCI address.
"""

import ctypes
import json
import sys
from typing import Any, Callable, List, NamedTuple, Optional

from ..support import processes
from ..support.compat import native
from ..support.versions import Version
from . import cuda_releases

NO_LIBRARY, NO_DEVICE = "no library", "CUDA_ERROR_NO_DEVICE"

_NAMES = {"win32": ["nvcuda.dll"], "darwin": ["libcuda.dylib"]}.get(sys.platform, ["libcuda.so.1", "libcuda.so"])
_ERRORS = {
    34: "CUDA_ERROR_STUB_LIBRARY",
    100: NO_DEVICE,
    803: "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH",
    999: "CUDA_ERROR_UNKNOWN",
}
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76


class Gpu(NamedTuple):
    ordinal: int
    name: str
    capability: Version
    free_bytes: Optional[int]
    is_held: bool  # its compute mode admits no further process


class Driver(NamedTuple):
    release: Optional[Version]  # the newest CUDA that it runs
    gpus: List[Gpu]
    problem: str


NOT_ASKED = Driver(None, [], "")


class _Refused(Exception):
    pass


def query(with_memory: bool = True) -> Driver:
    cuda, problem = _load()
    if cuda is None:
        return Driver(None, [], problem)
    release = None
    try:
        release = cuda_releases.cuda_release(_number(cuda.cuDriverGetVersion))
        _check(cuda.cuInit(0))
        devices = [_number(cuda.cuDeviceGet, ordinal) for ordinal in range(_number(cuda.cuDeviceGetCount))]
        nvml = _start_nvml() if devices and with_memory else None
        try:
            gpus = [_describe(cuda, nvml, ordinal, device) for ordinal, device in enumerate(devices)]
        finally:
            if nvml:
                nvml.nvmlShutdown()
    except (_Refused, AttributeError) as error:
        return Driver(release, [], str(error))
    return Driver(release, gpus, "" if gpus else NO_DEVICE)


def query_in_child() -> Driver:
    """A broken driver can hang or crash, and a started one does not survive `fork`."""
    outcome = processes.run_python("import json, gpuguard.machine.driver as it; print(json.dumps(it.query()))")
    try:
        release, gpus, problem = json.loads(outcome.output.strip().splitlines()[-1])
    except (ValueError, IndexError):
        return Driver(None, [], f"the process that asked it {processes.ending(outcome)}")
    return Driver(
        release and tuple(release),
        [Gpu(each[0], native(each[1]), tuple(each[2]), each[3], each[4]) for each in gpus],
        native(problem),
    )


def loaded_nvrtc_release(path: str) -> Version:
    """Only for a library that this process has loaded already."""
    major, minor = ctypes.c_int(), ctypes.c_int()
    try:
        status = ctypes.CDLL(path).nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    except (OSError, AttributeError):
        return ()
    return () if status else (major.value, minor.value)


def _load() -> Any:
    problem = NO_LIBRARY
    for name in _NAMES:
        try:
            return ctypes.CDLL(name), ""
        except OSError as error:
            if sys.platform.startswith("linux") and f"{name}: cannot open shared object" not in str(error):
                problem = str(error)
    return None, problem


def _check(status: int) -> None:
    if status:
        raise _Refused(_ERRORS.get(status, f"CUDA error {status}"))


def _number(function: Callable[..., int], *args: Any) -> int:
    value = ctypes.c_int()
    _check(function(ctypes.byref(value), *args))
    return value.value


def _text(function: Callable[..., int], device: int) -> bytes:
    value = ctypes.create_string_buffer(256)
    _check(function(value, len(value), device))
    return value.value


def _start_nvml() -> Any:
    try:
        import pynvml

        pynvml.nvmlInit()
    except Exception:  # without it, the free memory is unknown
        return None
    return pynvml


def _describe(cuda: Any, nvml: Any, ordinal: int, device: int) -> Gpu:
    capability = tuple(
        _number(cuda.cuDeviceGetAttribute, part, device) for part in (_CAPABILITY_MAJOR, _CAPABILITY_MINOR)
    )
    free_bytes, is_held = None, False
    if nvml:
        try:
            handle = nvml.nvmlDeviceGetHandleByPciBusId(_text(cuda.cuDeviceGetPCIBusId, device))
            free_bytes = nvml.nvmlDeviceGetMemoryInfo(handle).free
            mode = nvml.nvmlDeviceGetComputeMode(handle)
            is_held = mode == nvml.NVML_COMPUTEMODE_PROHIBITED or (
                mode != nvml.NVML_COMPUTEMODE_DEFAULT and _is_used_by_others(nvml, handle)
            )
        except nvml.NVMLError:  # MIG slices, containers and older drivers withhold some of these
            pass
    return Gpu(ordinal, native(_text(cuda.cuDeviceGetName, device)), capability, free_bytes, is_held)


def _is_used_by_others(nvml: Any, handle: Any) -> bool:
    def is_shared_through_mps(process: Any) -> bool:
        try:
            return "nvidia-cuda-mps" in native(nvml.nvmlSystemGetProcessName(process.pid))
        except nvml.NVMLError:
            return False

    return not all(is_shared_through_mps(each) for each in nvml.nvmlDeviceGetComputeRunningProcesses(handle))
