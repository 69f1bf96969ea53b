"""The pass that applies the moves, ahead of Theano's own GPU passes. It leaves shapes and scalars where they are."""

import copy
import functools
from typing import Any, List, NamedTuple, Optional

import theano
import theano.tensor as T
from theano.gpuarray import basic_ops, dnn, get_context

from ..devices import NEW
from ..graph import source_lines, walk
from ..graph.placement import BOOKKEEPING, Placement
from ..support import Apply, FunctionGraph, Op, Tensor
from ..support.patches import COMPILING, MOVE, Changes, patch
from . import arithmetic, draws, indexing  # noqa: F401 (they declare the moves)
from .formulas import DIGITS, MOVES

# A mode turns the moves off by excluding their tag, or the name of their pass. No repair has that tag or name.
_TAG, _NAME = "gpuguard", "move_to_gpu"
_KINDS = {kind for row in MOVES for kind in row[0]}


class _Gpu(NamedTuple):
    cudnn: bool
    opencl: bool


@patch("theano:config theano.gpuarray.opt:gpu_seqopt theano.compile:optdb", COMPILING, MOVE, since="1.0")
def add_moves(changes: Changes, config: Any, gpu_passes: Any, all_passes: Any) -> None:
    """Under `move=True`, ops that Theano leaves on the CPU are rewritten with ops that it has for the GPU."""
    once = functools.partial(theano.tensor.opt.in2out, ignore_newtrees=True)
    changes.set_flag(config, "warn_float64", "ignore")  # formulas may use float64; the program's was checked earlier
    changes.add_pass(gpu_passes, "give_ops_their_own_bodies", UnshareInnerGraphs(), -1)
    changes.add_pass(gpu_passes, _NAME, _Moves(), -0.75, _TAG)  # last before Theano's own
    changes.add_pass(gpu_passes, "local_measure_on_gpu", once(local_measure_on_gpu), 10, _TAG)  # after them
    changes.add_pass(all_passes, "local_keep_lengths", once(local_keep_lengths), 99)  # after the in-place passes


def can_move(node: Apply, gpu: Any) -> bool:
    return replacements(node, gpu) is not None


def replacements(node: Apply, gpu: Any) -> Optional[List[Tensor]]:
    """Build what replaces the node's outputs, if a move fits. `gpu` has the flags `cudnn` and `opencl`."""
    if any(getattr(each.type, "dtype", "") in T.complex_dtypes for each in node.inputs):
        return None
    for kinds, conditions, formula in MOVES:
        if walk.kind_of(node.op) in kinds and all(holds(node, gpu) for holds in conditions):
            with theano.change_flags(compute_test_value="off", warn_float64="ignore"):
                new = formula(node)
                if new:
                    return [_as_type_of(old, each) for old, each in zip(node.outputs, new)]
    return None


def _as_type_of(old: Tensor, new: Tensor) -> Tensor:
    if getattr(old, "broadcastable", None) != getattr(new, "broadcastable", None):
        new = T.patternbroadcast(new, old.broadcastable)
    return new


class _Moves(theano.gof.Optimizer):
    def add_requirements(self, fgraph: FunctionGraph) -> None:
        fgraph.attach_feature(theano.gof.toolbox.ReplaceValidate())

    def apply(self, fgraph: FunctionGraph) -> None:
        with walk.gc_paused():
            places = Placement(walk.walk(fgraph, lambda op: None), NEW).place
        moved = []
        for node in [node for node, place in places.items() if place != BOOKKEEPING and node.kind in _KINDS]:
            name, place = str(node), source_lines.of_node(node.source)
            if _move(fgraph, node.source):
                moved.append((node.op, name, tuple(place or ())))
        fgraph.moved_ops = moved  # plain data, since a pickle holds it


def _move(fgraph: FunctionGraph, node: Apply) -> bool:
    """Apply a move to the node, and then to each new node that needs one. Return whether a move fitted."""
    kind = walk.kind_of(node.op)
    if kind not in _KINDS or node not in fgraph.apply_nodes:
        return False
    context = basic_ops.infer_context_name(*(node.inputs + fgraph.inputs))
    is_opencl = get_context(context).kind != b"cuda"
    new = replacements(node, _Gpu(not is_opencl and dnn.dnn_available(context), is_opencl))
    if new is None:
        return False

    def through_gpu(variable: Tensor, like: Tensor) -> Tensor:
        """Copy the variable to the GPU and back. Theano then moves the ops on both sides of the copies."""
        is_array = isinstance(variable.type, theano.tensor.TensorType)
        return like.type.filter_variable(basic_ops.as_gpuarray_variable(variable, context) if is_array else variable)

    added, operands = walk.toposorted(new, fgraph.variables), node.inputs[:1]
    if kind == "RandomFunction":  # its parameters are checked where it is drawn
        operands = [each for each in node.inputs[2:] if not all(each.broadcastable)]
    fgraph.replace_all_validate([(old, through_gpu(each, old)) for old, each in zip(node.outputs, new)], reason=_NAME)
    for reader in [each for each in added if each in fgraph.apply_nodes]:
        for position, variable in enumerate(reader.inputs):
            if variable in operands or variable.name == DIGITS:
                fgraph.change_input(reader, position, through_gpu(variable, variable), reason=_NAME)
        _move(fgraph, reader)
    return True


@theano.gof.local_optimizer([theano.compile.Shape_i])
def local_measure_on_gpu(node: Apply) -> Any:
    """Read an array's length on the GPU. At this late stage Theano would copy the array to the host for it."""
    source = isinstance(node.op, theano.compile.Shape_i) and node.inputs[0].owner
    return source and isinstance(source.op, basic_ops.HostFromGpu) and [node.op(source.inputs[0])]


@theano.gof.local_optimizer([theano.tensor.Elemwise])
def local_keep_lengths(node: Apply) -> Any:
    """Undo in-place arithmetic on lengths. If plain Theano copied the function, it would overwrite them too early."""
    is_in_place = type(node.op) is theano.tensor.Elemwise and node.op.inplace_pattern and not node.outputs[0].ndim
    if not is_in_place or not getattr(node.fgraph, "moved_ops", None):
        return None
    return theano.tensor.Elemwise(node.op.scalar_op)(*node.inputs, return_list=True)


class UnshareInnerGraphs(theano.gof.DB):
    """Keeps the moves out of the scans and `OpFromGraph`s of a function that excludes them.

    A body is compiled apart, and its op keeps the result for every function that uses it. This is a database and not
    a pass, since only a database is told what the mode excludes.
    """

    def query(self, query: Any) -> Any:
        return _Unshare(bool({_TAG, _NAME} & set(query.exclude)))


class _Unshare(theano.gof.Optimizer):
    """Gives each scan and `OpFromGraph` node a copy of its op, whose body is yet to be compiled."""

    def __init__(self, excludes_moves: bool) -> None:
        super(_Unshare, self).__init__()
        self._excludes_moves = excludes_moves

    def apply(self, fgraph: FunctionGraph) -> None:
        # Nodes are changed in place. A new node would be merged back, as equality ignores a scan's mode.
        nodes = [node for node in fgraph.apply_nodes if walk.inner_source(node.op)]
        copies = {id(node.op): self._copy(node.op) for node in nodes}  # nodes that share an op share its copy
        for node in nodes:
            node.op = copies[id(node.op)]

    def _copy(self, op: Op) -> Op:
        op = copy.copy(op)
        op.__dict__.pop("fn", None)
        if self._excludes_moves and walk.is_loop(op):
            op.mode, op.mode_instance = _without_moves(op.mode), _without_moves(op.mode_instance)
            op.info = dict(op.info, mode=op.mode)  # Theano's later passes build their scans from this
        elif self._excludes_moves:
            op.kwargs = dict(op.kwargs, mode=_without_moves(op.kwargs.get("mode")))
        return op


def _without_moves(mode: Any) -> Any:
    mode = theano.compile.mode.get_mode(mode)
    return mode.excluding(_TAG) if isinstance(mode._optimizer, theano.gof.Query) else mode
