"""`gpuguard run`: guard an unmodified script and its Python children, and close with what was checked."""

import io
import json
import os
import sys
import tempfile
import threading
from typing import Any, Callable, List, Optional

from . import allowlist, hook, ledger, policy, script, settings
from .compat import utf8
from .errors import GpuGuardError
from .findings import ERROR, NOTE, Finding, Report, errors_in
from .render import text

_CANNOT_RUN = "stopped, because a function with GPU ops built by name cannot run on the CPU"
_exit_now = os._exit


class _Stop(BaseException):
    """Ends the script. `except Exception` does not catch it."""


class Run:
    def __init__(self, arguments: Any, options: settings.Layer) -> None:
        self._arguments, self._pid, self._calls = arguments, os.getpid(), 0
        self._ending = ""  # why gpuguard ended the script
        self._skipped: Optional[Report] = None  # that of a function which cannot run on the CPU
        self._shown: Optional[Report] = None  # that of the error which ended the script
        self._status: Optional[int] = None  # once the run is closed
        # The script may change the working folder, and replace or close its streams.
        self._html = arguments.html and os.path.abspath(arguments.html)
        self._stderr, self._stdout = os.dup(2), os.dup(1) if arguments.json else None
        allow_file = allowlist.find_file() or allowlist.nearest_file(os.path.dirname(arguments.script))
        self._allow_file = os.path.abspath(allow_file or allowlist.FILE_NAME)
        if arguments.accept:
            options.setdefault("level", "warn")
        has_file = bool(allow_file) and (os.path.exists(self._allow_file) or not arguments.accept)
        settings.use_project_file(self._allow_file if has_file else None)

        handle, self._ledger = tempfile.mkstemp(prefix="gpuguard-run-")
        os.close(handle)
        os.environ[ledger.VARIABLE] = json.dumps(
            {"settings": options, "ledger": self._ledger, "allow_file": self._allow_file if has_file else None}
        )
        children = os.path.join(os.path.dirname(os.path.abspath(__file__)), "children")
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [children, os.environ.get("PYTHONPATH")]))
        ledger.join()
        hook.listeners.append(self._watch)
        hook.refuse_call = self._refuse_call
        vars(os)["_exit"] = lambda status: _exit_now(self._close(status))
        if arguments.json:  # standard output is for the JSON alone
            os.dup2(2, 1)

    def execute(self) -> int:
        status = self._run_script()
        if not self._ending:
            script.finish()
        elif script.abandon():
            _exit_now(self._close(status))
        return self._close(status)

    def _run_script(self) -> int:
        try:
            script.run(self._arguments.script, self._arguments.arguments)
        except _Stop:
            pass
        except SystemExit as exit:
            if exit.code is None or isinstance(exit.code, int):
                return exit.code or 0
            sys.stderr.write(f"{exit.code}\n")
            return 1
        except GpuGuardError as error:
            self._shown = error.report
            self._say(f"gpuguard.{type(error).__name__}: {error}")
            return 1
        except BaseException as error:
            finding = script.python_2_finding(error)
            if finding:
                self._shown = Report([finding], checked=False)
                self._say(str(finding))
            else:
                script.print_traceback()
            return 130 if isinstance(error, KeyboardInterrupt) else 1
        return 0

    def _say(self, words: str) -> None:
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except (AttributeError, ValueError, EnvironmentError):
                pass
        with io.open(self._stderr, "wb", closefd=False) as stderr:
            stderr.write(utf8(words + "\n"))

    def _watch(self, function: Any, is_librarys_eval: bool) -> None:
        if self._arguments.stop_after or settings.current().predict:
            from .runtime.replay import Watched

            function.fn = Watched(function.fn, lambda run: self._call(run, not is_librarys_eval))

    def _call(self, run: Callable[[], Any], counts: bool) -> Any:
        if self._ending or self._skipped:
            self._stop(self._ending or _CANNOT_RUN)
        results = run()
        if counts and os.getpid() == self._pid:
            self._calls += 1
            if self._calls == self._arguments.stop_after:
                self._stop(_CANNOT_RUN if self._skipped else f"stopped after {text.count(self._calls, 'call')}")
        return results

    def _refuse_call(self, report: Report, returns_nothing: bool) -> None:
        """One call that returns nothing is skipped, so that what is compiled before the next call is judged too."""
        self._skipped = report
        if not returns_nothing:
            self._stop(_CANNOT_RUN)

    def _stop(self, reason: str) -> None:
        was_caught, self._ending = bool(self._ending), reason
        if was_caught or threading.current_thread().name != "MainThread":
            script.abandon()
            _exit_now(self._close(0))
        raise _Stop()

    def _close(self, status: int) -> int:
        """The run's exit status. Only the first call, and only in the process that began the run, reports."""
        if os.getpid() != self._pid:
            return status
        if self._status is None:
            self._status = self._report(status)
        return self._status

    def _report(self, status: int) -> int:
        entries = ledger.read(self._ledger)
        os.remove(self._ledger)
        reports = [entry.report for entry in entries]
        shown = self._shown and self._shown.to_dict()
        caught = [entry.report for entry in entries if entry.raised and entry.report.to_dict() != shown]
        if self._shown and shown not in [report.to_dict() for report in reports]:
            reports.append(self._shown)
        checked = [report for report in reports if report.checked and report.counts]
        last = self._skipped.findings if self._skipped else []
        for finding in last:
            finding.severity = NOTE  # the prediction was made, and that was the task
        if not checked and not status and not caught:
            last = last + policy.unaccepted([_nothing_checked()], settings.current())
        reports += [Report(last)] if last else []
        findings = [finding for report in reports for finding in report.findings]

        for words in sorted({str(report) for report in caught}):
            self._say(f"gpuguard: this error was caught, or raised in a thread or a child process: {words}\n")
        if last:
            self._say(text.findings(last) + "\n")
        summary = self._summary(checked, findings)
        self._say(f"gpuguard: {summary}")
        if self._arguments.accept:
            added = allowlist.add_to_file(self._allow_file, [each for each in findings if each.severity != NOTE])
            self._say(f"gpuguard: added {text.count(len(added), 'line')} to {self._allow_file}")
        if self._html:
            from .render import page

            with io.open(self._html, "wb") as file:
                file.write(utf8(page.page(f"gpuguard run {self._arguments.script}", summary, reports)))
        if self._stdout is not None:
            with io.open(self._stdout, "wb") as file:
                file.write(utf8(json.dumps(_as_one(reports, checked), indent=2) + "\n"))
        return status or int(bool(caught or errors_in(last)))

    def _summary(self, checked: List[Report], findings: List[Finding]) -> str:
        devices = "; ".join(sorted({report.device or "" for report in checked}))
        ending = self._ending or (_CANNOT_RUN if self._skipped else "")
        return text.printable(
            f"checked {text.count(len(checked), 'function')}"
            + (f" ({devices})" if devices else "")
            + (f": {text.tally(findings) or 'no errors or warnings'}" if checked or findings else "")
            + (f"; {ending}" if ending else "")
        )


def _as_one(reports: List[Report], checked: List[Report]) -> Any:
    whole = Report([finding for report in reports for finding in report.findings], checked=bool(checked))
    if checked:
        whole.predicted, whole.device = any(each.predicted for each in checked), checked[0].device
        whole.counts = {place: sum(each.counts[place] for each in checked) for place in checked[0].counts}
        whole.gpu_ops = sorted({op for each in checked for op in each.gpu_ops})
    result = whole.to_dict()
    result["functions"] = [report.to_dict() for report in reports if report.function]
    return result


def _nothing_checked() -> Finding:
    successors = [name for name in ("aesara", "pytensor") if name in sys.modules]
    cure = "give the script the arguments that make it compile"
    if "theano" not in sys.modules and successors:
        why, cure = f"the script uses {successors[0]}, which is not guarded", ""
    elif "theano" not in sys.modules:
        why = "the script never imported Theano"
    elif settings.current().level == "off":
        why, cure = "the level is `off`", "use `--level warn`, which stops nothing"
    else:
        why, cure = "the script compiled none, or Theano was on the CPU", cure + "; without a GPU, add `--predict`"
    return Finding("nothing-checked", ERROR, "no function was checked", why, cure)
