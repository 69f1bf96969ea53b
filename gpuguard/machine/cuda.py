"""CUDA toolkits: what each release needs and offers on Linux x86-64, and where Theano finds one.

Sources: NVIDIA's release notes (drivers), cuda-pathfinder (sonames from CUDA 11), and Spack's and CuPy's rules
(compilers, architectures). A release that is not listed is unknown.
"""

import os
import re
from typing import Dict, FrozenSet, Iterable, List, NamedTuple, Optional

from ..support import Version, dotted, version_tuple
from ..support.portable import read_text, which
from .configuration import Configuration

TOOLKIT_SONAME = r"lib(cudart|cublas|nvrtc)\.so\."


class Toolkit(NamedTuple):
    driver: Version  # the driver that it came with
    newest_gcc: int
    oldest_gpu: Version
    newest_gpu: Version


# fmt: off
TOOLKITS: Dict[Version, Toolkit] = {release: Toolkit(*row) for release, row in [
    ((7, 0), ((346, 46), 4, (2, 0), (5, 3))), ((7, 5), ((352, 31), 4, (2, 0), (5, 3))),
    ((8, 0), ((367, 48), 5, (2, 0), (6, 2))), ((9, 0), ((384, 81), 6, (3, 0), (7, 2))),
    ((9, 1), ((390, 46), 6, (3, 0), (7, 2))), ((9, 2), ((396, 26), 7, (3, 0), (7, 2))),
    ((10, 0), ((410, 48), 7, (3, 0), (7, 5))), ((10, 1), ((418, 39), 8, (3, 0), (7, 5))),
    ((10, 2), ((440, 33), 8, (3, 0), (7, 5))), ((11, 0), ((450, 36), 9, (3, 5), (8, 0))),
    ((11, 1), ((455, 23), 10, (3, 5), (8, 6))), ((11, 2), ((460, 27), 10, (3, 5), (8, 6))),
    ((11, 3), ((465, 19), 10, (3, 5), (8, 6))), ((11, 4), ((470, 42), 11, (3, 5), (8, 7))),
    ((11, 5), ((495, 29), 11, (3, 5), (8, 7))), ((11, 6), ((510, 39), 11, (3, 5), (8, 7))),
    ((11, 7), ((515, 43), 11, (3, 5), (8, 7))), ((11, 8), ((520, 61), 11, (3, 5), (9, 0))),
    ((12, 0), ((525, 60), 12, (5, 0), (9, 0))), ((12, 1), ((530, 30), 12, (5, 0), (9, 0))),
    ((12, 2), ((535, 54), 12, (5, 0), (9, 0))), ((12, 3), ((545, 23), 12, (5, 0), (9, 0))),
    ((12, 4), ((550, 54), 13, (5, 0), (9, 0))), ((12, 5), ((555, 42), 13, (5, 0), (9, 0))),
    ((12, 6), ((560, 28), 13, (5, 0), (9, 0))), ((12, 8), ((570, 26), 14, (5, 0), (12, 0))),
    ((12, 9), ((575, 51), 14, (5, 0), (12, 1))), ((13, 0), ((580, 65), 15, (7, 5), (12, 1))),
    ((13, 1), ((590, 44), 15, (7, 5), (12, 1))), ((13, 2), ((595, 45), 15, (7, 5), (12, 1))),
]}
# fmt: on


class Found:
    """A path, with what put it there: `origin` in words for people, and the `setting` that they can change."""

    def __init__(self, path: str, origin: str, setting: Optional[str] = None) -> None:
        self.path, self.origin, self.setting = path, origin, origin if setting is None else setting

    def at(self, path: str) -> "Found":
        return Found(path, self.origin, self.setting)

    def within(self, *names: str) -> "Found":
        return self.at(os.path.join(self.path, *names))


class Piece(Found):
    """A compiler, header or library, with as much of its version as is known."""

    def __init__(self, title: str, found: Found, version: Version = (), soname: str = "", damage: str = "") -> None:
        Found.__init__(self, found.path, found.origin, found.setting)
        self.title, self.version, self.soname, self.damage = title, version, soname, damage
        self.families: FrozenSet[Version] = frozenset()  # the toolkits that it may belong to; empty if unknown

    def __str__(self) -> str:
        return f"{self.title} {dotted(self.version)} is {self.path}, from {self.origin}"


def family(release: Version) -> Version:
    """Return the part of a release that its pieces must share: from CUDA 11 on, only the major number."""
    return release[:1] if release[0] >= 11 else (release + (0,))[:2]


def families(library: str, soname_version: Version) -> FrozenSet[Version]:
    """Return the families of toolkit that may have shipped cudart, cuBLAS or NVRTC under this soname."""
    if (library, soname_version) == ("cublas", (10,)):
        return frozenset([(10, 1), (10, 2)])
    return frozenset([family(soname_version)] if soname_version else [])


def are_mixed(pieces: Iterable[FrozenSet[Version]]) -> bool:
    """Return whether no single toolkit could have shipped all the pieces, given the families of each."""
    known = list(pieces)
    return bool(known) and not frozenset.intersection(*known)


def driver_needed_by(nvrtc: Version) -> Version:
    """Return the oldest CUDA whose driver compiles this NVRTC's PTX. Both 12.5 and 12.6 emit PTX 8.5."""
    return (12, 5) if nvrtc[:2] == (12, 6) else nvrtc[:2]


def cuda_release(number: int) -> Version:
    """Decode the number that `CUDA_VERSION` or `cuDriverGetVersion` gives."""
    return number // 1000, number % 1000 // 10


def newest_for_driver(driver: Version) -> Optional[Version]:
    releases = [release for release, toolkit in TOOLKITS.items() if toolkit.driver[0] <= driver[0]]
    is_listed = driver[0] <= max(toolkit.driver[0] for toolkit in TOOLKITS.values())
    return max(releases) if releases and is_listed else None


def oldest_for_gpu(capability: Version) -> Optional[Version]:
    releases = [release for release, toolkit in TOOLKITS.items() if toolkit.newest_gpu >= capability]
    return min(releases) if releases else None


def of_release(title: str, found: Found, release: Version) -> Piece:
    piece = Piece(title, found, release)
    piece.families = frozenset([family(release)] if release else [])
    return piece


def find_nvcc(config: Configuration) -> Optional[Found]:
    """Find nvcc as the old backend does: on PATH, or else under `cuda.root`."""
    on_path, root = which("nvcc"), named_root(config)
    if on_path:
        return Found(on_path, "PATH")
    in_root = root and which(os.path.join(root.path, "bin", "nvcc"))
    return root.at(in_root) if root and in_root else None


def named_root(config: Configuration) -> Optional[Found]:
    if config.get("cuda.root"):
        return Found(config.get("cuda.root"), "cuda.root in " + config.origin("cuda.root"))
    names = [name for name in ("CUDA_ROOT", "CUDA_PATH") if os.environ.get(name)]
    return Found(os.environ[names[0]], names[0]) if names else None


def theanos_root(config: Configuration) -> Optional[Found]:
    """Predict the value that Theano will give `cuda.root`."""
    nvcc = which("nvcc")
    root = nvcc and os.path.dirname(os.path.dirname(nvcc))
    return named_root(config) or (None if root is None else Found(root, "nvcc on PATH", "PATH"))


def toolkit_root(nvcc: str) -> str:
    return os.path.dirname(os.path.dirname(os.path.realpath(nvcc)))


def header_release(root: str) -> Optional[Version]:
    number = _macro_value(read_text(os.path.join(root, "include", "cuda.h")), "CUDA_VERSION")
    return cuda_release(number) if number else None


def name_version(path: str) -> Version:
    return version_tuple(os.path.basename(path).partition(".so.")[2])


def cudnn_header_version(folder: str) -> Version:
    text = "".join(read_text(os.path.join(folder, name)) for name in ("cudnn_version.h", "cudnn.h"))
    parts = [_macro_value(text, "CUDNN_" + part) for part in ("MAJOR", "MINOR", "PATCHLEVEL")]
    return tuple(part for part in parts if part is not None)


def from_variable(name: str) -> List[Found]:
    return [Found(folder, name) for folder in os.environ.get(name, "").split(os.pathsep) if folder]


def library_folders(root: Found) -> List[Found]:
    return [root.within(name) for name in ("lib64", "lib", "targets/x86_64-linux/lib")]


def loaded_libraries() -> List[str]:
    """List the shared libraries that this process has mapped."""
    return sorted(set(re.findall(r"(?m) (/.*\.so[.\d]*)$", read_text("/proc/self/maps"))))


def _macro_value(text: str, macro: str) -> Optional[int]:
    found = re.search(r"#\s*define\s+" + macro + r"\s+(\d+)", text)
    return int(found.group(1)) if found else None
