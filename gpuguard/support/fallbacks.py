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

_LOADS, _PROBES = {"load", "loads"}, {"hasattr", "getattr", "__import__", "find_spec"}
_ENDINGS = {"exit", "_exit", "quit"}


def how_name_is_used(name: str) -> str:
    """The unpickler has no frame. It shows as a call, in code that says `load` and does not spell the name."""
    frame = next(_callers())
    instruction = _instruction(frame)
    if frame.f_code.co_name == "find_class":
        return UNPICKLED
    if instruction.startswith("IMPORT") or frame.f_globals.get("__name__") == "importlib":
        return IMPORTED
    if instruction.startswith("LOAD"):
        return READ
    words = set(re.findall(r"\w+", linecache.getline(source_path(frame.f_code.co_filename), frame.f_lineno)))
    is_probe = name in frame.f_code.co_consts or (words & _PROBES and not words & _LOADS)
    return UNPICKLED if _LOADS & set(frame.f_code.co_names + frame.f_code.co_varnames) and not is_probe else PROBED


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
    for statement in reversed(statements):
        handlers = getattr(statement, "handlers", ())
        handler = next((each for each in handlers if each.type is None or _kinds(each.type, frame) & names), None)
        if handler and not _gives_up(handler.body[-1]):
            return True
        for raised in [node for node in ast.walk(handler) if isinstance(node, ast.Raise)] if handler else ():
            names |= _kinds(raised, frame, with_bases=True)  # a handler further out may catch this one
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
    if isinstance(last, ast.If):
        return bool(last.orelse) and _gives_up(last.body[-1]) and _gives_up(last.orelse[-1])
    call = getattr(last, "value", None)
    return isinstance(last, ast.Raise) or (isinstance(call, ast.Call) and bool(_names(call.func) & _ENDINGS))


def _kinds(tree: Any, frame: Any, with_bases: bool = False) -> Set[str]:
    """The names in this code, and those of the classes that they stand for, as `except ERRORS:` needs."""
    scope, kinds = dict(frame.f_builtins), _names(tree) - {""}
    scope.update(frame.f_globals)
    scope.update(frame.f_locals)
    values = [scope.get(name) for name in kinds]
    for each in [each for value in values for each in (value if isinstance(value, tuple) else [value])]:
        if isinstance(each, type):
            kinds.update(kind.__name__ for kind in (each.__mro__ if with_bases else [each]))
    return kinds


def _names(*trees: Any) -> Set[str]:
    return {getattr(node, "id", None) or getattr(node, "attr", "") for tree in trees for node in ast.walk(tree)}
