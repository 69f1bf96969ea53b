"""What Python 2.7 spells differently, where the converter cannot lower it."""

import sys
from typing import Any, Optional, TypeVar

PY2 = sys.version_info[0] == 2
STRING_TYPES = (str, type(b"".decode()))

Error = TypeVar("Error", bound=BaseException)


def native(text: Any) -> str:
    """The interpreter's own `str`, from bytes or text."""
    if isinstance(text, str):
        return text
    return text.encode("utf-8") if PY2 else text.decode("utf-8", "replace")


def utf8(text: Any) -> bytes:
    """Bytes, in which a file name that the locale could not decode is whole again."""
    return text if isinstance(text, bytes) else text.encode("utf-8", "strict" if PY2 else "surrogateescape")


def caused_by(error: Error, cause: Optional[BaseException]) -> Error:
    """`raise caused_by(a, b)` is `raise a from b`."""
    error.__cause__ = cause
    return error


def shell_quote(word: str) -> str:
    return __import__("pipes" if PY2 else "shlex").quote(word)
