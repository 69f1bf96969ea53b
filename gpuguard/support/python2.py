"""Helpers for the Python 2.7 differences that lib3to6 cannot convert."""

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
