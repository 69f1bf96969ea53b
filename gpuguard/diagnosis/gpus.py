"""Checks on the GPUs that the driver lists."""

import os
import re
from typing import List

from ..findings import Finding, Template
from ..machine.driver import NO_DEVICE, NO_LIBRARY, Driver, Gpu
from ..rules import ERROR

PREDICT = "to check placement without a GPU, use `gpuguard run --predict` or GPUGUARD_PREDICT=1"

_LEAST_FREE_BYTES = 300 << 20  # about what a CUDA context takes
_WITHOUT = PREDICT + "; to run on the CPU on purpose, set `device=cpu`"

# fmt: off
_NO_DRIVER = Template("no-gpu", ERROR, "there is no GPU to use", "no NVIDIA driver was found: libcuda does not load",
                      "install the NVIDIA driver, or start the container with `--gpus all`; " + _WITHOUT)
_HIDDEN = Template("no-gpu", ERROR, "no GPU is visible", "{visibility}, which hides every GPU",
                   "unset CUDA_VISIBLE_DEVICES, or name a GPU that `nvidia-smi -L` lists")
_NO_CARD = Template("no-gpu", ERROR, "no GPU is visible", "the driver is installed, but finds no device",
                    "check that `nvidia-smi -L` lists one; " + _WITHOUT)
_NO_ANSWER = Template("driver", ERROR, "the NVIDIA driver does not answer", "{problem}",
                      "check `nvidia-smi`; after an update of the driver, reboot")
_ALL_TAKEN = Template("gpus-taken", ERROR, "every GPU is taken", "{states}",
                      "wait for one, or end a process that `nvidia-smi` lists")
# fmt: on


def free(driver: Driver) -> List[Gpu]:
    available = [gpu for gpu in driver.gpus if not gpu.is_held]
    return [gpu for gpu in available if gpu.free_bytes is None or gpu.free_bytes >= _LEAST_FREE_BYTES]


def ordinal_of(device: str) -> int:
    number = re.search(r"\d+$", device)
    return int(number.group()) if number else -1


def none_usable(driver: Driver) -> List[Finding]:
    if driver.problem:
        known = {NO_LIBRARY: _NO_DRIVER, NO_DEVICE: _HIDDEN if _visibility() else _NO_CARD}
        return [known.get(driver.problem, _NO_ANSWER).fill(problem=driver.problem, visibility=_visibility())]
    return [] if free(driver) else [_ALL_TAKEN.fill(states="; ".join(_state(gpu) for gpu in driver.gpus))]


def of_device(driver: Driver, device: str, origin: str) -> List[Finding]:
    ordinal, name = ordinal_of(device), device.rstrip("0123456789")
    if driver.gpus and ordinal >= len(driver.gpus):
        visible = ", ".join(f"{name}{gpu.ordinal}" for gpu in driver.gpus)
        why = f"it is set in {origin}" + (_visibility() and f", and {_visibility()}, so they are numbered from 0")
        cure = f"set `device={name}0`, or set no device to get the GPU with the most free memory"
        return [Finding("no-such-device", ERROR, f"there is no `{device}`; the visible GPUs are {visible}", why, cure)]
    if free(driver) and ordinal >= 0 and driver.gpus[ordinal] not in free(driver):
        cure = f"set `device={name}{free(driver)[0].ordinal}`, which is free"
        return [Finding("gpus-taken", ERROR, f"`{device}` is taken", _state(driver.gpus[ordinal]), cure)]
    return none_usable(driver)


def _visibility() -> str:
    value = os.environ.get("CUDA_VISIBLE_DEVICES")
    return "" if value is None else "CUDA_VISIBLE_DEVICES is " + (f"`{value}`" if value else "set and empty")


def _state(gpu: Gpu) -> str:
    room = f"has {(gpu.free_bytes or 0) >> 20} MiB free"
    return f"GPU {gpu.ordinal} ({gpu.name}) " + (
        "admits no further process in its compute mode" if gpu.is_held else room
    )
