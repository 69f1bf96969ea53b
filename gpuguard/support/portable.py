"""Text, files and exceptions, handled alike on every Python from 2.7 on."""

import io
import os
import sys
from typing import Any, Optional, TypeVar

PY2 = sys.version_info[0] == 2
STRING_TYPES = (str, type(b"".decode()))

Error = TypeVar("Error", bound=BaseException)


def native(text: Any) -> str:
    """Convert bytes or text to this interpreter's `str`."""
    if isinstance(text, str):
        return text
    return text.encode("utf-8") if PY2 else text.decode("utf-8", "replace")


def utf8(text: Any) -> bytes:
    """Encode text as UTF-8, restoring the bytes of a file name that the locale could not decode."""
    return text if isinstance(text, bytes) else text.encode("utf-8", "strict" if PY2 else "surrogateescape")


def caused_by(error: Error, cause: Optional[BaseException]) -> Error:
    """Set an error's cause, so that `raise caused_by(a, b)` acts as `raise a from b`."""
    error.__cause__ = cause
    return error


def shell_quote(word: str) -> str:
    return __import__("pipes" if PY2 else "shlex").quote(word)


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


def read_text(path: str, most_bytes: int = 1 << 22) -> str:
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
