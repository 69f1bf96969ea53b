"""The patch registry: the one way in which gpuguard changes Theano, pygpu, NumPy or Lasagne.

A patch is a function under `@patch`. It is given a `Changes` and its targets, and makes every change through the
former, so that a patch which fails half-way is undone. One that changes nothing was not needed.
"""

import contextlib
import copy
import functools
import importlib
import logging
import os
import sys
import threading
import warnings
from typing import Any, Callable, Dict, Iterator, List, Optional, Sequence, Tuple

from . import Version, imports, version_tuple

__tracebackhide__ = True  # pytest shows the user's frames, not these

# The kinds. A hook serves the guard and a mock serves prediction; if either cannot apply, its exception is raised.
HOOK, MOCK, MOVE = "hook", "mock", "move"
REPAIRS = WRONG_NUMBER, FAILURE, SLOWNESS = "wrong number", "failure", "slowness"

# The moments that the guard announces. Any other text is a moment at which the patch's own module applies it.
BEFORE_THEANO = "before Theano is imported"
READING_FLAGS = "as Theano reads its flags"
THEANO_IMPORTED = "once Theano is imported"
ON_CPU = "once Theano is imported, with no GPU"
GPU_STARTED = "once the new backend has started"
GPU_OR_MOCK = "once the new backend has started, or is mocked"
COMPILING = "during a compile"
ON_IMPORT = "once its target's module is imported"

_OLDEST, _NEWEST = "0.8.2", "1.0.5"
registry: List["Patch"] = []
_awaiting_hooks: List["Patch"] = []  # not hooked at their declaration, when their own module is only half loaded
_process: Dict[str, Any] = {"releases": [], "options": None}
# One lock for each process, since a forked child would inherit a lock without the thread that holds it.
_locks: Dict[int, Any] = {}
_own_compiles: List[Tuple[threading.Thread, "Changes"]] = []


class Changes:
    """Changes that are undone together, last first."""

    def __init__(self) -> None:
        self._undo: List[Callable[[], Any]] = []

    def __len__(self) -> int:
        return len(self._undo)

    def __enter__(self) -> "Changes":
        return self

    def __exit__(self, *error: Any) -> None:
        self.undo()

    def undo(self) -> None:
        while self._undo:
            self._undo.pop()()

    def on_undo(self, action: Callable[..., Any], *arguments: Any) -> None:
        self._undo.append(functools.partial(action, *arguments))

    def set(self, owner: Any, name: str, value: Any) -> None:
        old = dict(vars(owner), __class__=type(owner))
        setattr(owner, name, value)
        self.on_undo(*((setattr, owner, name, old[name]) if name in old else (delattr, owner, name)))

    def set_item(self, mapping: Any, key: Any, value: Any) -> None:
        self.on_undo(*((mapping.__setitem__, key, mapping[key]) if key in mapping else (mapping.pop, key, None)))
        mapping[key] = value

    def wrap(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        """Route calls of `owner.name(...)` through `wrapper(original, ...)`."""
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        vars(wrapped)["__wrapped__"] = original  # Python 2 leaves it out
        self.set(owner, name, staticmethod(wrapped) if isinstance(vars(owner).get(name), staticmethod) else wrapped)

    def set_flag(self, config: Any, name: str, value: Any) -> None:
        """Set one of Theano's flags, even one that it would refuse to change."""
        self.set(vars(type(config))[name], "val", value)

    def add_pass(self, database: Any, name: str, optimizer: Any, position: float, *tags: str) -> None:
        """Add a pass to the optimiser. It runs wherever the GPU's passes do, unless a mode excludes its name."""
        if name not in database._names:
            by_tag = copy.copy(database.__db__)
            by_tag.update([(tag, members.copy()) for tag, members in by_tag.items()])
            self.set(database, "__db__", by_tag)
            self.set(database, "_names", set(database._names))
            self.set(database, "__position__", dict(database.__position__))
            database.register(name, optimizer, position, "fast_run", "fast_compile", "gpuarray", *tags)

    def disable_pass(self, local_optimizer: Any) -> None:
        """Turn a pass off in every mode. `optimizer_excluding` reaches only the default one."""
        self.set(local_optimizer, "transform", lambda *arguments: None)

    def filter_log(self, name: str, is_kept: Callable[[logging.LogRecord], bool]) -> None:
        log_filter: Any = logging.Filter()  # Python 2 takes no plain function
        log_filter.filter = is_kept
        logging.getLogger(name).addFilter(log_filter)
        self.on_undo(logging.getLogger(name).removeFilter, log_filter)

    def hide_warning(self, message: str, module: str = "") -> None:
        warnings.filterwarnings("ignore", message, module=module)
        self.on_undo(warnings.filterwarnings, "default", message, Warning, module)


class Patch:
    """One declared change, and what became of it in this process."""

    def __init__(self, function: Any, targets: str, when: str, kind: str, since: str, until: str, ops: str) -> None:
        self.function, self.when, self.kind, self.since, self.until = function, when, kind, since, until
        self.name = f"{function.__module__.partition('.')[2]}.{function.__name__}"
        self.what, _, self.why = " ".join((function.__doc__ or self.name).split()).rstrip(".").partition(". ")
        parts = [each.partition(":") for each in targets.split()]
        self.targets = [(module, name) for module, _, names in parts for name in names.split(",")]
        self.ops = set(ops.split() or [name for _, name in self.targets])
        self.changes = Changes()  # those that last
        self.failure = ""

    def is_wanted(self, options: Any) -> bool:
        return _process["options"].repairs if self.kind in REPAIRS else self.kind != MOVE or options.move

    def suits_this_theano(self) -> bool:
        return any(version_tuple(self.since) <= each <= version_tuple(self.until) for each in _process["releases"])

    def apply(self, scope: Optional[Changes] = None, **context: Any) -> None:
        """Apply it wholly or not at all: for the life of the process, or until the changes of `scope` are undone."""
        if self.changes or self.failure or not self.suits_this_theano():
            return
        changes, targets = Changes(), None
        try:
            targets = [_resolve(*each) for each in self.targets]
            self.function(changes, *targets, **context)
        except BaseException as error:
            changes.undo()
            if self.kind not in REPAIRS or not isinstance(error, Exception):
                raise
            if targets or version_tuple(self.since) <= min(_process["releases"]):  # else the target is yet to come
                self.failure = f"{type(error).__name__}: {error}"
        if scope is not None:
            scope.on_undo(changes.undo)
            return
        self.changes = changes
        if changes and self.kind in REPAIRS:
            logging.getLogger("gpuguard").info("note[repair]: %s\n  why:  %s", self.what, self.why)


def patch(
    targets: str, when: str, kind: str, since: str = _OLDEST, until: str = _NEWEST, ops: str = ""
) -> Callable[[Callable[..., None]], Patch]:
    """Declare a patch. Its docstring goes into the manual: one sentence on what it does, then the reason.

    `targets` are modules, or objects in them, as in `numpy theano.gpuarray.blas:GpuGemm,GpuGer`. `since` and `until`
    are its first and last release of Theano. `ops` names the classes whose results may be wrong without it, if those
    are not its targets.
    """

    def declare(function: Callable[..., None]) -> Patch:
        registry.append(Patch(function, targets, when, kind, since, until, ops))
        _awaiting_hooks.extend(registry[-1:] if when == ON_IMPORT else [])
        return registry[-1]

    return declare


def begin(releases: Sequence[Version], options: Any) -> None:
    """Record which releases the installed Theano may be, and the settings that it starts with."""
    _process.update(releases=releases, options=options)


def apply(moment: str, options: Any, scope: Optional[Changes] = None, **context: Any) -> None:
    """Apply the patches of this moment that the settings ask for, in the order of their declaration."""
    while _awaiting_hooks:
        _apply_on_import(_awaiting_hooks.pop(0))
    for each in [each for each in registry if each.when == moment and each.is_wanted(options)]:
        each.apply(scope, **context)


def _apply_on_import(declared: Patch) -> None:
    if declared.is_wanted(_process["options"]):
        imports.after(declared.targets[0][0], lambda module: declared.apply())


def _resolve(module: str, name: str) -> Any:
    found = sys.modules.get(module) or importlib.import_module(module)
    return functools.reduce(getattr, name.split("."), found) if name else found


@contextlib.contextmanager
def compile_lock() -> Iterator[None]:
    """Let one thread at a time compile or predict, since both change Theano's global state."""
    with _locks.setdefault(os.getpid(), threading.RLock()):
        while _own_compiles and not is_own_compile():  # left by a thread that did not survive a fork
            _own_compiles.pop()[1].undo()
        yield


@contextlib.contextmanager
def own_compile() -> Iterator[Changes]:
    """Mark the block's compiles as gpuguard's own, which are not guarded. The yielded changes end with the block."""
    with compile_lock():
        _own_compiles.append((threading.current_thread(), Changes()))
        try:
            ignore_test_values.apply(_own_compiles[-1][1])
            yield _own_compiles[-1][1]
        finally:
            _own_compiles[-1][1].undo()
            _own_compiles.pop()


def is_own_compile() -> bool:
    return any(thread is threading.current_thread() for thread, _ in _own_compiles[-1:])


@patch("theano:config", "during gpuguard's own compiles", HOOK)
def ignore_test_values(changes: Changes, config: Any) -> None:
    """`compute_test_value` is off. The variables that gpuguard makes have no test values."""
    changes.set_flag(config, "compute_test_value", "off")
