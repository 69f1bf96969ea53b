"""Choose the NVRTC, cuBLAS, cuDNN and headers that fit a driver and its cards."""

import re
from typing import List, NamedTuple

from ...machine import cuda, driver
from ...support import Version, dotted, version_tuple

# From this release on, conda-forge has CUDA in parts, its headers among them.
_IN_PARTS = (12, 0)
_OLDEST_ON_CONDA_FORGE = (9, 2)
_NO_GPU = (driver.NO_LIBRARY, driver.NO_DEVICE)


class Cuda(NamedTuple):
    release: str  # the newest that fits, or "" for none
    why: str
    conda: List[str]
    headers: List[str]  # NVIDIA's own wheels, where conda-forge has none


def choose(asked: str) -> Cuda:
    """Choose for this machine, or for a driver that runs the CUDA release that is `asked`."""
    if asked == "none":
        return Cuda("", "`--cuda none`; run with `--predict`", [], [])
    found = driver.query_in_child()
    if not (asked or found.gpus):
        why = "there is no GPU here" if found.problem in _NO_GPU else f"the driver failed: {found.problem}"
        return Cuda("", f"{why}; run with `--predict`, or name a release with `--cuda`", [], [])
    ceiling = _release(asked, found) if asked else found.release or ()
    capabilities = [gpu.capability for gpu in found.gpus]
    needed = (cuda.oldest_for_gpu(max(capabilities)) or max(cuda.TOOLKITS)) if capabilities else ()
    # libgpuarray hands the driver PTX, which must be no newer than the driver, and names the card's own architecture.
    fitting = [
        release
        for release, toolkit in cuda.TOOLKITS.items()
        if max(needed, _OLDEST_ON_CONDA_FORGE) <= release <= ceiling
        and all(toolkit.oldest_gpu <= each for each in capabilities)
    ]
    cards = sorted({f"{gpu.name} (compute capability {dotted(gpu.capability)})" for gpu in found.gpus})
    facts = " and ".join([f"`--cuda {asked}`" if asked else f"this driver (CUDA {dotted(ceiling)})"] + cards)
    if not fitting:
        cure = "name a later release" if asked else "update the driver"
        cure += ", or leave a card out with CUDA_VISIBLE_DEVICES" * bool(cards)
        raise ValueError(f"no CUDA on conda-forge fits {facts}: {cure}")
    newest = max(fitting)
    oldest = min(release for release in fitting if release[0] == newest[0])
    releases = f">={dotted(oldest)},<{newest[0]}.{newest[1] + 1}"
    if newest < (11, 0):
        why = f"it fits {facts}; cuDNN is left out, since no package has its headers"
        return Cuda(dotted(newest), why, [f"cudatoolkit{releases}"], [])
    # cuDNN 8.9 dropped Kepler, and 9.11 the cards before Turing.
    oldest_card = min(capabilities or [max(cuda.TOOLKITS[newest].oldest_gpu, (5, 0))])
    cudnn = "cudnn>=8,<" + ("8.9" if oldest_card < (5, 0) else "9.11" if oldest_card < (7, 5) else "10")
    if newest < _IN_PARTS:
        headers = [f"nvidia-cuda-{part}-cu11==11.8.89" for part in ("runtime", "nvcc")]
        return Cuda(dotted(newest), f"it fits {facts}", [f"cudatoolkit{releases}", cudnn], headers)
    headers = ["cuda-cudart-dev_linux-64", "cuda-crt-dev_linux-64" if newest >= (12, 2) else "cuda-nvcc-dev_linux-64"]
    parts = [f"cuda-version{releases}", "cuda-nvrtc", "libcublas", cudnn] + headers
    return Cuda(dotted(newest), f"it fits {facts}", parts, [])


def _release(asked: str, found: driver.Driver) -> Version:
    if not re.fullmatch(r"\d+(\.\d+){0,2}", asked):
        raise ValueError(f"`--cuda` takes the release that nvidia-smi shows, such as 12.4, or `none`, not {asked!r}")
    release = version_tuple(asked)[:2]
    if len(release) == 2:
        return release
    if found.gpus and found.release and found.release >= release:
        return min(found.release, release + (99,))
    return (11, 8) if release == (11,) else release + (0,)  # every driver of that series runs it
