"""`gpuguard run`: guard an unmodified script and its Python children, and close with what was checked."""

import io
import json
import os
import sys
import tempfile
import threading
from typing import Any, Callable, List, Optional

from . import allowlist, hook, ledger, policy, script, settings
from .errors import GpuGuardError
from .findings import ERROR, NOTE, Finding, Report, errors_in
from .render import text

_CANNOT_RUN = "stopped, because a function with GPU ops built by name cannot run on the CPU"


class _Stop(BaseException):
    """Ends the script. `except Exception` does not catch it."""


class Run:
    def __init__(self, arguments: Any, options: settings.Layer) -> None:
        self._arguments, self._pid, self._calls = arguments, os.getpid(), 0
        self._ending = ""  # why gpuguard ended the script
        self._skipped: Optional[Report] = None
        self._shown: Optional[Report] = None  # that of the error which ended the script
        # The script may change the working folder.
        self._html = arguments.html and os.path.abspath(arguments.html)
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
        self._stdout = os.dup(1) if arguments.json else None
        if arguments.json:  # standard output is for the JSON alone
            os.dup2(2, 1)

    def execute(self) -> int:
        status = 0
        try:
            script.run(self._arguments.script, self._arguments.arguments)
            for thread in threading.enumerate():
                if not thread.daemon and thread is not threading.current_thread() and "executor" not in _kind(thread):
                    thread.join()
        except _Stop:
            pass
        except SystemExit as exit:
            status = exit.code if isinstance(exit.code, int) else int(exit.code is not None)
            if exit.code is not None and not isinstance(exit.code, int):
                sys.stderr.write(f"{exit.code}\n")
        except GpuGuardError as error:
            status, self._shown = 1, error.report
            sys.stderr.write(f"gpuguard.{type(error).__name__}: {error}\n")
        except BaseException as error:
            status, finding = 130 if isinstance(error, KeyboardInterrupt) else 1, script.python_2_finding(error)
            if finding:
                self._shown = Report([finding], checked=False)
                sys.stderr.write(f"{finding}\n")
            else:
                script.print_traceback()
        return self._close(status) if os.getpid() == self._pid else status

    def _watch(self, function: Any, is_librarys_eval: bool) -> None:
        if self._arguments.stop_after or settings.current().predict:
            from .runtime.replay import Watched

            function.fn = Watched(function.fn, lambda run: self._call(run, not is_librarys_eval))

    def _call(self, run: Callable[[], Any], counts: bool) -> Any:
        if self._ending or self._skipped:
            self._stop(self._ending or _CANNOT_RUN)
        results = run()
        self._calls += counts and os.getpid() == self._pid
        if self._calls == self._arguments.stop_after and counts and os.getpid() == self._pid:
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
            os._exit(self._close(0))
        raise _Stop()

    def _close(self, status: int) -> int:
        sys.stdout.flush()
        entries = ledger.read(self._ledger)
        os.remove(self._ledger)
        reports = [entry.report for entry in entries]
        shown = self._shown and self._shown.to_dict()
        caught = [entry.report for entry in entries if entry.raised and entry.report.to_dict() != shown]
        if self._shown and shown not in [report.to_dict() for report in reports]:
            reports.append(self._shown)
        checked = [report for report in reports if report.checked and report.counts]
        findings = [finding for report in reports for finding in report.findings]
        last = [
            Finding(each.rule, NOTE, each.message, each.why, each.help, at=(each.file, each.line, each.source))
            for each in (self._skipped.findings if self._skipped else [])
        ]
        if not checked and not status and not caught:
            last += policy.unaccepted([_nothing_checked()], settings.current())

        for report in {str(report): report for report in caught}.values():
            sys.stderr.write(f"gpuguard: this error was caught, or raised in a child process: {report}\n\n")
        if last:
            sys.stderr.write(text.findings(last) + "\n\n")
        summary = self._summary(checked, findings + last)
        sys.stderr.write(f"gpuguard: {summary}\n")
        self._write_results(summary, reports + ([Report(last)] if last else []), checked)
        sys.stderr.flush()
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

    def _write_results(self, summary: str, reports: List[Report], checked: List[Report]) -> None:
        findings = [finding for report in reports for finding in report.findings]
        if self._arguments.accept:
            added = allowlist.add_to_file(self._allow_file, [each for each in findings if each.severity != NOTE])
            sys.stderr.write(f"gpuguard: added {text.count(len(added), 'line')} to {self._allow_file}\n")
        if self._html:
            from .render import page

            html: Any = page.page(f"gpuguard run {self._arguments.script}", summary, reports)
            with io.open(self._html, "wb") as file:
                file.write(html if isinstance(html, bytes) else html.encode("utf-8"))
        if self._stdout is not None:
            whole = Report(
                findings,
                checked=bool(checked),
                predicted=any(each.predicted for each in checked),
                device=checked[0].device if checked else None,
            )
            whole.counts = {
                place: sum(each.counts[place] for each in checked) for place in (checked[0].counts if checked else ())
            }
            whole.gpu_ops = sorted({op for each in checked for op in each.gpu_ops})
            result = whole.to_dict()
            result["functions"] = [report.to_dict() for report in reports if report.function]
            with os.fdopen(self._stdout, "w") as output:
                output.write(json.dumps(result, indent=2) + "\n")


def _kind(thread: threading.Thread) -> str:
    """An executor's idle threads end only when the interpreter does."""
    return (thread.name + type(thread).__name__).lower()


def _nothing_checked() -> Finding:
    successors = [name for name in ("aesara", "pytensor") if name in sys.modules]
    why = (
        f"the script uses {successors[0]}, which is not guarded"
        if successors and "theano" not in sys.modules
        else "the script never imported Theano"
        if "theano" not in sys.modules
        else "the level is `off`"
        if settings.current().level == "off"
        else "the script compiled none, or Theano was on the CPU"
    )
    return Finding(
        "nothing-checked",
        ERROR,
        "no function was checked",
        why,
        "give the script the arguments that make it compile; without a GPU, add `--predict`",
    )
