"""Find a library as glibc's dynamic loader would, by reading files. Nothing is loaded."""

import errno
import io
import os
import re
import sys
from typing import Any, Dict, List, NamedTuple, Optional, Sequence, Tuple

from ..support import files, processes
from ..support.files import text_of
from ..support.python2 import native
from .cuda import SYSTEM_FOLDERS, Found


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
        return [
            re.sub(r"\$ORIGIN|\$\{ORIGIN\}", lambda _: os.path.dirname(os.path.abspath(path)), folder)
            for value in strings(name)
            for folder in value.split(":")
        ]

    return Elf(path, machine, "".join(strings("soname")), strings("needed"), folders("rpath"), folders("runpath"))


def library_path_at_start() -> str:
    """The loader reads LD_LIBRARY_PATH once, so a change to `os.environ` does not reach it."""
    variables = text_of("/proc/self/environ")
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
        """The lists of folders that come before the cache. `openers` is the caller, then whatever loaded it."""

        def named(folders: List[str], elf: Elf) -> List[Found]:
            return [Found(os.path.normpath(folder), _describe_rpath(folder, elf)) for folder in folders]

        chain = list(openers) + self._program
        runpath = named(openers[0].runpath, openers[0]) if openers else []
        rpaths = [] if runpath else [named(elf.rpath, elf) for elf in chain if not elf.runpath]
        return rpaths + [[Found(folder, "LD_LIBRARY_PATH") for folder in self.library_path], runpath]

    def cached(self) -> List[Tuple[str, str]]:
        if self._cache is None:
            ldconfig = files.which("ldconfig") or files.which("/sbin/ldconfig")
            listing = processes.run([ldconfig, "-p"]).output if ldconfig else ""
            self._cache = re.findall(r"(?m)^\s+(\S+) \(.*\) => (.+)$", listing)
        return self._cache

    def resolve(self, name: str, openers: Sequence[Elf] = ()) -> Optional[Found]:
        """The file that `name` opens. It may be broken, in which case the loader fails and looks no further."""
        if "/" in name:
            return Found(name, "its full path") if os.path.exists(name) else None
        for folders in self.search_path(openers):
            found = self.first(name, folders)
            if found:
                return found
        for key, path in self.cached():
            if key == name and os.path.exists(path) and self._suits(path):
                return Found(path, "the loader's cache")
        return self.first(name, [Found(folder, "a system folder") for folder in SYSTEM_FOLDERS])

    def first(self, name: str, folders: List[Found]) -> Optional[Found]:
        for folder in folders:
            path = os.path.join(folder.path, name)
            try:
                os.stat(path)
            except OSError as error:
                if os.path.islink(path) or error.errno in (errno.EACCES, errno.ELOOP):
                    self.obstacles[path if os.path.islink(path) else folder.path] = (
                        f"{error.strerror}; it is on the search path through {folder.origin}"
                    )
                if error.errno == errno.ELOOP and os.path.islink(path):
                    return None  # the loader gives up on this list
                continue
            if self._suits(path):
                return folder.at(path)
        return None

    def _suits(self, path: str) -> bool:
        """The loader passes over a library for another processor."""
        try:
            return not self._program or read_elf(path).machine == self._program[0].machine
        except BrokenElf:
            return True


def _describe_rpath(folder: str, elf: Elf) -> str:
    is_conda = os.path.isdir(os.path.join(folder, os.pardir, "conda-meta"))
    return ("the conda prefix, through " if is_conda else "") + f"the rpath of {os.path.basename(elf.path)}"
