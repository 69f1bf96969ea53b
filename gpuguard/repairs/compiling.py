"""Build a function's missing C modules on every core.

Theano links as it always does, under its own lock. At the first module that it lacks, g++ is started on all that the
function needs, and each of Theano's own calls of g++ is then answered with the finished file. What has failed, or was
not foreseen, is left to that call, so errors and the cache's entries are Theano's own.
"""

import functools
import os
import shutil
import sys
import threading
from typing import Any, Callable, Dict, List, Optional, Set, Tuple

from ..backends import compiler_turns, graphs
from ..support import processes
from ..support.compat import utf8
from ..support.files import text_of
from ..support.patching import Patches, wrap

__tracebackhide__ = True  # pytest shows the user's frames, not these

_BYTES_FOR_A_COMPILER = 400 << 20
_LINK_NODE_BY_NODE = ("VM_Linker", "OpWiseCLinker")


class _Intercepted(BaseException):
    """Carries what was asked for out through Theano's `except Exception`."""


class _Build:
    """The modules of one function, and of the functions that are compiled while it is linked."""

    def __init__(self) -> None:
        self.owner = os.getpid(), threading.current_thread()
        self.maker: Any = None  # the innermost that is being linked
        self.loops: Dict[int, Any] = {}  # by a scan's `id`: what links its optimised body, until that is under way
        self.jobs: Any = None
        self.awaited_loop: Any = None
        self.awaits_command = False
        self._planned: Set[Any] = set()

    def plan(self, maker: Any) -> None:
        if maker not in self._planned:
            self._planned.add(maker)
            if type(maker.linker).__name__ in _LINK_NODE_BY_NODE and graphs.runs_c(maker.linker):
                self._plan_graph(maker.fgraph)

    def close(self) -> None:
        if self.jobs is not None:
            self.jobs.close()

    def _plan_graph(self, fgraph: Any) -> None:
        storage = {each: [getattr(each, "data", None)] for each in fgraph.variables}
        computed = {each: [each.owner is None] for each in storage}
        # Scans come last, so that their bodies are optimised while g++ works.
        nodes = sorted(fgraph.toposort(), key=lambda node: graphs.is_loop(node.op))
        if nodes and graphs.is_loop(nodes[-1].op):  # the C code of the loop itself takes longest of all
            self._attempt(self._plan_call, functools.partial(__import__, "theano.scan_module.scan_perform_ext"))
        for node in nodes:
            if graphs.is_loop(node.op):
                self._attempt(self._plan_loop, node, storage, computed)
            elif type(node.op).make_thunk == sys.modules["theano"].Op.make_thunk:
                self._attempt(self._plan_module, node, storage, computed)

    def _attempt(self, plan: Callable[..., None], *arguments: Any) -> None:
        try:
            plan(*arguments)
        except Exception:  # it has no C code, or Theano will meet the same fault and tell of it
            pass

    def _plan_loop(self, node: Any, storage: Dict[Any, Any], computed: Dict[Any, Any]) -> None:
        if id(node.op) not in self.loops and not graphs.inner_function(node.op):
            make_thunk = functools.partial(node.op.make_thunk, node, storage, computed, [])
            maker, self.loops[id(node.op)] = self._intercept("awaited_loop", node.op, make_thunk)
            self.plan(maker)

    def _plan_module(self, node: Any, storage: Dict[Any, Any], computed: Dict[Any, Any]) -> None:
        gof = sys.modules["theano.gof"]
        node.op.prepare_node(node, storage, computed, "c")
        linker = gof.CLinker().accept(gof.FunctionGraph(node.inputs, node.outputs), [])
        if linker.c_compiler() is gof.cmodule.GCC_compiler and not _is_cached(linker.cmodule_key(), linker):
            source, name = linker.get_src_code(), linker.get_dynamic_module().code_hash
            options = linker.header_dirs(), linker.lib_dirs(), linker.libraries(), linker.compile_args()
            folder = self._started_jobs().folder
            self._plan_call(functools.partial(linker.c_compiler().compile_str, name, source, folder, *options))

    def _plan_call(self, call: Callable[[], Any]) -> None:
        """Stop it as it would run g++, and run that as a job."""
        command = self._intercept("awaits_command", True, call)
        if command and _moved(command, "") not in self._started_jobs():
            folder = self.jobs.next_folder()
            shutil.copy(os.path.join(os.path.dirname(_output(command)), "mod.cpp"), folder)
            words = list(_moved(command, folder))
            words.remove("-g")  # Theano's own, which would describe a source file in this passing folder
            self.jobs.add(_moved(command, ""), words)

    def _started_jobs(self) -> Any:
        from ..machine import resources
        from ..support.jobs import Jobs

        if self.jobs is None:
            self.jobs = Jobs(resources.parallel_jobs(_BYTES_FOR_A_COMPILER))
        return self.jobs

    def _intercept(self, name: str, value: Any, call: Callable[[], Any]) -> Any:
        with Patches() as patches:
            patches.set(self, name, value)
            try:
                call()
            except _Intercepted as intercepted:
                return intercepted.args[0]


_builds: List[_Build] = []


def build_in_parallel() -> bool:
    if os.name != "posix" or not processes.which("xargs"):
        return False
    theano = sys.modules["theano"]
    wrap(theano.compile.FunctionMaker, "create", _link)
    wrap(theano.scan_module.scan_op.Scan, "make_thunk", _link_loop)
    wrap(theano.gof.cmodule.ModuleCache, "module_from_key", _plan_at_a_miss)
    wrap(theano.gof.cmodule, "output_subprocess_Popen", _run_compiler)
    return True


def progress() -> Tuple[int, int]:
    """How many modules are built, and how many were missing."""
    jobs = next((each.jobs for each in _builds[-1:] if each.owner[0] == os.getpid()), None)
    return (jobs.ended(), len(jobs)) if jobs else (0, 0)


def _current() -> Optional[_Build]:
    return next((each for each in _builds[-1:] if each.owner == (os.getpid(), threading.current_thread())), None)


def _link(link: Callable[..., Any], maker: Any, *args: Any, **kwargs: Any) -> Any:
    with compiler_turns.turn(), Patches() as patches:
        build = _current()
        if build is None:
            build = _Build()
            _builds.append(build)
            patches.on_undo(build.close)
            patches.on_undo(_builds.remove, build)
        if build.awaited_loop is not None and maker.name == build.awaited_loop.name:
            raise _Intercepted((maker, functools.partial(link, maker, *args, **kwargs)))
        patches.set(build, "maker", maker)
        return link(maker, *args, **kwargs)


def _link_loop(make_thunk: Callable[..., Any], op: Any, *args: Any, **kwargs: Any) -> Any:
    build = _current()
    if build:
        link, build.loops[id(op)] = build.loops.get(id(op)), None
        if link:
            op.fn = link()
    return make_thunk(op, *args, **kwargs)


def _plan_at_a_miss(load: Callable[..., Any], cache: Any, key: Any, lnk: Any = None, **options: Any) -> Any:
    build = _current()
    if build and build.jobs is None and not _is_cached(key, lnk):
        cache.refresh(cleanup=False)  # another process may have built it, or its op was not yet imported
    if build and not _is_cached(key, lnk):
        # Not the outer functions too: one of their ops may be half-way through making its cuDNN handle.
        build.plan(build.maker)
    return load(cache, key, lnk, **options)


def _is_cached(key: Any, linker: Any) -> bool:
    cache, cmodule = sys.modules["theano.gof.cc"].get_module_cache(), sys.modules["theano.gof.cmodule"]
    if key in cache.entry_from_key:
        return True
    return cmodule.get_module_hash(linker.get_src_code(), key) in cache.module_hash_to_key_data


def _run_compiler(run: Callable[..., Any], command: List[str], **options: Any) -> Any:
    build = _current()
    if build and build.awaits_command and "-shared" in command:
        raise _Intercepted(command)
    folder = build and build.jobs and "-shared" in command and build.jobs.wait_for(_moved(command, ""))
    if not folder:
        return run(command, **options)
    shutil.copy(os.path.join(folder, os.path.basename(_output(command))), _output(command))
    return b"", utf8(text_of(os.path.join(folder, "stderr"))), 0


def _output(command: List[str]) -> str:
    return command[command.index("-o") + 1]


def _moved(command: List[str], folder: str) -> Tuple[str, ...]:
    """With no folder it names the job, since the file that it builds is named by a hash of the source."""
    return tuple(word.replace(os.path.dirname(_output(command)), folder) for word in command)
