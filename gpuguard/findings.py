"""Findings and reports, as plain data."""

from collections import OrderedDict
from typing import Any, Dict, Iterable, List, Optional, Sequence, Tuple

from . import text
from .rules import RULES

ERROR, WARNING, NOTE = SEVERITIES = ("error", "warning", "note")


class Finding:
    """One thing that is wrong or worth knowing: what, where, why, and the cure.

    :ivar rule: a stable short name.
    :ivar severity: ``"error"``, ``"warning"`` or ``"note"``.
    :ivar message: what was found.
    :ivar why: its cause.
    :ivar help: its cure.
    :ivar op: the class name of the first offending op, or ``None``.
    :ivar ops: the class names of every op that the finding covers.
    :ivar file: the user's file, or ``None``.
    :ivar line: the line in that file, or ``None``.
    :ivar source: the text of that line, or ``None``.
    :ivar accept: the ``allow`` entries that together accept the finding.
    :ivar share: in a profile, the fraction of a call that it costs; else ``None``.
    """

    _is_guess = False  # its `why` only lists candidates
    _refers_to_doctor = False  # its `help` is no use within `gpuguard doctor`

    def __init__(
        self,
        rule: str,
        severity: str,
        message: str,
        why: str = "",
        help: str = "",
        *,
        op: Optional[str] = None,
        ops: "Optional[Sequence[str]]" = None,
        file: Optional[str] = None,
        line: Optional[int] = None,
        at: "Optional[Tuple[Any, Any, Any]]" = None,
        accept: "Optional[Sequence[str]]" = None,
    ) -> None:
        self.rule, self.severity, self.message, self.why, self.help = rule, severity, message, why, help
        self.op, self.ops = op, list(ops or ([op] if op else []))
        place: Any = at or (file, line, None)
        self.file, self.line, self.source = place
        self.accept = list(accept or ())
        self.share: Optional[float] = None
        self._sites: List[Tuple[str, str, str]] = []  # (file, op or rule, source) of each cause, for `--accept`
        self._picture: Any = None

    def to_dict(self) -> "Dict[str, Any]":
        """The attributes, ready for JSON."""
        keys = ("rule", "severity", "message", "why", "help", "op", "ops", "file", "line", "source", "accept", "share")
        return OrderedDict((key, getattr(self, key)) for key in keys)

    def __repr__(self) -> str:
        return f"<Finding {self.severity}[{self.rule}]: {self.message}>"

    def __str__(self) -> str:
        return text.findings([self])


class Report:
    """The findings on a function, a machine or a log. Its ``str`` is for people, and Jupyter shows it as HTML.

    :ivar findings: the :class:`Finding` objects, root cause first.
    :ivar checked: whether the check could be made.
    :ivar predicted: whether placement was predicted rather than observed.
    :ivar function: the function's name or where it was compiled, or ``None``.
    :ivar device: the device that was checked or assumed, in words, or ``None``.
    :ivar counts: nodes by placement, inner graphs included: ``gpu``, ``cpu``, ``copy`` and ``bookkeeping``.
    :ivar gpu_ops: the class names of the ops on the GPU, scalar ops of element-wise nodes included.
    :ivar facts: from :func:`diagnose`, rows with ``name``, ``value``, ``path`` and ``origin``.
    :ivar cost: from :func:`profile`, what one call costs; else empty.
    """

    def __init__(
        self,
        findings: "Iterable[Finding]" = (),
        *,
        checked: bool = True,
        predicted: bool = False,
        function: Optional[str] = None,
        device: Optional[str] = None,
    ) -> None:
        self.findings = list(findings)
        self.checked, self.predicted, self.function, self.device = checked, predicted, function, device
        self.counts: Dict[str, int] = {}
        self.gpu_ops: List[str] = []
        self.facts: List[Dict[str, str]] = []
        self.cost: Dict[str, float] = {}

    @property
    def ok(self) -> bool:
        """It was checked, and has no error."""
        return self.checked and not errors_in(self.findings)

    def to_dict(self) -> "Dict[str, Any]":
        """The attributes, ready for JSON."""
        keys = ("ok", "checked", "predicted", "function", "device", "counts", "gpu_ops", "facts", "cost")
        findings = [finding.to_dict() for finding in self.findings]
        return OrderedDict([(key, getattr(self, key)) for key in keys] + [("findings", findings)])

    def __repr__(self) -> str:
        return f"<Report: {text.headline(self)}>"

    def __str__(self) -> str:
        return text.report(self)

    def _repr_html_(self) -> str:
        from . import extras

        return extras.call("html_fragment", self)


class Template:
    """A finding with format strings for texts. Pass a user's text as a field, so its braces are never parsed."""

    def __init__(self, rule: str, severity: str, *texts: str) -> None:
        self.rule, self.severity, self.texts = rule, severity, texts

    def fill(self, file: Optional[str] = None, line: Optional[int] = None, **fields: Any) -> Finding:
        return Finding(self.rule, self.severity, *[each.format(**fields) for each in self.texts], file=file, line=line)


def alarms_in(findings: "Iterable[Finding]") -> "List[Finding]":
    return [finding for finding in findings if finding.severity != NOTE]


def errors_in(findings: "Iterable[Finding]") -> "List[Finding]":
    return [finding for finding in findings if finding.severity == ERROR]


def distinct(findings: "Iterable[Finding]") -> "List[Finding]":
    return list(OrderedDict(((each.rule, each.message, each.file, each.line), each) for each in findings).values())


def root_cause_first(findings: "Iterable[Finding]") -> "List[Finding]":
    order = list(RULES)
    return sorted(findings, key=lambda finding: (SEVERITIES.index(finding.severity), order.index(finding.rule)))


def referring_to_doctor(finding: Finding) -> Finding:
    finding._refers_to_doctor = True
    return finding


def unchecked(what: str, error: BaseException) -> Finding:
    why = f"gpuguard's analysis failed with {type(error).__name__}: {error}"
    cure = "please report this as a bug in gpuguard"
    if isinstance(error, ImportError):  # `gpuguard run` lends other Pythons the package, but not its dependencies
        cure = "install gpuguard for this Python; if it is, " + cure
    return Finding("unchecked", WARNING, f"{what} was not checked", why, cure)
