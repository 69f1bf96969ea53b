"""`gpuguard doctor`: the diagnosis, then real arithmetic on the device in a child process."""

import shutil
import tempfile
from collections import OrderedDict
from typing import List, Tuple

from .. import settings
from ..findings import ERROR, Finding, Report, errors_in, root_cause_first
from ..machine import diagnosis
from ..machine.messages.recogniser import recognise
from ..support import processes
from .channel import Channel


def examine(seconds: float) -> Report:
    report, facts = diagnosis.report(), [["arithmetic", "not run", ""]]
    known, said = {each.rule for each in errors_in(report.findings)}, {each.message for each in report.findings}
    if not known & {"unsupported-stack", "config-invalid", "host-compiler"}:
        found, facts = _try_in_child(seconds)
        new = [it for it in found if it.message not in said and (it.rule not in known or it.severity != ERROR)]
        report.findings = root_cause_first(report.findings + new)
    report.facts += [OrderedDict(zip(("name", "value", "path", "origin"), row + [""])) for row in facts]
    return report


def _try_in_child(seconds: float) -> Tuple[List[Finding], List[List[str]]]:
    """Return what the child found, and rows of facts: the patches that it made, and its arithmetic."""
    # A cache of its own, because Theano unpickles and prunes the one that it is given.
    cache, options = tempfile.mkdtemp(prefix="gpuguard-doctor-"), settings.current()
    chosen = {"device": options.device, "backend": options.backend, "repairs": options.repairs}
    try:
        with Channel() as channel:
            code = f"from gpuguard.cli import doctor_child; doctor_child.main({channel.path!r}, {cache!r}, {chosen!r})"
            outcome, events = processes.run_python(code, seconds), list(channel.new_events())
    finally:
        shutil.rmtree(cache, ignore_errors=True)
    found = [finding for event in events if event["report"] for finding in event["report"].findings]
    for finding in found:
        if (finding.file or "").startswith("<"):  # the child's own command line
            finding.file = finding.line = None
        finding.help = "" if finding._refers_to_doctor else finding.help
    if outcome.status != 0:
        steps = ["starting Python"] + [event["what"] for event in events if event["kind"] == "step"]
        message = f"the process that tried Theano {processes.describe_exit(outcome)} while {steps[-1]}"
        cure = "reinstall Theano, NumPy and pygpu from one source"
        cure = "allow it longer with `--timeout`" if outcome.status is None else cure
        unknown = Finding("start-failed", ERROR, message, processes.last_line(outcome), cure)
        found += recognise(outcome.output) or [unknown]
    correct = [event["what"] for event in events if event["kind"] == "correct"]
    facts = [["patch", event["name"], event["state"]] for event in events if event["kind"] == "patch"]
    return found, facts + [["arithmetic", ", ".join(correct) + " agree with NumPy" if correct else "not run", ""]]
