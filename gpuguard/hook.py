"""Guard every function that the user compiles. `Function.__init__` is the one point that all routes pass."""

import os
import sys
from typing import Any, Callable, List, Optional

from . import frames, policy, settings, theanos
from .errors import CompileError
from .findings import ERROR, Finding, Report
from .graph import checking, lines, presence
from .graph.checking import Origin, Source, origins, own_compiles
from .graph.walk import in_order
from .patching import wrap
from .runtime import progress
from .startup.state import state

__tracebackhide__ = True  # pytest shows the user's frames, not these

# Theano's files that only pass a compile on. A call from any other file of Theano's is internal.
_MACHINERY = (
    "function_module.py",
    "function.py",
    "pfunc.py",
    "debugmode.py",
    "graph.py",
    "pkl_utils.py",
    "configparser.py",
)

# Told of each guarded function, and whether it is a library's `Variable.eval`.
listeners: List[Callable[[Any, bool], None]] = []


def refuse_call(report: Report, returns_nothing: bool) -> None:
    """What a call of a function that cannot run on the CPU does. `gpuguard run` replaces it."""
    raise policy.error_for(report, report.findings[0])


def install(theano: Any) -> None:
    module = theano.compile.function_module
    wrap(module.FunctionMaker, "__init__", _optimise)
    wrap(module.FunctionMaker, "create", _link)
    wrap(module.Function, "__init__", _finish)
    lines.keep_traces(theano)


def _route() -> Optional[List[Any]]:
    """The frames from this compile out to the code that asked for it, or None if Theano itself did."""
    if own_compiles.depth or not state.is_loaded:
        return None
    route = []
    for frame in frames.outwards(sys._getframe()):
        file = frame.f_code.co_filename
        route.append(frame)
        if frames.in_package(file, "theano"):
            if os.path.basename(file) not in _MACHINERY:
                return None
        elif not frames.in_package(file, "gpuguard"):
            break
    return route


def _optimise(optimise: Callable[..., None], maker: Any, *args: Any, **kwargs: Any) -> None:
    if own_compiles.depth:
        return optimise(maker, *args, **kwargs)
    options = settings.current()
    guarded = options.level != "off" and _route() is not None
    if guarded and not checking.predicts(options):
        state.require_gpu(options)  # before minutes of compiling, not after
    with checking.compiling, progress.shown("optimising", guarded):
        optimise(maker, *args, **kwargs)
    if state.skips_cudnn_convolutions:
        _refuse_cudnn_convolutions(maker.fgraph)
    if presence.needs_real_gpu(maker):
        maker.linker = presence.Unlinked(maker.fgraph, _refusal(maker))


def _link(link: Callable[..., Any], maker: Any, *args: Any, **kwargs: Any) -> Any:
    guarded = settings.current().level != "off" and _route() is not None
    with checking.compiling, progress.shown("compiling", guarded):
        return link(maker, *args, **kwargs)


def _finish(initialise: Callable[..., None], function: Any, *args: Any, **kwargs: Any) -> None:
    initialise(function, *args, **kwargs)
    route = _route()
    if route is None:
        function.maker.fgraph.is_theanos_own = True  # a plain flag, on the part that every Theano pickles whole
    if route is None or _is_inner_function(function.maker):
        return
    options = settings.current()
    predicts = checking.predicts(options)
    origin = origins[function] = _origin(function, route, options if predicts else None)
    if options.level != "off":
        if predicts or state.require_gpu(options):
            report = checking.report_on(function, options)
            progress.clear()
            policy.enforce(report, options)
        if options.nans and not isinstance(function.maker.linker, presence.Unlinked):
            from .runtime import nans

            nans.watch(function, origin, options)
    is_eval = any(frame.f_code.co_name == "eval" for frame in route)
    for listener in listeners:
        listener(function, is_eval and frames.owner(route[-1].f_code.co_filename) != frames.USER)


def _origin(function: Any, route: List[Any], predicted_with: Optional[settings.Settings]) -> Origin:
    maker, place = function.maker, frames.caller()
    source = Source(maker.inputs, maker.outputs, maker.mode)
    for frame in route[:-1]:
        if frame.f_code.co_name == "copy":  # a copy starts from the optimised graph, which cannot be placed again
            source = checking.origin_of(frame.f_locals["self"]).source
            if frame.f_locals["delete_updates"]:
                inputs = [sys.modules["theano"].In(spec.variable, shared=spec.shared) for spec in source.inputs]
                source = source._replace(inputs=inputs)
    if function.name and frames.in_package(function.name, "gpuguard"):  # Theano named it after our wrapper
        function.name = f"{place.file}:{place.line}"
    return Origin(checking.name_of(function.name, place), place, source, predicted_with)


def _is_inner_function(maker: Any) -> bool:
    """Unpickling rebuilds these with no frame of Theano's above them. They are judged with their outer function."""
    return hasattr(maker.fgraph, "is_theanos_own") or any(
        type(feature).__name__ == "NoOutputFromInplace" for feature in maker.fgraph._features
    )


def _refuse_cudnn_convolutions(fgraph: Any) -> None:
    pending = list(fgraph.apply_nodes)
    while pending:
        node = pending.pop()
        if theanos.is_loop(node.op):
            pending += in_order(node.op.outputs)
        elif type(node.op).__name__ in checking.CUDNN_CONVOLUTIONS:
            policy.fail(CompileError(Report([checking.cudnn_convolution(node, ERROR, state.cudnn_in_words())])))


def _refusal(maker: Any) -> Callable[[], None]:
    place, returns_nothing = frames.caller(), not maker.outputs
    ops = sorted(
        {
            type(node.op).__name__
            for node in maker.fgraph.apply_nodes
            if any(theanos.is_gpu_type(output.type) for output in node.outputs)
        }
    )
    finding = Finding(
        "gpu-only",
        ERROR,
        "this function's placement was predicted, but it cannot run on the CPU",
        "the program builds GPU ops by name: " + ", ".join(ops),
        "to call it, run on a GPU without `predict`",
        at=place,
    )
    return lambda: refuse_call(Report([finding], predicted=True), returns_nothing)
