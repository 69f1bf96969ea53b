"""Turn the old backend's graphs into device-neutral ones, as the user's own unpickler builds them.

A graph has cycles, so an object may be handed out before its state arrives. A node is converted only once all its
variables have theirs.
"""

import weakref
from typing import Any, Dict, List

import numpy
import theano
import theano.tensor as T
from theano.sandbox import rng_mrg
from theano.tensor.nnet.abstract_conv import BaseAbstractConv

from .. import enforcement, settings
from ..findings import ERROR, WARNING, Finding
from ..support import Apply, Tensor, frames
from ..support.patches import HOOK, Changes, patch
from . import old_callers, old_stand_ins
from .old_kernels import Unknown
from .old_stand_ins import Formula

_SKIP_FUNCTIONS = "set `unpickle_function=False` in THEANO_FLAGS, to load all else that it holds"
_NEWER_CONV_OPTIONS = {"convdim": 2, "filter_dilation": (1, 1), "num_groups": 1, "unshared": False}

_waiting: List[Apply] = []
_shared: Any = weakref.WeakSet()  # the shared variables that came from the old backend


class OldShared(object):
    """Marks a shared variable of the old backend until its state arrives."""


class _GpuUniform(object):
    """Stands in for `GPU_mrg_uniform` while a pickle loads."""


@patch("theano.gof.graph:Node theano.sandbox.rng_mrg", "once a pickle names the old backend", HOOK, "0.9")
def convert_old_graphs(changes: Changes, node_class: Any, mrg: Any) -> None:
    """Pickled graphs of the old backend are converted as they load."""
    changes.set(node_class, "__setstate__", restore)
    changes.set(mrg, "GPU_mrg_uniform", getattr(mrg, "GPU_mrg_uniform", _GpuUniform))


def restore(item: Any, state: Dict[str, Any]) -> None:
    """Set the state of a node or a variable, and convert each waiting node whose variables are now complete."""
    vars(item).update(state)
    if isinstance(item, theano.Apply) and _is_old(item):
        _waiting.append(item)
    for node in [each for each in _waiting if all(vars(variable) for variable in each.inputs + each.outputs)]:
        _waiting.remove(node)
        with theano.change_flags(compute_test_value="off"):
            _convert(node)


def restore_shared(variable: Tensor, state: Dict[str, Any]) -> None:
    variable.__dict__.update(state)
    reshare(variable, variable.container.value)
    _shared.add(variable)
    restore(variable, {})


def reshare(variable: Tensor, value: Any) -> None:
    """Store the value where `theano.shared` would. The container stays, since a clone may have the same one."""
    same_axes = value.ndim == variable.ndim
    fresh = theano.shared(value, borrow=True, broadcastable=variable.broadcastable if same_axes else None)
    variable.__class__, variable.type, variable.container.type = type(fresh), fresh.type, fresh.type
    variable.container.storage[0] = fresh.container.value
    variable.__dict__.setdefault("auto_name", fresh.auto_name)


def _is_old(node: Apply) -> bool:
    has_old_input = any(issubclass(type(each), OldShared) or each in _shared for each in node.inputs)
    return has_old_input or _is_outdated(node) or isinstance(node.op, (Formula, Unknown, _GpuUniform))


def _convert(node: Apply) -> None:
    op = node.op
    is_stream = isinstance(op, _GpuUniform) and node.inputs[0] in _shared
    if hasattr(node, "fgraph"):
        cure = f"{_SKIP_FUNCTIONS};\nthen compile the function again from the program's code"
        return _refuse("a function that was compiled for the old backend", "its ops exist only up to Theano 0.9", cure)
    if isinstance(op, (Unknown, _GpuUniform)) and not is_stream:
        name = "GPU_mrg_uniform" if isinstance(op, _GpuUniform) else type(op).__name__
        cure = f"{_SKIP_FUNCTIONS};\nthen build the graph again from the program's code"
        return _refuse(f"a graph with the old backend's `{name}`", "gpuguard has no equivalent for it here", cure)
    if is_stream:
        _convert_stream(node)
    node.inputs = [T.as_tensor_variable(each) if each in _shared else each for each in node.inputs]
    if _is_outdated(node):
        _update_node(node)
    elif isinstance(op, Formula):
        _make_view(node, op(*node.inputs))


def _convert_stream(node: Apply) -> None:
    """Convert a random stream. The old backend had only float32 arrays, so it kept the integer state in one."""
    state = node.inputs[0]
    if state.dtype == "float32":
        reshare(state, numpy.asarray(state.container.value).view("int32").reshape(-1, 6))
    node.op, node.outputs[0].type = rng_mrg.mrg_uniform(node.op.output_type), T.imatrix


def _make_view(node: Apply, value: Tensor) -> None:
    """Make the node a view of the value, which the optimiser removes. The output stays, since other nodes hold it."""
    (output,) = node.outputs
    node.inputs = [T.patternbroadcast(T.cast(value, output.dtype), output.broadcastable)]
    node.op = theano.compile.view_op


def _refuse(what: str, why: str, cure: str) -> None:
    if theano.config.unpickle_function:
        del _waiting[:]
        message = f"this pickle holds {what}"
        if settings.current().level != "off" and old_callers.would_catch(ImportError):  # it may restart silently
            enforcement.announce([Finding("gpu-pickle", WARNING, message, why, cure, at=frames.caller())])
        old_stand_ins.fail(Finding("gpu-pickle", ERROR, message, why, cure), ImportError)


def _is_outdated(node: Apply) -> bool:
    if isinstance(node.op, BaseAbstractConv):
        return not hasattr(node.op, "num_groups")
    if isinstance(node.op, (T.MaxAndArgmax, T.Argmax)):
        return len(node.inputs) == 2
    return type(node.op).__module__ == "theano.tensor.signal.pool" and hasattr(node.op, "ds")


def _update_node(node: Apply) -> None:
    op = node.op
    if isinstance(op, BaseAbstractConv):
        vars(op).update(_NEWER_CONV_OPTIONS, **vars(op))
    elif isinstance(op, (T.MaxAndArgmax, T.Argmax)):  # older Theanos pass the axes as an input
        axes = node.inputs.pop().data
        node.op = type(op)(list(range(node.inputs[0].ndim)) if axes is None else axes.ravel().tolist())
    else:  # older Theanos keep a pooling's window in the op
        node.inputs += [T.as_tensor_variable(each) for each in (op.ds, op.st, op.padding)]
        mode = [] if type(op).__name__ == "MaxPoolGrad" else [op.mode]
        node.op = type(op)(op.ignore_border, *mode)
