"""The key of an optimised graph: a digest of all that can change the optimiser's result."""

import copy
import functools
import hashlib
import os
import sys
import types
from typing import Any, Dict, List

import numpy

from ... import devices, settings
from ...machine import cudnn
from ...support import FunctionGraph, patches
from ...support.portable import STRING_TYPES, source_path, utf8
from . import tables
from .tables import Loans, Unvouched

MOST_CONSTANT_BYTES = 32 << 20
_PLAIN = {type(None), bool, int, type(1 << 64), float, complex, bytes, type(Ellipsis)} | set(STRING_TYPES)
_VOUCHED = {"theano", "gpuguard", "numpy", "builtins", "__builtin__", "six", "collections", "_abcoll"}
# Counters, caches of other fields, and hashes, which differ from process to process.
_IGNORED = set(
    """_optimizer_idx applied_true node_created process_count time_opts track_map warned _hash _hash_inner_graph
    gpu_hash _c_code nodenames _n_scalar_op_calls __doc__""".split()
)
_SINGLE_PASSES = ("FromFunctionLocalOptimizer", "PatternSub")  # there are hundreds, and they seldom change
_passes: Dict[Any, Any] = {}  # each -> the fields that it had, and its text
_sources: List[str] = []  # the digest of Theano's and gpuguard's files, once it is known


def key_of(fgraph: FunctionGraph, optimizer: Any, loans: Loans) -> str:
    """Digest the graph, the optimiser and the process. `loans` gains what an entry will borrow."""
    if sys.modules["theano"].config.cxx:  # opening it imports ops, and so adds passes: do that on a hit as on a miss
        sys.modules["theano.gof.cc"].get_module_cache()
    digest = Digest(loans)
    (supervisor,) = [each for each in fgraph._features if hasattr(each, "protected")]
    protected = set(supervisor.protected)
    # `get_vector_length` reads the value of a shared vector on the host.
    lengths = [len(each.container.data) for each in fgraph.inputs if _is_shared_vector(each)]
    graph = tables.table_of(fgraph.inputs, fgraph.outputs, loans)
    parts = [
        graph,
        [each in protected for each in fgraph.inputs],
        fgraph.update_mapping,
        lengths,
        optimizer,
        _process(),
    ]
    text = digest.of(parts)
    # A move notes its line in the graph, as text.
    return _hashed(text + repr([each for each in loans.all if isinstance(each, list) and settings.current().move]))


def _is_shared_vector(x: Any) -> bool:
    return isinstance(x, sys.modules["theano"].tensor.sharedvar.TensorSharedVariable) and x.ndim == 1


def _process() -> List[Any]:
    theano, options = sys.modules["theano"], settings.current()
    flags = {each.fullname: each.__get__(True, None) for each in theano.configparser._config_var_list}
    flags["device"] = flags["device"].rstrip("0123456789")  # two cards of one kind get the same graph
    versions = [getattr(sys.modules.get(each), "__version__", None) for each in ("theano", "numpy", "scipy", "pygpu")]
    facts = [flags, versions, sys.version, _digest_of_sources(), options.tf32, options.move]
    facts.append([each.name for each in patches.registry if each.changes and each.kind in patches.REPAIRS])
    if devices.started():
        backend = theano.gpuarray
        for name in sorted(backend.type.list_contexts(), key=str):
            context = backend.get_context(name)
            facts += [name, context.kind, context.bin_id, backend.dnn.dnn_available(name)]
        facts += [cudnn.loaded(), backend.linalg.cusolver_available, backend.linalg.cublas_available]
    return facts


def _digest_of_sources() -> str:
    """Digest each source file's size and time, since a checkout changes while its version does not."""
    if not _sources:
        files = []
        for package in ("theano", "gpuguard"):
            for folder, inner, names in os.walk(os.path.dirname(source_path(sys.modules[package].__file__ or ""))):
                inner[:] = [each for each in inner if each not in ("tests", "__pycache__")]
                files += [os.path.join(folder, each) for each in names if not each.endswith(".pyc")]
        states = [(path, os.lstat(path)) for path in sorted(files)]
        _sources.append(_hashed(repr([(path, state.st_size, state.st_mtime) for path, state in states])))
    return _sources[0]


def _hashed(text: str) -> str:
    return hashlib.sha256(utf8(text)).hexdigest()


class Digest:
    """Describes objects by their contents, and raises `Unvouched` for any whose code is not Theano's or gpuguard's."""

    def __init__(self, loans: Loans) -> None:
        self._loans, self._constant_bytes = loans, 0
        self._known: Dict[int, List[Any]] = {}  # each text is kept beside its object, so that no `id` is used again

    def of(self, x: Any) -> str:
        kind = type(x)
        if kind in _PLAIN:
            return repr(x)
        if kind is list or kind is tuple:
            return "[%s]" % ",".join([self.of(each) for each in x])
        if kind is dict:
            return "{%s}" % ",".join(sorted([self.of(key) + ":" + self.of(value) for key, value in x.items()]))
        if kind.__name__ in _SINGLE_PASSES and x in _passes and _passes[x][0] == vars(x):
            return _passes[x][1]
        if id(x) not in self._known:
            self._known[id(x)] = ["a cycle", x]
            self._known[id(x)][0] = _hashed(self.of(self._contents(x)))[:32]
            if kind.__name__ in _SINGLE_PASSES:
                _passes[x] = dict(vars(x)), self._known[id(x)][0]
        return self._known[id(x)][0]

    def _contents(self, x: Any) -> Any:
        kind = getattr(x, "__class__", type(x))  # Python 2 has old-style classes
        if isinstance(x, types.FunctionType):
            cells = [cell.cell_contents for cell in x.__closure__ or ()]
            return _home_of(x), x.__code__.co_name, x.__code__.co_firstlineno, x.__defaults__, cells
        if hasattr(x, "__bases__"):
            return _vouched_class(x), [each for each in x.__bases__ if each is not object]
        if isinstance(x, (numpy.ndarray, numpy.generic)) or kind.__name__ == "GpuArray":
            is_lent = kind is numpy.ndarray and x.ndim
            return kind.__name__, self._array(x), is_lent and (self._loans.number(x), x.strides)
        if isinstance(x, sys.modules["theano"].Type) and x != copy.copy(x):
            return kind, vars(x), self._loans.number(x)
        if isinstance(x, (numpy.dtype, numpy.ufunc, slice)):
            return (x.start, x.stop, x.step) if kind is slice else repr(x)
        if isinstance(x, types.ModuleType):
            return _vouch(x.__name__)
        if isinstance(x, types.MethodType):
            return x.__func__, x.__self__
        if isinstance(x, functools.partial):
            return x.func, x.args, x.keywords
        if isinstance(x, (set, frozenset)) or kind.__name__ == "OrderedSet":
            return sorted(map(self.of, x))
        if isinstance(x, dict) and kind.__module__ == "collections":
            return dict(x.items())
        if isinstance(x, sys.modules["theano"].Constant):
            return kind, x.type, x.data
        if isinstance(x, sys.modules["theano"].Variable) or not hasattr(x, "__dict__"):
            raise Unvouched(kind.__name__)
        if tables.has_body(x):
            _, fields, count, body = tables.parts_of(x, self._loans)
            return kind, _relevant(fields), count, body
        if kind.__name__ == "AddFeatureOptimizer":  # its name holds its address
            return kind, x.feature
        state = x.__getstate__() if hasattr(x, "__getstate__") else vars(x)
        return kind, _relevant(state), list(x) if isinstance(x, (list, tuple)) else None

    def _array(self, x: Any) -> Any:
        self._constant_bytes += x.size * x.dtype.itemsize
        if self._constant_bytes > MOST_CONSTANT_BYTES or x.dtype.hasobject:
            raise Unvouched("constants that are too large, or are objects")
        return str(x.dtype), x.shape, hashlib.sha256(numpy.asarray(x).tobytes()).hexdigest()


def _relevant(state: Any) -> Any:
    if type(state) is not dict:
        return state
    # A scan gains an empty `destroy_map` when it is first printed or compared.
    kept = {name: value for name, value in state.items() if name not in _IGNORED and (name != "destroy_map" or value)}
    return dict(kept, info=_relevant(dict(kept["info"]))) if "info" in kept else kept


def _vouched_class(kind: type) -> str:
    """Name a class, unless the program has defined it or has replaced one of its methods."""
    for member in vars(kind).values():
        function = getattr(member, "__func__", member)
        if isinstance(function, types.FunctionType):
            _home_of(function)
    return _vouch(kind.__module__) + "." + kind.__name__


def _home_of(function: Any) -> str:
    """`functools.wraps` forges `__module__`, so that counts only for code that NumPy has generated."""
    return _vouch(function.__globals__.get("__name__") or function.__module__ or "")


def _vouch(module: str) -> str:
    if module.partition(".")[0] not in _VOUCHED:
        raise Unvouched(module)
    return module
