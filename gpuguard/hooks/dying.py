"""Below the traceback of a program that dies of a known cause, give the finding."""

import sys
from typing import Any, Callable, List

from ..diagnosis import deaths
from ..errors import GpuGuardError
from ..findings import Report
from ..policy import enforcement, settings
from ..render import text


def explain(error: BaseException, trace: Any, listeners: List[Callable[[Report], bool]]) -> None:
    """A listener that returns True shows the finding itself."""
    options = settings.current()
    if options.level == "off" or isinstance(error, GpuGuardError) or not isinstance(error, Exception):
        return
    found = enforcement.unaccepted(deaths.check(error, trace), options)
    if found and not any(listener(Report(found, checked=False)) for listener in listeners):
        sys.stderr.write(f"\n{text.findings(found)}\n")
