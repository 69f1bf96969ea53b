"""What one call costs, and how much of that each finding is to blame for."""

import sys
from collections import Counter
from timeit import default_timer
from typing import Any, Dict, List, Set, Tuple

import numpy

from .. import devices, enforcement, settings
from ..findings import NOTE, Finding, Report
from ..graph import source_lines, verdicts, walk
from ..graph.placement import COPY, GPU
from ..graph.verdicts import Judgement
from ..graph.walk import Node
from ..support import Apply, Function
from ..support.patches import Changes
from . import replay

PerNode = Dict[Apply, float]
_SECONDS, _FEWEST_CALLS, _MOST_CALLS = 0.5, 3, 30
# Below about this many elements, launching a kernel takes longer than a CPU needs for the whole op.
_SMALL_ARRAY = 10000


def profile_report(function: Function, args: Tuple[Any, ...], kwargs: Dict[str, Any]) -> Report:
    backend = devices.started()
    if backend is None:
        raise enforcement.error_for(Report(devices.why_on_cpu(), checked=False))
    judgement = verdicts.observe(function, backend, settings.current())
    cells = [container.storage for container in function.input_storage]
    originals, saved = [cell[0] for cell in cells], replay.snapshot(function)

    def call() -> float:
        replay.restore(saved)  # each call gets copies, so even borrowed arrays are left alone
        _wait(cells)
        start = default_timer()
        results = function(*args, **kwargs)
        _wait(cells + [[each] for each in (results if isinstance(results, list) else [results])])
        return default_timer() - start

    try:
        with Changes() as changes:
            changes.set(function, "fn", replay.unwatched(function.fn))
            changes.set(function, "profile", None)
            call()  # the first call loads kernels
            calls = int(min(_MOST_CALLS, max(_FEWEST_CALLS, _SECONDS / max(call(), 1e-6))))
            wall = float(numpy.median([call() for _ in range(calls)]))
            seconds, sizes, largest = _by_node(function, call, calls)
    finally:
        for cell, value in zip(cells, originals):
            cell[0] = value
    report = _report(judgement, seconds, sizes, largest, wall)
    report.findings += _replays(function)
    return report


def _replays(function: Function) -> List[Finding]:
    """Say of each scan, and of those inside it, whether its last call was replayed."""
    thunks = dict(zip(getattr(function.fn, "nodes", ()), getattr(function.fn, "thunks", ())))
    unfit = "it takes Theano 1.0, its usual linker and the repairs"
    notes = []
    for node in walk.toposorted(function.maker.fgraph.outputs):
        if walk.is_loop(node.op):
            ask = getattr(thunks.get(node), "why_not_replayed", lambda: unfit)
            what = "the gradient of this scan" if "grad_of_" in node.op.name else "this scan"
            message = f"{what} is not replayed" if ask() else f"{what} is replayed as a CUDA graph"
            notes.append(Finding("scan-replay", NOTE, message, ask(), op="Scan", at=source_lines.of_node(node)))
        notes += _replays(node.op.fn) if walk.inner_function(node.op) else []
    return notes


def _by_node(function: Function, call: Any, calls: int) -> Tuple[PerNode, PerNode, int]:
    """Measure each node's median time and the bytes of its result, and the number of items in the largest array."""
    runs: List[Any] = []
    sizes: Any = Counter()
    largest = [0]

    def measure(node: Apply, thunk: Any) -> Any:
        start = default_timer()
        result = thunk()
        _wait(thunk.outputs)  # or the time of its kernel would land on a later copy
        runs[-1][node] += default_timer() - start
        for variable, cell in zip(node.inputs + node.outputs, thunk.inputs + thunk.outputs) if len(runs) == 1 else ():
            size = int(numpy.prod(cell[0].shape)) if hasattr(cell[0], "shape") else 0
            largest[0] = max(largest[0], size)
            if variable is node.outputs[0] and hasattr(variable, "dtype"):
                sizes[node] += size * numpy.dtype(variable.dtype).itemsize
        return result

    with replay.node_by_node(function, measure):
        for _ in range(calls + 1):
            runs.append(Counter())
            call()
    return {node: float(numpy.median([run[node] for run in runs[1:]])) for node in runs[0]}, sizes, largest[0]


def _report(judgement: Judgement, seconds: PerNode, sizes: PerNode, largest: int, wall: float) -> Report:
    report, place = judgement.report, judgement.placement.place
    # A scan's own time holds that of its body, and a body that two scans share is counted once.
    leaves = {node.source: where for node, where in place.items() if node.inner is None}

    def spent(*wheres: str) -> float:
        return sum(seconds.get(source, 0.0) for source, where in leaves.items() if where in wheres)

    total = spent(*report.counts)
    report.cost = {
        "gpu_seconds": spent(GPU),
        "cpu_seconds": total - spent(GPU, COPY),
        "copy_seconds": spent(COPY),
        "total_seconds": total,
        "wall_seconds": wall,
        "bytes_copied": int(sum(sizes.get(source, 0) for source, where in leaves.items() if where == COPY)),
    }
    blamed: Set[Apply] = set()
    for finding, nodes in judgement.nodes_of.items():
        if finding.rule not in ("fastmath-pow", "moved"):
            own = {node.source for node in _with_copies(nodes, place) if node.inner is None} - blamed
            finding.share = sum(seconds.get(source, 0.0) for source in own) / total if total else 0.0
            blamed |= own
    report.findings.sort(key=lambda finding: -(finding.share or 0.0))
    if report.counts[GPU] and largest < _SMALL_ARRAY:
        why = f"its largest array has {largest:,} elements; below about {_SMALL_ARRAY:,}, starting each GPU op takes "
        why += "longer than a CPU needs for it"
        cure = "use larger batches or layers, or run it with `device=cpu`"
        report.findings.append(Finding("small-graph", NOTE, "this graph is too small to gain from a GPU", why, cure))
    return report


def _with_copies(nodes: List[Node], place: Dict[Node, str]) -> List[Node]:
    """Add to these nodes the copies that carry their operands and results."""
    inside, operands = set(nodes), {variable for node in nodes for variable in node.inputs}
    return nodes + [
        node
        for node, where in place.items()
        if where == COPY and node not in inside and (node.outputs[0] in operands or node.inputs[0].owner in inside)
    ]


def _wait(cells: List[List[Any]]) -> None:
    """Return once the GPU has produced the values in these cells."""
    for (value,) in cells:
        if type(value).__name__ == "CudaNdarray":
            sys.modules["theano.sandbox.cuda"].cuda_ndarray.cuda_ndarray.synchronize()
        elif hasattr(value, "sync"):
            value.sync()
