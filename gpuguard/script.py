"""Run a script as `python script.py` would."""

import atexit
import io
import os
import re
import sys
import threading
import traceback
import types
from typing import List, Optional

from . import frames
from .compat import PY2, native, shell_quote
from .findings import ERROR, Finding

_PYTHON_2_SYNTAX = (
    r"""\s*(print\s+[^\s(=]|print\s*>>|exec\s+[\w"']|except\s+[\w.(), ]+,\s*\w+\s*:|raise\s+\w+\s*,)|"""
    r""".*(\bur["']|\b\d+L\b|<>|`.+`|\b0\d+\b|\blambda\s*\(|\bdef\s+\w+\s*\((.*,\s*)?\()|.*:\s*print\s+[^\s(=]"""
)
_STRING_OR_COMMENT = r"""'[^']*'|"[^"]*"|#.*"""
_PYTHON_2_NAMES = (
    "cPickle",
    "cStringIO",
    "StringIO",
    "urllib2",
    "ConfigParser",
    "Queue",
    "__builtin__",
    "xrange",
    "raw_input",
    "unicode",
    "basestring",
    "execfile",
    "iteritems",
    "itervalues",
    "iterkeys",
    "has_key",
    "izip",
)


def run(path: str, arguments: List[str]) -> None:
    sys.argv = [path] + arguments
    main = types.ModuleType("__main__")
    file = os.path.abspath(path) if sys.version_info >= (3, 9) else path
    vars(main).update(__file__=file, __builtins__=sys.modules["__builtin__" if PY2 else "builtins"])
    sys.modules["gpuguard_launcher"] = sys.modules["__main__"]  # Python 2 empties a module that nothing refers to
    sys.modules["__main__"] = main
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    with io.open(path, "rb") as source:
        code = compile(source.read(), file, "exec", dont_inherit=True)
    eval(code, vars(main))


def finish() -> None:
    """What Python does when a script's last line has run: wait for its threads, then call its exit handlers."""
    shut_down = vars(threading)["_shutdown"]
    vars(threading)["_shutdown"] = lambda: None  # Python calls it again, and it is not made for that
    shut_down()
    atexit._run_exitfuncs()


def abandon() -> bool:
    """End the script's worker processes. Returns whether it has threads that Python would wait for."""
    for child in sys.modules["multiprocessing"].active_children() if "multiprocessing" in sys.modules else ():
        child.terminate()
    return any(not thread.daemon and thread is not threading.current_thread() for thread in threading.enumerate())


def print_traceback() -> None:
    """The script's frames only, as Python would print them."""
    kind, error, trace = sys.exc_info()
    while trace is not None and frames.in_package(trace.tb_frame.f_code.co_filename, "gpuguard"):
        trace = trace.tb_next
    assert kind is not None and error is not None
    sys.excepthook(kind, error if PY2 else error.with_traceback(trace), trace)


def python_2_finding(error: BaseException) -> Optional[Finding]:
    """Whether this error means that the script, or a module of it, is Python 2."""
    if PY2:
        return None
    if isinstance(error, SyntaxError):
        file, line, text = error.filename, error.lineno, native(error.text or "").strip()
        if (
            not isinstance(error, TabError)
            and "Missing parentheses" not in str(error)
            and not re.match(_PYTHON_2_SYNTAX, re.sub(_STRING_OR_COMMENT, '""', text))
        ):
            return None
    else:
        name = re.search(r"(?:named|name|attribute) '(\w+)'", str(error))
        if (
            not isinstance(error, (ImportError, NameError, AttributeError))
            or not name
            or name.group(1) not in _PYTHON_2_NAMES
        ):
            return None
        file, line, _, text = traceback.extract_tb(error.__traceback__)[-1]
    command = " ".join(shell_quote(word) for word in sys.argv)
    return Finding(
        "unsupported-stack",
        ERROR,
        "this is a Python 2 program",
        f"{type(error).__name__}: {error}",
        "run it on Python 2.7, where Theano 1.0.5 and pygpu work. In gpuguard's checkout:\n"
        'conda create -n theano27 -c conda-forge python=2.7 pygpu "mako<1.2" pip\n'
        "make wheel27 && conda activate theano27\n"
        "pip install Theano==1.0.5 dist/gpuguard-*-py2-none-any.whl\n"
        f"then, here: gpuguard run {command}",
        at=(file, line, text),
    )
