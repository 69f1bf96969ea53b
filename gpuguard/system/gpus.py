"""Checks on the GPUs that the driver lists."""

import os
import re
from typing import List

from ..findings import ERROR, Finding
from .driver import NO_DEVICE, NO_LIBRARY, Driver, Gpu

LEAST_FREE_BYTES = 300 << 20  # about what a CUDA context takes
_WITHOUT = (
    "to check placement without a GPU, use `gpuguard run --predict` or GPUGUARD_PREDICT=1; "
    "to run on the CPU on purpose, set `device=cpu`"
)


def free(driver: Driver) -> List[Gpu]:
    return [
        gpu for gpu in driver.gpus if not gpu.is_held and (gpu.free_bytes is None or gpu.free_bytes >= LEAST_FREE_BYTES)
    ]


def ordinal_of(device: str) -> int:
    number = re.search(r"\d+$", device)
    return int(number.group()) if number else -1


def _visibility() -> str:
    value = os.environ.get("CUDA_VISIBLE_DEVICES")
    return "" if value is None else "CUDA_VISIBLE_DEVICES is " + (f"`{value}`" if value else "set and empty")


def _state(gpu: Gpu) -> str:
    return f"GPU {gpu.ordinal} ({gpu.name}) " + (
        "admits no further process in its compute mode"
        if gpu.is_held
        else f"has {(gpu.free_bytes or 0) >> 20} MiB free"
    )


def none_usable(driver: Driver) -> List[Finding]:
    if driver.problem == NO_LIBRARY:
        return [
            Finding(
                "no-gpu",
                ERROR,
                "there is no GPU to use",
                "no NVIDIA driver was found: libcuda does not load",
                "install the NVIDIA driver, or start the container with `--gpus all`; " + _WITHOUT,
            )
        ]
    if driver.problem == NO_DEVICE and _visibility():
        return [
            Finding(
                "no-gpu",
                ERROR,
                "no GPU is visible",
                _visibility() + ", which hides every GPU",
                "unset CUDA_VISIBLE_DEVICES, or name a GPU that `nvidia-smi -L` lists",
            )
        ]
    if driver.problem == NO_DEVICE:
        return [
            Finding(
                "no-gpu",
                ERROR,
                "no GPU is visible",
                "the driver is installed, but finds no device",
                "check that `nvidia-smi -L` lists one; " + _WITHOUT,
            )
        ]
    if driver.problem:
        return [
            Finding(
                "driver",
                ERROR,
                "the NVIDIA driver does not answer",
                driver.problem,
                "check `nvidia-smi`; after an update of the driver, reboot",
            )
        ]
    if not free(driver):
        return [
            Finding(
                "gpus-taken",
                ERROR,
                "every GPU is taken",
                "; ".join(_state(gpu) for gpu in driver.gpus),
                "wait for one, or end a process that `nvidia-smi` lists",
            )
        ]
    return []


def of_device(driver: Driver, device: str, origin: str) -> List[Finding]:
    ordinal = ordinal_of(device)
    if not driver.gpus or ordinal < 0:
        return none_usable(driver)
    name = device.rstrip("0123456789")
    if ordinal >= len(driver.gpus):
        visible = ", ".join(f"{name}{gpu.ordinal}" for gpu in driver.gpus)
        return [
            Finding(
                "no-such-device",
                ERROR,
                f"there is no `{device}`; the visible GPUs are {visible}",
                f"it is set in {origin}"
                + (f", and {_visibility()}, so they are numbered from 0" if _visibility() else ""),
                f"set `device={name}0`, or set no device to get the GPU with the most free memory",
            )
        ]
    if driver.gpus[ordinal] not in free(driver):
        return none_usable(driver) or [
            Finding(
                "gpus-taken",
                ERROR,
                f"`{device}` is taken",
                _state(driver.gpus[ordinal]),
                f"set `device={name}{free(driver)[0].ordinal}`, which is free",
            )
        ]
    return []
