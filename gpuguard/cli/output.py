"""The command line's own output."""

import io
import json
import sys
from typing import Any

from ..findings import Report, errors_in
from ..text import printable


def write(stream: Any, words: Any) -> None:
    """Write a line, bypassing Python's buffer, which would fail once more at exit if the disk is full."""
    if stream is None:
        raise IOError("it is closed")
    data = words if isinstance(words, bytes) else words.encode(stream.encoding or "ascii", "backslashreplace")
    with io.open(stream.fileno(), "wb", closefd=False) as file:
        file.write(data + b"\n")


def say(words: str) -> None:
    try:
        write(sys.__stderr__, printable(words))
    except EnvironmentError:  # a terminal that has hung up must not cost the other reports
        pass


def show(report: Report, as_json: bool) -> int:
    write(sys.stdout, json.dumps(report.to_dict(), indent=2) if as_json else str(report))
    return int(bool(errors_in(report.findings)))
