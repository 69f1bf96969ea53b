"""The faults that a start can survive. Only what is loaded is asked, unless it gives cause for doubt."""

import os
import re
from typing import Iterator, List

from ..backends import devices
from ..backends.installs import Install
from ..findings import Finding
from ..machine import cuda_releases, libraries, loader
from ..machine import driver as drivers
from ..machine.configuration import Configuration
from ..rules import WARNING
from .device_choice import Choice

_NVRTC_RULES = ("toolkit-newer-than-driver", "toolkit-older-than-gpu", "toolkit-newer-than-gpu")


def check(install: Install, config: Configuration, choice: Choice) -> Iterator[Finding]:
    loaded = loader.loaded()
    nvrtcs = [path for path in loaded if os.path.basename(path).startswith("libnvrtc.so")]
    driver = drivers.query(with_memory=False) if nvrtcs else drivers.NOT_ASKED
    if not _may_be_mixed(loaded, config) and not any(_may_not_fit(path, driver) for path in nvrtcs):
        return
    from .machine_checks import MachineChecks

    machine = MachineChecks(install, config, choice, driver)
    machine.check_machine(True)
    for finding in machine.findings:
        if finding.rule == "mixed-toolkits":
            finding.severity = WARNING
            yield finding
        elif nvrtcs and finding.rule in _NVRTC_RULES and not devices.builds_new_kernels():
            finding.why += "\nthe device started from cached kernels, but no new kernel can be built"
            yield finding


def _may_be_mixed(loaded: List[str], config: Configuration) -> bool:
    families = []
    for path in loaded:
        kind, version = re.match(libraries.OF_TOOLKIT, os.path.basename(path)), libraries.name_version(path)
        if kind and version:
            soname_version = version[: 1 if version[0] >= 10 and "blas" in path else 2]
            families.append(cuda_releases.families(kind.group(1), soname_version))
    root = libraries.named_root(config)
    release = root and families and libraries.header_release(root.path)
    return cuda_releases.are_mixed(families + ([frozenset([cuda_releases.family(release)])] if release else []))


def _may_not_fit(nvrtc: str, driver: drivers.Driver) -> bool:
    """libgpuarray's kernel cache is not keyed by NVRTC, so a warm one hides an NVRTC that cannot work."""
    release = drivers.loaded_nvrtc_release(nvrtc)
    toolkit = cuda_releases.TOOLKITS.get(release)
    return bool(driver.release and cuda_releases.driver_needed_by(release) > driver.release) or any(
        not toolkit.oldest_gpu <= gpu.capability <= toolkit.newest_gpu for gpu in driver.gpus if toolkit
    )
