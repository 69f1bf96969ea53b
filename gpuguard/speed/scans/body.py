"""A scan's body: whether it is safe to record, how it is recorded, and the loop around its replays."""

import functools
import sys
from timeit import default_timer
from typing import Any, Callable, Dict, FrozenSet, Iterable, List, Tuple

import numpy

from ...graph import walk
from ...support import Apply, GpuArray, Op
from ...support.patches import Changes
from .recorder import GATHER, ONCE, SCATTER, WORKSPACES, Recording, Refused

# These launch only through libgpuarray, cuBLAS or cuDNN, never wait, and give shapes that follow from their inputs'.
_SAFE_ON_GPU = """GpuElemwise GpuCAReduceCuda GpuDot22 GpuGemm GpuGemv GpuGer GpuGemmBatch GpuDimShuffle GpuSubtensor
    GpuIncSubtensor GpuReshape GpuJoin GpuSplit GpuAlloc GpuAllocEmpty GpuContiguous GpuEye GpuTri GpuCumOp GpuSoftmax
    GpuSoftmaxWithBias GpuDnnSoftmax GpuDnnSoftmaxGrad GpuDnnReduction GPUA_mrg_uniform GPUAMultinomialFromUniform
    Rebroadcast ViewOp DeepCopyOp SpecifyShape Assert Shape Shape_i GpuFromHost""".split()
# These depend on their inputs alone. No data reaches the host, so their results are the same at every step.
_SAFE_ON_HOST = """Elemwise DimShuffle MakeVector ScalarFromTensor TensorFromScalar Subtensor IncSubtensor Join Reshape
    Alloc ARange Rebroadcast ViewOp DeepCopyOp Assert Shape Shape_i Sum Prod All Any CAReduce""".split()
_PRODUCTS = ("GpuDot22", "GpuGemm", "GpuGemv", "GpuGer", "GpuGemmBatch")
_MOST_HOST_BYTES = 1 << 15


def refusal_of(node: Apply) -> str:
    """Say why this scan's body can never be recorded, or return ""."""
    op, machine = node.op, node.op.fn.fn
    fgraph, theano = op.fn.maker.fgraph, sys.modules["theano"]
    changing = fgraph.inputs[: len(fgraph.inputs) - len(op.inner_non_seqs(op.inputs))] + fgraph.outputs
    if op.as_while:
        return "it has a stop condition, which the host reads at every step"
    if type(machine).__name__ != "CVM" or op.fn.profile:
        return "its mode or Theano's profiler watches each op"
    if not all(walk.is_gpu_type(each.type) for each in changing):
        return "a sequence or a state of it is on the host"
    if len({each.type.context for each in fgraph.variables if walk.is_gpu_type(each.type)}) > 1:
        return "it uses several GPUs"
    on_host = theano.tensor.TensorType, theano.scalar.Scalar
    if not all(walk.is_gpu_type(each.type) or isinstance(each.type, on_host) for each in node.inputs):
        return "one of its inputs is no array"
    for inner, thunk in zip(machine.nodes, machine.thunks):
        kind = walk.kind_of(inner.op)
        if kind == "HostFromGpu":
            return "its body copies a value from the GPU to the host at every step"
        if walk.is_loop(inner.op):
            return "its body holds another scan"
        if _is_on_gpu(inner):
            is_safe = kind in _SAFE_ON_GPU and hasattr(thunk, "cthunk")
        else:
            is_safe = kind in _SAFE_ON_HOST or (kind != "" and isinstance(inner.op, theano.scalar.ScalarOp))
        if not is_safe:
            return f"its body has {type(inner.op).__name__}, which is not known to be safe to record"
    return ""


def _is_on_gpu(node: Apply) -> bool:
    return any(walk.is_gpu_type(each.type) for each in node.inputs + node.outputs)


class Body:
    """Follows `Scan.execute`. Its `arguments` are the node's inputs, and its `arrays` the sequences and the outputs."""

    def __init__(self, node: Apply) -> None:
        op: Op = node.op
        self.node, self.op, self.context = node, op, node.outputs[0].type.context
        self._stored = op.n_outs + op.n_nit_sot  # the outputs that have a row for each step; shared variables follow
        self._first_fixed = op.nit_sot_arg_offset + op.n_nit_sot
        fixed = range(self._first_fixed, len(node.inputs))
        self._on_gpu = [at for at in fixed if walk.is_gpu_type(node.inputs[at].type)]
        self._on_host = [at for at in fixed if at not in self._on_gpu]

        def rows(taps: Any, first: int = 0) -> List[Tuple[int, int]]:
            return [(op.n_seqs + at, int(tap - op.mintaps[at])) for at, own in enumerate(taps, first) for tap in own]

        # For each input and output of a step: its place among the arrays, and its row at step 0.
        shared = [(op.n_seqs + self._stored + at, 0) for at in range(op.n_shared_outs)]
        self._reads = [(at, 0) for at in range(op.n_seqs)] + rows(op.tap_array) + shared
        writes = rows(op.mit_mot_out_slices) + rows([[0]] * (self._stored - op.n_mit_mot), op.n_mit_mot) + shared
        updates = [read for read, spec in zip(self._reads, op.fn.maker.inputs) if spec.update is not None]
        self._writes = [each for each in writes if each not in updates] + updates
        # How many rows each sequence and each output with several writes needs, beyond one for each step.
        self._spare_rows = [
            max(row for place, row in self._reads + writes if place == at) for at in range(op.n_seqs + op.n_mit_mot)
        ]

    def key(self, arguments: List[Any]) -> Any:
        """Return all that the launches of a step depend on. The number of steps is no part of it."""
        op = self.op
        return (
            tuple([each.shape[1:] for each in arguments[1 : op.shared_arg_offset]]),
            tuple([each.shape for each in arguments[op.shared_arg_offset : op.nit_sot_arg_offset]]),
            tuple([arguments[at].shape for at in self._on_gpu + self._on_host]),
            tuple([arguments[at].tobytes() for at in self._on_host]),
        )

    def is_regular(self, arguments: List[Any]) -> bool:
        """Tell whether each array has the rows that the steps need. If not, Theano has the error."""
        op, steps = self.op, int(arguments[0])
        lengths = [each.shape[0] for each in arguments[1 : op.shared_arg_offset]]
        if any(length < steps + spare for length, spare in zip(lengths, self._spare_rows)):
            return False
        return all(each > 0 for each in lengths + arguments[op.nit_sot_arg_offset : self._first_fixed])

    def shortened(self, arguments: List[Any], steps: int) -> List[Any]:
        """Return the arguments for the first few steps, with copies of those that a run may overwrite."""
        op, short = self.op, list(arguments)
        short[0] = numpy.array(steps, arguments[0].dtype)
        for at in range(op.seqs_arg_offset, op.shared_arg_offset):
            last_row = max(row for place, row in self._reads + self._writes if place == at - 1)
            short[at] = arguments[at][: steps + last_row].copy()
        for at in range(op.nit_sot_arg_offset, self._first_fixed):
            short[at] = numpy.array(min(steps, arguments[at]), arguments[at].dtype)
        return short

    def run_and_time(self, perform: Callable[..., None], arguments: List[Any]) -> Tuple[List[GpuArray], float]:
        """Run Theano's own loop. Return its outputs, and the least time that the host spent on a step."""
        machine, starts = self.op.fn.fn, []

        def step() -> None:
            starts.append(default_timer())
            machine()

        vars(step)["need_update_inputs"] = machine.need_update_inputs
        cells: List[List[Any]] = [[None] for _ in self.node.outputs]
        with Changes() as changes:
            changes.set(self.op.fn, "fn", step)
            perform(self.node, arguments, cells)
        return [cell[0] for cell in cells], float(min(numpy.diff(starts)))

    def record(self, arguments: List[Any]) -> Tuple[Recording, List[Any]]:
        """Record one step. Return the recording, and the shape of a row of each output that has no initial state."""
        op, machine, fgraph = self.op, self.op.fn.fn, self.op.fn.maker.fgraph
        rows = [arguments[place + 1][0] for place, _ in self._reads[: len(self._reads) - op.n_shared_outs]]
        examples = rows + arguments[op.shared_arg_offset : op.nit_sot_arg_offset] + arguments[self._first_fixed :]
        inputs, outputs = [[machine.storage_map[each] for each in both] for both in (fgraph.inputs, fgraph.outputs)]
        shapes: Dict[int, Any] = {}

        def record_step(recording: Recording) -> None:
            for cell, x in zip(inputs, examples):
                cell[0] = self._buffer_like(x, recording) if hasattr(x, "context") else _small(x)
            fixed = [inputs[at - len(arguments)][0] for at in self._on_gpu]
            recording.add_phase(ONCE, fixed, [0] * len(fixed))
            recording.add_phase(GATHER, [cell[0] for cell in inputs[: len(self._reads)]], _rows_of(self._reads))
            self._record_nodes(recording)
            recording.add_phase(SCATTER, [cell[0] for cell in outputs], _rows_of(self._writes))
            shapes.update((place - op.n_seqs, cell[0].shape) for (place, _), cell in zip(self._writes, outputs))

        try:
            self._clear_storage()  # or an op would write into the array that it made in an ordinary run
            return Recording(self.context, record_step), [shapes[at] for at in range(op.n_outs, self._stored)]
        finally:
            self._clear_storage()

    def _clear_storage(self) -> None:
        for variable, cell in self.op.fn.fn.storage_map.items():
            if not isinstance(variable, sys.modules["theano"].Constant):
                cell[0] = None

    def _buffer_like(self, x: GpuArray, recording: Recording) -> GpuArray:
        if not x.size:
            raise Refused("one of its arrays is empty")
        order = "F" if x.flags.f_contiguous and not x.flags.c_contiguous else "C"  # so cuBLAS rounds as it did
        return recording.capture(functools.partial(_empty(), x.shape, x.typecode, order, self.context))

    def _record_nodes(self, recording: Recording) -> None:
        """Let each node wait only for those that it must, so that the GPU runs the others side by side."""
        machine, orderings = self.op.fn.fn, self.op.fn.maker.fgraph.orderings()  # of the ops that work in place
        start = frozenset(recording.last_launches())
        # For each node, its last launches; and for each launch, all those that end before it.
        ends: Dict[Any, FrozenSet[int]] = {}
        earlier: Dict[int, FrozenSet[int]] = dict.fromkeys(start, frozenset())

        def follow(nodes: Iterable[Any]) -> FrozenSet[int]:
            awaited = start.union(*[ends.get(each, ()) for each in nodes])
            implied = frozenset().union(*[earlier[each] for each in awaited])
            if not __import__("os").environ.get("LINEAR"):
                recording.follow(awaited - implied)
            return awaited | implied

        products: List[Apply] = []  # they take cuBLAS's workspaces in turn
        for node, thunk in zip(machine.nodes, machine.thunks):
            if not any(walk.is_gpu_type(each.type) for each in node.outputs):
                thunk()
                continue
            awaited = [each.owner for each in node.inputs] + list(orderings.get(node, ()))
            if walk.kind_of(node.op) in _PRODUCTS:
                awaited += products[-WORKSPACES : 1 - WORKSPACES]
                products.append(node)
            before = follow(awaited)
            self._record_node(node, thunk, recording, len(products) % WORKSPACES)
            ends[node] = frozenset(recording.last_launches())
            earlier.update(dict.fromkeys(ends[node] - before, before))
        follow(machine.nodes)

    def _record_node(self, node: Apply, thunk: Any, recording: Recording, workspace: int) -> None:
        if walk.kind_of(node.op) == "GpuFromHost":
            value = sys.modules["pygpu.gpuarray"].array(_small(thunk.inputs[0][0]), order="C", context=self.context)
            recording.constants.append(value)
            thunk.outputs[0][0] = recording.capture(value.copy)  # the next op may work in place
        else:
            run = functools.partial(sys.modules["theano.gof.cutils"].run_cthunk, thunk.cthunk)
            if recording.capture(run, workspace, uses_cudnn=walk.kind_of(node.op).startswith("GpuDnn")):
                raise Refused(f"{type(node.op).__name__} fails while it is recorded")

    def replay(self, recording: Recording, row_shapes: List[Any], arguments: List[Any]) -> List[GpuArray]:
        """Run all the steps, and return the outputs."""
        op, steps = self.op, int(arguments[0])
        in_place = getattr(op, "destroy_map", None) or ()
        states = arguments[op.seqs_arg_offset : op.shared_arg_offset]
        outputs = [each if at in in_place else each.copy() for at, each in enumerate(states)]
        for length, shape, output in zip(
            arguments[op.nit_sot_arg_offset :], row_shapes, self.node.outputs[op.n_outs :]
        ):
            outputs.append(_empty()((int(length),) + shape, output.type.typecode, context=self.context))
        outputs += [each.copy() for each in arguments[op.shared_arg_offset : op.nit_sot_arg_offset]]
        arrays = arguments[1 : op.seqs_arg_offset] + outputs
        moving = [arrays[place] for place, _ in self._reads + self._writes]
        recording.replay([arguments[at] for at in self._on_gpu] + moving, steps)
        for at in range(op.n_mit_mot, self._stored):
            _put_in_order(outputs[at], steps - int(op.mintaps[at]))
        return outputs


def _put_in_order(store: GpuArray, written: int) -> None:
    """Turn a circular buffer so that its oldest row is first, or clear the rows that no step has reached."""
    oldest = written % len(store)
    if written < len(store):
        store[written:] = 0
    elif oldest:
        whole = store.copy()
        store[:-oldest], store[-oldest:] = whole[oldest:], whole[:oldest]


def _rows_of(places: List[Tuple[int, int]]) -> List[int]:
    return [row for _, row in places]


def _small(value: Any) -> Any:
    if value.nbytes > _MOST_HOST_BYTES:
        raise Refused("its body takes a large array from the host")
    return value


def _empty() -> Callable[..., GpuArray]:
    return sys.modules["pygpu.gpuarray"].empty
