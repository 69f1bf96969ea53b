"""Whether a scan's body is safe to record, and the recording of its nodes."""

import functools
import sys
from typing import Any, Dict, List, Tuple

from ...graph import walk
from ...support import Apply, GpuArray, Op, Tensor
from .recorder import GATHER, LAST_SCATTER, NONE, ONCE, SCATTER, WORKSPACES, Launches, Recording, Refused

STEPS = 2  # in one graph, so that what a step computes from the sequences alone runs beside the step before it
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
    if len(changing) == len(fgraph.outputs):
        return "it has no sequence and no state"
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


class Tape:
    """Records a few steps of a body, on buffers like `examples`: one for each of its inputs."""

    def __init__(self, op: Op, examples: List[Any], rows_read: List[int], rows_written: List[int]) -> None:
        self._machine, self._fgraph, self._sequences = op.fn.fn, op.fn.maker.fgraph, op.n_seqs
        self._examples, self._rows_read, self._rows_written = examples, rows_read, rows_written
        self._orderings = self._fgraph.orderings()  # what each op that works in place must wait for
        self._ends: Dict[Tensor, Launches] = {}  # the launches that make each variable of this step
        self._products: List[Launches] = []  # they take cuBLAS's workspaces in turn
        self.output_shapes: List[Tuple[int, ...]] = []

    def record(self, context: Any) -> Recording:
        try:
            return Recording(context, self._record_steps)
        finally:
            self._clear()

    def _clear(self) -> None:
        """Empty the body's storage, or an op would write into the array that it made last time."""
        for variable, cell in self._machine.storage_map.items():
            if not isinstance(variable, sys.modules["theano"].Constant):
                cell[0] = None

    def _record_steps(self, recording: Recording) -> None:
        self._recording, changing = recording, len(self._rows_read)
        fixed = [self._buffer_like(x) if hasattr(x, "context") else _small(x) for x in self._examples[changing:]]
        on_gpu = [each for each in fixed if hasattr(each, "context")]
        recording.add_phase(ONCE, 0, on_gpu, [0] * len(on_gpu))
        last_step = NONE
        for step in range(STEPS):
            self._clear()
            for variable, value in zip(self._fgraph.inputs[changing:], fixed):
                self._machine.storage_map[variable][0] = value
            self._ends = {}
            self._gather(step, slice(self._sequences), NONE)
            self._gather(step, slice(self._sequences, changing), last_step)
            for node, thunk in zip(self._machine.nodes, self._machine.thunks):
                self._record_node(node, thunk)
            results = [self._machine.storage_map[each][0] for each in self._fgraph.outputs]
            self.output_shapes = [each.shape for each in results]
            recording.follow(list(self._ends.values()) + [last_step])
            recording.add_phase(SCATTER if step < STEPS - 1 else LAST_SCATTER, step, results, self._rows_written)
            last_step = recording.last_launches()

    def _gather(self, step: int, inputs: slice, awaited: Launches) -> None:
        buffers = [self._buffer_like(each) for each in self._examples[inputs]]
        self._recording.follow([awaited])
        self._recording.add_phase(GATHER, step, buffers, self._rows_read[inputs])
        for variable, buffer in zip(self._fgraph.inputs[inputs], buffers):
            self._machine.storage_map[variable][0], self._ends[variable] = buffer, self._recording.last_launches()

    def _buffer_like(self, x: GpuArray) -> GpuArray:
        if not x.size:
            raise Refused("one of its arrays is empty")
        order = "F" if x.flags.f_contiguous and not x.flags.c_contiguous else "C"  # so cuBLAS rounds as it did
        empty = functools.partial(sys.modules["pygpu"].empty, x.shape, x.typecode, order, x.context)
        return self._recording.capture(empty)

    def _record_node(self, node: Apply, thunk: Any) -> None:
        if not any(walk.is_gpu_type(each.type) for each in node.outputs):
            return thunk()
        recording, kind = self._recording, walk.kind_of(node.op)
        awaited = node.inputs + [each.outputs[0] for each in self._orderings.get(node, ())]
        last_in_workspace = self._products[-WORKSPACES : 1 - WORKSPACES] if kind in _PRODUCTS else []
        recording.follow([self._ends.get(each, NONE) for each in awaited] + last_in_workspace)
        if kind == "GpuFromHost":
            context = node.outputs[0].type.context
            value = sys.modules["pygpu.gpuarray"].array(_small(thunk.inputs[0][0]), order="C", context=context)
            recording.constants.append(value)
            thunk.outputs[0][0] = recording.capture(value.copy)  # the next op may work in place
        else:
            run = functools.partial(sys.modules["theano.gof.cutils"].run_cthunk, thunk.cthunk)
            if recording.capture(run, len(self._products) % WORKSPACES, uses_cudnn=kind.startswith("GpuDnn")):
                raise Refused(f"{kind} fails while it is recorded")
        self._ends.update(dict.fromkeys(node.outputs, recording.last_launches()))
        self._products += [recording.last_launches()] if kind in _PRODUCTS else []


def _small(value: Any) -> Any:
    if value.nbytes > _MOST_HOST_BYTES:
        raise Refused("its body takes a large array from the host")
    return value
