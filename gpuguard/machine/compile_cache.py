"""What Theano's compile cache holds. It is only read: nothing is unpickled, loaded or deleted."""

import errno
import io
import os
import platform
import re
import struct
from typing import Any, Dict, List, Optional, Tuple

from ..support.files import text_of
from .configuration import Configuration

# A module's library names and rpath lie near its start. Modules that agree there are parsed once.
_HEAD_BYTES = 16384
_NAMES_AND_PATHS = re.compile(rb"\0(lib[\w+.-]*\.so[.\d]*|[/$][\w$/.:+{}-]{3,})(?=\0)")


def folders(config: Configuration) -> List[str]:
    """The caches that this Python may use."""
    if config.get("compiledir"):
        return [os.path.abspath(os.path.expanduser(config.get("compiledir")))]
    base = os.path.abspath(os.path.expanduser(config.get("base_compiledir") or "~/.theano"))
    names = sorted(listing(base) or [])
    pythons = [re.search(r"-(\d+\.\d+\.\d+)[^-]*-(32|64)$", name) for name in names]
    return [
        os.path.join(base, name)
        for name, python in zip(names, pythons)
        if (name.startswith("compiledir") or config.get("compiledir_format"))
        and (not python or python.group(1) == platform.python_version().rstrip("+"))
    ]


def listing(folder: str) -> Optional[List[str]]:
    try:
        return os.listdir(folder)
    except OSError as error:
        return [] if error.errno in (errno.ENOENT, errno.ENOTDIR) else None


def modules(folder: str) -> Tuple[List[List[str]], List[str]]:
    """The modules, in groups that need the same libraries, and the folders that hold a key but no module."""
    alike: Dict[Any, List[str]] = {}
    unfinished = []
    for name in sorted(listing(folder) or []):
        inside = os.path.join(folder, name)
        files = listing(inside) or []
        found = [os.path.join(inside, file) for file in files if file.endswith(".so") and file != "libcuda_ndarray.so"]
        for module in found:
            alike.setdefault(_likeness(module), []).append(module)
        if "key.pkl" in files and not found:
            unfinished.append(inside)
    return sorted(alike.values()), unfinished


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


def lock_owner(lock: str) -> Optional[Tuple[int, str]]:
    """The process number and the host."""
    owner = re.match(r"(\d{1,9})_\d+_(\S+)", text_of(os.path.join(lock, "lock"), 512))
    return (int(owner.group(1)), owner.group(2)) if owner else None
