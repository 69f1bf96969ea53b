"""Which nvcc, headers and libraries a backend will really use, and which setting put each there."""

import glob
import io
import mmap
import os
import re
import sys
from typing import Callable, Dict, List, NamedTuple, Optional, Sequence

from ..devices import OLD
from ..support import imports, processes, version_tuple
from ..support.portable import native
from . import cuda, loader
from .configuration import Configuration
from .cuda import Found, Piece, from_variable, library_folders
from .loader import BrokenElf, Elf, Loader

_TITLES = {"cuda": "driver", "cudart": "cudart", "cublas": "cuBLAS", "nvrtc": "NVRTC", "cudnn": "cuDNN"}


class Missing(NamedTuple):
    name: str
    installed: Optional[Found]  # a copy that is not found, or not under that name


class Inventory:
    """The compiler, headers and libraries that a backend will use (`pieces`, by title), and those that it lacks."""

    def __init__(self, config: Configuration, backend: str, library_path: str, add_cudnn: Callable[..., None]) -> None:
        self.config, self.backend = config, backend
        self.loader = Loader(library_path)
        self.pieces: Dict[str, Piece] = {}
        self.missing: List[Missing] = []
        self.nvcc = cuda.find_nvcc(config)
        self.nvcc_answer: Optional[processes.Outcome] = None
        self.nvcc_root: Optional[str] = None
        self.root = cuda.theanos_root(config)
        if self.nvcc:
            self._add_nvcc(self.nvcc)
        self.link_path = self._link_path()
        self.cudnn_link: Optional[Found] = None
        self.cudnn_loads = False

        self.other_folders: List[Found] = []  # where a library that is not found may be
        add_cudnn(self)
        if backend == OLD:
            self._add_old_backend()
        else:
            self._add_new_backend()

    def add(self, piece: Piece) -> Piece:
        self.pieces[piece.title] = piece
        return piece

    def compilers_link_path(self) -> List[Found]:
        return from_variable("LIBRARY_PATH") + loader.SYSTEM_FOLDERS + [Found("/usr/local/lib", "a system folder")]

    def toolkit_pieces(self) -> List[Piece]:
        """List the pieces of a known toolkit. To the new backend nvcc is only a sign of which toolkit was meant."""
        uses_nvcc = self.backend == OLD or ("NVRTC" not in self.pieces and "headers" in self.pieces)
        pieces = [self.pieces[title] for title in sorted(self.pieces) if uses_nvcc or title != "nvcc"]
        return [piece for piece in pieces if piece.families]

    def toolkits(self) -> List[Found]:
        """List every toolkit that a variable names or that is in a usual place."""
        roots = [self.root] if self.root else []
        for name in ("CUDA_ROOT", "CUDA_PATH", "CUDA_HOME"):
            roots += [Found(os.environ[name], name)] if name in os.environ else []
        nvccs = [folder.within("nvcc") for folder in from_variable("PATH")]
        roots += [nvcc.at(cuda.toolkit_root(nvcc.path)) for nvcc in nvccs if os.path.exists(nvcc.path)]
        usual = sorted(glob.glob("/usr/local/cuda*") + glob.glob("/opt/cuda*"))
        return roots + [Found(path, "a usual place") for path in usual]

    def other_release(self, name: str) -> str:
        """Return a clause that names another release of a missing library, if one is installed."""
        stem, _, version = name.partition(".so.")
        other = self.installed(stem + ".so") if version else None
        return f"; there is {os.path.realpath(other.path)}, of another release" if other else ""

    def installed(self, name: str, openers: Sequence[Elf] = ()) -> Optional[Found]:
        """Find a copy of a library that is off the search path, or on it only under a versioned name."""
        folders = [folder for each in self.loader.search_path(openers) for folder in each]
        folders += from_variable("LD_LIBRARY_PATH") + from_variable("LD_PATH") + from_variable("LIBRARY_PATH")
        folders += [folder for root in self.toolkits() for folder in library_folders(root)]
        folders += [each.within("lib") for each in from_variable("CONDA_PREFIX")] + self.other_folders
        for entry in sys.path:
            wheels = sorted(glob.glob(os.path.join(entry, "nvidia", "*", "lib")))
            folders += [Found(folder, "a Python package") for folder in wheels]
        cached = [path for key, path in self.loader.cached() if key.startswith(name)]
        folders += [Found(os.path.dirname(path), "the loader's cache") for path in cached]
        for folder in folders:
            for path in [os.path.join(folder.path, name)] + sorted(glob.glob(os.path.join(folder.path, name + ".*"))):
                if os.path.isfile(path) and not is_stub(path):
                    return folder.at(os.path.abspath(path))
        return None

    def _add_nvcc(self, nvcc: Found) -> None:
        answer = self.nvcc_answer = processes.run([nvcc.path, "--version"])
        self.add(cuda.of_release("nvcc", nvcc, version_tuple(answer.output.partition("release ")[2])))
        self.nvcc_root = _real_root(nvcc.path) if answer.status == 0 else None

    def _link_path(self) -> List[Found]:
        """List the folders that nvcc's link step searches: `-L` options, its own toolkit, then the system's."""
        origin = "nvcc.flags in " + self.config.origin("nvcc.flags")
        folders = [Found(folder, origin) for folder in re.findall(r"-L\s*(\S+)", self.config.get("nvcc.flags"))]
        prefix = getattr(sys, "base_prefix", sys.prefix)
        is_conda = os.path.isdir(os.path.join(prefix, "conda-meta"))
        folders.append(Found(os.path.join(prefix, "lib"), "the conda prefix" if is_conda else "Python's prefix"))
        if self.nvcc and self.nvcc_root:
            folders += library_folders(Found(self.nvcc_root, "nvcc on " + self.nvcc.origin, self.nvcc.setting))
        return folders + self.compilers_link_path()

    def _add_new_backend(self) -> None:
        openers = self._libgpuarray()
        for kind in ("cuda", "nvrtc", "cublas"):
            self._open(kind, f"lib{kind}.so", openers)  # libgpuarray opens these unversioned names itself
        # The new backend never runs nvcc, and reads CUDA's headers only for cuDNN.
        is_named = cuda.named_root(self.config) and self.config.get("dnn.enabled") != "False"
        if self.root and (is_named or "cuDNN header" in self.pieces):
            self._add_headers(self.root)

    def _libgpuarray(self) -> List[Elf]:
        for module in glob.glob(os.path.join(imports.location("pygpu") or os.devnull, "gpuarray*.so")):
            try:
                extension = loader.read_elf(module)
                found = [self.loader.resolve(name, [extension]) for name in extension.needed if "gpuarray" in name]
                return [loader.read_elf(each.path) for each in found if each] + [extension]
            except BrokenElf:
                continue  # the check that imports pygpu reports it
        return []

    def _add_old_backend(self) -> None:
        self._open("cuda", "libcuda.so.1")
        if self.nvcc_root:
            self._add_headers(Found(self.nvcc_root, "nvcc's own", setting=""))
        # The old backend's modules get an rpath only from `cuda.root` set as an option.
        root = self.config.get("cuda.root")
        has_rpath = root and os.path.exists(os.path.join(root, "lib"))
        rpath = [os.path.join(root, "lib"), os.path.join(root, "lib64")] if has_rpath else []
        module = Elf("cuda.root", (0, ""), "", [], [], rpath)
        for kind in ("cudart", "cublas"):
            linked = self.loader.first(f"lib{kind}.so", self.link_path)
            if linked is None:
                self.missing += [Missing(f"lib{kind}.so", self.installed(f"lib{kind}.so"))] if self.nvcc_root else []
                continue
            piece = self.add(library(kind, linked))
            running = piece.soname and self.loader.resolve(piece.soname, [module])
            if piece.soname and not running:
                beside = os.path.join(os.path.dirname(linked.path), piece.soname)
                self.missing.append(Missing(piece.soname, self.installed(piece.soname) or linked.at(beside)))
            elif running and os.path.realpath(running.path) != os.path.realpath(linked.path):
                other = library(kind, running)
                other.title += " at run time"
                self.add(other)

    def _add_headers(self, root: Found) -> None:
        release = cuda.header_release(root.path)
        if release:
            self.add(cuda.of_release("headers", root.within("include"), release))

    def _open(self, kind: str, name: str, openers: Sequence[Elf] = ()) -> None:
        found = self.loader.resolve(name, openers)
        if found:
            piece = self.add(library(kind, found))
            if kind != "cuda" and not piece.damage:
                self._open_companions(piece, openers)
        else:
            self.missing.append(Missing(name, self.installed(name, openers)))

    def _open_companions(self, piece: Piece, openers: Sequence[Elf]) -> None:
        """Look for cuBLAS's cuBLASLt and NVRTC's builtins, which are lost if only the main library is linked."""
        elf = loader.read_elf(piece.path)
        names = [name for name in elf.needed if name.startswith(("libcu", "libnv"))]
        for name in filter(None, names + [_nvrtc_builtins(piece.path) if piece.title == "NVRTC" else ""]):
            if not self.loader.resolve(name, [elf] + list(openers)):
                beside = os.path.join(os.path.dirname(os.path.realpath(piece.path)), name)
                copy = Found(beside, f"the link {piece.path}") if os.path.exists(beside) else self.installed(name)
                self.missing.append(Missing(name, copy))


def library(kind: str, found: Found) -> Piece:
    try:
        soname = loader.read_elf(found.path).soname
    except BrokenElf as error:
        return Piece(_TITLES[kind], found, damage=str(error))
    real = os.path.realpath(found.path)
    short, full = cuda.name_version(soname), cuda.name_version(real)
    version = full if full[:1] == short[:1] or kind == "cuda" or not short else short
    if kind == "nvrtc":  # one soname serves many releases, and a wheel's file has no longer name
        version = cuda.name_version(_nvrtc_builtins(real)) or (version[:1] if version == (11, 2) else version)
    if kind == "cudnn" and len(version) < 3:
        beside = cuda.cudnn_header_version(os.path.join(os.path.dirname(os.path.dirname(real)), "include"))
        is_wheel = os.path.isfile(os.path.join(os.path.dirname(real), "__init__.py")) or "/nvidia/cudnn/" in real
        version = beside if is_wheel and beside[:1] == short[:1] else version
    piece = Piece(_TITLES[kind], found, version, soname)
    if kind in ("cudart", "cublas", "nvrtc"):
        piece.families = cuda.families(kind, short or full[:2])
    return piece


def is_stub(path: str) -> bool:
    """Tell a linker's stub by NVIDIA's folder name and by its size, since a real library may be kept there too."""
    real = os.path.realpath(path)
    return os.path.basename(os.path.dirname(real)) == "stubs" and os.path.getsize(real) < 2 << 20


def _real_root(nvcc: str) -> Optional[str]:
    """Find the toolkit behind nvcc, asking nvcc itself if it is a wrapper script."""
    if cuda.header_release(cuda.toolkit_root(nvcc)):
        return cuda.toolkit_root(nvcc)
    here = re.search(r"(?m)^#\$ _HERE_=(.+)", processes.run([nvcc, "--dryrun", "-x", "cu", "-c", os.devnull]).output)
    return os.path.dirname(here.group(1)) if here else None


def _nvrtc_builtins(path: str) -> str:
    """Return the name of the builtins library that this NVRTC opens, which has its exact release."""
    with io.open(path, "rb") as file:
        contents = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        found = re.search(rb"libnvrtc-builtins\.so\.\d+\.\d+", contents)
        return native(found.group()) if found else ""
