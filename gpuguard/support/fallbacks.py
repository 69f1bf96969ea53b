"""Read from the stack whether the program has a fallback, should what it now asks for fail."""

import ast
import dis
from typing import Any, Container, List, Set

from . import askers, frames
from .compat import PY2

_ENDINGS = {"exit", "_exit", "quit"}


def would_catch(kind: type, up_to: Container[str] = ()) -> bool:
    """Whether the program would go on after such an error. Modules from `up_to` outwards are not asked.

    A library's handler counts only where that library asks or imports, so that a test runner's does not. One
    around an unpickler never counts: its fallback is to start afresh, and then to overwrite the checkpoint.
    """
    names = {each.__name__ for each in kind.__mro__} | ({"ModuleNotFoundError"} if kind is ImportError else set())
    for depth, frame in enumerate(askers.up_to_an_unpickler()):
        if frame.f_globals.get("__name__") in up_to:
            return False
        is_users = frames.owner(frame.f_code.co_filename) == frames.USER
        if (is_users or not depth or askers.is_at_import(frame)) and _catches(frame, names):
            return True
    return False


def _catches(frame: Any, names: Set[str]) -> bool:
    tree = askers.tree_of(frame)
    if tree is None:  # as under `python -c`: any handler in this code may be meant
        code = bytearray(frame.f_code.co_code)
        return dis.opmap["SETUP_EXCEPT"] in code if PY2 else dis.opmap["POP_EXCEPT"] in code[::2]
    for statement in reversed(_statements_around(tree, frame.f_lineno)):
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
    scope, kinds = askers.scope_of(frame), _names(tree) - {""}
    values = [scope.get(name) for name in kinds]
    for each in [each for value in values for each in (value if isinstance(value, tuple) else [value])]:
        if isinstance(each, type):
            kinds.update(kind.__name__ for kind in (each.__mro__ if with_bases else [each]))
    return kinds


def _names(*trees: Any) -> Set[str]:
    return {getattr(node, "id", None) or getattr(node, "attr", "") for tree in trees for node in ast.walk(tree)}
