"""Choose the backend and the device, before Theano loads."""

import re
from typing import Callable, List, NamedTuple, Optional

from ..backends.devices import NEW, OLD, backend_of
from ..backends.installs import Install
from ..findings import Finding
from ..machine import libraries, spelling
from ..machine.configuration import Configuration
from ..machine.driver import Driver
from ..policy.settings import Settings
from ..rules import ERROR, NOTE, WARNING
from . import gpus, packages
from .config import DEVICE_HELP


class Choice(NamedTuple):
    backend: str
    device: str  # empty if Theano's own `device` is to stay as it is
    origin: str
    findings: List[Finding]
    cpu_reason: List[Finding]  # not empty if no device will be started


def requested(config: Configuration, options: Settings) -> str:
    return config.get("device") if options.device is None else spelling.device(options.device) or options.device


def choose(install: Optional[Install], config: Configuration, options: Settings, ask: Callable[[], Driver]) -> Choice:
    device = requested(config, options)
    origin = "gpuguard's `device` setting" if options.device else config.origin("device")
    if device and not spelling.device(device):
        found = [
            Finding("config-invalid", ERROR, f"`{device}` is not a device", f"it comes from {origin}", DEVICE_HELP)
        ]
        return Choice(NEW, "", origin, found if options.device else [], found)
    if device == "cpu" and not config.get("contexts"):
        return Choice(NEW, "cpu", origin, [], [_chose_cpu(config, options, origin)])
    if options.backend == OLD and install and (not install.has_old_backend or "opencl" in device):
        message = f"the old backend cannot be used with {device or 'this Theano'}"
        why = f"it exists up to Theano 0.9, for CUDA only, and this is Theano {install.version}"
        cure = 'use `backend="new"` with a CUDA or OpenCL device, or install `Theano==0.9.0` on Python 3.6 or 2.7'
        found = [Finding("backend-unavailable", ERROR, message, why, cure)]
        return Choice(OLD, "", origin, found, found)

    backend, found = backend_of(device) if options.backend == "auto" else options.backend, []
    if options.backend == "auto" and install and not config.get("contexts") and "opencl" not in device:
        other, obstacle = NEW if backend == OLD else OLD, _obstacle(backend, install, config, ask)
        is_gone = backend == OLD and not install.has_old_backend
        if obstacle and (is_gone or not _obstacle(other, install, config, ask)):
            message = f"`device={device}` was taken as `{_renamed(device, other)}`, on the {other} backend"
            backend, found = other, [Finding("backend-switched", NOTE, message, obstacle)]
    if device or config.get("contexts"):
        return Choice(backend, _renamed(device, backend), origin, found, [])
    return _free_gpu(backend, install, config, ask())


def _renamed(device: str, backend: str) -> str:
    return re.sub("^(gpu|cuda)", "gpu" if backend == OLD else "cuda", device)


def _obstacle(backend: str, install: Install, config: Configuration, ask: Callable[[], Driver]) -> str:
    """Why a backend plainly cannot work here, from files alone."""
    if backend == NEW:
        return "".join(each.message for each in packages.pygpu_release(install)) if install.has_old_backend else ""
    if not install.has_old_backend:
        return f"Theano {install.version} no longer has the old backend"
    nvcc = libraries.find_nvcc(config)
    if nvcc is None:
        return "the old backend needs nvcc, which is not on PATH"
    if (libraries.header_release(libraries.toolkit_root(nvcc.path)) or (0, 0)) >= (11, 0):
        return "the old backend cannot build with CUDA 11 or newer"
    if not any(gpu.capability < (7, 0) for gpu in ask().gpus):
        return "the old backend predates Volta, and no older GPU is visible"
    return ""


def _free_gpu(backend: str, install: Optional[Install], config: Configuration, driver: Driver) -> Choice:
    reason = gpus.none_usable(driver) or (packages.pygpu_release(install) if install and backend == NEW else [])
    if config.get("init_gpu_device"):
        why = f"it is set in {config.origin('init_gpu_device')}, and `device` is not"
        cure = f"set `device={config.get('init_gpu_device')}` in its place"
        reason = [Finding("cpu-device", ERROR, "`init_gpu_device` opens a GPU, but moves no work to it", why, cure)]
    if reason:
        return Choice(backend, "", "", [], reason)
    best = max(gpus.free(driver), key=lambda gpu: gpu.free_bytes or 0)
    return Choice(backend, _renamed(f"cuda{best.ordinal}", backend), "the GPU with the most free memory", [], [])


def _chose_cpu(config: Configuration, options: Settings, origin: str) -> Finding:
    message = f"`device=cpu` is set in {origin}, so compiles are not checked"
    cure = "remove that setting to use a GPU; to check placement without one, use `gpuguard run --predict` "
    cure += "or GPUGUARD_PREDICT=1"
    place = None if options.device else config.place("device")
    return Finding("cpu-device", WARNING, message, "an explicit device is respected", cure, at=place)
