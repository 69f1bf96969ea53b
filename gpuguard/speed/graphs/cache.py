"""Look an optimised graph up, or optimise it and store it."""

import contextlib
import io
import logging
import os
import sys
import uuid
import zlib
from typing import Any, Callable, Dict, Iterator, List

import numpy

from ... import settings
from ...graph import walk
from ...support import FunctionGraph, patches
from ...support.patches import Changes
from ...support.portable import PY2
from . import keys, tables
from .tables import Loans, Unvouched

__tracebackhide__ = True  # pytest shows the user's frames, not these

pickle: Any = __import__("cPickle" if PY2 else "pickle")

FOLDER = "optimised_graphs"  # in Theano's `compiledir`
_MOST_BYTES, _MOST_ENTRIES, _LARGEST_ENTRY = 256 << 20, 2000, 64 << 20
_SMALL = 1000  # nodes
_FEATURES_OF_A_NEW_GRAPH = ["PreserveVariableAttributes", "ReplaceValidate", "Supervisor"]
_log = logging.getLogger("gpuguard")


def optimised(optimise: Callable[..., Any], optimizer: Any, fgraph: FunctionGraph) -> Any:
    if not _is_ordinary_compile(fgraph):
        return optimise(optimizer, fgraph)
    loans, path, graph = Loans(), "", None
    with _attempt("look up"):
        key = keys.key_of(fgraph, optimizer, loans)
        path, loans.is_complete = os.path.join(sys.modules["theano"].config.compiledir, FOLDER, key), True
        graph = _load(path, fgraph, loans) if os.path.exists(path) else None
    if graph:
        with walk.gc_paused():
            return _install(fgraph, *graph)
    # The pause repays a small graph for its key and its entry. A large one would pile up garbage.
    with _failures() as failures, walk.gc_paused() if len(fgraph.apply_nodes) < _SMALL else Changes():
        profile = optimise(optimizer, fgraph)
    if path and not failures and not _has_fallen_back():
        with _attempt("store"):
            _store(path, fgraph, loans)
    return profile


def _is_ordinary_compile(fgraph: FunctionGraph) -> bool:
    """Recognise the graph of `theano.function`, unless someone wants to see the optimiser at work."""
    config = sys.modules["theano"].config
    if sorted(each.__class__.__name__ for each in fgraph._features) != _FEATURES_OF_A_NEW_GRAPH:
        return False
    is_watched = config.optimizer_verbose or config.assert_no_cpu_op == "warn" or config.compute_test_value_opt != "off"
    if fgraph.profile or is_watched:
        return False
    return not (patches.is_own_compile() or settings.predicts_anywhere() or _has_fallen_back())


def _has_fallen_back() -> bool:
    """Tell whether cuDNN's convolutions failed to build. The next start should try again, and warn again."""
    repairs = sys.modules.get("gpuguard.compat.cudnn")
    return bool(repairs and any(repairs.build_failure))


@contextlib.contextmanager
def _attempt(what: str) -> Iterator[None]:
    """Whatever goes wrong with an entry, the compile goes on without it."""
    try:
        with walk.gc_paused():
            yield
    except Exception as error:
        _log.debug("could not %s an optimised graph: %r", what, error)


@contextlib.contextmanager
def _failures() -> Iterator[List[Any]]:
    """Collect the errors of passes, which Theano only logs. Such a pass may work the next time."""
    errors: List[Any] = []

    def note(log: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        # This error only says that a rewrite did not fit the graph, which is so at every start.
        if not isinstance(sys.exc_info()[1], (type(None), sys.modules["theano"].gof.InconsistencyError)):
            errors.append(sys.exc_info()[0])
        log(*args, **kwargs)

    with Changes() as changes:
        changes.wrap(logging.getLogger("theano.gof.opt"), "error", note)  # the program may have silenced it
        yield errors


def _store(path: str, fgraph: FunctionGraph, loans: Loans) -> None:
    theano, parts = sys.modules["theano"], {}

    def stand_in(x: Any) -> Any:
        if isinstance(x, (theano.Variable, theano.gof.Container)):  # it might bring a shared variable's value along
            raise Unvouched("an op holds a variable")
        if id(x) in loans.numbers:
            return "loan", loans.numbers[id(x)]
        if type(x) is numpy.ndarray and loans.view_of(x):
            return "view", loans.view_of(x)
        if tables.has_body(x) and id(x) not in parts:
            parts[id(x)] = "op", tables.parts_of(x, loans)
        return parts.get(id(x))

    variables = tables.numbered(fgraph.inputs, fgraph.outputs)
    numbers = {each: number for number, each in enumerate(variables)}
    # The order of a variable's readers decides which line a finding gets.
    readers = [[numbers[node.outputs[0]] for node, _ in each.clients if node != "output"] for each in variables]
    extras = readers, hasattr(fgraph, "destroy_handler"), getattr(fgraph, "moved_ops", None)
    stream = io.BytesIO()
    pickler = pickle.Pickler(stream, pickle.HIGHEST_PROTOCOL)
    pickler.persistent_id = stand_in
    pickler.dump((os.path.basename(path), tables.table_of(fgraph.inputs, fgraph.outputs, loans), extras))
    if stream.tell() > _LARGEST_ENTRY:
        raise Unvouched("it is too large")
    _write(path, zlib.compress(stream.getvalue(), 1))


def _write(path: str, data: bytes) -> None:
    """Write an entry whole or not at all, then delete the entries that were used longest ago."""
    folder = os.path.dirname(path)
    if not os.path.isdir(folder):
        os.mkdir(folder)
    temporary = os.path.join(folder, uuid.uuid4().hex)  # if this process dies, it is deleted as an old entry is
    with open(temporary, "wb") as file:
        file.write(data)
    os.rename(temporary, path)
    entries = [(os.path.join(folder, name), os.stat(os.path.join(folder, name))) for name in os.listdir(folder)]
    held = 0
    for count, (entry, state) in enumerate(sorted(entries, key=lambda each: -each[1].st_mtime)):
        held += state.st_size
        if held > _MOST_BYTES or count >= _MOST_ENTRIES:
            os.remove(entry)


def _load(path: str, fgraph: FunctionGraph, loans: Loans) -> Any:
    """Build an entry's graph on the inputs of `fgraph`. Its checksum is zlib's."""
    ops: Dict[int, Any] = {}

    def original(stand_in: Any) -> Any:
        kind, parts = stand_in
        if kind != "op":
            return loans.all[parts] if kind == "loan" else loans.view(*parts)
        if id(parts) not in ops:
            ops[id(parts)] = tables.op_of(parts, loans), parts
        return ops[id(parts)][0]

    with open(path, "rb") as file:
        unpickler = pickle.Unpickler(io.BytesIO(zlib.decompress(file.read())))
    unpickler.persistent_load = original
    key, (rows, outputs), extras = unpickler.load()
    if key != os.path.basename(path) or [rows[each][1] for each in outputs] != [each.type for each in fgraph.outputs]:
        raise Unvouched("the entry is another graph's")
    with _attempt("touch"):
        os.utime(path, None)
    return tables.variables_of(rows, loans, fgraph.inputs), outputs, extras


def _install(fgraph: FunctionGraph, variables: List[Any], outputs: List[int], extras: Any) -> None:
    readers, works_in_place, moved_ops = extras
    for position, number in enumerate(outputs):
        fgraph.change_input("output", position, variables[number], reason=FOLDER)
    for variable, order in zip(variables, readers):
        ranks = {variables[number].owner: rank for rank, number in enumerate(order)}
        variable.clients.sort(key=lambda client: ranks.get(client[0], -1))
    if works_in_place:
        fgraph.attach_feature(sys.modules["theano"].gof.DestroyHandler())
    if moved_ops is not None:
        fgraph.moved_ops = moved_ops
