"""The command line. Exit status: 0, 1 for an error finding, 2 for misuse."""

import argparse
import io
import json
import os
import sys
from typing import Any, List, Optional

from . import __version__, allowlist, settings
from .findings import Report, errors_in


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="gpuguard", description="Theano on the GPU, or one message that says why not.")
    top.add_argument("--version", action="version", version=f"gpuguard {__version__}")
    commands = top.add_subparsers(dest="command", metavar="COMMAND")
    commands.required = True

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=purpose, description=purpose)
        sub.add_argument("--json", action="store_true", help="print the report as JSON")
        if name != "explain":
            sub.add_argument("--device", help="such as cuda0; by default Theano's setting, else the freest GPU")
            sub.add_argument("--backend", choices=settings.BACKENDS, help="by default auto")
            _switch(sub, "repairs", "repair the stack, in this process only (the default)")
        return sub

    run = command("run", "guard an unmodified script")
    run.add_argument("--level", choices=settings.LEVELS, help="what raises; by default errors do")
    run.add_argument(
        "--allow",
        action="append",
        metavar="ENTRY",
        help="accept an op, a rule or file.py:line; repeat it, or separate entries by commas",
    )
    _switch(run, "predict", "run on the CPU, and judge as a CUDA GPU would place the work")
    _switch(run, "cudnn", "predict for a GPU with cuDNN")
    _switch(run, "nans", "check each call for NaNs and infinities")
    run.add_argument("--stop-after", type=_positive, metavar="N", help="end the script after N calls of its functions")
    run.add_argument("--html", metavar="FILE", help="write the reports as one self-contained page")
    run.add_argument("--accept", action="store_true", help=f"only warn, and add what is found to {allowlist.FILE_NAME}")
    run.add_argument("script", help="the Python file to run")
    run.add_argument("arguments", nargs=argparse.REMAINDER, help="passed to the script")

    doctor = command("doctor", "check this machine, and compute on its GPU")
    doctor.add_argument(
        "--timeout",
        type=_positive,
        default=300,
        metavar="SECONDS",
        help="the time limit for starting Theano and computing; by default 300",
    )

    explain = command("explain", "find the cause in a saved or pasted log")
    explain.add_argument("file", nargs="?", default="-", help="the log; by default standard input")
    return top


def _switch(command: argparse.ArgumentParser, name: str, purpose: str) -> None:
    command.add_argument(f"--{name}", action="store_true", default=None, help=purpose)
    command.add_argument(f"--no-{name}", dest=name, action="store_false", default=None, help="the opposite")


def _positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not {text!r}")
    return int(text)


def main(argv: Optional[List[str]] = None) -> int:
    top, argv = parser(), sys.argv[1:] if argv is None else argv
    arguments = top.parse_args(argv)
    try:
        start = {"run": _run, "doctor": _doctor, "explain": _explain}[arguments.command](arguments, argv)
    except (ValueError, EnvironmentError) as error:
        top.exit(2, f"gpuguard {arguments.command}: error: {error}\n")
    return start()


def _options(arguments: Any) -> settings.Layer:
    options = {name: getattr(arguments, name, None) for name in settings.Settings._fields}
    options["allow"] = [entry for each in options["allow"] or () for entry in each.split(",") if entry.strip()]
    return settings.layer(**options)


def _run(arguments: Any, argv: List[str]) -> Any:
    from . import runner

    if not os.path.isfile(arguments.script):
        raise ValueError(f"there is no file {arguments.script!r}")
    if arguments.html and (
        os.path.isdir(arguments.html) or not os.access(os.path.dirname(arguments.html) or ".", os.W_OK)
    ):
        raise ValueError(f"cannot write {arguments.html!r}")
    if argv[len(argv) - len(arguments.arguments) - 1] == "--" != arguments.script:
        arguments.arguments.insert(0, "--")  # argparse drops it
    settings.current()  # a bad variable is misuse
    return runner.Run(arguments, _options(arguments)).execute


def _doctor(arguments: Any, argv: List[str]) -> Any:
    from .system import doctor

    settings.process_layers.append(_options(arguments))
    settings.current()
    return lambda: _show(doctor.examine(arguments.timeout), arguments)


def _explain(arguments: Any, argv: List[str]) -> Any:
    from .system import logs

    with io.open(sys.stdin.fileno() if arguments.file == "-" else arguments.file, "rb") as stream:
        report = logs.explain(stream)
    return lambda: _show(report, arguments)


def _show(report: Report, arguments: Any) -> int:
    output: Any = json.dumps(report.to_dict(), indent=2) if arguments.json else str(report)
    if not isinstance(output, bytes):
        encoding = sys.stdout.encoding or "ascii"
        output = output.encode(encoding, "backslashreplace").decode(encoding)
    sys.stdout.write(output + "\n")
    return int(bool(errors_in(report.findings)))
