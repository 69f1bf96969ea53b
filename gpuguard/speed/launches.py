"""Spend less of the host's time on launches. A scan, or a step of many small ops, keeps the GPU waiting for them."""

import functools
import importlib
import operator
import os
import sys
from typing import Any, Callable, List, Tuple

from ..compat import editing
from ..graph import walk
from ..support import Apply, Op, Tensor, patches
from ..support.patches import GPU_STARTED, SLOWNESS, Changes, patch
from ..support.portable import read_text, source_path

_MACHINE = "optimised_lazylinker"
_LARGE = 100000  # nodes times outputs; a call then spends half a millisecond looking through them


@patch("theano.scan_module.scan_op:Scan", GPU_STARTED, SLOWNESS, since="1.0")
def replay_scans(changes: Changes, scan: Any) -> None:
    """A scan's step is recorded as a CUDA graph, and replayed. Theano launches each of its kernels from the host."""
    changes.wrap(scan, "make_thunk", _link_scan)


def _link_scan(make_thunk: Callable[..., Any], op: Op, node: Apply, *args: Any, **kwargs: Any) -> Any:
    from .scans.replays import replaying

    thunk = make_thunk(op, node, *args, **kwargs)
    return thunk if patches.is_own_compile() else replaying(thunk, node)  # `profile` and `nans` must see every node


@editing.rewrite("Scan", editing.AFTER, SLOWNESS)
def local_keep_shapes_on_host(node: Apply) -> Any:
    """A scan takes shapes and integer scalars on the host. Theano copies them to the GPU, and back at every step."""
    from .scans.shapes import with_shapes_on_host

    return with_shapes_on_host(node)


@editing.rewrite("DimShuffle", editing.BEFORE, SLOWNESS)
def local_scale_channel_sums(node: Apply) -> Any:
    """A sum for each channel is scaled once it is taken. In the gradient of a batch normalisation, Theano scales
    every item of two arrays first, and so takes one sum twice."""
    (result,), summing = node.outputs, node.inputs[0].owner
    if not summing or walk.kind_of(summing.op) != "Sum" or result.dtype not in ("float32", "float64"):
        return None
    (x,), axes = summing.inputs, summing.op.axis or ()
    in_place = tuple("x" if axis in axes else 0 for axis in range(x.ndim))
    if x.ndim < 4 or len(axes) != x.ndim - 1 or tuple(node.op.new_order) != in_place:
        return None
    factors, divisors = _factors_of(x)
    summed = [each for each in factors + divisors if not all(each.broadcastable[axis] for axis in axes)]
    if len(summed) != 1 or summed[0] not in factors or summed[0] is x or summed[0].type != x.type:
        return None
    if not _is_summed(summed[0], axes):  # so that no sum overflows unless one did before
        return None
    total = node.op(summing.op(summed[0]))
    total = functools.reduce(operator.mul, [each for each in factors if each is not summed[0]], total)
    total = functools.reduce(operator.truediv, divisors, total)
    return [total] if total.type == result.type else None


def _is_summed(x: Tensor, axes: Tuple[int, ...]) -> bool:
    """Tell whether the graph already sums this array along these axes, or its squares."""
    readers = [reader for reader, _ in x.clients if reader != "output"]
    squares = [each.outputs[0] for each in readers if each.op == sys.modules["theano.tensor"].sqr]
    is_summed = any(walk.kind_of(each.op) == "Sum" and each.op.axis == axes for each in readers)
    return is_summed or any(_is_summed(each, axes) for each in squares)


def _factors_of(x: Tensor) -> Tuple[List[Tensor], List[Tensor]]:
    """Split a product, or a product over one divisor."""
    tensor, op = sys.modules["theano.tensor"], x.owner and x.owner.op
    if op == tensor.true_div:
        factors, divisors = _factors_of(x.owner.inputs[0])
        return factors, divisors + [x.owner.inputs[1]]
    return list(x.owner.inputs) if op == tensor.mul else [x], []


@patch("theano.gof:vm", GPU_STARTED, SLOWNESS, since="1.0")
def optimise_virtual_machine(changes: Changes, vm: Any) -> None:
    """A large function runs on a build of Theano's virtual machine that g++ has optimised. Before it frees a value,
    the machine looks through all the outputs, and Theano builds it with no `-O`."""

    def make_vm(make: Callable[..., Any], linker: Any, nodes: List[Apply], *args: Any, **kwargs: Any) -> Any:
        is_large = linker.use_cloop and len(nodes) * len(linker.fgraph.outputs) > _LARGE
        if is_large and _MACHINE not in sys.modules:
            code = read_text(os.path.join(os.path.dirname(source_path(vm.__file__)), "c_code", "lazylinker_c.c"))
            path = editing.build_library("machine", code.replace("lazylinker_ext", _MACHINE))
            base = importlib.import_module("imp").load_dynamic(_MACHINE, path).CLazyLinker
            changes.set(vm, "CVM", type("CVM", (base, vm.VM), {"__module__": vm.__name__}))
        return make(linker, nodes, *args, **kwargs)

    changes.wrap(vm.VM_Linker, "make_vm", make_vm)
