"""Turn the thousands of lines that Theano prints for a failed compile into one screen, and a file."""

import io
import os
import re
import sys
import tempfile
import threading
from typing import Any, Callable, List, Optional, Tuple

from .. import frames, settings
from ..compat import caused_by, native, utf8
from ..errors import CompileError, blend
from ..findings import ERROR, Finding, Report, errors_in
from ..graph import lines
from ..patching import Patches, wrap
from . import progress

_SOURCE_LINE = r"(?m)^\d+[ \t].*\n?"
_FIRST_ERROR = (
    r"[^\s:'\"]+(?::\d+|\(\d+\))(?::\d+)?: (?:fatal |catastrophic )?error\b.*|nvcc (?:fatal|error).*|"
    r"\S*\bld\S*: (?!warning).*|\S+: (?:fatal )?error: .*"
)


class _Held:
    """Holds back what one thread writes to a stream. Other threads' output passes."""

    def __init__(self, stream: Any, held: List[Tuple[Any, Any]]) -> None:
        self._stream, self._held, self._thread = stream, held, threading.current_thread()

    def write(self, text: Any) -> Any:
        if threading.current_thread() is not self._thread:
            return self._stream.write(text)
        self._held.append((self._stream, text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def watch(compiler: Any) -> None:
    wrap(compiler, "compile_str", _compile)


def watch_kernels(linker: Any) -> None:
    wrap(linker, "cthunk_factory", _load_module)


def _load_module(load: Callable[..., Any], linker: Any, *args: Any, **kwargs: Any) -> Any:
    """The new backend builds an op's GPU kernels as its module is loaded."""
    try:
        return load(linker, *args, **kwargs)
    except RuntimeError as error:
        if settings.current().level == "off" or not str(error).startswith("GpuKernel_init error"):
            raise
        node = linker.node_order[-1]
        finding = _finding(type(node.op).__name__, node, "", error, None)
        finding.message = f"a GPU kernel of {finding.message}"
        if "clBuildProgram" in str(error):
            finding.why += "\nmany of Theano's own kernels build only with CUDA, not with OpenCL"
            finding.help = "if the op is your own, correct its kernel; if not, use a CUDA device"
        raise caused_by(_error(Report([finding], checked=False), error), error)


def _compile(compile_str: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if settings.current().level == "off":
        return compile_str(*args, **kwargs)
    node = _node_being_compiled()
    name = type(node.op).__name__ if node else str(kwargs.get("module_name") or args[0])
    held: List[Tuple[Any, Any]] = []
    try:
        with Patches() as patches, progress.module(name):
            for stream in ("stdout", "stderr"):
                patches.set(sys, stream, _Held(getattr(sys, stream), held))
            return compile_str(*args, **kwargs)
    except Exception as error:
        output = "".join(native(text) for _, text in held)
        source = kwargs.get("src_code") or args[1]
        saved = _save(source, output, error)
        if saved:
            del held[:]
        report = Report([_finding(name, node, output, error, saved)], checked=False)
        raise caused_by(_error(report, error), _shortened(error, saved))
    finally:
        for stream, text in held:
            if stream is not None:
                stream.write(text)


def _error(report: Report, original: Exception) -> Exception:
    try:
        return blend(CompileError, type(original))(report)
    except TypeError:  # a class that cannot be combined with another
        return original


def _shortened(error: Exception, saved: Optional[str]) -> Exception:
    """The cause is printed above the error, so it must not bring the compiler's whole output back."""
    if saved and len(str(error)) > 300:
        error.args = (f"{str(error.args[0])[:120]}... (the rest is in {saved})",)
    error.__traceback__ = None
    return error


def _node_being_compiled() -> Any:
    for frame in frames.outwards(sys._getframe()):
        if frame.f_code.co_name == "compile_cmodule":
            return (frame.f_locals["self"].node_order or [None])[-1]
    return None


def _save(source: str, output: str, error: Exception) -> Optional[str]:
    theanos_own = re.search(r"C code in this temporary file: (.+)", output)
    parts = [output, f"{type(error).__name__}: {error}"]
    try:
        if theanos_own:  # Theano 1.0 keeps the source, the command and the compiler's output there
            with io.open(theanos_own.group(1), "rb") as file:
                parts.append(native(file.read()))
        elif not re.search(_SOURCE_LINE, output):
            parts.append(source)
        handle, path = tempfile.mkstemp(prefix="gpuguard-compile-", suffix=".txt")
        with os.fdopen(handle, "wb") as saved:
            saved.write(b"\n".join(utf8(part) for part in parts))
    except EnvironmentError:
        return None
    return path


def _finding(name: str, node: Any, output: str, error: Exception, saved: Optional[str]) -> Finding:
    from ..system import signatures

    # g++'s lines reach the exception joined by full stops.
    said = re.sub(_SOURCE_LINE, "", output) + "\n" + str(error).replace(". ", "\n")
    first = re.search(_FIRST_ERROR, said)
    why = [(first.group() if first else str(error).strip().partition("\n")[0])[:300]]
    known = [each for each in errors_in(signatures.recognise(said)) if each.rule != "compile-failed"]
    why += [each.message + (f": {each.why}" if each.why else "") for each in known[:1]]
    why += [f"the full text is in {saved}"] if saved else []
    cure = (
        known[0].help
        if known
        else ("if the op is your own, correct its C code; if not, `gpuguard doctor` checks the compilers and libraries")
    )
    place = (lines.of_node(node) if node else None) or frames.caller()
    verb = "compiled, but cannot be loaded" if isinstance(error, ImportError) else "failed to compile"
    return Finding("compile-failed", ERROR, f"{name} {verb}", "\n".join(why), cure, op=name if node else None, at=place)
