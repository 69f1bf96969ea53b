"""Resolve paths, and read files that may be missing."""

import io
import os
from typing import Optional

from .python2 import native

try:
    _FIRST_FOLDER = os.getcwd()
except OSError:  # it has been deleted
    _FIRST_FOLDER = os.sep


def source_path(file: str) -> str:
    """Make a source file's path absolute. Up to Python 3.8 it may be relative to an earlier working folder."""
    if os.path.isabs(file) or file.startswith("<"):
        return file
    at_first = os.path.normpath(os.path.join(_FIRST_FOLDER, file))
    return at_first if os.path.exists(at_first) else os.path.abspath(file)


def text_of(path: str, most_bytes: int = 1 << 22) -> str:
    """Return a file's text, or "" if it is not a readable, regular file."""
    try:
        if not os.path.isfile(path):
            return ""
        with io.open(path, "rb") as file:
            return native(file.read(most_bytes))
    except EnvironmentError:
        return ""


def which(program: str) -> Optional[str]:
    folders = [""] if os.path.dirname(program) else os.environ.get("PATH", "").split(os.pathsep)
    for folder in folders:
        for suffix in ("", ".exe"):
            path = os.path.join(folder, program + suffix)
            if os.path.isfile(path) and os.access(path, os.X_OK):
                return path
    return None
