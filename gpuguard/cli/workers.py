"""Guard the processes that a test starts, and hear what they find."""

import contextlib
import io
import json
import os
from typing import Iterator, List, Optional, Tuple

from .. import enforcement, settings
from ..findings import WARNING, Finding, Report
from ..support.files import text_of
from ..support.patches import Changes
from . import channel, guarded_python

VARIABLE = "GPUGUARD_WORKER"  # the channel's file; the settings of the running test are in a file beside it

_INHERITED = ("level", "allow", "predict", "cudnn", "move", "nans", "repairs", "tf32")
_joined: List[str] = []


def join() -> None:
    """Called as a worker's Python starts, by `sitecustomize` and by the package's .pth file."""
    path = os.environ[VARIABLE]
    if _joined or _is_turned_off():
        return

    def send(report: Report, error: Optional[Exception]) -> None:
        channel.send(path, "report", report, raised=error is not None)

    _joined.append(path)
    settings.add_to_process(lambda: channel.loads(text_of(path + ".json") or "{}"))
    settings.use_project_file(None)
    enforcement.observers.append(send)


class Workers:
    """One serves all the tests of a process, since a pool or a fork server outlives the test that starts it."""

    def __init__(self) -> None:
        self._channel, self._pid = channel.Channel(), os.getpid()

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """A fork keeps the observer, and a new Python joins."""
        variables = dict(guarded_python.python_path(), **{VARIABLE: self._channel.path})
        variables.update({"GPUGUARD": ""} if _is_turned_off() else {})  # only the test itself may exempt a worker
        self.share_settings()
        list(self._channel.new_events())  # of no guarded test
        enforcement.observers.append(self._tell_from_fork)
        try:
            with Changes() as changes:
                for name, value in variables.items():
                    changes.set_item(os.environ, name, value)
                yield
        finally:
            enforcement.observers.remove(self._tell_from_fork)

    def share_settings(self) -> None:
        options = settings.current()
        with io.open(self._channel.path + ".new", "wb") as file:
            file.write(json.dumps({name: getattr(options, name) for name in _INHERITED}).encode("ascii"))
        getattr(os, "replace", os.rename)(file.name, self._channel.path + ".json")  # a worker may be reading

    def news(self) -> List[Tuple[Report, bool]]:
        """Each report since the last call, and whether it raised."""
        events = list(self._channel.new_events())
        found = [(each["report"], each["raised"]) for each in events if each["kind"] == "report"]
        found += [
            _unchecked(each["python"], "it cannot load gpuguard") for each in events if each["kind"] == "unguarded"
        ]
        if not self._channel.is_whole():
            found.append(_unchecked("a worker", f"{self._channel.path} was removed, or its disk is full"))
            self.close()
            self._channel = channel.Channel()
        return found

    def close(self) -> None:
        self._channel.__exit__()
        channel.remove(self._channel.path + ".json")

    def _tell_from_fork(self, report: Report, error: Optional[Exception]) -> None:
        if os.getpid() != self._pid:
            channel.send(self._channel.path, "report", report, raised=error is not None)


def _is_turned_off() -> bool:
    return os.environ.get("GPUGUARD", "").strip().lower() == "off"


def _unchecked(what: str, why: str) -> Tuple[Report, bool]:
    found = enforcement.unaccepted([Finding("unchecked", WARNING, f"{what} was not checked", why)], settings.current())
    return Report(found, checked=False, function=what), False
