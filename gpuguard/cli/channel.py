"""A file through which other processes send events to one reader, as one line of JSON each."""

import io
import json
import os
from typing import Any, Dict, Iterator, Optional

from ..findings import Finding, Report
from ..support.portable import STRING_TYPES, native

Event = Dict[str, Any]


def send(path: str, kind: str, report: Optional[Report] = None, **fields: Any) -> bool:
    """Append an event, and return whether that worked. If not, remove the file, so that the reader sees the loss."""
    data = report and dict(vars(report), findings=[vars(finding) for finding in report.findings])
    try:
        line = json.dumps(dict(fields, kind=kind, report=data, pid=os.getpid())).encode("ascii") + b"\n"
        with io.open(os.open(path, os.O_WRONLY | os.O_APPEND), "wb", buffering=0) as file:
            if file.write(line) == len(line):  # one write, so that processes do not interleave
                return True
    except (EnvironmentError, UnicodeError):
        pass
    remove(path)
    return False


class Channel:
    def __init__(self) -> None:
        import tempfile  # slow to import, and the senders do not need it

        handle, self.path = tempfile.mkstemp(prefix="gpuguard-run-")
        self._file, self._unfinished = io.open(handle, "rb", buffering=0), b""

    def is_intact(self) -> bool:
        return os.access(self.path, os.F_OK)  # tests often mock `os.path.exists`

    def new_events(self) -> Iterator[Event]:
        lines = (self._unfinished + (self._file.read() or b"")).split(b"\n")
        self._unfinished = lines.pop()
        for line in lines:
            try:
                event = loads(native(line))
            except ValueError:  # a line that a full disk cut short; its writer has removed the file
                continue
            yield dict(event, report=event["report"] and _report(event["report"]))

    def close(self) -> None:
        self._file.close()
        remove(self.path)


def loads(text: str) -> Any:
    """Parse JSON into native strings, which on Python 2 are bytes."""

    def convert(value: Any) -> Any:
        if isinstance(value, dict):
            return {native(key): convert(each) for key, each in value.items()}
        if isinstance(value, list):
            return [convert(each) for each in value]
        return native(value) if isinstance(value, STRING_TYPES) else value

    return convert(json.loads(text))


def _report(data: Dict[str, Any]) -> Report:
    report = Report()
    vars(report).update(data, findings=[Finding("", "", "") for _ in data["findings"]])
    for finding, fields in zip(report.findings, data["findings"]):
        vars(finding).update(fields)
    return report


def remove(path: str) -> None:
    try:
        os.remove(path)
    except OSError:
        pass
