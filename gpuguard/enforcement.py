"""The one place that decides what is accepted, what raises, what warns and what is only logged."""

import logging
import warnings
from typing import Any, Callable, Dict, List, Optional

from . import allow, errors, settings, text
from .findings import NOTE, Finding, Report, alarms_in, errors_in
from .rules import RULES
from .settings import Settings
from .support import frames
from .support.portable import caused_by

__tracebackhide__ = True  # pytest shows the user's frames, not these

logger = logging.getLogger("gpuguard")
logger.addHandler(logging.NullHandler())

# Called with each report and its error before that is raised, so a program's `except:` hides nothing from them.
# One that returns True has taken the error over, and the program goes on.
observers: List[Callable[[Report, Optional[Exception]], Optional[bool]]] = []
# Called with the diagnosis of an uncaught exception. One that returns True has displayed it.
death_observers: List[Callable[[Report], bool]] = []
_warned: Dict[Any, Any] = {}
_has_warned_of_start = False

Acceptance = Callable[[List[Optional[str]], Any], bool]


def acceptance(options: Settings) -> Acceptance:
    """Return a predicate `(names, place)` that tells whether `allow` accepts any of those rules or ops there."""
    return lambda names, place: allow.accepts(options.allow, names, place)


def unaccepted(findings: List[Finding], options: Settings) -> List[Finding]:
    """Drop the findings that `allow` accepts. Graph findings, which have `accept` set, were filtered already."""
    accepts = acceptance(options)
    return [each for each in findings if each.accept or not accepts([each.rule], (each.file, each.line, each.source))]


def enforce(report: Report, options: Settings) -> None:
    """Raise, warn or log as the level says."""
    _dispatch(report, options, _to_raise(report, options))


def announce(found: List[Finding]) -> None:
    """Enforce findings that concern no function, under the current settings."""
    enforce(Report(found, checked=False), settings.current())


def enforce_start(findings: List[Finding], options: Settings, cause: Optional[BaseException] = None) -> None:
    """Report why Theano is not on a GPU. Every compile calls this, so it raises each time but warns only once."""
    global _has_warned_of_start
    report = Report(findings, checked=False)
    error = _to_raise(report, options, errors.BackendError, cause)  # a failed compile is a BackendError too
    if error or not (_has_warned_of_start or options.level == "off"):
        _has_warned_of_start = _has_warned_of_start or not error
        _dispatch(report, options, error)


def enforce_failure(finding: Finding, options: Settings, kind: type, cause: Any = None, warns: bool = True) -> None:
    """Replace Theano's error with one that is also a `kind`. Programs may expect it, so observers are not told."""
    report = Report([finding], checked=False)
    error = _to_raise(report, options, kind, cause)
    if error:
        raise error
    if warns:
        _dispatch(report, options, None)


def fails_run(unchecked: Report, options: Settings) -> bool:
    """Return whether an unchecked function fails the run. The program goes on, but the run proves nothing."""
    return options.level != "warn" and bool(unchecked.findings)


def error_for(report: Report) -> Exception:
    """Return the error for an impossible request, which is raised whatever the level and `allow` say."""
    return getattr(errors, RULES[report.findings[0].rule].raises)(report)


def _to_raise(report: Report, options: Settings, also: Any = None, cause: Any = None) -> Optional[Exception]:
    """Remove accepted findings from the report, and return the error that the level calls for, if any."""
    report.findings = unaccepted(report.findings, options)
    fatal = {"strict": alarms_in(report.findings), "raise": errors_in(report.findings)}.get(options.level)
    if not fatal:
        return None
    try:
        return caused_by(errors.blend(getattr(errors, RULES[fatal[0].rule].raises), also)(report), cause)
    except TypeError:  # a class that cannot be combined with another
        return cause


def _dispatch(report: Report, options: Settings, error: Optional[Exception]) -> None:
    for finding in report.findings:
        if finding.severity == NOTE:
            logger.info("%s", finding)
    if options.level == "off":
        return
    if any([observer(report, error) for observer in observers]):
        return
    if error:
        raise error
    for message in text.warnings(report):
        file, line, _ = frames.caller()
        warnings.warn_explicit(message, errors.GpuGuardWarning, text.printable(file), line, registry=_warned)
