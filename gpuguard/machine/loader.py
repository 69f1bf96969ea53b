"""Find a library as glibc's dynamic loader would, by reading files. Nothing is loaded."""

import errno
import io
import os
import re
import sys
from typing import Any, Dict, List, NamedTuple, Optional, Sequence, Tuple

from ..support import processes
from ..support.portable import native, read_text, which
from .cuda import Found

_SYSTEM_PATHS = ("/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/lib")
SYSTEM_FOLDERS = [Found(path, "a system folder") for path in _SYSTEM_PATHS]


class BrokenElf(Exception):
    pass


class Elf(NamedTuple):
    path: str
    machine: Tuple[int, str]
    soname: str
    needed: List[str]
    rpath: List[str]
    runpath: List[str]


def read_elf(path: str) -> Elf:
    from elftools.elf.elffile import ELFFile

    try:
        if not os.path.isfile(path):
            raise BrokenElf("it is not a regular file")
        with io.open(path, "rb") as stream:
            if stream.read(4) != b"\x7fELF":
                raise BrokenElf("it is not an ELF file")
            file = ELFFile(stream)
            segments: List[Any] = list(file.iter_segments())
            if any(each["p_offset"] + each["p_filesz"] > os.path.getsize(path) for each in segments):
                raise BrokenElf("it is truncated")
            tags = [tag for each in segments if each["p_type"] == "PT_DYNAMIC" for tag in each.iter_tags()]
            machine = (file.elfclass, file["e_machine"])
    except (BrokenElf, EnvironmentError) as error:
        raise BrokenElf(getattr(error, "strerror", None) or str(error))
    except Exception:  # pyelftools raises many kinds on a damaged file
        raise BrokenElf("it is truncated or damaged")

    def strings(name: str) -> List[str]:
        return [native(getattr(tag, name)) for tag in tags if tag["d_tag"] == "DT_" + name.upper()]

    def folders(name: str) -> List[str]:
        origin = os.path.dirname(os.path.abspath(path))
        written = [folder for value in strings(name) for folder in value.split(":")]
        return [re.sub(r"\$ORIGIN|\$\{ORIGIN\}", lambda _: origin, folder) for folder in written]

    return Elf(path, machine, "".join(strings("soname")), strings("needed"), folders("rpath"), folders("runpath"))


def library_path_at_start() -> str:
    """Return LD_LIBRARY_PATH as the process began with it, since the loader never reads it again."""
    variables = read_text("/proc/self/environ")
    if not variables:
        return os.environ.get("LD_LIBRARY_PATH", "")
    return "".join(each.partition("=")[2] for each in variables.split("\0") if each.startswith("LD_LIBRARY_PATH="))


class Loader:
    def __init__(self, library_path: str) -> None:
        self.library_path = [folder or "." for folder in re.split("[:;]", library_path)] if library_path else []
        self.obstacles: Dict[str, str] = {}  # paths that could not be looked at, with the reason
        self._cache: Optional[List[Tuple[str, str]]] = None
        try:
            self._program = [read_elf(os.path.realpath(sys.executable))]
        except BrokenElf:
            self._program = []

    def search_path(self, openers: Sequence[Elf] = ()) -> List[List[Found]]:
        """List the groups of folders searched before ld.so.cache. `openers` is the caller, then what loaded it."""
        chain = list(openers) + self._program
        runpath = _from_rpath(openers[0].runpath, openers[0]) if openers else []
        rpaths = [] if runpath else [_from_rpath(elf.rpath, elf) for elf in chain if not elf.runpath]
        return rpaths + [[Found(folder, "LD_LIBRARY_PATH") for folder in self.library_path], runpath]

    def cached(self) -> List[Tuple[str, str]]:
        if self._cache is None:
            ldconfig = which("ldconfig") or which("/sbin/ldconfig")
            listing = processes.run([ldconfig, "-p"]).output if ldconfig else ""
            self._cache = re.findall(r"(?m)^\s+(\S+) \(.*\) => (.+)$", listing)
        return self._cache

    def resolve(self, name: str, openers: Sequence[Elf] = ()) -> Optional[Found]:
        """Find the file that `name` opens, even a broken one, at which the loader fails and looks no further."""
        if "/" in name:
            return Found(name, "its full path") if os.path.exists(name) else None
        for folders in self.search_path(openers):
            found = self.first(name, folders)
            if found:
                return found
        for key, path in self.cached():
            if key == name and os.path.exists(path) and self._suits(path):
                return Found(path, "the loader's cache")
        return self.first(name, SYSTEM_FOLDERS)

    def first(self, name: str, folders: List[Found]) -> Optional[Found]:
        for folder in folders:
            path = os.path.join(folder.path, name)
            try:
                os.stat(path)
            except OSError as error:
                if os.path.islink(path) or error.errno in (errno.EACCES, errno.ELOOP):
                    reason = f"{error.strerror}; it is on the search path through {folder.origin}"
                    self.obstacles[path if os.path.islink(path) else folder.path] = reason
                if error.errno == errno.ELOOP and os.path.islink(path):
                    return None  # the loader gives up on this list
                continue
            if self._suits(path):
                return folder.at(path)
        return None

    def _suits(self, path: str) -> bool:
        """Return False for a library built for another processor, which the loader skips."""
        try:
            return not self._program or read_elf(path).machine == self._program[0].machine
        except BrokenElf:
            return True


def _from_rpath(folders: List[str], elf: Elf) -> List[Found]:
    found = []
    for folder in folders:
        is_conda = os.path.isdir(os.path.join(folder, os.pardir, "conda-meta"))
        origin = ("the conda prefix, through " if is_conda else "") + f"the rpath of {os.path.basename(elf.path)}"
        found.append(Found(os.path.normpath(folder), origin))
    return found
