"""Toolkits, drivers and cuDNNs made of real ELF libraries, with NVIDIA's layouts and sonames."""

import os
import shutil
import subprocess

SOURCE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "fake_cuda.c")

# For cudart, cuBLAS and NVRTC: the soname's version, and the file's.
LAYOUTS = {
    "7.5": [("7.5", "7.5.18")] * 3,
    "8.0": [("8.0", "8.0.61")] * 3,
    "10.1": [("10.1", "10.1.243"), ("10", "10.2.1.243"), ("10.1", "10.1.243")],
    "11.7": [("11.0", "11.7.99"), ("11", "11.10.3.66"), ("11.2", "11.7.99")],
    "11.8": [("11.0", "11.8.89"), ("11", "11.11.3.6"), ("11.2", "11.8.89")],
    "12.1": [("12", "12.1.105"), ("12", "12.1.3.1"), ("12", "12.1.105")],
    "13.0": [("13", "13.0.96"), ("13", "13.1.0.3"), ("13", "13.0.88")],
    "13.1": [("13", "13.1.80"), ("13", "13.2.0.9"), ("13", "13.1.80")],
}
# A card that each older toolkit supports.
CARDS = {"7.5": "Card:52:8000:0", "8.0": "Card:61:8000:0", "10.1": "Card:61:8000:0"}
CUDNN_H = """#include <stddef.h>
#define CUDNN_MAJOR {0}
#define CUDNN_MINOR {1}
#define CUDNN_PATCHLEVEL {2}
#define CUDNN_VERSION {3}
typedef void *cudnnHandle_t;
typedef int cudnnStatus_t;
#if CUDNN_MAJOR >= 7
typedef int cudnnMathType_t;
#endif
#define CUDNN_STATUS_SUCCESS 0
extern "C" {{ size_t cudnnGetVersion(); int cudnnCreate(cudnnHandle_t *); const char *cudnnGetErrorString(int); }}
"""


def number(release):
    major, minor = map(int, release.split("."))
    return major * 1000 + minor * 10


def library(folder, name, soname, full, release=0, kind=None, options=()):
    """lib<name>.so -> lib<name>.so.<soname> -> lib<name>.so.<full>"""
    folder.mkdir(parents=True, exist_ok=True)
    kind, file = kind or name, f"lib{name}.so.{full}"
    subprocess.check_call(
        [
            "gcc",
            "-shared",
            "-fPIC",
            "-w",
            f"-DIS_{kind}",
            f'-DKIND="{kind}"',
            f"-DRELEASE={release}",
            f"-Wl,-soname,lib{name}.so.{soname}",
            "-o",
            str(folder / file),
            SOURCE,
        ]
        + list(options)
    )
    if soname != full:
        (folder / f"lib{name}.so.{soname}").symlink_to(file)
    (folder / f"lib{name}.so").symlink_to(f"lib{name}.so.{soname}")
    return folder / file


def module(path, *libraries, rpath=None):
    """A compiled module that needs these libraries."""
    path.parent.mkdir(parents=True, exist_ok=True)
    subprocess.check_call(
        ["gcc", "-shared", "-fPIC", "-w", '-DKIND="module"', "-o", str(path), SOURCE, "-Wl,--no-as-needed"]
        + [str(each) for each in libraries]
        + list(rpath or ())
    )
    return path


class Builder:
    def __init__(self, folder):
        self.folder = folder

    def toolkit(self, release, newest_gcc=99):
        root = self.folder / f"cuda-{release}-gcc{newest_gcc}"
        if not root.exists():
            for name, (soname, full) in zip(("cudart", "cublas", "nvrtc"), LAYOUTS[release]):
                library(root / "lib64", name, soname, full, number(release))
            (root / "include").mkdir()
            (root / "include" / "cuda.h").write_text(f"#define CUDA_VERSION {number(release)}\n")
            (root / "include" / "host_config.h").write_text(
                f"#if __GNUC__ > {newest_gcc}\n\n#error -- too new\n#endif\n"
            )
            build = f"echo Build cuda_{release}" if number(release) >= 11000 else ""
            (root / "bin").mkdir()
            (root / "bin" / "nvcc").write_text(
                '#!/bin/sh\n[ "$1" = --version ] || { echo "mod.cu(12): error: no compiler here" >&2; exit 1; }\n'
                f"echo 'Cuda compilation tools, release {release}, V{release}.1'\n{build}\n"
            )
            (root / "bin" / "nvcc").chmod(0o755)
        return root

    def only(self, release, name):
        """A folder with one library of a toolkit."""
        folder = self.folder / f"{name}-{release}"
        if not folder.exists():
            shutil.copytree(
                str(self.toolkit(release) / "lib64"),
                str(folder),
                symlinks=True,
                ignore=lambda _, files: [file for file in files if not file.startswith(f"lib{name}.")],
            )
        return folder

    def driver(self, release):
        folder = self.folder / f"driver-{release}"
        if not folder.exists():
            library(folder, "cuda", "1", "1", number(release))
            library(folder, "nvidia-ml", "1", "1", kind="nvml")
        return folder

    def cudnn(self, version):
        root = self.folder / f"cudnn-{version}"
        if not root.exists():
            major, minor, patch = map(int, version.split("."))
            whole = major * (10000 if major >= 9 else 1000) + minor * 100 + patch
            library(root / "lib64", "cudnn", str(major), version, whole)
            (root / "include").mkdir()
            (root / "include" / "cudnn.h").write_text(CUDNN_H.format(major, minor, patch, whole))
        return root

    def install(self, sandbox, toolkit="13.0", driver="13.0", gpus="Big Card:90:8000:0"):
        """Make the sandbox a machine with these."""
        sandbox.env.pop("CUDA_VISIBLE_DEVICES", None)
        sandbox.env["FAKE_GPUS"] = gpus
        sandbox.add_to_path("LD_LIBRARY_PATH", self.driver(driver))
        if toolkit:
            sandbox.add_to_path("LD_LIBRARY_PATH", self.toolkit(toolkit) / "lib64")
            sandbox.add_to_path("PATH", self.toolkit(toolkit) / "bin")
        return sandbox
