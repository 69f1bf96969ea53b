"""Check each call cheaply for NaNs and infinities, and search for where they began only after a failure."""

import sys
from typing import Any, Callable, Dict, NamedTuple, Optional, Set

import numpy

from .. import devices, enforcement, extras
from ..findings import ERROR, Finding, Report
from ..graph import source_lines, walk
from ..graph.placement import COPIES
from ..graph.source_lines import Origin
from ..graph.walk import Node, clone_graph, toposorted
from ..settings import Settings
from ..support import Apply, Function, FunctionGraph, Tensor, patches
from . import replay
from .gpu_arrays import all_finite

_CURE = "keep that op's operands in range (clip them, or add an epsilon), or lower the learning rate"


class _Culprit(NamedTuple):
    node: Optional[Apply]  # the first node to produce a bad value
    bad_input: Tensor  # or else the input that held one before the call


def _watch(options: Settings, function: Function, **unused: bool) -> None:
    if not options.nans or options.level == "off" or hasattr(function.maker.linker, "refusal"):
        return
    origin = source_lines.origin_of(function)
    returned = function.output_storage[: len(function.maker.outputs)]
    updated = [cell for spec, cell in zip(function.maker.inputs, function.input_storage) if spec.update is not None]
    progress = {"calls": 0, "has_warned": False}
    saved: replay.Snapshot = []

    def call(run: Callable[[], Any]) -> Any:
        progress["calls"] += 1
        if progress["has_warned"]:
            return run()
        if saved:
            replay.refresh(saved)
        else:
            saved.extend(replay.snapshot(function))
        results = run()
        cells = function.output_storage if getattr(watched, "need_update_inputs", True) else returned + updated
        if all_finite([cell.storage[0] for cell in cells] + list(results or ())):
            return results

        all_cells = [each.storage for each in function.input_storage + function.output_storage]
        after = [(cell, replay.duplicate(cell[0])) for cell in all_cells] if options.level == "warn" else []
        message = f"call {progress['calls']} of `{origin.name}` gave a NaN or an infinity"
        try:
            finding = _investigate(function, origin, saved, message)
        except Exception as error:
            why = f"the search for its origin failed with {repr(error)[:200]}"
            finding = Finding("nan", ERROR, message, why, _CURE)
        finally:
            replay.restore(saved)
        finding.why += "" if after else "\nshared variables were put back as they were before this call"
        vars(watched)["is_blameless"] = True
        enforcement.enforce(Report([finding], function=origin.name), options)
        for cell, value in after:  # the level only warns, so the call stands
            cell[0] = value
        progress["has_warned"] = True
        del saved[:]
        return results if after else run()

    watched = function.fn = replay.Watched(function.fn, call)


extras.listen(extras.COMPILED, _watch)


def _investigate(function: Function, origin: Origin, saved: replay.Snapshot, message: str) -> Finding:
    replay.restore(saved)
    culprit = _search(function)
    replay.restore(saved)
    node = culprit.node if culprit else None
    if culprit and node is None:
        name = f"`{culprit.bad_input.name}`" if culprit.bad_input.name else "an input or a shared variable"
        why, cure = f"{name} held one before the call", "check the data, and whatever sets that value"
    elif not devices.started():
        why, cure = "this call ran on the CPU, so the fault is in the model or its data", _CURE
    else:
        why, cure, on_cpu = _compare_with_cpu(function, origin)
        if on_cpu is not None and (node is None or len(Node(node, [], []).scalar_ops) > 1):
            node = on_cpu  # the CPU's graph is not fused, so this node is one op with its own line
    if culprit is None:
        why += "\nthe same call was finite when it was replayed, so the fault is not repeatable"
    if node is not None:
        message += f"; {Node(node, [], [])} was the first to produce one"
    place = (source_lines.of_node(node) if node is not None else None) or origin.place
    return Finding("nan", ERROR, message, why, cure, op=type(node.op).__name__ if node is not None else None, at=place)


def _compare_with_cpu(function: Function, origin: Origin) -> Any:
    try:
        culprit = _search_on_cpu(function, origin)
    except Exception as error:
        return f"the same step could not be run on the CPU ({type(error).__name__}: {str(error)[:200]})", _CURE, None
    if culprit:
        return "the same step on the CPU is not finite either, so the fault is in the model", _CURE, culprit.node
    is_fastmath = devices.uses_fastmath() and (devices.started() or [None])[0] == devices.OLD
    cure = "run `gpuguard doctor`, which checks the libraries and the device's arithmetic"
    why = "the same step on the CPU is finite, so the fault is in the GPU set-up"
    return why, "set `nvcc.fastmath=False`" if is_fastmath else cure, None


def _search(function: Function) -> Optional[_Culprit]:
    """Replay the call, then walk back from a bad result: a NaN that is masked later is not to blame."""
    bad: Dict[Tensor, bool] = {}
    inside: Dict[FunctionGraph, _Culprit] = {}  # for each inner graph, from the first of its calls to go bad
    seen: Set[Tensor] = set()

    def check(node: Apply, thunk: Any) -> Any:
        for variable, cell in zip(node.inputs, thunk.inputs):
            if variable.owner is None and variable not in seen:
                seen.add(variable)
                bad[variable] = not all_finite([cell[0]])
        result = thunk()
        for variable, cell in zip(node.outputs, thunk.outputs):
            if type(node.op).__name__.endswith("AllocEmpty"):
                cell[0][...] = 0  # or whatever was in that memory would be blamed
            bad[variable] = not all_finite([cell[0]])
        return result

    def after_inner_call(machine: Any, fgraph: FunctionGraph) -> Callable[..., Any]:
        def call(run: Callable[[], Any]) -> Any:
            seen.difference_update(fgraph.inputs)
            results = run()
            culprit = _walk_back(fgraph, bad, inside)
            if culprit:
                inside.setdefault(fgraph, culprit)
            return results

        return replay.Watched(machine, call)

    with replay.node_by_node(function, check) as machines:
        for inner in {walk.inner_function(node.op) for machine in machines for node in machine.nodes} - {None}:
            inner.fn = after_inner_call(inner.fn, inner.maker.fgraph)
        for variable, container in zip(function.maker.fgraph.inputs, function.input_storage):
            bad[variable] = not all_finite([container.storage[0]])
        function.fn()
    return _walk_back(function.maker.fgraph, bad, inside)


def _walk_back(fgraph: FunctionGraph, bad: Dict[Tensor, bool], inside: Dict[Any, _Culprit]) -> Optional[_Culprit]:
    reached = {variable for variable in fgraph.outputs if bad.get(variable)}
    culprit = None
    for node in reversed(toposorted(fgraph.outputs)):
        if reached.intersection(node.outputs):
            carried = [variable for variable in node.inputs if bad.get(variable) and not hasattr(variable, "data")]
            reached.update(carried)
            inner = walk.inner_function(node.op)
            within = inside.get(inner.maker.fgraph) if inner else None
            if not carried:
                culprit = within if within and within.node is not None else _Culprit(node, None)
    inputs = [variable for variable in fgraph.inputs if variable in reached]
    return culprit or (_Culprit(None, inputs[0]) if inputs else None)


def _search_on_cpu(function: Function, origin: Origin) -> Optional[_Culprit]:
    theano, source = sys.modules["theano"], origin.source
    on_host = {
        spec.variable: theano.tensor.TensorType(spec.variable.dtype, spec.variable.broadcastable)()
        for spec in source.inputs
        if walk.is_gpu_type(spec.variable.type)
    }
    results = [spec.variable for spec in source.outputs]
    results += [spec.update for spec in source.inputs if spec.update is not None]
    on_host = clone_graph(results, on_host, skipped=COPIES)
    mode = theano.compile.mode.get_mode(source.mode).excluding("fusion", "inplace")
    with patches.own_compile() as changes:
        replay.select_passes.apply(changes, on_gpu=False)
        inputs = [theano.In(on_host.get(spec.variable, spec.variable)) for spec in source.inputs]
        outputs = [on_host.get(each, each) for each in results]
        maker = theano.FunctionMaker(inputs, outputs, mode, on_unused_input="ignore")
        if walk.has_gpu_variables(maker.fgraph):
            raise NotImplementedError("the graph holds GPU ops that were built by name")
        twin = maker.create()
    for spec, container, original in zip(source.inputs, twin.input_storage, function.input_storage):
        value = original.storage[0]
        container.storage[0] = numpy.array(value) if walk.is_gpu_type(spec.variable.type) else replay.duplicate(value)
    return _search(twin)
