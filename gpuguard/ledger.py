"""The reports of one `gpuguard run`, from every process of it, in a file that each appends to."""

import io
import json
import os
from typing import Any, Dict, List, NamedTuple, Optional

from . import policy, settings
from .compat import STRING_TYPES, native
from .findings import Finding, Report
from .graph.neighbours import Picture

VARIABLE = "GPUGUARD_RUN"


class Entry(NamedTuple):
    report: Report
    raised: bool
    pid: int


def join(description: Optional[str] = None) -> None:
    """Take the run's settings, and record this process's reports."""
    run = _native(json.loads(description or os.environ[VARIABLE]))
    settings.process_layers.append(settings.layer(**run["settings"]))
    settings.use_project_file(run["allow_file"])

    def record(report: Report, error: Any) -> None:
        if (report.function or report.findings) and os.path.exists(run["ledger"]):
            entry = {
                "report": report.to_dict(),
                "raised": error is not None,
                "pid": os.getpid(),
                "extras": [[each._sites, each._picture] for each in report.findings],
            }
            with io.open(run["ledger"], "ab", buffering=0) as file:  # one write, so that processes do not interleave
                file.write(json.dumps(entry).encode("ascii") + b"\n")

    policy.observers.append(record)


def read(path: str) -> List[Entry]:
    with io.open(path, "rb") as file:
        entries = [_native(json.loads(native(line))) for line in file if line.endswith(b"\n")]
    return [Entry(_report(each["report"], each["extras"]), each["raised"], each["pid"]) for each in entries]


def _report(data: Dict[str, Any], extras: List[Any]) -> Report:
    report = Report()
    vars(report).update((key, value) for key, value in data.items() if key not in ("ok", "findings"))
    for fields, (sites, picture) in zip(data["findings"], extras):
        finding = Finding("", "", "")
        vars(finding).update(fields, _sites=sites, _picture=picture and Picture(*picture))
        report.findings.append(finding)
    return report


def _native(value: Any) -> Any:
    if isinstance(value, dict):
        return {native(key): _native(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_native(each) for each in value]
    return native(value) if isinstance(value, STRING_TYPES) else value
