"""Tell the user's code from that of Theano, its libraries and Python."""

import linecache
import os
import re
import sys
from typing import Any, Dict, Iterable, Iterator, NamedTuple, Optional

from .portable import source_path

FRAMEWORK, INSTALLED, USER = range(3)

_FRAMEWORKS = ("theano", "lasagne", "keras", "numpy", "gpuguard")
_WITHOUT_FOLDER = ("<frozen ", "pygpu/")  # Cython gives pygpu's frames relative paths
_INSTALLED = r"[/\\](?:site|dist)-packages[/\\]([^/\\]*)"
_STANDARD_LIBRARY = os.path.dirname(os.path.abspath(os.__file__)) + os.sep
_owners: Dict[str, int] = {}


class Place(NamedTuple):
    file: str
    line: int
    source: str


def in_package(file: str, name: str) -> bool:
    """Return whether a file is in an imported package. Compare real folders: users name theirs `theano` too."""
    package = getattr(sys.modules.get(name), "__file__", None)
    return package is not None and source_path(file).startswith(os.path.dirname(source_path(package)) + os.sep)


def owner(file: str) -> int:
    if file not in _owners:
        installed = re.search(_INSTALLED, file)
        if any(in_package(file, name) for name in _FRAMEWORKS) or file.startswith(_WITHOUT_FOLDER):
            _owners[file] = FRAMEWORK
        elif installed:
            _owners[file] = FRAMEWORK if installed.group(1) in _FRAMEWORKS else INSTALLED
        else:
            _owners[file] = FRAMEWORK if source_path(file).startswith(_STANDARD_LIBRARY) else USER
    return _owners[file]


def users_place(stack: Iterable[Any]) -> Optional[Place]:
    """Return the first (file, line, ...) entry in the user's code, else the first in an installed package."""
    fallback = None
    for entry in stack:
        if owner(entry[0]) == USER:
            return _place(entry)
        if fallback is None and owner(entry[0]) == INSTALLED:
            fallback = _place(entry)
    return fallback


def _place(entry: Any) -> Place:
    file = source_path(entry[0])
    source = (len(entry) > 3 and entry[3]) or linecache.getline(file, entry[1])
    return Place(file, entry[1], source.strip())


def outwards(frame: Any) -> Iterator[Any]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def caller() -> Place:
    """Return the line of the user's code that led to this call."""
    stack = ((frame.f_code.co_filename, frame.f_lineno) for frame in outwards(sys._getframe()))
    return users_place(stack) or Place("<unknown>", 0, "")
