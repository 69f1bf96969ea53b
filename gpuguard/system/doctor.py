"""`gpuguard doctor`: the diagnosis, then real arithmetic on the device in a child process."""

import json
import shutil
import sys
import tempfile
import warnings
from collections import OrderedDict
from typing import Any, Callable, Dict, List, Tuple

from .. import settings
from ..compat import native
from ..errors import GpuGuardError
from ..findings import ERROR, NOTE, WARNING, Finding, Report, errors_in, root_cause_first
from . import diagnosis, processes, signatures

TIME_LIMIT = 300.0
_MARK = "gpuguard-doctor: "


def examine(seconds: float = TIME_LIMIT) -> Report:
    report = diagnosis.report()
    outcome = "not run"
    if not any(each.rule in ("unsupported-stack", "config-invalid") for each in errors_in(report.findings)):
        found, outcome = _try_in_child(seconds)
        known = {each.rule for each in errors_in(report.findings)}
        said = {each.message for each in report.findings}
        report.findings = root_cause_first(
            report.findings
            + [
                each
                for each in found
                if each.message not in said and (each.rule not in known or each.severity != ERROR)
            ]
        )
    report.facts.append(OrderedDict([("name", "arithmetic"), ("value", outcome), ("path", ""), ("origin", "")]))
    return report


def _try_in_child(seconds: float) -> Tuple[List[Finding], str]:
    # A cache of its own, because Theano unpickles and prunes the one that it is given.
    cache, options = tempfile.mkdtemp(prefix="gpuguard-doctor-"), settings.current()
    chosen = {"device": options.device, "backend": options.backend, "repairs": options.repairs}
    try:
        outcome = processes.run_python(
            f"from gpuguard.system import doctor; doctor.child({cache!r}, {chosen!r})", seconds
        )
    finally:
        shutil.rmtree(cache, ignore_errors=True)
    events = [json.loads(line.partition(_MARK)[2]) for line in outcome.output.splitlines() if _MARK in line]
    found = [
        Finding(
            *[native(each["finding"][key]) for key in ("rule", "severity", "message", "why", "help")],
            file=each["finding"]["file"],
            line=each["finding"]["line"],
        )
        for each in events
        if "finding" in each
    ]
    right = [native(each["right"]) for each in events if "right" in each]
    if outcome.status != 0:
        steps = ["starting Python"] + [native(each["step"]) for each in events if "step" in each]
        text = "\n".join(line for line in outcome.output.splitlines() if _MARK not in line)
        found += errors_in(signatures.recognise(text)) or [
            Finding(
                "start-failed",
                ERROR,
                f"the process that tried Theano {processes.ending(outcome)} while {steps[-1]}",
                processes.last_line(outcome._replace(output=text)),
                "allow it longer with `--timeout`"
                if outcome.status is None
                else "reinstall Theano, NumPy and pygpu from one source",
            )
        ]
    return found, ", ".join(right) + " agree with NumPy" if right else "not run"


def _tell(**event: Any) -> None:
    sys.stdout.write("\n" + _MARK + json.dumps(event) + "\n")
    sys.stdout.flush()


def child(cache: str, chosen: Dict[str, Any]) -> None:
    from ..startup import start
    from ..startup.state import state

    start.forced_flags.update(
        {
            "base_compiledir": cache,
            "compiledir": cache,
            "mode": "Mode",
            "linker": "cvm",
            "optimizer": "fast_run",
            "profile": "False",
            "compute_test_value": "off",
        }
    )
    settings.configured.update(settings.layer(**chosen))
    settings.use_project_file(None)
    warnings.simplefilter("ignore")
    _tell(step="importing it")
    try:
        __import__("theano")
        found = list(state.findings) + (_arithmetic(state.backend()) if state.backend() else [])
    except GpuGuardError as error:
        found = errors_in(error.report.findings)
    for finding in found:
        if (finding.file or "").startswith("<"):  # this child's own command line
            finding.file = finding.line = None
        finding.help = "" if "gpuguard doctor" in finding.help else finding.help
        _tell(finding=finding.to_dict())


def _arithmetic(backend: Any) -> List[Finding]:
    import numpy
    import theano
    import theano.tensor as T

    random = numpy.random.RandomState(0)
    a, b = random.rand(2, 100, 100).astype("float32")
    x, y = theano.shared(a), theano.shared(b)
    convolved = sum(a[i : i + 98, j : j + 98] * b[2 - i, 2 - j] for i in range(3) for j in range(3))
    trials: List[Tuple[str, Callable[[], Any], Any]] = [
        ("element-wise", lambda: T.tanh(x) * y, numpy.tanh(a) * b),
        ("sum", lambda: x.flatten().sum(), a.sum()),
        ("matrix product", lambda: T.dot(x, y), a.dot(b)),
        (
            "convolution",
            lambda: T.nnet.conv2d(theano.shared(a[None, None]), theano.shared(b[None, None, :3, :3].copy())),
            convolved,
        ),
    ]
    found: List[Finding] = []
    for name, build, expected in trials:
        _tell(step=f"computing the {name}")
        try:
            result = numpy.squeeze(theano.function([], build())())
        except Exception as error:
            cures = [each.help for each in found]  # one fault often stops every trial
            failures = _could_not_compute(name, error, "opencl" in backend.device)
            found += [each for each in failures if not each.help or each.help not in cures]
            continue
        if numpy.allclose(result, expected, rtol=1e-2, atol=1e-4):
            _tell(right=name)
        else:
            found.append(_wrong(name, numpy.ravel(result), numpy.ravel(expected), backend))
    return found


def _could_not_compute(name: str, error: Exception, is_opencl: bool) -> List[Finding]:
    if is_opencl and name == "convolution":
        return [Finding("unchecked", NOTE, "the convolution was not checked", "Theano's support for OpenCL is partial")]
    known = errors_in(error.report.findings if isinstance(error, GpuGuardError) else signatures.recognise(str(error)))
    return known or [
        Finding(
            "start-failed",
            WARNING if is_opencl else ERROR,
            f"the {name} fails on the device",
            f"{type(error).__name__}: {str(error).strip().splitlines()[:1]}",
        )
    ]


def _wrong(name: str, result: Any, expected: Any, backend: Any) -> Finding:
    worst = abs(result - expected).argmax()
    message = f"the {name} is wrong on {backend.model}: it gives {result[worst]:.6g}, and NumPy {expected[worst]:.6g}"
    if backend.name == "old" and name == "sum":
        known = signatures.recognise("does not give good results for reduction")[0]
        return Finding(
            known.rule,
            ERROR,
            message,
            "the old backend's sums are wrong on recent GPUs; the likely cause "
            "is its reduction code, which predates Volta",
            known.help,
        )
    return Finding(
        "wrong-arithmetic",
        ERROR,
        message,
        "candidates: mixed libraries, or faulty hardware",
        "cure the other findings, then try another GPU",
    )
