"""Say which name cannot be supplied, at the user's line."""

import re
import sys

from ..findings import Finding
from ..policy import enforcement, settings
from ..rules import ERROR
from ..support import fallbacks, frames
from .table import NO_EQUIVALENT


def no_equivalent(name: str, kind: type) -> None:
    """Raises a `kind`. A program that catches it has a fallback, and hears nothing."""
    importers = [frame.f_globals.get("__name__", "") for frame in frames.outwards(sys._getframe())]
    name = ([name] + [each for each in importers if each.startswith("pylearn2.sandbox.cuda_convnet.")])[-1]
    why, cure = next(row[1:] for row in NO_EQUIVALENT if re.search(row[0], name))
    fail(Finding("old-backend-import", ERROR, f"`{name}` does not exist on Theano 1.0", why, cure), kind)


def fail(finding: Finding, kind: type) -> None:
    finding.file, finding.line, finding.source = frames.caller()
    if settings.current().level != "off":
        enforcement.enforce_failure(finding, settings.current(), kind, warns=not fallbacks.would_catch(kind))
    raise kind(finding.message)
