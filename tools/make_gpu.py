"""Make a conda environment in which Theano runs on this machine's GPUs. `make gpu` runs this, from the checkout.

usage: python -m tools.make_gpu CONDA FOLDER PYTHON_VERSION
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import List

from gpuguard.machine import cuda, driver, gpus
from gpuguard.machine.messages.programs import INSTALL_LASAGNE
from gpuguard.support import dotted, version_tuple

# From this release on, conda-forge has CUDA in parts, its headers among them.
IN_PARTS = (12, 0)
OLDEST_ON_CONDA_FORGE = (9, 2)


def cuda_packages(found: driver.Driver) -> List[str]:
    """A range of releases, of which conda takes the newest that it has whole."""
    capabilities = [gpu.capability for gpu in found.gpus]
    newest_needed = cuda.oldest_for_gpu(max(capabilities)) or max(cuda.TOOLKITS)
    fitting = [
        release
        for release, toolkit in cuda.TOOLKITS.items()
        if max(newest_needed, OLDEST_ON_CONDA_FORGE) <= release <= (found.release or ())
        and toolkit.oldest_gpu <= min(capabilities)
    ]
    if not fitting:
        cards = ", ".join(f"{gpu.name} (compute capability {dotted(gpu.capability)})" for gpu in found.gpus)
        raise SystemExit(
            f"No CUDA on conda-forge suits both this driver, which runs CUDA {dotted(found.release)}, and {cards}.\n"
            "Update the driver, or leave a card out with CUDA_VISIBLE_DEVICES."
        )
    newest = max(fitting)
    oldest = min(release for release in fitting if release[0] == newest[0])
    releases = f">={dotted(oldest)},<{newest[0]}.{newest[1] + 1}"
    if newest < IN_PARTS:
        print(f"conda-forge has no headers for CUDA {dotted(newest)}, so cuDNN is left out.", file=sys.stderr)
        return [f"cudatoolkit{releases}"]
    compilers_headers = "cuda-crt-dev_linux-64" if newest >= (12, 2) else "cuda-nvcc-dev_linux-64"
    cudnn = "cudnn>=8,<" + ("9.11" if min(capabilities) < (7, 5) else "10")  # 9.11 dropped the cards before Turing
    return [f"cuda-version{releases}", "cuda-nvrtc-dev", "libcublas-dev", "cuda-cudart-dev", compilers_headers, cudnn]


def link_driver(folder: Path) -> None:
    """libgpuarray opens `libcuda.so`, and a bare driver may have only `libcuda.so.1`."""
    link = folder / "lib" / "libcuda.so"
    if not os.path.lexists(link):
        # A library that needs it by name, since a link to today's file would break as the driver is updated.
        with tempfile.TemporaryDirectory() as temporary:
            stub, shared = f"{temporary}/libcuda.so.1", ["g++", "-shared", "-x", "c++", os.devnull, "-x", "none"]
            run(*shared, "-Wl,-soname,libcuda.so.1", "-o", stub)
            run(*shared, "-Wl,--no-as-needed", stub, "-o", link)


def run(*command: object) -> None:
    status = subprocess.call([str(word) for word in command])
    if status:
        raise SystemExit(f"This failed, with status {status}: {' '.join(map(str, command))}")


def make(conda: str, folder: Path, python: str) -> None:
    found = driver.query(with_memory=False)
    if not found.gpus:
        raise SystemExit("\n".join(map(str, gpus.check_any_usable(found))) + "\nRun `make gpu` where the GPU is.")
    exists = (folder / "conda-meta").is_dir()  # `create` would empty it
    if not exists and folder.exists() and any(folder.iterdir()):
        raise SystemExit(f"{folder} is not a conda environment, so it is left as it is. Name another in GPU_ENV.")
    packages = [f"python={python}", "pygpu=0.7.6", "mako<1.2", "numpy<2", "pip"] + cuda_packages(found)
    run(
        conda,
        "install" if exists else "create",
        "-y",
        "-p",
        folder,
        "--override-channels",
        "-c",
        "conda-forge",
        *packages,
    )
    link_driver(folder)

    install = [folder / "bin" / "python", "-m", "pip", "install", "--quiet"]
    if version_tuple(python) < (3,):
        run("make", "wheel27", "PYTHON=" + os.path.relpath(sys.executable))
        wheel = max(Path("dist").glob("gpuguard-*-py2-none-any.whl"), key=os.path.getmtime)
        run(*install, f"{wheel}[theano]")
        run(*install, "--force-reinstall", "--no-deps", wheel)
    else:
        run(*install, ".[theano]")
    print(f"\nTo use it: {Path(conda).name} activate {folder}")
    print(
        "Its Lasagne is 0.1. For a later one, which many projects need:", INSTALL_LASAGNE % "master", "\n", flush=True
    )
    raise SystemExit(subprocess.call([str(folder / "bin" / "gpuguard"), "doctor"]))


if __name__ == "__main__":
    make(sys.argv[1], Path(sys.argv[2]).expanduser().absolute(), sys.argv[3])
