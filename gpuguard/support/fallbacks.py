"""Read from the stack how a name is being asked for, and whether the program has a fallback should that fail."""

import ast
import dis
import linecache
import re
import sys
from typing import Any, Container, Iterator, List, Set

from . import frames
from .compat import PY2
from .files import source_path

IMPORTED, READ, PROBED, UNPICKLED = "imported", "read", "probed", "unpickled"

_ENDINGS = {"exit", "_exit", "quit"}


def how_name_is_used() -> str:
    """The unpickler has no frame of its own, so it shows as a call that is neither `hasattr` nor `__import__`."""
    frame = next(_callers())
    instruction = _instruction(frame)
    if frame.f_code.co_name == "find_class":
        return UNPICKLED
    if instruction.startswith("IMPORT") or frame.f_globals.get("__name__") == "importlib":
        return IMPORTED
    if instruction.startswith("LOAD"):
        return READ
    line = linecache.getline(source_path(frame.f_code.co_filename), frame.f_lineno)
    names = re.findall(r"\w+", line) if line else frame.f_code.co_names
    return PROBED if {"hasattr", "getattr", "__import__", "find_spec"} & set(names) else UNPICKLED


def would_catch(kind: type, up_to: Container[str] = ()) -> bool:
    """Whether the program would go on after such an error. Modules from `up_to` outwards are not asked.

    A library's handler counts only where that library asks or imports, so that a test runner's does not.
    """
    names = {each.__name__ for each in kind.__mro__} | ({"ModuleNotFoundError"} if kind is ImportError else set())
    for depth, frame in enumerate(_callers()):
        if frame.f_globals.get("__name__") in up_to:
            return False
        is_users = frames.owner(frame.f_code.co_filename) == frames.USER
        if (is_users or not depth or _instruction(frame) == "IMPORT_NAME") and _catches(frame, names):
            return True
    return False


def _callers() -> Iterator[Any]:
    for frame in frames.outwards(sys._getframe()):
        file = frame.f_code.co_filename
        if not frames.in_package(file, "gpuguard") and not file.startswith("<frozen importlib"):
            yield frame


def _instruction(frame: Any) -> str:
    code, at = bytearray(frame.f_code.co_code), frame.f_lasti
    while dis.opname[code[at]] == "CACHE":
        at -= 2
    while dis.opname[code[at]] == "EXTENDED_ARG":
        at += 3 if PY2 else 2
    return dis.opname[code[at]]


def _catches(frame: Any, names: Set[str]) -> bool:
    source = "".join(linecache.getlines(source_path(frame.f_code.co_filename), frame.f_globals))
    try:
        statements = _statements_around(ast.parse(source), frame.f_lineno) if source else None
    except (SyntaxError, ValueError):
        statements = None
    if statements is None:  # as under `python -c`: any handler in this code may be meant
        code = bytearray(frame.f_code.co_code)
        return dis.opmap["SETUP_EXCEPT"] in code if PY2 else dis.opmap["POP_EXCEPT"] in code[::2]
    for statement in statements:
        handlers = getattr(statement, "handlers", ())
        handler = next((each for each in handlers if each.type is None or _names(each.type) & names), None)
        if handler and not _gives_up(handler.body[-1]):
            return True
        managers = _names(*getattr(statement, "items", ()))
        if managers & names and managers & {"suppress", "raises"}:
            return True
    return False


def _statements_around(tree: Any, line: int) -> List[Any]:
    """Those whose body holds the line, within its function."""
    around: List[Any] = []
    for node in ast.walk(tree):
        body = getattr(node, "body", None)
        if isinstance(body, list) and body and body[0].lineno <= line <= _last_line(body[-1]):
            around = [] if type(node).__name__.endswith("FunctionDef") else around + [node]
    return around


def _last_line(statement: Any) -> int:
    return max(getattr(node, "lineno", 0) for node in ast.walk(statement))


def _gives_up(last: Any) -> bool:
    if isinstance(last, ast.If):  # the other branches of a program's last handler are for debugging
        return bool(last.orelse) and _gives_up(last.orelse[-1])
    call = getattr(last, "value", None)
    return isinstance(last, ast.Raise) or (isinstance(call, ast.Call) and bool(_names(call.func) & _ENDINGS))


def _names(*trees: Any) -> Set[str]:
    return {getattr(node, "id", None) or getattr(node, "attr", "") for tree in trees for node in ast.walk(tree)}
