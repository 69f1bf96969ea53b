"""Place a graph as a CUDA GPU would, by running Theano's own optimiser against a stand-in. Nothing is linked."""

import logging
import sys
from typing import Any, Dict, List, Optional, Tuple

import theano

from ..backends import compiler_turns, graphs, passes
from ..graph.origins import Source, source_of
from ..graph.walk import Node, rebuilt, walk
from ..rewrites import table
from ..support.patching import filter_log
from . import fake_backend, fake_pygpu, folding, shared_indices


class PassFailed(Exception):
    """Theano logs a failed pass and leaves its op on the CPU, which would read as a fallback."""


class _Captured(Exception):
    pass


def signature(args: Tuple[Any, ...], kwargs: Dict[str, Any]) -> Source:
    """What `theano.function(*args, **kwargs)` would compile: inputs with their updates, outputs and mode."""

    class CapturingMode:
        @staticmethod
        def function_maker(inputs: Any, outputs: Any, *rest: Any, **options: Any) -> None:
            raise _Captured(inputs, outputs)

    mode = args[2] if len(args) > 2 else kwargs.get("mode")
    if len(args) > 2:
        args = args[:2] + (CapturingMode,) + args[3:]
    else:
        kwargs = dict(kwargs, mode=CapturingMode)
    try:
        theano.function(*args, **dict(kwargs, profile=False))
    except _Captured as captured:
        inputs, outputs = captured.args
    source = source_of(inputs, outputs, mode)
    theano.compile.function_module.std_fgraph(inputs, source.outputs, True)  # a missing input is the caller's error
    return source


def place(source: Source, has_cudnn: bool, moves: bool) -> Tuple[List[Node], bool]:
    """The predicted nodes, and whether the mode has the GPU's passes at all."""
    failures: List[str] = []

    def is_harmless(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            failures.append(f"{record.getMessage().strip()}: {sys.exc_info()[1]!r}")
        return record.levelno < logging.ERROR

    with compiler_turns.own_compile() as patches:
        fake_backend.install(patches, [], lambda: has_cudnn)
        fake_pygpu.offer(patches)  # to gpuguard's own passes
        folding.in_python(patches)
        if passes.are_newest():
            shared_indices.build_as_on_gpu(patches)
        if moves:
            table.add_moves(patches)
        patches.set(vars(type(theano.config))["compute_test_value"], "val", "off")  # the stand-in has no values
        # These raise at a legacy convolution that no repair has lifted. On the host, it gets a finding with its line.
        for database in (theano.gpuarray.opt.gpu_optimizer, theano.gpuarray.opt.gpu_optimizer2):
            if "local_gpua_error_convop" in database._names:
                passes.disable(patches, database["local_gpua_error_convop"])
        filter_log(patches, "theano.gof.opt", is_harmless)
        passes.select(patches, on_gpu=True)
        inputs, outputs = _with_parameters_on_gpu(source.inputs, source.outputs)
        nodes = folding.without_foldable(walk(_optimised(inputs, outputs, source.mode), _inner_graph))
        if failures:
            raise PassFailed(failures[0])
        return nodes, passes.are_selected(source.mode)


def _optimised(inputs: List[Any], outputs: List[Any], mode: Any) -> Any:
    unlinked = theano.Mode(linker="py", optimizer=theano.compile.mode.get_mode(mode).optimizer)
    return theano.FunctionMaker(inputs, outputs, unlinked, accept_inplace=True, on_unused_input="ignore").fgraph


def _inner_graph(op: Any) -> Any:
    source = graphs.inner_source(op)
    return source and _optimised([theano.In(variable) for variable in source[0]], source[1], source[2])


def _with_parameters_on_gpu(inputs: List[Any], outputs: List[Any]) -> Tuple[List[Any], List[Any]]:
    """The graph as the program would have built it, had `theano.shared` put its arrays on the GPU."""
    backend = theano.gpuarray
    on_gpu, replaced = {}, {spec.variable: spec.variable for spec in inputs}  # an input may be an intermediate variable
    for spec in inputs:
        variable = spec.variable
        is_shared_array = spec.shared and isinstance(variable.type, theano.tensor.TensorType)
        if is_shared_array and backend.type.move_to_gpu(variable):
            on_gpu[variable] = backend.GpuArrayType(variable.dtype, variable.broadcastable)(variable.name)
            replaced[variable] = backend.basic_ops.host_from_gpu(on_gpu[variable])
    results = [spec.variable for spec in outputs] + [spec.update for spec in inputs if spec.update is not None]
    replaced = rebuilt(results, replaced)

    def moved(spec: Any) -> Any:
        update: Optional[Any] = replaced.get(spec.update, spec.update)
        if spec.variable in on_gpu and update is not None:
            update = backend.basic_ops.GpuFromHost(None)(update)
        return theano.In(
            on_gpu.get(spec.variable, spec.variable), update=update, mutable=spec.mutable, borrow=spec.borrow
        )

    return (
        [moved(spec) for spec in inputs],
        [theano.Out(replaced.get(spec.variable, spec.variable), spec.borrow) for spec in outputs],
    )
