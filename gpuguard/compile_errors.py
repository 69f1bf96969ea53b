"""Turn the thousands of lines that Theano prints for a failed compile into one screen, and a file."""

import os
import re
import sys
import tempfile
import threading
from typing import Any, Callable, Dict, List, Optional, Tuple

from . import enforcement, progress, settings
from .findings import ERROR, Finding
from .graph import source_lines
from .machine import cudnn
from .support import Apply, frames
from .support.patches import HOOK, ON_IMPORT, Changes, patch
from .support.portable import native, read_text, utf8

_SOURCE_LINE = r"(?m)^\d+[ \t].*\n?"
_FIRST_ERROR = (
    r"[^\s:'\"]+(?::\d+|\(\d+\))(?::\d+)?: (?:fatal |catastrophic )?error\b.*|nvcc (?:fatal|error).*|"
    r"\S*\bld\S*: (?!warning).*|\S+: (?:fatal )?error: .*"
)
_being_compiled: Dict[threading.Thread, Optional[Apply]] = {}


class _BufferedStream:
    """Buffer what the current thread writes to a stream, and pass other threads' output through."""

    def __init__(self, stream: Any, held: List[Tuple[Any, Any]]) -> None:
        self._stream, self._held, self._thread = stream, held, threading.current_thread()

    def write(self, text: Any) -> Any:
        if threading.current_thread() is not self._thread:
            return self._stream.write(text)
        self._held.append((self._stream, text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@patch("theano.gof.cmodule:GCC_compiler", ON_IMPORT, HOOK)
def watch_gcc(changes: Changes, compiler: Any) -> None:
    """A module that g++ refuses gives one short error. Theano prints its whole source."""
    changes.wrap(compiler, "compile_str", _compile)


@patch("theano.sandbox.cuda.nvcc_compiler:NVCC_compiler", ON_IMPORT, HOOK, until="0.9.0")
def watch_nvcc(changes: Changes, compiler: Any) -> None:
    """A module that nvcc refuses gives one short error. Theano prints its whole source."""
    changes.wrap(compiler, "compile_str", _compile)


@patch("theano.gof.cc:CLinker", ON_IMPORT, HOOK)
def watch_linker(changes: Changes, linker: Any) -> None:
    """The error of a module or a GPU kernel that does not build names its op and the user's line."""
    changes.wrap(linker, "compile_cmodule", _record_node)
    changes.wrap(linker, "cthunk_factory", _load_module)


def _record_node(compile_cmodule: Callable[..., Any], linker: Any, *args: Any, **kwargs: Any) -> Any:
    with Changes() as changes:
        changes.set_item(_being_compiled, threading.current_thread(), (linker.node_order or [None])[-1])
        return compile_cmodule(linker, *args, **kwargs)


def _load_module(load: Callable[..., Any], linker: Any, *args: Any, **kwargs: Any) -> Any:
    """Report a GPU kernel that fails to build. The new backend builds kernels as it loads an op's module."""
    try:
        return load(linker, *args, **kwargs)
    except RuntimeError as error:
        if not str(error).startswith("GpuKernel_init error"):
            raise
        node = linker.node_order[-1]
        finding = _finding(type(node.op).__name__, node, "", error, None)
        finding.message = f"a GPU kernel of {finding.message}"
        if "clBuildProgram" in str(error):
            finding.why += "\nmany of Theano's own kernels build only with CUDA, not with OpenCL"
            finding.help = "if the op is your own, correct its kernel; if not, use a CUDA device"
            finding._refers_to_doctor = False
        enforcement.enforce_failure(finding, settings.current(), type(error), error)
        raise error


def _compile(compile_str: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if settings.current().level == "off":
        return compile_str(*args, **kwargs)
    node = _being_compiled.get(threading.current_thread())
    name = type(node.op).__name__ if node else str(kwargs.get("module_name") or args[0])
    held: List[Tuple[Any, Any]] = []
    try:
        with Changes() as changes, progress.module(name):
            for stream in ("stdout", "stderr"):
                changes.set(sys, stream, _BufferedStream(getattr(sys, stream), held))
            return compile_str(*args, **kwargs)
    except Exception as error:
        output = "".join(native(text) for _, text in held)
        source = kwargs.get("src_code") or args[1]
        saved = _save(source, output, error)
        if saved:
            del held[:]
        finding = _finding(name, node, output, error, saved)
        enforcement.enforce_failure(finding, settings.current(), type(error), _shortened(error, saved))
        raise error
    finally:
        for stream, text in held:
            if stream is not None:
                stream.write(text)


def _shortened(error: Exception, saved: Optional[str]) -> Exception:
    """Truncate Theano's error. Python prints it as the cause, which would repeat the compiler's whole output."""
    if saved and len(str(error)) > 300:
        error.args = (f"{str(error.args[0])[:120]}... (the rest is in {saved})",)
    error.__traceback__ = None
    return error


def _save(source: str, output: str, error: Exception) -> Optional[str]:
    theano_dump = re.search(r"C code in this temporary file: (.+)", output)
    parts = [output, f"{type(error).__name__}: {error}"]
    try:
        if theano_dump:  # Theano 1.0 saves the source, the command and the compiler's output in that file
            parts.append(read_text(theano_dump.group(1), most_bytes=-1))
        elif not re.search(_SOURCE_LINE, output):
            parts.append(source)
        handle, path = tempfile.mkstemp(prefix="gpuguard-compile-", suffix=".txt")
        with os.fdopen(handle, "wb") as saved:
            saved.write(b"\n".join(utf8(part) for part in parts))
    except EnvironmentError:
        return None
    return path


def _finding(name: str, node: Optional[Apply], output: str, error: Exception, saved: Optional[str]) -> Finding:
    from .machine.messages.cudnn import LOST_RNNS
    from .machine.messages.recogniser import recognise

    # g++'s lines reach the exception joined by full stops.
    log = re.sub(_SOURCE_LINE, "", output) + "\n" + str(error).replace(". ", "\n")
    first = re.search(_FIRST_ERROR, log)
    why = [(first.group() if first else str(error).strip().partition("\n")[0])[:300]]
    known = [each for each in recognise(log) if each.rule != "compile-failed"]
    if name == "_RNNDescriptor" and cudnn.lacks_convolutions(cudnn.loaded()):  # whichever error comes first
        known = [LOST_RNNS.fill()]
    why += [each.message + (f": {each.why}" if each.why else "") for each in known[:1]]
    why += [f"the full text is in {saved}"] if saved else []
    cure = "if the op is your own, correct its C code; if not, `gpuguard doctor` checks the compilers and libraries"
    place = (source_lines.of_node(node) if node else None) or frames.caller()
    verb = "compiled, but cannot be loaded" if isinstance(error, ImportError) else "failed to compile"
    cure = known[0].help if known else cure
    op = name if node else None
    finding = Finding("compile-failed", ERROR, f"{name} {verb}", "\n".join(why), cure, op=op, at=place)
    finding._refers_to_doctor = not known or known[0]._refers_to_doctor
    return finding
