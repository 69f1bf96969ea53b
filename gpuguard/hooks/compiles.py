"""Guard every function that the user compiles. `Function.__init__` is the one point that all routes pass."""

import contextlib
import os
import sys
import threading
import weakref
from typing import Any, Callable, Dict, Iterator, List, Optional, Tuple

from ..backends import compiler_turns, devices, graphs, passes
from ..diagnosis import this_process
from ..findings import Report, unchecked
from ..graph import observation, origins, source_lines
from ..policy import enforcement, settings, start_record
from ..policy.settings import Settings
from ..prediction import pretence, shared_indices
from ..prediction.unlinked import Unlinked
from ..repairs import cudnn_convolutions
from ..rewrites import table
from ..support import frames
from ..support.patching import Patches, wrap
from . import forks, progress

__tracebackhide__ = True  # pytest shows the user's frames, not these

# Theano's files that only pass a compile on. A call from any other file of Theano's is internal.
_MACHINERY = ("function_module", "function", "pfunc", "debugmode", "graph", "pkl_utils", "configparser")

# Told of each guarded function, and whether it is a library's `Variable.eval`.
listeners: List[Callable[[Any, bool], None]] = []
_being_copied: Dict[threading.Thread, origins.Source] = {}
_judged_early: Any = weakref.WeakKeyDictionary()  # the makers of functions that have had their verdict


def install(theano: Any) -> None:
    module = theano.compile.function_module
    wrap(module.FunctionMaker, "__init__", _optimise)
    wrap(module.FunctionMaker, "create", _link)
    wrap(module.Function, "__init__", _finish)
    wrap(module.Function, "copy", _copy)
    source_lines.keep_traces(theano)
    if passes.are_newest() and not devices.started():
        shared_indices.mark(theano)


def report_on(function: Any, options: Settings) -> Report:
    """A bug in this analysis must not end a training run, so it becomes a finding."""
    origin, backend = origins.of(function), devices.started()
    if pretence.predicts(options) or backend is None:
        from ..prediction import reports

        return reports.predict(origin, options)
    try:
        report = observation.observe(function, backend, options).report
        report.findings += enforcement.unaccepted(cudnn_convolutions.slow_path(report.gpu_ops), options)
        return report
    except Exception as error:
        return Report([unchecked(f"`{origin.name}`", error)], checked=False, function=origin.name)


def _route() -> Optional[List[Any]]:
    """The frames from this compile out to the code that asked for it, or None if Theano itself did."""
    if compiler_turns.is_own_compile():
        return None
    route = []
    for frame in frames.outwards(sys._getframe()):
        file = frame.f_code.co_filename
        route.append(frame)
        if frames.in_package(file, "theano"):
            if os.path.splitext(os.path.basename(file))[0] not in _MACHINERY:
                return None
        elif not frames.in_package(file, "gpuguard"):
            break
    return route


def _can_be_judged(options: Settings) -> bool:
    """If Theano is not on a GPU and nothing is predicted, raise or warn as the level says."""
    start = start_record.read()
    if pretence.predicts(options):
        return True
    if devices.started():
        forks.check()
        return True
    enforcement.enforce_start(start.failure or start.cpu_reason or this_process.why_on_cpu(), options, start.cause)
    return False


@contextlib.contextmanager
def _compiling(activity: str, is_guarded: bool, options: Settings) -> Iterator[None]:
    with compiler_turns.turn(), progress.shown(activity, is_guarded), Patches() as patches:
        if options.move and devices.started():
            table.add_moves(patches)
        yield


def _optimise(optimise: Callable[..., None], maker: Any, *args: Any, **kwargs: Any) -> None:
    if compiler_turns.is_own_compile():
        return optimise(maker, *args, **kwargs)
    options = settings.current()
    route = None if options.level == "off" else _route()
    # Both before minutes of compiling, not after.
    if route and _can_be_judged(options) and pretence.predicts(options):
        _judged_early[maker] = _predict_early(route, options, args, kwargs.get("name"))
    with _compiling("optimising", bool(route), options):
        optimise(maker, *args, **kwargs)
    if pretence.is_on() and graphs.has_gpu_variables(maker.fgraph):
        maker.linker = Unlinked(maker.fgraph)


def _predict_early(route: List[Any], options: Settings, args: Tuple[Any, ...], name: Optional[str]) -> bool:
    """Whether it gave the verdict. If the graph cannot be placed, Theano may have a better word."""
    from ..prediction import reports

    if not any(frame.f_code.co_name == "orig_function" for frame in route):  # it puts the arguments in order
        return False
    source, place = origins.source_of(*args[:3]), frames.caller()
    with progress.shown("predicting"):
        report = reports.predict(origins.Origin(origins.name_of(name, place), place, source, options), options)
    if report.checked:
        enforcement.enforce(report, options)
    return report.checked


def _link(link: Callable[..., Any], maker: Any, *args: Any, **kwargs: Any) -> Any:
    options = settings.current()
    with _compiling("compiling", options.level != "off" and _route() is not None, options):
        return link(maker, *args, **kwargs)


def _copy(copy: Callable[..., Any], function: Any, *args: Any, **kwargs: Any) -> Any:
    """A copy starts from the optimised graph, which cannot be placed again, so it takes the original's source."""
    source = origins.of(function).source
    if args[2] if len(args) > 2 else kwargs.get("delete_updates"):
        inputs = [sys.modules["theano"].In(spec.variable, shared=spec.shared) for spec in source.inputs]
        source = source._replace(inputs=inputs)
    with Patches() as patches:
        patches.set_item(_being_copied, threading.current_thread(), source)
        return copy(function, *args, **kwargs)


def _finish(initialise: Callable[..., None], function: Any, *args: Any, **kwargs: Any) -> None:
    initialise(function, *args, **kwargs)
    route, maker = _route(), function.maker
    if route is None:
        maker.fgraph.is_theanos_own = True  # a plain flag, on the part that every Theano pickles whole
    if route is None or _is_inner_function(maker):
        return
    options, place = settings.current(), frames.caller()
    if function.name and frames.in_package(function.name, "gpuguard"):  # Theano named it after our wrapper
        function.name = f"{place.file}:{place.line}"
    source = _being_copied.get(threading.current_thread()) or origins.Source(maker.inputs, maker.outputs, maker.mode)
    name, predicted_with = origins.name_of(function.name, place), options if pretence.predicts(options) else None
    origins.remember(function, origins.Origin(name, place, source, predicted_with))
    if options.level != "off":
        if not _judged_early.pop(maker, False) and _can_be_judged(options):
            report = report_on(function, options)
            progress.clear()
            enforcement.enforce(report, options)
        if options.nans and not isinstance(maker.linker, Unlinked):
            from ..debug import nans

            nans.watch(function, origins.of(function), options)
    is_eval = any(frame.f_code.co_name == "eval" for frame in route)
    for listener in listeners:
        listener(function, is_eval and frames.owner(route[-1].f_code.co_filename) != frames.USER)


def _is_inner_function(maker: Any) -> bool:
    """Unpickling rebuilds these with no frame of Theano's above them. They are judged with their outer function."""
    features = [type(feature).__name__ for feature in maker.fgraph._features]
    return hasattr(maker.fgraph, "is_theanos_own") or "NoOutputFromInplace" in features
