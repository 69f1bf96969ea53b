"""The one place that decides what is accepted, what raises, what warns and what is only logged."""

import logging
import warnings
from typing import Any, Callable, Dict, List, Optional

from . import allow, errors, text
from .findings import NOTE, Finding, Report, alarms_in, errors_in
from .rules import RULES
from .settings import Settings
from .support import frames
from .support.python2 import caused_by

__tracebackhide__ = True  # pytest shows the user's frames, not these

logger = logging.getLogger("gpuguard")
logger.addHandler(logging.NullHandler())

# Told of each report and of the error that it raised, so that `except:` hides nothing from them.
observers: List[Callable[[Report, Optional[Exception]], None]] = []
# Told of the known cause of which a program dies. One that returns True has shown it.
death_observers: List[Callable[[Report], bool]] = []
_warned: Dict[Any, Any] = {}
_has_warned_of_start = False

Acceptance = Callable[[List[Optional[str]], Any], bool]


def acceptance(options: Settings) -> Acceptance:
    """Tells whether any of some rules or ops is accepted at a place. A graph is judged with it, cause by cause."""
    return lambda names, place: allow.accepts(options.allow, names, place)


def unaccepted(findings: List[Finding], options: Settings) -> List[Finding]:
    """A finding with an `accept` is a graph's, and has been through `acceptance` already."""
    accepts = acceptance(options)
    return [each for each in findings if each.accept or not accepts([each.rule], (each.file, each.line, each.source))]


def enforce(report: Report, options: Settings) -> None:
    """Raise, warn or log as the level says."""
    _act(report, options, _error(report, options))


def enforce_start(findings: List[Finding], options: Settings, cause: Optional[BaseException] = None) -> None:
    """For why Theano is not on a GPU, which each compile meets again: raise every time, but warn only the first."""
    global _has_warned_of_start
    report = Report(findings, checked=False)
    error = _error(report, options, errors.BackendError, cause)  # even a failed compile is then a failed start
    if error or not (_has_warned_of_start or options.level == "off"):
        _has_warned_of_start = _has_warned_of_start or not error
        _act(report, options, error)


def enforce_failure(finding: Finding, options: Settings, kind: type, cause: Any = None, warns: bool = True) -> None:
    """Where Theano alone raises a `kind`. A program may expect that, so the error is one too, and is not observed."""
    report = Report([finding], checked=False)
    error = _error(report, options, kind, cause)
    if error:
        raise error
    if warns:
        _act(report, options, None)


def fails_run(unchecked: Report, options: Settings) -> bool:
    """A function that could not be checked does not stop a program, but its run is no proof."""
    return options.level != "warn" and bool(unchecked.findings)


def refusal(report: Report) -> Exception:
    """For a request that has no answer, at any level and whatever is accepted."""
    return getattr(errors, RULES[report.findings[0].rule].raises)(report)


def _error(report: Report, options: Settings, also: Optional[type] = None, cause: Any = None) -> Optional[Exception]:
    report.findings = unaccepted(report.findings, options)
    fatal = {"strict": alarms_in(report.findings), "raise": errors_in(report.findings)}.get(options.level)
    if not fatal:
        return None
    try:
        return caused_by(errors.blend(getattr(errors, RULES[fatal[0].rule].raises), also)(report), cause)
    except TypeError:  # a class that cannot be combined with another
        return cause


def _act(report: Report, options: Settings, error: Optional[Exception]) -> None:
    for finding in report.findings:
        if finding.severity == NOTE:
            logger.info("%s", finding)
    if options.level == "off":
        return
    for observer in observers:
        observer(report, error)
    if error:
        raise error
    for message in text.warnings(report):
        file, line, _ = frames.caller()
        warnings.warn_explicit(message, errors.GpuGuardWarning, text.printable(file), line, registry=_warned)
