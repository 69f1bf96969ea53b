"""Checks on Theano's compile cache. It is only read: nothing is unpickled, loaded or deleted."""

import errno
import io
import os
import platform
import re
import socket
import struct
import time
from typing import Any, Dict, Iterator, List, Optional, Tuple

from ..devices import OLD
from ..findings import ERROR, NOTE, WARNING, Finding, Template
from ..support import processes
from ..support.portable import read_text, shell_quote
from ..text import count
from . import cuda, loader
from .configuration import Configuration
from .cuda import Found
from .inventory import Inventory, library
from .loader import BrokenElf

# A module's library names and rpath lie near its start. Modules that agree there are parsed once.
_HEAD_BYTES = 16384
_NAMES_AND_PATHS = re.compile(rb"\0(lib[\w+.-]*\.so[.\d]*|[/$][\w$/.:+{}-]{3,})(?=\0)")
_WAITS = "the lock is {age:.0f} s old; Theano waits until it has been unchanged for `compile.timeout`, 120 s by default"

# fmt: off
_LOCKS = {holder: Template("cache-lock", severity, "the compile cache is locked by " + who, why, cure)
          for holder, severity, who, why, cure in [
    ("unknown", WARNING, "an unknown process", _WAITS, "if no Theano program is running: {remove}"),
    ("elsewhere", WARNING, "process {pid} on another host, {host}", _WAITS,
     "give each host its own `base_compiledir`; if that process has ended: {remove}"),
    ("running", NOTE, "process {pid}, which is running", "programs that share a cache take turns to compile",
     "wait for it, or give each program its own `base_compiledir`"),
    ("dead, unnoticed", WARNING, "process {pid}, which is dead",
     "Theano cannot tell, since the host's name has an underscore; " + _WAITS, "{remove}"),
    ("dead", NOTE, "process {pid}, which is dead", "this is harmless: Theano overrides such a lock at once",
     "{remove}"),
]}
# fmt: on


def folders(config: Configuration) -> List[str]:
    """List the compile caches that this Python may use."""
    if config.get("compiledir"):
        return [os.path.abspath(os.path.expanduser(config.get("compiledir")))]
    base = os.path.abspath(os.path.expanduser(config.get("base_compiledir") or "~/.theano"))
    names = sorted(_listing(base) or [])
    pythons = [re.search(r"-(\d+\.\d+\.\d+)[^-]*-(32|64)$", name) for name in names]
    return [
        os.path.join(base, name)
        for name, python in zip(names, pythons)
        if (name.startswith("compiledir") or config.get("compiledir_format"))
        and (not python or python.group(1) == platform.python_version().rstrip("+"))
    ]


def check(folder: str, inventory: Optional[Inventory]) -> List[Finding]:
    if _listing(folder) is None:
        cure = "repair its permissions, or set `base_compiledir` to a folder of your own"
        return [Finding("unreadable", WARNING, f"the compile cache {folder} cannot be read", "", cure)]
    return _lock(os.path.join(folder, "lock_dir")) + (list(_modules(folder, inventory)) if inventory else [])


def lock_owner(lock: str) -> Optional[Tuple[int, str]]:
    """Return the process id and the host that hold a lock."""
    owner = re.match(r"(\d{1,9})_\d+_(\S+)", read_text(os.path.join(lock, "lock"), 512))
    return (int(owner.group(1)), owner.group(2)) if owner else None


def _lock(lock: str) -> List[Finding]:
    try:
        age = max(0, time.time() - os.path.getmtime(lock))
    except OSError:
        return []
    pid, host = lock_owner(lock) or (0, "")
    if host != socket.gethostname():
        holder = "elsewhere" if host else "unknown"
    else:
        holder = "running" if processes.is_alive(pid) else "dead, unnoticed" if "_" in host else "dead"
    return [_LOCKS[holder].fill(age=age, pid=pid, host=host, remove=f"rm -r {shell_quote(lock)}")]


def _modules(folder: str, inventory: Inventory) -> Iterator[Finding]:
    groups, unfinished = _grouped_modules(folder)
    alike: Dict[str, List[Finding]] = {}
    for modules in groups:
        for finding in _module(modules[0], _purge(folder), inventory):
            alike.setdefault(finding.message, []).extend([finding] * len(modules))
    for _, found in sorted(alike.items()):
        found[0].message += f" ({len(found)} modules)" if len(found) > 1 else ""
        yield found[0]
    if unfinished:
        message = f"the cache holds {count(len(unfinished), 'key')} with no module"
        cure = "if compiles stall, then " + _purge(folder)
        yield Finding("stale-cache", NOTE, message, "a compile was interrupted", cure, file=unfinished[0])


def _grouped_modules(folder: str) -> Tuple[List[List[str]], List[str]]:
    """Group the modules by the libraries that they need, and list the folders with a key but no module."""
    alike: Dict[Any, List[str]] = {}
    unfinished = []
    for name in sorted(_listing(folder) or []):
        inside = os.path.join(folder, name)
        files = _listing(inside) or []
        found = [os.path.join(inside, file) for file in files if file.endswith(".so") and file != "libcuda_ndarray.so"]
        for module in found:
            alike.setdefault(_fingerprint(module), []).append(module)
        if "key.pkl" in files and not found:
            unfinished.append(inside)
    return sorted(alike.values()), unfinished


def _fingerprint(module: str) -> Any:
    try:
        if not os.path.isfile(module):
            return module
        with io.open(module, "rb", buffering=0) as file:
            head = file.read(_HEAD_BYTES) or b""
            size = os.fstat(file.fileno()).st_size
    except EnvironmentError:
        return module
    first = head.find(b".so")
    strings = tuple(_NAMES_AND_PATHS.findall(head[max(0, first - 100) : head.rfind(b".so") + 600])) if first > 0 else ()
    # The section headers come last, so a file that ends before their offset is truncated.
    is_whole = len(head) > 48 and size > struct.unpack("<Q", head[40:48])[0]
    return (strings, is_whole) if size <= _HEAD_BYTES or any(each.startswith(b"lib") for each in strings) else module


def _module(path: str, purge: str, inventory: Inventory) -> List[Finding]:
    try:
        elf = loader.read_elf(path)
    except BrokenElf as error:
        return [Finding("stale-cache", WARNING, "a cached module cannot be loaded", str(error), purge, file=path)]
    kinds = filter(None, [re.match(cuda.TOOLKIT_SONAME, name) for name in elf.needed])
    toolkits = {it.string: cuda.families(it.group(1), cuda.name_version(it.string)) for it in kinds}
    if cuda.are_mixed(toolkits.values()):
        return [_mixed(path, sorted(toolkits), purge, inventory)]
    # Python has loaded its own library already, and the new backend never loads the old one's modules.
    needed = [name for name in elf.needed if not name.startswith(("libpython", "libgpuarray"))]
    gone = [name for name in needed if not inventory.loader.resolve(name, [elf])]
    if not gone:
        return []
    copy = inventory.installed(gone[0])
    message = f"a cached module needs {' and '.join(gone)}, which cannot be found"
    why = "it was built against a library that has since moved or gone"
    why += "" if copy else inventory.other_release(gone[0])
    cure = purge + (f"; or add {os.path.dirname(copy.path)} to LD_LIBRARY_PATH" if copy else "")
    return [Finding("stale-cache", WARNING, message, why, cure, file=path)]


def _mixed(path: str, names: List[str], purge: str, inventory: Inventory) -> Finding:
    message = f"a cached module links {' and '.join(names)}, from different toolkits"
    severity = ERROR if inventory.backend == OLD else WARNING
    offered: Dict[str, Found] = {}
    for name in names:
        link = name.partition(".so")[0] + ".so"
        for place in inventory.link_path:
            found = inventory.loader.first(link, [place])
            if found and library(link[3:-3], found).soname == name:
                offered.setdefault(name, found)
    if len(offered) < len(names):
        why = "the link path is no longer mixed, so a fresh build will be sound"
        return Finding("stale-cache", severity, message, why, purge, file=path)
    older = offered[min(names, key=cuda.name_version)]
    why = "purging the cache alone will not help, because both are still on the link path:"
    why += "".join(f"\n{name} is {offered[name].path}, from {offered[name].origin}" for name in names)
    cure = f"take {older.path} off the link path ({older.origin}); then, {purge}"
    return Finding("mixed-link-path", severity, message, why, cure, file=path)


def _purge(folder: str) -> str:
    if not os.path.basename(folder).startswith("compiledir"):  # a folder that the user named may hold their own files
        return f"point `compiledir` at an empty folder, in place of {folder}"
    return f"when no Theano program is running: rm -r {shell_quote(folder)}"


def _listing(folder: str) -> Optional[List[str]]:
    try:
        return os.listdir(folder)
    except OSError as error:
        return [] if error.errno in (errno.ENOENT, errno.ENOTDIR) else None
