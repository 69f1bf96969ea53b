"""The second step of the guard: turn a compiled graph, inner graphs included, into plain nodes."""

import contextlib
import gc
import re
from typing import Any, Callable, Container, Dict, FrozenSet, Iterator, List, Optional, Sequence, Tuple

from ..support import Apply, Function, FunctionGraph, Op, Tensor
from ..support.portable import STRING_TYPES

INPUT, SHARED, CONSTANT, COMPUTED = "input", "shared", "constant", "node"
InnerGraph = Callable[[Op], FunctionGraph]  # gives the body of a scan or an `OpFromGraph`, or None
GPU_TYPES = ("GpuArrayType", "CudaNdarrayType")
FEW = 16  # a constant with at most this many items counts as a scalar

# Every other type that has no shape, such as random state, sparse matrices and lists, holds array data.
_SMALL_TYPES = ("Scalar", "SliceType", "NoneTypeT", "CDataType", "GpuContextType")
_COMPUTE_METHODS = {"perform", "c_code", "make_thunk", "impl"}
_NONE: FrozenSet[str] = frozenset()
_kinds: Dict[type, str] = {}
_single_names: Dict[str, FrozenSet[str]] = {}  # shared, since most nodes of a large graph are element-wise


class Variable:
    """The facts that placement needs about the Theano variable `source`."""

    __slots__ = ("dtype", "is_scalar", "on_gpu", "origin", "owner", "rank", "source")

    def __init__(self, source: Tensor) -> None:
        type_name, dtype = type(source.type).__name__, getattr(source.type, "dtype", "")
        dtype = dtype if isinstance(dtype, STRING_TYPES) else ""  # a typed list gives its items' type
        self.source, self.dtype, self.on_gpu = source, dtype, type_name in GPU_TYPES
        if source.owner:
            self.origin = COMPUTED
        else:
            self.origin = SHARED if hasattr(source, "container") else CONSTANT if hasattr(source, "data") else INPUT
        self.owner: Optional[Node] = None
        # The number of axes that can be longer than one.
        self.rank = sum(not axis for axis in getattr(source.type, "broadcastable", None) or ())
        if type_name == "TensorType" or self.on_gpu:
            self.is_scalar = self.rank == 0
        else:
            self.is_scalar = type_name in _SMALL_TYPES or (self.origin == CONSTANT and not dtype)

    @property
    def is_small(self) -> bool:
        """Tell whether this is a scalar or a small constant, such as a few thresholds. Neither is array data."""
        return self.is_scalar or (self.origin == CONSTANT and self.size <= FEW)

    @property
    def ndim(self) -> int:
        return len(getattr(self.source.type, "broadcastable", None) or ())

    @property
    def size(self) -> float:
        """Return the number of items in a constant, or infinity for any other variable."""
        return getattr(getattr(self.source, "data", None), "size", float("inf"))

    @property
    def is_integer(self) -> bool:
        return self.dtype.startswith(("int", "uint", "bool"))


class Node:
    """The facts that placement needs about the Theano node `source`."""

    __slots__ = ("arguments", "inner", "inputs", "is_loop", "kind", "op", "outputs", "scalar_ops", "source")

    def __init__(self, source: Apply, inputs: List[Variable], outputs: List[Variable]) -> None:
        self.op, self.inputs, self.outputs, self.source = type(source.op).__name__, inputs, outputs, source
        self.kind = kind_of(source.op)  # the name to judge by; `op` is the name to show
        scalar_op = getattr(source.op, "scalar_op", None)
        self.scalar_ops = _NONE if scalar_op is None else _scalar_names(scalar_op)
        self.inner: Optional[List[Node]] = None
        self.is_loop = False
        self.arguments: Sequence[Tuple[Variable, Variable]] = ()  # inner inputs, each with its outer variable
        for output in outputs:
            output.owner = self

    @property
    def on_gpu(self) -> bool:
        return any(variable.on_gpu for variable in self.inputs + self.outputs)

    def __str__(self) -> str:
        """Return Theano's name for the op, without the options that make it long."""
        text = str(self.source.op)
        if self.op.endswith("Elemwise") and self.scalar_ops:
            return self.op + "{" + ", ".join(sorted(name.lower() for name in self.scalar_ops)) + "}"
        return text if re.match(r"\w+\{\w+\}$", text) else self.op


def linked_inner_graph(op: Op) -> Optional[FunctionGraph]:
    function = inner_function(op)
    return function and function.maker.fgraph


@contextlib.contextmanager
def gc_paused() -> Iterator[None]:
    """Pause the garbage collector. Each full collection visits the whole heap, which makes a walk superlinear."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def walk(fgraph: FunctionGraph, inner_graph: InnerGraph = linked_inner_graph) -> List[Node]:
    """Return the graph's nodes in topological order. `inner_graph(op)` gives an op's inner graph, or None."""
    return _walk(fgraph, inner_graph, {})


def scalar_nodes(scalar_op: Op) -> List[Apply]:
    """Return the scalar nodes that a `Composite` has fused."""
    return list(scalar_op.fgraph.apply_nodes) if type(scalar_op).__name__ == "Composite" else []


def _scalar_names(scalar_op: Op) -> FrozenSet[str]:
    fused = scalar_nodes(scalar_op)
    if not fused:
        name = type(scalar_op).__name__
        return _single_names.setdefault(name, frozenset([name]))
    return frozenset(name for node in fused for name in _scalar_names(node.op))


def _walk(fgraph: FunctionGraph, inner_graph: InnerGraph, variables: Dict[Tensor, Variable]) -> List[Node]:
    def variable(source: Tensor) -> Variable:
        if source not in variables:
            variables[source] = Variable(source)
        return variables[source]

    nodes = []
    for source in toposorted(fgraph.outputs):
        op = source.op
        node = Node(source, [variable(each) for each in source.inputs], [variable(each) for each in source.outputs])
        inner = inner_graph(op)
        if inner is not None:
            inside: Dict[Tensor, Variable] = {}
            node.inner, node.is_loop = _walk(inner, inner_graph, inside), is_loop(op)
            node.arguments = [
                (inside[each], node.inputs[index])
                for each, index in zip(inner.inputs, inner_arguments(op, len(inner.inputs)))
                if each in inside and index is not None and index < len(node.inputs)
            ]
        nodes.append(node)
    return nodes


def clone_graph(outputs: List[Tensor], replaced: Dict[Tensor, Tensor], skipped: Any = ()) -> Dict[Tensor, Tensor]:
    """Copy a graph with `replaced` substituted and `skipped` ops bypassed, and map each variable to its copy."""
    copies = dict(replaced)
    for node in toposorted(outputs, replaced):
        inputs = [copies.get(variable, variable) for variable in node.inputs]
        is_skipped = type(node.op).__name__ in skipped
        for output, copy in zip(node.outputs, inputs if is_skipped else node.clone_with_new_inputs(inputs).outputs):
            copies.setdefault(output, copy)
    return copies


def toposorted(outputs: List[Tensor], inputs: Container[Tensor] = ()) -> List[Apply]:
    """Sort the nodes behind these outputs. Unlike `toposort`, this is linear and ignores in-place orderings."""
    order: List[Apply] = []
    done: Dict[Apply, bool] = {}
    pending = [output.owner for output in reversed(outputs) if output.owner and output not in inputs]
    while pending:
        node = pending[-1]
        if node not in done:
            done[node] = False
            owners = (each.owner for each in reversed(node.inputs) if each.owner and each not in inputs)
            pending.extend(owner for owner in owners if owner not in done)
        elif not done[pending.pop()]:
            done[node] = True
            order.append(node)
    return order


def kind_of(op: Op) -> str:
    """Return the op's class name, or "" if code outside Theano computes it: such an op could do anything."""
    if type(op) not in _kinds:
        others = [each for each in type(op).__mro__ if not each.__module__.startswith("theano.")]
        _kinds[type(op)] = "" if any(_COMPUTE_METHODS & set(vars(each)) for each in others) else type(op).__name__
    return _kinds[type(op)]


def is_gpu_type(variable_type: Any) -> bool:
    return type(variable_type).__name__ in GPU_TYPES


def has_gpu_variables(fgraph: FunctionGraph) -> bool:
    return any(is_gpu_type(variable.type) for variable in fgraph.variables)


def inner_function(op: Op) -> Function:
    """Return the function that a scan or an `OpFromGraph` calls, once the outer function is linked."""
    function = getattr(op, "fn", None)
    return function if hasattr(function, "maker") else None


def inner_source(op: Op) -> Optional[Tuple[List[Tensor], List[Tensor], Any]]:
    """Return the inputs, outputs and mode that the inner function will be compiled from."""
    if hasattr(op, "mode_instance"):
        return op.inputs, op.outputs, op.mode_instance
    if hasattr(op, "local_outputs"):
        return op.local_inputs, op.local_outputs, op.kwargs.get("mode")
    return None


def is_loop(op: Op) -> bool:
    return hasattr(op, "n_seqs")


def inner_arguments(op: Op, count: int) -> List[Optional[int]]:
    """Return, for each inner input, the index of the outer input that feeds it, or None for a scan's state."""
    if not is_loop(op):
        return list(range(count))
    outer = op.var_mappings["outer_inp_from_inner_inp"]
    states = range(op.n_seqs, count - len(op.inner_non_seqs(op.inputs)))
    return [None if index in states else outer[index] for index in range(count)]


def runs_c(linker: Any) -> bool:
    return type(linker).__name__ != "PerformLinker" and getattr(linker, "c_thunks", True) is not False
