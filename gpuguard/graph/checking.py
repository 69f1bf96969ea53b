"""The report on a function: observed on the device, or predicted."""

import re
import sys
import threading
import weakref
from typing import Any, List, NamedTuple, Optional

from .. import frames, policy, theanos
from ..findings import WARNING, Finding, Report, unchecked
from ..frames import Place
from ..render.text import short_path
from ..settings import WITHOUT_GPU, Settings
from ..startup.state import state
from . import presence
from .causes import Target
from .judge import Judgement
from .walk import Node, every_node, walk, without_collections

CUDNN_CONVOLUTIONS = ("GpuDnnConv", "GpuDnnConvGradW", "GpuDnnConvGradI")


class Source(NamedTuple):
    """A function's graph before it was optimised."""

    inputs: List[Any]
    outputs: List[Any]
    mode: Any


class Origin(NamedTuple):
    name: str
    place: Optional[Place]
    source: Source
    predicted_with: Optional[Settings]


class _Own(threading.local):
    """Within the block, compiles are gpuguard's own and are not guarded."""

    depth = 0

    def __enter__(self) -> None:
        compiling.acquire()
        self.depth += 1

    def __exit__(self, *error: Any) -> None:
        self.depth -= 1
        compiling.release()


# A compile and a prediction both change Theano's global state, so threads take turns.
compiling = threading.RLock()
own_compiles = _Own()
# Kept beside the functions, not on them, so that their pickles never need gpuguard.
origins: Any = weakref.WeakKeyDictionary()


def name_of(given: Optional[str], place: Optional[Place]) -> str:
    """The name that the user gave, else the one assigned on that line, else the line."""
    if given and not re.search(r":\d+( copy)?$", given):
        return given
    if place is None:
        return given or "function"
    assigned = re.match(r"([\w.]+)\s*=\s*[\w.]*function\(", place.source)
    return assigned.group(1) if assigned else f"{short_path(place.file)}:{place.line}"


def origin_of(function: Any) -> Origin:
    maker = function.maker
    return origins.get(function) or Origin(
        name_of(function.name, None), None, Source(maker.inputs, maker.outputs, maker.mode), None
    )


def predicts(options: Settings) -> bool:
    return state.backend() is None if options.predict == WITHOUT_GPU else bool(options.predict)


def report_on(function: Any, options: Settings) -> Report:
    """A bug in this analysis must not end a training run, so it becomes a finding."""
    origin = origin_of(function)
    if predicts(options):
        return predicted_report(origin, options)
    try:
        return observe(function, options).report
    except Exception as error:
        return Report([unchecked(f"`{origin.name}`", error)], checked=False, function=origin.name)


def observe(function: Any, options: Settings) -> Judgement:
    backend = state.backend()
    assert backend is not None
    origin, maker = origin_of(function), function.maker
    is_opencl = "opencl" in backend.device
    target = Target(
        backend.name,
        f"{backend.device}, {backend.model}",
        predicted=False,
        opencl=is_opencl,
        cudnn=bool(theanos.cudnn_version()) and not is_opencl,
        fastmath=theanos.uses_fastmath(),
    )
    with without_collections():
        nodes = walk(maker.fgraph)
        moved = any(output.on_gpu and node.op != "GpuFromHost" for node in nodes for output in node.outputs)
        return Judgement(
            nodes,
            target,
            options.allow,
            name=origin.name,
            compiled_at=origin.place,
            runs_c=_runs_c(maker.linker),
            has_gpu_passes=moved or theanos.selects_gpu_passes(maker.mode),
        )


def predicted_report(origin: Origin, options: Settings) -> Report:
    obstacle = state.unpredictable()
    if obstacle:
        return Report([obstacle], checked=False, predicted=True, function=origin.name)
    from . import prediction

    cudnn = presence.cudnn_was_asked_for if options.cudnn is None else options.cudnn
    device = f"predicted for a CUDA GPU {'with' if cudnn else 'without'} cuDNN"
    target = Target(theanos.NEW, device, predicted=True, cudnn=cudnn, opencl=False, fastmath=False)
    try:
        with own_compiles:
            nodes, has_gpu_passes = prediction.place(
                origin.source.inputs, origin.source.outputs, origin.source.mode, cudnn
            )
        report = Judgement(
            nodes,
            target,
            options.allow,
            name=origin.name,
            compiled_at=origin.place,
            runs_c=_would_run_c(origin.source.mode),
            has_gpu_passes=has_gpu_passes,
        ).report
    except Exception as error:
        return Report(
            [unchecked(f"`{origin.name}`", error)], checked=False, predicted=True, function=origin.name, device=device
        )
    report.findings += policy.unaccepted(_convolutions_by_name(nodes), options)
    return report


def cudnn_convolution(node: Any, severity: str, which_cudnn: str) -> Finding:
    from . import lines

    place = lines.of_node(node) or frames.caller()
    op = type(node.op).__name__
    return Finding(
        "cudnn-convolution",
        severity,
        f"{op} is built by name, and does not compile against {which_cudnn}",
        "cuDNN 8 removed functions that Theano's cuDNN convolutions call",
        "use `theano.tensor.nnet.conv2d` in place of `dnn_conv`, and `lasagne.layers.Conv2DLayer` in place "
        "of `Conv2DDNNLayer`, with the same `flip_filters`; they run on the GPU through cuBLAS",
        op=op,
        at=place,
    )


def _convolutions_by_name(nodes: List[Node]) -> List[Finding]:
    named = [node for node in every_node(nodes) if node.op in CUDNN_CONVOLUTIONS]
    return [cudnn_convolution(node.source, WARNING, "cuDNN 8 or newer") for node in named[:1]]


def _runs_c(linker: Any) -> bool:
    return type(linker).__name__ != "PerformLinker" and getattr(linker, "c_thunks", True) is not False


def _would_run_c(mode: Any) -> bool:
    theano = sys.modules["theano"]
    mode = theano.compile.mode.get_mode(mode)
    if theano.config.cxx or type(mode.linker).__name__ == "PerformLinker":
        return _runs_c(mode.linker)
    return mode is not theano.compile.mode.FAST_COMPILE  # with no compiler here, every linker looks like Python's
