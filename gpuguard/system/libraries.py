"""Which nvcc, headers and libraries a backend will really use, and which setting put each there."""
import glob
import io
import mmap
import os
import re
import sys
from typing import Dict, FrozenSet, List, NamedTuple, Optional, Sequence

from .. import imports
from ..compat import native
from ..theanos import OLD, version_tuple
from . import loader, processes, tables
from .config import Configuration
from .loader import BrokenElf, Elf, Found, Loader
from .tables import Version

TITLES = {"cuda": "driver", "cudart": "cudart", "cublas": "cuBLAS", "nvrtc": "NVRTC", "cudnn": "cuDNN"}
_SYSTEM_INCLUDES = ["/usr/local/include", "/usr/include/x86_64-linux-gnu", "/usr/include"]


class Piece(NamedTuple):
    title: str
    path: str
    origin: str
    version: Version  # as much of it as is known
    families: FrozenSet[Version]  # the toolkits that it may belong to; empty if unknown
    soname: str
    damage: str


class Missing(NamedTuple):
    name: str
    installed: Optional[Found]  # a copy that is not found, or not under that name


def find_nvcc(config: Configuration) -> Optional[Found]:
    """As the old backend does: PATH wins, and `cuda.root` is only the fallback."""
    on_path, root = processes.which("nvcc"), named_root(config)
    if on_path:
        return Found(on_path, "PATH")
    in_root = root and processes.which(os.path.join(root.path, "bin", "nvcc"))
    return Found(in_root, root.origin) if root and in_root else None


def named_root(config: Configuration) -> Optional[Found]:
    if config.get("cuda.root"):
        return Found(config.get("cuda.root"), "cuda.root in " + config.origin("cuda.root"))
    names = [name for name in ("CUDA_ROOT", "CUDA_PATH") if os.environ.get(name)]
    return Found(os.environ[names[0]], names[0]) if names else None


def toolkit_root(nvcc: str) -> str:
    return os.path.dirname(os.path.dirname(os.path.realpath(nvcc)))


def header_text(path: str) -> str:
    try:
        if not os.path.isfile(path):
            return ""
        with io.open(path, "rb") as file:
            return native(file.read(1 << 22))
    except EnvironmentError:
        return ""


def _defined(text: str, macro: str) -> Optional[int]:
    found = re.search(r"#\s*define\s+" + macro + r"\s+(\d+)", text)
    return int(found.group(1)) if found else None


def header_release(root: str) -> Optional[Version]:
    number = _defined(header_text(os.path.join(root, "include", "cuda.h")), "CUDA_VERSION")
    return tables.cuda_release(number) if number else None


def name_version(path: str) -> Version:
    return version_tuple(os.path.basename(path).partition(".so.")[2])


def library(kind: str, found: Found) -> Piece:
    try:
        soname = loader.read_elf(found.path).soname
    except BrokenElf as error:
        return Piece(TITLES[kind], found.path, found.origin, (), frozenset(), "", str(error))
    real = os.path.realpath(found.path)
    short, full = name_version(soname), name_version(real)
    families = tables.families(kind, short or full[:2]) if kind in ("cudart", "cublas", "nvrtc") else frozenset()
    version = full if full[:1] == short[:1] or kind == "cuda" or not short else short
    if kind == "nvrtc":  # one soname serves many releases, and a wheel's file has no longer name
        release = _search(real, br"libnvrtc-builtins\.so\.(\d+\.\d+)")
        version = version_tuple(release) or (version[:1] if version == (11, 2) else version)
    if kind == "cudnn" and len(version) < 3:
        beside = cudnn_header_version(os.path.join(os.path.dirname(os.path.dirname(real)), "include"))
        is_wheel = os.path.isfile(os.path.join(os.path.dirname(real), "__init__.py")) or "/nvidia/cudnn/" in real
        version = beside if is_wheel and beside[:1] == short[:1] else version
    return Piece(TITLES[kind], found.path, found.origin, version, families, soname, "")


def _search(path: str, pattern: bytes) -> str:
    with io.open(path, "rb") as file:
        contents = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        found = re.search(pattern, contents)
        return native(found.group(1)) if found else ""


def cudnn_header_version(folder: str) -> Version:
    text = "".join(header_text(os.path.join(folder, name)) for name in ("cudnn_version.h", "cudnn.h"))
    parts = [_defined(text, "CUDNN_" + part) for part in ("MAJOR", "MINOR", "PATCHLEVEL")]
    return tuple(part for part in parts if part is not None)


def _from_variable(name: str) -> List[Found]:
    return [Found(folder, name) for folder in os.environ.get(name, "").split(os.pathsep) if folder]


def _library_folders(root: Found) -> List[Found]:
    return [Found(os.path.join(root.path, name), root.origin) for name in ("lib64", "lib", "targets/x86_64-linux/lib")]


class Survey:
    """`pieces` are those in use, by title."""

    def __init__(self, config: Configuration, backend: str, library_path: str) -> None:
        self.config, self.backend = config, backend
        self.loader = Loader(library_path)
        self.pieces: Dict[str, Piece] = {}
        self.missing: List[Missing] = []
        self.nvcc = find_nvcc(config)
        self.nvcc_answer: Optional[processes.Outcome] = None
        self.root = named_root(config) or (
            Found(os.path.dirname(os.path.dirname(self.nvcc.path)), "nvcc on PATH") if self.nvcc else None)
        self.link_path = self._link_path()
        self.cudnn_link: Optional[Found] = None

        if config.get("dnn.enabled") != "False":
            self._survey_cudnn()
        if backend == OLD:
            self._survey_old_backend()
        else:
            self._survey_new_backend()

    def _add(self, piece: Piece) -> Piece:
        self.pieces[piece.title] = piece
        return piece

    def _open(self, kind: str, name: str, openers: Sequence[Elf] = ()) -> None:
        found = self.loader.resolve(name, openers)
        if found:
            self._add(library(kind, found))
        else:
            self.missing.append(Missing(name, self.installed(name, openers)))

    def _add_headers(self, root: Found) -> None:
        release = header_release(root.path)
        if release:
            self._add(Piece("headers", os.path.join(root.path, "include"), root.origin, release,
                            frozenset([tables.family(release)]), "", ""))

    def _add_nvcc(self) -> None:
        if self.nvcc:
            self.nvcc_answer = processes.run([self.nvcc.path, "--version"])
            release = version_tuple(self.nvcc_answer.output.partition("release ")[2])
            self._add(Piece("nvcc", self.nvcc.path, self.nvcc.origin, release,
                            frozenset([tables.family(release)] if release else []), "", ""))

    def _survey_new_backend(self) -> None:
        openers = self._libgpuarray()
        for kind in ("cuda", "nvrtc", "cublas"):
            self._open(kind, f"lib{kind}.so", openers)  # libgpuarray opens these unversioned names itself
        self._add_nvcc()
        # The new backend never runs nvcc, and reads CUDA's headers only for cuDNN.
        is_named = named_root(self.config) and self.config.get("dnn.enabled") != "False"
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

    def _survey_old_backend(self) -> None:
        self._open("cuda", "libcuda.so.1")
        self._add_nvcc()
        if self.nvcc:
            self._add_headers(Found(toolkit_root(self.nvcc.path), "nvcc's own"))
        for kind in ("cudart", "cublas"):
            linked = self.loader.first(f"lib{kind}.so", self.link_path)
            if linked is None:
                self.missing += [Missing(f"lib{kind}.so", self.installed(f"lib{kind}.so"))] if self.nvcc else []
                continue
            piece = self._add(library(kind, linked))
            running = piece.soname and self.loader.resolve(piece.soname, [self.module_like()])
            if piece.soname and not running:
                beside = os.path.join(os.path.dirname(linked.path), piece.soname)
                self.missing.append(Missing(piece.soname, Found(beside, linked.origin)))
            elif running and os.path.realpath(running.path) != os.path.realpath(linked.path):
                self._add(library(kind, running)._replace(title=piece.title + " at run time"))

    def module_like(self) -> Elf:
        """A module that the old backend builds. It gets an rpath only from `cuda.root` set as an option."""
        root = self.config.get("cuda.root")
        has_rpath = root and os.path.exists(os.path.join(root, "lib"))
        return Elf("cuda.root", (0, ""), "", [], [], [os.path.join(root, name) for name in ("lib", "lib64") if has_rpath])

    def _link_path(self) -> List[Found]:
        """The order in which nvcc's link step looks: `-L` options, its own toolkit, then the system."""
        flags = [Found(folder, "nvcc.flags in " + self.config.origin("nvcc.flags"))
                 for folder in re.findall(r"-L\s*(\S+)", self.config.get("nvcc.flags"))]
        prefix = getattr(sys, "base_prefix", sys.prefix)
        python = Found(os.path.join(prefix, "lib"),
                       "the conda prefix" if os.path.isdir(os.path.join(prefix, "conda-meta")) else "Python's prefix")
        own = _library_folders(Found(toolkit_root(self.nvcc.path), "nvcc on " + self.nvcc.origin)) if self.nvcc else []
        return flags + [python] + own + self._compilers_link_path()

    def _compilers_link_path(self) -> List[Found]:
        return _from_variable("LIBRARY_PATH") + [Found(folder, "a system folder")
                                                 for folder in loader.SYSTEM_FOLDERS + ["/usr/local/lib"]]

    def _dnn_folder(self, option: str, subfolder: str) -> List[Found]:
        for name, inside in ((option, ""), ("dnn.base_path", subfolder)):
            if self.config.get(name):
                return [Found(os.path.normpath(os.path.join(self.config.get(name), inside)),
                              f"{name} in {self.config.origin(name)}")]
        if self.root and os.path.exists(os.path.join(self.root.path, "include", "cudnn.h")):
            return [Found(os.path.join(self.root.path, subfolder), self.root.origin)]
        return []

    def _survey_cudnn(self) -> None:
        includes = self._dnn_folder("dnn.include_path", "include")
        includes += [Found(os.path.join(self.root.path, "include"), self.root.origin)] if self.root else []
        includes += _from_variable("CPATH") + _from_variable("CPLUS_INCLUDE_PATH")
        for folder in includes + [Found(each, "a system folder") for each in _SYSTEM_INCLUDES]:
            if os.path.isfile(os.path.join(folder.path, "cudnn.h")):
                self._add(Piece("cuDNN header", os.path.join(folder.path, "cudnn.h"), folder.origin,
                                cudnn_header_version(folder.path), frozenset(), "", ""))
                break
        named = self._dnn_folder("dnn.library_path", "lib64")
        self.cudnn_link = self.loader.first("libcudnn.so", named + self._compilers_link_path())
        if self.cudnn_link:
            linked = self._add(library("cudnn", self.cudnn_link))
            module = Elf("Theano's cuDNN modules", (0, ""), "", [], [], [each.path for each in named])
            running = linked.soname and self.loader.resolve(linked.soname, [module])
            if running and os.path.realpath(running.path) != os.path.realpath(linked.path):
                self._add(library("cudnn", running))

    def toolkits(self) -> List[Found]:
        """Every toolkit that a variable names or that is in a usual place."""
        roots = [self.root] if self.root else []
        roots += [Found(os.environ[name], name) for name in ("CUDA_ROOT", "CUDA_PATH", "CUDA_HOME") if name in os.environ]
        roots += [Found(toolkit_root(os.path.join(each.path, "nvcc")), "PATH") for each in _from_variable("PATH")
                  if os.path.exists(os.path.join(each.path, "nvcc"))]
        usual = sorted(glob.glob("/usr/local/cuda*") + glob.glob("/opt/cuda*"))
        return roots + [Found(path, "a usual place") for path in usual]

    def installed(self, name: str, openers: Sequence[Elf] = ()) -> Optional[Found]:
        """A copy of this library that is off the search path, or on it only under a versioned name."""
        on_path = [folder for folders in self.loader.search_path(openers) for folder in folders]
        elsewhere = _from_variable("LD_LIBRARY_PATH") + _from_variable("LD_PATH") + _from_variable("LIBRARY_PATH")
        elsewhere += [folder for root in self.toolkits() for folder in _library_folders(root)]
        elsewhere += [Found(os.path.join(each.path, "lib"), each.origin) for each in _from_variable("CONDA_PREFIX")]
        elsewhere += [Found(folder, "a Python package") for entry in sys.path
                      for folder in sorted(glob.glob(os.path.join(entry, "nvidia", "*", "lib")))]
        cached = [Found(os.path.dirname(path), "the loader's cache") for key, path in self.loader.cached()
                  if key.startswith(name)]
        for folder in on_path + elsewhere + cached:
            for path in [os.path.join(folder.path, name)] + sorted(glob.glob(os.path.join(folder.path, name + ".*"))):
                if os.path.isfile(path) and "stubs" not in path.split(os.sep):
                    return Found(os.path.abspath(path), folder.origin)
        return None
