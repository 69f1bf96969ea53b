"""Checks on the compile cache. It is only read: nothing is unpickled, loaded or deleted."""

import errno
import io
import os
import platform
import re
import struct
import time
from typing import Any, Dict, List, Optional

from ..compat import native, shell_quote
from ..findings import ERROR, NOTE, WARNING, Finding
from ..render.text import count
from ..theanos import OLD
from . import libraries, loader, tables
from .config import Configuration
from .loader import BrokenElf, Elf, Found
from .survey import Survey

# A module's library names and rpath lie near its start. Modules that agree there are parsed once.
_HEAD_BYTES = 16384
_NAMES_AND_PATHS = re.compile(rb"\0(lib[\w+.-]*\.so[.\d]*|[/$][\w$/.:+{}-]{3,})(?=\0)")
_TOOLKIT_LIBRARY = r"lib(cudart|cublas|nvrtc)\.so\."


def folders(config: Configuration) -> List[str]:
    """The caches that this Python may use."""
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


def _listing(folder: str) -> Optional[List[str]]:
    try:
        return os.listdir(folder)
    except OSError as error:
        return [] if error.errno in (errno.ENOENT, errno.ENOTDIR) else None


def check(folder: str, survey: Optional[Survey]) -> List[Finding]:
    names = _listing(folder)
    if names is None:
        return [
            Finding(
                "unreadable",
                WARNING,
                f"the compile cache {folder} cannot be read",
                "",
                "repair its permissions, or set `base_compiledir` to a folder of your own",
            )
        ]
    return _lock(os.path.join(folder, "lock_dir")) + (_modules(folder, sorted(names), survey) if survey else [])


def _purge(folder: str) -> str:
    if not os.path.basename(folder).startswith("compiledir"):  # a folder that the user named may hold their own files
        return f"point `compiledir` at an empty folder, in place of {folder}"
    return f"when no Theano program is running: rm -r {shell_quote(folder)}"


def _modules(folder: str, names: List[str], survey: Survey) -> List[Finding]:
    alike: Dict[Any, List[str]] = {}
    unfinished = []
    for name in names:
        inside = os.path.join(folder, name)
        files = _listing(inside) or []
        modules = [
            os.path.join(inside, file) for file in files if file.endswith(".so") and file != "libcuda_ndarray.so"
        ]
        for module in modules:
            alike.setdefault(_likeness(module), []).append(module)
        if "key.pkl" in files and not modules:
            unfinished.append(inside)

    found: Dict[str, Finding] = {}
    affected: Dict[str, int] = {}
    for modules in sorted(alike.values()):
        finding = _module(modules[0], folder, survey)
        if finding:
            found.setdefault(finding.message, finding)
            affected[finding.message] = affected.get(finding.message, 0) + len(modules)
    for message, finding in found.items():
        finding.message += f" ({count(affected[message], 'module')})" if affected[message] > 1 else ""
    findings = [found[message] for message in sorted(found)]
    if unfinished:
        findings.append(
            Finding(
                "stale-cache",
                NOTE,
                f"the cache holds {count(len(unfinished), 'key')} with no module",
                "a compile was interrupted",
                "if compiles stall, then " + _purge(folder),
                file=unfinished[0],
            )
        )
    return findings


def _likeness(module: str) -> Any:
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
    # Section headers end a whole file, so their offset shows a cut one.
    is_whole = len(head) > 48 and size > struct.unpack("<Q", head[40:48])[0]
    return (strings, is_whole) if size <= _HEAD_BYTES or any(each.startswith(b"lib") for each in strings) else module


def _module(path: str, folder: str, survey: Survey) -> Optional[Finding]:
    try:
        elf = loader.read_elf(path)
    except BrokenElf as error:
        return Finding(
            "stale-cache", WARNING, "a cached module cannot be loaded", str(error), _purge(folder), file=path
        )
    toolkits = {}
    for name in elf.needed:
        kind = re.match(_TOOLKIT_LIBRARY, name)
        if kind:
            toolkits[name] = tables.families(kind.group(1), libraries.name_version(name))
    if toolkits and not frozenset.intersection(*toolkits.values()):
        return _mixed(elf, sorted(toolkits), folder, survey)
    # Python has loaded its own library already, and the new backend never loads the old one's modules.
    gone = [
        name
        for name in elf.needed
        if not name.startswith(("libpython", "libgpuarray")) and not survey.loader.resolve(name, [elf])
    ]
    if not gone:
        return None
    copy = survey.installed(gone[0])
    return Finding(
        "stale-cache",
        WARNING,
        f"a cached module needs {' and '.join(gone)}, which cannot be found",
        "it was built against a library that has since moved or gone",
        _purge(folder) + (f"; or add {os.path.dirname(copy.path)} to LD_LIBRARY_PATH" if copy else ""),
        file=path,
    )


def _mixed(elf: Elf, names: List[str], folder: str, survey: Survey) -> Finding:
    message = f"a cached module links {' and '.join(names)}, from different toolkits"
    offered: Dict[str, Found] = {}
    for name in names:
        link = name.partition(".so")[0] + ".so"
        for place in survey.link_path:
            found = survey.loader.first(link, [place])
            if found and libraries.library(link[3:-3], found).soname == name:
                offered.setdefault(name, found)
    if len(offered) < len(names):
        return Finding(
            "stale-cache",
            ERROR if survey.backend == OLD else WARNING,
            message,
            "the link path is no longer mixed, so a fresh build will be sound",
            _purge(folder),
            file=elf.path,
        )
    older = min(names, key=libraries.name_version)
    return Finding(
        "mixed-link-path",
        ERROR if survey.backend == OLD else WARNING,
        message,
        "purging the cache alone will not help, because both are still on the link path:\n"
        + "\n".join(f"{name} is {offered[name].path}, from {offered[name].origin}" for name in names),
        f"take {offered[older].path} off the link path ({offered[older].origin}); then, {_purge(folder)}",
        file=elf.path,
    )


def lock_owner(lock: str) -> Optional[List[str]]:
    """The process number and the host."""
    try:
        if not os.path.isfile(os.path.join(lock, "lock")):
            return None
        with io.open(os.path.join(lock, "lock"), "rb") as file:
            owner = re.match(r"(\d{1,9})_\d+_(\S+)", native(file.read(512)))
    except EnvironmentError:
        return None
    return list(owner.groups()) if owner else None


def _is_alive(pid: int) -> bool:
    try:
        if os.name == "posix":  # on Windows this call would end the process
            os.kill(pid, 0)
    except OSError as error:
        return error.errno == errno.EPERM
    return True


def _lock(lock: str) -> List[Finding]:
    import socket

    try:
        age = f"{max(0, time.time() - os.path.getmtime(lock)):.0f} s old"
    except OSError:
        return []
    owner, remove = lock_owner(lock), f"rm -r {shell_quote(lock)}"
    waits = f"the lock is {age}; Theano waits until it has been unchanged for `compile.timeout`, 120 s by default"
    if owner is None:
        return [
            Finding(
                "cache-lock",
                WARNING,
                "the compile cache is locked by an unknown process",
                waits,
                "if no Theano program is running: " + remove,
            )
        ]
    pid, host = owner
    if host != socket.gethostname():
        return [
            Finding(
                "cache-lock",
                WARNING,
                f"the compile cache is locked by process {pid} on another host, {host}",
                waits,
                f"give each host its own `base_compiledir`; if that process has ended: {remove}",
            )
        ]
    if _is_alive(int(pid)):
        return [
            Finding(
                "cache-lock",
                NOTE,
                f"the compile cache is locked by process {pid}, which is running",
                "programs that share a cache take turns to compile",
                "wait for it, or give each program its own `base_compiledir`",
            )
        ]
    if "_" in host:
        return [
            Finding(
                "cache-lock",
                WARNING,
                f"the compile cache is locked by process {pid}, which is dead",
                f"Theano cannot tell, since the host's name has an underscore; {waits}",
                remove,
            )
        ]
    return [
        Finding(
            "cache-lock",
            NOTE,
            f"the compile cache is locked by process {pid}, which is dead",
            "this is harmless: Theano overrides such a lock at once",
            remove,
        )
    ]
