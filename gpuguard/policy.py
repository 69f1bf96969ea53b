"""The one place that decides what raises, what warns and what is only logged."""

import logging
import warnings
from typing import Any, Callable, Dict, List, Optional, Type

from . import allowlist, errors, frames
from .compat import caused_by
from .findings import ERROR, NOTE, Finding, Report
from .render import text
from .rules import RULES
from .settings import Settings

__tracebackhide__ = True  # pytest shows the user's frames, not these

logger = logging.getLogger("gpuguard")
logger.addHandler(logging.NullHandler())

# Told of every enforced report and of the error that it raised, so that `except:` hides nothing from them.
observers: List[Callable[[Report, Optional[errors.GpuGuardError]], None]] = []
_warned: Dict[Any, Any] = {}


def unaccepted(findings: List[Finding], options: Settings) -> List[Finding]:
    """Without those that `allow` names. A graph's findings, which have `accept`, were filtered cause by cause."""
    return [
        finding
        for finding in findings
        if finding.accept
        or not allowlist.accepts(options.allow, [finding.rule], finding.file, finding.line, finding.source)
    ]


def error_for(report: Report, finding: Finding, also: Optional[type] = None) -> errors.GpuGuardError:
    kind: Type[errors.GpuGuardError] = getattr(errors, RULES[finding.rule].raises)
    return errors.blend(kind, also)(report)


def enforce(
    report: Report, options: Settings, cause: Optional[BaseException] = None, also: Optional[type] = None
) -> None:
    """Raise, warn or log as the level says. The error is an instance of `also` too."""
    report.findings = unaccepted(report.findings, options)
    alarms = [finding for finding in report.findings if finding.severity != NOTE and options.level != "off"]
    fatal = [
        finding
        for finding in alarms
        if options.level == "strict" or (options.level == "raise" and finding.severity == ERROR)
    ]
    error = caused_by(error_for(report, fatal[0], also), cause) if fatal else None
    for observer in observers:
        observer(report, error)
    for finding in report.findings:
        if finding.severity == NOTE:
            logger.info("%s", finding)
    if error:
        raise error
    for group in text.grouped(alarms):
        _warn(group, report)


def fail(error: errors.GpuGuardError) -> None:
    """Raise at every level, because Theano cannot go on."""
    for observer in observers:
        observer(error.report, error)
    raise error


def _warn(group: List[Finding], report: Report) -> None:
    place = frames.caller()
    message = text.findings(group) + (f"\n  ({report.device})" if report.predicted else "")
    warnings.warn_explicit(message, errors.GpuGuardWarning, place.file, place.line, registry=_warned)
